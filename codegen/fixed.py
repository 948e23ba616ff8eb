"""The reference's integer arithmetic. Each function has a twin in `firmware_c`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]

INT16_MAX = 2**15 - 1
INT32_MIN = -(2**31)
INT32_MAX = 2**31 - 1

_ROOTS = np.round(np.sqrt(np.arange(32, 129) / 128) * 65536).astype(np.int64)


def round_shift(value: Any, shift: Any) -> Any:
    """The one rounding rule: value / 2**shift to the nearest integer, halves towards plus infinity."""
    return (value + ((1 << shift) >> 1)) >> shift


def mul_q16(value: Any, factor: Any) -> Any:
    return round_shift(value * factor, 16)


def nearest(values: Any) -> Ints:
    """Floats to integers by the same rule."""
    return np.floor(np.asarray(values, dtype=np.float64) + 0.5).astype(np.int64)


def bit_length(values: Ints) -> Ints:
    length = np.zeros_like(values)
    for step in (32, 16, 8, 4, 2, 1):
        length += step * (values >> (length + step) > 0)
    return length + (values > 0)


def sqrt(values: Ints) -> Ints:
    """The square root of values below 2**62, by an interpolated table. It never falls as its input rises."""
    positive = np.maximum(values, 1)
    doublings = (64 - bit_length(positive)) // 2
    top = (positive << (2 * doublings - 2)) >> 30
    knot, fraction = (top >> 25) - 32, (top >> 10) & 0x7FFF
    scaled = (_ROOTS[knot] << 15) + (_ROOTS[knot + 1] - _ROOTS[knot]) * fraction
    return np.where(values > 0, round_shift(scaled, doublings - 1), 0)


def shift_to_fit(peak: int, limit: int = INT32_MAX) -> int:
    """The smallest shift that brings a magnitude within the limit."""
    shift = 0
    while round_shift(peak, shift) > limit:
        shift += 1
    return shift


def product(left: Ints, right: Ints) -> Ints:
    """The exact matrix product. Floats are many times faster, and as exact while every sum stays below 2**53."""
    if int(np.abs(left).max(initial=0)) * int(np.abs(right).sum(axis=-2).max(initial=0)) < 2**53:
        return (left.astype(np.float64) @ right.astype(np.float64)).astype(np.int64)
    return left @ right

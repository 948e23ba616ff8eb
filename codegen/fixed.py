"""The reference's integer arithmetic. Each function has a twin in `firmware_c`.

"Qn" is a fixed-point format with n bits after the point: the integer 2**n stands for 1.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]

INT8_MAX = 2**7 - 1
INT16_MIN = -(2**15)
INT16_MAX = 2**15 - 1
INT32_MIN = -(2**31)
INT32_MAX = 2**31 - 1
EXACT_FLOAT_LIMIT = 2**53  # float64 holds every integer below this

# The Q16 roots of 32 / 128 to 128 / 128.
_FIRST_ROOT = 32
_ROOTS = np.round(np.sqrt(np.arange(_FIRST_ROOT, 129) / 128) * 65536).astype(np.int64)


def rounding_half(shift: Any) -> Any:
    """What is added before a shift to the right, so that it rounds."""
    return (1 << shift) >> 1


def round_shift(value: Any, shift: Any) -> Any:
    """value / 2**shift by the one rounding rule: to the nearest, halves towards plus infinity."""
    return (value + rounding_half(shift)) >> shift


def mul_q16(value: Any, factor: Any) -> Any:
    """A value times a Q16 factor, rounded."""
    return round_shift(value * factor, 16)


def nearest(values: Any) -> Ints:
    """Floats to integers by the same rounding rule."""
    return np.floor(np.asarray(values, dtype=np.float64) + 0.5).astype(np.int64)


def bit_length(values: Ints) -> Ints:
    """The number of bits up to the highest one that is set, for values of 0 or more."""
    length = np.zeros_like(values)
    for step in (32, 16, 8, 4, 2, 1):
        is_longer = values >> (length + step) > 0
        length += step * is_longer
    return length + (values > 0)


def sqrt(values: Ints) -> Ints:
    """The square root of values below 2**62, by an interpolated table.

    It never falls as its input rises, so the root of a bound is a bound of the root.
    """
    positive = np.maximum(values, 1)
    # A power of four scales the value to 31 or 32 bits, and doubles the root as often.
    doublings = (64 - bit_length(positive)) // 2
    mantissa = (positive << (2 * doublings - 2)) >> 30
    knot = (mantissa >> 25) - _FIRST_ROOT
    fraction = (mantissa >> 10) & 0x7FFF
    scaled_root = (_ROOTS[knot] << 15) + (_ROOTS[knot + 1] - _ROOTS[knot]) * fraction
    return np.where(values > 0, round_shift(scaled_root, doublings - 1), 0)


def root_of(value: int) -> int:
    """`sqrt` of one number, for range rules."""
    return int(sqrt(np.array([value]))[0])


def shift_to_fit(peak: int, limit: int = INT32_MAX) -> int:
    """The smallest shift that brings a magnitude within the limit."""
    shift = 0
    while round_shift(peak, shift) > limit:
        shift += 1
    return shift


def product(left: Ints, right: Ints) -> Ints:
    """The exact matrix product, in floats where they are exact, since they are much faster."""
    largest_value = int(np.abs(left).max(initial=0))
    largest_column_sum = int(np.abs(right).sum(axis=-2).max(initial=0))
    if largest_value * largest_column_sum < EXACT_FLOAT_LIMIT:
        return (left.astype(np.float64) @ right.astype(np.float64)).astype(np.int64)
    return left @ right

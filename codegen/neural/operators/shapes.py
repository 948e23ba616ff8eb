"""Operators that measure a tensor, or arrange the elements of several."""

from typing import Any

import numpy as np

from crankwise.codegen.neural.operators.base import operator, refuse_if, require_constants
from crankwise.codegen.neural.values import Value


@operator("Shape")
def shape(x: Value, start: int = 0, end: int | None = None) -> np.ndarray:
    return np.array(x.shape[start:end], dtype=np.int64)


@operator("Size")
def size(x: Value) -> np.ndarray:
    return np.array(x.columns.size, dtype=np.int64)


@operator("Concat")
def concatenate(*parts: Any, axis: int) -> Value:
    return Value.combined(list(parts), lambda arrays: np.concatenate(arrays, axis))


@operator("Where")
def where(condition: Any, if_true: Any, if_false: Any) -> Value:
    require_constants(condition)
    return Value.combined([if_true, if_false], lambda arrays: np.where(condition, *arrays))


@operator("Pad")
def pad(x: Value, pads: Any, fill: Any = None, axes: Any = None, mode: Any = "constant") -> Value:
    require_constants(pads, fill, axes)
    refuse_if(pads.min() < 0, "negative pads")
    widths = np.zeros((x.ndim, 2), dtype=np.int64)
    widths[slice(None) if axes is None else axes] = pads.reshape(2, -1).T

    padded = x.at(np.pad(x.places, widths, mode))
    if mode != "constant":
        return padded
    is_inside = np.pad(np.ones(x.shape, dtype=bool), widths)
    return padded.scaled(is_inside, np.where(is_inside, 0.0, 0.0 if fill is None else fill))

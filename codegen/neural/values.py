"""An ONNX tensor that depends on the input: which output of a layer each element is."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from crankwise.codegen.fixed import Floats, Ints
from crankwise.codegen.neural.graph import Layer, View
from crankwise.codegen.neural.layers import Joined

VAST = 1e30  # stands in for the infinities in a mask, which would make a product with 0 undefined


@dataclass(frozen=True)
class Value:
    """Moving, scaling and shifting elements changes only these arrays, and costs the ECU nothing.

    All three arrays have the tensor's shape.
    """

    layer: Layer
    columns: Ints
    scale: Floats
    offset: Floats

    @classmethod
    def of(cls, layer: Layer, columns: Ints) -> "Value":
        return cls(layer, columns, np.ones(columns.shape), np.zeros(columns.shape))

    @classmethod
    def combined(cls, parts: list[Any], combine: Callable[[list[Any]], np.ndarray]) -> "Value":
        """The elements of values and constants, arranged as `combine` would arrange arrays."""
        values = _on_one_layer(parts)
        return cls(
            values[0].layer,
            combine([value.columns for value in values]),
            combine([value.scale for value in values]),
            combine([value.offset for value in values]),
        )

    @property
    def shape(self) -> tuple[int, ...]:
        return self.columns.shape

    @property
    def ndim(self) -> int:
        return self.columns.ndim

    @property
    def places(self) -> Ints:
        """Each element's number, in the tensor's shape."""
        return np.arange(self.columns.size).reshape(self.shape)

    def at(self, places: Ints) -> "Value":
        """The elements with these numbers, in the shape of `places`."""
        return Value(
            self.layer,
            np.asarray(self.columns.ravel()[places]),
            np.asarray(self.scale.ravel()[places]),
            np.asarray(self.offset.ravel()[places]),
        )

    def __getitem__(self, index: Any) -> "Value":
        return self.at(self.places[index])

    def reshape(self, *shape: int) -> "Value":
        return self.at(self.places.reshape(shape))

    def swapaxes(self, first: int, second: int) -> "Value":
        return self.at(self.places.swapaxes(first, second))

    def moveaxis(self, source: Any, destination: Any) -> "Value":
        return self.at(np.moveaxis(self.places, source, destination))

    def broadcast_to(self, shape: tuple[int, ...]) -> "Value":
        return self.at(np.broadcast_to(self.places, shape))

    def scaled(self, factor: Any = 1.0, addend: Any = 0.0) -> "Value":
        offset = self.offset * factor + np.clip(np.asarray(addend, dtype=float), -VAST, VAST)
        return Value(self.layer, *np.broadcast_arrays(self.columns, self.scale * factor, offset))

    def view(self) -> View:
        return View(self.layer, self.columns.ravel(), self.scale.ravel(), self.offset.ravel())


def distinct_rows(values: list[Value], row_axes: int) -> tuple[list[Value], Ints]:
    """The values' different rows, in their order in memory, and which of them each row is.

    A row is the last `row_axes` axes. A graph that was exported for a batch has every record
    several times over, and this is what computes it once.
    """
    leading = values[0].shape[: values[0].ndim - row_axes]
    count = math.prod(leading)
    arrays: list[np.ndarray] = [value.columns for value in values]
    arrays += [value.scale for value in values]
    arrays += [value.offset for value in values]
    keys = np.hstack([array.reshape(count, -1) for array in arrays])
    _, first, which = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    rows = [value.reshape(count, *value.shape[len(leading) :])[first] for value in values]
    return rows, which.reshape(leading)


def for_each_row(layer: Layer, which: Ints, row_shape: tuple[int, ...]) -> Value:
    """The output of a layer that gives `row_shape` for each distinct row, back in every row."""
    row_size = math.prod(row_shape)
    columns = which[..., None] * row_size + np.arange(row_size)
    return Value.of(layer, columns.reshape((*which.shape, *row_shape)))


def _on_one_layer(parts: list[Any]) -> list[Value]:
    """Constants become elements with a scale of 0."""
    starts: dict[Layer, int] = {}
    size = 0
    for part in parts:
        if isinstance(part, Value) and part.layer not in starts:
            starts[part.layer] = size
            size += part.layer.size

    layers = list(starts)
    joined = layers[0] if len(layers) == 1 else Joined(list(map(View.whole, layers)), size)
    values = []
    for part in parts:
        if isinstance(part, Value):
            values.append(Value(joined, part.columns + starts[part.layer], part.scale, part.offset))
        else:
            values.append(Value.of(joined, np.zeros(part.shape, dtype=np.int64)).scaled(0.0, part))
    return values

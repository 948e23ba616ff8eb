"""An ONNX tensor that depends on the input: which layer's output each element is, and how it is scaled."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from crankwise.codegen.fixed import Floats, Ints
from crankwise.codegen.neural.layers import Joined, Layer, View


@dataclass(frozen=True)
class Value:
    """Moving, scaling and shifting elements changes only these arrays, and so costs nothing on the ECU."""

    layer: Layer
    columns: Ints
    scale: Floats
    offset: Floats

    @classmethod
    def of(cls, layer: Layer, columns: Ints) -> "Value":
        return cls(layer, columns, np.ones(columns.shape), np.zeros(columns.shape))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.columns.shape

    def moved(self, move: Callable[[np.ndarray], np.ndarray]) -> "Value":
        places = move(np.arange(self.columns.size).reshape(self.shape))
        return Value(
            self.layer,
            *(array.ravel()[places] for array in (self.columns, self.scale, self.offset)),
        )

    def scaled(self, factor: Any = 1.0, addend: Any = 0.0) -> "Value":
        return Value(
            self.layer,
            *np.broadcast_arrays(self.columns, self.scale * factor, self.offset * factor + addend),
        )

    def view(self) -> View:
        return View(self.layer, self.columns.ravel(), self.scale.ravel(), self.offset.ravel())


def distinct_rows(values: list[Value], trailing: int) -> tuple[list[Value], Ints]:
    """The values' different rows, in the order in which they lie in memory, and which of them each row is.

    A row is the last `trailing` axes. A graph that was exported for a batch has every record several times over,
    and this is what computes it once.
    """
    leading = values[0].shape[: len(values[0].shape) - trailing]
    count = int(np.prod(leading))
    keys = np.hstack(
        [
            getattr(v, key).reshape(count, -1)
            for key in ("columns", "scale", "offset")
            for v in values
        ]
    )
    _, first, which = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    rows = [
        v.moved(lambda a, v=v: a.reshape(count, *v.shape[len(leading) :])[first]) for v in values
    ]  # type: ignore[misc]
    return rows, which.reshape(leading)


def on_one_layer(parts: list[Any]) -> list[Value]:
    """Constants become elements with a scale of 0."""
    layers = list(dict.fromkeys(part.layer for part in parts if isinstance(part, Value)))
    starts = dict(zip(layers, np.cumsum([0, *(layer.size for layer in layers)]), strict=False))
    wholes = [Value.of(layer, np.arange(layer.size)).view() for layer in layers]
    joined = layers[0] if len(layers) == 1 else Joined(wholes, sum(layer.size for layer in layers))
    return [
        Value(joined, part.columns + starts[part.layer], part.scale, part.offset)
        if isinstance(part, Value)
        else Value.of(joined, np.zeros(part.shape, dtype=np.int64)).scaled(0.0, part)
        for part in parts
    ]

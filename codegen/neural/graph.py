"""A network as floating-point layers that read views of one another."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from crankwise.codegen.fixed import Floats, Ints
from crankwise.codegen.lowering.builder import Builder
from crankwise.codegen.lowering.tensor import Tensor


@dataclass(frozen=True)
class View:
    """Some of a layer's outputs, each times a scale plus an offset."""

    layer: "Layer"
    columns: Ints
    scale: Floats
    offset: Floats

    @classmethod
    def whole(cls, layer: "Layer") -> "View":
        return cls(layer, np.arange(layer.size), np.ones(layer.size), np.zeros(layer.size))

    @property
    def is_unscaled(self) -> bool:
        return bool((self.scale == 1).all() and not self.offset.any())

    def select(self, columns: Ints) -> "View":
        return View(self.layer, self.columns[columns], self.scale[columns], self.offset[columns])

    def of(self, rows: Floats) -> Floats:
        """The view's values, from its layer's, shaped (row, output)."""
        return rows[:, self.columns] * self.scale + self.offset

    def within(self, tensors: Mapping["Layer", Tensor]) -> Tensor:
        """The view's integers, from those of the layers that are lowered so far."""
        return tensors[self.layer].select(self.columns).scaled(self.scale, self.offset)


@dataclass(eq=False)
class Layer:
    """Takes and gives flat rows, and can lower itself. The base class stands for an input."""

    inputs: list[View]
    size: int

    @property
    def is_affine(self) -> bool:
        return False

    @property
    def takes_channel_scales(self) -> bool:
        """It costs nothing if each channel of the input has a scale of its own."""
        return False

    def forward(self, *x: Floats) -> Floats:
        """In floating point. Inputs and output are shaped (row, value)."""
        raise NotImplementedError

    def lower(self, builder: Builder, *x: Tensor) -> Tensor:
        """Add the layer's stages."""
        raise NotImplementedError

    def typical(self, *x: Tensor) -> Floats:
        return self.forward(*(tensor.typical for tensor in x))


def in_order(views: Iterable[View], known: Collection[Layer] = ()) -> list[Layer]:
    """The layers that the views need, each after its inputs, but for those that are known."""
    ordered: dict[Layer, None] = {}
    pending = [view.layer for view in views]
    while pending:
        layer = pending[-1]
        if layer in known:
            pending.pop()
            continue
        sources = [view.layer for view in layer.inputs]
        waiting = [source for source in sources if source not in ordered and source not in known]
        if waiting:
            pending.append(waiting[0])
        else:
            ordered[pending.pop()] = None
    return list(ordered)


def evaluate(view: View, given: Mapping[Layer, Floats]) -> Floats:
    """A view's values in floating point, from those of the given layers."""
    values = dict(given)
    for layer in in_order([view], known=given):
        values[layer] = layer.forward(*(part.of(values[part.layer]) for part in layer.inputs))
    return view.of(values[view.layer])

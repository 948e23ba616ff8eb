"""Operators that slide a window along one axis, or reduce whole axes."""

import math
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from crankwise.codegen.neural.graph import Layer, View
from crankwise.codegen.neural.operators.base import operator, refuse_if, require_constants
from crankwise.codegen.neural.sliding import Linear, Pooled
from crankwise.codegen.neural.values import Value, distinct_rows, for_each_row
from crankwise.codegen.stages.window import Window

UNSETTLED = "on which ONNX's evaluator and its standard differ, so that nothing can judge it"


@dataclass(frozen=True)
class _Slide:
    """A window along the one spatial axis of a tensor shaped (batch, channel, place).

    Keras, and torch for some pooling, export a sequence as a picture of height 1. So a tensor may
    have more spatial axes, as long as they and the window have a size of 1 there.
    """

    sequence: Value
    """Shaped (batch, channel, place)."""
    spatial_shape: tuple[int, ...]
    """Of the result, with -1 for the axis along which the window slides."""
    taps: int
    stride: int
    dilation: int
    before: int
    after: int
    rounds_up: bool

    @classmethod
    def of(
        cls,
        x: Value,
        kernel_shape: Any,
        strides: Any = None,
        dilations: Any = None,
        pads: Any = None,
        auto_pad: str = "NOTSET",
        ceil_mode: int = 0,
    ) -> "_Slide":
        """From a node's attributes."""
        lengths = x.shape[2:]
        rank = len(lengths)
        pads = np.reshape(pads or [0] * 2 * rank, (2, rank))
        long_axes = [
            axis
            for axis in range(rank)
            if lengths[axis] > 1 or kernel_shape[axis] > 1 or pads[:, axis].any()
        ]
        refuse_if(len(long_axes) > 1 or not rank, "more than one spatial dimension")
        refuse_if(ceil_mode and auto_pad != "NOTSET", "both ceil_mode and auto_pad")
        axis = long_axes[0] if long_axes else rank - 1

        slide = cls(
            sequence=x.reshape(*x.shape[:2], -1),
            spatial_shape=tuple(-1 if other == axis else 1 for other in range(rank)),
            taps=kernel_shape[axis],
            stride=strides[axis] if strides else 1,
            dilation=dilations[axis] if dilations else 1,
            before=int(pads[0, axis]),
            after=int(pads[1, axis]),
            rounds_up=bool(ceil_mode),
        )
        return slide if auto_pad == "NOTSET" else slide._padded_for(auto_pad)

    def _padded_for(self, auto_pad: str) -> "_Slide":
        total = 0 if auto_pad == "VALID" else max(self.padding_for_same, 0)
        before = total - total // 2 if auto_pad == "SAME_LOWER" else total // 2
        return replace(self, before=before, after=total - before)

    @property
    def length(self) -> int:
        return self.sequence.shape[2]

    @property
    def span(self) -> int:
        return (self.taps - 1) * self.dilation + 1

    @property
    def padding_for_same(self) -> int:
        """In all, so that the window stops at every stride of the sequence."""
        places = math.ceil(self.length / self.stride)
        return (places - 1) * self.stride + self.span - self.length

    @property
    def places(self) -> int:
        travel = self.before + self.length + self.after - self.span
        if not self.rounds_up:
            return travel // self.stride + 1
        places = math.ceil(travel / self.stride) + 1
        starts_in_padding = (places - 1) * self.stride >= self.before + self.length
        return places - 1 if starts_in_padding else places

    @property
    def overhang(self) -> int:
        """How far the last window reaches past the padding."""
        return (self.places - 1) * self.stride + self.span - self.before - self.length - self.after

    def window(self) -> Window:
        refuse_if(self.places < 1, "a window that is longer than the sequence")
        return Window(
            length=self.length,
            channels=self.sequence.shape[1],
            places=self.places,
            taps=self.taps,
            stride=self.stride,
            dilation=self.dilation,
            before=self.before,
        )

    def taps_within(self, first: int, stop: int) -> np.ndarray:
        """For each place, how many taps fall on these positions of the sequence."""
        positions = self.window().positions
        return ((positions >= first) & (positions < stop)).sum(axis=1)

    def with_zeros_as_padding(self) -> "_Slide":
        """Zeros that an earlier `Pad` added, as for a causal convolution, need no room."""
        is_zero = (self.sequence.scale == 0) & (self.sequence.offset == 0)
        filled = np.flatnonzero(~is_zero.all(axis=(0, 1)))
        if not len(filled):
            return self
        first = int(filled[0])
        stop = int(filled[-1]) + 1
        return replace(
            self,
            sequence=self.sequence[:, :, first:stop],
            before=self.before + first,
            after=self.after + self.length - stop,
        )

    def input(self) -> View:
        """One record, with its channels innermost."""
        (records,), _ = distinct_rows([self.sequence.swapaxes(1, 2)], 2)
        refuse_if(records.shape[0] != 1, "several sequences a record")
        return records.view()

    def output(self, layer: Layer) -> Value:
        """The layer's output, in ONNX's order."""
        batch = self.sequence.shape[0]
        records = for_each_row(layer, np.zeros(batch, dtype=np.int64), (layer.size,))
        by_channel = records.reshape(batch, self.places, -1).swapaxes(1, 2)
        return by_channel.reshape(*by_channel.shape[:2], *self.spatial_shape)

    def pooled(self, largest: bool) -> Value:
        window = self.window()
        refuse_if(not self.taps_within(0, self.length).all(), "a window of nothing but padding")
        return self.output(Pooled([self.input()], window.places * window.channels, window, largest))


@operator("Conv")
def convolve(
    x: Value,
    weights: Any,
    bias: Any = None,
    group: int = 1,
    kernel_shape: Any = None,
    **geometry: Any,
) -> Value:
    """The weights' shape says what `group` and `kernel_shape` do."""
    require_constants(weights, bias)
    slide = _Slide.of(x, weights.shape[2:], **geometry).with_zeros_as_padding()
    filters = len(weights)
    layer = Linear(
        inputs=[slide.input()],
        size=slide.places * filters,
        window=slide.window(),
        weights=weights.reshape(filters, -1, slide.taps).swapaxes(1, 2).astype(float),
        bias=np.zeros(filters) if bias is None else bias.astype(float),
    )
    return slide.output(layer)


def _pool_slide(x: Value, kernel_shape: Any, geometry: dict[str, Any]) -> _Slide:
    slide = _Slide.of(x, kernel_shape, **geometry)
    if geometry.get("auto_pad", "").startswith("SAME"):
        refuse_if(slide.padding_for_same < 0, f"auto_pad and gaps between windows, {UNSETTLED}")
    return slide


@operator("MaxPool")
def max_pool(x: Value, kernel_shape: Any, storage_order: int = 0, **geometry: Any) -> Value:
    slide = _pool_slide(x, kernel_shape, geometry)
    if geometry.get("auto_pad") == "SAME_LOWER":
        is_uneven = slide.before != slide.after or slide.length % slide.stride
        has_strides = max(geometry.get("strides", [1])) > slide.stride
        refuse_if(is_uneven or has_strides, f"SAME_LOWER, {UNSETTLED}")
    return slide.pooled(largest=True)


@operator("AveragePool")
def average_pool(x: Value, kernel_shape: Any, count_include_pad: int = 0, **geometry: Any) -> Value:
    slide = _pool_slide(x, kernel_shape, geometry)
    # The evaluator shifts the windows by half of their overhang, and counts it as padding.
    if slide.overhang > 1 or (slide.overhang == 1 and count_include_pad):
        refuse_if(slide.rounds_up, f"a ceil_mode {UNSETTLED}")

    if count_include_pad:
        counts = slide.taps_within(-slide.before, slide.length + slide.after)
    else:
        counts = slide.taps_within(0, slide.length)
    return slide.pooled(largest=False).scaled(1 / counts.reshape(slide.spatial_shape))


def _reduce(
    how: Literal["max", "sum", "mean"],
    x: Value,
    axes: Any = None,
    keepdims: int = 1,
    noop_with_empty_axes: int = 0,
) -> Value:
    require_constants(axes)
    if axes is None or not len(axes):
        refuse_if(not noop_with_empty_axes, "no axes")
        return x
    axes = sorted(int(axis) % x.ndim for axis in axes)
    length = math.prod(x.shape[axis] for axis in axes)
    kept_shape = [size for axis, size in enumerate(x.shape) if axis not in axes]
    runs = x.moveaxis(axes, range(-len(axes), 0)).reshape(*kept_shape, length)

    if length == 1:
        reduced = runs[..., 0]
    else:
        (distinct,), which = distinct_rows([runs], 1)
        channels = distinct.shape[0]
        window = Window(length=length, channels=channels, places=1, taps=length)
        layer = Pooled([distinct.swapaxes(0, 1).view()], channels, window, largest=how == "max")
        reduced = Value.of(layer, which)

    if how == "mean":
        reduced = reduced.scaled(1 / length)
    return reduced.at(np.expand_dims(reduced.places, tuple(axes))) if keepdims else reduced


@operator("ReduceMax")
def reduce_max(x: Value, axes: Any = None, **settings: int) -> Value:
    return _reduce("max", x, axes, **settings)


@operator("ReduceSum")
def reduce_sum(x: Value, axes: Any = None, **settings: int) -> Value:
    return _reduce("sum", x, axes, **settings)


@operator("ReduceMean")
def reduce_mean(x: Value, axes: Any = None, **settings: int) -> Value:
    return _reduce("mean", x, axes, **settings)


@operator("GlobalMaxPool")
def global_max_pool(x: Value) -> Value:
    return _reduce("max", x, range(2, x.ndim))


@operator("GlobalAveragePool")
def global_average_pool(x: Value) -> Value:
    return _reduce("mean", x, range(2, x.ndim))

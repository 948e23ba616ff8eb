"""The floating-point layers that slide a window along a sequence, whose channels are innermost."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from crankwise.codegen.fixed import INT8_MAX, INT16_MAX, Floats, Ints, nearest
from crankwise.codegen.lowering.builder import TINY, Builder, TooNarrow
from crankwise.codegen.lowering.tensor import Tensor
from crankwise.codegen.neural.graph import Layer
from crankwise.codegen.neural.rounding import MOST_VECTORS, compensated
from crankwise.codegen.neural.scaling import by_channel, channel_steps, common_step, shift_between
from crankwise.codegen.stages.dense import Affine
from crankwise.codegen.stages.sliding import Conv, Pool
from crankwise.codegen.stages.window import Window


def largest_weight(builder: Builder) -> int:
    return 2 ** ((builder.options.weight_bits or 16) - 1) - 1


def quantised(
    weights: Floats, bias: Floats, step: Floats, largest: int, inputs: Floats | None = None
) -> dict[str, Ints]:
    """The tables of a dense stage whose outputs have these steps.

    The weights are shaped (output, column), and are per step of their inputs. With typical
    `inputs`, in steps and shaped (vector, column), 8-bit weights are rounded with more care.
    """
    room = _room(weights, step, largest) * (1 + 1e-9)
    if (room < 1).any():
        raise TooNarrow
    shifts = np.minimum(np.floor(np.log2(room)), 31).astype(np.int64)
    weights = np.ldexp(weights / step[:, None], shifts[:, None])
    bias = np.ldexp(bias / step, shifts)
    if inputs is None or largest > INT8_MAX:
        return {"weights": nearest(weights), "bias": nearest(bias), "shifts": shifts}
    whole_weights, whole_bias = compensated(weights, bias, inputs, largest)
    return {"weights": whole_weights, "bias": whole_bias, "shifts": shifts}


def _room(weights: Floats, step: Floats, largest: int) -> Floats:
    """By what each row's weights, in steps of its output, could be multiplied and still fit."""
    return largest * step / np.maximum(np.abs(weights).max(axis=1), TINY)


@dataclass(eq=False)
class Linear(Layer):
    """A convolution. A dense layer is one with a single tap."""

    window: Window
    weights: Floats
    """Shaped (output channel, tap, channel of its group)."""
    bias: Floats
    relu: bool = False
    has_channel_scales: bool = False
    """Whatever reads it can take a scale for each channel."""

    @property
    def is_affine(self) -> bool:
        return not self.relu

    @property
    def takes_channel_scales(self) -> bool:
        return True

    @property
    def groups(self) -> int:
        return self.window.channels // self.weights.shape[2]

    @property
    def is_dense(self) -> bool:
        window = self.window
        return window.length == window.taps == window.places == self.groups == 1

    def forward(self, *x: Floats) -> Floats:
        windows = np.split(self.window.slid(x[0]), self.groups, axis=3)
        weights = np.split(self.weights, self.groups)
        group_sums = [
            np.tensordot(group_windows, group_weights, ((2, 3), (1, 2)))
            for group_windows, group_weights in zip(windows, weights, strict=True)
        ]
        sums = np.concatenate(group_sums, axis=2) + self.bias
        return (np.maximum(sums, 0) if self.relu else sums).reshape(len(sums), -1)

    def lower(self, builder: Builder, *x: Tensor) -> Tensor:
        # Padding is the integer 0, so that must stand for the value 0.
        source = by_channel(
            builder,
            x[0],
            self.window.channels,
            allow_offsets=not self.window.is_padded,
            allow_inversion=True,
        )
        weights = (self.weights * self._by_weight(source.scale)).reshape(len(self.bias), -1)
        bias = self.bias + (self.weights * self._by_weight(source.offset)).sum(axis=(1, 2))

        typical = self.typical(*x)
        step = self._steps(typical, weights, largest_weight(builder))
        fields: dict[str, Any] = {
            **quantised(weights, bias, step, largest_weight(builder), self._vectors(source)),
            "low": 0 if self.relu else -INT16_MAX,
            "high": INT16_MAX,
        }
        if self.is_dense:
            stage = builder.add(Affine, "dense", source.stage, **fields)
        else:
            stem = "conv" if self.window.taps > 1 else "dense"
            fields |= {"window": self.window, "groups": self.groups}
            stage = builder.add(Conv, stem, source.stage, **fields)
        return builder.tensor(stage, np.tile(step, self.window.places), 0.0, typical)

    def _vectors(self, source: Tensor) -> Floats | None:
        """Typical windows, in steps, where all rows of weights multiply the same ones."""
        if self.groups > 1 or not source.scale.all():
            return None
        # Windows of one record overlap, so it takes more of them to tell as much.
        most_windows = 8 * MOST_VECTORS
        window_count = len(source.typical) * self.window.places
        records = source.typical[:: 1 + window_count // most_windows]
        return self.window.slid(source.in_steps(records)).reshape(-1, self.weights[0].size)

    def _by_weight(self, by_input: Floats) -> Floats:
        """A value for each input channel, shaped like the weights that multiply that channel."""
        by_group = by_input[: self.window.channels].reshape(self.groups, 1, -1)
        return np.repeat(by_group, len(self.bias) // self.groups, axis=0)

    def _steps(self, typical: Floats, weights: Floats, largest: int) -> Floats:
        """For each output channel. None is finer than its weights can resolve."""
        finest = np.abs(weights).max(axis=1) / largest
        if not self.has_channel_scales:
            return np.full(len(weights), max(common_step(typical), finest.max()))
        step = np.maximum(channel_steps(typical, len(weights)), finest)
        # Each step grows a little, so that its row's weights fill their bits exactly.
        room = np.minimum(_room(weights, step, largest), 2.0**31)
        return step * 2 ** np.ceil(np.log2(room)) / room


@dataclass(eq=False)
class Pooled(Layer):
    """Each window's largest value, or its sum."""

    window: Window
    largest: bool

    @property
    def takes_channel_scales(self) -> bool:
        return True

    def forward(self, *x: Floats) -> Floats:
        if self.largest:
            pooled = self.window.slid(x[0], padding=-np.inf).max(axis=2)
        else:
            pooled = self.window.slid(x[0]).sum(axis=2)
        return pooled.reshape(len(pooled), -1)

    def lower(self, builder: Builder, *x: Tensor) -> Tensor:
        window = self.window
        typical = self.typical(*x)
        source = by_channel(builder, x[0], window.channels, allow_offsets=self.largest)
        scale = np.tile(source.scale[: window.channels], window.places)
        offset = np.tile(source.offset[: window.channels], window.places)

        shift = 0
        if not self.largest:
            never_saturates = (window.taps - 1).bit_length()
            shift = min(shift_between(1, common_step(typical / scale)), never_saturates)
        stage = builder.add(
            Pool, "pool", source.stage, window=window, largest=self.largest, shift=shift
        )
        return builder.tensor(stage, scale * 2**shift, offset, typical)

"""The floating-point layers. Each takes and gives flat rows, and knows how to lower itself."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import expit, softmax

from crankwise.codegen.fixed import INT16_MAX, Floats, Ints, nearest
from crankwise.codegen.lowering.builder import Builder, Tensor, TooNarrow
from crankwise.codegen.neural.scaling import by_channel, mixed, step_for
from crankwise.codegen.stages import networks, tensors
from crankwise.codegen.stages.linear import Affine
from crankwise.codegen.stages.lookup import Lookup
from crankwise.codegen.stages.networks import GATE_LIMIT, GATE_UNIT, Window

KNOTS = 512


@dataclass(frozen=True)
class View:
    """Some of a layer's outputs, each times a scale plus an offset."""

    layer: "Layer"
    columns: Ints
    scale: Floats
    offset: Floats

    def of(self, rows: Floats) -> Floats:
        return rows[:, self.columns] * self.scale + self.offset

    def within(self, x: Tensor) -> Tensor:
        return x.select(self.columns).scaled(self.scale, self.offset)


@dataclass(eq=False)
class Layer:
    """This one stands for the network's input."""

    inputs: list[View]
    size: int

    def forward(self, *x: Floats) -> Floats:
        raise NotImplementedError

    def lower(self, builder: Builder, weight_bits: int, *x: Tensor) -> Tensor:
        raise NotImplementedError

    def typical(self, *x: Tensor) -> Floats:
        return self.forward(*(own.typical for own in x))


def _shift_for(step: float, wanted: float) -> int:
    return max(0, math.ceil(math.log2(wanted / step)))


def _quantised(
    weights: Floats, bias: Floats, step: Floats, bits: int, free: bool
) -> tuple[dict[str, Ints], Floats]:
    """Weights that are per step of their inputs as integers, and the outputs' steps.

    Where those are `free`, each grows a little so that its row's weights fill their bits exactly.
    """
    room = (2.0 ** (bits - 1) - 1) * step / np.maximum(np.abs(weights).max(axis=1), 1e-30)
    shifts = np.clip((np.ceil if free else np.floor)(np.log2(room)), 0, 31).astype(np.int64)
    step = np.where(free | (room < 1), step * np.maximum(2.0**shifts / room, 1), step)
    if (room < 1).any() and not free:
        raise TooNarrow
    whole = {
        "weights": nearest(np.ldexp(weights / step[:, None], shifts[:, None])),
        "bias": nearest(np.ldexp(bias / step, shifts)),
    }
    return whole | {"shifts": shifts}, step


@dataclass(eq=False)
class Linear(Layer):
    """A convolution, of which a dense layer on each step of a sequence is one with a single tap."""

    window: Window
    weights: Floats
    """Shaped (output channel, tap, channel of its group)."""
    bias: Floats
    relu: bool = False
    own_steps: bool = False
    """Whatever reads it can take a scale for each channel."""

    @property
    def groups(self) -> int:
        return self.window.channels // self.weights.shape[2]

    def forward(self, *x: Floats) -> Floats:
        parts = zip(
            np.split(self.window.slid(x[0]), self.groups, axis=3),
            np.split(self.weights, self.groups),
            strict=True,
        )
        sums = (
            np.concatenate(
                [np.tensordot(part, own, ((2, 3), (1, 2))) for part, own in parts], axis=2
            )
            + self.bias
        )
        return (np.maximum(sums, 0) if self.relu else sums).reshape(len(sums), -1)

    def lower(self, builder: Builder, weight_bits: int, *x: Tensor) -> Tensor:
        window, rows, typical = self.window, len(self.bias), self.typical(*x)
        padded = bool((window.slid(np.ones((1, len(x[0])))) == 0).any())
        source = by_channel(builder, x[0], window.channels, offsets=not padded, rising=False)
        scale, offset = (
            np.repeat(v[: window.channels].reshape(self.groups, 1, -1), rows // self.groups, 0)
            for v in (source.scale, source.offset)
        )
        weights, bias = (
            (self.weights * scale).reshape(rows, -1),
            self.bias + (self.weights * offset).sum(axis=(1, 2)),
        )
        step = step_for(typical, rows if self.own_steps else 1) * np.ones(rows)
        step = np.maximum(
            step,
            np.abs(weights).max(axis=1 if self.own_steps else None)
            / (2 ** (weight_bits - 1) - 1.01),
        )
        tables, step = _quantised(weights, bias, step, weight_bits, self.own_steps)
        fields: dict[str, Any] = tables | {"low": 0 if self.relu else -INT16_MAX, "high": INT16_MAX}
        if window.length == window.taps == window.places == self.groups == 1:
            stage = builder.add(Affine, "dense", source.stage, **fields)
        else:
            stage = builder.add(
                networks.Conv,
                "conv" if window.taps > 1 else "dense",
                source.stage,
                **fields,
                window=window,
                groups=self.groups,
            )
        return builder.tensor(stage, np.tile(step, window.places), 0.0, typical)


@dataclass(eq=False)
class Sum(Layer):
    """Of one input or two."""

    relu: bool = False

    def forward(self, *x: Floats) -> Floats:
        total = np.sum(x, axis=0)
        return np.maximum(total, 0) if self.relu else total

    def lower(self, builder: Builder, weight_bits: int, *x: Tensor) -> Tensor:
        return mixed(builder, list(x), step_for(self.typical(*x)), self.relu)


@dataclass(eq=False)
class Joined(Layer):
    def forward(self, *x: Floats) -> Floats:
        return np.hstack(x)

    def lower(self, builder: Builder, weight_bits: int, *x: Tensor) -> Tensor:
        return builder.join(list(x))


@dataclass(eq=False)
class Pooled(Layer):
    """Each window's largest value or its sum."""

    window: Window
    largest: bool

    def forward(self, *x: Floats) -> Floats:
        windows = self.window.slid(x[0], -np.inf if self.largest else 0)
        return (windows.max(axis=2) if self.largest else windows.sum(axis=2)).reshape(
            len(windows), -1
        )

    def lower(self, builder: Builder, weight_bits: int, *x: Tensor) -> Tensor:
        window, typical = self.window, self.typical(*x)
        source = by_channel(builder, x[0], window.channels, offsets=self.largest)
        scale, offset = (
            np.tile(values[: window.channels], window.places)
            for values in (source.scale, source.offset)
        )
        shift = (
            0
            if self.largest
            else min(_shift_for(1, step_for(typical / scale)[0]), (window.taps - 1).bit_length())
        )
        stage = builder.add(
            tensors.Pool, "pool", source.stage, window=window, largest=self.largest, shift=shift
        )
        return builder.tensor(stage, scale * 2**shift, offset, typical)


@dataclass(eq=False)
class Products(Layer):
    """In each group, every row of the first input with every row of the second. At a depth of 1, elementwise."""

    groups: int
    depth: int

    def forward(self, *x: Floats) -> Floats:
        a, b = (own.reshape(len(own), self.groups, -1, self.depth) for own in x)
        return (a @ b.swapaxes(2, 3)).reshape(len(a), -1)

    def lower(self, builder: Builder, weight_bits: int, *x: Tensor) -> Tensor:
        typical, (a, b) = self.typical(*x), (by_channel(builder, own) for own in x)
        shift = _shift_for(a.scale[0] * b.scale[0], step_for(typical)[0])
        stage = builder.add(
            tensors.Products,
            "products",
            a.stage,
            b.stage,
            groups=self.groups,
            depth=self.depth,
            shift=shift,
        )
        return builder.tensor(stage, a.scale[0] * b.scale[0] * 2**shift, 0.0, typical)


@dataclass(eq=False)
class Squash(Layer):
    """A function of at most 1 that has levelled off at +-reach."""

    function: Callable[[Floats], Floats]
    reach: float

    def forward(self, *x: Floats) -> Floats:
        return self.function(x[0])

    def lower(self, builder: Builder, weight_bits: int, *x: Tensor) -> Tensor:
        source = by_channel(builder, x[0])
        shift = min(_shift_for(source.scale[0], 2 * self.reach / KNOTS), 7)
        places = (np.arange(KNOTS + 1) - KNOTS // 2) << shift
        values = self.function(places * source.scale[0])
        step = np.abs(values).max() / INT16_MAX
        table = {"tables": nearest(values / step)[None], "first": int(places[0]), "shift": shift}
        return builder.tensor(
            builder.add(Lookup, "activation", source.stage, **table), step, 0.0, self.typical(*x)
        )


@dataclass(eq=False)
class Normalised(Layer):
    group: int
    epsilon: float

    def forward(self, *x: Floats) -> Floats:
        groups = x[0].reshape(len(x[0]), -1, self.group)
        centred = groups - groups.mean(axis=2, keepdims=True)
        return (centred / np.sqrt(groups.var(axis=2, keepdims=True) + self.epsilon)).reshape(
            x[0].shape
        )

    def lower(self, builder: Builder, weight_bits: int, *x: Tensor) -> Tensor:
        # Wide groups leave fewer bits for the squares.
        limit = min(INT16_MAX, math.isqrt(2**59 // self.group**3))
        source = (
            by_channel(builder, x[0])
            if limit == INT16_MAX
            else mixed(builder, [x[0]], step_for(x[0].typical) * INT16_MAX / limit, limit=limit)
        )
        epsilon = min(round(self.epsilon * self.group**3 / source.scale[0] ** 2), 2**60)
        stage = builder.add(
            tensors.Normalise, "normalise", source.stage, size=self.group, epsilon=epsilon
        )
        return builder.tensor(stage, math.sqrt(self.group) / 32768, 0.0, self.typical(*x))


@dataclass(eq=False)
class Softmax(Layer):
    group: int

    def forward(self, *x: Floats) -> Floats:
        return softmax(x[0].reshape(len(x[0]), -1, self.group), axis=2).reshape(x[0].shape)

    def lower(self, builder: Builder, weight_bits: int, *x: Tensor) -> Tensor:
        fraction = 12
        source = mixed(builder, [x[0]], math.log(2) / 2**fraction, limit=2**29)
        stage = builder.add(
            tensors.Softmax, "softmax", source.stage, size=self.group, fraction=fraction
        )
        return builder.tensor(stage, 1 / 32768, 0.0, self.typical(*x))


@dataclass(eq=False)
class Recurrent(Layer):
    """A GRU that resets after its linear map, as torch's does, or an LSTM. The gates are in ONNX's order."""

    weights: tuple[Floats, Floats]
    """On the input, and on the state."""
    biases: tuple[Floats, Floats]
    backwards: bool
    units: int = field(init=False)

    def __post_init__(self) -> None:
        self.units = self.weights[1].shape[1]

    def forward(self, *x: Floats) -> Floats:
        sequence, gates = (
            x[0].reshape(len(x[0]), -1, self.weights[0].shape[1]),
            len(self.biases[0]) // self.units,
        )
        states = np.zeros((*sequence.shape[:2], self.units))
        state = memory = states[:, 0].copy()
        for step in range(sequence.shape[1])[:: -1 if self.backwards else 1]:
            a, b = (
                np.hsplit(v @ w.T + c, gates)
                for v, w, c in zip(
                    (sequence[:, step], state), self.weights, self.biases, strict=True
                )
            )
            first, second = expit(a[0] + b[0]), expit(a[1] + b[1])
            if gates == 4:
                memory = expit(a[2] + b[2]) * memory + first * np.tanh(a[3] + b[3])
                state = second * np.tanh(memory)
            else:
                state = (1 - first) * np.tanh(a[2] + second * b[2]) + first * state
            states[:, step] = state
        return states.reshape(len(states), -1)

    def lower(self, builder: Builder, weight_bits: int, *x: Tensor) -> Tensor:
        width = self.weights[0].shape[1]
        source = by_channel(builder, x[0], width, offsets=True, rising=False)
        state = np.full(self.units, 1 / INT16_MAX), np.zeros(self.units)
        meanings, layers = [(source.scale[:width], source.offset[:width]), state], []
        for weights, bias, (scale, offset) in zip(self.weights, self.biases, meanings, strict=True):
            tables = _quantised(
                weights * scale,
                bias + weights @ offset,
                np.full(len(bias), 1 / GATE_UNIT),
                weight_bits,
                False,
            )[0]
            layers.append(
                Affine.model_validate(
                    tables | {"name": "gates", "inputs": (), "low": -GATE_LIMIT, "high": GATE_LIMIT}
                )
            )
        lstm = len(self.biases[0]) == 4 * self.units
        cell = {
            "from_input": layers[0],
            "from_state": layers[1],
            "size": self.units,
            "lstm": lstm,
            "backwards": self.backwards,
        }
        stage = builder.add(networks.Recurrent, "lstm" if lstm else "gru", source.stage, **cell)
        return builder.tensor(stage, 1 / INT16_MAX, 0.0, self.typical(*x))

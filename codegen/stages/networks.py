"""Stages that slide weights along a sequence: convolution, and recurrent cells. Channels are innermost."""

from typing import TYPE_CHECKING, Annotated, Literal

import numpy as np
from pydantic import Field
from scipy.special import expit

from crankwise.codegen.fixed import INT16_MAX, Ints, nearest, round_shift
from crankwise.codegen.ir.ranges import Bounds, Proof, exact
from crankwise.codegen.stages.base import Count, Position, Record, Stage
from crankwise.codegen.stages.linear import Affine, Dense
from crankwise.codegen.stages.lookup import Lookup

if TYPE_CHECKING:
    from crankwise.codegen.ir.stage_code import StageCode

GATE_UNIT, GATE_LIMIT, MEMORY_LIMIT = 2**13, 2**22, 2**24
_LOGISTIC = Lookup(
    name="logistic",
    inputs=(),
    tables=nearest(INT16_MAX * expit(np.linspace(-16, 16, 513)))[None],
    first=-16 * GATE_UNIT,
    shift=9,
)


class Window(Record):
    """As `cw_window` describes it."""

    length: Count
    channels: Count
    places: Count
    taps: Count
    stride: Count = 1
    dilation: Count = 1
    before: Position = 0

    def slid(self, x: np.ndarray, padding: float = 0) -> np.ndarray:
        """Shaped (row, place, tap, channel)."""
        at = (
            self.stride * np.arange(self.places)[:, None]
            + self.dilation * np.arange(self.taps)
            - self.before
        )
        padded = np.pad(
            x.reshape(len(x), self.length, self.channels),
            ((0, 0), (0, 1), (0, 0)),
            constant_values=padding,
        )
        return padded[:, np.where((at >= 0) & (at < self.length), at, self.length)]

    def check(self, proof: Proof, source: Bounds) -> None:
        proof.require(len(source) == self.length * self.channels, "an input of its window's size")
        proof.fits(
            "a place", self.places * self.stride + self.taps * self.dilation + self.before, 31
        )

    def constant(self, code: "StageCode") -> str:
        return code.constant(
            "cw_window", "window", [f"{size}u" for size in self.model_dump().values()]
        )


class Conv(Dense):
    """A dense layer on each window. A row's weights run over the taps, and within each over its group's channels."""

    kind: Literal["conv"] = "conv"

    window: Window
    groups: Count = 1

    def _groups(self) -> list[Affine]:
        own = {
            key: np.split(getattr(self, key), self.groups) for key in ("weights", "bias", "shifts")
        }
        shared = {"name": self.name, "inputs": (), "low": self.low, "high": self.high}
        return [
            Affine.model_validate(shared | {key: parts[n] for key, parts in own.items()})
            for n in range(self.groups)
        ]

    def reference(self, *inputs: Ints) -> Ints:
        found = []
        for rows in np.array_split(
            inputs[0], 1 + len(inputs[0]) * self.window.places * self.weights.shape[1] // 10**6
        ):
            parts = zip(
                self._groups(), np.split(self.window.slid(rows), self.groups, axis=3), strict=True
            )
            each = [own.reference(part.reshape(-1, self.weights.shape[1])) for own, part in parts]
            found.append(np.hstack(each).reshape(len(rows), self.window.places * len(self.bias)))
        return np.vstack(found)

    def column_bounds(self, source: Bounds) -> Bounds:
        return Bounds.each(
            min(source.low.min(), 0), max(source.high.max(), 0), self.weights.shape[1]
        )

    def bounds(self, proof: Proof, *inputs: Bounds) -> Bounds:
        (source,) = inputs
        self.window.check(proof, source)
        proof.require(
            len(self.bias) % self.groups == self.window.channels % self.groups == 0, "equal groups"
        )
        proof.require(
            self.weights.shape[1] * self.groups == self.window.taps * self.window.channels,
            "a weight a tap",
        )
        proof.fits("an input or weight", max(source.peak, int(np.abs(self.weights).max())), 16)
        rows = super().bounds(proof, self.column_bounds(source))
        return rows[np.tile(np.arange(len(rows)), self.window.places)]

    def emit(self, code: "StageCode") -> None:
        code.use("conv")
        layer, packed = self.layer(code, self.column_bounds(code.input_bounds())), self.packed(code)
        code.on_finish(
            f"cw_conv({code.output}, {code.input()}, {packed}, &{layer}, "
            f"&{self.window.constant(code)}, {self.groups}u);"
        )


def _gate(sums: Ints) -> Ints:
    return _LOGISTIC.reference(sums)


def _tanh(sums: Ints) -> Ints:
    return 2 * _gate(2 * sums) - INT16_MAX


class Recurrent(Stage):
    """The state of a GRU or LSTM after each step, as `cw_recurrent.h` describes."""

    kind: Literal["recurrent"] = "recurrent"

    from_input: Affine
    from_state: Affine
    size: Annotated[int, Field(ge=1, le=4096)]
    lstm: bool
    backwards: bool

    def reference(self, *inputs: Ints) -> Ints:
        sequence = inputs[0].reshape(len(inputs[0]), -1, self.from_input.weights.shape[1])
        states = np.zeros((*sequence.shape[:2], self.size), dtype=np.int64)
        state = memory = states[:, 0].copy()
        for step in range(sequence.shape[1])[:: -1 if self.backwards else 1]:
            x, h = (
                np.hsplit(sums, 3 + self.lstm)
                for sums in (
                    self.from_input.reference(sequence[:, step]),
                    self.from_state.reference(state),
                )
            )
            first, second = _gate(x[0] + h[0]), _gate(x[1] + h[1])
            if self.lstm:
                memory = round_shift(_gate(x[2] + h[2]) * memory, 15) + round_shift(
                    first * _tanh(x[3] + h[3]), 15
                )
                memory = np.clip(memory, -MEMORY_LIMIT, MEMORY_LIMIT)
                state = round_shift(second * _tanh(round_shift(memory, 2)), 15)
            else:
                fresh = _tanh(x[2] + round_shift(second * h[2], 15))
                state = np.clip(
                    fresh + round_shift(first * (state - fresh), 15), -INT16_MAX, INT16_MAX
                )
            states[:, step] = state
        return states.reshape(len(states), -1)

    def _layers(self, source: Bounds) -> list[tuple[Affine, Bounds]]:
        width = self.from_input.weights.shape[1]
        return [
            (self.from_input, Bounds.each(-source.peak, source.peak, width)),
            (self.from_state, Bounds.each(-INT16_MAX, INT16_MAX, self.size)),
        ]

    def bounds(self, proof: Proof, *inputs: Bounds) -> Bounds:
        (source,) = inputs
        steps, rest = divmod(len(source), self.from_input.weights.shape[1])
        proof.require(rest == 0, "whole steps")
        for layer, own in self._layers(source):
            proof.require(
                len(layer.bias) == (3 + self.lstm) * self.size, "a row for each gate of each unit"
            )
            proof.fits("an input or weight", max(own.peak, int(np.abs(layer.weights).max())), 16)
            proof.fits("twice a gate's sum", 4 * layer.bounds(proof, own).peak, 32)
        proof.fits("the memory", MEMORY_LIMIT + INT16_MAX, 32)
        return Bounds(
            exact([-INT16_MAX] * steps * self.size), exact([INT16_MAX] * steps * self.size)
        )

    def emit(self, code: "StageCode") -> None:
        code.use("recurrent")
        layers = self._layers(code.input_bounds())
        names = [
            f"&{layer.layer(code, own, stem)}"
            for (layer, own), stem in zip(layers, ("input_", "state_"), strict=True)
        ]
        knots, how = _LOGISTIC.tables_in(code, 16, within=False)
        sizes = [f"{code.size // self.size}u", f"{self.size}u", int(self.lstm), int(self.backwards)]
        cell = code.constant("cw_recurrent", "cell", [*names, knots, f"&{how}", *sizes])
        packed = max(
            (layer for layer, _ in layers), key=lambda layer: layer.weights.shape[1]
        ).packed(code)
        work = code.scratch(2 * len(self.from_input.bias) + 2 * self.size)
        code.on_finish(f"cw_recur({code.output}, {code.input()}, {work}, {packed}, &{cell});")

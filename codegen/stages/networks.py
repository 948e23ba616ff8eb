"""Stages that slide weights along a sequence: convolution, and recurrent cells.

A sequence is stored with its channels innermost.
"""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field
from scipy.special import expit

from crankwise.codegen.fixed import INT16_MAX, Ints, nearest, round_shift
from crankwise.codegen.ir.ranges import Bounds, Proof
from crankwise.codegen.stages.base import Count, Position, Record, Stage, StageCode
from crankwise.codegen.stages.linear import Affine, Dense
from crankwise.codegen.stages.lookup import Lookup

GATE_UNIT = 2**13  # the sums that enter a gate are Q13
GATE_LIMIT = 2**22  # far past where a gate saturates, and small enough to add and double
MEMORY_LIMIT = 2**24  # of an LSTM's Q15 memory, as CW_MEMORY_LIMIT in cw_recurrent.h
VALUES_AT_ONCE = 10**6  # bounds the memory of a convolution's reference

# From Q13 to Q15. Beyond +-16 the function is 0 or 1 to within its rounding.
_LOGISTIC = Lookup(
    name="logistic",
    inputs=(),
    tables=nearest(INT16_MAX * expit(np.linspace(-16, 16, 513)))[None],
    first=-16 * GATE_UNIT,
    shift=9,
)


class Window(Record):
    """A window that slides along a sequence."""

    length: Count
    """The steps of the sequence."""
    channels: Count
    places: Count
    """How often the window stops."""
    taps: Count
    stride: Count = 1
    """Steps from one place to the next."""
    dilation: Count = 1
    """Steps from one tap to the next."""
    before: Position = 0
    """Steps of padding before the sequence."""

    def slid(self, sequences: np.ndarray, padding: float = 0) -> np.ndarray:
        """What the window holds at each place, shaped (row, place, tap, channel)."""
        starts = self.stride * np.arange(self.places) - self.before
        steps = starts[:, None] + self.dilation * np.arange(self.taps)
        is_inside = (steps >= 0) & (steps < self.length)
        # One step of padding after the end serves every tap that lies outside.
        by_step = sequences.reshape(len(sequences), self.length, self.channels)
        padded = np.pad(by_step, ((0, 0), (0, 1), (0, 0)), constant_values=padding)
        return padded[:, np.where(is_inside, steps, self.length)]

    def check(self, proof: Proof, source: Bounds) -> None:
        proof.require(len(source) == self.length * self.channels, "an input of its window's size")
        furthest = self.places * self.stride + self.taps * self.dilation + self.before
        proof.fits("a place", furthest, 31)

    def constant(self, code: StageCode) -> str:
        """Declare its `cw_window`, and give the name."""
        fields = {field: f"{size}u" for field, size in self.model_dump().items()}
        return code.constant("cw_window", "window", fields)


class Conv(Dense):
    """A dense layer on each window.

    A row's weights run over the taps, and within each tap over the channels of the row's group.
    """

    kind: Literal["conv"] = "conv"

    window: Window
    groups: Count = 1

    def describe(self) -> str:
        return (
            f"A convolution of {self.inputs[0]}: {len(self.bias)} filters of {self.window.taps} "
            f"taps at {self.window.places} places, channels innermost. "
            f"Exact sums, each divided by its filter's power of two, then {self._saturation}."
        )

    def _group_layers(self) -> list[Affine]:
        group_rows = np.split(np.arange(len(self.bias)), self.groups)
        return [
            Affine(
                name=self.name,
                inputs=(),
                weights=self.weights[rows],
                bias=self.bias[rows],
                shifts=self.shifts[rows],
                low=self.low,
                high=self.high,
            )
            for rows in group_rows
        ]

    def reference(self, *inputs: Ints) -> Ints:
        (sequences,) = inputs
        columns = self.weights.shape[1]
        layers = self._group_layers()
        batch_count = 1 + len(sequences) * self.window.places * columns // VALUES_AT_ONCE
        batches = []
        for batch in np.array_split(sequences, batch_count):
            group_windows = np.split(self.window.slid(batch), self.groups, axis=3)
            outputs = [
                layer.reference(windows.reshape(-1, columns))
                for layer, windows in zip(layers, group_windows, strict=True)
            ]
            size = self.window.places * len(self.bias)
            batches.append(np.hstack(outputs).reshape(len(batch), size))
        return np.vstack(batches)

    def column_bounds(self, source: Bounds) -> Bounds:
        """Of what one row of weights multiplies: any input, or the padding."""
        low = min(source.low.min(), 0)
        high = max(source.high.max(), 0)
        return Bounds.each(low, high, self.weights.shape[1])

    def bounds(self, proof: Proof, *inputs: Bounds) -> Bounds:
        (source,) = inputs
        window = self.window
        window.check(proof, source)
        proof.require(
            len(self.bias) % self.groups == window.channels % self.groups == 0, "equal groups"
        )
        proof.require(
            self.weights.shape[1] * self.groups == window.taps * window.channels, "a weight a tap"
        )
        proof.fits("an input or weight", max(source.peak, int(np.abs(self.weights).max())), 16)
        at_one_place = super().bounds(proof, self.column_bounds(source))
        return at_one_place[np.tile(np.arange(len(at_one_place)), window.places)]

    def emit(self, code: StageCode) -> None:
        code.use("conv")
        fields = {
            "layer": "&" + self.layer(code, self.column_bounds(code.input_bounds())),
            "window": "&" + self.window.constant(code),
            "groups": f"{self.groups}u",
        }
        convolution = code.constant("cw_convolution", "convolution", fields)
        packed = self.packed(code)
        code.on_finish(f"cw_conv({code.output}, {code.input()}, {packed}, &{convolution});")


def _sigmoid(sums: Ints) -> Ints:
    """From Q13 to Q15."""
    return _LOGISTIC.reference(sums)


def _tanh(sums: Ints) -> Ints:
    """From Q13 to Q15."""
    return 2 * _sigmoid(2 * sums) - INT16_MAX


def _gated(gate: Ints, values: Ints) -> Ints:
    """The values times a Q15 gate, in their own format."""
    return round_shift(gate * values, 15)


def _lstm_step(from_input: Ints, from_state: Ints, memory: Ints) -> tuple[Ints, Ints]:
    """The new state and the new memory."""
    input_gate, output_gate, forget_gate, candidate = np.hsplit(from_input + from_state, 4)
    kept = _gated(_sigmoid(forget_gate), memory)
    added = _gated(_sigmoid(input_gate), _tanh(candidate))
    memory = np.clip(kept + added, -MEMORY_LIMIT, MEMORY_LIMIT)
    return _gated(_sigmoid(output_gate), _tanh(round_shift(memory, 2))), memory


def _gru_step(from_input: Ints, from_state: Ints, state: Ints) -> Ints:
    """The new state."""
    input_update, input_reset, input_candidate = np.hsplit(from_input, 3)
    state_update, state_reset, state_candidate = np.hsplit(from_state, 3)
    update = _sigmoid(input_update + state_update)
    reset = _sigmoid(input_reset + state_reset)
    candidate = _tanh(input_candidate + _gated(reset, state_candidate))
    return np.clip(candidate + _gated(update, state - candidate), -INT16_MAX, INT16_MAX)


class Recurrent(Stage):
    """The Q15 state of a GRU or LSTM after each step, from a state of zero."""

    kind: Literal["recurrent"] = "recurrent"

    from_input: Affine
    """Gives Q13 sums, `size` for each gate in turn, in ONNX's order of the gates."""
    from_state: Affine
    size: Annotated[int, Field(ge=1, le=4096)]
    lstm: bool
    backwards: bool

    @property
    def _gate_count(self) -> int:
        return 4 if self.lstm else 3

    @property
    def _step_width(self) -> int:
        """The inputs at each step."""
        return self.from_input.weights.shape[1]

    def describe(self) -> str:
        cell = "an LSTM" if self.lstm else "a GRU"
        direction = "backwards" if self.backwards else "forwards"
        return (
            f"The state of {cell} of {self.size} units after each step of {self.inputs[0]}, "
            f"read {direction}, in Q15."
        )

    def reference(self, *inputs: Ints) -> Ints:
        records = len(inputs[0])
        sequences = inputs[0].reshape(records, -1, self._step_width)
        steps = range(sequences.shape[1])
        states = np.zeros((records, len(steps), self.size), dtype=np.int64)
        state = np.zeros((records, self.size), dtype=np.int64)
        memory = np.zeros_like(state)
        for step in reversed(steps) if self.backwards else steps:
            from_input = self.from_input.reference(sequences[:, step])
            from_state = self.from_state.reference(state)
            if self.lstm:
                state, memory = _lstm_step(from_input, from_state, memory)
            else:
                state = _gru_step(from_input, from_state, state)
            states[:, step] = state
        return states.reshape(records, -1)

    def _step_bounds(self, source: Bounds) -> Bounds:
        return Bounds.each(-source.peak, source.peak, self._step_width)

    @property
    def _state_bounds(self) -> Bounds:
        return Bounds.each(-INT16_MAX, INT16_MAX, self.size)

    def _prove_layer(self, proof: Proof, layer: Affine, source: Bounds) -> None:
        proof.require(
            len(layer.bias) == self._gate_count * self.size, "a row for each gate of each unit"
        )
        proof.fits("an input or weight", max(source.peak, int(np.abs(layer.weights).max())), 16)
        proof.fits("twice a gate's sum", 4 * layer.bounds(proof, source).peak, 32)

    def bounds(self, proof: Proof, *inputs: Bounds) -> Bounds:
        (source,) = inputs
        steps, left_over = divmod(len(source), self._step_width)
        proof.require(left_over == 0, "whole steps")
        self._prove_layer(proof, self.from_input, self._step_bounds(source))
        self._prove_layer(proof, self.from_state, self._state_bounds)
        proof.fits("the memory", MEMORY_LIMIT + INT16_MAX, 32)
        return Bounds.each(-INT16_MAX, INT16_MAX, steps * self.size)

    def emit(self, code: StageCode) -> None:
        code.use("recurrent")
        step_bounds = self._step_bounds(code.input_bounds())
        fields = {
            "from_input": "&" + self.from_input.layer(code, step_bounds, "input_"),
            "from_state": "&" + self.from_state.layer(code, self._state_bounds, "state_"),
            "logistic": "&" + _LOGISTIC.declare(code, count=1),
            "steps": f"{code.size // self.size}u",
            "size": f"{self.size}u",
            "lstm": int(self.lstm),
            "backwards": int(self.backwards),
        }
        cell = code.constant("cw_recurrent", "cell", fields)
        wider_layer = self.from_input if self._step_width >= self.size else self.from_state
        packed = wider_layer.packed(code)
        # Both layers' sums, the state and the memory.
        work = code.scratch(2 * self._gate_count * self.size + 2 * self.size, name="gates")
        code.on_finish(f"cw_recur({code.output}, {code.input()}, {work}, {packed}, &{cell});")

"""Recurrent cells along a sequence, whose channels are innermost."""

from functools import cached_property
from typing import Annotated, Literal

import numpy as np
from pydantic import Field
from scipy.special import expit

from crankwise.codegen.fixed import INT16_MAX, Floats, Ints, nearest, round_shift
from crankwise.codegen.ir.ranges import Bounds, Proof
from crankwise.codegen.stages.base import Stage, StageCode
from crankwise.codegen.stages.dense import Affine, padded_to_four
from crankwise.codegen.stages.lookup import Lookup

GATE_UNIT = 2**13  # the sums that enter a gate are Q13
GATE_LIMIT = 2**22  # far past where a gate saturates, and small enough to add and double
MEMORY_LIMIT = 2**24  # of an LSTM's Q15 memory, as CW_MEMORY_LIMIT in cw_recurrent.h
GATES_CODE_BYTES = 900
RECORDS_AT_ONCE = 512  # in the reference: enough to outweigh the cost of NumPy's calls

# Beyond +-16 the logistic function is 0 or 1 to within its rounding.
_KNOTS = np.linspace(-16, 16, 513)


class _Logistic:
    """The gates' two functions, from one table. Both go from Q13 to Q15."""

    def __init__(self, heights: Floats) -> None:
        tables = nearest(INT16_MAX * heights)[None]
        self.table = Lookup(
            name="logistic", inputs=(), tables=tables, first=-16 * GATE_UNIT, shift=9
        )

    @cached_property
    def _every_value(self) -> Ints:
        """Looking a value up is far quicker than interpolating it."""
        return self.table.reference(np.arange(self.table.first, self.table.last + 1))

    def sigmoid(self, sums: Ints) -> Ints:
        return self._every_value.take(sums - self.table.first, mode="clip")

    def tanh(self, sums: Ints) -> Ints:
        return 2 * self.sigmoid(2 * sums) - INT16_MAX


def _unbiased_heights() -> Floats:
    """A chord cuts inside its curve, so each knot moves out by the mean distance between them."""
    heights = expit(_KNOTS)
    second_derivatives = heights * (1 - heights) * (1 - 2 * heights)
    spacing = _KNOTS[1] - _KNOTS[0]
    return heights - second_derivatives * spacing**2 / 12


_ON_THE_CURVE = _Logistic(expit(_KNOTS))
_UNBIASED = _Logistic(_unbiased_heights())


def _gated(gate: Ints, values: Ints) -> Ints:
    """The values times a Q15 gate, in their own format."""
    return round_shift(gate * values, 15)


class Recurrent(Stage):
    """The Q15 state of a GRU or LSTM after each step, from a state of zero."""

    kind: Literal["recurrent"] = "recurrent"

    from_input: Affine
    """Gives Q13 sums, `size` for each gate in turn, in ONNX's order of the gates."""
    from_state: Affine
    size: Annotated[int, Field(ge=1, le=4096)]
    lstm: bool
    backwards: bool
    resets_first: bool = False
    """A GRU resets the state before its candidate's weights, and not their sum after them."""
    unbiased_gates: bool = False
    """The gates' table errs as much one way as the other. A bias adds up in a long memory."""

    @property
    def _logistic(self) -> _Logistic:
        return _UNBIASED if self.unbiased_gates else _ON_THE_CURVE

    @property
    def code_bytes(self) -> int:
        layers = self.from_input.code_bytes + self.from_state.code_bytes * (1 + self.resets_first)
        return layers + GATES_CODE_BYTES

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
        batches = np.array_split(inputs[0], 1 + len(inputs[0]) // RECORDS_AT_ONCE)
        return np.vstack([self._states(batch) for batch in batches])

    def _states(self, values: Ints) -> Ints:
        records = len(values)
        sequences = values.reshape(records, -1, self._step_width)
        steps = range(sequences.shape[1])
        states = np.zeros((records, len(steps), self.size), dtype=np.int64)
        state = np.zeros((records, self.size), dtype=np.int64)
        memory = np.zeros_like(state)
        for step in reversed(steps) if self.backwards else steps:
            from_input = self.from_input.reference(sequences[:, step])
            if self.lstm:
                state, memory = self._lstm_step(from_input, state, memory)
            else:
                state = self._gru_step(from_input, state)
            states[:, step] = state
        return states.reshape(records, -1)

    def _lstm_step(self, from_input: Ints, state: Ints, memory: Ints) -> tuple[Ints, Ints]:
        """The new state and the new memory."""
        logistic = self._logistic
        sums = from_input + self.from_state.reference(state)
        input_gate, output_gate, forget_gate, candidate = np.hsplit(sums, 4)
        kept = _gated(logistic.sigmoid(forget_gate), memory)
        added = _gated(logistic.sigmoid(input_gate), logistic.tanh(candidate))
        memory = np.clip(kept + added, -MEMORY_LIMIT, MEMORY_LIMIT)
        return _gated(logistic.sigmoid(output_gate), logistic.tanh(round_shift(memory, 2))), memory

    def _gru_step(self, from_input: Ints, state: Ints) -> Ints:
        """The new state."""
        input_update, input_reset, input_candidate = np.hsplit(from_input, 3)
        state_update, state_reset, state_candidate = np.hsplit(self.from_state.reference(state), 3)
        update = self._logistic.sigmoid(input_update + state_update)
        reset = self._logistic.sigmoid(input_reset + state_reset)
        if self.resets_first:
            recalled = self.from_state.reference(_gated(reset, state))[:, 2 * self.size :]
        else:
            recalled = _gated(reset, state_candidate)
        candidate = self._logistic.tanh(input_candidate + recalled)
        return np.clip(candidate + _gated(update, state - candidate), -INT16_MAX, INT16_MAX)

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
        proof.require(not (self.lstm and self.resets_first), "a GRU, if it resets first")
        self._prove_layer(proof, self.from_input, self._step_bounds(source))
        self._prove_layer(proof, self.from_state, self._state_bounds)
        proof.fits("the memory", MEMORY_LIMIT + INT16_MAX, 32)
        return Bounds.each(-INT16_MAX, INT16_MAX, steps * self.size)

    def emit(self, code: StageCode) -> None:
        code.use("recurrent")
        from_state = self.from_state
        from_reset = "CW_NULL"
        if self.resets_first:
            candidate_rows = from_state.rows(slice(2 * self.size, None))
            from_reset = "&" + candidate_rows.declare(code, self._state_bounds, "reset_")
            from_state = from_state.rows(slice(2 * self.size))

        step_bounds = self._step_bounds(code.input_bounds())
        fields = {
            "from_input": "&" + self.from_input.declare(code, step_bounds, "input_"),
            "from_state": "&" + from_state.declare(code, self._state_bounds, "state_"),
            "from_reset": from_reset,
            "logistic": "&" + self._logistic.table.declare(code, count=1),
            "steps": f"{code.size // self.size}u",
            "size": f"{self.size}u",
            "lstm": int(self.lstm),
            "backwards": int(self.backwards),
        }
        cell = code.constant("cw_recurrent", "cell", fields)
        work = code.scratch((2 * self._gate_count + 1) * self.size, name="gates")
        vector_room = padded_to_four(self.size) + padded_to_four(max(self.size, self._step_width))
        vectors = code.scratch(vector_room, 16, name="vectors")
        code.on_finish(f"cw_recur({code.output}, {code.input()}, {work}, {vectors}, &{cell});")

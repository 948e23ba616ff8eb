"""The floating-point GRU and LSTM."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from crankwise.codegen.fixed import INT16_MAX, Floats
from crankwise.codegen.lowering.builder import Builder
from crankwise.codegen.lowering.tensor import Tensor
from crankwise.codegen.neural.graph import Layer
from crankwise.codegen.neural.scaling import by_channel
from crankwise.codegen.neural.sliding import largest_weight, quantised
from crankwise.codegen.stages import recurrent
from crankwise.codegen.stages.dense import Affine
from crankwise.codegen.stages.recurrent import GATE_LIMIT, GATE_UNIT


class Gates(NamedTuple):
    """The linear map to every gate of every unit. The weights are shaped (gate * unit, input)."""

    weights: Floats
    bias: Floats

    def sums(self, values: Floats, units: int) -> list[Floats]:
        """For each gate, shaped (row, unit)."""
        return np.hsplit(values @ self.weights.T + self.bias, len(self.bias) // units)

    def lowered(self, builder: Builder, scale: Floats | float, offset: Floats) -> Affine:
        """For inputs with this meaning."""
        steps = np.full(len(self.bias), 1 / GATE_UNIT)
        bias = self.bias + self.weights @ offset
        tables = quantised(self.weights * scale, bias, steps, largest_weight(builder))
        limits = {"low": -GATE_LIMIT, "high": GATE_LIMIT}
        return Affine.model_validate({"name": "gates", "inputs": (), **tables, **limits})


@dataclass(frozen=True)
class Cell:
    """The gates are in ONNX's order.

    A GRU has update, reset and candidate. An LSTM has input, output, forget and candidate.
    """

    from_input: Gates
    from_state: Gates
    resets_first: bool = False
    """A GRU resets the state before the candidate's weights, and not their sum after them."""

    @property
    def units(self) -> int:
        return self.from_state.weights.shape[1]

    @property
    def is_lstm(self) -> bool:
        return len(self.from_state.bias) == 4 * self.units

    def step(self, inputs: Floats, state: Floats, memory: Floats) -> tuple[Floats, Floats]:
        """The next state, and an LSTM's next memory. All are shaped (row, value)."""
        by_input = self.from_input.sums(inputs, self.units)
        by_state = self.from_state.sums(state, self.units)
        sums = np.add(by_input, by_state)
        if self.is_lstm:
            input_gate, output_gate, forget_gate = expit(sums[:3])
            memory = forget_gate * memory + input_gate * np.tanh(sums[3])
            return output_gate * np.tanh(memory), memory

        update_gate, reset_gate = expit(sums[:2])
        if self.resets_first:
            recalled = self.from_state.sums(reset_gate * state, self.units)[2]
        else:
            recalled = reset_gate * by_state[2]
        candidate = np.tanh(by_input[2] + recalled)
        return (1 - update_gate) * candidate + update_gate * state, memory


@dataclass(eq=False)
class Recurrent(Layer):
    """A cell's state after each step of a sequence, from a state of zeros."""

    cell: Cell
    backwards: bool = False

    @property
    def _width(self) -> int:
        return self.cell.from_input.weights.shape[1]

    def forward(self, *x: Floats) -> Floats:
        sequences = x[0].reshape(len(x[0]), -1, self._width)
        row_count, step_count, _ = sequences.shape
        states = np.zeros((row_count, step_count, self.cell.units))
        state = np.zeros((row_count, self.cell.units))
        memory = np.zeros((row_count, self.cell.units))
        for step in reversed(range(step_count)) if self.backwards else range(step_count):
            state, memory = self.cell.step(sequences[:, step], state, memory)
            states[:, step] = state
        return states.reshape(row_count, -1)

    def lower(self, builder: Builder, *x: Tensor) -> Tensor:
        cell = self.cell
        source = by_channel(builder, x[0], self._width, allow_offsets=True, allow_inversion=True)
        one_step = source.select(np.arange(self._width))
        stage = builder.add(
            recurrent.Recurrent,
            "lstm" if cell.is_lstm else "gru",
            source.stage,
            from_input=cell.from_input.lowered(builder, one_step.scale, one_step.offset),
            from_state=cell.from_state.lowered(builder, 1 / INT16_MAX, np.zeros(cell.units)),
            size=cell.units,
            lstm=cell.is_lstm,
            backwards=self.backwards,
            resets_first=cell.resets_first,
            unbiased_gates=True,
        )
        return builder.tensor(stage, 1 / INT16_MAX, 0.0, self.typical(*x))

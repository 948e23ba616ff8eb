"""The GRU and LSTM operators."""

from typing import Any

import numpy as np

from crankwise.codegen.neural.operators.base import operator, refuse_if, require_constants
from crankwise.codegen.neural.operators.shapes import concatenate
from crankwise.codegen.neural.recurrent import Cell, Gates, Recurrent
from crankwise.codegen.neural.values import Value, distinct_rows, for_each_row

GRU_ACTIVATIONS = ["sigmoid", "tanh"]
LSTM_ACTIVATIONS = ["sigmoid", "tanh", "tanh"]


def states_along(sequence: Value, cell: Cell, backwards: bool = False) -> Value:
    """The cell's state after each step. Both tensors are shaped (step, batch, value)."""
    (records,), which = distinct_rows([sequence.swapaxes(0, 1)], 2)
    refuse_if(records.shape[0] != 1, "several sequences a record")
    steps = sequence.shape[0]
    layer = Recurrent([records.view()], steps * cell.units, cell, backwards)
    return for_each_row(layer, which, (steps, cell.units)).swapaxes(0, 1)


@operator("GRU")
def gru(*inputs: Any, linear_before_reset: int = 0, **settings: Any) -> tuple[Value, Value]:
    return _recur(GRU_ACTIVATIONS, not linear_before_reset, *inputs, **settings)


@operator("LSTM")
def lstm(*inputs: Any, input_forget: int = 0, **settings: Any) -> tuple[Value, Value]:
    refuse_if(input_forget, "input_forget")
    return _recur(LSTM_ACTIVATIONS, False, *inputs, **settings)


def _recur(
    usual_activations: list[str],
    resets_first: bool,
    x: Value,
    input_weights: Any,
    state_weights: Any,
    biases: Any = None,
    lengths: Any = None,
    *starts_and_peepholes: Any,
    hidden_size: int = 0,
    direction: str = "forward",
    layout: int = 0,
    activations: list[str] | None = None,
    activation_alpha: Any = None,
    activation_beta: Any = None,
    clip: float | None = None,
) -> tuple[Value, Value]:
    """Every step's state, and the last. The weights have a first axis for the directions.

    The usual activations take no alpha or beta.
    """
    require_constants(input_weights, state_weights, biases, lengths, *starts_and_peepholes)
    directions = len(input_weights)
    if activations:
        are_usual = [name.lower() for name in activations] == usual_activations * directions
        refuse_if(not are_usual, f"the activations {', '.join(activations)}")
    refuse_if(clip is not None, "clip")
    for table in starts_and_peepholes:
        refuse_if(table is not None and table.any(), "an initial state or peepholes")

    if layout:
        x = x.swapaxes(0, 1)
    refuse_if(lengths is not None and (lengths != x.shape[0]).any(), "sequence_lens")
    if biases is None:
        biases = np.zeros((directions, 2 * input_weights.shape[1]))

    sequences = []
    last_states = []
    for number in range(directions):
        input_bias, state_bias = np.split(biases[number].astype(float), 2)
        cell = Cell(
            from_input=Gates(input_weights[number].astype(float), input_bias),
            from_state=Gates(state_weights[number].astype(float), state_bias),
            resets_first=resets_first,
        )
        backwards = number == 1 or direction == "reverse"
        states = states_along(x, cell, backwards)
        sequences.append(states[:, None])
        last_states.append(states[0 if backwards else -1][None])

    every_state = concatenate(*sequences, axis=1)
    last_state = concatenate(*last_states, axis=0)
    if layout:
        return every_state.moveaxis(2, 0), last_state.swapaxes(0, 1)
    return every_state, last_state

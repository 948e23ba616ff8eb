"""Recognises a GRU or LSTM that is written out as an ONNX `Loop`, as Keras exports many of them.

The body is read once, for a step and a state that stand for any. Each sigmoid and tanh in it is a
gate. A cell made of those gates is accepted only if it computes what the body does.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import permutations
from typing import Any

import numpy as np

from crankwise.codegen.fixed import Floats
from crankwise.codegen.neural.graph import Layer, View, evaluate, in_order
from crankwise.codegen.neural.layers import Products, Squash
from crankwise.codegen.neural.operators.base import Unsupported, refuse_if
from crankwise.codegen.neural.operators.elementwise import SIGMOID, TANH
from crankwise.codegen.neural.operators.recurrent import states_along
from crankwise.codegen.neural.recurrent import Cell, Gates
from crankwise.codegen.neural.values import Value

NO_CELL = "a body that is no GRU or LSTM with the usual activations and no mask"
TRIAL_ROWS = 16  # random steps on which a cell must match the body

ReadNodes = Callable[[list[Any], dict[str, Any]], None]
"""Reads nodes in order, and adds their outputs to the values."""


@dataclass(frozen=True)
class _Terms:
    """A view as a sum of terms: a matrix times each layer that is not affine, and a constant."""

    matrices: dict[Layer, Floats]
    constant: Floats

    @classmethod
    def of(cls, view: View) -> "_Terms":
        not_affine = {layer for layer in in_order([view]) if not layer.is_affine}
        views = [view]
        for layer in in_order([view], known=not_affine):
            views += layer.inputs
        sources = dict.fromkeys(part.layer for part in views if part.layer in not_affine)

        def response(rows: int, impulses: dict[Layer, Floats]) -> Floats:
            silence = {source: np.zeros((rows, source.size)) for source in sources}
            return evaluate(view, silence | impulses)

        constant = response(1, {})[0]
        matrices = {
            source: (response(source.size, {source: np.eye(source.size)}) - constant).T
            for source in sources
        }
        return cls(matrices, constant)

    def on(self, layer: Layer) -> Floats:
        return self.matrices.get(layer, np.zeros((len(self.constant), layer.size)))


@dataclass(frozen=True)
class _Step:
    """One pass through the body, with a guess at which of its states is which."""

    inputs: Layer
    state: Layer
    memory: Layer | None
    """Only an LSTM has one."""
    updates: dict[Layer, View]

    def _gates(self, squashing: Any) -> list[_Terms]:
        layers = in_order(self.updates.values())
        squashes = [layer for layer in layers if isinstance(layer, Squash)]
        return [_Terms.of(layer.inputs[0]) for layer in squashes if layer.squashing is squashing]

    def _cell(self, gates: list[_Terms], last_by_state: Gates, resets_first: bool) -> Cell:
        from_input = Gates(
            np.vstack([gate.on(self.inputs) for gate in gates]),
            np.concatenate([gate.constant for gate in gates]),
        )
        weights = np.vstack([gate.on(self.state) for gate in gates[:-1]])
        from_state = Gates(
            np.vstack([weights, last_by_state.weights]),
            np.concatenate([np.zeros(len(weights)), last_by_state.bias]),
        )
        return Cell(from_input, from_state, resets_first)

    def possible_cells(self) -> Iterator[Cell]:
        """With the sigmoids in every role."""
        sigmoids = self._gates(SIGMOID)
        candidates = [gate for gate in self._gates(TANH) if self.inputs in gate.matrices]
        sizes = {len(gate.constant) for gate in sigmoids + candidates}
        sigmoid_count = 3 if self.memory else 2
        if len(sigmoids) != sigmoid_count or len(candidates) != 1 or sizes != {self.state.size}:
            return

        (candidate,) = candidates
        for order in permutations(sigmoids):
            for by_state, resets_first in self._possible_recalls(candidate):
                yield self._cell([*order, candidate], by_state, resets_first)

    def _possible_recalls(self, candidate: _Terms) -> Iterator[tuple[Gates, bool]]:
        """How the candidate may depend on the state, and whether the reset then comes first."""
        no_bias = np.zeros(self.state.size)
        if self.memory:
            yield Gates(candidate.on(self.state), no_bias), False
            return
        for product, weights in candidate.matrices.items():
            if isinstance(product, Products) and product.size == self.state.size:
                for factor in map(_Terms.of, product.inputs):
                    yield Gates(factor.on(self.state), factor.constant), False
                yield Gates(weights, no_bias), True

    def matches(self, cell: Cell) -> bool:
        rng = np.random.default_rng(0)
        given = {
            layer: rng.uniform(-1, 1, (TRIAL_ROWS, layer.size))
            for layer in (self.inputs, *self.updates)
        }
        # Inputs that keep the gates from saturating, whatever their unit is.
        given[self.inputs] /= np.maximum(np.abs(cell.from_input.weights).max(axis=0), 1)
        memory_layer = self.memory or self.state
        state, memory = cell.step(given[self.inputs], given[self.state], given[memory_layer])
        if self.memory and not np.allclose(evaluate(self.updates[self.memory], given), memory):
            return False
        return np.allclose(evaluate(self.updates[self.state], given), state)


def _placeholder(batch: int, size: int) -> Value:
    return Value.of(Layer([], size), np.tile(np.arange(size), (batch, 1)))


def _origin(body: Any, name: str) -> str:
    """The value of which `name` is only a copy."""
    copies = {node.output[0]: node.input[0] for node in body.node if node.op_type == "Identity"}
    while name in copies:
        name = copies[name]
    return name


def _gather_of_step(body: Any, outer: dict[str, Any]) -> Any:
    """The one node by which the body reads from outside something that depends on the input."""
    readers = [
        node for node in body.node if any(isinstance(outer.get(name), Value) for name in node.input)
    ]
    refuse_if(len(readers) != 1 or readers[0].op_type != "Gather", NO_CELL)
    (gather,) = readers
    refuse_if(any(attribute.i for attribute in gather.attribute), NO_CELL)
    return gather


def read_loop(
    body: Any, inputs: list[Any], outer: dict[str, Any], read_nodes: ReadNodes
) -> list[Value | None]:
    """The loop's outputs. Only those that are the cell's state are known; the others are None."""
    trip_count, _, *initial_values = inputs
    gather = _gather_of_step(body, outer)
    sequence = outer[gather.input[0]]
    refuse_if(sequence.ndim != 3 or trip_count != sequence.shape[0], NO_CELL)
    _, batch, width = sequence.shape

    counter, condition, *carried = (entry.name for entry in body.input)
    results = [_origin(body, entry.name) for entry in body.output[1:]]
    step_input = _placeholder(batch, width)
    values: dict[str, Any] = outer | {counter: np.array(0), condition: np.array(True)}
    values[gather.output[0]] = step_input

    # What the body changes from step to step, if it is no counter, is a state.
    result_of_state: dict[Layer, str] = {}
    for name, initial, result in zip(carried, initial_values, results, strict=False):
        refuse_if(isinstance(initial, Value), "an initial state")
        values[name] = initial
        if result != name and initial.dtype.kind == "f":
            refuse_if(initial.ndim != 2 or initial.any(), "an initial state")
            values[name] = _placeholder(batch, initial.shape[1])
            result_of_state[values[name].layer] = result

    read_nodes([node for node in body.node if node is not gather], values)
    refuse_if(np.shape(values[gather.input[1]]) or values[gather.input[1]] != 0, NO_CELL)
    for state, result in result_of_state.items():
        is_update = isinstance(values[result], Value) and values[result].shape[1:] == (state.size,)
        refuse_if(not is_update, NO_CELL)
    updates = {state: values[result][0].view() for state, result in result_of_state.items()}

    cell, state = _matching_cell(step_input.layer, updates)
    states = states_along(sequence, cell)
    outputs: list[Value | None] = []
    for number, result in enumerate(results):
        if result != result_of_state[state]:
            outputs.append(None)
        else:
            outputs.append(states[-1] if number < len(carried) else states)
    return outputs


def _matching_cell(inputs: Layer, updates: dict[Layer, View]) -> tuple[Cell, Layer]:
    """The cell that computes these updates, and the one of their states that it gives out."""
    refuse_if(len(updates) not in (1, 2) or len({state.size for state in updates}) > 1, NO_CELL)
    for state, *others in permutations(updates):
        step = _Step(inputs, state, others[0] if others else None, updates)
        for cell in step.possible_cells():
            if step.matches(cell):
                return cell, state
    raise Unsupported(NO_CELL)

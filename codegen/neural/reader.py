"""Reads an ONNX graph into floating-point layers."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx.helper import get_attribute_value, tensor_dtype_to_np_dtype
from onnx.numpy_helper import to_array

from crankwise.codegen.errors import InputError
from crankwise.codegen.neural.endings import is_one_softmax
from crankwise.codegen.neural.evaluator import run_node
from crankwise.codegen.neural.graph import Layer, View
from crankwise.codegen.neural.loops import read_loop
from crankwise.codegen.neural.operators import MOVES, OPERATORS, Unsupported
from crankwise.codegen.neural.values import Value, distinct_rows

OLDEST_OPSET = 13
STANDARD_DOMAINS = ("", "ai.onnx")
OPEN = 0  # the size of an axis that the graph leaves open

USUAL_WAY_OUT = "Build the network from the layers that the documentation lists."
BEFORE_QUANTISING = "Export the floating-point network: crankwise quantises it itself."
WAYS_OUT = {
    "ArgMax": "End the network with one score a class: crankwise picks the highest.",
    "DynamicQuantizeLinear": BEFORE_QUANTISING,
    "QuantizeLinear": BEFORE_QUANTISING,
}


@dataclass(frozen=True)
class Entry:
    """The graph's one input."""

    name: str
    dtype: np.dtype
    record_shape: tuple[int, ...]
    batch: int | None
    """The records that it takes at once: a number, OPEN, or None where it has no axis for them."""

    @classmethod
    def of(cls, graph: Any, typical_shape: tuple[int, ...]) -> "Entry":
        """The sizes that the graph leaves open come from a typical record's shape."""
        description = _only_input(graph)
        tensor_type = description.type.tensor_type
        sizes = [max(axis.dim_value, OPEN) for axis in tensor_type.shape.dim]
        batch = sizes.pop(0) if len(sizes) > 1 else None

        if len(sizes) == len(typical_shape):
            sizes = [size or typical for size, typical in zip(sizes, typical_shape, strict=True)]
        elif sizes.count(OPEN) == 1:
            known_size = math.prod(size for size in sizes if size != OPEN)
            sizes[sizes.index(OPEN)] = math.prod(typical_shape) // known_size

        # A record may come flat, or with axes of size 1 more or less, but never with axes swapped.
        long_axes = [size for size in sizes if size != 1]
        long_typical_axes = [size for size in typical_shape if size != 1]
        if len(sizes) == 1 or len(typical_shape) == 1:
            fits = math.prod(sizes) == math.prod(typical_shape)
        else:
            fits = long_axes == long_typical_axes
        if not fits:
            raise InputError(
                f"the network takes records of shape {tuple(sizes)}, and the typical inputs have "
                f"{typical_shape}. Give the inputs alone, with no labels or row numbers."
            )
        dtype = tensor_dtype_to_np_dtype(tensor_type.elem_type)
        return cls(description.name, dtype, tuple(sizes), batch)

    def shape_for(self, records: int) -> tuple[int, ...]:
        return self.record_shape if self.batch is None else (records, *self.record_shape)


def _only_input(graph: Any) -> Any:
    constants = {tensor.name for tensor in graph.initializer}
    entries = [entry for entry in graph.input if entry.name not in constants]
    if len(entries) == 1:
        return entries[0]
    names = ", ".join(repr(entry.name) for entry in entries)
    advice = "Export it with one."
    if "normalization" in names.lower():
        advice = (
            "Keras exports the mean of a Normalization layer as an input, and leaves out its "
            "values. Put `Rescaling(scale=1 / std, offset=-mean / std)` in that layer's place."
        )
    raise InputError(f"a network needs one input, and this one has {names or 'none'}. {advice}")


def _text(value: Any) -> Any:
    if isinstance(value, list):
        return [_text(entry) for entry in value]
    return value.decode() if isinstance(value, bytes) else value


def _constants(graph: Any) -> dict[str, Any]:
    return {tensor.name: to_array(tensor) for tensor in graph.initializer}


def _label(node: Any) -> str:
    return f"the node {node.name or node.output[0]!r} ({node.op_type})"


def _last_computed(graph: Any) -> str:
    """The name of the value from which the graph's output is only picked or rearranged."""
    sources = {
        output: node.input[0]
        for node in graph.node
        if node.op_type in MOVES
        for output in node.output
    }
    name = graph.output[0].name
    while name in sources:
        name = sources[name]
    return name


def _has_nan(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind == "f" and bool(np.isnan(value).any())


class _Reader:
    def __init__(self, model: Any) -> None:
        self._opsets = {opset.domain: opset.version for opset in model.opset_import}
        self._last_computed = _last_computed(model.graph)
        self.ends_in_log_softmax = False

    def read_nodes(self, nodes: list[Any], values: dict[str, Any]) -> None:
        """Add each node's outputs to `values`: a `Value`, or an array where it is constant."""
        for node in nodes:
            try:
                outputs = self._outputs(node, values)
            except (Unsupported, LookupError, TypeError, ValueError, RuntimeError) as error:
                if isinstance(error, InputError):
                    raise
                setting = str(error).partition("\n")[0]
                culprit = f"{_label(node)} with {setting}" if setting else _label(node)
                way_out = WAYS_OUT.get(node.op_type, USUAL_WAY_OUT)
                raise InputError(f"{culprit} cannot be converted. {way_out}") from None
            for name, output in zip(node.output, outputs, strict=False):
                if name and output is not None:
                    values[name] = output

    def _outputs(self, node: Any, values: dict[str, Any]) -> Any:
        for name in node.input:
            if name and name not in values:
                raise Unsupported(f"the input {name!r}, which is a cell state or an index")
        inputs: list[Any] = [values[name] if name else None for name in node.input]
        depends = [isinstance(value, Value) for value in inputs]
        attributes = {entry.name: _text(get_attribute_value(entry)) for entry in node.attribute}

        if node.domain not in STANDARD_DOMAINS:
            raise Unsupported(f"the domain {node.domain}")
        if node.op_type == "Loop":
            body = attributes["body"]
            return read_loop(body, inputs, values | _constants(body), self.read_nodes)
        if not any(depends):
            return run_node(node, inputs, self._opsets)
        if node.op_type in MOVES and not any(depends[1:]):
            moved = run_node(node, [inputs[0].places, *inputs[1:]], self._opsets)
            return [inputs[0].at(places) for places in moved]
        if any(map(_has_nan, inputs)):
            raise InputError(f"{_label(node)} has weights that are NaN. Train the network again.")
        if node.op_type == "LogSoftmax" and node.output[0] == self._last_computed:
            # Over all classes, it gives the same verdict and the same odds as a softmax.
            self.ends_in_log_softmax = True
            return [OPERATORS["Softmax"](*inputs, **attributes)]
        if node.op_type not in OPERATORS:
            raise Unsupported("")
        outputs = OPERATORS[node.op_type](*inputs, **attributes)
        return outputs if isinstance(outputs, tuple) else [outputs]


def _check_opset_and_outputs(model: Any) -> None:
    version = max((opset.version for opset in model.opset_import if opset.domain == ""), default=0)
    if version < OLDEST_OPSET:
        raise InputError(
            f"the network has opset {version}. Export it at opset {OLDEST_OPSET} or later."
        )
    if len(model.graph.output) != 1:
        names = ", ".join(repr(output.name) for output in model.graph.output)
        raise InputError(
            f"a network needs one output, and this one has {names or 'none'}. Export it with one."
        )


def read_graph(model: Any, entry: Entry, source: Layer) -> View:
    """One record's output, in terms of the layer `source`, which stands for its input."""
    _check_opset_and_outputs(model)
    graph = model.graph

    # Every record of a batch is the same one.
    columns = np.resize(np.arange(source.size), entry.shape_for(entry.batch or 1))
    values = _constants(graph) | {entry.name: Value.of(source, columns)}
    reader = _Reader(model)
    reader.read_nodes(graph.node, values)

    output = values.get(graph.output[0].name)
    if not isinstance(output, Value):
        raise InputError(
            "the network's output is a cell state or an index, or does not depend on its input. "
            "End it with one score a class."
        )
    has_batch_axis = entry.batch is not None and output.ndim > 0
    (records,), _ = distinct_rows([output], output.ndim - has_batch_axis)
    shape = np.squeeze(records.columns).shape
    if len(shape) > 1:
        raise InputError(
            f"the network gives an output of shape {shape}. End it with one score a class."
        )
    if reader.ends_in_log_softmax and not is_one_softmax(records.view()):
        raise InputError(
            "the network's last LogSoftmax is not over all of its outputs. Check its axis."
        )
    return records.view()

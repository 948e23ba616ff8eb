"""Reads an ONNX graph into floating-point layers."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx.helper import get_attribute_value
from onnx.numpy_helper import to_array

from crankwise.codegen.errors import InputError
from crankwise.codegen.neural.evaluator import run_node
from crankwise.codegen.neural.graph import Layer, View
from crankwise.codegen.neural.layers import Softmax
from crankwise.codegen.neural.loops import read_loop
from crankwise.codegen.neural.operators import MOVES, OPERATORS, Unsupported
from crankwise.codegen.neural.values import Value, distinct_rows

OLDEST_OPSET = 13
STANDARD_DOMAINS = ("", "ai.onnx")
OPEN = 0  # the size of an axis that the graph leaves open


@dataclass(frozen=True)
class Entry:
    """The graph's one input."""

    description: Any
    """ONNX's `ValueInfoProto`."""
    record_shape: tuple[int, ...]
    batch: int | None
    """The records that it takes at once: a number, OPEN, or None where it has no axis for them."""

    @classmethod
    def of(cls, graph: Any, typical_shape: tuple[int, ...]) -> "Entry":
        """The sizes that the graph leaves open come from a typical record's shape."""
        description = _only_input(graph)
        sizes = [max(axis.dim_value, OPEN) for axis in description.type.tensor_type.shape.dim]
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
        return cls(description, tuple(sizes), batch)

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


class _Reader:
    def __init__(self, model: Any) -> None:
        self._opsets = {opset.domain: opset.version for opset in model.opset_import}
        self._output_name = model.graph.output[0].name

    def read_nodes(self, nodes: list[Any], values: dict[str, Any]) -> None:
        """Add each node's outputs to `values`: a `Value`, or an array where it is constant."""
        for node in nodes:
            try:
                outputs = self._outputs(node, values)
            except (Unsupported, LookupError, TypeError, ValueError, RuntimeError) as error:
                if isinstance(error, InputError):
                    raise
                setting = str(error).partition("\n")[0]
                raise InputError(
                    f"the node {node.name or node.output[0]!r} ({node.op_type})"
                    f"{f' with {setting}' if setting else ''} cannot be converted. "
                    "Build the network from the layers that the documentation lists."
                ) from None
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
        if node.op_type == "LogSoftmax" and node.output[0] == self._output_name:
            return [_final_log_softmax(*inputs, **attributes)]
        if node.op_type not in OPERATORS:
            raise Unsupported("")
        outputs = OPERATORS[node.op_type](*inputs, **attributes)
        return outputs if isinstance(outputs, tuple) else [outputs]


def _final_log_softmax(x: Value, axis: int = -1) -> Value:
    """Over all classes, it gives the same verdict and the same odds as a softmax."""
    shares = OPERATORS["Softmax"](x, axis)
    if isinstance(shares.layer, Softmax) and shares.layer.group != shares.layer.size:
        raise Unsupported("an axis that does not hold all classes")
    return shares


def read_graph(model: Any, entry: Entry, source: Layer) -> View:
    """One record's output, in terms of the layer `source`, which stands for its input."""
    graph = model.graph
    versions = [opset.version for opset in model.opset_import if opset.domain == ""]
    if len(graph.output) != 1 or max(versions, default=0) < OLDEST_OPSET:
        raise InputError(
            f"a network needs one input, one output and opset {OLDEST_OPSET} or later. "
            "Export it so."
        )

    # Every record of a batch is the same one.
    columns = np.resize(np.arange(source.size), entry.shape_for(entry.batch or 1))
    values = _constants(graph) | {entry.description.name: Value.of(source, columns)}
    _Reader(model).read_nodes(graph.node, values)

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
    return records.view()

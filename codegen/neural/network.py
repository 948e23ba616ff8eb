"""An ONNX model as an estimator that can be converted."""

import math
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import expit

from crankwise.codegen.errors import InputError
from crankwise.codegen.fixed import Floats
from crankwise.codegen.lowering.builder import Builder, Scores, Tensor
from crankwise.codegen.lowering.registry import lowers
from crankwise.codegen.neural import layers
from crankwise.codegen.neural.layers import Layer, View
from crankwise.codegen.neural.operators import MOVES, OPERATORS, Unsupported
from crankwise.codegen.neural.scaling import repeats
from crankwise.codegen.neural.values import Value, distinct_rows

INSTALL = 'Install it with: pip install "crankwise[deep]"'
OLDEST_OPSET = 13
VALUES_AT_ONCE = 4_000_000


def load_onnx(path: Path) -> Any:
    try:
        import onnx
    except ImportError:
        raise InputError(f"{path} needs the package onnx. {INSTALL}") from None
    try:
        model = onnx.load(path, format="protobuf")
        onnx.checker.check_model(model)
    except Exception as error:  # protobuf and the checker each have their own
        cause = str(error).partition("\n")[0].rstrip(".")
        raise InputError(
            f"{path} cannot be read as ONNX: {cause}. Export it again, and keep any .data file beside it."
        ) from None
    return model


def _evaluated(node: Any, inputs: list[Any], opsets: dict[str, int]) -> list[np.ndarray]:
    from onnx.reference import ReferenceEvaluator

    feeds = {name: value for name, value in zip(node.input, inputs, strict=True) if name}
    return [np.asarray(found) for found in ReferenceEvaluator(node, opsets=opsets).run(None, feeds)]


def _applied(node: Any, inputs: list[Any], opsets: dict[str, int]) -> Any:
    from onnx.helper import get_attribute_value

    if not any(isinstance(value, Value) for value in inputs):
        return _evaluated(node, inputs, opsets)
    if node.op_type in MOVES and not any(isinstance(value, Value) for value in inputs[1:]):
        numbers = np.arange(inputs[0].columns.size).reshape(inputs[0].shape)
        return [
            inputs[0].moved(lambda _, own=own: own)
            for own in _evaluated(node, [numbers, *inputs[1:]], opsets)
        ]
    if node.op_type not in OPERATORS or node.domain not in ("", "ai.onnx"):
        raise Unsupported("")
    attributes = {attribute.name: get_attribute_value(attribute) for attribute in node.attribute}
    found = OPERATORS[node.op_type](
        *inputs, **{k: v.decode() if isinstance(v, bytes) else v for k, v in attributes.items()}
    )
    return found if isinstance(found, tuple) else [found]


def _input_shape(entry: Any, record_shape: tuple[int, ...]) -> tuple[int, ...]:
    """With the batch first. The sizes that the graph leaves open come from the typical inputs."""
    sizes = [dimension.dim_value for dimension in entry.type.tensor_type.shape.dim]
    batch, own = (sizes[0] or 1, sizes[1:]) if len(sizes) > 1 else (0, sizes)
    if len(own) == len(record_shape):
        own = [size or given for size, given in zip(own, record_shape, strict=True)]
    elif own.count(0) == 1:
        own[own.index(0)] = math.prod(record_shape) // math.prod(filter(None, own))
    if math.prod(own) != math.prod(record_shape) or (
        len(own) == len(record_shape) and tuple(own) != record_shape
    ):
        raise InputError(
            f"the network takes records of shape {tuple(own)}, and the typical inputs have {record_shape}."
        )
    return (batch, *own) if batch else tuple(own)


class OnnxNetwork:
    """Several outputs are the scores of classes from 0. One is a value, unless it ends in a sigmoid."""

    def __init__(self, model: Any, record_shape: tuple[int, ...]) -> None:
        from onnx.numpy_helper import to_array

        graph, opsets = model.graph, {entry.domain: entry.version for entry in model.opset_import}
        values: dict[str, Any] = {"": None} | {
            tensor.name: to_array(tensor) for tensor in graph.initializer
        }
        entries = [entry for entry in graph.input if entry.name not in values]
        if len(entries) != 1 or len(graph.output) != 1 or opsets.get("", 0) < OLDEST_OPSET:
            raise InputError(
                f"a network needs one input, one output and opset {OLDEST_OPSET} or later. Export it so."
            )
        self.n_features_in_ = math.prod(record_shape)
        self._entry, shape = Layer([], self.n_features_in_), _input_shape(entries[0], record_shape)
        values[entries[0].name] = Value.of(
            self._entry, np.resize(np.arange(self.n_features_in_), shape)
        )
        for node in graph.node:
            kind = (
                "Softmax"
                if node.op_type == "LogSoftmax" and node.output[0] == graph.output[0].name
                else node.op_type
            )
            own = type(node)()
            own.CopyFrom(node)
            own.op_type = kind
            try:
                if lost := [name for name in node.input if name not in values]:
                    raise Unsupported(f"the input {lost[0]!r}, which is a cell state or an index")
                values.update(
                    zip(
                        node.output,
                        _applied(own, [values[name] for name in node.input], opsets),
                        strict=False,
                    )
                )
            except (Unsupported, TypeError, ValueError, RuntimeError) as error:
                setting = f" with {str(error).partition(chr(10))[0]}" * bool(str(error))
                raise InputError(
                    f"the node {node.name or node.output[0]!r} ({node.op_type}){setting} cannot be converted. "
                    "Build the network from the layers that the documentation lists."
                ) from None
            values[""] = None
        self._finish(values.get(graph.output[0].name), batched=len(shape) > 1)

    def _finish(self, output: Any, batched: bool) -> None:
        if not isinstance(output, Value):
            raise InputError("the network's output does not depend on its input. Check the export.")
        rows = distinct_rows([output], len(output.shape) - batched)[0][0].moved(np.squeeze)
        if len(rows.shape) > 1:
            raise InputError(
                f"the network gives an output of shape {rows.shape}. End it with one score a class."
            )
        view, last = rows.view(), rows.layer
        odds = isinstance(last, layers.Softmax) or (
            isinstance(last, layers.Squash) and last.function is expit
        )
        if (
            odds := odds
            and (view.scale == 1).all()
            and not view.offset.any()
            and last.size == len(view.columns)
        ):
            inner = last.inputs[0]
            view = View(
                inner.layer,
                inner.columns[view.columns],
                inner.scale[view.columns],
                inner.offset[view.columns],
            )
        if odds or len(view.columns) > 1:
            self.classes_ = np.arange(max(len(view.columns), 2))
        self._output = Layer([view], len(view.columns))
        self._simplify()

    def _in_order(self) -> list[Layer]:
        """The layers that the output needs, each after its inputs."""
        done: dict[Layer, None] = {}
        pending = [self._output]
        while pending:
            if waiting := [view.layer for view in pending[-1].inputs if view.layer not in done]:
                pending.append(waiting[0])
            else:
                done[pending.pop()] = None
        return list(done)

    def _simplify(self) -> None:
        """Folds each ReLU, and any batch normalisation before it, into the layer that it follows."""
        order = self._in_order()
        uses = Counter(view.layer for layer in order for view in layer.inputs)
        for layer in order:
            if isinstance(layer, layers.Sum) and len(layer.inputs) == 1:
                view, before = layer.inputs[0], layer.inputs[0].layer
                alone = uses[before] == 1 and np.array_equal(view.columns, np.arange(before.size))
                if (
                    alone
                    and isinstance(before, layers.Linear)
                    and not before.relu
                    and repeats(np.array([view.scale, view.offset]), rows := len(before.bias))
                ):
                    before.weights, before.bias = (
                        before.weights * view.scale[:rows, None, None],
                        before.bias * view.scale[:rows] + view.offset[:rows],
                    )
                    before.relu = True
                    for user in order:
                        user.inputs = [
                            View(before, v.columns, v.scale, v.offset) if v.layer is layer else v
                            for v in user.inputs
                        ]
        self._layers = self._in_order()
        for layer in self._layers:
            users = [
                user for user in self._layers if any(view.layer is layer for view in user.inputs)
            ]
            if isinstance(layer, layers.Linear):
                layer.own_steps = all(
                    isinstance(user, layers.Linear | layers.Pooled | layers.Sum) for user in users
                )

    @property
    def rows_at_once(self) -> int:
        return max(1, VALUES_AT_ONCE // max(layer.size for layer in self._layers))

    def decision_function(self, X: Floats) -> Floats:
        found = []
        for rows in np.array_split(
            np.reshape(X, (len(X), -1)), 1 + 8 * len(X) // self.rows_at_once
        ):
            values = {self._entry: rows}
            for layer in self._layers[1:-1] if len(rows) else []:
                values[layer] = layer.forward(
                    *(view.of(values[view.layer]) for view in layer.inputs)
                )
            found += [view.of(values[view.layer]) for view in self._output.inputs if len(rows)]
        return np.vstack(found)

    def predict(self, X: Floats) -> np.ndarray:
        scores = self.decision_function(X)
        if not hasattr(self, "classes_"):
            return scores[:, 0]
        return scores.argmax(axis=1) if scores.shape[1] > 1 else (scores[:, 0] > 0).astype(np.int64)

    def lower(self, builder: Builder, x: Tensor) -> Scores | Tensor:
        weight_bits = builder.options.weight_bits or 8
        extremes = np.abs(x.typical - x.typical.mean(axis=0)).max(axis=1).argsort()[-8:]
        rows = np.unique(
            [
                *range(
                    0, len(x.typical), 1 + len(x.typical) // min(max(self.rows_at_once, 64), 1000)
                ),
                *extremes,
            ]
        )
        tensors = {self._entry: Tensor(x.stage, x.columns, x.scale, x.offset, x.typical[rows])}
        (view,) = self._output.inputs
        last, weights, bias = view.layer, np.diag(view.scale), view.offset
        # The last dense layer gives the scores directly, in more bits than an activation has.
        direct = (
            isinstance(last, layers.Linear)
            and not last.relu
            and last.window.length == last.window.taps == last.groups == 1
        )
        for layer in self._layers[1 : -1 - direct]:
            tensors[layer] = layer.lower(
                builder, weight_bits, *(own.within(tensors[own.layer]) for own in layer.inputs)
            )
        if direct and isinstance(last, layers.Linear):
            weights, bias = (
                weights @ last.weights[view.columns, 0],
                weights @ last.bias[view.columns] + bias,
            )
            source = last.inputs[0].within(tensors[last.inputs[0].layer])
        else:
            source = tensors[last].select(view.columns)
        result = (builder.scores if hasattr(self, "classes_") else builder.value)(
            source, weights, bias
        )
        return result


@lowers("crankwise", "OnnxNetwork", "Network", is_network=True)
def network(builder: Builder, x: Tensor, model: Any) -> Scores | Tensor:
    """Its activations always have 16 bits, so the narrower words are weights of 8 bits and the wider ones of 16."""
    return getattr(model, "exported_", model).lower(builder, x)

"""An ONNX model as an estimator that can be converted."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from crankwise.codegen.errors import InputError
from crankwise.codegen.fixed import Floats
from crankwise.codegen.lowering.builder import Builder
from crankwise.codegen.lowering.probabilities import as_shares, logistic_of_each
from crankwise.codegen.lowering.registry import lowers
from crankwise.codegen.lowering.tensor import Scores, Tensor
from crankwise.codegen.neural.endings import are_probabilities, without_ending
from crankwise.codegen.neural.graph import Layer, View, evaluate, in_order
from crankwise.codegen.neural.scaling import scaling_rows
from crankwise.codegen.neural.simplify import simplify
from crankwise.codegen.neural.sliding import Linear

INSTALL = 'Install them with: pip install "crankwise[deep]"'
VALUES_AT_ONCE = 4_000_000  # of one layer's output, which bounds the memory
# Of the evenly spread typical rows that set the activations' scales.
FEWEST_SCALING_ROWS = 64
MOST_SCALING_ROWS = 1000
ESTIMATOR_EXPORTERS = ("skl2onnx", "onnxmltools")


def load_onnx(path: Path) -> Any:
    try:
        import onnx
    except ImportError:
        raise InputError(
            f'{path} needs the package onnx. Install it with: pip install "crankwise[onnx]"'
        ) from None
    try:
        model = onnx.load(path, format="protobuf")
        onnx.checker.check_model(model)
    except Exception as error:  # protobuf and the checker each have their own
        cause = str(error).partition("\n")[0].rstrip(".")
        raise InputError(
            f"{path} cannot be read as ONNX: {cause}. Export it again from the layers that the "
            "documentation lists, and keep any .data file beside it."
        ) from None
    return model


def _is_exported_estimator(model: Any) -> bool:
    has_classic_operators = any(node.domain == "ai.onnx.ml" for node in model.graph.node)
    return has_classic_operators or model.producer_name.lower() in ESTIMATOR_EXPORTERS


class OnnxNetwork:
    """Several outputs are the scores of classes from 0. One is a value, unless it is a sigmoid."""

    def __init__(self, model: Any, record_shape: tuple[int, ...]) -> None:
        from crankwise.codegen.neural.reader import Entry, read_graph  # it needs the extra

        self.n_features_in_ = math.prod(record_shape)
        self._model = model
        self._source = Layer([], self.n_features_in_)
        try:
            self._entry = Entry.of(model.graph, record_shape)
            output = read_graph(model, self._entry, self._source)
        except InputError:
            if not _is_exported_estimator(model):
                raise
            raise InputError(
                "it is a scikit-learn model or a booster that was exported to ONNX. Convert the "
                "model itself: `crankwise.codegen.convert(estimator, X)` in Python, or a booster's "
                "file from `save_model`."
            ) from None

        scores, self._ending = without_ending(output)
        if self._ending != "linear" or len(scores.columns) > 1:
            self.classes_ = np.arange(max(len(scores.columns), 2))
        self._output = Layer([scores], len(scores.columns))
        simplify(self._output)
        self._layers = in_order(self._output.inputs, known=[self._source])

    @property
    def takes_whole_numbers(self) -> bool:
        """Its input has an integer type, as for raw ADC counts."""
        return self._entry.dtype.kind in "iu"

    @property
    def _rows_at_once(self) -> int:
        widest = max(layer.size for layer in (self._source, *self._layers))
        return max(1, VALUES_AT_ONCE // widest)

    def _in_batches(self, X: Any, size: int) -> list[np.ndarray]:
        rows = np.asarray(X.toarray() if hasattr(X, "toarray") else X)
        rows = rows.reshape(len(rows), -1)
        return [rows[first : first + size] for first in range(0, len(rows), size)]

    @property
    def _batch_size(self) -> int:
        """A window's taps multiply the memory that a layer takes."""
        return max(1, self._rows_at_once // 8)

    def decision_function(self, X: Floats) -> Floats:
        """Our floating-point reading of the network, up to any last softmax or sigmoid."""
        (scores,) = self._output.inputs
        batches = self._in_batches(X, self._batch_size)
        return np.vstack([evaluate(scores, {self._source: rows}) for rows in batches])

    def outputs(self, X: Any) -> np.ndarray:
        """What ONNX's own evaluator gives, shaped (row, output)."""
        from crankwise.codegen.neural.evaluator import run_graph

        entry = self._entry
        fixed_size = 1 if entry.batch is None else entry.batch
        batches = self._in_batches(X, fixed_size or self._batch_size)
        batches = [rows.astype(entry.dtype) for rows in batches]
        # Where the size is fixed, the last batch is filled up with its own rows.
        feeds = [np.resize(rows, entry.shape_for(fixed_size or len(rows))) for rows in batches]
        results = run_graph(self._model, entry.name, feeds)

        outputs = []
        for rows, result in zip(batches, results, strict=True):
            if result.size != (fixed_size or len(rows)) * self._output.size:
                raise InputError("the network mixes the records of a batch. Check the export.")
            outputs.append(result.reshape(-1, self._output.size)[: len(rows)])
        return np.vstack(outputs).astype(np.float64)

    def predict(self, X: Any) -> np.ndarray:
        """The classes or the values that ONNX's own evaluator gives."""
        outputs = self.outputs(X)
        if not hasattr(self, "classes_"):
            return outputs[:, 0]
        if outputs.shape[1] == 1:
            return (outputs[:, 0] > 0.5).astype(np.int64)
        return outputs.argmax(axis=1)

    def _with_fewer_typical_rows(self, x: Tensor) -> Tensor:
        count = int(np.clip(self._rows_at_once, FEWEST_SCALING_ROWS, MOST_SCALING_ROWS))
        return replace(x, typical=x.typical[scaling_rows(x.typical, count)])

    def lower(self, builder: Builder, x: Tensor) -> Scores | Tensor:
        (scores,) = self._output.inputs
        last = scores.layer
        if isinstance(last, Linear) and last.is_dense and not last.relu:
            # The last dense layer gives the scores directly, in more bits than an activation has.
            (source,) = last.inputs
            weights = scores.scale[:, None] * last.weights[scores.columns, 0]
            bias = scores.scale * last.bias[scores.columns] + scores.offset
        else:
            source = View.whole(last).select(scores.columns)
            weights = np.diag(scores.scale)
            bias = scores.offset

        tensors = {self._source: self._with_fewer_typical_rows(x)}
        for layer in in_order([source], known=[self._source]):
            tensors[layer] = layer.lower(builder, *(view.within(tensors) for view in layer.inputs))
        last_inputs = source.within(tensors)

        if not hasattr(self, "classes_"):
            return builder.value(last_inputs, weights, bias)
        if self._ending == "sigmoid" and len(bias) > 1:
            return logistic_of_each(builder, builder.log_odds(last_inputs, weights, bias))
        typical_scores = last_inputs.typical @ weights.T + bias
        if self._ending == "linear" and are_probabilities(scores, typical_scores):
            return as_shares(builder, last_inputs, weights, bias)
        return builder.scores(last_inputs, weights, bias)


@lowers("crankwise", "OnnxNetwork", "Network", is_network=True)
def network(builder: Builder, x: Tensor, model: Any) -> Scores | Tensor:
    """A `Network` that crankwise trained holds its own export."""
    return getattr(model, "exported_", model).lower(builder, x)

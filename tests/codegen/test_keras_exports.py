"""Graphs of the shapes that Keras 3 exports through TensorFlow, built by hand."""

import numpy as np
import pytest

from crankwise.codegen import convert
from crankwise.codegen.emit.firmware import estimated_flash_bytes
from crankwise.codegen.ir.graph import FEATURES
from crankwise.codegen.lowering.agreement import Agreement, Judge
from crankwise.codegen.model_files import open_model
from crankwise.codegen.neural.rounding import compensated
from support import assert_equivalent, crankwise, shared

onnx = pytest.importorskip("onnx")
from onnx_graphs import Sketch  # noqa: E402

KERAS_OPSET = 15
STEPS = 10
CHANNELS = 3
UNITS = 5
X = np.random.default_rng(0).normal(0.5, 2, (500, STEPS, CHANNELS)).astype(np.float32)


class Keras(Sketch):
    def __init__(self, prefix="v"):
        super().__init__(prefix)
        self.rng = np.random.default_rng(1)

    def weights(self, *shape):
        return self.rng.normal(size=shape) / 2

    def dense(self, x, inputs, outputs):
        return self.add(
            "Add", self.add("MatMul", x, self.weights(inputs, outputs)), self.weights(outputs) / 9
        )

    def conv1d(self, picture, inputs, filters, **geometry):
        """On a picture of height 1, with the bias added afterwards."""
        weights = self.weights(filters, inputs, 1, 3)
        rows = self.add("Squeeze", self.add("Conv", picture, weights, **geometry), [2])
        return self.add("Add", rows, self.weights(1, filters, 1))

    def zero_state(self):
        batch = self.add("Slice", self.add("Shape", "x"), [0], [1], [0])
        return self.add("Expand", 0.0, self.add("Concat", batch, [UNITS], axis=0))

    def gate(self, activation, by_input, by_state):
        return self.add(activation, self.add("Add", by_input, by_state))

    def gru_step(self, step, states, reset_after, activation="Tanh"):
        (state,) = states
        inputs = self.add("Split", self.dense(step, CHANNELS, 3 * UNITS), outputs=3, axis=-1)
        recalled = self.add("Split", self.dense(state, UNITS, 3 * UNITS), outputs=3, axis=-1)
        reset = self.gate("Sigmoid", inputs[1], recalled[1])
        if reset_after:
            kept = self.add("Mul", reset, recalled[2])
        else:
            kept = self.add("MatMul", self.add("Mul", reset, state), self.weights(UNITS, UNITS))
        candidate = self.gate(activation, inputs[2], kept)
        update = self.gate("Sigmoid", inputs[0], recalled[0])
        fresh = self.add("Mul", self.add("Sub", 1.0, update), candidate)
        return [self.add("Add", self.add("Mul", update, state), fresh)]

    def lstm_step(self, step, states):
        state, memory = states
        entry, forget, candidate, exit_gate = (
            self.gate(
                activation, self.dense(step, CHANNELS, UNITS), self.dense(state, UNITS, UNITS)
            )
            for activation in ("Sigmoid", "Sigmoid", "Tanh", "Sigmoid")
        )
        memory = self.add("Add", self.add("Mul", forget, memory), self.add("Mul", entry, candidate))
        return [self.add("Mul", exit_gate, self.add("Tanh", memory)), memory]

    def loop(self, cell, state_count=1, **settings):
        """The last of the states that a loop over the steps of x gathers."""
        sequence = self.add("Transpose", "x", perm=[1, 0, 2])
        body = Keras("body")
        states = [f"state_{number}" for number in range(state_count)]
        updated = cell(body, body.add("Gather", sequence, "time"), states, **settings)
        results = [body.add("Identity", "go_on"), body.add("Add", "time", 1)]
        results += [*(body.add("Identity", state) for state in updated), updated[0]]
        arguments = ["count", "go_on", "time", *states]
        graph = body.graph([(name, None) for name in arguments], [(name, None) for name in results])
        starts = [self.zero_state()] * state_count
        gathered = self.add("Loop", STEPS, True, 0, *starts, outputs=state_count + 2, body=graph)
        return self.last_step(gathered[-1])

    def last_step(self, states):
        return self.add("Squeeze", self.add("Slice", states, [-1], [2**31 - 1], [0]), [0])


def dense(net):
    hidden = net.dense(net.add("Reshape", "x", [-1, STEPS * CHANNELS]), STEPS * CHANNELS, UNITS)
    return net.add("LeakyRelu", hidden, alpha=0.3)


def convolutions(net):
    causal = net.add("Pad", "x", [0, 4, 0, 0, 0, 0])
    picture = net.add("Transpose", net.add("Unsqueeze", causal, [-3]), perm=[0, 3, 1, 2])
    first = net.add("LeakyRelu", net.conv1d(picture, CHANNELS, 4, dilations=[1, 2]), alpha=0.2)
    window = {"kernel_shape": [1, 2], "strides": [1, 2]}
    pooled = net.add("MaxPool", net.add("Unsqueeze", first, [2]), **window)
    second = net.add("Relu", net.conv1d(pooled, 4, UNITS, pads=[0, 1, 0, 1]))
    pooled = net.add("AveragePool", net.add("Unsqueeze", second, [2]), pads=[0, 0, 0, 1], **window)
    return net.add("Squeeze", net.add("GlobalAveragePool", net.add("Squeeze", pooled, [2])), [2])


def lstm_node(net):
    start = net.add("Unsqueeze", net.zero_state(), [0])
    states, _, _ = net.add(
        "LSTM",
        net.add("Transpose", "x", perm=[1, 0, 2]),
        net.weights(1, 4 * UNITS, CHANNELS),
        net.weights(1, 4 * UNITS, UNITS),
        *(net.weights(1, 8 * UNITS), None, start, start),
        outputs=3,
        activations=["Sigmoid", "Tanh", "Tanh"],
        hidden_size=UNITS,
    )
    return net.last_step(net.add("Squeeze", states, [1]))


BODIES = {
    "dense": dense,
    "convolutions": convolutions,
    "LSTM": lstm_node,
    "LSTM as a loop": lambda net: net.loop(Keras.lstm_step, state_count=2),
    "GRU, reset after": lambda net: net.loop(Keras.gru_step, reset_after=True),
    "GRU, reset before": lambda net: net.loop(Keras.gru_step, reset_after=False),
}


def classifier(body):
    """Its last layer is centred, so that every class occurs."""
    net = Keras()
    scores = net.add("MatMul", body(net), net.weights(UNITS, 3))
    mean = open_model(net.model(X.shape[1:], scores, KERAS_OPSET), X.shape[1:]).outputs(X).mean(0)
    return net.model(X.shape[1:], net.add("Softmax", net.add("Sub", scores, mean)), KERAS_OPSET)


@pytest.mark.parametrize("name", BODIES)
def test_an_export_converts_and_agrees_with_the_evaluator(name, tmp_path):
    model = classifier(BODIES[name])
    program = convert(model, X[:200], weight_bits=16)
    expected = open_model(model, X.shape[1:]).predict(X)
    assert len(set(expected)) == 3
    assert (program.predict(X) == expected).mean() >= 0.995
    if name == "GRU, reset before":
        assert_equivalent(program, {FEATURES: program.quantize(X[:10])}, tmp_path)


def test_a_loop_that_is_no_known_cell_is_refused():
    with pytest.raises(ValueError, match=r"\(Loop\) with a body that is no GRU or LSTM"):
        classifier(lambda net: net.loop(Keras.gru_step, reset_after=True, activation="Relu"))


def test_the_lost_mean_of_a_normalization_layer_is_explained():
    net = Keras()
    centred = net.add("Sub", "x", "normalization/Sub/y:0")
    inputs = [("x", ["batch", 3]), ("normalization/Sub/y:0", [1, 3])]
    with pytest.raises(ValueError, match="Rescaling"):
        convert(onnx.helper.make_model(net.graph(inputs, [(centred, None)])), X[:, 0])


@pytest.mark.parametrize("file", ["keras-cnn.onnx", "keras-lstm.onnx"])
def test_real_exports_convert(file):
    rows = np.load(shared("cases/models/keras-inputs.npy"))
    assert convert(shared(f"cases/models/{file}"), rows).origin["agreement"] >= 0.995


@pytest.mark.parametrize("file", ["m.keras", "m.h5", "m.tflite", "m.pt"])
def test_a_file_of_another_format_gets_the_way_in(file, tmp_path):
    (tmp_path / file).write_bytes(b"PK")
    np.save(tmp_path / "x.npy", X)
    message = crankwise("convert", tmp_path / file, "--data", tmp_path / "x.npy", status=2).stderr
    assert ("torch.onnx.export" if file == "m.pt" else "model.export(") in message


def test_an_estimator_that_was_exported_to_onnx_gets_the_way_in():
    net = Sketch()
    outputs = net.add("LinearClassifier", "x", outputs=2, domain="ai.onnx.ml")
    graph = net.graph([("x", ["batch", 3])], [(name, None) for name in outputs])
    with pytest.raises(ValueError, match=r"scikit-learn.*convert\(estimator, X\)"):
        convert(onnx.helper.make_model(graph), X[:, 0])


def test_a_flash_budget_takes_narrow_weights_or_says_what_they_would_cost(monkeypatch):
    def agreement(judge, stages, outputs, forgive_ties=False):
        first_layer = next(part for part in stages[0].parts if part.kind == "affine")
        return Agreement(1.0, 0.99 if np.abs(first_layer.weights).max() < 128 else 1.0)

    monkeypatch.setattr(Judge, "agreement", agreement)
    model = classifier(dense)
    narrow = estimated_flash_bytes(convert(model, X, weight_bits=8, min_agreement=0))
    assert convert(model, X).origin["word_bits"] == 16
    assert convert(model, X, flash_bytes=narrow, min_agreement=0.98).origin["word_bits"] == 8
    with pytest.raises(ValueError, match=rf"In 8 bits it needs {narrow}, and agrees on 99\.0%"):
        convert(model, X, flash_bytes=narrow)


def test_rounding_errors_cancel_on_correlated_inputs():
    rng = np.random.default_rng(0)
    inputs = 5 + rng.normal(size=(2000, 60)).cumsum(axis=1)
    weights = rng.uniform(-100, 100, (8, 60))
    whole, bias = compensated(weights, np.zeros(8), inputs[:1000], 127)
    errors = inputs[1000:] @ (whole - weights).T + bias
    plain_errors = inputs[1000:] @ (np.round(weights) - weights).T
    assert np.linalg.norm(errors) < np.linalg.norm(plain_errors) / 3

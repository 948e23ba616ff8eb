"""What a network takes in and gives out: rare peaks, whole numbers, clamps and probabilities."""

import numpy as np
import pytest
from scipy.special import softmax

from crankwise.codegen import convert
from crankwise.codegen.errors import InputError
from crankwise.codegen.ir.graph import FEATURES
from crankwise.codegen.model_files import open_model

onnx = pytest.importorskip("onnx")
from onnx_graphs import Sketch  # noqa: E402

X = 2 * np.random.default_rng(0).normal(size=(100, 3))
WEIGHTS = np.array([[0.5], [-1.0], [0.25]])


def confidence(program, rows):
    return program.run({FEATURES: program.quantize(rows)})["confidence"] / 10000


def mean_of_two_networks(sketch):
    members = [sketch.add("Softmax", scores) for scores in ("x", sketch.add("Relu", "x"))]
    return sketch.add("Mul", sketch.add("Add", *members), 0.5)


def clamped_softmax(sketch):
    return sketch.add("Clip", sketch.add("Softmax", "x"), 1e-7, 1 - 1e-7)


def sigmoid_and_its_complement(sketch):
    share = sketch.add("Sigmoid", sketch.add("MatMul", "x", WEIGHTS))
    return sketch.add("Concat", sketch.add("Sub", 1.0, share), share, axis=1)


def two_steps(sketch, operator):
    steps = sketch.add("Concat", sketch.add("Tanh", "x"), "x", axis=1)
    return sketch.add(operator, sketch.add("Reshape", steps, [-1, 2, 3]))


def mean_over_steps(sketch):
    return sketch.add("ReduceMean", two_steps(sketch, "Softmax"), [1], keepdims=0)


@pytest.mark.parametrize(
    "ending", [mean_of_two_networks, clamped_softmax, sigmoid_and_its_complement, mean_over_steps]
)
def test_outputs_that_are_probabilities_are_the_confidence(ending):
    sketch = Sketch()
    model = sketch.model((3,), ending(sketch))
    expected = open_model(model, (3,)).outputs(X).max(axis=1)
    assert confidence(convert(model, X), X) == pytest.approx(expected, abs=0.005)


@pytest.mark.parametrize("operator", ["Softmax", "LogSoftmax"])
def test_the_softmax_of_the_last_step_is_the_confidence(operator):
    sketch = Sketch()
    model = sketch.model((3,), sketch.add("Gather", two_steps(sketch, operator), -1, axis=1))
    expected = softmax(X, axis=1).max(axis=1)
    assert confidence(convert(model, X), X) == pytest.approx(expected, abs=0.005)


@pytest.mark.parametrize(
    ("low", "high", "size"),
    [(-1e4, 1e4, 1), (-3.4e38, 1.0, 1), (0.0, 1e6, 1), (-1e6, None, 1), (-200.0, 300.0, 100)],
)
def test_a_clamp_keeps_its_precision_however_distant_its_bounds(low, high, size):
    sketch = Sketch()
    value = sketch.add("MatMul", sketch.add("Clip", "x", low, high), WEIGHTS)
    rows = size * X
    program = convert(sketch.model((3,), value), rows)
    expected = np.clip(rows, low, high) @ WEIGHTS[:, 0]
    assert program.predict(rows) == pytest.approx(expected, abs=0.005 * size)


def test_a_rare_peak_in_an_input_with_a_small_unit_does_not_saturate():
    units = np.array([1000.0, 1.0, 1.0])
    rows = np.random.default_rng(0).normal(size=(3000, 3)) * units
    rows[1, 1] = 60
    sketch = Sketch()
    value = sketch.add("MatMul", sketch.add("Relu", sketch.add("Div", "x", units)), WEIGHTS)
    assert convert(sketch.model((3,), value), rows).predict(rows[1:2]) == pytest.approx(
        np.maximum(rows[1] / units, 0) @ WEIGHTS, abs=0.1
    )


def test_a_network_may_take_whole_numbers():
    counts = np.round(5 * X).astype(np.int16)
    sketch = Sketch()
    value = sketch.add("MatMul", sketch.add("Cast", "x", to=onnx.TensorProto.FLOAT), WEIGHTS)
    model = sketch.model((3,), value)
    model.graph.input[0].type.tensor_type.elem_type = onnx.TensorProto.INT16
    assert convert(model, counts).predict(counts) == pytest.approx(counts @ WEIGHTS[:, 0], abs=0.05)


@pytest.mark.parametrize(
    ("ending", "cause"),
    [
        (lambda sketch: sketch.add("MatMul", "x", np.nan * WEIGHTS), "weights that are NaN"),
        (lambda sketch: sketch.add("ArgMax", "x", axis=1), "one score a class"),
        (lambda sketch: sketch.add("QuantizeLinear", "x", 0.1), "the floating-point network"),
        (lambda sketch: sketch.add("Flatten", two_steps(sketch, "LogSoftmax")), "Check its axis"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refused_node_comes_with_its_own_way_out(ending, cause):
    sketch = Sketch()
    with pytest.raises(InputError, match=cause):
        convert(sketch.model((3,), ending(sketch)), X)


def test_an_old_opset_and_a_second_output_are_each_named():
    sketch = Sketch()
    output = sketch.add("Relu", "x")
    with pytest.raises(InputError, match="has opset 11"):
        convert(sketch.model((3,), output, opset=11), X)

    model = sketch.model((3,), output)
    model.graph.output.append(model.graph.input[0])
    with pytest.raises(InputError, match=f"one output, and this one has '{output}', 'x'"):
        convert(model, X)

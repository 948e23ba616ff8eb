"""Every attribute of every operator that we accept, against ONNX's reference evaluator.

A recipe draws one node at random. Each draw must be read as the evaluator computes it, or be
refused by name.
"""

from collections import defaultdict

import numpy as np
import pytest

from crankwise.codegen import convert
from crankwise.codegen.errors import InputError
from crankwise.codegen.model_files import open_model
from crankwise.codegen.neural.operators import MOVES, OPERATORS

onnx = pytest.importorskip("onnx")
from onnx.reference import ReferenceEvaluator  # noqa: E402

from crankwise.codegen.neural.evaluator import CORRECTED_OPERATORS  # noqa: E402
from onnx_graphs import Sketch  # noqa: E402

OPSET = 24
CHANNELS = 4
LENGTH = 9
RECIPES = {}
DRAWS = defaultdict(lambda: 8, Conv=60, MaxPool=60, AveragePool=80, GRU=50, LSTM=50, Attention=50)


class Draw(Sketch):
    """A graph whose input `x` is shaped (1, CHANNELS, LENGTH)."""

    def __init__(self, seed):
        super().__init__()
        self.rng = np.random.default_rng(seed)

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def rarely(self, *choices):
        """Mostly None, for a setting that may be refused."""
        return self.pick(*choices) if self.rng.random() < 0.1 else None

    def normal(self, *shape):
        return self.rng.normal(size=shape)

    def shaped(self, *shape):
        return self.add("Reshape", "x", shape)

    def constant_or_value(self):
        shape = self.pick((), (LENGTH,), (CHANNELS, 1), (1, 1, CHANNELS, LENGTH))
        size = self.pick(1.0, 3e4)
        return self.pick(size * self.normal(*shape), self.add("Tanh", "x"))

    def geometry(self, pooling):
        """The input and the attributes of a window, perhaps on a picture of height or width 1."""
        taps = self.pick(1, 2, 3, 4)
        auto_pad = self.pick(None, None, None, "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
        has_pads = auto_pad in (None, "NOTSET") and self.pick(True, True, False)
        before, after = self.rng.integers(taps, size=2).tolist()
        spread = self.pick(lambda n, _: [n], lambda n, unit: [unit, n], lambda n, unit: [n, unit])
        attributes = {
            "auto_pad": auto_pad,
            "kernel_shape": spread(taps, 1),
            "strides": self.pick(None, spread(2, 1), spread(3, 1)),
            "dilations": self.pick(None, None, spread(2, 1)),
            "pads": spread(before, 0) + spread(after, 0) if has_pads else None,
        }
        if pooling and auto_pad in (None, "NOTSET"):
            attributes["ceil_mode"] = self.pick(None, 0, 1, 1)
        return self.shaped(1, CHANNELS, *spread(LENGTH, 1)), attributes


def recipe(*operators):
    def register(function):
        RECIPES.update(dict.fromkeys(operators, function))
        return function

    return register


@recipe("Relu", "Tanh", "Sigmoid", "Erf", "Neg", "Identity", "GlobalMaxPool", "GlobalAveragePool")
def plain(draw, operator):
    return draw.add(operator, draw.pick("x", draw.shaped(1, CHANNELS, 3, 3)))


@recipe("Add", "Sub", "Mul")
def arithmetic(draw, operator):
    operands = ["x", draw.constant_or_value()]
    return draw.add(operator, *draw.pick(operands, operands[::-1]))


@recipe("Div", "PRelu")
def by_constant(draw, operator):
    shape = draw.pick((), (LENGTH,), (CHANNELS, 1))
    return draw.add(operator, "x", draw.pick(-1, 1) * draw.rng.uniform(0.3, 2, shape))


@recipe("Pow")
def power(draw, operator):
    return draw.add(
        operator, "x", draw.pick(2.0, 3.0, [2], [[[[3.0]]]]) if draw.rarely(1) is None else 4.0
    )


@recipe("LeakyRelu")
def leaky(draw, operator):
    return draw.add(operator, "x", alpha=draw.pick(None, 0.3, -0.5, 2.0, 0.0))


@recipe("Clip")
def clip(draw, operator):
    return draw.add(operator, "x", draw.pick(None, 0.0, -0.5), draw.pick(None, 0.7, 6.0))


@recipe("Gelu")
def gelu(draw, operator):
    return draw.add(operator, "x", approximate=draw.pick(None, "none", "tanh"))


@recipe("Dropout")
def dropout(draw, operator):
    return draw.add(operator, "x", 0.5, draw.pick(None, False), seed=draw.pick(None, 3))


@recipe("Cast")
def cast(draw, operator):
    to = draw.rarely(onnx.TensorProto.INT32) or draw.pick(
        onnx.TensorProto.FLOAT, onnx.TensorProto.DOUBLE
    )
    other = draw.add(operator, "x", to=to, saturate=draw.pick(0, 1), round_mode="down")
    return draw.add("Cast", other, to=onnx.TensorProto.FLOAT)


@recipe("Shape", "Size", "IsNaN")
def measure(draw, operator):
    if operator == "Shape":
        sizes = draw.add(operator, "x", start=draw.pick(None, 1, -2), end=draw.pick(None, -1, 9))
    else:
        sizes = draw.add(operator, "x")
    total = draw.add("ReduceSum", draw.add("Cast", sizes, to=onnx.TensorProto.FLOAT), keepdims=0)
    return draw.add("Add", "x", total)


@recipe("Concat")
def concatenate(draw, operator):
    parts = ["x", draw.normal(1, CHANNELS, LENGTH), draw.add("Relu", "x")]
    return draw.add(operator, *parts, axis=draw.pick(1, 2, -1))


@recipe("Where")
def where(draw, operator):
    operands = ["x", draw.constant_or_value()]
    return draw.add(operator, draw.normal(LENGTH) > 0, *draw.pick(operands, operands[::-1]))


@recipe("Pad")
def pad(draw, operator):
    axes, pads = draw.pick((None, [0, 1, 2, 0, 0, 3]), ([-1], [2, 1]), ([2, 1], [1, 0, 3, 2]))
    mode = draw.pick(None, "constant", "edge", "reflect", "wrap")
    return draw.add(operator, "x", pads, draw.pick(None, 1.5), axes, mode=mode)


@recipe(*(set(MOVES) - {"Identity"}))
def move(draw, operator):
    axis = draw.pick(1, 2, -1)
    if operator == "Split":
        return draw.pick(*draw.add(operator, "x", outputs=2, axis=axis, num_outputs=2))
    if operator == "ReverseSequence":
        sequences = draw.shaped(CHANNELS, LENGTH)
        time_axis = draw.pick(0, 1)
        lengths = draw.rng.integers(1, CHANNELS + 1, CHANNELS if time_axis else LENGTH)
        return draw.add(operator, sequences, lengths, time_axis=time_axis, batch_axis=1 - time_axis)
    inputs, attributes = {
        "Expand": ([[2, 1, 1, 1]], {}),
        "Flatten": ([], {"axis": axis}),
        "Gather": ([draw.pick(1, [3, -1, 0])], {"axis": axis}),
        "Reshape": ([[1, -1, 3]], {"allowzero": draw.pick(0, 1)}),
        "Slice": ([[-1], [0], [axis], [draw.pick(-1, -2)]], {}),
        "Squeeze": ([[0]], {}),
        "Tile": ([[1, 2, 3]], {}),
        "Transpose": ([], {"perm": draw.pick(None, [0, 2, 1], [2, 0, 1])}),
        "Unsqueeze": ([[axis]], {}),
    }[operator]
    return draw.add(operator, "x", *inputs, **attributes)


@recipe("MatMul")
def matrix_product(draw, operator):
    transposed = draw.add("Transpose", draw.add("Tanh", "x"), perm=[0, 2, 1])
    weights = draw.normal(*draw.pick((LENGTH, 3), (1, 1, LENGTH, 3)))
    operands = draw.pick(("x", weights), (draw.normal(3, CHANNELS), "x"), ("x", transposed))
    return draw.add(operator, *operands)


@recipe("Gemm")
def general_product(draw, operator):
    turn_a = draw.pick(0, 1)
    turn_b = draw.pick(0, 1)
    a = draw.shaped(*(LENGTH, CHANNELS) if turn_a else (CHANNELS, LENGTH))
    b = draw.normal(LENGTH, LENGTH)
    c = draw.pick(None, draw.normal(LENGTH), draw.shaped(CHANNELS, LENGTH))
    factors = {"alpha": draw.pick(None, -0.5), "beta": draw.pick(None, 2.0, 0.0)}
    return draw.add(operator, a, b, c, transA=turn_a, transB=turn_b, **factors)


@recipe("Conv")
def convolution(draw, operator):
    x, attributes = draw.geometry(pooling=False)
    groups = draw.pick(1, 2, CHANNELS)
    weights = draw.normal(8, CHANNELS // groups, *attributes["kernel_shape"])
    if len(attributes["kernel_shape"]) == 1 and draw.pick(False, True):
        x = draw.add("Pad", x, [0, 0, 3, 0, 0, draw.pick(0, 1)])
    return draw.add(
        operator, x, weights, draw.pick(None, draw.normal(8)), group=groups, **attributes
    )


@recipe("MaxPool")
def max_pool(draw, operator):
    x, attributes = draw.geometry(pooling=True)
    return draw.add(operator, x, storage_order=draw.pick(None, 0, 1), **attributes)


@recipe("AveragePool")
def average_pool(draw, operator):
    x, attributes = draw.geometry(pooling=True)
    return draw.add(operator, x, count_include_pad=draw.pick(None, 0, 1, 1), **attributes)


@recipe("ReduceMax", "ReduceMean", "ReduceSum")
def reduction(draw, operator):
    axes = draw.pick([1], [-1], [2, 1], None)
    leave_alone = 1 if axes is None else draw.pick(0, 1)
    keepdims = draw.pick(None, 0, 1)
    return draw.add(operator, "x", axes, keepdims=keepdims, noop_with_empty_axes=leave_alone)


@recipe("BatchNormalization")
def batch_norm(draw, operator):
    gain, bias, mean = draw.normal(3, CHANNELS)
    variance = draw.rng.uniform(0.1, 2, CHANNELS)
    settings = {"epsilon": draw.pick(None, 0.5), "momentum": 0.3, "training_mode": 0}
    return draw.add(operator, "x", gain, bias, mean, variance, **settings)


@recipe("LayerNormalization")
def layer_norm(draw, operator):
    bias = draw.pick(None, draw.normal(LENGTH))
    settings = {"axis": draw.pick(None, 1, 2), "epsilon": draw.pick(None, 0.5), "stash_type": 1}
    return draw.add(operator, "x", draw.normal(LENGTH), bias, **settings)


@recipe("Softmax")
def softmax(draw, operator):
    """Biases of any size are kept, and masks mask."""
    mask = np.where(np.eye(CHANNELS, LENGTH), draw.pick(-np.inf, -1e9), 0)
    bias = draw.pick(0.0, -2e4 + draw.normal(CHANNELS, LENGTH), 1e5, mask)
    return draw.add(operator, draw.add("Add", "x", bias), axis=draw.pick(None, 1, -1))


@recipe("Attention")
def attention(draw, operator):
    query = draw.shaped(1, 2, 6, 3)
    key = draw.pick(draw.add("Tanh", query), draw.add("Slice", query, [0], [4], [2]))
    mask = draw.pick(None, None, draw.normal(6, 6), draw.normal(6, 6) > -0.5)
    if mask is not None:
        key = query
    return draw.add(
        operator,
        *(query, key, key, mask),
        is_causal=draw.pick(None, 0, 1),
        scale=draw.pick(None, 0.2, 1.5),
        softcap=draw.rarely(0.0, 2.0),
        q_num_heads=draw.rarely(2),
        kv_num_heads=draw.rarely(2),
        qk_matmul_output_mode=draw.rarely(0, 1, 2),
        softmax_precision=draw.rarely(onnx.TensorProto.FLOAT, onnx.TensorProto.DOUBLE),
    )


@recipe("GRU", "LSTM")
def recurrent(draw, operator):
    units = 3
    rows = units * (4 if operator == "LSTM" else 3)
    direction = draw.pick(None, "forward", "reverse", "bidirectional")
    directions = 2 if direction == "bidirectional" else 1
    usual = ["Sigmoid", "Tanh", "Tanh"][: rows // units - 1] * directions
    layout = draw.pick(None, 0, 1)
    if operator == "GRU":
        special = {"linear_before_reset": draw.pick(None, 0, 1)}
    else:
        special = {"input_forget": draw.pick(None, 0)}
    outputs = draw.add(
        operator,
        draw.add("Transpose", "x", perm=[0, 2, 1] if layout else [2, 0, 1]),
        draw.normal(directions, rows, CHANNELS) / 2,
        draw.normal(directions, rows, units) / 2,
        draw.pick(None, draw.normal(directions, 2 * rows)),
        None,
        draw.rarely(np.ones((1, directions, units) if layout else (directions, 1, units))),
        outputs=2,
        hidden_size=units,
        direction=direction,
        layout=layout,
        activations=draw.pick(None, usual),
        activation_alpha=draw.rarely([0.5]),
        activation_beta=draw.rarely([0.5]),
        clip=draw.rarely(1.0),
        **special,
    )
    return draw.pick(*outputs)


def drawn(operator, seed):
    draw = Draw(seed)
    flat = draw.add("Reshape", RECIPES[operator](draw, operator), [1, -1])
    # Halved, so that a last softmax or sigmoid is not taken for the network's ending.
    return draw, draw.add("Mul", flat, 0.5)


def evaluated(model, X):
    evaluator = ReferenceEvaluator(model, new_ops=CORRECTED_OPERATORS)
    with np.errstate(all="ignore"):
        outputs = [evaluator.run(None, {"x": record[None]})[0] for record in X]
    return np.vstack(outputs).astype(np.float64)


X = np.random.default_rng(0).normal(size=(60, CHANNELS, LENGTH)).astype(np.float32)


def test_every_operator_has_a_recipe():
    assert RECIPES.keys() == {*OPERATORS, *MOVES}


@pytest.mark.parametrize("operator", sorted(RECIPES))
def test_an_operator_is_read_as_the_evaluator_computes_it(operator):
    swept = set()
    accepted = 0
    for seed in range(DRAWS[operator]):
        draw, output = drawn(operator, seed)
        nodes = [node for node in draw.nodes if node.op_type == operator]
        swept |= {attribute.name for node in nodes for attribute in node.attribute}
        model = draw.model((CHANNELS, LENGTH), output, OPSET, batch=1)
        try:
            network = open_model(model, X.shape[1:])
        except InputError as error:
            assert f"({operator}) with" in str(error)
            continue
        accepted += 1
        expected = evaluated(model, X[:2])
        tolerance = 2e-3 * np.abs(expected).max() if operator == "Softmax" else 1e-5
        assert network.decision_function(X[:2]) == pytest.approx(expected, 1e-4, tolerance), nodes

    assert accepted > DRAWS[operator] / 2
    assert swept >= onnx.defs.get_schema(operator, OPSET).attributes.keys()


@pytest.mark.parametrize("operator", sorted(OPERATORS))
def test_an_operator_in_integers_follows_the_evaluator(operator, monkeypatch):
    """A random mix of the node's outputs is converted as a regressor."""
    monkeypatch.setattr("crankwise.codegen.lowering.model.NETWORK_BLENDS", 1)
    converted = 0
    for seed in range(max(2, DRAWS[operator] // 10)):
        draw, output = drawn(operator, seed)
        width = evaluated(draw.model((CHANNELS, LENGTH), output, OPSET, batch=1), X[:1]).size
        value = draw.add("MatMul", output, draw.normal(width, 1))
        model = draw.model((CHANNELS, LENGTH), value, OPSET, batch=1)
        try:
            program = convert(model, X[:12], weight_bits=16, min_agreement=0)
        except InputError as error:
            assert f"({operator}) with" in str(error)
            continue
        converted += 1
        expected = evaluated(model, X[12:20])[:, 0]
        tolerance = 0.01 * np.ptp(expected)
        assert program.predict(X[12:20]) == pytest.approx(expected, abs=tolerance), draw.nodes
    assert converted


@pytest.mark.parametrize(
    ("operator", "attributes", "named"),
    [
        ("GRU", {"activations": ["Sigmoid", "Relu"]}, "activations Sigmoid, Relu"),
        ("LSTM", {"activations": ["HardSigmoid", "Tanh", "Tanh"]}, "activations HardSigmoid"),
        ("LSTM", {"input_forget": 1}, "input_forget"),
        ("GRU", {"clip": 0.5}, "clip"),
    ],
)
def test_settings_that_the_evaluator_ignores_are_refused(operator, attributes, named):
    sketch = Sketch()
    rows = 4 if operator == "LSTM" else 3
    weights = np.ones((1, rows, LENGTH)), np.ones((1, rows, 1))
    _, last = sketch.add(operator, "x", *weights, outputs=2, hidden_size=1, layout=1, **attributes)
    with pytest.raises(InputError, match=named):
        convert(sketch.model((CHANNELS, LENGTH), last), X)

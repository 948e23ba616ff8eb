"""Operators that work on each element by itself: arithmetic and activations."""

import math
from typing import Any

import numpy as np
from scipy.special import erf, expit, ndtr

from crankwise.codegen.fixed import Floats, Ints
from crankwise.codegen.lowering.builder import Squashing
from crankwise.codegen.neural import layers
from crankwise.codegen.neural.graph import View
from crankwise.codegen.neural.operators.base import (
    IN_TRAINING,
    operator,
    refuse_if,
    require_constants,
)
from crankwise.codegen.neural.values import Value, distinct_rows

ONNX_FLOAT = 1
ONNX_DOUBLE = 11
NEAR_BOUND = 128.0  # of a clip; counted from further off, a value of 1 would have under 5 bits


def _normal_share_by_tanh(x: Floats) -> Floats:
    """The approximation in the paper on GELU."""
    return (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2


# At its reach, each is within half a 15-bit step of its limit.
TANH = Squashing(np.tanh, reach=6.0)
SIGMOID = Squashing(expit, reach=12.0)
ERROR_FUNCTION = Squashing(erf, reach=3.5)
GELU_SHARES = {
    "none": Squashing(ndtr, reach=5.0),
    "tanh": Squashing(_normal_share_by_tanh, reach=5.0),
}


def _distinct_elements(*values: Value) -> tuple[list[View], Ints]:
    """The values, broadcast together, with no element twice; and which each element is."""
    shape = np.broadcast_shapes(*(value.shape for value in values))
    elements, which = distinct_rows([value.broadcast_to(shape) for value in values], 0)
    return [value.view() for value in elements], which


def _size(views: list[View]) -> int:
    return len(views[0].columns)


@operator("Add")
def add(a: Any, b: Any) -> Value:
    if not isinstance(a, Value):
        return b.scaled(1.0, a)
    if not isinstance(b, Value):
        return a.scaled(1.0, b)
    views, which = _distinct_elements(a, b)
    return Value.of(layers.Sum(views, _size(views)), which)


@operator("Mul")
def multiply(a: Any, b: Any) -> Value:
    if not isinstance(a, Value):
        return b.scaled(a)
    if not isinstance(b, Value):
        return a.scaled(b)
    views, which = _distinct_elements(a, b)
    return Value.of(layers.Products(views, _size(views), groups=_size(views), depth=1), which)


@operator("Neg")
def negate(x: Any) -> Any:
    return x.scaled(-1.0) if isinstance(x, Value) else -x


@operator("Sub")
def subtract(a: Any, b: Any) -> Value:
    return add(a, negate(b))


@operator("Div")
def divide(a: Value, b: Any) -> Value:
    refuse_if(
        isinstance(b, Value),
        "a divisor that depends on the input; export layer normalisation at opset 17 or later",
    )
    refuse_if(b.dtype.kind in "iu", "whole numbers")
    refuse_if(not b.all(), "a divisor of 0")
    return a.scaled(1 / b.astype(np.float64))


@operator("Pow")
def power(x: Value, exponent: Any) -> Value:
    require_constants(exponent)
    refuse_if(exponent.size != 1 or exponent.item() not in (2, 3), "an exponent but 2 or 3")
    x = x.scaled(np.ones(exponent.shape))
    square = multiply(x, x)
    return square if exponent.item() == 2 else multiply(square, x)


@operator("Relu")
def relu(x: Value) -> Value:
    views, which = _distinct_elements(x)
    return Value.of(layers.Sum(views, _size(views), relu=True), which)


@operator("LeakyRelu")
def leaky_relu(x: Value, alpha: float = 0.01) -> Value:
    views, which = _distinct_elements(x)
    return Value.of(layers.LeakyRelu(views, _size(views), slope=alpha), which)


@operator("PRelu")
def parametric_relu(x: Value, slope: Any) -> Value:
    require_constants(slope)
    return subtract(relu(x), relu(negate(x)).scaled(slope))


@operator("Clip")
def clip(x: Value, low: Any = None, high: Any = None) -> Value:
    require_constants(low, high)
    high = math.inf if high is None else high.item()
    low = -math.inf if low is None else min(low.item(), high)

    # ReLU is free after a linear layer. But its integers count from the bound, and so a distant
    # bound would leave few bits for the values.
    distant_low = low if low < -NEAR_BOUND else -math.inf
    distant_high = high if high > NEAR_BOUND and low < high else math.inf
    if low > distant_low:
        x = relu(x.scaled(1.0, -low)).scaled(1.0, low)
    if high < distant_high:
        x = relu(x.scaled(-1.0, high)).scaled(-1.0, high)
    if math.isinf(distant_low) and math.isinf(distant_high):
        return x
    views, which = _distinct_elements(x)
    return Value.of(layers.Clipped(views, _size(views), distant_low, distant_high), which)


def _squashed(x: Value, squashing: Squashing) -> Value:
    views, which = _distinct_elements(x)
    return Value.of(layers.Squash(views, _size(views), squashing), which)


@operator("Tanh")
def tanh(x: Value) -> Value:
    return _squashed(x, TANH)


@operator("Sigmoid")
def sigmoid(x: Value) -> Value:
    return _squashed(x, SIGMOID)


@operator("Erf")
def error_function(x: Value) -> Value:
    return _squashed(x, ERROR_FUNCTION)


@operator("Gelu")
def gelu(x: Value, approximate: str = "none") -> Value:
    refuse_if(approximate not in GELU_SHARES, f"approximate={approximate}")
    return multiply(x, _squashed(x, GELU_SHARES[approximate]))


@operator("IsNaN")
def is_nan(x: Value) -> np.ndarray:
    return np.zeros(x.shape, dtype=bool)


@operator("Dropout")
def dropout(x: Value, ratio: Any = None, training_mode: Any = None, seed: int = 0) -> Value:
    require_constants(training_mode)
    refuse_if(training_mode is not None and training_mode.any(), IN_TRAINING)
    return x


@operator("Cast")
def cast(x: Value, to: int, saturate: int = 1, round_mode: str = "up") -> Value:
    """The other attributes concern only 8-bit floats."""
    refuse_if(to not in (ONNX_FLOAT, ONNX_DOUBLE), "a type but float or double")
    return x

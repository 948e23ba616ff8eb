"""What each ONNX operator does to values that depend on the input. A new operator is one function here."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.special import erf, expit, ndtr

from crankwise.codegen.neural import layers
from crankwise.codegen.neural.values import Value, distinct_rows, on_one_layer
from crankwise.codegen.stages.networks import Window

OPERATORS: dict[str, Callable[..., Any]] = {}
"""Each takes the node's inputs, and its attributes by name."""

MOVES = (
    "Reshape",
    "Flatten",
    "Transpose",
    "Squeeze",
    "Unsqueeze",
    "Slice",
    "Gather",
    "Split",
    "Expand",
    "Tile",
    "Identity",
)
"""These only rearrange their first input, which ONNX's own implementation can do to the elements' numbers."""


class Unsupported(Exception):
    """The message names the setting."""


def operator(*names: str) -> Callable[[Any], Any]:
    return lambda function: OPERATORS.update(dict.fromkeys(names, function)) or function


def _need(condition: Any, what: str) -> None:
    if not condition:
        raise Unsupported(what)


def _constants(*values: Any) -> None:
    _need(
        not any(isinstance(value, Value) for value in values),
        "weights or sizes that depend on the input",
    )


def _elementwise(kind: Any, *values: Value, **fields: Any) -> Value:
    shape = np.broadcast_shapes(*(value.shape for value in values))
    rows, which = distinct_rows(
        [value.moved(lambda a: np.broadcast_to(a, shape)) for value in values], 0
    )
    size = rows[0].columns.size
    extra = {"groups": size, "depth": 1} if kind is layers.Products else {}
    return Value.of(kind([row.view() for row in rows], size, **fields, **extra), which)


def _by_rows(
    x: Value, trailing: int, make: Callable[[Value], layers.Layer], shape: tuple[int, ...]
) -> Value:
    """One layer over all the rows of x, each of which gives `shape`."""
    (rows,), which = distinct_rows([x], trailing)
    return Value.of(
        make(rows),
        (which[..., None] * math.prod(shape) + np.arange(math.prod(shape))).reshape(
            *which.shape, *shape
        ),
    )


@operator("Add")
def add(a: Any, b: Any) -> Value:
    a, b = (a, b) if isinstance(a, Value) else (b, a)
    return _elementwise(layers.Sum, a, b) if isinstance(b, Value) else a.scaled(1.0, b)


@operator("Mul")
def multiply(a: Any, b: Any) -> Value:
    a, b = (a, b) if isinstance(a, Value) else (b, a)
    return _elementwise(layers.Products, a, b) if isinstance(b, Value) else a.scaled(b)


@operator("Sub")
def subtract(a: Any, b: Any) -> Value:
    return add(a, b.scaled(-1.0) if isinstance(b, Value) else -b)


@operator("Div")
def divide(a: Value, b: Any) -> Value:
    _need(
        not isinstance(b, Value),
        "a divisor that depends on the input; export layer normalisation at opset 17 or later",
    )
    return a.scaled(1 / b.astype(np.float64))


@operator("Pow")
def power(x: Value, exponent: Any) -> Value:
    _need(
        isinstance(exponent, np.ndarray) and exponent.size == 1 and exponent.item() in (2, 3),
        "an exponent but 2 or 3",
    )
    return multiply(x, x) if exponent.item() == 2 else multiply(multiply(x, x), x)


@operator("Gelu")
def gelu(x: Value, approximate: str = "none") -> Value:
    def approximated(v: Any) -> Any:
        return (1 + np.tanh(math.sqrt(2 / math.pi) * (v + 0.044715 * v**3))) / 2

    return multiply(
        x,
        _elementwise(
            layers.Squash, x, function=ndtr if approximate == "none" else approximated, reach=5.0
        ),
    )


OPERATORS.update(
    Relu=partial(_elementwise, layers.Sum, relu=True),
    Tanh=partial(_elementwise, layers.Squash, function=np.tanh, reach=6.0),
    Sigmoid=partial(_elementwise, layers.Squash, function=expit, reach=12.0),
    Erf=partial(_elementwise, layers.Squash, function=erf, reach=3.5),
    Neg=lambda x: x.scaled(-1.0),
    IsNaN=lambda x: np.zeros(x.shape, dtype=bool),
    Shape=lambda x, start=0, end=None: np.array(x.shape[start:end], dtype=np.int64),
    Size=lambda x: np.array(x.columns.size),
)


@operator("Dropout")
def dropout(x: Value, ratio: Any = None, training: Any = None, **_: Any) -> Value:
    _need(training is None or not training.any(), "training mode; call eval() before exporting")
    return x


@operator("Cast")
def cast(x: Value, to: int, **_: Any) -> Value:
    _need(to in (1, 11), "a type but float or double")
    return x


@operator("Concat")
def concatenate(*parts: Any, axis: int) -> Value:
    values = on_one_layer(list(parts))
    return Value(
        values[0].layer,
        *(
            np.concatenate([getattr(v, key) for v in values], axis)
            for key in ("columns", "scale", "offset")
        ),
    )


@operator("Where")
def where(condition: Any, *parts: Any) -> Value:
    _constants(condition)
    a, b = on_one_layer(
        [part if isinstance(part, Value) else np.clip(part, -1e4, 1e4) for part in parts]
    )
    return Value(
        a.layer,
        *(
            np.where(condition, getattr(a, key), getattr(b, key))
            for key in ("columns", "scale", "offset")
        ),
    )


@operator("Pad")
def pad(x: Value, pads: Any, value: Any = None, axes: Any = None, mode: Any = "constant") -> Value:
    _constants(pads, value)
    widths = np.zeros((len(x.shape), 2), dtype=np.int64)
    widths[slice(None) if axes is None else axes] = pads.reshape(2, -1).T
    _need(widths.min() >= 0, "negative pads")
    padded = x.moved(lambda a: np.pad(a, widths, mode))
    inside = np.pad(np.ones(x.shape), widths) if mode == "constant" else np.ones(1)
    return padded.scaled(inside, (1 - inside) * (0.0 if value is None else value))


def _dense(x: Value, weights: Any) -> Value:
    """x @ weights. The weights follow the order in which x lies in memory, so that it need not be rearranged."""
    order = np.argsort(x.columns.reshape(-1, x.shape[-1])[0], kind="stable")
    outputs = weights.shape[1]

    def make(rows: Value) -> layers.Layer:
        window = Window(length=rows.shape[0], channels=rows.shape[1], places=rows.shape[0], taps=1)
        return layers.Linear(
            [rows.view()],
            rows.shape[0] * outputs,
            window,
            weights[order].T[:, None].astype(float),
            np.zeros(outputs),
        )

    return _by_rows(x.moved(lambda a: a[..., order]), 1, make, (outputs,))


def _transposed(x: Any) -> Any:
    return x.moved(lambda a: a.swapaxes(-1, -2)) if isinstance(x, Value) else x.swapaxes(-1, -2)


@operator("MatMul")
def matrix_product(a: Any, b: Any) -> Value:
    _need(min(len(a.shape), len(b.shape)) >= 2, "a vector in place of a matrix")
    if not isinstance(a, Value):
        return _transposed(matrix_product(_transposed(b), _transposed(a)))
    if not isinstance(b, Value):
        _need(b.size == math.prod(b.shape[-2:]), "a stack of weight matrices")
        return _dense(a, b.reshape(b.shape[-2:])).scaled(np.ones((1,) * b.ndim))
    leading = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    rows, which = distinct_rows(
        [
            v.moved(lambda i: np.broadcast_to(i, (*leading, *i.shape[-2:])))
            for v in (a, _transposed(b))
        ],
        2,
    )
    groups, each = rows[0].shape[0], a.shape[-2] * b.shape[-1]
    layer = layers.Products([own.view() for own in rows], groups * each, groups, a.shape[-1])
    return Value.of(
        layer,
        (which[..., None] * each + np.arange(each)).reshape(*leading, a.shape[-2], b.shape[-1]),
    )


@operator("Gemm")
def general_product(
    a: Any,
    b: Any,
    c: Any = None,
    alpha: float = 1,
    beta: float = 1,
    transA: int = 0,
    transB: int = 0,
) -> Value:
    product = matrix_product(
        _transposed(a) if transA else a, _transposed(b) if transB else b
    ).scaled(alpha)
    return (
        product
        if c is None
        else add(product, multiply(c, np.array(beta)) if isinstance(c, Value) else beta * c)
    )


def _window(
    x: Value,
    taps: Any,
    strides: Any = (1,),
    dilations: Any = (1,),
    pads: Any = (0, 0),
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
) -> Window:
    _need(len(x.shape) == 3 and len(taps) == 1, "more than one spatial dimension")
    (_, channels, length), stride, span = x.shape, strides[0], (taps[0] - 1) * dilations[0] + 1
    if auto_pad.startswith("SAME"):
        total = max((-(-length // stride) - 1) * stride + span - length, 0)
        pads = (total // 2, total - total // 2)[:: 1 if auto_pad == "SAME_UPPER" else -1]
    places = (length + sum(pads) - span + (stride - 1) * ceil_mode) // stride + 1
    places -= ceil_mode and (places - 1) * stride >= length + pads[0]
    return Window(
        length=length,
        channels=channels,
        places=places,
        taps=taps[0],
        stride=stride,
        dilation=dilations[0],
        before=pads[0],
    )


def _slid(x: Value, kind: Any, window: Window, channels: int, *fields: Any) -> Value:
    """A layer along one record, which is (batch, channel, place) to ONNX and has its channels innermost to us."""
    (rows,), which = distinct_rows([_transposed(x)], 2)
    _need(rows.shape[0] == 1, "several sequences a record")
    layer = kind([rows.view()], window.places * channels, window, *fields)
    return Value.of(
        layer, np.tile(np.arange(layer.size).reshape(-1, channels).T, (len(which), 1, 1))
    )


@operator("Conv")
def convolve(
    x: Value,
    weights: Any,
    bias: Any = None,
    group: int = 1,
    kernel_shape: Any = None,
    **geometry: Any,
) -> Value:
    _constants(weights, bias)
    window, bias = (
        _window(x, weights.shape[2:], **geometry),
        np.zeros(len(weights)) if bias is None else bias,
    )
    return _slid(
        x,
        layers.Linear,
        window,
        len(weights),
        weights.swapaxes(1, 2).astype(float),
        bias.astype(float),
    )


def _flat(x: Value, taps: Any, geometry: dict[str, Any]) -> tuple[Value, Any]:
    """torch exports some pooling as two-dimensional, on a height of 1."""
    if len(taps) == 2 and taps[0] == x.shape[2] == 1:
        geometry |= {
            key: value[1::2]
            for key, value in geometry.items()
            if key in ("strides", "dilations", "pads")
        }
        return x.moved(lambda a: a[:, :, 0]), taps[1:]
    return x, taps


@operator("MaxPool")
def max_pool(x: Value, kernel_shape: Any, storage_order: int = 0, **geometry: Any) -> Value:
    flat, taps = _flat(x, kernel_shape, geometry)
    return _slid(flat, layers.Pooled, _window(flat, taps, **geometry), x.shape[1], True).moved(
        lambda a: a.reshape(*x.shape[:-1], -1)
    )


@operator("AveragePool")
def average_pool(x: Value, kernel_shape: Any, count_include_pad: int = 0, **geometry: Any) -> Value:
    flat, taps = _flat(x, kernel_shape, geometry)
    window = _window(flat, taps, **geometry)
    counted = (
        {"channels": 1, "length": window.length + sum(geometry.get("pads", ())), "before": 0}
        if count_include_pad
        else {"channels": 1}
    )
    counting = window.model_copy(update=counted)
    counts = counting.slid(np.ones((1, counting.length))).sum(axis=2).ravel()
    return (
        _slid(flat, layers.Pooled, window, x.shape[1], False)
        .scaled(1 / counts)
        .moved(lambda a: a.reshape(*x.shape[:-1], -1))
    )


def _reduce(
    how: str, x: Value, axes: Any = None, keepdims: int = 1, noop_with_empty_axes: int = 0
) -> Value:
    _need(axes is not None and len(axes), "no axes")
    axes = [int(axis) % len(x.shape) for axis in axes]
    length = math.prod(x.shape[axis] for axis in axes)

    def make(rows: Value) -> layers.Layer:
        window = Window(length=length, channels=rows.shape[0], places=1, taps=length)
        return layers.Pooled([_transposed(rows).view()], rows.shape[0], window, how == "max")

    last = x.moved(
        lambda a: (b := np.moveaxis(a, axes, range(-len(axes), 0))).reshape(
            *b.shape[: -len(axes)], length
        )
    )
    reduced = last.moved(lambda a: a[..., 0]) if length == 1 else _by_rows(last, 1, make, ())
    reduced = reduced.scaled(1 / length if how == "mean" else 1.0)
    return reduced.moved(lambda a: np.expand_dims(a, tuple(axes))) if keepdims else reduced


OPERATORS.update(
    ReduceMean=partial(_reduce, "mean"),
    ReduceSum=partial(_reduce, "sum"),
    ReduceMax=partial(_reduce, "max"),
    GlobalAveragePool=lambda x: _reduce("mean", x, range(2, len(x.shape))),
    GlobalMaxPool=lambda x: _reduce("max", x, range(2, len(x.shape))),
)


@operator("BatchNormalization")
def batch_norm(
    x: Value, *moments: Any, epsilon: float = 1e-5, momentum: float = 0, training_mode: int = 0
) -> Value:
    _constants(*moments)
    _need(not training_mode, "training mode; call eval() before exporting")
    gain, bias, mean, variance = (
        m.astype(float).reshape(-1, *[1] * (len(x.shape) - 2)) for m in moments
    )
    return x.scaled(1.0, -mean).scaled(gain / np.sqrt(variance + epsilon), bias)


@operator("LayerNormalization")
def layer_norm(
    x: Value,
    gain: Any,
    bias: Any = None,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Value:
    _constants(gain, bias)
    shape = x.shape[axis:]
    normalised = _by_rows(
        x,
        len(shape),
        lambda r: layers.Normalised([r.view()], r.columns.size, math.prod(shape), epsilon),
        shape,
    )
    return normalised.scaled(gain, 0.0 if bias is None else bias)


@operator("Softmax")
def softmax(x: Value, axis: int = -1) -> Value:
    size, x = (
        x.shape[axis],
        replace(x, offset=np.maximum(x.offset, -1e4)),
    )  # a mask adds minus infinity
    last = _by_rows(
        x.moved(lambda a: np.moveaxis(a, axis, -1)),
        1,
        lambda r: layers.Softmax([r.view()], r.columns.size, size),
        (size,),
    )
    return last.moved(lambda a: np.moveaxis(a, -1, axis))


@operator("Attention")
def attention(
    *parts: Any, scale: float | None = None, is_causal: int = 0, softcap: float = 0, **heads: int
) -> Value:
    (query, key, value), mask = parts[:3], (*parts, None)[3]
    _need(
        len(query.shape) == 4
        and len(parts) <= 4
        and not softcap
        and query.shape[1] == key.shape[1],
        "this form of attention",
    )
    _constants(mask)
    scores = matrix_product(query, _transposed(key)).scaled(scale or query.shape[-1] ** -0.5)
    if mask is not None:
        scores = scores.scaled(1.0, np.where(mask, 0, -1e4) if mask.dtype == bool else mask)
    return matrix_product(
        softmax(scores.scaled(1.0, np.triu(np.full(scores.shape[-2:], -1e4), 1) * is_causal)), value
    )


@operator("GRU", "LSTM")
def recur(
    x: Value,
    inputs: Any,
    states: Any,
    *optional: Any,
    hidden_size: int,
    direction: str = "forward",
    layout: int = 0,
    **others: Any,
) -> tuple[Value, ...]:
    _constants(inputs, states, *optional)
    biases, lengths, *initial = [*optional, None, None]
    lstm = inputs.shape[1] == 4 * hidden_size
    _need(lstm or others.pop("linear_before_reset", 0) == 1, "linear_before_reset=0")
    _need(not any(others.values()) and not layout, ", ".join(others) or "layout=1")
    _need(
        not any(own is not None and own.any() for own in initial), "an initial state or peepholes"
    )
    _need(lengths is None or (lengths == x.shape[0]).all(), "sequence_lens")
    (rows,), which = distinct_rows([x.moved(lambda a: a.swapaxes(0, 1))], 2)
    _need(rows.shape[0] == 1, "several sequences a record")
    steps, sequences, finals = x.shape[0], [], []
    for number, (own, state) in enumerate(
        zip(inputs.astype(float), states.astype(float), strict=True)
    ):
        halves, backwards = (
            np.split(np.zeros(2 * len(own)) if biases is None else biases[number].astype(float), 2),
            number == 1 or direction == "reverse",
        )
        layer = layers.Recurrent(
            [rows.view()], steps * hidden_size, (own, state), (halves[0], halves[1]), backwards
        )
        sequences.append(
            Value.of(
                layer,
                np.tile(np.arange(layer.size).reshape(steps, 1, 1, -1), (1, 1, len(which), 1)),
            )
        )
        finals.append(sequences[-1].moved(lambda a, backwards=backwards: a[0 if backwards else -1]))  # type: ignore[misc]
    return concatenate(*sequences, axis=1), concatenate(*finals, axis=0)

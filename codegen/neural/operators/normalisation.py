"""Batch and layer normalisation, and softmax."""

import math
from typing import Any

import numpy as np

from crankwise.codegen.neural import layers
from crankwise.codegen.neural.operators.base import (
    IN_TRAINING,
    operator,
    refuse_if,
    require_constants,
)
from crankwise.codegen.neural.values import Value, distinct_rows, for_each_row


@operator("BatchNormalization")
def batch_norm(
    x: Value, *by_channel: Any, epsilon: float = 1e-5, momentum: float = 0, training_mode: int = 0
) -> Value:
    require_constants(*by_channel)
    refuse_if(training_mode, IN_TRAINING)
    shape = (-1,) + (1,) * (x.ndim - 2)
    gain, bias, mean, variance = (values.astype(float).reshape(shape) for values in by_channel)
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
    require_constants(gain, bias)
    group_shape = x.shape[axis:]
    (groups,), which = distinct_rows([x], len(group_shape))
    layer = layers.Normalised([groups.view()], groups.columns.size, math.prod(group_shape), epsilon)
    return for_each_row(layer, which, group_shape).scaled(gain, 0.0 if bias is None else bias)


@operator("Softmax")
def softmax(x: Value, axis: int = -1) -> Value:
    group = x.shape[axis]
    (groups,), which = distinct_rows([x.moveaxis(axis, -1)], 1)
    layer = layers.Softmax([groups.view()], groups.columns.size, group)
    return for_each_row(layer, which, (group,)).moveaxis(-1, axis)

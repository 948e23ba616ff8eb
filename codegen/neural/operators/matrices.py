"""Products of matrices: dense layers and attention."""

import math
from typing import Any

import numpy as np

from crankwise.codegen.neural.layers import Products
from crankwise.codegen.neural.operators.base import operator, refuse_if, require_constants
from crankwise.codegen.neural.operators.elementwise import add
from crankwise.codegen.neural.operators.normalisation import softmax
from crankwise.codegen.neural.sliding import Linear
from crankwise.codegen.neural.values import Value, distinct_rows, for_each_row
from crankwise.codegen.stages.window import Window


def transposed(x: Any) -> Any:
    return x.swapaxes(-1, -2)


def _dense(x: Value, weights: np.ndarray) -> Value:
    """x @ weights. The weights follow the order of x in memory, so that x need not be moved."""
    memory_order = np.argsort(x.columns.reshape(-1, x.shape[-1])[0], kind="stable")
    (rows,), which = distinct_rows([x[..., memory_order]], 1)
    row_count, width = rows.shape
    outputs = weights.shape[1]
    layer = Linear(
        inputs=[rows.view()],
        size=row_count * outputs,
        window=Window(length=row_count, channels=width, places=row_count, taps=1),
        weights=weights[memory_order].T[:, None].astype(float),
        bias=np.zeros(outputs),
    )
    return for_each_row(layer, which, (outputs,))


def _product_of_values(a: Value, b: Value) -> Value:
    leading = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    factors = [part.broadcast_to((*leading, *part.shape[-2:])) for part in (a, transposed(b))]
    matrices, which = distinct_rows(factors, 2)
    groups = matrices[0].shape[0]
    product_shape = (a.shape[-2], b.shape[-1])
    layer = Products(
        inputs=[part.view() for part in matrices],
        size=groups * math.prod(product_shape),
        groups=groups,
        depth=a.shape[-1],
    )
    return for_each_row(layer, which, product_shape)


@operator("MatMul")
def matrix_product(a: Any, b: Any) -> Value:
    refuse_if(min(a.ndim, b.ndim) < 2, "a vector in place of a matrix")
    refuse_if(a.shape[-1] != b.shape[-2], f"shapes {a.shape} and {b.shape}")
    if not isinstance(a, Value):
        return transposed(matrix_product(transposed(b), transposed(a)))
    if isinstance(b, Value):
        return _product_of_values(a, b)
    refuse_if(b.size != math.prod(b.shape[-2:]), "a stack of weight matrices")
    # The product has at least as many axes as the weights.
    return _dense(a, b.reshape(b.shape[-2:])).scaled(np.ones((1,) * b.ndim))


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
    left = transposed(a) if transA else a
    right = transposed(b) if transB else b
    if isinstance(left, Value) or isinstance(right, Value):
        product = matrix_product(left, right).scaled(alpha)
    else:
        product = alpha * left @ right
    if c is None:
        return product
    return add(product, c.scaled(beta) if isinstance(c, Value) else beta * c)


@operator("Attention")
def attention(
    query: Value,
    key: Value,
    value: Value,
    mask: Any = None,
    *cache: Any,
    scale: float | None = None,
    is_causal: int = 0,
    softcap: float = 0,
    q_num_heads: int = 0,
    kv_num_heads: int = 0,
    qk_matmul_output_mode: int = 0,
    softmax_precision: int = 1,
    left_window_size: int = -1,
    right_window_size: int = -1,
) -> Value:
    """For tensors shaped (batch, head, step, value), whose shapes say how many heads there are."""
    refuse_if(query.ndim != 4, "the heads in one axis")
    refuse_if(query.shape[1] != key.shape[1], "fewer heads for the keys than for the queries")
    refuse_if(any(part is not None for part in cache), "a cache")
    refuse_if(softcap, "softcap")
    refuse_if(max(left_window_size, right_window_size) >= 0, "a sliding window")
    require_constants(mask)

    if scale is None:
        scale = query.shape[-1] ** -0.5
    scores = matrix_product(query, transposed(key)).scaled(scale)
    penalties = np.zeros(scores.shape[-2:])
    if is_causal:
        penalties = np.triu(np.full(penalties.shape, -np.inf), 1)
    if mask is not None:
        refuse_if(mask.shape[-1] != scores.shape[-1], "a mask that is shorter than the keys")
        penalties = penalties + (np.where(mask, 0, -np.inf) if mask.dtype == bool else mask)

    # A query that may attend to nothing gives zeros.
    attends = np.isfinite(penalties).any(axis=-1, keepdims=True)
    shares = softmax(scores.scaled(1.0, np.where(attends, penalties, 0)))
    return matrix_product(shares, value).scaled(attends)

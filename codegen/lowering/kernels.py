"""Models that compare an input with stored points: support vector machines and nearest neighbours."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from crankwise.codegen.errors import InputError
from crankwise.codegen.fixed import Floats, Ints, nearest
from crankwise.codegen.lowering.builder import (
    HEADROOM,
    LIMIT,
    Builder,
    Scores,
    Tensor,
    centre_and_reach,
)
from crankwise.codegen.lowering.networks import SQUASHES
from crankwise.codegen.lowering.registry import lowers, refuse_unless
from crankwise.codegen.stages.distances import ALL_VOTES, MAX_NEIGHBOURS, NARROW, Distance, Nearest
from crankwise.codegen.stages.lookup import Lookup, Multiply
from crankwise.codegen.stages.verdict import Duels

POLYNOMIAL_HEADROOM = 3.0  # each factor pays for it in precision
SAMPLED_ROWS = 500  # of typical inputs, where each costs a value for every point


def _dense(values: Any) -> Floats:
    return np.asarray(values.toarray() if hasattr(values, "toarray") else values, dtype=np.float64)


def _space(builder: Builder, x: Tensor, points: Floats) -> tuple[Floats, float, int]:
    """The centre, the finest step that leaves headroom, and the limit, for one scale on all axes."""
    both = np.vstack([x.typical, points])
    limit = NARROW if builder.bits == 16 else min(builder.limit, math.isqrt(2**59 // len(x)))
    return (
        centre_and_reach(both)[0],
        (np.ptp(both, axis=0).max() or 1.0) / 2 * HEADROOM[builder.bits] / limit,
        limit,
    )


def _placed(
    builder: Builder, x: Tensor, points: Floats, centre: Floats, step: float, limit: int
) -> tuple[str, Ints]:
    placed = builder.rescale(x, centre, step, limit)
    return placed.stage, np.clip(nearest((points - placed.offset) / placed.scale), -limit, limit)


def _radial(builder: Builder, x: Tensor, points: Floats, gamma: float) -> Tensor:
    """exp(-gamma * distance**2), with a step for which that halves at a power of two."""
    centre, step, limit = _space(builder, x, points)
    period = max(1, math.floor(-math.log2(max(gamma, 1e-300) * step**2 / math.log(2))))
    stage, placed = _placed(
        builder, x, points, centre, math.sqrt(math.log(2) / max(gamma, 1e-300) / 2**period), limit
    )
    fraction = min(period, 22 if builder.bits == 16 else 26)
    knots = min(fraction, 6 if builder.bits == 16 else 10)
    distances = builder.add(
        Distance, "distances", stage, points=placed, shift=min(period - fraction, 62)
    )
    table = nearest(builder.limit * 0.5 ** np.linspace(0, 1, 2**knots + 1))[None]
    stage = builder.add(
        Lookup, "kernel", distances, tables=table, first=0, shift=fraction - knots, halving=True
    )
    return builder.tensor(
        stage, 1 / builder.limit, 0.0, np.exp(-gamma * cdist(x.typical, points, "sqeuclidean"))
    )


def _polynomial(builder: Builder, x: Tensor, weights: Floats, bias: float, degree: int) -> Tensor:
    limit, typical = LIMIT[32], x.typical @ weights.T + bias
    # By Cauchy-Schwarz, so that an input unlike any typical one still fits.
    centre = centre_and_reach(x.typical)[0]
    spread = np.linalg.norm(x.typical - centre, axis=1).max() * np.linalg.norm(weights, axis=1)
    reach = np.maximum(np.abs(weights @ centre + bias) + POLYNOMIAL_HEADROOM * spread, 1e-30)
    power = base = builder.affine(x, weights, bias, reach / limit, (-limit, limit), stem="products")
    builder.bits = 32
    for _ in range(degree - 1):
        stage = builder.add(
            Multiply, "power", power.stage, base.stage, shift=limit.bit_length() - 1
        )
        power = builder.tensor(stage, power.scale * reach, 0.0, power.typical * typical)
    return power


def _pairwise(model: Any) -> tuple[Floats, Floats]:
    """The weight of each support vector in each margin, and the intercepts."""
    dual, classes = _dense(model.dual_coef_), len(getattr(model, "classes_", ()))
    if classes <= 2:
        return dual, model.intercept_
    owners = np.repeat(np.arange(classes), model.n_support_)
    pairs = zip(*np.triu_indices(classes, 1), strict=True)
    return np.array(
        [dual[b - 1] * (owners == a) + dual[a] * (owners == b) for a, b in pairs]
    ), model.intercept_


@lowers("sklearn", "SVC", "NuSVC", "SVR", "NuSVR")
def support_vectors(builder: Builder, x: Tensor, model: Any) -> Scores | Tensor:
    refuse_unless(model, "kernel", model.kernel, "linear", "poly", "rbf", "sigmoid")
    points, gamma, (weights, bias) = (
        _dense(model.support_vectors_),
        float(model._gamma),
        _pairwise(model),
    )
    if model.kernel == "linear" or not len(points):
        weights = weights @ points
    elif model.kernel == "poly" and model.degree == 0:
        weights, bias = np.zeros((len(weights), len(x))), bias + weights.sum(axis=1)
    else:
        extremes = np.concatenate([x.typical.argmin(axis=0), x.typical.argmax(axis=0)])
        x = replace(
            x,
            typical=np.vstack(
                [x.typical[:: 1 + len(x.typical) // SAMPLED_ROWS], x.typical[extremes]]
            ),
        )
        if model.kernel == "rbf":
            x = _radial(builder, x, points, gamma)
        elif model.kernel == "poly":
            x = _polynomial(builder, x, gamma * points, model.coef0, model.degree)
        else:
            x = builder.squashed(x, gamma * points, model.coef0, *SQUASHES["tanh"])
    if not hasattr(model, "classes_"):
        return builder.value(x, weights, bias)
    if len(model.classes_) == 2:
        return builder.scores(x, weights, bias)
    refuse_unless(model, "break_ties", bool(model.break_ties), False)
    margins = builder.log_odds(x, weights, bias)
    return replace(
        margins, stage=builder.add(Duels, "duels", margins.stage, classes=len(model.classes_))
    )


@lowers("sklearn", "KNeighborsClassifier")
def neighbours(builder: Builder, x: Tensor, model: Any) -> Scores:
    refuse_unless(model, "metric", model.effective_metric_, "euclidean", "l2")
    refuse_unless(model, "weights", model.weights or "uniform", "uniform", "distance")
    if model.n_neighbors > MAX_NEIGHBOURS:
        raise InputError(
            f"n_neighbors={model.n_neighbors} cannot be converted. Use at most {MAX_NEIGHBOURS}."
        )
    points, k, weighted = _dense(model._fit_X), int(model.n_neighbors), model.weights == "distance"
    centre, step, limit = _space(builder, x, points)
    step = 2.0 ** math.ceil(
        math.log2(step)
    )  # so that whole numbers stay exact, and their ties stay ties
    stage, placed = _placed(builder, x, points, np.round(centre / step) * step, step, limit)
    stage = builder.add(
        Nearest,
        "neighbours",
        stage,
        points=placed,
        labels=model._y.astype(np.int64),
        classes=len(model.classes_),
        k=k,
        weighted=weighted,
        boost=62 - (len(x) * (2 * limit) ** 2).bit_length(),
    )
    return Scores(stage, "share", ALL_VOTES if weighted else k)

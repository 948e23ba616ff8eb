"""Models that compare an input with stored points: support vectors, and nearest neighbours."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from crankwise.codegen.errors import InputError
from crankwise.codegen.fixed import Floats, Ints, nearest
from crankwise.codegen.lowering.builder import (
    HEADROOM,
    LIMIT,
    TINY,
    Builder,
    centre_and_reach,
    extreme_rows,
)
from crankwise.codegen.lowering.perceptrons import SQUASHINGS
from crankwise.codegen.lowering.registry import lowers, refuse_unless
from crankwise.codegen.lowering.tensor import Scores, Tensor
from crankwise.codegen.stages.distances import ALL_VOTES, MAX_NEIGHBOURS, NARROW, Distance, Nearest
from crankwise.codegen.stages.lookup import Lookup, Multiply
from crankwise.codegen.stages.verdict import OneVsOneVote

POLYNOMIAL_HEADROOM = 3.0  # each factor pays for it in precision
SAMPLED_ROWS = 500  # of typical inputs, where each costs a value for every point
# By the width of the words, over one halving of the RBF kernel: the most bits of a distance that
# count, and how many of them choose a knot of the table.
DISTANCE_BITS = {16: 22, 32: 26}
KNOT_BITS = {16: 6, 32: 10}


def _as_array(values: Any) -> Floats:
    if hasattr(values, "toarray"):
        values = values.toarray()
    return np.asarray(values, dtype=np.float64)


@dataclass(frozen=True)
class _Grid:
    """One scale for all axes, so that distances keep their meaning."""

    centre: Floats
    step: float
    limit: int

    @classmethod
    def finest(cls, builder: Builder, x: Tensor, points: Floats) -> "_Grid":
        """The finest that leaves headroom around the typical inputs and the points."""
        everything = x.spanning(points).typical
        widest = math.isqrt(2**59 // len(x))  # so that a sum of squared gaps fits 64 bits
        limit = NARROW if builder.bits == 16 else min(builder.limit, widest)
        centre, _ = centre_and_reach(everything)
        reach = (np.ptp(everything, axis=0).max() or 1.0) / 2
        return cls(centre, reach * HEADROOM[builder.bits] / limit, limit)

    def place(self, builder: Builder, x: Tensor, points: Floats) -> tuple[str, Ints]:
        """The stage that puts the input on this grid, and the points on it."""
        placed = builder.rescale(x, self.centre, self.step, self.limit)
        return placed.stage, np.clip(nearest(placed.in_steps(points)), -self.limit, self.limit)


def _radial(builder: Builder, x: Tensor, points: Floats, gamma: float) -> Tensor:
    """exp(-gamma * distance**2), on a grid where it halves every 2**halving_bits squared steps."""
    grid = _Grid.finest(builder, x, points)
    halving_distance = math.log(2) / max(gamma, 1e-300)
    halving_bits = max(1, math.floor(math.log2(halving_distance) - 2 * math.log2(grid.step)))
    grid = replace(grid, step=math.sqrt(halving_distance / 2**halving_bits))
    inputs, placed_points = grid.place(builder, x, points)

    kept_bits = min(halving_bits, DISTANCE_BITS[builder.bits])
    shift = min(halving_bits - kept_bits, 62)
    distances = builder.add(Distance, "distances", inputs, points=placed_points, shift=shift)

    knot_bits = min(kept_bits, KNOT_BITS[builder.bits])
    one_halving = nearest(builder.limit * 0.5 ** np.linspace(0, 1, 2**knot_bits + 1))
    stage = builder.add(
        Lookup,
        "kernel",
        distances,
        tables=one_halving[None],
        first=0,
        shift=kept_bits - knot_bits,
        halving=True,
    )
    typical = np.exp(-gamma * cdist(x.typical, points, "sqeuclidean"))
    return builder.tensor(stage, 1 / builder.limit, 0.0, typical)


def _polynomial(builder: Builder, x: Tensor, weights: Floats, bias: float, degree: int) -> Tensor:
    """(weights @ x + bias) ** degree."""
    limit = LIMIT[32]
    builder.narrow_sums = False  # the power would magnify what they lose
    # By Cauchy-Schwarz, so that an input unlike any typical one still fits.
    centre, _ = centre_and_reach(x.typical)
    radius = np.linalg.norm(x.typical - centre, axis=1).max()
    spread = radius * np.linalg.norm(weights, axis=1)
    reach = np.maximum(np.abs(weights @ centre + bias) + POLYNOMIAL_HEADROOM * spread, TINY)
    base = builder.affine(x, weights, bias, reach / limit, (-limit, limit), stem="products")

    builder.bits = 32  # the powers need them, and so does the layer that reads the powers
    power = base
    for _ in range(degree - 1):
        shift = limit.bit_length() - 1
        stage = builder.add(Multiply, "power", power.stage, base.stage, shift=shift)
        power = builder.tensor(stage, power.scale * reach, 0.0, power.typical * base.typical)
    return power


def _margin_weights(model: Any) -> Floats:
    """Shaped (margin, support vector). Three or more classes have a margin for each pair."""
    dual = _as_array(model.dual_coef_)
    class_count = len(getattr(model, "classes_", ()))
    if class_count <= 2:
        return dual
    owners = np.repeat(np.arange(class_count), model.n_support_)
    pairs = zip(*np.triu_indices(class_count, 1), strict=True)
    return np.array(
        [
            dual[second - 1] * (owners == first) + dual[first] * (owners == second)
            for first, second in pairs
        ]
    )


def _kernel_values(builder: Builder, x: Tensor, model: Any, points: Floats) -> Tensor:
    """The kernel between the input and each support vector."""
    spaced = x.typical[:: 1 + len(x.typical) // SAMPLED_ROWS]
    x = replace(x, typical=np.vstack([spaced, x.typical[extreme_rows(x.typical)]]))

    gamma = float(model._gamma)
    if model.kernel == "rbf":
        return _radial(builder, x, points, gamma)
    if model.kernel == "poly":
        return _polynomial(builder, x, gamma * points, model.coef0, model.degree)
    return builder.squashed(x, gamma * points, model.coef0, SQUASHINGS["tanh"])


@lowers("sklearn", "SVC", "NuSVC", "SVR", "NuSVR")
def support_vectors(builder: Builder, x: Tensor, model: Any) -> Scores | Tensor:
    refuse_unless(model, "kernel", model.kernel, "linear", "poly", "rbf", "sigmoid")
    points = _as_array(model.support_vectors_)
    weights = _margin_weights(model)
    bias = model.intercept_
    if len(points):
        builder.require_reach(x, points)
        x = x.spanning(points[extreme_rows(points)])

    if model.kernel == "linear" or not len(points):
        weights = weights @ points
    elif model.kernel == "poly" and model.degree == 0:
        bias = bias + weights.sum(axis=1)
        weights = np.zeros((len(weights), len(x)))
    else:
        x = _kernel_values(builder, x, model, points)

    if not hasattr(model, "classes_"):
        return builder.value(x, weights, bias)
    if len(model.classes_) == 2:
        return builder.scores(x, weights, bias)
    refuse_unless(model, "break_ties", bool(model.break_ties), False)
    margins = builder.log_odds(x, weights, bias)
    votes = builder.add(OneVsOneVote, "votes", margins.stage, classes=len(model.classes_))
    return replace(margins, stage=votes)


@lowers("sklearn", "KNeighborsClassifier")
def neighbours(builder: Builder, x: Tensor, model: Any) -> Scores:
    refuse_unless(model, "metric", model.effective_metric_, "euclidean", "l2")
    refuse_unless(model, "weights", model.weights or "uniform", "uniform", "distance")
    refuse_unless(model, "outputs", len(model.classes_) if model.outputs_2d_ else 1, 1)
    k = int(model.n_neighbors)
    if k > MAX_NEIGHBOURS:
        raise InputError(f"n_neighbors={k} cannot be converted. Use at most {MAX_NEIGHBOURS}.")
    points = _as_array(model._fit_X)
    builder.require_reach(x, points)

    # With a power of two as the step, whole numbers stay exact, and their ties stay ties.
    finest = _Grid.finest(builder, x, points)
    step = 2.0 ** math.ceil(math.log2(finest.step))
    grid = replace(finest, centre=np.round(finest.centre / step) * step, step=step)
    inputs, placed_points = grid.place(builder, x, points)

    weighted = model.weights == "distance"
    largest_distance = len(x) * (2 * grid.limit) ** 2
    stage = builder.add(
        Nearest,
        "neighbours",
        inputs,
        points=placed_points,
        labels=model._y.astype(np.int64),
        classes=len(model.classes_),
        k=k,
        weighted=weighted,
        boost=62 - largest_distance.bit_length(),
    )
    return Scores(stage, "share", ALL_VOTES if weighted else k)

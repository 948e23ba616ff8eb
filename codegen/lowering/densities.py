"""Classifiers that give each class a density: QDA and naive Bayes."""

import math
from typing import Any

import numpy as np

from crankwise.codegen.fixed import Floats, nearest
from crankwise.codegen.lowering.builder import LIMIT, SUM_LIMIT, Builder, centre_and_reach
from crankwise.codegen.lowering.registry import lowers
from crankwise.codegen.lowering.tensor import Scores, Tensor
from crankwise.codegen.stages.distances import Quadratic
from crankwise.codegen.stages.lookup import Lookup

HEADROOM = 256.0  # times the largest typical distance to the likeliest class
LEAST_DISTANCE = 4.0  # standard deviations that are allowed for, however near the typical rows lie
COARSEST_STEP = 2e-3  # standard deviations; coarser steps would show in the confidence
DEVIATION_LIMIT = 2**30  # steps
ODDS_FRACTION = 20  # 2**20 steps of a score double the odds
KNOT_SHIFT = 14  # a tabled density's knots are 2**14 steps apart
LEAST_PRIOR = 1e-300  # so that an empty class has a logarithm


class _GaussianScales:
    """For classes whose log-density is minus half a sum of squared deviations, plus a constant."""

    def __init__(self, deviations: Floats, class_count: int) -> None:
        """`deviations` are typical ones, in standard deviations, shaped (row, class * feature)."""
        by_class = deviations.reshape(len(deviations), class_count, -1)
        to_nearest_class = np.linalg.norm(by_class, axis=2).min(axis=1)
        finest = max(to_nearest_class.max(), LEAST_DISTANCE) * HEADROOM / LIMIT[32]
        # A feature that hardly varies within a class puts ordinary inputs very far from it.
        covering = 4 * np.abs(deviations).max() / DEVIATION_LIMIT
        finest = max(finest, min(covering, COARSEST_STEP))

        # Each square drops these bits, so that their sum fits.
        self.dropped_bits = by_class.shape[2].bit_length()
        # 2**fraction squared steps halve the odds.
        fraction = math.floor(math.log2(2 * math.log(2) / finest**2))
        self.fraction = max(self.dropped_bits, fraction)
        self.step = math.sqrt(2 * math.log(2) / 2**self.fraction)

    def scores(self, builder: Builder, deviations: Tensor, constants: Floats) -> Scores:
        fraction = self.fraction - self.dropped_bits
        handicaps = (constants.max() - constants) / math.log(2) * 2**fraction
        shift = max(0, fraction - ODDS_FRACTION)
        stage = builder.add(
            Quadratic,
            "densities",
            deviations.stage,
            bias=nearest(np.minimum(handicaps, SUM_LIMIT)),
            drop=self.dropped_bits,
            shift=shift,
        )
        return Scores(stage, "softmax", 2 ** (fraction - shift))


def _once_for_each_class(x: Tensor, class_count: int) -> Tensor:
    return x.select(np.tile(np.arange(len(x)), class_count))


@lowers("sklearn", "QuadraticDiscriminantAnalysis")
def quadratic(builder: Builder, x: Tensor, model: Any) -> Scores:
    builder.require_reach(x, model.means_)
    builder.narrow_sums = False  # squaring would magnify what they lose
    whitenings = []
    biases = []
    constants = np.log(np.maximum(model.priors_, LEAST_PRIOR))
    for number, mean in enumerate(model.means_):
        variances = model.scalings_[number]
        whitening = (model.rotations_[number] / np.sqrt(variances)).T
        # A class with fewer rows than features has fewer axes.
        whitening = np.pad(whitening, ((0, len(x) - len(whitening)), (0, 0)))
        whitenings.append(whitening)
        biases.append(-whitening @ mean)
        constants[number] -= np.log(variances).sum() / 2

    weights = np.vstack(whitenings)
    bias = np.concatenate(biases)
    scales = _GaussianScales(x.typical @ weights.T + bias, len(whitenings))
    limits = (-DEVIATION_LIMIT, DEVIATION_LIMIT)
    x = x.spanning(model.means_)
    deviations = builder.affine(x, weights, bias, scales.step, limits, stem="deviations")
    return scales.scores(builder, deviations, constants)


@lowers("sklearn", "GaussianNB")
def gaussian_bayes(builder: Builder, x: Tensor, model: Any) -> Scores:
    means = model.theta_.astype(np.float64)
    variances = model.var_.astype(np.float64)
    builder.require_reach(x, means)

    centred = _once_for_each_class(x, len(means)).scaled(1.0, -means.ravel())
    standardised = centred.scaled(variances.ravel() ** -0.5)
    scales = _GaussianScales(standardised.typical, len(means))
    deviations = builder.rescale(standardised, 0.0, scales.step, DEVIATION_LIMIT, "deviations")

    log_priors = np.log(np.maximum(model.class_prior_, LEAST_PRIOR))
    return scales.scores(builder, deviations, log_priors - np.log(variances).sum(axis=1) / 2)


@lowers("crankwise", "KernelNaiveBayes")
def kernel_bayes(builder: Builder, x: Tensor, model: Any) -> Scores:
    """A table of the log-density for each class and feature, and then each class's sum."""
    class_count, _, knot_count = model.log_densities_.shape
    middles = (model.low_ + model.high_) / 2
    builder.require_reach(x, middles)

    span = (knot_count - 1) << KNOT_SHIFT
    steps = (model.high_ - model.low_).ravel() / span
    repeated = _once_for_each_class(x, class_count)
    places = builder.rescale(repeated, middles.ravel(), steps, span, "places")

    densities = model.log_densities_.reshape(-1, knot_count)
    centres, _ = centre_and_reach(densities.T)
    step = max(np.ptp(densities, axis=1).max() / 2, 1e-6) / builder.limit
    tables = nearest((densities - centres[:, None]) / step)
    stage = builder.add(
        Lookup, "densities", places.stage, tables=tables, first=-span // 2, shift=KNOT_SHIFT
    )

    typical_terms = model.log_terms(x.typical).reshape(len(x.typical), -1)
    terms = builder.tensor(stage, step, centres, typical_terms)
    sums_by_class = np.repeat(np.eye(class_count), len(x), axis=1)
    return builder.log_odds(terms, sums_by_class, np.log(model.class_prior_))

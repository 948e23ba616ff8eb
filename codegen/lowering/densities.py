"""Classifiers that give each class a density: QDA and naive Bayes."""

import math
from typing import Any

import numpy as np

from crankwise.codegen.fixed import Floats, nearest
from crankwise.codegen.lowering.builder import LIMIT, Builder, Scores, Tensor
from crankwise.codegen.lowering.registry import lowers
from crankwise.codegen.stages.distances import Quadratic
from crankwise.codegen.stages.lookup import Lookup

HEADROOM = 256.0  # times the largest typical distance to the likeliest class
COARSEST = 2e-3  # deviations a step
ODDS_FRACTION = 20
KNOT_SHIFT = 14


class _Gaussians:
    """Scales for classes whose log-density is minus half a sum of squared deviations, plus a constant."""

    def __init__(self, deviations: Floats, classes: int) -> None:
        nearest_class = (
            (deviations**2).reshape(len(deviations), classes, -1).sum(axis=2).min(axis=1)
        )
        self.limit, self.drop = 2**30, (deviations.shape[1] // classes).bit_length()
        finest = math.sqrt(max(nearest_class.max(), 16.0)) * HEADROOM / LIMIT[32]
        # A feature that hardly varies within a class puts ordinary inputs thousands of deviations away.
        finest = max(finest, min(4 * np.abs(deviations).max() / self.limit, COARSEST))
        # 2**fraction squared steps halve the odds.
        self.fraction = max(self.drop, math.floor(math.log2(2 * math.log(2) / finest**2)))
        self.step = math.sqrt(2 * math.log(2) / 2**self.fraction)

    def scores(self, builder: Builder, deviations: Tensor, constants: Floats) -> Scores:
        fraction = self.fraction - self.drop
        bias = nearest(
            np.minimum((constants.max() - constants) / math.log(2) * 2**fraction, 2.0**61)
        )
        shift = max(0, fraction - ODDS_FRACTION)
        stage = builder.add(
            Quadratic, "densities", deviations.stage, bias=bias, drop=self.drop, shift=shift
        )
        return Scores(stage, "softmax", 2 ** (fraction - shift))


@lowers("sklearn", "QuadraticDiscriminantAnalysis")
def quadratic(builder: Builder, x: Tensor, model: Any) -> Scores:
    blocks = [
        (rotation / np.sqrt(s)).T
        for rotation, s in zip(model.rotations_, model.scalings_, strict=True)
    ]
    blocks = [np.pad(block, ((0, len(x) - len(block)), (0, 0))) for block in blocks]
    weights, bias = (
        np.vstack(blocks),
        -np.concatenate([b @ m for b, m in zip(blocks, model.means_, strict=True)]),
    )
    scales = _Gaussians(x.typical @ weights.T + bias, len(blocks))
    deviations = builder.affine(
        x, weights, bias, scales.step, (-scales.limit, scales.limit), stem="deviations"
    )
    constants = np.log(np.maximum(model.priors_, 1e-300)) - np.array(
        [np.log(s).sum() / 2 for s in model.scalings_]
    )
    return scales.scores(builder, deviations, constants)


@lowers("sklearn", "GaussianNB")
def gaussian_bayes(builder: Builder, x: Tensor, model: Any) -> Scores:
    means, variances = model.theta_.astype(np.float64), model.var_.astype(np.float64)
    each = (
        x.select(np.tile(np.arange(len(x)), len(means)))
        .scaled(1.0, -means.ravel())
        .scaled(variances.ravel() ** -0.5)
    )
    scales = _Gaussians(each.typical, len(means))
    deviations = builder.rescale(each, 0.0, scales.step, scales.limit, "deviations")
    constants = np.log(np.maximum(model.class_prior_, 1e-300)) - np.log(variances).sum(axis=1) / 2
    return scales.scores(builder, deviations, constants)


@lowers("crankwise", "KernelNaiveBayes")
def kernel_bayes(builder: Builder, x: Tensor, model: Any) -> Scores:
    classes, _, knots = model.log_densities_.shape
    each, half = x.select(np.tile(np.arange(len(x)), classes)), knots - 1 << KNOT_SHIFT - 1
    low, high = model.low_.ravel(), model.high_.ravel()
    placed = builder.rescale(each, (low + high) / 2, (high - low) / (2 * half), 2 * half, "places")
    densities = model.log_densities_.reshape(-1, knots)
    centre, reach = (
        (densities.max(axis=1) + densities.min(axis=1)) / 2,
        np.ptp(densities, axis=1).max() / 2,
    )
    step = max(reach, 1e-6) / builder.limit
    tables = nearest((densities - centre[:, None]) / step)
    stage = builder.add(
        Lookup, "densities", placed.stage, tables=tables, first=-half, shift=KNOT_SHIFT
    )
    terms = builder.tensor(
        stage, step, centre, model.log_terms(x.typical).reshape(len(x.typical), -1)
    )
    return builder.log_odds(
        terms, np.repeat(np.eye(classes), len(x), axis=1), np.log(model.class_prior_)
    )

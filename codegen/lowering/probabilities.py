"""The confidence of classifiers whose probabilities are not the softmax of their scores."""

import math
from dataclasses import replace

import numpy as np
from scipy.special import expit

from crankwise.codegen.fixed import INT16_MAX, INT32_MAX, Floats, nearest
from crankwise.codegen.lowering.builder import SCORE_LIMIT, Builder
from crankwise.codegen.lowering.tensor import Scores, Tensor
from crankwise.codegen.stages.lookup import Lookup
from crankwise.codegen.stages.mix import Mix

REACH_DOUBLINGS = 16  # of the odds; past this the logistic function is level to 15 bits
KNOTS_A_DOUBLING = 4  # straight lines between them stay within 0.0004 of it
WHOLE_SHARE = 2**24  # steps; finer than the 16-bit activations that a share is made of


def as_shares(builder: Builder, x: Tensor, weights: Floats, bias: Floats) -> Scores:
    """A last linear layer whose outputs are probabilities already."""
    limits = (-SCORE_LIMIT, SCORE_LIMIT)
    shares = builder.affine(x, weights, bias, 1 / WHOLE_SHARE, limits, stem="scores")
    return Scores(shares.stage, "share", WHOLE_SHARE)


def _knot_places(scores: Scores) -> tuple[Floats, dict[str, int]]:
    """The log-odds at each knot of a table over the scores, and where a `Lookup` finds them."""
    spacing = max(scores.unit // KNOTS_A_DOUBLING, 1)
    reach = min(REACH_DOUBLINGS * scores.unit, SCORE_LIMIT + 1)
    steps = np.arange(-reach, reach + 1, spacing)
    placement = {"first": -reach, "shift": spacing.bit_length() - 1}
    return steps * math.log(2) / scores.unit, placement


def logistic_of_each(builder: Builder, scores: Scores) -> Scores:
    """A class's probability is the logistic function of its own log-odds."""
    log_odds, placement = _knot_places(scores)
    table = nearest(expit(log_odds) * INT16_MAX)[None]
    stage = builder.add(Lookup, "probabilities", scores.stage, tables=table, **placement)
    return replace(scores, probabilities=Scores(stage, "share", INT16_MAX))


def normalised_logistic(builder: Builder, scores: Scores) -> Scores:
    """The same, but divided by the sum over all classes: the softmax of the logarithms.

    log(logistic(s)) = min(s, 0) - log(1 + exp(-|s|)), and only the last term needs a table.
    """
    log_odds, placement = _knot_places(scores)
    steps_a_unit = scores.unit / math.log(2)
    table = nearest(-np.log1p(np.exp(-np.abs(log_odds))) * steps_a_unit)[None]
    bends = builder.add(Lookup, "bends", scores.stage, tables=table, **placement)

    plain_sum = {"bias": np.zeros(1, dtype=np.int64), "shift": 0, "low": -INT32_MAX, "high": 0}
    tails = builder.add(Mix, "tails", scores.stage, factors=np.array([[1]]), **plain_sum)
    stage = builder.add(Mix, "logarithms", tails, bends, factors=np.array([[1], [1]]), **plain_sum)
    return replace(scores, probabilities=Scores(stage, "softmax", scores.unit))

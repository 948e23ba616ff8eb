"""How far the integer program leans to each class, and LIME on that for one record."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.linear_model import Ridge

from crankwise.codegen.fixed import Floats, Ints
from crankwise.codegen.ir import graph
from crankwise.codegen.program import Program
from crankwise.codegen.stages.verdict import Decide
from crankwise.trainer.assembly import CENTIDEG, LIMITS, NO_CA50

NEIGHBOURS, DRAWS, SWAPPED = 600, 4, 0.3
FAR = 1e3


def evidence(program: Program, inputs: Mapping[str, Any]) -> Floats:
    """For each record and class, a number that is higher the more the program leans to it, and above 0 for its own."""
    classes = len(program.classes)
    if (
        graph.SAMPLES in inputs
    ):  # the model leans some way even where the checks withhold its verdict
        inputs = graph.evaluate(
            program.front, inputs, [graph.FEATURES, graph.CYLINDER], program.calibration
        )
    if LIMITS in program.calibration:
        result, edges = (
            program.run(inputs),
            np.array([-np.inf, *program.calibration[LIMITS], np.inf]),
        )
        estimates, unburnt = (
            result["ca50_centideg"][:, None],
            result["ca50_centideg"][:, None] == NO_CA50,
        )
        inside = np.where(
            unburnt,
            -FAR,
            np.minimum(estimates - edges[:-1], edges[1:] - estimates) * CENTIDEG.scale,
        )
        return np.hstack(
            [inside, np.where(unburnt, result["confidence"][:, None], estimates / 100 - FAR)]
        )[:, :classes]
    deciders = [stage for stage in program.model if isinstance(stage, Decide)]
    scores = graph.evaluate(
        program.model, inputs, [s.inputs[0] for s in deciders], program.calibration
    )
    found = np.full((len(inputs[graph.CYLINDER]), classes), -(2.0**40))
    for stage in deciders:
        own = scores[stage.inputs[0]]
        # Each class against the best of the others.
        rivals = np.sort(own, axis=1)[:, [-1, -2]] if own.shape[1] > 1 else np.hstack([own, own])
        rows = (inputs[graph.CYLINDER][:, 0] == stage.only_for) | (stage.only_for is None)
        margins = own - np.where(own == rivals[:, :1], rivals[:, 1:], rivals[:, :1])
        found[np.ix_(rows, stage.classes)] = margins[rows]
    return found


@dataclass(frozen=True)
class Explanation:
    weights: Floats
    """For each part, how much it speaks for the verdict. Their magnitudes add up to 1."""
    fit: float
    """The surrogate's R², on neighbours that it was not fitted to."""


def lime(
    program: Program, record: dict[str, Any], key: str, others: Ints, parts: Ints, verdict: int
) -> Explanation:
    """`parts` numbers the part of each element of `record[key]`, or is -1. A neighbour takes some from `others`."""
    rng, count = np.random.default_rng(0), parts.max() + 1
    kept = rng.random((max(NEIGHBOURS, 6 * count), count + 1)) > SWAPPED
    kept[:, -1], leaning = True, np.zeros(len(kept))
    for some in np.array_split(np.arange(len(kept)), 1 + len(kept) // graph.BATCH):
        inputs = {name: np.repeat(row, len(some), axis=0) for name, row in record.items()}
        # Several donors for each neighbour, so that the fit measures the surrogate and not their scatter.
        for donors in rng.integers(len(others), size=(DRAWS, len(some))):
            inputs[key] = np.where(kept[some][:, parts], record[key], others[donors])
            found = evidence(program, inputs)[:, verdict]
            leaning[some] += np.clip(found, -30, 30) if LIMITS in program.calibration else found
    kept, fitted = kept[:, :-1], np.arange(len(kept)) % 5 > 0
    nearness = np.exp(-((1 - kept.mean(axis=1)) ** 2) / (2 * SWAPPED**2))
    surrogate = Ridge().fit(kept[fitted], leaning[fitted], nearness[fitted])
    fit = (
        surrogate.score(kept[~fitted], leaning[~fitted], nearness[~fitted])
        if np.ptp(leaning)
        else 0.0
    )
    return Explanation(surrogate.coef_ / max(np.abs(surrogate.coef_).sum(), 1e-300), float(fit))

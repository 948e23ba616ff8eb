"""How far the integer program leans to each class, and LIME on that for one record."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.linear_model import Ridge

from crankwise.codegen.fixed import Floats, Ints
from crankwise.codegen.ir import graph
from crankwise.codegen.ir.graph import CYLINDER, FEATURES
from crankwise.codegen.ir.names import CLASS_INDEX
from crankwise.codegen.program import Program
from crankwise.codegen.stages.verdict import ClassFromLimits, Decide, Overrule
from crankwise.trainer.config.labels import MISFIRE

NEIGHBOURS = 600  # of the explained record
NEIGHBOURS_A_PART = 6  # at least
DONORS_A_NEIGHBOUR = 4  # so that the fit measures the surrogate, and not the donors' scatter
SWAPPED_SHARE = 0.3  # of the parts, in a neighbour
FAR = 1e3  # in an estimate's own unit: further from a class than any estimate can be
MOST_LEANING = 30  # in that unit; a misfire must not outweigh all else


def evidence(program: Program, inputs: Mapping[str, Any]) -> Floats:
    """How far the program leans to each class, shaped (record, class); above 0 for its verdict.

    The model leans some way even where the checks would withhold its verdict. A program without
    classes has a single column: its first estimate.
    """
    if FEATURES not in inputs:
        inputs = graph.evaluate(program.front, inputs, [FEATURES, CYLINDER], program.calibration)
    if not program.classes:
        value = program.estimates[0].value
        estimates = value.physical(program.run(inputs)[value.field])
        return np.nan_to_num(estimates)[:, None]
    if _has_limits(program):
        return _distances_to_limits(program, inputs)
    return _score_margins(program, inputs)


def _has_limits(program: Program) -> bool:
    return any(isinstance(stage, ClassFromLimits) for stage in program.model)


def _distances_to_limits(program: Program, inputs: Mapping[str, Any]) -> Floats:
    """How deep within each class the estimates lie. A misfire overrules them, and comes last."""
    result = program.run(inputs)
    # Every cylinder's model has the same limits.
    graded = [stage for stage in program.model if isinstance(stage, ClassFromLimits)]
    graded = [stage for stage in graded if stage.only_for == graded[0].only_for]
    overrules = {stage.inputs[0]: stage for stage in program.model if isinstance(stage, Overrule)}

    depths = np.full((len(result[CLASS_INDEX]), len(program.classes)), -FAR)
    depths[:, 0] = FAR
    for stage in graded:
        within = _depths_in_stretches(program, stage, result)
        overrule = overrules.get(stage.name)
        if overrule:
            past_limit = within[:, overrule.when]
            depths = np.minimum(depths, -past_limit[:, None])
            depths[:, overrule.class_index] = past_limit
        else:
            depths[:, : within.shape[1]] = within

    if program.classes[-1] == MISFIRE:
        is_misfire = result[CLASS_INDEX] == len(program.classes) - 1
        depths[is_misfire] = -FAR
        # The later the burn, the nearer it is to a misfire.
        lateness = np.nan_to_num(_estimates(program, graded[0], result))
        depths[:, -1] = np.where(is_misfire, result["confidence"], lateness - FAR)
    return depths


def _estimates(program: Program, stage: ClassFromLimits, result: Mapping[str, Ints]) -> Floats:
    """Of the quantity that the stage grades, in its own unit."""
    values = [estimate.value for estimate in program.estimates]
    value = next(each for each in values if stage.inputs[1].startswith(f"{each.bus_name}_limit"))
    return value.physical(result[value.field])


def _depths_in_stretches(
    program: Program, stage: ClassFromLimits, result: Mapping[str, Ints]
) -> Floats:
    """Shaped (record, stretch), and above 0 for the stretch in which the estimate lies."""
    limits = stage.inputs[1]
    meaning = next(each.meaning for each in program.parameters if each.name == limits)
    edges = np.array([-np.inf, *meaning.physical(np.array(program.calibration[limits])), np.inf])
    estimates = _estimates(program, stage, result)[:, None]
    return np.nan_to_num(np.minimum(estimates - edges[:-1], edges[1:] - estimates), nan=-FAR)


def _score_margins(program: Program, inputs: Mapping[str, Any]) -> Floats:
    """Each class's score less the best of the others'."""
    deciders = [stage for stage in program.model if isinstance(stage, Decide)]
    wanted = [stage.inputs[0] for stage in deciders]
    all_scores = graph.evaluate(program.model, inputs, wanted, program.calibration)
    cylinders = inputs[CYLINDER][:, 0]
    margins = np.full((len(cylinders), len(program.classes)), -(2.0**40))
    for stage in deciders:
        scores = all_scores[stage.inputs[0]]
        ranked = np.sort(scores, axis=1)
        best = ranked[:, -1:]
        runner_up = ranked[:, -2:][:, :1]
        best_other = np.where(scores == best, runner_up, best)
        rows = (cylinders == stage.only_for) | (stage.only_for is None)
        margins[np.ix_(rows, stage.classes)] = (scores - best_other)[rows]
    return margins


@dataclass(frozen=True)
class Explanation:
    weights: Floats
    """For each part, how much it speaks for the verdict. Their magnitudes add up to 1."""
    fit: float
    """The surrogate's R², on neighbours that it was not fitted to."""


def lime(
    program: Program, record: dict[str, Any], key: str, others: Ints, parts: Ints, verdict: int
) -> Explanation:
    """Fit a linear surrogate to how the program leans when parts of one record are swapped.

    `record[key]` is shaped (1, element), and `others` (donor, element). `parts` numbers the part
    of each element, or is -1 for one that always stays.
    """
    rng = np.random.default_rng(0)
    part_count = parts.max() + 1
    count = max(NEIGHBOURS, NEIGHBOURS_A_PART * part_count)
    # The extra last column is the part -1.
    is_kept = rng.random((count, part_count + 1)) > SWAPPED_SHARE
    is_kept[:, -1] = True

    leaning = np.zeros(count)
    for batch in np.array_split(np.arange(count), 1 + count // graph.BATCH):
        inputs = {name: np.repeat(row, len(batch), axis=0) for name, row in record.items()}
        for donors in rng.integers(len(others), size=(DONORS_A_NEIGHBOUR, len(batch))):
            inputs[key] = np.where(is_kept[batch][:, parts], record[key], others[donors])
            towards_verdict = evidence(program, inputs)[:, verdict]
            if _has_limits(program):
                towards_verdict = np.clip(towards_verdict, -MOST_LEANING, MOST_LEANING)
            leaning[batch] += towards_verdict

    is_kept = is_kept[:, :-1]
    swapped_shares = 1 - is_kept.mean(axis=1)
    nearness = np.exp(-(swapped_shares**2) / (2 * SWAPPED_SHARE**2))
    is_tested = np.arange(count) % 5 == 0
    surrogate = Ridge().fit(is_kept[~is_tested], leaning[~is_tested], nearness[~is_tested])
    fit = 0.0
    if np.ptp(leaning):
        fit = surrogate.score(is_kept[is_tested], leaning[is_tested], nearness[is_tested])
    weights = surrogate.coef_ / max(np.abs(surrogate.coef_).sum(), 1e-300)
    return Explanation(weights, float(fit))

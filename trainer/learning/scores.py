"""How well answers match labels. A cycle with no decision counts as a miss."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.special import betaincinv

from crankwise.codegen.fixed import Floats, Ints
from crankwise.trainer.learning.examples import Examples
from crankwise.trainer.learning.task import CLASS, Answers

RESAMPLES = 1000  # of whole runs, for an interval
FEWEST_RUNS = 3  # that give an interval
INTERVAL_PERCENTILES = (2.5, 97.5)
DECIDED = "is decided"  # among answers: whether the firmware gave the cycle a verdict at all

Costs = Sequence[Sequence[float]]
"""A row for each true class, with the cost of each verdict. If empty, every miss costs 1."""


def deviation_of(quantity: str) -> str:
    """The name, among answers, of a quantity's standard deviation."""
    return f"{quantity}_sd"


def confusion(truth: Ints, verdicts: Ints, class_count: int) -> Ints:
    """A row for each true class, a column for each verdict, and a last one for no decision."""
    matrix = np.zeros((class_count, class_count + 1), dtype=np.int64)
    np.add.at(matrix, (truth, np.where(verdicts < 0, class_count, verdicts)), 1)
    return matrix


def figures(
    truth: Examples,
    answers: Answers,
    class_count: int,
    costs: Costs,
    means: Mapping[str, float] | None = None,
) -> dict[str, Any]:
    """The scores that cross-validation needs. Those by class are lists.

    `rms_of_mean` is the error of always answering a quantity's mean: the one in `means`, or else
    that of these very cycles.
    """
    scores: dict[str, Any] = {}
    if class_count:
        matrix = confusion(truth.classes, answers[CLASS], class_count)
        prices = np.array(costs) if costs else 1 - np.eye(class_count)
        # No decision costs as much as the worst miss.
        prices = np.column_stack([prices, prices.max(axis=1)])
        scores |= {key: _none_for_nan(rate) for key, rate in _rates(matrix).items()}
        scores["total_cost"] = float((matrix * prices).sum())

    scores["rms"] = {}
    scores["rms_of_mean"] = {}
    for name, values in truth.quantities.items():
        known = values[np.isfinite(values)]
        mean = (means or {}).get(name, known.mean() if len(known) else np.nan)
        scores["rms"][name] = _rms(answers[name] - values)
        scores["rms_of_mean"][name] = _rms(values - mean)
    scores["ca50_rms_deg"] = scores["rms"].get("ca50")
    return scores


def scores(
    truth: Examples,
    answers: Answers,
    classes: Sequence[str],
    costs: Costs,
    means: Mapping[str, float] | None = None,
) -> dict[str, Any]:
    """The scores in `summary.json`. None marks a figure that has no meaning here."""
    summary: dict[str, Any] = {"cycles": len(truth)}
    for key, value in figures(truth, answers, len(classes), costs, means).items():
        summary[key] = dict(zip(classes, value, strict=True)) if isinstance(value, list) else value
    is_decided = answers[DECIDED] if DECIDED in answers else answers[CLASS] >= 0
    summary["no_decision"] = float(np.mean(~is_decided))
    if classes:
        matrix = confusion(truth.classes, answers[CLASS], len(classes))
        summary["support"] = dict(zip(classes, matrix.sum(axis=1).tolist(), strict=True))
        summary["confusion"] = matrix[:, :-1].tolist()
    summary["rms_of_run_mean"] = {
        name: _rms(_about_run_means(values, truth)) for name, values in truth.quantities.items()
    }
    summary["coverage"] = {
        name: _coverage(answers[name] - values, answers[deviation_of(name)])
        for name, values in truth.quantities.items()
        if deviation_of(name) in answers
    }
    summary["intervals"] = _intervals(truth, answers, classes)
    return summary


def constant_macro_f1(support: Mapping[str, int]) -> float:
    """The macro F1 of always naming the commonest class, given each class's number of cycles."""
    counts = [count for count in support.values() if count]
    share = max(counts) / sum(counts)
    return 2 * share / (1 + share) / len(counts)


def _rates(matrix: np.ndarray) -> dict[str, Floats]:
    """For one confusion matrix or a stack of them. NaN where a rate has no meaning."""
    right = np.diagonal(matrix, axis1=-2, axis2=-1)
    actual = matrix.sum(axis=-1)
    called = matrix.sum(axis=-2)[..., :-1]
    is_present = actual > 0
    with np.errstate(invalid="ignore"):
        f1 = 2 * right / (actual + called)
        return {
            "accuracy": right.sum(axis=-1) / actual.sum(axis=-1),
            "macro_f1": np.where(is_present, f1, 0).sum(axis=-1) / is_present.sum(axis=-1),
            "f1": f1,
            "precision": right / called,
            "recall": right / actual,
        }


def _none_for_nan(values: Any) -> Any:
    return np.where(np.isnan(values), np.array(None), values).tolist()


def _rms(errors: Floats) -> float | None:
    known = errors[np.isfinite(errors)]
    return float(np.sqrt(np.mean(known**2))) if len(known) else None


def _about_run_means(values: Floats, truth: Examples) -> Floats:
    """The errors of knowing each run's mean for each cylinder, and nothing of the single cycle."""
    is_known = np.isfinite(values)
    keys = np.column_stack([truth.runs, truth.cylinders])[is_known]
    _, groups = np.unique(keys, axis=0, return_inverse=True)
    means = np.bincount(groups, values[is_known]) / np.bincount(groups)
    return values[is_known] - means[groups]


def _coverage(errors: Floats, deviations: Floats) -> float | None:
    """The share of the errors that lie within two stated standard deviations."""
    is_known = np.isfinite(errors)
    if not is_known.any():
        return None
    return float(np.mean(np.abs(errors[is_known]) <= 2 * deviations[is_known]))


def _interval(resampled: Floats) -> list[float] | None:
    if not np.isfinite(resampled).any():
        return None
    return np.nanpercentile(resampled, INTERVAL_PERCENTILES).tolist()


def _intervals(truth: Examples, answers: Answers, classes: Sequence[str]) -> dict[str, Any] | None:
    """95 % intervals from resampling whole runs, since one run's cycles are not independent."""
    _, runs = np.unique(truth.runs, return_inverse=True)
    run_count = runs.max() + 1
    if run_count < FEWEST_RUNS:
        return None
    # How often each resample holds each run.
    draws = np.random.default_rng(0).multinomial(run_count, [1 / run_count] * run_count, RESAMPLES)

    rms = {}
    for name, values in truth.quantities.items():
        errors = answers[name] - values
        squares = draws @ np.bincount(runs, np.nan_to_num(errors) ** 2)
        counts = draws @ np.bincount(runs, np.isfinite(errors))
        rms[name] = _interval(np.sqrt(squares / np.where(counts > 0, counts, np.nan)))
    intervals: dict[str, Any] = {"rms": rms, "ca50_rms_deg": rms.get("ca50")}
    if classes:
        intervals |= _class_intervals(truth.classes, answers[CLASS], classes, runs, draws)
    return intervals


def _binomial_interval(right: int, count: int) -> tuple[float, float]:
    """Clopper and Pearson's interval for the share of right answers."""
    lower_tail, upper_tail = np.divide(INTERVAL_PERCENTILES, 100)
    wrong = count - right
    low = betaincinv(right, wrong + 1, lower_tail) if right else 0.0
    high = betaincinv(right + 1, wrong, upper_tail) if wrong else 1.0
    return low, high


def _class_intervals(
    truth: Ints, verdicts: Ints, classes: Sequence[str], runs: Ints, draws: Ints
) -> dict[str, Any]:
    matrices = [
        confusion(truth[runs == run], verdicts[runs == run], len(classes))
        for run in range(draws.shape[1])
    ]
    rates = _rates(np.tensordot(draws, np.array(matrices), 1))

    # Runs that all score alike would otherwise give an interval of no width.
    exact_low, exact_high = _binomial_interval(int((truth == verdicts).sum()), len(truth))
    low, high = np.percentile(rates["accuracy"], INTERVAL_PERCENTILES)

    # A class that lies in a run or two would get an interval that is narrow for want of evidence.
    run_counts = [len(set(runs[truth == index])) for index in range(len(classes))]
    f1 = {
        name: _interval(rates["f1"][:, index]) if run_counts[index] >= FEWEST_RUNS else None
        for index, name in enumerate(classes)
    }
    every_class_has_runs = all(count >= FEWEST_RUNS for count in run_counts if count)
    return {
        "accuracy": [float(min(low, exact_low)), float(max(high, exact_high))],
        "macro_f1": _interval(rates["macro_f1"]) if every_class_has_runs else None,
        "f1": f1,
    }

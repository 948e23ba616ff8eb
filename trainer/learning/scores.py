"""How well verdicts match labels. A cycle with no decision counts as a miss."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.stats import binomtest

from crankwise.codegen.fixed import Floats, Ints

RESAMPLES = 1000
FEWEST_RUNS = 3


def confusion(truth: Ints, verdicts: Ints, classes: int) -> Ints:
    """A row for each true class, a column for each verdict, and a last one for no decision."""
    cells = truth * (classes + 1) + np.where(verdicts < 0, classes, verdicts)
    return np.bincount(cells, minlength=classes * (classes + 1)).reshape(classes, -1)


def _rates(matrix: np.ndarray) -> dict[str, Floats]:
    """For one confusion matrix or a stack of them. NaN where a rate has no meaning."""
    right, actual, called = (
        np.diagonal(matrix, 0, -2, -1),
        matrix.sum(axis=-1),
        matrix.sum(axis=-2)[..., :-1],
    )
    with np.errstate(invalid="ignore"):
        f1 = 2 * right / (actual + called)
        macro_f1 = np.where(actual > 0, f1, 0).sum(axis=-1) / (actual > 0).sum(axis=-1)
        accuracy = right.sum(axis=-1) / actual.sum(axis=-1)
        return {
            "accuracy": accuracy,
            "macro_f1": macro_f1,
            "f1": f1,
            "precision": right / called,
            "recall": right / actual,
        }


def _plain(values: Any) -> Any:
    return np.where(np.isnan(values), np.array(None), values).tolist()


def figures(
    truth: Ints, verdicts: Ints, classes: int, costs: Sequence[Sequence[float]], errors: Floats
) -> dict[str, Any]:
    """Those by class are lists. Without `costs` every miss costs 1; no decision costs as much as the worst miss."""
    matrix, known = confusion(truth, verdicts, classes), errors[~np.isnan(errors)]
    prices = np.array(costs) if costs else 1 - np.eye(classes)
    return {key: _plain(rate) for key, rate in _rates(matrix).items()} | {
        "total_cost": float((matrix * np.column_stack([prices, prices.max(axis=1)])).sum()),
        "ca50_rms_deg": float(np.sqrt(np.mean(known**2))) if len(known) else None,
    }


def intervals(
    truth: Ints, verdicts: Ints, classes: list[str], runs: Ints, errors: Floats
) -> dict[str, Any] | None:
    """95 % intervals from resampling whole runs, since the cycles of one run are no independent evidence."""
    distinct = np.unique(runs)
    if len(distinct) < FEWEST_RUNS:
        return None
    draws = np.random.default_rng(0).multinomial(
        len(distinct), np.ones(len(distinct)) / len(distinct), RESAMPLES
    )
    matrices = np.array(
        [confusion(truth[runs == run], verdicts[runs == run], len(classes)) for run in distinct]
    )
    rates = _rates(np.tensordot(draws, matrices, 1))
    sums = draws @ [
        (np.nansum(errors[runs == run] ** 2), np.isfinite(errors[runs == run]).sum())
        for run in distinct
    ]

    def interval(values: Floats) -> list[float] | None:
        return np.nanpercentile(values, [2.5, 97.5]).tolist() if np.isfinite(values).any() else None

    # Runs that all score alike would otherwise give an interval of no width.
    exact = binomtest(int((truth == verdicts).sum()), len(truth)).proportion_ci()
    low, high = np.percentile(rates["accuracy"], [2.5, 97.5])
    # A class that lies in a run or two would get an interval that is narrow for want of evidence.
    holding = [len(set(runs[truth == n])) for n in range(len(classes))]
    return {
        "accuracy": [float(min(low, exact.low)), float(max(high, exact.high))],
        "macro_f1": interval(rates["macro_f1"])
        if min(filter(None, holding)) >= FEWEST_RUNS
        else None,
        "f1": {
            name: interval(rates["f1"][:, n]) if holding[n] >= FEWEST_RUNS else None
            for n, name in enumerate(classes)
        },
        "ca50_rms_deg": interval(
            np.sqrt(sums[:, 0] / np.where(sums[:, 1] > 0, sums[:, 1], np.nan))
        ),
    }


def scores(
    truth: Ints,
    verdicts: Ints,
    classes: list[str],
    runs: Ints,
    costs: Sequence[Sequence[float]],
    errors: Floats,
) -> dict[str, Any]:
    """Figures by class name are None where they have no meaning, such as the recall of a class that is absent."""
    matrix, found = (
        confusion(truth, verdicts, len(classes)),
        figures(truth, verdicts, len(classes), costs, errors),
    )
    return {
        "cycles": len(truth),
        **{
            key: dict(zip(classes, value, strict=True)) if isinstance(value, list) else value
            for key, value in found.items()
        },
        "no_decision": float(np.mean(verdicts < 0)),
        "support": dict(zip(classes, matrix.sum(axis=1).tolist(), strict=True)),
        "confusion": matrix[:, :-1].tolist(),
        "intervals": intervals(truth, verdicts, classes, runs, errors),
    }

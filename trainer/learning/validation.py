"""Cross-validation in folds of whole runs, scored on the pooled predictions."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from joblib import Parallel, delayed

from crankwise.codegen.fixed import Floats, Ints
from crankwise.trainer.config import SettingError
from crankwise.trainer.learning.examples import Examples
from crankwise.trainer.learning.fitting import Task, fit, prepare
from crankwise.trainer.learning.kinds import estimates_ca50
from crankwise.trainer.learning.scores import figures


def foldable_runs(runs: Ints, classes: Ints, folds: int) -> Ints:
    """The runs, or contiguous blocks of them where there are too few, or a class lies in only one."""
    lone = (
        any(len(set(runs[classes == c])) == 1 for c in np.unique(classes))
        and len(set(runs)) < 2 * folds
    )
    if len(set(runs)) >= 3 and not lone:
        return runs
    _, runs, lengths = np.unique(runs, return_inverse=True, return_counts=True)
    places = np.argsort(np.argsort(runs, kind="stable")) - (np.cumsum(lengths) - lengths)[runs]
    return runs * folds + places * folds // lengths[runs]


def fold_numbers(examples: Examples, folds: int, seed: int) -> Ints:
    """Runs are dealt out in order of their rarest class, so that every fold gets its share of each."""
    _, runs = np.unique(examples.runs, return_inverse=True)
    counts = np.zeros((runs.max() + 1, examples.classes.max() + 1))
    np.add.at(counts, (runs[examples.real], examples.classes[examples.real]), 1)
    shares = counts / np.maximum(counts.sum(axis=0), 1)
    order = np.lexsort((np.random.default_rng(seed).random(len(counts)), shares.argmax(axis=1)))
    return (np.argsort(order) % min(folds, len(counts)))[runs]


def by_cylinder(task: Task, examples: Examples) -> Iterator[tuple[int | None, np.ndarray]]:
    """Each cylinder that gets a model of its own and its rows, or None and all rows."""
    own = {
        int(cylinder): examples.cylinders == cylinder for cylinder in np.unique(examples.cylinders)
    }
    # A classifier of a cylinder that was only ever healthy would call everything healthy.
    learnable = estimates_ca50(task.config) or all(
        len(set(examples.classes[rows])) > 1 for rows in own.values()
    )
    if task.config.model.per_cylinder and len(task.config.firing_deg) > 1 and learnable:
        yield from own.items()
    else:
        yield None, np.ones(len(examples), dtype=bool)


@dataclass(frozen=True)
class _Fold:
    train: Examples
    test: Examples


def _prepared(task: Task, train: Examples, test: Examples) -> list[_Fold]:
    prepared = prepare(task, train)
    parts = (
        (train[rows], test if c is None else test[test.cylinders == c])
        for c, rows in by_cylinder(task, train)
    )
    return [_Fold(prepared(own), prepared(unseen)) for own, unseen in parts if len(unseen)]


def _predicted(task: Task, fold: _Fold) -> tuple[Ints, Floats]:
    if len(set(fold.train.classes)) == 1:
        return np.full(len(fold.test), fold.train.classes[0]), np.full(len(fold.test), np.nan)
    return fit(task, fold.train).predict(fold.test.features)


class Validator:
    """Selection and transforms see each fold's training part only, and serve every model that is then tried."""

    def __init__(self, task: Task, examples: Examples, folds: int, jobs: int) -> None:
        self._parallel, numbers = (
            Parallel(n_jobs=jobs),
            fold_numbers(examples, folds, task.config.training.seed),
        )
        splits = [
            (examples[numbers != n], examples[(numbers == n) & examples.real])
            for n in np.unique(numbers)
        ]
        self._folds = [
            fold
            for own in self._parallel(delayed(_prepared)(task, *s) for s in splits)
            for fold in own
        ]

    def __call__(self, task: Task) -> dict[str, Any]:
        found = self._parallel(delayed(_predicted)(task, fold) for fold in self._folds)
        verdicts, estimates = map(np.concatenate, zip(*found, strict=True))
        truth, ca50 = (
            np.concatenate([getattr(fold.test, key) for fold in self._folds])
            for key in ("classes", "ca50")
        )
        return figures(truth, verdicts, task.classes, task.config.training.costs, estimates - ca50)


def merit(task: Task, found: dict[str, Any], objective: str | None = None) -> float:
    """Higher is better."""
    objective = objective or task.config.tuning.objective
    if objective == "ca50_rms" and found["ca50_rms_deg"] is None:
        raise SettingError(
            '[tuning] objective = "ca50_rms" needs a model that estimates CA50. Choose another.'
        )
    lower = {"cost": "total_cost", "ca50_rms": "ca50_rms_deg"}
    return float(-found[lower[objective]] if objective in lower else found[objective])

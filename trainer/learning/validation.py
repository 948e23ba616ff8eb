"""Cross-validation in folds of whole runs."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from joblib import Parallel, delayed

from crankwise.codegen.fixed import Ints
from crankwise.trainer.config import SettingError
from crankwise.trainer.learning.examples import NO_CLASS, Examples
from crankwise.trainer.learning.fitting import by_cylinder, fit, prepare
from crankwise.trainer.learning.scores import figures
from crankwise.trainer.learning.split import progress_in_run
from crankwise.trainer.learning.task import CLASS, Answers, Task

FEWEST_RUNS = 3


def foldable_runs(runs: Ints, classes: Ints, folds: int) -> Ints:
    """The runs, or blocks of them where they are too few or a class lies in only one."""
    run_count = len(set(runs))
    has_lone_class = any(len(set(runs[classes == index])) == 1 for index in np.unique(classes))
    if run_count >= FEWEST_RUNS and not (has_lone_class and run_count < 2 * folds):
        return runs
    _, numbers = np.unique(runs, return_inverse=True)
    return numbers * folds + (progress_in_run(runs) * folds).astype(np.int64)


def fold_numbers(examples: Examples, folds: int, seed: int) -> Ints:
    """Runs are dealt out in order of their rarest class, so that every fold gets some of each."""
    _, runs = np.unique(examples.runs, return_inverse=True)
    counts = np.zeros((runs.max() + 1, max(examples.classes.max(), 0) + 1))
    np.add.at(counts, (runs[examples.is_real], examples.classes[examples.is_real]), 1)
    rarest_class = (counts / np.maximum(counts.sum(axis=0), 1)).argmax(axis=1)
    shuffle = np.random.default_rng(seed).random(len(counts))
    order = np.lexsort((shuffle, rarest_class))
    return (np.argsort(order) % min(folds, len(counts)))[runs]


@dataclass(frozen=True)
class _Fold:
    """The prepared examples of one model in one fold."""

    train: Examples
    test: Examples
    test_rows: Ints


def _prepared_folds(
    task: Task, examples: Examples, is_held_out: np.ndarray, is_fitted: np.ndarray | bool
) -> list[_Fold]:
    train = examples[~is_held_out & is_fitted]
    preparation = prepare(task, train)
    folds = []
    for cylinder, rows in by_cylinder(task, train):
        is_tested = is_held_out
        if cylinder is not None:
            is_tested = is_held_out & (examples.cylinders == cylinder)
        if is_tested.any():
            test = preparation(examples[is_tested])
            folds.append(_Fold(preparation(train[rows]), test, np.flatnonzero(is_tested)))
    return folds


def _answered(task: Task, fold: _Fold) -> Answers:
    return fit(task, fold.train).answer(fold.test.features)


class Validator:
    """Selection and transforms see each fold's training part only, and serve every model tried.

    `folds` has the fold in which each example is held out; a negative one means never. Examples
    outside `is_fitted` are only answered.
    """

    def __init__(
        self,
        task: Task,
        examples: Examples,
        folds: Ints,
        jobs: int,
        is_fitted: np.ndarray | bool = True,
    ) -> None:
        self.examples = examples
        self._parallel = Parallel(n_jobs=jobs)
        prepared = self._parallel(
            delayed(_prepared_folds)(task, examples, folds == number, is_fitted)
            for number in np.unique(folds[folds >= 0])
        )
        self._folds = [fold for by_model in prepared for fold in by_model]

    def out_of_fold(self, task: Task) -> Answers:
        """For each example, the answer of the model that did not see it."""
        count = len(self.examples)
        answers: Answers = {CLASS: np.full(count, NO_CLASS)}
        answers |= {name: np.full(count, np.nan) for name in self.examples.quantities}
        parts = self._parallel(delayed(_answered)(task, fold) for fold in self._folds)
        for fold, part in zip(self._folds, parts, strict=True):
            for name in answers.keys() & part.keys():
                answers[name][fold.test_rows] = part[name]
        return answers

    def scores(self, task: Task) -> dict[str, Any]:
        return pooled_scores(task, self.examples, self.out_of_fold(task))


def pooled_scores(task: Task, examples: Examples, answers: Answers) -> dict[str, Any]:
    """On the real cycles of all folds together."""
    of_real = {name: values[examples.is_real] for name, values in answers.items()}
    return figures(examples.real, of_real, len(task.classes), task.training.costs)


def merit(scores: dict[str, Any], objective: str) -> float:
    """The tuning objective as a number for which higher is better."""
    if objective == "rms":
        # Each error counts against its quantity's own spread, so that units do not matter.
        shares = [
            error / scores["rms_of_mean"][name]
            for name, error in scores["rms"].items()
            if error is not None and scores["rms_of_mean"][name]
        ]
        value = -np.mean(shares) if shares else None
    elif objective == "ca50_rms":
        value = scores["ca50_rms_deg"] and -scores["ca50_rms_deg"]
    elif objective == "cost":
        value = -scores["total_cost"] if "total_cost" in scores else None
    else:
        value = scores.get(objective)
    if value is None:
        raise SettingError(
            f'[tuning] objective = "{objective}" needs a model that gives that figure: one that '
            "estimates CA50 for ca50_rms, any quantity for rms, or else classes. Choose another."
        )
    return float(value)

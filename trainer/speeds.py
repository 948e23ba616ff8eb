"""Which speeds training covers, and whether a model holds at speeds that it never saw."""

from itertools import pairwise
from typing import Any

import numpy as np

from crankwise.codegen.fixed import Floats, Ints
from crankwise.trainer.learning.examples import Examples
from crankwise.trainer.learning.task import Answers, Task
from crankwise.trainer.learning.validation import merit, pooled_scores
from crankwise.trainer.study import Study

SAME_SPEED = 1.01  # a dynamometer holds its set point more closely than this ratio
HOLE_RATIO = 1.25  # between neighbouring trained speeds, from which there is a hole
HOLE_MARGIN = 1.08  # how far a trained speed reaches into a hole
SHARED_RUNS = 0.75  # of the test runs at a trained speed, from which the test is no proof of others
HELD_OUT_FOLDS = 4
# A hole is bridged if the scores with speeds held out are no worse than this.
MOST_ERROR_RATIO = 1.5
MOST_F1_LOSS = 0.05


def set_points(rpm: Floats | Ints) -> Ints:
    """A number for each speed, rising with it, and the same for speeds that lie close together."""
    distinct = np.unique(rpm)
    starts = distinct[1:][distinct[1:] > SAME_SPEED * distinct[:-1]]
    return np.searchsorted(starts, rpm, side="right")


def _run_speeds(examples: Examples) -> Floats:
    """For each example, the mean speed of its run."""
    _, runs = np.unique(examples.runs, return_inverse=True)
    return (np.bincount(runs, examples.rpm) / np.bincount(runs))[runs]


def repeats_trained_speeds(study: Study, examples: Examples) -> bool:
    """Whether training has few speeds and the test runs have those too, and so prove no others."""
    data = study.data
    if not data.cycles.rpm[data.train].all():
        return False  # the recordings have no speed
    trained = np.unique(_run_speeds(data.cycles[data.train]))
    tested = np.unique(_run_speeds(data.cycles[data.test]))
    nearest_ratio = np.exp(np.abs(np.log(np.maximum(tested, 1)[:, None] / trained)).min(axis=1))
    point_count = set_points(_run_speeds(examples)).max() + 1
    has_few_points = 1 < point_count < SHARED_RUNS * len(trained)
    return bool(has_few_points and np.mean(nearest_ratio < SAME_SPEED) >= SHARED_RUNS)


def scores_with_speeds_held_out(study: Study, task: Task, examples: Examples) -> dict[str, Any]:
    """Cross-validation in folds of whole speeds."""
    folds = set_points(_run_speeds(examples)) % HELD_OUT_FOLDS
    scores = pooled_scores(task, examples, study.out_of_fold(task, examples, folds))
    return {key: scores.get(key) for key in ("accuracy", "macro_f1", "rms", "ca50_rms_deg")}


def untrained_holes(study: Study, task: Task, examples: Examples) -> list[tuple[int, int]]:
    """The stretches of rpm between trained speeds in which the model must give no verdict."""
    speeds = np.unique(examples.real.rpm)
    holes = [(low, high) for low, high in pairwise(speeds) if high > HOLE_RATIO * low > 0]
    if not holes:
        return []
    bridged_ratio = _widest_bridged_ratio(study, task, examples)
    return [
        (int(low * HOLE_MARGIN), int(high / HOLE_MARGIN))
        for low, high in holes
        if high / low > bridged_ratio
    ]


def _widest_bridged_ratio(study: Study, task: Task, examples: Examples) -> float:
    """Make wider holes by holding out every other speed, and see whether the model spans them."""
    points = set_points(examples.rpm)
    is_inner = (points > 0) & (points < points.max())
    # The trial takes seven fits, and each of a deep network may take minutes.
    if not is_inner.any() or task.model.is_deep:
        return 1.0
    held_out = study.out_of_fold(task, examples, np.where(is_inner, points % 2, -1))
    usual = study.out_of_fold(task, examples)

    widest = 1.0
    made_holes = []
    for point in range(1, points.max()):
        ratio = examples.rpm[points == point + 1].min() / examples.rpm[points == point - 1].max()
        made_holes.append((ratio, points == point))
    # A wide hole that happens to be bridged proves nothing while a narrower one is not.
    for ratio, rows in sorted(made_holes, key=lambda hole: hole[0]):
        if not _scores_alike(task, examples, rows, held_out, usual):
            break
        widest = float(ratio)
    return widest


def _scores_alike(
    task: Task, examples: Examples, rows: np.ndarray, held_out: Answers, usual: Answers
) -> bool:
    def scored(answers: Answers) -> dict[str, Any]:
        of_rows = {name: values[rows] for name, values in answers.items()}
        return pooled_scores(task, examples[rows], of_rows)

    if not task.model.estimates:
        return (
            merit(scored(held_out), "macro_f1") >= merit(scored(usual), "macro_f1") - MOST_F1_LOSS
        )
    errors = scored(held_out)["rms"]
    usual_errors = scored(usual)["rms"]
    return all(
        errors[name] <= MOST_ERROR_RATIO * usual_errors[name]
        for name in task.model.estimates
        if errors[name] is not None and usual_errors[name] is not None
    )

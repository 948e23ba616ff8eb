"""The search for hyperparameters: on a grid, at random, or by Optuna's TPE."""

import os
import re
import time
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from crankwise.codegen.errors import InputError
from crankwise.trainer.config import SettingError
from crankwise.trainer.config.learning import Tuning
from crankwise.trainer.learning.kinds import Range, Space
from crankwise.trainer.learning.task import Task
from crankwise.trainer.learning.validation import Validator, merit
from crankwise.trainer.progress import Track

STORAGE_ATTEMPTS = 6  # two workers may both be creating the database's tables
STORAGE_WAIT_S = 0.3


@dataclass(frozen=True)
class Trial:
    parameters: dict[str, Any]
    scores: dict[str, Any]
    """In cross-validation."""
    merit: float
    """The objective, negated where lower is better."""


@dataclass(frozen=True)
class Search:
    objective: str
    trials: list[Trial]
    """In the order in which they ran."""
    importance: dict[str, float]
    """Each parameter's share of the variance of the merit."""


def search(task: Task, tuning: Tuning, validator: Validator, name: str, track: Track) -> Search:
    """Tune what the config does not fix. `name` tells this search from others in one storage."""
    import optuna

    assert tuning.objective
    objective = tuning.objective
    fixed = task.model.parameters
    space = {key: axis for key, axis in task.model.estimator.space.items() if key not in fixed}
    if not space:
        return Search(objective, [], {})
    sampler, trial_count = _sampler(tuning, space, task.training.seed)
    study = _open_study(name, sampler, tuning.storage)
    refusals = []

    def run_trial(trial: Any) -> float:
        parameters = {key: _suggested(trial, key, axis) for key, axis in space.items()}
        try:
            scores = validator.scores(task.with_parameters(parameters))
        except InputError as refusal:
            refusals.append(refusal)
            raise optuna.TrialPruned from None
        trial.set_user_attr("outcome", {"parameters": parameters, "scores": scores})
        return merit(scores, objective)

    for _ in track(range(trial_count), "Tuning", trial_count):
        # Other workers, or an earlier start, may have run some of them.
        finished = [trial for trial in study.trials if trial.state.name in ("COMPLETE", "PRUNED")]
        if len(finished) < trial_count:
            with warnings.catch_warnings(action="ignore"):
                study.optimize(run_trial, n_trials=1)

    complete = [trial for trial in study.trials if trial.state.name == "COMPLETE"]
    if not complete and refusals:
        raise refusals[0]
    if not complete:
        raise SettingError("no trial of the stored search succeeded. Check [model].")
    trials = [Trial(**trial.user_attrs["outcome"], merit=trial.value) for trial in complete]
    has_variance = len({trial.merit for trial in trials}) > 2
    return Search(objective, trials, _importance(study) if has_variance else {})


def _sampler(tuning: Tuning, space: Space, seed: int) -> tuple[Any, int]:
    """Optuna's sampler, and how many trials it is to run."""
    from optuna import samplers

    if tuning.method == "grid":
        grid = _grid(space, tuning.trials)
        size = int(np.prod([len(axis) for axis in grid.values()]))
        return samplers.GridSampler(grid, seed=seed), size
    if tuning.storage:
        # Workers that share a search must not all make the same suggestions.
        seed = int.from_bytes(os.urandom(4))
    if tuning.method == "random":
        return samplers.RandomSampler(seed), tuning.trials
    random_starts = min(max(tuning.trials // 3, 3), 10)
    return samplers.TPESampler(seed=seed, n_startup_trials=random_starts), tuning.trials


def _grid(space: Space, trials: int) -> dict[str, list[Any]]:
    """As fine as fits into the trials, with at least two points on each axis."""
    grid: dict[str, list[Any]] = {}
    ranges = {}
    for key, axis in space.items():
        if isinstance(axis, Range):
            ranges[key] = axis
        else:
            grid[key] = [str(option) for option in axis]
    trials_left = trials / np.prod([len(options) for options in grid.values()])
    points = max(2, int(trials_left ** (1 / max(len(ranges), 1)) + 1e-9))
    for key, axis in ranges.items():
        spacing = np.geomspace if axis.is_logarithmic else np.linspace
        values = spacing(axis.low, axis.high, points).tolist()
        if isinstance(axis.low, int):
            values = [round(value) for value in values]
        grid[key] = sorted(set(values))
    return grid


def _suggested(trial: Any, key: str, axis: Range | list[Any]) -> Any:
    if isinstance(axis, list):
        options = {str(option): option for option in axis}  # a database stores no tuples
        return options[trial.suggest_categorical(key, list(options))]
    suggest = trial.suggest_int if isinstance(axis.low, int) else trial.suggest_float
    return suggest(key, axis.low, axis.high, log=axis.is_logarithmic)


def _open_study(name: str, sampler: Any, storage: str | None) -> Any:
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    for _ in range(STORAGE_ATTEMPTS):
        try:
            return optuna.create_study(
                study_name=name,
                storage=storage,
                sampler=sampler,
                direction="maximize",
                load_if_exists=True,
            )
        except Exception as error:  # each database has its own
            first_line = str(error).partition("\n")[0]
            time.sleep(STORAGE_WAIT_S)
    without_password = re.sub(r"//[^/@\s]*@", "//", first_line)
    raise SettingError(
        f"[tuning] storage cannot be opened: {without_password}. Check the URL and its driver."
    )


def _importance(study: Any) -> dict[str, float]:
    from optuna.importance import FanovaImportanceEvaluator, get_param_importances

    with warnings.catch_warnings(action="ignore"):
        shares = get_param_importances(study, evaluator=FanovaImportanceEvaluator(seed=0))
    return {key: float(share) for key, share in shares.items()}

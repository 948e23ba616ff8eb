"""The search for hyperparameters: a grid, at random, or by Optuna's TPE."""

import os
import re
import time
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from crankwise.codegen.errors import InputError
from crankwise.trainer.config import SettingError
from crankwise.trainer.learning.fitting import Task
from crankwise.trainer.learning.kinds import Space, Span, estimator_of
from crankwise.trainer.learning.validation import Validator, merit
from crankwise.trainer.progress import Track


@dataclass(frozen=True)
class Search:
    trials: list[dict[str, Any]]
    """In order, each with its `parameters`, `merit` and `scores`."""
    importance: dict[str, float]

    @property
    def ranked(self) -> list[dict[str, Any]]:
        return sorted(self.trials, key=lambda trial: -trial["merit"])


def _grid(space: Space, trials: int) -> dict[str, list[Any]]:
    """As fine as fits into the trials, with at least two points an axis."""
    listed = {
        key: [str(option) for option in axis]
        for key, axis in space.items()
        if isinstance(axis, list)
    }
    spans = {key: axis for key, axis in space.items() if isinstance(axis, Span)}
    points = max(
        2,
        int(
            (trials / np.prod([len(axis) for axis in listed.values()])) ** (1 / max(len(spans), 1))
            + 1e-9
        ),
    )
    grid: dict[str, list[Any]] = dict(listed)
    for key, span in spans.items():
        values = (np.geomspace if span.logarithmic else np.linspace)(span.low, span.high, points)
        grid[key] = sorted(
            {round(value) if isinstance(span.low, int) else value for value in values.tolist()}
        )
    return grid


def _suggested(trial: Any, key: str, axis: Span | list[Any]) -> Any:
    if isinstance(axis, list):
        options = {str(option): option for option in axis}  # a database stores no tuples
        return options[trial.suggest_categorical(key, list(options))]
    suggest = trial.suggest_int if isinstance(axis.low, int) else trial.suggest_float
    return suggest(key, axis.low, axis.high, log=axis.logarithmic)


def _open_study(task: Task, space: Space, name: str) -> tuple[Any, int]:
    """The study, and how many trials it is to have."""
    import optuna

    config, trials = task.config, task.config.tuning.trials
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    storage = config.tuning.storage
    # Workers that share a search must not all make the same suggestions.
    seed = int.from_bytes(os.urandom(4)) if storage else config.training.seed
    sampler: Any = optuna.samplers.TPESampler(
        seed=seed, n_startup_trials=max(3, min(10, trials // 3))
    )
    if config.tuning.method == "grid":
        sampler = optuna.samplers.GridSampler(
            grid := _grid(space, trials), seed=config.training.seed
        )
        trials = int(np.prod([len(axis) for axis in grid.values()]))
    elif config.tuning.method == "random":
        sampler = optuna.samplers.RandomSampler(seed)
    if storage and (file := re.fullmatch(r"sqlite:///(.+)", storage)):
        storage = f"sqlite:///{config.path.parent / file[1]}"
    for patience in range(5, -1, -1):  # two workers may both be creating the database's tables
        try:
            settings = {
                "storage": storage,
                "sampler": sampler,
                "study_name": name,
                "load_if_exists": True,
            }
            return optuna.create_study(direction="maximize", **settings), trials
        except Exception as error:  # each database has its own
            if not patience:
                cause = re.sub(r"//[^/@\s]*@", "//", str(error).partition("\n")[0])
                raise SettingError(
                    f"[tuning] storage cannot be opened: {cause}. Check the URL and its driver."
                ) from None
            time.sleep(0.3)
    raise AssertionError


def search(task: Task, validator: Validator, name: str, track: Track) -> Search:
    """What the config fixes is not searched. `name` says which search this is, where a storage holds several."""
    import optuna

    fixed = task.config.model.parameters
    space = {key: axis for key, axis in estimator_of(task.config).space.items() if key not in fixed}
    if not space:
        return Search([], {})
    (study, wanted), refusals = _open_study(task, space, name), []

    def objective(trial: Any) -> float:
        parameters = {key: _suggested(trial, key, axis) for key, axis in space.items()}
        try:
            found = validator(task.changed(model={"parameters": fixed | parameters}))
        except InputError as refusal:
            refusals.append(refusal)
            raise optuna.TrialPruned from None
        trial.set_user_attr("outcome", {"parameters": parameters, "scores": found})
        return merit(task, found)

    for _ in track(range(wanted), "Tuning", wanted):
        if (
            sum(trial.state.is_finished() and trial.state.name != "FAIL" for trial in study.trials)
            < wanted
        ):
            with warnings.catch_warnings(action="ignore"):
                study.optimize(objective, n_trials=1)
    done = [trial for trial in study.trials if trial.state.name == "COMPLETE"]
    if not done:
        raise (
            refusals[0]
            if refusals
            else SettingError("no trial of the stored search succeeded. Check [model].")
        )
    importance = {}
    if len({trial.value for trial in done}) > 2:
        with warnings.catch_warnings(action="ignore"):
            importance = optuna.importance.get_param_importances(
                study, evaluator=optuna.importance.FanovaImportanceEvaluator(seed=0)
            )
    trials = [trial.user_attrs["outcome"] | {"merit": trial.value} for trial in done]
    return Search(trials, {key: float(share) for key, share in importance.items()})

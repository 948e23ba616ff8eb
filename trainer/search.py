"""Settles what the config leaves open, by cross-validation on the training runs."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from hashlib import sha256
from typing import Any

import numpy as np

from crankwise.codegen.errors import InputError
from crankwise.trainer.features import FeaturePlan
from crankwise.trainer.features.feature_set import FeatureSet, Round
from crankwise.trainer.learning.examples import Examples
from crankwise.trainer.learning.kinds import AUTO
from crankwise.trainer.learning.task import Task
from crankwise.trainer.learning.tuning import Search, search
from crankwise.trainer.learning.validation import Validator, fold_numbers, merit
from crankwise.trainer.progress import untracked
from crankwise.trainer.study import Study


@dataclass(frozen=True)
class Contender:
    """A model that was tried."""

    task: Task
    merit: float
    search: Search | None = None


def objective_of(study: Study) -> str:
    return study.plans.tuning.objective or ("macro_f1" if study.data.classes else "rms")


def _open_options(plan: FeaturePlan, options: Round) -> list[dict[str, Any]]:
    """The options of a round, without the keys that the user has set."""
    distinct: list[dict[str, Any]] = []
    for option in options:
        open_keys = {key: value for key, value in option.items() if plan.settings[key] is None}
        if open_keys not in distinct:
            distinct.append(open_keys)
    return distinct


def _rounds(study: Study, plan: FeaturePlan) -> list[tuple[FeatureSet, Round]]:
    span = plan.span(study.data.signal.samples)
    return [
        (feature_set, _open_options(plan, options))
        for feature_set in plan.feature_sets
        for options in feature_set.choices(span.stop - span.start, plan.window_deg)
    ]


def plain_features(study: Study, plan: FeaturePlan) -> FeaturePlan:
    """With the first option of each round, untried."""
    for _, options in _rounds(study, plan):
        plan = plan.with_settings(options[0])
    return plan


def choose_features(study: Study, task: Task) -> FeaturePlan:
    """With the best option of each round."""
    plan = task.features
    model = task.model
    # The choice is about the features, so a model that is slow or not yet known gives way.
    if model.kind == AUTO or model.is_deep:
        model = model.changed(kind=plan.feature_sets[0].stand_in_kind, parameters={})
    # F1 turns on a handful of cycles near the limits, where an estimate's error uses them all.
    objective = "rms" if model.estimates else objective_of(study)

    for feature_set, options in _rounds(study, plan):
        trials = [plan.with_settings(option) for option in options]
        merits = [0.0]
        if len(trials) > 1:
            merits = []
            for trial in study.track(trials, "Choosing features", len(trials)):
                trial_task = study.task(trial.before_selection(), model)
                scores = study.scores_as_learnt(trial_task, study.trial_examples(trial_task))
                merits.append(merit(scores, objective))
        if model.estimates:
            # A merit is a negated error, and the first option is the cheapest on the ECU.
            merits[0] *= 1 - feature_set.clear_gain
        plan = trials[int(np.argmax(merits))]
    return plan


def rank_models(study: Study, tasks: list[Task], examples: Examples) -> list[Contender]:
    """Every kind and every set of parameters that was tried, best first."""
    validator = _validator(study, tasks[0], examples)
    contenders: list[Contender] = []
    if len(tasks) == 1:
        contenders += _tried(study, tasks[0], validator)
    else:
        quiet = replace(study, track=untracked)
        for task in study.track(tasks, "Comparing kinds", len(tasks)):
            try:
                contenders += _tried(quiet, task, validator)
            except InputError:
                continue  # one kind that cannot be fitted leaves the others
    return sorted(contenders, key=lambda contender: -contender.merit)


def _validator(study: Study, task: Task, examples: Examples) -> Validator:
    """Its folds are prepared once, and serve every model on these features."""
    folds = fold_numbers(examples, study.plans.tuning.folds, study.plans.training.seed)
    key = ("validator", task.features.model_dump_json(), task.model.per_cylinder, examples.digest())
    return study.once(key, lambda: Validator(task, examples, folds, study.jobs))


def _tried(study: Study, task: Task, validator: Validator) -> Iterator[Contender]:
    tuning = study.plans.tuning.model_copy(update={"objective": objective_of(study)})
    if tuning.method != "none":
        name = _search_name(study, task, validator.examples)
        outcome = search(task, tuning, validator, name, study.track)
        for trial in outcome.trials:
            yield Contender(task.with_parameters(trial.parameters), trial.merit, outcome)
        if outcome.trials:
            return
    yield Contender(task, merit(validator.scores(task), objective_of(study)))


def _search_name(study: Study, task: Task, examples: Examples) -> str:
    """Names a search by all that its trials depend on. More trials continue the same search."""
    parts = [
        task.features.model_dump_json(),
        task.model.model_dump_json(),
        task.training.model_dump_json(),
        study.plans.tuning.model_dump_json(exclude={"trials"}),
        examples.real.digest(),
    ]
    return f"{study.plans.name}-{sha256(''.join(parts).encode()).hexdigest()[:12]}"

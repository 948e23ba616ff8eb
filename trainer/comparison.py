"""Trains models and feature sets side by side, on unseen runs and on the papers' random splits."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from pathlib import PurePosixPath
from typing import Any

import numpy as np
from sklearn.model_selection import train_test_split

from crankwise.codegen.errors import InputError
from crankwise.codegen.program import Program
from crankwise.trainer.config import Config, SettingError
from crankwise.trainer.config.learning import Compare, Features
from crankwise.trainer.config.section import Plan
from crankwise.trainer.features import FeaturePlan, feature_plan
from crankwise.trainer.learning.fitting import groups_to_tell_apart
from crankwise.trainer.learning.kinds import AUTO
from crankwise.trainer.learning.papers import CANDIDATES
from crankwise.trainer.learning.plan import ModelPlan, model_plan
from crankwise.trainer.learning.split import hold_out
from crankwise.trainer.learning.task import Task
from crankwise.trainer.plans import Plans
from crankwise.trainer.progress import Track, untracked
from crankwise.trainer.search import choose_features
from crankwise.trainer.sources import Source
from crankwise.trainer.study import Study
from crankwise.trainer.trained import scores_without_checks
from crankwise.trainer.training import check_parameters, train_on


class Entry(Plan):
    """One model with one choice of features."""

    name: str
    features: FeaturePlan
    model: ModelPlan

    @property
    def feature_names(self) -> str:
        sets = " + ".join(self.features.sets)
        return sets if self.features.select == "none" else f"{sets}, {self.features.select}"


@dataclass(frozen=True)
class Outcome:
    group: str
    """The folder of recordings, with `[compare] by_folder`."""
    entry: Entry
    scores: dict[str, Any] | None = None
    program: Program | None = None
    refusal: str = ""
    """Why there are neither."""


def entries_of(config: Config) -> list[Entry]:
    """Each model with each set and selector. One that brings its own features comes once."""
    settings = config.compare
    entries: list[Entry] = []
    all_sets: list[Any] = settings.sets or [list(feature_plan(config).sets)]
    for sets, selector, candidate in product(
        all_sets,
        settings.selectors or [config.features.select],
        settings.models or CANDIDATES[settings.paper],
    ):
        model = config.model.model_copy(
            update={"kind": candidate.kind, "parameters": candidate.parameters}
        )
        try:
            section = candidate.features or _features_with(config, sets, selector)
            features = feature_plan(config, section)
            plan = model_plan(config, features, model)
            if settings.models:
                check_parameters(plan)
        except SettingError as error:
            if settings.models or settings.sets:
                raise SettingError(f"[compare]: {error}") from None
            continue  # not every one of a paper's models can do what this config asks
        entry = Entry(name=candidate.name or candidate.kind, features=features, model=plan)
        if entry not in entries:
            entries.append(entry)
    if not entries:
        raise SettingError("[compare]: none of the paper's models suits [model]. Name your own.")
    return entries


def _features_with(config: Config, sets: Any, selector: str) -> Features:
    keys = config.features.model_dump() | {"set": sets, "select": "none"}
    if not feature_plan(config, Features.model_validate(keys)).keeps_samples:
        keys["select"] = selector
    return Features.model_validate(keys)


def compare(
    plans: Plans,
    settings: Compare,
    entries: list[Entry],
    sources: list[Source],
    track: Track,
    jobs: int,
) -> tuple[list[Outcome], str]:
    """An outcome for each group and entry, and what the test set is made of."""
    estimates = dict.fromkeys(name for entry in entries for name in entry.model.estimates)
    # One reading of the recordings serves every entry.
    plans = plans.model_copy(update={"model": plans.model.changed(estimates=tuple(estimates))})
    whole = Study.open(plans, sources, track, jobs)
    whole = replace(whole, track=untracked, tries_selections=len(settings.selectors) > 1)
    outcomes = []
    for group, study in _groups(whole) if settings.by_folder else [("", whole)]:
        splits = [_at_random(study, share) for share in settings.random_shares]
        for entry in track(entries, f"Comparing {PurePosixPath(group).name}", len(entries)):
            try:
                outcomes.append(Outcome(group, entry, *_scored(study, splits, entry)))
            except InputError as refusal:
                outcomes.append(Outcome(group, entry, refusal=str(refusal)))
    return outcomes, whole.data.held_out


def _groups(study: Study) -> Iterator[tuple[str, Study]]:
    data = study.data
    training = study.plans.training
    sources = data.labelled.sources
    has_test_files = any(source.held_out for source in sources)
    folders = np.array([str(PurePosixPath(source.name).parent) for source in sources])
    folders = folders[data.cycles.runs]
    for folder in dict.fromkeys(folders.tolist()):
        is_used = (data.train | data.test) & (folders == folder)
        test = is_used & data.test
        if not has_test_files:
            used = data.cycles[is_used]
            groups = groups_to_tell_apart(used)
            split = hold_out(used.runs, used.classes, training.test_share, training.seed, groups)
            test[is_used] = split.test
        yield folder, study.with_split(is_used & ~test, test)


def _at_random(study: Study, share: float) -> Study:
    """As the papers split: cycle by cycle within each class, whatever their run."""
    is_used = study.data.train | study.data.test
    rows = np.flatnonzero(is_used)
    classes = study.data.cycles.classes[rows]
    can_stratify = np.unique(classes, return_counts=True)[1].min() > 1
    _, test_rows = train_test_split(
        rows,
        test_size=share,
        stratify=classes if can_stratify else None,
        random_state=study.plans.training.seed,
    )
    test = np.isin(np.arange(len(is_used)), test_rows)
    return study.with_split(is_used & ~test, test, fold_units=np.arange(len(test)))


def _scored(study: Study, splits: list[Study], entry: Entry) -> tuple[dict[str, Any], Program]:
    # A stand-in chooses the features once, so that all models get the same.
    stand_in = study.task(entry.features, entry.model.changed(kind=AUTO, parameters={}))
    key = ("chosen features", entry.features.model_dump_json(), entry.model.estimates)
    features = study.once(key, lambda: choose_features(study, stand_in))

    trained = train_on(study, study.task(features, entry.model))
    at_random = [_scored_again(trained.task, split) for split in splits]
    scores = {
        "parameters": trained.task.model.parameters,
        "test": trained.scores(study.data.test),
        "train": trained.scores(study.data.train),
        "random": at_random,
        "agreement_with_float": trained.agreement(),
    }
    return scores, trained.program


def _scored_again(task: Task, split: Study) -> dict[str, Any]:
    """The same kind with the same parameters, fitted anew, so that only the split differs.

    As in the papers, no check may withhold a verdict.
    """
    return scores_without_checks(split, split.task(task.features, task.model))

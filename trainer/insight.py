"""What the report shows beyond the scores: typical cycles, the features' worth, and a baseline."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from crankwise.codegen.errors import InputError
from crankwise.codegen.fixed import Floats, Ints
from crankwise.codegen.ir.graph import SAMPLES
from crankwise.trainer.augmentation.pressure import ANGLES
from crankwise.trainer.explanation import evidence
from crankwise.trainer.labelling.combustion import released_heat
from crankwise.trainer.learning.fitting import groups_to_tell_apart
from crankwise.trainer.learning.selection import ranks
from crankwise.trainer.plans import Plans
from crankwise.trainer.progress import one_step
from crankwise.trainer.trained import Trained, scores_without_checks

RANKED_BY = ("anova", "kruskal", "forest")
SHOWN_DEG = (-40, 70)
RECORDS_A_CLASS = 200  # enough for a mean spectrum
ALL_CYCLES = "all cycles"  # stands for the one class of a model that has none


class PressureTrace(NamedTuple):
    angles: Floats
    bar: Floats
    joules_per_deg: Floats


@dataclass
class Insight:
    pressures: dict[str, PressureTrace] = field(default_factory=dict)
    """For each class, its cycle of median CA50."""
    records: dict[str, Ints] = field(default_factory=dict)
    """For each class, the first channel of some training records, shaped (record, sample)."""
    spectra: dict[str, Floats] = field(default_factory=dict)
    """Their mean magnitudes."""
    ranks: list[dict[str, Any]] = field(default_factory=list)
    ablation: list[dict[str, Any]] = field(default_factory=list)
    baseline: dict[str, Any] | None = None
    evidence: Floats | None = None
    """For each test cycle and class, a number that is higher the more the program leans to it."""


def insight(trained: Trained, baseline: Plans | None) -> Insight:
    """`baseline` holds the features and the model that are scored beside the trained ones."""
    study = trained.study
    task = trained.task
    details = Insight(pressures=_pressures(trained), records=_records(trained))
    for name, counts in details.records.items():
        centred = counts - counts.mean(axis=1, keepdims=True)
        details.spectra[name] = np.abs(np.fft.rfft(centred)).mean(axis=0)
    if task.classes:
        tested = {name: rows[study.data.test] for name, rows in trained.inputs.items()}
        details.evidence = evidence(trained.program, tested)
    if not task.features.keeps_samples:
        details.ranks = _ranks(trained)
        is_quick = not task.model.is_deep and not task.features.has_learnt_transform
        if study.plans.report.ablation and is_quick:
            details.ablation = _ablation(trained)
    if baseline and task.classes and study.data.signal.channels:
        details.baseline = _baseline(trained, baseline)
    return details


def _rows_by_class(trained: Trained) -> dict[str, Ints]:
    data = trained.study.data
    rows = {
        name: np.flatnonzero(data.train & (data.cycles.classes == index))
        for index, name in enumerate(data.classes or [ALL_CYCLES])
    }
    return {name: its_rows for name, its_rows in rows.items() if len(its_rows)}


def _pressures(trained: Trained) -> dict[str, PressureTrace]:
    data = trained.study.data
    plan = trained.study.plans.labelling.pressure
    if plan is None:
        return {}
    is_shown = (SHOWN_DEG[0] <= ANGLES) & (SHOWN_DEG[1] >= ANGLES)
    traces = {}
    for name, rows in _rows_by_class(trained).items():
        median_row = rows[np.argsort(data.column("ca50")[rows])[len(rows) // 2]]
        bar = data.records.pressures(np.array([median_row])).astype(np.float64)
        rate = np.gradient(released_heat(plan, bar, ANGLES)[0], ANGLES)
        traces[name] = PressureTrace(ANGLES[is_shown], bar[0, is_shown], rate[is_shown])
    return traces


def _records(trained: Trained) -> dict[str, Ints]:
    data = trained.study.data
    channels = len(data.signal.channels)
    if not channels:
        return {}
    records = {}
    for name, rows in _rows_by_class(trained).items():
        some = rows[:: 1 + len(rows) // RECORDS_A_CLASS]
        records[name] = data.records.inputs(some)[SAMPLES][:, ::channels]
    return records


def _ranks(trained: Trained) -> list[dict[str, Any]]:
    features = trained.study.features.computed(trained.task.features).front.features
    used = {feature.name for feature in trained.program.features}
    real = trained.examples.real
    X = real.features.astype(np.float64)
    groups = groups_to_tell_apart(real)
    by_method = {method: ranks(method, X, groups, real.runs, seed=0) for method in RANKED_BY}
    rows = []
    for column in np.argsort(sum(by_method.values()), kind="stable"):
        name = features[column].name
        its_ranks = {method: int(by_method[method][column]) for method in RANKED_BY}
        rows.append({"name": name, "used": name in used, **its_ranks})
    return rows


def _ablation(trained: Trained) -> list[dict[str, Any]]:
    """Cross-validated on the training runs: with all the used features, then without each group."""
    study = trained.study
    task = trained.task
    front = study.features.computed(task.features).front
    used = {feature.name for feature in trained.program.features}
    is_used = np.array([feature.name in used for feature in front.features])
    groups = np.array(front.groups)
    used_groups = list(dict.fromkeys(groups[is_used].tolist()))
    if len(used_groups) < 2:
        return []

    if task.features.select != "pca":
        task = replace(task, features=task.features.changed(select="none"))
    rows = []
    for group in study.track([None, *used_groups], "Ablation", 1 + len(used_groups)):
        examples = trained.examples.with_columns(np.flatnonzero(is_used & (groups != group)))
        rows.append({"without": group, **study.quick_scores(task, examples)})
    return rows


def _baseline(trained: Trained, plans: Plans) -> dict[str, Any] | None:
    study = trained.study
    task = study.task(plans.features, plans.model)
    with one_step(study.track, "Baseline"):
        try:
            return scores_without_checks(study, task)
        except InputError:
            return None  # records that the paper's bins or window do not suit have no baseline

"""What the report shows beyond the scores: typical cycles, what the features are worth, and the paper's baseline."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from crankwise.codegen.errors import InputError
from crankwise.codegen.fixed import Floats
from crankwise.codegen.ir import graph
from crankwise.trainer.config import Config
from crankwise.trainer.config.learning import Features, Model, Tuning
from crankwise.trainer.explanation import evidence
from crankwise.trainer.labelling import combustion
from crankwise.trainer.labelling.labels import Labeller
from crankwise.trainer.labelling.plan import label_plan, pressure_plan
from crankwise.trainer.learning.kinds import kind_of
from crankwise.trainer.learning.selection import ranks
from crankwise.trainer.sources import config_sources
from crankwise.trainer.training import Trained, fit_program

RANKED_BY = ("anova", "kruskal", "forest")
SHOWN_DEG = (-40, 70)


@dataclass
class Insight:
    pressures: dict[str, tuple[Floats, Floats, Floats]] = field(default_factory=dict)
    """Angles, bar and joules a degree, for each class's cycle of median CA50."""
    spectra: dict[str, Floats] = field(default_factory=dict)
    ranks: list[dict[str, Any]] = field(default_factory=list)
    ablation: list[dict[str, Any]] = field(default_factory=list)
    baseline: dict[str, Any] | None = None
    evidence: Floats | None = None
    """For each test cycle and class, a number that is higher the more the program leans to it."""


def _pressures(config: Config, trained: Trained) -> dict[str, tuple[Floats, Floats, Floats]]:
    found, labeller = {}, Labeller(label_plan(config), config_sources(config))
    plan = pressure_plan(config)
    table = trained.study.data.labelled.table.with_columns(row=pl.int_range(pl.len()).over("file"))
    for name in trained.study.data.classes:
        own = table.filter(pl.col("label") == name).sort("ca50")
        if own.height:
            file, row = own["file", "row"].row(own.height // 2)
            run = labeller.cut(
                next(source for source in labeller.sources if source.name == file),
                with_signal=False,
            )
            assert run.pressure_bar is not None
            closed = np.abs(run.angles) <= 120
            bar = combustion.pegged_pressure(plan, run.pressure_bar[row : row + 1], run.angles)[
                :, closed
            ]
            angles = run.angles[closed]
            rate = np.gradient(combustion.released_heat(plan, bar, angles)[0], angles)
            shown = (angles >= SHOWN_DEG[0]) & (angles <= SHOWN_DEG[1])
            found[name] = angles[shown], bar[0, shown], rate[shown]
    return found


def _spectra(trained: Trained) -> dict[str, Floats]:
    data, spectra = trained.study.data, {}
    examples, inputs = trained.study.kept_records(data.train)
    for index in np.unique(examples.classes):
        counts = inputs[graph.SAMPLES][
            np.flatnonzero(examples.classes == index)[:200], :: len(data.signal.channels)
        ]
        spectra[data.classes[index]] = np.abs(
            np.fft.rfft(counts - counts.mean(axis=1, keepdims=True))
        ).mean(axis=0)
    return spectra


def _ranks(trained: Trained) -> list[dict[str, Any]]:
    computed, used = (
        trained.study.computed(trained.config),
        {feature.name for feature in trained.program.features},
    )
    examples = computed.all[trained.study.data.train]
    found = {
        by: ranks(by, examples.features.astype(float), examples.classes, examples.runs, 0)
        for by in RANKED_BY
    }
    return [
        {
            "name": (name := computed.front.features[n].name),
            "used": name in used,
            **{by: int(found[by][n]) for by in found},
        }
        for n in np.argsort(sum(found.values()), kind="stable")
    ]


def _ablation(trained: Trained) -> list[dict[str, Any]]:
    """Cross-validated on the training runs, with all the features that are used and then without each group."""
    study, config, used = (
        trained.study,
        trained.config,
        {feature.name for feature in trained.program.features},
    )
    front, examples = study.computed(config).front, study.training(config)
    groups = np.array(
        [
            group * (feature.name in used)
            for group, feature in zip(front.groups, front.features, strict=True)
        ]
    )
    config = config.changed(
        features={"select": "pca" if config.features.select == "pca" else "none"}
    )
    left_out = [None, *dict.fromkeys(groups[groups != ""].tolist())]
    return [
        {
            "without": group,
            **study.quick_scores(
                config, examples.with_columns(np.flatnonzero((groups != "") & (groups != group)))
            ),
        }
        for group in (study.track(left_out, "Ablation", len(left_out)) if len(left_out) > 2 else [])
    ]


def _baseline(config: Config, trained: Trained) -> dict[str, Any] | None:
    """The HCCI paper's six features and network, on the same runs."""
    paper = config.model_copy(update={"features": Features(), "model": Model(), "tuning": Tuning()})
    try:
        (fitted,) = (
            fit_program(trained.study, own) for own in trained.study.track([paper], "Baseline", 1)
        )
    except InputError:
        return None  # records that the paper's bins or window do not suit have no baseline
    return fitted.scores(trained.study.data.test)


def insight(config: Config, trained: Trained) -> Insight:
    tested = {name: rows[trained.study.data.test] for name, rows in trained.inputs.items()}
    chosen, found = (
        trained.config,
        Insight(spectra=_spectra(trained), evidence=evidence(trained.program, tested)),
    )
    if config.labels.source == "ca50":
        found.pressures = _pressures(config, trained)
    if not chosen.features.keeps_samples:
        found.ranks = _ranks(trained)
        if (
            config.report.ablation
            and not kind_of(chosen).deep
            and "rocket" not in chosen.features.set
        ):
            found.ablation = _ablation(trained)
    if config.report.baseline and config.by_ca50 and chosen.features.set != ["spectral"]:
        found.baseline = _baseline(config, trained)
    return found

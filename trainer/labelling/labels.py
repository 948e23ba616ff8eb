"""Gives every record its label, and accounts for those that get none."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from crankwise.codegen.errors import InputError
from crankwise.trainer.config import Config
from crankwise.trainer.config.labels import MISFIRE, Labels
from crankwise.trainer.cutting import Run, cut_run
from crankwise.trainer.cutting.revolution import LIKENESS, likeness
from crankwise.trainer.labelling import combustion
from crankwise.trainer.labelling.plan import LabelPlan
from crankwise.trainer.labelling.pressure_checks import check_pressure, without_compression
from crankwise.trainer.labelling.sources import LabelTable, labels_from_names
from crankwise.trainer.progress import Track, untracked
from crankwise.trainer.sources import Source

DECIMALS = 3
UNCERTAIN_DEG = 1.0
NO_SENSOR = "the cylinder has no pressure sensor"


@dataclass
class Labelled:
    sources: list[Source]
    table: pl.DataFrame
    """A row for each record, in the order of `sources`."""
    notes: list[str] = field(default_factory=list)
    templates: dict[str, list[float]] | None = None
    """For finding the firing revolution without pressure. None where the config settles it."""
    tdc_errors: dict[str, float] = field(default_factory=dict)
    """From each motored run."""


class Labeller:
    """Cuts and labels a config's recordings, one at a time."""

    def __init__(self, plan: LabelPlan, sources: list[Source]) -> None:
        source, config = plan.labels.source, plan.config
        self.plan = plan
        self.config, self.sources = config, sources
        self.table = LabelTable(config, self.sources) if source == "table" else None
        self._names = (
            labels_from_names(config, self.sources) if source in ("file", "folder") else {}
        )
        self._first: dict[str, Any] | None = None
        self.tdc_errors: dict[str, float] = {}

    def cut(self, source: Source, with_signal: bool) -> Run:
        """With a wheel and no other evidence, every run's revolutions follow the first one's."""
        data = self.config.data
        if data.crank and not data.pressure and self._first is None and source != self.sources[0]:
            self.cut(self.sources[0], with_signal)
        run = cut_run(self.plan.cutting, source, with_signal, self._first)
        if data.crank and not data.pressure and run.profiles:
            self._first = self._first or run.profiles
        return run

    def _from_pressure(self, run: Run, excluded: np.ndarray) -> dict[str, Any]:
        config, pressure = self.config, run.pressure_bar
        assert pressure is not None and self.plan.pressure
        measured = np.isfinite(pressure[:, 0])
        excluded[~measured] = NO_SENSOR
        columns = combustion.analyse(self.plan.pressure, np.nan_to_num(pressure), run.angles)
        for cylinder in np.unique(run.cylinders[measured]) if config.labels.check_pressure else []:
            own = np.flatnonzero(run.cylinders == cylinder)
            excluded[own[without_compression(pressure[own], run.angles)]] = (
                "the pressure shows no compression"
            )
            sound = own[np.equal(excluded[own], np.array(None))]
            checked = sound if len(sound) else own
            motored = bool(np.isnan(columns["ca50"][checked]).all())
            if (
                error := check_pressure(config, run.source, pressure[checked], run.angles, motored)
            ) is not None:
                self.tdc_errors[run.source.name] = round(error, 2)
        return {
            name: np.where(np.equal(excluded, np.array(None)), values, np.nan)
            for name, values in columns.items()
        }

    def label(self, run: Run) -> pl.DataFrame:
        config, nothing, excluded = (
            self.config,
            np.full(run.count, np.nan),
            np.array(run.excluded, dtype=object),
        )
        columns: dict[str, Any] = {
            "ca50": nothing,
            "imep_bar": nothing,
            "rpm": nothing if run.rpm is None else run.rpm,
        }
        labels = run.labels or [self._names.get(run.source.name)] * run.count
        if config.labels.source == "ca50":
            columns |= self._from_pressure(run, excluded)
        elif self.table:
            entries = [
                self.table.entry(run.source, *place)
                for place in zip(run.cycles, run.cylinders, strict=True)
            ]
            columns["ca50"], labels = (
                np.array([e[0] for e in entries], dtype=np.float64),
                [e[1] for e in entries],
            )
        # Rounded first, so that a label always follows from the CA50 that is written beside it.
        columns = {name: np.round(values, DECIMALS) for name, values in columns.items()}
        if config.labels.source == "ca50":
            labels = classify(self.plan.labels, columns["ca50"])
        elif self.table and config.labels.ca50_limits_deg:
            # A table's gap is a misfire only where it says so.
            found = zip(classify(self.plan.labels, columns["ca50"]), labels, strict=True)
            labels = [
                own if own != MISFIRE or (given or "").lower() == MISFIRE else None
                for own, given in found
            ]
        first = {key: columns.pop(key) for key in ("ca50", "imep_bar", "rpm")}
        usable = [None if reason else label for label, reason in zip(labels, excluded, strict=True)]
        return pl.DataFrame(
            {
                **places(config, run),
                **first,
                "label": pl.Series(usable, dtype=pl.String),
                **columns,
                "excluded": pl.Series(excluded.tolist(), dtype=pl.String),
            }
        ).fill_nan(None)


def places(config: Config, run: Run) -> dict[str, Any]:
    """The columns that say which record a row is about."""
    cylinders = {"cylinder": run.cylinders} if len(config.firing_deg) > 1 else {}
    return {"file": [run.source.name] * run.count, "cycle": run.cycles, **cylinders}


def classify(labels: Labels, ca50: np.ndarray) -> list[str | None]:
    limits, classes = labels.ca50_limits_deg, labels.classes
    return [
        MISFIRE
        if np.isnan(angle)
        else classes[np.searchsorted(limits, angle, side="left")]
        if limits
        else None
        for angle in ca50
    ]


def label_all(
    plan: LabelPlan,
    sources: list[Source],
    track: Track = untracked,
    on_run: Callable[[Run, pl.DataFrame], None] | None = None,
    jobs: int = 1,
) -> Labelled:
    """Label a file at a time. With `on_run`, the signal is read too, and each run is shown to it."""
    config = plan.config
    labeller, tables, profiles, first = Labeller(plan, sources), [], [], None
    for source in track(labeller.sources, "Labelling", len(labeller.sources)):
        run = labeller.cut(source, with_signal=on_run is not None)
        first = first or (source, run.sample_rate_hz)
        if run.sample_rate_hz and first[1] and abs(run.sample_rate_hz / first[1] - 1) > 1e-3:
            raise InputError(
                f"{source.path} is sampled at {run.sample_rate_hz:.6g} Hz, and {first[0].path} at {first[1]:.6g} Hz. "
                "Set [data] resample_hz to bring all files to one rate."
            )
        tables.append(labeller.label(run))
        profiles.append(run.profiles)
        if on_run:
            on_run(run, tables[-1])
    table = pl.concat(tables)
    if table["excluded"].null_count() == 0:
        raise InputError(
            f"{labeller.sources[0].path}: no cycle can be used, since {table['excluded'][0]}. Check it."
        )
    if not config.by_ca50:
        table = _one_spelling(table)
    notes = [*_exclusion_notes(table), *(labeller.table.notes() if labeller.table else [])]
    notes += [
        f"{name} is motored, and puts TDC {abs(error):.1f}° {'later' if error > 0 else 'earlier'} than stated. To "
        f"follow it, set [data] tdc_offset_deg = {config.data.tdc_offset_deg + error:.1f}."
        for name, error in labeller.tdc_errors.items()
        if abs(error) >= 0.3
    ]
    return Labelled(labeller.sources, table, notes, _templates(profiles), labeller.tdc_errors)


def _templates(profiles: list[dict[str, Any]]) -> dict[str, list[float]] | None:
    """The runs' mean profiles, but for any that would have misled on one of those very runs."""
    if not profiles[0]:
        return None
    means = {
        key: np.mean([profile[key] for profile in profiles], axis=0).round(3) for key in profiles[0]
    }
    return {
        k: m.tolist()
        for k, m in means.items()
        if min(likeness(p[k], m) for p in profiles) > -LIKENESS / 3
    }


def _exclusion_notes(table: pl.DataFrame) -> list[str]:
    notes = []
    for (reason,), rows in table.drop_nulls("excluded").group_by("excluded", maintain_order=True):
        file, cycles = (
            rows["file"][0],
            rows.filter(pl.col("file") == rows["file"][0])["cycle"].unique().sort(),
        )
        listed = ", ".join(map(str, cycles[:6])) + ", ..." * (len(cycles) > 6)
        notes.append(
            f"{rows.height} cycles are left out, since {reason}: {file}, {listed}. labels.csv lists them all."
        )
    return notes


def uncertain_cycles(labels: Labels, table: pl.DataFrame) -> int:
    """Those so near a limit that a fair change of method could move them across it."""
    gaps = np.abs(table["ca50"].to_numpy()[:, None] - np.array(labels.ca50_limits_deg))
    return int((gaps <= UNCERTAIN_DEG).any(axis=1).sum())


def _one_spelling(table: pl.DataFrame) -> pl.DataFrame:
    """`Normal` and `normal` are one class, spelled the commoner way."""
    counts = table["label"].drop_nulls().value_counts(name="n").sort("n", "label")
    commonest = {label.casefold(): label for label in counts["label"]}
    return table.with_columns(
        pl.col("label").replace({label: commonest[label.casefold()] for label in counts["label"]})
    )


def class_names(plan: LabelPlan, table: pl.DataFrame) -> list[str]:
    """CA50 classes in their own order, or others sorted: numbers by value, then words."""
    present = set(table["label"].drop_nulls())
    if plan.by_ca50:
        return plan.labels.classes * bool(plan.labels.ca50_limits_deg) + [MISFIRE] * (
            MISFIRE in present
        )
    numbers = dict(
        zip(
            present,
            pl.Series(list(present), dtype=pl.String).cast(pl.Float64, strict=False),
            strict=True,
        )
    )
    return sorted(present, key=lambda label: (numbers[label] is None, numbers[label] or 0, label))

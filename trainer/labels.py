"""Gives every cycle its label."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from crankwise.trainer import combustion
from crankwise.trainer.config import MISFIRE, Config
from crankwise.trainer.cycles import Run, cut_run
from crankwise.trainer.sources import Source, find_sources

Track = Callable[[Iterable[Any], str, int], Iterable[Any]]
"""Shows progress through items, given what is being done and how many there are."""

COLUMNS = ("file", "cycle", "ca50", "imep_bar", "rpm", "label")
DECIMALS = 3


def untracked(items: Iterable[Any], what: str, total: int) -> Iterable[Any]:
    return items


@dataclass
class Labelled:
    sources: list[Source]
    table: pl.DataFrame
    """A row for each cycle, in the order of `sources`."""
    notes: list[str] = field(default_factory=list)


def label_run(config: Config, run: Run) -> pl.DataFrame:
    nothing = np.full(run.count, np.nan)
    columns: dict[str, Any] = {"ca50": nothing, "imep_bar": nothing, "rpm": nothing if run.rpm is None else run.rpm}
    labels = run.labels
    if config.labels.source == "ca50":
        assert run.pressure_bar is not None
        columns |= combustion.analyse(config, run.pressure_bar, run.angles)
    # Rounded first, so that a label always follows from the CA50 that is written beside it.
    columns = {name: np.round(values, DECIMALS) for name, values in columns.items()}
    if config.labels.source == "ca50":
        labels = classify(config, columns["ca50"])
    table = pl.DataFrame({"cycle": np.arange(1, run.count + 1), **columns, "label": pl.Series(labels, dtype=pl.String)})
    return table.fill_nan(None).with_columns(file=pl.lit(run.source.name)).select(*COLUMNS, pl.exclude(COLUMNS))


def classify(config: Config, ca50: np.ndarray) -> list[str | None]:
    limits, classes = config.labels.ca50_limits_deg, config.labels.classes
    return [
        MISFIRE if np.isnan(angle) else classes[np.searchsorted(limits, angle, side="left")] if limits else None
        for angle in ca50
    ]


def label_all(config: Config, track: Track = untracked, watch: Callable[[Run], None] | None = None) -> Labelled:
    """Label a file at a time. With `watch`, the signal is read too, and each run is shown to it."""
    if config.labels.source == "ca50" and config.data.pressure is None and config.data.layout != "rows":
        raise config.error("labels from CA50 need cylinder pressure. Name its channel as [data] pressure.")
    sources, tables = find_sources(config), []
    for source in track(sources, "Labelling", len(sources)):
        run = cut_run(config, source, with_signal=watch is not None)
        tables.append(label_run(config, run))
        if watch:
            watch(run)
    table = pl.concat(tables)
    if config.labels.source != "ca50":
        table = _one_spelling(table)
    return Labelled(sources, table)


def _one_spelling(table: pl.DataFrame) -> pl.DataFrame:
    """`Normal` and `normal` are one class, spelled the commoner way."""
    counts = table["label"].drop_nulls().value_counts(name="n").sort("n", "label")
    commonest = {label.casefold(): label for label in counts["label"]}
    return table.with_columns(
        pl.col("label").replace({label: commonest[label.casefold()] for label in counts["label"]})
    )


def class_names(config: Config, table: pl.DataFrame) -> list[str]:
    """CA50 classes in their own order, or others sorted: numbers by value, then words."""
    present = set(table["label"].drop_nulls())
    if config.labels.source == "ca50":
        return config.labels.classes * bool(config.labels.ca50_limits_deg) + [MISFIRE] * (MISFIRE in present)
    numbers = dict(zip(present, pl.Series(list(present), dtype=pl.String).cast(pl.Float64, strict=False), strict=True))
    return sorted(present, key=lambda label: (numbers[label] is None, numbers[label] or 0, label))

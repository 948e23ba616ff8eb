"""What the page's script draws, as plain values that go into JSON."""

import math
from typing import Any

import numpy as np
import polars as pl

from crankwise.project.documents import Document
from crankwise.trainer.labelling.columns import COLUMNS
from crankwise.trainer.labelling.curves import signal_heading
from crankwise.trainer.labelling.labels import Labelled
from crankwise.trainer.labelling.measuring import UNFINISHED
from crankwise.trainer.labelling.runs import run_table

# Curves keep so many digits of their largest value. The log p-V diagram needs one more.
CURVE_DIGITS = 4
PRESSURE_DIGITS = 5
BY_CYCLE = ("ca50", "imep_bar", "peak_bar", "knock_bar")
# A longer run is shown by the extremes of so many stretches, so that no misfire is hidden.
MAX_CYCLES_DRAWN = 1000
STRETCHES = 250
MAX_RANGES_LISTED = 30
# As the trade writes them.
UNITS = {"deg": "°", "bar/deg": "bar/°"}


def page_data(labelled: Labelled, limits_deg: list[float]) -> tuple[Document, list[Document]]:
    """What holds for the campaign, and the details of each row of its `runs`."""
    runs = run_table(labelled.table)
    keys = [key for key in ("file", "cylinder") if key in runs.columns]
    cycles_by_run = labelled.table.partition_by(keys, as_dict=True)
    curves_by_run = {}
    if not labelled.mean_curves.is_empty():
        curves_by_run = labelled.mean_curves.partition_by(keys, as_dict=True)

    details = []
    for key in runs.select(keys).iter_rows():
        cycles = cycles_by_run[key]
        details.append(
            {
                "curves": _curves(curves_by_run[key]) if key in curves_by_run else {},
                "cycles": _by_cycle(cycles),
                "classes": _class_counts(cycles),
                "remarks": _remarks(cycles),
            }
        )
    campaign = {
        "runs": runs.to_dicts(),
        "quantities": _quantities(runs),
        "limits": limits_deg,
        "channels": [
            {"heading": signal_heading(index), "name": name, "unit": unit}
            for index, (name, unit) in enumerate(labelled.channels)
        ],
    }
    return campaign, details


def _quantities(runs: pl.DataFrame) -> dict[str, dict[str, str]]:
    """The title and unit of each mean in the runs' table that any run has."""
    quantities = {}
    for column in runs.select(pl.selectors.float()).drop("cov_imep", "lnv_imep"):
        if column.null_count() == len(column):
            continue
        known = COLUMNS.get(column.name)
        if known:
            unit = UNITS.get(known.unit, known.unit)
            quantities[column.name] = {"title": known.title, "unit": unit}
        else:
            quantities[column.name] = {"title": column.name, "unit": ""}
    return quantities


def _curves(curves: pl.DataFrame) -> dict[str, list[float | None]]:
    lists = {}
    for curve in curves.drop("file", "cylinder"):
        if curve.null_count() == len(curve):
            continue
        digits = PRESSURE_DIGITS if curve.name in ("pressure_bar", "volume_cm3") else CURVE_DIGITS
        largest = np.nanmax(np.abs(curve.to_numpy())) or 1.0
        decimals = max(digits - 1 - math.floor(math.log10(largest)), 0)
        lists[curve.name] = curve.round(decimals).to_list()
    return lists


def _by_cycle(cycles: pl.DataFrame) -> dict[str, list[Any]]:
    cycles = cycles.filter(pl.col("excluded").is_null())
    drawn = [name for name in BY_CYCLE if name in cycles and cycles[name].is_not_null().any()]
    if drawn and cycles.height > MAX_CYCLES_DRAWN:
        stretch = pl.int_range(pl.len()) * STRETCHES // pl.len()
        # The rank breaks ties, so that a constant run keeps few cycles too.
        ranks = [pl.col(name).rank("ordinal").over("stretch") for name in drawn]
        is_extreme = [
            (rank == 1) | (rank == pl.col(name).count().over("stretch"))
            for name, rank in zip(drawn, ranks, strict=True)
        ]
        cycles = cycles.with_columns(stretch=stretch).filter(pl.any_horizontal(is_extreme))
    return cycles.select("cycle", *drawn).to_dict(as_series=False) if drawn else {}


def _class_counts(cycles: pl.DataFrame) -> list[tuple[str, int]]:
    counts = cycles.drop_nulls("label").group_by("label", maintain_order=True).len()
    return counts.rows()


def _remarks(cycles: pl.DataFrame) -> list[str]:
    """Which cycles were excluded and why, and which were measured in part."""
    remarks = []
    by_reason = cycles.drop_nulls("excluded").group_by("excluded", maintain_order=True)
    for (reason,), rows in by_reason:
        remarks.append(f"Excluded, since {reason}: {_ranges(rows['cycle'])}.")
    if UNFINISHED in cycles and cycles[UNFINISHED].any():
        unfinished = _ranges(cycles.filter(UNFINISHED)["cycle"])
        remarks.append(f"Kept, but still burning at the end of the window: {unfinished}.")
    return remarks


def _ranges(cycles: pl.Series) -> str:
    """Such as `cycles 3, 7–12`."""
    numbers = cycles.to_numpy()
    stretches = np.split(numbers, np.flatnonzero(np.diff(numbers) != 1) + 1)
    texts = [
        str(stretch[0]) if len(stretch) == 1 else f"{stretch[0]}–{stretch[-1]}"
        for stretch in stretches[:MAX_RANGES_LISTED]
    ]
    if len(stretches) > MAX_RANGES_LISTED:
        texts.append(f"… ({len(numbers)} in all)")
    return f"{'cycle' if len(numbers) == 1 else 'cycles'} {', '.join(texts)}"

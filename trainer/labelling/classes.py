"""The classes of a label table."""

import numpy as np
import polars as pl

from crankwise.codegen.errors import suggestion
from crankwise.codegen.fixed import Floats
from crankwise.trainer.config import SettingError
from crankwise.trainer.config.labels import MISFIRE, Labels
from crankwise.trainer.labelling.plan import LabelPlan

# Another fair choice of gamma moves CA50 by about this much.
UNCERTAIN_DEG = 1.0

# For each row of labels. A user's own labels keep their spelling.
IS_MISFIRE = pl.col("label").str.to_lowercase().eq_missing(MISFIRE)


def classify(labels: Labels, rows: pl.DataFrame, is_misfire: np.ndarray) -> list[str | None]:
    """Each cycle's class, from the columns of `labels.csv`.

    A burn has none where there are no limits, or where it lacks a value that would decide.
    """
    names = np.full(rows.height, next(iter(labels.graded_classes), None), dtype=object)
    for grading in reversed(labels.gradings):
        values = _limited_values(rows, grading.quantity)
        stretches = np.searchsorted(grading.limits, values, side="left")
        for stretch, name in enumerate(grading.classes):
            if name:
                names[stretches == stretch] = name
        names[np.isnan(values)] = None
    names[is_misfire] = MISFIRE
    return names.tolist()


def _limited_values(rows: pl.DataFrame, quantity: str) -> Floats:
    numeric = [name for name, dtype in rows.schema.items() if dtype.is_float()]
    if quantity not in numeric:
        advice = suggestion(quantity, numeric)
        raise SettingError(f"[labels] limits: the labels have no column {quantity!r}. {advice}")
    return rows[quantity].cast(float).to_numpy()


def uncertain_cycles(labels: Labels, table: pl.DataFrame) -> int:
    """How many cycles lie so near a limit that a fair change of method could move them across."""
    distances = np.abs(table["ca50"].to_numpy()[:, None] - np.array(labels.ca50_limits_deg))
    return int((distances <= UNCERTAIN_DEG).any(axis=1).sum())


def misfires_in(table: pl.DataFrame) -> np.ndarray:
    """Which cycles are labelled as misfires."""
    return table.select(IS_MISFIRE).to_series().to_numpy()


def class_names(plan: LabelPlan, table: pl.DataFrame) -> list[str]:
    """Those of limits in their own order, or others sorted: numbers by value, then words."""
    present = table["label"].drop_nulls().unique()
    if not plan.by_limits:
        by_value = pl.col("label").cast(pl.Float64, strict=False)
        return present.to_frame().sort(by_value, "label", nulls_last=True)["label"].to_list()

    names = plan.labels.graded_classes
    if MISFIRE in present:
        names.append(MISFIRE)
    return names


def in_one_spelling(table: pl.DataFrame) -> pl.DataFrame:
    """`Normal` and `normal` are one class, spelled the commoner way."""
    counts = table["label"].drop_nulls().value_counts(name="cycles")
    rarest_first = counts.sort("cycles", "label")["label"]
    commonest = {label.casefold(): label for label in rarest_first}
    spellings = {label: commonest[label.casefold()] for label in rarest_first}
    return table.with_columns(pl.col("label").replace(spellings))

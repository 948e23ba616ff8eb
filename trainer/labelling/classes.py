"""The classes of a label table."""

import numpy as np
import polars as pl

from crankwise.codegen.fixed import Floats
from crankwise.trainer.config.labels import MISFIRE, Labels
from crankwise.trainer.labelling.plan import LabelPlan

# Another fair choice of gamma moves CA50 by about this much.
UNCERTAIN_DEG = 1.0


def classify(labels: Labels, ca50: Floats) -> list[str | None]:
    """Each cycle's class. No CA50 is a misfire, and without limits a burn has no class."""
    limits = labels.ca50_limits_deg
    names: list[str | None] = []
    for angle, index in zip(ca50, np.searchsorted(limits, ca50, side="left"), strict=True):
        if np.isnan(angle):
            names.append(MISFIRE)
        elif limits:
            names.append(labels.classes[index])
        else:
            names.append(None)
    return names


def uncertain_cycles(labels: Labels, table: pl.DataFrame) -> int:
    """How many cycles lie so near a limit that a fair change of method could move them across."""
    distances = np.abs(table["ca50"].to_numpy()[:, None] - np.array(labels.ca50_limits_deg))
    return int((distances <= UNCERTAIN_DEG).any(axis=1).sum())


def class_names(plan: LabelPlan, table: pl.DataFrame) -> list[str]:
    """CA50 classes in their own order, or others sorted: numbers by value, then words."""
    present = table["label"].drop_nulls().unique()
    if not plan.by_ca50:
        by_value = pl.col("label").cast(pl.Float64, strict=False)
        return present.to_frame().sort(by_value, "label", nulls_last=True)["label"].to_list()

    names = list(plan.labels.classes) if plan.labels.ca50_limits_deg else []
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

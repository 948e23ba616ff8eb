"""Which targets a model has."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from crankwise.codegen.c_text import constant_names
from crankwise.codegen.fixed import INT16_MAX
from crankwise.trainer.config.labels import MISFIRE, Grading
from crankwise.trainer.labelling.columns import COLUMNS, Column, FixedUnit
from crankwise.trainer.learning.examples import Examples
from crankwise.trainer.learning.task import Target
from crankwise.trainer.targets.classes import ClassesByLimits, Classifier, FiredOrMisfired
from crankwise.trainer.targets.misfire import Misfire
from crankwise.trainer.targets.quantity import DECLARED_TARGETS, QuantityTarget

FIRED = "fired"  # the class of a burn, where the only other is MISFIRE
FIELD_HEADROOM = 2  # the field of a user's own column holds so many times its largest label
STEP_NAMES = {0: "units", -1: "deci", -2: "centi", -3: "milli", -6: "micro", 3: "kilo"}


def quantity_target(name: str, training_labels: pl.DataFrame) -> QuantityTarget:
    """The target for a name in `[model] estimate`."""
    if name in DECLARED_TARGETS:
        target_class = DECLARED_TARGETS[name]
        return target_class(target_class.declared)
    if name in COLUMNS:
        return QuantityTarget(COLUMNS[name])
    return QuantityTarget(_users_column(name, training_labels))


def _users_column(name: str, labels: pl.DataFrame) -> Column:
    """A column of the user's own table gets the finest power of ten that fits 16 bits as a step."""
    largest = 1.0
    if name in labels.columns and labels[name].dtype.is_float():
        largest = float(np.nan_to_num(labels[name].abs().to_numpy()).max()) or 1.0
    exponent = int(np.ceil(np.log10(FIELD_HEADROOM * largest / INT16_MAX)))
    step_name = STEP_NAMES.get(exponent, f"e{exponent}".replace("-", "_minus_"))
    (stem,) = constant_names([name])
    stem = stem.lower() if stem[0].isalpha() else f"column_{stem.lower()}"
    fixed = FixedUnit(step_name, 10.0**exponent, "")
    return Column(name, title=name, meaning="from the table of labels", stem=stem, fixed=fixed)


def targets_for(
    quantities: Sequence[QuantityTarget],
    classes: Sequence[str],
    gradings: Sequence[Grading],
    training: Examples,
) -> tuple[Target, ...]:
    """In the order in which they answer: a later one may use the answers of an earlier one."""
    estimated = {}
    for target in quantities:
        name = target.column.name
        limits = [limit for each in gradings if each.quantity == name for limit in each.limits]
        estimated[name] = target.trained_on(training.quantities[name], limits)

    misfire = [Misfire()] if MISFIRE in classes else []
    if gradings and all(each.quantity in estimated for each in gradings):
        columns = {name: target.column for name, target in estimated.items()}
        by_limits = ClassesByLimits(tuple(gradings), columns, tuple(classes))
        return (*misfire, *estimated.values(), by_limits)
    if estimated and list(classes) == [FIRED, MISFIRE]:
        return (*misfire, *estimated.values(), FiredOrMisfired())
    if classes:
        return (*estimated.values(), Classifier())
    return tuple(estimated.values())

"""Whether the training cycles lie on both sides of every limit, in every cylinder.

A model levels off past its labels, and each cylinder is heard by its own path through the block. So
one that never passed a limit in training reads as within it ever after, and scores perfectly on
test runs that do not pass it either.
"""

from typing import NamedTuple

import numpy as np
import polars as pl

from crankwise.codegen.fixed import Floats, Ints
from crankwise.trainer.config import SettingError
from crankwise.trainer.features.knock import KNOCK_BAR
from crankwise.trainer.learning.examples import SYNTHETIC_QUANTITY
from crankwise.trainer.plans import Plans

KNOCKING_BAR = 0.5  # where no limit says what knock is; no sensor's noise rings by so much
# In the simulator, models that learnt from so many knocking cycles called 10 % and 1 % of knock at
# twice the limit quiet.
FEWEST_KNOCKING = 5
ENOUGH_KNOCKING = 40


class Need(NamedTuple):
    """For training cycles on one side of a limit."""

    quantity: str
    side: str
    """Either "above" or "below"."""
    limit: float
    fewest: int = 1
    """With fewer, training stops."""
    enough: int = 10
    """With fewer, it gives a note."""

    def count(self, values: Floats) -> int:
        return int(np.sum(values > self.limit if self.side == "above" else values <= self.limit))


def knock_limit_bar(plans: Plans) -> float | None:
    """Above which a cycle knocks, or None if the model is not to tell."""
    gradings = plans.labelling.labels.gradings
    limits = [min(each.limits) for each in gradings if each.quantity == KNOCK_BAR]
    return min(limits, default=KNOCKING_BAR if KNOCK_BAR in plans.model.estimates else None)


def check_limit_coverage(plans: Plans, labels: pl.DataFrame, cylinders: Ints) -> list[str]:
    """For the training cycles. Stops where a limit cannot be learnt, and notes scarcity."""
    notes = []
    for need in _needs(plans):
        values = labels[need.quantity].cast(float).to_numpy()
        if need.side == "below" and need.quantity in plans.model.estimates:
            _check_clear_of_limit(need, values)
        # One model for all cylinders learns a limit from any of them, but never their knock.
        is_pooled = not plans.model.per_cylinder and need.quantity != KNOCK_BAR
        notes += check_need(need, values, np.ones_like(cylinders) if is_pooled else cylinders)
    return notes


def _check_clear_of_limit(need: Need, values: Floats) -> None:
    """A flag or a count may have no value under its limit, but many on it."""
    if (values == need.limit).any() and not (values < need.limit).any():
        raise SettingError(
            f"the limit on {need.quantity} is its lowest value, {need.limit:g}, so its estimate "
            "would fall on either side by chance. In [labels] limits, put it between two values."
        )


def _needs(plans: Plans) -> list[Need]:
    needs = []
    knock_bar = knock_limit_bar(plans)
    if knock_bar is not None:
        needs.append(Need(KNOCK_BAR, "above", knock_bar, FEWEST_KNOCKING, ENOUGH_KNOCKING))
    for grading in plans.labelling.labels.gradings:
        limit = grading.limits[0]
        is_covered = (grading.quantity, limit) == (KNOCK_BAR, knock_bar)
        if not (is_covered or _needs_no_recordings(plans, grading.quantity)):
            needs += [Need(grading.quantity, side, limit) for side in ("above", "below")]
    return needs


def _needs_no_recordings(plans: Plans, quantity: str) -> bool:
    """Synthetic burns reach past any limit on their angles. A class of CA50 has its own note."""
    if quantity == SYNTHETIC_QUANTITY:
        return True
    is_estimated = {quantity, SYNTHETIC_QUANTITY} <= set(plans.model.estimates)
    return quantity in ("ca10", "ca90") and is_estimated and plans.shifts_burns(plans.features)


def check_need(need: Need, values: Floats, cylinders: Ints) -> list[str]:
    """For the quantity's value in each training cycle. A cylinder with no values is not judged."""
    measured = np.unique(cylinders[np.isfinite(values)]).tolist()
    counts = {cylinder: need.count(values[cylinders == cylinder]) for cylinder in measured}
    count = min(counts.values(), default=need.enough)
    if count >= need.enough:
        return []

    finding = f"{need.quantity} is {need.side} {need.limit:g} in {count} of the training cycles"
    if len(counts) > 1:
        finding += f" of cylinder {min(counts, key=counts.__getitem__)}"
    if count >= need.fewest:
        return [
            f"Few cycles pass a limit: {finding}. With fewer than {need.enough}, even a cycle far "
            "past it can be missed. Record more such runs."
        ]
    raise SettingError(
        f"{finding}, and learning to tell takes {need.fewest} or more. Record such runs, state "
        f"another limit in [labels] limits, or take {need.quantity} out of those and of [model] "
        "estimate."
    )

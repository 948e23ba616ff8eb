"""Whether every cylinder has knocked often enough in training for a model to learn its sound.

Each cylinder is heard by its own path through the block. A model that never heard one knock reads
its heaviest knock as quiet, and scores perfectly on test runs in which it does not knock either.
"""

import numpy as np

from crankwise.codegen.fixed import Floats, Ints
from crankwise.trainer.config import SettingError
from crankwise.trainer.features.knock import KNOCK_BAR
from crankwise.trainer.plans import Plans

KNOCKING_BAR = 0.5  # where no limit says what knock is; no sensor's noise rings by so much
# In the simulator, models that learnt from so many knocking cycles called 10 % and 1 % of knock at
# twice the limit quiet.
FEWEST_KNOCKING = 5
ENOUGH_KNOCKING = 40


def knock_limit_bar(plans: Plans) -> float | None:
    """Above which a cycle knocks, or None if the model is not to tell."""
    for grading in plans.labelling.labels.gradings:
        if grading.quantity == KNOCK_BAR:
            return min(grading.limits)
    return KNOCKING_BAR if KNOCK_BAR in plans.model.estimates else None


def check_knock_coverage(knock_bar: Floats, cylinders: Ints, limit_bar: float) -> list[str]:
    """For the training cycles. Stops where knock cannot be learnt, and notes where it is scarce."""
    if np.isnan(knock_bar).all():
        return []  # it was not measured, which has an error of its own
    counts = {
        int(cylinder): int(np.sum(knock_bar[cylinders == cylinder] > limit_bar))
        for cylinder in np.unique(cylinders)
    }
    cylinder = min(counts, key=counts.__getitem__)
    if counts[cylinder] >= ENOUGH_KNOCKING:
        return []

    whose = f" of cylinder {cylinder}" if len(counts) > 1 else ""
    finding = f"is above {limit_bar:g} bar in {counts[cylinder]} of the training cycles{whose}"
    if counts[cylinder] >= FEWEST_KNOCKING:
        return [
            f"Knock is scarce: {KNOCK_BAR} {finding}. With fewer than {ENOUGH_KNOCKING}, even "
            "heavy knock can read as quiet. Record more runs that knock."
        ]
    raise SettingError(
        f"{KNOCK_BAR} {finding}, and learning its sound takes {FEWEST_KNOCKING} or more. Record "
        f"runs that knock, state a lower limit in [labels] limits, or take {KNOCK_BAR} out of the "
        "limits and of [model] estimate."
    )

"""Detectors that say when a quantity lies far past its trained range.

A burn far too early leaves only a faint ringing in the window, as a late one does. A regressor that
had to learn such burns as well would lose its precision on the faint ones within the range.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from sklearn.pipeline import Pipeline

from crankwise.codegen.fixed import Floats
from crankwise.codegen.lowering.builder import QUICK_LIMIT
from crankwise.codegen.stages.estimate import NAT, FarPast
from crankwise.trainer.learning.examples import Examples
from crankwise.trainer.learning.model_part import ModelPart
from crankwise.trainer.targets.detector import fitted_detector, log_odds_of

FEWEST_FAR_PAST = 20  # examples, from which a detector learns to find them
WEIGHT_DECAY = 5.0
# About the end of the range the regressor is sure enough, and either answer will do.
EITHER_ANSWER = (-0.25, 0.5)  # overshoots past the end
WELL_WITHIN = -0.5  # overshoots past the end, below which a bound is plainly false
TOLERANCE = 0.25  # of a logarithm of odds in integers, at the very worst

# A false bound may be off by the whole range. So a bound takes odds well above those of nearly all
# examples within it: 3 to 1 where the sensor hears every burn, and far more where it does not.
NEARLY_ALL = 0.995
MARGIN = 3.5  # these are logarithms of odds
BOUND_FROM = (1.0, 5.0)


class Size(NamedTuple):
    hidden_units: int
    pruned_units: int | None = None


# The odds of a burn far too early add up over cycles. Pruned to 8 units, the detector leant that
# way in a faint but sound run, which was then refused.
BELOW = Size(hidden_units=12)
ABOVE = Size(hidden_units=24, pruned_units=8)


@dataclass(frozen=True)
class FarPastDetector:
    pipeline: Pipeline
    """Predicts the log odds that the truth lies far past one end."""
    bound_from: float

    def says_past(self, X: Floats) -> np.ndarray:
        return self.pipeline.predict(X) >= self.bound_from

    def lower(self, part: ModelPart, name: str) -> str:
        """Add the stages, and give the one that holds the log odds."""
        odds = part.add_regressor(name, self.pipeline, TOLERANCE)
        steps = part.builder.shift_to_15_bits(odds, 0.0, QUICK_LIMIT / NAT, f"{name}_odds")
        assert steps.scale == 1 / NAT, "a network's output has a power of two for its step"
        return steps.stage

    def as_input(self, position: int) -> FarPast:
        """For an estimate's stage that has those odds at this position among its inputs."""
        return FarPast(input=position, bound_from=round(self.bound_from * NAT))


def far_past_detector(
    examples: Examples, overshoots: Floats, width: float, size: Size, seed: int
) -> FarPastDetector | None:
    """None if too few examples lie far past the end.

    `overshoots` says how far past it each example lies, where the regressor stops at 1.
    It is NaN for an example that is to be left out. `width` is the range's, in the same unit.
    """
    if np.sum(np.isfinite(overshoots) & (overshoots > 1)) < FEWEST_FAR_PAST:
        return None
    last_within, first_past = EITHER_ANSWER
    is_past = overshoots > first_past
    is_clear = is_past | (overshoots < last_within)
    detector = fitted_detector(
        examples[is_clear],
        is_past[is_clear],
        hidden_units=size.hidden_units,
        activation="relu",
        weight_decay=WEIGHT_DECAY,
        miss_cost=1.0,
        seed=seed,
        pruned_units=size.pruned_units,
    )
    pipeline = log_odds_of(detector)
    is_within = (overshoots < WELL_WITHIN) & (overshoots > -width)
    odds_within = np.quantile(pipeline.predict(examples.features[is_within]), NEARLY_ALL)
    return FarPastDetector(pipeline, float(np.clip(odds_within + MARGIN, *BOUND_FROM)))

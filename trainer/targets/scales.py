"""The scale on which a regressor learns a quantity."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from crankwise.codegen.fixed import INT16_MAX, Floats
from crankwise.codegen.lowering.builder import Builder, Tensor
from crankwise.trainer.labelling.columns import Column
from crankwise.trainer.targets.tables import INTERVALS, REACH, add_table, knots

# A label that scatters by a share of itself is noisy, so a small network does best. More
# features hold more noise, and more decay than they need would flatten the heaviest cycles.
NOISY_HIDDEN_UNITS = (16, 8)
WEIGHT_DECAY_A_FEATURE = 1 / 2
MOST_WEIGHT_DECAY = 24.0
# Below this share of the knee, a cycle is quiet.
QUIET_SHARE = 0.3
QUIET_WEIGHT = 0.15  # beside a cycle that rings; the quiet are many, and easy to estimate
FEWEST_TELLING = 40  # real estimates that set the deviation, even if some of them are quiet


class LoweredEstimate(NamedTuple):
    learnt: Tensor
    """On the regressor's scale, in 16 bits."""
    stage: str
    """Holds the quantity itself, in the column's steps."""


@dataclass(frozen=True)
class Scale:
    """The quantity as it is."""

    column: Column

    def learnt(self, values: Floats) -> Floats:
        """What the regressor is taught for these values of the quantity."""
        return values

    def restored(self, learnt: Floats) -> Floats:
        """The inverse of `learnt`."""
        return learnt

    def default_parameters(self, kind: str, feature_count: int) -> dict[str, Any]:
        """Where a kind's own defaults do not suit this scale."""
        return {}

    def weights(self, values: Floats) -> Floats | None:
        """How much a cycle with each of these values counts in the fit, unless all count alike."""
        return None

    def telling(self, estimates: Floats, is_real: np.ndarray) -> np.ndarray:
        """Whether the error of each estimate helps to set the standard deviation."""
        return np.ones(len(estimates), dtype=bool)

    def lower(self, builder: Builder, output: Tensor, highest: float) -> LoweredEstimate:
        """Add the stages after the regressor. Values above `highest` need only stay above it."""
        column = self.column
        output = builder.coarsened_for(output, 0.0, f"{column.stem}_coarse")
        value = builder.rescale(output, 0.0, column.step, INT16_MAX, f"{column.stem}_unbounded")
        return LoweredEstimate(value, value.stage)


@dataclass(frozen=True)
class LogScale(Scale):
    """log(1 + value / knee), so that a few heavy cycles do not outweigh those near a limit."""

    knee: float

    def learnt(self, values: Floats) -> Floats:
        return np.log1p(np.maximum(values, 0) / self.knee)

    def restored(self, learnt: Floats) -> Floats:
        return self.knee * np.expm1(np.maximum(learnt, 0))

    def default_parameters(self, kind: str, feature_count: int) -> dict[str, Any]:
        if kind != "mlp":
            return {}
        weight_decay = min(WEIGHT_DECAY_A_FEATURE * feature_count, MOST_WEIGHT_DECAY)
        return {"hidden_layer_sizes": NOISY_HIDDEN_UNITS, "alpha": weight_decay}

    def weights(self, values: Floats) -> Floats:
        weights = np.where(values > QUIET_SHARE * self.knee, 1, QUIET_WEIGHT)
        return (weights / weights.mean()).astype(np.float32)

    def telling(self, estimates: Floats, is_real: np.ndarray) -> np.ndarray:
        """Most cycles are quiet and next to exact, and would hide the errors of the rest."""
        is_telling = estimates > QUIET_SHARE * self.knee
        real = np.flatnonzero(is_real)
        rising = np.argsort(np.nan_to_num(estimates[real]), kind="stable")
        is_telling[real[rising[-FEWEST_TELLING:]]] = True
        return is_telling

    def lower(self, builder: Builder, output: Tensor, highest: float) -> LoweredEstimate:
        column = self.column
        # The table ends one knot past `highest`.
        top = float(self.learnt(np.array(highest))) * INTERVALS / (INTERVALS - 1)
        output = builder.coarsened_for(output, top / 2, f"{column.stem}_coarse")
        logarithm = builder.rescale(output, top / 2, top / 2 / REACH, REACH, f"{column.stem}_log")
        steps = self.restored(knots(0, top)) / column.step
        stage = add_table(builder, f"{column.stem}_unbounded", logarithm, steps)
        return LoweredEstimate(logarithm, stage)


def scale_of(column: Column) -> Scale:
    if column.knee is None:
        return Scale(column)
    return LogScale(column, column.knee)

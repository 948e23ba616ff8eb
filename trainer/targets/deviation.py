"""The standard deviation of an estimate, cycle by cycle, learnt from errors on unseen runs."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import minimize

from crankwise.codegen.fixed import Floats, Ints
from crankwise.codegen.lowering.tensor import Tensor
from crankwise.trainer.labelling.columns import Column
from crankwise.trainer.learning.examples import Examples
from crankwise.trainer.learning.model_part import ModelPart
from crankwise.trainer.targets.tables import REACH, add_table, knots

COVERAGE = 0.955  # of the out-of-fold errors lie within two deviations, as of a normal distribution
# Errors against the labels cannot show how far those are from the truth. The rig's TDC is known to
# a tenth of a degree at best, and the heat that goes to the walls shifts a burn by a little more.
LABEL_UNCERTAINTY = {"deg": 0.16}
MOST_CAUSES = 4  # features beside the estimate; with more, none stands out as the signal's strength
FEWEST_ERRORS = 20
SHRINKAGE_CYCLES = 30  # a slope counts for half where so many cycles show it
LOG_REACH = 8.0  # the varying part is followed from e**-8 to e**8 times the typical error


@dataclass(frozen=True)
class Deviation:
    """deviation = floor + typical * exp(weights @ causes + bias), and at most `ceiling`.

    The causes are the estimate itself and the features that are no points of a curve, such as the
    signal's level and the speed. So the deviation grows where the signal is faint.
    """

    columns: Ints
    """Of the features among the causes."""
    weights: Floats
    bias: float
    floor: float
    typical: float
    ceiling: float

    @classmethod
    def fitted(cls, examples: Examples, estimates: Floats, errors: Floats, span: float) -> Self:
        """From out-of-fold estimates, on the regressor's scale, and their absolute errors.

        `span` is the width of the trained range.
        """
        columns = np.flatnonzero([not curve for curve in examples.curves])
        if len(columns) > MOST_CAUSES:
            columns = columns[:0]
        if examples.is_real.sum() < FEWEST_ERRORS:
            # With next to no evidence, claim no more than that the truth is in the range.
            return cls(columns[:0], np.zeros(1), -LOG_REACH, span / 4, span / 4, span)

        causes = np.column_stack([estimates, examples.features[:, columns]])
        centres = causes.mean(axis=0)
        spreads = np.maximum(causes.std(axis=0), 1e-12)
        typical = max(float(errors.mean()), 1e-6 * span)
        floor, bias, slopes = _most_likely((causes - centres) / spreads, errors / typical)
        weights = slopes / spreads
        bias -= float(weights @ centres)

        # Synthetic cycles show the shape. Only real ones set the size.
        shape = typical * (floor + np.exp(np.clip(causes @ weights + bias, -LOG_REACH, LOG_REACH)))
        size = np.quantile((errors / shape)[examples.is_real], COVERAGE) / 2
        return cls(columns, weights, bias, size * typical * floor, size * typical, span)

    def lower(self, part: ModelPart, estimate: Tensor, column: Column) -> str:
        """Add the stages, and give the one that holds the deviation in the column's steps."""
        builder = part.builder
        causes = estimate
        if len(self.columns):
            # Scaling first leaves the other features out of the copy that joining makes.
            features = builder.features_in_15_bits(part.inputs.select(self.columns))
            causes = builder.join([estimate, features])
        exponent = builder.affine(
            causes,
            self.weights[None],
            self.bias,
            step=LOG_REACH / REACH,
            limits=(-REACH, REACH - 1),  # to which one instruction saturates
            stem=f"{column.stem}_log_sd",
        )
        varying = self.typical * np.exp(knots(-LOG_REACH, LOG_REACH))
        deviations = np.hypot(self.floor + varying, LABEL_UNCERTAINTY.get(column.unit, 0.0))
        deviations = np.minimum(deviations, self.ceiling)
        steps = np.maximum(deviations / column.step, 1)
        return add_table(builder, f"{column.stem}_sd", exponent, steps)


def _most_likely(causes: Floats, errors: Floats) -> tuple[float, float, Floats]:
    """The floor, bias and slopes under which these absolute errors are likeliest.

    Errors are taken to follow a Laplace distribution, so that a few wild ones do not rule.
    """

    def loss_and_gradient(values: Floats) -> tuple[float, Floats]:
        floor = np.exp(values[0])
        slopes = values[2:]
        varying = np.exp(np.clip(causes @ slopes + values[1], -LOG_REACH, LOG_REACH))
        scales = floor + varying
        loss = np.sum(np.log(scales) + errors / scales) + SHRINKAGE_CYCLES / 2 * slopes @ slopes
        by_scale = 1 / scales - errors / scales**2
        by_exponent = by_scale * varying
        by_slopes = by_exponent @ causes + SHRINKAGE_CYCLES * slopes
        return loss, np.array([by_scale.sum() * floor, by_exponent.sum(), *by_slopes])

    start = np.array([-1.0, -1.0, *np.zeros(causes.shape[1])])
    # A floor of a third of the mean error keeps a trend from promising errors that nothing showed.
    bounds = [(np.log(1 / 3), 1.0), *[(None, None)] * (len(start) - 1)]
    best = minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", bounds=bounds).x
    return float(np.exp(best[0])), float(best[1]), best[2:]

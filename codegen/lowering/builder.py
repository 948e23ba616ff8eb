"""Chooses scales from typical data, and adds the stages that every lowering shares."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from crankwise.codegen.fixed import (
    INT16_MAX,
    INT32_MAX,
    INT32_MIN,
    Floats,
    Ints,
    bit_length,
    nearest,
    rounding_half,
)
from crankwise.codegen.ir.graph import FEATURES, Graph, any_int32
from crankwise.codegen.lowering.options import Options
from crankwise.codegen.lowering.tensor import Scores, Tensor
from crankwise.codegen.stages.dense import Affine
from crankwise.codegen.stages.linear import Join, Rescale
from crankwise.codegen.stages.lookup import Lookup
from crankwise.codegen.stages.verdict import MAX_FRACTION

# By the width of the words: how many times further from their centre than in the typical data
# values may lie before they saturate.
HEADROOM = {16: 8.0, 32: 64.0}
# By the width of the words: the largest magnitude. 32-bit words leave room for 64-bit sums.
LIMIT = {16: INT16_MAX, 32: 2**26}
SCORE_LIMIT = 2**30 - 1  # so that the gap between two scores fits 32 bits
SCORE_HEADROOM = 256.0  # times the largest typical score
SUM_LIMIT = 2.0**61  # of a 64-bit sum, with room for its rounding
MOST_CUT_BITS = 6  # of a typical row's 16-bit weights, for the sake of 32-bit sums
QUICK_LIMIT = 2**14  # of the inputs of a layer that sums in 32 bits
NEAR_ZERO = 1 / 16  # of the way to saturation: the most headroom that leaving out a centre may cost
TINY = 1e-30  # stands in for a zero that would be divided by
NOT_A_FEATURE = -1


class TooNarrow(Exception):
    """The model's numbers span more than these words can hold."""


class FeaturesTooFine(Exception):
    """The model tells apart values that the 32-bit features cannot reach at their scales."""

    def __init__(self, doublings: Ints) -> None:
        self.doublings = doublings
        """For each feature, how often its scale must double."""


@dataclass(frozen=True)
class Squashing:
    """A function of at most 1 that has levelled off at plus and minus `reach`."""

    function: Callable[[Floats], Floats]
    reach: float


def centre_and_reach(typical: Floats) -> tuple[Floats, Floats]:
    """Each column's mid-range and half-range.

    A constant column gets a reach of its own size, and at least 1.
    """
    low = typical.min(axis=0)
    high = typical.max(axis=0)
    centre = (low + high) / 2
    reach = (high - low) / 2
    varies = reach > 1e-12 * np.abs(centre)
    return centre, np.where(varies, reach, np.maximum(np.abs(centre), 1.0))


def extreme_rows(values: Floats) -> Ints:
    """The numbers of the rows that hold some column's lowest or highest value."""
    return np.unique([values.argmin(axis=0), values.argmax(axis=0)])


def influence_on_values(typical: Floats, weights: Floats) -> Floats:
    """Each input's weight in a regressor's outputs, which count alike whatever their units."""
    _, output_reach = centre_and_reach(typical @ weights.T)
    return np.linalg.norm(weights / output_reach[:, None], axis=0)


def odds_step(largest: float) -> tuple[float, int]:
    """The step for log-odds of up to `largest`, and the number of steps that double the odds."""
    fraction = math.floor(math.log2(SCORE_LIMIT * math.log(2) / max(largest, TINY)))
    fraction = min(fraction, MAX_FRACTION)
    return math.log(2) / 2.0**fraction, 2 ** max(fraction, 0)


def _multipliers_and_shifts(ratios: Floats) -> tuple[Ints, Ints]:
    """Each ratio as multiplier / 2**shift, to 30 bits, in its lowest terms."""
    _, exponents = np.frexp(ratios)
    shifts = np.clip(30 - exponents, 0, 62).astype(np.int64)
    multipliers = nearest(np.ldexp(ratios, shifts))
    trailing_zeros = bit_length(multipliers & -multipliers) - 1
    spare = np.minimum(trailing_zeros, shifts).clip(0)
    return multipliers >> spare, shifts - spare


class Builder:
    """Adds a model's stages to a graph. `bits` is the width of inputs, weights and activations.

    With `narrow_sums`, a dense layer gives up a few bits of its weights if its sums then fit 32
    bits, which is much quicker. Weights are shaped (output, input) throughout.
    """

    def __init__(self, inputs: int, bits: int, options: Options, narrow_sums: bool = False) -> None:
        self.graph = Graph({FEATURES: any_int32(inputs)})
        self.bits = bits
        self.options = options
        self.narrow_sums = narrow_sums
        self.has_cut_bits = False
        # For stages that only copy, the feature that each of their columns holds.
        self._features_in: dict[str, Ints] = {FEATURES: np.arange(inputs)}

    @property
    def limit(self) -> int:
        """The largest magnitude of an input or activation."""
        return LIMIT[self.bits]

    @property
    def _largest_weight(self) -> float:
        return 2.0 ** (self.bits - 1) - 2

    def add(self, kind: Any, stem: str, *inputs: str, **fields: Any) -> str:
        """Add a stage of this class, and give its name, which starts with `stem`."""
        return self.graph.add(kind(name=self.graph.unused(stem), inputs=inputs, **fields))

    def width(self, stage: str) -> int:
        return len(self.graph.bounds(stage))

    def tensor(self, stage: str, scale: Any, offset: Any, typical: Floats) -> Tensor:
        """All of a stage's output, with this meaning."""
        ones = np.ones(self.width(stage))
        return Tensor(stage, np.arange(len(ones)), scale * ones, offset * ones, typical)

    def is_whole(self, x: Tensor) -> bool:
        return np.array_equal(x.columns, np.arange(self.width(x.stage)))

    def gathered(self, x: Tensor, stem: str = "arrange") -> str:
        """A stage that holds exactly the columns of x, in order."""
        if self.is_whole(x):
            return x.stage
        return self.add(Join, stem, x.stage, columns=x.columns)

    def join(self, parts: list[Tensor]) -> Tensor:
        """The parts' columns, one after another."""
        starts: dict[str, int] = {}
        width = 0
        for part in parts:
            if part.stage not in starts:
                starts[part.stage] = width
                width += self.width(part.stage)

        stage = parts[0].stage
        if len(starts) > 1:
            stage = self.add(Join, "join", *starts)
            self._features_in[stage] = np.concatenate([self._features(name) for name in starts])
        return Tensor(
            stage=stage,
            columns=np.concatenate([part.columns + starts[part.stage] for part in parts]),
            scale=np.hstack([part.scale for part in parts]),
            offset=np.hstack([part.offset for part in parts]),
            typical=np.hstack([part.typical for part in parts]),
        )

    def _features(self, stage: str) -> Ints:
        return self._features_in.get(stage, np.full(self.width(stage), NOT_A_FEATURE))

    def require_reach(self, x: Tensor, values: Floats) -> None:
        """Make sure that x does not saturate short of real `values`, shaped (row, column).

        These are the model's own landmarks, such as thresholds. Typical data need not reach them.
        """
        steps = x.in_steps(values)
        features = self._features(x.stage)[x.columns]
        is_feature = features != NOT_A_FEATURE

        farthest = np.abs(steps).max(axis=0)
        too_far = is_feature & (farthest > INT32_MAX)
        if too_far.any():
            doublings = np.zeros(self.width(FEATURES), dtype=np.int64)
            needed = np.ceil(np.log2(2 * farthest[too_far] / INT32_MAX)).astype(np.int64)
            np.maximum.at(doublings, features[too_far], needed)
            raise FeaturesTooFine(doublings)

        bounds = self.graph.bounds(x.stage)[x.columns]
        low = bounds.low.astype(float)
        high = bounds.high.astype(float)
        rounding = 1 + 1e-3 * (high - low)
        if ((steps < low - rounding) | (steps > high + rounding)).any():
            raise TooNarrow

    def steps(self, typical: Floats, reach: Floats, influence: Floats | None) -> Floats:
        """A step for each column. One with little influence trades precision for headroom."""
        if influence is not None:
            # Its rounding may grow to a quarter of what the strongest column's does to the result,
            # and its step at most 1024-fold.
            size = np.abs(typical).max(axis=0) + np.ptp(typical, axis=0)
            strongest = (np.minimum(reach, size) * influence).max()
            harmless_reach = 0.25 * strongest / np.maximum(influence, 1e-300)
            reach = np.clip(harmless_reach, reach, 1024 * reach)
        return reach * HEADROOM[self.bits] / self.limit

    def rescale(
        self, x: Tensor, centre: Any, step: Any, limit: Any = None, stem: str = "scale"
    ) -> Tensor:
        """x about the real value `centre`, in units of `step`, saturating at `limit` steps."""
        if limit is None:
            limit = self.limit
        ratios = np.clip(x.scale / step, -(2.0**30), 2.0**30)
        limit = limit * (1 - 1e-8)  # a shade under, since the multipliers are rounded
        reach = np.minimum(limit / np.abs(ratios), INT32_MAX).astype(np.int64)
        middle = nearest(np.clip(x.in_steps(centre), INT32_MIN, INT32_MAX))
        return self._add_rescale(x, ratios, middle, reach, reach, stem)

    def coarsened_for(self, x: Tensor, centre: float, stem: str) -> Tensor:
        """x in steps so coarse that every value's distance from `centre` fits 32 bits.

        Otherwise `rescale` would settle for a nearer centre, and saturate early.
        """
        bounds = self.graph.bounds(x.stage)[x.columns]
        farthest = bounds.magnitudes.astype(float) + np.abs(x.in_steps(centre))
        if farthest.max() <= INT32_MAX:
            return x
        # To 31 bits, which leaves room for rounding.
        doublings = np.ceil(np.log2(np.maximum(farthest / SCORE_LIMIT, 1)))
        return self.rescale(x, x.offset, np.abs(x.scale) * 2**doublings, INT32_MAX, stem)

    def shift_to_15_bits(self, x: Tensor, centre: Any, reach: Any, stem: str = "scale") -> Tensor:
        """x from -2**14 to 2**14 - 1, saturating about `reach` from `centre`, or up to twice that.

        Each step is x's own times a power of two, so one instruction scales and saturates. A
        column whose centre is near zero stays about zero, which saves the subtraction too.
        """
        doublings = np.ceil(np.log2(reach / QUICK_LIMIT / np.abs(x.scale)))
        ratios = np.sign(x.scale) * 2 ** np.minimum(-doublings, 30)
        _, shifts = _multipliers_and_shifts(ratios)
        half = rounding_half(shifts)
        below = np.minimum(QUICK_LIMIT / np.abs(ratios), INT32_MAX).astype(np.int64)
        above = np.maximum(below - half - 1, 0)
        middle = nearest(np.clip(x.in_steps(centre), INT32_MIN, INT32_MAX))
        # The half that rounds then cancels the centre.
        middle = np.where(np.abs(middle) <= NEAR_ZERO * below, np.minimum(half, below), middle)
        return self._add_rescale(x, ratios, middle, below, above, stem)

    def _add_rescale(
        self, x: Tensor, ratios: Floats, middle: Ints, below: Ints, above: Ints, stem: str
    ) -> Tensor:
        """x's integers, clamped to so far below and above `middle`, less that, times `ratios`."""
        low = np.maximum(middle - below, INT32_MIN)
        high = np.minimum(middle + above, INT32_MAX)
        rows = np.stack([x.columns, low, high, middle, *_multipliers_and_shifts(ratios)], axis=1)
        stage = self.add(Rescale, stem, x.stage, rows=rows)
        return self.tensor(stage, x.scale / ratios, middle * x.scale + x.offset, x.typical)

    def in_words(self, x: Tensor, influence: Floats | None = None) -> Tensor:
        """x as a whole stage whose values fit this builder's words."""
        if self.is_whole(x) and self.graph.bounds(x.stage).peak <= self.limit:
            return x
        is_constant = x.scale == 0
        if is_constant.any():
            # Any scale will do for such a column, as long as its integers count for nothing.
            words = self.in_words(replace(x, scale=np.where(is_constant, 1.0, x.scale)), influence)
            scale = np.where(is_constant, 0.0, words.scale)
            return replace(words, scale=scale, offset=np.where(is_constant, x.offset, words.offset))

        if self.narrow_sums and self.options.shares_inputs and x.stage == FEATURES:
            return self.features_in_15_bits(x)

        centre, reach = centre_and_reach(x.typical)
        finest = self.steps(x.typical, reach, influence)
        if self.narrow_sums:
            # The sixteenth bit goes to the weights.
            self.has_cut_bits = True
            return self.shift_to_15_bits(x, centre, 2 * QUICK_LIMIT * finest)
        # A power of two needs no multiplication. The step may be up to twice the finest.
        doublings = np.ceil(np.log2(finest / np.abs(x.scale)))
        return self.rescale(x, centre, np.abs(x.scale) * 2**doublings)

    def features_in_15_bits(self, x: Tensor) -> Tensor:
        """The features in 15 bits, by a stage that is the same whatever they mean to the model."""
        self.has_cut_bits = True
        typical = nearest(x.in_steps(x.typical)).astype(np.float64)
        integers = replace(x, scale=np.ones(len(x)), offset=np.zeros(len(x)), typical=typical)
        centre, reach = centre_and_reach(typical)
        words = self.shift_to_15_bits(integers, centre, HEADROOM[self.bits] * reach)
        return replace(words.scaled(x.scale, x.offset), typical=x.typical)

    def affine(
        self,
        x: Tensor,
        weights: Floats,
        bias: Any,
        step: Any,
        limits: tuple[int, int],
        centre: Any = 0.0,
        stem: str = "dense",
    ) -> Tensor:
        """weights @ x + bias about `centre`, in units of `step`, saturating at `limits` steps."""
        x = self.in_words(x, np.linalg.norm(weights, axis=0))
        step = step * np.ones(len(weights))
        per_step = weights * x.scale / step[:, None]
        constant = (weights @ x.offset + bias - centre) / step
        largest = np.abs(per_step).max(axis=1)
        if largest.max() >= INT32_MAX or np.abs(constant).max() >= SUM_LIMIT:
            raise TooNarrow

        input_peaks = self.graph.bounds(x.stage).magnitudes.astype(float)
        worst_sum = np.abs(per_step) @ input_peaks + np.abs(constant)
        room = np.minimum(
            self._largest_weight / np.maximum(largest, TINY),
            SUM_LIMIT / np.maximum(worst_sum, 1),
        )
        # Where a step is finer than 16-bit weights can reach, the row falls back on 32-bit ones.
        shifts = np.clip(np.floor(np.log2(room)), 0, 60).astype(np.int64)
        if self.narrow_sums:
            shifts = self._for_narrow_sums(shifts, worst_sum.max())
        stage = self.add(
            Affine,
            stem,
            x.stage,
            weights=nearest(np.ldexp(per_step, shifts[:, None])),
            bias=nearest(np.ldexp(constant, shifts)),
            shifts=shifts,
            low=limits[0],
            high=limits[1],
        )
        return self.tensor(stage, step, centre, x.typical @ weights.T + bias)

    def _for_narrow_sums(self, shifts: Ints, worst_sum: float) -> Ints:
        """One shift for all rows, at which every sum fits 32 bits, unless that costs too much."""
        # With a little room for the rounding of the weights.
        fitting = math.floor(math.log2(0.97 * INT32_MAX / max(worst_sum, 1)))
        shared = min(fitting, int(shifts.min()), 30)
        if shared < 0 or np.median(shifts) - shared > MOST_CUT_BITS:
            return shifts
        self.has_cut_bits = True
        return np.full_like(shifts, shared)

    def dense(self, x: Tensor, weights: Floats, bias: Any) -> Tensor:
        """A hidden layer with no activation, whose outputs fit this builder's words."""
        typical = x.typical @ weights.T + bias
        centre, reach = centre_and_reach(typical)
        step = self.steps(typical, reach, None)
        return self.affine(x, weights, bias, step, (-self.limit, self.limit), centre)

    def rectified(self, x: Tensor, weights: Floats, bias: Any, influence: Floats) -> Tensor:
        """A hidden layer through ReLU. `influence` is each unit's weight in the next layer."""
        typical = x.typical @ weights.T + bias
        _, reach = centre_and_reach(typical)
        # A unit that the typical data hardly wakes still gets room for its whole swing.
        step = self.steps(typical, np.maximum(typical.max(axis=0), reach), influence)
        layer = self.affine(x, weights, bias, step, (0, self.limit))
        return replace(layer, typical=np.maximum(typical, 0))

    def squashed(self, x: Tensor, weights: Floats, bias: Any, squashing: Squashing) -> Tensor:
        """A hidden layer through a table of the squashing function."""
        intervals = 512 if self.bits == 16 else 2048
        shift = 12 if self.bits == 16 else 17
        half_span = (intervals // 2) << shift

        typical = x.typical @ weights.T + bias
        # Where the layer's values are all small, the table's knots go where the values are.
        reach = min(squashing.reach, max(np.abs(typical).max(), TINY) * HEADROOM[self.bits])
        limits = (-half_span, half_span - 1)  # to which one instruction saturates
        sums = self.affine(x, weights, bias, reach / half_span, limits)

        knots = squashing.function(np.linspace(-reach, reach, intervals + 1))
        step = np.abs(knots).max() / self.limit
        table = nearest(knots / step)[None]
        stage = self.add(
            Lookup, "activation", sums.stage, tables=table, first=-half_span, shift=shift
        )
        return self.tensor(stage, step, 0.0, squashing.function(typical))

    def _output_ranges(self, x: Tensor, weights: Floats, bias: Any) -> Floats:
        """A range for each output, in steps no finer than the weights can resolve."""
        typical_peak = np.abs(x.typical @ weights.T + bias).max(axis=0)
        finest_step = np.abs(weights * x.scale).max(axis=1) / self._largest_weight
        return np.maximum(typical_peak * SCORE_HEADROOM, finest_step * SCORE_LIMIT).clip(TINY)

    def scores(self, x: Tensor, weights: Floats, bias: Any) -> Scores:
        """A last linear layer into a softmax. One row means two classes, and scores the second."""
        weights = np.atleast_2d(weights)
        bias = bias * np.ones(len(weights))
        if len(weights) == 1:
            return self.log_odds(x, np.vstack([0 * weights, weights]), np.append(0.0, bias))
        # What all classes share decides nothing, and would only use up precision.
        return self.log_odds(x, weights - weights.mean(axis=0), bias - bias.mean())

    def log_odds(self, x: Tensor, weights: Floats, bias: Floats) -> Scores:
        """A last linear layer whose outputs are log-odds, each kept as it is."""
        x = self.in_words(x, np.linalg.norm(weights, axis=0))
        largest = self._output_ranges(x, weights, bias).max()
        step, unit = odds_step(largest)
        if largest < 1e-3:
            # The odds are even whatever the scale, so all precision goes to the verdict.
            step = largest / SCORE_LIMIT
        scores = self.affine(x, weights, bias, step, (-SCORE_LIMIT, SCORE_LIMIT), stem="scores")
        return Scores(scores.stage, "softmax", unit)

    def value(self, x: Tensor, weights: Floats, bias: Any) -> Tensor:
        """A regressor's last linear layer. Each output gets a scale of its own."""
        weights = np.atleast_2d(weights)
        x = self.in_words(x, influence_on_values(x.typical, weights))
        step = 2.0 ** np.ceil(np.log2(self._output_ranges(x, weights, bias) / SCORE_LIMIT))
        return self.affine(x, weights, bias, step, (-SCORE_LIMIT, SCORE_LIMIT), stem="estimate")

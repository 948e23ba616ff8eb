"""Statistics of a stored record: its moments, and its ranks."""

from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field

from crankwise.codegen import fixed
from crankwise.codegen.fixed import INT32_MAX, Ints, round_shift
from crankwise.codegen.ir.ranges import Bounds, Proof, exact
from crankwise.codegen.stages.base import Position, Stage, StageCode, Vector
from crankwise.codegen.stages.ratios import quotient

MOMENTS = ("mean", "std", "skewness", "kurtosis", "mad", "min", "max", "rms")
RANKS = ("median", "mode", "range", "iqr")
SHAPE_FRACTION = 10  # standard scores, skewness and kurtosis are Q10
SHAPE_UNIT = 2**SHAPE_FRACTION
WEIGHT_FRACTION = 20  # the weights of bins are Q20
MOST_TOTAL_WEIGHT = 2 * 2**WEIGHT_FRACTION  # twice what they should add up to
FURTHEST_SCORE = 128 * SHAPE_UNIT  # in deviations; keeps the fourth powers within 64 bits
SORT_DIGITS = 256  # the radix sort takes a byte at a time


class Shape(Stage):
    """`MOMENTS` for each group of inputs, in steps of 1 / unit.

    Skewness and kurtosis are in steps of 1 / SHAPE_UNIT. Kurtosis is 3 for a normal distribution.
    """

    kind: Literal["shape"] = "shape"

    starts: Vector
    """Where each group begins."""
    length: Annotated[int, Field(ge=1, lt=2**16)]
    unit: Annotated[int, Field(ge=1, le=2**20)]
    first_bin: Position | None = None
    """If given, the moments are of the bins that count up from here.

    Each input is then the Q15 root of its bin's weight.
    """
    higher: bool = True
    """Without it, skewness and kurtosis are left at 0."""

    def describe(self) -> str:
        source = self.inputs[0]
        values = source if self.first_bin is None else f"the bins, weighed by {source} squared"
        return (
            f"For each group of {self.length}, the {', '.join(MOMENTS)} of {values}. "
            f"Skewness and kurtosis are Q{SHAPE_FRACTION}, and the others times {self.unit}."
        )

    def _values_and_weights(self, groups: Ints) -> tuple[Ints, Ints | None]:
        if self.first_bin is None:
            return groups * self.unit, None
        bins = (self.first_bin + np.arange(self.length)) * self.unit
        weights = round_shift(groups * groups, 30 - WEIGHT_FRACTION)
        running_total = np.minimum(weights.cumsum(axis=2), MOST_TOTAL_WEIGHT)
        return np.broadcast_to(bins, groups.shape), np.diff(running_total, prepend=0)

    def reference(self, *inputs: Ints) -> Ints:
        groups = inputs[0][:, self.starts[:, None] + np.arange(self.length)]
        values, weights = self._values_and_weights(groups)

        def mean_of(terms: Ints) -> Ints:
            if weights is None:
                return (terms.sum(axis=2) + self.length // 2) // self.length
            return round_shift((terms * weights).sum(axis=2), WEIGHT_FRACTION)

        mean = mean_of(values)
        gaps = values - mean[:, :, None]
        variance = mean_of(gaps * gaps)
        deviation = fixed.sqrt(variance)
        skewness = kurtosis = np.zeros_like(mean)
        if self.higher:
            scores = quotient(gaps, deviation[:, :, None], SHAPE_FRACTION, FURTHEST_SCORE)
            squares = round_shift(scores * scores, SHAPE_FRACTION)
            skewness = mean_of(round_shift(squares * scores, SHAPE_FRACTION))
            kurtosis = mean_of(round_shift(squares * squares, SHAPE_FRACTION))
        moments = [
            mean,
            deviation,
            np.clip(skewness, -INT32_MAX, INT32_MAX),
            np.clip(kurtosis, -INT32_MAX, INT32_MAX),
            mean_of(np.abs(gaps)),
            values.min(axis=2),
            values.max(axis=2),
            fixed.sqrt(variance + mean * mean),
        ]
        return np.stack(moments, axis=2).reshape(len(groups), -1)

    def bounds(self, proof: Proof, *inputs: Bounds) -> Bounds:
        (source,) = inputs
        proof.require(
            (self.starts >= 0) & (self.starts <= len(source) - self.length),
            "groups within its input",
        )
        if self.first_bin is None:
            value = source.peak * self.unit
            total_weight = self.length
            excess = 1
        else:
            proof.fits("a weight", source.peak**2 + 2**9, 32)
            value = (self.first_bin + self.length) * self.unit
            total_weight = MOST_TOTAL_WEIGHT
            excess = 2  # weights that add up to too much raise a mean by as much
        gap = (1 + excess) * value
        half = 2**WEIGHT_FRACTION
        fourth_power = FURTHEST_SCORE**4 >> 3 * SHAPE_FRACTION
        proof.fits("a gap from the mean", excess * gap, 31)
        proof.fits("the sum of squares", gap * gap * total_weight + half, 64)
        proof.fits("the power", 2 * excess * gap * gap, 63)
        proof.fits("the sum of fourth powers", fourth_power * total_weight + half, 64)
        peaks = {
            "mean": excess * value,
            "std": 2 * gap,
            "skewness": INT32_MAX,
            "kurtosis": INT32_MAX,
            "mad": excess * gap,
            "min": value,
            "max": value,
            "rms": 2 * gap,
        }
        every_peak = np.tile(exact([peaks[moment] for moment in MOMENTS]), len(self.starts))
        return Bounds(-every_peak, every_peak)

    def emit(self, code: StageCode) -> None:
        code.use("shape")
        fields = {
            "starts": code.table("starts", self.starts, 32),
            "groups": f"{len(self.starts)}u",
            "length": f"{self.length}u",
            "unit": self.unit,
            "first_bin": -1 if self.first_bin is None else self.first_bin,
            "higher": int(self.higher),
        }
        shape = code.constant("cw_shape", "shape", fields)
        code.on_finish(f"cw_shapes({code.output}, {code.input()}, &{shape});")


def _modes(ordered: Ints) -> Ints:
    """The commonest value in each sorted row, or the least of those that are equally common."""
    places = np.arange(ordered.shape[1])
    starts_run = np.diff(ordered, prepend=ordered[:, :1]) > 0
    run_starts = np.maximum.accumulate(np.where(starts_run, places, 0), axis=1)
    longest_run_ends = (places - run_starts).argmax(axis=1)
    return ordered[np.arange(len(ordered)), longest_run_ends]


class Order(Stage):
    """`RANKS`, in quarters of a count."""

    kind: Literal["order"] = "order"
    in_place: ClassVar[bool] = True

    def describe(self) -> str:
        return f"The median, mode, range and interquartile range of {self.inputs[0]}, in Q2."

    def reference(self, *inputs: Ints) -> Ints:
        ordered = np.sort(inputs[0], axis=1)
        quartiles = fixed.nearest(4 * np.percentile(ordered, [0, 25, 50, 75, 100], axis=1))
        lowest, first, median, third, highest = quartiles
        return np.stack([median, 4 * _modes(ordered), highest - lowest, third - first], axis=1)

    def bounds(self, proof: Proof, *inputs: Bounds) -> Bounds:
        (record,) = inputs
        proof.require(len(record) >= len(RANKS), "at least four values")
        proof.fits("a value", record, 16)
        return Bounds.each(-4 * record.peak, 8 * record.peak, len(RANKS))

    def emit(self, code: StageCode) -> None:
        code.use("order")
        count = len(code.input_bounds())
        spare = code.scratch(count + SORT_DIGITS, name="spare")
        code.on_finish(f"cw_order({code.output}, {count}u, {spare});")

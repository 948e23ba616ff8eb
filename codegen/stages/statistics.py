"""Statistics of a stored record: its moments, and its ranks."""

from typing import TYPE_CHECKING, Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field

from crankwise.codegen import fixed
from crankwise.codegen.fixed import INT32_MAX, Ints, round_shift
from crankwise.codegen.ir.ranges import Bounds, Proof, exact
from crankwise.codegen.stages.base import Position, Stage, Vector
from crankwise.codegen.stages.ratios import quotient

if TYPE_CHECKING:
    from crankwise.codegen.ir.stage_code import StageCode

MOMENTS = ("mean", "std", "skewness", "kurtosis", "mad", "min", "max", "rms")
RANKS = ("median", "mode", "range", "iqr")
SHAPE_UNIT = 2**10  # of skewness and kurtosis
_WEIGHT, _FURTHEST = 2**20, 2**17


class Shape(Stage):
    """`MOMENTS` for each group of inputs, in steps of 1 / unit. Kurtosis is 3 for a normal distribution."""

    kind: Literal["shape"] = "shape"

    starts: Vector
    length: Annotated[int, Field(ge=1, lt=2**16)]
    unit: Annotated[int, Field(ge=1, le=2**20)]
    first_bin: Position | None = None
    """If given, the moments are of the bins that count up from here, and each input is the Q15 root of a weight."""
    higher: bool = True
    """Without it, skewness and kurtosis are left at 0."""

    def reference(self, *inputs: Ints) -> Ints:
        x = inputs[0][:, self.starts[:, None] + np.arange(self.length)]
        values, weights = x * self.unit, np.ones(1, dtype=np.int64)
        if self.first_bin is not None:
            values = np.broadcast_to((self.first_bin + np.arange(self.length)) * self.unit, x.shape)
            weights = np.diff(
                np.minimum(round_shift(x * x, 10).cumsum(axis=2), 2 * _WEIGHT), prepend=0
            )

        def mean_of(terms: Ints) -> Ints:
            total = (terms * weights).sum(axis=2)
            return (
                (total + self.length // 2) // self.length
                if self.first_bin is None
                else round_shift(total, 20)
            )

        mean = mean_of(values)
        gaps = values - mean[:, :, None]
        variance, higher = mean_of(gaps * gaps), [0 * mean] * 2
        deviation = fixed.sqrt(variance)
        if self.higher:
            z = quotient(gaps, deviation[:, :, None], 10, _FURTHEST)
            square = round_shift(z * z, 10)
            higher = [
                np.clip(mean_of(round_shift(square * other, 10)), -INT32_MAX, INT32_MAX)
                for other in (z, square)
            ]
        ends = values.min(axis=2), values.max(axis=2)
        outputs = [
            mean,
            deviation,
            *higher,
            mean_of(np.abs(gaps)),
            *ends,
            fixed.sqrt(variance + mean * mean),
        ]
        return np.stack(outputs, axis=2).reshape(len(x), -1)

    def bounds(self, proof: Proof, *inputs: Bounds) -> Bounds:
        (source,) = inputs
        proof.require(
            (self.starts >= 0) & (self.starts <= len(source) - self.length),
            "groups within its input",
        )
        value, weight, excess = source.peak * self.unit, self.length, 1
        if self.first_bin is not None:
            proof.fits("a weight", source.peak**2 + 2**9, 32)
            value, weight, excess = (self.first_bin + self.length) * self.unit, 2 * _WEIGHT, 2
        gap = (1 + excess) * value
        proof.fits("a gap from the mean", excess * gap, 31)
        proof.fits("the sum of squares", gap * gap * weight + 2**20, 64)
        proof.fits("the power", 2 * excess * gap * gap, 63)
        proof.fits("the sum of fourth powers", (_FURTHEST**4 >> 30) * weight + 2**20, 64)
        peaks = [
            excess * value,
            2 * gap,
            INT32_MAX,
            INT32_MAX,
            excess * gap,
            value,
            value,
            2 * gap,
        ] * len(self.starts)
        return Bounds(-exact(peaks), exact(peaks))

    def emit(self, code: "StageCode") -> None:
        code.use("shape")
        sizes = [
            f"{len(self.starts)}u",
            f"{self.length}u",
            self.unit,
            -1 if self.first_bin is None else self.first_bin,
        ]
        shape = code.constant(
            "cw_shape", "shape", [code.table("starts", self.starts, 32), *sizes, int(self.higher)]
        )
        code.on_finish(f"cw_shapes({code.output}, {code.input()}, &{shape});")


class Order(Stage):
    """`RANKS`, in quarters of a count."""

    kind: Literal["order"] = "order"
    in_place: ClassVar[bool] = True

    def reference(self, *inputs: Ints) -> Ints:
        ordered, places = np.sort(inputs[0], axis=1), np.arange(inputs[0].shape[1])
        starts = np.maximum.accumulate(
            places * (np.diff(ordered, prepend=ordered[:, :1]) > 0), axis=1
        )
        mode = ordered[np.arange(len(ordered)), (places - starts).argmax(axis=1)]
        lowest, first, median, third, highest = fixed.nearest(
            4 * np.percentile(ordered, [0, 25, 50, 75, 100], axis=1)
        )
        return np.stack([median, 4 * mode, highest - lowest, third - first], axis=1)

    def bounds(self, proof: Proof, *inputs: Bounds) -> Bounds:
        (record,) = inputs
        proof.require(len(record) >= len(RANKS), "at least four values")
        proof.fits("a value", record, 16)
        return Bounds.each(-4 * record.peak, 8 * record.peak, len(RANKS))

    def emit(self, code: "StageCode") -> None:
        code.use("order")
        count = len(code.input_bounds())
        code.on_finish(f"cw_order({code.output}, {count}u, {code.scratch(count + 256)});")

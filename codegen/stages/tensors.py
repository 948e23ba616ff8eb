"""What neural networks need beside weights: sums, pooling, products and normalisation."""

from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field

from crankwise.codegen import fixed
from crankwise.codegen.fixed import INT16_MAX, Ints, round_shift, rounding_half
from crankwise.codegen.ir.ranges import Bounds, Proof, exact
from crankwise.codegen.stages.base import Count, Int32, Matrix, Shift, Stage, StageCode, Vector
from crankwise.codegen.stages.linear import shifted
from crankwise.codegen.stages.networks import Window
from crankwise.codegen.stages.ratios import quotient
from crankwise.codegen.stages.verdict import MAX_FRACTION, odds


def _saturated(values: Ints) -> Ints:
    return np.clip(values, -INT16_MAX, INT16_MAX)


class Mix(Stage):
    """clamp((each input * its row of factors + bias) / 2**shift, low, high).

    There are one or two inputs. The factors and the bias repeat along them.
    """

    kind: Literal["mix"] = "mix"
    in_place: ClassVar[bool] = True

    factors: Matrix
    bias: Vector
    shift: Shift
    low: Int32
    high: Int32

    @property
    def _period(self) -> int:
        return len(self.bias)

    def describe(self) -> str:
        terms = " plus ".join(f"{name} times its factor" for name in self.inputs)
        return f"Value by value: {terms}, plus a bias, divided by 2^{self.shift} and saturated."

    def reference(self, *inputs: Ints) -> Ints:
        total = self.bias
        for values, factors in zip(inputs, self.factors, strict=True):
            total = total + values.reshape(len(values), -1, self._period) * factors
        mixed = np.clip(round_shift(total, self.shift), self.low, self.high)
        return mixed.reshape(inputs[0].shape)

    def bounds(self, proof: Proof, *inputs: Bounds) -> Bounds:
        size = len(inputs[0])
        proof.require(
            self.factors.shape == (len(inputs), self._period) and len(inputs) <= 2,
            "factors for each input",
        )
        proof.require(
            all(len(source) == size for source in inputs) and size % self._period == 0,
            "inputs of whole periods",
        )
        proof.require(self.low <= self.high, "limits in order")
        proof.fits("a factor", int(np.abs(self.factors).max()), 32)
        reach = abs(exact(self.bias))
        for source, factors in zip(inputs, self.factors, strict=True):
            reach = reach + source.peak * abs(exact(factors))
        one_period = shifted(proof, "a sum", Bounds(-reach, reach), np.array([self.shift]))
        return one_period.clipped(self.low, self.high)[np.arange(size) % self._period]

    def emit(self, code: StageCode) -> None:
        code.use("tensor")
        has_second = len(self.inputs) == 2
        fields = {
            "first": code.table("factors_0", self.factors[0], 32),
            "second": code.table("factors_1", self.factors[1], 32) if has_second else "CW_NULL",
            "bias": code.table("bias", self.bias + rounding_half(self.shift), 64),
            "count": f"{code.size}u",
            "period": f"{self._period}u",
            "shift": f"{self.shift}u",
            "low": self.low,
            "high": self.high,
        }
        mix = code.constant("cw_mix", "mix", fields)
        second = code.input(1) if has_second else "CW_NULL"
        code.on_finish(f"cw_mix_values({code.output}, {second}, &{mix});")


class Pool(Stage):
    """Each channel's largest value in each window, or its sum, / 2**shift, in 16 bits."""

    kind: Literal["pool"] = "pool"

    window: Window
    largest: bool
    shift: Annotated[int, Field(ge=0, le=30)] = 0

    def describe(self) -> str:
        pooled = "largest value" if self.largest else "sum"
        return (
            f"Each channel's {pooled} over {self.window.taps} steps of {self.inputs[0]}, at "
            f"{self.window.places} places, divided by 2^{self.shift} and saturated to 16 bits."
        )

    def reference(self, *inputs: Ints) -> Ints:
        if self.largest:
            pooled = self.window.slid(inputs[0], padding=-INT16_MAX).max(axis=2)
        else:
            pooled = self.window.slid(inputs[0]).sum(axis=2)
        return _saturated(round_shift(pooled, self.shift)).reshape(len(pooled), -1)

    def bounds(self, proof: Proof, *inputs: Bounds) -> Bounds:
        (source,) = inputs
        self.window.check(proof, source)
        proof.fits("an input", source.peak, 16)
        terms = 1 if self.largest else self.window.taps
        proof.fits("a sum", source.peak * terms + (1 << self.shift), 32)
        return Bounds.each(-INT16_MAX, INT16_MAX, self.window.places * self.window.channels)

    def emit(self, code: StageCode) -> None:
        code.use("tensor")
        fields = {
            "window": "&" + self.window.constant(code),
            "largest": int(self.largest),
            "shift": f"{self.shift}u",
        }
        pooling = code.constant("cw_pooling", "pooling", fields)
        code.on_finish(f"cw_pool({code.output}, {code.input()}, &{pooling});")


class Products(Stage):
    """For each group, each row of the first input dotted with each row of the second.

    The products are divided by 2**shift and saturated to 16 bits.
    """

    kind: Literal["products"] = "products"

    groups: Annotated[int, Field(ge=1, le=2**24)]
    depth: Count
    """The values in a row."""
    shift: Shift

    def describe(self) -> str:
        first, second = self.inputs
        return (
            f"The dot product of each row of {first} with each row of {second} in its group, "
            f"divided by 2^{self.shift} and saturated to 16 bits."
        )

    def reference(self, *inputs: Ints) -> Ints:
        records = len(inputs[0])
        first, second = (each.reshape(records, self.groups, -1, self.depth) for each in inputs)
        sums = fixed.product(first, second.swapaxes(2, 3))
        return _saturated(round_shift(sums, self.shift)).reshape(records, -1)

    def _rows_in_group(self, source: Bounds) -> int:
        return len(source) // (self.groups * self.depth)

    def bounds(self, proof: Proof, *inputs: Bounds) -> Bounds:
        first, second = inputs
        proof.require(
            [len(each) % (self.groups * self.depth) == 0 for each in inputs], "whole rows"
        )
        proof.fits("a sum", first.peak * second.peak * self.depth + (1 << self.shift), 64)
        size = self.groups * self._rows_in_group(first) * self._rows_in_group(second)
        return Bounds.each(-INT16_MAX, INT16_MAX, size)

    def emit(self, code: StageCode) -> None:
        code.use("tensor")
        fields = {
            "groups": f"{self.groups}u",
            "rows": f"{self._rows_in_group(code.input_bounds(0))}u",
            "columns": f"{self._rows_in_group(code.input_bounds(1))}u",
            "depth": f"{self.depth}u",
            "shift": f"{self.shift}u",
        }
        shape = code.constant("cw_product_shape", "shape", fields)
        code.on_finish(f"cw_products({code.output}, {code.input(0)}, {code.input(1)}, &{shape});")


class GroupStage(Stage):
    """Gives Q15 values for each group of `size` inputs."""

    in_place: ClassVar[bool] = True

    size: Count

    def groups_of(self, values: Ints) -> Ints:
        """Shaped (record, group, value)."""
        return values.reshape(len(values), -1, self.size)

    def bounds(self, proof: Proof, *inputs: Bounds) -> Bounds:
        (source,) = inputs
        proof.require(len(source) % self.size == 0, "whole groups")
        return Bounds.each(-INT16_MAX, INT16_MAX, len(source))

    def group_fields(self, code: StageCode) -> dict[str, object]:
        return {"groups": f"{code.size // self.size}u", "size": f"{self.size}u"}


class Normalise(GroupStage):
    """Each group's deviations from its mean, over the root of their sum of squares plus epsilon.

    The deviations are first multiplied by `size`, which keeps them whole.
    """

    kind: Literal["normalise"] = "normalise"

    epsilon: Annotated[int, Field(ge=0, lt=2**61)]

    def describe(self) -> str:
        return (
            f"Each group of {self.size} values of {self.inputs[0]}, less its mean "
            "and scaled to a length of 1, in Q15."
        )

    def reference(self, *inputs: Ints) -> Ints:
        groups = self.groups_of(inputs[0])
        centred = groups * self.size - groups.sum(axis=2, keepdims=True)
        length = fixed.sqrt((centred**2).sum(axis=2, keepdims=True) + self.epsilon)
        return quotient(centred, length, 15, INT16_MAX).reshape(len(groups), -1)

    def bounds(self, proof: Proof, *inputs: Bounds) -> Bounds:
        deviation = 2 * self.size * inputs[0].peak
        proof.fits("a deviation", deviation, 32)
        proof.fits("the sum of squares", self.size * deviation**2 + self.epsilon, 63)
        return super().bounds(proof, *inputs)

    def emit(self, code: StageCode) -> None:
        code.use("tensor")
        fields = self.group_fields(code) | {"epsilon": self.epsilon}
        normalisation = code.constant("cw_normalisation", "normalisation", fields)
        code.on_finish(f"cw_normalise({code.output}, &{normalisation});")


class Softmax(GroupStage):
    """For scores in which 2**fraction doubles the odds."""

    kind: Literal["softmax"] = "softmax"

    fraction: Annotated[int, Field(ge=0, le=MAX_FRACTION)]

    def describe(self) -> str:
        return f"The softmax of each group of {self.size} values of {self.inputs[0]}, in Q15."

    def reference(self, *inputs: Ints) -> Ints:
        scores = self.groups_of(inputs[0])
        each_odds = odds(scores.max(axis=2, keepdims=True) - scores, self.fraction)
        total = each_odds.sum(axis=2, keepdims=True)
        return quotient(each_odds, total, 15, INT16_MAX).reshape(len(scores), -1)

    def bounds(self, proof: Proof, *inputs: Bounds) -> Bounds:
        proof.fits("a gap between scores", 2 * inputs[0].peak, 32)
        proof.fits("the total odds", 32768 * self.size, 32)
        return super().bounds(proof, *inputs)

    def emit(self, code: StageCode) -> None:
        code.use("tensor")
        fields = self.group_fields(code) | {"fraction": f"{self.fraction}u"}
        scores = code.constant("cw_score_groups", "scores", fields)
        code.on_finish(f"cw_softmax({code.output}, &{scores});")

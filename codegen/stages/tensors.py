"""What attention needs beside weights: products of activations, normalisation and softmax."""

from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field

from crankwise.codegen import fixed
from crankwise.codegen.fixed import INT16_MAX, Ints, round_shift
from crankwise.codegen.ir.ranges import Bounds, Proof
from crankwise.codegen.stages.base import Count, Shift, Stage, StageCode
from crankwise.codegen.stages.ratios import quotient
from crankwise.codegen.stages.verdict import MAX_FRACTION, odds


def _saturated(values: Ints) -> Ints:
    return np.clip(values, -INT16_MAX, INT16_MAX)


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

"""What neural networks need beside weights: sums, pooling, products of activations, and normalisation."""

from typing import TYPE_CHECKING, Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field

from crankwise.codegen import fixed
from crankwise.codegen.fixed import INT16_MAX, Ints, round_shift
from crankwise.codegen.ir.ranges import Bounds, Proof, exact
from crankwise.codegen.stages.base import Count, Int32, Matrix, Shift, Stage, Vector
from crankwise.codegen.stages.linear import shifted
from crankwise.codegen.stages.networks import Window
from crankwise.codegen.stages.ratios import quotient
from crankwise.codegen.stages.verdict import MAX_FRACTION, odds

if TYPE_CHECKING:
    from crankwise.codegen.ir.stage_code import StageCode


class Mix(Stage):
    """clamp((each input * its row of factors + bias) / 2**shift, low, high). The tables repeat along the inputs."""

    kind: Literal["mix"] = "mix"
    in_place: ClassVar[bool] = True

    factors: Matrix
    bias: Vector
    shift: Shift
    low: Int32
    high: Int32

    def reference(self, *inputs: Ints) -> Ints:
        total = sum(
            x.reshape(len(x), -1, len(self.bias)) * own
            for x, own in zip(inputs, self.factors, strict=True)
        )
        return np.clip(round_shift(total + self.bias, self.shift), self.low, self.high).reshape(
            inputs[0].shape
        )

    def bounds(self, proof: Proof, *inputs: Bounds) -> Bounds:
        size = len(inputs[0])
        proof.require(
            self.factors.shape == (len(inputs), len(self.bias)) and len(inputs) <= 2,
            "factors for each input",
        )
        proof.require(
            {len(x) for x in inputs} == {size} and size % len(self.bias) == 0,
            "inputs of whole periods",
        )
        proof.require(self.low <= self.high, "limits in order")
        proof.fits("a factor", int(np.abs(self.factors).max()), 32)
        reach = sum(
            x.peak * abs(exact(own)) for x, own in zip(inputs, self.factors, strict=True)
        ) + abs(exact(self.bias))
        period = shifted(proof, "a sum", Bounds(-reach, reach), np.array([self.shift])).clipped(
            self.low, self.high
        )
        return period[np.arange(size) % len(period)]

    def emit(self, code: "StageCode") -> None:
        code.use("tensor")
        factors = [code.table(f"factors_{n}", own, 32) for n, own in enumerate(self.factors)]
        bias = code.table("bias", self.bias + (1 << self.shift) // 2, 64)
        fields = [
            *[*factors, "CW_NULL"][:2],
            bias,
            f"{len(self.bias)}u",
            f"{self.shift}u",
            self.low,
            self.high,
        ]
        second = code.input(1) if len(factors) > 1 else "CW_NULL"
        code.on_finish(
            f"cw_mix_values({code.output}, {second}, {code.size}u, &{code.constant('cw_mix', 'mix', fields)});"
        )


class Pool(Stage):
    """Each channel's largest value in each window, or its sum, divided by 2**shift and saturated to 16 bits."""

    kind: Literal["pool"] = "pool"

    window: Window
    largest: bool
    shift: Annotated[int, Field(ge=0, le=30)] = 0

    def reference(self, *inputs: Ints) -> Ints:
        windows = self.window.slid(inputs[0], -INT16_MAX * self.largest)
        pooled = windows.max(axis=2) if self.largest else windows.sum(axis=2)
        return np.clip(round_shift(pooled, self.shift), -INT16_MAX, INT16_MAX).reshape(
            len(windows), -1
        )

    def bounds(self, proof: Proof, *inputs: Bounds) -> Bounds:
        (source,) = inputs
        self.window.check(proof, source)
        proof.fits("an input", source.peak, 16)
        proof.fits(
            "a sum", source.peak * (1 if self.largest else self.window.taps) + (1 << self.shift), 32
        )
        return Bounds.each(-INT16_MAX, INT16_MAX, self.window.places * self.window.channels)

    def emit(self, code: "StageCode") -> None:
        code.use("tensor")
        window = self.window.constant(code)
        code.on_finish(
            f"cw_pool({code.output}, {code.input()}, &{window}, {int(self.largest)}, {self.shift}u, INT16_MAX);"
        )


class Products(Stage):
    """For each group, each row of the first input dotted with each of the second, / 2**shift, in 16 bits."""

    kind: Literal["products"] = "products"

    groups: Annotated[int, Field(ge=1, le=2**24)]
    depth: Count
    shift: Shift

    def reference(self, *inputs: Ints) -> Ints:
        a, b = (x.reshape(len(x), self.groups, -1, self.depth) for x in inputs)
        return np.clip(
            round_shift(fixed.product(a, b.swapaxes(2, 3)), self.shift), -INT16_MAX, INT16_MAX
        ).reshape(len(a), -1)

    def bounds(self, proof: Proof, *inputs: Bounds) -> Bounds:
        a, b = inputs
        proof.require(
            len(a) % (self.groups * self.depth) == len(b) % (self.groups * self.depth) == 0,
            "whole rows",
        )
        proof.fits("a sum", a.peak * b.peak * self.depth + (1 << self.shift), 64)
        return Bounds.each(-INT16_MAX, INT16_MAX, len(a) * len(b) // (self.groups * self.depth**2))

    def emit(self, code: "StageCode") -> None:
        code.use("tensor")
        rows = (len(code.input_bounds(n)) // (self.groups * self.depth) for n in range(2))
        sizes = ", ".join(f"{size}u" for size in (self.groups, *rows, self.depth, self.shift))
        code.on_finish(f"cw_products({code.output}, {code.input(0)}, {code.input(1)}, {sizes});")


class GroupStage(Stage):
    """Gives Q15 values for each group of `size` inputs."""

    in_place: ClassVar[bool] = True

    size: Count

    def groups_of(self, x: Ints) -> Ints:
        return x.reshape(len(x), -1, self.size)

    def bounds(self, proof: Proof, *inputs: Bounds) -> Bounds:
        (source,) = inputs
        proof.require(len(source) % self.size == 0, "whole groups")
        return Bounds.each(-INT16_MAX, INT16_MAX, len(source))

    def arguments(self, code: "StageCode") -> str:
        code.use("tensor")
        return f"{code.output}, {code.size // self.size}u, {self.size}u"


class Normalise(GroupStage):
    """Each group's deviations from its mean, times `size`, over the root of their sum of squares plus epsilon."""

    kind: Literal["normalise"] = "normalise"

    epsilon: Annotated[int, Field(ge=0, lt=2**61)]

    def reference(self, *inputs: Ints) -> Ints:
        x = self.groups_of(inputs[0])
        centred = x * self.size - x.sum(axis=2, keepdims=True)
        root = fixed.sqrt((centred**2).sum(axis=2, keepdims=True) + self.epsilon)
        return quotient(centred, root, 15, INT16_MAX).reshape(len(x), -1)

    def bounds(self, proof: Proof, *inputs: Bounds) -> Bounds:
        proof.fits("a deviation", peak := 2 * self.size * inputs[0].peak, 32)
        proof.fits("the sum of squares", self.size * peak**2 + self.epsilon, 63)
        return super().bounds(proof, *inputs)

    def emit(self, code: "StageCode") -> None:
        code.on_finish(f"cw_normalise({self.arguments(code)}, {self.epsilon});")


class Softmax(GroupStage):
    """For scores in which 2**fraction doubles the odds."""

    kind: Literal["softmax"] = "softmax"

    fraction: Annotated[int, Field(ge=0, le=MAX_FRACTION)]

    def reference(self, *inputs: Ints) -> Ints:
        x = self.groups_of(inputs[0])
        each = odds(x.max(axis=2, keepdims=True) - x, self.fraction)
        return quotient(each, each.sum(axis=2, keepdims=True), 15, INT16_MAX).reshape(len(x), -1)

    def bounds(self, proof: Proof, *inputs: Bounds) -> Bounds:
        proof.fits("a gap between scores", 2 * inputs[0].peak, 32)
        proof.fits("the total odds", 32768 * self.size, 32)
        return super().bounds(proof, *inputs)

    def emit(self, code: "StageCode") -> None:
        code.on_finish(f"cw_softmax({self.arguments(code)}, {self.fraction}u);")

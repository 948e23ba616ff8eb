"""A change of scale for many values, or the sum of two tensors of different scales."""

from typing import ClassVar, Literal

import numpy as np

from crankwise.codegen.fixed import Ints, round_shift, rounding_half
from crankwise.codegen.ir.ranges import Bounds, Proof, exact
from crankwise.codegen.stages.base import Int32, Matrix, Shift, Stage, StageCode, Vector
from crankwise.codegen.stages.linear import shifted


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
    def period(self) -> int:
        return len(self.bias)

    def describe(self) -> str:
        terms = " plus ".join(f"{name} times its factor" for name in self.inputs)
        return f"Value by value: {terms}, plus a bias, divided by 2^{self.shift} and saturated."

    def reference(self, *inputs: Ints) -> Ints:
        total = self.bias
        for values, factors in zip(inputs, self.factors, strict=True):
            total = total + values.reshape(len(values), -1, self.period) * factors
        mixed = np.clip(round_shift(total, self.shift), self.low, self.high)
        return mixed.reshape(inputs[0].shape)

    def bounds(self, proof: Proof, *inputs: Bounds) -> Bounds:
        size = len(inputs[0])
        proof.require(
            self.factors.shape == (len(inputs), self.period) and len(inputs) <= 2,
            "factors for each input",
        )
        proof.require(
            all(len(source) == size for source in inputs) and size % self.period == 0,
            "inputs of whole periods",
        )
        proof.require(self.low <= self.high, "limits in order")
        proof.fits("a factor", int(np.abs(self.factors).max()), 32)
        reach = abs(exact(self.bias))
        for source, factors in zip(inputs, self.factors, strict=True):
            reach = reach + source.peak * abs(exact(factors))
        one_period = shifted(proof, "a sum", Bounds(-reach, reach), np.array([self.shift]))
        return one_period.clipped(self.low, self.high)[np.arange(size) % self.period]

    def declare(self, code: StageCode, period: int, stem: str = "") -> str:
        """Declare a `cw_mix` with tables of this length, a multiple of its own; give the name."""
        code.use("mix")
        fields: dict[str, object] = {"first": "CW_NULL", "second": "CW_NULL"}
        for key, factors in zip(list(fields), self.factors, strict=False):
            fields[key] = code.table(f"{stem}{key}", np.resize(factors, period), 32)
        bias = np.resize(self.bias + rounding_half(self.shift), period)
        fields |= {
            "bias": code.table(f"{stem}bias", bias, 64),
            "period": f"{period}u",
            "shift": f"{self.shift}u",
            "low": self.low,
            "high": self.high,
        }
        return code.constant("cw_mix", f"{stem}mix", fields)

    def call(self, code: StageCode, target: str, stem: str = "") -> str:
        """The C statement that mixes the stage's inputs into a `cw_target`."""
        mix = self.declare(code, self.period, stem)
        second = code.input(1) if len(self.factors) == 2 else "CW_NULL"
        count = len(code.input_bounds())
        return f"cw_mix_values({target}, {code.input()}, {second}, {count}u, &{mix});"

    def emit(self, code: StageCode) -> None:
        code.on_finish(self.call(code, f"cw_to32({code.output})"))

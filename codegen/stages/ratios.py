"""Division and logarithms."""

from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from crankwise.codegen.fixed import Ints, bit_length, nearest, round_shift
from crankwise.codegen.ir.ranges import Bounds, Proof
from crankwise.codegen.stages.base import Stage

if TYPE_CHECKING:
    from crankwise.codegen.ir.stage_code import StageCode

LOG_UNIT = 2**15
_KNOTS = nearest(LOG_UNIT * np.log2(1 + np.arange(65) / 64))


def quotient(values: Any, divisors: Ints, fraction: int, limit: int) -> Ints:
    """values / divisors * 2**fraction, as `cw_quotient` approximates it."""
    positive = np.maximum(divisors, 1)
    length = bit_length(positive)
    top = positive << 32 - length >> 16
    return np.clip(
        round_shift(values * ((2**31 + top // 2) // top << 14), 29 + length - fraction),
        -limit,
        limit,
    )


class Ratio(Stage):
    """Equal groups of the first input, each over its element of the second, times 2**fraction and saturated."""

    kind: Literal["ratio"] = "ratio"
    in_place: ClassVar[bool] = True

    fraction: Annotated[int, Field(ge=0, le=30)]
    limit: Annotated[int, Field(ge=1, lt=2**31)]

    def reference(self, *inputs: Ints) -> Ints:
        values, divisors = inputs
        groups = values.reshape(*divisors.shape, -1)
        return quotient(groups, divisors[:, :, None], self.fraction, self.limit).reshape(
            values.shape
        )

    def bounds(self, proof: Proof, *inputs: Bounds) -> Bounds:
        values, divisors = inputs
        proof.require(
            len(values) % len(divisors) == 0 and self.inputs[0] != self.inputs[1],
            "a divisor for each group",
        )
        proof.fits("a product", (values.peak << 30) + 2**60, 64)
        return Bounds.each(-self.limit * bool(values.low.min() < 0), self.limit, len(values))

    def emit(self, code: "StageCode") -> None:
        code.use("ratio")
        groups = len(code.input_bounds(1))
        code.on_finish(
            f"cw_ratios({code.output}, {code.input(1)}, {groups}u, {code.size // groups}u, "
            f"{self.fraction}u, {self.limit});"
        )


class Logarithm(Stage):
    """LOG_UNIT * log2 of each input. One below 1 counts as 1."""

    kind: Literal["logarithm"] = "logarithm"
    in_place: ClassVar[bool] = True

    def reference(self, *inputs: Ints) -> Ints:
        positive = np.maximum(inputs[0], 1)
        length = bit_length(positive)
        top = positive << 32 - length
        knot = top >> 25 & 63
        return (
            (length - 1 << 15)
            + _KNOTS[knot]
            + round_shift(np.diff(_KNOTS)[knot] * (top >> 10 & 0x7FFF), 15)
        )

    def bounds(self, proof: Proof, *inputs: Bounds) -> Bounds:
        (source,) = inputs
        return Bounds.each(0, LOG_UNIT * max(source.peak, 1).bit_length(), len(source))

    def emit(self, code: "StageCode") -> None:
        code.use("ratio")
        code.on_finish(
            f"cw_logarithms({code.output}, {code.size}u, {code.table('knots', _KNOTS, 16, signed=False)});"
        )

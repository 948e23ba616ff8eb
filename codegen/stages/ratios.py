"""Division and logarithms."""

from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from crankwise.codegen.fixed import Ints, bit_length, nearest, round_shift
from crankwise.codegen.ir.ranges import Bounds, Proof
from crankwise.codegen.stages.base import Stage, StageCode

LOG_UNIT = 2**15  # logarithms are Q15
_LOG_KNOTS = nearest(LOG_UNIT * np.log2(1 + np.arange(65) / 64))


def quotient(values: Any, divisors: Ints, fraction: int, limit: int) -> Ints:
    """values / divisors * 2**fraction within +-limit, as `cw_quotient` approximates it.

    A divisor below 1 counts as 1.
    """
    positive = np.maximum(divisors, 1)
    length = bit_length(positive)
    top_16_bits = (positive << (32 - length)) >> 16
    reciprocal = ((2**31 + top_16_bits // 2) // top_16_bits) << 14
    return np.clip(round_shift(values * reciprocal, 29 + length - fraction), -limit, limit)


class Ratio(Stage):
    """Equal groups of the first input, each over its element of the second.

    The quotients have `fraction` bits after the point, and are saturated to +-limit.
    """

    kind: Literal["ratio"] = "ratio"
    in_place: ClassVar[bool] = True

    fraction: Annotated[int, Field(ge=0, le=30)]
    limit: Annotated[int, Field(ge=1, lt=2**31)]

    def describe(self) -> str:
        values, divisors = self.inputs
        return f"Each value of {values} over {divisors}, in Q{self.fraction}, saturated."

    def reference(self, *inputs: Ints) -> Ints:
        values, divisors = inputs
        groups = values.reshape(*divisors.shape, -1)
        quotients = quotient(groups, divisors[:, :, None], self.fraction, self.limit)
        return quotients.reshape(values.shape)

    def bounds(self, proof: Proof, *inputs: Bounds) -> Bounds:
        values, divisors = inputs
        proof.require(
            len(values) % len(divisors) == 0 and self.inputs[0] != self.inputs[1],
            "a divisor for each group",
        )
        # The reciprocal reaches 2**30, and the half that rounds the product 2**60.
        proof.fits("a product", (values.peak << 30) + 2**60, 64)
        lowest = -self.limit if values.low.min() < 0 else 0
        return Bounds.each(lowest, self.limit, len(values))

    def emit(self, code: StageCode) -> None:
        code.use("ratio")
        groups = len(code.input_bounds(1))
        fields = {
            "groups": f"{groups}u",
            "size": f"{code.size // groups}u",
            "fraction": f"{self.fraction}u",
            "limit": self.limit,
        }
        division = code.constant("cw_division", "division", fields)
        code.on_finish(f"cw_ratios({code.output}, {code.input(1)}, &{division});")


class Logarithm(Stage):
    """LOG_UNIT * log2 of each input plus `offset`. A sum below 1 counts as 1."""

    kind: Literal["logarithm"] = "logarithm"
    in_place: ClassVar[bool] = True

    offset: Annotated[int, Field(ge=0)] = 0
    """Values far below it then differ by next to nothing."""

    def describe(self) -> str:
        added = f" plus {self.offset}" if self.offset else ""
        return f"The logarithm to base 2 of each value of {self.inputs[0]}{added}, in Q15."

    def reference(self, *inputs: Ints) -> Ints:
        positive = np.maximum(inputs[0] + self.offset, 1)
        length = bit_length(positive)
        # With its highest bit at the top of 32, the next 6 choose a knot and 15 more interpolate.
        mantissa = positive << (32 - length)
        knot = (mantissa >> 25) & 63
        fraction = (mantissa >> 10) & 0x7FFF
        rise = round_shift(np.diff(_LOG_KNOTS)[knot] * fraction, 15)
        return (length - 1) * LOG_UNIT + _LOG_KNOTS[knot] + rise

    def bounds(self, proof: Proof, *inputs: Bounds) -> Bounds:
        (source,) = inputs
        if self.offset:
            proof.fits("a value with the offset", source.peak + self.offset, 32)
        highest = max(source.peak + self.offset, 1)
        low = int(self.reference(source.low.astype(np.int64)).min())
        return Bounds.each(low, LOG_UNIT * highest.bit_length(), len(source))

    def emit(self, code: StageCode) -> None:
        code.use("ratio")
        knots = code.table("knots", _LOG_KNOTS, 16, signed=False)
        code.on_finish(f"cw_logarithms({code.output}, {code.size}u, {self.offset}, {knots});")

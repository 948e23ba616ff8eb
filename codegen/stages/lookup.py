"""Functions of single values: tables, and products."""

from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field

from crankwise.codegen.fixed import INT16_MAX, INT32_MAX, Ints, round_shift, rounding_half
from crankwise.codegen.ir.ranges import Bounds, Proof, exact
from crankwise.codegen.stages.base import Int32, Matrix, Shift, Stage, StageCode
from crankwise.codegen.stages.linear import shifted

MAX_HALVINGS = 30  # the longest shift that `cw_shift32` takes


class Lookup(Stage):
    """Linear interpolation between knots that start at input `first` and are 2**shift apart."""

    kind: Literal["lookup"] = "lookup"
    in_place: ClassVar[bool] = True

    tables: Matrix
    """One row of knots for all inputs, or a row for each."""
    first: Int32
    shift: Annotated[int, Field(ge=0, le=30)]
    halving: bool = False
    """The table repeats past its end, each time at half the height, as an exponential decays."""

    @property
    def _span(self) -> int:
        """From the first knot's input to the last one's."""
        return (self.tables.shape[1] - 1) << self.shift

    @property
    def last(self) -> int:
        """Inputs above this one give the same as it does."""
        reach = (MAX_HALVINGS + 1) * self._span - 1 if self.halving else self._span
        return min(self.first + reach, INT32_MAX)

    @property
    def _knots(self) -> Ints:
        """The tables with the last knot twice, so that every knot has one after it."""
        return np.pad(self.tables, ((0, 0), (0, 1)), mode="edge")

    def describe(self) -> str:
        return (
            f"A function of each value of {self.inputs[0]}, in the format of its table: "
            f"linear interpolation between {self.tables.shape[1]} knots, {1 << self.shift} apart."
        )

    def reference(self, *inputs: Ints) -> Ints:
        place = np.clip(inputs[0], self.first, self.last) - self.first
        halvings: Ints | int = 0
        if self.halving:
            halvings, place = np.divmod(place, self._span)
        knot, fraction = np.divmod(place, 1 << self.shift)
        knots = self._knots
        table = np.arange(len(knots))
        below = knots[table, knot]
        rise = knots[table, knot + 1] - below
        return round_shift(below + round_shift(rise * fraction, self.shift), halvings)

    def bounds(self, proof: Proof, *inputs: Bounds) -> Bounds:
        (source,) = inputs
        proof.require(
            len(self.tables) in (1, len(source)) and self._span, "one table, or one for each input"
        )
        lowest = exact(np.broadcast_to(self.tables.min(axis=1), len(source)))
        highest = exact(np.broadcast_to(self.tables.max(axis=1), len(source)))
        values = Bounds(lowest, highest)
        proof.fits("a rise between knots", int((highest - lowest).max()), 32)
        if not self.halving:
            proof.fits("a rounded value", values.peak, 32)
            return values
        proof.require(self._span.bit_count() == 1 and 1 < self._span < 2**31, "a period of 2**n")
        proof.fits("a rounded value", values.peak + rounding_half(MAX_HALVINGS), 32)
        return Bounds(np.minimum(lowest, 0), np.maximum(highest, 0))

    def declare(self, code: StageCode, count: int, needs_clamp: bool = True, stem: str = "") -> str:
        """Declare the knots and the `cw_lookup` for `count` inputs, and give the name of that."""
        code.use("lookup")
        bits = self.knot_bits
        fields: dict[str, object] = {"knots16": "CW_NULL", "knots32": "CW_NULL"}
        fields |= {
            f"knots{bits}": code.table(f"{stem}knots", self._knots, bits),
            "count": f"{count}u",
            "first": self.first,
            "last": self.last,
            "needs_clamp": int(needs_clamp),
            "shift": f"{self.shift}u",
            "stride": f"{self._knots.shape[1] if len(self.tables) > 1 else 0}u",
            "halving": f"{self._span.bit_length() - 1 if self.halving else 0}u",
        }
        return code.constant("cw_lookup", f"{stem}lookup", fields)

    @property
    def knot_bits(self) -> int:
        """16 where the knots fit that, and the interpolation's product fits 32."""
        steepest = int(np.abs(np.diff(self.tables)).max())
        is_narrow = np.abs(self.tables).max() <= INT16_MAX
        return 16 if is_narrow and (steepest + 1) << self.shift <= INT32_MAX else 32

    def emit(self, code: StageCode) -> None:
        source = code.input_bounds()
        needs_clamp = source.low.min() < self.first or source.high.max() > self.last
        lookup = self.declare(code, code.size, needs_clamp)
        code.on_finish(f"cw_lookup{self.knot_bits}({code.output}, &{lookup});")


class Multiply(Stage):
    """The products of two inputs, element by element, divided by 2**shift."""

    kind: Literal["multiply"] = "multiply"

    shift: Shift

    def describe(self) -> str:
        first, second = self.inputs
        return f"Each value of {first} times that of {second}, divided by 2^{self.shift}."

    def reference(self, *inputs: Ints) -> Ints:
        return round_shift(inputs[0] * inputs[1], self.shift)

    def bounds(self, proof: Proof, *inputs: Bounds) -> Bounds:
        first, second = inputs
        proof.require(len(first) == len(second), "inputs of one length")
        by_lowest = first.times(second.low)
        by_highest = first.times(second.high)
        products = Bounds(
            np.minimum(by_lowest.low, by_highest.low), np.maximum(by_lowest.high, by_highest.high)
        )
        return shifted(proof, "a product", products, np.array([self.shift]))

    def emit(self, code: StageCode) -> None:
        code.use("multiply")
        fields = {"count": f"{code.size}u", "shift": f"{self.shift}u"}
        products = code.constant("cw_multiplication", "products", fields)
        code.on_finish(
            f"cw_multiply({code.output}, {code.input(0)}, {code.input(1)}, &{products});"
        )

"""Functions of single values: tables, and products."""

from typing import TYPE_CHECKING, Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field

from crankwise.codegen.fixed import INT16_MAX, INT32_MAX, Ints, round_shift
from crankwise.codegen.ir.ranges import Bounds, Proof, exact
from crankwise.codegen.stages.base import Int32, Matrix, Shift, Stage
from crankwise.codegen.stages.linear import shifted

if TYPE_CHECKING:
    from crankwise.codegen.ir.stage_code import StageCode

MAX_HALVINGS = 30


class Lookup(Stage):
    """Linear interpolation between knots that start at input `first` and are 2**shift apart."""

    kind: Literal["lookup"] = "lookup"
    in_place: ClassVar[bool] = True

    tables: Matrix
    """One row for all inputs, or a row for each."""
    first: Int32
    shift: Annotated[int, Field(ge=0, le=30)]
    halving: bool = False
    """The table goes on past its end, each time at half the height, as a decaying exponential does."""

    @property
    def _span(self) -> int:
        return self.tables.shape[1] - 1 << self.shift

    @property
    def last(self) -> int:
        return min(
            self.first + ((MAX_HALVINGS + 1) * self._span - 1 if self.halving else self._span),
            INT32_MAX,
        )

    @property
    def _padded(self) -> Ints:
        return np.pad(self.tables, ((0, 0), (0, 1)), mode="edge")

    def reference(self, *inputs: Ints) -> Ints:
        place = np.clip(inputs[0], self.first, self.last) - self.first
        halvings, place = np.divmod(place, self._span) if self.halving else (0, place)
        knots = (place >> self.shift) + np.arange(len(self.tables)) * self._padded.shape[1]
        below, above = self._padded.ravel()[knots], self._padded.ravel()[knots + 1]
        return round_shift(
            below + round_shift((above - below) * (place & (1 << self.shift) - 1), self.shift),
            halvings,
        )

    def bounds(self, proof: Proof, *inputs: Bounds) -> Bounds:
        (source,) = inputs
        proof.require(
            len(self.tables) in (1, len(source)) and self._span, "one table, or one for each input"
        )
        proof.require(
            not self.halving or (self._span.bit_count() == 1 and 1 < self._span < 2**31),
            "a period of 2**n",
        )
        ones = np.ones(len(source), dtype=np.int64)
        values = Bounds(
            exact(self.tables.min(axis=1) * ones), exact(self.tables.max(axis=1) * ones)
        )
        proof.fits("a rise between knots", int((values.high - values.low).max()), 32)
        proof.fits("a rounded value", values.peak + (1 << MAX_HALVINGS - 1) * self.halving, 32)
        return (
            Bounds(np.minimum(values.low, 0), np.maximum(values.high, 0))
            if self.halving
            else values
        )

    def tables_in(self, code: "StageCode", bits: int, within: bool) -> tuple[str, str]:
        """The names of its knots and of its `cw_lookup`."""
        code.use("lookup")
        stride = self._padded.shape[1] * (len(self.tables) > 1)
        sizes = [
            f"{size}u"
            for size in (self.shift, stride, (self._span.bit_length() - 1) * self.halving)
        ]
        return code.table("knots", self._padded, bits), code.constant(
            "cw_lookup", "how", [self.first, self.last, int(within), *sizes]
        )

    def emit(self, code: "StageCode") -> None:
        steepest, source = int(np.abs(np.diff(self.tables)).max()), code.input_bounds()
        bits = (
            16
            if np.abs(self.tables).max() <= INT16_MAX and steepest + 1 << self.shift <= INT32_MAX
            else 32
        )
        knots, how = self.tables_in(
            code, bits, self.first <= source.low.min() and source.high.max() <= self.last
        )
        code.on_finish(f"cw_lookup{bits}({code.output}, {code.size}u, {knots}, &{how});")


class Multiply(Stage):
    """The products of two inputs, element by element, divided by 2**shift."""

    kind: Literal["multiply"] = "multiply"

    shift: Shift

    def reference(self, *inputs: Ints) -> Ints:
        return round_shift(inputs[0] * inputs[1], self.shift)

    def bounds(self, proof: Proof, *inputs: Bounds) -> Bounds:
        first, second = inputs
        proof.require(len(first) == len(second), "inputs of one length")
        ends = first.times(second.low), first.times(second.high)
        products = Bounds(
            np.minimum(ends[0].low, ends[1].low), np.maximum(ends[0].high, ends[1].high)
        )
        return shifted(proof, "a product", products, np.array([self.shift]))

    def emit(self, code: "StageCode") -> None:
        code.use("multiply")
        code.on_finish(
            f"cw_multiply({code.output}, {code.input(0)}, {code.input(1)}, {code.size}u, {self.shift}u);"
        )

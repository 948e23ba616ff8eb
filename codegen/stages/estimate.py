"""An estimate as the result gives it: within its trained range, and with its standard deviation."""

from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field

from crankwise.codegen.c_text import if_block
from crankwise.codegen.fixed import INT16_MAX, Ints
from crankwise.codegen.ir.ranges import Bounds, Proof
from crankwise.codegen.stages.base import Position, Record, Stage, StageCode

Int16 = Annotated[int, Field(ge=-INT16_MAX, le=INT16_MAX)]
NAT = 256  # steps in one unit of a natural logarithm of odds
SURE = 3 * NAT  # 20 to 1
RULED_OUT = -12 * NAT  # the log odds of a fault where nothing listens for it
DOUBT_FACTOR = 3


class FarPast(Record):
    """An input with the log odds that the truth lies far past an end, whatever the estimate says.

    While they are not SURE either way, the deviation is DOUBT_FACTOR times a bound's.
    """

    input: Position
    bound_from: Int16
    """The log odds from which the result is a bound at that end."""

    @property
    def sure_from(self) -> int:
        return max(self.bound_from, SURE)


class BoundedEstimate(Stage):
    """The estimate within its trained range, its deviation, and -1 or 1 if it is only a bound.

    The first inputs are the estimate and its standard deviation. The fields below say where
    any others are.
    """

    kind: Literal["bounded_estimate"] = "bounded_estimate"
    VALUE: ClassVar[int] = 0
    DEVIATION: ClassVar[int] = 1
    BOUND: ClassVar[int] = 2
    ABSENT: ClassVar[int] = -(2**15)

    low: Int16
    high: Int16
    bound_deviation: Annotated[int, Field(ge=1, le=INT16_MAX // DOUBT_FACTOR)]
    """The deviation that a bound is given, since nothing says how far past it the truth lies."""
    far_below: FarPast | None = None
    far_above: FarPast | None = None
    absent_input: Position | None = None
    """The verdict that the quantity does not exist. Value and deviation are then ABSENT."""
    doubt_input: Position | None = None
    """The estimate of CA50. Where that is a bound, the burn is unlike any that this estimate has
    learnt from, and its deviation is DOUBT_FACTOR times a bound's."""

    @property
    def code_bytes(self) -> int:
        return 100

    @property
    def element_names(self) -> tuple[str, ...]:
        return ("value", "deviation", "bound")

    @property
    def _watched_ends(self) -> list[tuple[FarPast, int]]:
        """Where both make a bound, the last counts."""
        ends = [(self.far_above, self.high), (self.far_below, self.low)]
        return [(far_past, end) for far_past, end in ends if far_past]

    def reference(self, *inputs: Ints) -> Ints:
        estimate, deviation = inputs[:2]
        is_in_doubt = np.zeros(estimate.shape, dtype=bool)
        for far_past, end in self._watched_ends:
            odds = inputs[far_past.input]
            estimate = np.where(odds >= far_past.bound_from, end, estimate)
            is_in_doubt |= (odds > -SURE) & (odds < far_past.sure_from)
        if self.doubt_input is not None:
            is_in_doubt |= inputs[self.doubt_input][:, [self.BOUND]] != 0
        bound = (estimate >= self.high).astype(np.int64) - (estimate <= self.low)
        deviation = np.where(bound, self.bound_deviation, deviation)
        deviation = np.where(is_in_doubt, DOUBT_FACTOR * self.bound_deviation, deviation)
        result = np.hstack([np.clip(estimate, self.low, self.high), deviation, bound])
        if self.absent_input is not None:
            result[inputs[self.absent_input][:, 0] == 1] = (self.ABSENT, self.ABSENT, 0)
        return result

    def bounds(self, proof: Proof, *inputs: Bounds) -> Bounds:
        sizes = dict(enumerate(map(len, inputs)))
        proof.require(sizes.get(0) == sizes.get(1) == 1, "an estimate and a deviation")
        for far_past, _ in self._watched_ends:
            proof.require(sizes.get(far_past.input) == 1, "its odds as inputs")
        if self.absent_input is not None:
            proof.require(sizes.get(self.absent_input) == 2, "its verdict as an input")
        if self.doubt_input is not None:
            proof.require(sizes.get(self.doubt_input) == 3, "another estimate as an input")
        proof.require(self.low < self.high, "a range that rises")
        proof.fits("the deviation", inputs[1], 16)
        widest = max(inputs[1].peak, DOUBT_FACTOR * self.bound_deviation)
        return Bounds.of((self.ABSENT, self.high), (self.ABSENT, widest), (-1, 1))

    def emit(self, code: StageCode) -> None:
        def result(value: object, deviation: object, bound: int) -> list[str]:
            return [
                f"{code.output_at(self.VALUE)} = {value};",
                f"{code.output_at(self.DEVIATION)} = {deviation};",
                f"{code.output_at(self.BOUND)} = {bound};",
            ]

        code.on_finish(
            f"const int32_t lowest = {self.low};",
            f"const int32_t highest = {self.high};",
            f"const int32_t bound_deviation = {self.bound_deviation};",
            f"int32_t estimate = {code.input_at(0)};",
            "",
        )
        for far_past, end in self._watched_ends:
            is_past = f"{code.input_at(far_past.input)} >= {far_past.bound_from}"
            code.on_finish(*if_block(is_past, [f"estimate = {end};"]))
        code.on_finish(
            *result("estimate", code.input_at(1), 0),
            *if_block("estimate >= highest", result("highest", "bound_deviation", 1)),
            *if_block("estimate <= lowest", result("lowest", "bound_deviation", -1)),
        )
        widen = f"{code.output_at(self.DEVIATION)} = {DOUBT_FACTOR} * bound_deviation;"
        for far_past, _ in self._watched_ends:
            odds = code.input_at(far_past.input)
            is_in_doubt = f"({odds} > -{SURE}) && ({odds} < {far_past.sure_from})"
            why = "/* The truth may or may not lie past that end of the range. */"
            code.on_finish(*if_block(is_in_doubt, [why, widen]))
        if self.doubt_input is not None:
            is_bound = f"{code.input_at(self.doubt_input, self.BOUND)} != 0"
            why = "/* The burn is unlike any that this estimate has learnt from. */"
            code.on_finish(*if_block(is_bound, [why, widen]))
        if self.absent_input is not None:
            absent = ["/* There is nothing to estimate. */", *result("INT16_MIN", "INT16_MIN", 0)]
            code.on_finish(*if_block(f"{code.input_at(self.absent_input)} == 1", absent))

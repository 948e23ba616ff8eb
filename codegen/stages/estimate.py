"""An estimate as the result gives it: within its trained range, and with its standard deviation."""

from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field

from crankwise.codegen.c_text import if_block
from crankwise.codegen.fixed import INT16_MAX, Ints
from crankwise.codegen.ir.ranges import Bounds, Proof
from crankwise.codegen.stages.base import Position, Stage, StageCode

Int16 = Annotated[int, Field(ge=-INT16_MAX, le=INT16_MAX)]
SURE = 9900  # the confidence from which a verdict that the truth is far below is trusted either way
DOUBT_FACTOR = 3


class BoundedEstimate(Stage):
    """The estimate within its trained range, its deviation, and -1 or 1 if it is only a bound.

    The first inputs are the estimate and its standard deviation. Any others are verdicts, which
    apply if their class is 1.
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
    far_below_input: Position | None = None
    """The verdict that the truth lies below the range, whatever the estimate says.

    Where it is not SURE, the truth may be at either end, and the deviation is DOUBT_FACTOR
    times a bound's.
    """
    absent_input: Position | None = None
    """The verdict that the quantity does not exist. Value and deviation are then ABSENT."""

    @property
    def code_bytes(self) -> int:
        return 100

    @property
    def element_names(self) -> tuple[str, ...]:
        return ("value", "deviation", "bound")

    def reference(self, *inputs: Ints) -> Ints:
        estimate, deviation = inputs[:2]
        if self.far_below_input is not None:
            estimate = np.where(inputs[self.far_below_input][:, :1] == 1, self.low, estimate)
        bound = (estimate >= self.high).astype(np.int64) - (estimate <= self.low)
        deviation = np.where(bound, self.bound_deviation, deviation)
        if self.far_below_input is not None:
            is_in_doubt = inputs[self.far_below_input][:, 1:2] < SURE
            deviation = np.where(is_in_doubt, DOUBT_FACTOR * self.bound_deviation, deviation)
        result = np.hstack([np.clip(estimate, self.low, self.high), deviation, bound])
        if self.absent_input is not None:
            result[inputs[self.absent_input][:, 0] == 1] = (self.ABSENT, self.ABSENT, 0)
        return result

    def bounds(self, proof: Proof, *inputs: Bounds) -> Bounds:
        proof.require([len(each) for each in inputs[:2]] == [1, 1], "an estimate and a deviation")
        for number in (self.far_below_input, self.absent_input):
            if number is not None:
                is_verdict = 2 <= number < len(inputs) and len(inputs[number]) == 2
                proof.require(is_verdict, "its verdicts as inputs")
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

        is_below = "estimate <= lowest"
        if self.far_below_input is not None:
            is_below = f"({is_below}) || ({code.input_at(self.far_below_input)} == 1)"
        code.on_finish(
            f"const int32_t lowest = {self.low};",
            f"const int32_t highest = {self.high};",
            f"const int32_t bound_deviation = {self.bound_deviation};",
            f"const int32_t estimate = {code.input_at(0)};",
            "",
            *result("estimate", code.input_at(1), 0),
            *if_block("estimate >= highest", result("highest", "bound_deviation", 1)),
            *if_block(is_below, result("lowest", "bound_deviation", -1)),
        )
        if self.far_below_input is not None:
            in_doubt = [
                "/* The truth may lie at either end of the range. */",
                f"{code.output_at(self.DEVIATION)} = {DOUBT_FACTOR} * bound_deviation;",
            ]
            code.on_finish(
                *if_block(f"{code.input_at(self.far_below_input, 1)} < {SURE}", in_doubt)
            )
        if self.absent_input is not None:
            absent = ["/* There is nothing to estimate. */", *result("INT16_MIN", "INT16_MIN", 0)]
            code.on_finish(*if_block(f"{code.input_at(self.absent_input)} == 1", absent))

"""An estimate as the result gives it: within its trained range, and with its standard deviation."""

from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field

from crankwise.codegen.c_text import if_block
from crankwise.codegen.fixed import INT16_MAX, Ints
from crankwise.codegen.ir.ranges import Bounds, Proof
from crankwise.codegen.stages.base import Stage, StageCode

Int16 = Annotated[int, Field(ge=-INT16_MAX, le=INT16_MAX)]


class BoundedEstimate(Stage):
    """The estimate within its trained range, its deviation, and -1 or 1 if it is only a bound.

    The inputs are the estimate, its standard deviation, and perhaps a verdict on whether the
    quantity exists at all. If that verdict is 1, both are ABSENT.
    """

    kind: Literal["bounded_estimate"] = "bounded_estimate"
    VALUE: ClassVar[int] = 0
    DEVIATION: ClassVar[int] = 1
    BOUND: ClassVar[int] = 2
    ABSENT: ClassVar[int] = -(2**15)

    low: Int16
    high: Int16

    @property
    def code_bytes(self) -> int:
        return 100

    @property
    def element_names(self) -> tuple[str, ...]:
        return ("value", "deviation", "bound")

    def reference(self, *inputs: Ints) -> Ints:
        estimate, deviation = inputs[:2]
        bound = (estimate >= self.high).astype(np.int64) - (estimate <= self.low)
        result = np.hstack([np.clip(estimate, self.low, self.high), deviation, bound])
        if len(inputs) > 2:
            result[inputs[2][:, 0] == 1] = (self.ABSENT, self.ABSENT, 0)
        return result

    def bounds(self, proof: Proof, *inputs: Bounds) -> Bounds:
        sizes = [len(values) for values in inputs]
        proof.require(sizes in ([1, 1], [1, 1, 2]), "an estimate, a deviation and maybe a verdict")
        proof.require(self.low < self.high, "a range that rises")
        proof.fits("the deviation", inputs[1], 16)
        return Bounds.of((self.ABSENT, self.high), (self.ABSENT, inputs[1].peak), (-1, 1))

    def emit(self, code: StageCode) -> None:
        value = code.output_at(self.VALUE)
        deviation = code.output_at(self.DEVIATION)
        bound = code.output_at(self.BOUND)
        code.on_finish(
            f"const int32_t lowest = {self.low};",
            f"const int32_t highest = {self.high};",
            f"const int32_t estimate = {code.input_at(0)};",
            "",
            f"{value} = cw_clamp32(estimate, lowest, highest);",
            f"{deviation} = {code.input_at(1)};",
            f"{bound} = 0;",
            *if_block("estimate <= lowest", [f"{bound} = -1;"]),
            *if_block("estimate >= highest", [f"{bound} = 1;"]),
        )
        if len(self.inputs) > 2:
            absent = [
                f"{value} = INT16_MIN; /* there is nothing to estimate */",
                f"{deviation} = INT16_MIN;",
                f"{bound} = 0;",
            ]
            code.on_finish(*if_block(f"{code.input_at(2)} == 1", absent))

"""Evidence that is too faint in one cycle, summed over several."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from crankwise.codegen.fixed import INT16_MAX, Ints
from crankwise.codegen.ir.ranges import Bounds, Proof
from crankwise.codegen.stages.base import StageCode, StatefulStage, Vector

Positive16 = Annotated[int, Field(ge=1, le=INT16_MAX)]


class Evidence(StatefulStage):
    """For each input value, the sum of how far it has been above its allowance: Page's CUSUM.

    A sum never falls below 0, so a long healthy stretch does not hide a fault that follows it.
    """

    kind: Literal["evidence"] = "evidence"

    allowances: Vector
    most_rise: Positive16
    """In one record, so that no single record settles the matter."""
    most_fall: Positive16
    ceiling: Positive16
    """So that a fault is soon forgotten once it is over."""

    @property
    def state_size(self) -> int:
        return len(self.allowances)

    @property
    def code_bytes(self) -> int:
        return 100

    def describe(self) -> str:
        return "The evidence of recent records for a lasting fault, in the input's own unit."

    def step(self, state: Ints, *inputs: Ints) -> Ints:
        (values,) = inputs
        # On so few values np.clip takes three times as long, and this runs for every record.
        changes = np.minimum(np.maximum(values - self.allowances, -self.most_fall), self.most_rise)
        return np.minimum(np.maximum(state + changes, 0), self.ceiling)

    def invariant(self, *inputs: Bounds) -> Bounds:
        return Bounds.each(0, self.ceiling, self.state_size)

    def step_bounds(self, proof: Proof, state: Bounds, *inputs: Bounds) -> Bounds:
        proof.require([len(each) for each in inputs] == [self.state_size], "a value for each sum")
        largest_allowance = int(np.abs(self.allowances).max())
        proof.fits("an allowance", largest_allowance, 16)
        proof.fits("an excess", inputs[0].peak + largest_allowance, 32)
        return self.invariant(*inputs)

    def emit(self, code: StageCode) -> None:
        code.use("evidence")
        fields = {
            "allowances": code.table("allowances", self.allowances, 16),
            "count": f"{self.state_size}u",
            "most_rise": self.most_rise,
            "most_fall": self.most_fall,
            "ceiling": self.ceiling,
        }
        how = code.constant("cw_evidence", "weighing", fields)
        code.on_finish(f"cw_add_evidence({code.output}, {code.input()}, &{how});")

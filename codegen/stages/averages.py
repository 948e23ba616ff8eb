"""Evidence that is too faint in one cycle, gathered over several."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from crankwise.codegen.fixed import Ints, round_shift
from crankwise.codegen.ir.ranges import Bounds, Proof
from crankwise.codegen.stages.base import Count, Identifier, Position, StageCode, StatefulStage

FULL_WEIGHT = 256
USUAL_WEIGHT = 32  # an eighth: a lasting change shows by 98 % after 32 records


class RunningMean(StatefulStage):
    """An exponential moving average of `count` values of the input, from `first` on.

    It starts at 0, so the values should be ones for which 0 means that all is well.
    """

    kind: Literal["running_mean"] = "running_mean"

    first: Position = 0
    count: Count = 1
    weight: Annotated[int, Field(ge=1, le=FULL_WEIGHT)] = USUAL_WEIGHT
    """How much the newest record counts, in 256ths."""
    weight_at: Position | None = None
    """Where the input holds each record's own weight, which then takes the place of `weight`."""
    labels: tuple[Identifier, ...] = ()
    """What each mean is of, to name it in the C."""

    @property
    def element_names(self) -> tuple[str, ...]:
        return self.labels[: self.count]

    @property
    def state_size(self) -> int:
        return self.count

    @property
    def code_bytes(self) -> int:
        return 150

    def describe(self) -> str:
        weight = f"{self.weight}/256" if self.weight_at is None else "its own weight in 256ths"
        return f"A running mean, in the input's own unit. Each record counts for {weight}."

    def step(self, state: Ints, *inputs: Ints) -> Ints:
        (values,) = inputs
        weight = self.weight if self.weight_at is None else values[self.weight_at]
        gaps = values[self.first : self.first + self.count] - state
        return state + round_shift(gaps * weight, 8)

    def invariant(self, *inputs: Bounds) -> Bounds:
        values = inputs[0][self.first : self.first + self.count]
        return Bounds(np.minimum(values.low, 0), np.maximum(values.high, 0))

    def step_bounds(self, proof: Proof, state: Bounds, *inputs: Bounds) -> Bounds:
        proof.require(len(inputs) == 1, "one input")
        if self.weight_at is not None:
            weight = inputs[0][self.weight_at : self.weight_at + 1]
            proof.require(Bounds.each(0, FULL_WEIGHT).contains(weight), "a weight from 0 to 256")
        proof.fits("a weighted gap", (2 * state.peak + 1) * FULL_WEIGHT, 32)
        # A step ends between the old mean and the value, and both lie within the invariant.
        return self.invariant(*inputs)

    def emit(self, code: StageCode) -> None:
        code.use("average")
        weight = self.weight if self.weight_at is None else code.input_at(0, self.weight_at)
        values = code.input_at(0, self.first)
        code.on_finish(f"cw_running_mean({code.output}, &{values}, {self.count}u, {weight});")

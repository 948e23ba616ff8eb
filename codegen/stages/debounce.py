"""From one cylinder's verdicts to a fault that does not flicker."""

from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field

from crankwise.codegen.c_text import if_block
from crankwise.codegen.fixed import Ints
from crankwise.codegen.ir.ranges import Bounds, Proof
from crankwise.codegen.ir.status import Status
from crankwise.codegen.stages.base import Position, StageCode, StatefulStage


class Debounce(StatefulStage):
    """Whether the fault is set, and how many verdicts in a row have spoken against that.

    The inputs are the status, the verdict, and the counts that set and that clear the fault.
    A record with no decision changes nothing.
    """

    kind: Literal["debounce"] = "debounce"
    takes_any_calibration: ClassVar[bool] = True
    ACTIVE: ClassVar[int] = 0

    class_at: Position
    """Where in the verdict the class is."""
    healthy: Annotated[tuple[Position, ...], Field(min_length=1)]
    """The classes that are no fault."""

    @property
    def state_size(self) -> int:
        return 2

    @property
    def element_names(self) -> tuple[str, ...]:
        return ("active", "count")

    @property
    def code_bytes(self) -> int:
        return 200

    def step(self, state: Ints, *inputs: Ints) -> Ints:
        status, verdict, set_count, clear_count = inputs
        if status[0] != Status.OK:
            return state
        active, count = state.tolist()
        is_faulty = verdict[self.class_at] not in self.healthy
        count = count + 1 if is_faulty != active else 0
        needed = clear_count[0] if active else set_count[0]
        if count >= needed:
            return np.array([1 - active, 0])
        return np.array([active, count])

    def invariant(self, *inputs: Bounds) -> Bounds:
        return self._below_the_counts(inputs)

    def step_bounds(self, proof: Proof, state: Bounds, *inputs: Bounds) -> Bounds:
        proof.require(len(inputs) == 4, "a status, a verdict and two counts")
        proof.require(self.class_at < len(inputs[1]), "a class in the verdict")
        proof.fits("the count", state.peak + 1, 32)
        return self._below_the_counts(inputs)

    @staticmethod
    def _below_the_counts(inputs: tuple[Bounds, ...]) -> Bounds:
        """A count that reaches its limit starts again."""
        limit = max((counts.high.max() for counts in inputs[2:]), default=1)
        return Bounds.of((0, 1), (0, max(limit - 1, 0)))

    def is_faulty(self, class_index: str) -> str:
        """The C condition that a class is a fault."""
        return " && ".join(f"({class_index} != {index})" for index in self.healthy)

    def emit(self, code: StageCode) -> None:
        code.use("debounce")
        counts = f"{code.input_at(2)}, {code.input_at(3)}"
        step = [
            f"const int32_t class_index = {code.input_at(1, self.class_at)};",
            f"const bool faulty = {self.is_faulty('class_index')};",
            f"cw_debounce_step({code.output}, faulty, {counts});",
        ]
        code.on_finish(*if_block(f"{code.input_at(0)} == (int32_t)CW_OK", step))

"""What is computed from the crank's speed: its kinetic energy, and the counts of misfires."""

from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field

from crankwise.codegen.c_text import if_block
from crankwise.codegen.fixed import Ints, round_shift
from crankwise.codegen.ir.ranges import Bounds, Proof
from crankwise.codegen.ir.status import Status
from crankwise.codegen.stages.base import Position, Stage, StageCode, StatefulStage

SQUARE_SHIFT = 16
RECIPROCAL_BITS = 24
BITS_A_WORD = 31  # of the monitor's memory; the sign bit stays clear


class KineticEnergy(Stage):
    """Each squared speed less their mean, and then that mean, in 2**16 squared input steps.

    The gas's work changes the crank's kinetic energy linearly, so a nearly linear model can follow.
    """

    kind: Literal["kinetic_energy"] = "kinetic_energy"
    in_place: ClassVar[bool] = True

    @property
    def code_bytes(self) -> int:
        return 150

    def reference(self, *inputs: Ints) -> Ints:
        (speeds,) = inputs
        energies = round_shift(speeds**2, SQUARE_SHIFT)
        total = energies.sum(axis=1, keepdims=True)
        mean = round_shift(total * _reciprocal(speeds.shape[1]), RECIPROCAL_BITS)
        return np.hstack([energies - mean, mean])

    def bounds(self, proof: Proof, *inputs: Bounds) -> Bounds:
        (speeds,) = inputs
        count = len(speeds)
        most = round_shift(speeds.peak**2, SQUARE_SHIFT)
        proof.fits("the sum of the energies", count * most, 32)
        return Bounds.of(*[(-most, most)] * count, (0, most))

    def emit(self, code: StageCode) -> None:
        code.use("kinetic")
        count = len(code.input_bounds())
        code.on_finish(f"cw_kinetic_energy({code.output}, {count}u, {_reciprocal(count)});")


def _reciprocal(count: int) -> int:
    """Rounded down, so that the mean never passes the largest value."""
    return 2**RECIPROCAL_BITS // count


class MisfireCounts(StatefulStage):
    """A cylinder's misfires among its last monitored firings, over a short and a long stretch.

    The inputs are the status, the verdict, whether the firing is monitored, and the two limits. The
    stretches slide, so that a burst is never split between two blocks. The state ends in one bit
    for each firing of the long stretch.
    """

    kind: Literal["misfire_counts"] = "misfire_counts"
    takes_any_calibration: ClassVar[bool] = True
    SHORT_COUNT: ClassVar[int] = 0
    LONG_COUNT: ClassVar[int] = 1
    SHORT_EXCEEDED: ClassVar[int] = 2
    LONG_EXCEEDED: ClassVar[int] = 3
    NEXT_BIT: ClassVar[int] = 4
    MEMORY: ClassVar[int] = 5

    class_at: Position
    """Where in the verdict the class is."""
    misfire_class: Position
    short_firings: Annotated[int, Field(ge=1, le=10_000)]
    long_firings: Annotated[int, Field(ge=1, le=10_000)]

    @property
    def state_size(self) -> int:
        return self.MEMORY + -(-self.long_firings // BITS_A_WORD)

    @property
    def code_bytes(self) -> int:
        return 300

    def step(self, state: Ints, *inputs: Ints) -> Ints:
        status, verdict, is_monitored, limits = inputs
        if status[0] != Status.OK or not is_monitored[0]:
            return state
        has_misfired = int(verdict[self.class_at] == self.misfire_class)
        newest = int(state[self.NEXT_BIT])
        after = state.copy()
        stretches = {self.SHORT_COUNT: self.short_firings, self.LONG_COUNT: self.long_firings}
        for count, firings in stretches.items():
            word, bit = divmod((newest - firings) % self.long_firings, BITS_A_WORD)
            leaving = state[self.MEMORY + word] >> bit & 1
            after[count] = min(max(state[count] + has_misfired - leaving, 0), firings)
        after[self.SHORT_EXCEEDED] = after[self.SHORT_COUNT] > limits[0]
        after[self.LONG_EXCEEDED] = after[self.LONG_COUNT] > limits[1]

        word, bit = divmod(newest, BITS_A_WORD)
        after[self.MEMORY + word] = state[self.MEMORY + word] & ~(1 << bit) | has_misfired << bit
        after[self.NEXT_BIT] = (newest + 1) % self.long_firings
        return after

    def invariant(self, *inputs: Bounds) -> Bounds:
        counts = [(0, self.short_firings), (0, self.long_firings)]
        memory = [(0, 2**BITS_A_WORD - 1)] * (self.state_size - self.MEMORY)
        return Bounds.of(*counts, (0, 1), (0, 1), (0, self.long_firings - 1), *memory)

    def step_bounds(self, proof: Proof, state: Bounds, *inputs: Bounds) -> Bounds:
        """The step clamps each count, and wraps the bit's number."""
        proof.require(len(inputs) == 4 and len(inputs[3]) == 2, "three inputs and two limits")
        proof.require(self.class_at < len(inputs[1]), "a class in the verdict")
        proof.require(self.short_firings <= self.long_firings, "the short stretch within the long")
        return self.invariant(*inputs)

    def emit(self, code: StageCode) -> None:
        code.use("misfires")
        stretches = f"{self.short_firings}u, {self.long_firings}u"
        step = [
            f"const bool has_misfired = {code.input_at(1, self.class_at)} == {self.misfire_class};",
            f"cw_count_misfires({code.output}, has_misfired, {stretches}, {code.input(3)});",
        ]
        is_counted = f"({code.input_at(0)} == (int32_t)CW_OK) && ({code.input_at(2)} != 0)"
        code.on_finish(*if_block(is_counted, step))

"""Stages that bring samples from even steps of angle to even steps of time. See `cw_retime.h`."""

from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field

from crankwise.codegen.fixed import Ints, round_shift
from crankwise.codegen.ir.ranges import Bounds, Proof
from crankwise.codegen.stages.base import Count, Position, Stage, StageCode, Vector

SUM_FRACTION = 3
STEP_FRACTION = 12  # of a position or a step, in samples
SHORTEST_STEP = 1280
LONGEST_STEP = 64 << STEP_FRACTION

Positive = Annotated[int, Field(ge=1, lt=2**31)]


class RunningSum(Stage):
    """0, and then the sum so far after each of the samples `start` to `stop`, in Q3."""

    kind: Literal["running_sum"] = "running_sum"
    input_word: ClassVar[int] = 16

    start: Position
    stop: Count

    def describe(self) -> str:
        return f"The running sum of samples {self.start} to {self.stop - 1}, in counts, in Q3."

    def reference(self, *inputs: Ints) -> Ints:
        sums = inputs[0][:, self.start : self.stop].cumsum(axis=1) << SUM_FRACTION
        return np.pad(sums, ((0, 0), (1, 0)))

    def bounds(self, proof: Proof, *inputs: Bounds) -> Bounds:
        (samples,) = inputs
        proof.require(self.start < self.stop <= len(samples), "a window within the record")
        count = self.stop - self.start
        peak = count * samples.peak << SUM_FRACTION
        return Bounds.each(-peak, peak, count + 1)

    def emit(self, code: StageCode) -> None:
        code.use("retime")
        frame = f"{code.input()}, {code.position}, {code.count}"
        code.on_begin(f"{code.output_at(0)} = 0;")
        code.on_frame(f"cw_running_sum_frame({code.output}, {frame}, {self.start}u, {self.stop}u);")


class Retime(Stage):
    """The change of the signal's mean from each step of time to the next, and 0 past its end.

    The inputs are a `RunningSum` and the speed. The outputs are in counts times `gain`.
    """

    kind: Literal["retime"] = "retime"

    step_at_1_rpm: Positive
    """The samples in a step of time, in Q28."""
    places: Vector
    """Where each output goes, such as in an FFT's order."""
    limit: Positive
    """In counts. A change saturates at -limit and limit - 1."""
    gain: Positive

    def describe(self) -> str:
        return (
            f"The signal at {len(self.places)} even steps of time, whatever the speed: the change "
            f"from each step's mean to the next, in counts times {self.gain}, in the FFT's order."
        )

    def reference(self, *inputs: Ints) -> Ints:
        sums, rpm = inputs
        step = np.clip(round_shift(rpm * self.step_at_1_rpm, 16), SHORTEST_STEP, LONGEST_STEP)
        positions = step * np.arange(len(self.places) + 2)
        samples = sums.shape[1] - 1
        before = np.minimum(positions >> STEP_FRACTION, samples - 1)
        low = np.take_along_axis(sums, before, axis=1)
        high = np.take_along_axis(sums, before + 1, axis=1)
        fractions = positions % 2**STEP_FRACTION
        interpolated = low + round_shift((high - low) * fractions, STEP_FRACTION)

        reciprocal = 2**25 // step * 2**16
        changes = round_shift(np.diff(interpolated, 2) * reciprocal, 32)
        changes[positions[:, 2:] >= samples << STEP_FRACTION] = 0
        outputs = np.empty_like(changes)
        outputs[:, self.places] = np.clip(changes, -self.limit, self.limit - 1) * self.gain
        return outputs

    def bounds(self, proof: Proof, *inputs: Bounds) -> Bounds:
        sums, rpm = inputs
        count = len(self.places)
        proof.require(len(sums) >= 2 and len(rpm) == 1, "a running sum and a speed")
        proof.require(np.sort(self.places) == np.arange(count), "a place for each output")
        proof.fits("a position", max(len(sums) << STEP_FRACTION, (count + 1) * LONGEST_STEP), 32)
        proof.fits("the change of a rise", 4 * sums.peak, 32)
        peak = self.limit * self.gain
        return Bounds.each(-peak, peak, count)

    def emit(self, code: StageCode) -> None:
        code.use("retime")
        fields = {
            "places": code.table("places", self.places, 16, signed=False),
            "count": f"{len(self.places)}u",
            "samples": f"{len(code.input_bounds()) - 1}u",
            "step_at_1_rpm": self.step_at_1_rpm,
            "limit": self.limit,
            "gain": self.gain,
        }
        timing = code.constant("cw_retiming", "timing", fields)
        code.on_finish(f"cw_retime({code.output}, {code.input()}, {code.input_at(1)}, &{timing});")

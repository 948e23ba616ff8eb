"""A mechanical event, such as a valve seating, as evidence from outside the combustion window.

A shifted angle or a loose sensor makes a burn look later than it was, and nothing in the window can
tell. A valve seats at the same angle whatever the burn does. `cw_landmark.h` has the C.
"""

from enum import IntEnum
from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field

from crankwise.codegen.c_text import indented
from crankwise.codegen.fixed import INT16_MAX, Ints, bit_length, round_shift
from crankwise.codegen.ir.names import CYLINDER, RPM
from crankwise.codegen.ir.ranges import Bounds, Proof
from crankwise.codegen.stages.averages import FULL_WEIGHT, USUAL_WEIGHT
from crankwise.codegen.stages.base import (
    MAX_SAMPLES,
    Count,
    Entry,
    Matrix,
    Position,
    Stage,
    StageCode,
)

OCTAVE = 256
ANY_SPEED = 1  # rpm, for a table that does not depend on speed
FURTHEST_LEVEL = 4 * OCTAVE  # so that one dead record cannot throw the running mean far


class Measure(IntEnum):
    """The output of `Landmark`."""

    ONSET = 0
    FLOOR = 1
    RINGING = 2
    GATHERED = 3


class Deviation(IntEnum):
    """The output of `LandmarkDeviations`."""

    ANGLE = 0
    LOUDNESS = 1
    GAIN = 2
    CLARITY = 3
    WEIGHT = 4


def octaves(values: Ints) -> Ints:
    """OCTAVE * log2(values + 1), as `cw_octaves` approximates it."""
    positive = values + 1
    length = bit_length(positive)
    fraction = ((positive << (32 - length)) >> 23) & 0xFF
    return (length - 1) * OCTAVE + fraction + ((fraction * (256 - fraction) * 89) >> 16)


def _highest_step(steps: Ints) -> Ints:
    """The column of each row's, found among every second one and the neighbours of the best."""
    tried = np.arange(1, steps.shape[1] - 1, 2)
    best = tried[steps[:, tried].argmax(axis=1)]
    neighbourhood = best[:, None] + np.array([-1, 0, 1])
    return best - 1 + np.take_along_axis(steps, neighbourhood, axis=1).argmax(axis=1)


class Landmark(Stage):
    """Where the envelope of a stretch of samples steps up, and its sums before and after.

    It takes its samples straight from the blocks, and a record is whole without them.
    """

    kind: Literal["landmark"] = "landmark"
    input_word: ClassVar[int] = 16

    channel: Position
    channels: Count
    middle: Annotated[int, Field(ge=0, le=2**14)]
    bits: Annotated[int, Field(ge=8, le=16)]
    start: Position
    points: Count
    """Of the envelope. It takes `order` more samples, `stride` apart from `start` on."""
    stride: Count
    order: Literal[1, 2]
    """Of the differences. The second is the better at hiding the ringing of other burns."""
    reach: Count
    """Points on either side of a step."""
    floor_points: Count
    due: Count
    """The point at which the ringing should start."""
    cylinder: Annotated[int, Field(ge=1, le=64)] | None = None
    """Of several cylinders, the one in whose records it is heard."""
    late: bool = False
    """It ends after the window, and so counts towards the next record's verdict."""

    @property
    def is_late(self) -> bool:
        return self.late

    @property
    def entry(self) -> Entry:
        return Entry(self.start, self.stop, self.channels, self.middle, self.bits, self.cylinder)

    @property
    def sample_count(self) -> int:
        return self.points + self.order

    @property
    def stop(self) -> int:
        return self.start + (self.sample_count - 1) * self.stride + 1

    @property
    def element_names(self) -> tuple[str, ...]:
        return tuple(Measure.__members__)

    def describe(self) -> str:
        whose = "The previous record's" if self.late else "The"
        return (
            f"{whose} landmark, from one in {self.stride} of samples {self.start} to "
            f"{self.stop - 1}: the point of its onset, its envelope's sums before and after "
            "in counts, and how many of its samples have arrived."
        )

    def taken(self, records: np.ndarray) -> Ints:
        """The counts that it takes from each record, clamped to the ADC's range."""
        counts = records[:, self.channel :: self.channels][:, self.start : self.stop : self.stride]
        return np.clip(counts.astype(np.int64), *self._count_limits)

    @property
    def _count_limits(self) -> tuple[int, int]:
        half_range = 2 ** (self.bits - 1)
        return self.middle - half_range, self.middle + half_range - 1

    def measures(self, taken: Ints) -> Ints:
        """The output, from the counts that it has taken."""
        envelope = np.abs(np.diff(taken, self.order, axis=1))
        sums = np.pad(envelope.cumsum(axis=1), ((0, 0), (1, 0)))
        places = np.arange(self.reach, self.points - self.reach + 1)
        after = sums[:, places + self.reach] - sums[:, places]
        before = sums[:, places] - sums[:, places - self.reach]
        onset = places[_highest_step(after - 2 * before)]
        floor = sums[:, self.floor_points]
        ringing = sums[:, -1] - sums[:, self.due]
        return np.column_stack([onset, floor, ringing, np.full(len(taken), self.sample_count)])

    def reference(self, *inputs: Ints) -> Ints:
        return self.measures(self.taken(inputs[0]))

    def bounds(self, proof: Proof, *inputs: Bounds) -> Bounds:
        proof.require(len(inputs) == 1 and self.channel < self.channels, "one channel")
        proof.require(self.stop * self.channels <= len(inputs[0]), "a span in the record")
        proof.require(
            2 * self.reach + 2 <= self.points and self.floor_points <= self.due <= self.points,
            "enough points",
        )
        total = self.points * 2 ** (self.bits + self.order - 1)
        proof.fits("a step", 3 * (total + 2**18), 32)  # with the differences from before the start
        proof.fits("a place", (self.stop + 8 * self.stride + 2 * MAX_SAMPLES) * self.channels, 32)
        return Bounds.of((0, self.points), (0, total), (0, total), (0, self.sample_count))

    def emit(self, code: StageCode) -> None:
        code.use("landmark")
        lowest, highest = self._count_limits
        fields = {
            "first_sample": self.start,
            "stride": self.stride,
            "points": f"{self.points}u",
            "order": f"{self.order}u",
            "reach": f"{self.reach}u",
            "floor_points": f"{self.floor_points}u",
            "due": f"{self.due}u",
            "channels": f"{self.channels}u",
            "lowest_count": lowest,
            "highest_count": highest,
        }
        how = code.constant("cw_landmark", "stretch", fields)
        running_words = 3 + self.sample_count
        if self.late:
            measures = code.in_history(len(Measure), name="pending")
            running = code.until_next_record(running_words, name="running")
            code.on_begin(
                f"cw_copy({code.output}, {measures}, {len(Measure)}u);",
                f"cw_zero({measures}, {len(Measure)}u);",
            )
        else:
            measures = code.output
            running = code.while_receiving(running_words, name="running")
        block = f"&block[{self.channel}], first, count"
        code.on_begin(f"cw_landmark_begin({measures}, {running});")
        code.on_feed(f"cw_landmark_block({measures}, {running}, {block}, &{how});")


class LandmarkDeviations(Stage):
    """How a `Landmark` differs from what training saw at this speed, and what weight that has.

    The inputs are its measures, the gain and a switch; then the speed, if training knew it, and the
    cylinder, if there are several. In a record that does not hear it, the deviations and the weight
    are 0. With the switch at 0 they are 0 with full weight, which clears a running mean at once.
    At a speed outside the table, such as the 0 of a caller that does not know it, loudness and gain
    are not judged.
    """

    kind: Literal["landmark_deviations"] = "landmark_deviations"

    expected: Matrix
    """A row for each speed: the angle, the floor, the ringing and the clarity."""
    lowest_rpm: Position
    rpm_shift: Annotated[int, Field(ge=0, le=14)]
    """The rows are 2**rpm_shift apart."""
    centideg_a_point: Count
    sample_count: Count
    channel: Position
    cylinder: Annotated[int, Field(ge=1, le=64)] | None = None

    @property
    def element_names(self) -> tuple[str, ...]:
        return tuple(Deviation.__members__)

    def describe(self) -> str:
        return (
            "How the landmark differs from training at this speed: its angle in hundredths of a "
            "degree; its loudness, the gain and its clarity in 1/256 of an octave; and the weight "
            "of this record in 256ths."
        )

    @property
    def _highest_rpm(self) -> int:
        return self.lowest_rpm + ((len(self.expected) - 1) << self.rpm_shift) - 1

    @property
    def _least_clarity(self) -> int:
        return int(self.expected[:, -1].min())

    def expected_at(self, rpm: Ints) -> Ints:
        """The table's columns at each of a vector of speeds."""
        above_lowest = np.clip(rpm, self.lowest_rpm, self._highest_rpm) - self.lowest_rpm
        row, past = np.divmod(above_lowest, 1 << self.rpm_shift)
        rise = self.expected[row + 1] - self.expected[row]
        return self.expected[row] + round_shift(rise * past[:, None], self.rpm_shift)

    def reference(self, *inputs: Ints) -> Ints:
        measures, gains, switch = inputs[:3]
        by_name = dict(zip(self.inputs, inputs, strict=True))
        rpm = by_name.get(RPM, np.full((len(measures), 1), ANY_SPEED))[:, 0]
        is_in_table = (self.lowest_rpm <= rpm) & (rpm <= self._highest_rpm)
        usual_angle, usual_floor, usual_ringing, quiet_clarity = self.expected_at(rpm).T
        quiet_clarity = np.where(is_in_table, quiet_clarity, self._least_clarity)
        trim = octaves(np.abs(gains[:, self.channel])) - 12 * OCTAVE
        floor = octaves(measures[:, Measure.FLOOR]) + trim
        ringing = octaves(measures[:, Measure.RINGING]) + trim
        loudness = ringing - usual_ringing
        gain = round_shift(loudness + floor - usual_floor, 1)
        levels = np.column_stack([loudness, gain, ringing - floor - quiet_clarity])
        levels[~is_in_table, :2] = 0
        deviations = np.column_stack(
            [
                measures[:, Measure.ONSET] * self.centideg_a_point - usual_angle,
                np.clip(levels, -FURTHEST_LEVEL, FURTHEST_LEVEL - 1),
                np.full(len(measures), USUAL_WEIGHT),
            ]
        )
        is_heard = measures[:, Measure.GATHERED] == self.sample_count
        if self.cylinder:
            is_heard &= by_name[CYLINDER][:, 0] == self.cylinder
        deviations[~is_heard] = 0
        deviations[switch[:, 0] == 0] = [0, 0, 0, 0, FULL_WEIGHT]
        return deviations

    def bounds(self, proof: Proof, *inputs: Bounds) -> Bounds:
        proof.require(len(inputs) >= 3, "measures, a gain and a switch")
        proof.require(CYLINDER in self.inputs or not self.cylinder, "the cylinder")
        measures, gains = inputs[:2]
        proof.require(len(measures) == len(Measure) and measures.low.min() >= 0, "a landmark")
        proof.require(self.channel < len(gains), "a gain for its channel")
        proof.require(len(self.expected) >= 2 and self.expected.shape[1] == 4, "a table by speed")
        peak = int(np.abs(self.expected).max())
        proof.fits("an expected value", peak, 16)
        proof.fits("a rise", (2 * INT16_MAX + 1) << self.rpm_shift, 32)
        proof.fits("the table's speeds", len(self.expected) << self.rpm_shift, 32)
        proof.fits("a sum or a gain", max(measures.peak, gains.peak) + 1, 32)
        angle = measures[: Measure.ONSET + 1].peak * self.centideg_a_point + peak
        level = (-FURTHEST_LEVEL, FURTHEST_LEVEL - 1)
        return Bounds.of((-angle, angle), level, level, level, (0, FULL_WEIGHT))

    def emit(self, code: StageCode) -> None:
        code.use("landmark")
        fields = {
            "rows": code.table("rows", self.expected, 16),
            "row_count": f"{len(self.expected)}u",
            "lowest_rpm": self.lowest_rpm,
            "rpm_shift": f"{self.rpm_shift}u",
            "centideg_a_point": self.centideg_a_point,
            "least_clarity": self._least_clarity,
        }
        table = code.constant("cw_expectation", "expected", fields)
        is_heard = f"{code.input_at(0, Measure.GATHERED.value)} == {self.sample_count}"
        if self.cylinder:
            is_heard = f"({is_heard}) && (state->cylinder == {self.cylinder})"
        rpm = code.input_at(self.inputs.index(RPM)) if RPM in self.inputs else ANY_SPEED
        arguments = f"{code.input(0)}, {rpm}, {code.input_at(1, self.channel)}"
        heard = [
            f"cw_landmark_deviations(deviations, {arguments}, &{table});",
            f"deviations[CW_DEVIATION_WEIGHT] = {USUAL_WEIGHT};",
        ]
        code.on_finish(
            f"int32_t *deviations = {code.output};",
            "",
            f"cw_zero(deviations, {len(Deviation)}u);",
            f"if ({code.input_at(2)} == 0) {{",
            f"    deviations[CW_DEVIATION_WEIGHT] = {FULL_WEIGHT}; /* off: clears the means */",
            f"}} else if ({is_heard}) {{",
            *indented(heard),
            "} else {",
            "    /* this record tells nothing about the landmark */",
            "}",
        )

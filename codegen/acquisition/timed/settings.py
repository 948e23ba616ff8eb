"""What `model.json` stores about a timed front end."""

from typing import Annotated, Literal

from pydantic import Field

from crankwise.codegen.acquisition.wheel import Wheel
from crankwise.codegen.ir.record import Count, Matrix, Position, Record

# The ports that it fills.
ROUGHNESS = "roughness"
CRANK_SPEED = "crank_speed"
IS_MONITORED = "is_monitored"

MAX_SEGMENTS = 120  # of crank speed: a cycle in steps of 6 degrees

Rpm = Annotated[int, Field(ge=1, le=65535)]


class Sampling(Record):
    """An ADC that the timer triggers, and the records in crank angle that are made of it."""

    ticks_per_sample: Annotated[int, Field(ge=1, le=2**16)]
    block_samples: Count
    """The most that arrive at once. Their time is also how late a call may be."""
    samples: Count
    """Of a whole record, which is one cycle with firing TDC in its middle."""
    spans: Annotated[tuple[tuple[Position, Count], ...], Field(min_length=1)]
    """The start and stop of each stretch that the stages use, rising. The last is the window."""
    landmark_cylinder: Annotated[int, Field(ge=1)] | None = None
    """The one cylinder that gets the spans before the window. With None, each does."""
    taps: Matrix
    """The interpolating filter in Q14, shaped (phase, tap)."""
    max_angle_centideg: Annotated[int, Field(ge=0, le=9000)] = 0
    """How far the calibration may move the samples, either way."""
    window_parts: Literal[1, 2] = 1
    """With 2, the window's first half is served early, and the ring need hold only a half."""

    @property
    def tap_count(self) -> int:
        return self.taps.shape[1]

    @property
    def block_ticks(self) -> int:
        return self.block_samples * self.ticks_per_sample

    @property
    def reach_ticks(self) -> int:
        """How far the filter looks past the time of its output."""
        return self.tap_count // 2 * self.ticks_per_sample


class FuelCutProfile(Record):
    """Where the bench's teeth lay with the fuel cut: the measure of another engine's wheel.

    Both tables are shaped (turn of the cycle, tooth), in 2**-22 of a turn from the turn's first
    tooth. A tooth lies at `shares + shares_per_slowness * (lowest_rpm / rpm) ** 2`.
    """

    shares: Matrix
    shares_per_slowness: Matrix
    lowest_rpm: Rpm
    highest_rpm: Rpm


class CrankWindow(Record):
    """The crank's mean speed over each of some equal segments about firing TDC."""

    start_deg: Annotated[float, Field(ge=-360, le=360)]
    segment_deg: Annotated[float, Field(ge=1, le=240)]
    segments: Annotated[int, Field(ge=2, le=MAX_SEGMENTS)]
    fuel_cut: FuelCutProfile | None = None
    """None where the bench's recordings hold no fuel cut."""

    @property
    def stop_deg(self) -> float:
        return self.start_deg + self.segments * self.segment_deg


class TimedSettings(Record):
    """A cycle starts at tooth 0 of the wheel, and the ECU marks that tooth."""

    timer_hz: Annotated[float, Field(gt=0, le=2**32)]
    wheel: Wheel
    skipped_teeth: tuple[Position, ...] = ()
    """Teeth of one turn that are counted, but on whose times no angle rests."""
    revolutions: Annotated[int, Field(ge=1, le=2)]
    tdc_deg: Annotated[tuple[Annotated[float, Field(ge=0, lt=720)], ...], Field(min_length=1)]
    """From position 0 of a cycle's first turn to each cylinder's firing TDC."""
    lowest_rpm: Rpm
    highest_rpm: Rpm
    sampling: Sampling | None = None
    """None where the teeth are the only input."""
    crank: CrankWindow | None = None

    @property
    def teeth_per_cycle(self) -> int:
        return self.wheel.teeth * self.revolutions

    @property
    def positions_per_cycle(self) -> int:
        return self.wheel.positions * self.revolutions

    def ticks_at_one_rpm(self, positions: float) -> int:
        """The time that so many of the wheel's positions would take."""
        return round(60 * self.timer_hz * positions / self.wheel.positions)

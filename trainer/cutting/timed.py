"""A recording as an ECU that samples in time would see it, whatever its own clock and wheel.

Angles here are degrees after cylinder 1's firing TDC in the first cycle.
"""

import math
from dataclasses import dataclass

import numpy as np

from crankwise.codegen.fixed import Floats, nearest
from crankwise.trainer.config import SettingError
from crankwise.trainer.cutting import resampling
from crankwise.trainer.cutting.faults import without_gaps
from crankwise.trainer.cutting.plan import CuttingPlan, EcuPlan
from crankwise.trainer.cutting.records import Cutter
from crankwise.trainer.cutting.run import InTime, Teeth

# Samples added before the first tooth and after the last, for the longest filter.
LEAD_SAMPLES = 64
TRAIL_SAMPLES = 1024
# The wheel turns for so many cycles before the first, so that the ECU is in sync by then.
LEAD_CYCLES = 2
# Teeth, beside the missing ones, for which the wheel turns on after the recording.
REACH_TEETH = 6
# Degrees over which the speed at either end of a recording is taken.
END_DEG = 30
# Degrees within which a made-up tooth is the same as a recorded one.
SAME_TOOTH_DEG = 0.01
# The highest speed that resampling allows for, as a percentile of the samples' steps in time.
FASTEST_PERCENTILE = 0.5


@dataclass(frozen=True)
class _Motion:
    """The crank's angle against time."""

    angles: Floats
    times: Floats

    def time_at(self, angles: Floats) -> Floats:
        """Beyond the recording, the engine goes on at the speed of that end."""
        first, last = self.angles[[0, -1]]
        ends = np.array([first, first + END_DEG, last - END_DEG, last])
        at_start, _, at_end = np.diff(np.interp(ends, self.angles, self.times)) / END_DEG
        beyond_deg = angles - np.clip(angles, first, last)
        seconds_a_degree = np.where(beyond_deg < 0, at_start, at_end)
        return np.interp(angles, self.angles, self.times) + beyond_deg * seconds_a_degree


@dataclass(frozen=True)
class _Sampled:
    """The signals at the ECU's rate."""

    values: Floats
    """Shaped (sample, channel)."""
    start_s: float
    motion: _Motion


def in_time(plan: CuttingPlan, cutter: Cutter) -> InTime:
    ecu = plan.ecu
    assert ecu
    sampled = None
    if cutter.teeth:
        motion = _Motion(cutter.teeth.crank.angles - cutter.teeth.tdc_deg, cutter.teeth.crank.times)
        if ecu.sample_rate_hz:
            sampled = _from_time(cutter, motion, ecu.sample_rate_hz)
    else:
        assert ecu.sample_rate_hz
        sampled = _from_angle(plan, cutter, ecu.sample_rate_hz)
        motion = sampled.motion
    # A span may reach across a gap and the teeth beside it, and the decoder looks further ahead.
    reach_deg = (len(ecu.wheel.missing) + REACH_TEETH) * ecu.wheel.pitch_deg
    teeth_s, marks = _teeth(plan, ecu, cutter.teeth, motion, reach_deg)

    values = np.zeros((1, 0))
    start_s = teeth_s[0]
    if sampled and ecu.sample_rate_hz:
        first_needed_s = motion.time_at(motion.angles[:1] - reach_deg)[0]
        values, start_s = _padded(sampled, ecu.sample_rate_hz, first_needed_s, teeth_s[-1])

    cycle_starts_deg = np.arange(cutter.cycle_count)[:, None] * plan.engine.cycle_deg
    tdcs_deg = (cycle_starts_deg + np.array(list(plan.engine.firing_deg.values()))).ravel()
    return InTime(
        values=values,
        teeth=nearest((teeth_s - start_s) * ecu.timer_hz),
        marks=marks,
        tdcs=nearest((motion.time_at(tdcs_deg) - start_s) * ecu.timer_hz),
    )


def _padded(
    sampled: _Sampled, rate_hz: float, first_needed_s: float, last_needed_s: float
) -> tuple[Floats, float]:
    """The samples, held at both ends for as long as a filter may read, and the first one's time."""
    lead = max(0, math.ceil((sampled.start_s - first_needed_s) * rate_hz)) + LEAD_SAMPLES
    needed = math.ceil((last_needed_s - sampled.start_s) * rate_hz)
    trail = max(0, needed - len(sampled.values)) + TRAIL_SAMPLES
    values = np.pad(sampled.values, ((lead, trail), (0, 0)), "edge")
    return values, sampled.start_s - lead / rate_hz


def _teeth(
    plan: CuttingPlan, ecu: EcuPlan, recorded: Teeth | None, motion: _Motion, reach_deg: float
) -> tuple[Floats, np.ndarray]:
    """The time of each tooth of the ECU's wheel, and whether it starts a cycle."""
    wheel = ecu.wheel
    cycle_deg = plan.engine.cycle_deg
    first_turn = -LEAD_CYCLES * cycle_deg // 360
    stop_turn = math.floor(motion.angles[-1] / 360) + 8
    angles = wheel.angle_of(np.arange(first_turn * wheel.teeth, stop_turn * wheel.teeth))
    angles -= ecu.tdc_deg
    angles = angles[angles < motion.angles[-1] + reach_deg]
    times = motion.time_at(angles)
    if recorded and ecu.shares_bench_wheel:
        edges = recorded.crank.edges
        is_within = (edges >= motion.times[0]) & (edges <= motion.times[-1])
        is_before = angles < motion.angles[0] - SAME_TOOTH_DEG
        is_after = angles > motion.angles[-1] + SAME_TOOTH_DEG
        times = np.concatenate([times[is_before], edges[is_within], times[is_after]])

    cycles = np.arange(-LEAD_CYCLES, (angles[-1] + ecu.tdc_deg) / cycle_deg + 1e-9)
    starts_s = motion.time_at(cycles * cycle_deg + wheel.angle_of(0) - ecu.tdc_deg)
    numbers = np.arange(len(times))
    return times, np.isin(numbers, nearest(np.interp(starts_s, times, numbers)))


def _from_time(cutter: Cutter, motion: _Motion, rate_hz: float) -> _Sampled:
    channels = cutter.channels
    first_clock = channels.clock(channels.signals[0])
    start_s = first_clock.start_s
    count = math.floor(first_clock.length / first_clock.mean_rate_hz * rate_hz + 1e-6)
    series = []
    for channel in channels.signals:
        clock = channels.clock(channel)
        values = without_gaps(channel.name, channels.series(channel))[0]
        is_same_raster = clock.is_even and (clock.start_s, clock.length) == (start_s, count)
        if not (is_same_raster and math.isclose(clock.mean_rate_hz, rate_hz, rel_tol=1e-9)):
            finer = resampling.fineness(clock.mean_rate_hz / rate_hz)
            times = start_s + np.arange(count * finer) / (finer * rate_hz)
            places = resampling.places_at(clock, 0, clock.length, times)
            values = resampling.resample(values, places, finer)
        series.append(values)
    return _Sampled(np.column_stack(series), start_s, motion)


def _from_angle(plan: CuttingPlan, cutter: Cutter, rate_hz: float) -> _Sampled:
    clocked = cutter.clocked
    piece = clocked.piece(0, clocked.length)
    speed = piece.speed
    if speed is None and plan.data.speed_rpm:
        speed = np.full(clocked.length, plan.data.speed_rpm)
    is_broken = clocked.wraps and len(cutter.delays) > 1
    if clocked.tdc is None or speed is None or not speed.any() or is_broken:
        raise SettingError(
            "[target] sample_rate_hz needs the crank angle and speed of one unbroken recording, "
            f"and {cutter.source.name} lacks them. Set [data] speed or speed_rpm, and tdc_deg."
        )
    signals = piece.signals
    start = cutter.start
    if clocked.wraps:
        signals = [
            np.roll(signal.reshape(-1, clocked.samples), -start, axis=1).ravel()
            for signal in signals
        ]
        start = 0
    places = np.arange(clocked.length)
    steps_s = cutter.step_deg / 6 / np.maximum(speed, 1.0)
    motion = _Motion((places - start) * cutter.step_deg + cutter.angles[0], np.cumsum(steps_s))

    start_s = motion.times[0]
    count = math.floor(np.ptp(motion.times) * rate_hz)
    finer = resampling.fineness(1 / (np.percentile(steps_s, FASTEST_PERCENTILE) * rate_hz))
    times = start_s + np.arange(count * finer) / (finer * rate_hz)
    fine_places = np.interp(times, motion.times, places)
    series = [resampling.resample(signal, fine_places, finer) for signal in signals]
    return _Sampled(np.column_stack(series), start_s, motion)

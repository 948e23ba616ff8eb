"""Channels that were sampled in time beside a trigger wheel, brought to even steps of angle."""

import math
from dataclasses import dataclass, replace

import numpy as np

from crankwise.codegen.fixed import Floats, Ints
from crankwise.trainer.cutting import resampling
from crankwise.trainer.cutting.channels import Channels
from crankwise.trainer.cutting.clocked import Clocked, Piece
from crankwise.trainer.cutting.crank_signal import CrankSignal
from crankwise.trainer.cutting.faults import Fault, Faults, without_gaps
from crankwise.trainer.cutting.wheels.crank import Crank
from crankwise.trainer.readers import Channel, Clock

SAMPLES_A_DEGREE = 10
TIMED_SAMPLES_A_DEGREE = 5  # the ECU pays for each one
# The slowest speed that resampling allows for, as a percentile of the teeth's intervals.
SLOWEST_PERCENTILE = 99.5
TOOTH_FAULT = Fault("teeth are lost or spurious")


def by_wheel(channels: Channels, signal: CrankSignal) -> Clocked:
    plan = channels.plan
    crank = signal.crank
    default_density = TIMED_SAMPLES_A_DEGREE if plan.ecu else SAMPLES_A_DEGREE
    samples = plan.data.samples_per_cycle or default_density * plan.engine.cycle_deg
    step_deg = plan.engine.cycle_deg / samples
    # The grid has a sample on TDC, so that no fraction of one is left over.
    tdc = math.floor((plan.tdc_deg - crank.angles[0]) / step_deg)
    first_deg = plan.tdc_deg - tdc * step_deg
    grid = _Grid(channels, crank, channels.cam or signal.cam, first_deg, step_deg)
    pressure_rates = [channels.clock(bar).mean_rate_hz for bar in channels.pressures.values()]
    measured = [*channels.pressures.values(), *channels.signals]
    return Clocked(
        length=math.floor((crank.angles[-1] - first_deg) / step_deg),
        samples=samples,
        hop=samples,
        tdc=tdc,
        read=grid.read,
        values_a_sample=1 + len(measured) + max(map(grid.fineness, measured), default=0),
        signal_names=channels.signal_names,
        pressure_rate_hz=min(pressure_rates, default=None),
        crank=crank,
        first_deg=first_deg,
        with_crank=lambda other: by_wheel(channels, replace(signal, crank=other)),
        notes=signal.notes,
    )


@dataclass(frozen=True)
class _Span:
    """The samples of one channel that cover a piece of the grid."""

    channel: Channel
    clock: Clock
    start: int
    stop: int
    places: Floats
    """Of each step of the grid and of its end, counted from `start`."""

    @property
    def held(self) -> Ints:
        """The sample that stands for each step. In a log, a level holds until the next row."""
        places = np.round(self.places) if self.clock.is_even else np.floor(self.places)
        return np.clip(places[:-1], 0, self.stop - self.start - 1).astype(np.int64)

    def on_grid(self, faults: Faults) -> Faults:
        """The steps of the grid that touch a marked sample."""
        last_sample = self.stop - self.start - 1
        firsts = np.clip(np.floor(self.places[:-1]), 0, last_sample).astype(np.int64)
        lasts = np.clip(np.ceil(self.places[1:]), 0, last_sample).astype(np.int64)
        steps = {}
        for fault, marks in faults.items():
            if marks.any():
                marked_before = np.append(0, np.cumsum(marks))
                steps[fault] = marked_before[lasts + 1] > marked_before[firsts]
        return steps

    def unrecorded(self, cylinder: int | None) -> Faults:
        """The steps before or after the channel, or in a jump of its time."""
        fault = Fault(f"{self.channel.name!r} was not recorded", cylinder)
        holes = self.on_grid({fault: resampling.beside_holes(self.clock, self.start, self.stop)})
        places = self.start + self.places[:-1]
        is_outside = (places < -1) | (places > self.clock.length)
        return {fault: is_outside | holes.get(fault, False)}


class _Grid:
    """Even steps of crank angle, and the channels at them."""

    def __init__(
        self,
        channels: Channels,
        crank: Crank,
        cam: Channel | None,
        first_deg: float,
        step_deg: float,
    ) -> None:
        self._channels = channels
        self._crank = crank
        self._cam = cam
        self._first_deg = first_deg
        self._step_deg = step_deg
        seconds_a_degree = (np.diff(crank.times) / np.diff(crank.angles))[~crank.doubtful]
        self._longest_step_s = step_deg * np.percentile(seconds_a_degree, SLOWEST_PERCENTILE)

    def fineness(self, channel: Channel) -> int:
        return resampling.fineness(
            self._longest_step_s * self._channels.clock(channel).mean_rate_hz
        )

    def read(self, start: int, stop: int) -> Piece:
        """Reads a little more on either side, where the low-pass filter has not settled."""
        reach = resampling.FILTER_REACH
        piece = self._read(start - reach, stop + reach)
        return piece.taken(slice(reach, piece.length - reach))

    def _read(self, start: int, stop: int) -> Piece:
        channels = self._channels
        angles = self._first_deg + np.arange(start, stop + 1) * self._step_deg
        times = self._crank.time_at(angles)
        faults = {TOOTH_FAULT: self._crank.is_doubtful_at(angles[:-1])}
        fine_times: dict[int, Floats] = {}

        def resampled(span: _Span, values: Floats) -> Floats:
            finer = self.fineness(span.channel)
            if finer not in fine_times:
                steps = np.arange((stop - start) * finer) / finer
                fine_times[finer] = np.interp(steps, np.arange(len(times)), times)
            places = resampling.places_at(span.clock, span.start, span.stop, fine_times[finer])
            # A NaN would spread through the whole spline, so it is put back afterwards.
            values, gaps = without_gaps(span.channel.name, values)
            on_grid = resampling.resample(values, places, finer)
            for is_gap in span.on_grid(gaps).values():
                on_grid[is_gap] = np.nan
            return on_grid

        pressures = {}
        for cylinder, channel in channels.pressures.items():
            span = self._span(channel, times)
            bar = channels.series(channel, span.start, span.stop) * channels.bar_per_unit(channel)
            bar, recorded_faults = channels.checked_pressure(cylinder, channel.name, bar)
            pressures[cylinder] = resampled(span, bar)
            faults |= span.unrecorded(cylinder) | span.on_grid(recorded_faults)
        signals = []
        for channel in channels.signals:
            span = self._span(channel, times)
            values = channels.series(channel, span.start, span.stop)
            cycle_samples = len(values) * channels.plan.engine.cycle_deg / np.ptp(angles)
            values, recorded_faults = channels.checked_signal(channel.name, values, cycle_samples)
            signals.append(resampled(span, values))
            if channels.signal_use != "if_present":
                faults |= span.unrecorded(None) | span.on_grid(recorded_faults)

        piece = Piece(stop - start, pressures, signals, self._step_deg / 6 / np.diff(times))
        if self._cam:
            span = self._span(self._cam, times)
            values = channels.series(self._cam, span.start, span.stop)
            piece = replace(piece, cam=without_gaps(self._cam.name, values)[0][span.held])
        if channels.label:
            span = self._span(channels.label, times)
            labels = channels.recording.labels(channels.label, span.start, span.stop)
            piece = replace(piece, labels=labels[span.held])
            faults |= span.unrecorded(None)
        return replace(piece, faults=faults)

    def _span(self, channel: Channel, times: Floats) -> _Span:
        clock = self._channels.clock(channel)
        start, stop = clock.span(times[0], times[-1])
        start = max(start - resampling.SPLINE_REACH, 0)
        stop = min(stop + resampling.SPLINE_REACH, clock.length)
        return _Span(channel, clock, start, stop, resampling.places_at(clock, start, stop, times))

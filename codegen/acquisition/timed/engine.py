"""The specification of `<name>_engine_poll`, for a caller that keeps its contract."""

from collections.abc import Iterator
from itertools import cycle

import numpy as np

from crankwise.codegen.acquisition.timed import crank, resampling
from crankwise.codegen.acquisition.timed.buffers import Buffers
from crankwise.codegen.acquisition.timed.decoder import (
    FUEL_CUT,
    FUELLED,
    STARTS_CYCLE,
    Sync,
    ToothDecoder,
)
from crankwise.codegen.acquisition.timed.schedule import Schedule
from crankwise.codegen.acquisition.timed.settings import (
    CRANK_SPEED,
    IS_MONITORED,
    ROUGHNESS,
    Sampling,
)
from crankwise.codegen.acquisition.timed.spans import SHARE_BITS, Span, Task
from crankwise.codegen.acquisition.timed.stream import Firing, Stream
from crankwise.codegen.fixed import Ints
from crankwise.codegen.ir.signal import MAX_RPM
from crankwise.codegen.ir.status import Status


def edge_flags(stream: Stream) -> np.ndarray:
    """The decoder's flags for each edge."""
    fuel_cut = False if stream.fuel_cut is None else stream.fuel_cut
    return np.where(stream.marks, STARTS_CYCLE, 0) | np.where(fuel_cut, FUEL_CUT, FUELLED)


class Engine:
    """The firmware after `engine_init`, as one whole stream passes through it."""

    def __init__(self, schedule: Schedule, stream: Stream, angle_centideg: int = 0) -> None:
        self._schedule = schedule
        self._settings = schedule.settings
        self._stream = stream
        self._angle_centideg = angle_centideg
        self._ring_samples = Buffers(schedule).ring_samples if self._settings.sampling else 0
        self._speed_shift = schedule.speed_shift
        self._probed = self._nothing_probed()
        self.decoder = ToothDecoder(
            schedule.rules,
            schedule.stall_ticks,
            schedule.most_teeth,
            stream.teeth.tolist(),
            edge_flags(stream).tolist(),
        )
        self.learner = crank.WheelLearner(self._settings) if self._settings.crank else None

    def firings(self) -> Iterator[Firing]:
        """One for each verdict that poll gives."""
        firing = Firing(0, Status.TOOTH_FAULT)
        for span, times in self.spans():
            if span.task == Task.TURN:
                assert self.learner
                self.learner.end_turn(span, times, self.decoder.flags_seen)
                self.decoder.flags_seen = 0
                continue
            if span.opens_firing:
                firing = Firing(span.cylinder)
                self._probed = self._nothing_probed()
            if firing.status == Status.OK:
                status = self._serve(span, times, firing)
                if status is None:
                    return
                firing.status = status
            # A firing that began before the first cycle is no fault.
            is_excused = firing.status != Status.OK and self.decoder.warm_up < span.firing_teeth
            if span.closes_firing and not is_excused:
                time = self.decoder.times[-1]
                if firing.status == Status.OK:
                    firing.time = time
                    yield firing
                else:
                    yield Firing(span.cylinder, firing.status, time)

    def spans(self) -> Iterator[tuple[Span, list[int] | None]]:
        """Each span as it falls due, with the times of its teeth if they can be trusted."""
        decoder = self.decoder
        schedule = self._schedule
        has_stalled = self._has_stalled_at_end()
        due = schedule.due_tooth(schedule.spans[0])
        # Cycles may pass uncounted while the synchronisation is lost. A firing that is open then
        # would get its later spans from another cycle.
        is_abandoned = False
        for span, teeth_to_next in cycle(zip(schedule.spans, schedule.teeth_to_next, strict=True)):
            while decoder.count < due:
                if decoder.sync == Sync.LOST:
                    is_abandoned = True
                if not decoder.step() and not (has_stalled and decoder.give_up_waiting()):
                    return
            is_trusted = decoder.count == due and decoder.has_teeth(span.teeth)
            if span.opens_firing:
                is_abandoned = False
            if is_abandoned and span.task != Task.TURN:
                is_trusted = False
            yield span, decoder.times[-span.teeth :] if is_trusted else None
            due += teeth_to_next

    def _nothing_probed(self) -> Ints:
        """The sums of `resampling.probe_sums`, as a firing opens."""
        return np.zeros((2, self._stream.counts.shape[1]), dtype=np.int64)

    def _has_stalled_at_end(self) -> bool:
        """Whether the ADC ran on for so long after the last edge that poll knows of the stall."""
        sampling = self._settings.sampling
        stream = self._stream
        if not (sampling and stream.arrivals and len(stream.teeth)):
            return False
        clock = stream.start + stream.arrivals[-1][1] * sampling.ticks_per_sample
        return clock - int(stream.teeth[-1]) > self._schedule.stall_ticks + delay_ticks(sampling)

    def _serve(self, span: Span, times: list[int] | None, firing: Firing) -> Status | None:
        """Add a span to its firing. None if it still waits for samples when the stream ends."""
        if times is None:
            return Status.TOOTH_FAULT
        if max(times[-1], self.decoder.horizon) - times[0] > span.longest_ticks:
            return Status.SPEED_OUT_OF_RANGE
        if span.speed_teeth:
            firing.rpm = self._rpm(span)
        if span.task == Task.SAMPLES:
            return self._serve_samples(span, times, firing)

        assert self.learner and self._settings.crank
        corrections = self.learner.corrections if self.learner.is_learnt else None
        scale = crank.SpeedScale.of(self._settings)
        turn_ratio = self._schedule.turn_ratio(span)
        is_monitored = self.learner.is_monitoring(self.decoder.flags_seen)
        speeds = crank.segment_speeds(span, times, turn_ratio, scale, corrections)
        blank = np.zeros(self._settings.crank.segments, dtype=np.int64)
        port = firing.ports.setdefault(CRANK_SPEED, blank)
        port[span.first_segment : span.first_segment + len(speeds)] = speeds
        firing.ports[IS_MONITORED] = np.array([int(is_monitored)])
        return Status.OK

    def _rpm(self, span: Span) -> int:
        times = self.decoder.times
        divisor = max((times[-1] - times[-span.speed_teeth]) >> self._speed_shift, 1)
        ticks_at_one_rpm = self._settings.ticks_at_one_rpm(self._schedule.speed_positions(span))
        return min(((ticks_at_one_rpm >> self._speed_shift) + divisor // 2) // divisor, MAX_RPM)

    def _serve_samples(self, span: Span, times: list[int], firing: Firing) -> Status | None:
        sampling = self._settings.sampling
        assert sampling
        stream = self._stream
        duration = times[-1] - times[0]
        shift = duration * self._angle_centideg * self._schedule.centideg_share(span) >> SHARE_BITS
        origin, end = resampling.samples_needed(
            stream, sampling, times[0] + shift, times[-1] + shift
        )
        if not stream.arrivals or end >= stream.arrivals[-1][1]:
            deadline = times[-1] + shift + sampling.reach_ticks + delay_ticks(sampling)
            if stream.teeth[-1] <= deadline:
                return None
        if not self._are_trusted(origin, end):
            return Status.MISSING_SAMPLES

        shifted = np.array(times) + shift
        firing.samples[span.first_sample] = resampling.resample(
            stream, sampling, span.pieces, shifted
        )
        if span.is_window:
            sample_count = duration // sampling.ticks_per_sample
            self._probed += resampling.probe_sums(stream, sampling, origin, sample_count)
            firing.ports[ROUGHNESS] = np.array([resampling.roughness(self._probed)])
        return Status.OK

    def _are_trusted(self, origin: int, end: int) -> bool:
        """What follows a short loss is distrusted for as long as the ring holds any of the loss."""
        lost_from = None
        for first, stop in self._stream.arrivals:
            if first <= origin and end < stop:
                is_restart = lost_from is None or first - lost_from > self._ring_samples
                return is_restart or origin >= first + self._ring_samples
            lost_from = stop
        return False


def delay_ticks(sampling: Sampling) -> int:
    """By the contract, a sample or an edge that is older has been handed over."""
    return sampling.block_ticks + sampling.ticks_per_sample

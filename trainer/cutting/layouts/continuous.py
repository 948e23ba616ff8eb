"""Channels that were all sampled together: by crank angle, or in time with no crank signal."""

import math
from dataclasses import replace
from fractions import Fraction

import numpy as np
from scipy.signal import resample_poly

from crankwise.codegen.fixed import Floats
from crankwise.trainer.cutting.channels import RATE_TOLERANCE, Channels, Series
from crankwise.trainer.cutting.clocked import Clocked, Piece
from crankwise.trainer.cutting.faults import without_gaps
from crankwise.trainer.cutting.resampling import FILTER_REACH, LOW_PASS, places_at
from crankwise.trainer.readers import Channel

# The ratio of two rates is rounded to a fraction with at most this denominator.
MAX_DENOMINATOR = 2000
# A slow speed channel holds for so many of its own steps beyond its ends.
SPEED_HOLD_STEPS = 2


def by_angle(channels: Channels) -> Clocked:
    plan = channels.plan
    samples = plan.data.samples_per_cycle
    assert samples
    series = _Together(channels, samples)
    return Clocked(
        length=series.length,
        samples=samples,
        hop=samples,
        tdc=plan.tdc_deg / plan.engine.cycle_deg * samples,
        read=series.read,
        values_a_sample=series.channel_count,
        signal_names=channels.signal_names,
    )


def in_windows(channels: Channels, rate_hz: float | None) -> Clocked:
    """With a rate, the recording is first brought to it."""
    data = channels.plan.data
    samples = data.window_samples
    assert samples
    series = _Together(channels, samples)
    recorded_hz = _even_rate(channels, series.leader)
    rate_hz = rate_hz or data.resample_hz or recorded_hz
    clocked = Clocked(
        length=series.length,
        samples=samples,
        hop=data.hop_samples or samples,
        tdc=None,
        read=series.read,
        values_a_sample=series.channel_count,
        signal_names=channels.signal_names,
        sample_rate_hz=rate_hz,
    )
    if abs(recorded_hz / rate_hz - 1) <= RATE_TOLERANCE:
        return clocked
    ratio = Fraction(rate_hz / recorded_hz).limit_denominator(MAX_DENOMINATOR)
    return _at_other_rate(clocked, max(ratio, Fraction(1, MAX_DENOMINATOR)))


def _even_rate(channels: Channels, channel: Channel) -> float:
    clock = channels.clock(channel)
    if clock.gap_at is not None:
        raise channels.error(
            f"its time jumps or stalls at sample {clock.gap_at + 1}, so samples are missing "
            "there. Split the recording."
        )
    if not clock.is_even:
        raise channels.error(
            f"{channel.name!r} is sampled unevenly, and windows need one rate. If only the time "
            f"stamps wander, set [data] sample_rate_hz = {clock.mean_rate_hz:.6g}."
        )
    return clock.mean_rate_hz


def _at_other_rate(recorded: Clocked, ratio: Fraction) -> Clocked:
    up = ratio.numerator
    down = ratio.denominator
    # Pieces start where the two rasters meet, once in `up` output samples.
    margin = math.ceil(FILTER_REACH / min(up, down)) + 1

    def read(start: int, stop: int) -> Piece:
        first_meeting = max(start // up - margin, 0)
        first = first_meeting * down
        piece = recorded.read(first, min((stop // up + 1 + margin) * down, recorded.length))
        wanted = np.arange(start, stop) - first_meeting * up
        signals = [
            resample_poly(signal, up, down, window=LOW_PASS, padtype="mean")[wanted]
            for signal in piece.signals
        ]
        return replace(piece.taken(wanted * down // up), signals=signals)

    return replace(
        recorded,
        length=math.ceil(recorded.length * ratio),
        read=read,
        values_a_sample=recorded.values_a_sample * math.ceil(1 / ratio),
    )


class _Together:
    """Channels of one length. Only the speed may have a raster of its own."""

    def __init__(self, channels: Channels, record_samples: int) -> None:
        self._channels = channels
        self._record_samples = record_samples
        used = [*channels.signals, *channels.pressures.values(), channels.cam, channels.label]
        together = [channel for channel in used if channel] or [self._stand_in()]
        for channel in together:
            channels.check_is_series(channel)
        self.leader = together[0]
        self.length = self.leader.length
        self.channel_count = len(together) + bool(channels.speed)
        if channels.speed and not self._speed_fits(channels.speed):
            together.append(channels.speed)
        if any(channel.length != self.length for channel in together):
            sizes = ", ".join(f"{channel.name} {channel.length}" for channel in together)
            raise channels.error(
                f"its channels differ in length ({sizes}). Export them at one rate, and whole."
            )

    def _stand_in(self) -> Channel:
        """Labels by file need no channel, but their records must be those of the signal."""
        recording = self._channels.recording
        wanted = self._channels.plan.data.signal
        if wanted and recording.has(wanted[0]):
            return recording.channel(wanted[0], "signal")
        first = recording.channels[0]
        return first if first.ndim == 1 else recording.channel(f"{first.name}:1", "signal")

    def _speed_fits(self, speed: Channel) -> bool:
        self._channels.check_is_series(speed)
        is_one_a_record = speed.length * self._record_samples == self.length
        return speed.length in (1, self.length) or self._has_own_clock(speed) or is_one_a_record

    def _has_own_clock(self, speed: Channel) -> bool:
        has_clock = self._channels.recording.stated_clock(speed) is not None
        return has_clock and self._channels.stated_clock(self.leader) is not None

    def read(self, start: int, stop: int) -> Piece:
        channels = self._channels
        pressures = {}
        for cylinder, channel in channels.pressures.items():
            bar = channels.series(channel, start, stop) * channels.bar_per_unit(channel)
            pressures[cylinder] = Series(channel.name, bar)
        signals = [
            Series(channel.name, channels.series(channel, start, stop))
            for channel in channels.signals
        ]
        piece = channels.checked_piece(stop - start, pressures, signals, self._record_samples)

        faults = piece.faults
        speed = None
        if channels.speed:
            speed, new_faults = without_gaps(channels.speed.name, self._rpm(start, stop))
            faults = faults | new_faults
        cam = None
        if channels.cam:
            cam = without_gaps(channels.cam.name, channels.series(channels.cam, start, stop))[0]
        labels = channels.recording.labels(channels.label, start, stop) if channels.label else None
        return replace(piece, speed=speed, cam=cam, labels=labels, faults=faults)

    def _rpm(self, start: int, stop: int) -> Floats:
        """At each sample, with NaN where it is not known."""
        channels = self._channels
        speed = channels.speed
        assert speed
        if speed.length == self.length:
            return channels.rpm(start, stop)
        if speed.length == 1:
            return np.broadcast_to(channels.rpm(), stop - start)
        if not self._has_own_clock(speed):
            return channels.rpm()[np.arange(start, stop) // self._record_samples]

        times = channels.clock(self.leader).times(start, stop)
        clock = channels.recording.clock(speed)
        assert clock
        first, end = clock.span(times[0], times[-1])
        places = places_at(clock, first, end, times)
        rpm = np.interp(places, np.arange(end - first), channels.rpm(first, end))
        is_recorded = (places > -SPEED_HOLD_STEPS) & (places < end - first - 1 + SPEED_HOLD_STEPS)
        return np.where(is_recorded, rpm, np.nan)

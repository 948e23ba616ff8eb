"""Finds the configured channels in a recording, and notices the stretches where one is dead or clipped."""

import numpy as np

from crankwise.codegen.fixed import Floats
from crankwise.trainer import units
from crankwise.trainer.config import SettingError
from crankwise.trainer.cutting.plan import CuttingPlan
from crankwise.trainer.readers import Channel, Recording

Faults = dict[tuple[str, int | None], np.ndarray]


class Picker:
    """With `optional`, channels that only training needs may be absent."""

    def __init__(
        self, plan: CuttingPlan, recording: Recording, with_signal: bool, optional: bool
    ) -> None:
        self.plan, self.data, self.recording = plan, plan.data, recording
        self.with_signal, self.optional = with_signal, optional

    def find(self, wanted: int | str | None, key: str) -> Channel | None:
        if not wanted or (
            self.optional
            and key in ("pressure", "cam", "speed", "column")
            and self._absent(wanted, key)
        ):
            return None
        return self.recording.channel(wanted, key)

    def _absent(self, wanted: int | str, key: str) -> bool:
        # Where a column is missing, a number would point at its neighbour.
        return not self.recording.has(wanted) or (key == "pressure" and isinstance(wanted, int))

    def numbers(self, channel: Channel) -> Floats:
        return self.recording.numbers(channel).astype(np.float64)

    def series(self, channel: Channel) -> Floats:
        if channel.values.ndim != 1:
            raise self.recording.error(
                f'{channel.name!r} is a matrix. Name a column of it as "{channel.name}:1", or if each row or column '
                'is a cycle, set [data] layout = "rows" or "columns".'
            )
        return self.numbers(channel)

    def pressures(self) -> dict[int, Channel]:
        found = {
            number: self.find(wanted, "pressure")
            for number, wanted in enumerate(self.data.pressure, 1)
        }
        return {number: channel for number, channel in found.items() if channel}

    def in_bar(self, values: Floats, unit: str) -> Floats:
        return values * (self.plan.bar_per_unit or units.size_of(unit, units.PRESSURE) or 1.0)

    def signals(self) -> list[Channel]:
        if not self.with_signal:
            return []
        channels = self.recording.channels
        if not self.data.signal and self.recording.sound:
            return [self.recording.mixed()]
        if not self.data.signal and len(channels) == 1:
            return channels
        if not self.data.signal:
            raise SettingError("the vibration is needed. Name its channel as [data] signal.")
        return [self.recording.channel(wanted, "signal") for wanted in self.data.signal]

    def speed(self) -> tuple[Channel, Floats] | None:
        if not (channel := self.find(self.data.speed, "speed")):
            return None
        rpm = self.numbers(channel) * self.recording.factor(channel, units.SPEED)
        if not 0 <= rpm.min() <= rpm.max() <= 65535:
            raise self.recording.error(
                f"the speed {channel.name!r} runs from {rpm.min():g} to {rpm.max():g}, not in rpm."
            )
        return channel, rpm

    def label(self) -> Channel | None:
        return self.find(self.plan.label_column, "column")

    def label_texts(self, channel: Channel) -> np.ndarray:
        return self.recording.labels(channel)

    def timing(self, channel: Channel) -> tuple[float, float]:
        """The channel's sample rate, and the time of its first sample."""
        given = self.data.sample_rate_hz
        clock = self.recording.clock(channel, self.find(self.data.time, "time"), given)
        rate, start, gap = (
            (clock.rate_hz, clock.start_s, clock.gap_at) if clock else (None, 0.0, None)
        )
        if gap is not None:
            raise self.recording.error(
                f"its time jumps or stalls at sample {gap + 1}, so samples are missing there. Split the recording."
            )
        if not (rate or given):
            raise self.recording.error(
                "it states no sample rate. Set [data] sample_rate_hz, or name its time channel."
            )
        if rate and given and abs(rate / given - 1) > 1e-3 and not self.optional:
            raise self.recording.error(
                f"it is sampled at {rate:.6g} Hz, and [data] sample_rate_hz is {given:g}. Leave that key out; "
                "resample_hz brings files to one rate."
            )
        return given if given and (
            not rate or abs(rate / given - 1) <= 1e-3
        ) else rate or 0.0, start


def _in_runs(flags: np.ndarray, least: int) -> tuple[np.ndarray, np.ndarray]:
    """The start and end of each run of at least this many true flags."""
    changes = np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)
    starts, ends = changes[changes[:, 1] - changes[:, 0] >= least].T
    return starts, ends


def _marked(length: int, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    marks = np.zeros(length, dtype=bool)
    for start, end in zip(starts, ends, strict=True):
        marks[start:end] = True
    return marks


def _railed(values: Floats) -> np.ndarray:
    """Samples at an extreme that is far commoner than the levels just inside it."""
    marks = np.zeros(len(values), dtype=bool)
    for sign in (1, -1):
        extreme = values.max() if sign > 0 else values.min()
        at = values == extreme
        if at.sum() >= 8:
            counts = np.unique(-sign * values, return_counts=True)[1]
            if len(counts) > 32 and counts[0] > 6 * counts[1:9].max():
                marks |= at
    return marks


def signal_faults(name: str, values: Floats, samples: float) -> Faults:
    stuck = _marked(len(values), *_in_runs(values[1:] == values[:-1], max(32, int(samples) // 2)))
    return {
        (f"{name} is dead", None): stuck,
        (f"{name} is clipped", None): _railed(values) & ~stuck,
    }


def pressure_faults(cylinder: int, values: Floats) -> Faults:
    """A flat top is clipping where the flanks are too steep for a peak that the ADC merely rounded."""
    starts, ends = _in_runs(values == values.max(), 3)
    if len(starts):
        step, widths = np.diff(np.unique(values)).min(initial=np.inf), ends - starts
        flanks = (
            values[np.maximum(starts - widths, 0)],
            values[np.minimum(ends + widths, len(values) - 1)],
        )
        steep = values.max() - np.maximum(*flanks) > max(30 * step, 0.004 * np.ptp(values))
        starts, ends = starts[steep], ends[steep]
    return {("the pressure is clipped", cylinder): _marked(len(values), starts, ends)}

"""Finds the configured channels in a recording, and reads them in crankwise's units."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple, Self

import numpy as np

from crankwise.codegen.errors import InputError
from crankwise.codegen.fixed import Floats
from crankwise.trainer import units
from crankwise.trainer.config import SettingError
from crankwise.trainer.cutting.clocked import Piece
from crankwise.trainer.cutting.faults import Faults, pressure_faults, signal_faults, without_gaps
from crankwise.trainer.cutting.plan import CuttingPlan
from crankwise.trainer.cutting.run import MAX_RPM
from crankwise.trainer.readers import Channel, Clock, Recording
from crankwise.trainer.sources import Source

SignalUse = bool | Literal["if_present"]
"""Whether to cut the signal.

With "if_present" it is only to be drawn: it may be absent, its gaps stay NaN, and its faults
exclude no row.
"""

# Two rates that differ by less than this share are one rate, rounded in two ways.
RATE_TOLERANCE = 1e-3


class Series(NamedTuple):
    """Consecutive samples as they were read, with NaN in any gaps."""

    name: str
    values: Floats


@dataclass(frozen=True)
class Channels:
    plan: CuttingPlan
    recording: Recording
    signal_use: SignalUse
    predicting: bool
    """Channels that only training needs may be absent."""

    @classmethod
    def open(
        cls, plan: CuttingPlan, source: Source, signal_use: SignalUse, predicting: bool
    ) -> Self:
        data = plan.data
        if data.crank and data.signal and not data.pressure:
            signal_use = True  # it may be the only sign of which revolution fires
        return cls(plan, source.open(data.read_options), signal_use, predicting)

    def error(self, message: str) -> InputError:
        return self.recording.error(message)

    def named(self, wanted: int | str | None, key: str) -> Channel | None:
        """The channel that a setting names, if it names one."""
        return self.recording.channel(wanted, key) if wanted else None

    def _for_training(self, wanted: int | str | None, key: str) -> Channel | None:
        if wanted and self.predicting and not self.recording.has(wanted):
            return None
        return self.named(wanted, key)

    @cached_property
    def pressures(self) -> dict[int, Channel]:
        """By cylinder."""
        pressures = {}
        for cylinder, wanted in enumerate(self.plan.data.pressure, 1):
            # Where a column is missing, a number would point at its neighbour.
            if self.predicting and isinstance(wanted, int):
                continue
            channel = self._for_training(wanted, "pressure")
            if channel:
                pressures[cylinder] = channel
        return pressures

    @cached_property
    def signals(self) -> list[Channel]:
        wanted = self.plan.data.signal
        if not self.signal_use:
            return []
        if self.signal_use == "if_present":
            return self._signals_to_show()
        if wanted:
            return [self.recording.channel(name, "signal") for name in wanted]
        if not self.plan.needs_signal:
            return []
        if self.recording.sound:
            return [self.recording.mixed()]
        if len(self.recording.channels) == 1:
            return self.recording.channels
        raise SettingError("the vibration is needed. Name its channel as [data] signal.")

    def _signals_to_show(self) -> list[Channel]:
        """The named signals, or none unless they can all be cut along with the pressure."""
        data = self.plan.data
        try:
            signals = [self.recording.channel(name, "signal") for name in data.signal]
            for signal in signals if data.crank else []:
                self.check_is_series(signal)
                self.clock(signal)
        except InputError:
            return []
        shapes = {channel.shape for channel in (*signals, *self.pressures.values())}
        can_be_cut = data.crank or (len(shapes) == 1 and not data.window_samples)
        return signals if can_be_cut else []

    @property
    def signal_names(self) -> tuple[tuple[str, str], ...]:
        return tuple((channel.name, channel.unit) for channel in self.signals)

    @cached_property
    def cam(self) -> Channel | None:
        return self._for_training(self.plan.data.cam, "cam")

    @cached_property
    def speed(self) -> Channel | None:
        return self._for_training(self.plan.data.speed, "speed")

    @cached_property
    def label(self) -> Channel | None:
        return self._for_training(self.plan.label_column, "column")

    def numbers(self, channel: Channel, start: int = 0, stop: int | None = None) -> Floats:
        """Samples, or rows of a matrix, with NaN where the format marks them as invalid."""
        if self.signal_use == "if_present" and channel in self.signals:
            values = channel.read(start, stop).astype(np.float64)
            return np.where(np.isfinite(values), values, np.nan)
        return self.recording.numbers(channel, start, stop, keep_gaps=True)

    def series(self, channel: Channel, start: int = 0, stop: int | None = None) -> Floats:
        self.check_is_series(channel)
        return self.numbers(channel, start, stop)

    def check_is_series(self, channel: Channel) -> None:
        if channel.ndim != 1:
            raise self.error(
                f'{channel.name!r} is a matrix. Name a column of it as "{channel.name}:1", or if '
                'each row or column is a cycle, set [data] layout = "rows" or "columns".'
            )

    def bar_per_unit(self, channel: Channel) -> float:
        if self.plan.bar_per_unit:
            return self.plan.bar_per_unit
        if self.plan.labels_from_pressure:
            return self.recording.factor(channel, units.PRESSURE)
        # It only tells which revolution fires, and any unit does for that.
        return units.size_of(channel.unit, units.PRESSURE) or 1.0

    def rpm(self, start: int = 0, stop: int | None = None) -> Floats:
        """The speed channel, with NaN in its gaps."""
        assert self.speed
        rpm = self.numbers(self.speed, start, stop) * self.recording.factor(self.speed, units.SPEED)
        is_impossible = (rpm < 0) | (rpm > MAX_RPM)
        if is_impossible.any():
            raise self.error(
                f"the speed {self.speed.name!r} reaches {rpm[is_impossible][0]:g}, so it is not "
                "in rpm. Check [data] speed."
            )
        return rpm

    def checked_pressure(self, cylinder: int, name: str, bar: Floats) -> tuple[Floats, Faults]:
        """The series with its gaps bridged, and the samples that cannot be trusted."""
        bar, gaps = without_gaps(name, bar, cylinder)
        return bar, gaps | pressure_faults(cylinder, bar)

    def checked_signal(
        self, name: str, values: Floats, record_samples: float
    ) -> tuple[Floats, Faults]:
        if self.signal_use == "if_present":
            return values, {}
        values, gaps = without_gaps(name, values)
        return values, gaps | signal_faults(name, values, record_samples)

    def checked_piece(
        self,
        length: int,
        pressures: dict[int, Series],
        signals: list[Series],
        record_samples: float,
    ) -> Piece:
        """A piece of just these pressures, in bar and by cylinder, and of these signals."""
        faults: Faults = {}
        bars = {}
        for cylinder, (name, bar) in pressures.items():
            bars[cylinder], new_faults = self.checked_pressure(cylinder, name, bar)
            faults |= new_faults
        bridged_signals = []
        for name, values in signals:
            bridged, new_faults = self.checked_signal(name, values, record_samples)
            bridged_signals.append(bridged)
            faults |= new_faults
        return Piece(length, bars, bridged_signals, faults=faults)

    def stated_clock(self, channel: Channel) -> Clock | None:
        """When the channel's samples were taken, if the file or the config says."""
        stated_hz = self.plan.data.sample_rate_hz
        time = self.named(self.plan.data.time, "time")
        clock = self.recording.clock(channel, time, stated_hz)
        if clock is None:
            return Clock.even(channel.length, stated_hz) if stated_hz else None
        differs = (
            stated_hz and clock.rate_hz and abs(clock.rate_hz / stated_hz - 1) > RATE_TOLERANCE
        )
        if differs and not self.predicting:
            raise self.error(
                f"it is sampled at {clock.rate_hz:.6g} Hz, and [data] sample_rate_hz is "
                f"{stated_hz:g}. Leave that key out; resample_hz brings files to one rate."
            )
        return clock

    def clock(self, channel: Channel) -> Clock:
        clock = self.stated_clock(channel)
        if clock is None:
            raise self.error(
                "it states no sample rate. Set [data] sample_rate_hz, or name its time channel."
            )
        return clock

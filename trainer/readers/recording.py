"""What every reader gives: channels by name, with checked numbers, units and clocks."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from crankwise.codegen.errors import InputError, suggestion
from crankwise.codegen.fixed import Floats
from crankwise.trainer import units
from crankwise.trainer.config.reading import ReadOptions
from crankwise.trainer.readers.channel import Channel, Raster, Stored, pieces
from crankwise.trainer.readers.clock import Clock
from crankwise.trainer.readers.decoding import did_not_decode, undecoded_message
from crankwise.trainer.readers.names import is_time, plain, tidy_label, unit_for
from crankwise.trainer.readers.timing import check_for_use, clock_of


def _without_unit(name: str) -> str:
    return plain(units.split_unit(name)[0])


@dataclass(frozen=True)
class Recording:
    path: Path
    channels: list[Channel]
    options: ReadOptions = field(default_factory=ReadOptions)
    line_of: Callable[[int], int] | None = None
    """The line of the file that holds a table's row, where rows count from 0."""
    sound: bool = False
    _clocks: dict[tuple[object, int], Clock | None] = field(default_factory=dict, init=False)

    def error(self, message: str) -> InputError:
        return InputError(f"{self.path}: {message}")

    def has(self, wanted: int | str) -> bool:
        """Whether one channel has this number or name. A name that may be garbled is an error."""
        try:
            self._find(wanted, "")
        except InputError:
            if isinstance(wanted, str):
                self._check_could_be_undecoded(wanted)
            return False
        return True

    def channel(self, wanted: int | str, key: str) -> Channel:
        """The channel with this number or name, or a matrix's column as `name:2`.

        `key` is the setting that asks for it, which errors name.
        """
        channel = self._find(wanted, key)
        self.check_usable(channel)
        return channel

    def check_usable(self, channel: Channel) -> None:
        """Raise if its name or unit did not decode, or its values cannot be trusted."""
        for text in (channel.name, channel.unit):
            if did_not_decode(text):
                raise self.error(undecoded_message(text))
        if channel.problem:
            raise self.error(f"channel {channel.name!r} {channel.problem}")

    def _find(self, wanted: int | str, key: str) -> Channel:
        if isinstance(wanted, int):
            return self._by_number(wanted, key)
        for spelling in (str, plain, _without_unit):
            target = spelling(wanted)
            fitting = {
                number: channel
                for number, channel in enumerate(self.channels, 1)
                if target in map(spelling, (channel.name, *channel.aliases))
            }
            if len(fitting) == 1:
                return next(iter(fitting.values()))
            if fitting:
                numbers = " and ".join(map(str, fitting))
                names = ", ".join(channel.name for channel in fitting.values())
                raise self.error(
                    f"{key} = {wanted!r} fits channels {numbers} ({names}). "
                    "Give the full name or the number."
                )
        matrix_name, _, number = wanted.rpartition(":")
        if matrix_name and number.isdecimal():
            return self._matrix_column(self._find(matrix_name, key), int(number), key)
        raise self._no_such_channel(wanted, key)

    def _by_number(self, number: int, key: str) -> Channel:
        arrays = [channel for channel in self.channels if channel.size > 1]
        if len(arrays) == 1 and arrays[0].ndim == 2:
            return self._matrix_column(arrays[0], number, key)
        if number > len(self.channels):
            raise self.error(f"{key} = {number}, but there are only {len(self.channels)} columns.")
        return self.channels[number - 1]

    def _matrix_column(self, matrix: Channel, number: int, key: str) -> Channel:
        """The matrix may lie either way round: its channels are fewer than its samples."""
        upright = matrix if matrix.shape[0] >= matrix.shape[-1] else matrix.transposed()
        if matrix.ndim != 2 or not 1 <= number <= upright.shape[1]:
            raise self.error(
                f"{key} asks for column {number} of {matrix.name!r}, whose shape is {matrix.shape}."
            )
        return upright.column(number - 1)

    def _check_could_be_undecoded(self, wanted: str) -> None:
        """Only a name with letters beyond ASCII can hide behind bytes that did not decode."""
        if wanted.isascii():
            return
        for channel in self.channels:
            if did_not_decode(channel.name):
                raise self.error(undecoded_message(channel.name))

    def _no_such_channel(self, wanted: str, key: str) -> InputError:
        self._check_could_be_undecoded(wanted)
        names = [channel.name for channel in self.channels]
        if all(name.isdigit() for name in names):
            advice = (
                f"It has no row with a name for each of its {len(names)} columns. "
                "Give the column's number."
            )
        else:
            advice = suggestion(wanted, names)
        return self.error(f"there is no channel {wanted!r} for {key}. {advice}")

    def mixed(self) -> Channel:
        """The mean of a sound file's tracks."""
        tracks = self.channels

        def mean(rows: slice) -> Floats:
            return np.mean([track.read(rows.start, rows.stop) for track in tracks], axis=0)

        return replace(tracks[0], name="sound", samples=Stored(tracks[0].shape, mean), aliases=())

    def numbers(
        self, channel: Channel, start: int = 0, stop: int | None = None, keep_gaps: bool = False
    ) -> Floats:
        """Samples, or rows of a matrix, as float64. One that is no number is an error.

        With `keep_gaps`, those that the format marks as invalid stay as NaN.
        """
        self.check_usable(channel)
        values = channel.read(start, stop)
        is_finite = np.isfinite(values)
        if keep_gaps and channel.marks_gaps:
            is_finite |= np.isnan(values)
        if is_finite.all():
            return values.astype(np.float64)
        place = np.unravel_index(is_finite.argmin(), values.shape)
        row = start + int(place[0])
        cell = channel.cells(row, row + 1)[0] if channel.cells else values[place]
        where = f"line {self.line_of(row)}" if self.line_of else f"sample {row + 1}"
        is_whole = len(values) == channel.length
        count = f"{(~is_finite).sum()} such {'in all' if is_whole else 'near there'}"
        raise self.error(
            f"channel {channel.name!r} has {_shown(cell)} at {where}, where a number is needed "
            f"({count}). Repair or re-export the recording, or leave it out."
        )

    def labels(self, channel: Channel, start: int = 0, stop: int | None = None) -> np.ndarray:
        """Each sample's label as text, or None. Numbers get one spelling, so 1.0 is class 1."""
        self.check_usable(channel)
        values = channel.read(start, stop).ravel()
        numbers, which = np.unique(values, return_inverse=True)
        spelled = [f"{number:.15g}" if np.isfinite(number) else None for number in numbers.tolist()]
        labels = np.array(spelled, dtype=object)[which]
        is_word = ~np.isfinite(values)
        if channel.cells and is_word.any():
            cells = np.array(channel.cells(start, start + len(values)), dtype=object)[is_word]
            words = {cell: self._label(cell) for cell in set(cells)}
            labels[is_word] = [words[cell] for cell in cells]
        return labels

    def _label(self, cell: object) -> str | None:
        label = tidy_label(str(cell or ""))
        if label and did_not_decode(label):
            raise self.error(f"the label {undecoded_message(label)}")
        return label

    def factor(self, channel: Channel, quantity: units.Quantity) -> float:
        """What brings the channel to bar, rpm or degrees. With no unit, it is in those already."""
        self.check_usable(channel)
        unit = unit_for(channel, quantity)
        size = units.size_of(unit, quantity) if unit else 1.0
        if size is None:
            raise self.error(
                f"channel {channel.name!r} is in {unit!r}, which is no unit of {quantity.name} "
                f"that crankwise knows. {quantity.way_out}"
            )
        return size

    def clock(
        self, channel: Channel, time: Channel | None = None, stated_hz: float | None = None
    ) -> Clock | None:
        """When the channel's samples were taken, or None if the file does not say.

        `time` and `stated_hz` are the user's own `time` and `sample_rate_hz`. The time is checked
        for use: it must not run backwards, and its unit must be beyond doubt.
        """
        clock = self.stated_clock(channel, time)
        axis = self._axis(channel, time)
        if clock and axis:
            return check_for_use(self.path, clock, axis, self.options.time_unit, stated_hz)
        if isinstance(axis, Channel) and (time or not stated_hz):
            self._check_stamps(axis, is_named=time is not None)
        return None

    def _check_stamps(self, stamps: Channel, is_named: bool) -> None:
        """Says why they give no clock. Dates as text give none, which is no fault of the file."""
        if is_named or np.isfinite(stamps.read(0, 2)).any():
            for start, stop in pieces(stamps.length):
                self.numbers(stamps, start, stop)
        if is_named:
            raise self.error(f"time = {stamps.name!r} does not rise. Name the column of time.")

    def _axis(self, channel: Channel, time: Channel | None) -> Raster | Channel | None:
        return time or channel.axis or self._time_column(channel)

    def stated_clock(self, channel: Channel, time: Channel | None = None) -> Clock | None:
        """The clock as the file has it, to describe a channel that may never be used."""
        axis = self._axis(channel, time)
        if axis is None:
            return None
        if time and time.shape != (channel.length,):
            raise self.error(
                f"time = {time.name!r} has the shape {time.shape}, and {channel.name!r} has "
                f"{channel.length} samples. Name a series with a time stamp for each."
            )
        if isinstance(axis, Channel) and axis.problem:
            self.check_usable(axis)
        key = (axis, channel.length)
        if key not in self._clocks:
            self._clocks[key] = clock_of(self.path, axis, channel.length, self.options.time_unit)
        return self._clocks[key]

    @cached_property
    def _time_columns(self) -> list[Channel]:
        return [channel for channel in self.channels if is_time(channel)]

    def _time_column(self, channel: Channel) -> Channel | None:
        """The nearest one before it in its group, since some tables repeat theirs, or the first."""
        columns = [column for column in self._time_columns if column.shape == channel.shape]
        in_group = [column for column in columns if column.group == channel.group]
        # A logger may keep one column of time beside the groups that share it.
        columns = in_group or (columns if len(columns) == 1 else [])
        if len(columns) > 1 and channel in self.channels:
            earlier = self.channels[: self.channels.index(channel) + 1]
            namesakes = [column for column in columns if column.name == columns[0].name]
            columns = [column for column in namesakes if column in earlier][-1:] or columns
        return columns[0] if columns else None


def _shown(cell: object) -> str:
    if cell is None or cell == "":
        return "nothing"
    return repr(cell) if isinstance(cell, str) else str(cell).replace("nan", "NaN")

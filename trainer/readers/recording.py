"""What every reader gives: named channels."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from crankwise.codegen.errors import InputError, suggestion

MAX_CHANNELS = 70_000  # a record a row has a column for each sample
MAX_VALUES = 400_000_000
TIME = r"t|time(stamps?)?|zeit|seconds"
ANGLE_UNIT = r"deg\w*|°.*|cad?"
SECONDS_PER = {"ms": 1e-3, "µs": 1e-6, "μs": 1e-6, "us": 1e-6}
_UNIT = re.compile(r"(.*?\S)\s*(?:\[([^\]]*)\]|\((.*)\))")


def split_unit(heading: str) -> tuple[str, str]:
    """`pressure [bar]` as name and unit."""
    found = _UNIT.fullmatch(heading.strip())
    return (found[1], (found[2] or found[3] or "").strip()) if found else (heading.strip(), "")


def plain(name: str) -> str:
    """A name without its case and spacing."""
    return re.sub(r"[\s_]+", "", name).casefold()


@dataclass(frozen=True)
class Channel:
    name: str
    values: np.ndarray
    """Numbers in one or two dimensions, with NaN where the file has none."""
    unit: str = ""
    sample_rate_hz: float | None = None
    aliases: tuple[str, ...] = ()
    cells: Callable[[], Sequence[Any]] | None = None
    """The entries as written, where they may be text."""
    start_s: float = 0.0
    gap_at: int | None = None
    """The first sample whose time stamp is out of step."""
    shape: tuple[int, ...] = ()
    """As the file has it, where that differs."""


@dataclass(frozen=True)
class Recording:
    path: Path
    channels: list[Channel]
    lines: np.ndarray | None = None
    """Each row's line in a table."""
    sound: bool = False

    def error(self, message: str) -> InputError:
        return InputError(f"{self.path}: {message}")

    def has(self, wanted: int | str) -> bool:
        try:
            return bool(self.channel(wanted, ""))
        except InputError:
            return False

    def _column(self, matrix: Channel, number: int, key: str) -> Channel:
        """Of a matrix that may lie either way round. Its channels are the fewer."""
        columns = (
            matrix.values.T if matrix.values.shape[0] >= matrix.values.shape[-1] else matrix.values
        )
        if matrix.values.ndim != 2 or not 1 <= number <= len(columns):
            raise self.error(
                f"{key} asks for column {number} of {matrix.name!r}, whose shape is {matrix.values.shape}."
            )
        return replace(matrix, name=f"{matrix.name}:{number}", values=columns[number - 1], shape=())

    def channel(self, wanted: int | str, key: str) -> Channel:
        """The channel with this number or name, or a matrix's column as `name:2`. `key` is the setting that asks."""
        long = [channel for channel in self.channels if channel.values.size > 1]
        if isinstance(wanted, int) and len(long) == 1 and long[0].values.ndim == 2:
            return self._column(long[0], wanted, key)
        if isinstance(wanted, int):
            if wanted > len(self.channels):
                raise self.error(
                    f"{key} = {wanted}, but there are only {len(self.channels)} columns."
                )
            return self.channels[wanted - 1]
        for same in (str, plain, lambda name: plain(split_unit(name)[0])):
            found = [c for c in self.channels if same(wanted) in map(same, (c.name, *c.aliases))]
            if len(found) == 1:
                return found[0]
            if found:
                numbers = [
                    str(n)
                    for n, c in enumerate(self.channels, 1)
                    if any(c is other for other in found)
                ]
                raise self.error(
                    f"{key} = {wanted!r} fits channels {' and '.join(numbers)} "
                    f"({', '.join(c.name for c in found)}). Give the full name or the number."
                )
        if part := re.fullmatch(r"(.+):(\d+)", wanted):
            return self._column(self.channel(part[1], key), int(part[2]), key)
        names = [channel.name for channel in self.channels]
        advice = f"Its columns have no names: give a number from 1 to {len(names)}."
        advice = advice if all(name.isdigit() for name in names) else suggestion(wanted, names)
        raise self.error(f"there is no channel {wanted!r} for {key}. {advice}")

    def numbers(self, channel: Channel) -> np.ndarray:
        """The channel's values, all of which must be finite."""
        finite = np.isfinite(channel.values)
        if not finite.all():
            place = tuple(np.argwhere(~finite)[0])
            cell = channel.cells()[place[0]] if channel.cells else channel.values[place]
            where = (
                f"line {self.lines[place[0]]}"
                if self.lines is not None
                else f"sample {place[0] + 1}"
            )
            found = (
                "nothing"
                if cell in (None, "")
                else repr(cell)
                if isinstance(cell, str)
                else str(cell).replace("nan", "NaN")
            )
            raise self.error(
                f"channel {channel.name!r} has {found} at {where}, where a number is needed "
                f"({(~finite).sum()} such in all). Repair or re-export the recording, or leave it out."
            )
        return channel.values


def check_size(path: Path, values: int, channels: int) -> None:
    """Before reading, since a small compressed file can hold a great deal."""
    if channels > MAX_CHANNELS:
        raise InputError(
            f"{path} has {channels} channels, and the limit is {MAX_CHANNELS}. Export fewer."
        )
    if values > MAX_VALUES:
        raise InputError(
            f"{path} holds {values:,} values, and the limit is {MAX_VALUES:,}. Split it."
        )


def even_rate(times: np.ndarray) -> tuple[float | None, int | None]:
    """The rate of these time stamps in seconds, and the first that is out of step. Stamps may be rounded."""
    if len(times) < 2 or not times[-1] > times[0]:
        return None, None if len(times) < 2 else 1
    steps, mean = np.diff(times), (times[-1] - times[0]) / (len(times) - 1)
    usual = float(np.median(steps))
    # Stamps with few digits repeat and then jump, yet stay near an even line.
    grain = np.percentile(steps, 99) if (steps == 0).any() else 0.0
    odd = np.flatnonzero((steps < 0) | (steps > max(1.9 * max(usual, mean), 1.01 * grain)))
    if len(odd):
        return 1 / usual if usual > 0 else None, int(odd[0]) + 1
    # The ends give the finest rate, unless a short first or last step pulls them off.
    return float(f"{1 / (usual if not grain and len(steps) < 200 else mean):.9g}"), None


def with_time_column(recording: Recording) -> Recording:
    """A table's channels with the rate that its column of time gives, if it has one."""
    time = next(
        (c for c in recording.channels if re.fullmatch(TIME, plain(c.name)) and c.values.ndim == 1),
        None,
    )
    if not time or time.sample_rate_hz or not np.isfinite(time.values).all():
        return recording
    rate, gap = even_rate(time.values * SECONDS_PER.get(time.unit.lower(), 1.0))
    alike = [
        replace(c, sample_rate_hz=rate, gap_at=gap) if c.values.shape == time.values.shape else c
        for c in recording.channels
    ]
    return replace(recording, channels=alike)

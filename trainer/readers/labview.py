"""LabVIEW's measurement text (`.lvm`), through lvm_read."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np

from crankwise.codegen.fixed import Floats
from crankwise.trainer import units
from crankwise.trainer.config.reading import ReadOptions
from crankwise.trainer.readers.channel import Channel, Raster
from crankwise.trainer.readers.decoding import text_lines
from crankwise.trainer.readers.limits import check_size
from crankwise.trainer.readers.recording import Recording
from crankwise.trainer.readers.spool import Spool

SIGNATURE = "LabVIEW Measurement"
END_OF_HEADER = "***End_of_Header***"
TIME_COLUMN = "X_Value"
COMMENT_COLUMN = "Comment"
# lvm_read holds each number as a Python object, so it gets this much text at a time.
PART_CHARACTERS = 2_000_000
_HEADER_LINE = re.compile(r"(?!nan|inf)[a-z*]", re.IGNORECASE)


@dataclass(frozen=True)
class _Part:
    """Some rows of one segment, with that segment's header, as lvm_read gives them."""

    segment: dict[str, Any]
    first_row: int

    @property
    def names(self) -> list[str]:
        return [name.strip() for name in self.segment["Channel names"]]

    @property
    def columns(self) -> list[int]:
        """Those that hold a channel."""
        skipped = ("", TIME_COLUMN, COMMENT_COLUMN)
        return [column for column, name in enumerate(self.names) if name not in skipped]

    def values(self, column: int) -> Floats:
        data = self.segment["data"]
        return data[:, column] if column < data.shape[1] else np.full(len(data), np.nan)

    def stated(self, key: str, column: int) -> Any:
        """A header's entry for a column. Its key takes the place of a first column of time."""
        entries = self.segment.get(key, [])
        place = column - 1 if self.names[0] == TIME_COLUMN else column
        return entries[place] if place < len(entries) else ""

    def time_column(self, column: int) -> int | None:
        earlier = [place for place in range(column) if self.names[place] == TIME_COLUMN]
        return earlier[-1] if earlier else None

    def began(self, column: int) -> datetime:
        written = f"{self.stated('Date', column)} {self.stated('Time', column)}"
        return datetime.fromisoformat(written.replace("/", "-"))


def _parts(path: Path, encoding: str) -> Iterator[_Part]:
    import lvm_read

    lines = text_lines(path, encoding)
    file_header = []
    for line in lines:
        file_header.append(line)
        if line.startswith(END_OF_HEADER):
            break
    stated = (line[len("Separator")] for line in file_header if line.startswith("Separator"))
    separator = next(stated, "\t")
    header: list[str] = []
    rows: list[str] = []
    first_row = 0
    characters = 0

    def part() -> _Part:
        parsed = lvm_read.read_lines([*file_header, "\n", *header, *rows], separator)
        return _Part(parsed[0], first_row)

    for line in lines:
        if not line.strip(f"{separator} \n"):
            continue
        has_header = bool(header) and header[-1].startswith(TIME_COLUMN)
        starts_segment = has_header and bool(_HEADER_LINE.match(line))
        if rows and (starts_segment or characters > PART_CHARACTERS):
            yield part()
            first_row = 0 if starts_segment else first_row + len(rows)
            rows = []
            characters = 0
        if starts_segment:
            header = [line]
        elif has_header:
            rows.append(line)
            characters += len(line)
        else:
            header.append(line)
    if rows:
        yield part()


def _times(part: _Part, column: int, first: _Part) -> Floats:
    """From the channel's column of time, or else from its segment's header."""
    time_column = part.time_column(column)
    start = part.stated("X0", column) or 0.0
    if time_column is None:
        rows = part.first_row + np.arange(len(part.segment["data"]))
        times = start + rows * (part.stated("Delta_X", column) or np.nan)
    else:
        times = part.values(time_column)
    is_later = part.stated("Time", column) != first.stated("Time", column)
    if is_later and start == first.stated("X0", column):  # each segment counts from its own start
        return times + (part.began(column) - first.began(column)).total_seconds()
    return times


def _is_timed(part: _Part, column: int, unit: str) -> bool:
    if part.stated("X_Dimension", column) not in ("", "Time"):
        return False
    step = part.stated("Delta_X", column) or 0.0
    return part.time_column(column) is not None or Raster.stated(step, 0.0, unit) is not None


def read_labview(path: Path, options: ReadOptions) -> Recording:
    spool = Spool()  # each channel's values, then its times
    first = None
    lengths: dict[int, int] = {}  # the shorter channels end in empty cells
    for part in _parts(path, options.encoding):
        first = first or part
        if part.names != first.names:
            raise ValueError("its segments hold different channels")
        rows = []
        for column in part.columns:
            values = part.values(column)
            rows += [values, _times(part, column, first)]
            filled = np.flatnonzero(~np.isnan(values))
            if len(filled):
                lengths[column] = spool.length + int(filled[-1]) + 1
        spool.append(np.array(rows))
        check_size(path, spool.length * len(part.columns), len(part.columns))
    if first is None:
        return Recording(path, [])

    channels = []
    for number, column in enumerate(first.columns):
        heading = first.names[column]
        name, unit_in_name = units.split_unit(heading)
        unit = first.stated("Y_Unit_Label", column).strip()
        # LabVIEW's own names have brackets that hold no unit, as in "Response (Trigger)".
        if unit and not units.same_unit(unit, unit_in_name):
            name = heading
        length = lengths.get(column, spool.length)
        time_unit = first.stated("X_Unit_Label", column).strip() or "s"
        stamps = Channel(TIME_COLUMN, spool.column(2 * number + 1, length), time_unit)
        channels.append(
            Channel(
                name,
                spool.column(2 * number, length),
                unit or unit_in_name,
                axis=stamps if _is_timed(first, column, time_unit) else None,
                aliases=(heading,),
            )
        )
    return Recording(path, channels)

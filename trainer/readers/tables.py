"""Turns the cells of a table, from text or a sheet, into channels. It takes a block at a time."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from crankwise.codegen.fixed import Floats, Ints
from crankwise.trainer.readers.channel import Channel
from crankwise.trainer.readers.headings import Row, TableShape, headings_of
from crankwise.trainer.readers.limits import check_size
from crankwise.trainer.readers.numerals import EITHER_MARK, decimal_mark, parse_numbers
from crankwise.trainer.readers.recording import Recording
from crankwise.trainer.readers.spool import CELL_SEPARATOR, Spool

# Enough cells to show a decimal mark, and few enough to look at one by one.
DECIMAL_SAMPLE_CELLS = 1000
# Enough of a column to see that it counts the rows.
COUNTED_ROWS = 100
# What starts a row of totals under a table.
SUMMARY_WORDS = (
    r"(?i)^\W*((grand |sub)?totals?|sum(me)?|gesamt|mean|average|avg|mittel(wert)?|median"
    r"|min(imum)?|max(imum)?|std|st\.?dev|cov|count|rows)\b"
)


class TableBuilder:
    """With `has_semicolons`, the file may well come from where `1.500` is fifteen hundred."""

    def __init__(
        self, path: Path, shape: TableShape, decimal: str | None, has_semicolons: bool = False
    ) -> None:
        self._has_semicolons = has_semicolons
        self._path = path
        self._shape = shape
        self._decimal = decimal
        self._spool = Spool()  # the columns, and after them each row's line
        self._length = 0  # up to the last row of data, since notes may follow it
        self._filled_rows = np.zeros(shape.width, dtype=np.int64)

    def add(self, text: pl.DataFrame, lines: Ints) -> None:
        """The next rows, as a string column for each column, and their lines in the file."""
        width = self._shape.width
        check_size(self._path, (self._spool.length + text.height) * width, width)
        cells = pl.concat(text.get_columns(), rechunk=True)
        numbers = self._numbers(cells).reshape(width, -1)
        is_number = ~np.isnan(numbers)
        is_filled = is_number
        if not is_number.all():
            is_filled = (cells.str.strip_chars() != "").fill_null(False).to_numpy()
            is_filled = is_filled.reshape(width, -1)

        is_kept = np.asarray(is_filled.any(axis=0))
        is_data = is_number.any(axis=0) & ~self._is_summary(text, is_number)
        if is_data.any():
            self._length = self._spool.length + int(np.flatnonzero(is_data[is_kept])[-1]) + 1
        self._filled_rows += is_filled[:, is_data].sum(axis=1)
        texts = {
            int(column): _joined(text.to_series(int(column)).filter(is_kept))
            for column in np.flatnonzero(~np.isfinite(numbers[:, is_kept]).all(axis=1))
        }
        self._spool.append(np.vstack([numbers, lines])[:, is_kept], texts)

    def _numbers(self, cells: pl.Series) -> Floats:
        if self._decimal is None:
            marked = cells.filter(cells.str.contains(r"^[^a-zA-Z]*[.,]"))
            telling = marked.filter(~marked.str.strip_chars().str.contains(EITHER_MARK))
            sample = [*_spread_sample(telling), *_spread_sample(marked)]
            self._decimal = decimal_mark(self._path, sample, doubt_points=self._has_semicolons)
        return parse_numbers(cells, self._decimal or ".").to_numpy()

    def _is_summary(self, text: pl.DataFrame, is_number: np.ndarray) -> np.ndarray:
        has_labels_first = 0 in self._shape.filled and 0 not in self._shape.numeric
        if has_labels_first or is_number[0].all():
            return np.zeros(text.height, dtype=bool)
        return text.to_series(0).str.contains(SUMMARY_WORDS).fill_null(False).to_numpy()

    def _width(self) -> int:
        """The table ends at an empty column that has nothing but a few notes beyond it."""
        is_dense = 2 * self._filled_rows >= self._length
        last_dense = max(np.flatnonzero(is_dense), default=0)
        empty = np.flatnonzero(self._filled_rows == 0)
        return int(min(empty[empty > last_dense], default=self._shape.width))

    def recording(self, preamble: Sequence[Row]) -> Recording:
        """`preamble` has the rows above the data."""
        spool = self._spool
        line_column = self._shape.width
        channels = [
            Channel(
                heading.name,
                spool.column(column, self._length),
                heading.unit,
                aliases=heading.aliases,
                cells=partial(spool.cells, column),
                problem=heading.problem,
            )
            for column, heading in enumerate(headings_of(preamble, self._shape)[: self._width()])
        ]
        if not self._length:
            return Recording(self._path, [])
        if len(channels) > 1 and channels[1].aliases and _counts_rows(channels[0]):
            channels[0] = replace(channels[0], counts_rows=True)
        return Recording(
            self._path,
            channels,
            line_of=lambda row: int(spool.numbers(line_column, row, row + 1)[0]),
        )


def _counts_rows(channel: Channel) -> bool:
    first = channel.read(0, COUNTED_ROWS)
    is_count = first[0] in (0, 1) and bool((np.diff(first) == 1).all())
    return is_count and not channel.aliases


def _spread_sample(cells: pl.Series) -> pl.Series:
    return cells.gather_every(1 + len(cells) // DECIMAL_SAMPLE_CELLS)


def _joined(cells: pl.Series) -> str:
    tidy = cells.fill_null("").str.replace_all(CELL_SEPARATOR, " ", literal=True).str.strip_chars()
    return tidy.str.join(CELL_SEPARATOR).item()

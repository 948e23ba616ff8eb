"""Parquet, read a few row groups at a time."""

from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from crankwise.trainer.config.reading import ReadOptions
from crankwise.trainer.readers.arrays import seconds_since, series_array
from crankwise.trainer.readers.channel import PIECE_VALUES, Channel
from crankwise.trainer.readers.damage import blaming, stored_in
from crankwise.trainer.readers.limits import check_headroom, check_size
from crankwise.trainer.readers.recording import Recording
from crankwise.trainer.units import split_unit


class _Table:
    """Each query reads the file's metadata anew, so a short one takes its neighbours along."""

    def __init__(self, path: Path) -> None:
        self.path = path
        check_headroom()
        self._scan = pl.scan_parquet(path, glob=False)
        self.schema = self._scan.collect_schema()
        self.length: int = self._scan.select(pl.len()).collect().item()
        self.names = [name for name, dtype in self.schema.items() if not dtype.is_nested()]
        self._loaded: dict[str, pl.Series] = {}
        self._loaded_rows = range(0)

    def series(self, column: int, start: int, stop: int) -> pl.Series:
        name = self.names[column]
        rows = self._loaded_rows
        if name not in self._loaded or start < rows.start or stop > rows.stop:
            self._load(column, start, stop)
        return self._loaded[name].slice(start - self._loaded_rows.start, stop - start)

    def _load(self, column: int, start: int, stop: int) -> None:
        if self.length * len(self.names) <= PIECE_VALUES:
            column, start, stop = 0, 0, self.length
        names = self.names[column : column + max(1, PIECE_VALUES // max(1, stop - start))]
        self._loaded = {}  # frees the last piece before the next arrives
        check_headroom()
        frame = self._scan.select(pl.nth(self._places(names))).slice(start, stop - start).collect()
        self._loaded = frame.to_dict()
        self._loaded_rows = range(start, stop)

    def _places(self, names: list[str]) -> list[int]:
        """By place, since polars takes some names for patterns."""
        wanted = set(names)
        return [place for place, name in enumerate(self.schema) if name in wanted]

    def numbers(self, column: int, rows: slice) -> np.ndarray:
        return series_array(self.series(column, rows.start, rows.stop))

    def cells(self, column: int, start: int, stop: int) -> list[str | None]:
        with blaming(self.path):
            return self.series(column, start, stop).cast(pl.String).to_list()


def _channel(table: _Table, column: int) -> Channel:
    heading = table.names[column]
    name, unit = split_unit(heading)
    dtype = table.schema[heading]
    shape = (table.length,)
    if dtype.is_temporal():
        first = table.numbers(column, slice(0, 1))
        seconds = stored_in(
            table.path, shape, lambda rows: seconds_since(first, table.numbers(column, rows))
        )
        return Channel(name, seconds, "s", aliases=(heading,))
    if dtype.is_numeric() or dtype == pl.Boolean:
        samples = stored_in(table.path, shape, partial(table.numbers, column))
        return Channel(name, samples, unit, aliases=(heading,))
    cells = partial(table.cells, column)
    return Channel(name, np.broadcast_to(np.nan, shape), unit, aliases=(heading,), cells=cells)


def read_parquet(path: Path, options: ReadOptions) -> Recording:
    table = _Table(path)
    check_size(path, table.length * len(table.names), len(table.names))
    return Recording(path, [_channel(table, column) for column in range(len(table.names))])

"""Spreadsheets. Each sheet that has a table of numbers gives its columns."""

import re
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from crankwise.trainer.config.reading import ReadOptions
from crankwise.trainer.readers.headings import MAX_PREAMBLE_LINES, first_data_row, shape_of
from crankwise.trainer.readers.limits import MAX_VALUES_AT_ONCE, MB, check_expanded, check_size
from crankwise.trainer.readers.names import named_by_group
from crankwise.trainer.readers.numerals import decimal_mark, is_number
from crankwise.trainer.readers.recording import Recording
from crankwise.trainer.readers.tables import TableBuilder

Grid = list[list[str]]

# Of XML, which is some 25 million cells: a full sheet of 24 columns.
MAX_EXPANDED_BYTES = 1000 * MB
TYPICAL_ROWS = 400
# The corner of each sheet whose text shows the decimal mark.
DECIMAL_SAMPLE_ROWS = 2000
DECIMAL_SAMPLE_COLUMNS = 200
# An .xlsx sheet states its last cell within its first bytes.
SHEET_HEADER_BYTES = 4096
_LAST_CELL = re.compile(rb'<dimension ref="\w+:([A-Z]+)(\d+)"')


def _check_archive(path: Path) -> None:
    """A sheet is loaded as a full grid, however few of its cells are filled."""
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        members = archive.infolist()
        check_expanded(path, sum(member.file_size for member in members), MAX_EXPANDED_BYTES)
        for member in members:
            with archive.open(member) as part:
                last_cell = _LAST_CELL.search(part.read(SHEET_HEADER_BYTES))
            if last_cell:
                columns = 0
                for letter in last_cell[1]:
                    columns = 26 * columns + letter - ord("A") + 1
                check_size(path, columns * int(last_cell[2]), columns, MAX_VALUES_AT_ONCE)


def _stored_cells(path: Path) -> dict[str, list[list[Any]]]:
    """Each sheet's rows from its first, and its columns from the first that is used."""
    from python_calamine import CalamineWorkbook

    _check_archive(path)
    grids = {}
    with CalamineWorkbook.from_path(path) as book:
        for name in book.sheet_names:
            sheet = book.get_sheet_by_name(name, load_merged_cells=False)
            if sheet.start:
                empty_rows: list[list[Any]] = [[] for _ in range(sheet.start[0])]
                grids[name] = empty_rows + sheet.to_python()
    return grids


def _as_text(cell: Any, decimal: str) -> str:
    if isinstance(cell, str):
        return cell.strip()
    if isinstance(cell, float):
        return str(int(cell)) if cell.is_integer() else repr(cell).replace(".", decimal)
    return str(cell)


def sheets(path: Path, decimal: str | None) -> tuple[dict[str, Grid], str]:
    """Every cell as text, and the decimal mark: that of the numbers that were typed as text."""
    grids = _stored_cells(path)
    typed_cells = (
        cell
        for grid in grids.values()
        for row in grid[:DECIMAL_SAMPLE_ROWS]
        for cell in row[:DECIMAL_SAMPLE_COLUMNS]
        if isinstance(cell, str)
    )
    mark = decimal or decimal_mark(path, typed_cells) or "."
    texts = {
        name: [[_as_text(cell, mark) for cell in row] for row in grid]
        for name, grid in grids.items()
    }
    return texts, mark


def _sheet_recording(path: Path, grid: Grid, decimal: str) -> Recording | None:
    latter = grid[len(grid) // 3 :: 1 + len(grid) // TYPICAL_ROWS]
    typical = [row for row in latter if any(map(is_number, row))]
    if not typical:
        return None
    shape = shape_of(typical)
    first_row = first_data_row(grid[:MAX_PREAMBLE_LINES], shape)
    if first_row is None:
        return None
    table = TableBuilder(path, shape, decimal)
    table.add(pl.DataFrame(grid[first_row:], orient="row"), np.arange(first_row, len(grid)) + 1)
    recording = table.recording(grid[:first_row])
    return recording if recording.channels else None


def read_workbook(path: Path, options: ReadOptions) -> Recording:
    grids, decimal = sheets(path, options.decimal)
    tables = {}
    for name, grid in grids.items():
        recording = _sheet_recording(path, grid, decimal)
        if recording:
            tables[name] = recording
    if len(tables) == 1:
        return next(iter(tables.values()))
    # The longest first, so that columns keep their numbers beside a sheet of notes.
    names = sorted(tables, key=lambda name: -tables[name].channels[0].length)
    channels = [replace(channel, group=name) for name in names for channel in tables[name].channels]
    return Recording(path, named_by_group(channels))

"""Spreadsheets. Each sheet that has a table of numbers gives its columns."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from crankwise.trainer.config.reading import ReadOptions
from crankwise.trainer.readers.loggers import grouped
from crankwise.trainer.readers.recording import Recording
from crankwise.trainer.readers.tables import (
    MAX_PREAMBLE,
    decimal_mark,
    first_data_row,
    is_number,
    table_recording,
)


def sheets(path: Path, decimal: str | None) -> dict[str, list[list[str]]]:
    """Every cell as text, from the first column that is used, and with a decimal point in every number."""
    from python_calamine import CalamineWorkbook

    with CalamineWorkbook.from_path(path) as book:
        stored = {
            name: book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names
        }
        grids: dict[str, list[Any]] = {
            name: [[]] * sheet.start[0] + sheet.to_python()
            for name, sheet in stored.items()
            if sheet.start
        }
    typed = (
        cell
        for grid in grids.values()
        for row in grid[:2000]
        for cell in row[:200]
        if isinstance(cell, str)
    )
    comma = (decimal or decimal_mark(path, typed)) == ","

    def text(cell: Any) -> str:
        if isinstance(cell, str):
            return (
                cell.strip().replace(".", "").replace(",", ".")
                if comma and is_number(cell)
                else cell.strip()
            )
        return str(int(cell)) if isinstance(cell, float) and cell.is_integer() else str(cell)

    return {name: [list(map(text, row)) for row in grid] for name, grid in grids.items()}


def read_workbook(path: Path, options: ReadOptions) -> Recording:
    tables = {}
    for name, grid in sheets(path, options.decimal).items():
        typical = [
            row
            for row in grid[len(grid) // 3 :][:: 1 + len(grid) // 400]
            if any(map(is_number, row))
        ]
        if typical and (first := first_data_row(grid[:MAX_PREAMBLE], typical)) is not None:
            cells = pl.DataFrame(grid[first:], orient="row")
            tables[name] = table_recording(
                path, grid[:first], cells, np.arange(first, len(grid)) + 1, "."
            )
    if len(tables) == 1:
        return next(iter(tables.values()))
    # The longest first, so that columns keep their numbers beside a sheet of notes.
    ordered = sorted(tables.items(), key=lambda item: -len(item[1].channels[0].values))
    return grouped(path, [(name, channel) for name, table in ordered for channel in table.channels])

"""A grid of text cells as channels: finds the numbers, and the title, names and units above them."""

import re
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from crankwise.codegen.errors import InputError
from crankwise.trainer.readers.channel import Channel
from crankwise.trainer.readers.recording import Recording
from crankwise.trainer.units import split_unit

MAX_PREAMBLE = 500
_MISSING = re.compile(r"[+-]?(nan|inf|infinity)|#?n/?a|null|none|#\w+[/!?].*|-+", re.IGNORECASE)
_NUMBER = re.compile(r"[+\-−]?(\d[\d.,'\u00a0\u202f ]*|[.,]\d+)([eE][+\-−]?\d+)?")
_UNITS = re.compile(
    r"[\[(].*[\])]|-|%|1/min|rpm|°.*|deg\w*|cad?|[mµu]?s|sec|[mk]?v|volts?|m?a|m?bar|[khm]?pa|psi|m?g|m+/s.*|"
    r"k?hz|nm?|k|counts?|",
    re.IGNORECASE,
)


def is_number(cell: str | None) -> bool:
    return bool(cell and _NUMBER.fullmatch(cell.strip()))


def _grouped(mark: str) -> str:
    return rf"^[+\-]?[1-9]\d{{0,2}}(?:[{mark}]\d{{3}})+"


def decimal_mark(path: Path, cells: Iterable[str | None]) -> str:
    """Whether these cells use a decimal point or comma. `1,234` alone could be either."""
    numbers = [cell.strip() for cell in cells if cell and is_number(cell)]
    votes = {
        mark: sum(
            n.rfind(mark) > n.rfind(other) and not re.match(_grouped(mark) + "$", n)
            for n in numbers
        )
        for mark, other in (".,", ",.")
    }
    doubtful = next((number for number in numbers if "," in number), None)
    if doubtful and not any(votes.values()):
        raise InputError(
            f"{path}: the comma in {doubtful!r} could mark decimals or thousands. "
            'Set [data] decimal = "," or decimal = "." to say which.'
        )
    return "," if votes[","] > votes["."] else "."


def _numbers(text: pl.DataFrame, decimal: str) -> np.ndarray:
    """All cells as floats, a row for each column."""
    cells = pl.concat(text.get_columns()).alias("cell").to_frame()
    cell = pl.col("cell")
    if decimal == ".":
        quick = cells.select(cell.cast(pl.Float64, strict=False)).to_series()
        if quick.null_count() == cells.to_series().null_count():
            return quick.to_numpy().reshape(text.width, -1)
    groups = ("," if decimal == "." else ".") + "'\u00a0\u202f "
    cell = cell.str.strip_chars().str.replace_all("−", "-", literal=True)
    grouped = cell.str.contains(_grouped(groups) + rf"(?:[{decimal}]\d*)?$")
    cell = pl.when(grouped).then(cell.str.replace_all(f"[{groups}]", "")).otherwise(cell)
    if decimal == ",":
        cell = pl.when(~cell.str.contains(".", literal=True)).then(
            cell.str.replace(",", ".", literal=True)
        )
    return (
        cells.select(cell.cast(pl.Float64, strict=False))
        .to_series()
        .to_numpy()
        .reshape(text.width, -1)
    )


def _counts_columns(cells: Sequence[str]) -> bool:
    """Headings such as 0, 1, 2 or 1, 2, 3, perhaps beside a name or two."""
    numbers = [cell for cell in cells if is_number(cell)]
    counted = ([str(first + i) for i in range(len(numbers))] for first in (0, 1))
    return len(numbers) >= 3 and numbers in counted


def first_data_row(rows: Iterable[Sequence[str]], typical: Sequence[Sequence[str]]) -> int | None:
    """The first row that has numbers where the typical rows do. A damaged one counts, so that it is reported."""
    width = max(map(len, typical))
    numeric = [
        c
        for c in range(width)
        if 2 * sum(c < len(r) and is_number(r[c]) for r in typical) >= len(typical)
    ]
    damaged = None
    for number, row in enumerate(rows):
        cells = [row[column] if column < len(row) else None for column in numeric]
        found = sum(map(is_number, cells)) * (not _counts_columns(row))
        blank = sum(cell == "" for cell in cells)
        missing = sum(bool(cell and _MISSING.fullmatch(cell)) and cell != "-" for cell in cells)
        if numeric and found + missing + blank == len(cells) and 2 * blank <= len(cells):
            return number if damaged is None else damaged
        if 2 * found > len(cells) or (number and 2 * found == len(cells) and len(row) == width):
            damaged = number if damaged is None else damaged
        else:
            damaged = None
    return damaged


def _headings(preamble: Sequence[Sequence[str]], width: int) -> tuple[list[list[str]], list[str]]:
    """The rows of names, nearest first, and the units."""
    rows = [[*row, *[""] * width][:width] for row in preamble if any(row)][::-1]
    units = [""] * width
    like_units = (
        len(rows) > 1 and 3 * sum(bool(_UNITS.fullmatch(cell)) for cell in rows[0]) > 2 * width
    )
    if like_units and sum(map(bool, rows[1])) >= max(sum(map(bool, rows[0])), (width + 1) // 2):
        units = [cell.strip("[]() ") for cell in rows.pop(0)]
    return [row for row in rows[:3] if 2 * sum(map(bool, row)) > width or width <= 2], units


def _cells(column: pl.Series, start: int, stop: int) -> list[str]:
    return column[start:stop].to_list()


def table_recording(
    path: Path,
    preamble: Sequence[Sequence[str]],
    text: pl.DataFrame,
    lines: np.ndarray,
    decimal: str,
) -> Recording:
    """`text` has the cells from the first row of data on, and `lines` their places in the file."""
    values = _numbers(text, decimal)
    kept = ~np.isnan(values).all(axis=0)
    # Rows without a number are empty, or notes below the table; any others are damage, and stay to be reported.
    for row in np.flatnonzero(~kept[: np.flatnonzero(kept)[-1] if kept.any() else 0]):
        kept[row] = any(cell and cell.strip() for cell in text.row(int(row)))
    if not kept.all():
        text, values, lines = text.filter(kept), values[:, kept], lines[kept]
    width = text.width
    while (
        width > 1
        and np.isnan(values[width - 1]).all()
        and not any(text.to_series(width - 1).str.strip_chars())
    ):
        width -= 1
    names, units = _headings(preamble, width)
    channels = []
    for column in range(width):
        headings = [row[column].lstrip("#% ") for row in names if row[column].lstrip("#% ")]
        name, unit = split_unit(headings[0]) if headings else (str(column + 1), "")
        cells = partial(_cells, text.to_series(column))
        channels.append(
            Channel(
                name, values[column], unit or units[column], aliases=tuple(headings), cells=cells
            )
        )
    return Recording(path, channels, line_of=lambda row: int(lines[row]))

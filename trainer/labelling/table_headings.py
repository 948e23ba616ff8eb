"""Finds the headings of a label table, and what each column holds."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from crankwise.codegen.errors import InputError
from crankwise.trainer import units
from crankwise.trainer.config.labels import Labels
from crankwise.trainer.readers import ReadOptions
from crankwise.trainer.readers.decoding import did_not_decode, undecoded_message
from crankwise.trainer.readers.grids import Line, Reading, readings
from crankwise.trainer.readers.headings import cell_at, is_unit
from crankwise.trainer.readers.names import plain
from crankwise.trainer.readers.numerals import is_number

MAX_TITLE_LINES = 200
# The names that each kind of column goes by. Where a table has several, the first here counts.
ROLES = {
    "file": (r"file(name)?", "recording", "run", "test"),
    "cycle": (r"(cycle|window)(no\.?|nr\.?|number|#)?",),
    "cylinder": (r"cyl(inder|\.)?(no\.?|nr\.?|number|#)?",),
    "ca50": (r"(ca|mfb|ai)50%?",),
    "label": ("label", "class"),
}


@dataclass(frozen=True)
class TableColumn:
    index: int
    name: str
    unit: str


@dataclass(frozen=True)
class TableText:
    roles: dict[str, TableColumn]
    """The columns that have one of the ROLES."""
    others: list[TableColumn]
    lines: list[Line]
    """Those below the headings that are not empty."""
    width: int
    decimal: str | None


def _columns(line: Line) -> list[TableColumn]:
    return [
        TableColumn(index, *units.split_unit(cell.lstrip("#% ") if index == 0 else cell))
        for index, cell in enumerate(line.cells)
        if cell
    ]


def _is_called(column: TableColumn, pattern: str) -> bool:
    name = units.split_suffix(column.name, units.ANGLE)[0]
    return bool(re.fullmatch(pattern, plain(name).replace("-", "")))


def _is_chosen(column: TableColumn, chosen: int | str) -> bool:
    if isinstance(chosen, int):
        return column.index + 1 == chosen
    return plain(column.name) == plain(units.split_unit(chosen)[0])


def _candidates(columns: Sequence[TableColumn], labels: Labels) -> dict[str, list[TableColumn]]:
    """The columns that could have each role. `[labels] column` names that of the values."""
    chosen = [column for column in columns if labels.column and _is_chosen(column, labels.column)]
    candidates = {}
    for role, patterns in ROLES.items():
        for pattern in reversed(patterns):
            called = [c for c in columns if _is_called(c, pattern) and c not in chosen]
            if called:
                candidates[role] = called
    if labels.column:
        holds_ca50 = labels.ca50_limits_deg or any(_is_called(c, ROLES["ca50"][0]) for c in chosen)
        candidates["ca50" if holds_ca50 else "label"] = chosen
    return {role: called for role, called in candidates.items() if called}


def _heading_line(reading: Reading, labels: Labels, needs_values: bool) -> Line | None:
    """With no column of CA50 or labels to go by, a title may pass too, so the last one counts."""
    last = None
    for line in islice(reading.lines(), MAX_TITLE_LINES):
        columns = _columns(line)
        roles = _candidates(columns, labels).keys()
        if not roles & {"file", "cycle"}:
            continue
        is_chosen = not labels.column or any(_is_chosen(c, labels.column) for c in columns)
        if roles & {"ca50", "label"} and is_chosen:
            return line
        if not needs_values and len(columns) > len(roles) and not any(map(is_number, line.cells)):
            last = line
    return last


def _is_units_line(line: Line, roles: dict[str, TableColumn]) -> bool:
    places = [cell_at(line.cells, roles[key].index) for key in ("file", "cycle") if key in roles]
    has_no_place = all(units.is_blank(cell.strip("[]()#")) for cell in places)
    has_units = any(len(cell) > 1 and is_unit(cell) for cell in line.cells)
    return (has_no_place or (has_units and "file" not in roles)) and not any(
        map(is_number, line.cells)
    )


def _table_text(path: Path, reading: Reading, headings: Line, labels: Labels) -> TableText:
    lines = [
        line
        for line in reading.lines()
        if line.number > headings.number and any(line.cells) and line.cells != headings.cells
    ]
    columns = _columns(headings)
    candidates = _candidates(columns, labels)
    for role, called in candidates.items():
        if len(called) > 1:
            raise InputError(
                f"{path}: columns {called[0].index + 1} and {called[1].index + 1} could both hold "
                f"the {role}. Rename one, or give the number of the values' as [labels] column."
            )
    indices = {role: called[0].index for role, called in candidates.items()}
    if lines and _is_units_line(lines[0], {role: c[0] for role, c in candidates.items()}):
        row = lines.pop(0).cells
        columns = [replace(c, unit=c.unit or cell_at(row, c.index).strip("[]()")) for c in columns]
    by_index = {column.index: column for column in columns}
    return TableText(
        roles={role: by_index[index] for role, index in indices.items()},
        others=[column for column in columns if column.index not in indices.values()],
        lines=lines,
        width=columns[-1].index + 1,
        decimal=reading.decimal,
    )


def read_table_text(path: Path, labels: Labels, options: ReadOptions) -> TableText:
    ways = readings(path, options)
    # A table of other quantities alone is the last resort, and only where no class is asked of it.
    may_lack_values = not (labels.column or labels.ca50_limits_deg)
    for needs_values in (True, False) if may_lack_values else (True,):
        for reading in ways:
            headings = _heading_line(reading, labels, needs_values)
            if headings:
                return _table_text(path, reading, headings, labels)
    if isinstance(labels.column, str) and not labels.column.isascii():
        for line in islice(ways[0].lines(), MAX_TITLE_LINES):
            for cell in filter(did_not_decode, line.cells):
                raise InputError(f"{path}: {undecoded_message(cell)}")
    raise no_values_error(path)


def no_values_error(path: Path) -> InputError:
    return InputError(
        f"{path} has no row of headings with file or cycle, and with ca50, label or a column of "
        "numbers. Rename its columns, or name the one that holds the values as [labels] column."
    )

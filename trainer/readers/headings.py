"""Finds where a table's numbers start, and the names and units above them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from crankwise.trainer import units
from crankwise.trainer.readers.names import is_time_name
from crankwise.trainer.readers.numerals import is_missing, is_number

Row = Sequence[str]

MAX_PREAMBLE_LINES = 500
# Exports put a name, a unit and a description or two above each column.
MAX_HEADING_ROWS = 4
# Fewer numbers than this that count up are as likely to be data.
MIN_COUNTED_COLUMNS = 3
# Units of what crankwise does not measure, which still show a row of units.
_OTHER_UNIT = re.compile(
    r"[\[(].*[\])]|%|°.*|deg\w*|[mk]?[avwj]|m+(/s.*)?|nm?|k|counts?|units?:?", re.IGNORECASE
)


@dataclass(frozen=True)
class Heading:
    name: str
    unit: str
    aliases: tuple[str, ...]
    problem: str | None = None


@dataclass(frozen=True)
class TableShape:
    """What the rows in the midst of a table look like."""

    width: int
    filled: list[int]
    """The columns that have something in at least half of those rows."""
    numeric: list[int]
    """Those that have a number."""


def cell_at(row: Row, column: int) -> str:
    return row[column] if column < len(row) else ""


def shape_of(typical: Sequence[Row]) -> TableShape:
    width = max(map(len, typical))
    filled = []
    numeric = []
    for column in range(width):
        cells = [cell_at(row, column) for row in typical]
        if 2 * sum(map(bool, cells)) >= len(typical):
            filled.append(column)
        if 2 * sum(map(is_number, cells)) >= len(typical):
            numeric.append(column)
    return TableShape(width, filled, numeric)


def _counts_columns(row: Row) -> bool:
    """Headings such as 0, 1, 2 or 1, 2, 3, perhaps beside a name or two."""
    numbers = [cell for cell in row if is_number(cell)]
    counts = ([str(first + step) for step in range(len(numbers))] for first in (0, 1))
    return len(numbers) >= MIN_COUNTED_COLUMNS and numbers in counts


def _is_keyed(row: Row, shape: TableShape) -> bool:
    """A header line such as `Samples 2000 2000`, whose key stands where the data has nothing."""
    return 0 not in shape.filled and bool(row) and row[0][:1].isalpha()


def first_data_row(rows: Sequence[Row], shape: TableShape, start: int = 0) -> int | None:
    """The first row from `start` on with numbers where typical rows have them.

    Damaged rows just above it count as data, so that they are reported and not passed over.
    """
    if not shape.numeric:
        return None
    last_keyed = max((n for n, row in enumerate(rows) if _is_keyed(row, shape)), default=-1)
    has_keyed_header = last_keyed >= 0 and not any(
        is_number(cell_at(rows[last_keyed], column)) for column in shape.numeric
    )
    if has_keyed_header:
        start = max(start, last_keyed + 1)
    first_damaged = None
    for number, row in enumerate(rows[start:], start):
        cells = [cell_at(row, column) for column in shape.numeric]
        numbers = 0 if _counts_columns(row) else sum(map(is_number, cells))
        blanks = cells.count("")
        # Dashes are as likely to be the unit of a ratio, or a line under the headings.
        missing = sum(is_missing(cell) for cell in cells if cell.strip("-–—"))
        if numbers + missing + blanks == len(cells) and 2 * blanks <= len(cells):
            return number if first_damaged is None else first_damaged
        is_half_numbers = 2 * numbers == len(cells) and number > 0 and len(row) == shape.width
        if 2 * numbers <= len(cells) and not is_half_numbers:
            first_damaged = None
        elif first_damaged is None:
            first_damaged = number
    return first_damaged


def _has_row_numbers(typical: Sequence[Row]) -> bool:
    firsts = [cell_at(row, 0) for row in typical]
    if len(firsts) < MIN_COUNTED_COLUMNS or not all(cell.isdecimal() for cell in firsts):
        return False
    return all(int(earlier) < int(later) for earlier, later in pairwise(firsts))


def lined_up(
    preamble: Sequence[Row], shape: TableShape, typical: Sequence[Row], splits_cells: bool
) -> list[Row]:
    """The rows above the data, with each cell over its own column.

    With `splits_cells`, a row whose cells are too few or too many cannot be trusted to name any.
    Nor can it above row numbers, to which R gives no heading.
    """
    filled_width = shape.filled[-1] + 1
    must_fit = splits_cells or _has_row_numbers(typical)
    rows: list[Row] = []
    for row in preamble:
        cells = [cell for cell in row if cell]
        is_misplaced = not all(cell_at(row, column) for column in shape.filled)
        if len(cells) == len(shape.filled) and is_misplaced:  # lined up with more or fewer tabs
            by_column = dict(zip(shape.filled, cells, strict=True))
            rows.append([by_column.get(column, "") for column in range(shape.width)])
        elif not must_fit or (filled_width <= len(row) and len(cells) <= shape.width):
            rows.append(row)
    return rows


def is_unit(cell: str) -> bool:
    return bool(cell == "-" or units.quantity_of(cell) or _OTHER_UNIT.fullmatch(cell))


def _is_row_of_units(cells: Row, names: Row) -> bool:
    """`names` are the cells of the neighbouring row, which would have to name the columns."""
    named = sum(map(bool, names))
    if named < sum(map(bool, cells)) or 2 * named < len(names):
        return False
    if 3 * sum(not cell or is_unit(cell) for cell in cells) > 2 * len(cells):
        return any(cells)
    # Among units that are unknown here, one that no column would be called by is enough.
    is_full_row_of_names = named == len(names) and not any(name[0].isdigit() for name in names)
    telling = [
        cell
        for cell in cells
        if units.quantity_of(cell)
        in (units.TIME, units.PRESSURE, units.ACCELERATION, units.VOLTAGE)
    ]
    has_telling_unit = any(len(cell) > 1 or cell in "sgV" for cell in telling)
    is_under_time = any(map(is_time_name, names)) and not any(map(is_time_name, cells))
    return is_full_row_of_names and (has_telling_unit or is_under_time)


def _units_row(rows: Sequence[Row], columns: Sequence[int]) -> int | None:
    """Which of the rows, nearest to the data first, has the units. Names are above or below."""
    cells = [[row[column] for column in columns] for row in rows]
    for number in range(len(rows) - 1):
        if _is_row_of_units(cells[number], cells[number + 1]):
            return number
    if len(rows) > 1 and all(map(is_unit, cells[-1])) and all(cells[0]):
        return len(rows) - 1
    return None


def _is_rule(row: Row) -> bool:
    """An empty row, or a line under the headings."""
    return all(re.fullmatch(r"(?:[-=_*]{3,})?", cell) for cell in row)


def headings_of(preamble: Sequence[Row], shape: TableShape) -> list[Heading]:
    """A heading for each column. One with no name is called by its number."""
    nearest_first = [row for row in reversed(preamble) if not _is_rule(row)][:MAX_HEADING_ROWS]
    rows = [[cell_at(row, column) for column in range(shape.width)] for row in nearest_first]
    for row in rows:
        row[0] = re.sub(r"^(#+|%+(?=.)|//)\s*", "", row[0])  # the mark of a comment
    # Notes beside the table have no say in what a row is.
    units_row = _units_row(rows, shape.filled)
    row_units = [""] * shape.width if units_row is None else rows.pop(units_row)
    name_rows = [
        row
        for row in rows[: MAX_HEADING_ROWS - 1]
        if 2 * sum(bool(row[column]) for column in shape.filled) > len(shape.filled)
        or len(shape.filled) <= 2
    ]
    headings = []
    for column in range(shape.width):
        aliases = tuple(row[column] for row in name_rows if row[column])
        name, unit = units.split_unit(aliases[0]) if aliases else (str(column + 1), "")
        row_unit = re.sub(r"^[\[(]\s*(.*?)\s*[\])]$", r"\1", row_units[column])
        headings.append(_heading(name, aliases, unit, row_unit))
    return headings


def _heading(name: str, aliases: tuple[str, ...], name_unit: str, row_unit: str) -> Heading:
    """The name and the row of units may each state one. Brackets may also hold a remark."""
    if not units.quantity_of(name_unit):
        return Heading(name, name_unit if units.is_blank(row_unit) else row_unit, aliases)
    if units.quantity_of(row_unit) and not units.same_unit(name_unit, row_unit):
        problem = f"is said to be in both {name_unit} and {row_unit}. Correct its heading."
        return Heading(name, name_unit, aliases, problem)
    return Heading(name, name_unit, aliases)

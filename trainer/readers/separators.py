"""Finds what separates the columns of a text file, and splits a line by it."""

import csv
import re
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from crankwise.codegen.errors import InputError
from crankwise.trainer.readers.numerals import is_number

SPACES = " "
ONE_COLUMN = "\x1f"  # a character that no line has
# Enough of a wide table to tell whether a separator gives numbers.
TRIAL_LINES = 20
TRIAL_CELLS = 50

# A quoted text, or a word with the unit in brackets that follows it.
_SPACED_CELL = re.compile(r'"[^"]*"|\S+(?: [\[(][^\])]*[\])])?')
_NUMBERS_WITH_SPACES = r"^[-+\d,.eE]*\d(?: +[-+]?\d[-+\d,.eE]*(?<!,))+$"
_SPACE_BETWEEN_NUMBERS = r"[\d.] +[-+]?\d*[.,]\d"
_SPACE_IN_THOUSANDS = r"(?<![\d.,])(\d{1,3}) (?=\d{3}(?!\d))"
_COMMA_PADDED_WITH_TAB = r", *\t|\t *,(\s|$)"
_NUMBER_WITH_ONE_COMMA = r"[-+]?\d+(,\d+)?([eE][-+]?\d+)?"
# A second column would not be written 07, and a first not -0.
_ONLY_AS_DECIMAL = r",0\d|^-0,|[eE]|^[^,]*$"


def split_line(line: str, separator: str) -> list[str]:
    if separator == SPACES:
        return [cell.strip('"') for cell in _SPACED_CELL.findall(line.lstrip("#% "))]
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def may_split_cells(separator: str, typical: Sequence[Sequence[str]]) -> bool:
    """A space may also lie within a name or a date, and a comma within a number."""
    has_points = any("." in cell for row in typical for cell in row)
    return separator == SPACES or (separator == "," and not has_points)


def _most(pattern: str, lines: Sequence[str]) -> bool:
    return 2 * sum(bool(re.search(pattern, line)) for line in lines) > len(lines)


def _gives_numbers(separator: str, lines: Sequence[str]) -> bool:
    trial = lines[:TRIAL_LINES]
    return any(is_number(cell) for line in trial for cell in line.split(separator, TRIAL_CELLS))


def find_separator(
    path: Path, typical: Sequence[str], top: Sequence[str], decimal: str | None
) -> str:
    """`typical` are lines from the midst of the table, and `top` the first lines of the file."""
    lines = [re.sub(r'"[^"]*"', "0", line).strip(" ") for line in typical]

    def separates(mark: str) -> bool:
        # In a file of commas, a label or a remark may hold a semicolon or a bar.
        is_in_remarks = _gives_numbers(",", lines) and not _gives_numbers(mark, lines)
        return _most(re.escape(mark), lines) and not is_in_remarks

    if separates(";"):
        return ";"
    if _most(_COMMA_PADDED_WITH_TAB, lines):
        return ","
    if _most("\t", lines):
        # Columns may be lined up with a mix of tabs and spaces.
        ungrouped = [re.sub(_SPACE_IN_THOUSANDS, r"\1", line) for line in lines]
        return SPACES if _most(_SPACE_BETWEEN_NUMBERS, ungrouped) else "\t"
    if separates("|"):
        return "|"
    if _most(_NUMBERS_WITH_SPACES, lines) or not _most(",", lines):
        return SPACES if _most(r"\S +\S", lines) else ONE_COLUMN
    if all(re.fullmatch(_NUMBER_WITH_ONE_COMMA, line) for line in lines):
        return _comma_or_one_column(path, lines, top, decimal)
    return ","


def _comma_or_one_column(
    path: Path, lines: Sequence[str], top: Sequence[str], decimal: str | None
) -> str:
    """Lines such as `1,5` are two columns of whole numbers, or one with decimal commas."""
    if decimal:
        return ONE_COLUMN if decimal == "," else ","
    heading = next((above for above, line in pairwise(top) if is_number(line)), "")
    if "," in heading and not is_number(top[0]):
        return ","
    if any(re.search(_ONLY_AS_DECIMAL, line) for line in lines):
        return ONE_COLUMN
    raise InputError(
        f"{path}: {lines[0]!r} could be two columns, or one number with a decimal comma. "
        'Set [data] decimal = "," for one number, or decimal = "." for two columns.'
    )

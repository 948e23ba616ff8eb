"""Numbers as people and spreadsheets write them: decimal commas, thousands and all."""

import re
from collections.abc import Iterable
from pathlib import Path

import polars as pl

from crankwise.codegen.errors import InputError

_NUMBER = re.compile(r"[+\-−–]?(\d[\d.,'’\u00a0\u202f ]*|[.,]\d+)([eEdD][+\-−]?\d+)?")
_MISSING = re.compile(
    r"[+-]?(nan|inf|infinity|1[.,]#\w+)|#?n/?[av]|n\.a\.|null|none|#\w+[/!?].*|[-–—]+",
    re.IGNORECASE,
)
# A number whose mark could stand for decimals or for thousands.
EITHER_MARK = r"^[+\-]?[1-9]\d{0,2}[.,]\d{3}$"
_GROUP_MARKS = "'’\u00a0\u202f "


def is_number(cell: str | None) -> bool:
    return bool(cell and _NUMBER.fullmatch(cell.strip()))


def is_missing(cell: str | None) -> bool:
    """The cell says that there is no number, as `NaN` and `#DIV/0!` do."""
    return bool(cell and _MISSING.fullmatch(cell.strip()))


def _in_thousands(marks: str) -> str:
    return rf"^[+\-]?[1-9]\d{{0,2}}(?:[{marks}]\d{{3}})+"


def _shows_decimal(number: str, mark: str, other_mark: str) -> bool:
    """`1,5` and `1.234,567` show a decimal comma. `1,234` and the date `1.2.2026` show nothing."""
    is_last_mark = number.count(mark) == 1 and number.rfind(mark) > number.rfind(other_mark)
    return is_last_mark and not re.fullmatch(_in_thousands(mark), number)


def decimal_mark(path: Path, cells: Iterable[str | None], doubt_points: bool = False) -> str | None:
    """Whether these cells use a decimal point or a comma. None if they hold neither.

    `1,234` alone is an error. `1.234` alone has a decimal point, unless points are in doubt.
    """
    numbers = [cell.strip() for cell in cells if cell and is_number(cell)]
    points = sum(_shows_decimal(number, ".", ",") for number in numbers)
    commas = sum(_shows_decimal(number, ",", ".") for number in numbers)
    if points or commas:
        return "," if commas > points else "."
    doubtful = [number for number in numbers if "," in number]
    if doubt_points:
        doubtful += [number for number in numbers if re.match(EITHER_MARK, number)]
    if doubtful:
        mark = "comma" if "," in doubtful[0] else "point"
        raise InputError(
            f"{path}: the {mark} in {doubtful[0]!r} could mark decimals or thousands. "
            'Set [data] decimal = "," or decimal = "." to say which.'
        )
    return "." if any("." in number for number in numbers) else None


def parse_numbers(cells: pl.Series, decimal: str) -> pl.Series:
    """The cells as floats, with null for each that is no number with this decimal mark."""
    simple = cells.str.strip_chars()
    if decimal == ",":
        # A point is no decimal mark here: it must not parse as one.
        simple = simple.str.replace(".", "_", literal=True).str.replace(",", ".", literal=True)
    numbers = simple.cast(pl.Float64, strict=False)
    unusual = (numbers.is_null() & cells.is_not_null()).arg_true()
    if unusual.is_empty():
        return numbers
    return numbers.scatter(unusual, _parse_unusual(cells.gather(unusual), decimal))


def _parse_unusual(cells: pl.Series, decimal: str) -> pl.Series:
    """Those with thousands, a typographic minus or Fortran's exponent."""
    group_marks = _GROUP_MARKS + ("," if decimal == "." else ".")
    cell = pl.first().str.strip_chars().str.replace_all("[−–]", "-")
    cell = cell.str.replace(r"[dD]([+\-]\d+)$", "e${1}")
    is_grouped = cell.str.contains(_in_thousands(group_marks) + rf"(?:[{decimal}]\d*)?$")
    cell = pl.when(is_grouped).then(cell.str.replace_all(f"[{group_marks}]", "")).otherwise(cell)
    if decimal == ",":
        cell = cell.str.replace(".", "_", literal=True).str.replace(",", ".", literal=True)
    return cells.to_frame().select(cell.cast(pl.Float64, strict=False)).to_series()

"""A small table of words and numbers, such as one of labels, as rows of text cells."""

import csv
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from crankwise.codegen.errors import InputError
from crankwise.trainer.config.reading import ReadOptions
from crankwise.trainer.readers.damage import blaming
from crankwise.trainer.readers.decoding import text_lines
from crankwise.trainer.readers.formats import TEXT, WORKBOOK, format_of
from crankwise.trainer.readers.limits import MB
from crankwise.trainer.readers.workbooks import Grid, sheets

SEPARATORS = ";\t,| "
# A million cycles with twenty numbers each.
MAX_TEXT_BYTES = 200 * MB


@dataclass(frozen=True)
class Line:
    number: int
    cells: list[str]


@dataclass(frozen=True)
class Reading:
    """One way to take a file as a table: one of its sheets, or its text split at one separator."""

    lines: Callable[[], Iterator[Line]]
    decimal: str | None


def _sheet_lines(grid: Grid) -> Iterator[Line]:
    return (Line(number, cells) for number, cells in enumerate(grid, 1))


def _text_lines(path: Path, encoding: str, separator: str) -> Iterator[Line]:
    texts = text_lines(path, encoding)
    if separator == " ":  # columns may be lined up with tabs too
        texts = (re.sub(r"[ \t]+", " ", text.strip()) + "\n" for text in texts)
    reader = csv.reader(texts, delimiter=separator, skipinitialspace=True)
    number = 1
    with blaming(path):
        for cells in reader:
            if cells and cells[-1].endswith("\n") and reader.line_num > number:
                raise InputError(f"{path}, line {number}: a quote is never closed. Repair it.")
            yield Line(number, [cell.strip() for cell in cells])
            number = reader.line_num + 1


def readings(path: Path, options: ReadOptions) -> list[Reading]:
    """Only the caller knows the headings by which to tell the right one."""
    kind = format_of(path, options.encoding)
    if kind is WORKBOOK:
        with blaming(path):
            grids, decimal = sheets(path, options.decimal)
        return [Reading(partial(_sheet_lines, grid), decimal) for grid in grids.values()]
    if kind is not TEXT:
        raise InputError(f"{path} is no table of text. Save it as CSV or as a workbook.")
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise InputError(
            f"{path} has {path.stat().st_size // MB} MB, and the limit for a table of labels is "
            f"{MAX_TEXT_BYTES // MB} MB. Export fewer columns."
        )
    return [
        Reading(partial(_text_lines, path, options.encoding, separator), options.decimal)
        for separator in SEPARATORS
    ]

"""Delimited text, however it is separated."""

import csv
import re
from pathlib import Path

import numpy as np
import polars as pl

from crankwise.codegen.errors import InputError
from crankwise.trainer.config.reading import ReadOptions
from crankwise.trainer.readers.limits import check_size
from crankwise.trainer.readers.recording import Recording
from crankwise.trainer.readers.tables import (
    MAX_PREAMBLE,
    decimal_mark,
    first_data_row,
    is_number,
    table_recording,
)

SPACES = " "
ONE_COLUMN = "\x1f"


def _cells(line: str, separator: str) -> list[str]:
    if separator == SPACES:
        # A unit in brackets stays with its name, and a comment mark is no column.
        return [
            cell.strip('"')
            for cell in re.findall(r'"[^"]*"|\S+(?: [\[(][^\])]*[\])])?', line.lstrip("#% "))
        ]
    return [
        cell.strip()
        for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    ]


def _separator(path: Path, typical: list[str], top: list[str], decimal: str | None) -> str:
    unquoted = [re.sub(r'"[^"]*"', "0", line).strip(" ") for line in typical]

    def most(pattern: str) -> bool:
        return 2 * sum(bool(re.search(pattern, line)) for line in unquoted) > len(unquoted)

    def numbers(separator: str) -> int:
        return sum(
            is_number(cell.strip()) for line in unquoted[:20] for cell in line.split(separator, 50)
        )

    for separator in ";\t|":
        # In a file of commas, a label or a remark may hold any of these.
        if most(re.escape(separator)) and (
            numbers(separator) or not numbers(",") or separator == "\t"
        ):
            # Columns that are lined up with a mix of tabs and spaces.
            return SPACES if separator == "\t" and most(r"[\d.] +[-+]?\d*[.,]\d") else separator
    if most(r"^[-+\d,.eE]*\d(?: +[-+]?\d[-+\d,.eE]*(?<!,))+$") or not most(","):
        return SPACES if most(r"\S +\S") else ONE_COLUMN
    if not all(re.fullmatch(r"[-+]?\d+(,\d+)?([eE][-+]?\d+)?", line) for line in unquoted):
        return ","
    # Either two columns of whole numbers, or one with decimal commas.
    heading = next((top[i - 1] for i, line in enumerate(top) if i and is_number(line)), None)
    if decimal or (heading and not is_number(top[0]) and "," in heading):
        return ONE_COLUMN if decimal == "," else ","
    if any(re.search(r",0\d|^-0,|[eE]|^[^,]*$", line) for line in unquoted):
        return ONE_COLUMN
    raise InputError(
        f"{path}: {typical[0].strip()!r} could be two columns, or one number with a decimal comma. "
        'Set [data] decimal = "," for one number, or decimal = "." for two columns.'
    )


def _typical_lines(lines: list[str]) -> list[str]:
    """Lines from all over the latter part of the file, which is past any title."""
    latter = [
        line
        for line in lines[len(lines) // 3 :][:: 1 + len(lines) // 3000 * 2]
        if re.search(r"\d", line)
    ]
    wanted = max(10, min(200, 200_000 // max(map(len, latter), default=1)))
    return latter[:: 1 + len(latter) // wanted]


def text_of(path: Path) -> str:
    # A byte that is not UTF-8 can only be part of a heading or a label, and labels are checked for that.
    content = path.read_text(encoding="utf-8-sig", errors="replace")
    if "\0" in content[:4096]:
        raise InputError(f"{path} is not UTF-8 text. Save it as CSV or text in UTF-8, not UTF-16.")
    return content.rstrip("\x1a")


def read_text(path: Path, options: ReadOptions) -> Recording:
    decimal: str | None = options.decimal
    lines = text_of(path).split("\n")
    typical = _typical_lines(lines)
    if not typical:
        raise InputError(
            f"{path} has no rows of numbers. Check that it is the recording you meant."
        )
    check_size(
        path,
        0,
        max(typical[0].count(mark) for mark in ";\t|") or len(re.split(", *| +", typical[0])) // 2,
    )
    separator = _separator(
        path, typical, [line for line in lines[:MAX_PREAMBLE] if line.strip()], decimal
    )
    sample = [_cells(line, separator) for line in typical]
    first = first_data_row((_cells(line, separator) for line in lines[:MAX_PREAMBLE]), sample)
    if first is None:
        raise InputError(
            f"{path} has no table of numbers in its first {MAX_PREAMBLE} lines. Check the export."
        )
    body = pl.Series("line", lines[first:])
    if separator == SPACES:
        body = body.str.strip_chars().str.replace_all(r"\s+", SPACES)
    width = max(map(len, sample))
    check_size(path, width * len(lines), width)
    # One more column than the typical rows have shows where a row has too many.
    text = pl.read_csv(
        (separator * width + "\n" + body.str.join("\n").item() + "\n").encode(),
        separator=separator,
        has_header=False,
        infer_schema=False,
        truncate_ragged_lines=True,
    )[1:]
    numbers = np.arange(text.height) + first + 1
    surplus = np.flatnonzero(text.to_series(width).str.contains(r"\d").fill_null(False).to_numpy())
    if len(surplus) and is_number(text[int(surplus[0]), width]):
        raise InputError(
            f"{path}: line {numbers[surplus[0]]} has more than the {width} columns of the others. Repair that line."
        )
    decimal = decimal or decimal_mark(path, (cell for row in sample for cell in row[:200]))
    return table_recording(
        path, [_cells(line, separator) for line in lines[:first]], text[:, :width], numbers, decimal
    )

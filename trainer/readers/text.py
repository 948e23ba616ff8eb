"""Delimited text, however it is separated."""

import re
from collections.abc import Iterator
from itertools import chain, takewhile
from pathlib import Path

import numpy as np
import polars as pl

from crankwise.codegen.errors import InputError
from crankwise.codegen.fixed import Ints
from crankwise.trainer.config.reading import ReadOptions
from crankwise.trainer.readers.decoding import text_blocks
from crankwise.trainer.readers.headings import (
    MAX_PREAMBLE_LINES,
    first_data_row,
    lined_up,
    shape_of,
)
from crankwise.trainer.readers.limits import MB, check_headroom, check_size
from crankwise.trainer.readers.numerals import is_number
from crankwise.trainer.readers.recording import Recording
from crankwise.trainer.readers.separators import SPACES, find_separator, may_split_cells, split_line
from crankwise.trainer.readers.tables import TableBuilder

# The start of a file, from which its layout is found: the longest preamble and twice as much data.
HEAD_LINES = 3 * MAX_PREAMBLE_LINES
HEAD_CHARACTERS = 4 * MB
# Typical lines are split in Python, so a wide table gets fewer.
MIN_TYPICAL_LINES = 10
MAX_TYPICAL_LINES = 200
TYPICAL_CHARACTERS = 200_000
_COMMENT = re.compile(r"(#|%|//)(?![A-Z/0]+[!?]|N/A)")  # but not a spreadsheet's #REF!
_OPEN_QUOTE = re.compile(r'(^|[,;\t|])"[^"]*$')


def _head(blocks: Iterator[str]) -> str:
    head = ""
    for block in blocks:
        head += block
        if head.count("\n") >= HEAD_LINES or len(head) >= HEAD_CHARACTERS:
            break
    return head


def _typical_lines(lines: list[str]) -> list[str]:
    """Lines from all over the latter part, which is past any title."""
    latter = lines[len(lines) // 3 :]
    # An odd step, since every other line may be empty.
    thinned = latter[:: 1 + len(latter) // (10 * MAX_TYPICAL_LINES) * 2]
    with_digits = [line for line in thinned if re.search(r"\d", line)]
    affordable = TYPICAL_CHARACTERS // max(map(len, with_digits), default=1)
    count = max(MIN_TYPICAL_LINES, min(MAX_TYPICAL_LINES, affordable))
    return with_digits[:: 1 + len(with_digits) // count]


def _unwrapped(lines: list[str]) -> list[str]:
    """A heading with a line break in its quotes is joined up, and leaves an empty line."""
    joined = list(lines)
    start = 0
    for number in range(1, len(lines)):
        if joined[start].count('"') % 2 and _OPEN_QUOTE.search(joined[start]):
            joined[start] += f" {lines[number]}"
            joined[number] = ""
        else:
            start = number
    return joined


def _check_width(path: Path, line: str) -> None:
    """Before the line is split in earnest. Its commas may be decimal marks, so they count half."""
    separators = max(line.count(mark) for mark in ";\t|")
    check_size(path, 0, separators or len(re.split(", *| +", line)) // 2)


def _cells(block: str, separator: str, width: int) -> pl.DataFrame:
    """A row for each line. One more column than the table has shows where a row has too many."""
    if separator == SPACES:
        lines = pl.Series(block.split("\n")).str.strip_chars().str.replace_all(r"\s+", SPACES)
        block = lines.str.join("\n").item()
    elif f'{separator} "' in block:
        block = block.replace(f'{separator} "', f'{separator}"')
    text = separator * width + "\n" + block
    has_quoted_cells = f'{separator}"' in text or '\n"' in text  # others stand for inches
    return pl.read_csv(
        text.encode(),
        separator=separator,
        quote_char='"' if has_quoted_cells else None,
        has_header=False,
        infer_schema=False,
        truncate_ragged_lines=True,
    )[1:]


def _check_no_surplus(path: Path, surplus: pl.Series, lines: Ints, width: int) -> None:
    """A stray separator or decimal comma moves the numbers after it into the wrong columns."""
    rows = surplus.str.contains(r"^\s*[+\-]?[\d.,]+([eE][+\-]?\d+)?\s*$").arg_true()
    if len(rows) and is_number(surplus[rows[0]]):
        raise InputError(
            f"{path}: line {lines[rows[0]]} has more than the {width} columns of the others. "
            "Repair that line."
        )


def read_text(path: Path, options: ReadOptions) -> Recording:
    blocks = text_blocks(path, options.encoding)
    head_lines = _head(blocks).split("\n")
    typical = _typical_lines(head_lines)
    if not typical:
        raise InputError(
            f"{path} has no rows of numbers. Check that it is the recording you meant."
        )
    _check_width(path, typical[0])
    top_lines = _unwrapped(head_lines[:MAX_PREAMBLE_LINES])
    separator = find_separator(path, typical, list(filter(str.strip, top_lines)), options.decimal)
    typical_rows = [split_line(line, separator) for line in typical]
    shape = shape_of(typical_rows)
    top_rows = [split_line(line, separator) for line in top_lines]
    comments = len(list(takewhile(_COMMENT.match, top_lines)))
    first_row = first_data_row(top_rows, shape, start=comments)
    if first_row is None:
        raise InputError(
            f"{path} has no table of numbers in its first {MAX_PREAMBLE_LINES} lines. "
            "Check the export."
        )

    table = TableBuilder(path, shape, options.decimal, has_semicolons=separator == ";")
    next_line = first_row + 1
    for block in chain(["\n".join(head_lines[first_row:])], blocks):
        check_headroom()
        cells = _cells(block, separator, shape.width)
        lines = next_line + np.arange(cells.height)
        _check_no_surplus(path, cells.to_series(shape.width), lines, shape.width)
        table.add(cells[:, : shape.width], lines)
        next_line += block.count("\n")
    splits_cells = may_split_cells(separator, typical_rows)
    return table.recording(lined_up(top_rows[:first_row], shape, typical_rows, splits_cells))

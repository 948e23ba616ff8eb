"""Columns of a format that can only be read from start to end, kept for reading by slices."""

import os
import weakref
from bisect import bisect_right
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from tempfile import SpooledTemporaryFile, gettempdir

import numpy as np

from crankwise.codegen.errors import InputError
from crankwise.trainer.readers.channel import Stored
from crankwise.trainer.readers.limits import MB

# More than this moves to a temporary file, so that a long run needs no more memory than a short.
IN_MEMORY_BYTES = 64 * MB
CELL_SEPARATOR = "\x1f"


@dataclass(frozen=True)
class _Span:
    offset: int
    size: int


@dataclass(frozen=True)
class _Block:
    first_row: int
    rows: int
    offset: int
    """Of its numbers, which lie column after column."""
    texts: dict[int, _Span]


class Spool:
    def __init__(self, dtype: type[np.number] = np.float64) -> None:
        self.length = 0
        self._dtype = np.dtype(dtype)
        self._blocks: list[_Block] = []
        self._file = SpooledTemporaryFile(IN_MEMORY_BYTES)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def append(self, numbers: np.ndarray, texts: Mapping[int, str] | None = None) -> None:
        """`numbers` is shaped (column, row). `texts` has a column's cells, with CELL_SEPARATOR."""
        rows = numbers.shape[1]
        offset = self._write(numbers.astype(self._dtype, copy=False).tobytes()).offset
        spans = {column: self._write(text.encode()) for column, text in (texts or {}).items()}
        self._blocks.append(_Block(self.length, rows, offset, spans))
        self.length += rows

    def _write(self, data: bytes) -> _Span:
        offset = self._file.seek(0, os.SEEK_END)
        try:
            self._file.write(data)
        except OSError as error:
            raise InputError(
                f"{gettempdir()} cannot hold the numbers of a long recording: {error.strerror}. "
                "Free some space, or set TMPDIR to another folder."
            ) from None
        return _Span(offset, len(data))

    def _read(self, offset: int, size: int) -> bytes:
        self._file.seek(offset)
        return self._file.read(size)

    def _parts(self, start: int, stop: int) -> Iterator[tuple[_Block, range]]:
        """Each block that has some of these rows, and which of its own rows they are."""
        first = bisect_right(self._blocks, start, key=lambda block: block.first_row) - 1
        for index in range(max(first, 0), len(self._blocks)):
            block = self._blocks[index]
            if block.first_row >= stop:
                return
            first_row = max(start - block.first_row, 0)
            yield block, range(first_row, min(stop - block.first_row, block.rows))

    def numbers(self, column: int, start: int, stop: int) -> np.ndarray:
        item_size = self._dtype.itemsize
        data = bytearray()
        for block, rows in self._parts(start, stop):
            offset = block.offset + (column * block.rows + rows.start) * item_size
            data += self._read(offset, len(rows) * item_size)
        return np.frombuffer(data, self._dtype)

    def cells(self, column: int, start: int, stop: int) -> list[str]:
        """The cells as written, which are empty in a block whose text was not kept."""
        cells: list[str] = []
        for block, rows in self._parts(start, stop):
            span = block.texts.get(column)
            if span:
                text = self._read(span.offset, span.size).decode()
                cells += text.split(CELL_SEPARATOR)[rows.start : rows.stop]
            else:
                cells += [""] * len(rows)
        return cells

    def column(self, column: int, length: int | None = None) -> Stored:
        shape = (self.length if length is None else length,)
        return Stored(shape, lambda rows: self.numbers(column, rows.start, rows.stop))

"""A channel: a name, a unit, and samples that stay in the file until they are asked for."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import Any

import numpy as np

from crankwise.trainer import units

# 16 MB as float64: the copies that a calculation makes stay small, and so does the cost of a call.
PIECE_VALUES = 2_000_000


def pieces(length: int, width: int = 1) -> Iterator[tuple[int, int]]:
    """The start and stop of each piece of `length` rows, where a row has `width` values."""
    rows = max(1, PIECE_VALUES // max(1, width))
    for start in range(0, length, rows):
        yield start, min(start + rows, length)


@dataclass(frozen=True)
class Stored:
    """An array that is read as it is sliced."""

    shape: tuple[int, ...]
    load: Callable[..., np.ndarray]
    """Takes a slice for each axis, with its start and stop filled in."""

    def __getitem__(self, places: tuple[slice, ...]) -> np.ndarray:
        bounded = []
        for place, length in zip(places, self.shape, strict=True):
            start, stop, _ = place.indices(length)
            bounded.append(slice(start, max(start, stop)))
        return self.load(*bounded)


@dataclass(frozen=True)
class Raster:
    """Even steps, as a file's header states them."""

    step: float
    start: float = 0.0
    unit: str = "s"

    @classmethod
    def stated(cls, step: float, start: float, unit: str) -> "Raster | None":
        """None for an axis that is not time, and for the step of 1 that stands for no step."""
        is_placeholder = step == 1 and units.size_of(unit, units.TIME) in (None, 1)
        is_time = units.quantity_of(unit) in (None, units.TIME)
        return cls(step, start, unit) if step > 0 and is_time and not is_placeholder else None


@dataclass(frozen=True, eq=False)
class Channel:
    name: str
    samples: np.ndarray | Stored
    """A series or a matrix, with NaN where the file has no valid number."""
    unit: str = ""
    axis: "Raster | Channel | None" = None
    """When each sample was taken, if the format ties that to the channel: a raster, or stamps."""
    aliases: tuple[str, ...] = ()
    group: str = ""
    """The sheet, struct or group. A column of time serves its own group."""
    cells: Callable[[int, int], Sequence[Any]] | None = None
    """The entries from start to stop as they are written, where they may be text."""
    file_shape: tuple[int, ...] = ()
    """The shape as the file has it, where that differs."""
    counts_rows: bool = False
    """It is a table's unnamed first column of row numbers, as pandas and R write it."""
    marks_gaps: bool = False
    """Its NaNs are samples that the format marks as invalid, and no damage to the file."""
    problem: str | None = None
    """Why its values cannot be used, with the way out."""

    @property
    def shape(self) -> tuple[int, ...]:
        return self.samples.shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def length(self) -> int:
        """The samples of a series, or the rows of a matrix."""
        return self.shape[0]

    @property
    def size(self) -> int:
        return prod(self.shape)

    def read(self, start: int = 0, stop: int | None = None) -> np.ndarray:
        """Samples, or rows of a matrix, in the file's own number type and unchecked."""
        other_axes = [slice(None)] * (self.ndim - 1)
        return self.samples[(slice(start, stop), *other_axes)]

    @cached_property
    def values(self) -> np.ndarray:
        """All of it at once, which a long recording does not have the memory for."""
        return self.read()

    def transposed(self) -> "Channel":
        """A matrix with its rows as columns. A series stays as it is."""
        flipped = Stored(self.shape[::-1], lambda *places: self.samples[places[::-1]].T)
        return replace(self, samples=flipped, file_shape=())

    def column(self, index: int) -> "Channel":
        """One column of a matrix, counted from 0."""
        place = slice(index, index + 1)
        series = Stored((self.length,), lambda rows: self.samples[rows, place][:, 0])
        return replace(self, name=f"{self.name}:{index + 1}", samples=series, file_shape=())

"""Keeps every run's records on disk, so that a build reads each recording only once."""

import pickle
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np

from crankwise.codegen.fixed import Ints
from crankwise.trainer.acquisition import Records

Item = TypeVar("Item")

IN_MEMORY_BYTES = 32 * 2**20  # a small study needs no temporary file


class Spool(Generic[Item]):
    """A list on disk. Its file has no name, so nothing is left behind even by a killed process."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(IN_MEMORY_BYTES, prefix="crankwise-")  # noqa: SIM115
        self._offsets: list[int] = []

    def __del__(self) -> None:
        self._file.close()

    def __len__(self) -> int:
        return len(self._offsets)

    def __getitem__(self, number: int) -> Item:
        self._file.seek(self._offsets[number])
        return pickle.load(self._file)

    def __iter__(self) -> Iterator[Item]:
        return (self[number] for number in range(len(self)))

    def append(self, item: Item) -> None:
        self._offsets.append(self._file.seek(0, 2))
        try:
            pickle.dump(item, self._file, pickle.HIGHEST_PROTOCOL)
        except OSError as error:  # a full disk names no file
            raise OSError(error.errno, error.strerror, tempfile.gettempdir()) from None


@dataclass(frozen=True)
class StoredRun:
    name: str
    rows: slice
    """Its place in the table of labels."""
    records: Records
    pressure: np.ndarray | None
    """Each cycle's curve, as `augmentation.pressure` defines it."""


class RecordStore:
    """The runs in the order of the table of labels, as the firmware takes them."""

    def __init__(self) -> None:
        self._runs: Spool[StoredRun] = Spool()
        self._rows: list[slice] = []

    def __len__(self) -> int:
        return len(self._runs)

    def __iter__(self) -> Iterator[StoredRun]:
        return iter(self._runs)

    def __getitem__(self, number: int) -> StoredRun:
        return self._runs[number]

    @property
    def row_count(self) -> int:
        return self._rows[-1].stop if self._rows else 0

    def append(self, name: str, records: Records, pressure: np.ndarray | None) -> None:
        rows = slice(self.row_count, self.row_count + len(records.refused))
        self._rows.append(rows)
        self._runs.append(StoredRun(name, rows, records, pressure))

    def inputs(self, rows: Ints) -> dict[str, Any]:
        """The firmware's inputs for these rows of the table, which must rise."""
        parts = [
            {name: values[within] for name, values in run.records.inputs.items()}
            for run, within in self._runs_with(rows)
        ]
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def pressures(self, rows: Ints) -> np.ndarray:
        """The pressure curves for these rows of the table, which must rise."""
        parts = []
        for run, within in self._runs_with(rows):
            assert run.pressure is not None
            parts.append(run.pressure[within])
        return np.concatenate(parts)

    def _runs_with(self, rows: Ints) -> Iterator[tuple[StoredRun, Ints]]:
        for number, run_rows in enumerate(self._rows):
            first, end = np.searchsorted(rows, [run_rows.start, run_rows.stop])
            if first < end:
                yield self._runs[number], rows[first:end] - run_rows.start

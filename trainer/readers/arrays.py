"""Files of named arrays: NumPy's `.npy` and `.npz`, and Parquet."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from crankwise.trainer.readers.recording import Channel, Recording, check_size, plain, split_unit

RATE = r"fs|sampl(e|ing)(rate|frequency)(hz)?"


def array_channel(heading: str, array: np.ndarray) -> Channel:
    name, unit = split_unit(heading)
    array = np.atleast_1d(np.squeeze(array))
    if array.dtype.kind in "USO":
        text = [
            c.decode(errors="replace") if isinstance(c, bytes) else c
            for c in array.ravel().tolist()
        ]
        return Channel(
            name, np.full(len(text), np.nan), unit, aliases=(heading,), cells=lambda: text
        )
    return Channel(
        name,
        array if array.dtype.kind in "fiu" else array.astype(np.float64, casting="safe"),
        unit,
        aliases=(heading,),
    )


def named_arrays(path: Path, channels: list[Channel]) -> Recording:
    """A single number called fs, or the like, is the others' sample rate."""
    rates = (
        c
        for c in channels
        if c.values.size == 1 and re.fullmatch(RATE, plain(c.name.rpartition(".")[2]))
    )
    rate = next((float(channel.values[0]) for channel in rates if channel.values[0] > 0), None)
    return Recording(
        path, [replace(c, sample_rate_hz=rate) if c.values.size > 1 else c for c in channels]
    )


def read_parquet(path: Path, decimal: str | None) -> Recording:
    table = pl.scan_parquet(path, glob=False)
    width = len(table.collect_schema())
    check_size(path, table.select(pl.len()).collect().item() * width, width)
    columns = (column for column in table.collect().get_columns() if not column.dtype.is_nested())
    return Recording(path, [array_channel(column.name, _as_array(column)) for column in columns])


def _as_array(column: pl.Series) -> np.ndarray:
    if column.dtype in (pl.Datetime, pl.Duration):
        return ((column - column[0]).dt.total_nanoseconds() / 1e9).to_numpy()
    numeric = column.dtype.is_numeric() or column.dtype == pl.Boolean
    return column.cast(pl.Float64 if numeric else pl.String).to_numpy()


def read_numpy(path: Path, decimal: str | None) -> Recording:
    stored = np.load(path, allow_pickle=False)
    if not isinstance(stored, np.ndarray):
        with stored:
            check_size(
                path,
                sum(member.file_size for member in stored.zip.infolist()) // 8,
                len(stored.files),
            )
            return named_arrays(path, [array_channel(name, stored[name]) for name in stored.files])
    if stored.dtype.names:
        return Recording(path, [array_channel(name, stored[name]) for name in stored.dtype.names])
    if stored.ndim not in (1, 2):
        return Recording(path, [replace(array_channel(path.stem, stored), shape=stored.shape)])
    columns = stored.reshape(len(stored), -1).T
    check_size(path, stored.size, len(columns))
    return Recording(
        path, [array_channel(str(number), column) for number, column in enumerate(columns, 1)]
    )

"""NumPy's `.npy` and `.npz`."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from crankwise.trainer.config.reading import ReadOptions
from crankwise.trainer.readers.arrays import array_channel, read_arrays, series_array
from crankwise.trainer.readers.limits import MAX_VALUES_AT_ONCE, check_expanded, check_size
from crankwise.trainer.readers.recording import Recording


def read_parquet(path: Path, options: ReadOptions) -> Recording:
    table = pl.scan_parquet(path, glob=False)
    width = len(table.collect_schema())
    check_size(path, table.select(pl.len()).collect().item() * width, width, MAX_VALUES_AT_ONCE)
    columns = (column for column in table.collect().get_columns() if not column.dtype.is_nested())
    return read_arrays(path, {column.name: series_array(column) for column in columns}, options)


def read_numpy(path: Path, options: ReadOptions) -> Recording:
    stored = np.load(path, allow_pickle=False)
    if not isinstance(stored, np.ndarray):
        with stored:
            check_size(path, 0, len(stored.files))
            check_expanded(path, sum(member.file_size for member in stored.zip.infolist()))
            return read_arrays(path, dict(stored), options)
    if stored.dtype.names:
        return read_arrays(path, {name: stored[name] for name in stored.dtype.names}, options)
    if stored.ndim not in (1, 2):
        channel = array_channel(path.stem, stored, options.encoding)
        return Recording(path, [replace(channel, file_shape=stored.shape)], options)
    columns = stored.reshape(len(stored), -1).T
    check_size(path, stored.size, len(columns))
    return read_arrays(path, {str(n): column for n, column in enumerate(columns, 1)}, options)

"""MATLAB's files: up to version 7 through SciPy, and 7.3, which is HDF5, through h5py."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from crankwise.trainer.config.reading import ReadOptions
from crankwise.trainer.readers.arrays import array_channel, with_stated_rates
from crankwise.trainer.readers.limits import check_size
from crankwise.trainer.readers.recording import Recording

NUMERIC = {
    "double",
    "single",
    "logical",
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
}


def _classic(name: str, value: Any) -> Iterator[tuple[str, np.ndarray]]:
    if not isinstance(value, np.ndarray) or not value.size:
        return
    if value.dtype.names:
        for number, item in enumerate(value.ravel(order="F"), 1):
            for field in value.dtype.names:
                yield from _classic(f"{name}{f'_{number}' * (value.size > 1)}.{field}", item[field])
    elif value.dtype.kind in "fiub":
        yield name, value


def _hdf5(path: Path, group: Any, prefix: str = "") -> Iterator[tuple[str, np.ndarray]]:
    for name, item in group.items():
        kind = item.attrs.get("MATLAB_class", b"")
        if hasattr(item, "items"):
            if kind == b"struct":
                yield from _hdf5(path, item, f"{prefix}{name}.")
        elif (
            kind.decode() in NUMERIC
            and item.dtype.kind in "fiu"
            and not item.attrs.get("MATLAB_empty")
        ):
            check_size(path, item.size, 1)
            yield prefix + name, item[()].T


def read_matlab(path: Path, options: ReadOptions) -> Recording:
    from scipy.io import loadmat, matlab

    if matlab.matfile_version(path)[0] == 2:
        import h5py

        with h5py.File(path) as file:
            arrays = list(_hdf5(path, file))
    else:
        arrays = [
            found
            for name, value in loadmat(path).items()
            if name[0] != "_"
            for found in _classic(name, value)
        ]
    # Small whole doubles are stored as bytes, in which 1 - 2 would be 255.
    channels = [
        replace(
            array_channel(name, array.astype(np.float64), options.encoding),
            file_shape=array.shape,
            group=name.rpartition(".")[0],
            aliases=(name.rpartition(".")[2],),
        )
        for name, array in arrays
    ]
    return with_stated_rates(Recording(path, channels, options))

"""NumPy's `.npy` and `.npz`."""

from pathlib import Path

import numpy as np

from crankwise.trainer.readers.recording import Channel, Recording, split_unit


def array_channel(heading: str, array: np.ndarray) -> Channel:
    name, unit = split_unit(heading)
    array = np.atleast_1d(np.squeeze(array))
    if array.dtype.kind in "US":
        text = array.astype(str).ravel().tolist()
        return Channel(name, np.full(len(text), np.nan), unit, aliases=(heading,), cells=lambda: text)
    return Channel(
        name, array if array.dtype.kind in "fiu" else array.astype(np.float64, casting="safe"), unit, aliases=(heading,)
    )


def read_numpy(path: Path, decimal: str | None) -> Recording:
    stored = np.load(path, allow_pickle=False)
    if not isinstance(stored, np.ndarray):
        with stored:
            return Recording(path, [array_channel(name, stored[name]) for name in stored.files])
    if stored.dtype.names:
        return Recording(path, [array_channel(name, stored[name]) for name in stored.dtype.names])
    if stored.ndim not in (1, 2):
        raise ValueError(f"it has {stored.ndim} dimensions, and a recording has one or two")
    columns = stored.reshape(len(stored), -1).T
    return Recording(path, [array_channel(str(number), column) for number, column in enumerate(columns, 1)])

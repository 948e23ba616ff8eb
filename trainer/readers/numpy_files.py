"""NumPy's `.npy` and `.npz`."""

import zipfile
from dataclasses import replace
from functools import cache
from math import prod
from pathlib import Path

import numpy as np
from numpy.lib import format as npy

from crankwise.trainer.config.reading import ReadOptions
from crankwise.trainer.readers.arrays import (
    array_channel,
    read_arrays,
    squeezed,
    with_stated_rates,
)
from crankwise.trainer.readers.channel import Channel
from crankwise.trainer.readers.damage import stored_in
from crankwise.trainer.readers.limits import MAX_VALUES_AT_ONCE, check_expanded, check_size
from crankwise.trainer.readers.recording import Recording
from crankwise.trainer.units import split_unit


def read_numpy(path: Path, options: ReadOptions) -> Recording:
    if path.suffix.lower() == ".npz" or zipfile.is_zipfile(path):
        return _read_archive(path, options)
    array = np.load(path, allow_pickle=False)
    if array.dtype.names:
        return read_arrays(path, {name: array[name] for name in array.dtype.names}, options)
    if array.ndim not in (1, 2):
        channel = array_channel(path.stem, array, options.encoding)
        return Recording(path, [replace(channel, file_shape=array.shape)])
    columns = array.reshape(len(array), -1).T
    check_size(path, array.size, len(columns))
    numbered = {str(number): column for number, column in enumerate(columns, 1)}
    return read_arrays(path, numbered, options)


def _header(archive: zipfile.ZipFile, member: str) -> tuple[tuple[int, ...], np.dtype]:
    with archive.open(member) as file:
        is_first_version = npy.read_magic(file) == (1, 0)
        read_header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
        shape, _, dtype = read_header(file)
    return shape, dtype


def _read_archive(path: Path, options: ReadOptions) -> Recording:
    with zipfile.ZipFile(path) as archive:
        members = [name for name in archive.namelist() if name.endswith(".npy")]
        check_size(path, 0, len(members))
        check_expanded(path, sum(member.file_size for member in archive.infolist()))
        headers = {member: _header(archive, member) for member in members}
    values = sum(prod(shape) for shape, _ in headers.values())
    check_size(path, values, len(members), MAX_VALUES_AT_ONCE)
    channels = [
        _member_channel(path, member, shape, dtype, options.encoding)
        for member, (shape, dtype) in headers.items()
    ]
    return with_stated_rates(Recording(path, channels))


def _member_channel(
    path: Path, member: str, shape: tuple[int, ...], dtype: np.dtype, encoding: str
) -> Channel:
    """An array of numbers is expanded only if it is used."""
    heading = member.removesuffix(".npy")
    name, unit = split_unit(heading)

    @cache
    def whole() -> np.ndarray:
        with zipfile.ZipFile(path) as archive, archive.open(member) as file:
            return np.atleast_1d(np.squeeze(npy.read_array(file, allow_pickle=False)))

    if dtype.hasobject:
        problem = "holds pickled objects, which are never loaded. Save it as numbers or text."
        return Channel(name, np.full(1, np.nan), unit, problem=problem)
    if dtype.kind not in "fiu":
        return array_channel(heading, whole(), encoding)
    samples = stored_in(path, squeezed(shape), lambda *places: whole()[places])
    return Channel(name, samples, unit, aliases=(heading,))

"""MATLAB's files: up to version 7 through SciPy, and 7.3, which is HDF5, through h5py.

Both name their arrays alike: a struct's field is `run.pressure`, and the second element of a
struct array or cell array is `run_2`.
"""

import struct
import zlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from crankwise.trainer.config.reading import ReadOptions
from crankwise.trainer.readers.arrays import with_stated_rates
from crankwise.trainer.readers.channel import Channel, Stored
from crankwise.trainer.readers.hdf5 import dataset_samples
from crankwise.trainer.readers.limits import MAX_VALUES_AT_ONCE, check_expanded, check_size
from crankwise.trainer.readers.recording import Recording

NUMERIC_CLASSES = {
    *("double", "single", "logical"),
    *("int8", "int16", "int32", "int64"),
    *("uint8", "uint16", "uint32", "uint64"),
}
# SciPy's numbers for the versions of the format.
VERSION_5_TO_7 = 1
VERSION_7_3 = 2
# The layout of versions 5 to 7: a header, then a tag of type and size before each variable.
HEADER_BYTES = 128
TAG_BYTES = 8
COMPRESSED = 15
# Enough of a compressed variable to give the tag inside it.
PEEK_BYTES = 1024


def _element_name(name: str, number: int, count: int) -> str:
    return f"{name}_{number}" if count > 1 else name


def _channel(name: str, samples: np.ndarray | Stored, shape: tuple[int, ...]) -> Channel:
    struct_name, _, field = name.rpartition(".")
    return Channel(name, samples, aliases=(field,), group=struct_name, file_shape=shape)


def _expanded_bytes(path: Path) -> int:
    """What the variables of a version 5 to 7 file take, from their tags alone."""
    total = 0
    with path.open("rb") as file:
        tag_format = "<II" if file.read(HEADER_BYTES).endswith(b"IM") else ">II"
        while len(tag := file.read(TAG_BYTES)) == TAG_BYTES:
            kind, size = struct.unpack(tag_format, tag)
            end = file.tell() + size
            if kind == COMPRESSED:
                inner_tag = zlib.decompressobj().decompress(file.read(PEEK_BYTES), TAG_BYTES)
                _, size = struct.unpack(tag_format, inner_tag)
            total += size
            file.seek(end)
    return total


def _loaded_channels(name: str, value: Any) -> Iterator[Channel]:
    if not isinstance(value, np.ndarray) or not value.size:
        return
    if value.dtype.kind in "fiub":
        # Small whole doubles are stored as bytes, in which 1 - 2 would be 255.
        numbers = value.astype(np.float64) if value.itemsize < 4 else value
        yield _channel(name, np.atleast_1d(np.squeeze(numbers)), value.shape)
    elif value.dtype.hasobject:
        for number, element in enumerate(value.ravel(order="F"), 1):
            element_name = _element_name(name, number, value.size)
            if value.dtype.names:
                for field in value.dtype.names:
                    yield from _loaded_channels(f"{element_name}.{field}", element[field])
            else:
                yield from _loaded_channels(element_name, element)


def _matlab_class(item: Any) -> str:
    stored = item.attrs.get("MATLAB_class", "")
    return stored.decode() if isinstance(stored, bytes) else stored


def _stored_channels(path: Path, name: str, item: Any) -> Iterator[Channel]:
    """HDF5 has MATLAB's axes in reverse, so its own order is MATLAB's column order."""
    kind = _matlab_class(item)
    if item.attrs.get("MATLAB_empty"):
        return
    if kind == "struct":
        yield from _struct_channels(path, name, item)
    elif kind == "cell":
        for number, reference in enumerate(item[()].ravel(), 1):
            element_name = _element_name(name, number, item.size)
            yield from _stored_channels(path, element_name, item.file[reference])
    elif kind in NUMERIC_CLASSES and hasattr(item, "dtype") and item.dtype.kind in "fiu":
        stored = _channel(name, dataset_samples(path, item), ())
        yield replace(stored.transposed(), file_shape=item.shape[::-1])


def _struct_channels(path: Path, name: str, group: Any) -> Iterator[Channel]:
    """In a struct array, each field has no class of its own, and refers to every element's."""
    references = {
        field: item[()].ravel()
        for field, item in group.items()
        if not _matlab_class(item) and getattr(item, "dtype", None) == np.dtype("O")
    }
    if not references:
        for field, item in group.items():
            yield from _stored_channels(path, f"{name}.{field}", item)
        return
    count = min(map(len, references.values()))
    for index in range(count):
        for field, elements in references.items():
            field_name = f"{_element_name(name, index + 1, count)}.{field}"
            yield from _stored_channels(path, field_name, group.file[elements[index]])


def read_matlab(path: Path, options: ReadOptions) -> Recording:
    from scipy.io import loadmat, matlab

    version = matlab.matfile_version(path)[0]
    channels: list[Channel] = []
    if version == VERSION_7_3:
        import h5py

        for name, item in h5py.File(path).items():
            channels += _stored_channels(path, name, item)
        check_size(path, sum(channel.size for channel in channels), len(channels))
    else:
        check_expanded(
            path, _expanded_bytes(path) if version == VERSION_5_TO_7 else path.stat().st_size
        )
        stated_values = sum(int(np.prod(shape)) for _, shape, _ in matlab.whosmat(path))
        check_size(path, stated_values, 0, MAX_VALUES_AT_ONCE)
        for name, value in loadmat(path).items():
            if not name.startswith("__"):
                channels += _loaded_channels(name, value)
    return with_stated_rates(Recording(path, channels))

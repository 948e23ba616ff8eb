"""Plain HDF5, through h5py. Each dataset is a channel, and so is each field of a table."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from crankwise.trainer import units
from crankwise.trainer.config.reading import ReadOptions
from crankwise.trainer.readers.arrays import array_channel, is_rate, squeezed, with_stated_rates
from crankwise.trainer.readers.channel import Channel, Raster, Stored
from crankwise.trainer.readers.damage import stored_in
from crankwise.trainer.readers.decoding import decode
from crankwise.trainer.readers.limits import MAX_VALUES_AT_ONCE, check_expanded, check_size
from crankwise.trainer.readers.names import named_by_group, plain
from crankwise.trainer.readers.recording import Recording

Attributes = dict[str, Any]

_UNIT_KEYS = ("unit", "units", "unitstring")
_STEP_KEYS = ("dt", "deltat", "wfincrement", "sampleinterval", "samplinginterval")
_GAP_KEYS = ("fillvalue", "missingvalue")


def dataset_samples(path: Path, dataset: Any, field: str | None = None) -> Stored:
    """The numbers of a dataset, or of one field of it, without the axes of length 1."""
    source = dataset.fields(field) if field else dataset

    def load(*places: slice) -> np.ndarray:
        remaining = iter(places)
        index = tuple(0 if length == 1 else next(remaining) for length in dataset.shape)
        values = np.atleast_1d(source[index])
        values = values[places] if dataset.size == 1 else values
        return values.astype(np.uint8) if values.dtype.kind == "b" else values

    return stored_in(path, squeezed(dataset.shape), load)


def _attributes(item: Any, encoding: str) -> Attributes:
    """Those that are one text or one number."""
    attributes: Attributes = {}
    for key, stored in item.attrs.items():
        value = np.ravel(stored)[0] if np.size(stored) == 1 else None
        if isinstance(value, str):  # h5py escapes the bytes that are not UTF-8
            value = value.encode(errors="surrogateescape")
        if isinstance(value, bytes):
            attributes[key] = decode(value, encoding).strip()
        elif isinstance(value, np.integer | np.floating):
            attributes[key] = value
    return attributes


def _lookup(attributes: Attributes, keys: tuple[str, ...]) -> list[Any]:
    return [value for key, value in attributes.items() if plain(key) in keys]


def _raster(dataset: Any, encoding: str) -> Raster | None:
    """From an attribute of the dataset, or else of the nearest group around it that has one."""
    item = dataset
    while True:
        for key, value in _attributes(item, encoding).items():
            if isinstance(value, str) or not value > 0:
                continue
            name, unit = units.split_unit(key)
            hz_per_unit = units.size_of(
                unit or units.split_suffix(name, units.FREQUENCY)[1] or "Hz", units.FREQUENCY
            )
            if is_rate(name) and hz_per_unit:
                return Raster(1 / (float(value) * hz_per_unit))
            name, suffix = units.split_suffix(name, units.TIME)
            if plain(name) in _STEP_KEYS:
                return Raster.stated(float(value), 0.0, unit or suffix)
        if item.name == "/":
            return None
        item = item.parent


def _unpacked(samples: Stored, attributes: Attributes, *places: slice) -> np.ndarray:
    """By netCDF's conventions for missing values and for numbers that are packed as counts."""
    counts = samples[places]
    scale = float(attributes.get("scale_factor", 1))
    offset = float(attributes.get("add_offset", 0))
    is_gap = np.isin(counts, _lookup(attributes, _GAP_KEYS))
    return np.where(is_gap, np.nan, counts.astype(np.float64) * scale + offset)


def _channels(path: Path, dataset: Any, encoding: str) -> Iterator[Channel]:
    import h5py

    folder, _, own_name = dataset.name[1:].rpartition("/")
    attributes = _attributes(dataset, encoding)
    stated_units = [str(unit) for unit in _lookup(attributes, _UNIT_KEYS)]
    marks_gaps = bool(_lookup(attributes, _GAP_KEYS))
    is_packed = marks_gaps or "scale_factor" in attributes or "add_offset" in attributes
    for field in dataset.dtype.names or [None]:
        heading = field or own_name
        dtype = dataset.dtype[field] if field else dataset.dtype
        if dtype.kind in "fiub":
            samples = dataset_samples(path, dataset, field)
            if is_packed:
                samples = stored_in(path, samples.shape, partial(_unpacked, samples, attributes))
            name, unit = units.split_unit(heading)
            channel = Channel(name, samples, unit, aliases=(heading,), marks_gaps=marks_gaps)
        elif h5py.check_string_dtype(dtype):
            check_size(path, dataset.size, 1, MAX_VALUES_AT_ONCE)
            check_expanded(path, dataset.nbytes)
            texts = np.asarray(dataset.fields(field)[()] if field else dataset[()])
            channel = array_channel(heading, texts, encoding)
        else:
            continue
        if stated_units and not field:
            # "seconds since 2026-01-01" are seconds.
            channel = replace(channel, unit=re.sub(r" since .*", "", stated_units[0]))
        yield replace(
            channel,
            axis=_raster(dataset, encoding) if dataset.size > 1 else None,
            aliases=(*channel.aliases, f"{dataset.name}/{field}" if field else dataset.name),
            group=dataset.name[1:] if field else folder,
        )


def read_hdf5(path: Path, options: ReadOptions) -> Recording:
    import h5py

    items: list[Any] = []
    # h5py closes the file once none of its datasets is in use.
    h5py.File(path).visititems(lambda _, item: items.append(item))
    datasets = [item for item in items if isinstance(item, h5py.Dataset) and item.size]
    check_size(path, sum(prod(dataset.shape) for dataset in datasets), len(datasets))
    channels = [
        channel for dataset in datasets for channel in _channels(path, dataset, options.encoding)
    ]
    return with_stated_rates(Recording(path, named_by_group(channels)))

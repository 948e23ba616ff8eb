"""ASAM MDF 3 and 4, through asammdf. A channel is loaded when it is used, and then whole."""

import gc
import logging
import re
import sys
import threading
import weakref
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from crankwise.codegen.errors import InputError
from crankwise.trainer import units
from crankwise.trainer.config.reading import ReadOptions
from crankwise.trainer.readers.arrays import array_channel
from crankwise.trainer.readers.channel import PIECE_VALUES, Channel
from crankwise.trainer.readers.damage import stored_in
from crankwise.trainer.readers.limits import MAX_VALUES_AT_ONCE, check_size
from crankwise.trainer.readers.names import named_by_group
from crankwise.trainer.readers.recording import Recording

TIME_SYNC = 1  # of a master channel; angle, distance and index come after it
ALL_INVALID = 1  # among an MDF 4 channel's flags
# As many as a run can use: 16 signals, a pressure for each cylinder, and a few more.
MAX_LOADED_CHANNELS = 40
_NOT_AVAILABLE = re.compile(
    rb"\b(sna|n/?a|invalid|ungueltig)\b|not.?(available|valid)|unavailable", re.IGNORECASE
)
_OPENING = threading.Lock()


def _open(path: Path) -> Any:
    try:
        import asammdf
    except ImportError:
        raise InputError(
            f'{path} is an MDF file. Install the reader with: pip install "crankwise[mdf]"'
        ) from None

    logging.getLogger("asammdf").setLevel(logging.CRITICAL)  # what it logs is an error here
    # A half-opened file complains as it is collected.
    with _OPENING:
        usual_hook = sys.unraisablehook
        sys.unraisablehook = lambda _: None
        try:
            try:
                return asammdf.MDF(path)
            except Exception as error:
                cause = str(error) or type(error).__name__
            gc.collect()
        finally:
            sys.unraisablehook = usual_hook
    raise ValueError(cause)


def _physical(raw: np.ndarray, conversion: Any) -> np.ndarray:
    """Where a conversion gives some values a text, such as "SNA", in place of a number: a gap.

    One that only names its states, such as gears, leaves their numbers.
    """
    if conversion is None:
        return raw
    levels, which = np.unique(raw, return_inverse=True)
    converted = conversion.convert(levels, as_object=True)
    if converted.dtype.kind in "fiub":
        return converted[which]
    blocks = conversion.referenced_blocks.values()
    has_numbers = any(hasattr(block, "convert") for block in blocks)
    numbers = np.full(len(levels), np.nan)
    for index, value in enumerate(converted.tolist()):
        text = value.encode() if isinstance(value, str) else value
        if not isinstance(text, bytes):
            numbers[index] = value
        elif not (has_numbers or _NOT_AVAILABLE.search(text)):
            numbers[index] = levels[index]
    return numbers[which]


class _File:
    """Stays open for as long as any of its channels is in use."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.mdf = _open(path)
        weakref.finalize(self, self.mdf.close)
        self._loaded: dict[tuple[int, int], np.ndarray] = {}

    def signals(self, group: int, indices: list[int], count: int | None = None) -> list[Any]:
        # Unlike `get`, `select` leaves invalid samples in their place.
        wanted = [(None, group, index) for index in indices]
        return self.mdf.select(wanted, raw=True, record_count=count)

    def read(self, group: int, index: int, neighbours: list[int], rows: slice) -> np.ndarray:
        """Any channel takes a pass over its whole group, so a small group is loaded together."""
        if (group, index) not in self._loaded:
            length = self.mdf.groups[group].channel_group.cycles_nr
            indices = neighbours if length * len(neighbours) <= PIECE_VALUES else [index]
            self._loaded = dict(list(self._loaded.items())[-MAX_LOADED_CHANNELS:])
            for number, signal in zip(indices, self.signals(group, indices), strict=True):
                self._loaded[group, number] = self._values(group, number, signal)
        return self._loaded[group, index][rows]

    def _values(self, group: int, index: int, signal: Any) -> np.ndarray:
        values = _physical(signal.samples, signal.conversion)
        if getattr(self.mdf.groups[group].channels[index], "flags", 0) & ALL_INVALID:
            return np.full(len(values), np.nan)
        if signal.invalidation_bits is not None and np.any(signal.invalidation_bits):
            return np.where(signal.invalidation_bits, np.nan, values)
        return values

    def time_stamps(self, group: int) -> Channel | None:
        """None for a group with no master channel, or one that is clocked by angle."""
        index = self.mdf.masters_db.get(group)
        if index is None:
            return None
        master = self.mdf.groups[group].channels[index]
        unit = self.mdf.get_channel_unit(group=group, index=index).strip()
        if getattr(master, "sync_type", TIME_SYNC) > TIME_SYNC or units.size_of(unit, units.ANGLE):
            return None
        length = self.mdf.groups[group].channel_group.cycles_nr
        stamps = stored_in(self.path, (length,), partial(self._read_master, group, index))
        return Channel(master.name, stamps, "s" if units.is_blank(unit) else unit)

    def _read_master(self, group: int, index: int, rows: slice) -> np.ndarray:
        if (group, index) not in self._loaded:
            self._loaded[group, index] = self.mdf.get_master(group)
        return self._loaded[group, index][rows]


def _group_channels(file: _File, group: int, encoding: str) -> Iterator[Channel]:
    stored = file.mdf.groups[group]
    shape = (stored.channel_group.cycles_nr,)
    stamps = file.time_stamps(group)
    # One record shows what kind of values each channel has.
    probes = file.signals(group, list(range(len(stored.channels))), count=1)
    kinds = [probe.samples.dtype.kind if probe.samples.ndim == 1 else "V" for probe in probes]
    numeric = [index for index, kind in enumerate(kinds) if kind in "fiub"]
    for index, probe in enumerate(probes):
        if kinds[index] == "S":
            channel = array_channel(probe.name, file.signals(group, [index])[0].samples, encoding)
        elif kinds[index] in "fiub":
            name, unit = units.split_unit(probe.name)
            samples = stored_in(file.path, shape, partial(file.read, group, index, numeric))
            channel = Channel(name, samples, unit, aliases=(probe.name,), marks_gaps=True)
        else:
            continue
        unit = probe.unit or getattr(probe.conversion, "unit", "") or channel.unit
        yield replace(channel, unit=unit.strip(), axis=stamps, group=str(group + 1))


def read_mdf(path: Path, options: ReadOptions) -> Recording:
    file = _File(path)
    lengths = [group.channel_group.cycles_nr for group in file.mdf.groups]
    widths = [len(group.channels) for group in file.mdf.groups]
    check_size(path, max(lengths, default=0), sum(widths), MAX_VALUES_AT_ONCE)
    channels: list[Channel] = []
    for group, length in enumerate(lengths):
        if length:
            channels += _group_channels(file, group, options.encoding)
    return Recording(path, named_by_group(channels))

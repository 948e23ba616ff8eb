"""National Instruments' TDMS, through npTDMS."""

import logging
import re
import weakref
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from crankwise.codegen.errors import InputError
from crankwise.trainer import units
from crankwise.trainer.config.reading import ReadOptions
from crankwise.trainer.readers.arrays import seconds_since
from crankwise.trainer.readers.channel import PIECE_VALUES, Channel, Raster
from crankwise.trainer.readers.damage import blaming, stored_in
from crankwise.trainer.readers.limits import check_size
from crankwise.trainer.readers.names import named_by_group
from crankwise.trainer.readers.recording import Recording

# Flags in a segment's table of contents.
INTERLEAVED = 1 << 5
BIG_ENDIAN = 1 << 6
DAQMX = 1 << 7
_SCALE_TYPE = re.compile(r"NI_Scale\[\d+\]_Scale_Type")


@dataclass(frozen=True)
class _Chunk:
    """Where some of a channel's samples lie in the file."""

    first_sample: int
    samples: int
    offset: int
    stride: int
    dtype: np.dtype


class _File:
    """Stays open for as long as any of its channels is in use."""

    def __init__(self, path: Path) -> None:
        from nptdms import TdmsFile
        from nptdms.log import log_manager

        log_manager.set_level(logging.CRITICAL)  # what it would warn of is an error here
        self.path = path
        # Given the path, npTDMS would trust an index file that may be out of date.
        self._file = path.open("rb")
        weakref.finalize(self, self._file.close)
        self.tdms = TdmsFile.open(self._file)

    def read(self, stored: Any, rows: slice) -> np.ndarray:
        """A method, so that a channel that holds it keeps the file open."""
        return stored[rows]

    def long_chunks(self, stored: Any) -> list[_Chunk]:
        """The channel's chunks, if one is longer than a piece and all are plain numbers.

        npTDMS reads a whole chunk for any sample of it, and a script may write a run as one.
        It has no public way to say where they lie.
        """
        if len(stored) <= PIECE_VALUES or stored.data_type.nptype is None:
            return []
        segments = self.tdms._reader._segments
        longest = max(item.number_values for s in segments for item in s.ordered_objects)
        is_irregular = any(s.toc_mask & DAQMX or s.final_chunk_lengths_override for s in segments)
        if longest <= PIECE_VALUES or is_irregular:
            return []
        chunks: list[_Chunk] = []
        for segment in segments:
            first_sample = chunks[-1].first_sample + chunks[-1].samples if chunks else 0
            chunks += _chunks_in(segment, stored, first_sample)
        return chunks

    def read_chunks(self, chunks: list[_Chunk], scaling: Any, rows: slice) -> np.ndarray:
        from nptdms.base_segment import RawChannelDataChunk

        parts = [np.zeros(0, chunks[0].dtype)]
        for chunk in chunks:
            start = max(rows.start - chunk.first_sample, 0)
            stop = min(rows.stop - chunk.first_sample, chunk.samples)
            if start < stop:
                self._file.seek(chunk.offset + start * chunk.stride)
                data = self._file.read((stop - start - 1) * chunk.stride + chunk.dtype.itemsize)
                parts.append(np.ndarray(stop - start, chunk.dtype, data, strides=chunk.stride))
        raw = np.concatenate(parts)
        return scaling.scale(RawChannelDataChunk.channel_data(raw)) if scaling else raw


def _chunks_in(segment: Any, stored: Any, first_sample: int) -> list[_Chunk]:
    items = [item for item in segment.ordered_objects if item.has_data]
    paths = [item.path for item in items]
    if stored.path not in paths:
        return []
    place = paths.index(stored.path)
    samples = items[place].number_values
    dtype = stored.data_type.nptype.newbyteorder(">" if segment.toc_mask & BIG_ENDIAN else "<")
    if segment.toc_mask & INTERLEAVED:
        offset = sum(item.data_type.size for item in items[:place])
        stride = sum(item.data_type.size for item in items)
    else:
        offset = sum(item.data_size for item in items[:place])
        stride = dtype.itemsize
    chunk_bytes = sum(item.data_size for item in items)
    return [
        _Chunk(
            first_sample=first_sample + number * samples,
            samples=samples,
            offset=segment.data_position + number * chunk_bytes + offset,
            stride=stride,
            dtype=dtype,
        )
        for number in range(segment.num_chunks)
    ]


def _scaling(owners: list[dict[str, Any]]) -> tuple[Any, str | None]:
    """The first scale that the channel, its group or the file asks for, or else why there is none.

    npTDMS gives raw counts for a scale that it does not know.
    """
    from nptdms.scaling import get_scaling

    for properties in owners:
        kinds = [str(kind) for key, kind in properties.items() if _SCALE_TYPE.fullmatch(key)]
        is_applied = properties.get("NI_Scaling_Status") == "scaled"
        if not kinds or is_applied or properties.get("NI_Number_Of_Scales") == 0:
            continue
        try:
            scaling = get_scaling(properties, {}, {})
        except (KeyError, ValueError):  # a coefficient is missing
            scaling = None
        if scaling is None:
            return None, (
                f"has a scale that cannot be applied ({', '.join(kinds)}). "
                "Export it with its values scaled."
            )
        return scaling, None
    return None, None


def _raster(properties: dict[str, Any]) -> Raster | None:
    step = float(properties.get("wf_increment") or 0)
    unit = str(properties.get("wf_xunit_string", "")).strip()
    if not unit and re.search("angle|freq", str(properties.get("wf_xname")), re.IGNORECASE):
        return None
    return Raster.stated(step, float(properties.get("wf_start_offset") or 0), unit or "s")


def _channel(file: _File, group: Any, stored: Any) -> Channel | None:
    name, unit_in_name = units.split_unit(stored.name)
    properties = stored.properties
    shape = (len(stored),)
    scaling, problem = _scaling([properties, group.properties, file.tdms.properties])
    without_numbers = Channel(
        name,
        np.broadcast_to(np.nan, shape),
        str(properties.get("unit_string") or unit_in_name).strip(),
        axis=_raster(properties),
        aliases=(stored.name, stored.path),
        group=group.name,
        problem=problem,
    )
    if problem:
        return without_numbers

    def cells(start: int, stop: int) -> list[str]:
        with blaming(file.path):
            return file.read(stored, slice(start, stop)).tolist()

    def seconds(rows: slice) -> np.ndarray:
        return seconds_since(stored[0], file.read(stored, rows))

    def flags(rows: slice) -> np.ndarray:
        return file.read(stored, rows).astype(np.uint8)

    kind = stored.dtype.kind
    if kind in "OU":
        return replace(without_numbers, cells=cells)
    if kind == "M":
        return replace(without_numbers, samples=stored_in(file.path, shape, seconds), unit="s")
    if kind == "b":
        return replace(without_numbers, samples=stored_in(file.path, shape, flags))
    if kind not in "fiu":
        return None
    chunks = file.long_chunks(stored)
    load = partial(file.read_chunks, chunks, scaling) if chunks else partial(file.read, stored)
    return replace(without_numbers, samples=stored_in(file.path, shape, load))


def read_tdms(path: Path, options: ReadOptions) -> Recording:
    try:
        file = _File(path)
    except ValueError as error:
        if "ExtendedFloat" not in str(error):
            raise
        raise InputError(
            f"{path} has an extended-float channel, which npTDMS cannot read. Save it as DBL."
        ) from None
    if file.tdms.file_status.incomplete_final_segment:
        raise ValueError("its last segment is incomplete")
    members = [(group, stored) for group in file.tdms.groups() for stored in group.channels()]
    check_size(path, sum(len(stored) for _, stored in members), len(members))
    channels = [_channel(file, group, stored) for group, stored in members if len(stored)]
    return Recording(path, named_by_group([channel for channel in channels if channel]))

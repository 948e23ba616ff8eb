"""The formats of data loggers: NI TDMS and ASAM MDF."""

import gc
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from crankwise.codegen.errors import InputError
from crankwise.trainer import units
from crankwise.trainer.config.reading import ReadOptions
from crankwise.trainer.readers.arrays import array_channel
from crankwise.trainer.readers.channel import Channel, Raster
from crankwise.trainer.readers.limits import check_size
from crankwise.trainer.readers.names import named_by_group
from crankwise.trainer.readers.recording import Recording

TIME_MASTER = 1  # MDF's sync type; angle, distance and index come after it


def grouped(path: Path, channels: list[tuple[str, Channel]]) -> Recording:
    """A channel also answers to `group/name`, and goes by that where its own name is taken."""
    return Recording(path, named_by_group([replace(c, group=group) for group, c in channels]))


@contextmanager
def _quiet() -> Iterator[None]:
    """Both libraries log what we report ourselves, and a half-opened MDF complains as it is collected."""
    hook, sys.unraisablehook = sys.unraisablehook, lambda _: None
    logging.disable(logging.CRITICAL)
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)
        sys.unraisablehook = hook


def read_tdms(path: Path, options: ReadOptions) -> Recording:
    from nptdms import TdmsFile

    try:
        with _quiet():
            file = TdmsFile.read(path)
    except ValueError as error:
        if "ExtendedFloat" not in str(error):
            raise
        raise InputError(
            f"{path} has an extended-float channel, which npTDMS cannot read. Save it as DBL."
        ) from None
    if file.file_status.incomplete_final_segment:
        raise ValueError("its last segment is incomplete")
    channels = []
    for group in file.groups():
        for stored in group.channels():
            if len(stored) and stored.dtype.kind in "fiubOU":
                channel, step = (
                    array_channel(stored.name, stored[:], options.encoding),
                    stored.properties.get("wf_increment"),
                )
                # A waveform's axis may be in milliseconds, or in degrees.
                axis = str(stored.properties.get("wf_xunit_string", "")).strip().lower()
                start = float(stored.properties.get("wf_start_offset", 0))
                # LabVIEW writes a step of 1 s where it has none.
                has_step = step and not (step == 1 and axis in ("", "s"))
                in_time = has_step and not units.size_of(axis, units.ANGLE)
                channel = replace(
                    channel,
                    unit=str(stored.properties.get("unit_string") or channel.unit),
                    axis=Raster(float(step), start, axis or "s") if in_time else None,
                    aliases=(stored.name, stored.path),
                )
                channels.append((group.name, channel))
    return grouped(path, channels)


def read_mdf(path: Path, options: ReadOptions) -> Recording:
    try:
        import asammdf
    except ImportError:
        raise InputError(
            f'{path} is an MDF file. Install the reader with: pip install "crankwise[mdf]"'
        ) from None

    with _quiet():
        try:
            with asammdf.MDF(path) as file:
                return grouped(path, list(_mdf_channels(path, file)))
        except InputError:
            raise
        except Exception as error:
            cause = str(error) or type(error).__name__
        gc.collect()
    raise ValueError(cause)


def _mdf_channels(path: Path, file: Any) -> Iterator[tuple[str, Channel]]:
    groups = file.groups
    sizes = [(len(group.channels), group.channel_group.cycles_nr) for group in groups]
    check_size(path, sum(width * rows for width, rows in sizes), sum(width for width, _ in sizes))
    for number, (width, rows) in enumerate(sizes):
        # `select` keeps each raster apart and keeps invalid samples in their place, unlike `get` and `to_dataframe`.
        wanted = [(None, number, index) for index in range(width)]
        for signal in file.select(wanted, ignore_value2text_conversions=True) if rows else []:
            if len(signal.samples) < rows:
                raise ValueError(
                    f"{signal.name!r} holds {len(signal.samples)} of the {rows} samples that it states"
                )
            if signal.samples.ndim == 1 and signal.samples.dtype.kind in "fiubS":
                channel = array_channel(signal.name, signal.samples, "utf-8")
                if signal.invalidation_bits is not None and np.any(signal.invalidation_bits):
                    channel = replace(
                        channel, samples=np.where(signal.invalidation_bits, np.nan, channel.values)
                    )
                in_time = not signal.master_metadata or signal.master_metadata[1] <= TIME_MASTER
                axis = Channel("time", signal.timestamps, "s") if in_time else None
                yield str(number + 1), replace(channel, unit=signal.unit or channel.unit, axis=axis)

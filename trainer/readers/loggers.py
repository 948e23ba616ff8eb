"""The formats of data loggers: NI TDMS and ASAM MDF."""

import gc
import logging
import re
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from crankwise.codegen.errors import InputError
from crankwise.trainer.readers.arrays import array_channel
from crankwise.trainer.readers.recording import (
    ANGLE_UNIT,
    SECONDS_PER,
    Channel,
    Recording,
    check_size,
    even_rate,
)

TIME_MASTER = 1  # MDF's sync type; angle, distance and index come after it


def grouped(path: Path, channels: list[tuple[str, Channel]]) -> Recording:
    """A channel also answers to `group/name`, and goes by that where its own name is taken."""
    counts = Counter(channel.name for _, channel in channels)
    named = [
        replace(
            c,
            name=f"{group}/{c.name}" if counts[c.name] > 1 else c.name,
            aliases=(*c.aliases, f"{group}/{c.name}"),
        )
        for group, c in channels
    ]
    return Recording(path, named)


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


def read_tdms(path: Path, decimal: str | None) -> Recording:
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
                    array_channel(stored.name, stored[:]),
                    stored.properties.get("wf_increment"),
                )
                # A waveform's axis may be in milliseconds, or in degrees.
                axis = str(stored.properties.get("wf_xunit_string", "")).strip().lower()
                seconds = 0.0 if re.fullmatch(ANGLE_UNIT, axis) else SECONDS_PER.get(axis, 1.0)
                channel = replace(
                    channel,
                    unit=str(stored.properties.get("unit_string") or channel.unit),
                    # LabVIEW writes a step of 1 where it has none.
                    sample_rate_hz=1 / (float(step) * seconds)
                    if step and step * seconds not in (0, 1)
                    else None,
                    start_s=float(stored.properties.get("wf_start_offset", 0)) * seconds,
                    aliases=(stored.name, stored.path),
                )
                channels.append((group.name, channel))
    return grouped(path, channels)


def read_mdf(path: Path, decimal: str | None) -> Recording:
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
                channel = array_channel(signal.name, signal.samples)
                if signal.invalidation_bits is not None and np.any(signal.invalidation_bits):
                    channel = replace(
                        channel, values=np.where(signal.invalidation_bits, np.nan, channel.values)
                    )
                rate, gap = even_rate(signal.timestamps)
                timing = {"sample_rate_hz": rate, "start_s": signal.timestamps[0], "gap_at": gap}
                timing = (
                    {}
                    if signal.master_metadata and signal.master_metadata[1] > TIME_MASTER
                    else timing
                )
                yield str(number + 1), replace(channel, unit=signal.unit or channel.unit, **timing)

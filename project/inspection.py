"""`inspect`: what a recording holds."""

import math
from pathlib import Path

import numpy as np

from crankwise.codegen.files import write_files
from crankwise.project.documents import Document
from crankwise.trainer.readers import Channel, Clock, ReadOptions, Recording, pieces, read
from crankwise.trainer.readers.decoding import did_not_decode, undecoded_message

FIRST_VALUES = 3


def _statistics(channel: Channel) -> Document:
    """The mean and range of the valid samples, and how many are missing."""
    count = 0
    total = 0.0
    lowest, highest = math.inf, -math.inf
    for start, stop in pieces(channel.length, math.prod(channel.shape[1:])):
        values = channel.read(start, stop)
        valid = values[np.isfinite(values)].astype(np.float64)
        count += valid.size
        total += float(valid.sum())
        lowest = min(lowest, float(valid.min(initial=math.inf)))
        highest = max(highest, float(valid.max(initial=-math.inf)))
    return {
        "mean": total / count if count else None,
        "min": lowest if count else None,
        "max": highest if count else None,
        "missing": channel.size - count,
    }


def _timing(clock: Clock | None) -> Document:
    if clock is None:
        return {"sample_rate_hz": None}
    return {
        "sample_rate_hz": clock.rate_hz,
        "uneven": not clock.is_even,
        "start_s": clock.start_s,
        "end_s": float(clock.times(clock.length - 1)[0]),
    }


def _undecoded(channel: Channel) -> str | None:
    garbled = [text for text in (channel.name, channel.unit) if did_not_decode(text)]
    return undecoded_message(garbled[0]) if garbled else None


def _described(recording: Recording, channel: Channel) -> Document:
    first_values = channel.read(0, FIRST_VALUES).ravel(order="F")[:FIRST_VALUES]
    problem = f"{channel.name!r} {channel.problem}" if channel.problem else _undecoded(channel)
    return {
        "name": channel.name,
        "unit": channel.unit,
        "shape": list(channel.file_shape or channel.shape),
        **_timing(recording.stated_clock(channel) if channel.size > 1 else None),
        **_statistics(channel),
        "first": [float(value) if np.isfinite(value) else None for value in first_values],
        "also_called": [alias for alias in dict.fromkeys(channel.aliases) if alias != channel.name],
        "problem": problem,
    }


def inspect(
    path: Path,
    decimal: str | None,
    plot: Path | None,
    encoding: str | None = None,
    time_unit: str | None = None,
) -> Document:
    """Each channel's name, unit, shape, rate and range, with a picture of them at `plot`."""
    recording = read(path, ReadOptions.from_flags(decimal, encoding, time_unit))
    # A table's headings are all that it says of itself. A logger's file is worth listing without.
    if recording.line_of:
        for channel in recording.channels:
            recording.check_usable(channel)
    channels = [_described(recording, channel) for channel in recording.channels]
    document: Document = {"file": str(path), "channels": channels}
    if plot:
        from crankwise.project.plots import channel_traces

        if plot.suffix.lower() != ".png":
            plot = plot.with_name(f"{plot.name}.png")
        write_files({plot: channel_traces(recording).png()})
        document["plot"] = str(plot)
    return document

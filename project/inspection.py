"""`inspect`: what a recording holds."""

import math
from pathlib import Path

import numpy as np

from crankwise.codegen.files import write_files
from crankwise.project.documents import Document
from crankwise.trainer.readers import Channel, Clock, ReadOptions, Recording, pieces, read
from crankwise.trainer.readers.decoding import did_not_decode, undecoded_message

FIRST_VALUES = 3
MAX_NOTES = 10


def _statistics(channel: Channel) -> Document:
    """The mean and range of the valid samples, and how many are missing."""
    count = 0
    total = 0.0
    lowest = math.inf
    highest = -math.inf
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


def _notes(recording: Recording) -> list[str]:
    """The channels that cannot be used as they are, and the times that are not an even raster."""
    notes = []
    for channel in recording.channels:
        for text in filter(did_not_decode, (channel.name, channel.unit)):
            notes.append(undecoded_message(text))
        if channel.problem:
            notes.append(f"Channel {channel.name!r} {channel.problem}")
        clock = recording.stated_clock(channel) if channel.size > 1 else None
        if clock and clock.gap_at is not None:
            notes.append(f"The time jumps at sample {clock.gap_at + 1}.")
        elif clock and not clock.is_even:
            notes.append(
                f"Uneven time stamps, at {clock.mean_rate_hz:.4g} Hz on average, "
                "are used as they are."
            )
    return list(dict.fromkeys(notes))[:MAX_NOTES]


def _described(recording: Recording, channel: Channel) -> Document:
    first_values = channel.read(0, FIRST_VALUES).ravel(order="F")[:FIRST_VALUES]
    return {
        "name": channel.name,
        "unit": channel.unit,
        "shape": list(channel.file_shape or channel.shape),
        **_timing(recording.stated_clock(channel) if channel.size > 1 else None),
        **_statistics(channel),
        "first": [float(value) if np.isfinite(value) else None for value in first_values],
        "also_called": [alias for alias in dict.fromkeys(channel.aliases) if alias != channel.name],
    }


def inspect(path: Path, options: ReadOptions, plot: Path | None) -> Document:
    """Each channel's name, unit, shape, rate and range, with a picture of them at `plot`."""
    recording = read(path, options)
    # A table's headings are all that it says of itself. A logger's file is worth listing without.
    if recording.line_of:
        for channel in recording.channels:
            recording.check_usable(channel)
    channels = [_described(recording, channel) for channel in recording.channels]
    document: Document = {"file": str(path), "channels": channels, "notes": _notes(recording)}
    if plot:
        from crankwise.project.plots import channel_traces

        if plot.suffix.lower() != ".png":
            plot = plot.with_name(f"{plot.name}.png")
        write_files({plot: channel_traces(recording).png()})
        document["plot"] = str(plot)
    return document

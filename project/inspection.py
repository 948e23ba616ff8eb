"""`inspect`: what a recording holds."""

from pathlib import Path
from typing import Any

import numpy as np

from crankwise.codegen.files import write_files
from crankwise.project.documents import Document
from crankwise.trainer.readers import Channel, read
from crankwise.trainer.readers.recording import with_time_column


def _described(channel: Channel) -> Document:
    finite = channel.values[np.isfinite(channel.values)].astype(np.float64)
    figures: dict[str, Any] = {"mean": np.mean, "min": np.min, "max": np.max}
    return {
        "name": channel.name,
        "unit": channel.unit,
        "shape": list(channel.shape or channel.values.shape),
        "sample_rate_hz": channel.sample_rate_hz,
        **{key: float(figure(finite)) if finite.size else None for key, figure in figures.items()},
        "first": [
            float(v) if np.isfinite(v) else None for v in channel.values.ravel(order="F")[:3]
        ],
        "missing": int(channel.values.size - finite.size),
        "also_called": [alias for alias in channel.aliases if alias != channel.name],
    }


def inspect(path: Path, decimal: str | None, plot: Path | None) -> Document:
    channels = with_time_column(read(path, decimal)).channels
    document: Document = {
        "file": str(path),
        "channels": [_described(channel) for channel in channels],
    }
    if plot:
        from crankwise.project.plots import channel_traces

        if plot.suffix.lower() != ".png":
            plot = plot.with_name(f"{plot.name}.png")
        write_files({plot: channel_traces(channels).png()})
        document["plot"] = str(plot)
    return document

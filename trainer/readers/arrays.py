"""Named arrays as channels, whether they come from a file or from memory."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from crankwise.codegen.errors import InputError
from crankwise.trainer import units
from crankwise.trainer.config.reading import ReadOptions
from crankwise.trainer.readers.channel import Channel, Raster
from crankwise.trainer.readers.decoding import decode
from crankwise.trainer.readers.names import plain, unit_for
from crankwise.trainer.readers.recording import Recording

_RATE = re.compile(r"fs|sr|sampl(e|ing)(rate|freq(uency)?)(hz)?")


def squeezed(shape: tuple[int, ...]) -> tuple[int, ...]:
    """Without the axes of length 1, so that a matrix of one column is a series."""
    return tuple(length for length in shape if length != 1) or (1,)


def seconds_since(origin: Any, moments: np.ndarray) -> np.ndarray:
    """Dates or durations as seconds."""
    return (moments - origin) / np.timedelta64(1, "s")


def array_channel(heading: str, array: np.ndarray, encoding: str) -> Channel:
    """A heading such as `pressure [bar]` gives the unit. Axes of length 1 are dropped."""
    name, unit = units.split_unit(heading)
    array = np.atleast_1d(np.squeeze(array))
    channel = Channel(name, array, unit, aliases=(heading,))
    kind = array.dtype.kind
    if kind in "fiu":
        return channel
    if kind == "b":
        return replace(channel, samples=array.astype(np.uint8))
    if kind in "mM":
        return replace(channel, samples=seconds_since(array.ravel()[:1], array), unit="s")
    no_numbers = np.broadcast_to(np.nan, array.size)
    if kind not in "USOT":
        return replace(channel, samples=no_numbers, problem="holds no real numbers. Convert it.")

    def cells(start: int, stop: int) -> list[Any]:
        entries = array.ravel()[start:stop].tolist()
        return [decode(cell, encoding) if isinstance(cell, bytes) else cell for cell in entries]

    return replace(channel, samples=no_numbers, cells=cells)


def is_rate(name: str) -> bool:
    """Whether a single number of this name, such as `fs`, is a sample rate."""
    last_part = re.split(r"[./]", units.split_suffix(name, units.FREQUENCY)[0])[-1]
    return bool(_RATE.fullmatch(plain(last_part)))


def _within(group: str, outer: str) -> bool:
    return outer in ("", group) or group.startswith((f"{outer}.", f"{outer}/"))


def with_stated_rates(recording: Recording) -> Recording:
    """A single number called `fs` is the rate of its own struct or group, and of those within.

    One in a struct that has no arrays, such as `info.fs`, is the rate of the whole file.
    """
    array_groups = {channel.group for channel in recording.channels if channel.size > 1}
    rasters: dict[str, set[Raster]] = {}
    for channel in recording.channels:
        if channel.size == 1 and is_rate(channel.name) and channel.values[0] > 0:
            unit = unit_for(channel, units.FREQUENCY)
            hz_per_unit = recording.factor(channel, units.FREQUENCY) if unit else 1.0
            scope = channel.group
            while scope and not any(_within(group, scope) for group in array_groups):
                scope = re.sub(r"[./]?[^./]*$", "", scope, count=1)
            raster = Raster(1 / (float(channel.values[0]) * hz_per_unit))
            rasters.setdefault(scope, set()).add(raster)

    def with_rate(channel: Channel) -> Channel:
        scopes = [scope for scope in rasters if _within(channel.group, scope)]
        if channel.axis or channel.size == 1 or not scopes:
            return channel
        nearest = rasters[max(scopes, key=len)]
        # Rates that contradict each other state nothing.
        return replace(channel, axis=next(iter(nearest))) if len(nearest) == 1 else channel

    return replace(recording, channels=[with_rate(channel) for channel in recording.channels])


def read_arrays(path: Path, arrays: Mapping[str, np.ndarray], options: ReadOptions) -> Recording:
    channels = [array_channel(name, array, options.encoding) for name, array in arrays.items()]
    return with_stated_rates(Recording(path, channels, options))


def series_array(series: pl.Series) -> np.ndarray:
    """A column with NaN for its nulls. Whole numbers with no null keep every digit."""
    if series.dtype == pl.Time:
        series = series.cast(pl.Int64).cast(pl.Duration("ns"))
    if series.dtype.is_temporal() or series.dtype.is_float() or series.dtype == pl.Array:
        return series.to_numpy()
    if series.dtype.is_integer() and not series.null_count():
        return series.to_numpy()
    if series.dtype.is_numeric() or series.dtype == pl.Boolean:
        return series.cast(pl.Float64).to_numpy()
    if series.dtype == pl.List:
        return np.array(series.to_list(), dtype=np.float64)
    return series.cast(pl.String).to_numpy()


def _as_array(column: Any) -> np.ndarray:
    if isinstance(column, pl.Series):
        return series_array(column)
    if np.ma.is_masked(column):
        return np.ma.filled(column.astype(np.float64), np.nan)
    array = np.asarray(column)
    if array.dtype.kind == "U":
        return array.astype(object)
    if array.dtype.kind != "O":
        return array
    import pandas as pd

    cells = np.where(pd.isna(array), np.array(None), array)
    kind = pd.api.types.infer_dtype(cells.ravel())
    if kind in ("datetime", "timedelta"):
        stamps = pd.Series(cells)
        return pd.to_timedelta(stamps - stamps[0]).to_numpy()
    if kind in ("integer", "floating", "mixed-integer-float", "decimal", "boolean"):
        return cells.astype(np.float64)
    if cells.size and isinstance(cells.flat[0], np.ndarray | list):
        return np.array(cells.tolist(), dtype=np.float64)
    return np.where(pd.isna(array), np.array(None), array.astype(str))


def _columns(run: Any) -> list[tuple[Any, Any]]:
    if isinstance(run, pl.DataFrame):
        return [(series.name, series) for series in run.get_columns()]
    columns = list(run.items())
    index = getattr(run, "index", None)  # a pandas frame often keeps its time there
    if index is not None and index.nlevels == 1:
        name = index.name or ("time" if index.dtype.kind in "mM" else None)
        if name and name not in run:
            columns.append((name, index))
    return columns


def arrays_of(name: str, run: Any) -> dict[str, np.ndarray]:
    """A dict of arrays, or a pandas or polars frame, as plain arrays by heading."""
    if not (isinstance(run, pl.DataFrame) or hasattr(run, "items")):
        raise InputError(
            f"{name} is a {type(run).__name__}. "
            "Give each run as a dict of arrays or a data frame, by channel name."
        )
    arrays: dict[str, np.ndarray] = {}
    for heading, column in _columns(run):
        if str(heading) in arrays:
            raise InputError(f"{name} has two channels called {heading!r}. Rename one.")
        try:
            arrays[str(heading)] = _as_array(column)
        except (TypeError, ValueError, pl.exceptions.PolarsError):
            raise InputError(
                f"{name}: channel {heading!r} is neither a series nor a matrix. "
                "Give it as an array whose rows have one length."
            ) from None
    if not any(array.size for array in arrays.values()):
        raise InputError(f"{name} holds no numbers. Check that it is the run you meant.")
    return arrays

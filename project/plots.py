"""Plots, drawn without a display. Users' text is never read as a formula."""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from typing import Any

import matplotlib
import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, StrMethodFormatter

from crankwise.codegen.fixed import Floats, Ints
from crankwise.trainer.readers import Channel, Clock, Recording, pieces

# Okabe and Ito's, which colour-blind readers can tell apart.
COLOURS = ["#0072b2", "#e69f00", "#d55e00", "#009e73", "#cc79a7", "#56b4e9", "#555555", "#b8a900"]
BLUE = COLOURS[0]
RED = COLOURS[2]
GREY = "#c4c4c4"
STYLE: Any = {
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": matplotlib.rcsetup.cycler(color=COLOURS),
    "legend.frameon": False,
    "axes.formatter.use_mathtext": False,
}
DOTS_PER_INCH = 130
MAX_CHANNELS = 12
MAX_PARTS = 12
ENVELOPE_POINTS = 2000  # about two for each pixel
CLOSE_UP_SAMPLES = (200, 8000)  # the fewest and the most


class Plot(Figure):
    """A figure that keeps our style wherever it is drawn, and shows in Jupyter without pyplot."""

    def draw(self, renderer: Any) -> None:
        with matplotlib.rc_context(STYLE):
            super().draw(renderer)

    def png(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png", dpi=DOTS_PER_INCH, metadata={"Software": None})
        return buffer.getvalue()

    def _repr_png_(self) -> bytes:
        return self.png()


@contextmanager
def plot(rows: int, columns: int, inches: tuple[float, float]) -> Iterator[Plot]:
    """A figure to draw on, whose `axes` run row by row."""
    with matplotlib.rc_context(STYLE):
        figure = Plot(inches, layout="constrained")
        figure.subplots(rows, columns)
        yield figure
        for axes in figure.axes:
            for axis in (axes.xaxis, axes.yaxis):
                if axis.get_scale() == "log":  # whose usual labels are formulas
                    axis.set_major_formatter(StrMethodFormatter("{x:g}"))
                    axis.set_minor_formatter(NullFormatter())


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def imep_against_ca50(table: pl.DataFrame, limits_deg: Sequence[float], simulated: bool) -> Plot:
    fired = table.drop_nulls(["ca50", "imep_bar"])
    colours = [colour(run) for run in fired["file"].rle_id()]
    title = "Each cycle, coloured by run"
    if simulated:
        title += " (simulated)"
    with plot(1, 1, (7, 4.2)) as figure:
        (axes,) = figure.axes
        axes.scatter(fired["ca50"], fired["imep_bar"], s=6, c=colours, alpha=0.6, linewidth=0)
        for limit in limits_deg:
            axes.axvline(limit, color="black", linewidth=0.8, linestyle="--")
        axes.set(xlabel="CA50, ° after TDC", ylabel="Net IMEP, bar", title=title)
    return figure


def channel_traces(recording: Recording) -> Plot:
    """Each whole channel as its envelope, and its first samples beside that."""
    shown = list(islice(filter(_holds_numbers, recording.channels), MAX_CHANNELS))
    rows = max(len(shown), 1)
    with plot(rows, 2, (11, 0.6 + 1.5 * rows)) as figure:
        for row, channel in enumerate(shown):
            clock = recording.stated_clock(channel) if channel.ndim == 1 else None
            _trace(channel, clock, whole=figure.axes[2 * row], close_up=figure.axes[2 * row + 1])
    return figure


def _series(channel: Channel) -> Iterator[np.ndarray]:
    """The channel piece by piece. A matrix runs along its longer side, as its cycles would."""
    if channel.ndim == 2 and channel.shape[0] >= channel.shape[1]:
        channel = channel.transposed()
    for start, stop in pieces(channel.length, channel.size // max(channel.length, 1)):
        yield channel.read(start, stop).ravel()


def _holds_numbers(channel: Channel) -> bool:
    return any(np.isfinite(values).sum() > 1 for values in _series(channel))


def _trace(channel: Channel, clock: Clock | None, whole: Axes, close_up: Axes) -> None:
    step = 1 + channel.size // ENVELOPE_POINTS
    envelope = []
    first = 0
    for values in _series(channel):
        stop = first + len(values)
        places = clock.times(first, stop) if clock else np.arange(first, stop)
        if first == 0:
            count = np.clip(channel.size // 20, *CLOSE_UP_SAMPLES)
            close_up.plot(places[:count].copy(), values[:count].copy(), linewidth=0.6)
        starts = np.arange(0, len(values), step)
        extremes = [np.fmin.reduceat(values, starts), np.fmax.reduceat(values, starts)]
        envelope.append([np.repeat(places[starts], 2), np.column_stack(extremes).ravel()])
        first = stop
    whole.plot(*np.hstack(envelope), linewidth=0.6)

    title = f"{channel.name} [{channel.unit}]" if channel.unit else channel.name
    whole.set_title(title, loc="left")
    for axes in (whole, close_up):
        axes.set_xlabel("s" if clock else "sample", loc="right", labelpad=0)


@dataclass(frozen=True)
class Trace:
    """One channel of an explained record."""

    counts: Ints
    parts: Ints
    """The part that each sample belongs to, or -1."""


def reasons(title: str, names: Sequence[str], weights: Floats, traces: Sequence[Trace]) -> Plot:
    """The weightiest parts, and under them each trace, shaded by its parts' weights."""
    shown = np.argsort(np.abs(weights))[-MAX_PARTS:]
    colours = np.where(weights > 0, BLUE, RED)
    strengths = np.abs(weights) / max(np.abs(weights).max(), 1e-9)
    rows = 1 + len(traces)
    with plot(rows, 1, (7.5, 3.2 * rows**0.7)) as figure:
        figure.suptitle(title, wrap=True, fontsize=10)
        bars, *below = figure.axes
        labels = np.array(names)[shown]
        bars.barh(range(len(shown)), weights[shown], color=colours[shown], tick_label=labels)
        bars.set(xlabel="weight: for the verdict (blue) or against it (red)")

        for axes, trace in zip(below, traces, strict=True):
            used = np.flatnonzero(trace.parts >= 0)
            axes.plot(used, trace.counts[used], color="black", linewidth=0.6)
            axes.set(xlabel="sample", ylabel="counts")
            for part in np.unique(trace.parts[used]):
                samples = np.flatnonzero(trace.parts == part)
                span = samples[0] - 0.5, samples[-1] + 0.5
                axes.axvspan(*span, color=colours[part], alpha=0.6 * strengths[part], linewidth=0)
    return figure

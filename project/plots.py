"""Pictures, drawn without a display. Users' text is never read as a formula."""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
import polars as pl
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, StrMethodFormatter

from crankwise.trainer.readers import Channel

COLOURS = ["#0072b2", "#e69f00", "#d55e00", "#009e73", "#cc79a7", "#56b4e9", "#555555", "#b8a900"]
STYLE: Any = {
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": matplotlib.rcsetup.cycler(color=COLOURS),
    "legend.frameon": False,
    "axes.formatter.use_mathtext": False,
}
MAX_CHANNELS = 12


class Picture:
    axes: Any
    png = b""


@contextmanager
def picture(
    rows: int = 1, columns: int = 1, size: tuple[float, float] = (5.2, 3.4)
) -> Iterator[Picture]:
    """Gives axes to draw on, and afterwards holds the PNG."""
    with matplotlib.rc_context(STYLE):
        figure, drawn, buffer = Figure(size, layout="constrained"), Picture(), io.BytesIO()
        drawn.axes = figure.subplots(rows, columns, squeeze=False).ravel()
        yield drawn
        for axis in (
            axis
            for axes in drawn.axes
            for axis in (axes.xaxis, axes.yaxis)
            if axis.get_scale() == "log"
        ):
            axis.set(major_formatter=StrMethodFormatter("{x:g}"), minor_formatter=NullFormatter())
        figure.savefig(buffer, format="png", dpi=130, metadata={"Software": None})
        drawn.png = buffer.getvalue()


def imep_against_ca50(table: pl.DataFrame, limits: Sequence[float], simulated: bool) -> bytes:
    fired = table.drop_nulls(["ca50", "imep_bar"])
    runs = fired["file"].rle_id().to_numpy()
    with picture(size=(7, 4.2)) as drawn:
        (axes,) = drawn.axes
        axes.scatter(
            fired["ca50"],
            fired["imep_bar"],
            6,
            np.array(COLOURS)[runs % len(COLOURS)],
            alpha=0.6,
            lw=0,
        )
        for limit in limits:
            axes.axvline(limit, color="black", lw=0.8, ls="--")
        title = "Each cycle, coloured by run" + " (simulated)" * simulated
        axes.set(xlabel="CA50, ° after TDC", ylabel="Net IMEP, bar", title=title)
    return drawn.png


def channel_traces(channels: Sequence[Channel]) -> bytes:
    """Each whole channel as its envelope, and its first samples beside that."""
    shown = [channel for channel in channels if np.isfinite(channel.values).sum() > 1][
        :MAX_CHANNELS
    ]
    with picture(max(len(shown), 1), 2, (11, 0.6 + 1.5 * max(len(shown), 1))) as drawn:
        for channel, whole, start in zip(shown, drawn.axes[::2], drawn.axes[1::2], strict=False):
            values = channel.values.ravel(
                order="F" if channel.values.shape[0] >= channel.values.shape[-1] else "C"
            )
            places = np.arange(len(values)) / (channel.sample_rate_hz or 1)
            edges = np.arange(0, len(values), 1 + len(values) // 2000)
            low, high = (function.reduceat(values, edges) for function in (np.fmin, np.fmax))
            whole.plot(np.repeat(places[edges], 2), np.column_stack([low, high]).ravel(), lw=0.6)
            first = min(len(values), max(200, min(len(values) // 20, 8000)))
            start.plot(places[:first], values[:first], lw=0.6)
            whole.set_title(channel.name + f" [{channel.unit}]" * bool(channel.unit), loc="left")
            for axes in (whole, start):
                axes.set_xlabel(
                    "s" if channel.sample_rate_hz else "sample", loc="right", labelpad=0
                )
    return drawn.png


def reasons(
    title: str, names: Sequence[str], weights: np.ndarray, signal: tuple[Any, Any] | None
) -> bytes:
    """The weightiest parts; and with the samples and the part of each, the signal shaded by weight."""
    shown, colours = (
        np.argsort(np.abs(weights))[-MAX_CHANNELS:],
        np.where(weights > 0, COLOURS[0], COLOURS[2]),
    )
    traces = list(zip(signal[0].T, signal[1].T, strict=True)) if signal else []
    with picture(1 + len(traces), 1, (7.5, 3.2 * (1 + len(traces)) ** 0.7)) as drawn:
        drawn.axes[0].barh(
            range(len(shown)),
            weights[shown],
            color=colours[shown],
            tick_label=np.array(names)[shown],
        )
        drawn.axes[0].set(xlabel="weight: for the verdict (blue) or against it (red)")
        drawn.axes[0].figure.suptitle(title, wrap=True, fontsize=10)
        for axes, (counts, parts) in zip(drawn.axes[1:], traces, strict=True):
            axes.plot(np.flatnonzero(parts >= 0), counts[parts >= 0], "k", lw=0.6)
            axes.set(xlabel="sample", ylabel="counts")
            for part in np.unique(parts[parts >= 0]):
                first, last = np.flatnonzero(parts == part)[[0, -1]]
                strength = abs(weights[part]) / max(np.abs(weights).max(), 1e-9)
                axes.axvspan(
                    first - 0.5, last + 0.5, color=colours[part], alpha=0.6 * strength, lw=0
                )
    return drawn.png

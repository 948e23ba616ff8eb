"""The report's pictures, each as a PNG."""

import numpy as np
from scipy.signal import find_peaks
from sklearn.metrics import auc, roc_curve

from crankwise.project.plots import COLOURS, picture
from crankwise.trainer.insight import Insight
from crankwise.trainer.learning.tuning import Search
from crankwise.trainer.training import Trained

WIDE, SQUARE = (9.6, 3.2), (4.7, 4.2)


def _colour(classes: list[str], name: str) -> str:
    return COLOURS[classes.index(name) % len(COLOURS)]


def pressures(found: Insight, classes: list[str]) -> bytes:
    with picture(1, 2, WIDE) as drawn:
        for name, (angles, *curves) in found.pressures.items():
            for axes, curve in zip(drawn.axes, curves, strict=True):
                axes.plot(angles, curve, color=_colour(classes, name), lw=1.2)
        for axes, label in zip(drawn.axes, ("Pressure, bar", "Heat release, J/°"), strict=True):
            axes.set(xlabel="Degrees after TDC", ylabel=label)
        drawn.axes[1].legend(drawn.axes[1].lines, list(found.pressures))
    return drawn.png


def spectra(found: Insight, trained: Trained) -> bytes:
    data, (first, last) = trained.study.data, trained.config.features.peak_bins
    rate, lines = data.signal.sample_rate_hz, []
    step = rate / data.signal.samples if rate else 1
    with picture(size=WIDE) as drawn:
        (axes,) = drawn.axes
        for name, spectrum in found.spectra.items():
            shown = spectrum[: None if rate else int(1.25 * last)]
            colour, peaks = _colour(data.classes, name), find_peaks(shown)[0]
            lines += axes.semilogy(
                step * np.arange(1, len(shown)), np.maximum(shown[1:], 1e-3), color=colour, lw=0.8
            )
            peaks = peaks if rate else peaks[(peaks >= first) & (peaks <= last)]
            peaks = peaks[np.argsort(shown[peaks])[-3:]]
            axes.plot(step * peaks, shown[peaks], "v", color=colour, ms=5, mec="white", mew=0.4)
        axes.set(xlabel="Hz" if rate else "DFT bin of one record", ylabel="Mean magnitude, counts")
        axes.legend(lines, list(found.spectra), ncols=1 + len(lines) // 5)
    return drawn.png


def estimates(trained: Trained) -> bytes:
    data = trained.study.data
    labelled = data.labelled.table["ca50"].cast(float).to_numpy()
    with picture(size=SQUARE) as drawn:
        (axes,) = drawn.axes
        for rows, colour, name in (
            (data.train, "#c4c4c4", "training"),
            (data.test, COLOURS[0], "test"),
        ):
            axes.scatter(labelled[rows], trained.ca50[rows], 7, colour, lw=0, label=name)
        for limit in trained.config.labels.ca50_limits_deg:
            axes.axvline(limit, color="black", lw=0.5, ls="--")
            axes.axhline(limit, color="black", lw=0.5, ls="--")
        axes.axline((np.nanmean(labelled),) * 2, slope=1, color="black", lw=0.5)
        axes.set(xlabel="Labelled CA50, °", ylabel="Estimated CA50, °")
        axes.legend(markerscale=2)
    return drawn.png


def roc(found: Insight, trained: Trained) -> bytes:
    assert found.evidence is not None
    data, names = trained.study.data, []
    with picture(size=SQUARE) as drawn:
        (axes,) = drawn.axes
        for index, name in enumerate(data.classes):
            if len(set(own := data.truth[data.test] == index)) == 2:
                false, true, _ = roc_curve(own, found.evidence[:, index])
                axes.plot(false, true, color=_colour(data.classes, name), lw=1.4)
                names.append(f"{name}, area {auc(false, true):.3f}")
        axes.legend(axes.lines, names, loc="lower right")
        axes.set(
            xlabel="Share of the other cycles that is flagged",
            ylabel="Share of the class that is found",
        )
    return drawn.png


def search_history(search: Search, objective: str) -> bytes:
    merits = np.array([trial["merit"] for trial in search.trials])
    with picture(1, 2, WIDE) as drawn:
        history, importance = drawn.axes
        history.plot(np.arange(len(merits)) + 1, np.abs(merits), "o", ms=3)
        history.step(
            np.arange(len(merits)) + 1,
            np.abs(np.maximum.accumulate(merits)),
            where="post",
            color=COLOURS[2],
        )
        history.set(xlabel="Trial", ylabel=objective.replace("_", " "))
        importance.barh(list(search.importance)[::-1], list(search.importance.values())[::-1], 0.5)
        importance.set(xlabel="Importance (share of variance)")
    return drawn.png


def search_slices(search: Search, objective: str) -> bytes:
    keys, merits = (
        list(search.trials[0]["parameters"]),
        np.abs([trial["merit"] for trial in search.trials]),
    )
    with picture(1, len(keys), WIDE) as drawn:
        for axes, key in zip(drawn.axes, keys, strict=True):
            values = [trial["parameters"][key] for trial in search.trials]
            numeric = all(isinstance(value, int | float) for value in values)
            axes.scatter(
                values if numeric else list(map(str, values)),
                merits,
                12,
                np.arange(len(merits)),
                cmap="viridis_r",
            )
            if numeric and 0 < 10 * min(values) < max(values):
                axes.set_xscale("log")
            axes.tick_params("x", rotation=0 if numeric else 40)
            axes.set(xlabel=key, ylabel=objective.replace("_", " ") * (key == keys[0]))
    return drawn.png

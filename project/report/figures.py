"""The plots of a build, which its report shows."""

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.signal import find_peaks
from sklearn.metrics import auc, roc_curve

from crankwise.codegen.program import Program
from crankwise.codegen.stages.samples import Adc
from crankwise.project.estimate_plots import estimate_panels
from crankwise.project.plots import BLUE, GREY, RED, Plot, colour, plot
from crankwise.trainer.features.spectral import Spectral
from crankwise.trainer.insight import Insight
from crankwise.trainer.learning.tuning import Search
from crankwise.trainer.trained import Trained

WIDE = (9.6, 3.2)  # inches
SQUARE = (4.7, 4.2)
ENVELOPE_POINTS = 360  # about one for each 2°
MARKED_PEAKS = 3  # as many as the spectral features take


def report_figures(trained: Trained, details: Insight) -> dict[str, Plot]:
    """By name. Each estimate's panel has the name of its column."""
    data = trained.study.data
    figures = {}
    if details.pressures:
        figures["pressure"] = pressures(details, data.classes)
    if details.records and trained.study.plans.labelling.has_crank_angle:
        figures["vibration"] = vibration(details, trained.program, data.classes)
    if details.spectra:
        figures["spectrum"] = spectra(details, trained)
    labels = data.labelled.table
    figures |= estimate_panels(trained.program, labels, trained.answers, data.test, data.train)
    if details.evidence is not None:
        figures["roc"] = roc(details, trained)
    if trained.search:
        objective = trained.search.objective.replace("_", " ")
        figures["search_history"] = search_history(trained.search, objective)
        figures["search_slices"] = search_slices(trained.search, objective)
    return figures


def _class_colour(classes: list[str], name: str) -> str:
    return colour(classes.index(name)) if name in classes else BLUE


def vibration(details: Insight, program: Program, classes: list[str]) -> Plot:
    """Each class's RMS over the whole cycle, and one of its records in the model's window."""
    signal = program.signal
    assert signal
    angles = (np.arange(signal.samples) - signal.samples // 2) * signal.cycle_deg / signal.samples
    adc = next(stage for stage in program.front if isinstance(stage, Adc))
    window = slice(adc.start, adc.stop)
    with plot(1, 2, WIDE) as figure:
        whole, close_up = figure.axes
        whole.axvspan(angles[window][0], angles[window][-1], color=GREY, alpha=0.35, linewidth=0)
        for name, counts in details.records.items():
            centred = counts - counts.mean(axis=1, keepdims=True)
            power = uniform_filter1d(
                (centred**2).mean(axis=0), 1 + signal.samples // ENVELOPE_POINTS
            )
            whole.plot(angles, np.sqrt(power.clip(0)), color=_class_colour(classes, name), lw=0.9)
            by_loudness = np.argsort(centred[:, window].std(axis=1))
            typical = centred[by_loudness[len(by_loudness) // 2], window]
            close_up.plot(angles[window], typical, color=_class_colour(classes, name), lw=0.7)
        whole.set(xlabel="Degrees after TDC", ylabel="RMS, counts")
        close_up.set(xlabel="Degrees after TDC", ylabel="A cycle of median loudness, counts")
        whole.legend(whole.lines, list(details.records))
    return figure


def pressures(details: Insight, classes: list[str]) -> Plot:
    with plot(1, 2, WIDE) as figure:
        pressure, heat = figure.axes
        for name, (angles, bar, joules_per_deg) in details.pressures.items():
            class_colour = _class_colour(classes, name)
            pressure.plot(angles, bar, color=class_colour, linewidth=1.2)
            heat.plot(angles, joules_per_deg, color=class_colour, linewidth=1.2)
        pressure.set(xlabel="Degrees after TDC", ylabel="Pressure, bar")
        heat.set(xlabel="Degrees after TDC", ylabel="Heat release, J/°")
        heat.legend(heat.lines, list(details.pressures))
    return figure


def spectra(details: Insight, trained: Trained) -> Plot:
    data = trained.study.data
    first_bin, last_bin = trained.task.features.settings.get("peak_bins", Spectral().peak_bins)
    rate_hz = data.signal.sample_rate_hz
    bin_width = rate_hz / data.signal.samples if rate_hz else 1
    lines = []
    with plot(1, 1, WIDE) as figure:
        (axes,) = figure.axes
        for name, spectrum in details.spectra.items():
            shown = spectrum if rate_hz else spectrum[: int(1.25 * last_bin)]
            class_colour = _class_colour(data.classes, name)
            frequencies = bin_width * np.arange(len(shown))
            magnitudes = np.maximum(shown, 1e-3)
            lines += axes.semilogy(frequencies[1:], magnitudes[1:], color=class_colour, lw=0.8)

            peaks, _ = find_peaks(shown)
            if not rate_hz:
                peaks = peaks[(peaks >= first_bin) & (peaks <= last_bin)]
            peaks = peaks[np.argsort(shown[peaks])[-MARKED_PEAKS:]]
            axes.scatter(frequencies[peaks], shown[peaks], s=25, c=class_colour, marker="v")
        axes.set_xlabel("Hz" if rate_hz else "DFT bin of one record")
        axes.set_ylabel("Mean magnitude, counts")
        axes.legend(lines, list(details.spectra), ncols=1 + len(lines) // 5)
    return figure


def roc(details: Insight, trained: Trained) -> Plot:
    assert details.evidence is not None
    data = trained.study.data
    names = []
    with plot(1, 1, SQUARE) as figure:
        (axes,) = figure.axes
        for index, name in enumerate(data.classes):
            is_member = data.cycles.classes[data.test] == index
            if is_member.all() or not is_member.any():
                continue
            false_alarms, hits, _ = roc_curve(is_member, details.evidence[:, index])
            axes.plot(false_alarms, hits, color=colour(index), linewidth=1.4)
            names.append(f"{name}, area {auc(false_alarms, hits):.3f}")
        axes.legend(axes.lines, names, loc="lower right")
        axes.set_xlabel("Share of the other cycles that is flagged")
        axes.set_ylabel("Share of the class that is found")
    return figure


def search_history(search: Search, objective: str) -> Plot:
    # A merit is a score, or an error or cost with a minus sign.
    merits = np.array([trial.merit for trial in search.trials])
    best_so_far = np.maximum.accumulate(merits)
    trials = np.arange(len(merits)) + 1
    with plot(1, 2, WIDE) as figure:
        history, importance = figure.axes
        history.plot(trials, np.abs(merits), "o", markersize=3)
        history.step(trials, np.abs(best_so_far), where="post", color=RED)
        history.set(xlabel="Trial", ylabel=objective)
        importance.barh(list(search.importance), list(search.importance.values()), height=0.5)
        importance.invert_yaxis()
        importance.set(xlabel="Importance (share of variance)")
    return figure


def search_slices(search: Search, objective: str) -> Plot:
    parameters = list(search.trials[0].parameters)
    scores = np.abs([trial.merit for trial in search.trials])
    with plot(1, len(parameters), WIDE) as figure:
        for axes, parameter in zip(figure.axes, parameters, strict=True):
            values = [trial.parameters[parameter] for trial in search.trials]
            if not all(isinstance(value, int | float) for value in values):
                values = [str(value) for value in values]
                axes.tick_params("x", rotation=40)
            elif 0 < 10 * min(values) < max(values):
                axes.set_xscale("log")
            axes.scatter(values, scores, s=12, c=np.arange(len(scores)), cmap="viridis_r")
            axes.set_xlabel(parameter)
        figure.axes[0].set_ylabel(objective)
    return figure

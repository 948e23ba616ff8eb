"""A panel for each estimate: against its label, its error by speed and load, and its coverage."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from scipy.special import erf

from crankwise.codegen.fixed import Floats
from crankwise.codegen.program import Program
from crankwise.project.estimates import estimates_of
from crankwise.project.plots import BLUE, GREY, RED, Plot, plot
from crankwise.project.results.scores import Estimated
from crankwise.trainer.learning.scores import deviation_of
from crankwise.trainer.targets import quantity_target

CONDITIONS = {"rpm": "Speed, rpm", "imep_bar": "Load: net IMEP, bar"}
BANDS = 6  # of speed or load, with about equally many cycles in each
MOST_DEVIATIONS = 4
PANEL_INCHES = (4.8, 3.3)


@dataclass(frozen=True)
class Outcome:
    """One estimate on every cycle, in its own unit, with NaN where there is no value."""

    estimate: Estimated
    labelled: Floats
    estimated: Floats
    deviations: Floats | None

    @property
    def errors(self) -> Floats:
        return self.estimated - self.labelled


def estimate_panels(
    program: Program,
    labels: pl.DataFrame,
    answers: Mapping[str, Floats],
    is_tested: np.ndarray,
    is_trained_on: np.ndarray | None = None,
) -> dict[str, Plot]:
    """By the estimates' names. Every array has an entry for each row of `labels`."""
    panels = {}
    for estimate in estimates_of(program):
        outcome = Outcome(
            estimate,
            labelled=quantity_target(estimate.name, labels).values(labels),
            estimated=answers[estimate.name],
            deviations=answers.get(deviation_of(estimate.name)),
        )
        has_error = is_tested & np.isfinite(outcome.errors)
        if has_error.any():
            limits = _class_limits(program, estimate.name)
            panels[estimate.name] = _panel(outcome, labels, has_error, is_trained_on, limits)
    return panels


def _column(labels: pl.DataFrame, name: str) -> Floats:
    return labels[name].cast(pl.Float64).to_numpy()


def _class_limits(program: Program, name: str) -> list[float]:
    value = next(estimate.value for estimate in program.estimates if estimate.name == name)
    return [
        limit
        for parameter in program.parameters
        if parameter.name.startswith(f"{value.bus_name}_limit")
        for limit in parameter.meaning.physical(np.array(parameter.values))
    ]


def _panel(
    outcome: Outcome,
    labels: pl.DataFrame,
    tested: np.ndarray,
    trained_on: np.ndarray | None,
    limits: Sequence[float],
) -> Plot:
    conditions = {
        title: _column(labels, name)
        for name, title in CONDITIONS.items()
        if np.isfinite(_column(labels, name)[tested]).any()
    }
    count = 1 + (outcome.deviations is not None) + len(conditions)
    rows, columns = (2, 2) if count == 4 else (1, count)
    with plot(rows, columns, (PANEL_INCHES[0] * 2, PANEL_INCHES[1] * rows)) as figure:
        remaining = iter(figure.axes)
        _against_label(next(remaining), outcome, tested, trained_on, limits)
        if outcome.deviations is not None:
            _coverage(next(remaining), outcome.errors[tested], outcome.deviations[tested])
        for title, values in conditions.items():
            axes = next(remaining)
            is_shown = tested & np.isfinite(values)
            _errors_against(axes, values[is_shown], outcome.errors[is_shown])
            axes.set(xlabel=title, ylabel=outcome.estimate.heading("Error in"))
    return figure


def _against_label(
    axes: Axes,
    outcome: Outcome,
    tested: np.ndarray,
    trained_on: np.ndarray | None,
    limits: Sequence[float],
) -> None:
    for rows, shade, name in ((trained_on, GREY, "training"), (tested, BLUE, "test")):
        if rows is not None:
            axes.scatter(
                outcome.labelled[rows], outcome.estimated[rows], 7, shade, lw=0, label=name
            )
    for limit in limits:
        axes.axvline(limit, color="black", linewidth=0.5, linestyle="--")
        axes.axhline(limit, color="black", linewidth=0.5, linestyle="--")
    centre = float(outcome.labelled[tested].mean())
    axes.axline((centre, centre), slope=1, color="black", linewidth=0.5)
    axes.set_xlabel(outcome.estimate.heading("Labelled"))
    axes.set_ylabel(outcome.estimate.heading("Estimated"))
    axes.legend(markerscale=2)


def _coverage(axes: Axes, errors: Floats, deviations: Floats) -> None:
    multiples = np.linspace(0, MOST_DEVIATIONS, 81)
    covered = [np.mean(np.abs(errors) <= multiple * deviations) for multiple in multiples]
    normal = erf(multiples / np.sqrt(2))
    axes.plot(multiples, 100 * normal, color=GREY, label="a normal distribution")
    axes.plot(multiples, 100 * np.array(covered), color=BLUE, label="test")
    axes.axvline(2, color="black", linewidth=0.5, linestyle="--")
    axes.set(xlabel="Stated standard deviations", ylabel="Errors within them, %")
    axes.legend(loc="lower right")


def _errors_against(axes: Axes, condition: Floats, errors: Floats) -> None:
    # Cycles of one value stay together, so that no band lies between two steady runs.
    edges = np.quantile(condition, np.arange(1, BANDS) / BANDS)
    band_of = np.searchsorted(edges, condition)
    bands = [band_of == band for band in np.unique(band_of)]
    centres = [condition[band].mean() for band in bands]
    rms = [np.sqrt(np.mean(errors[band] ** 2)) for band in bands]
    axes.axhline(0, color="black", linewidth=0.5)
    axes.scatter(condition, errors, 7, BLUE, linewidth=0, alpha=0.6)
    axes.plot(centres, rms, color=RED, marker="o", markersize=3, label="RMS")
    axes.legend()

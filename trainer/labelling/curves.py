"""Curves against crank angle: each cycle's own, and their means over a run."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import polars as pl

from crankwise.codegen.fixed import Floats, Ints
from crankwise.trainer.cutting import Run
from crankwise.trainer.labelling.geometry import Geometry

# Mean curves are fine where the burn is, and coarse elsewhere.
FINE_WITHIN_DEG = 90.0
FINE_STEP_DEG = 0.5
COARSE_STEP_DEG = 2.0
SIGNIFICANT_DIGITS = 5

# Each curve that comes from the pressure, and the heading of its standard deviation.
SD_HEADINGS = {
    "pressure_bar": "pressure_sd_bar",
    "heat_j": "heat_sd_j",
    "heat_rate_j_deg": "heat_rate_sd_j_deg",
}


@dataclass(frozen=True)
class CycleCurves:
    """Every cycle of one run. The rows are those that `labels.csv` has for it, in that order.

    Curves are shaped (row, sample), and are None where the config gives no way to them. Those from
    the pressure are NaN in an excluded row.
    """

    file: str
    cycles: Ints
    cylinders: Ints
    excluded: list[str | None]
    """Why a row must not be used."""
    angle_deg: Floats
    """Of each sample, after firing TDC."""
    volume_cm3: Floats | None = None
    """At each sample."""
    pressure_bar: Floats | None = None
    """Pegged, and not filtered."""
    heat_j: Floats | None = None
    """Cumulative apparent heat, from 0 during compression. NaN beyond 180° from TDC."""
    signal: Floats | None = None
    """The vibration in its own unit, shaped (row, sample, channel)."""

    @property
    def heat_rate_j_deg(self) -> Floats | None:
        """The apparent heat release rate."""
        if self.heat_j is None:
            return None
        return np.gradient(self.heat_j, self.angle_deg[1] - self.angle_deg[0], axis=1)


def cycle_curves(
    run: Run,
    excluded: list[str | None],
    geometry: Geometry | None = None,
    pressure_bar: Floats | None = None,
    heat_j: Floats | None = None,
) -> CycleCurves:
    return CycleCurves(
        file=run.source.name,
        cycles=run.cycles,
        cylinders=run.cylinders,
        excluded=excluded,
        angle_deg=run.angles,
        volume_cm3=None if geometry is None else geometry.volume_cm3(run.angles),
        pressure_bar=pressure_bar,
        heat_j=heat_j,
        signal=run.signal,
    )


class RunningMean:
    """The mean and the scatter of curves that come a few at a time."""

    def __init__(self) -> None:
        self.count = 0
        self._sum: Floats = np.zeros(())
        self._sum_of_squares: Floats = np.zeros(())

    def add(self, curves: Floats) -> None:
        """`curves` is shaped (cycle, sample)."""
        self.count += len(curves)
        self._sum = self._sum + curves.sum(axis=0)
        self._sum_of_squares = self._sum_of_squares + (curves**2).sum(axis=0)

    @property
    def mean(self) -> Floats:
        return self._sum / self.count

    @property
    def mean_square(self) -> Floats:
        return self._sum_of_squares / self.count

    @property
    def sd(self) -> Floats:
        return np.sqrt(np.maximum(self.mean_square - self.mean**2, 0))


class MeanCurves:
    """Gathers one run's mean curves, piece by piece, from the cycles that are not excluded."""

    def __init__(self, geometry: Geometry | None) -> None:
        self._geometry = geometry
        self._angles: Floats = np.zeros(0)
        # By cylinder, and then by the curve's name.
        self._from_pressure: dict[int, dict[str, RunningMean]] = defaultdict(dict)
        self._signals: dict[int, dict[str, RunningMean]] = defaultdict(dict)

    def add(self, piece: CycleCurves) -> None:
        self._angles = piece.angle_deg
        is_usable = np.array([reason is None for reason in piece.excluded])
        for cylinder in np.unique(piece.cylinders[is_usable]).tolist():
            rows = is_usable & (piece.cylinders == cylinder)
            for name in SD_HEADINGS:
                curves = getattr(piece, name)
                if curves is not None:
                    self._from_pressure[cylinder].setdefault(name, RunningMean()).add(curves[rows])
            if piece.signal is not None:
                self._add_signals(cylinder, piece.signal[rows])

    def _add_signals(self, cylinder: int, signal: Floats) -> None:
        signal = signal[np.isfinite(signal).all(axis=(1, 2))]
        if not len(signal):
            return
        centred = signal - signal.mean(axis=1, keepdims=True)
        for channel in range(signal.shape[2]):
            name = signal_heading(channel)
            self._signals[cylinder].setdefault(name, RunningMean()).add(centred[:, :, channel])

    def table(self, file: str) -> pl.DataFrame:
        """The run's rows of `curves.csv`. It has no columns where there are no curves."""
        cylinders = sorted(self._from_pressure.keys() | self._signals.keys())
        if not cylinders:
            return pl.DataFrame()
        table = pl.concat(map(self._cylinder_table, cylinders), how="diagonal")
        curves = pl.exclude("cylinder").fill_nan(None).round_sig_figs(SIGNIFICANT_DIGITS)
        return table.select(pl.lit(file).alias("file"), "cylinder", curves)

    def _cylinder_table(self, cylinder: int) -> pl.DataFrame:
        angles = self._angles
        grid = _mean_curve_angles(angles)
        columns = {"cylinder": np.full(len(grid), cylinder), "angle_deg": grid}
        if self._geometry:
            columns["volume_cm3"] = self._geometry.volume_cm3(grid)
        for name, curve in self._from_pressure[cylinder].items():
            columns[name] = np.interp(grid, angles, curve.mean)
            columns[SD_HEADINGS[name]] = np.interp(grid, angles, curve.sd)
        # The vibration swings faster than the grid, so picking single samples would alias it.
        for name, curve in self._signals[cylinder].items():
            columns[f"{name}_mean"] = bin_means(curve.mean, angles, grid)
            mean_square = bin_means(curve.mean_square, angles, grid)
            columns[f"{name}_rms"] = np.sqrt(np.maximum(mean_square, 0))
        return pl.DataFrame(columns)


def signal_heading(channel: int) -> str:
    """How the columns of a signal channel start in `curves.csv`. Channels count from 0."""
    return "vibration" if channel == 0 else f"vibration_{channel + 1}"


def _mean_curve_angles(angles: Floats) -> Floats:
    half_cycle = round(len(angles) * (angles[1] - angles[0]) / 2)
    coarse = np.arange(-half_cycle, half_cycle, COARSE_STEP_DEG)
    fine = np.arange(-FINE_WITHIN_DEG, FINE_WITHIN_DEG, FINE_STEP_DEG)
    return np.union1d(coarse, fine)


def bin_means(values: Floats, angles: Floats, centres: Floats) -> Floats:
    """The mean of one curve around each centre, as far as halfway to its neighbours."""
    step_deg = angles[1] - angles[0]
    sample_edges = np.append(angles - step_deg / 2, angles[-1] + step_deg / 2)
    integral = np.append(0, np.cumsum(values)) * step_deg

    halfway = (centres[:-1] + centres[1:]) / 2
    first_edge = 2 * centres[0] - halfway[0]
    last_edge = 2 * centres[-1] - halfway[-1]
    edges = np.clip([first_edge, *halfway, last_edge], sample_edges[0], sample_edges[-1])
    return np.diff(np.interp(edges, sample_edges, integral)) / np.maximum(np.diff(edges), 1e-9)

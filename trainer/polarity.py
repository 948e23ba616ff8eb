"""Finds training runs whose sensor was wired the other way round than in the rest."""

from dataclasses import dataclass

import numpy as np

from crankwise.codegen.fixed import Floats, Ints
from crankwise.trainer.augmentation.response import FITTED_DEG, Response, at_fitted_angles
from crankwise.trainer.cutting import Run

REVERSED = "the sensor's wires seem to be reversed"
CYCLES_A_RUN = 6
FEWEST_RUNS = 5
CLEAR_CORRELATION = 0.4  # between a run's vibration and what its pressure should have caused
TYPICAL_COUNTS = 30  # the level at which the response is fitted


@dataclass(frozen=True)
class Excerpt:
    """A few cycles of one cylinder in one run."""

    rows: Ints
    """Their places in the table of labels."""
    pressure: np.ndarray
    waves: Floats
    rpm: Floats


def excerpt_of(run: Run, pressure: np.ndarray | None, first_row: int) -> Excerpt | None:
    """None unless the run has pressure, vibration and a speed."""
    if pressure is None or run.pressure_bar is None or run.signal is None or run.rpm is None:
        return None
    is_measured = np.isfinite(run.pressure_bar[:, 0])
    if not (is_measured.any() and run.signal.shape[2]):
        return None
    rows = np.flatnonzero(run.cylinders == run.cylinders[is_measured].min())
    rows = rows[:: 1 + (len(rows) - 1) // CYCLES_A_RUN]
    waves = at_fitted_angles(run.signal[rows], run.angles)
    return Excerpt(first_row + rows, pressure[rows], waves, run.rpm[rows])


def reversed_runs(excerpts: list[Excerpt], runs: Ints, is_sound: np.ndarray) -> Ints:
    """The runs whose vibration mirrors what the block's response makes of their pressure.

    `runs` and `is_sound` have an entry for each row of the table. Only sound rows are used.
    """
    if not excerpts:
        return np.zeros(0, dtype=np.int64)
    rows = np.concatenate([excerpt.rows for excerpt in excerpts])
    waves = np.concatenate([excerpt.waves for excerpt in excerpts])
    rpm = np.concatenate([excerpt.rpm for excerpt in excerpts])
    is_used = is_sound[rows] & (rpm > 0)
    run_numbers, places = np.unique(runs[rows[is_used]], return_inverse=True)
    if len(run_numbers) < FEWEST_RUNS:
        return np.zeros(0, dtype=np.int64)

    pressure = np.concatenate([excerpt.pressure for excerpt in excerpts])[is_used]
    speeds = rpm[is_used] / rpm[is_used].max()
    waves = waves[is_used] - waves[is_used].mean(axis=1, keepdims=True)
    waves *= TYPICAL_COUNTS / np.maximum(np.median(waves.std(axis=1), axis=0), 1e-300)
    expected = Response.fitted(pressure, speeds, waves).to(pressure, speeds, FITTED_DEG)
    expected -= expected.mean(axis=1, keepdims=True)

    def summed_by_run(products: Floats) -> Floats:
        sums = np.zeros((len(run_numbers), products.shape[2]))
        np.add.at(sums, places, products.sum(axis=1))
        return sums

    norms = np.sqrt(summed_by_run(waves**2) * summed_by_run(expected**2))
    correlations = summed_by_run(waves * expected) / np.maximum(norms, 1e-300)
    # Where the block hardly passes the burn, a channel cannot tell.
    can_tell = np.median(correlations, axis=0) > CLEAR_CORRELATION
    return run_numbers[((correlations < -CLEAR_CORRELATION) & can_tell).any(axis=1)]

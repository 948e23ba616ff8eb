"""Made-up training cycles, so that an estimate of CA50 holds beyond the few late runs that a campaign has.

A block answers cylinder pressure linearly, with resonances that are fixed in hertz. That answer is fitted to the
training cycles. A made-up cycle is a real one in which the answer to its own pressure is exchanged for the answer to
another burn. Valves, piston slap, other cylinders and noise stay where they were, and as loud.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import fft
from scipy.ndimage import gaussian_filter1d

from crankwise.codegen.fixed import Floats, Ints, nearest
from crankwise.codegen.ir.graph import RPM, SAMPLES
from crankwise.codegen.program import Signal
from crankwise.trainer.config import Config
from crankwise.trainer.cutting import Run
from crankwise.trainer.labelling.combustion import pegged_pressure
from crankwise.trainer.labelling.plan import pressure_plan
from crankwise.trainer.learning.examples import Examples
from crankwise.trainer.learning.fitting import UNBURNT_MARGIN_DEG

STEP_DEG = 0.25
ANGLES = np.arange(-85, 100, STEP_DEG)
BEFORE_BURN = ANGLES < -50
LAGS, FITTED_DEG = (
    np.arange(-3, 77) * 1.7,
    np.arange(-10, 60, 0.9),
)  # lags are degrees at the highest speed
PADDED, FITTED_CYCLES = 1280, 1000
PER_REAL, FEWEST, MOST = 5, 2500, 12_000
EVEN_SHARE, NUDGE_DEG, SHIFT_DEG = 0.1, 2.0, 5.0
DURATION, HEAT, GAIN, TUNING = 0.1, 0.1, 0.06, 0.015  # standard deviations of their logs
SLOWING_A_DEG, SLOWING_WITH_SPEED = 0.025, 0.2
MISFIRE_SHARE, STAND_IN_SHARE = 0.15, 0.01
QUIETEST_OF, NO_CLASS, AT_ONCE = 4, -1, 256


def _at(rows: np.ndarray, angles: Floats) -> np.ndarray:
    """Rows that follow `ANGLES`, at other angles: the same for all rows, or each row's own."""
    places = np.clip((angles - ANGLES[0]) / STEP_DEG, 0, len(ANGLES) - 1.001).astype(np.float32)
    below = np.atleast_2d(places.astype(np.int64))
    low, high = (np.take_along_axis(rows, below + side, axis=1) for side in (0, 1))
    return low + (high - low) * (places - below).astype(np.float32)


def _batches(count: int) -> list[Ints]:
    return np.array_split(np.arange(count), 1 + count // AT_ONCE)


def pressure_curves(config: Config, run: Run) -> np.ndarray:
    """Each row's pegged pressure at `ANGLES`."""
    assert run.pressure_bar is not None
    pegged = pegged_pressure(pressure_plan(config), np.nan_to_num(run.pressure_bar), run.angles)
    step, near = run.angles[1] - run.angles[0], np.abs(run.angles) < ANGLES[-1] + 5
    smooth = gaussian_filter1d(pegged[:, near], STEP_DEG / step, mode="nearest")
    return np.array([np.interp(ANGLES, run.angles[near], row) for row in smooth], dtype=np.float32)


@dataclass(frozen=True)
class Response:
    """A filter in time, from the rate of pressure to each channel. Speeds are shares of the highest."""

    taps: Floats

    @classmethod
    def fitted(cls, pressure: np.ndarray, speeds: Floats, waves: Floats) -> "Response":
        """`waves` are shaped (row, angle of `FITTED_DEG`, channel)."""
        rate = np.gradient(pressure, axis=1) * speeds[:, None]
        lagged = np.stack([_at(rate, FITTED_DEG - lag * speeds[:, None]) for lag in LAGS], axis=2)
        # Faint cycles count as much as loud ones, and an offset counts for nothing.
        weights = 1 / (waves.std(axis=1).mean(axis=1) + 1)[:, None, None]
        X, y = (
            ((own - own.mean(1, keepdims=True)) * weights).reshape(-1, own.shape[2])
            for own in (lagged, waves)
        )
        gram = X.T @ X
        return cls(
            np.linalg.solve(
                gram + (1e-5 * gram.diagonal().mean() + 1e-12) * np.eye(len(LAGS)), X.T @ y
            )
        )

    def to(self, pressure: np.ndarray, speeds: Floats, angles: Floats) -> np.ndarray:
        """Shaped (row, angle, channel)."""
        table = np.linspace(0, 0.5 / (LAGS[1] - LAGS[0]), 800)
        gains = np.exp(-2j * np.pi * table[:, None] * LAGS) @ self.taps
        wanted = fft.rfftfreq(PADDED, STEP_DEG) * speeds[:, None]
        spectrum = fft.rfft(
            np.gradient(pressure, axis=1) * speeds[:, None].astype(np.float32), PADDED
        )
        channels = (
            fft.irfft(spectrum * np.interp(wanted, table, own, right=0).astype("c8"))
            for own in gains.T
        )
        return np.stack([_at(own, angles) for own in channels], axis=2)


def _burns(
    ca50: Floats, limits: Floats, count: int, rng: np.random.Generator
) -> tuple[Ints, Floats]:
    """CA50s, each with a real cycle that burns near it. Most follow the campaign's, and some cover the whole range."""
    latest = max(ca50.max(), limits[-1]) + UNBURNT_MARGIN_DEG
    ranges = np.array([[ca50.min() - 2, latest], [limits[0] - 4, limits[-1] + 4]])[
        rng.integers(2, size=count)
    ]
    targets, order, noise = rng.uniform(*ranges.T), np.argsort(ca50), rng.normal(size=(3, count))
    near = np.minimum(targets + SHIFT_DEG * noise[0], ca50.max() - SHIFT_DEG * np.abs(noise[1]))
    closest = order[
        np.clip(np.searchsorted(ca50[order], near) + rng.integers(-5, 5, count), 0, len(order) - 1)
    ]
    even, any_ = rng.random(count) < EVEN_SHARE, rng.integers(len(ca50), size=count)
    return np.where(even, closest, any_), np.where(even, targets, ca50[any_] + NUDGE_DEG * noise[2])


def _quiet_rows(speeds: Floats, levels: Floats, count: int, rng: np.random.Generator) -> Ints:
    """At all speeds, cycles with a faint burn, of which an imperfect fit leaves least behind."""
    reach = 1 + len(speeds) // 15
    places = rng.integers(len(speeds), size=(count, 1)) + rng.integers(
        -reach, reach, (count, QUIETEST_OF)
    )
    rows = np.argsort(speeds, kind="stable")[np.clip(places, 0, len(speeds) - 1)]
    return rows[np.arange(count), levels[rows].argmin(axis=1)]


def moved(
    config: Config, pressure: np.ndarray, old: Floats, new: Floats, slower: Floats, heat: Floats
) -> np.ndarray:
    """The pressure if the burn at `old` were at `new`. Pressure times volume to the gamma rises only with heat."""
    plan = pressure_plan(config)
    gamma = plan.polytropic_exponent
    volume = plan.geometry.volume_cm3(ANGLES)
    isentrope = ((volume / volume.min()) ** gamma).astype(np.float32)
    unburnt = (pressure * isentrope)[:, BEFORE_BURN].mean(axis=1, keepdims=True)
    rise = _at(
        pressure * isentrope - unburnt, (ANGLES - new[:, None]) / slower[:, None] + old[:, None]
    )
    heat = heat * (np.interp(new, ANGLES, volume) / np.interp(old, ANGLES, volume)) ** (gamma - 1)
    return (unburnt + rise * heat[:, None].astype(np.float32)) / isentrope


def made_up(
    config: Config,
    signal: Signal,
    span: tuple[int, int],
    real: Examples,
    inputs: dict[str, Any],
    pressure: np.ndarray,
) -> Iterator[tuple[Examples, dict[str, Any]]]:
    """From one cylinder's cycles: batches of examples that still lack their features, and their records."""
    limits, burnt = np.array(config.labels.ca50_limits_deg), np.flatnonzero(np.isfinite(real.ca50))
    if not len(burnt):
        return
    rng, count = (
        np.random.default_rng(config.training.seed),
        int(np.clip(PER_REAL * len(real), FEWEST, MOST)),
    )
    waves, rpm = (
        inputs[SAMPLES].reshape(len(real), signal.samples, -1),
        np.maximum(inputs[RPM][:, 0], 1),
    )
    angles, speeds = (
        (np.arange(signal.samples) - signal.samples // 2) * config.cycle_deg / signal.samples,
        rpm / rpm.max(),
    )
    some, places = (
        slice(None, None, 1 + len(real) // FITTED_CYCLES),
        np.searchsorted(angles, FITTED_DEG),
    )
    response = Response.fitted(
        pressure[some], speeds[some], waves[some][:, places].astype(np.float64)
    )
    changed = slice(*np.clip(np.searchsorted(angles, ANGLES[[0, -1]]), *span))
    own = np.concatenate(
        [response.to(pressure[part], speeds[part], angles[changed]) for part in _batches(len(real))]
    )
    rows = _quiet_rows(speeds, own.std(axis=1).sum(axis=1), count, rng)
    chosen, targets = _burns(real.ca50[burnt], limits, count, rng)
    donors, known = burnt[chosen], bool((real.classes == len(limits) + 1).any())
    # Where misfires have no class, a few stand in as very late cycles.
    unburnt = rng.random(count) < (MISFIRE_SHARE if known else STAND_IN_SHARE)
    classes = np.where(
        unburnt, len(limits) + 1 if known else NO_CLASS, np.searchsorted(limits, targets)
    )
    examples = replace(
        real[rows],
        classes=classes,
        ca50=np.where(unburnt, np.nan, targets),
        real=np.zeros(count, bool),
    )
    slower, heat, gain, tuning = np.exp(rng.normal(0, (DURATION, HEAT, GAIN, TUNING), (count, 4))).T
    slower *= (
        np.exp(SLOWING_A_DEG * (targets - real.ca50[donors]))
        * (rpm[rows] / rpm[donors]) ** SLOWING_WITH_SPEED
    )
    heat *= np.where(unburnt, 0.05 * rng.random(count), 1)
    for part in _batches(count):
        burn = moved(
            config,
            pressure[donors[part]],
            real.ca50[donors[part]],
            targets[part],
            slower[part],
            heat[part],
        )
        answer = (
            response.to(burn, speeds[rows[part]] * tuning[part], angles[changed])
            * gain[part, None, None]
        )
        records = waves[rows[part]]
        records[:, changed] = nearest(
            np.clip(records[:, changed] - own[rows[part]] + answer, *signal.limits)
        )
        yield examples[part], {SAMPLES: records.reshape(len(part), -1), RPM: rpm[rows[part], None]}

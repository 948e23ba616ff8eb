"""Pressure curves on one grid of angles, and how they change when the burn is shifted."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.ndimage import gaussian_filter1d

from crankwise.codegen.fixed import Floats
from crankwise.trainer.labelling.combustion import pegged_pressure
from crankwise.trainer.labelling.plan import PressurePlan

STEP_DEG = 0.25
ANGLES = np.arange(-85, 100, STEP_DEG)
"""Degrees after firing TDC, while the valves are closed."""
LAST_UNBURNT_DEG = -50
FEWEST_CYCLES_FOR_A_TREND = 20
# Short of these, a campaign cannot show how the duration of a burn changes.
LEAST_CA50_SPREAD_DEG = 0.5
LEAST_SPEED_SPREAD = 0.05
TREND_REACH_DEG = 8  # past the recorded CA50s, a burn's duration is taken to change no further


def pressure_curves(plan: PressurePlan, pressure_bar: Floats, angles: Floats) -> np.ndarray:
    """Pegged pressure at `ANGLES`, from records shaped (cycle, sample) at `angles`."""
    pegged = pegged_pressure(plan, np.nan_to_num(pressure_bar), angles)
    is_near = np.abs(angles) < ANGLES[-1] + 5
    samples_a_step = STEP_DEG / (angles[1] - angles[0])
    smooth = gaussian_filter1d(pegged[:, is_near], samples_a_step, mode="nearest")
    return np.array([np.interp(ANGLES, angles[is_near], row) for row in smooth], dtype=np.float32)


def at_angles(curves: np.ndarray, angles: Floats, grid: Floats = ANGLES) -> np.ndarray:
    """Curves on an even grid, at other angles: the same for all, or a row for each curve."""
    steps = (angles - grid[0]) / (grid[1] - grid[0])
    places = np.clip(steps, 0, len(grid) - 1.001).astype(np.float32)
    before = np.atleast_2d(places.astype(np.int64))
    low = np.take_along_axis(curves, before, axis=1)
    high = np.take_along_axis(curves, before + 1, axis=1)
    return low + (high - low) * (places - before).astype(np.float32)


def with_shifted_burn(
    plan: PressurePlan,
    pressure: np.ndarray,
    ca50: Floats,
    new_ca50: Floats,
    stretch: Floats,
    heat: Floats,
) -> np.ndarray:
    """The pressure if each burn lay at `new_ca50`, lasted `stretch` times as long, and gave `heat`
    times as much.

    Pressure times volume to the gamma rises only with heat, so that rise is what moves.
    """
    gamma = plan.polytropic_exponent
    volume = plan.geometry.volume_cm3(ANGLES)
    isentrope = ((volume / volume.min()) ** gamma).astype(np.float32)
    level = pressure * isentrope
    unburnt = level[:, ANGLES < LAST_UNBURNT_DEG].mean(axis=1, keepdims=True)
    source_angles = (ANGLES - new_ca50[:, None]) / stretch[:, None] + ca50[:, None]
    rise = at_angles(level - unburnt, source_angles)
    # The same heat raises that level more in a larger volume.
    volume_ratio = np.interp(new_ca50, ANGLES, volume) / np.interp(ca50, ANGLES, volume)
    gain = heat * volume_ratio ** (gamma - 1)
    return (unburnt + rise * gain[:, None].astype(np.float32)) / isentrope


@dataclass(frozen=True)
class DurationTrend:
    """How this engine's burn lengthens when it is later or the engine is faster."""

    log_per_deg: float
    speed_exponent: float
    ca50_range: tuple[float, float]

    @classmethod
    def fitted(cls, duration_deg: Floats, ca50: Floats, rpm: Floats, heat: Floats) -> Self:
        """From burning cycles. The heat is fitted too, lest a change of load pass for either."""
        ca50_range = (ca50.min() - TREND_REACH_DEG, ca50.max() + TREND_REACH_DEG)
        is_usable = (duration_deg > 0) & (heat > 0)
        if is_usable.sum() < FEWEST_CYCLES_FOR_A_TREND:
            return cls(0.0, 0.0, ca50_range)
        causes = np.column_stack([ca50[is_usable], np.log(rpm[is_usable]), np.log(heat[is_usable])])
        causes -= causes.mean(axis=0)
        least_spreads = np.array([LEAST_CA50_SPREAD_DEG, LEAST_SPEED_SPREAD, LEAST_SPEED_SPREAD])
        covariance = causes.T @ causes / len(causes) + np.diag(least_spreads**2)
        slopes = np.linalg.solve(
            covariance, causes.T @ np.log(duration_deg[is_usable]) / len(causes)
        )
        return cls(float(slopes[0]), float(slopes[1]), ca50_range)

    def stretch(self, ca50: Floats, new_ca50: Floats, speed_ratio: Floats) -> Floats:
        shift = np.clip(new_ca50, *self.ca50_range) - ca50
        return np.exp(self.log_per_deg * shift) * speed_ratio**self.speed_exponent

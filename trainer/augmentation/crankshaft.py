"""How the crank's speed at the trigger wheel answers a change in one cylinder's pressure.

The gas's work speeds up the whole crankshaft. Its torque also twists the shaft, which rings at a
frequency that is fixed in hertz, and at high speed that moves the wheel as much as the work does.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.ndimage import gaussian_filter1d

from crankwise.codegen.acquisition.timed import CrankWindow
from crankwise.codegen.acquisition.timed.crank import MAX_SPEED, SPEED_BITS
from crankwise.codegen.fixed import Floats, Ints, nearest
from crankwise.trainer.augmentation.pressure import ANGLES, at_angles
from crankwise.trainer.augmentation.response import least_squares
from crankwise.trainer.labelling.plan import PressurePlan

STROKES_DEG = np.arange(-180.0, 181.0)
"""Compression and expansion, in steps of one degree."""
LAG_STEP_DEG = 6.0  # at the highest speed; a tooth of the usual wheel
LAGS_DEG = np.arange(-1, 25) * LAG_STEP_DEG  # one comes early, for the smoothing
RIDGE = 1e-4  # of the mean energy at a lag; it only keeps the fit well posed
REWEIGHTINGS = 4

LOAD_STEP_SHARE = 0.5  # of the synthetic cycles meet a change of load
LOAD_STEP_RPM_S = 1000  # its standard deviation, which is how a car accelerates in a low gear
EARLIEST_LOAD_STEP_DEG = 180  # before the window


def gas_torques(plan: PressurePlan, pressure: np.ndarray) -> Floats:
    """At `STROKES_DEG`, in bar cm³ a degree, from curves at `ANGLES`.

    Beyond the curves' ends nothing burns, so the pressure follows the volume.
    """
    volume_cm3 = plan.geometry.volume_cm3
    nearest_known_deg = np.clip(STROKES_DEG, ANGLES[0], ANGLES[-1])
    compression = volume_cm3(nearest_known_deg) / volume_cm3(STROKES_DEG)
    bar = at_angles(pressure, nearest_known_deg) * compression**plan.polytropic_exponent
    return bar * np.gradient(volume_cm3(STROKES_DEG))


@dataclass(frozen=True)
class CrankResponse:
    """A filter in time, from torque to speed. Speeds are given as shares of the highest."""

    window: CrankWindow
    taps: Floats
    """That of the work, and then that of the twist at each lag."""

    @classmethod
    def fitted(
        cls, window: CrankWindow, torques: Floats, speeds: Floats, segment_speeds: Ints, runs: Ints
    ) -> Self:
        """From how cycles differ within their runs, where the load and the pistons are alike.

        The other cylinders and the road make the speed wander, so the fit is to its changes from
        one segment to the next.
        """
        causes = _causes(window, _less_run_means(torques, runs), speeds)
        X = np.diff(causes, axis=1)
        y = np.diff(_less_run_means(segment_speeds, runs), axis=1)
        # A cycle counts less if something else disturbed it, such as a ramp or another's misfire.
        taps = np.zeros(X.shape[2])
        for _ in range(REWEIGHTINGS):
            errors = np.sqrt(np.mean((y - X @ taps) ** 2, axis=1))
            weights = 1 / (np.maximum(errors, np.median(errors)) + 1)
            taps = least_squares(X * weights[:, None, None], y * weights[:, None], RIDGE)[:, 0]
        return cls(window, taps)

    def to(self, torques: Floats, speeds: Floats) -> Floats:
        """What these changes of torque add to each segment's speed, shaped (cycle, segment)."""
        return _causes(self.window, torques, speeds) @ self.taps


class Crankshaft:
    """Gives one cylinder's real cycles the crank speeds of other burns."""

    def __init__(
        self,
        plan: PressurePlan,
        window: CrankWindow,
        pressure: np.ndarray,
        segment_speeds: Ints,
        rpm: Floats,
        runs: Ints,
    ) -> None:
        """The arrays have a row for each real cycle."""
        self._plan = plan
        self._window = window
        self._torques = gas_torques(plan, pressure)
        self._segment_speeds = segment_speeds
        self._rpm = rpm
        self._speeds = rpm / rpm.max()
        self._response = CrankResponse.fitted(
            window, self._torques, self._speeds, segment_speeds, runs
        )

    def speeds_with(self, pressure: np.ndarray, hosts: Ints, rng: np.random.Generator) -> Ints:
        """Each segment's speed, had these real cycles had this pressure instead of their own."""
        torque_changes = gas_torques(self._plan, pressure) - self._torques[hosts]
        changes = self._response.to(torque_changes, self._speeds[hosts])
        changes += _load_steps(self._window, self._rpm[hosts], rng)
        return nearest(np.clip(self._segment_speeds[hosts] + changes, 0, MAX_SPEED))


def _load_steps(window: CrankWindow, rpm: Floats, rng: np.random.Generator) -> Floats:
    """What a sudden change of load adds to each segment's speed, shaped (cycle, segment).

    A bench holds its load steady, so a model would otherwise take such a change for a burn.
    """
    count = len(rpm)
    accelerations = LOAD_STEP_RPM_S * rng.normal(size=count)
    has_step = rng.random(count) < LOAD_STEP_SHARE
    accelerations *= has_step
    onsets_deg = rng.uniform(window.start_deg - EARLIEST_LOAD_STEP_DEG, window.stop_deg, count)
    since_deg = np.maximum(_centres_deg(window) - onsets_deg[:, None], 0)
    since_s = since_deg / (6 * rpm[:, None])
    return accelerations[:, None] * since_s * 2**SPEED_BITS


def _centres_deg(window: CrankWindow) -> Floats:
    return window.start_deg + window.segment_deg * (np.arange(window.segments) + 0.5)


def _less_run_means(values: np.ndarray, runs: Ints) -> Floats:
    centred = values.astype(np.float64)
    for run in np.unique(runs):
        rows = runs == run
        centred[rows] -= centred[rows].mean(axis=0)
    return centred


def _causes(window: CrankWindow, torques: Floats, speeds: Floats) -> Floats:
    """What each tap multiplies, shaped (cycle, segment, tap)."""
    speeds = speeds[:, None]
    boundaries_deg = window.start_deg + window.segment_deg * np.arange(window.segments + 1)

    work = np.cumsum(torques, axis=1)
    mean_work = gaussian_filter1d(work, window.segment_deg / 3, mode="nearest")
    # The same work changes a faster speed less.
    causes = [_at(mean_work, _centres_deg(window)[None]) / window.segment_deg / speeds]

    smooth = gaussian_filter1d(torques, LAG_STEP_DEG / 2, mode="nearest")
    for lag_deg in LAGS_DEG:
        twists = _at(smooth, boundaries_deg - lag_deg * speeds)
        causes.append(np.diff(twists, axis=1) * speeds)
    return np.stack(causes, axis=2)


def _at(curves: Floats, angles: Floats) -> Floats:
    return at_angles(curves, angles, STROKES_DEG)

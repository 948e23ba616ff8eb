"""How the crankshaft turns in time, and what its trigger wheel and the cam sensor show."""

from dataclasses import dataclass

import numpy as np
from scipy.integrate import cumulative_trapezoid

from crankwise.codegen.fixed import Floats

TDC_AFTER_GAP_DEG = 114.0
CAM_RISES_DEG = -200.0


@dataclass(frozen=True)
class Rotation:
    """Angles are degrees after cylinder 1's first firing TDC."""

    times: Floats
    angles: Floats

    @classmethod
    def of(
        cls,
        span: tuple[float, float],
        rpm: float,
        ramp: float,
        limits: tuple[float, float],
        firings: int,
    ) -> "Rotation":
        """Steady, or sweeping between the limits at `ramp` rpm a second. Each firing gives the speed a ripple."""
        clock = np.arange(0, 1.1 * np.ptp(span) / (6 * limits[0]), 1e-4)
        swept = (rpm - limits[0] + ramp * clock) % (2 * np.ptp(limits))
        mean_rpm = limits[1] - np.abs(swept - np.ptp(limits))
        angles = np.arange(span[0], span[1], 0.25)
        speed = np.interp(
            angles, span[0] + 6 * cumulative_trapezoid(mean_rpm, clock, initial=0), mean_rpm
        )
        speed = speed * (1 - 0.02 * (1500 / speed) ** 2 * np.cos(np.radians(angles) * firings / 2))
        return cls(cumulative_trapezoid(1 / (6 * speed), angles, initial=0), angles)

    def angle_at(self, times: Floats) -> Floats:
        return np.interp(times, self.times, self.angles)

    def time_at(self, angles: Floats) -> Floats:
        return np.interp(angles, self.angles, self.times)

    def rpm_around(self, angles: Floats) -> Floats:
        return 120 / (self.time_at(angles + 360) - self.time_at(angles - 360))


def wheel_signal(
    angles: Floats, errors_deg: Floats, missing: int, lost_share: float, rng: np.random.Generator
) -> Floats:
    """An inductive sensor's volts. It rises through zero at each tooth, which lies off its place by its error."""
    positions = len(errors_deg)
    phase = (angles + TDC_AFTER_GAP_DEG) * positions / 360
    tooth = np.floor(phase + 0.25).astype(np.int64)
    lost = rng.random(np.ptp(tooth) + 1)[tooth - tooth.min()] < lost_share
    wave = np.sin(2 * np.pi * (phase - errors_deg[tooth % positions] * positions / 360))
    return 2 * np.where(
        (tooth % positions < positions - missing) & ~lost, wave, -1
    ) + 0.02 * rng.normal(size=len(wave))


def cam_signal(angles: Floats) -> Floats:
    return np.where((angles - CAM_RISES_DEG) % 720 < 180, 5.0, 0.0)

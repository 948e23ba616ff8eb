"""The method of knock chips and open ECUs, tuned as well as it can be, in floating point.

The signal passes one band-pass, is rectified, and is integrated over one window of crank angle. The
integral is compared with a threshold that follows the speed. Each cylinder gets its own of each.
"""

from dataclasses import dataclass
from itertools import product
from typing import NamedTuple, Self

import numpy as np
from scipy import fft
from sklearn.linear_model import LogisticRegression

from crankwise.codegen.fixed import Floats

SAMPLES_A_DEGREE = 10
FIRST_DEG = -30  # leaves the filter time to settle before any window
LAST_DEG = 70
FFT_LENGTH = 1280

CENTRES_HZ = np.geomspace(4500, 14000, 13)
QUALITIES = (1.0, 2.3, 5.0, 10.0)  # 2.3 is that of the common chips
STARTS_DEG = (0, 5, 10, 15)
STOPS_DEG = (20, 25, 35, 45, 55)


class Firings(NamedTuple):
    counts: Floats
    """Shaped (firing, sample), from FIRST_DEG to LAST_DEG."""
    rpm: Floats

    def at(self, rows: np.ndarray) -> "Firings":
        return Firings(self.counts[rows], self.rpm[rows])


@dataclass(frozen=True)
class KnockChip:
    centre_hz: float
    quality: float
    window_deg: tuple[int, int]
    threshold: LogisticRegression
    """Its boundary is the integral's threshold, as a curve against speed."""

    @classmethod
    def tuned(cls, firings: Firings, knocks: np.ndarray) -> Self:
        """The band, window and threshold that best tell which of these firings knock."""
        losses = []
        chips = []
        for centre_hz, quality in product(CENTRES_HZ, QUALITIES):
            integrals = _integrals(firings, centre_hz, quality)
            for window_deg in product(STARTS_DEG, STOPS_DEG):
                causes = _causes(integrals, window_deg, firings.rpm)
                threshold = LogisticRegression(C=1e3, solver="newton-cholesky").fit(causes, knocks)
                margins = threshold.decision_function(causes)
                losses.append(np.logaddexp(0, np.where(knocks, -margins, margins)).sum())
                chips.append(cls(centre_hz, quality, window_deg, threshold))
        return chips[np.argmin(losses)]

    def margins(self, firings: Firings) -> Floats:
        """How far each firing lies above the threshold, as the log of the odds of knock."""
        integrals = _integrals(firings, self.centre_hz, self.quality)
        return self.threshold.decision_function(_causes(integrals, self.window_deg, firings.rpm))


def _integrals(firings: Firings, centre_hz: float, quality: float) -> Floats:
    """The running integral of the rectified output of a band-pass of two second-order sections."""
    rates_hz = 6 * SAMPLES_A_DEGREE * firings.rpm[:, None]
    s = 1j * fft.rfftfreq(FFT_LENGTH) * rates_hz / centre_hz
    section = s / quality / (s**2 + s / quality + 1)
    filtered = fft.irfft(fft.rfft(firings.counts, FFT_LENGTH) * section**2)
    return np.abs(filtered).cumsum(axis=1)


def _causes(integrals: Floats, window_deg: tuple[int, int], rpm: Floats) -> Floats:
    start, stop = (SAMPLES_A_DEGREE * (angle - FIRST_DEG) for angle in window_deg)
    log_speed = np.log(rpm / 1500)
    log_integral = np.log(integrals[:, stop] - integrals[:, start])
    return np.column_stack([log_integral, log_speed, log_speed**2])

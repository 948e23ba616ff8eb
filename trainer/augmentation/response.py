"""The block's impulse response: the filter from the rate of cylinder pressure to the vibration."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import fft
from scipy.ndimage import map_coordinates

from crankwise.codegen.fixed import Floats
from crankwise.trainer.augmentation.pressure import STEP_DEG, at_angles

FITTED_DEG = np.arange(-10, 60, 0.9)
"""The angles at which the vibration is compared with the pressure."""
LAG_STEP_DEG = 1.7  # at the highest speed; finer than the sharpest rise of pressure
LAGS_DEG = np.arange(-3, 77) * LAG_STEP_DEG  # a few come early, for an error in TDC
RIDGE = 1e-5  # of the mean energy at a lag; it only keeps the fit well posed
FFT_LENGTH = 1280  # the pressure curve and the longest lag together
GAIN_TABLE_LENGTH = 800


def at_fitted_angles(waves: np.ndarray, angles: Floats) -> Floats:
    """Records shaped (cycle, sample, channel) at `angles`, interpolated to `FITTED_DEG`."""
    places = np.interp(FITTED_DEG, angles, np.arange(len(angles)))
    fitted = np.empty((len(waves), len(places), waves.shape[2]))
    for cycle, channel in np.ndindex(len(waves), waves.shape[2]):
        wave = waves[cycle, :, channel].astype(np.float64)
        fitted[cycle, :, channel] = map_coordinates(wave, [places], order=1, mode="nearest")
    return fitted


def least_squares(X: Floats, y: Floats, ridge: float) -> np.ndarray:
    """Taps shaped (tap, channel), from X shaped (cycle, angle, tap) and y (cycle, angle, channel).

    `ridge` is a share of a tap's mean energy.
    """
    X = X.reshape(-1, X.shape[2])
    gram = X.T @ X
    gram += (ridge * gram.diagonal().mean() + 1e-12) * np.eye(len(gram))
    return np.linalg.solve(gram, X.T @ y.reshape(len(X), -1))


@dataclass(frozen=True)
class Response:
    """A filter in time for each channel. Speeds are given as shares of the highest."""

    taps: Floats
    """Shaped (lag, channel)."""

    @classmethod
    def fitted(cls, pressure: np.ndarray, speeds: Floats, waves: Floats) -> Self:
        """By least squares. `waves` is shaped (cycle, angle of `FITTED_DEG`, channel)."""
        rate = np.gradient(pressure, axis=1) * speeds[:, None]
        lagged = np.stack(
            [at_angles(rate, FITTED_DEG - lag * speeds[:, None]) for lag in LAGS_DEG], axis=2
        )
        # Faint cycles count as much as loud ones, and an offset counts for nothing.
        weights = 1 / (waves.std(axis=1).mean(axis=1) + 1)[:, None, None]
        X = (lagged - lagged.mean(axis=1, keepdims=True)) * weights
        y = (waves - waves.mean(axis=1, keepdims=True)) * weights
        return cls(least_squares(X, y, RIDGE))

    def to(self, pressure: np.ndarray, speeds: Floats, angles: Floats) -> np.ndarray:
        """The vibration that these pressure curves cause, shaped (cycle, angle, channel)."""
        # Frequencies are in cycles a degree at the highest speed.
        table_frequencies = np.linspace(0, 0.5 / LAG_STEP_DEG, GAIN_TABLE_LENGTH)
        table_gains = np.exp(-2j * np.pi * table_frequencies[:, None] * LAGS_DEG) @ self.taps
        frequencies = fft.rfftfreq(FFT_LENGTH, STEP_DEG) * speeds[:, None]

        rate = np.gradient(pressure, axis=1) * speeds[:, None].astype(np.float32)
        spectrum = fft.rfft(rate, FFT_LENGTH)
        channels = []
        for channel_gains in table_gains.T:
            gains = np.interp(frequencies, table_frequencies, channel_gains, right=0)
            channels.append(at_angles(fft.irfft(spectrum * gains.astype(np.complex64)), angles))
        return np.stack(channels, axis=2)

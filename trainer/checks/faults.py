"""What faults make of sound records, and what a sound engine may do to them too.

Each function takes waves shaped (record, sample), in counts about zero, and gives as many.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import fft

from crankwise.codegen.fixed import Floats

LEAST_NOISE_COUNTS = 0.5  # an ADC's own
LOUDEST_FAULT = 3  # times the loudest sound record
HIGH_PASS_HZ = (200, 800)  # corners that an ECU's input may have and the bench did not
LOW_PASS_HZ = (300, 900)  # a loose sensor's
INTERFERENCE = (2.5, 20)  # times the record's own level
RINGING = (0.4, 10)  # times the record's own level
RINGING_HZ = (3500, 9000)  # the first mode of bores from 150 down to 60 mm
RINGING_MODES = (1.0, 1.66, 2.08)  # the frequencies of a cylinder's modes, over the first's
RINGING_DECAY_S = (0.0007, 0.003)
TOLERATED_GAINS = (0.6, 1.6)  # of another sensor and amplifier
TOLERATED_TUNING = 0.07  # by which another block's resonances may differ


@dataclass(frozen=True)
class Scene:
    """What a fault may depend on."""

    rng: np.random.Generator
    rates_hz: Floats
    """Each record's sample rate, or 0 where it is unknown."""
    loudest: float
    """The highest standard deviation of a sound record, in counts."""
    burns: Floats
    """Each record's sample at its burn, which stays in place when resonances move."""
    too_early: tuple[float, float] = (0, 0)
    """The first and last sample at which a burn is clearly before the trained range."""

    def log_uniform(self, low: float, high: float, count: int) -> Floats:
        """A column of values."""
        return np.exp(self.rng.uniform(np.log(low), np.log(high), (count, 1)))

    def fault_levels(self, count: int) -> Floats:
        highest = max(LOUDEST_FAULT * self.loudest, 2 * LEAST_NOISE_COUNTS)
        return self.log_uniform(LEAST_NOISE_COUNTS, highest, count)


Change = Callable[[Floats, Scene], Floats]


def _at_unit_level(waves: Floats) -> Floats:
    return waves / np.maximum(waves.std(axis=1, keepdims=True), 1e-12)


def _butterworth(
    frequencies: Floats, corners: Floats, orders: np.ndarray, high: bool
) -> np.ndarray:
    """The complex gain of an analogue filter of first or second order."""
    s = 1j * frequencies / corners
    gain = np.where(orders == 1, 1 / (1 + s), 1 / (1 + np.sqrt(2) * s + s**2))
    return gain * s**orders if high else gain


def _coloured_noise(shape: tuple[int, ...], scene: Scene) -> Floats:
    """At unit level, in a random band that may be as wide as the sampling allows."""
    count, samples = shape
    frequencies = fft.rfftfreq(2 * samples)
    top = scene.log_uniform(1 / samples, 1.0, count)
    bottom = top * scene.log_uniform(0.01, 1.0, count) * scene.rng.integers(2, size=(count, 1))
    steepness = scene.rng.integers(1, 7, (count, 1))
    gains = 1 / np.sqrt(1 + (frequencies / top) ** (2 * steepness))
    gains /= np.sqrt(1 + (bottom / np.maximum(frequencies, 1e-9)) ** (2 * steepness))
    white = scene.rng.standard_normal((count, 2 * samples), dtype=np.float32)
    return _at_unit_level(fft.irfft(fft.rfft(white) * gains.astype(np.float32))[:, :samples])


def on_some_channels(change: Change, waves: Floats, scene: Scene) -> Floats:
    """Change one channel of each record, or all of them. Shaped (record, sample, channel)."""
    count, _, channels = waves.shape
    struck = scene.rng.integers(-1, channels, size=(count, 1))  # -1 for all
    changed = np.stack([change(waves[:, :, each], scene) for each in range(channels)], axis=2)
    is_struck = (struck == np.arange(channels)) | (struck < 0)
    return np.where(is_struck[:, None, :], changed, waves)


def dead(waves: Floats, scene: Scene) -> Floats:
    """Nothing but the ADC's own noise."""
    return scene.rng.normal(0, LEAST_NOISE_COUNTS, waves.shape)


def noise(waves: Floats, scene: Scene) -> Floats:
    """An open input that picks up noise of any bandwidth and level."""
    return _coloured_noise(waves.shape, scene) * scene.fault_levels(len(waves))


def hum(waves: Floats, scene: Scene) -> Floats:
    """An open input that picks up a tone, from the mains up, with a harmonic and a little noise."""
    count, samples = waves.shape
    turns = scene.log_uniform(0.05, samples / 8, count) * np.arange(samples) / samples
    phases = 2 * np.pi * (turns + scene.rng.random((count, 1)))
    tone = np.sin(phases) + scene.rng.uniform(0, 0.3, (count, 1)) * np.sin(3 * phases)
    floor = scene.log_uniform(LEAST_NOISE_COUNTS, 4.0, count) * scene.rng.normal(size=waves.shape)
    return tone * 4 * scene.fault_levels(count) + floor


def reversed_wires(waves: Floats, scene: Scene) -> Floats:
    return -other_sensor(waves, scene)


def interference(waves: Floats, scene: Scene) -> Floats:
    """Something else drowns the engine."""
    levels = waves.std(axis=1, keepdims=True) * scene.log_uniform(*INTERFERENCE, len(waves))
    return waves + _coloured_noise(waves.shape, scene) * levels


def ringing(waves: Floats, scene: Scene) -> Floats:
    """The chamber rings from the burn on, as in knock."""
    count, samples = waves.shape
    seconds = np.maximum(np.arange(samples) - scene.burns[:, None], 0) / scene.rates_hz[:, None]
    phases = (2 * np.pi * scene.log_uniform(*RINGING_HZ, count) * seconds).astype(np.float32)
    tones = sum(scene.rng.normal(size=(count, 1)) * np.sin(mode * phases) for mode in RINGING_MODES)
    burst = tones * np.exp(-seconds / scene.log_uniform(*RINGING_DECAY_S, count))
    levels = waves.std(axis=1, keepdims=True) * scene.log_uniform(*RINGING, count)
    return waves + _at_unit_level(burst) * levels


def other_filter(waves: Floats, scene: Scene) -> Floats:
    """A high-pass that the bench did not have, or the low-pass of a loose sensor."""
    count, samples = waves.shape
    frequencies = fft.rfftfreq(2 * samples) * scene.rates_hz[:, None]
    orders = scene.rng.integers(1, 3, (count, 1))
    high = _butterworth(frequencies, scene.log_uniform(*HIGH_PASS_HZ, count), orders, high=True)
    low = _butterworth(frequencies, scene.log_uniform(*LOW_PASS_HZ, count), orders, high=False)
    gains = np.where(scene.rng.random((count, 1)) < 0.75, high, low)
    return fft.irfft(fft.rfft(other_sensor(waves, scene), 2 * samples) * gains)[:, :samples]


def burn_too_early(waves: Floats, scene: Scene) -> Floats:
    """The record moved so that its burn comes before any that the model was trained on."""
    count, samples = waves.shape
    shifts = scene.burns[:, None] - scene.rng.uniform(*scene.too_early, (count, 1))
    places = np.round(np.arange(samples) + shifts).astype(np.int64)
    mirrored = np.minimum(np.abs(places), 2 * (samples - 1) - np.abs(places))
    return np.take_along_axis(waves, np.clip(mirrored, 0, samples - 1), axis=1)


def other_sensor(waves: Floats, scene: Scene) -> Floats:
    """No fault: another gain, on a block whose resonances lie a little higher or lower."""
    count, samples = waves.shape
    tuning = 1 + scene.rng.uniform(-TOLERATED_TUNING, TOLERATED_TUNING, (count, 1))
    places = scene.burns[:, None] + (np.arange(samples) - scene.burns[:, None]) * tuning
    # The nearest sample keeps the noise as rough as it was, which interpolation would not.
    nearest = np.abs(np.round(places)).astype(np.int64)
    nearest = np.minimum(nearest, 2 * (samples - 1) - nearest)
    return np.take_along_axis(waves, nearest, axis=1) * scene.log_uniform(*TOLERATED_GAINS, count)

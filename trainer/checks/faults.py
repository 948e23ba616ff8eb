"""What faults make of sound records, and what a sound engine may do to them too.

Each function takes waves shaped (record, sample), in counts about zero, and gives as many.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import fft

from crankwise.codegen.fixed import Floats
from crankwise.trainer.augmentation.ringing import at_unit_level, bursts, log_uniform

LEAST_NOISE_COUNTS = 0.5  # an ADC's own
LOUDEST_FAULT = 3  # times the loudest sound record
HIGH_PASS_HZ = (200, 800)  # corners that an ECU's input may have and the bench did not
LOW_PASS_HZ = (250, 600)  # a loose sensor's
HIGH_PASS_SHARE = 0.9  # of the other filters; a low-pass shows in the landmark and the level too
DISTORTED_GAIN = -0.3  # at most, of one half of the wave against the other
INTERFERENCE = (2.5, 20)  # times the record's own level
RINGING = (0.4, 10)  # times the record's own level
WIDEST_GAIN = 2.0  # times more or less, of another sensor and amplifier
WRONG_GAINS = (1.2, 2.5)  # times the tolerated one, where an estimate needs a narrower one
MUFFLING = (0.5, 1.5)  # a low-pass's corner, times the lowest pitch at which knock is heard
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
    tolerated_gain: float = WIDEST_GAIN
    """How many times more or less than the bench's gain is no fault."""
    lowest_knock_hz: float = 0.0
    """Where the bands of the knock set begin, or 0 without that set."""

    def log_uniform(self, low: float, high: float, count: int) -> Floats:
        """A column of values."""
        return log_uniform(self.rng, low, high, count)

    def fault_levels(self, count: int) -> Floats:
        highest = max(LOUDEST_FAULT * self.loudest, 2 * LEAST_NOISE_COUNTS)
        return self.log_uniform(LEAST_NOISE_COUNTS, highest, count)


Change = Callable[[Floats, Scene], Floats]
Strike = Callable[[Change, Floats, Scene], Floats]
"""Applies a change to waves shaped (record, sample, channel)."""


def _butterworth(
    frequencies: Floats, corners: Floats, orders: np.ndarray, high: bool
) -> np.ndarray:
    """The complex gain of an analogue filter of first or second order."""
    s = 1j * frequencies / corners
    above = np.where(orders == 1, s, s * s) if high else 1
    return above / np.where(orders == 1, 1 + s, 1 + 2**0.5 * s + s * s)


def _coloured_noise(shape: tuple[int, ...], scene: Scene) -> Floats:
    """At unit level, in a random band that may be as wide as the sampling allows."""
    count, samples = shape
    frequencies = fft.rfftfreq(2 * samples).astype(np.float32)
    top = scene.log_uniform(1 / samples, 1.0, count)
    bottom = top * scene.log_uniform(0.01, 1.0, count) * (scene.rng.random((count, 1)) < 0.5)
    steepness = scene.rng.integers(1, 7, (count, 1)).astype(np.float32)
    with np.errstate(over="ignore"):  # far outside the band, to a gain of 0
        gains = 1 / np.sqrt(1 + (frequencies / top) ** (2 * steepness))
        gains /= np.sqrt(1 + (bottom / np.maximum(frequencies, 1e-9)) ** (2 * steepness))
    white = scene.rng.standard_normal((count, 2 * samples), dtype=np.float32)
    return at_unit_level(fft.irfft(fft.rfft(white) * gains)[:, :samples])


def on_some_channels(change: Change, waves: Floats, scene: Scene) -> Floats:
    """Change one channel of each record, or all of them. Shaped (record, sample, channel)."""
    count, _, channels = waves.shape
    if channels == 1:
        return change(waves[:, :, 0], scene)[:, :, None]
    struck = scene.rng.integers(-1, channels, size=(count, 1))  # -1 for all
    changed = np.stack([change(waves[:, :, each], scene) for each in range(channels)], axis=2)
    is_struck = (struck == np.arange(channels)) | (struck < 0)
    return np.where(is_struck[:, None, :], changed, waves)


def on_channels_alike(change: Change, waves: Floats, scene: Scene) -> Floats:
    """Change all channels of each record by the same amount, as a common amplifier would."""
    if waves.shape[2] == 1:
        return on_some_channels(change, waves, scene)
    seed = scene.rng.integers(2**32)
    changed = [
        change(waves[:, :, channel], replace(scene, rng=np.random.default_rng(seed)))
        for channel in range(waves.shape[2])
    ]
    return np.stack(changed, axis=2)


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


def scrambled(waves: Floats, scene: Scene) -> Floats:
    """The engine's own spectrum and level, but none of its waveform."""
    spectrum = fft.rfft(other_sensor(waves, scene))
    phases = 2 * np.pi * scene.rng.random(spectrum.shape, dtype=np.float32)
    return fft.irfft(spectrum * np.exp(1j * phases), waves.shape[1])


def distorted(waves: Floats, scene: Scene) -> Floats:
    """A stage that is far from linear, such as a diode or a knock chip's rectifier."""
    sound = other_sensor(waves, scene)
    count = len(waves)
    gain_below_zero = scene.rng.uniform(-1, DISTORTED_GAIN, (count, 1)).astype(np.float32)
    gain_below_zero[scene.rng.random(count) < 0.5] = -1
    signs = scene.rng.choice(np.array([-1, 1], dtype=np.float32), (count, 1))
    return signs * np.where(sound < 0, gain_below_zero * sound, sound)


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
    burst = bursts(seconds, scene.rng)
    levels = waves.std(axis=1, keepdims=True) * scene.log_uniform(*RINGING, count)
    return waves + at_unit_level(burst) * levels


def other_filter(waves: Floats, scene: Scene) -> Floats:
    """A high-pass that the bench did not have, or the low-pass of a loose sensor."""
    count = len(waves)
    frequencies = _frequencies_hz(waves, scene)
    orders = scene.rng.integers(1, 3, (count, 1))
    high = _butterworth(frequencies, scene.log_uniform(*HIGH_PASS_HZ, count), orders, high=True)
    low = _butterworth(frequencies, scene.log_uniform(*LOW_PASS_HZ, count), orders, high=False)
    gains = np.where(scene.rng.random((count, 1)) < HIGH_PASS_SHARE, high, low)
    sound = other_sensor(waves, scene)
    # As loud as before, or a sensor of low gain would pass for a filter.
    return at_unit_level(_filtered(sound, gains)) * sound.std(axis=1, keepdims=True)


def muffled(waves: Floats, scene: Scene) -> Floats:
    """A low-pass that lets the burn through, but too little of the knock."""
    count = len(waves)
    corners_hz = scene.lowest_knock_hz * scene.log_uniform(*MUFFLING, count)
    orders = scene.rng.integers(1, 3, (count, 1))
    gains = _butterworth(_frequencies_hz(waves, scene), corners_hz, orders, high=False)
    return _filtered(waves, gains)


def low_gain(waves: Floats, scene: Scene) -> Floats:
    return waves / (scene.tolerated_gain * scene.log_uniform(*WRONG_GAINS, len(waves)))


def high_gain(waves: Floats, scene: Scene) -> Floats:
    return waves * scene.tolerated_gain * scene.log_uniform(*WRONG_GAINS, len(waves))


def _padded_length(samples: int) -> int:
    """With room for a filter to die away."""
    return fft.next_fast_len(samples + samples // 4, real=True)


def _frequencies_hz(waves: Floats, scene: Scene) -> Floats:
    """At which `_filtered` takes each record's gains."""
    frequencies = fft.rfftfreq(_padded_length(waves.shape[1]))
    return (frequencies * scene.rates_hz[:, None]).astype(np.float32)


def _filtered(waves: Floats, gains: np.ndarray) -> Floats:
    samples = waves.shape[1]
    length = _padded_length(samples)
    return fft.irfft(fft.rfft(waves, length) * gains, length)[:, :samples]


def burn_too_early(waves: Floats, scene: Scene) -> Floats:
    """The record moved so that its burn comes before any that the model was trained on."""
    count, samples = waves.shape
    shifts = scene.burns[:, None] - scene.rng.uniform(*scene.too_early, (count, 1))
    return _taken_at(waves, np.arange(samples) + shifts)


def other_sensor(waves: Floats, scene: Scene) -> Floats:
    """No fault: another gain, on a block whose resonances lie a little higher or lower."""
    count, samples = waves.shape
    tuning = 1 + scene.rng.uniform(-TOLERATED_TUNING, TOLERATED_TUNING, (count, 1))
    burns = scene.burns[:, None].astype(np.float32)
    places = burns + (np.arange(samples, dtype=np.float32) - burns) * tuning.astype(np.float32)
    gains = scene.log_uniform(1 / scene.tolerated_gain, scene.tolerated_gain, count)
    return _taken_at(waves, places) * gains


def _taken_at(waves: Floats, places: Floats) -> Floats:
    """The nearest sample to each place, as if the waves were mirrored at their ends.

    That keeps the noise as rough as it was, which interpolation would not.
    """
    last = waves.shape[1] - 1
    nearest = np.abs(np.rint(places).astype(np.int32))
    mirrored = np.maximum(np.minimum(nearest, 2 * last - nearest), 0)
    return np.take_along_axis(waves, mirrored, axis=1)

"""The ringing of a knocking chamber, as a sensor on any block might hear it."""

import numpy as np

from crankwise.codegen.fixed import Floats

FIRST_MODE_HZ = (3500, 9000)  # of bores from 150 down to 60 mm
MODES = (1.0, 1.66, 2.08)  # the frequencies of a cylinder's modes, over the first's
DECAY_S = (0.0007, 0.003)

LEVELS = (0.2, 4.0)  # times the record's own
# Wide ranges, so that a model learns to ignore the ringing, and not to time the burn by it.
ONSET_DEG = (-2.0, 10.0)  # after CA50
BUILD_UP_S = (0.00005, 0.001)  # a block's resonances take this long to answer


def log_uniform(rng: np.random.Generator, low: float, high: float, count: int) -> Floats:
    """A column of values."""
    return np.exp(rng.uniform(np.log(low), np.log(high), (count, 1)), dtype=np.float32)


def at_unit_level(waves: Floats) -> Floats:
    return waves / np.maximum(waves.std(axis=1, keepdims=True), 1e-12)


def bursts(seconds: Floats, rng: np.random.Generator) -> Floats:
    """A random ringing for each row of times since its onset, which are 0 before it."""
    count = len(seconds)
    phases = (2 * np.pi * log_uniform(rng, *FIRST_MODE_HZ, count) * seconds).astype(np.float32)
    tones = sum(rng.normal(size=(count, 1)) * np.sin(mode * phases) for mode in MODES)
    return tones * np.exp(-seconds / log_uniform(rng, *DECAY_S, count))


def with_ringing(
    waves: np.ndarray, angles: Floats, ca50: Floats, rpm: Floats, rng: np.random.Generator
) -> np.ndarray:
    """Waves shaped (cycle, angle, channel), as if each one's burn had knocked."""
    count = len(waves)
    onsets_deg = ca50 + rng.uniform(*ONSET_DEG, count)
    seconds = np.maximum(angles - onsets_deg[:, None], 0) / (6 * rpm[:, None])
    build_up = 1 - np.exp(-seconds / log_uniform(rng, *BUILD_UP_S, count))
    ringing = at_unit_level(bursts(seconds, rng) * build_up)
    ringing *= log_uniform(rng, *LEVELS, count)
    return waves + ringing[:, :, None] * waves.std(axis=1, keepdims=True)

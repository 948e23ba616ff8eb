"""Weaker copies of recorded knock, each heard over a quiet cycle.

Light knock is the hardest to tell from the valves, and a campaign holds few examples of it. A
block answers linearly, so a share of one cycle's ringing is the sound of that share of its knock.
"""

from typing import NamedTuple

import numpy as np
from scipy import fft

from crankwise.codegen.fixed import Floats, Ints

TRIES_A_RINGING_CYCLE = 8  # of which about a quarter give a copy
LARGEST_SHARE = 0.6  # a louder copy would bring too much of its own valves and noise
SPEED_TOLERANCE = 0.02  # against angle, another speed is the same as another pitch


class Copies(NamedTuple):
    """Arrays have an entry for each copy."""

    donors: Ints
    """The cycle whose ringing is copied."""
    hosts: Ints
    """The quiet cycle to which it is added."""
    shares: Floats
    """Of the donor's amplitude."""


def choose_copies(
    knock_bar: Floats, rpm: Ints, quiet_bar: float, rng: np.random.Generator
) -> Copies:
    """For one cylinder's cycles. Each copy is as strong as some recorded knock."""
    ringing = np.flatnonzero(knock_bar > quiet_bar)
    donors, models = rng.choice(ringing, (2, TRIES_A_RINGING_CYCLE * len(ringing)))
    shares = knock_bar[models] / knock_bar[donors]

    quiet = np.flatnonzero(knock_bar <= quiet_bar)
    quiet = quiet[np.argsort(rpm[quiet], kind="stable")]
    first = np.searchsorted(rpm[quiet], rpm[donors] * (1 - SPEED_TOLERANCE), side="left")
    end = np.searchsorted(rpm[quiet], rpm[donors] * (1 + SPEED_TOLERANCE), side="right")

    is_usable = (shares <= LARGEST_SHARE) & (first < end)
    hosts = quiet[rng.integers(first[is_usable], end[is_usable])]
    return Copies(donors[is_usable], hosts, shares[is_usable])


def high_passed(waves: np.ndarray, rates_hz: Floats, corner_hz: float) -> Floats:
    """Waves shaped (cycle, sample, channel), without their offset and the sound of their burn."""
    sample_count = waves.shape[1]
    terms = fft.dct(waves.astype(np.float32), axis=1)
    frequencies_hz = np.outer(rates_hz, np.arange(sample_count) / (2 * sample_count))
    terms[frequencies_hz < corner_hz] = 0
    return fft.idct(terms, axis=1)

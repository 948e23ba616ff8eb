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
    knock_bar: Floats, runs: Ints, rpm: Ints, quiet_bar: float, rng: np.random.Generator
) -> Copies:
    """For one cylinder's cycles. Each copy is as strong as some recorded knock.

    Donor and host are of one run, so that no fold is tested on a cycle that it has learnt from.
    """
    quiet = np.flatnonzero(knock_bar <= quiet_bar)
    quiet = quiet[np.argsort(runs[quiet], kind="stable")]
    ringing = np.flatnonzero(knock_bar > quiet_bar)
    possible_donors = ringing[np.isin(runs[ringing], runs[quiet])]
    tries = TRIES_A_RINGING_CYCLE * len(possible_donors)

    donors = rng.choice(possible_donors, tries)
    wanted_bar = rng.choice(knock_bar[ringing], tries)
    shares = wanted_bar / knock_bar[donors]
    first_of_run = np.searchsorted(runs[quiet], runs[donors], side="left")
    end_of_run = np.searchsorted(runs[quiet], runs[donors], side="right")
    hosts = quiet[rng.integers(first_of_run, end_of_run)]

    has_like_speed = np.abs(rpm[hosts] - rpm[donors]) <= SPEED_TOLERANCE * rpm[donors]
    is_usable = has_like_speed & (shares <= LARGEST_SHARE)
    return Copies(donors[is_usable], hosts[is_usable], shares[is_usable])


def high_passed(waves: np.ndarray, rates_hz: Floats, corner_hz: float) -> Floats:
    """Waves shaped (cycle, sample, channel), without their offset and the sound of their burn."""
    sample_count = waves.shape[1]
    terms = fft.dct(waves.astype(np.float32), axis=1)
    frequencies_hz = np.outer(rates_hz, np.arange(sample_count) / (2 * sample_count))
    terms[frequencies_hz < corner_hz] = 0
    return fft.idct(terms, axis=1)

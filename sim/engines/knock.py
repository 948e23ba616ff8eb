"""Knock: after a fast burn the gas rings in the chamber's acoustic modes, and shakes the block.

The constants come from acoustics and from typical measurements, and were not fitted to any result.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from crankwise.codegen.fixed import Floats
from crankwise.sim.engines import cylinder
from crankwise.sim.engines.cylinder import Firing


class Mode(NamedTuple):
    """A standing wave across the bore. By Draper's equation it rings at root * c / (pi * bore)."""

    root: float
    """Where the slope of its Bessel function is zero."""
    nodal_lines: int
    """Across the bore. A mode with none is the same all round."""
    share: float
    """Its typical amplitude, beside the first mode's."""


MODES = (
    Mode(root=1.841, nodal_lines=1, share=1.0),
    Mode(root=3.054, nodal_lines=2, share=0.5),
    Mode(root=3.832, nodal_lines=0, share=0.3),
    Mode(root=4.201, nodal_lines=3, share=0.25),
)

# The chance of knock goes with the square of the pressure's steepest rise, like Eng's ringing
# intensity. At this rise, that of a well-phased burn at medium load, it is the stated share.
REFERENCE_RISE_BAR_MS = 30.0
RINGING_MS = 0.05  # Eng's ratio of the ringing's amplitude to the steepest rise
AMPLITUDE_SPREAD = 0.5  # of its logarithm; the intensity of knock is about log-normal
MODE_SPREAD = 0.4  # of the logarithm of each mode's share, since the hot spot moves about
ONSET_SHARE = (0.0, 0.3)  # of the burn's duration after CA50, when the last gas ignites
BUILD_UP_MS = 0.1  # the time in which a wave crosses the bore
DECAY_MS = 1.5  # to 1 / e
DECAY_SPREAD = 0.2  # of its logarithm
# The chamber's roof pins the nodal lines only loosely. The pressure sensor sits where they leave
# the largest swing, and the wall that carries the knock sensor lies a little way round.
NODAL_SCATTER_DEG = 15.0
WALL_AZIMUTH_DEG = 20.0
RINGING_DEG = (-40.0, cylinder.EXHAUST_OPENS)


@dataclass(frozen=True)
class Ringing:
    """Pressures in bar on top of the chamber's mean, shaped (cycle, angle)."""

    at_sensor: Floats
    at_wall: Floats

    @classmethod
    def silent(cls, bar: Floats) -> Self:
        return cls(np.zeros_like(bar), np.zeros_like(bar))

    @property
    def amplitudes_bar(self) -> Floats:
        """Each cycle's largest swing at the pressure sensor."""
        return np.abs(self.at_sensor).max(axis=1)


def ringing(
    firing: Firing, bar: Floats, angles: Floats, share: float, rng: np.random.Generator
) -> Ringing:
    """For pressures shaped (cycle, angle). `share` is the chance of knock of a typical burn."""
    waves = Ringing.silent(bar)
    is_closed = (angles >= RINGING_DEG[0]) & (angles < RINGING_DEG[1])
    closed_angles = angles[is_closed]
    closed_bar = bar[:, is_closed]
    step_ms = 1000 * (angles[1] - angles[0]) / (6 * firing.rpm)
    rises = (np.diff(closed_bar) / step_ms).max(axis=1)
    chances = share * (rises / REFERENCE_RISE_BAR_MS) ** 2
    burns = firing.burnt_share[:, 0] > cylinder.MIN_BURNT_SHARE
    sound_speeds = cylinder.sound_speed(firing, 1e5 * closed_bar, closed_angles)

    for cycle in np.flatnonzero(burns & (rng.random(len(bar)) < chances)):
        onset_deg = firing.ca50[cycle] + rng.uniform(*ONSET_SHARE) * firing.duration_deg[cycle]
        elapsed_ms = np.maximum(closed_angles - onset_deg, 0) * 1000 / (6 * firing.rpm[cycle])
        amplitude = RINGING_MS * rises[cycle] * rng.lognormal(0, AMPLITUDE_SPREAD)
        # The gas cools as it expands, so the pitch falls while it rings.
        travelled_m = np.cumsum(sound_speeds[cycle]) * step_ms[cycle] / 1000
        at_sensor, at_wall = _modes(elapsed_ms, travelled_m, rng)
        waves.at_sensor[cycle, is_closed] = amplitude * at_sensor
        waves.at_wall[cycle, is_closed] = amplitude * at_wall
    return waves


def _modes(
    elapsed_ms: Floats, travelled_m: Floats, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """One cycle's ringing at the sensor and at the wall, for a first mode of about 1."""
    decay_ms = DECAY_MS * rng.lognormal(0, DECAY_SPREAD)
    envelope = (1 - np.exp(-elapsed_ms / BUILD_UP_MS)) * np.exp(-elapsed_ms / decay_ms)
    turned = np.radians(NODAL_SCATTER_DEG * rng.normal())
    at_sensor = np.zeros_like(envelope)
    at_wall = np.zeros_like(envelope)
    for mode in MODES:
        phases = 2 * mode.root * travelled_m / cylinder.BORE + rng.uniform(0, 2 * np.pi)
        wave = mode.share * rng.lognormal(0, MODE_SPREAD) * envelope * np.sin(phases)
        at_sensor += wave * np.cos(mode.nodal_lines * turned)
        at_wall += wave * np.cos(mode.nodal_lines * (turned - np.radians(WALL_AZIMUTH_DEG)))
    return at_sensor, at_wall

"""What the sensors at the trigger wheel and the camshaft show, in volts.

Angles are degrees after cylinder 1's first firing TDC.
"""

from dataclasses import dataclass

import numpy as np

from crankwise.codegen.acquisition.wheel import Wheel
from crankwise.codegen.fixed import Floats

TDC_AFTER_GAP_DEG = 114.0  # from the wheel's position 0
TOOTH_VOLTS = 2.0
NOISE_VOLTS = 0.02
LOGIC_VOLTS = 5.0
CAM_RISES_DEG = -200.0
CAM_HIGH_DEG = 180
# The index rises this many pitches before the tooth at position 0, and stays high for one.
INDEX_LEAD = 0.25


@dataclass(frozen=True)
class TriggerWheel:
    """One machined wheel."""

    pattern: Wheel
    errors_deg: Floats
    """How late the tooth at each position is."""
    lost_share: float
    """Of the teeth, which the sensor fails to see."""

    def signal(self, angles: Floats, rng: np.random.Generator) -> Floats:
        """It rises through zero at each tooth, and stays low in a gap."""
        pitches = self._pitches(angles)
        # Each tooth's wave runs from one trough to the next.
        passing = np.floor(pitches + 0.25).astype(np.int64)
        positions = passing % self.pattern.positions
        is_lost = rng.random(np.ptp(passing) + 1) < self.lost_share
        is_seen = ~np.isin(positions, self.pattern.missing) & ~is_lost[passing - passing.min()]
        wave = np.sin(2 * np.pi * (pitches - self.errors_deg[positions] / self.pattern.pitch_deg))
        return TOOTH_VOLTS * np.where(is_seen, wave, -1) + NOISE_VOLTS * rng.normal(size=len(wave))

    def index_signal(self, angles: Floats) -> Floats:
        is_high = (self._pitches(angles) + INDEX_LEAD) % self.pattern.positions < 1
        return np.where(is_high, LOGIC_VOLTS, 0.0)

    def _pitches(self, angles: Floats) -> Floats:
        return (angles + TDC_AFTER_GAP_DEG) / self.pattern.pitch_deg


def cam_signal(angles: Floats) -> Floats:
    return np.where((angles - CAM_RISES_DEG) % 720 < CAM_HIGH_DEG, LOGIC_VOLTS, 0.0)

"""The cylinder's volume against crank angle."""

import numpy as np

from crankwise.codegen.fixed import Floats
from crankwise.trainer.config.section import Section

MM3_PER_CM3 = 1000


class Geometry(Section):
    """A cylinder and its slider-crank. Angles are degrees after the piston's top dead centre."""

    bore_mm: float
    stroke_mm: float
    rod_mm: float
    compression_ratio: float
    pin_offset_mm: float = 0.0

    @property
    def swept_cm3(self) -> float:
        travel_mm = self._pin_height_mm(+1) - self._pin_height_mm(-1)
        return self._piston_area_mm2 * travel_mm / MM3_PER_CM3

    @property
    def clearance_cm3(self) -> float:
        """The volume at top dead centre."""
        return self.swept_cm3 / (self.compression_ratio - 1)

    @property
    def largest_cm3(self) -> float:
        """The volume at bottom dead centre."""
        return self.clearance_cm3 + self.swept_cm3

    def volume_cm3(self, angles: Floats) -> Floats:
        """The volume at each angle, in the shape of `angles`."""
        crank_mm = self.stroke_mm / 2
        # With an offset pin, the piston is highest a little after the crank is upright.
        tilt_at_tdc = np.arcsin(self.pin_offset_mm / (self.rod_mm + crank_mm))
        turn = np.radians(angles) + tilt_at_tdc
        rod_sideways_mm = crank_mm * np.sin(turn) - self.pin_offset_mm
        height_mm = crank_mm * np.cos(turn) + np.sqrt(self.rod_mm**2 - rod_sideways_mm**2)
        travel_mm = self._pin_height_mm(+1) - height_mm
        return self.clearance_cm3 + self._piston_area_mm2 * travel_mm / MM3_PER_CM3

    @property
    def _piston_area_mm2(self) -> float:
        return np.pi / 4 * self.bore_mm**2

    def _pin_height_mm(self, crank_direction: int) -> float:
        """Above the crankshaft, with the crank in line with the rod (+1) or folded back (-1)."""
        reach_mm = self.rod_mm + crank_direction * self.stroke_mm / 2
        return float(np.sqrt(reach_mm**2 - self.pin_offset_mm**2))

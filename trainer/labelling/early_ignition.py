"""Finds the cycles that ignite so early that their burn passes for compression.

Pegging would take such a burn for the sensor's offset, and that offset looks like late heat: the
earliest burn of a run would be labelled its latest.
"""

import numpy as np
from scipy.stats import median_abs_deviation

from crankwise.codegen.fixed import Floats
from crankwise.trainer.labelling import combustion
from crankwise.trainer.labelling.plan import PressurePlan

COMPRESSION_STROKE_DEG = (combustion.BDC_DEG, 0.0)
STRETCHES = 9  # into which the compression is cut; the first, middle and last are compared
# A burn adds more than all of these to the rise over the second half of the compression.
LEAST_SHARE = 0.25  # of the usual rise
LEAST_DEVIATIONS = 8.0  # of the other cycles' scatter
LEAST_BAR = 0.5


def ignites_too_early(plan: PressurePlan, pressure_bar: Floats, angles: Floats) -> np.ndarray:
    """For one cylinder's cycles, shaped (cycle, sample), of which most are taken to be sound."""
    is_in_stroke = combustion.within(angles, COMPRESSION_STROKE_DEG)
    usual_bar = np.median(pressure_bar[:, is_in_stroke], axis=0)
    start_deg, end_deg = combustion.compression_deg(plan, usual_bar, angles[is_in_stroke])
    # Nothing may burn before the window opens, nor where the polytrope pegs the pressure.
    unburnt_until_deg, _ = plan.settings.burn_window_deg
    if plan.settings.pegging == "polytropic":
        unburnt_until_deg = max(unburnt_until_deg, end_deg)
    is_compressing = combustion.within(angles, (start_deg, unburnt_until_deg))
    if is_compressing.sum() < STRETCHES:
        return np.zeros(len(pressure_bar), dtype=bool)

    stretches = np.array_split(pressure_bar[:, is_compressing], STRETCHES, axis=1)
    # Medians, since an ignition coil's spike is no burn.
    first, middle, last = (np.median(stretches[each], axis=1) for each in (0, STRETCHES // 2, -1))
    early_rise = middle - first
    late_rise = last - middle

    # Both rises follow the intake pressure, so a change of load leaves their ratio alone.
    usual_ratio = np.median(late_rise) / max(np.median(early_rise), 1e-9)
    # At least the usual, so that noise which lowers the early rise makes no burn of the late one.
    expected_rise = usual_ratio * np.maximum(early_rise, np.median(early_rise))
    excess = late_rise - expected_rise
    scatter = median_abs_deviation(excess, scale="normal")
    least = max(LEAST_DEVIATIONS * scatter, LEAST_BAR)
    return excess > np.maximum(LEAST_SHARE * expected_rise, least)

"""Where one cylinder's mean cycle puts the true top dead centre (TDC).

A mean cycle is pressure in bar with any offset. An error is how much later the true TDC is than
the stated one.
"""

from dataclasses import dataclass

import numpy as np
from scipy.interpolate import CubicSpline

from crankwise.codegen.fixed import Floats
from crankwise.trainer.labelling import combustion
from crankwise.trainer.labelling.curves import bin_means
from crankwise.trainer.labelling.plan import USUAL_POLYTROPIC_EXPONENT, PressurePlan

# A parabola through the samples so near a motored peak gives its angle.
MOTORED_TOP_DEG = 8.0
# The loss angle runs from about 0.4° to 1.2° between engines, and to more at cranking speed.
MOTORED_SD_DEG = 0.5
# A peak so many standard deviations after the compression's TDC is that of a burn.
BURN_DELAY_SDS = 2.0

# A fired cycle peaks between these angles: from a very early burn with much heat loss, to a
# late one that heats the catalyst.
EARLIEST_PEAK_DEG = -5.0
LATEST_PEAK_DEG = 75.0
# An error in TDC up to this is measured, before anything is refused.
SMALL_ERROR_DEG = 7.0
# The fit works on means over so many degrees, and tries TDC in steps of the second.
BIN_DEG = 2.0
TDC_STEP_DEG = 1.0
# Rich mixtures with much heat loss compress with an exponent near 1.2, and hot air near 1.38.
EXPONENT_SD = 0.07
EXPONENT_STEPS = np.linspace(-2.5, 2.5, 21)
# The fitted stretch of compression is at least this long.
SHORTEST_STRETCH_DEG = 30.0
# A burn starts gently, so the stretch ends this long before it shows.
BURN_MARGIN_DEG = 8.0
# A real compression strays from any polytrope by about this share of its rise.
USUAL_MISFIT = 0.001
# The burn has started where the misfit is so many times its least so far.
BURN_MISFIT = 1.5
# That misfit is a smooth curve, so a stretch holds only about so many independent errors.
INDEPENDENT_ERRORS = 2.0
# What no fit can see: the true compression ratio, heat loss near TDC, fuel that evaporates.
FIRED_SD_DEG = 2.0
# That holds up to this misfit, and grows in proportion beyond it.
CLEAN_MISFIT = 0.002


@dataclass(frozen=True)
class TdcEvidence:
    """What one mean cycle says."""

    error_deg: float
    sd_deg: float
    is_motored: bool


def can_peak_at(peak_deg: float) -> bool:
    """Whether a fair engine's mean cycle can peak here, given a small error in TDC."""
    return EARLIEST_PEAK_DEG - SMALL_ERROR_DEG <= peak_deg <= LATEST_PEAK_DEG


def from_mean_cycle(
    plan: PressurePlan, mean: Floats, angles: Floats, has_burnt: bool
) -> TdcEvidence | None:
    """None where the stated TDC is too far off to start from."""
    if not can_peak_at(angles[mean.argmax()]):
        return None
    if angles[1] - angles[0] > BIN_DEG / 2:
        finer = np.arange(angles[0], angles[-1], BIN_DEG / 4)
        mean = CubicSpline(angles, mean)(finer)
        angles = finer
    from_compression = _from_compression(plan, mean, angles)
    if has_burnt:
        return from_compression
    # A wrong TDC can hide a light burn, but not that its peak comes well after the compression's.
    from_peak = _from_motored_peak(plan, mean, angles)
    peak_delay_deg = from_peak.error_deg - from_compression.error_deg
    if peak_delay_deg > BURN_DELAY_SDS * from_compression.sd_deg:
        return from_compression
    return from_peak


def _from_motored_peak(plan: PressurePlan, mean: Floats, angles: Floats) -> TdcEvidence:
    """Without a burn, only heat loss and leakage bring the peak before TDC."""
    is_top = np.abs(angles - angles[mean.argmax()]) <= MOTORED_TOP_DEG
    square, slope, _ = np.polyfit(angles[is_top], mean[is_top], 2)
    peak_deg = -slope / (2 * square)
    return TdcEvidence(
        float(peak_deg + plan.settings.loss_angle_deg), MOTORED_SD_DEG, is_motored=True
    )


def _from_compression(plan: PressurePlan, mean: Floats, angles: Floats) -> TdcEvidence:
    """The TDC at which the compression, up to the start of the burn, is nearest a polytrope.

    The exponent, the charge and the sensor's offset are all unknown. They are told apart from TDC
    only by the last 40° of compression, so an early burn leaves a wide deviation.
    """
    peak_deg = angles[mean.argmax()]
    start_deg = combustion.compression_deg(plan, mean, angles)[0]
    end_deg = max(peak_deg, start_deg + SHORTEST_STRETCH_DEG + BURN_MARGIN_DEG)
    bins = np.arange(start_deg + BIN_DEG / 2, end_deg + BIN_DEG, BIN_DEG)
    pressure = bin_means(_without_drift(mean), angles, bins)

    errors_deg = np.arange(peak_deg - LATEST_PEAK_DEG, peak_deg - EARLIEST_PEAK_DEG, TDC_STEP_DEG)
    exponents = _fair_exponents(plan)
    volumes = plan.geometry.volume_cm3(bins - errors_deg[:, None]) / plan.geometry.largest_cm3
    # Shaped (exponent, error, length of the stretch).
    misfits = _misfits_by_length(volumes ** -exponents[:, None, None], pressure)

    least_misfits = misfits.min(axis=(0, 1))
    last = _last_bin_before_burn(least_misfits)

    usual_misfit = max(USUAL_MISFIT**2, least_misfits[last])
    chi_square = INDEPENDENT_ERRORS * misfits[:, :, last] / usual_misfit
    chi_square += EXPONENT_STEPS[:, None] ** 2
    likelihood = np.exp((chi_square.min() - chi_square) / 2).sum(axis=0)
    error_deg = np.average(errors_deg, weights=likelihood)
    variance = np.average((errors_deg - error_deg) ** 2, weights=likelihood)
    # The noisier the curve, the more of a gentle burn can pass for compression.
    unseen_deg = FIRED_SD_DEG * max(1, np.sqrt(usual_misfit) / CLEAN_MISFIT)
    sd_deg = np.sqrt(variance + unseen_deg**2)
    return TdcEvidence(float(error_deg), float(sd_deg), is_motored=False)


def _fair_exponents(plan: PressurePlan) -> Floats:
    """One for each of `EXPONENT_STEPS`. They span both air and a gas of the stated gamma."""
    middle = (USUAL_POLYTROPIC_EXPONENT + plan.polytropic_exponent) / 2
    sd = np.hypot(EXPONENT_SD, middle - USUAL_POLYTROPIC_EXPONENT)
    return middle + sd * EXPONENT_STEPS


def _last_bin_before_burn(misfits: Floats) -> int:
    """Given the best polytrope's misfit for each length of the stretch.

    As the stretch grows, the rise outgrows the noise and the misfit falls, until the burn starts.
    """
    shortest = round(SHORTEST_STRETCH_DEG / BIN_DEG) - 1
    misfits = np.maximum(misfits[shortest:], USUAL_MISFIT**2)
    is_burning = misfits > BURN_MISFIT**2 * np.minimum.accumulate(misfits)
    first_burning = is_burning.argmax() if is_burning.any() else len(misfits)
    return shortest + max(int(first_burning) - round(BURN_MARGIN_DEG / BIN_DEG), 0)


def _without_drift(mean: Floats) -> Floats:
    """A cycle ends at the pressure at which the next starts, unless its sensor drifts."""
    return mean - np.linspace(0, mean[-1] - mean[0], len(mean))


def _misfits_by_length(shapes: Floats, pressure: Floats) -> Floats:
    """The mean square error of `scale * shape + offset`, fitted to the first 1, 2, ... bins.

    It is relative to the square of the pressure's rise over those bins.
    """
    counts = np.arange(1, len(pressure) + 1)

    def running_mean(values: Floats) -> Floats:
        return np.cumsum(values, axis=-1) / counts

    pressure = pressure - pressure[0]
    mean_shape = running_mean(shapes)
    mean_pressure = running_mean(pressure)
    shape_variance = running_mean(shapes**2) - mean_shape**2
    pressure_variance = running_mean(pressure**2) - mean_pressure**2
    covariance = running_mean(shapes * pressure) - mean_shape * mean_pressure

    explained = np.maximum(covariance, 0) ** 2 / np.maximum(shape_variance, 1e-30)
    rise = np.maximum.accumulate(np.abs(pressure))
    return (pressure_variance - explained) / np.maximum(rise**2, 1e-30)

"""Set-up mistakes that show in the cut pressure: its unit, its TDC, and cycles in which the sensor dropped out."""

import numpy as np

from crankwise.codegen.errors import InputError
from crankwise.codegen.fixed import Floats
from crankwise.trainer.config import Config
from crankwise.trainer.cutting.plausibility import ADVICE, check_shape
from crankwise.trainer.labelling.plan import pressure_plan
from crankwise.trainer.readers import Recording
from crankwise.trainer.sources import Source

INTAKE_BAR = (0.17, 6.5)  # from a throttled idle to a highly boosted engine
PEAK_DEG = (-8.0, 50.0)
# Heat loss and the true exponent put the fit of a fired cycle up to 12 degrees late.
FIRED_TDC_ERRORS, MOTORED_TDC_ERRORS = (-7.0, 15.0), (-5.0, 5.0)


def without_compression(pressure: Floats, angles: Floats) -> np.ndarray:
    """Even a misfire has its compression, so these cycles are the sensor's fault."""
    rise = pressure[:, np.abs(angles + 15) <= 10].mean(axis=1) - pressure[
        :, np.abs(angles + 110) <= 20
    ].mean(axis=1)
    return rise < 0.25 * np.percentile(rise, 75)


def motored_tdc_error(config: Config, mean: Floats, angles: Floats) -> float:
    """How much later the true TDC is. Heat loss brings the peak a little before it."""
    near = np.abs(angles - angles[mean.argmax()]) <= 8
    curve, slope, _ = np.polyfit(angles[near], mean[near], 2)
    return float(-slope / (2 * curve) + config.labels.loss_angle_deg)


def _compression_fit(config: Config, mean: Floats, angles: Floats) -> tuple[float, float]:
    """The pressure at BDC that the compression implies, and the shift of TDC that makes it nearest a polytrope."""
    peak = angles[mean.argmax()]
    within = (angles >= peak + config.compression_deg[0] - 15) & (angles <= peak - 42)
    fits = []
    geometry = pressure_plan(config).geometry
    for shift in np.arange(round(peak) - 42.0, peak + 30):
        volume = geometry.volume_cm3(angles[within] - shift) / geometry.largest_cm3
        (scale, _), residual, *_ = np.polyfit(volume**-1.32, mean[within], 1, full=True)
        fits.append((residual[0], shift, scale))
    return min(fits)[2], min(fits)[1]


def check_pressure(
    config: Config, source: Source, pressure: Floats, angles: Floats, motored: bool
) -> float | None:
    """Stop at a likely mistake in one cylinder's cycles. A motored run gives its TDC error."""
    mean = pressure.mean(axis=0)
    check_shape(Recording(source.path, []), mean)
    peak, (intake, shift) = angles[mean.argmax()], _compression_fit(config, mean, angles)
    keys = "[data] angle and tdc_offset_deg" if config.data.angle else "[data] tdc_deg"
    if not PEAK_DEG[0] <= peak <= PEAK_DEG[1]:
        raise InputError(
            f"{source.path}: its pressure peaks {peak:.0f}° after TDC, so TDC is not where it is said to be. "
            f"Check {keys} and [engine] firing_order. {ADVICE}"
        )
    error = motored_tdc_error(config, mean, angles) if motored else shift
    earliest, latest = MOTORED_TDC_ERRORS if motored else FIRED_TDC_ERRORS
    if not earliest <= error <= latest:
        raise InputError(
            f"{source.path}: its compression suggests that TDC is about {abs(error):.0f}° "
            f"{'later' if error > 0 else 'earlier'} than stated. Check {keys}, and [engine]. {ADVICE}"
        )
    if not INTAKE_BAR[0] <= intake <= INTAKE_BAR[1]:
        raise InputError(
            f"{source.path}: its compression implies an intake pressure of {intake:.3g} bar, so the pressure is "
            f"probably not in bar. Set [data] bar_per_unit: 10 for MPa, 0.01 for kPa, or the sensor's "
            f"bar a volt. {ADVICE}"
        )
    return error if motored else None

"""Separates the burn from the chamber's ringing, by frequency in hertz.

Curves are shaped (cycle, sample), at even steps of crank angle. The filters shift nothing in angle.
"""

import numpy as np
from scipy import fft
from scipy.ndimage import gaussian_filter1d

from crankwise.codegen.fixed import Floats
from crankwise.trainer.labelling.plan import PressurePlan

DEG_PER_S_AT_ONE_RPM = 6.0

# Draper's equation gives the chamber's lowest mode: 1.841 c / (pi bore), or 6.5 kHz at 86 mm.
FIRST_MODE_ROOT = 1.841
BURNT_GAS_SOUND_M_S = 950.0

# A burn lies below these corners, and a car engine's ringing at twice the second. A wider bore
# rings lower, and they fall with it.
CAR_BORE_MM = 86.0
HEAT_BELOW_HZ = 2000.0
RINGING_ABOVE_HZ = 3000.0
# Above the modes that carry any energy, there is only noise.
RINGING_BELOW_HZ = 25000.0
# Of the Butterworth filters, each of which is applied forwards and backwards.
PRESSURE_FILTER_ORDER = 4
RINGING_FILTER_ORDER = 6

# Below this speed the filters stay as wide in angle as they are here, or noise would get through.
SLOWEST_RPM = 1500.0

# With fewer samples to a period of the lowest mode, an anti-alias filter has already damped it.
MIN_SAMPLES_PER_RING = 2.5
# Interpolated to so many samples a period, a crest is missed by 2 % at most.
CREST_SAMPLES_PER_RING = 16


def first_mode_hz(plan: PressurePlan) -> float:
    """The lowest frequency at which the burnt gas rings."""
    return FIRST_MODE_ROOT * BURNT_GAS_SOUND_M_S / (np.pi * plan.geometry.bore_mm / 1000)


def sample_rates_hz(angles: Floats, rpm: Floats) -> Floats:
    """Each cycle's samples a second."""
    return DEG_PER_S_AT_ONE_RPM * rpm / (angles[1] - angles[0])


def smoothed_heat(plan: PressurePlan, heat: Floats, angles: Floats, rpm: Floats | None) -> Floats:
    """Cumulative heat after a Gaussian filter, which never overshoots the end of a fast burn.

    `rpm` has each cycle's speed, if that is known.
    """
    if plan.smoothing_is_stated or rpm is None:
        return _smoothed_in_angle(plan, heat, angles)
    corners = _per_sample(_for_bore(plan, HEAT_BELOW_HZ), angles, rpm)
    half_power = np.sqrt(0.5)
    gain = half_power ** (_relative_frequencies(len(angles), corners) ** 2)
    return fft.idct(fft.dct(heat) * gain)


def pressure_without_ringing(
    plan: PressurePlan, pressure: Floats, angles: Floats, rpm: Floats | None
) -> Floats:
    """Pressure after a steep low-pass filter, which keeps the whole slope of a fast burn."""
    if plan.smoothing_is_stated or rpm is None:
        return _smoothed_in_angle(plan, pressure, angles)
    corners = _per_sample(_for_bore(plan, RINGING_ABOVE_HZ), angles, rpm)
    gain = _butterworth_gain(len(angles), corners, PRESSURE_FILTER_ORDER)
    return fft.idct(fft.dct(pressure) * gain)


def ringing_amplitude(
    plan: PressurePlan, pressure: Floats, angles: Floats, rpm: Floats, window: tuple[float, float]
) -> Floats:
    """Each cycle's largest band-passed pressure within `window`, upwards or downwards."""
    samples = len(angles)
    rates_hz = sample_rates_hz(angles, rpm)
    lowest = _for_bore(plan, RINGING_ABOVE_HZ) / rates_hz
    highest = RINGING_BELOW_HZ / rates_hz
    high_pass = 1 - _butterworth_gain(samples, lowest, RINGING_FILTER_ORDER)
    gain = high_pass * _butterworth_gain(samples, highest, RINGING_FILTER_ORDER)

    # Crests lie between the samples. A longer inverse transform interpolates them.
    finer = int(np.ceil(CREST_SAMPLES_PER_RING * first_mode_hz(plan) / rates_hz.min()))
    ringing = finer * fft.idct(fft.dct(pressure) * gain, n=finer * samples)
    is_inside = np.repeat((angles >= window[0]) & (angles <= window[1]), finer)
    return np.abs(ringing[:, is_inside]).max(axis=1)


def _for_bore(plan: PressurePlan, car_hz: float) -> float:
    return car_hz * min(1.0, CAR_BORE_MM / plan.geometry.bore_mm)


def _per_sample(corner_hz: float, angles: Floats, rpm: Floats) -> Floats:
    """Each cycle's corner of a low-pass filter, in periods a sample."""
    return corner_hz / sample_rates_hz(angles, np.fmax(rpm, SLOWEST_RPM))


def _relative_frequencies(samples: int, corners: Floats) -> Floats:
    """The frequency of each term of a cosine transform, over each cycle's corner."""
    return np.arange(samples) / (2 * samples) / corners[:, None]


def _butterworth_gain(samples: int, corners: Floats, order: int) -> Floats:
    return 1 / (1 + _relative_frequencies(samples, corners) ** (2 * order))


def _smoothed_in_angle(plan: PressurePlan, curves: Floats, angles: Floats) -> Floats:
    deviation_deg = plan.settings.smoothing_deg
    if not deviation_deg:
        return curves
    return gaussian_filter1d(curves, deviation_deg / (angles[1] - angles[0]), mode="nearest")

"""Separates the burn from the chamber's ringing, by frequency in hertz.

Curves are shaped (cycle, sample), at even steps of crank angle. The filters shift nothing in angle.
"""

import numpy as np
from scipy import fft
from scipy.ndimage import gaussian_filter1d

from crankwise.codegen.fixed import Floats
from crankwise.trainer.labelling.plan import PressurePlan, Span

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
# The ringing's filter is the steeper, so that a fast burn does not leak into it.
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
    spectrum = _Spectrum(heat, sample_rates_hz(angles, np.fmax(rpm, SLOWEST_RPM)))
    return spectrum.filtered(spectrum.gaussian(_for_bore(plan, HEAT_BELOW_HZ)))


def pressure_without_ringing(
    plan: PressurePlan, pressure: Floats, angles: Floats, rpm: Floats | None
) -> Floats:
    """Pressure after a steep low-pass filter, which keeps the whole slope of a fast burn."""
    if plan.smoothing_is_stated or rpm is None:
        return _smoothed_in_angle(plan, pressure, angles)
    spectrum = _Spectrum(pressure, sample_rates_hz(angles, np.fmax(rpm, SLOWEST_RPM)))
    corner_hz = _for_bore(plan, RINGING_ABOVE_HZ)
    return spectrum.filtered(spectrum.butterworth(corner_hz, PRESSURE_FILTER_ORDER))


def ringing_amplitude(
    plan: PressurePlan, pressure: Floats, angles: Floats, rpm: Floats, window: Span
) -> Floats:
    """Each cycle's largest band-passed pressure within `window`, upwards or downwards."""
    rates_hz = sample_rates_hz(angles, rpm)
    spectrum = _Spectrum(pressure, rates_hz)
    high_pass = 1 - spectrum.butterworth(_for_bore(plan, RINGING_ABOVE_HZ), RINGING_FILTER_ORDER)
    band_pass = high_pass * spectrum.butterworth(RINGING_BELOW_HZ, RINGING_FILTER_ORDER)

    # Crests lie between the samples.
    finer = int(np.ceil(CREST_SAMPLES_PER_RING * first_mode_hz(plan) / rates_hz.min()))
    is_inside = np.repeat((angles >= window[0]) & (angles <= window[1]), finer)
    return np.abs(spectrum.filtered(band_pass, finer)[:, is_inside]).max(axis=1)


class _Spectrum:
    """The cosine transform of curves, each of which has its own sample rate.

    Unlike Fourier's, it does not join a curve's end to its start. Gains are shaped (cycle, term).
    """

    def __init__(self, curves: Floats, rates_hz: Floats) -> None:
        self._samples = curves.shape[1]
        quick_length = fft.next_fast_len(self._samples, real=True)
        padded = np.pad(curves, ((0, 0), (0, quick_length - self._samples)), mode="edge")
        self._terms = fft.dct(padded)
        self._periods_a_sample = np.arange(quick_length) / (2 * quick_length)
        self._rates_hz = rates_hz

    def butterworth(self, corner_hz: float, order: int) -> Floats:
        """The gain of this low-pass filter, applied forwards and backwards."""
        return 1 / (1 + self._frequency_ratios(corner_hz, 2 * order))

    def gaussian(self, corner_hz: float) -> Floats:
        """The gain of the Gaussian filter that passes half the power at this frequency."""
        return np.exp2(-self._frequency_ratios(corner_hz, 2) / 2)

    def filtered(self, gain: Floats, finer: int = 1) -> Floats:
        """The curves after a filter, interpolated to `finer` times as many samples."""
        curves = fft.idct(self._terms * (finer * gain), n=finer * self._terms.shape[1])
        return curves[:, : finer * self._samples]

    def _frequency_ratios(self, corner_hz: float, power: int) -> Floats:
        """Each term's frequency over the corner's, to this power."""
        return np.outer((self._rates_hz / corner_hz) ** power, self._periods_a_sample**power)


def _for_bore(plan: PressurePlan, car_hz: float) -> float:
    return car_hz * min(1.0, CAR_BORE_MM / plan.geometry.bore_mm)


def _smoothed_in_angle(plan: PressurePlan, curves: Floats, angles: Floats) -> Floats:
    deviation_deg = plan.settings.smoothing_deg
    if not deviation_deg:
        return curves
    return gaussian_filter1d(curves, deviation_deg / (angles[1] - angles[0]), mode="nearest")

"""Separates the burn from the chamber's ringing, by frequency in hertz.

Curves are shaped (cycle, sample), at even steps of crank angle. The filters shift nothing in angle.
"""

import numpy as np
from scipy import fft
from scipy.ndimage import gaussian_filter1d

from crankwise.codegen.fixed import Floats, Ints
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
# A burn whose rise takes fewer periods of that corner reaches past it, so the corner follows it
# up, by this factor at most.
FEWEST_PERIODS_A_RISE = 1.4
MOST_CORNER_LIFT = 1.15
# Above the modes that carry any energy, there is only noise. In a small bore they reach further.
RINGING_BELOW_HZ = 25000.0
RINGING_BELOW_FIRST_MODES = 3.0
FILTER_ORDER = 6  # steep, so that neither the burn nor the ringing leaks into the other

# As shares of the first mode's frequency: above a burn and below the ringing, where the pulse of
# a sudden onset stands alone.
ONSET_BAND = (0.4, 0.65)
ONSET_FILTER_ORDER = 4
# A sine that starts at once has an area of its amplitude over its angular frequency. This leaves
# room for a cooler gas, which rings lower.
LARGEST_ONSET_AREA = 1.2

# Below this speed the filters stay as wide in angle as they are here, or noise would get through.
# It falls with the corners, so that a wide bore's filters are no wider in angle than a car's.
SLOWEST_RPM = 1500.0

# With fewer samples to a period of the lowest mode, an anti-alias filter has already damped it.
MIN_SAMPLES_PER_RING = 2.5
# Interpolated to so many samples a period, a crest is missed by 2 % at most.
CREST_SAMPLES_PER_RING = 16

# So many periods of the first mode after its crest, ringing keeps a share of it above the noise.
RINGS_ON_PERIODS = np.linspace(4, 7, 49)
RINGS_ON_SHARE = 0.15
SURELY_RINGS_SHARE = 0.3  # or this share with the noise, where that hides faint ringing


def first_mode_hz(plan: PressurePlan) -> float:
    """The lowest frequency at which the burnt gas rings."""
    return FIRST_MODE_ROOT * BURNT_GAS_SOUND_M_S / (np.pi * plan.geometry.bore_mm / 1000)


def sample_rates_hz(angles: Floats, rpm: Floats) -> Floats:
    """Each cycle's samples a second."""
    return DEG_PER_S_AT_ONE_RPM * rpm / (angles[1] - angles[0])


def _low_pass_rates_hz(plan: PressurePlan, angles: Floats, rpm: Floats) -> Floats:
    return sample_rates_hz(angles, np.fmax(rpm, _for_bore(plan, SLOWEST_RPM)))


def smoothed_heat(plan: PressurePlan, heat: Floats, angles: Floats, rpm: Floats | None) -> Floats:
    """Cumulative heat after a Gaussian filter, which never overshoots the end of a fast burn.

    `rpm` has each cycle's speed, if that is known.
    """
    if plan.smoothing_is_stated or rpm is None:
        return _smoothed_in_angle(plan, heat, angles)
    spectrum = _Spectrum(heat, _low_pass_rates_hz(plan, angles, rpm))
    return spectrum.filtered(spectrum.gaussian(_for_bore(plan, HEAT_BELOW_HZ)))


def pressure_without_ringing(
    plan: PressurePlan, pressure: Floats, angles: Floats, rpm: Floats | None, window: Span
) -> Floats:
    """Pressure after a steep low-pass filter, which keeps the whole slope of a fast burn.

    Ringing may start within `window`.
    """
    if plan.smoothing_is_stated or rpm is None:
        return _smoothed_in_angle(plan, pressure, angles)
    pressure = pressure.copy()
    rates_hz = sample_rates_hz(angles, rpm)
    is_fine = rates_hz >= MIN_SAMPLES_PER_RING * first_mode_hz(plan)
    if is_fine.any():
        is_inside = (angles >= window[0]) & (angles <= window[1])
        onsets, areas = _onset_pulses(plan, pressure[is_fine], rates_hz[is_fine], is_inside)
        pressure[is_fine, onsets] -= areas

    spectrum = _Spectrum(pressure, _low_pass_rates_hz(plan, angles, rpm))
    return spectrum.filtered(_below_the_ringing(plan, spectrum))


def _below_the_ringing(plan: PressurePlan, spectrum: "_Spectrum") -> Floats:
    """The gain of the low-pass filter that parts each cycle's burn from its ringing."""
    corner_hz = _for_bore(plan, RINGING_ABOVE_HZ)
    smooth = spectrum.filtered(spectrum.butterworth(corner_hz, FILTER_ORDER))
    steepest_bar_s = np.diff(smooth).max(axis=1) * spectrum.rates_hz
    rises_a_second = steepest_bar_s / np.maximum(np.ptp(smooth, axis=1), 1e-12)
    wanted_hz = FEWEST_PERIODS_A_RISE * rises_a_second
    corners_hz = np.clip(wanted_hz, corner_hz, MOST_CORNER_LIFT * corner_hz)
    return spectrum.butterworth(corners_hz, FILTER_ORDER)


def _onset_pulses(
    plan: PressurePlan, pressure: Floats, rates_hz: Floats, is_inside: np.ndarray
) -> tuple[Ints, Floats]:
    """The sample at which each cycle starts to ring, and the pulse there, in bar times samples.

    A wave that starts suddenly does not average to zero. What is left is a pulse, which any
    low-pass filter passes, and which would bend the top and the slope of a slow burn. A pulse is
    equally strong at every frequency, so a band that holds nothing else measures it. Ringing that
    builds up gently has next to none.
    """
    spectrum = _Spectrum(pressure, rates_hz)
    high_pass = 1 - spectrum.butterworth(_for_bore(plan, RINGING_ABOVE_HZ), FILTER_ORDER)
    swings = np.abs(spectrum.filtered(high_pass)) * is_inside
    amplitudes = swings.max(axis=1)
    onsets = (swings >= amplitudes[:, None] / 2).argmax(axis=1)

    mode_hz = first_mode_hz(plan)
    low, high = (spectrum.butterworth(share * mode_hz, ONSET_FILTER_ORDER) for share in ONSET_BAND)
    band = high * (1 - low)
    # Without its resonance, the ringing is nothing but that pulse.
    in_band = spectrum.filtered(band * spectrum.without_resonance(mode_hz))
    areas = in_band[np.arange(len(onsets)), onsets] / band.mean(axis=1)

    largest = LARGEST_ONSET_AREA * amplitudes * rates_hz / (2 * np.pi * mode_hz)
    return onsets, np.clip(areas, -largest, largest)


def ringing_amplitude(
    plan: PressurePlan,
    pressure: Floats,
    angles: Floats,
    rpm: Floats,
    window: Span,
    burn_starts_deg: Floats,
) -> Floats:
    """Each cycle's largest band-passed pressure within `window`, upwards or downwards.

    Before the burn starts, a swing that does not ring on is the ignition's interference.
    """
    mode_hz = first_mode_hz(plan)
    rates_hz = sample_rates_hz(angles, rpm)
    spectrum = _Spectrum(pressure, rates_hz)
    high_pass = 1 - _below_the_ringing(plan, spectrum)
    top_hz = max(RINGING_BELOW_HZ, RINGING_BELOW_FIRST_MODES * mode_hz)
    band_pass = high_pass * spectrum.butterworth(top_hz, FILTER_ORDER)

    # Crests lie between the samples.
    finer = int(np.ceil(CREST_SAMPLES_PER_RING * mode_hz / rates_hz.min()))
    fine_angles = np.repeat(angles, finer)
    is_inside = (fine_angles >= window[0]) & (fine_angles <= window[1])
    all_swings = np.abs(spectrum.filtered(band_pass, finer))
    swings = all_swings[:, is_inside]

    noise = all_swings[:, fine_angles < window[0]].max(axis=1)
    has_spike = _is_lone_spike(swings, noise, finer * rates_hz / mode_hz)
    is_before_burn = fine_angles[is_inside] < burn_starts_deg[:, None]
    return np.where(is_before_burn & has_spike[:, None], 0, swings).max(axis=1)


def _is_lone_spike(swings: Floats, noise: Floats, samples_a_period: Floats) -> np.ndarray:
    """Whether each cycle's largest swing stands out of the noise, and does not ring on."""
    delays = np.outer(samples_a_period, RINGS_ON_PERIODS).astype(int)
    later = np.minimum(swings.argmax(axis=1)[:, None] + delays, swings.shape[1] - 1)
    later_swings = np.take_along_axis(swings, later, axis=1)
    largest = swings.max(axis=1)
    least_ringing = np.minimum(noise + RINGS_ON_SHARE * largest, SURELY_RINGS_SHARE * largest)
    return later_swings.max(axis=1) < least_ringing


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
        self.rates_hz = rates_hz

    def butterworth(self, corner_hz: float | Floats, order: int) -> Floats:
        """The gain of this low-pass filter, applied forwards and backwards."""
        return 1 / (1 + self._frequency_ratios(corner_hz, 2 * order))

    def gaussian(self, corner_hz: float) -> Floats:
        """The gain of the Gaussian filter that passes half the power at this frequency."""
        return np.exp2(-self._frequency_ratios(corner_hz, 2) / 2)

    def without_resonance(self, resonance_hz: float) -> Floats:
        """The gain that undoes an undamped resonance below its frequency, and is 0 above."""
        return np.maximum(1 - self._frequency_ratios(resonance_hz, 2), 0)

    def filtered(self, gain: Floats, finer: int = 1) -> Floats:
        """The curves after a filter, interpolated to `finer` times as many samples."""
        curves = fft.idct(self._terms * (finer * gain), n=finer * self._terms.shape[1])
        return curves[:, : finer * self._samples]

    def _frequency_ratios(self, corner_hz: float | Floats, power: int) -> Floats:
        """Each term's frequency over the corner's, to this power."""
        return np.outer((self.rates_hz / corner_hz) ** power, self._periods_a_sample**power)


def _for_bore(plan: PressurePlan, in_a_car: float) -> float:
    return in_a_car * min(1.0, CAR_BORE_MM / plan.geometry.bore_mm)


def _smoothed_in_angle(plan: PressurePlan, curves: Floats, angles: Floats) -> Floats:
    deviation_deg = plan.settings.smoothing_deg
    if not deviation_deg:
        return curves
    return gaussian_filter1d(curves, deviation_deg / (angles[1] - angles[0]), mode="nearest")

"""The angle at which a cycle's pressure peaks.

The top is so flat that noise or ringing would move its highest sample, so a polynomial is fitted to
it. A wide fit averages them away, but cannot follow a diesel's shoulder or a second hump. Each
cycle therefore gets the widest fit that still follows its curve.
"""

import numpy as np
from numpy.polynomial import polynomial

from crankwise.codegen.fixed import Floats

DEGREE = 6  # a lower one cannot follow a top that a late burn makes lopsided
HALF_WIDTHS_DEG = np.geomspace(3, 16, 9)
LEAST_HALF_WIDTH = DEGREE // 2  # samples, which just determine the polynomial
# Compression is smooth, so whatever a polynomial misses in this much of it is noise.
COMPRESSION_DEG = 40.0
NOISE_MARGIN = 1.5  # since so short a stretch measures the noise only roughly
# Of the RMS that the filter removed. A little of any ringing gets through it.
LEAKED_SHARE = 0.25
TRIALS = np.linspace(-0.5, 0.5, 501)  # where the polynomial's top is sought, in half widths


def peak_deg(pressure_bar: Floats, smooth_bar: Floats, angles: Floats) -> Floats:
    """For pressures shaped (cycle, sample), before and after their low-pass filter.

    They start in the compression stroke, well before the burn.
    """
    step_deg = angles[1] - angles[0]
    half_widths = np.maximum(np.round(HALF_WIDTHS_DEG / step_deg), LEAST_HALF_WIDTH).astype(int)
    allowed_misfit_bar = _allowed_misfit_bar(pressure_bar, smooth_bar, step_deg)
    highest = smooth_bar.argmax(axis=1)

    polynomials = np.zeros((len(smooth_bar), DEGREE + 1))
    chosen_half_widths = np.zeros(len(smooth_bar))
    for half_width in np.unique(half_widths):
        offsets = np.arange(-half_width, half_width + 1)
        neighbours = np.clip(highest[:, None] + offsets, 0, len(angles) - 1)
        fits, misfit_bar = _fitted(np.take_along_axis(smooth_bar, neighbours, axis=1))
        is_narrowest = half_width == half_widths[0]
        follows = is_narrowest | (misfit_bar <= allowed_misfit_bar)
        polynomials[follows] = fits[follows]
        chosen_half_widths[follows] = half_width

    vertices = TRIALS[polynomial.polyval(TRIALS, polynomials.T).argmax(axis=1)]
    return angles[highest] + vertices * chosen_half_widths * step_deg


def _allowed_misfit_bar(pressure_bar: Floats, smooth_bar: Floats, step_deg: float) -> Floats:
    """The RMS of the noise and ringing that are left in each smooth curve."""
    compression_samples = max(round(COMPRESSION_DEG / step_deg), DEGREE + 1)
    _, noise_bar = _fitted(smooth_bar[:, :compression_samples])
    removed_bar = (pressure_bar - smooth_bar).std(axis=1)
    return np.hypot(NOISE_MARGIN * noise_bar, LEAKED_SHARE * removed_bar)


def _fitted(stretches_bar: Floats) -> tuple[Floats, Floats]:
    """Each stretch's polynomial from -1 to 1, and the RMS by which it misses."""
    samples = stretches_bar.shape[1]
    half_width = (samples - 1) / 2
    offsets = np.arange(samples) - half_width
    places = offsets / half_width
    # Samples count less towards the ends, where the polynomial fits worst.
    weights = 1 - (offsets / (half_width + 1)) ** 2
    coefficients = polynomial.polyfit(places, stretches_bar.T, DEGREE, w=np.sqrt(weights))
    misses = polynomial.polyval(places, coefficients) - stretches_bar
    return coefficients.T, np.sqrt(np.average(misses**2, axis=1, weights=weights))

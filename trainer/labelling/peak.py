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
TRIALS = np.linspace(-0.5, 0.5, 501)  # where the polynomial's top is sought, in half widths

# A fit may miss the curve by as much as the curve's own noise and ringing.
MARGIN = 1.5  # since short stretches measure those only roughly
COMPRESSION_DEG = 40.0  # is smooth, so all that a polynomial misses there is noise
LEAKED_SHARE = 0.25  # of the RMS that the filter removed; a little of any ringing gets through
# A filter in angle, or aliasing, leaves a ripple on the top. A polynomial misses that about as much
# at this half width as at twice it, whereas it misses a shoulder far more in the wider fit.
NARROW_HALF_WIDTH_DEG = 6.0
LEAST_NARROW_HALF_WIDTH = 5  # samples, so that there is anything to miss
MOST_RIPPLE_GROWTH = 1.5


def peak_deg(pressure_bar: Floats, smooth_bar: Floats, angles: Floats) -> Floats:
    """For pressures shaped (cycle, sample), before and after their low-pass filter.

    They start in the compression stroke, well before the burn.
    """
    step_deg = angles[1] - angles[0]
    half_widths = np.maximum(np.round(HALF_WIDTHS_DEG / step_deg), LEAST_HALF_WIDTH).astype(int)
    allowed_misfit_bar = _allowed_misfit_bar(pressure_bar, smooth_bar, step_deg)

    polynomials = np.zeros((len(smooth_bar), DEGREE + 1))
    chosen_half_widths = np.zeros(len(smooth_bar))
    for half_width in np.unique(half_widths):
        fits, misfit_bar = _fitted(_tops(smooth_bar, half_width))
        is_narrowest = half_width == half_widths[0]
        follows = is_narrowest | (misfit_bar <= allowed_misfit_bar)
        polynomials[follows] = fits[follows]
        chosen_half_widths[follows] = half_width

    vertices = TRIALS[polynomial.polyval(TRIALS, polynomials.T).argmax(axis=1)]
    return angles[smooth_bar.argmax(axis=1)] + vertices * chosen_half_widths * step_deg


def _allowed_misfit_bar(pressure_bar: Floats, smooth_bar: Floats, step_deg: float) -> Floats:
    """The RMS of the noise and ringing that are left in each smooth curve."""
    compression_samples = max(round(COMPRESSION_DEG / step_deg), DEGREE + 1)
    _, noise_bar = _fitted(smooth_bar[:, :compression_samples])
    removed_bar = (pressure_bar - smooth_bar).std(axis=1)
    noise_and_leak_bar = np.hypot(MARGIN * noise_bar, LEAKED_SHARE * removed_bar)

    half_width = max(round(NARROW_HALF_WIDTH_DEG / step_deg), LEAST_NARROW_HALF_WIDTH)
    _, narrow_bar = _fitted(_tops(smooth_bar, half_width))
    _, wide_bar = _fitted(_tops(smooth_bar, 2 * half_width))
    is_ripple = wide_bar < MOST_RIPPLE_GROWTH * narrow_bar
    return np.maximum(noise_and_leak_bar, np.where(is_ripple, MARGIN * narrow_bar, 0))


def _tops(smooth_bar: Floats, half_width: int) -> Floats:
    """Each cycle's highest sample, with so many on either side."""
    neighbours = smooth_bar.argmax(axis=1)[:, None] + np.arange(-half_width, half_width + 1)
    return np.take_along_axis(smooth_bar, neighbours.clip(0, smooth_bar.shape[1] - 1), axis=1)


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

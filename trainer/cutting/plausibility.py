"""Set-up mistakes that show in a pressure series before it is cut."""

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.signal import fftconvolve, find_peaks

from crankwise.codegen.fixed import Floats
from crankwise.trainer.cutting.plan import CuttingPlan
from crankwise.trainer.readers import Recording

ADVICE = "If the recording is right as it is, set [labels] check_pressure = false."
MAX_DRIFT_DEG = 6.0


def likeness_by_lag(pressure: Floats) -> Floats:
    """The autocorrelation, as far as at least 40 % of the series overlaps."""
    centred = pressure - pressure.mean()
    sums = fftconvolve(centred, centred[::-1])[len(centred) - 1 :][: int(0.6 * len(centred))]
    energy = np.cumsum(centred**2)
    heads, tails = energy[::-1][: len(sums)], energy[-1] - np.append(0, energy)[: len(sums)]
    return sums / np.sqrt(np.maximum(heads * tails, 1e-300))


def period_of(likeness: Floats) -> float | None:
    """The shortest lag that is about as good as any. Its longest multiple gives the fraction."""
    lags = find_peaks(likeness, height=0.6, prominence=0.4)[0]
    if not len(lags):
        return None
    lags = lags[likeness[lags] > 0.92 * likeness[lags].max()]
    period = lags[-1] / round(lags[-1] / lags[0])
    whole = 360 * round(period / 360)
    return float(whole if abs(period - whole) < 3e-4 * period else period)


def _flank(mean: Floats, rise: float) -> int:
    """Where the mean cycle has risen by so much on the way to its peak: too early for combustion to move."""
    before = np.roll(mean, -mean.argmax() - 1)
    return int(mean.argmax() + np.flatnonzero(before <= np.median(mean) + rise)[-1])


def check_shape(recording: Recording, pressure: Floats) -> None:
    smooth = uniform_filter1d(pressure, 9)
    low, middle, high = np.percentile(smooth, [0.5, 50, 99.5])
    if middle - low > 2 * (high - middle) and middle - low > 8 * np.std(pressure - smooth):
        raise recording.error(
            f"its pressure peaks downwards. If the amplifier inverts, negate [data] bar_per_unit. {ADVICE}"
        )
    if high - middle <= 2 * (middle - low):
        raise recording.error(
            f"its pressure shows no compression, so the channel is dead or is not the pressure. Check it. {ADVICE}"
        )


def check_period(plan: CuttingPlan, recording: Recording, pressure: Floats, samples: int) -> None:
    if len(pressure) < samples:
        return
    check_shape(recording, pressure)
    cycles = len(pressure) // samples
    likeness = likeness_by_lag(pressure[: 40 * samples])
    fitted = period_of(likeness)
    if not fitted or len(likeness) <= samples:
        return
    # A few odd cycles can make a long lag the best by chance.
    wrong = (
        likeness[samples] < (0.8 * likeness[round(fitted)] if fitted < 2.5 * samples else 0.5)
        or fitted < 0.75 * samples
    )
    if not wrong and cycles >= 4:
        # A small error shows as a drift from the first cycles to the last.
        third, folded = (
            cycles // 3,
            uniform_filter1d(pressure, 1 + samples // 360)[: cycles * samples].reshape(-1, samples),
        )
        early, late = (np.median(part, axis=0) for part in (folded[:third], folded[-third:]))
        rise = 0.2 * min(mean.max() - np.median(mean) for mean in (early, late))
        drift = (_flank(late, rise) - _flank(early, rise) + samples / 2) % samples - samples / 2
        wrong = abs(drift) * plan.engine.cycle_deg / samples > MAX_DRIFT_DEG
    if wrong:
        keys = (
            "[data] wheel and [engine] strokes" if plan.data.crank else "[data] samples_per_cycle"
        )
        raise recording.error(
            f"its pressure repeats every {fitted:.0f} samples, and a cycle is set to {samples}. Check {keys}; a "
            f"recording that is clocked in time needs its crank signal. {ADVICE}"
        )

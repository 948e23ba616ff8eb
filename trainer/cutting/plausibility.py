"""Set-up mistakes that show in a pressure series before it is cut."""

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.signal import fftconvolve, find_peaks

from crankwise.codegen.fixed import Floats
from crankwise.trainer.cutting.plan import CuttingPlan
from crankwise.trainer.readers import Recording

ADVICE = "If the recording is right as it is, set [labels] check_pressure = false."

# Compression rises above the median so many times as far as the gas exchange falls below it.
MIN_PEAK_RATIO = 2
SHAPE_PERCENTILES = (0.5, 50, 99.5)
SHAPE_SMOOTHING_SAMPLES = 9
# A downward peak is no noise if it is so many standard deviations deep.
MIN_PEAK_TO_NOISE = 8

# The period is looked for in so many cycles, at lags up to this share of their length.
PERIOD_CYCLES = 40
MAX_LAG_SHARE = 0.6
# A peak of the autocorrelation is a period if it is so high and prominent, and near the best.
MIN_LIKENESS = 0.6
MIN_PROMINENCE = 0.4
NEAR_BEST_SHARE = 0.92
# A period within this share of a whole number of samples a degree is taken to be that.
WHOLE_PERIOD_TOLERANCE = 3e-4
# The stated cycle must repeat this well, as a share of the fitted period's likeness...
MIN_SHARE_OF_FITTED = 0.8
# ...or outright, where the fitted one spans so many cycles that it may be the best by chance.
CHANCE_CYCLES = 2.5
MIN_STATED_LIKENESS = 0.5
# Where misfires take turns, the period spans two cycles or more. The cycles then still compress
# alike, so far before the lowest one's peak: within this share of that rise.
TURNS_CYCLES = 1.9
BEFORE_PEAK_CYCLES = 1 / 24
MOST_COMPRESSION_SPREAD = 0.1
LEAST_COMPRESSION_SHARE = 0.02  # of the highest peak; any less may be noise
# A period below this share of the stated cycle means that the cycle holds several.
MIN_PERIOD_SHARE = 0.75

# A small error in the period shows as a drift from the first cycles to the last.
MAX_DRIFT_DEG = 6.0
MIN_DRIFT_CYCLES = 4
# The drift is measured this far up the peak: too early for combustion to move it.
FLANK_SHARE = 0.2

# Peak pressure lies from a little before TDC to 50° after it, so cylinders differ by less.
MAX_PEAK_SPREAD_DEG = 60.0


def likeness_by_lag(pressure: Floats) -> Floats:
    """The autocorrelation, from -1 to 1, at each lag in samples."""
    centred = pressure - pressure.mean()
    lags = int(MAX_LAG_SHARE * len(centred))
    products = fftconvolve(centred, centred[::-1])[len(centred) - 1 :][:lags]
    energy = np.cumsum(centred**2)
    head_energy = energy[::-1][:lags]
    tail_energy = energy[-1] - np.append(0, energy)[:lags]
    return products / np.sqrt(np.maximum(head_energy * tail_energy, 1e-300))


def period_of(likeness: Floats) -> float | None:
    """The shortest lag that is about as good as any. Its longest multiple gives the fraction."""
    lags = find_peaks(likeness, height=MIN_LIKENESS, prominence=MIN_PROMINENCE)[0]
    if not len(lags):
        return None
    lags = lags[likeness[lags] > NEAR_BEST_SHARE * likeness[lags].max()]
    period = lags[-1] / round(lags[-1] / lags[0])
    whole = 360 * round(period / 360)
    return float(whole if abs(period - whole) < WHOLE_PERIOD_TOLERANCE * period else period)


def check_shape(recording: Recording, pressure: Floats) -> None:
    smooth = uniform_filter1d(pressure, SHAPE_SMOOTHING_SAMPLES)
    low, median, high = np.percentile(smooth, SHAPE_PERCENTILES)
    rise = high - median
    fall = median - low
    if fall > MIN_PEAK_RATIO * rise and fall > MIN_PEAK_TO_NOISE * np.std(pressure - smooth):
        raise recording.error(
            "its pressure peaks downwards. If the amplifier inverts, negate [data] bar_per_unit. "
            f"{ADVICE}"
        )
    if rise <= MIN_PEAK_RATIO * fall:
        raise recording.error(
            "its pressure shows no compression, so the channel is dead or is not the pressure. "
            f"Check it. {ADVICE}"
        )


def check_period(plan: CuttingPlan, recording: Recording, pressure: Floats, samples: int) -> None:
    """Stop unless the pressure repeats once in `samples`."""
    if len(pressure) < samples:
        return
    check_shape(recording, pressure)
    likeness = likeness_by_lag(pressure[: PERIOD_CYCLES * samples])
    period = period_of(likeness)
    if not period or len(likeness) <= samples:
        return
    if period < CHANCE_CYCLES * samples:
        repeats = likeness[samples] >= MIN_SHARE_OF_FITTED * likeness[round(period)]
    else:
        repeats = likeness[samples] >= MIN_STATED_LIKENESS
    if not repeats and period >= TURNS_CYCLES * samples:
        repeats = _compresses_alike(pressure[: PERIOD_CYCLES * samples], samples)
    # A wheel is found anew in every turn, so its angle cannot drift.
    drift = 0.0 if plan.data.crank else _drift(pressure, samples)
    drift_deg = drift * plan.engine.cycle_deg / samples
    has_period = repeats and period >= MIN_PERIOD_SHARE * samples
    if has_period and abs(drift_deg) <= MAX_DRIFT_DEG:
        return
    if has_period and round(period) == samples:
        raise recording.error(
            f"its compression moves by {drift_deg:+.0f} degrees over the run. Lost or extra "
            f"samples do that, and so does a large change of intake pressure. {ADVICE}"
        )
    keys = "[data] wheel and [engine] strokes" if plan.data.crank else "[data] samples_per_cycle"
    raise recording.error(
        f"its pressure repeats every {period:.0f} samples, and a cycle is set to {samples}. "
        f"Check {keys}; a recording that is clocked in time needs its crank signal. {ADVICE}"
    )


def _smooth_cycles(pressure: Floats, samples: int) -> Floats:
    """The whole cycles, shaped (cycle, sample)."""
    smooth = uniform_filter1d(pressure, 1 + samples // 360)
    cycle_count = len(pressure) // samples
    return smooth[: cycle_count * samples].reshape(-1, samples)


def _compresses_alike(pressure: Floats, samples: int) -> bool:
    """A misfire does so. The peak of an HCCI engine's recompression, half a cycle on, does not."""
    cycles = _smooth_cycles(pressure, samples)
    rises = cycles - np.median(cycles, axis=1, keepdims=True)
    lowest_cycle = rises[rises.max(axis=1).argmin()]
    compressed = rises[:, lowest_cycle.argmax() - round(BEFORE_PEAK_CYCLES * samples)]
    is_clear = compressed.min() > LEAST_COMPRESSION_SHARE * rises.max()
    return bool(is_clear and compressed.std() < MOST_COMPRESSION_SPREAD * compressed.mean())


def _drift(pressure: Floats, samples: int) -> float:
    """By how many samples compression comes later in the last third than in the first."""
    cycle_count = len(pressure) // samples
    if cycle_count < MIN_DRIFT_CYCLES:
        return 0.0
    cycles = _smooth_cycles(pressure, samples)
    early = np.median(cycles[: cycle_count // 3], axis=0)
    late = np.median(cycles[-(cycle_count // 3) :], axis=0)
    rise = FLANK_SHARE * min(early.max() - np.median(early), late.max() - np.median(late))
    return _wrapped(_flank(late, rise) - _flank(early, rise), samples)


def _flank(cycle: Floats, rise: float) -> int:
    """The sample at which the cycle has risen by so much, on the way to its peak."""
    up_to_peak = np.roll(cycle, -cycle.argmax() - 1)
    return int(cycle.argmax() + np.flatnonzero(up_to_peak <= np.median(cycle) + rise)[-1])


def _wrapped(difference: float, cycle: float) -> float:
    """The same difference, within half a cycle of 0."""
    return (difference + cycle / 2) % cycle - cycle / 2


def peak_delays_deg(pressures: dict[int, Floats], samples: int, cycle_deg: int) -> dict[int, float]:
    """How long after the first of these cylinders each has its peak, in the mean cycle."""
    peaks_deg = {}
    for cylinder, pressure in pressures.items():
        cycles = pressure[: len(pressure) // samples * samples].reshape(-1, samples)
        mean = uniform_filter1d(cycles.mean(axis=0), 1 + samples // 360, mode="wrap")
        peaks_deg[cylinder] = float(mean.argmax() * cycle_deg / samples)
    first_deg = peaks_deg[min(peaks_deg)]
    return {cylinder: (peak - first_deg) % cycle_deg for cylinder, peak in peaks_deg.items()}


def peaks_fit(delays_deg: dict[int, float], firing_deg: dict[int, float], cycle_deg: int) -> bool:
    """Whether the cylinders' peaks follow each other as these firing angles do."""
    first_deg = firing_deg[min(delays_deg)]
    return all(
        abs(_wrapped(delay - (firing_deg[cylinder] - first_deg), cycle_deg)) <= MAX_PEAK_SPREAD_DEG
        for cylinder, delay in delays_deg.items()
    )


def check_firing_order(
    plan: CuttingPlan, recording: Recording, delays_deg: dict[int, float]
) -> None:
    engine = plan.engine
    if peaks_fit(delays_deg, engine.firing_deg, engine.cycle_deg):
        return
    order = sorted(delays_deg, key=delays_deg.__getitem__)
    peaks = ", ".join(f"cylinder {cylinder} at {delays_deg[cylinder]:.0f}°" for cylinder in order)
    if len(order) == len(engine.firing_order) and order != list(engine.firing_deg):
        advice = f"They suggest firing_order = {order}. Check that, and"
    else:
        advice = "Check firing_order, firing_intervals_deg and"
    raise recording.error(
        f"its pressures do not follow [engine] firing_order = {engine.firing_order}: they peak "
        f"with {peaks}. {advice} the order of [data] pressure. {ADVICE}"
    )

"""A comparator: where a sensor's signal rises through its middle. Places count in samples."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import median_filter, uniform_filter1d

from crankwise.codegen.fixed import Floats, Ints

# Of the swing, on either side of the middle, so that noise does not count an edge twice.
HYSTERESIS = 1 / 8
# An inductive sensor's amplitude follows the speed, which changes little in this time.
BLOCK_S = 0.05
MIN_BLOCK_SAMPLES = 64
# The mean is taken over half a second, which holds several teeth even while cranking.
MEAN_BLOCKS = 11
# Among the samples on one side of the mean: near the crest, but below any spike.
CREST_PERCENTILE = 90
# A swing this much below the largest is the noise of an engine at rest.
MIN_SWING_SHARE = 0.005
# A median over this many teeth ignores spikes, and the overshoot at a gap.
LEVEL_TEETH = 9
# Each pass reaches further into a stretch of weak teeth, as an eccentric wheel gives.
LEVEL_PASSES = 2


@dataclass(frozen=True)
class Levels:
    """The signal's troughs and crests at some places, and linear in between."""

    places: Floats
    low: Floats
    high: Floats

    def scaled(self, values: Floats) -> Floats:
        """The signal with its troughs at -0.5 and its crests at 0.5."""
        samples = np.arange(len(values))
        swing = self.high - self.low
        swing = np.maximum(swing, MIN_SWING_SHARE * swing.max())
        middle = np.interp(samples, self.places, (self.high + self.low) / 2)
        return (values - middle) / np.interp(samples, self.places, swing)


def tooth_edges(values: Floats, rate_hz: float) -> Floats:
    """The rising edges of a signal whose amplitude and offset may change as the engine runs."""
    levels = _levels_by_time(values, rate_hz)
    if levels is None:
        return np.zeros(0)
    edges = _crossings(levels.scaled(values))
    for _ in range(LEVEL_PASSES):
        if len(edges) > LEVEL_TEETH:
            edges = _crossings(_levels_by_tooth(values, edges).scaled(values))
    return edges


def pulse_edges(values: Floats, stretch_count: int) -> Floats:
    """The rising edges of an index or cam signal, whose pulses may be rare and short.

    Each of `stretch_count` equal stretches should hold a pulse, so that spikes are outvoted.
    """
    if len(values) < 2:
        return np.zeros(0)
    stretches = np.array_split(values, min(max(stretch_count, 1), len(values)))
    lows = np.array([stretch.min() for stretch in stretches])
    highs = np.array([stretch.max() for stretch in stretches])
    swings = highs - lows
    typical = np.argsort(swings)[(len(swings) - 1) // 2]
    if swings[typical] <= MIN_SWING_SHARE * swings.max():
        typical = swings.argmax()
    if swings[typical] == 0:
        return np.zeros(0)
    return _crossings((values - lows[typical]) / swings[typical] - 0.5)


def logged_edges(values: Floats) -> Ints:
    """The rows at which a log with a row for each edge goes high."""
    is_high = values > (values.min() + values.max()) / 2
    return np.flatnonzero(is_high[1:] & ~is_high[:-1]) + 1


def _crossings(scaled: Floats) -> Floats:
    """The last rise through zero before each change from clearly low to clearly high."""
    decided = np.flatnonzero(np.abs(scaled) > HYSTERESIS)
    is_high = scaled[decided] > 0
    went_high = decided[1:][is_high[1:] & ~is_high[:-1]]
    rises = np.flatnonzero((scaled[:-1] <= 0) & (scaled[1:] > 0))
    before = rises[np.searchsorted(rises, went_high) - 1]
    return before + scaled[before] / (scaled[before] - scaled[before + 1])


def _levels_by_time(values: Floats, rate_hz: float) -> Levels | None:
    """A first estimate, which needs no teeth to be known. None for a signal that never moves."""
    block_samples = max(round(BLOCK_S * rate_hz), MIN_BLOCK_SAMPLES)
    blocks = np.array_split(values, max(len(values) // block_samples, 1))
    places = (np.arange(len(blocks)) + 0.5) * len(values) / len(blocks)
    means = uniform_filter1d([block.mean() for block in blocks], MEAN_BLOCKS, mode="reflect")
    crests = np.array([_crest(block, mean) for block, mean in zip(blocks, means, strict=True)])
    troughs = np.array([-_crest(-block, -mean) for block, mean in zip(blocks, means, strict=True)])
    if np.isnan(crests).all() or np.isnan(troughs).all():
        return None
    levels = Levels(places, _steadied(troughs), _steadied(crests))
    return levels if (levels.high > levels.low).any() else None


def _crest(block: Floats, mean: float) -> float:
    above = block[block > mean]
    return float(np.percentile(above, CREST_PERCENTILE)) if len(above) else np.nan


def _steadied(levels: Floats) -> Floats:
    """A block within one slow tooth has no level on the other side, and takes its neighbours'."""
    is_known = np.isfinite(levels)
    filled = np.interp(np.arange(len(levels)), np.flatnonzero(is_known), levels[is_known])
    return median_filter(filled, 3, mode="mirror")


def _levels_by_tooth(values: Floats, edges: Floats) -> Levels:
    starts = edges.astype(np.int64) + 1
    troughs = np.minimum.reduceat(values, starts)[:-1]
    crests = np.maximum.reduceat(values, starts)[:-1]
    return Levels(
        places=(edges[:-1] + edges[1:]) / 2,
        low=_smoothed(troughs),
        high=_smoothed(crests),
    )


def _smoothed(levels: Floats) -> Floats:
    """A threshold that jumped from tooth to tooth would jitter their times."""
    typical = median_filter(levels, LEVEL_TEETH, mode="mirror")
    return uniform_filter1d(typical, LEVEL_TEETH, mode="nearest")

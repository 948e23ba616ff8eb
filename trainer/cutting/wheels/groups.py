"""Sorts the intervals between edges into regular ones, gaps and faults, whatever the speed."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import median_filter

from crankwise.codegen.fixed import Floats, Ints


@dataclass(frozen=True)
class Tolerance:
    """How an interval is compared with its neighbours. Lengths are in pitches."""

    neighbours: int
    """On each side. Their median gives the time of one pitch."""
    shortest: float
    longest: float
    """Anything longer is a gap, or has lost a tooth."""


# A spurious edge leaves an interval of at most half a pitch, and a lost tooth one of two.
FINE = Tolerance(neighbours=5, shortest=0.55, longest=1.5)
# Where the speed swings within a few teeth, only the nearest intervals say anything.
COARSE = Tolerance(neighbours=1, shortest=0.75, longest=1.4)
# The speed swings if FINE leaves more scatter than this, and so many times what COARSE leaves.
MAX_FINE_SCATTER = 0.08
SWING_SCATTER_RATIO = 1.5
# An inductive sensor gives the tooth beside a gap up to this much of a pitch out of place.
MAX_DISPLACEMENT = 0.75
SCATTER_PERCENTILE = 90
# A gap's length is off by up to this many times the scatter, for each pitch that is measured.
SCATTER_FACTOR = 1.5


@dataclass(frozen=True)
class Groups:
    """Stretches of edges that follow each other a pitch apart. Arrays have an entry a group."""

    first_edge: Ints
    count: Ints
    gap_before: Floats
    """Pitches since the group before, or NaN where a fault or the start lies between."""
    scatter: float
    """Pitches by which regular intervals are commonly off, through jitter or a swinging speed."""

    def gap_uncertainty(self, pitches: float) -> float:
        """By how many pitches a gap of this length may be misjudged."""
        return SCATTER_FACTOR * self.scatter * (pitches + 2)

    def __len__(self) -> int:
        return len(self.count)


def group_edges(times: Floats) -> Groups:
    """Needs at least three edges, at rising times."""
    fine = _grouped(times, FINE)
    if fine.scatter <= MAX_FINE_SCATTER:
        return fine
    coarse = _grouped(times, COARSE)
    if fine.scatter <= SWING_SCATTER_RATIO * coarse.scatter:
        return fine
    # A gap spans several teeth, over which the swing shows as it does to FINE.
    return replace(coarse, scatter=fine.scatter)


def _grouped(times: Floats, tolerance: Tolerance) -> Groups:
    lengths = _in_pitches(np.diff(times), tolerance)
    is_gap = lengths > tolerance.longest
    is_beside_gap = _before(is_gap, False) | _after(is_gap, False)
    shortest = np.where(is_beside_gap, 1 - MAX_DISPLACEMENT, tolerance.shortest)
    is_regular = ~is_gap & (lengths >= shortest)

    # A displaced tooth lengthens the gap by what it takes from the interval on its other side.
    excess = np.where(is_regular, lengths - 1, 0.0)
    gap_lengths = np.where(is_gap, lengths + _before(excess, 0.0) + _after(excess, 0.0), np.nan)

    breaks = np.flatnonzero(~is_regular)
    first_edge = np.append(0, breaks + 1)
    return Groups(
        first_edge=first_edge,
        count=np.diff(first_edge, append=len(times)),
        gap_before=np.append(np.nan, gap_lengths[breaks]),
        scatter=float(np.percentile(np.abs(excess * ~is_beside_gap), SCATTER_PERCENTILE)),
    )


def _before(values: np.ndarray, fill: float) -> np.ndarray:
    return np.append(fill, values[:-1])


def _after(values: np.ndarray, fill: float) -> np.ndarray:
    return np.append(values[1:], fill)


def _in_pitches(intervals: Floats, tolerance: Tolerance) -> Floats:
    """Each interval at the speed of its neighbours. A first pass keeps gaps out of that speed."""
    logs = np.log(intervals)
    rough = np.exp(logs - _neighbours_mean(logs, tolerance.neighbours))
    is_regular = rough <= tolerance.longest
    # Against a single neighbour that is a gap, a regular interval would look like a spike's.
    if tolerance.neighbours > 1:
        is_regular &= rough >= tolerance.shortest
    if not is_regular.any():
        return rough
    regular_logs = np.interp(np.arange(len(logs)), np.flatnonzero(is_regular), logs[is_regular])
    return np.exp(logs - _neighbours_mean(regular_logs, tolerance.neighbours))


def _neighbours_mean(logs: Floats, neighbours: int) -> Floats:
    """The mean of the median before each entry and the median after it."""
    reach = (neighbours + 1) // 2
    medians = median_filter(np.pad(logs, reach, mode="reflect"), neighbours, mode="mirror")
    return (medians[: -2 * reach] + medians[2 * reach :]) / 2

"""Notices the stretches in which a channel is dead, is clipped or has a gap."""

from typing import NamedTuple

import numpy as np

from crankwise.codegen.fixed import Floats, Ints

# A signal that holds one value for half a record, and for at least so many samples, is dead.
MIN_DEAD_SAMPLES = 32
# A rail is an extreme that comes at least so often...
MIN_RAIL_SAMPLES = 8
# ...and so many times as often as any of the levels just inside it...
RAIL_FACTOR = 6
RAIL_NEIGHBOURS = 8
# ...in a signal with more levels than a switch or a coarse counter has.
MIN_LEVELS = 32
# A pressure peak is clipped if it is flat for so many samples...
MIN_FLAT_SAMPLES = 3
# ...and falls, within its own width, by so many steps of the ADC and this share of the range.
MIN_FLANK_STEPS = 30
MIN_FLANK_SHARE = 0.004
# Ringing is too quick for a flat top, but chance does not end so many crests at one value.
MIN_CUT_CRESTS = 3


class Fault(NamedTuple):
    reason: str
    """Completes "left out, since ..."."""
    cylinder: int | None = None
    """The only one whose records it spoils."""


Faults = dict[Fault, np.ndarray]
"""The samples that cannot be trusted. Where several faults meet, the first names the reason."""


def without_gaps(name: str, values: Floats, cylinder: int | None = None) -> tuple[Floats, Faults]:
    """The series with its NaNs bridged, so that they spoil no filter, and where they were."""
    is_gap = np.isnan(values)
    if not is_gap.any():
        return values, {}
    faults = {Fault(f"{name!r} has a gap", cylinder): is_gap}
    if is_gap.all():
        return np.zeros(len(values)), faults
    return np.interp(np.arange(len(values)), np.flatnonzero(~is_gap), values[~is_gap]), faults


def signal_faults(name: str, values: Floats, record_samples: float) -> Faults:
    least = max(MIN_DEAD_SAMPLES, int(record_samples) // 2)
    is_dead = _marked(len(values), *_stretches(values[1:] == values[:-1], least))
    return {
        Fault(f"the signal {name!r} is dead"): is_dead,
        Fault(f"the signal {name!r} is clipped"): _at_a_rail(values) & ~is_dead,
    }


def pressure_faults(cylinder: int, values: Floats) -> Faults:
    """Once the highest value has shown itself to be a rail, every sample on it is clipped."""
    is_highest = values == values.max()
    is_rail = False
    if is_highest.sum() >= MIN_FLAT_SAMPLES:
        adc_step = np.diff(np.unique(values)).min(initial=np.inf)
        least_fall = max(MIN_FLANK_STEPS * adc_step, MIN_FLANK_SHARE * np.ptp(values))
        is_rail = _has_cut_top(values, least_fall) or _has_cut_crests(values, least_fall)
    return {Fault("the pressure is clipped", cylinder): is_highest & is_rail}


def _has_cut_top(values: Floats, least_fall: float) -> bool:
    """A flat top whose flanks are too steep for a peak that the ADC merely rounded."""
    peak = values.max()
    starts, ends = _stretches(values == peak, MIN_FLAT_SAMPLES)
    widths = ends - starts
    before = values[np.maximum(starts - widths, 0)]
    after = values[np.minimum(ends + widths, len(values) - 1)]
    return bool((peak - np.maximum(before, after) > least_fall).any())


def _has_cut_crests(values: Floats, least_fall: float) -> bool:
    """Crests of knock that all end at the same value, where few other samples come near it."""
    peak = values.max()
    touches = np.flatnonzero(values == peak)
    others = np.sort(values[values < peak])
    # Copies of one cycle share their peak too, but then also the sample before it.
    approaches = set(values[touches - 1]) - {peak}
    if len(approaches) < MIN_CUT_CRESTS or len(others) < len(touches):
        return False
    return bool(peak - others[-len(touches)] > least_fall)


def _at_a_rail(values: Floats) -> np.ndarray:
    marks = np.zeros(len(values), dtype=bool)
    for upright in (values, -values):
        is_lowest = upright == upright.min()
        if is_lowest.sum() < MIN_RAIL_SAMPLES:
            continue
        counts = np.unique(upright, return_counts=True)[1]
        inside = counts[1 : 1 + RAIL_NEIGHBOURS]
        if len(counts) > MIN_LEVELS and counts[0] > RAIL_FACTOR * inside.max():
            marks |= is_lowest
    return marks


def _stretches(flags: np.ndarray, least: int) -> tuple[Ints, Ints]:
    """The start and end of each stretch of at least this many true flags."""
    changes = np.flatnonzero(np.diff(flags, prepend=False, append=False))
    starts, ends = changes.reshape(-1, 2).T
    is_long = ends - starts >= least
    return starts[is_long], ends[is_long]


def _marked(length: int, starts: Ints, ends: Ints) -> np.ndarray:
    marks = np.zeros(length, dtype=bool)
    for start, end in zip(starts, ends, strict=True):
        marks[start:end] = True
    return marks

"""Synchronisation by an index or a cam pulse, for wheels whose teeth do not tell the angle."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np

from crankwise.codegen.acquisition.wheel import Wheel
from crankwise.codegen.fixed import Floats, Ints
from crankwise.trainer.cutting.wheels.gaps import Stretch
from crankwise.trainer.cutting.wheels.groups import Groups

# Pitches. An index may come a hair after the pulse that it marks.
MAX_INDEX_LAG = 0.25
# Edges that cannot hold this much of a turn between two faults are not worth placing.
MIN_TURNS = 0.25


def even_stretches(groups: Groups, wheel: Wheel) -> list[Stretch]:
    """On a wheel with no gap, each group of edges is a stretch."""
    is_long = groups.count > max(MIN_TURNS * wheel.positions, 1)
    return [
        Stretch(first_edge, np.arange(count))
        for first_edge, count in zip(groups.first_edge[is_long], groups.count[is_long], strict=True)
    ]


def edges_between_pulses(times: Floats, pulse_times: Floats) -> int | None:
    """How many edges commonly lie from one pulse to the next."""
    if len(times) < 2:
        return None
    inside = pulse_times[(pulse_times > times[0]) & (pulse_times < times[-1])]
    if len(inside) < 2:
        return None
    places = np.interp(inside, times, np.arange(len(times)))
    spacings, counts = np.unique(np.round(np.diff(places)), return_counts=True)
    # By the edges that they span, so that a burst of noise does not outvote whole turns.
    return int(spacings[(spacings * counts).argmax()])


def align_to_index(
    stretches: list[Stretch], times: Floats, pulse_times: Floats, wheel: Wheel
) -> list[Stretch]:
    """Shift the stretches so that position 0 is the first that can be at or after each pulse.

    Where the teeth between two pulses do not add up to whole turns, they are dropped.
    """
    period = wheel.positions // wheel.repeats
    pulse_places = [_pulse_places(stretch, times, pulse_times) for stretch in stretches]
    if not any(len(places) for places in pulse_places):
        return []
    lag = _typical_lag(np.concatenate(pulse_places), period)
    aligned: list[Stretch] = []
    for stretch, places in zip(stretches, pulse_places, strict=True):
        marks = period * np.round((places - lag) / period).astype(np.int64)
        aligned += _between_marks(stretch, _confirmed(np.unique(marks), wheel), wheel)
    return aligned


def _pulse_places(stretch: Stretch, times: Floats, pulse_times: Floats) -> Floats:
    edge_times = times[stretch.edges]
    first, stop = np.searchsorted(pulse_times, edge_times[[0, -1]])
    return np.interp(pulse_times[first:stop], edge_times, stretch.positions)


def _typical_lag(places: Floats, period: int) -> float:
    """Pitches from position 0 to the pulse. One value for all, so jitter cannot move a mark."""
    mean_phase = np.angle(np.exp(2j * np.pi * places / period).sum())
    lag = float(mean_phase / (2 * np.pi) * period) % period
    return lag if lag <= MAX_INDEX_LAG else lag - period


def _confirmed(marks: Ints, wheel: Wheel) -> Ints:
    """Without spurious pulses: those that are whole turns from none of the next two either way."""
    if len(marks) == 1:
        return marks
    agrees = np.zeros(len(marks), dtype=bool)
    for distance in (1, 2):
        is_whole_turns = (marks[distance:] - marks[:-distance]) % wheel.positions == 0
        agrees[distance:] |= is_whole_turns
        agrees[:-distance] |= is_whole_turns
    return marks[agrees]


def _between_marks(stretch: Stretch, marks: Ints, wheel: Wheel) -> Iterator[Stretch]:
    if not len(marks):
        return
    slips = np.flatnonzero(np.diff(marks) % wheel.positions) + 1
    for first, stop in pairwise([0, *slips, len(marks)]):
        # Past the last pulse nothing confirms the count, so that is trusted only until one is due.
        earliest = marks[first] - (2 * wheel.positions if first == 0 else 0)
        latest = marks[stop - 1] + (2 * wheel.positions if stop == len(marks) else 0)
        first_kept = np.searchsorted(stretch.positions, earliest, side="left")
        stop_kept = np.searchsorted(stretch.positions, latest, side="right")
        if stop_kept - first_kept > 1:
            yield replace(
                stretch,
                first_edge=stretch.first_edge + int(first_kept),
                positions=stretch.positions[first_kept:stop_kept] - marks[first],
            )

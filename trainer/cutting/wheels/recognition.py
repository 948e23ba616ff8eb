"""Which wheel made these edges, and which of its two edges to use."""

import math
from collections import Counter
from dataclasses import dataclass
from itertools import islice, product
from typing import Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from crankwise.codegen.acquisition.wheel import MAX_POSITIONS, MIN_POSITIONS, MIN_TEETH, Wheel
from crankwise.codegen.fixed import Floats
from crankwise.trainer.cutting.wheels.crank import Crank, decode
from crankwise.trainer.cutting.wheels.groups import Groups, group_edges

Edge = Literal["rising", "falling"]
EDGES: tuple[Edge, ...] = ("rising", "falling")

MAX_GAPS = 6
MAX_GAP_PITCHES = 16
MIN_EDGES = 12
# So many edges from the middle of a recording are enough to go by.
MAX_EDGES = 20_000
# Teeth are even if this share of them lies in one group.
EVEN_SHARE = 0.5
# A pattern that holds less than this share of the edges is not worth trying as a wheel.
MIN_PATTERN_SHARE = 0.15
# A signal of which a wheel explains less than this may be anything.
MIN_DECODED_SHARE = 0.3
# One reading beats another by explaining this much more of the signal, or else by being simpler.
SHARE_MARGIN = 0.15
# Of the lengths that a pattern's gaps may have, so many combinations are tried.
MAX_GUESSES = 64
# Absent teeth a turn within this of one half may be those of a wheel twice the size.
ALTERNATE_MARGIN = 0.1
# No engine is built with the first wheel: it is the second, whose first tooth is a runt.
RUNT_READINGS = {Wheel.parse("60-3"): Wheel.parse("60-2")}


@dataclass(frozen=True)
class Reading:
    """A wheel and an edge that fit a crank signal."""

    edge: Edge
    crank: Crank

    @property
    def wheel(self) -> Wheel:
        return self.crank.wheel

    @property
    def gap_count(self) -> int:
        return int((self.wheel.pitches_before > 1).sum())


def recognise(edge_times: dict[Edge, Floats]) -> Reading | None:
    """The simplest wheel with gaps that fits, from the times of both kinds of edge.

    On the wrong edge an inductive sensor crosses zero in the middle of the gap, which splits it.
    """
    readings = []
    for edge, times in edge_times.items():
        first = max(len(times) - MAX_EDGES, 0) // 2
        middle = times[first : first + MAX_EDGES]
        cranks = filter(None, (decode(middle, wheel) for wheel in _candidates(middle)))
        fitting = _most_decoded([Reading(edge, crank) for crank in cranks])
        if fitting:
            readings.append(min(fitting, key=_rank_on_one_edge))
    return min(_most_decoded(readings), key=_rank_between_edges, default=None)


def has_even_teeth(times: Floats) -> bool:
    """Whether most edges follow each other in one group, with no gap."""
    if len(times) < MIN_EDGES:
        return False
    return bool(group_edges(times).count.max() > EVEN_SHARE * len(times))


def _most_decoded(readings: list[Reading]) -> list[Reading]:
    shares = [reading.crank.decoded_share for reading in readings]
    least = max(MIN_DECODED_SHARE, max(shares, default=0) - SHARE_MARGIN)
    return [reading for reading, share in zip(readings, shares, strict=True) if share >= least]


def _is_odd_size(wheel: Wheel) -> bool:
    """Wheels are built with a whole number of degrees, or a half, from tooth to tooth."""
    return 720 % wheel.positions != 0


def _rank_on_one_edge(reading: Reading) -> tuple[bool, bool, int]:
    """With a tooth absent in every other turn, 18-1 fits a 36-2-1 wheel too, and must lose."""
    skips_every_other_turn = abs(reading.crank.absent_teeth_a_turn - 0.5) < ALTERNATE_MARGIN
    return _is_odd_size(reading.wheel), skips_every_other_turn, reading.gap_count


def _rank_between_edges(reading: Reading) -> tuple[bool, int, bool]:
    return _is_odd_size(reading.wheel), reading.gap_count, reading.edge != "rising"


def _candidates(times: Floats) -> list[Wheel]:
    if len(times) < MIN_EDGES:
        return []
    wheels = []
    groups = group_edges(times)
    for gap_count in range(1, MAX_GAPS + 1):
        wheels += _repeating(groups, gap_count)
    return list(dict.fromkeys(RUNT_READINGS.get(wheel, wheel) for wheel in wheels))


def _repeating(groups: Groups, gap_count: int) -> list[Wheel]:
    """The wheels that the commonest patterns of so many groups would be."""
    if len(groups) < 2 * gap_count:
        return []
    sizes = sliding_window_view(groups.count[:-1], gap_count)
    gaps_after = sliding_window_view(groups.gap_before[1:], gap_count)
    is_whole = (gaps_after < MAX_GAP_PITCHES).all(axis=1)
    is_whole &= np.isfinite(groups.gap_before[: len(sizes)])
    # Each pattern is counted in one rotation: the one that ends with its longest gap, and of
    # several such with the longest section. A pattern that repeats a shorter one has none.
    rank = np.round(np.nan_to_num(gaps_after)) * (groups.count.max() + 1) + sizes
    is_whole &= rank[:, -1] == rank.max(axis=1)
    for shift in range(1, gap_count):
        is_whole &= (rank != np.roll(rank, shift, axis=1)).any(axis=1)
    teeth_by_pattern: Counter[tuple[int, ...]] = Counter()
    for pattern in sizes[is_whole].tolist():
        teeth_by_pattern[tuple(pattern)] += sum(pattern)
    wheels = []
    # The second commonest may be the same wheel with its runt tooth seen.
    for pattern, teeth in teeth_by_pattern.most_common(2):
        if teeth < MIN_PATTERN_SHARE * groups.count.sum():
            break
        lengths = np.median(gaps_after[is_whole & (sizes == pattern).all(axis=1)], axis=0)
        nearest = tuple(map(round, lengths))
        wheels += _wheel_of(pattern, nearest)
        # Under a swinging speed other lengths may be right, if they make a wheel of a usual size.
        choices = [_near(length, groups.gap_uncertainty(length)) for length in lengths]
        for pitches in islice(product(*choices), MAX_GUESSES):
            wheels += [wheel for wheel in _wheel_of(pattern, pitches) if not _is_odd_size(wheel)]
    return wheels


def _near(length: float, uncertainty: float) -> list[int]:
    """The whole numbers that a length may stand for, nearest first."""
    reach = min(0.5 + uncertainty, length / 2)
    whole = range(math.ceil(length - reach), math.floor(length + reach) + 1)
    return sorted(whole, key=lambda pitches: abs(pitches - length))


def _wheel_of(sizes: tuple[int, ...], gaps_after: tuple[int, ...]) -> list[Wheel]:
    """The wheel with these sections, if there can be one."""
    missing: list[int] = []
    positions = 0
    for size, gap in zip(sizes, gaps_after, strict=True):
        missing += range(positions + size, positions + size + gap - 1)
        positions += size + gap - 1
    if min(gaps_after) < 2 or sum(sizes) < MIN_TEETH:
        return []
    if not MIN_POSITIONS <= positions <= MAX_POSITIONS:
        return []
    wheel = Wheel(positions=positions, missing=tuple(missing))
    return [] if wheel.needs_index else [wheel]

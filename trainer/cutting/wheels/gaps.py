"""Synchronisation: gives edges their positions on a wheel by matching its pattern of gaps.

A *section* is the wheel's teeth from one gap to the next. A group of edges fills a section, or
lacks the tooth at one end of it, or is cut short by a fault. The decoder starts from a group that
fills the longest section and follows the wheel both ways, gap by gap, until something is amiss.
"""

from dataclasses import dataclass, replace

import numpy as np

from crankwise.codegen.acquisition.wheel import Wheel
from crankwise.codegen.fixed import Floats, Ints
from crankwise.trainer.cutting.wheels.groups import Groups

# Pitches by which a gap may differ from those between whole sections of the same recording.
GAP_MARGIN = 0.4
GAP_PERCENTILES = (10, 90)
# Pitches by which the typical gap may be off at a steady speed. More is another wheel.
MAX_GAP_BIAS = 0.5
# A shorter group that ends in a fault may be made of the fault itself.
MIN_PARTIAL_TEETH = 4
# One whole section may be a spike that stands in for an absent tooth.
MIN_WHOLE_SECTIONS = 2
# A spike can cost up to so many turns, which another reading might win back by chance.
MIN_GAINED_TURNS = 3

FORWARDS = 1
BACKWARDS = -1


@dataclass(frozen=True)
class Stretch:
    """Consecutive edges with no fault among them."""

    first_edge: int
    positions: Ints
    """Of each edge. They run on through the turns, but which turn is the first is not known."""

    @property
    def edges(self) -> Ints:
        return self.first_edge + np.arange(len(self.positions))


@dataclass(frozen=True)
class _Placed:
    """A group of edges, or a part of it, on the wheel."""

    group: int
    section: int
    """Counted on through the turns."""
    first_edge: int
    first_position: int
    count: int

    @property
    def last_position(self) -> int:
        return self.first_position + self.count - 1


class _Sections:
    """The sections of one repeat of the wheel's pattern."""

    def __init__(self, wheel: Wheel) -> None:
        pitches = wheel.pitches_before[: wheel.teeth // wheel.repeats]
        first_teeth = np.flatnonzero(pitches > 1)
        self.period = wheel.positions // wheel.repeats
        self.starts: list[int] = wheel.position_of(first_teeth).tolist()
        self.sizes: list[int] = np.diff(first_teeth, append=first_teeth[0] + len(pitches)).tolist()
        self.gaps_before: list[int] = pitches[first_teeth].tolist()

    def __len__(self) -> int:
        return len(self.starts)

    def start(self, section: int) -> int:
        repeat, within = divmod(section, len(self))
        return repeat * self.period + self.starts[within]

    def size(self, section: int) -> int:
        return self.sizes[section % len(self)]


def synchronise(groups: Groups, wheel: Wheel) -> list[Stretch]:
    """The stretches that show the wheel's whole pattern, in order of time.

    Where the pattern repeats within a turn, positions are right but for whole repeats.
    """
    sections = _Sections(wheel)
    groups = _with_filled_gaps_opened(groups, sections)
    errors = [_gap_errors(groups, sections, section) for section in range(len(sections))]
    for gap, measured in zip(sections.gaps_before, errors, strict=True):
        if abs(np.median(measured)) > MAX_GAP_BIAS + groups.gap_uncertainty(gap):
            return []
    ranges = [_ErrorRange.of(measured) for measured in errors]

    # An inductive sensor loses the tooth after a gap. A spike in the gap can then make it look
    # as if the tooth before were lost instead, so that reading has to explain more.
    usual = _Decoder(groups, sections, ranges, may_lack_last=False).stretches()
    if _edge_count(usual) == groups.count.sum():
        return usual
    other = _Decoder(groups, sections, ranges, may_lack_last=True).stretches()
    gained_edges = _edge_count(other) - _edge_count(usual)
    is_less_broken = len(other) < len(usual) and gained_edges >= 0
    return other if is_less_broken or gained_edges > MIN_GAINED_TURNS * wheel.teeth else usual


def _edge_count(stretches: list[Stretch]) -> int:
    return sum(len(stretch.positions) for stretch in stretches)


def _with_filled_gaps_opened(groups: Groups, sections: _Sections) -> Groups:
    """A spike in a gap of one tooth joins two sections. Part them again, with a fault between."""
    sizes_by_count: dict[int, set[int]] = {}
    for section, gap in enumerate(sections.gaps_before):
        joint_count = sections.size(section - 1) + 1 + sections.size(section)
        if gap == 2 and joint_count > max(sections.sizes):
            sizes_by_count.setdefault(joint_count, set()).add(sections.size(section - 1))
    first_edge = groups.first_edge
    gap_before = groups.gap_before
    for joint_count, sizes in sizes_by_count.items():
        if len(sizes) == 1:
            spikes = groups.first_edge[groups.count == joint_count] + min(sizes)
            first_edge = np.concatenate([first_edge, spikes, spikes + 1])
            gap_before = np.append(gap_before, np.full(2 * len(spikes), np.nan))
    order = np.argsort(first_edge)
    count = np.diff(first_edge[order], append=groups.count.sum())
    return replace(groups, first_edge=first_edge[order], count=count, gap_before=gap_before[order])


def _gap_errors(groups: Groups, sections: _Sections, section: int) -> Floats:
    """By how many pitches the gap before this section measures too long, in each turn."""
    gap = sections.gaps_before[section]
    sizes = sections.size(section - 1), sections.size(section)
    # Where other gaps lie between sections of the same sizes, the nearest length tells which.
    lookalikes = [
        other_gap
        for other, other_gap in enumerate(sections.gaps_before)
        if (sections.size(other - 1), sections.size(other)) == sizes
    ]
    errors = []
    # Between two groups that both lack a tooth, a wheel's only gap is a pitch longer.
    for absent in (0, 1) if len(sections) == 1 else (0,):
        is_between = (groups.count[:-1] == sizes[0] - absent) & (
            groups.count[1:] == sizes[1] - absent
        )
        lengths = groups.gap_before[1:][is_between] - absent
        least_distance = np.abs(lengths[:, None] - lookalikes).min(axis=1)
        errors += (lengths - gap)[np.abs(lengths - gap) <= least_distance].tolist()
    return np.array(errors or [0.0])


@dataclass(frozen=True)
class _ErrorRange:
    """The pitches by which one gap may measure too long in this recording."""

    least: float
    most: float

    @classmethod
    def of(cls, errors: Floats) -> "_ErrorRange":
        least, most = np.percentile(errors, GAP_PERCENTILES, method="nearest").tolist()
        return cls(least - GAP_MARGIN, most + GAP_MARGIN)

    def __contains__(self, error: float) -> bool:
        return self.least <= error <= self.most


class _Decoder:
    def __init__(
        self, groups: Groups, sections: _Sections, ranges: list[_ErrorRange], may_lack_last: bool
    ) -> None:
        """With `may_lack_last`, the tooth before a gap may be absent, as the one after it may."""
        self._may_lack_last = may_lack_last
        self._first_edges: list[int] = groups.first_edge.tolist()
        self._counts: list[int] = groups.count.tolist()
        self._gaps_before: list[float] = groups.gap_before.tolist()
        self._sections = sections
        self._ranges = ranges
        self._is_taken = [False] * len(groups)

    def stretches(self) -> list[Stretch]:
        longest = max(self._sections.sizes)
        whole = [group for group, count in enumerate(self._counts) if count == longest]
        one_short = [group for group, count in enumerate(self._counts) if count == longest - 1]
        seeds = whole + one_short if len(whole) >= MIN_WHOLE_SECTIONS else one_short + whole
        stretches = filter(None, map(self._stretch_from, seeds))
        return sorted(stretches, key=lambda stretch: stretch.first_edge)

    def _stretch_from(self, group: int) -> Stretch | None:
        """The stretch around a group, if just one reading of it crosses a whole turn's gaps."""
        if self._is_taken[group]:
            return None
        count = self._counts[group]
        readings = []
        for section, size in enumerate(self._sections.sizes):
            # It is the tooth after a gap that an inductive sensor loses, so that is assumed.
            absent = size - count
            if absent in (0, 1):
                position = self._sections.start(section) + absent
                seed = _Placed(group, section, self._first_edges[group], position, count)
                earlier = self._follow(seed, BACKWARDS)
                readings.append([*reversed(earlier), seed, *self._follow(seed, FORWARDS)])
        readings.sort(key=len, reverse=True)
        chain = readings[0]
        is_ambiguous = len(readings) > 1 and len(readings[1]) == len(chain)
        if is_ambiguous or len(chain) < len(self._sections) + 2:
            return None
        for placed in chain:
            self._is_taken[placed.group] = True
        positions = [placed.first_position + np.arange(placed.count) for placed in chain]
        return Stretch(chain[0].first_edge, np.concatenate(positions))

    def _follow(self, placed: _Placed, direction: int) -> list[_Placed]:
        chain = []
        following = self._next(placed, direction)
        while following is not None:
            chain.append(following)
            has_surplus_edges = self._counts[following.group] > following.count
            if has_surplus_edges:
                break
            following = self._next(following, direction)
        return chain

    def _next(self, placed: _Placed, direction: int) -> _Placed | None:
        """The neighbouring group on the neighbouring section, if the gap between them fits."""
        group = placed.group + direction
        if not 0 <= group < len(self._counts) or self._is_taken[group]:
            return None
        absent_here = self._teeth_left(placed, direction)
        if absent_here > 1:
            return None
        section = placed.section + direction
        size = self._sections.size(section)
        surplus = self._counts[group] - size
        fits_as_is = self._gap_fits(group, section, -direction, absent_here)
        fits_with_absent = self._gap_fits(group, section, -direction, absent_here + 1)
        if fits_as_is and (surplus == 0 or not fits_with_absent):
            absent = 0
        elif fits_with_absent and not fits_as_is:
            absent = 1
        else:
            return None

        lacks_last = absent_here if direction == FORWARDS else absent
        if lacks_last and not self._may_lack_last:
            return None

        count = min(self._counts[group], size - absent)
        ends_recording = group in (0, len(self._counts) - 1)
        least = 1 if ends_recording else max(min(MIN_PARTIAL_TEETH, size - 1), 1)
        if count < least:
            return None
        # A spare edge that has not shortened the next gap lies somewhere among the teeth.
        if count < self._counts[group] and self._gap_fits(group, section, direction, 0):
            return None

        first_edge = self._first_edges[group]
        first_position = self._sections.start(section)
        if direction == FORWARDS:
            first_position += absent
        else:
            first_edge += self._counts[group] - count
            first_position += size - absent - count
        return _Placed(group, section, first_edge, first_position, count)

    def _teeth_left(self, placed: _Placed, direction: int) -> int:
        """How many teeth its section has beyond the group, in this direction."""
        start = self._sections.start(placed.section)
        if direction == BACKWARDS:
            return placed.first_position - start
        return start + self._sections.size(placed.section) - 1 - placed.last_position

    def _gap_fits(self, group: int, section: int, side: int, absent: int) -> bool:
        """Whether the gap on one side of a group is this section's, and hides so many teeth."""
        if side == FORWARDS:
            group += 1
            section += 1
        if group == len(self._counts):
            return False
        section %= len(self._sections)
        error = self._gaps_before[group] - self._sections.gaps_before[section] - absent
        return error in self._ranges[section]

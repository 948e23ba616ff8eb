"""Synchronisation: gives edges their positions on a wheel by matching its pattern of gaps.

A *section* is the wheel's teeth from one gap to the next. A group of edges fills a section, or
lacks the tooth at one end of it, or is cut short by a fault. The decoder starts from a group that
fills the longest section and follows the wheel both ways, gap by gap, until something is amiss.
"""

from dataclasses import dataclass

import numpy as np

from crankwise.codegen.acquisition.wheel import Wheel
from crankwise.codegen.fixed import Ints
from crankwise.trainer.cutting.wheels.groups import Groups

# Pitches by which a gap may differ from those between whole sections of the same recording.
GAP_MARGIN = 0.4
GAP_PERCENTILES = (10, 90)
# Pitches by which the typical gap may be off. More, and this is another wheel.
MAX_GAP_BIAS = 0.5
# A swinging speed adds a bias that grows with the square of a gap's width: a pitch at this width.
SWING_BIAS_DEG = 90.0
# A shorter group that ends in a fault may be made of the fault itself.
MIN_PARTIAL_TEETH = 4
# One whole section may be a spike that stands in for an absent tooth.
MIN_WHOLE_SECTIONS = 2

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
    gap_errors = _gap_errors(groups, sections, wheel.pitch_deg)
    if gap_errors is None:
        return []
    decoder = _Decoder(groups, sections, gap_errors)
    longest = max(sections.sizes)
    whole = np.flatnonzero(groups.count == longest).tolist()
    one_short = np.flatnonzero(groups.count == longest - 1).tolist()
    seeds = whole + one_short if len(whole) >= MIN_WHOLE_SECTIONS else one_short + whole
    stretches = [decoder.stretch_from(group) for group in seeds]
    return sorted(filter(None, stretches), key=lambda stretch: stretch.first_edge)


def _gap_errors(
    groups: Groups, sections: _Sections, pitch_deg: float
) -> tuple[float, float] | None:
    """The least and the most that a gap of this recording measures above its true length.

    None if the gaps are too long or too short for this wheel.
    """
    errors = []
    for section, gap in enumerate(sections.gaps_before):
        same_sizes = [
            other_gap
            for other, other_gap in enumerate(sections.gaps_before)
            if sections.size(other) == sections.size(section)
            and sections.size(other - 1) == sections.size(section - 1)
        ]
        # Between two groups that both lack a tooth, the gap is a pitch longer.
        for absent in (0, 1):
            follows = groups.count[:-1] == sections.size(section - 1) - absent
            fills = groups.count[1:] == sections.size(section) - absent
            lengths = groups.gap_before[1:][follows & fills] - absent
            distance = np.abs(lengths[:, None] - same_sizes).min(axis=1)
            errors.append((lengths - gap)[np.abs(lengths - gap) <= distance])
    measured = np.concatenate(errors)
    if not len(measured):
        return -GAP_MARGIN, GAP_MARGIN
    swing_bias = (max(sections.gaps_before) * pitch_deg / SWING_BIAS_DEG) ** 2
    if abs(np.median(measured)) > MAX_GAP_BIAS + swing_bias:
        return None
    least = np.percentile(measured, GAP_PERCENTILES[0], method="nearest")
    most = np.percentile(measured, GAP_PERCENTILES[1], method="nearest")
    return float(least - GAP_MARGIN), float(most + GAP_MARGIN)


class _Decoder:
    def __init__(
        self, groups: Groups, sections: _Sections, gap_errors: tuple[float, float]
    ) -> None:
        self._first_edges: list[int] = groups.first_edge.tolist()
        self._counts: list[int] = groups.count.tolist()
        self._gaps_before: list[float] = groups.gap_before.tolist()
        self._sections = sections
        self._least_error, self._most_error = gap_errors
        self._is_taken = [False] * len(groups)

    def stretch_from(self, group: int) -> Stretch | None:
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
        while (following := self._next(placed, direction)) is not None:
            chain.append(following)
            placed = following
            if self._counts[placed.group] > placed.count:
                break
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
        later_section = max(section, placed.section) % len(self._sections)
        expected = self._sections.gaps_before[later_section] + absent_here
        error = self._gaps_before[max(group, placed.group)] - expected
        absent = self._absent_teeth(error, is_whole=self._counts[group] == size)
        if absent is None:
            return None
        count = min(self._counts[group], size - absent)
        ends_recording = group in (0, len(self._counts) - 1)
        least = 1 if ends_recording else max(min(MIN_PARTIAL_TEETH, size - 1), 1)
        if count < least:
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

    def _absent_teeth(self, error: float, is_whole: bool) -> int | None:
        """Whether a gap that is `error` pitches too long hides a tooth. None if that is unclear."""
        fits_as_is = self._least_error <= error <= self._most_error
        fits_with_absent = self._least_error <= error - 1 <= self._most_error
        if fits_as_is and (is_whole or not fits_with_absent):
            return 0
        if fits_with_absent and not fits_as_is:
            return 1
        return None

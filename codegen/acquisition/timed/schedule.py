"""What is due at which tooth.

Places on the wheel are exact fractions, so that the tables are the same on every machine.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction
from itertools import accumulate, pairwise

from crankwise.codegen.acquisition.timed.decoder import LOOKAHEAD_EDGES
from crankwise.codegen.acquisition.timed.pattern import tooth_rules
from crankwise.codegen.acquisition.timed.settings import CrankWindow, Sampling, TimedSettings
from crankwise.codegen.acquisition.timed.spans import (
    SHARE_BITS,
    WEIGHT_BITS,
    Piece,
    Span,
    Task,
    Term,
)

PIECE_SAMPLES = 64  # at most, so that the rounding of their step cannot add up
TURN_RATIO_BITS = 16
LONGEST_INTERVAL = 2**24 - 1  # ticks; the decoder's products then fit 32 bits
IMMEDIATE_BITS = 8  # a constant with no more significant bits fits into an Arm instruction
WAIT_SHARE = Fraction(7, 8)  # an eighth of a span may come out of the margin below trained speeds


class Schedule:
    """The spans of one cycle, in the order in which they fall due."""

    def __init__(self, settings: TimedSettings) -> None:
        self.settings = settings
        self.wheel = settings.wheel
        self.rules = tooth_rules(self.wheel) * settings.revolutions
        self._tooth_positions = self.wheel.tooth_positions.tolist()
        self._skipped = set(settings.skipped_teeth)

        keyed_spans = []
        for cylinder, tdc_deg in enumerate(settings.tdc_deg, 1):
            firing = self._firing(cylinder, self._positions_in(tdc_deg))
            for span in firing:
                # On one tooth, the firing that was opened longer ago goes first.
                opened = firing[0].last_tooth - span.last_tooth
                keyed_spans.append(((self.due_tooth(span), opened), span))
        keyed_spans += [((self.due_tooth(span), 1), span) for span in self._turns()]
        self.spans = [span for _, span in sorted(keyed_spans, key=lambda pair: pair[0])]

    def due_tooth(self, span: Span) -> int:
        """Within the cycle."""
        return span.last_tooth % self.settings.teeth_per_cycle

    @property
    def teeth_to_next(self) -> list[int]:
        """From each span's last tooth to that of the next."""
        due = [self.due_tooth(span) for span in self.spans]
        due.append(due[0] + self.settings.teeth_per_cycle)
        return [later - earlier for earlier, later in pairwise(due)]

    @property
    def keeps_firings_apart(self) -> bool:
        """One state serves all cylinders, so each firing must close before the next one opens."""
        spans = [span for span in self.spans if span.task != Task.TURN]
        for earlier, later in pairwise([*spans, spans[0]]):
            goes_on = later.cylinder == earlier.cylinder and not later.opens_firing
            if not (later.opens_firing if earlier.closes_firing else goes_on):
                return False
        return True

    @property
    def most_teeth(self) -> int:
        return max(max(span.teeth, span.speed_teeth) for span in self.spans)

    @property
    def stall_ticks(self) -> int:
        """With no edge for longer, the wheel stands still: a cycle at the lowest speed."""
        settings = self.settings
        slowest = settings.ticks_at_one_rpm(settings.positions_per_cycle) // settings.lowest_rpm
        slowest = min(slowest, LONGEST_INTERVAL)
        dropped_bits = max(slowest.bit_length() - IMMEDIATE_BITS, 0)
        return slowest >> dropped_bits << dropped_bits

    @property
    def speed_shift(self) -> int:
        """So that each span's ticks at one rpm fit 31 bits."""
        positions = max(self.speed_positions(span) for span in self.spans if span.speed_teeth)
        return max(0, self.settings.ticks_at_one_rpm(positions).bit_length() - 31)

    def speed_positions(self, span: Span) -> int:
        """From the first of the teeth over which it measures the speed to the last."""
        first_tooth = span.last_tooth - span.speed_teeth + 1
        return self._position(span.last_tooth) - self._position(first_tooth)

    def centideg_share(self, span: Span) -> int:
        """A hundredth of a degree, in 2**-30 of the span."""
        return (self.wheel.positions << SHARE_BITS) // (36000 * span.positions)

    def turn_ratio(self, span: Span) -> int:
        """A whole turn, in 2**-16 of the span."""
        return (self.wheel.positions << TURN_RATIO_BITS) // span.positions

    def _positions_in(self, degrees: float) -> Fraction:
        return Fraction(round(degrees * 1000), 360_000) * self.wheel.positions

    def _position(self, tooth: int) -> int:
        turn, tooth_in_turn = divmod(tooth, self.wheel.teeth)
        return turn * self.wheel.positions + self._tooth_positions[tooth_in_turn]

    def _is_used(self, tooth: int) -> bool:
        return tooth % self.wheel.teeth not in self._skipped

    def _used_tooth_at_or_before(self, place: Fraction) -> int:
        tooth = int(self.wheel.tooth_at_or_before(math.floor(place)))
        while not self._is_used(tooth):
            tooth -= 1
        return tooth

    def _used_tooth_after(self, tooth: int) -> int:
        tooth += 1
        while not self._is_used(tooth):
            tooth += 1
        return tooth

    def _span(self, task: Task, first_tooth: int, last_tooth: int) -> Span:
        positions = self._position(last_tooth) - self._position(first_tooth)
        waited = positions
        ends_after_gap = self.rules[(last_tooth - 1) % len(self.rules)].span_pitches > 0
        if self._skipped and ends_after_gap:
            # The decoder may look at the edges after it, before it gives this tooth.
            waited = max(positions, math.floor((positions + LOOKAHEAD_EDGES - 1) * WAIT_SHARE))
        longest_ticks = self.settings.ticks_at_one_rpm(waited) // self.settings.lowest_rpm
        return Span(task, first_tooth, last_tooth, positions, longest_ticks)

    def _firing(self, cylinder: int, tdc: Fraction) -> list[Span]:
        sampling = self.settings.sampling
        spans = []
        if sampling:
            *landmarks, window = sampling.spans
            free_from = self._previous_crank_end(cylinder, tdc)
            if sampling.landmark_cylinder in (None, cylinder):
                spans = [self._samples(sampling, tdc, each, free_from) for each in landmarks]
            spans += self._window(sampling, tdc, window, free_from)
        crank_spans = self._crank(self.settings.crank, tdc) if self.settings.crank else []
        if not sampling:
            crank_spans[-1] = replace(crank_spans[-1], speed_teeth=crank_spans[-1].teeth)
        spans += crank_spans

        spans.sort(key=lambda span: span.last_tooth)
        first_tooth = min(span.first_tooth for span in spans)
        return [
            replace(
                span,
                cylinder=cylinder,
                opens_firing=span is spans[0],
                closes_firing=span is spans[-1],
                firing_teeth=span.last_tooth - first_tooth + 1,
            )
            for span in spans
        ]

    def _previous_crank_end(self, cylinder: int, tdc: Fraction) -> int | None:
        """The tooth until which the firing before this one needs the state for its crank window.

        A landmark or a window's first half that comes sooner waits in the ring.
        """
        settings = self.settings
        if not settings.crank:
            return None
        cycle_deg = 360 * settings.revolutions
        own_deg = settings.tdc_deg[cylinder - 1]
        gap_deg = min((own_deg - other) % cycle_deg or cycle_deg for other in settings.tdc_deg)
        return self._crank(settings.crank, tdc - self._positions_in(gap_deg))[-1].last_tooth

    def _window(
        self, sampling: Sampling, tdc: Fraction, window: tuple[int, int], free_from: int | None
    ) -> list[Span]:
        """Its span, or those of its halves. The last measures the speed over all of it."""
        whole = self._samples(sampling, tdc, window)
        spans = [whole]
        if sampling.window_parts == 2:
            start, stop = window
            # The halves meet at a tooth, so that they share no interval.
            piece_starts = accumulate(piece.count for piece in whole.pieces[:-1])
            half = (stop - start) // 2
            middle = start + min(piece_starts, key=lambda first: abs(first - half), default=half)
            spans = [
                self._samples(sampling, tdc, (start, middle), free_from),
                self._samples(sampling, tdc, (middle, stop)),
            ]
        spans[-1] = replace(spans[-1], speed_teeth=whole.teeth)
        return [replace(span, is_window=True) for span in spans]

    def _samples(
        self,
        sampling: Sampling,
        tdc: Fraction,
        stretch: tuple[int, int],
        due_from: int | None = None,
    ) -> Span:
        """`due_from` is the earliest tooth at which it may be served."""
        start, stop = stretch
        step = Fraction(self.settings.positions_per_cycle, sampling.samples)
        place = tdc + (start - sampling.samples // 2) * step
        first_tooth = self._used_tooth_at_or_before(place)
        last_place = place + (stop - start - 1) * step
        last_tooth = self._used_tooth_after(self._used_tooth_at_or_before(last_place))
        if due_from is not None:
            last_tooth = max(last_tooth, due_from)

        pieces = []
        samples_left = stop - start
        while samples_left:
            from_tooth = self._used_tooth_at_or_before(place)
            to_tooth = self._used_tooth_after(from_tooth)
            begins = self._position(from_tooth)
            length = self._position(to_tooth) - begins
            count = min(samples_left, PIECE_SAMPLES, math.ceil((begins + length - place) / step))
            piece = Piece(
                first_share=2**SHARE_BITS * (place - begins) // length,
                step_share=min(2**SHARE_BITS * step // length, 2**SHARE_BITS),
                from_age=last_tooth - from_tooth,
                to_age=last_tooth - to_tooth,
                count=count,
            )
            pieces.append(piece)
            place += count * step
            samples_left -= count
        span = self._span(Task.SAMPLES, first_tooth, last_tooth)
        return replace(span, first_sample=start, pieces=tuple(pieces))

    def _crank(self, window: CrankWindow, tdc: Fraction) -> list[Span]:
        segment = self._positions_in(window.segment_deg)
        start = tdc + self._positions_in(window.start_deg)
        boundaries = [
            self._weights(start + number * segment, segment / 2)
            for number in range(window.segments + 1)
        ]
        # A lone cylinder's window is served in halves, so that only half of its teeth are kept.
        is_long = window.segments * segment > self.wheel.positions
        if is_long and len(self.settings.tdc_deg) == 1:
            middle = window.segments // 2
            second_half = replace(self._crank_span(boundaries[middle:]), first_segment=middle)
            return [self._crank_span(boundaries[: middle + 1]), second_half]
        return [self._crank_span(boundaries)]

    def _crank_span(self, boundaries: list[dict[int, int]]) -> Span:
        # One more tooth shows that the last was no spike.
        last_tooth = max(max(weights) for weights in boundaries) + 1
        first_tooth = min(min(weights) for weights in boundaries)
        angles = tuple(
            tuple(
                Term(last_tooth - tooth, tooth % self.wheel.teeth, weight)
                for tooth, weight in weights.items()
            )
            for weights in boundaries
        )
        return replace(self._span(Task.CRANK, first_tooth, last_tooth), angles=angles)

    def _weights(self, place: Fraction, half_width: Fraction) -> dict[int, int]:
        """By tooth, the Q14 weights of a straight line that is fitted to the teeth about a place.

        Every tooth then counts, which averages the timing's noise. In a gap, the line joins the
        teeth on its two sides.
        """
        before = self._used_tooth_at_or_before(place)
        teeth = {before, self._used_tooth_after(before)}
        tooth = self._used_tooth_after(self._used_tooth_at_or_before(place - half_width))
        while self._position(tooth) <= place + half_width:
            teeth.add(tooth)
            tooth = self._used_tooth_after(tooth)

        positions = {tooth: self._position(tooth) for tooth in sorted(teeth)}
        centre = Fraction(sum(positions.values()), len(teeth))
        spread = sum((position - centre) ** 2 for position in positions.values())
        exact = [
            Fraction(1, len(teeth)) + (position - centre) * (place - centre) / spread
            for position in positions.values()
        ]
        # Rounding the running sum keeps the total at exactly one.
        sums = [0, *(round(total * 2**WEIGHT_BITS) for total in accumulate(exact))]
        weights = [later - earlier for earlier, later in pairwise(sums)]
        return {tooth: weight for tooth, weight in zip(positions, weights, strict=True) if weight}

    def _turns(self) -> Iterator[Span]:
        if self.settings.crank:
            first_tooth = self._used_tooth_after(-1)
            for turn in range(self.settings.revolutions):
                last_tooth = first_tooth + self.wheel.teeth
                yield replace(self._span(Task.TURN, first_tooth, last_tooth), turn=turn)
                first_tooth = last_tooth

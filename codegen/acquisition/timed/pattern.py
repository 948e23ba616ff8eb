"""What the tooth decoder expects of each tooth of a wheel: the tables behind `cw_teeth.h`."""

import math
from fractions import Fraction
from typing import NamedTuple

from crankwise.codegen.acquisition.wheel import Wheel

SIXTEENTHS = 16  # the decoder compares intervals in sixteenths of a pitch

# A speed that swings by 35 % twice a turn, as in cranking, changes by at most this share of itself
# in one turn's worth of its steepest stretch.
STEEPEST_CHANGE_PER_TURN = Fraction(47, 10)

# How long an interval may last, in sixteenths of what the teeth before it predict. A spike leaves
# a part of at most 8, and a lost tooth makes 32.
NARROWEST_LIMITS = (11, 21)
WIDEST_LIMITS = (10, 27)
GAP_LIMITS = (8, 29)  # an inductive sensor moves the teeth beside a gap by up to 0.4 pitch

GREATEST_BEND = 60  # in square pitches
FINE_WHEEL_POSITIONS = 30  # from here on, bridging both teeth beside a gap loses little


class ToothRule(NamedTuple):
    """How the decoder checks the interval that ends at one tooth. The C has the same fields."""

    pitches: int
    """Positions since the tooth before."""
    shortest: int
    longest: int
    """The limits of the interval, in sixteenths of the predicted one."""
    updates_pitch: bool
    """False up to the end of a measured gap, whose length the pitch before it must predict."""
    measures_swing: bool
    """False near a gap, where a sensor displaces the teeth."""
    next_gap_pitches: int
    """The length of a gap that follows this tooth, or 0."""
    span_pitches: int
    """For a gap that is measured, the positions between the nearest teeth that are not beside a
    gap. Else 0."""
    span_teeth: int
    """How many teeth before this one that span begins."""
    swing_gain: int
    """The sixteenths by which that span may err, if speed changes by all of itself in a tooth."""
    gap_bit: int
    """Names the gap that follows this tooth, or else the measured one that ends at it."""


def tooth_rules(wheel: Wheel) -> list[ToothRule]:
    """A rule for each tooth of one turn."""
    pitches_before = wheel.pitches_before.tolist()
    gap_ends = [tooth for tooth, pitches in enumerate(pitches_before) if pitches > 1]
    gap_bits = {tooth: 1 << (number % 32) for number, tooth in enumerate(gap_ends)}

    def pitches(tooth: int) -> int:
        return pitches_before[tooth % wheel.teeth]

    def is_measured_gap(tooth: int) -> bool:
        """Two regular intervals follow it, which give the speed on its far side."""
        return pitches(tooth) > 1 and pitches(tooth + 1) == pitches(tooth + 2) == 1

    def span_teeth(tooth: int) -> int:
        """Several gaps with lone teeth between them are measured as one."""
        gaps = 1
        while pitches(tooth - gaps) > 1:
            gaps += 1
        return gaps + 1

    spans = {tooth: span_teeth(tooth) for tooth in gap_ends if is_measured_gap(tooth)}
    within_spans = {
        (tooth + offset) % wheel.teeth
        for tooth, teeth in spans.items()
        for offset in range(1 - teeth, 1)
    }
    rules = []
    for tooth in range(wheel.teeth):
        # The predicted pitch is a running mean, which is about one interval older than the last.
        lag = Fraction(pitches(tooth) + 3 * pitches(tooth - 1), 2)
        shortest, longest = _limits(lag / wheel.positions)
        if pitches(tooth - 1) > 1 or pitches(tooth) > 1:
            shortest, longest = GAP_LIMITS
        elif pitches(tooth + 1) > 1:
            shortest = GAP_LIMITS[0]
        span = 0
        if tooth in spans:
            span = int(wheel.position_of(tooth + 1) - wheel.position_of(tooth - spans[tooth]))
        precedes_gap = pitches(tooth + 1) > 1
        gap_end = (tooth + 1) % wheel.teeth if precedes_gap else tooth
        rules.append(
            ToothRule(
                pitches=pitches(tooth),
                shortest=shortest,
                longest=longest,
                updates_pitch=tooth not in within_spans,
                measures_swing=all(pitches(tooth + offset) == 1 for offset in range(-2, 2)),
                next_gap_pitches=pitches(tooth + 1) if precedes_gap else 0,
                span_pitches=span,
                span_teeth=spans.get(tooth, 0),
                swing_gain=_swing_gain(span, wheel.positions),
                gap_bit=gap_bits.get(gap_end, 0),
            )
        )
    return rules


def ordinary_runs(rules: list[ToothRule]) -> list[int]:
    """For each tooth of a cycle, how many follow it that lie far from any gap or mark."""
    runs = [0] * len(rules)
    # The mark comes with tooth 0 or 1, so no run includes those.
    for tooth in range(len(rules) - 2, 0, -1):
        following = rules[tooth + 1]
        if following.measures_swing and following.updates_pitch:
            runs[tooth] = runs[tooth + 1] + 1
    return runs


def _limits(lag_turns: Fraction) -> tuple[int, int]:
    """The shortest and longest interval, where the prediction is this old."""
    growth = STEEPEST_CHANGE_PER_TURN * lag_turns
    ratio = 1 + growth + growth**2 / 2
    shortest = min(math.floor(SIXTEENTHS / ratio), NARROWEST_LIMITS[0])
    longest = max(math.ceil(SIXTEENTHS * ratio), NARROWEST_LIMITS[1])
    return max(shortest, WIDEST_LIMITS[0]), min(longest, WIDEST_LIMITS[1])


def _swing_gain(span_pitches: int, positions: int) -> int:
    """The speed on both sides of a gap predicts its length, but for the bend of the speed's curve.

    For a swing twice a turn, that error grows with the pitch and with the span's cube, until the
    span is too long for the curve to bend further.
    """
    bend = min((span_pitches + 2) ** 2, GREATEST_BEND)
    gain = Fraction(SIXTEENTHS * span_pitches * bend, positions)
    return min(math.ceil(gain), 2**16 - 1)


def teeth_beside_gaps(wheel: Wheel) -> tuple[int, ...]:
    """The teeth whose times no angle should rest on, since sensors displace or lose them."""
    pitches_before = wheel.pitches_before.tolist()
    skipped = {tooth for tooth, pitches in enumerate(pitches_before) if pitches > 1}
    if wheel.positions >= FINE_WHEEL_POSITIONS:
        skipped |= {(tooth - 1) % wheel.teeth for tooth in skipped}
    if 2 * len(skipped) > wheel.teeth:
        return ()  # such a wheel has uneven teeth rather than gaps
    return tuple(sorted(skipped))

"""The crank's speed from tooth times, and the wheel's errors: the reference of `cw_crank.h`."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from crankwise.codegen.acquisition.timed.decoder import FUEL_CUT, FUELLED
from crankwise.codegen.acquisition.timed.schedule import TURN_RATIO_BITS
from crankwise.codegen.acquisition.timed.settings import TimedSettings
from crankwise.codegen.acquisition.timed.spans import WEIGHT_BITS, Span
from crankwise.codegen.fixed import INT16_MAX, INT16_MIN, Ints, round_shift

SPEED_BITS = 4  # a speed is rpm in Q4
MAX_SPEED = 2**20 - 1
TURN_BITS = 22  # a tooth's place and its error count in 2**-22 of a turn
RATIO_BITS = 15
MEAN_BITS = 14  # of a new turn's weight in the running mean
LEARNING_TURNS = 32  # of fuel cut; their mean brings a jitter of 0.02 degrees below 0.004
SETTLING_TURNS = 4  # after the fuel stops or returns, for the film on the port's wall to follow


@dataclass(frozen=True)
class SpeedScale:
    """speed = numerator / (a segment's ticks in Q14 >> shift), with 31 bits in the numerator."""

    numerator: int
    shift: int

    @classmethod
    def of(cls, settings: TimedSettings) -> "SpeedScale":
        assert settings.crank
        ticks_at_one_rpm = settings.timer_hz * settings.crank.segment_deg / 6
        exact = round(ticks_at_one_rpm * 2 ** (SPEED_BITS + WEIGHT_BITS))
        shift = max(0, exact.bit_length() - 31)
        return cls(exact >> shift, shift)

    @property
    def shortest(self) -> int:
        """No segment is taken to be shorter, so that no speed passes MAX_SPEED."""
        return self.numerator // MAX_SPEED + 1


def segment_speeds(
    span: Span, times: Sequence[int], turn_ratio: int, scale: SpeedScale, corrections: Ints | None
) -> Ints:
    """Each segment's mean speed, as rpm in Q4. `times` are the span's teeth's, the first first."""
    turn_ticks = (times[-1] - times[0]) * turn_ratio >> TURN_RATIO_BITS
    ages = []
    for terms in span.angles:
        age = sum(term.weight * (times[-1] - times[-1 - term.age]) for term in terms)
        if corrections is not None:
            lateness = sum(term.weight * int(corrections[term.tooth]) for term in terms)
            age += lateness * turn_ticks >> TURN_BITS
        ages.append(age >> scale.shift)
    lengths = np.maximum(-np.diff(ages), scale.shortest)
    return (scale.numerator + lengths // 2) // lengths


def ratio(numerator: int, denominator: int) -> int:
    """In Q15, for a numerator that is at most the denominator."""
    shift = max(denominator.bit_length() - 16, 0)
    return ((numerator >> shift) << RATIO_BITS) // (denominator >> shift)


def slowing(turn_ticks: int, previous_turn_ticks: int) -> int:
    """By what share of itself a turn took longer than the one before, in Q15."""
    change = ratio(min(abs(turn_ticks - previous_turn_ticks), turn_ticks), turn_ticks)
    return change if turn_ticks >= previous_turn_ticks else -change


def shares_per_slowing(shares: Ints) -> Ints:
    """A wheel that slows down passes the middle of a turn before half of the turn's time."""
    return -(shares * (2**TURN_BITS - shares) >> (TURN_BITS + 1))


def turn_shares(elapsed: Ints, turn_ticks: int) -> Ints:
    """Ticks as shares of a turn, in 2**-22, with one 32-bit division for the whole turn."""
    up = 31 - turn_ticks.bit_length()
    turn = turn_ticks << up
    coarse = (2**32 - 1) // ((turn >> 15) + 1) << 14
    # One step of Newton's method takes 2**61 / turn from 15 good bits to 29.
    shortfall = (2**61 - coarse * turn) >> 30
    reciprocal = coarse + (coarse * shortfall >> 31)
    return (elapsed << up) * reciprocal >> (61 - TURN_BITS)


class WheelLearner:
    """Compares each turn in fuel cut with the bench's, and keeps each tooth's mean lateness."""

    def __init__(self, settings: TimedSettings) -> None:
        assert settings.crank
        self._settings = settings
        self._profile = settings.crank.fuel_cut
        self.corrections = np.zeros(settings.wheel.teeth, dtype=np.int64)
        """How late each tooth comes, in 2**-22 of a turn."""
        self.turns = 0
        self._previous_turn_ticks = 0
        self._cut_turns = 0
        self._fuelled_turns = SETTLING_TURNS

    @property
    def is_learnt(self) -> bool:
        return self.turns >= LEARNING_TURNS

    def is_monitoring(self, flags_seen: int) -> bool:
        """Whether a cycle without a burn would be a misfire that counts."""
        is_fuelled = self._fuelled_turns >= SETTLING_TURNS and not flags_seen & FUEL_CUT
        return self.is_learnt and is_fuelled

    def end_turn(self, span: Span, times: Sequence[int] | None, flags_seen: int) -> None:
        """`times` are those of the turn's teeth, both ends included, if they can be trusted."""
        self._cut_turns = 0 if flags_seen & FUELLED else self._cut_turns + 1
        self._fuelled_turns = 0 if flags_seen & FUEL_CUT else self._fuelled_turns + 1
        turn_ticks = times[-1] - times[0] if times else 0
        if times and self._previous_turn_ticks and self._cut_turns > SETTLING_TURNS:
            shortest, longest = turn_limits(self._settings)
            if shortest <= turn_ticks <= longest:
                self._learn(span, np.array(times[:-1]) - times[0], turn_ticks, longest)
        self._previous_turn_ticks = turn_ticks

    def _learn(self, span: Span, elapsed: Ints, turn_ticks: int, longest: int) -> None:
        assert self._profile
        slowness = ratio(turn_ticks, longest) ** 2 >> RATIO_BITS
        its_slowing = slowing(turn_ticks, self._previous_turn_ticks)
        shares = self._profile.shares[span.turn]
        moved = self._profile.shares_per_slowness[span.turn] * slowness
        moved += shares_per_slowing(shares) * its_slowing
        expected = shares + (moved >> RATIO_BITS)
        lateness = np.clip(turn_shares(elapsed, turn_ticks) - expected, INT16_MIN, INT16_MAX)

        self.turns = min(self.turns + 1, LEARNING_TURNS)
        weight = 2**MEAN_BITS // self.turns
        teeth = (span.first_tooth + np.arange(len(elapsed))) % len(elapsed)
        self.corrections[teeth] += round_shift(
            (lateness - self.corrections[teeth]) * weight, MEAN_BITS
        )


def turn_limits(settings: TimedSettings) -> tuple[int, int]:
    """The ticks of the shortest and the longest turn to learn from. With no profile, none fits."""
    profile = settings.crank and settings.crank.fuel_cut
    if not profile:
        return 1, 0
    ticks = settings.ticks_at_one_rpm(settings.wheel.positions)
    return max(ticks // profile.highest_rpm, 1), ticks // profile.lowest_rpm

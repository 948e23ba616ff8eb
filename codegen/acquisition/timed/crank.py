"""The crank's speed from tooth times, and the wheel's errors: the reference of `cw_crank.h`."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from crankwise.codegen.acquisition.timed.decoder import FUEL_CUT, FUELLED
from crankwise.codegen.acquisition.timed.schedule import TURN_RATIO_BITS, WEIGHT_BITS, Span
from crankwise.codegen.acquisition.timed.settings import TimedSettings
from crankwise.codegen.fixed import INT16_MAX, INT32_MAX, Ints

SPEED_BITS = 4  # a speed is rpm in Q4
MAX_SPEED = 2**20 - 1
TURN_BITS = 22  # a tooth's place and its error count in 2**-22 of a turn
RATIO_BITS = 15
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


def segment_speeds(
    span: Span, times: Sequence[int], turn_ratio: int, scale: SpeedScale, corrections: Ints | None
) -> Ints:
    """Each segment's mean speed, as rpm in Q4. `times` are the span's teeth's, the first first."""
    turn_ticks = (times[-1] - times[0]) * turn_ratio >> TURN_RATIO_BITS
    passed_at = []
    for terms in span.angles:
        time = sum(term.weight * (times[-1 - term.age] - times[0]) for term in terms)
        if corrections is not None:
            lateness = sum(term.weight * int(corrections[term.tooth]) for term in terms)
            time -= lateness * turn_ticks >> TURN_BITS
        passed_at.append(time)
    durations = np.clip(np.diff(passed_at) >> scale.shift, 1, INT32_MAX)
    return np.minimum((scale.numerator + durations // 2) // durations, MAX_SPEED)


def ratio(numerator: int, denominator: int) -> int:
    """In Q15, for a numerator that is at most the denominator."""
    shift = max(denominator.bit_length() - 16, 0)
    return ((numerator >> shift) << RATIO_BITS) // (denominator >> shift)


def slowing(turn_ticks: int, previous_turn_ticks: int) -> int:
    """By what share of itself a turn took longer than the one before, in Q15."""
    change = ratio(min(abs(turn_ticks - previous_turn_ticks), turn_ticks), turn_ticks)
    return change if turn_ticks >= previous_turn_ticks else -change


def _towards_zero(numerators: Ints, denominator: int) -> Ints:
    """Division as C does it."""
    return np.sign(numerators) * (np.abs(numerators) // denominator)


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
        shares = self._profile.shares[span.turn]
        # A wheel that slows down passes the middle of a turn before half of the turn's time.
        parabola = shares * (2**TURN_BITS - shares) >> (TURN_BITS + 1)
        moved = self._profile.shares_per_slowness[span.turn] * slowness
        moved -= parabola * slowing(turn_ticks, self._previous_turn_ticks)
        expected = shares + (moved >> RATIO_BITS)

        shift = max(turn_ticks.bit_length() - RATIO_BITS, 0)
        excess = ((elapsed << TURN_BITS) - expected * turn_ticks) >> shift
        lateness = _towards_zero(np.clip(excess, -INT32_MAX, INT32_MAX), turn_ticks >> shift)
        lateness = np.clip(lateness, -INT16_MAX, INT16_MAX)

        self.turns = min(self.turns + 1, LEARNING_TURNS)
        teeth = (span.first_tooth + np.arange(len(elapsed))) % len(elapsed)
        self.corrections[teeth] += _towards_zero(lateness - self.corrections[teeth], self.turns)


def turn_limits(settings: TimedSettings) -> tuple[int, int]:
    """The ticks of the shortest and the longest turn to learn from. With no profile, none fits."""
    profile = settings.crank and settings.crank.fuel_cut
    if not profile:
        return 1, 0
    ticks = settings.ticks_at_one_rpm(settings.wheel.positions)
    return max(ticks // profile.highest_rpm, 1), ticks // profile.lowest_rpm

"""The tooth decoder's reference: from the edges that a timer captures to numbered teeth.

`cw_teeth.h` and its parts are the same, function for function, and explain the method.
"""

from collections.abc import Sequence
from enum import IntEnum

from crankwise.codegen.acquisition.timed.pattern import SIXTEENTHS, ToothRule

STARTS_CYCLE = 1
FUEL_CUT = 2
FUELLED = 4

GAP_SLACK = 7  # sixteenths of a pitch; under a half, so that a tooth more or less shows
PLAIN_GAP_SLACK = 4  # a gap this near its length needs no look at the teeth after it
SIDES_SLACK = 4  # more for each pitch of a span, if the pitch changes by all of itself across it
BACKWARD_SLACK = 5  # by which an interval before a mark may be off
LOOKAHEAD_EDGES = 3  # from a gap's end on, which give the pitch after it
HISTORY_TEETH = 4  # that give the pitch before a mark
SWING_ONE = 256  # the swing is a share of the pitch, in Q8
WARM_UP_CYCLES = 2  # without a mark, before that is a fault


class Sync(IntEnum):
    LOST = 0
    """The teeth are counted only so that faults are reported once a cycle."""
    PROVISIONAL = 1
    """The count may be a tooth off. The next gap will tell."""
    ASSUMED = 2
    """Good for verdicts, but no whole gap has proved the count."""
    CONFIRMED = 3


class Gap(IntEnum):
    """What the length of a gap says about the first tooth after it."""

    WRONG = 0
    WHOLE = 1
    LACKS_TOOTH = 2
    EITHER = 3


class ToothDecoder:
    """Numbers the teeth of a whole stream, one `step` at a time. Times do not wrap here."""

    def __init__(
        self,
        rules: Sequence[ToothRule],
        stall_ticks: int,
        most_teeth: int,
        edges: Sequence[int],
        flags: Sequence[int],
    ) -> None:
        """`rules` has one for each tooth of a cycle. No span has more than `most_teeth`.

        The caller may add to `edges` and `flags` between steps.
        """
        self._rules = rules
        self._stall_ticks = stall_ticks
        self._most_teeth = most_teeth
        self._edges = edges
        self._flags = flags
        self._read = 0
        self._teeth_before_stall = 0

        self.times: list[int] = []
        """Of every tooth so far, absent ones that were bridged included."""
        self.count = -1
        """The last tooth's number, counted on from cycle to cycle."""
        self.teeth_in_sync = 0
        self.warm_up = -WARM_UP_CYCLES * len(rules)
        """The teeth since the first mark. Before it, this is negative."""
        self.horizon = 0
        """The time of the latest edge that was looked at before its turn."""
        self.flags_seen = 0
        self.sync = Sync.LOST

        # `cw_decoder` has the same fields, and explains them.
        self.pitch = 0
        self.swing = 0
        self.deviation = 0
        self.marked_tooth = 0
        self.is_resynchronising = False
        self.has_guessed = False
        self.absent_before = 0
        self.absent_after = 0

    @property
    def unread_edges(self) -> int:
        return len(self._edges) - self._read

    @property
    def teeth_since_stall(self) -> int:
        return len(self.times) - self._teeth_before_stall

    @property
    def last_time(self) -> int:
        return self.times[-1] if self.times else 0

    def has_teeth(self, teeth: int) -> bool:
        """Whether the last so many teeth can be trusted."""
        return self.sync >= Sync.ASSUMED and self.teeth_in_sync >= teeth

    def step(self) -> bool:
        """Go on by at most one tooth. False if that takes edges which have not come."""
        if self._read == len(self._edges):
            return False

        time = self._edges[self._read]
        is_marked = bool(self._flags[self._read] & STARTS_CYCLE)
        tooth = (self.count + 1) % len(self._rules)
        rule = self._rules[tooth]
        if self.teeth_since_stall > 0 and time - self.times[-1] > self._stall_ticks:
            self._stall()
        elif self.sync == Sync.LOST:
            self._search(time, is_marked)
        elif rule.span_pitches:
            return self._cross_gap(tooth, rule, time, is_marked)
        else:
            self._follow(tooth, rule, time, is_marked)
        return True

    def give_up_waiting(self) -> bool:
        """The clock says that the wheel has stopped. False once there is nothing left to do."""
        if self._read < len(self._edges):
            self.sync = Sync.LOST
        elif self.teeth_since_stall > 0:
            self._stall()
        else:
            return False
        return True

    def drop_edges(self) -> None:
        """The queue has overflowed, so that its edges are not all there."""
        self._read = len(self._edges)
        self.sync = Sync.LOST
        self._teeth_before_stall = len(self.times)
        self.is_resynchronising = False

    def _push(self, time: int) -> None:
        self.times.append(time)
        self.count += 1
        self.teeth_in_sync += 1
        self.warm_up += 1

    def _take_edge(self) -> None:
        self._push(self._edges[self._read])
        self.flags_seen |= self._flags[self._read]
        self._read += 1

    def _stall(self) -> None:
        """A whole cycle is passed over, so that each cylinder reports the fault."""
        self.sync = Sync.LOST
        self.count += len(self._rules)
        self._teeth_before_stall = len(self.times)
        self.swing = 0
        self.is_resynchronising = False

    def _follow(self, tooth: int, rule: ToothRule, time: int, is_marked: bool) -> None:
        interval = time - self.times[-1]
        pitch = interval // rule.pitches
        if self.pitch == 0:
            self.pitch = pitch
        if not self._fits(rule, pitch):
            self._bridge_before_gap(rule, interval)
            return
        if is_marked != (tooth == self.marked_tooth):
            self.sync = Sync.LOST
            return

        if rule.measures_swing:
            self.swing = max(self.swing, self.deviation)
            self.deviation = abs(pitch - self.pitch)
        if rule.updates_pitch:
            self.pitch = (self.pitch + pitch) // 2
        if rule.next_gap_pitches:
            self.absent_before &= ~rule.gap_bit
        if tooth == 0:
            self.sync = Sync.CONFIRMED
            self.horizon = time
            self.is_resynchronising = False
        self._take_edge()

    def _fits(self, rule: ToothRule, pitch: int) -> bool:
        return rule.shortest * self.pitch <= SIXTEENTHS * pitch <= rule.longest * self.pitch

    def _sixteenths(self, ticks: int, pitch: int) -> int:
        return SIXTEENTHS * min(ticks, self._stall_ticks) // pitch

    def _bridge_before_gap(self, rule: ToothRule, interval: int) -> None:
        """An edge did not fit. The count survives only if the last tooth before a gap is absent."""
        pitch = interval // (rule.pitches + rule.next_gap_pitches)
        was_absent = bool(self.absent_before & rule.gap_bit)
        # A count that is one behind looks the same, unless the tooth stands alone between gaps.
        is_credible = self.sync == Sync.CONFIRMED or was_absent or rule.pitches > 1
        if rule.next_gap_pitches and is_credible and self._fits(rule, pitch):
            self.absent_before |= rule.gap_bit
            self.horizon = self.times[-1] + interval
            self._push(self.times[-1] + rule.pitches * pitch)
        else:
            self.sync = Sync.LOST

    def _cross_gap(self, tooth: int, rule: ToothRule, time: int, is_marked: bool) -> bool:
        interval = time - self.times[-1]
        if is_marked != (tooth == 0) or self.pitch == 0 or self.teeth_since_stall < rule.span_teeth:
            self.sync = Sync.LOST
            return True

        swing = min(SWING_ONE * self.swing // self.pitch, SWING_ONE)
        swing_slack = rule.swing_gain * swing // SWING_ONE
        span = self._sixteenths(time - self.times[-rule.span_teeth], self.pitch)
        if abs(span - SIXTEENTHS * (rule.span_pitches - 1)) + swing_slack <= PLAIN_GAP_SLACK:
            self.horizon = time
            self._leave_gap(tooth, rule, interval, Gap.WHOLE)
        elif self._read + LOOKAHEAD_EDGES <= len(self._edges):
            gap = self._measure_gap(rule, GAP_SLACK + swing_slack)
            self._leave_gap(tooth, rule, interval, gap)
        else:
            return False
        return True

    def _measure_gap(self, rule: ToothRule, slack: int) -> Gap:
        first, second, third = self._edges[self._read : self._read + LOOKAHEAD_EDGES]
        runt_pitch = second - first
        pitch_after = third - second
        if max(runt_pitch, pitch_after) > self._stall_ticks:
            return Gap.WRONG
        if pitch_after == 0 or pitch_after > 2 * runt_pitch or 2 * runt_pitch > 3 * pitch_after:
            return Gap.WRONG

        mean_pitch = (self.pitch + pitch_after + 1) // 2
        span = self._sixteenths(second - self.times[-rule.span_teeth], mean_pitch)
        excess = span - SIXTEENTHS * rule.span_pitches
        # A spike among these edges, or a swing that has not been seen yet, makes the sides differ.
        change = SWING_ONE * abs(pitch_after - self.pitch) // mean_pitch
        slack += rule.span_pitches * SIDES_SLACK * change // SWING_ONE
        last_gap = self._sixteenths(second - self.times[-1], min(self.pitch, pitch_after))
        if last_gap + (GAP_SLACK + slack) // 2 < SIXTEENTHS * (rule.pitches + 1):
            return Gap.WRONG  # the first edge is a spike in the gap

        self.pitch = pitch_after
        self.horizon = third
        may_be_whole = abs(excess) <= slack
        may_lack_tooth = abs(excess - SIXTEENTHS) <= slack
        if not (may_be_whole or may_lack_tooth):
            return Gap.WRONG
        if (may_be_whole and may_lack_tooth) or slack >= SIXTEENTHS:
            return Gap.EITHER
        return Gap.WHOLE if may_be_whole else Gap.LACKS_TOOTH

    def _leave_gap(self, tooth: int, rule: ToothRule, interval: int, gap: Gap) -> None:
        if gap == Gap.WRONG:
            self.sync = Sync.LOST
            return

        was_absent = bool(self.absent_after & rule.gap_bit)
        is_absent = gap == Gap.LACKS_TOOTH
        if gap == Gap.EITHER:
            # As last time, unless that was a guess which no later gap has borne out.
            is_absent = was_absent != (self.is_resynchronising and self.has_guessed)
        is_expected = gap != Gap.EITHER and is_absent == was_absent
        self.has_guessed = self.is_resynchronising and not is_expected
        if self.has_guessed:
            self.sync = Sync.PROVISIONAL
        elif gap == Gap.WHOLE and not was_absent:
            self.sync = Sync.CONFIRMED
        else:
            self.sync = Sync.ASSUMED
        if is_absent != was_absent and (gap == Gap.EITHER or not self.has_guessed):
            self.absent_after ^= rule.gap_bit
        self.is_resynchronising = False
        self.swing //= 2
        if tooth == 0:
            self.marked_tooth = int(is_absent)
        if is_absent:
            self._push(self.times[-1] + rule.pitches * (interval // (rule.pitches + 1)))
        else:
            self._take_edge()

    def _search(self, time: int, is_marked: bool) -> None:
        """Out of synchronisation, only a mark can say where the wheel is."""
        if is_marked and self.teeth_since_stall >= HISTORY_TEETH and not self.is_resynchronising:
            self._resynchronise()
            return
        if is_marked:
            self._start_at_mark(time)
        self._take_edge()

    def _end_cycle(self, teeth_left: int) -> None:
        """Move the count to so many teeth before the nearest start of a cycle."""
        teeth = len(self._rules)
        tooth = self.count % teeth
        self.count -= tooth + teeth_left
        if self.warm_up < 0 or 2 * tooth >= teeth:
            self.count += teeth
        self.warm_up = max(self.warm_up, 0)
        self.deviation = 0
        self.marked_tooth = 0

    def _resynchronise(self) -> None:
        """Take the teeth before a mark for the end of a cycle. The usual checks then follow."""
        lacks_last_tooth = self.absent_before & self._rules[-1].gap_bit
        self._end_cycle(2 if lacks_last_tooth else 1)
        tooth = self.count % len(self._rules)
        pitches = self._rules[tooth - 1].pitches + self._rules[tooth - 2].pitches
        self.pitch = (self.times[-2] - self.times[-4]) // pitches
        self.teeth_in_sync = self._teeth_that_fit_backwards(tooth)
        self.sync = Sync.PROVISIONAL
        self.is_resynchronising = True

    def _teeth_that_fit_backwards(self, tooth: int) -> int:
        """The furthest tooth that fits is left out, since it may be a spike beside a true one."""
        pitch = self.pitch
        fitting = 0
        while fitting < min(self._most_teeth, self.teeth_since_stall - 1) and pitch > 0:
            interval = self.times[-1 - fitting] - self.times[-2 - fitting]
            pitches = self._rules[(tooth - fitting) % len(self._rules)].pitches
            if abs(self._sixteenths(interval, pitch) - SIXTEENTHS * pitches) > BACKWARD_SLACK:
                break
            pitch = (pitch + interval // pitches) // 2
            fitting += 1
        return fitting

    def _start_at_mark(self, time: int) -> None:
        self._end_cycle(1)
        if self._rules[0].span_pitches == 0:
            self.sync = Sync.CONFIRMED
        elif self.teeth_since_stall > 0:
            self.sync = Sync.PROVISIONAL
        else:
            self.sync = Sync.ASSUMED
        self.teeth_in_sync = 0
        self.horizon = time
        self.pitch = 0
        self.is_resynchronising = False

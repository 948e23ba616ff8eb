"""How much the front end must keep to serve a schedule: of teeth, of edges and of samples."""

import math
from dataclasses import dataclass

from crankwise.codegen.acquisition.timed.decoder import HISTORY_TEETH, LOOKAHEAD_EDGES
from crankwise.codegen.acquisition.timed.schedule import PIECE_SAMPLES, Schedule
from crankwise.codegen.acquisition.timed.spans import SHARE_BITS, Span, Task

MOST_FED_AT_ONCE = 224  # samples: half of the usual window, and a tooth
POLL_PERIOD_S = 0.005  # with no ADC, the queue holds the edges of at least this long


@dataclass(frozen=True)
class Buffers:
    """The sizes of the ring of teeth, the queue of edges and the ring of samples."""

    schedule: Schedule

    @property
    def tooth_slots(self) -> int:
        """The teeth of the longest span, or those that the decoder looks back on."""
        span_teeth = max(rule.span_teeth for rule in self.schedule.rules)
        return _power_of_two(max(self.schedule.most_teeth + 1, span_teeth, HISTORY_TEETH))

    @property
    def edge_slots(self) -> int:
        """The edges that may come while a span waits for its samples, and then for poll."""
        settings = self.schedule.settings
        wait_ticks = POLL_PERIOD_S * settings.timer_hz
        if settings.sampling:
            sampling = settings.sampling
            wait_ticks = 3 * sampling.block_ticks + sampling.reach_ticks + self.most_shift_ticks
        positions = wait_ticks * settings.highest_rpm / settings.ticks_at_one_rpm(1)
        return _power_of_two(math.ceil(positions) + LOOKAHEAD_EDGES + 2)

    @property
    def poll_teeth(self) -> int:
        """With no ADC, poll may wait for so many edges, beside those that it has left unread."""
        return self.edge_slots - LOOKAHEAD_EDGES

    @property
    def most_shift_ticks(self) -> int:
        """By which the calibrated angle can move a span's samples."""
        sampling = self.schedule.settings.sampling
        if not sampling or not sampling.max_angle_centideg:
            return 0
        shifts = [
            span.longest_ticks * sampling.max_angle_centideg * self.schedule.centideg_share(span)
            for span in self._sample_spans
        ]
        return 1 + (max(shifts) >> SHARE_BITS)

    @property
    def ring_samples(self) -> int:
        """The longest span, a block for it to arrive, and a block for poll to come."""
        sampling = self.schedule.settings.sampling
        assert sampling
        ticks = max(span.longest_ticks for span in self._sample_spans)
        window = (ticks + self.most_shift_ticks) // sampling.ticks_per_sample
        samples = window + 2 * sampling.block_samples + sampling.tap_count + 2
        # In an even ring, blocks stay aligned and are copied sooner. A ring for whole windows keeps
        # its size, since that is for how long a stored program distrusts what follows a loss.
        return samples + samples % sampling.window_parts

    @property
    def fed_at_once(self) -> int:
        """The samples that are resampled onto the stack, before the stages get them in one call.

        A window in halves spends some of the RAM that it saves on making fewer of those calls.
        """
        sampling = self.schedule.settings.sampling
        assert sampling
        if sampling.window_parts == 1:
            return PIECE_SAMPLES
        longest = max(sum(piece.count for piece in span.pieces) for span in self._sample_spans)
        return min(longest, MOST_FED_AT_ONCE)

    @property
    def _sample_spans(self) -> list[Span]:
        return [span for span in self.schedule.spans if span.task == Task.SAMPLES]


def _power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()

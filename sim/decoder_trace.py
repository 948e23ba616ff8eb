"""The tooth decoder's state after each poll, by the reference.

Most of what the decoder works out never shows in a verdict. So `verify` compares its state, as it
compares the output of each stage.
"""

from dataclasses import dataclass
from operator import attrgetter

import numpy as np

from crankwise.codegen.acquisition.timed import Stream, Timed
from crankwise.codegen.acquisition.timed.decoder import ToothDecoder
from crankwise.codegen.acquisition.timed.engine import edge_flags
from crankwise.codegen.fixed import Ints
from crankwise.codegen.ir.status import Status

# The attributes of `ToothDecoder`, in the order in which `harness__decode` writes the C's.
_ATTRIBUTES = (
    "unread_edges",
    "count",
    "teeth_in_sync",
    "teeth_since_stall",
    "warm_up",
    "last_time",
    "horizon",
    "pitch",
    "swing",
    "deviation",
    "absent_before",
    "absent_after",
    "sync",
    "marked_tooth",
    "is_resynchronising",
    "has_guessed",
)
FIELDS = ("status", *_ATTRIBUTES)
MOST_EDGES_A_POLL = 8  # few, so that a wrong value is seen before the next teeth replace it
LATE_POLLS = 2  # in a stream, each about as the queue of edges overflows


@dataclass(frozen=True)
class DecoderTrace:
    """Every array is of uint32, and times wrap as the timer's do."""

    edges: np.ndarray
    """A row each: the time, and 1 if it is marked."""
    edges_before_polls: np.ndarray
    """For each poll, how many edges have come since the one before."""
    states: np.ndarray
    """A row of `FIELDS` after each poll. The status is 0 unless poll gave a verdict."""


def decoder_trace(timed: Timed, stream: Stream, rng: np.random.Generator) -> DecoderTrace:
    """Poll comes at random edges, and now and then too late. The timer wraps on the way."""
    schedule = timed.schedule
    edge_slots = timed.buffers.edge_slots
    times = stream.teeth + (2**32 - rng.choice(stream.teeth))
    polled_at = _polled_at(len(times), edge_slots, rng)

    edges: list[int] = []
    flags = edge_flags(stream).tolist()
    decoder = ToothDecoder(schedule.rules, schedule.stall_ticks, schedule.most_teeth, edges, flags)
    state_of = attrgetter(*_ATTRIBUTES)
    states = []
    for stop in polled_at.tolist():
        edges += times[len(edges) : stop].tolist()
        status = 0
        if decoder.unread_edges >= edge_slots:
            decoder.drop_edges()
            status = Status.POLLED_LATE
        while decoder.step():
            pass
        states.append((status, *state_of(decoder)))
    return DecoderTrace(
        edges=np.column_stack([times, stream.marks]).astype(np.uint32),
        edges_before_polls=np.diff(polled_at, prepend=0).astype(np.uint32),
        states=np.array(states, dtype=np.int64).astype(np.uint32),
    )


def _polled_at(edge_count: int, edge_slots: int, rng: np.random.Generator) -> Ints:
    """For each poll, how many edges have come in all."""
    waits = rng.integers(1, min(MOST_EDGES_A_POLL, edge_slots // 2) + 1, edge_count)
    poll_count = np.searchsorted(np.cumsum(waits), edge_count) + 1
    waits[rng.integers(poll_count, size=LATE_POLLS)] = edge_slots + rng.integers(-1, 2, LATE_POLLS)
    totals = np.cumsum(waits)
    return np.append(totals[totals < edge_count], edge_count)

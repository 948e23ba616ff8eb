"""A stream as the calls that an ECU would make, in an order that the firmware's contract allows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from crankwise.codegen.acquisition.timed import Firing, Sampling, Stream, Timed, timed_of
from crankwise.codegen.acquisition.timed.decoder import FUEL_CUT, STARTS_CYCLE
from crankwise.codegen.acquisition.timed.engine import Engine, edge_flags
from crankwise.codegen.fixed import Ints, nearest
from crankwise.codegen.ir.graph import Parameters
from crankwise.codegen.ir.names import ANGLE, CYLINDER, RPM
from crankwise.codegen.program import Program

# The kinds of call.
BLOCK = 0
TOOTH = 1
POLL = 2

STATUS_COLUMN = 2
STEADY_POLL_TEETH = 15  # with no ADC and no delays: a task of 5 ms, at 3000 rpm on 60 teeth
FULL_BLOCKS_SHARE = 0.3  # of random replays


@dataclass(frozen=True)
class Replay:
    calls: np.ndarray
    """A row each: the kind, the timer's value, and a block's count or a tooth's flags."""
    counts: np.ndarray
    """The samples that arrive, in order."""
    verdicts: Ints
    """The reference's, a row each: the cylinder, the speed, and `Program.answers`."""
    calibration: Parameters | None = None
    """Changes to the program's own."""


class _Calls(NamedTuple):
    """Calls of one kind."""

    kind: int
    made_at: Ints
    times: Ints
    arguments: Ints | int


def expected_verdicts(
    program: Program, stream: Stream, calibration: Parameters | None = None
) -> Ints:
    """What `<name>_engine_poll` gives for a stream, in the form of `Replay.verdicts`."""
    firings = list(reference_engine(program, stream, calibration).firings())
    return verdicts_of(program, firings, calibration)


def reference_engine(
    program: Program, stream: Stream, calibration: Parameters | None = None
) -> Engine:
    """The front end just after `engine_init`, with the stream still to come."""
    timed = timed_of(program.signal)
    assert timed
    angle_centideg = {**program.calibration, **(calibration or {})}.get(ANGLE, [0])[0]
    return Engine(timed.schedule, stream, angle_centideg)


def verdicts_of(
    program: Program, firings: Sequence[Firing], calibration: Parameters | None = None
) -> Ints:
    """What the stages make of the front end's firings, in the form of `Replay.verdicts`."""
    timed = timed_of(program.signal)
    assert timed and program.signal
    inputs = timed.inputs_of(firings, len(program.signal.channels))
    refused = np.array([firing.status for firing in firings], dtype=np.int64)
    answers = program.answers(inputs, calibration, refused=refused)
    answers[refused > 0, 1 + len(program.outputs) :] = 0  # there are no features
    return np.hstack([inputs[CYLINDER], inputs[RPM], answers])


def replay_of(
    program: Program,
    stream: Stream,
    rng: np.random.Generator | None = None,
    calibration: Parameters | None = None,
    verdicts: Ints | None = None,
) -> Replay:
    """With `rng`, sizes and delays are anything that the contract allows, and the timer wraps.

    Without, blocks are full, nothing is delayed, and a poll follows each block. `verdicts` are
    those of an earlier replay of the same stream, which saves computing them again.
    """
    timed = timed_of(program.signal)
    assert timed
    if timed.sampling:
        parts = _calls_with_adc(timed.sampling, stream, rng)
        numbers = [np.arange(first, stop) for first, stop in stream.arrivals]
        counts = stream.samples(np.concatenate(numbers))
    else:
        parts = _calls_of_teeth(timed, stream, rng)
        counts = np.zeros((1, 1), np.int16)

    wrap_at = int(rng.choice(stream.teeth)) if rng else 0
    rows = [
        np.column_stack(np.broadcast_arrays(part.kind, part.times - wrap_at, part.arguments))
        for part in parts
    ]
    order = np.argsort(np.concatenate([part.made_at for part in parts]), kind="stable")
    calls = (np.vstack(rows)[order] % 2**32).astype(np.uint32)
    if verdicts is None:
        verdicts = expected_verdicts(program, stream, calibration)
    return Replay(calls, counts, verdicts, calibration)


def with_rare_polls(replay: Replay, most_merged: int, rng: np.random.Generator) -> Replay:
    """Up to `most_merged` polls in a row become one, the last. That breaks the contract."""
    polls = np.flatnonzero(replay.calls[:, 0] == POLL)
    kept = np.cumsum(rng.integers(1, most_merged + 1, len(polls))) - 1
    dropped = np.setdiff1d(polls[:-1], polls[kept[kept < len(polls)]])
    return replace(replay, calls=np.delete(replay.calls, dropped, axis=0))


def _tooth_calls(stream: Stream, made_at: Ints) -> _Calls:
    return _Calls(TOOTH, made_at, stream.teeth, edge_flags(stream) & (STARTS_CYCLE | FUEL_CUT))


def _calls_of_teeth(timed: Timed, stream: Stream, rng: np.random.Generator | None) -> list[_Calls]:
    """With no ADC only the order matters, so each call is made at its edge's number."""
    count = len(stream.teeth)
    most = timed.buffers.poll_teeth
    waits = np.full(count, min(STEADY_POLL_TEETH, most))
    if rng:
        waits = np.minimum(rng.integers(1, 2 * most, count), most)
    polls = np.cumsum(waits) - 1
    polls = np.append(polls[polls < count - 1], count - 1)
    return [_tooth_calls(stream, np.arange(count)), _Calls(POLL, polls, stream.teeth[polls], 0)]


def _calls_with_adc(
    sampling: Sampling, stream: Stream, rng: np.random.Generator | None
) -> list[_Calls]:
    period = sampling.block_ticks
    firsts, counts = _blocks(sampling, stream, rng)
    stamps = stream.start + firsts * sampling.ticks_per_sample
    last_stamps = stamps + (counts - 1) * sampling.ticks_per_sample
    blocks = _Calls(BLOCK, _delayed(last_stamps, stamps + period, rng), stamps, counts)
    teeth = _tooth_calls(stream, _delayed(stream.teeth, stream.teeth + period, rng))
    polls = _polls(np.sort(np.append(blocks.made_at, teeth.made_at)), blocks.made_at, period, rng)
    return [blocks, teeth, _Calls(POLL, polls, polls, 0)]


def _blocks(
    sampling: Sampling, stream: Stream, rng: np.random.Generator | None
) -> tuple[Ints, Ints]:
    """The first sample and the count of each block."""
    are_full = rng is None or rng.random() < FULL_BLOCKS_SHARE
    firsts = []
    counts = []
    for first, stop in stream.arrivals:
        sizes = np.full(stop - first, sampling.block_samples)
        if rng and not are_full:
            sizes = rng.integers(1, sampling.block_samples + 1, stop - first)
        starts = first + np.cumsum(sizes) - sizes
        firsts.append(starts[starts < stop])
        counts.append(np.diff(firsts[-1], append=stop))
    return np.concatenate(firsts), np.concatenate(counts)


def _delayed(soonest: Ints, latest: Ints, rng: np.random.Generator | None) -> Ints:
    if rng is None:
        return soonest
    # Often the very ends, where a ring that is too short would show.
    shares = np.clip(rng.uniform(-0.5, 1.5, len(soonest)), 0, 1)
    return np.maximum.accumulate(soonest + nearest(shares * (latest - soonest)))


def _polls(events: Ints, blocks: Ints, period: int, rng: np.random.Generator | None) -> Ints:
    """A poll within `period` of each event. In a pause, further ones would find nothing to do."""
    polls = []
    waiting = 0
    while waiting < len(events):
        due = events[waiting] + period
        if rng:
            due = min(due, events[waiting] + rng.integers(0, 2 * period))
        elif events[waiting] <= blocks[-1]:
            due = min(due, blocks[np.searchsorted(blocks, events[waiting])])
        polls.append(due)
        waiting = int(np.searchsorted(events, due, side="right"))
    return np.array(polls)

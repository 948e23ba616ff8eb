"""A stream as the calls that an ECU would make, in an order that the firmware's contract allows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from crankwise.codegen.acquisition.timed import ROUGHNESS, Stream, Timed, timed_of
from crankwise.codegen.fixed import Ints, nearest
from crankwise.codegen.ir.graph import CYLINDER, RPM, SAMPLES
from crankwise.codegen.program import Program

BLOCK, TOOTH, POLL = range(3)
STATUS_COLUMN = 2


@dataclass(frozen=True)
class Replay:
    calls: np.ndarray
    """A row each: the kind, the time as the timer shows it, and a block's count or a tooth's mark."""
    counts: np.ndarray
    """The samples that arrive, in order."""
    verdicts: Ints
    """The reference's, a row each: the cylinder, the speed, and `Program.answers`."""


def _expected(program: Program, timed: Timed, stream: Stream) -> Ints:
    firings = list(timed.firings(stream))
    records = np.zeros((len(firings), timed.samples, stream.counts.shape[1]), dtype=np.int16)
    for record, firing in zip(records, firings, strict=True):
        record[timed.start : timed.stop] = 0 if firing.samples is None else firing.samples
    facts = np.array(
        [(f.cylinder, f.rpm, f.status, f.roughness) for f in firings], dtype=np.int64
    ).reshape(-1, 4)
    inputs = {
        SAMPLES: records.reshape(len(records), records[:1].size or timed.samples * records.shape[2])
    }
    inputs[CYLINDER], inputs[RPM], statuses, inputs[ROUGHNESS] = np.hsplit(facts, 4)
    answers = program.answers(inputs, refused=statuses)
    answers[facts[:, 2] > 0, 1 + len(program.outputs) :] = 0  # there are no features
    return np.hstack([facts[:, :2], answers])


def replay_of(program: Program, stream: Stream, rng: np.random.Generator | None = None) -> Replay:
    """With `rng`, sizes and delays are anything that the contract allows, and the timer wraps part of the way in.

    Without, blocks are full, nothing is delayed, and a poll follows each block.
    """
    timed = timed_of(program.signal)
    assert timed
    ticks, total, period = (
        timed.ticks_per_sample,
        len(stream.counts),
        timed.block_samples * timed.ticks_per_sample,
    )
    edges, arrives = np.arange(0, total, timed.block_samples), np.ones(total, dtype=bool)
    if rng:
        sizes = (
            rng.integers(1, timed.block_samples + 1, total)
            if rng.random() < 0.7
            else [timed.block_samples] * total
        )
        edges = np.append(0, np.cumsum(sizes))
    for first, end in stream.lost:
        arrives[first:end] = False
    edges = np.unique(
        np.clip([*edges[edges < total], total, *np.ravel(stream.lost).astype(int)], 0, total)
    )
    firsts, counts = edges[:-1][arrives[edges[:-1]]], np.diff(edges)[arrives[edges[:-1]]]
    stamps = stream.start + firsts * ticks

    def delayed(soonest: Ints, latest: Ints) -> Ints:
        # Often the very ends, where a ring that is too short would show.
        shares = np.clip(rng.uniform(-0.5, 1.5, len(soonest)), 0, 1) if rng else 0
        return np.maximum.accumulate(soonest + nearest(shares * (latest - soonest)))

    moments = [
        delayed(stamps + (counts - 1) * ticks, stamps + period),
        delayed(stream.teeth, stream.teeth + period),
    ]
    begin, end = min(own[0] for own in moments), max(own[-1] for own in moments)
    waits = (
        np.minimum(rng.integers(1, 2 * period, 3 * (end - begin) // period + 9), period)
        if rng
        else 0
    )
    polls = (
        np.append(begin + np.cumsum(waits), np.arange(begin + np.sum(waits), end + period, period))
        if rng
        else moments[0]
    )
    polls = np.append(polls[polls < end], end)
    shift = 2**32 - int(rng.integers(begin, end)) if rng else 0
    parts: list[Any] = [
        (BLOCK, stamps + shift, counts),
        (TOOTH, stream.teeth + shift, stream.marks),
        (POLL, polls, 0),
    ]
    calls = np.vstack([np.column_stack(np.broadcast_arrays(*part)) for part in parts]) % 2**32
    order = np.argsort(np.concatenate([*moments, polls]), kind="stable")
    return Replay(
        calls[order].astype(np.uint32), stream.counts[arrives], _expected(program, timed, stream)
    )


def turning(timed: Timed, rpm: float, cycles: int, counts: np.ndarray) -> Stream:
    """A perfect wheel at a steady speed, with these samples over and over."""
    positions = np.array(
        [timed.position_of(tooth) for tooth in range(cycles * timed.teeth_a_cycle + 1)]
    )
    teeth = nearest((positions + 1) * timed.ticks_at_one_rpm(1) / rpm)
    length = teeth[-1] // timed.ticks_per_sample + timed.taps.shape[1]
    return Stream(
        np.resize(counts, (length, counts.shape[1])),
        0,
        teeth,
        np.arange(len(teeth)) % timed.teeth_a_cycle == 0,
    )


def hostile_streams(timed: Timed, channels: int) -> Iterator[tuple[str, Stream]]:
    """The ends of the speed range and of int16, and every fault of teeth and blocks."""
    rng = np.random.default_rng(0)
    noise = rng.integers(-(2**15), 2**15, (9001, channels)).astype(np.int16)
    for share in (0.99, 1.001):
        yield (
            f"{share} of the lowest speed",
            turning(timed, share * timed.lowest_rpm, 2, noise >> 5),
        )
    yield (
        "extremes at the highest speed",
        turning(timed, timed.highest_rpm, 3, noise >> 15 ^ 0x7FFF),
    )
    sound = turning(timed, (timed.lowest_rpm + timed.highest_rpm) / 2, 8, noise >> 7)
    teeth, marks, pitch = sound.teeth, sound.marks, np.diff(sound.teeth).min()
    spots = rng.integers(1, len(teeth) - 1, 4)
    yield "lost teeth", replace(sound, teeth=np.delete(teeth, spots), marks=np.delete(marks, spots))
    extra = np.insert(teeth, spots, teeth[spots] - rng.integers(1, pitch, len(spots)))
    yield "extra teeth", replace(sound, teeth=extra, marks=np.insert(marks, spots, False))
    for share in (0.09, 0.16):
        yield (
            "uneven teeth",
            replace(sound, teeth=teeth + nearest(pitch * rng.uniform(-share, share, len(teeth)))),
        )
    yield (
        "wrong marks",
        replace(
            sound, marks=marks ^ np.isin(np.arange(len(teeth)), [*spots[:2], timed.teeth_a_cycle])
        ),
    )
    for longest in (2, timed.block_samples, 2 * timed.ring_samples):
        firsts = np.sort(rng.integers(1, max(2, len(sound.counts) - 2 * longest), 3))
        yield (
            "lost samples",
            replace(
                sound,
                lost=tuple((int(at), int(at + rng.integers(1, longest + 1))) for at in firsts),
            ),
        )

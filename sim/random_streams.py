"""Streams for a timed front end in which speeds and faults are drawn at random, and overlap.

`streams` has one fault at a time on a steady wheel. Many of the decoder's decisions need two at
once, such as a spike beside a gap while the speed swings, or an interval right on a limit.
"""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from crankwise.codegen.acquisition.timed import Stream, Timed
from crankwise.codegen.acquisition.timed.crank import LEARNING_TURNS, SETTLING_TURNS
from crankwise.codegen.fixed import Floats, Ints, nearest
from crankwise.sim.streams import (
    CRANKING_SWING,
    LONG_PAUSES,
    NOISE_SAMPLES,
    Named,
    paused,
    with_spikes,
    with_teeth,
    without_edges,
)

TURNS = 24  # of a stream with faults
FUEL_CUT_EVERY = 20  # of so many streams, one learns the wheel instead
FAULT_SHARE = 0.5  # of the streams have each kind of fault
SLOWEST_SHARE = 0.9  # of the lowest speed, so that some firings are too slow
MOST_RAMPS = 4  # in a stream
MOST_TROUBLES = 5  # edges that one kind of fault hits in a stream
NEAR_TEETH = 3  # on either side of a gap or a mark, where faults are hardest to tell apart
GAP_RATIO = 1.7  # of an interval to the one before it
MOST_LOSSES = 4  # of samples, in a stream
COARSE_PITCH_TICKS = (3, 100)  # so that one tick is about the sixteenth in which limits count
NEAR_STALL_EVERY = 10  # of so many limit streams, one turns so slowly that products near 32 bits
STRETCH_SPREAD = 0.4  # of a factor's logarithm; the decoder's limits lie from 0.5 to 1.8
GAP_SPREAD = 0.12  # pitches: the slack of a gap varies by a few sixteenths
FAR_STRETCHES = 3  # in a stream, on average, away from gaps and marks
# Each stream draws one of each of these.
SWINGS = (0.0, 0.05, 0.15, CRANKING_SWING)  # of the mean speed
TOOTH_ERRORS = (0.0, 0.01, 0.04)  # RMS, in pitches
ABSENT_SHARES = (0.0, 0.3, 1.0)  # of the teeth on one side of the gaps
STRETCHED_SHARES = (0.0, 0.1, 0.3)  # of the intervals near gaps and marks
LENGTHENED_SHARES = (0.0, 0.3, 0.6)  # of the gaps


def random_streams(timed: Timed, channels: int, count: int, seed: int) -> Named:
    for number, rng in enumerate(np.random.default_rng(seed).spawn(count)):
        loudness = _log_uniform(3, 3000, rng)
        counts = nearest(rng.normal(0, loudness, (NOISE_SAMPLES, channels))).astype(np.int16)
        if timed.crank and number % FUEL_CUT_EVERY == 0:
            yield f"random fuel cut {number}", _in_fuel_cut(timed, counts, rng)
        else:
            yield f"random faults {number}", _with_faults(timed, counts, rng)


def limit_streams(timed: Timed, count: int, seed: int) -> Named:
    """Teeth alone, which meet each of the decoder's limits from both sides and to the tick.

    A pitch has so few ticks that intervals often fall right on a limit, and each rounding counts.
    In some streams it has nearly as many as a stall instead.
    """
    teeth_alone = timed.changed(sampling=None)
    speeds = (timed.lowest_rpm, timed.highest_rpm)
    stall_ticks = timed.schedule.stall_ticks
    for number, rng in enumerate(np.random.default_rng(seed).spawn(count)):
        stream = _ramping(teeth_alone, TURNS, speeds, None, rng)
        for fault in (_runts, _absent_beside_gaps, _lost_teeth, _spikes, _wrong_marks, _late_start):
            if rng.random() < FAULT_SHARE:
                stream = fault(timed, stream, rng)

        pitch_ticks = _log_uniform(*COARSE_PITCH_TICKS, rng)
        if number % NEAR_STALL_EVERY == 0:
            pitch_ticks = _log_uniform(stall_ticks / 8, stall_ticks, rng)
        intervals = nearest(_distorted_intervals(stream, rng) * pitch_ticks)
        for first in _troubled_edges(stream, rng):
            stalled = intervals[first : first + rng.integers(1, NEAR_TEETH + 1)]
            stalled[:] = stall_ticks + rng.integers(-1, 2, len(stalled))
        yield f"limits {number}", replace(stream, teeth=np.cumsum(intervals))


def _distorted_intervals(stream: Stream, rng: Generator) -> Floats:
    """Before each edge, in pitches. Some are stretched or shortened, mostly near gaps and marks."""
    intervals = np.diff(stream.teeth, prepend=stream.teeth[0])
    pitches = intervals / np.median(intervals)
    places = _gaps_and_marks(stream)

    chances = np.full(len(pitches), FAR_STRETCHES / len(pitches))
    near = places[:, None] + np.arange(-NEAR_TEETH, NEAR_TEETH + 1)
    chances[np.clip(near, 0, len(pitches) - 1)] = rng.choice(STRETCHED_SHARES)
    stretched = np.flatnonzero(rng.random(len(pitches)) < chances)
    pitches[stretched] *= np.exp(rng.normal(0, STRETCH_SPREAD, len(stretched)))

    # The limits of a gap lie half a pitch from its whole length, and from that with a tooth absent.
    lengthened = places[rng.random(len(places)) < rng.choice(LENGTHENED_SHARES)]
    pitches[lengthened] += rng.integers(-1, 2, len(lengthened))
    pitches[lengthened] += rng.normal(0.5, GAP_SPREAD, len(lengthened))
    return np.maximum(pitches, 0)


def _with_faults(timed: Timed, counts: np.ndarray, rng: Generator) -> Stream:
    speeds = (SLOWEST_SHARE * timed.lowest_rpm, timed.highest_rpm)
    stream = _ramping(timed, TURNS, speeds, counts, rng)
    # The first two find the gaps by counting, so they come before any edge is added or lost.
    faults = [_runts, _absent_beside_gaps, _lost_teeth, _spikes, _wrong_marks, _late_start]
    faults.append(_lost_samples if timed.sampling and rng.integers(2) else _pause)
    for fault in faults:
        if rng.random() < FAULT_SHARE:
            stream = fault(timed, stream, rng)
    return stream


def _in_fuel_cut(timed: Timed, counts: np.ndarray, rng: Generator) -> Stream:
    """The fuel is cut for long enough to learn the wheel, but returns once, and near the end."""
    assert timed.crank
    learns_at = timed.crank.fuel_cut or timed
    turns = LEARNING_TURNS + 8 * SETTLING_TURNS
    stream = _ramping(timed, turns, (learns_at.lowest_rpm, learns_at.highest_rpm), counts, rng)
    turn = np.arange(len(stream.teeth)) / timed.wheel.teeth
    returns_at = rng.uniform(0, turns)
    has_returned = (turn > returns_at) & (turn < returns_at + rng.uniform(0, SETTLING_TURNS))
    is_near_the_end = turn > turns - 2 * SETTLING_TURNS
    return replace(stream, fuel_cut=~has_returned & ~is_near_the_end)


def _log_uniform(low: float, high: float, rng: Generator) -> int:
    return round(np.exp(rng.uniform(np.log(low), np.log(high))))


def _ramping(
    timed: Timed, turns: int, speeds: tuple[float, float], counts: np.ndarray | None, rng: Generator
) -> Stream:
    """Ramps within the range `speeds`, with a swing in each turn, a wheel's errors and jitter."""
    wheel = timed.wheel
    numbers = np.arange(turns * wheel.teeth + 1)
    tooth_degrees = wheel.angle_of(numbers) + wheel.pitch_deg
    degrees = np.arange(0, tooth_degrees[-1] + wheel.pitch_deg)

    corner_rpm = rng.uniform(*speeds, 1 + rng.integers(1, MOST_RAMPS + 1))
    swing = rng.choice(SWINGS)
    corner_rpm = np.minimum(corner_rpm, timed.highest_rpm / (1 + swing))
    rpm = np.interp(degrees, np.linspace(0, degrees[-1], len(corner_rpm)), corner_rpm)
    swings_a_turn = rng.integers(1, 4)
    rpm *= 1 + swing * np.sin(swings_a_turn * np.radians(degrees) + rng.uniform(0, 2 * np.pi))
    ticks = np.cumsum(timed.timer_hz / (6 * rpm))

    wheel_errors = rng.normal(0, rng.choice(TOOTH_ERRORS), wheel.teeth)[numbers % wheel.teeth]
    jitter = rng.normal(0, rng.choice(TOOTH_ERRORS), len(numbers))
    tooth_degrees = tooth_degrees + (wheel_errors + jitter) * wheel.pitch_deg
    teeth = nearest(np.interp(tooth_degrees, degrees, ticks))
    return with_teeth(timed, teeth, numbers % timed.teeth_per_cycle == 0, counts)


def _edges_after_gaps(timed: Timed, stream: Stream) -> Ints:
    numbers = np.arange(1, len(stream.teeth) - 2)
    return numbers[timed.wheel.pitches_before[numbers % timed.wheel.teeth] > 1]


def _runts(timed: Timed, stream: Stream, rng: Generator) -> Stream:
    """The first tooth after each gap comes early or late, by up to half a pitch."""
    edges = _edges_after_gaps(timed, stream)
    teeth = stream.teeth.copy()
    pitches = teeth[edges + 1] - teeth[edges]
    teeth[edges] += nearest(pitches * rng.uniform(-0.5, 0.5, len(edges)))
    return replace(stream, teeth=teeth)


def _absent_beside_gaps(timed: Timed, stream: Stream, rng: Generator) -> Stream:
    after = _edges_after_gaps(timed, stream)
    absent_before = after[rng.random(len(after)) < rng.choice(ABSENT_SHARES)] - 1
    absent_after = after[rng.random(len(after)) < rng.choice(ABSENT_SHARES)]
    return without_edges(stream, np.union1d(absent_before, absent_after))


def _gaps_and_marks(stream: Stream) -> Ints:
    """The edges that end a gap, and the marked ones."""
    intervals = np.diff(stream.teeth)
    after_gaps = 2 + np.flatnonzero(intervals[1:] > GAP_RATIO * intervals[:-1])
    return np.concatenate([after_gaps, np.flatnonzero(stream.marks)])


def _troubled_edges(stream: Stream, rng: Generator) -> Ints:
    """One anywhere, and a few near gaps and marks."""
    anywhere = rng.integers(len(stream.teeth))
    places = np.append(_gaps_and_marks(stream), anywhere)
    near = rng.choice(places, rng.integers(1, MOST_TROUBLES))
    near += rng.integers(-NEAR_TEETH, NEAR_TEETH + 1, len(near))
    return np.unique(np.clip([*near, anywhere], 1, len(stream.teeth) - 2))


def _lost_teeth(timed: Timed, stream: Stream, rng: Generator) -> Stream:
    return without_edges(stream, _troubled_edges(stream, rng))


def _spikes(timed: Timed, stream: Stream, rng: Generator) -> Stream:
    edges = _troubled_edges(stream, rng)
    return with_spikes(stream, rng.integers(stream.teeth[edges - 1], stream.teeth[edges]) + 1)


def _wrong_marks(timed: Timed, stream: Stream, rng: Generator) -> Stream:
    """One is missing, and one comes where it should not."""
    marks = stream.marks.copy()
    marks[rng.choice(np.flatnonzero(marks))] = False
    marks[rng.choice(_troubled_edges(stream, rng))] = True
    return replace(stream, marks=marks)


def _late_start(timed: Timed, stream: Stream, rng: Generator) -> Stream:
    first = rng.integers(timed.teeth_per_cycle)
    return replace(stream, teeth=stream.teeth[first:], marks=stream.marks[first:])


def _pause(timed: Timed, stream: Stream, rng: Generator) -> Stream:
    """From a hiccup to a stall in which the timer nearly wraps."""
    pitch = float(np.median(np.diff(stream.teeth)))
    longest = rng.choice([2 * timed.schedule.stall_ticks, max(LONG_PAUSES)])
    at = int(stream.teeth[rng.choice(_troubled_edges(stream, rng))])
    return paused(timed, stream, at, _log_uniform(pitch / 4, longest, rng))


def _lost_samples(timed: Timed, stream: Stream, rng: Generator) -> Stream:
    """Losses in quick succession, each from one sample to more than the ring remembers."""
    longest = 4 * timed.buffers.ring_samples
    first = int(rng.integers(1, len(stream.counts) // 2))
    lost = []
    for _ in range(rng.integers(1, MOST_LOSSES + 1)):
        stop = first + _log_uniform(1, longest, rng)
        lost.append((first, stop))
        first = stop + _log_uniform(1, longest, rng)
    return replace(stream, lost=tuple(lost))

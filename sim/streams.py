"""Made-up streams for a timed front end: a steady wheel, and every fault of teeth and samples."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from crankwise.codegen.acquisition.timed import Stream, Timed
from crankwise.codegen.acquisition.timed.crank import LEARNING_TURNS, SETTLING_TURNS
from crankwise.codegen.acquisition.timed.engine import Engine
from crankwise.codegen.acquisition.timed.resampling import samples_needed
from crankwise.codegen.fixed import Ints, nearest

Named = Iterator[tuple[str, Stream]]

NOISE_SAMPLES = 9001  # a prime, so that no two cycles see the same
CRANKING_SWING = 0.35  # of the mean speed, twice a turn
MOST_SAMPLES_PAST_END = 3  # of a window, so that most such losses just spare it
HESITATIONS = 6  # in a stream, of which only the last is long enough to be a stall
BACKWARD_MARGIN = 3  # teeth before a span; the decoder needs two that fit there
# In ticks: about where a signed and where an unsigned difference of times turns over.
LONG_PAUSES = (2**31 - 1000, 2**31 + 1000, 2**32 - 2**26)


def turning(
    timed: Timed,
    rpm: float,
    cycles: int,
    counts: np.ndarray | None = None,
    swing: float = 0.0,
    swing_phase: float = 0.0,
) -> Stream:
    """A perfect wheel, with these samples over and over. Its first edge starts a cycle.

    The speed swings about `rpm` by the share `swing`, twice a turn.
    """
    numbers = np.arange(cycles * timed.teeth_per_cycle + 1)
    radians = np.radians(timed.wheel.angle_of(numbers) + timed.wheel.pitch_deg)
    grid = np.linspace(0, radians[-1], 16 * len(numbers))
    slowness = 1 / (1 + swing * np.sin(2 * grid + swing_phase))
    turns = np.interp(radians, grid, (np.cumsum(slowness) - slowness[0]) * grid[1]) / (2 * np.pi)
    teeth = nearest(turns * timed.ticks_at_one_rpm(timed.wheel.positions) / rpm)
    return with_teeth(timed, teeth, numbers % timed.teeth_per_cycle == 0, counts)


def with_teeth(
    timed: Timed, teeth: Ints, marks: np.ndarray, counts: np.ndarray | None = None
) -> Stream:
    """A stream of these edges, with samples for as long as any firing needs them."""
    if not timed.sampling:
        return Stream(np.zeros((1, 0), np.int16), 0, teeth, marks)
    assert counts is not None
    ticks = teeth[-1] + timed.buffers.most_shift_ticks
    length = ticks // timed.sampling.ticks_per_sample + timed.sampling.tap_count
    return Stream(np.resize(counts, (length, counts.shape[1])), 0, teeth, marks)


def without_edges(stream: Stream, edges: Ints) -> Stream:
    """The ECU marks the next edge that does come."""
    marks = stream.marks.copy()
    for edge in np.sort(edges):
        marks[edge + 1 : edge + 2] |= marks[edge]
    return replace(stream, teeth=np.delete(stream.teeth, edges), marks=np.delete(marks, edges))


def with_spikes(stream: Stream, times: Ints) -> Stream:
    places = np.searchsorted(stream.teeth, times)
    teeth = np.insert(stream.teeth, places, times)
    return replace(stream, teeth=teeth, marks=np.insert(stream.marks, places, False))


def paused(timed: Timed, stream: Stream, at: int, ticks: int) -> Stream:
    """The teeth and the ADC both stop at the time `at`, and go on so many ticks later."""
    teeth = np.where(stream.teeth < at, stream.teeth, stream.teeth + ticks)
    if not timed.sampling:
        return replace(stream, teeth=teeth)
    first = at // timed.sampling.ticks_per_sample
    lost = ticks // timed.sampling.ticks_per_sample
    return replace(
        stream,
        teeth=teeth,
        lost=((first, first + lost),),
        repeated_to=len(stream.counts) + lost + 1,
    )


def hostile_streams(timed: Timed, channels: int) -> Named:
    """The ends of the speed range and of int16, and every fault of teeth, marks and blocks."""
    rng = np.random.default_rng(0)
    noise = rng.integers(-(2**15), 2**15, (NOISE_SAMPLES, channels)).astype(np.int16)
    for share in (0.99, 1.001):
        slowest = turning(timed, share * timed.lowest_rpm, 2, noise >> 5)
        yield f"{share} of the lowest speed", slowest
    extremes = noise >> 15 ^ 0x7FFF
    yield "extremes at the highest speed", turning(timed, timed.highest_rpm, 3, extremes)

    rpm = (timed.lowest_rpm + timed.highest_rpm) / 2
    quiet = noise >> 7
    swinging_rpm = timed.highest_rpm / (1 + CRANKING_SWING)
    yield "a swinging speed", turning(timed, swinging_rpm, 3, quiet, CRANKING_SWING, 1.0)
    yield from _tooth_faults(timed, turning(timed, rpm, 5, quiet), rng)
    yield from _resynchronising(timed, turning(timed, rpm, 9, quiet))
    yield from _backward_checks(timed, rpm, quiet)
    yield from _pauses(timed, turning(timed, rpm, 4, quiet), rng)
    if timed.sampling:
        yield from _lost_samples(timed, turning(timed, rpm, 4, quiet), rng)
        yield from _stalls(timed, turning(timed, rpm, 3, quiet))
        steady = turning(timed, rpm, 12, quiet)
        yield "samples lost at the ends of windows", _losses_at_window_ends(timed, steady, rng)
    if timed.crank:
        yield "another wheel in fuel cut", fuel_cut_stream(timed, LEARNING_TURNS, quiet, rng)


def _tooth_faults(timed: Timed, steady: Stream, rng: np.random.Generator) -> Named:
    teeth = steady.teeth
    numbers = np.arange(len(teeth))
    pitch = int(np.diff(teeth).min())
    spots = np.sort(rng.choice(numbers[1:-1], 3, replace=False))
    yield "lost teeth", without_edges(steady, spots)

    after_gaps = np.flatnonzero(timed.wheel.pitches_before[numbers % timed.wheel.teeth] > 1)[1:-1]
    spiked = np.unique([*spots[:2], *after_gaps[3::4]]).astype(np.int64)
    yield "spikes", with_spikes(steady, teeth[spiked] - rng.integers(1, pitch, len(spiked)))
    for share in (0.09, 0.16):
        errors = nearest(pitch * rng.uniform(-share, share, len(teeth)))
        yield f"teeth that err by {share} of a pitch", replace(steady, teeth=teeth + errors)
    if len(after_gaps):
        runts = teeth + np.isin(numbers, after_gaps) * (pitch * 3 // 8)
        absent = after_gaps[rng.random(len(after_gaps)) < 0.6]
        yield "runts after the gap", without_edges(replace(steady, teeth=runts), absent)
        yield "absent teeth before the gap", without_edges(steady, absent - 1)

    wrong = np.isin(numbers, [spots[0], timed.teeth_per_cycle])
    yield "wrong marks", replace(steady, marks=steady.marks ^ wrong)
    yield "marks that stop", replace(steady, marks=steady.marks & (numbers <= len(teeth) // 4))


def _resynchronising(timed: Timed, steady: Stream) -> Named:
    """The decoder remembers which teeth were absent, and goes by that after it has lost the count.

    They are absent in the cycles 2 to 4. A tooth is lost in that time, and another after it.
    """
    numbers = np.arange(len(steady.teeth))
    cycles = numbers // timed.teeth_per_cycle
    is_after_gap = timed.wheel.pitches_before[numbers % timed.wheel.teeth] > 1
    after_gaps = np.flatnonzero(is_after_gap & (cycles >= 2) & (cycles <= 4))
    if not len(after_gaps):
        return
    lost = np.array([3, 6]) * timed.teeth_per_cycle + timed.teeth_per_cycle // 4
    for side, absent in (("before", after_gaps - 1), ("after", after_gaps)):
        name = f"lost teeth, with and without those {side} the gap"
        yield name, without_edges(steady, np.union1d(absent, lost))


def _backward_checks(timed: Timed, rpm: float, counts: np.ndarray) -> Named:
    """A span that begins before a mark is trusted only if its teeth fit backwards from the mark.

    In each cycle a tooth is lost, from just too early to matter to the span's first.
    """
    for span in timed.schedule.spans:
        teeth_before_mark = span.teeth - 1 - timed.schedule.due_tooth(span)
        if teeth_before_mark > 0 and span.opens_firing:
            teeth_earlier = np.arange(BACKWARD_MARGIN + 1)
            marks = (1 + teeth_earlier) * timed.teeth_per_cycle
            steady = turning(timed, rpm, len(marks) + 1, counts)
            lost = np.maximum(marks - teeth_before_mark - teeth_earlier, 1)
            yield f"lost teeth before cylinder {span.cylinder}", without_edges(steady, lost)


def _pauses(timed: Timed, steady: Stream, rng: np.random.Generator) -> Named:
    """Each is short enough to emulate. The tests add an ADC that stops while the wheel turns on."""
    end = int(steady.teeth[-1])
    for ticks in LONG_PAUSES:
        at = int(rng.integers(end // 4, end // 2))
        yield f"a pause of {ticks} ticks", paused(timed, steady, at, ticks)


def _stalls(timed: Timed, steady: Stream) -> Named:
    """The ADC runs on, and is the clock by which poll sees that the teeth are overdue."""
    sampling = timed.sampling
    assert sampling
    stall_ticks = timed.schedule.stall_ticks
    stall_samples = stall_ticks // sampling.ticks_per_sample + 3 * sampling.block_samples
    numbers = np.arange(len(steady.teeth))

    # Poll comes at random, so the longest interval that is no stall gets several tries.
    intervals = np.diff(steady.teeth, prepend=0)
    hesitations = np.linspace(0, len(numbers), HESITATIONS + 2)[1:-1].astype(np.int64)
    intervals[hesitations] = stall_ticks
    intervals[hesitations[-1]] += 1
    length = len(steady.counts) + HESITATIONS * stall_samples
    hesitant = replace(steady, teeth=np.cumsum(intervals), repeated_to=length)
    yield "intervals as long as a stall", hesitant

    # After a runt, the decoder is waiting for the edges that let it measure the gap.
    runt = timed.teeth_per_cycle + int(timed.wheel.pitches_before.argmax())
    runts = steady.teeth.copy()
    runts[runt] += np.diff(steady.teeth).min() * 3 // 8
    last_edges = {"teeth that stop": len(numbers) // 2, "teeth that stop at a runt": runt}
    for name, last_edge in last_edges.items():
        stopped = without_edges(replace(steady, teeth=runts), numbers[last_edge + 1 :])
        length = int(stopped.teeth[-1]) // sampling.ticks_per_sample + stall_samples
        yield name, replace(stopped, repeated_to=length)


def _losses_at_window_ends(timed: Timed, steady: Stream, rng: np.random.Generator) -> Stream:
    """A window's last sample is lost, or one just after it, while it may still await poll."""
    sampling = timed.sampling
    assert sampling
    lost = []
    earliest = 0
    for span, times in Engine(timed.schedule, steady).spans():
        if not (times and span.speed_teeth):
            continue  # only the window's last span measures the speed
        origin, end = samples_needed(steady, sampling, times[0], times[-1])
        if origin >= earliest:
            first = end + int(rng.integers(MOST_SAMPLES_PAST_END + 1))
            lost.append((first, first + 1))
            earliest = first + 2 * timed.buffers.ring_samples  # the ring has forgotten it by then
    return replace(steady, lost=tuple(lost))


def _lost_samples(timed: Timed, steady: Stream, rng: np.random.Generator) -> Named:
    assert timed.sampling
    for longest in (2, timed.sampling.block_samples, 2 * timed.buffers.ring_samples):
        firsts = rng.integers(1, max(2, len(steady.counts) - 2 * longest), 3).tolist()
        lost = tuple((first, first + int(rng.integers(1, longest + 1))) for first in firsts)
        yield f"up to {longest} lost samples", replace(steady, lost=lost)


def fuel_cut_stream(
    timed: Timed, learning_turns: int, counts: np.ndarray | None, rng: np.random.Generator
) -> Stream:
    """Another wheel, with the fuel cut for long enough to learn from so many turns, and then on."""
    assert timed.crank
    rpm = timed.highest_rpm
    if timed.crank.fuel_cut:
        rpm = min(rpm, (timed.crank.fuel_cut.lowest_rpm + timed.crank.fuel_cut.highest_rpm) // 2)
    cut_turns = learning_turns + SETTLING_TURNS + 3
    cycles = (cut_turns + SETTLING_TURNS) // timed.revolutions + 3
    steady = turning(timed, rpm, cycles, counts)
    numbers = np.arange(len(steady.teeth))
    errors = nearest(np.diff(steady.teeth).min() * rng.normal(0, 0.02, timed.wheel.teeth))
    teeth = steady.teeth + errors[numbers % timed.wheel.teeth]
    return replace(steady, teeth=teeth, fuel_cut=numbers < cut_turns * timed.wheel.teeth)

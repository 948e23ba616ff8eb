"""Where the bench's teeth lie with the fuel cut, against which the firmware learns other wheels."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from crankwise.codegen.acquisition.timed import FuelCutProfile, Stream, Timed, timed_of
from crankwise.codegen.acquisition.timed.crank import SETTLING_TURNS, TURN_BITS
from crankwise.codegen.acquisition.timed.decoder import FUELLED
from crankwise.codegen.acquisition.timed.engine import Engine
from crankwise.codegen.acquisition.timed.spans import Task
from crankwise.codegen.fixed import Floats, nearest
from crankwise.codegen.program import Signal
from crankwise.trainer.cutting import Run

FEWEST_TURNS = 12  # with fewer, the bench's own jitter would pass into every engine's corrections
SPEED_REACH = 1.05  # how far past the bench's speeds in fuel cut the firmware still learns
# Below this spread of the slowness, its effect cannot be told from noise, and is taken as none.
SLOWNESS_NOISE = 0.01


@dataclass(frozen=True)
class _Turn:
    number: int
    """Within the cycle."""
    rpm: float
    shares: Floats
    """Each tooth's place in the turn, from 0 to 1, as if the wheel were not slowing down."""


def teeth_in_fuel_cut(stream: Stream, run: Run, has_no_burn: np.ndarray) -> Stream:
    """The stream's edges alone, marked from each firing without a burn to the next firing's TDC.

    `has_no_burn` has an entry for each of the run's rows. Single misfires do no harm, since only
    several turns in a row count.
    """
    assert run.in_time
    order = np.argsort(run.in_time.tdcs)
    firings_passed = np.searchsorted(run.in_time.tdcs[order], stream.teeth)
    # Past the last TDC, the teeth soon are made up.
    is_cut = np.concatenate([[False], has_no_burn[order][:-1], [False]])
    return replace(stream, counts=stream.counts[:1].copy(), fuel_cut=is_cut[firings_passed])


def with_fuel_cut_profile(signal: Signal, streams: Iterable[Stream], notes: list[str]) -> Signal:
    """Unchanged, unless the firmware takes the crank's speed."""
    timed = timed_of(signal)
    if not (timed and timed.crank):
        return signal
    profile = _profile(timed, streams)
    if profile is None:
        notes.append(
            "The firmware cannot learn another engine's wheel, and counts misfires only once it is "
            f"told to assume the bench's. That takes {FEWEST_TURNS + SETTLING_TURNS + 2} turns in "
            "a row of the class misfire in the training runs. Record a deceleration with the fuel "
            "cut."
        )
    crank = timed.crank.model_copy(update={"fuel_cut": profile})
    return signal.model_copy(update={"acquisition": timed.changed(crank=crank)})


def _profile(timed: Timed, streams: Iterable[Stream]) -> FuelCutProfile | None:
    """None where these streams hold too little fuel cut."""
    turns = [turn for stream in streams for turn in _turns_in_fuel_cut(timed, stream)]
    numbers = np.array([turn.number for turn in turns])
    if len(turns) < FEWEST_TURNS or len(set(numbers)) < timed.revolutions:
        return None
    speeds = np.array([turn.rpm for turn in turns])
    shares = np.array([turn.shares for turn in turns])
    lowest_rpm = max(math.floor(speeds.min() / SPEED_REACH), 1)
    # Compression changes the crank's energy by the same amount at any speed.
    slowness = (lowest_rpm / speeds) ** 2

    intercepts = []
    slopes = []
    for number in range(timed.revolutions):
        rows = numbers == number
        centred = slowness[rows] - slowness[rows].mean()
        slope = centred @ shares[rows] / (centred @ centred + rows.sum() * SLOWNESS_NOISE**2)
        intercepts.append(shares[rows].mean(axis=0) - slope * slowness[rows].mean())
        slopes.append(slope)
    return FuelCutProfile(
        shares=nearest(np.array(intercepts) * 2**TURN_BITS),
        shares_per_slowness=nearest(np.array(slopes) * 2**TURN_BITS),
        lowest_rpm=lowest_rpm,
        highest_rpm=math.ceil(speeds.max() * SPEED_REACH),
    )


def _turns_in_fuel_cut(timed: Timed, stream: Stream) -> Iterable[_Turn]:
    """Those that the firmware would learn from, as its own decoder gives them."""
    engine = Engine(timed.schedule, stream)
    ticks_at_one_rpm = timed.ticks_at_one_rpm(timed.wheel.positions)
    cut_turns = 0
    previous_ticks = 0
    for span, times in engine.spans():
        if span.task != Task.TURN:
            continue
        cut_turns = 0 if engine.decoder.flags_seen & FUELLED else cut_turns + 1
        engine.decoder.flags_seen = 0
        ticks = times[-1] - times[0] if times else 0
        if times and previous_ticks and cut_turns > SETTLING_TURNS:
            shares = (np.array(times[:-1]) - times[0]) / ticks
            slowing = (ticks - previous_ticks) / ticks
            steady_shares = shares + slowing * shares * (1 - shares) / 2
            yield _Turn(span.turn, ticks_at_one_rpm / ticks, steady_shares)
        previous_ticks = ticks

"""The firmware's tooth decoder, by its reference: no fault of the teeth may shift an angle."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from timed_programs import THREE_GAPS, vibration_program

from crankwise.codegen.acquisition.timed.engine import Engine
from crankwise.codegen.acquisition.timed.spans import Task
from crankwise.sim.streams import turning, with_spikes, without_edges

WHEELS = {"60-2": "60-2", "36-1": "36-1", "36-2-2-2": THREE_GAPS, "12-1": "12-1", "24": "24"}
RPM = 1500
SILENCE = np.zeros((1, 1), np.int16)


@cache
def front_end(name):
    return vibration_program(WHEELS[name]).signal.acquisition


def steady(timed, cycles, **swing):
    return turning(timed, RPM, cycles, SILENCE, **swing)


def windows(timed, stream):
    """The times of the first and last tooth of each window, or None where it is refused."""
    spans = Engine(timed.schedule, stream).spans()
    return [times and (times[0], times[-1]) for span, times in spans if span.task == Task.SAMPLES]


def judged(timed, faulty, sound):
    """How many windows are refused, and how many rest on other teeth than they should."""
    right = windows(timed, sound)[4:]
    given = {window for window in windows(timed, faulty) if window and window[1] >= right[0][1]}
    return len(set(right) - given - {None}), len(given - set(right))


def first_edges_after_gaps(timed, stream):
    teeth = np.arange(len(stream.teeth)) % timed.wheel.teeth
    return np.flatnonzero((teeth == 0) & (timed.wheel.pitches_before[teeth] > 1))[1:-1]


@pytest.mark.parametrize("name", WHEELS)
def test_the_speed_may_swing_by_35_percent_within_a_turn(name):
    timed = front_end(name)
    for phase in np.linspace(0, 2 * np.pi, 12, endpoint=False):
        stream = steady(timed, 6, swing=0.35, swing_phase=phase)
        # The decoder may need some turns to learn how much the speed swings.
        last_cycle = [
            (span, times)
            for span, times in Engine(timed.schedule, stream).spans()
            if span.task == Task.SAMPLES
        ][-5:-1]
        for span, times in last_cycle:
            assert times, phase
            last_tooth = np.searchsorted(stream.teeth, times[-1])
            assert (last_tooth - span.last_tooth) % timed.teeth_per_cycle == 0


@pytest.mark.parametrize("name", ["60-2", "36-2-2-2", "24"])
def test_a_spike_anywhere_costs_each_cylinder_one_verdict_at_most(name):
    timed = front_end(name)
    sound = steady(timed, 5, swing=0.02)
    start, stop = sound.teeth[[2 * timed.teeth_per_cycle, 3 * timed.teeth_per_cycle]]
    for time in np.linspace(start, stop, 97).astype(int) + 99:
        lost, wrong = judged(timed, with_spikes(sound, np.array([time])), sound)
        assert lost <= len(timed.tdc_deg), time
        # Only as a window's very last edge can a spike pass for the tooth just after it.
        pitch = np.diff(sound.teeth).min()
        assert wrong == 0 or sound.teeth[np.searchsorted(sound.teeth, time)] - time < pitch / 2


@pytest.mark.parametrize("name", ["60-2", "36-1", "36-2-2-2"])
def test_a_runt_or_absent_tooth_beside_the_gap_costs_nothing(name):
    timed = front_end(name)
    sound = steady(timed, 8, swing=0.02)
    after = first_edges_after_gaps(timed, sound)
    late = np.isin(np.arange(len(sound.teeth)), after) * (np.diff(sound.teeth).min() // 3)
    runts = replace(sound, teeth=sound.teeth + late)
    for faulty in (
        runts,
        without_edges(runts, after),
        without_edges(runts, after[::3]),
        without_edges(sound, after[1:] - 1),
        without_edges(sound, after[1::3] - 1),
    ):
        assert judged(timed, faulty, sound) == (0, 0)


def test_a_wheel_that_always_lacks_the_tooth_after_its_gap_is_picked_up_anywhere():
    timed = front_end("60-2")
    sound = steady(timed, 6)
    weak = without_edges(sound, first_edges_after_gaps(timed, sound))
    for first in range(1, 116, 7):
        late_start = replace(weak, teeth=weak.teeth[first:], marks=weak.marks[first:])
        lost, wrong = judged(timed, late_start, sound)
        assert wrong == 0 and lost <= 7  # those before the first mark, and one turn after it

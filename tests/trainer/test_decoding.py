"""From edges to crank angle, on wheels whose true angle is known."""

import numpy as np
import pytest

from crankwise.codegen.acquisition.wheel import Wheel
from crankwise.trainer.cutting.wheels.crank import decode
from crankwise.trainer.cutting.wheels.edges import tooth_edges
from crankwise.trainer.cutting.wheels.recognition import recognise

THREE_GAPS = {"positions": 36, "missing": [13, 14, 16, 17, 34, 35]}
TWO_GAPS = {"positions": 36, "missing": [17, 34, 35]}
GAPS_IN_THE_MIDDLE = {"positions": 48, "missing": [0, 20, 21]}
WHEELS = ["60-2", "36-1", "24-3", "12-1", THREE_GAPS, TWO_GAPS, GAPS_IN_THE_MIDDLE]
TURNS = 12


def time_at(angles, swing=0.05, phase=0.0):
    """At about 1000 rpm, with two swings of the speed in a turn."""
    grid = np.arange(-360, 360 * (TURNS + 2), 0.25)
    speed = 6000 * (1 + swing * np.sin(2 * np.radians(grid) + phase))
    return np.interp(angles, grid, np.cumsum(0.25 / speed))


def teeth_of(wheel):
    """Their numbers, from a part of a turn on."""
    return np.arange(2, TURNS * wheel.teeth + 4)


def worst_error_deg(crank, **motion):
    """Over all that it trusts, but for the whole turns that it cannot know."""
    angles = np.arange(crank.angles[0], crank.angles[-1], 1.0)
    angles = angles[~crank.is_doubtful_at(angles)]
    grid = np.arange(-360, 360 * (TURNS + 2), 0.25)
    errors = angles - np.interp(crank.time_at(angles), time_at(grid, **motion), grid)
    return np.abs(errors - 360 * np.round(errors[0] / 360)).max()


def doubtful_deg(crank):
    return np.diff(crank.angles)[crank.doubtful].sum()


@pytest.fixture(params=WHEELS, ids=lambda wheel: str(Wheel.parse(wheel)))
def wheel(request):
    return Wheel.parse(request.param)


def test_the_speed_may_swing_by_a_third(wheel):
    for phase in np.arange(8) * np.pi / 4:
        times = time_at(wheel.angle_of(teeth_of(wheel)), 0.35, phase)
        crank = decode(times, wheel)
        assert crank.decoded_share > 0.96
        offsets = crank.edge_angles - wheel.angle_of(teeth_of(wheel))
        offsets = offsets[np.isfinite(offsets)]
        assert np.allclose(offsets, 360 * round(offsets[0] / 360))


@pytest.mark.parametrize("side", ["after", "before"])
def test_a_runt_or_absent_tooth_beside_a_gap_shifts_no_angle(wheel, side):
    rng = np.random.default_rng(0)
    teeth = teeth_of(wheel)
    longest_gap = wheel.pitches_before.argmax() - (side == "before")
    is_runt = teeth % wheel.teeth == longest_gap % wheel.teeth
    shift_deg = 0.3 * wheel.pitch_deg * (1 if side == "after" else -1)
    times = time_at(wheel.angle_of(teeth) + shift_deg * is_runt, swing=0.01)
    for absent_share in (0, 0.5, 1) if side == "after" else (0, 0.5):
        is_absent = is_runt & (rng.random(len(teeth)) < absent_share)
        crank = decode(times[~is_absent], wheel)
        assert doubtful_deg(crank) == 0
        assert worst_error_deg(crank, swing=0.01) < 0.25


def test_a_spike_or_a_lost_tooth_anywhere_spoils_only_its_neighbourhood(wheel):
    rng = np.random.default_rng(1)
    angles = wheel.angle_of(teeth_of(wheel))
    for trial in range(60):
        struck_deg = rng.uniform(900, 360 * TURNS - 900)
        if trial % 2:
            seen = np.sort(np.append(angles, struck_deg))
        else:
            seen = np.delete(angles, np.abs(angles - struck_deg).argmin())
        crank = decode(time_at(seen), wheel)
        assert worst_error_deg(crank) < 0.3 * wheel.pitch_deg, (trial, struck_deg)
        assert doubtful_deg(crank) <= 14 * wheel.pitch_deg, (trial, struck_deg)
        assert np.ptp(crank.angles) > np.ptp(angles) - 8 * wheel.pitch_deg, (trial, struck_deg)


def test_turns_are_counted_across_a_dead_stretch(wheel):
    angles = wheel.angle_of(teeth_of(wheel))
    crank = decode(time_at(angles[(angles < 1500) | (angles > 2700)]), wheel)
    assert worst_error_deg(crank) < 0.5
    assert [gap.is_counted for gap in crank.breaks] == [True]


def test_the_pattern_is_recognised(wheel):
    reading = recognise({"rising": time_at(wheel.angle_of(teeth_of(wheel)), swing=0.2)})
    rotations = [np.roll(wheel.pitches_before, shift).tolist() for shift in range(wheel.teeth)]
    assert reading.wheel.pitches_before.tolist() in rotations


def test_noise_is_no_wheel():
    edges = tooth_edges(np.random.default_rng(0).normal(size=50_000), 50_000)
    assert recognise({"rising": edges}) is None
    assert decode(edges, Wheel.parse("12-1")) is None


@pytest.mark.parametrize(
    "pattern", ["12", "360", {"positions": 60, "missing": [28, 29, 58, 59]}], ids=str
)
@pytest.mark.parametrize("pulse_every_deg", [360, 720])
def test_an_index_tells_what_the_teeth_cannot(pattern, pulse_every_deg):
    wheel = Wheel.parse(pattern)
    angles = np.delete(wheel.angle_of(teeth_of(wheel)), 5 * wheel.teeth + 4)
    for lag in (-0.7, -0.4, 0, 0.2):
        pulses_deg = np.arange(0, 360 * TURNS + 1, pulse_every_deg) + lag * wheel.pitch_deg
        with_a_spike = np.sort(np.append(pulses_deg, 3000))
        crank = decode(time_at(angles), wheel, time_at(with_a_spike))
        assert worst_error_deg(crank) < 0.2
        assert doubtful_deg(crank) <= 7 * wheel.pitch_deg


def test_the_comparator_follows_an_inductive_sensor_from_cranking_to_full_speed():
    seconds = np.arange(0, 3, 1e-5)
    rpm = np.interp(seconds, [0, 1.5, 1.8, 2.5], [150, 150, 1000, 6000])
    teeth = np.cumsum(rpm) * 36 / 60 * 1e-5 + 0.5
    volts = 2.5 + rpm / 300 * np.sin(2 * np.pi * teeth)
    volts += 0.02 * np.random.default_rng(0).normal(size=len(volts))
    edges = tooth_edges(volts, 1e5)
    at_edges = np.interp(edges, np.arange(len(teeth)), teeth)
    assert at_edges == pytest.approx(np.arange(1, int(teeth[-1]) + 1), abs=0.03)

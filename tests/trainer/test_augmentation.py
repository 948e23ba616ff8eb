"""Synthetic cycles against what the simulator gives for the same burn."""

from dataclasses import replace

import numpy as np
import pytest

from crankwise.codegen.acquisition.timed import CrankWindow
from crankwise.sim.engines import crankshaft, cylinder, hcci
from crankwise.sim.engines.block import Block, Shaker
from crankwise.trainer.augmentation.crankshaft import CrankResponse, gas_torques
from crankwise.trainer.augmentation.pressure import ANGLES, DurationTrend, with_shifted_burn
from crankwise.trainer.augmentation.response import FITTED_DEG, Response, at_fitted_angles
from crankwise.trainer.augmentation.ringing import with_ringing
from crankwise.trainer.config import Config
from crankwise.trainer.labelling.plan import pressure_plan

ENGINE = {"bore_mm": 84.0, "stroke_mm": 90.0, "rod_mm": 159.0, "compression_ratio": 11.5}


def bar(firing):
    return cylinder.pressure(firing, hcci.ANGLES) / 1e5


def at(rows, angles):
    return np.array([np.interp(angles, hcci.ANGLES, row) for row in rows])


def shaken(rpm, phasing):
    """Pressure, and the vibration that it alone causes."""
    block, firing = (
        Block(noise=0.0),
        hcci.Hcci(cycles=4).firing(np.random.default_rng(rpm), rpm, 12.0, phasing),
    )
    shaker, pressure = Shaker(block, np.random.default_rng(0)), bar(firing)
    rings = [
        shaker.ring(block.forces(np.diff(row, prepend=row[0]), 0 * row), rpm * 60)
        for row in pressure
    ]
    return at(pressure, ANGLES), 100 * at(rings, FITTED_DEG)[:, :, None], np.full(4, rpm / 2300)


def test_the_response_holds_at_a_speed_and_phasing_that_it_never_saw():
    pressure, waves, speeds = map(
        np.concatenate, zip(*(shaken(rpm, 4.0) for rpm in (1000, 1400, 2300)), strict=True)
    )
    response = Response.fitted(pressure, speeds, waves)
    pressure, waves, speeds = shaken(1900, 14.0)
    assert (response.to(pressure, speeds, FITTED_DEG) - waves).std() < 0.1 * waves.std()


@pytest.mark.parametrize("heat", [1.0, 0.0])
def test_a_moved_burn_has_the_pressure_of_one_that_burns_there(heat):
    early = hcci.Hcci(cycles=3).firing(np.random.default_rng(0), 1500, 12.0, 4.0)
    late = replace(early, ca50=early.ca50 + 12, duration_deg=1.5 * early.duration_deg)
    before, wanted = (
        at(bar(early), ANGLES),
        at(bar(replace(late, burnt_share=heat * late.burnt_share)), ANGLES),
    )
    config = Config.model_validate({"data": {"files": "none", "layout": "rows"}, "engine": ENGINE})
    found = with_shifted_burn(
        pressure_plan(config),
        before,
        early.ca50[:, 0],
        late.ca50[:, 0],
        np.full(3, 1.5),
        np.full(3, heat),
    )
    assert np.abs(found - wanted).max() < 0.12 * np.abs(before - wanted).max()


def turned(rpm, ca50):
    """A burn at each of these angles: its pressure, and the wheel's speed in each segment."""
    firing = hcci.Hcci(cycles=len(ca50)).firing(np.random.default_rng(rpm), rpm, 12.0, 4.0)
    pressure = bar(replace(firing, ca50=ca50[:, None]))
    tdcs = 720.0 * np.arange(len(ca50))
    angles = np.arange(-360, tdcs[-1] + 360, crankshaft.STEP_DEG)
    pascals = 1e5 * hcci.strokes_at(angles, tdcs, pressure, 0 * pressure)[0]
    # The first of four cylinders twists the shaft most. The others hold no gas.
    idle = dict.fromkeys((2, 3, 4), np.full(len(angles), crankshaft.CRANKCASE_PRESSURE))
    order = {1: 0.0, 3: 180.0, 4: 360.0, 2: 540.0}
    set_rpm = np.full(len(angles), float(rpm))
    drive = crankshaft.Drive(angles, set_rpm, idle | {1: pascals}, order, angles < -999, 0.0)
    rotation = crankshaft.turn(drive, np.random.default_rng(0))

    boundaries = tdcs[:, None] + np.arange(-120, 181, 15)
    times = np.interp(boundaries, angles + rotation.twist_deg, rotation.times)
    return at(pressure, ANGLES), 16 * 15 / 6 / np.diff(times)


def test_the_cranks_response_holds_at_a_speed_and_phasing_that_it_never_saw():
    config = Config.model_validate({"data": {"files": "none", "layout": "rows"}, "engine": ENGINE})
    plan = pressure_plan(config)
    rng = np.random.default_rng(0)
    trained_rpm = (1000, 1400, 1700, 2300)
    runs = [turned(rpm, rng.uniform(0, 10, 16)) for rpm in trained_rpm]
    response = CrankResponse.fitted(
        CrankWindow(start_deg=-120, segment_deg=15, segments=20),
        torques=gas_torques(plan, np.concatenate([pressure for pressure, _ in runs])),
        speeds=np.repeat(trained_rpm, 16) / 2300,
        segment_speeds=np.concatenate([speeds for _, speeds in runs]),
        runs=np.repeat(range(4), 16),
    )

    pressure, segment_speeds = turned(2000, np.array([4.0, 4.0, 4.0, 22.0, 4.0]))
    torques = gas_torques(plan, pressure)
    (predicted,) = response.to(torques[[3]] - torques[[2]], np.array([2000 / 2300]))
    simulated = segment_speeds[3] - segment_speeds[2]
    assert (predicted - simulated).std() < 0.2 * simulated.std()


def test_synthetic_knock_starts_at_the_burn_and_rings_above_it():
    angles = np.arange(-20, 60, 0.1)
    waves = np.tile(np.sin(angles / 3)[None, :, None], (60, 1, 1))
    rng = np.random.default_rng(0)
    added = with_ringing(waves, angles, np.full(60, 10.0), np.full(60, 1500), rng) - waves
    assert not added[:, angles < 7].any()
    assert added.std(axis=1).min() > 0.1 * waves.std()

    powers = np.abs(np.fft.rfft(added[:, :, 0])) ** 2
    is_like_a_burn = np.fft.rfftfreq(len(angles), 1 / 90_000) < 2500
    assert powers[:, is_like_a_burn].sum() < 0.02 * powers.sum()


def test_coarse_records_are_interpolated_and_not_shifted():
    angles = np.arange(720.0) - 360
    ramp = at_fitted_angles(angles[None, :, None], angles)
    assert ramp[0, :, 0] == pytest.approx(FITTED_DEG)


def test_the_trend_of_duration_is_this_engines_own():
    rng = np.random.default_rng(0)
    ca50, rpm, heat = rng.uniform([0, 1000, 300], [20, 4000, 900], (500, 3)).T
    duration = 9 * np.exp(0.01 * ca50) * (rpm / 1000) ** 0.5 * (heat / 300) ** -0.4
    trend = DurationTrend.fitted(duration, ca50, rpm, heat)
    assert (trend.log_per_deg, trend.speed_exponent) == pytest.approx((0.01, 0.5), rel=0.05)
    at_one_speed = DurationTrend.fitted(duration, ca50, rng.normal(2000, 2, 500), heat)
    assert abs(at_one_speed.speed_exponent) < 0.02

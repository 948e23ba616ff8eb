"""Teeth that are not the bench's, or are timed more coarsely."""

from pathlib import Path

import numpy as np
import pytest

from crankwise.trainer.config import Config
from crankwise.trainer.cutting import cutting_plan
from crankwise.trainer.cutting.channels import Channels
from crankwise.trainer.cutting.crank_signal import read_crank
from crankwise.trainer.cutting.wheels.bench_wheel import BenchWheel, ToothErrors
from crankwise.trainer.sources import Source

WHEEL = {"positions": 36, "missing": [13, 14, 16, 17, 34, 35]}


def tooth_errors(rpm, wheel_seed=0, rate_hz=100_000, sign=1, jitter_deg=0.0):
    """Of a Hall sensor on four cylinders, over 20 turns."""
    steady_deg = 6 * rpm * np.arange(round(1200 / rpm * rate_hz)) / rate_hz
    angles = 50 + steady_deg + 0.6 * np.sin(np.radians(2 * steady_deg))
    teeth = np.floor((angles + 2.5) / 10).astype(int)
    machining_deg = np.random.default_rng(wheel_seed).normal(0, 0.05, 36)
    jitters_deg = np.random.default_rng(rpm).normal(0, jitter_deg, teeth.max() + 1)
    past_deg = angles - 10 * teeth - machining_deg[teeth % 36] - jitters_deg[teeth]
    volts = 5 * np.clip(np.minimum(past_deg, 5 - past_deg) / 0.8 + 0.5, 0, 1)
    volts[np.isin(teeth % 36, WHEEL["missing"])] = 0

    data = {"files": "x", "crank": "crank", "wheel": WHEEL, "sample_rate_hz": rate_hz}
    plan = cutting_plan(Config.model_validate({"data": data | {"tdc_deg": 90}}))
    source = Source("run", Path("run"), arrays={"crank": sign * volts})
    return ToothErrors.of(read_crank(Channels.open(plan, source, False, True)).crank)


@pytest.fixture(scope="module")
def bench():
    return BenchWheel.of([tooth_errors(rpm, jitter_deg=0.005) for rpm in (1510, 2230, 2970)])


def test_the_jitter_is_measured_apart_from_the_machining_and_the_burns():
    assert tooth_errors(2230, jitter_deg=0.02).jitter_deg == pytest.approx(0.02, rel=0.2)
    assert tooth_errors(2230).jitter_deg < 0.001


def test_the_bench_wheel_is_known_at_another_speed_and_another_wheel_is_not(bench):
    same = tooth_errors(3390, jitter_deg=0.005)
    other = tooth_errors(2230, wheel_seed=1, jitter_deg=0.005)
    assert (bench.refusal(same), bench.is_another_wheel(same)) == (None, False)
    assert (bench.refusal(other), bench.is_another_wheel(other)) == (None, True)


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"rate_hz": 10_000}, "scatter"), ({"jitter_deg": 0.03}, "scatter"), ({"sign": -1}, "upside")],
)
def test_teeth_that_would_be_misread_are_refused(bench, change, cause):
    assert cause in bench.refusal(tooth_errors(2230, **change))

"""Which revolution fires, in recordings with no pressure."""

from pathlib import Path

import numpy as np
import pytest

from crankwise.sim.engines.production import Production
from crankwise.trainer.config import Config
from crankwise.trainer.cutting import cut_run, cutting_plan, learn_templates
from crankwise.trainer.sources import Source

HALF_A_CYCLE = 3600


def simulated(cylinders):
    run = next(Production(runs=1, cycles=5, cylinders=cylinders).simulate())
    return {name.split()[0]: values for name, values in run.channels.items()}


def cut(channels, templates=None, cylinders=1, **keys):
    pressures = ["pressure"] if cylinders == 1 else [f"pressure_{n}" for n in (1, 2, 3, 4)]
    data = {"files": "x", "signal": "vibration", "pressure": pressures, "samples_per_cycle": 7200}
    engine = {"firing_order": [1] if cylinders == 1 else [1, 3, 4, 2]}
    plan = cutting_plan(Config.model_validate({"engine": engine, "data": data | keys}))
    source = Source("run", Path("run"), arrays=channels)
    return cut_run(plan, source, True, templates, predicting=templates is not None)


def a_revolution_later(channels):
    return {name: values[HALF_A_CYCLE:] for name, values in channels.items()}


@pytest.fixture(scope="module")
def single():
    return simulated(1)


def unclear_signals(vibration):
    yield vibration + np.roll(vibration, HALF_A_CYCLE)
    yield np.random.default_rng(0).normal(size=len(vibration))
    yield np.roll(vibration, 900)


def test_a_run_that_starts_a_revolution_later_is_realigned_and_says_so(single):
    trained = cut(single)
    templates = learn_templates([trained.profiles])
    as_stated = cut({"vibration": single["vibration"]}, templates)
    later = cut(a_revolution_later({"vibration": single["vibration"]}), templates)
    assert (as_stated.realigned, later.realigned) == (False, True)
    assert np.array_equal(later.signal, trained.signal[1:])


def test_an_unclear_run_stops_where_training_runs_started_in_either_revolution(single):
    templates = learn_templates([cut(single).profiles, cut(a_revolution_later(single)).profiles])
    for vibration in unclear_signals(single["vibration"]):
        with pytest.raises(ValueError, match="unclear which revolution"):
            cut({"vibration": vibration}, templates)


def test_an_unclear_run_fires_as_stated_where_every_training_run_did(single):
    templates = learn_templates([cut(single).profiles])
    for vibration in unclear_signals(single["vibration"]):
        run = cut({"vibration": vibration}, templates)
        assert not run.realigned
        assert np.array_equal(run.signal.ravel(), vibration)


def test_four_cylinders_need_no_pressure_where_every_training_run_fired_as_stated():
    channels = simulated(4)
    trained = cut(channels, cylinders=4)
    templates = learn_templates([trained.profiles])
    run = cut({"vibration": channels["vibration"]}, templates, cylinders=4)
    assert np.array_equal(run.signal, trained.signal)


@pytest.mark.parametrize("high_deg", [[(100, 190)], [(20, 60), (200, 240), (380, 420), (470, 600)]])
def test_a_cam_that_is_upside_down_is_not_taken_for_the_other_revolution(single, high_deg):
    angles = np.arange(len(single["vibration"])) / 10 % 720
    cam = sum(5.0 * ((angles >= start) & (angles < stop)) for start, stop in high_deg)
    templates = learn_templates([cut(single | {"cam": cam}, cam="cam").profiles])
    later = a_revolution_later({"vibration": single["vibration"], "cam": cam})
    assert cut(later, templates, cam="cam").realigned
    with pytest.raises(ValueError, match=r"upside down.*Check 'cam'"):
        cut({"vibration": single["vibration"], "cam": 5 - cam}, templates, cam="cam")

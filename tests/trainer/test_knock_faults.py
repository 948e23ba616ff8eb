"""A sensor that would hide knock gets no decision, on simulated runs that training never saw."""

import re
from dataclasses import replace

import numpy as np
import pytest
from scipy import signal

from crankwise.codegen import Program
from crankwise.codegen.errors import InputError
from crankwise.codegen.ir.status import Status
from crankwise.codegen.stages.gain import UNIT_GAIN
from crankwise.project import Project
from crankwise.sim.engines.hcci import Hcci
from crankwise.sim.engines.recipe import write_recipe
from crankwise.trainer.campaign.limit_coverage import Need, check_need
from crankwise.trainer.checks.gain import _deviations_moved
from support import edit

ENGINE = Hcci(runs=20, cycles=20, knock=0.3)
KNOCKING = Need("knock_bar", "above", 1.0, fewest=5, enough=40)
RUNS = 6
CYCLES = 40
SETTLED = np.tile(np.arange(CYCLES) >= 24, RUNS)
CHOSEN = (
    "knock_frames = 1\nknock_window_deg = [-5, 55]\nknock_band_hz = [4000, 14700]\nknock_bands = 16"
)


def knock_alone(folder):
    config = write_recipe(ENGINE, folder)
    edit(config, 'set = ["phasing", "knock"]', f'set = "knock"\n{CHOSEN}')
    edit(config, 'classes = ["normal", "late", "very_late"]\nca50_limits_deg = [12, 20]\n', "")
    return config


def train(config):
    summary = Project.open(config).train(jobs=1).summary
    return Program.load(config.parent / "build/model.json"), summary


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    return train(knock_alone(tmp_path_factory.mktemp("knock")))


@pytest.fixture(scope="module")
def decided(trained):
    program, _ = trained
    return decided_by(program)


def decided_by(program):
    """The share of the settled cycles that get a verdict, after a change to each run's signal."""
    channels = len(program.signal.channels)
    runs = list(replace(ENGINE, runs=RUNS, cycles=CYCLES, campaign=1).simulate())
    rpm = np.concatenate([run.truth["rpm"] for run in runs]).round().astype(int)

    def share(change, calibration=None):
        waves = [
            change(run.channels["vibration [m/s^2]"], 60 * run.truth["rpm"].mean()) for run in runs
        ]
        counts = program.signal.counts(np.reshape(waves, (RUNS * CYCLES, -1, channels)))
        inputs = {"samples": counts, "rpm": rpm[:, None]}
        result = program.run(inputs, calibration, runs=np.repeat(range(RUNS), CYCLES))
        return np.mean(result["status"][SETTLED] == Status.OK)

    return share


@pytest.mark.parametrize("gain", [0.9, 1.0, 1.1])
def test_a_sound_sensor_keeps_its_verdicts(decided, gain):
    assert decided(lambda wave, rate_hz: gain * wave) > 0.97


@pytest.mark.parametrize("gain", [0.5, 2.0])
def test_a_wrong_gain_is_refused_until_it_is_calibrated(decided, gain):
    def amplified(wave, rate_hz):
        return gain * wave

    assert decided(amplified) < 0.05
    assert decided(amplified, {"gain": (round(UNIT_GAIN / gain),)}) > 0.9


@pytest.mark.parametrize(("corner_hz", "order"), [(5000, 1), (8000, 2), (7000, 4)])
def test_a_muffled_sensor_is_refused(decided, corner_hz, order):
    def muffled(wave, rate_hz):
        return signal.lfilter(*signal.butter(order, corner_hz, fs=rate_hz), wave)

    assert decided(muffled) < 0.05


def test_a_classifier_of_knock_refuses_a_wrong_gain_too(tmp_path):
    config = knock_alone(tmp_path)
    edit(config, 'kind = "mlp"', 'kind = "logistic"')
    program, _ = train(config)
    decided = decided_by(program)
    assert not program.estimates
    assert decided(lambda wave, rate_hz: wave) > 0.95
    assert decided(lambda wave, rate_hz: wave / 2) < 0.05
    assert "act as on knock" in " ".join(program.assumptions)


def second_sensor(wave):
    """Further away, and with noise of its own."""
    noise = np.random.default_rng(len(wave)).normal(0, 0.3, len(wave))
    return 0.6 * signal.lfilter([0.5], [1, -0.5], np.roll(wave, 2)) + noise


def test_a_wrong_gain_on_both_channels_is_refused(tmp_path):
    config = write_recipe(ENGINE, tmp_path)
    edit(config, 'set = ["phasing", "knock"]', f'set = ["phasing", "knock"]\n{CHOSEN}')
    edit(config, 'signal = "vibration"', 'signal = ["vibration", "second"]')
    for path in tmp_path.glob("runs/*.npz"):
        channels = dict(np.load(path))
        np.savez(path, second=second_sensor(channels["vibration"]), **channels)
    program, _ = train(config)
    decided = decided_by(program)

    def both_at(gain):
        return lambda wave, rate_hz: gain * np.column_stack([wave, second_sensor(wave)])

    assert decided(both_at(1)) > 0.95
    assert decided(both_at(0.5)) < 0.05


@pytest.mark.parametrize("key", ["limits", "estimate"])
def test_knock_is_not_learnt_from_runs_that_never_knock(tmp_path, key):
    config = write_recipe(Hcci(runs=10, cycles=6, knock=1e-9), tmp_path)
    if key == "estimate":
        edit(config, "limits = [{", "# limits = [{")
    with pytest.raises(InputError, match=r"knock_bar is above .* in 0 of the training cycles"):
        train(config)


@pytest.mark.parametrize(("knocking", "note"), [(5, "in 5 of the .* cylinder 2"), (40, "^$")])
def test_scarce_knock_is_noted_by_cylinder(knocking, note):
    knock_bar = 2.0 * np.concatenate([np.ones(50), np.arange(50) < knocking])
    notes = check_need(KNOCKING, knock_bar, np.repeat([1, 2], 50))
    assert re.search(note, "".join(notes))


def test_each_cylinder_must_knock_in_training():
    knock_bar = np.repeat([2.0, 0.9], 50)
    with pytest.raises(InputError, match="in 0 of the training cycles of cylinder 2"):
        check_need(KNOCKING, knock_bar, np.repeat([1, 2], 50))


def test_training_tries_the_gain_and_the_guide_asks_for_it(trained):
    program, summary = trained
    assert summary["faults_passed"]["too low a gain"] < 0.05
    guide = " ".join(program.assumptions)
    assert "between 0.83 and 1.2 times the bench's" in guide and "act as on knock" in guide
    assert "knock_bar is 0 to" in guide


def test_ca50_alone_needs_no_exact_gain(demo):
    program = Program.load(demo[0] / "build/model.json")
    assert "Calibrate each sensor's gain" not in " ".join(program.assumptions)


def test_a_cycle_that_turns_into_a_misfire_has_not_moved_its_estimate(demo):
    (ca50,) = Program.load(demo[0] / "build/model.json").estimates
    value = ca50.value.model_copy(update={"absent": -32768})
    usual = {"ca50_centideg": np.array([500, 500]), "ca50_sd_centideg": np.array([50, 50])}
    other = {"ca50_centideg": np.array([600, -32768])}
    assert _deviations_moved(replace(ca50, value=value), usual, [other]) == pytest.approx(2)

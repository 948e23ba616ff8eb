"""Data augmentation for knock: weaker copies of recorded ringing, over quiet cycles."""

from dataclasses import replace

import numpy as np
import pytest

from crankwise.sim.engines.hcci import Hcci
from crankwise.sim.engines.recipe import write_recipe
from crankwise.trainer.augmentation.knock import choose_copies, high_passed
from crankwise.trainer.campaign.knock_copies import knock_copies
from crankwise.trainer.features.knock import FLOOR_SHARE
from crankwise.trainer.labelling.columns import COLUMNS
from crankwise.trainer.study import Study
from crankwise.trainer.targets.scales import FEWEST_TELLING, scale_of
from support import campaign_of, edit


def copies_of(knock_bar, runs, rpm):
    return choose_copies(np.array(knock_bar), runs, rpm, 0.3, np.random.default_rng(0))


def test_a_copy_is_as_strong_as_recorded_knock_and_has_a_quiet_host_of_its_run_and_speed():
    knock_bar = np.tile([0.1, 0.8, 4.0, 0.1, 2.0, 3.0, np.nan], 20)
    rpm = np.tile([1000, 1000, 1010, 2000, 2000, 3000, 1000], 20)
    runs = np.arange(len(rpm)) % 4
    copies = copies_of(knock_bar, runs, rpm)

    strengths = np.round(copies.shares * knock_bar[copies.donors], 6)
    pairs = set(zip(knock_bar[copies.donors], strengths, strict=True))
    assert pairs == {(4.0, 0.8), (4.0, 2.0), (2.0, 0.8)}
    assert (knock_bar[copies.hosts] == 0.1).all()
    assert (runs[copies.hosts] == runs[copies.donors]).all()
    assert rpm[copies.hosts] == pytest.approx(rpm[copies.donors], rel=0.02)


@pytest.mark.parametrize("knock_bar", [[], [0.1, 0.2], [1.0, 5.0], [0.1, 2.0]])
def test_copies_take_a_quiet_cycle_and_two_strengths_of_knock(knock_bar):
    ones = np.ones(len(knock_bar), dtype=int)
    assert len(copies_of(knock_bar, runs=ones, rpm=1500 * ones).hosts) == 0


def test_only_the_ringing_is_copied_at_any_speed():
    rates_hz = np.array([55_000, 140_000])
    seconds = np.arange(600) / rates_hz[:, None]
    ringing = 100 * np.sin(2 * np.pi * 6000 * seconds) * np.hanning(600)
    burn = 2048 + 500 * np.cos(2 * np.pi * 700 * seconds)
    passed = high_passed((ringing + burn)[:, :, None], rates_hz, 3000)
    assert passed[:, 50:-50, 0] == pytest.approx(ringing[:, 50:-50], abs=5)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    engine = Hcci(runs=8, cycles=24, knock=0.4, misfires=0.1)
    config = write_recipe(engine, tmp_path_factory.mktemp("knock"))
    edit(config, 'kind = "mlp"', 'kind = "mlp"\n[firmware]\nchecks = false')
    campaign = campaign_of(config)
    return Study.open(campaign.plans, campaign.sources)


def first_mode_a_bar(study, examples):
    """The median RMS in counts, from 5333 to 6667 Hz, for each bar of knock."""
    features = study.features.computed(study.plans.features).front.features
    names = [feature.name for feature in features]
    levels = []
    for column in map(names.index, ("ringing_5333_6000_hz", "ringing_6000_6667_hz")):
        decibels = features[column].physical(examples.features[:, column])
        levels.append(10 ** (decibels / 20) - 2048 * FLOOR_SHARE)
    knock_bar = examples.quantities["knock_bar"]
    return np.median((np.hypot(*levels) / knock_bar)[knock_bar > 0.8])


def test_copies_sound_like_real_knock_of_their_strength(study):
    task = study.task()
    cycles = study.cycles(task)
    (copies,) = knock_copies(study.data, task, cycles)

    assert len(copies) > 30 and not copies.is_real.any()
    assert first_mode_a_bar(study, copies) == pytest.approx(
        first_mode_a_bar(study, cycles), rel=0.2
    )
    # Without a CA50, a synthetic cycle would be learnt as a misfire.
    assert np.isfinite(copies.quantities["ca50"]).all()


def test_copies_know_nothing_of_the_test_runs(study):
    task = study.task()
    cycles = study.cycles(task)
    (copies,) = knock_copies(study.data, task, cycles)
    trained = cycles[study.data.train]
    assert set(copies.runs) <= set(trained.runs)
    assert set(copies.quantities["ca50"]) <= set(trained.quantities["ca50"])


def test_augment_turns_copies_off(study):
    task = study.task()
    plain = replace(task, features=task.features.changed(augment=False))
    assert knock_copies(study.data, plain, study.cycles(task)) == []


def test_copies_leave_enough_real_cycles_to_set_the_deviation():
    is_real = np.arange(200) < 100
    estimates = np.where(is_real, 0.1, 1.5)
    is_telling = scale_of(COLUMNS["knock_bar"]).telling(estimates, is_real)
    assert is_telling[is_real].sum() == FEWEST_TELLING

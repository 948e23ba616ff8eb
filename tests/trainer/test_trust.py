"""The demo's firmware on simulated runs that it never saw: sound, faulty, and past its range."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import signal

from crankwise.codegen import Program
from crankwise.codegen.ir.status import Status
from crankwise.sim.engines.block import Block
from crankwise.sim.engines.hcci import Hcci

RUNS = 6
CYCLES = 40
SETTLED = np.tile(np.arange(CYCLES) >= 32, RUNS)


@pytest.fixture(scope="module")
def program(demo):
    return Program.load(demo[0] / "build/model.json")


class Cycles:
    def __init__(self, program, runs):
        waves = np.vstack([run.channels["vibration [m/s^2]"].reshape(-1, 7200) for run in runs])
        self.program = program
        self.counts = waves * program.signal.counts_per_unit[0]
        self.rpm = np.concatenate([run.truth["rpm"] for run in runs]).round().astype(int)
        self.ca50 = np.concatenate([run.truth["ca50"] for run in runs])
        self.runs = np.repeat(np.arange(len(runs)), len(waves) // len(runs))
        self.seconds = np.arange(7200) / (60 * self.rpm[:, None])

    def result(self, counts=None, with_history=True):
        counts = self.counts if counts is None else counts
        inputs = {"samples": np.clip(counts.round(), -2048, 2047), "rpm": self.rpm[:, None]}
        return self.program.run(inputs, runs=self.runs if with_history else np.arange(len(counts)))

    def filtered(self, counts, corner_hz, kind):
        rows = [
            signal.lfilter(*signal.butter(2, corner_hz, kind, fs=60 * rpm), row)
            for row, rpm in zip(counts, self.rpm, strict=True)
        ]
        return np.array(rows)

    def noise(self, corner_hz):
        white = np.random.default_rng(0).normal(size=self.counts.shape)
        noise = self.filtered(white, corner_hz, "low")
        return noise / noise.std(axis=1, keepdims=True) * self.counts.std(axis=1, keepdims=True)


@pytest.fixture(scope="module")
def unseen(program):
    return Cycles(program, list(Hcci(runs=RUNS, cycles=CYCLES, seed=31).simulate()))


def floor_of(cycles):
    return np.random.default_rng(1).normal(size=cycles.counts.shape)


FAULTS = {
    "hum": lambda c: 300 * np.sin(2 * np.pi * 50 * c.seconds + c.ca50[:, None]) + floor_of(c),
    "noise below 500 Hz": lambda c: c.noise(500),
    "noise below 3 kHz": lambda c: c.noise(3000),
    "the wrong revolution": lambda c: np.roll(c.counts, 3600, axis=1),
    "reversed wires": lambda c: -c.counts,
    "a rectified signal": lambda c: np.abs(c.counts),
    # Training knows neither of these two.
    "a PWM line": lambda c: 80 * signal.square(2 * np.pi * 400 * c.seconds) + floor_of(c),
    "played backwards": lambda c: c.counts[:, ::-1],
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_foreign_signal_gets_no_verdict(unseen, fault):
    counts = FAULTS[fault](unseen)
    assert np.mean(unseen.result(counts, with_history=False)["status"] == Status.OK) < 0.03
    assert not np.any(unseen.result(counts)["status"][SETTLED] == Status.OK)


@pytest.mark.parametrize(("corner_hz", "kind"), [(300, "high"), (500, "low")])
def test_another_filter_gives_no_wrong_estimate_once_it_has_lasted(unseen, corner_hz, kind):
    sound = unseen.result()
    result = unseen.result(unseen.filtered(unseen.counts, corner_hz, kind))
    is_far_off = np.abs(result["ca50_centideg"] - sound["ca50_centideg"]) > 300
    assert not np.any((is_far_off & (result["status"] == Status.OK))[SETTLED])


@pytest.mark.parametrize("gain", [0.7, 1.0, 1.4])
def test_sound_cycles_keep_their_verdicts(unseen, gain):
    assert np.mean(unseen.result(gain * unseen.counts)["status"] != Status.OK) < 0.01


@pytest.mark.parametrize("tuning", [0.95, 1.05])
def test_so_do_those_of_a_block_that_rings_a_little_differently(program, tuning):
    block = Block(frequencies_hz=tuple(tuning * np.array(Block().frequencies_hz)))
    cycles = Cycles(program, list(Hcci(runs=6, cycles=20, seed=32, block=block).simulate()))
    assert np.mean(cycles.result()["status"] != Status.OK) < 0.02


def test_a_misfire_is_a_verdict_and_never_normal(program):
    cycles = Cycles(program, list(Hcci(runs=6, cycles=20, seed=33, misfires=1.0).simulate()))
    result = cycles.result()
    assert np.mean(result["status"] != Status.OK) < 0.04
    assert not np.any(result["class_index"] == program.classes.index("normal"))


def burning_at(program, angles, with_history=False):
    """Two cycles at each angle."""
    rng = np.random.default_rng(34)
    engine = Hcci(cycles=2)
    runs = []
    for angle in angles:
        firing = engine.firing(rng, rng.uniform(1000, 2200), rng.uniform(8, 17), max(angle, 0))
        runs.append(engine._record("", replace(firing, ca50=np.full((2, 1), angle)), rng))
    cycles = Cycles(program, runs)
    cycles.runs[:] = 0
    return cycles.result(with_history=with_history)


@pytest.mark.parametrize(("angles", "bound"), [((-25, -7), -1), ((36, 50), 1)])
def test_past_the_trained_range_an_estimate_stays_at_that_end(program, angles, bound):
    result = burning_at(program, np.linspace(*angles, 20))
    is_decided = result["status"] == Status.OK
    low, high = program.origin["results"]["model"]["trained_range"]["ca50"]
    end = low if bound < 0 else high
    assert is_decided.mean() > 0.7
    assert np.abs(result["ca50_centideg"][is_decided] / 100 - end).max() < 3
    assert np.mean(result["ca50_bound"][is_decided] == bound) > 0.9


def test_after_burns_far_too_early_only_a_bound_is_believed_until_clear_burns_follow(program):
    result = burning_at(program, [-12] * 3 + [45] + [5] * 5, with_history=True)
    early, faint, recovered = np.split(result["status"], [6, 8])
    assert np.all(early == Status.OK) and np.all(result["ca50_bound"][:6] == -1)
    assert np.all(faint == Status.BURN_NOT_HEARD)
    assert np.all(recovered[-4:] == Status.OK)


def test_the_deviation_covers_the_error_and_grows_where_the_signal_is_faint(program):
    cycles = Cycles(program, list(Hcci(runs=60, cycles=4, seed=35).simulate()))
    result = cycles.result()
    is_estimate = (result["status"] == Status.OK) & (result["ca50_bound"] == 0)
    errors = (result["ca50_centideg"] / 100 - cycles.ca50)[is_estimate]
    deviations = result["ca50_sd_centideg"][is_estimate] / 100
    assert np.mean(np.abs(errors) < 2 * deviations) > 0.88
    assert np.mean(np.abs(errors) < deviations) < 0.8  # they are not inflated: 0.68 is ideal
    by_level = np.argsort(cycles.counts[is_estimate, 3500:4200].std(axis=1))
    assert deviations[by_level[:20]].mean() > 1.5 * deviations[by_level[-100:]].mean()


def test_the_guide_states_the_trained_ranges_and_the_band(demo):
    guide = " ".join((demo[0] / "build/firmware/hcci_guide.md").read_text().split())
    assert "Training ran from 917 to 2293 rpm" in guide
    assert "The trained range of ca50 is" in guide
    assert "its analogue filter" in guide

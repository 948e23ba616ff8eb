"""The search for a steady mechanical event, and what the firmware makes of it."""

import numpy as np
import pytest
from scipy.signal import butter, lfilter

from crankwise.codegen import Program
from crankwise.codegen.ir.names import ANGLE, RPM, SAMPLES, STATUS
from crankwise.codegen.ir.status import Status
from crankwise.codegen.stages.checks import LimitCheck
from crankwise.trainer.campaign.landmark_place import best_served
from crankwise.trainer.campaign.landmark_search import CylinderRecords
from crankwise.trainer.checks.landmark import read_landmark, watching
from handmade import PARAMETERS
from support import assert_equivalent, front_program, make_front, make_signal, recorded

SIGNAL = make_signal(1440)  # two samples a degree
WINDOW = (700, 840)
RUNS = 12
CYCLES = 10
LANDMARK_STATUSES = [Status.LANDMARK_MISSING, Status.LANDMARK_MOVED, Status.LANDMARK_CHANGED]


def engine(*events):
    """Noise, and for each event a ringing at its angle in each run, as loud as given."""
    rng = np.random.default_rng(0)
    runs = np.repeat(np.arange(RUNS), CYCLES)
    angles = np.arange(SIGNAL.samples) / 2 - 360
    samples = rng.normal(0, 8, (len(runs), SIGNAL.samples))
    for run_angles, loudness in events:
        starts = np.broadcast_to(run_angles, RUNS)[runs] + rng.normal(0, 0.5, len(runs))
        since = np.maximum(angles - starts[:, None], 0)
        samples += loudness * np.sin(2 * since) * np.exp(-since / 10)
    return CylinderRecords(samples.round().astype(np.int16), 1000 + 100 * runs, runs, None)


def found_in(records, signal=SIGNAL):
    return best_served(signal, WINDOW, [records])


def test_a_steady_valve_wins_over_a_louder_one_that_a_phaser_moves():
    choice = found_in(engine((np.linspace(-170, -155, RUNS), 900), (-260, 200)))
    assert choice.angle_deg == pytest.approx(-260, abs=1.5)


@pytest.mark.parametrize(
    "event",
    [(-150, 0), (np.linspace(-160, -148, RUNS), 500), (5, 500)],
    ids=["silence", "a phaser", "a steady burn"],
)
def test_there_may_be_none(event):
    assert found_in(engine(event)) is None


def test_one_state_still_serves_four_cylinders():
    four = SIGNAL.model_copy(update={"firing_deg": (0.0, 540.0, 180.0, 360.0)})
    choice = found_in(engine((-150, 900), (-60, 200)), four)
    assert choice.angle_deg == pytest.approx(-60, abs=1.5)
    assert found_in(engine((200, 500)), four) is None


def test_an_event_before_the_verdict_wins_over_a_clearer_one_after_it():
    assert found_in(engine((-150, 200), (280, 900))).angle_deg == pytest.approx(-150, abs=1.5)


def test_with_a_wandering_intake_valve_the_exhaust_counts_towards_the_next_verdict(tmp_path):
    records = engine((np.linspace(-160, -148, RUNS), 900), (280, 400))
    choice = found_in(records)
    assert choice.angle_deg == pytest.approx(280, abs=1.5)
    unchecked = front_program(make_front(SIGNAL, set="phasing"))
    guard = watching(choice, unchecked.spans[-1])
    program = unchecked.changed(
        checks=(*guard.stages, LimitCheck.of("plausibility", guard.rules)),
        parameters=(*PARAMETERS[1:4], *guard.parameters),
        readouts=tuple(guard.readouts),
    )

    samples = records.samples[:6].copy()
    samples[[0, 3]] = np.roll(samples[[0, 3]], 720, axis=1)  # the wrong revolution
    inputs = {SAMPLES: samples, RPM: records.rpm[:6, None]}
    is_refused = np.isin(program.run(inputs)[STATUS], LANDMARK_STATUSES)
    assert is_refused[:2].tolist() == [False, True]
    restarted = program.run(inputs, runs=[0, 1, 1, 1, 1, 1])[STATUS]
    assert np.isin(restarted, LANDMARK_STATUSES)[:5].tolist() == [False] * 4 + [True]
    # The C gets whole records, and blocks that go on after it has finished.
    assert_equivalent(program, inputs, tmp_path)


@pytest.fixture(scope="module", params=["phasing", "spectral"])
def trained(request, demo, built_study):
    """A program, and three of its runs repeated to 40 cycles each."""
    folder = demo[0] if request.param == "phasing" else built_study
    program = Program.load(folder / "build/model.json")
    runs = [records.inputs for _, records in recorded(folder, program, every=10)]
    inputs = {
        name: np.vstack([np.resize(run[name], (40, run[name].shape[1])) for run in runs])
        for name in (SAMPLES, RPM)
    }
    return program, inputs


def statuses(trained, change, calibration=None, alone=False):
    """Those of the last eight cycles of each run."""
    program, inputs = trained
    samples = np.round(change(inputs[SAMPLES].astype(float))).astype(np.int64)
    runs = np.arange(len(samples)) // (1 if alone else 40)
    result = program.run(inputs | {SAMPLES: samples}, calibration, runs=runs)
    return result[STATUS].reshape(-1, 40)[:, 32:]


def shifted(degrees):
    return lambda samples: np.roll(samples, round(10 * degrees), axis=1)


def loose(samples):
    return lfilter(*butter(2, 500, fs=90_000), samples)


@pytest.mark.parametrize("degrees", [-6, 6])
def test_a_tooth_off_is_named_until_it_is_calibrated(trained, degrees):
    assert np.isin(statuses(trained, shifted(degrees)), LANDMARK_STATUSES).all()
    assert not statuses(trained, shifted(degrees), {ANGLE: [100 * degrees]}).any()


@pytest.mark.parametrize("change", [loose, lambda x: x / 4], ids=["loose", "a quarter of the gain"])
def test_another_sensor_gets_no_verdict(trained, change):
    assert statuses(trained, change).all()


def test_the_wrong_revolution_shows_with_no_history(trained):
    assert statuses(trained, shifted(360), alone=True).all()


def test_the_landmark_is_slow_to_refuse_and_can_be_turned_off(trained):
    for change in (shifted(-1.5), shifted(1.5), lambda x: 0.7 * x, lambda x: 1.4 * x):
        assert not np.isin(statuses(trained, change), LANDMARK_STATUSES).any()
    turned_off = statuses(trained, shifted(6), {"landmark_enabled": [0]})
    assert not np.isin(turned_off, LANDMARK_STATUSES).any()


def test_the_landmark_tells_another_unit_its_angle_and_gain(trained):
    program, inputs = trained
    samples = np.round(-0.4 * shifted(5)(inputs[SAMPLES])).astype(np.int64)
    reading = read_landmark(program, inputs | {SAMPLES: samples})
    assert reading.angle_deg == pytest.approx(5, abs=0.8)
    reading = read_landmark(program, inputs | {SAMPLES: samples}, {ANGLE: [500]})
    assert reading.is_clear and reading.gain == pytest.approx(0.4, rel=0.15)


@pytest.mark.parametrize("rpm", [0, 6000])
def test_a_speed_that_training_never_saw_is_not_blamed_on_the_landmark(trained, rpm):
    program, inputs = trained
    result = program.run(inputs | {RPM: np.full_like(inputs[RPM], rpm)})
    assert not np.isin(result[STATUS], LANDMARK_STATUSES).any()

"""Knock: in the simulator, as features that stay fixed in hertz, and as a class by a limit."""

import numpy as np
import polars as pl
import pytest

from crankwise.codegen import Program
from crankwise.codegen.errors import InputError
from crankwise.codegen.ir.graph import evaluate
from crankwise.project import Project
from crankwise.sim.engines import cylinder, knock
from crankwise.sim.engines.hcci import ANGLES, Hcci
from crankwise.sim.engines.recipe import write_recipe
from crankwise.trainer.config.labels import Labels
from crankwise.trainer.explanation import evidence
from crankwise.trainer.features.knock import FLOOR_SHARE
from crankwise.trainer.labelling.classes import classify
from support import (
    QUICK_FEATURES,
    as_inputs,
    assert_equivalent,
    edit,
    front_program,
    make_front,
    make_signal,
    recorded,
)

KNOCK = {"class": "knock", "of": "knock_bar", "above": 1.0}
WEAK = {"class": "weak", "of": "imep_bar", "below": 2.0}


def ringing_at(rpm, fuel_mg, ca50, share):
    rng = np.random.default_rng(0)
    firing = Hcci(cycles=24).firing(rng, rpm, fuel_mg, ca50)
    bar = cylinder.pressure(firing, ANGLES) / 1e5
    return knock.ringing(firing, bar, ANGLES, share, rng)


def pitch_hz(rpm, fuel_mg):
    waves = ringing_at(rpm, fuel_mg, ca50=4, share=100).at_sensor
    power = (np.abs(np.fft.rfft(waves)) ** 2).sum(axis=0)
    return np.fft.rfftfreq(len(ANGLES), 1 / (60 * rpm))[power.argmax()]


def test_the_chamber_rings_by_its_temperature_and_not_by_the_speed():
    # Draper's equation gives 5.4 kHz at 1600 K for this bore, and 6.4 kHz at 2400 K.
    assert 5400 < pitch_hz(1000, 14) < 6400
    assert pitch_hz(2200, 14) == pytest.approx(pitch_hz(1000, 14), rel=0.04)
    assert pitch_hz(1000, 7) < 0.95 * pitch_hz(1000, 14)


def test_early_burns_knock_and_late_ones_hardly_do():
    early, late = (ringing_at(1800, 15, ca50, 0.3).amplitudes_bar > 0 for ca50 in (2, 20))
    assert early.mean() > 0.4 and late.mean() < 0.1


def band_levels(counts, rpm, frames):
    """Shaped (frame, band), in counts RMS."""
    front = make_front(make_signal(7200), set="knock", knock_frames=frames)
    inputs = as_inputs(np.round(counts).astype(int)[None]) | {"rpm": np.array([[rpm]])}
    (integers,) = front.compute(inputs)
    decibels = [each.physical(value) for each, value in zip(front.features, integers, strict=True)]
    return 10 ** (np.reshape(decibels[: 16 * frames], (frames, 16)) / 20) - 2048 * FLOOR_SHARE


@pytest.mark.parametrize("rpm", [800, 2000, 6000])
@pytest.mark.parametrize(("hertz", "band"), [(6250, 3), (12250, 12)])
def test_a_tone_stays_in_its_band_at_any_speed(rpm, hertz, band):
    seconds = np.arange(7200) / (60 * rpm)
    slow_and_loud = 1200 * np.sin(2 * np.pi * 600 * seconds)
    (levels,) = band_levels(slow_and_loud + 400 * np.sin(2 * np.pi * hertz * seconds), rpm, 1)

    filled = min(60 / (6 * rpm) / 0.006, 1)  # of the 6 ms, by the window
    assert np.argmax(levels) == band
    assert levels[band] == pytest.approx(400 * np.sqrt(filled / 2), rel=0.22)


def test_a_quiet_band_reads_as_the_floor():
    assert band_levels(np.zeros(7200), 2000, 3) == pytest.approx(0, abs=0.01)


def test_frames_tell_when_a_tone_sounds():
    seconds = (np.arange(7200) - 3550) / (60 * 1200)  # from the window's start
    late_tone = 400 * np.sin(2 * np.pi * 6170 * seconds) * (seconds > 0.003)
    levels = band_levels(late_tone, 1200, 4)
    # Frames of 3 ms start each millisecond. This much of a Hann window's power hears the tone.
    heard = np.array([0, 0.127, 0.873, 1])
    assert np.linalg.norm(levels, axis=1) == pytest.approx(400 * np.sqrt(heard / 2), abs=10)
    assert np.argmax(levels[3]) == 3


@pytest.mark.parametrize(
    ("bits", "cpu", "frames"), [(12, "cortex-m4", 3), (16, "cortex-m0plus", 1)]
)
def test_the_c_equals_the_reference_at_every_speed(tmp_path, bits, cpu, frames):
    signal = make_signal(3600, bits=bits)
    front = make_front(signal, set="knock", knock_window_deg=[3, 41], knock_frames=frames)
    rpm = np.array([0, 1, 700, 1500, 6000, 20000, 65535])[:, None]
    counts = np.random.default_rng(0).integers(-(2 ** (bits - 1)), 2 ** (bits - 1), (7, 3600))
    assert_equivalent(front_program(front), as_inputs(counts) | {"rpm": rpm}, tmp_path, cpu)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"knock_window_deg": [0, 90]}, "within window_deg"),
        ({"knock_band_hz": [9000, 5000]}, "above the first"),
        ({"knock_band_hz": [5, 9]}, "knock_band_hz cannot be 5"),
    ],
)
def test_bad_features_are_named(settings, message):
    with pytest.raises(InputError, match=message):
        make_front(make_signal(7200), set="knock", **settings)


def test_a_misfire_comes_first_then_the_limits_in_their_order_and_then_ca50():
    labels = Labels(classes=["normal", "late"], ca50_limits_deg=[12], limits=[KNOCK, WEAK])
    cycles = [
        (5.0, 1.0, 3.0, "normal"),
        (15.0, 0.1, 3.0, "late"),
        (15.0, 0.1, 2.0, "weak"),
        (15.0, 1.1, 1.0, "knock"),
        (None, 1.1, 0.0, "misfire"),
        (5.0, None, 3.0, None),
    ]
    rows = pl.DataFrame(cycles, ["ca50", "knock_bar", "imep_bar", "expected"], orient="row")
    is_misfire = rows["ca50"].is_null().to_numpy()
    assert classify(labels, rows, is_misfire) == rows["expected"].to_list()
    alone = ["normal", "normal", "normal", "knock", "misfire", None]
    assert classify(Labels(limits=KNOCK), rows, is_misfire) == alone

    with pytest.raises(InputError, match=r"no column 'knock'.*knock_bar"):
        classify(Labels(limits=KNOCK | {"of": "knock"}), rows, is_misfire)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"limits": KNOCK | {"below": 3}}, "either above or below"),
        ({"limits": [KNOCK, KNOCK]}, "must all differ"),
        ({"limits": KNOCK | {"class": "misfire"}}, "added by itself"),
        ({"limits": KNOCK, "classes": ["normal", "knock"]}, "only the one class"),
        ({"limits": KNOCK, "from": "folder"}, "measured quantities"),
    ],
)
def test_bad_limits_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        Labels.model_validate(settings)


def test_knock_stands_beside_late_and_misfire_in_the_firmware(tmp_path):
    config = write_recipe(Hcci(runs=14, cycles=14, knock=0.4, misfires=0.1), tmp_path)
    chosen = (
        "knock_frames = 1\nknock_window_deg = [0, 45]\n"
        "knock_band_hz = [4000, 15000]\nknock_bands = 6"
    )
    edit(config, "[features]", f"{QUICK_FEATURES}\n{chosen}\naugment = false")
    edit(config, 'kind = "mlp"', 'kind = "small_mlp"\n[firmware]\nchecks = false')
    project = Project.open(config)
    project.train(jobs=1)
    program = Program.load(tmp_path / "build/model.json")
    assert program.classes == ("normal", "late", "very_late", "knock", "misfire")
    assert program.calibration["knock_limit_centibar"] == (100,)

    runs = [records.inputs for _, records in recorded(config, program)]
    inputs = {name: np.concatenate([run[name] for run in runs]) for name in runs[0]}
    result = program.run(inputs)
    says_knock = result["class_index"] == 3
    burns = result["class_index"] != 4
    assert (says_knock == (burns & (result["knock_centibar"] > 100))).all()
    true_bar = pl.read_csv(tmp_path / "truth.csv")["knock_bar"].to_numpy()
    assert result["knock_centibar"].min() >= 0
    assert says_knock[true_bar > 2].mean() > 0.9 and says_knock[true_bar == 0].mean() < 0.03

    # Knock that is twice as heavy as any in training is still knock.
    heaviest = {name: values[np.argsort(true_bar)[-5:]] for name, values in inputs.items()}
    heavier = program.run(heaviest | {"samples": np.clip(2 * heaviest["samples"], -2048, 2047)})
    assert (heavier["class_index"] == 3).all()
    assert (heavier["knock_centibar"] >= program.run(heaviest)["knock_centibar"]).all()

    # The many quiet cycles must not hide how far off the others are.
    errors = np.abs(result["knock_centibar"] - 100 * true_bar)
    assert np.mean((errors <= 2 * result["knock_sd_centibar"])[true_bar > 0]) > 0.85

    # The confidence is logistic in the distance from the limit, over the deviation. The chance
    # of a misfire takes a little more off it.
    deviations = ((result["knock_centibar"] - 100) / result["knock_sd_centibar"])[says_knock]
    chances = 1 / (1 + np.exp(-deviations * np.pi / np.sqrt(3)))
    last_test = program.model[-1].inputs[0]
    misfire_verdicts = evaluate(program.stages, inputs, [last_test], program.calibration)[last_test]
    burn_chances = misfire_verdicts[says_knock, 1] / 10000
    confidences = result["confidence"][says_knock] / 10000
    assert confidences == pytest.approx(chances * burn_chances, abs=0.005)
    assert burn_chances.mean() > 0.9
    leaning = evidence(program, inputs)
    assert (leaning[np.arange(len(leaning)), result["class_index"]] >= 0).all()
    assert (leaning > 0).sum(axis=1).max() == 1

    one_of_each = np.unique(result["class_index"], return_index=True)[1]
    some = {name: values[one_of_each] for name, values in inputs.items()}
    assert_equivalent(program, some, tmp_path / "firmware")


def test_cross_validation_shuts_out_a_valve_that_rings_like_knock(tmp_path):
    rng = np.random.default_rng(0)
    runs = {}
    for run in Hcci(runs=8, cycles=16, knock=0.5).simulate():
        seconds = np.maximum(ANGLES - 27, 0) / (6 * run.truth["rpm"][:, None])
        valve = np.sin(2 * np.pi * 6000 * seconds) * np.exp(-seconds / 0.001)
        run.channels["vibration [m/s^2]"] += (rng.uniform(0, 150, (16, 1)) * valve).ravel()
        runs[run.name] = run.channels
    settings = {
        "engine": {"bore_mm": 84, "stroke_mm": 90, "rod_mm": 159, "compression_ratio": 11.5},
        "data": {
            "signal": "vibration",
            "pressure": "pressure",
            "speed": "rpm",
            "samples_per_cycle": 7200,
        },
        "features": {"set": "knock", "knock_band_hz": [4000, 14700], "knock_bands": 8},
        "model": {"kind": "ridge"},
        "firmware": {"checks": False},
    }
    summary = Project.from_arrays(settings, runs, folder=tmp_path).train(jobs=1).summary
    assert summary["model"]["chosen_features"]["knock_window_deg"] == [-5, 25]

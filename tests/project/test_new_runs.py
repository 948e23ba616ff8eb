"""`predict`, `evaluate` and `calibrate`: the firmware on runs that training never saw."""

import json
import re
import shutil

import numpy as np
import pytest

from crankwise.codegen import Program
from crankwise.project import Project
from crankwise.project.calibration_file import load_calibration
from crankwise.sim.engines.hcci import Hcci
from support import document, edit

VIBRATION = "vibration [m/s^2]"
PRESSURE = "pressure [bar]"
CYCLES = 20


@pytest.fixture(scope="module")
def later():
    """A later campaign, as arrays."""
    return {run.name: run.channels for run in Hcci(runs=6, cycles=CYCLES, seed=11).simulate()}


@pytest.fixture
def folder(demo, tmp_path):
    """The demo's build, without its recordings."""
    return shutil.copytree(demo[0], tmp_path / "demo", ignore=shutil.ignore_patterns("runs"))


def with_vibration(run, vibration, heading=VIBRATION):
    return {heading: vibration, "rpm": run["rpm"]}


def test_predict_takes_counts_and_carries_on_past_bad_runs(folder, later):
    edit(folder / "crankwise.toml", "[data]", "[data]\ncounts_at_zero = 2048")
    project = Project.open(folder)
    project.generate()
    (counts_per_unit,) = Program.load(folder / "build/model.json").signal.counts_per_unit
    run = later["run_001"]
    counts = np.floor(run[VIBRATION].astype(float) * counts_per_unit + 2048.5)
    runs = {
        "unreadable": {"rpm": run["rpm"]},
        "dead": with_vibration(run, np.zeros_like(counts)),
        "bench": with_vibration(run, run[VIBRATION]),
        "ecu": with_vibration(run, counts, "vibration [counts]"),
        "signed": with_vibration(run, counts - 2048, "vibration [counts]"),
        "turned": {name: np.roll(values, 3600) for name, values in run.items()},
    }
    table = project.predict(runs)
    assert list(table.columns) == [
        *("file", "cycle", "label", "ca50", "ca50_sd", "ca50_bound", "confidence", "no_decision"),
        *table.columns[8:],
    ]

    by_run = {name: rows.drop(columns="file") for name, rows in table.groupby("file")}
    assert by_run["bench"]["ca50"].count() == CYCLES
    assert by_run["ecu"].reset_index(drop=True).equals(by_run["bench"].reset_index(drop=True))
    assert by_run["dead"]["label"].isna().all()
    assert by_run["dead"]["no_decision"].notna().all()
    assert "no channel 'vibration'" in by_run["unreadable"]["no_decision"].item()
    assert "counts_at_zero" in by_run["signed"]["no_decision"].item()
    (realigned,) = [note for note in table.attrs["notes"] if "realigned" in note]
    assert realigned.startswith("In turned,")


def test_evaluate_gives_the_keys_and_the_scores_of_the_test(demo, folder):
    test = json.loads((folder / "build/summary.json").read_text())["test"]
    scored = document("evaluate", folder, *(demo[0] / name for name in test["files"]))
    assert scored.keys() >= test.keys()
    assert scored["cycles"] >= test["cycles"]
    assert scored["rms"]["ca50"] == pytest.approx(test["rms"]["ca50"], rel=0.4)
    assert "may flatter" in scored["notes"][0]


def test_a_wrong_tdc_stops_evaluate_and_a_run_without_pressure_does(folder, later):
    project = Project.open(folder)
    shifted = {name: np.roll(values, -200) for name, values in later["run_001"].items()}
    with pytest.raises(ValueError, match="TDC"):
        project.evaluate({"shifted": shifted})
    with pytest.raises(ValueError, match=r"bare: .*no channel 'pressure'"):
        project.evaluate({"bare": with_vibration(shifted, shifted[VIBRATION])})


def test_a_shift_that_the_firmware_lets_through_is_named(folder, later):
    project = Project.open(folder)
    assert project.evaluate(later).notes == []
    shifted = {name: run | {VIBRATION: np.roll(run[VIBRATION], 25)} for name, run in later.items()}
    notes = " ".join(project.evaluate(shifted).notes)
    shift_deg = float(re.search(r"landmark comes (\S+)° later", notes)[1])
    assert shift_deg == pytest.approx(2.5, abs=0.5)
    assert "of the errors in CA50 lie within two stated deviations" in notes


def test_predict_says_why_there_are_no_verdicts_and_what_to_do(folder, later):
    run = later["run_001"]
    (note,) = Project.open(folder).prediction({"a": with_vibration(run, -run[VIBRATION])}).notes
    assert note.startswith(f"{CYCLES} of {CYCLES} get no decision, mostly since the signal")
    assert "crankwise calibrate" in note


def test_predict_tells_what_only_the_recording_shows_from_what_the_ecu_refuses(folder, later):
    run = later["run_001"]
    top = np.quantile(run[VIBRATION], 0.999)
    clipped = with_vibration(run, np.minimum(run[VIBRATION], top))
    prediction = Project.open(folder).prediction({"a": clipped})
    count = (prediction.table["no_decision"] == "the signal 'vibration' is clipped").sum()
    assert count > 0
    assert prediction.notes[-1].startswith(f"{count} of the firmware's verdicts are set aside")


def test_calibrate_undoes_a_reversed_weak_and_shifted_sensor(folder, later):
    project = Project.open(folder)
    remounted = {name: -0.4 * np.roll(run[VIBRATION], 60) for name, run in later.items()}
    fitted = project.calibrate(
        {name: with_vibration(run, remounted[name]) for name, run in later.items()}
    )
    (sensor,) = fitted.channels
    assert sensor.reversed
    assert sensor.gain == pytest.approx(0.4, rel=0.15)
    assert fitted.angle_deg == pytest.approx(6, abs=0.4)
    assert fitted.decided_before < 0.05

    with_pressure = {name: run | {VIBRATION: remounted[name]} for name, run in later.items()}
    scored = project.evaluate(with_pressure, calibration=fitted)
    assert scored.rms["ca50"] < 0.6
    assert scored.no_decision < 0.02
    assert scored.notes == []


@pytest.mark.parametrize(
    ("scale", "message"), [(0, "times weaker than the bench"), (3, "no calibration fits")]
)
def test_calibrate_refuses_a_sensor_that_hears_no_engine(folder, later, scale, message):
    run = later["run_001"]
    noise = scale * np.random.default_rng(0).normal(size=len(run["rpm"]))
    with pytest.raises(ValueError, match=f"open: .*{message}"):
        Project.open(folder).calibrate({"open": with_vibration(run, noise)})
    assert not (folder / "build/calibration.json").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{", "not valid JSON"),
        ("[]", "is no calibration"),
        ('{"model_digest": "0"}', "another model"),
        ('{"gian": [1]}', "Did you mean 'gain'"),
        ('{"gain": [2.5]}', "1 whole numbers"),
        ('{"gain": [40000]}', "must lie from -32767 to 32767"),
    ],
)
def test_a_bad_calibration_is_refused(demo, tmp_path, text, message):
    (tmp_path / "mine.json").write_text(text)
    with pytest.raises(ValueError, match=message):
        load_calibration(tmp_path / "mine.json", Program.load(demo[0] / "build/model.json"))

"""No step uses a model that the config or the recordings have left behind."""

import json
import shutil

import pytest

from crankwise.codegen import Program
from crankwise.project import Project
from crankwise.project.release import changed_since_release
from crankwise.trainer.config import load_config
from support import ROOT, edit

RELEASE = ROOT / "tests/fixtures/release-0.1.0"


def with_model_alone(source, model, folder):
    """A study as a firmware team has it: the config and model.json, with no recordings."""
    (folder / "build").mkdir()
    shutil.copy(source / "crankwise.toml", folder)
    shutil.copy(model, folder / "build")
    return Project.open(folder)


@pytest.fixture
def phasing(demo, tmp_path):
    return with_model_alone(demo[0], demo[0] / "build/model.json", tmp_path)


def released(name, folder):
    return with_model_alone(RELEASE / name, RELEASE / name / "model.json", folder)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[features]", "[features]\nwindow_deg = [-10, 50]", r"features in .* \(window_deg\)"),
        ("bore_mm = 84", "bore_mm = 85", r"in .* \(bore_mm\)"),
        ('name = "hcci"', 'name = "other"', "name in"),
        ("[data]", '[data]\ntest_files = "later/*.npz"', r"data in .* \(test_files\)"),
        ("[data]", "[data]\nadc_bits = 10", r"data in .* \(adc_bits\)"),
        ("[target]", "[firmware]\nchecks = false\n[target]", "checks"),
        ("[target]", "[training]\nseed = 1\n[target]", r"training in .* \(seed\)"),
    ],
)
def test_a_setting_that_shapes_the_model_is_named(phasing, tmp_path, old, new, message):
    edit(tmp_path / "crankwise.toml", old, new)
    with pytest.raises(ValueError, match=f"out of date: .*{message}"):
        phasing.generate()


def test_stating_a_default_or_changing_a_budget_needs_no_training(phasing, tmp_path):
    edit(tmp_path / "crankwise.toml", "[data]", "[data]\nadc_bits = 12")
    edit(tmp_path / "crankwise.toml", "clock_mhz = 80", "clock_mhz = 40")
    assert phasing.generate().passed


def test_a_new_recording_stops_verify_but_not_generate(study):
    shutil.copy(study / "runs/run_001.npz", study / "runs/run_099.npz")
    project = Project.open(study)
    assert project.generate().passed
    with pytest.raises(ValueError, match=r"out of date: runs/run_099\.npz"):
        project.verify()


def test_training_removes_what_the_earlier_model_gave(study):
    build = study / "build"
    names = ["predictions.csv", "explanation.png", "evaluation.json", "calibration.json"]
    for name in names:
        (build / name).write_text("old")
    shutil.copy(build / "firmware/hcci.a2l", build)
    (build / "mine.a2l").write_text("the user's own")

    edit(study / "crankwise.toml", '"mlp"', '"lda"')
    Project.open(study).train(jobs=1)
    assert not any((build / name).exists() for name in [*names, "hcci.a2l", "report.html"])
    assert (build / "mine.a2l").exists()


def test_explain_shows_the_window_of_the_model(demo, tmp_path):
    folder = shutil.copytree(demo[0], tmp_path / "demo")
    plans = Program.load(folder / "build/model.json").origin["plans"]
    first, last = plans["features"]["window_deg"]
    assert [first, last] != [-10, 50]
    names = [part.name for part in Project.open(folder).explain(stretches=2).parts]
    assert any(name.startswith(f"{first:.1f} to") for name in names)
    assert any(name.endswith(f"to {last:.1f}°") for name in names)


@pytest.mark.parametrize("name", ["phasing", "spectral", "timed"])
def test_a_released_study_generates_its_own_program(name, tmp_path):
    released(name, tmp_path).generate()
    model_id = Program.load(RELEASE / name / "model.json").identifier
    assert f"0x{model_id:08X}" in (tmp_path / "build/firmware/hcci.h").read_text()


@pytest.mark.parametrize(
    ("name", "old", "new", "section"),
    [
        ("phasing", "[12, 20]", "[11, 20]", "labels"),
        ("phasing", "[features]", "[features]\nwindow_deg = [-10, 50]", "features"),
        ("phasing", "[firmware]", "[firmware]\nchecks = false", "firmware"),
        ("phasing", "[data]", '[data]\nencoding = "cp1251"', "data"),
        ("spectral", "[features]", '[features]\nset = "phasing"', "features"),
        ("timed", "block_samples = 128", "block_samples = 64", "target"),
    ],
)
def test_a_released_study_notices_a_change(name, old, new, section, tmp_path):
    project = released(name, tmp_path)
    edit(tmp_path / "crankwise.toml", old, new)
    with pytest.raises(ValueError, match=f"out of date: {section} in"):
        project.generate()


def test_the_digests_of_a_config_with_many_keys_are_those_of_the_release():
    fixtures = ROOT / "tests/fixtures"
    program = Program.load(RELEASE / "spectral/model.json")
    origin = program.origin | {"config": json.loads((fixtures / "many-keys.json").read_text())}
    program = program.model_copy(update={"origin": origin})
    assert changed_since_release(program, load_config(fixtures / "many-keys.toml")) == []


def test_the_settings_of_the_ecu_need_no_training_and_no_recordings(phasing, tmp_path):
    phasing.generate()
    (tmp_path / "build/predictions.csv").write_text("without the column fault")
    settings = "[firmware]\ncan_id = 0x123\ndebounce = [2, 3]\n[data]\ncounts_at_zero = 2048"
    edit(tmp_path / "crankwise.toml", "[data]", settings)
    with pytest.raises(ValueError, match="other settings for the ECU"):
        phasing.verify()

    firmware = phasing.generate().firmware
    header = (firmware / "hcci.h").read_text()
    assert "HCCI_CAN_ID 0x123u" in header
    assert "HCCI_ADC_MAX (4095)" in header
    assert "hcci_debounce" in header
    assert not (tmp_path / "build/predictions.csv").exists()

    verified = phasing.verify()
    assert verified.passed
    assert verified.verify.cycles == 0 < verified.verify.hostile
    assert "recordings are not here" in verified.notes[0]
    assert (firmware / "vectors/hcci_runner.c").exists()
    timed = phasing.bench()
    assert timed.timing.instructions_bound >= timed.timing.instructions_max > 1000
    assert "recordings are not here" in timed.notes[0]


def test_a_released_study_takes_other_settings_for_the_ecu(tmp_path):
    project = released("phasing", tmp_path)
    edit(tmp_path / "crankwise.toml", "0x510", "0x511")
    edit(tmp_path / "crankwise.toml", "[data]", "[data]\ncounts_at_zero = 2048")
    assert "HCCI_CAN_ID 0x511u" in (project.generate().firmware / "hcci.h").read_text()

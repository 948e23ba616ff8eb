"""Bad input gets exit status 2 and a message with the file and the cause. Outputs stay whole."""

import numpy as np
import pytest

from support import crankwise, document, edit


def assert_refused(study, *parts):
    before = {path: path.read_bytes() for path in (study / "build").rglob("*.*")}
    message = crankwise("build", study, status=2).stderr
    for part in parts:
        assert part in message
    assert {path: path.read_bytes() for path in (study / "build").rglob("*.*")} == before


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("bore_mm", "bore_m", "[engine] bore_m is an unknown key. Did you mean 'bore_mm'?"),
        ("[labels]", "[lables]", "Did you mean 'labels'?"),
        ("[target]", "[target]\nadc_bits = 12", "It belongs under [data]"),
        ('"hcci"', '"2 stroke"', "no C identifier"),
        ('"hcci"', '"int"', "no C identifier"),
        ('"hcci"', "hcci", "not valid TOML"),
        ("runs/", "rnus/", "no file matches 'rnus/*.npz'"),
        ("[12, 20]", "[80, 90]", "only one class ('normal')"),
        ("[12, 20]", "[20, 12]", "must rise"),
        ("[12, 20]", "[372, 380]", "write 372 as 12"),
        ("[12, 20]", "[12]", "need 2 classes"),
        ("ca50_limits_deg = [12, 20]", "", "training needs [labels] classes and ca50_limits_deg"),
        ("rod_mm = 159.0", "", "Add rod_mm under [engine]"),
        ("84.0", "-84", "[engine] bore_mm cannot be -84"),
        ("84.0", "nan", "finite"),
        ("= 7200", "= 10000000", "65536"),
        ('"mlp"', '"mpl"', "Did you mean 'mlp'?"),
        ('"mlp"', '"mlp"\nparameters = {alpah = 1}', "Did you mean 'alpha'?"),
        ('"mlp"', '"mlp"\nparameters = {alpha = -1}', "cannot be fitted"),
        ("cortex-m4", "cortex-m44", "Did you mean 'cortex-m4'?"),
        ("max_rpm = 2300", "max_rpm = 2000", "is below the"),
        ("[data]", '[data]\ntest_files = ["runs/run_001.npz"]', "in both files and test_files"),
    ],
)
def test_a_bad_config(study, old, new, message):
    edit(study / "crankwise.toml", old, new)
    assert_refused(study, "crankwise.toml", message)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda run: run["vibration"].__setitem__(99, np.nan), "'vibration' has NaN at sample 100"),
        (lambda run: run.update(vibr=run.pop("vibration")), "no channel 'vibration' for signal"),
        (
            lambda run: run.update({name: run[name][:7000] for name in run}),
            "less than one whole cycle",
        ),
        (lambda run: run.update(pressure=run["pressure"][:-5]), "differ in length"),
        (lambda run: run.update(pressure=np.array([{}])), "holds pickled objects"),
    ],
)
def test_a_bad_recording(study, damage, message):
    channels = dict(np.load(study / "runs/run_002.npz"))
    damage(channels)
    np.savez(study / "runs/run_002.npz", **channels)
    assert_refused(study, "run_002.npz", message)


def test_a_truncated_recording(study):
    path = study / "runs/run_002.npz"
    path.write_bytes(path.read_bytes()[:5000])
    assert_refused(study, "run_002.npz", "cut short")


def test_a_missing_config_as_json(tmp_path):
    assert "does not exist" in document("label", tmp_path / "none.toml", status=2)["error"]


def test_a_step_before_its_turn(study):
    (study / "build/model.json").unlink()
    assert "Run `crankwise train` first" in crankwise("generate", study, status=2).stderr

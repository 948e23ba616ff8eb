"""The other three papers' studies, at a reduced size, and `explain`."""

import shutil
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import soundfile
from scipy.signal import resample_poly
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

from crankwise.codegen import convert
from crankwise.codegen.ir.graph import CYLINDER, FEATURES
from crankwise.sim.equivalence import Batch, verify_batches
from crankwise.trainer.explanation import lime
from crankwise.trainer.study import Study
from crankwise.trainer.trained import fit_program
from support import SHORT_REPORT, campaign_of, crankwise, document, edit, made_once, without_checks

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(scope="module")
def cutoff(tmp_path_factory):
    def make(folder):
        crankwise("simulate", "cylinder-cutoff", folder, "--runs", 30, "--cycles", 10)

    return made_once(tmp_path_factory, "cylinder-cutoff", make)


@pytest.fixture(scope="module")
def studies(cutoff, tmp_path_factory):
    pytest.importorskip("torch")
    rail = tmp_path_factory.mktemp("rail-pressure")
    crankwise("simulate", "rail-pressure", rail, "--runs", 105, "--cycles", 20)
    # Telling all seven emulsions apart takes minutes of training; the benchmarks do that.
    edit(rail / "crankwise.toml", "runs/*/", "runs/water_[02]0.0/")
    campaigns = {"cylinder-cutoff": campaign_of(cutoff), "rail-pressure": campaign_of(rail)}
    return {name: Study.open(each.plans, each.sources) for name, each in campaigns.items()}


SMALL = {"units": [8, 8], "steps": 10, "learning_rate": 0.02}
# Guessing scores half on the two emulsions, and less on the cut-off's classes.
LEAST_ACCURACY = {"cylinder-cutoff": 0.5, "rail-pressure": 0.8}


@pytest.mark.parametrize(
    ("recipe", "kind", "parameters"),
    [
        *(("cylinder-cutoff", kind, {}) for kind in ("dnn", "cnn", "transformer", "hybrid")),
        *(("rail-pressure", kind, SMALL) for kind in ("cnn", "gru", "lstm", "bilstm")),
        ("rail-pressure", "transformer", {"steps": 5, "learning_rate": 0.003}),
    ],
)
def test_every_network_learns_and_ends_as_firmware(studies, recipe, kind, parameters, tmp_path):
    study = studies[recipe]
    task = study.task().with_model(kind=kind, parameters=parameters | {"epochs": 15})
    # The checks are the same whatever the network, and take half of the compiling.
    study = replace(study, plans=study.plans.changed(checks=kind == "cnn"))
    trained = fit_program(study, task)
    assert trained.agreement() >= 0.99
    assert trained.scores(study.data.train)["accuracy"] > LEAST_ACCURACY[recipe]

    inputs = study.data.records.inputs(study.data.training_sample()[::90])
    batch = Batch(["record"] * len(inputs[CYLINDER]), inputs)
    firmware = trained.program.save(tmp_path)
    for cpu in ("cortex-m4", "powerpc-e500"):
        outcome = verify_batches(trained.program, firmware, [batch], cpu)
        assert outcome.passed, outcome.fault or str(outcome.first)


def test_five_speeds_stack_as_channels_and_stretches_are_explained(tmp_path):
    pytest.importorskip("torch")
    crankwise("simulate", "rail-pressure", tmp_path, "--runs", 21, "--cycles", 10, "--stacked")
    edit(
        tmp_path / "crankwise.toml",
        'kind = "cnn"',
        'kind = "cnn"\nparameters = {epochs = 5, units = [8]}',
    )
    assert document("train", tmp_path) == document("train", tmp_path)
    names = [part["name"] for part in document("explain", tmp_path, "--stretches", 2)["parts"]]
    assert len(names) == 10 and "rail_900, 125.0 to 250.0 ms" in names


def test_compare_goes_load_by_load(cutoff, tmp_path):
    folder = without_checks(shutil.copytree(cutoff, tmp_path / "study"))
    edit(
        folder / "crankwise.toml",
        'selectors = ["none", "pca", "mrmr", "chi2", "relieff", "anova", "kruskal"]',
        'models = ["lda"]',
    )
    rows = document("compare", folder, "--jobs", 1)["rows"]
    assert [row["group"] for row in rows] == ["runs/load_0", "runs/load_15", "runs/load_30"]
    assert min(row["random"][0]["accuracy"] for row in rows) > 0.8


def test_the_audio_pipeline_hears_a_phone_at_another_rate(tmp_path):
    crankwise("simulate", "engine-audio", tmp_path, "--runs", 18, "--cycles", 8)
    for old, new in {
        "depth = 6": "depth = 4",
        "kernels = 980": "kernels = 84",
        "trials = 10": "trials = 2",
        "folds = 5": "folds = 2",
    }.items():
        edit(tmp_path / "crankwise.toml", old, new)
    edit(tmp_path / "crankwise.toml", "[target]", f"{SHORT_REPORT}\n[target]")
    built = document("build", tmp_path, "--jobs", 1)
    assert built["verify"]["mismatches"] == 0 and built["timing"]["share_of_cycle"] < 1
    sound, rate = soundfile.read(
        original := tmp_path / "runs/intake_hose_off/vehicle_1_microphone_1.wav"
    )
    soundfile.write(tmp_path / "phone.flac", resample_poly(sound, 320, 147), rate * 320 // 147)
    files = document("predict", tmp_path, original, tmp_path / "phone.flac")["files"]
    windows = pl.read_csv(tmp_path / "build/predictions.csv")
    assert files[0]["verdict"] == files[1]["verdict"] is not None and windows.height == 16
    assert (windows["confidence"][:8] - windows["confidence"][8:]).abs().median() < 0.02


@pytest.mark.parametrize(
    "model", [LogisticRegression(C=100), DecisionTreeClassifier(max_depth=6, random_state=0)]
)
def test_lime_finds_what_a_model_truly_depends_on(model):
    X = np.random.default_rng(0).normal(size=(3000, 6))
    program = convert(model.fit(X, 2 * X[:, 1] - X[:, 4] > 0), X)
    record = {FEATURES: program.quantize([[2, 1.2, -2, 2, 1.0, 2]]), CYLINDER: np.ones((1, 1))}
    found = lime(program, record, FEATURES, program.quantize(X), np.arange(6), 1)
    assert (
        found.weights.argmax() == 1
        and found.weights[4] < 0
        and np.abs(found.weights[[1, 4]]).sum() > 0.8
    )
    assert found.fit > 0.5


def test_explain_names_the_features_and_refuses_a_cycle_that_is_not_there(study):
    printed = crankwise("explain", study, study / "runs/run_002.npz", "--cycle", 3).stdout
    assert (
        "cycle 3 of runs/run_002.npz" in printed and "window_energy" in printed and "R²" in printed
    )
    assert (study / "build/explanation.png").stat().st_size > 5000
    assert "has cycles 1 to 12" in crankwise("explain", study, "--cycle", 99, status=2).stderr

"""Combustion from the crank wheel: alone on a real engine, and beside simulated vibration."""

import json
import shutil

import numpy as np
import polars as pl
import pytest

from crankwise.codegen import Program
from crankwise.codegen.ir.status import Status
from crankwise.project import Project
from crankwise.sim.engines.production import Production
from crankwise.sim.engines.recipe import write_recipe
from crankwise.sim.equivalence import Batch, verify_batches
from crankwise.sim.replay import STATUS_COLUMN, expected_verdicts
from crankwise.trainer.misfire_monitor import false_misfire_notes
from crankwise.trainer.study import Study
from crankwise.trainer.training import train_on
from support import ROOT, campaign_of, crankwise, edit, recorded, shared

STOPS_FIRING = "E0FULLOAD4EngineOff.txt"
TRAINING = ["E0*LOAD[12].txt", "E10*LOAD[12].txt", "E5*LOAD[14]*.txt", "ENGINEOFF[234].txt"]
UNSEEN = ["E15*LOAD3.txt", STOPS_FIRING]


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    """The example, on under half of its runs. The test runs burn a fuel that training never saw."""
    folder = tmp_path_factory.mktemp("crank")
    (folder / "data").symlink_to(shared("data/crank-engine"))
    config = shutil.copy(ROOT / "examples/crank/crankwise.toml", folder / "crankwise.toml")
    training, unseen = ([f"data/{name}" for name in names] for names in (TRAINING, UNSEEN))
    edit(config, '["data/*.txt"]', f"{json.dumps(training)}\ntest_files = {json.dumps(unseen)}")
    edit(config, "[target]", "[report]\nablation = false\n[target]")
    crankwise("build", folder, "--jobs", 1)
    return folder


def test_the_real_engine_is_followed_within_the_budgets(real):
    summary = json.loads((real / "build/summary.json").read_text())
    errors = summary["test"]["rms"]
    assert errors["imep_bar"] < 0.11 and errors["ca50"] < 2.1
    assert summary["verify"]["mismatches"] == 0
    timing = summary["timing"]
    assert timing["instructions_max"] + timing["timed_instructions"] <= 15_000
    assert summary["memory"]["ram_bytes"] <= 1500
    assert "engine_samples" not in (real / "build/firmware/crank.h").read_text()


def test_predict_needs_only_the_crank_and_names_the_cycles_without_a_burn(real, tmp_path):
    lines = (real / "data" / STOPS_FIRING).read_text().splitlines()
    (tmp_path / "crank.txt").write_text("\n".join(line.rsplit("\t", 1)[0] for line in lines))
    crankwise("predict", real, tmp_path / "crank.txt")
    predictions = pl.read_csv(real / "build/predictions.csv")
    labels = pl.read_csv(real / "build/labels.csv", infer_schema_length=None)
    labels = labels.filter(file=f"data/{STOPS_FIRING}")
    assert predictions["label"].to_list() == ["fired"] * 5 + ["misfire"] * 5
    assert (labels["label"] == "misfire").fill_null(False).to_list() == [False] * 5 + [True] * 5
    assert predictions["ca50"].null_count() == 5 and predictions["imep_bar"].null_count() == 0
    assert (predictions["peak_bar"] - labels["peak_bar"])[:5].abs().max() < 1.5


def test_predict_knows_the_real_wheel_from_another_and_refuses_coarse_teeth(real):
    def crank_of(path, step=1):
        time, crank, _ = np.loadtxt(path)[::step].T
        return {"time": time, "crank": crank}

    unseen = real / "data/E15FULLLOAD3.txt"
    runs = {
        "same": crank_of(unseen),
        "other": crank_of(shared("data/crank-wheel/E0-HALF-1.txt")),
        "coarse": crank_of(unseen, step=6),
    }
    notes = Project.open(real).prediction(runs).notes
    (refusal,) = [note for note in notes if "scatter" in note]
    (another,) = [note for note in notes if "another wheel" in note]
    assert refusal.startswith("No verdicts, since coarse:")
    assert another.startswith("In other, the teeth")


def test_false_misfires_that_would_set_the_monitors_fault_are_named(real):
    program = Program.load(real / "build/model.json")
    assert program.classes == ("fired", "misfire")
    assert false_misfire_notes(program, {"confusion": [[990, 10], [50, 50]]}) == []
    (note,) = false_misfire_notes(program, {"confusion": [[970, 30], [0, 100]]})
    assert note.startswith("3.0% of the test's burns")


def test_a_mark_in_the_wrong_revolution_gives_no_misfires(real):
    program = Program.load(real / "build/model.json")
    timed = program.signal.acquisition
    misplaced = timed.changed(tdc_deg=(timed.tdc_deg[0] + 360,))
    program = program.changed(signal=program.signal.model_copy(update={"acquisition": misplaced}))
    original = Program.load(real / "build/model.json")
    statuses = [
        expected_verdicts(program, records.stream)[3:-1, STATUS_COLUMN]
        for _, records in recorded(real, original, every=5)
    ]
    assert np.mean(np.concatenate(statuses) == Status.OK) < 0.01


def test_beside_vibration_the_crank_gets_synthetic_cycles_and_equal_c(tmp_path):
    engine = Production(runs=10, cycles=12, cylinders=2, sample_rate_hz=25_000, misfires=0.1)
    config = write_recipe(engine, tmp_path)
    sets = 'segment_deg = 3.6\nenvelopes = false\nset = ["phasing", "crank"]'
    edit(config, 'set = "phasing"', sets)
    edit(config, 'kind = "mlp"', 'kind = "small_mlp"\n[firmware]\nchecks = false')
    campaign = campaign_of(tmp_path)
    study = Study.open(campaign.plans, campaign.sources)
    trained = train_on(study, study.task())

    # A burn speeds the crank up, by as much in a synthetic cycle as in a real one.
    examples = trained.examples
    names = [feature.name for feature in trained.program.features]
    energies = examples.features[:, [name.startswith("crank_energy") for name in names]]
    gains = energies[:, -7] - energies[:, 7]
    has_misfired = np.isnan(examples.quantities["ca50"])
    real, synthetic = (
        np.median(gains[rows & ~has_misfired]) - np.median(gains[rows & has_misfired])
        for rows in (examples.is_real, ~examples.is_real)
    )
    assert real > 0 and synthetic == pytest.approx(real, rel=0.3)

    run = next(iter(study.data.records)).records
    batch = Batch(["run"] * len(run.refused), run.inputs, None, run.stream)
    firmware = trained.program.save(tmp_path / "firmware")
    outcome = verify_batches(trained.program, firmware, [batch], "cortex-m4")
    assert outcome.passed and outcome.streamed > 20


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('crank = 2\nwheel = "60-2"', "samples_per_cycle = 720", "as [data] crank"),
        ("[target]", "[target]\ntimer_hz = 1000", "too slow to time teeth"),
        ('set = "crank"', 'set = ["phasing", "crank"]', "needs both sample_rate_hz and wheel"),
    ],
)
def test_a_config_that_cannot_give_tooth_times_is_explained(old, new, message, tmp_path):
    config = shutil.copy(ROOT / "examples/crank/crankwise.toml", tmp_path / "crankwise.toml")
    (tmp_path / "data").mkdir()
    (tmp_path / "data/run.txt").write_text("0 0 0")
    edit(config, old, new)
    assert message in " ".join(crankwise("build", tmp_path, status=2).stderr.split())

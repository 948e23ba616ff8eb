"""What training does about bad cycles, untrained speeds, and models that have learnt nothing."""

import numpy as np
import polars as pl
import pytest

from crankwise.codegen.ir.status import Status
from crankwise.codegen.lowering.agreement import Agreement
from crankwise.project import Project
from crankwise.sim.engines.hcci import Hcci
from crankwise.trainer.campaign.screening import DEAD, IMPLAUSIBLE
from crankwise.trainer.config import Config
from crankwise.trainer.features import feature_plan
from crankwise.trainer.polarity import REVERSED
from crankwise.trainer.study import Study
from crankwise.trainer.trained import fit_program
from crankwise.trainer.training import train_on
from support import campaign_of, crankwise, document, edit

VIBRATION = "vibration [m/s^2]"
RIG = {
    "engine": {"bore_mm": 84, "stroke_mm": 90, "rod_mm": 159, "compression_ratio": 11.5},
    "data": {
        "signal": "vibration",
        "pressure": "pressure",
        "speed": "rpm",
        "samples_per_cycle": 7200,
    },
    "features": {"segment_deg": 3.6, "envelopes": False, "augment": False},
    "model": {"kind": "svm", "estimate": ["ca50"]},
}


def study_of(runs, folder, **sections):
    project = Project.from_arrays(RIG | sections, runs, folder=folder)
    with project._campaign() as campaign:
        return Study.open(campaign.plans, campaign.sources)


def runs_at(speeds, cycles=8):
    engine = Hcci(cycles=cycles)
    rng = np.random.default_rng(0)
    firings = [engine.firing(rng, rpm, rng.uniform(9, 16), rng.uniform(2, 10)) for rpm in speeds]
    return {
        f"run {n}": engine._record("", firing, rng).channels for n, firing in enumerate(firings)
    }


@pytest.mark.parametrize(
    ("stated", "expected"),
    [({}, "phasing"), ({"peak_bins": [1, 300]}, "spectral"), ({"set": "Spectral"}, "spectral")],
)
def test_with_ca50_labels_the_default_set_is_phasing(stated, expected):
    settings = {"data": {"files": "none", "layout": "rows"}, "features": stated}
    assert feature_plan(Config.model_validate(settings)).sets == (expected,)
    by_folder = Config.model_validate(settings | {"labels": {"from": "folder"}})
    assert feature_plan(by_folder).sets == ("spectral",)


def test_dead_and_foreign_training_cycles_are_left_out_and_named(tmp_path):
    runs = runs_at(np.linspace(1000, 2200, 16))
    clean = study_of(runs, tmp_path).data
    names = clean.labelled.table["file"].filter(clean.train).unique(maintain_order=True)
    rng = np.random.default_rng(0)
    count = len(runs["run 0"][VIBRATION])
    faults = {
        names[0]: (DEAD, rng.normal(0.4, 0.04, count)),
        names[3]: (IMPLAUSIBLE, 300 * np.sin(np.arange(count) / 300) + rng.normal(size=count)),
        names[8]: (REVERSED, -runs[names[8]][VIBRATION]),
        names[6]: (IMPLAUSIBLE, rng.normal(0, 3, count)),
    }
    for name, (_, vibration) in faults.items():
        runs[name] = runs[name] | {VIBRATION: vibration}

    data = study_of(runs, tmp_path).data
    left_out = data.labelled.table.filter(clean.train & ~data.train)
    assert dict(left_out["file", "excluded"].rows()) == {
        name: why for name, (why, _) in faults.items()
    }
    assert left_out.height == 4 * 8
    assert all(any(name in note for note in data.notes) for name in faults)
    assert data.signal.counts_per_unit[0] >= clean.signal.counts_per_unit[0]
    assert not any("left out" in note for note in clean.notes)


def test_a_hole_between_trained_speeds_gets_no_verdict(tmp_path):
    study = study_of(runs_at([1000] * 6 + [2200] * 6), tmp_path)
    trained = fit_program(study, study.task())
    assert any("no decision from" in note for note in trained.notes)
    inputs = study.data.records.inputs(np.flatnonzero(study.data.train)[:3])
    statuses = trained.program.run(inputs | {"rpm": np.array([[1050], [1600], [2100]])})["status"]
    assert (statuses == Status.SPEED_OUT_OF_RANGE).tolist() == [False, True, False]


def test_test_runs_at_trained_speeds_are_joined_by_scores_with_speeds_held_out(tmp_path):
    settings = RIG | {"firmware": {"checks": False}}
    repeated = Project.from_arrays(settings, runs_at([1200, 1400, 1600] * 5), folder=tmp_path)
    summary = repeated.train(jobs=1).summary
    assert summary["speeds_held_out"]["rms"]["ca50"] > summary["test"]["rms"]["ca50"]


def test_several_quantities_are_estimated_with_no_classes(tmp_path):
    runs = {run.name: run.channels for run in Hcci(runs=14, cycles=12, misfires=0.15).simulate()}
    model = {"kind": "svm", "estimate": ["CA50", "imep_bar", "peak_bar"]}
    project = Project.from_arrays(
        RIG | {"model": model, "firmware": {"checks": False}}, runs, folder=tmp_path
    )
    summary = project.train(jobs=1).summary
    assert summary["classes"] == ["fired", "misfire"]
    assert summary["test"]["rms"].keys() == {"ca50", "imep_bar", "peak_bar"}
    project.generate()
    predictions = project.predict(runs)
    misfires = predictions[predictions["label"] == "misfire"]
    assert len(misfires) > 10
    assert misfires["ca50"].isna().all() and misfires["imep_bar"].median() < 1
    assert (predictions["peak_bar_sd"] > 0).all()


@pytest.fixture
def windows(tmp_path):
    """Rows of noise, with a torque that their loudness shows, and one that nothing does."""
    rng = np.random.default_rng(0)
    rows = []
    for run in range(10):
        torque = rng.uniform(50, 300, 20)
        np.savetxt(tmp_path / f"{run}.txt", torque[:, None] * rng.normal(size=(20, 256)), "%.2f")
        rows += [(f"{run}.txt", n, value, rng.normal()) for n, value in enumerate(torque, 1)]
    pl.DataFrame(rows, ["file", "cycle", "Torque [Nm]", "NOx"], orient="row").write_csv(
        tmp_path / "table.csv"
    )
    (tmp_path / "crankwise.toml").write_text(
        '[data]\nfiles = "*.txt"\nlayout = "rows"\n[labels]\nfrom = "table"\ntable = "table.csv"\n'
        '[features]\nset = "statistics"\n[model]\nkind = "ridge"\nestimate = ["torque_nm"]\n'
        "[report]\nablation = false\n[target]\n"
    )
    return tmp_path


def test_a_column_of_the_users_table_is_estimated_and_can_be_held_to_an_error(windows):
    edit(windows / "crankwise.toml", "[target]", "[target]\nmax_rms = { torque_nm = 1 }")
    built = document("build", windows, "--jobs", 1, status=1)
    assert 1 < built["test"]["rms"]["torque_nm"] < 15
    assert built["verify"]["mismatches"] == 0
    (failure,) = built["failures"]
    assert "max_rms allows 1" in failure
    assert "int16_t torque_nm_deci;" in (windows / "build/firmware/engine.h").read_text()


def test_an_estimate_that_is_no_better_than_the_mean_fails(windows):
    edit(windows / "crankwise.toml", '["torque_nm"]', '["NOx"]\nparameters = { alpha = 1e-6 }')
    edit(windows / "crankwise.toml", '"statistics"', '"wavelet"')
    edit(windows / "crankwise.toml", "[target]", "[firmware]\nchecks = false\n[target]")
    assert "no skill" in crankwise("build", windows, "--jobs", 1, status=1).stderr


def test_a_column_that_the_labels_lack_is_named(windows):
    edit(windows / "crankwise.toml", '"torque_nm"', '"torque"')
    assert "Did you mean 'torque_nm'" in crankwise("train", windows, status=2).stderr


def test_classes_that_a_constant_answer_would_match_fail(windows):
    table = pl.read_csv(windows / "table.csv")
    label = pl.when(pl.col("NOx") > 0.8).then(pl.lit("high")).otherwise(pl.lit("normal"))
    table.select("file", "cycle", label=label).write_csv(windows / "table.csv")
    constant = 'parameters = { alpha = 1e9 }\n[training]\nbalance = "none"'
    edit(windows / "crankwise.toml", 'estimate = ["torque_nm"]', constant)
    trained = Project.open(windows).train(jobs=1).summary
    assert trained["test"]["accuracy"] > 0.7
    assert "no skill" in trained["failures"][0]


def test_a_model_of_raw_samples_refuses_hum_too(tmp_path):
    rng = np.random.default_rng(0)
    time = np.arange(256)
    for run in range(8):
        kinds = np.arange(24) % 2
        tones = np.sin(0.9 * time) * (1 + kinds[:, None]) + rng.normal(0, 0.5, (24, 256))
        np.savetxt(tmp_path / f"{run}.txt", np.column_stack([kinds, tones]), "%.3f")
    (tmp_path / "crankwise.toml").write_text(
        '[data]\nfiles = "*.txt"\nlayout = "rows"\n[labels]\nfrom = "column"\ncolumn = 1\n'
        '[features]\nset = "raw"\n[model]\nkind = "ridge"\n'
    )
    built = Project.open(tmp_path).build(jobs=1)
    assert built.summary["verify"]["mismatches"] == 0
    assert built.summary["test"]["no_decision"] == 0
    hum = 500 * np.sin(0.05 * time + rng.uniform(0, 7, (20, 1))) + rng.normal(0, 100, (20, 256))
    inputs = {"samples": hum.round(), "rpm": np.zeros((20, 1))}
    assert built.program.run(inputs, runs=np.arange(20))["status"].all()


@pytest.mark.parametrize(
    ("sets", "cause"), [('["fasing"]', "'phasing'"), ('[["raw", "bands"]]', "stands alone")]
)
def test_the_sets_to_compare_are_validated(windows, sets, cause):
    edit(windows / "crankwise.toml", "[target]", f"[compare]\nsets = {sets}\n[target]")
    message = crankwise("compare", windows, status=2).stderr
    assert "[compare]" in message and cause in message


def test_an_untuned_model_falls_back_on_16_bit_words_to_fit_a_budget(windows, monkeypatch):
    # Nothing agrees more often than always, so that the wide words are taken where they may be.
    monkeypatch.setattr("crankwise.codegen.lowering.model.ENOUGH_FOR_WORDS", Agreement(2.0, 2.0))
    table = pl.read_csv(windows / "table.csv")
    table.select("file", "cycle", label=pl.col("Torque [Nm]") > 175).write_csv(
        windows / "table.csv"
    )
    edit(windows / "crankwise.toml", 'estimate = ["torque_nm"]', "")
    campaign = campaign_of(windows)
    study = Study.open(campaign.plans.model_copy(update={"checks": False}), campaign.sources)
    task = study.task().with_model(kind="logistic")
    assert train_on(study, task).program.origin["word_bits"] == 32
    narrow = train_on(study, task, lambda program: program.origin["word_bits"] == 16)
    assert narrow.program.origin["word_bits"] == 16


@pytest.mark.parametrize("spelling", ["misfire", "Misfire"])
def test_a_table_that_marks_only_its_misfires_may_spell_them_in_any_case(windows, spelling):
    is_weak = pl.col("Torque [Nm]") < 90
    table = pl.read_csv(windows / "table.csv")
    table.with_columns(label=pl.when(is_weak).then(pl.lit(spelling))).write_csv(
        windows / "table.csv"
    )
    campaign = campaign_of(windows)
    data = Study.open(campaign.plans, campaign.sources).data
    assert data.classes == ["fired", "misfire"]
    assert data.cycles.classes.tolist() == table.select(is_weak).to_series().to_list()

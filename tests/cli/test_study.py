"""The estimate of CA50, tuning, `compare` and the report."""

import json
import shutil
import subprocess
import sys

import numpy as np
import optuna
import polars as pl
import pytest

from crankwise.codegen import Program
from crankwise.codegen.errors import InputError
from crankwise.project import Project, compared_costs
from crankwise.sim.engines.block import OTHER_BLOCKS
from crankwise.sim.engines.hcci import Hcci
from crankwise.sim.engines.recipe import write_recipe
from support import QUICK_FEATURES, STRICT, crankwise, document, edit, run, tool


def test_the_demo_estimates_ca50_and_finds_the_late_burns(demo, tmp_path):
    # Its own test runs hold only a few late cycles, and accuracy would pass with none found.
    later = {run.name: run.channels for run in Hcci(runs=40, cycles=8, seed=5).simulate()}
    scores = Project.open(shutil.copytree(demo[0], tmp_path / "demo")).evaluate(later)
    assert min(scores.support.values()) >= 5
    assert scores.macro_f1 > 0.8
    assert scores.rms["ca50"] < 0.8


def test_the_demo_decides_early_and_cheaply(demo):
    summary = json.loads((demo[0] / "build/summary.json").read_text())
    assert summary["timing"]["instructions_max"] <= 7_000
    assert summary["memory"]["ram_bytes"] <= 1250
    program = Program.load(demo[0] / "build/model.json")
    last_deg = (program.front[0].stop - 3600) / 10
    assert last_deg <= 60


def test_calibrated_limits_decide_the_class(demo, tmp_path):
    shutil.copytree(demo[0] / "build/firmware", tmp_path, dirs_exist_ok=True)
    (tmp_path / "main.c").write_text("""
        #include "hcci.h"
        static hcci_state state;
        static const int32_t features[HCCI_FEATURES] = {TYPICAL};
        int main(void) {
            hcci_settings own = hcci_calibration;
            hcci_result result;
            hcci_init(&state, &own);
            if (hcci_predict(&state, features, &result) != HCCI_OK) return 1;
            own.ca50_limits_centideg[0] = result.ca50_centideg - 1;
            own.ca50_limits_centideg[1] = result.ca50_centideg;
            if (hcci_init(&state, &own) || hcci_predict(&state, features, &result)) return 2;
            if (result.class_index != 1) return 3;
            own.ca50_limits_centideg[1] -= 1;
            return hcci_init(&state, &own) != HCCI_BAD_CALIBRATION;
        }""")
    scale = next(
        stage for stage in Program.load(demo[0] / "build/model.json").model if stage.name == "scale"
    )
    typical = "-DTYPICAL=" + ",".join(map(str, scale.rows[:, 3]))
    run(tool("gcc"), *STRICT, typical, "main.c", "hcci.c", "-o", "main", cwd=tmp_path)
    assert run(tmp_path / "main") == ""


def test_a_misfire_is_never_called_normal_even_if_training_had_none(demo, tmp_path):
    folder = shutil.copytree(demo[0], tmp_path / "demo")
    crankwise(
        "simulate",
        "hcci",
        tmp_path / "new",
        "--runs",
        12,
        "--cycles",
        20,
        "--misfires",
        0.5,
        "--seed",
        5,
    )
    crankwise("predict", folder, tmp_path / "new/runs/*.npz")
    found, truth = (
        pl.read_csv(folder / "build/predictions.csv"),
        pl.read_csv(tmp_path / "new/truth.csv"),
    )
    assert "normal" not in found["label"].filter(truth["ca50"].is_null()).to_list()
    assert (found["ca50"] - truth["ca50"]).abs().median() < 0.6


def test_a_misfire_is_a_verdict_where_training_had_some(tmp_path):
    crankwise("simulate", "hcci", tmp_path, "--runs", 24, "--cycles", 15, "--misfires", 0.15)
    edit(tmp_path / "crankwise.toml", "[features]", QUICK_FEATURES)
    built = document("build", tmp_path)
    assert built["verify"]["mismatches"] == 0 and built["test"]["recall"]["misfire"] > 0.8
    assert built["test"]["confusion"][3][0] == 0


# On the damped block a slow, late burn is below the noise, so those few cycles are far off
# whatever the model. Most of them state a wide deviation.
@pytest.mark.parametrize(
    ("block", "most_rms"), list(zip(OTHER_BLOCKS, [1.8, 2.2, 0.7], strict=True))
)
def test_phasing_works_on_other_engines(block, most_rms, tmp_path):
    write_recipe(Hcci(runs=30, cycles=14, seed=7, block=OTHER_BLOCKS[block]), tmp_path)
    crankwise("train", tmp_path, "--jobs", 1), crankwise("generate", tmp_path)
    write_recipe(Hcci(runs=60, cycles=4, seed=8, block=OTHER_BLOCKS[block]), tmp_path / "new")
    crankwise("predict", tmp_path, tmp_path / "new/runs/*.npz")
    truth = pl.read_csv(tmp_path / "new/truth.csv")["ca50"]
    predictions = pl.read_csv(tmp_path / "build/predictions.csv")
    errors = predictions["ca50"] - truth
    assert (errors**2).mean() ** 0.5 < most_rms < 0.6 * truth.std()
    assert errors.abs().median() < 0.7 and errors.null_count() <= 2


def tuned(study, kind, tuning):
    edit(study / "crankwise.toml", 'kind = "mlp"', f'kind = "{kind}"\n[tuning]\n{tuning}')
    return study


@pytest.mark.parametrize(("method", "trials"), [("grid", 9), ("random", 10), ("tpe", 10)])
def test_each_search_picks_its_best_trial_and_repeats_itself(quick_study, method, trials):
    tuned(quick_study, "svm", f'method = "{method}"\ntrials = 10')
    first, second = (document("train", quick_study, "--jobs", 1) for _ in range(2))
    assert first == second and first["tuning"]["trials"] == trials
    assert first["tuning"]["parameters"] == first["model"]["parameters"]
    assert first["tuning"]["merit"] == first["tuning"]["scores"]["macro_f1"]


def test_two_workers_share_a_search_which_then_resumes(quick_study):
    tuned(
        quick_study,
        "gradient_boosting",
        'method = "tpe"\ntrials = 16\nfolds = 4\nstorage = "sqlite:///search.db"',
    )
    edit(quick_study / "crankwise.toml", "[tuning]", "parameters = {n_estimators = 10}\n[tuning]")
    command = [sys.executable, "-m", "crankwise.cli", "train", quick_study, "--jobs", "1"]
    workers = [
        subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        for _ in range(2)
    ]
    assert [worker.wait() for worker in workers] == [0, 0]

    def trials():
        return optuna.load_study(
            study_name=None, storage=f"sqlite:///{quick_study}/search.db"
        ).trials

    shared = trials()
    assert 16 <= len(shared) <= 17 and len({str(trial.params) for trial in shared}) == len(shared)
    edit(quick_study / "crankwise.toml", "trials = 16", "trials = 19")
    assert document("train", quick_study, "--jobs", 1)["tuning"]["trials"] == 19
    assert trials()[: len(shared)] == shared


def test_a_storages_password_is_never_shown(study):
    tuned(study, "svm", 'method = "tpe"')
    message = crankwise("train", study, "--storage", "nosuchdb://me:secret@/x", status=2).stderr
    assert "storage cannot be opened" in message and "secret" not in message


def trained_and_measured(study):
    """Not by `build`, which fails a model that has as little skill as two features give."""
    crankwise("train", study, "--jobs", 1)
    crankwise("generate", study)
    crankwise("bench", study)
    return json.loads((study / "build/summary.json").read_text())


def test_auto_takes_the_best_kind_that_fits(quick_study):
    tuned(quick_study, "auto", "folds = 3")
    edit(
        quick_study / "crankwise.toml",
        'set = "spectral"',
        'set = "spectral"\nselect = "anova"\nkeep = 2',
    )
    free = trained_and_measured(quick_study)
    assert (
        free["model"]["kind"] == free["candidates"][0]["kind"]
        and len(free["model"]["features"]) == 2
    )
    edit(
        quick_study / "crankwise.toml",
        "[target]",
        f"[target]\nmax_flash_bytes = {free['memory']['flash_bytes'] - 1}",
    )
    bounded = trained_and_measured(quick_study)
    assert bounded["memory"]["flash_bytes"] < free["memory"]["flash_bytes"]
    assert bounded["model"]["kind"] != free["model"]["kind"]


def test_compare_sets_models_and_splits_side_by_side(study):
    models = '["knn", {name = "big", kind = "extra_trees", parameters = {n_estimators = 300}}]'
    edit(
        study / "crankwise.toml",
        "[target]",
        f'[compare]\nmodels = {models}\nselectors = ["none", "pca"]\n'
        "[target]\nmax_flash_bytes = 40000",
    )
    printed = crankwise("compare", study, "--jobs", 1).stdout
    table = pl.read_csv(study / "build/compare.csv")
    assert table["name", "features", "fits"].rows() == [
        (name, features, name == "knn")
        for features in ("spectral", "spectral, pca")
        for name in ("knn", "big")
    ]
    assert table["instructions"].min() > 100_000 and table["random_0.2_accuracy"].min() > 0.8
    assert "80/20" in printed and "too big" in " ".join(table["remark"].fill_null(""))


def test_a_model_that_cannot_be_measured_costs_compare_only_its_row(quick_study, monkeypatch):
    def refuse(*_):
        raise InputError("frames too long")

    measures = iter([refuse, compared_costs.rough_costs, refuse, refuse])
    monkeypatch.setattr(compared_costs, "rough_costs", lambda *given: next(measures)(*given))
    edit(
        quick_study / "crankwise.toml", "[target]", '[compare]\nmodels = ["ridge", "lda"]\n[target]'
    )
    refused, kept = Project.open(quick_study).compare(jobs=1).document()["rows"]
    assert refused["remark"] == "frames too long" and "test" not in refused
    assert kept["instructions"] > 0
    with pytest.raises(InputError, match="frames too long"):
        Project.open(quick_study).compare(jobs=1)


def test_the_report_in_a_browser(study):
    from playwright.sync_api import sync_playwright

    tuned(study, "svm", 'method = "tpe"\ntrials = 6\nfolds = 3')
    edit(study / "crankwise.toml", '"very_late"]', '"<script>alert(1)</script>$x^"]')
    edit(study / "crankwise.toml", "ablation = false", "")
    built, requests, dialogs = document("build", study, "--jobs", 1), [], []
    with sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=shutil.which(tool("chromium"))).new_page()
        page.on("request", lambda request: requests.append(request.url))
        page.on("dialog", dialogs.append)
        page.goto((study / "build/report.html").as_uri())
        verdict, text = page.locator("#verdict"), page.inner_text("body")
        assert (
            f"{built['test']['accuracy']:.1%}" in verdict.inner_text()
            and "0 mismatches" in verdict.inner_text()
        )
        assert verdict.bounding_box()["y"] < 300
        assert np.min(page.eval_on_selector_all("img", "all => all.map(i => i.naturalWidth)")) > 300
        assert page.locator("img").count() == 6 and page.locator("script").count() == 0
        for expected in (
            "<script>alert(1)</script>",
            "without peaks",
            "6 trials",
            "fft",
            "simulated",
        ):
            assert expected in text
        page.set_viewport_size({"width": 380, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") <= 380
    assert not dialogs and [url for url in requests if not url.startswith(("file:", "data:"))] == []

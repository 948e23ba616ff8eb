import json
import shutil

import numpy as np
import polars as pl
import pytest

from crankwise.codegen import Program
from crankwise.trainer.models import undersample
from crankwise.trainer.scores import scores
from crankwise.trainer.split import hold_out
from support import ROOT, crankwise, document, edit, shared


def test_whole_runs_are_held_out_with_every_class():
    runs = np.repeat(np.arange(30), 20)
    classes = np.select([runs < 4, runs < 9], [2, 1], 0)
    split = hold_out(runs, classes, 0.2, seed=1)
    assert not split.in_blocks and not set(runs[split.test]) & set(runs[~split.test])
    assert set(classes[split.test]) == set(classes[~split.test]) == {0, 1, 2}
    assert split.test.mean() == pytest.approx(0.2, abs=0.04)


def test_a_class_in_one_run_is_held_out_as_a_block():
    runs = np.repeat(np.arange(11), 50)
    split = hold_out(runs, (runs == 3).astype(int), 0.2, seed=0)
    assert split.in_blocks == [1]
    block = np.flatnonzero(split.test & (runs == 3))
    assert len(block) == 10 == block[-1] - block[0] + 1
    assert all(len(set(split.test[runs == run])) == 1 for run in range(11) if run != 3)


def test_one_file_sorted_by_class_has_each_on_both_sides():
    classes = np.repeat([0, 1, 2], [400, 30, 70])
    split = hold_out(np.zeros(500, dtype=int), classes, 0.2, seed=0)
    assert set(classes[split.test]) == set(classes[~split.test]) == {0, 1, 2}


def test_undersampling_keeps_all_of_the_rare_classes():
    classes = np.repeat([0, 1, 2], [1000, 30, 20])
    assert np.bincount(classes[undersample(classes, 0)]).tolist() == [150, 30, 20]


def test_scores():
    found = scores(np.array([0, 0, 0, 1]), np.array([0, 0, 1, 1]), ["a", "b", "c"])
    assert found["accuracy"] == 0.75
    assert found["f1"] == {"a": 0.8, "b": pytest.approx(2 / 3), "c": None}
    assert (found["precision"]["b"], found["recall"]["b"]) == (0.5, 1)


def test_training_again_gives_the_same_model(study):
    before = (study / "build/model.json").read_bytes()
    crankwise("train", study)
    assert (study / "build/model.json").read_bytes() == before


def test_the_test_runs_have_no_say_in_the_model(study):
    (study / "held").mkdir()
    for path in sorted(study.glob("runs/*"))[:3]:
        path.rename(study / "held" / path.name)
    edit(study / "crankwise.toml", "[data]", '[data]\ntest_files = ["held/*"]')
    crankwise("train", study)
    before = Program.load(study / "build/model.json").identifier
    for path in study.glob("held/*"):
        channels = dict(np.load(path))
        np.savez(path, **channels | {"vibration": channels["vibration"][::-1] * 9})
    crankwise("train", study)
    assert Program.load(study / "build/model.json").identifier == before


def test_no_run_is_on_both_sides(built_study):
    summary = json.loads((built_study / "build/summary.json").read_text())
    table = pl.read_csv(built_study / "build/labels.csv")
    mixed = table.group_by("file").agg(pl.col("split").n_unique())["split"].max() > 1
    assert mixed == (summary["test"]["held_out"] != "unseen runs") == any("Too few runs" in n for n in summary["notes"])


def test_misfires_are_a_last_class_where_there_are_enough(tmp_path):
    crankwise("simulate", "hcci", tmp_path, "--runs", 12, "--cycles", 14, "--misfires", 0.25)
    edit(tmp_path / "crankwise.toml", 'kind = "mlp"', 'kind = "random_forest"')
    built = document("build", tmp_path)
    assert built["classes"] == ["normal", "late", "very_late", "misfire"]
    assert built["test"]["support"]["misfire"] > 0
    assert built["model"]["agreement_with_float"] == 1
    assert built["verify"]["mismatches"] == 0


def test_real_engine_noise_builds(tmp_path):
    shutil.copy(ROOT / "examples/ford/crankwise.toml", tmp_path)
    (tmp_path / "data").symlink_to(shared("data/ford-a"))
    built = document("build", tmp_path)
    assert (built["classes"], built["test"]["cycles"]) == (["-1", "1"], 1320)
    assert (built["verify"]["cycles"], built["verify"]["mismatches"]) == (4921, 0)
    assert built["test"]["accuracy"] > 0.7
    assert built["model"]["agreement_with_float"] >= 0.995
    assert built["timing"]["share_of_cycle"] is None

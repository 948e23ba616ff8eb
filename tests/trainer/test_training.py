import numpy as np
import polars as pl
import pytest

from crankwise.codegen import Program
from crankwise.codegen.errors import InputError
from crankwise.trainer.learning.fitting import groups_to_tell_apart
from crankwise.trainer.learning.scores import scores
from crankwise.trainer.learning.split import hold_out
from crankwise.trainer.learning.task import CLASS
from crankwise.trainer.study import Study
from crankwise.trainer.targets.classes import undersample
from crankwise.trainer.training import train_on
from support import SHORT_REPORT, campaign_of, crankwise, document, edit, example, examples_of


def test_whole_runs_are_held_out_with_every_class():
    runs = np.repeat(np.arange(30), 20)
    classes = np.select([runs < 4, runs < 9], [2, 1], 0)
    split = hold_out(runs, classes, 0.2, seed=1)
    assert not split.in_blocks and not set(runs[split.test]) & set(runs[~split.test])
    assert set(classes[split.test]) == set(classes[~split.test]) == {0, 1, 2}
    assert split.test.mean() == pytest.approx(0.2, abs=0.04)


@pytest.mark.parametrize("seed", range(3))
def test_without_classes_every_stretch_of_the_quantity_is_held_out(seed):
    # Loads in the order that the split's own seed draws, as the simulator's are.
    loads = np.random.default_rng(seed).permutation(25)
    cycles = examples_of(
        np.zeros(250, dtype=int), np.repeat(range(25), 10), imep_bar=loads.repeat(10)
    )
    split = hold_out(cycles.runs, cycles.classes, 0.2, seed, groups_to_tell_apart(cycles))
    held_fifths = cycles.quantities["imep_bar"][split.test] // 5
    assert len(set(held_fifths)) >= 4 and split.test.mean() == 0.2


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


def class_scores(truth, verdicts, classes, runs=None):
    return scores(examples_of(truth, runs), {CLASS: np.array(verdicts)}, classes, costs=[])


def test_scores():
    scored = class_scores([0, 0, 0, 1], [0, 0, 1, 1], ["a", "b", "c"])
    assert scored["accuracy"] == 0.75
    assert scored["f1"] == {"a": 0.8, "b": pytest.approx(2 / 3), "c": None}
    assert (scored["precision"]["b"], scored["recall"]["b"]) == (0.5, 1)


def test_no_decision_is_a_miss_and_costs_the_most():
    truth = examples_of([0, 0, 1, 1], ca50=[5, 5, 15, np.nan])
    answers = {CLASS: np.array([0, 1, -1, 1]), "ca50": np.array([6, 4, np.nan, 20])}
    scored = scores(truth, answers, ["a", "b"], costs=[[0, 1], [5, 0]])
    assert scored["accuracy"] == 0.5
    assert scored["no_decision"] == 0.25
    assert scored["total_cost"] == 6
    assert scored["rms"] == {"ca50": 1} and scored["ca50_rms_deg"] == 1


def test_intervals_come_from_whole_runs():
    """One bad run in ten is far weaker evidence than one bad cycle in ten."""
    rows = np.arange(1000)
    clustered, spread = (
        class_scores(0 * rows, (rows < 100) * 1, ["a", "b"], runs)["intervals"]["accuracy"]
        for runs in (rows // 100, rows % 10)
    )
    assert clustered == [0.7, 1.0]
    # No narrower than 1000 independent cycles allow.
    assert spread == pytest.approx([0.88, 0.918], abs=1e-3)


def test_a_class_in_one_run_gives_no_interval_of_f1():
    """Resamples that lack the run would score the easy class alone."""
    rows = np.arange(1000)
    clustered, spread = (
        class_scores((rows < 100) * 1, (rows < 50) * 1, ["a", "b", "absent"], runs)["intervals"]
        for runs in (rows // 100, rows % 10)
    )
    assert clustered["macro_f1"] is None and clustered["f1"]["b"] is None and clustered["f1"]["a"]
    assert spread["macro_f1"] and spread["f1"]["b"] == pytest.approx([2 / 3, 2 / 3])


def test_training_again_gives_the_same_model(study):
    before = (study / "build/model.json").read_bytes()
    crankwise("train", study)
    assert (study / "build/model.json").read_bytes() == before


@pytest.mark.parametrize(
    ("features", "kind"),
    [
        ('"phasing"', "mlp"),
        (
            '["spectral", "bands"]\nbands = 8\nselect = "mrmr"\n'
            '[tuning]\nmethod = "tpe"\ntrials = 3\nfolds = 2',
            "logistic",
        ),
    ],
    ids=["phasing", "selected and tuned"],
)
def test_the_test_runs_have_no_say_in_the_model(study, features, kind):
    edit(study / "crankwise.toml", '"spectral"', features)
    edit(study / "crankwise.toml", '"mlp"', f'"{kind}"')
    for path in sorted(study.glob("runs/*"))[1::2]:
        path.unlink()  # a leak shows as well in half of the runs
    (study / "held").mkdir()
    for path in sorted(study.glob("runs/*"))[:3]:
        path.rename(study / "held" / path.name)
    edit(study / "crankwise.toml", "[data]", '[data]\ntest_files = ["held/*"]')
    crankwise("train", study, "--jobs", 2)
    before = Program.load(study / "build/model.json").identifier
    for path in study.glob("held/*"):
        channels = dict(np.load(path))
        np.savez(
            path,
            **channels
            | {
                "vibration": channels["vibration"][::-1] * 9,
                "pressure": np.roll(channels["pressure"], 20),
            },
        )
    crankwise("train", study, "--jobs", 1)
    assert Program.load(study / "build/model.json").identifier == before


def test_shuffled_labels_give_chance(tmp_path):
    """Many features, selection and tuning give any leak room to show."""
    rng = np.random.default_rng(0)
    for run in range(30):
        rows = rng.normal(size=(40, 128)) * rng.uniform(1, 2) + np.sin(
            np.arange(128) * rng.uniform(0, 3)
        )
        np.savetxt(
            tmp_path / f"{run}.txt",
            np.column_stack([rng.permutation(np.arange(40) % 2), rows]),
            "%.4f",
        )
    (tmp_path / "crankwise.toml").write_text(
        '[data]\nfiles = "*.txt"\nlayout = "rows"\n[labels]\nfrom = "column"\ncolumn = 1\n'
        '[features]\nset = ["wavelet", "statistics"]\nselect = "anova"\nkeep = 20\n'
        '[model]\nkind = "knn"\n'
        '[training]\ntest_share = 0.5\n[tuning]\nmethod = "random"\ntrials = 5\n'
    )
    found = document("train", tmp_path, "--jobs", 1)
    assert found["test"]["accuracy"] == pytest.approx(0.5, abs=0.06)
    assert found["tuning"]["scores"]["accuracy"] == pytest.approx(0.5, abs=0.06)


def test_no_run_is_on_both_sides(quick_study):
    """With one limit, every class lies in enough runs for whole ones to be held out."""
    edit(quick_study / "crankwise.toml", ', "very_late"]', "]")
    edit(quick_study / "crankwise.toml", "[12, 20]", "[6]")
    edit(quick_study / "crankwise.toml", 'kind = "mlp"', 'kind = "ridge"')
    test = document("train", quick_study, "--jobs", 1)["test"]
    table = pl.read_csv(quick_study / "build/labels.csv")
    training_files = set(table.filter(split="train")["file"])
    test_files = set(table.filter(split="test")["file"])
    assert test["held_out"] == "unseen runs"
    assert len(test_files) >= 4 and test_files == set(test["files"])
    assert not training_files & test_files


def test_misfires_are_a_last_class_where_there_are_enough(tmp_path):
    crankwise("simulate", "hcci", tmp_path, "--runs", 12, "--cycles", 14, "--misfires", 0.25)
    edit(tmp_path / "crankwise.toml", 'kind = "mlp"', 'kind = "random_forest"')
    edit(tmp_path / "crankwise.toml", '"phasing"', '"spectral"')
    edit(tmp_path / "crankwise.toml", "[target]", f"{SHORT_REPORT}\n[target]")
    built = document("build", tmp_path)
    assert built["classes"] == ["normal", "late", "very_late", "misfire"]
    assert built["test"]["support"]["misfire"] > 0
    assert built["model"]["agreement_with_float"] == 1
    assert built["verify"]["mismatches"] == 0


def test_a_trained_classifier_is_refused_only_where_it_is_unlike_its_float_model(
    quick_study, monkeypatch
):
    campaign = campaign_of(quick_study)
    opened = Study.open(campaign.plans, campaign.sources)
    task = opened.task().with_model(kind="ridge")
    monkeypatch.setattr(
        "crankwise.codegen.lowering.agreement.Judge.agreement", lambda *_, **__: (0.993, 0.987)
    )
    assert train_on(opened, task).scores(opened.data.test)["accuracy"] > 0.6
    monkeypatch.setattr(
        "crankwise.codegen.lowering.agreement.Judge.agreement", lambda *_, **__: (0.993, 0.97)
    )
    with pytest.raises(InputError, match=r"RidgeClassifier agrees with itself on only 97\.0%"):
        train_on(opened, task)


def test_real_engine_noise_builds(tmp_path):
    config = example("ford", "ford-a", tmp_path) / "crankwise.toml"
    config.write_text(config.read_text().partition("[features]")[0] + SHORT_REPORT)
    built = document("build", tmp_path)
    assert (built["classes"], built["test"]["cycles"]) == (["-1", "1"], 1320)
    assert (built["verify"]["cycles"], built["verify"]["mismatches"]) == (4921, 0)
    assert built["test"]["accuracy"] > 0.7
    assert built["model"]["agreement_with_float"] >= 0.995
    assert built["timing"]["share_of_cycle"] is None

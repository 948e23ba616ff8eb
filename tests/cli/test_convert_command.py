import numpy as np
import pandas as pd
import pytest

from crankwise.codegen import convert
from support import crankwise, document, edit
from zoo import TREES, bundled, fitted

X, Y, FRESH = bundled("wine")
FRAME = pd.DataFrame(X, columns=[f"v{n}" for n in range(13)])


def saved(folder, file):
    model = fitted(TREES["LightGBM" if file.endswith("txt") else "XGBoost"], FRAME, Y)
    (model.booster_ if file.endswith("txt") else model).save_model(folder / file)
    return model, folder / file


@pytest.mark.parametrize("file", ["m.json", "m.ubj", "m.txt"])
def test_a_model_file_becomes_verified_firmware(file, tmp_path):
    model, path = saved(tmp_path, file)
    FRAME.assign(label=Y).iloc[:, ::-1].to_csv(
        tmp_path / "x.csv", index=False, sep=";", decimal=","
    )
    done = document(
        "convert", path, "--data", tmp_path / "x.csv", "--name", "wine", "--out", tmp_path / "c"
    )
    assert (
        done["verify"]["mismatches"],
        done["model"]["agreement_with_float"],
        done["classes"],
    ) == (0, 1, [0, 1, 2])
    assert done["notes"] == []
    assert "v12" in (tmp_path / "c/wine.h").read_text()
    assert (
        convert(path, X).predict(FRESH) == model.predict(pd.DataFrame(FRESH, columns=FRAME.columns))
    ).mean() > 0.999


def test_agreement_on_inputs_of_one_class_is_called_weak(tmp_path):
    _, path = saved(tmp_path, "m.txt")
    np.save(tmp_path / "x.npy", X[Y == 2])
    done = document("convert", path, "--data", tmp_path / "x.npy", "--out", tmp_path / "c")
    assert done["notes"][0].startswith("The model calls every typical input 2,")


@pytest.mark.parametrize("file", ["m.json", "m.txt"])
def test_bad_files_are_named(file, tmp_path):
    _, path = saved(tmp_path, file)
    np.save(tmp_path / "x.npy", X[:, :4])
    arguments = ["convert", path, "--data", tmp_path / "x.npy", "--out", tmp_path / "c"]
    assert (
        "x.npy: it has 4 columns, and the model takes 13" in crankwise(*arguments, status=2).stderr
    )
    path.write_bytes(path.read_bytes()[:3000])
    assert f"{file} cannot be read" in crankwise(*arguments, status=2).stderr
    pickled = path.rename(path.with_suffix(".joblib"))
    assert "load it in Python" in crankwise("convert", pickled, *arguments[2:], status=2).stderr
    assert not (tmp_path / "c").exists()


def test_the_emlearn_back_end_builds_and_reports_its_vote(quick_study):
    edit(
        quick_study / "crankwise.toml",
        'kind = "mlp"',
        'kind = "random_forest"\nbackend = "emlearn"',
    )
    assert "hard vote" in crankwise("build", quick_study).stdout
    assert "hcci_emlearn_trees_tree_0" in (quick_study / "build/firmware/hcci.c").read_text()

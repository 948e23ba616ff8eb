"""A trained model's integer estimates equal its floating-point ones, wherever their zero lies."""

import numpy as np
import polars as pl
import pytest

from crankwise.codegen.lowering.builder import Builder
from crankwise.project import Project
from crankwise.sim.engines.hcci import Hcci
from crankwise.sim.engines.recipe import write_recipe
from support import edit, without_checks


def study_of(folder, kind, quantity):
    config = write_recipe(Hcci(runs=12, cycles=10), folder)
    edit(config, 'classes = ["normal", "late", "very_late"]\nca50_limits_deg = [12, 20]\n', "")
    edit(config, 'kind = "mlp"', f'kind = "{kind}"\nestimate = ["{quantity}"]')
    return Project.open(without_checks(folder))


@pytest.mark.parametrize("quantity", ["imep_bar", "imep_gross_bar", "peak_bar"])
@pytest.mark.parametrize("kind", ["tree", "extra_trees"])
def test_trees_give_back_their_training_labels(tmp_path, kind, quantity):
    project = study_of(tmp_path, kind, quantity)
    failures = project.train(jobs=1).summary["failures"]
    project.generate()
    project.predict(sorted(tmp_path.glob("runs/*")))

    labels = pl.read_csv(tmp_path / "build/labels.csv")
    estimates = pl.read_csv(tmp_path / "build/predictions.csv")[quantity]
    errors = (estimates - labels[quantity]).filter(labels["split"] == "train")
    assert np.quantile(errors.abs(), 0.9) < 0.1 * np.ptp(labels[quantity].to_numpy())
    assert not any("strays" in failure for failure in failures)


def test_an_estimate_that_strays_from_floating_point_fails_the_build(tmp_path, monkeypatch):
    monkeypatch.setattr(Builder, "coarsened_for", lambda self, x, centre, stem: x)
    failures = study_of(tmp_path, "tree", "imep_bar").train(jobs=1).summary["failures"]
    assert "the integer estimate of imep_bar strays" in failures[0]

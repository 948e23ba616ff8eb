import numpy as np
import pytest

from crankwise.codegen import graph
from crankwise.trainer.config import Config
from crankwise.trainer.models import KINDS, fit_model, lower_fitted
from zoo import bundled


@pytest.mark.parametrize(("present", "balance"), [([0, 2], "undersample"), ([0, 1, 3], "weights")])
@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_learns_and_keeps_the_class_indices(kind, present, balance):
    X, y, _ = bundled("wine")
    features, classes = np.round(X * 1000).astype(np.int64), np.array(present)[y % len(present)]
    sections = {"data": {"files": "none", "layout": "rows"}, "model": {"kind": kind}, "training": {"balance": balance}}
    config = Config.model_validate(sections)
    lowered = lower_fitted(config, fit_model(config, features[:90], classes[:90]), features[:90], np.array(present))
    verdicts = graph.trace(lowered.stages, {graph.FEATURES: features[90:]})[lowered.outputs[0].stage][:, 0]
    assert (verdicts == classes[90:]).mean() > 0.75

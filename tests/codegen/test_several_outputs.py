"""A regressor with several outputs is one trunk, with a scale and a tolerance for each output."""

import numpy as np
import pytest
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from crankwise.codegen.ir import graph
from crankwise.codegen.lowering.model import input_tensor, lower_model
from crankwise.codegen.lowering.options import Options
from zoo import REGRESSORS, fitted

FEATURES = np.random.default_rng(0).integers(-3000, 3000, (300, 5))
TARGETS = FEATURES[:, :3] * [1e-7, 1.37, 1e3] + FEATURES[:, 2:] * [1e-7, -0.53, 10.0]
MODELS = {
    "ridge": Ridge(),
    "network": TransformedTargetRegressor(REGRESSORS["MLP, tanh"], transformer=StandardScaler()),
    "forest": RandomForestRegressor(3, max_leaf_nodes=20),
    "a booster for each": MultiOutputRegressor(REGRESSORS["gradient boosting"]),
}


@pytest.mark.parametrize("kind", MODELS)
def test_each_output_follows_its_column_at_its_own_scale(kind):
    model = fitted(make_pipeline(StandardScaler(), MODELS[kind]), FEATURES, TARGETS)
    lowered = lower_model(model, input_tensor(FEATURES))
    values = graph.trace(lowered.stages, {graph.FEATURES: FEATURES})

    assert [output.field for output in lowered.outputs] == ["value_0", "value_1", "value_2"]
    for output, expected in zip(lowered.outputs, model.predict(FEATURES).T, strict=True):
        assert output.stage == lowered.stages[-1].name
        steps = values[output.stage][:, output.index]
        estimates = steps * output.meaning.scale + output.meaning.offset
        assert estimates == pytest.approx(expected, abs=1e-3 * np.ptp(expected))


def test_one_tight_tolerance_is_enough_to_widen_the_words():
    model = fitted(Ridge(), FEATURES, TARGETS)
    loose = lower_model(model, input_tensor(FEATURES), Options(tolerance=(1e-6, 5.0, None)))
    tight = lower_model(model, input_tensor(FEATURES), Options(tolerance=(1e-6, 0.005, None)))
    assert (loose.bits, tight.bits) == (16, 32)

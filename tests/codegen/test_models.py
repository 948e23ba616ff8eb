"""Every family of model agrees with floating point on real data, and its C with the reference."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from crankwise.codegen import convert
from crankwise.codegen.ir.graph import FEATURES
from crankwise.sim import verify
from zoo import CLASSIFIERS, REGRESSORS, TREES, bundled, fitted


@pytest.mark.parametrize("data", ["breast_cancer", "iris", "wine", "digits"])
@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_classifiers_agree_on_fresh_rows(kind, data):
    X, y, fresh = bundled(data)
    X, y = X[:800], y[:800]
    model = fitted(CLASSIFIERS[kind], X, y)
    assert (convert(model, X).predict(fresh) == model.predict(fresh)).mean() >= (
        0.999 if kind in TREES else 0.995
    )


@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_classifiers_give_the_same_bits_in_c(kind):
    X, y, fresh = bundled("wine" if len(kind) % 2 else "breast_cancer")
    outcome = verify(convert(fitted(CLASSIFIERS[kind], X, y), X), fresh[:200])
    assert outcome.passed, outcome.fault or str(outcome.first)
    assert outcome.emulated > 200


@pytest.mark.parametrize(
    "kind", ["logistic", "SVC, rbf", "kNN, k = 100, by distance", "MLP, tanh", "QDA"]
)
def test_wide_words_give_the_same_bits_in_c(kind):
    """One wild row leaves 16 bits too coarse for the others."""
    X, y, fresh = bundled("wine")
    model = fitted(CLASSIFIERS[kind], X, y)
    program = convert(model, np.vstack([X, X[:1] + 300 * X.std(axis=0)]))
    assert (program.predict(fresh) == model.predict(fresh)).mean() >= 0.995
    assert program.origin["word_bits"] == 32
    assert verify(program, fresh[:60]).passed


@pytest.mark.parametrize("kind", REGRESSORS)
def test_regressors_follow_their_values(kind):
    X, y, fresh = bundled("diabetes")
    model = fitted(make_pipeline(StandardScaler(), REGRESSORS[kind]), X, y)
    program = convert(model, X)
    assert np.percentile(
        np.abs(program.predict(fresh) - model.predict(fresh)), 99.5
    ) < 1e-3 * np.ptp(y)
    if kind in ("MLP", "XGBoost"):
        assert verify(program, fresh[:60]).passed


@pytest.mark.parametrize("data", ["breast_cancer", "wine"])
@pytest.mark.parametrize(
    "kind",
    [k for k, model in CLASSIFIERS.items() if hasattr(model, "predict_proba") and k != "AdaBoost"],
)
def test_confidence_is_the_probability_of_the_verdict(kind, data):
    X, y, fresh = bundled(data)
    model = fitted(CLASSIFIERS[kind], X, y)
    program = convert(model, X)
    confidence = program.run({FEATURES: program.quantize(fresh)})["confidence"] / 10000
    assert np.percentile(np.abs(confidence - model.predict_proba(fresh).max(axis=1)), 99) < 0.01


@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_inputs_well_outside_the_typical_range_still_agree(kind):
    X, y, _ = bundled("wine")
    model, centre = fitted(CLASSIFIERS[kind], X, y), (X.min(axis=0) + X.max(axis=0)) / 2
    far = centre + 2.5 * (np.repeat(X, 8, axis=0) - centre) * np.random.default_rng(0).uniform(
        0.7, 1, (8 * len(X), 13)
    )
    assert (convert(model, X).predict(far) == model.predict(far)).mean() >= 0.99


@settings(max_examples=60)
@given(
    st.sampled_from(list(CLASSIFIERS)), st.integers(1, 9), st.integers(2, 5), st.integers(0, 999)
)
def test_random_models_on_features_of_any_size(kind, width, classes, seed):
    rng = np.random.default_rng(seed)
    y = np.arange(1200) % classes
    X = rng.normal(size=(1200, width)) + 2 * rng.normal(size=(classes, width))[y]
    X = (X + rng.choice([0, 30], width)) * 10.0 ** rng.uniform(-3, 6, width)
    model = fitted(CLASSIFIERS[kind], X[:150], y[:150])
    assert (convert(model, X[:150]).predict(X[150:]) == model.predict(X[150:])).mean() >= 0.995

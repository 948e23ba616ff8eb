"""A conversion answers to the model's own library, on X as it is given."""

import lightgbm
import numpy as np
import pytest
import xgboost
from scipy import sparse
from scipy.special import expit
from sklearn.compose import ColumnTransformer
from sklearn.decomposition import PCA
from sklearn.linear_model import SGDClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from crankwise.codegen import convert
from crankwise.codegen.ir.graph import FEATURES
from crankwise.codegen.neural.operators import OPERATORS
from crankwise.sim import verify
from zoo import TREES, bundled, fitted

X, Y, FRESH = bundled("wine")


def confidence(program, rows):
    return program.run({FEATURES: program.quantize(rows)})["confidence"] / 10000


@pytest.fixture
def sketch():
    return pytest.importorskip("onnx_graphs", exc_type=ImportError).Sketch()


def test_a_misread_operator_is_caught_by_onnxs_own_evaluator(sketch, monkeypatch):
    model = sketch.model((3,), sketch.add("Mul", sketch.add("Relu", "x"), [1.0, -1.0, 2.0]))
    monkeypatch.setitem(OPERATORS, "Relu", OPERATORS["Tanh"])
    with pytest.raises(ValueError, match="agrees with itself on only"):
        convert(model, np.random.default_rng(0).normal(size=(200, 3)))


def test_large_biases_before_a_softmax_are_kept(sketch):
    rows = 1e5 + np.random.default_rng(0).integers(-512, 512, (300, 2)) / 64
    weights = np.array([[0.25, -0.25, 0], [0, 0, 0.25]])
    bias = np.array([-25e3 + 1 / 512, 25e3, -25e3 + 1 / 256])
    model = sketch.model((2,), sketch.add("Softmax", sketch.add("Gemm", "x", weights, bias)))
    assert (convert(model, rows).predict(rows) == (rows @ weights + bias).argmax(axis=1)).all()


def test_batch_normalisation_of_opset_13_is_judged_by_its_stored_statistics(sketch):
    moments = [1.0, 2.0], [0.0, 1.0], [3.0, -3.0], [1.0, 1.0]
    model = sketch.model((2,), sketch.add("BatchNormalization", "x", *moments), opset=13)
    rows = np.random.default_rng(0).normal(size=(200, 2)) * 9
    assert convert(model, rows).origin["agreement"] == 1


def test_a_sigmoid_on_each_output_is_its_confidence(sketch):
    rows = np.random.default_rng(0).normal(size=(200, 3)) * 3
    program = convert(sketch.model((3,), sketch.add("Sigmoid", "x")), rows)
    assert confidence(program, rows) == pytest.approx(expit(rows.max(axis=1)), abs=0.002)


@pytest.mark.parametrize(
    "model",
    [
        lightgbm.LGBMClassifier(objective="multiclassova", n_estimators=9, verbose=-1, n_jobs=1),
        lightgbm.LGBMClassifier(objective="multiclassova", sigmoid=0.4, verbose=-1, n_jobs=1),
        make_pipeline(StandardScaler(), SGDClassifier("log_loss", alpha=0.1)),
        make_pipeline(StandardScaler(), SGDClassifier("log_loss")),
    ],
    ids=["LightGBM", "LightGBM, sloped", "SGD, gentle", "SGD, steep"],
)
def test_one_against_the_rest_gives_the_models_probability(model):
    model = fitted(model, X, Y)
    program = convert(model, X)
    errors = np.abs(confidence(program, FRESH) - model.predict_proba(FRESH).max(axis=1))
    assert np.percentile(errors, 99.5) < 0.01
    assert (program.predict(FRESH) == model.predict(FRESH)).mean() >= 0.999


def test_the_probabilities_of_one_against_the_rest_are_the_same_in_c():
    model = fitted(make_pipeline(StandardScaler(), SGDClassifier("log_loss")), X, Y)
    assert verify(convert(model, X), FRESH[:20]).passed


def test_absent_entries_are_missing_to_xgboost_and_zero_to_the_others():
    rows = sparse.csr_matrix(np.where(np.median(X, axis=0) < X, X, 0))
    boosted = fitted(TREES["XGBoost"], rows, Y)
    for model in (boosted, boosted.get_booster(), make_pipeline("passthrough", boosted)):
        with pytest.raises(ValueError, match=r"absent entries as missing.*toarray"):
            convert(model, rows)
    for kind in ("LightGBM", "random forest"):
        model = fitted(TREES[kind], rows, Y)
        assert (convert(model, rows).predict(rows) == model.predict(rows)).all()


def test_the_library_sees_x_in_its_own_precision():
    """In float32, this scaler cannot tell apart what it can in float64."""
    rows = np.repeat(np.arange(40, dtype=np.float32)[:, None] / 64, 3, axis=0)
    scaler = MinMaxScaler((2**20, 2**20 + 1))
    model = make_pipeline(scaler, KNeighborsClassifier(1)).fit(
        rows.astype(float), rows[:, 0] * 64 % 2
    )
    program = convert(model, rows, min_agreement=0)
    assert (
        program.origin["agreement"] == (program.predict(rows) == model.predict(rows)).mean() < 0.9
    )


def test_a_booster_that_stopped_early_answers_as_its_own_predict_does(tmp_path):
    labels = np.where(np.arange(len(Y)) % 3, Y, Y[::-1]) == 0
    stopped = xgboost.XGBClassifier(early_stopping_rounds=25, n_jobs=1)
    stopped.fit(X[:80], labels[:80], eval_set=[(X[80:], labels[80:])], verbose=False)
    booster = stopped.get_booster()
    stopped.save_model(tmp_path / "estimator.json")
    booster.save_model(tmp_path / "booster.json")

    by_every_tree = booster.predict(xgboost.DMatrix(FRESH)) > 0.5
    by_best_round = stopped.predict(FRESH)
    assert (by_every_tree != by_best_round).mean() > 0.02
    for model, expected in [
        (booster, by_every_tree),
        (tmp_path / "booster.json", by_every_tree),
        (tmp_path / "estimator.json", by_best_round),
    ]:
        assert (convert(model, X).predict(FRESH) == expected).mean() >= 0.999


SPEEDS = np.random.default_rng(0).uniform(1000, 5000, (200, 2))
AT_IDLE = np.random.default_rng(1).uniform(1495, 1505, (50, 2))
BESIDE_A_PCA = ColumnTransformer([("mixed", PCA(1), [1]), ("speed", "passthrough", [0])])


@pytest.mark.parametrize(
    "model",
    [
        TREES["tree"],
        TREES["XGBoost"],
        TREES["LightGBM"],
        make_pipeline(StandardScaler(), TREES["gradient boosting"]),
        make_pipeline(MinMaxScaler(clip=True), TREES["tree"]),
        make_pipeline(BESIDE_A_PCA, TREES["tree"]),
        KNeighborsClassifier(),
        SVC(),
        GaussianNB(),
    ],
    ids=str,
)
def test_scales_cover_the_models_thresholds_and_points_however_narrow_x_is(model):
    model = fitted(model, SPEEDS, SPEEDS[:, 0] > 3000)
    assert (convert(model, AT_IDLE).predict(SPEEDS) == model.predict(SPEEDS)).mean() >= 0.995


def test_a_threshold_that_a_transformer_could_never_reach_is_refused():
    model = fitted(make_pipeline(PCA(2), DecisionTreeClassifier()), SPEEDS, SPEEDS[:, 0] > 3000)
    with pytest.raises(ValueError, match="span what it was fitted on"):
        convert(model, AT_IDLE)

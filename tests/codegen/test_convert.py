"""The faults that users of converters report, each with its right value."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn import ensemble, preprocessing
from sklearn.compose import ColumnTransformer
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest, VarianceThreshold
from sklearn.gaussian_process import GaussianProcessClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from crankwise.codegen import Program, convert
from crankwise.codegen.emit.firmware import estimated_flash_bytes
from crankwise.codegen.ir.graph import FEATURES
from crankwise.sim import timing, verify
from support import STRICT, run, tool
from zoo import CLASSIFIERS, TREES, bundled, fitted

X, Y, FRESH = bundled("wine")


def agreement(model, rows=X, fresh=FRESH, **options):
    return (convert(model, rows, **options).predict(fresh) == model.predict(fresh)).mean()


@pytest.mark.parametrize(
    "labels", [[10, 20, 30], ["b", "a", "c"], [True, False, True], [-1.0, 1.0, 1.0]]
)
@pytest.mark.parametrize(
    "kind", ["random forest", "logistic", "SVC, rbf", "kNN, k = 5", "LightGBM"]
)
def test_labels_come_back_as_they_went_in(kind, labels, tmp_path):
    model = fitted(CLASSIFIERS[kind], X, np.array(labels)[Y])
    (tmp_path / "model.json").write_text(convert(model, X).to_json())
    found = Program.load(tmp_path / "model.json").predict(X)
    assert found.tolist() == model.predict(X).tolist()
    assert found.dtype.kind == np.array(labels).dtype.kind


@pytest.mark.parametrize("step", [1.0, 0.25, 0.1])
@pytest.mark.parametrize("kind", [kind for kind in TREES if kind != "extra trees"])
def test_inputs_at_and_beside_a_threshold_take_the_estimators_branch(kind, step):
    """Training sees every other step, so thresholds lie on its values or on the steps between."""
    seen = np.repeat(np.arange(-20, 21, 2), 30)
    model = fitted(CLASSIFIERS[kind], (seen * step)[:, None], seen // 2 % 2)
    everything = (np.arange(-22, 23) * step)[:, None]
    assert agreement(model, everything if step == 0.1 else (seen * step)[:, None], everything) == 1


@pytest.mark.parametrize("backend", ["crankwise", "emlearn"])
def test_the_c_splits_exactly_at_the_threshold(backend):
    program = convert(DecisionTreeClassifier().fit([[2], [4]], [0, 1]), [[2], [4]], backend=backend)
    at = program.model[0].thresholds[0]
    rows = (np.array([[at - 1], [at], [at + 1]]) * program.features[0].scale) + program.features[
        0
    ].offset
    assert program.predict([[3]]) == 0 and program.predict(rows).tolist() == [0, 0, 1]
    assert verify(program, rows).passed


def test_tied_votes_go_to_the_first_class_as_in_the_estimator():
    for model in (ensemble.RandomForestClassifier(2), KNeighborsClassifier(2)):
        model = fitted(model, X, Y)
        tied = FRESH[model.predict_proba(FRESH).max(axis=1) == 0.5]
        assert len(tied) > 100 and agreement(model, fresh=tied) >= 0.995


def test_a_three_way_tie_of_duels_goes_as_in_the_estimator():
    rng = np.random.default_rng(0)
    rows, fresh = rng.normal(size=(60, 2)), rng.normal(size=(20000, 2))
    model = SVC(gamma=3, decision_function_shape="ovo").fit(rows, np.arange(60) % 3)
    signs = model.decision_function(fresh) > 0
    tied = fresh[(signs[:, 0] == signs[:, 2]) & (signs[:, 0] != signs[:, 1])]
    assert len(tied) > 50 and agreement(model, rows, tied) >= 0.98


@pytest.mark.parametrize("labels", [[0, 1, 1], [1, 0, 0]])
def test_of_two_equally_near_rows_the_earlier_wins(labels):
    rows = [[0.0], [2.0], [2.0]]
    program = convert(KNeighborsClassifier(1).fit(rows, labels), rows)
    assert program.predict([[1.0]]) == labels[0]
    assert verify(program, [[1.0], [0.0], [2.0]]).passed


def test_ties_on_a_grid_are_no_reason_to_refuse():
    rng = np.random.default_rng(0)
    rows = rng.integers(0, 4, (300, 2))
    assert (
        convert(KNeighborsClassifier(3).fit(rows, rng.integers(0, 2, 300)), rows).origin[
            "agreement"
        ]
        > 0.3
    )


@pytest.mark.parametrize(
    "steps",
    [
        [preprocessing.MinMaxScaler()],
        [preprocessing.MinMaxScaler(clip=True)],
        [SimpleImputer(), preprocessing.RobustScaler()],
        [preprocessing.MaxAbsScaler(), "passthrough"],
        [preprocessing.StandardScaler(with_mean=False), PCA(4)],
        [PCA(5, whiten=True)],
        [VarianceThreshold(0.2), SelectKBest(k=4), preprocessing.StandardScaler()],
        [
            ColumnTransformer(
                [("a", PCA(2), [12, 4, 3]), ("b", "passthrough", [6, 0]), ("c", "drop", [1])]
            )
        ],
    ],
    ids=str,
)
@pytest.mark.parametrize(
    "last", [LogisticRegression(), ensemble.RandomForestClassifier(9), SVC()], ids=str
)
def test_transformers_are_folded_in(steps, last):
    assert agreement(fitted(make_pipeline(*steps, last), X, Y)) >= 0.995


def test_a_search_converts_as_its_best_estimator():
    assert (
        agreement(GridSearchCV(CLASSIFIERS["SVC, rbf"], {"svc__C": [0.01, 5]}, cv=2).fit(X, Y))
        >= 0.995
    )


@pytest.mark.parametrize("kind", ["logistic", "XGBoost", "LightGBM", "by name"])
def test_columns_are_matched_by_name(kind):
    frame = pd.DataFrame(X, columns=[f"the {n}" for n in range(13)])
    by_name = make_pipeline(
        ColumnTransformer([("a", preprocessing.StandardScaler(), ["the 12", "the 6"])]), SVC()
    )
    model = fitted(CLASSIFIERS.get(kind, by_name), frame, Y)
    program = convert(model, frame.iloc[:, ::-1])
    assert (program.predict(frame.iloc[:, ::-1]) == model.predict(frame)).all()
    with pytest.raises(ValueError, match=r"lacks the column 'the.3'"):
        program.predict(frame.drop(columns="the 3"))


def test_indices_fit_however_large_the_model():
    rng = np.random.default_rng(0)
    rows, labels = rng.normal(size=(90000, 3)), rng.integers(0, 12, 90000)
    rows = np.hstack([np.zeros((90000, 140)), rows])
    model = DecisionTreeClassifier(splitter="random", random_state=0).fit(rows, labels)
    assert model.get_n_leaves() > 2**16
    program = convert(model, rows[:400])
    assert (program.predict(rows[:3000]) == labels[:3000]).mean() >= 0.999
    assert verify(program, rows[:100]).passed


def test_a_very_deep_tree_converts():
    rows = np.arange(1200.0)[:, None]
    model = DecisionTreeClassifier().fit(rows, np.arange(1200) % 2)
    assert model.get_depth() > 1000 and agreement(model, rows, rows, trees="inline") == 1


def test_thousands_of_support_vectors():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(3600, 5))
    model = SVC().fit(rows[:3300], rng.integers(0, 2, 3300))
    assert len(model.support_) > 3000 and agreement(model, rows[:3300], rows[3300:]) >= 0.995
    assert verify(convert(model, rows[:300]), rows[:10]).passed


@pytest.mark.parametrize("labels", [Y, Y == 0], ids=["three", "two"])
@pytest.mark.filterwarnings("ignore:.*eval_set")
def test_boosters_keep_early_stopping_and_base_scores(labels):
    noisy = np.where(np.arange(len(labels)) % 4, labels, labels[::-1]).astype(int)
    fit = {"X": X[:80], "y": noisy[:80], "eval_set": [(X[80:], noisy[80:])]}
    stopped = xgboost.XGBClassifier(early_stopping_rounds=25, n_jobs=1).fit(**fit, verbose=False)
    assert stopped.best_iteration + 1 < stopped.get_booster().num_boosted_rounds()
    light = lightgbm.LGBMClassifier(min_child_samples=3, verbose=-1, n_jobs=1)
    for model in (
        stopped,
        light.fit(**fit, callbacks=[lightgbm.early_stopping(25, verbose=False)]),
        xgboost.XGBClassifier(
            n_estimators=2, base_score=0.9, num_parallel_tree=3, subsample=0.5
        ).fit(X, noisy),
        lightgbm.LGBMClassifier(
            boosting_type="rf", subsample=0.5, subsample_freq=1, n_estimators=5, verbose=-1
        ).fit(X, noisy),
    ):
        assert agreement(model) >= 0.999


WHOLE = np.column_stack([Y, X[:, 0]]).astype(int)


@pytest.mark.parametrize(
    ("model", "arguments", "named"),
    [
        (GaussianProcessClassifier(optimizer=None), {}, "GaussianProcessClassifier"),
        (make_pipeline(preprocessing.Normalizer(), SVC()), {}, "Normalizer"),
        (make_pipeline(preprocessing.FunctionTransformer(np.abs), SVC()), {}, "func"),
        (SVC(kernel=lambda a, b: a @ b.T), {}, "kernel"),
        (SVC(break_ties=True), {}, "break_ties"),
        (KNeighborsClassifier(metric="manhattan"), {}, "manhattan"),
        (KNeighborsClassifier(p=3), {}, "minkowski"),
        (KNeighborsClassifier(weights=np.ones_like), {}, "weights"),
        (ensemble.BaggingClassifier(SVC()), {}, "SVC"),
        (
            ensemble.GradientBoostingClassifier(init=LogisticRegression(), n_estimators=2),
            {},
            "init",
        ),
        (
            ensemble.HistGradientBoostingClassifier(categorical_features=[0], max_iter=2),
            {},
            "categorical",
        ),
        (ensemble.HistGradientBoostingRegressor(loss="poisson", max_iter=2), {}, "poisson"),
        (xgboost.XGBClassifier(booster="gblinear"), {}, "gblinear"),
        (xgboost.XGBClassifier(missing=0), {}, "missing"),
        (xgboost.XGBRegressor(objective="count:poisson"), {}, "poisson"),
        (lightgbm.LGBMClassifier(verbose=-1), {"categorical_feature": [0]}, "categorical"),
        (lightgbm.LGBMRegressor(linear_tree=True, verbose=-1), {}, "linear_tree"),
        (make_pipeline(preprocessing.StandardScaler()), {}, "predicts nothing"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_converted_is_refused_by_name(model, arguments, named):
    with pytest.raises(ValueError, match=named):
        convert(fitted(model, WHOLE, Y, **arguments), WHOLE)


def test_other_refusals():
    network = fitted(MLPClassifier((3,), max_iter=2), X, Y)
    for call, named in [
        (lambda: convert(SVC(), X), "not fitted"),
        (lambda: convert(network, X[:, :5]), "13 columns"),
        (lambda: convert(network, X * np.nan), "missing values"),
        (lambda: convert(network, X[:0]), "no rows"),
        (lambda: convert(network, X, "2fast"), "C identifier"),
        (lambda: convert(network, X, backend="emlern"), "Did you mean 'emlearn'"),
        (lambda: convert(network, X, backend="emlearn"), "MLPClassifier"),
        (lambda: convert(LinearRegression().fit(X, X[:, :2]), X), "several outputs"),
        (
            lambda: convert(fitted(MLPClassifier((3,), max_iter=2), X, np.eye(3)[Y]), X),
            "several outputs",
        ),
        (
            lambda: convert(fitted(TREES["tree"], X, Y), np.vstack([X, X[:1] * 1e12])),
            r"only .*99\.5% is required",
        ),
        (lambda: convert(network.set_params(activation="softplus"), X), "softplus"),
    ]:
        with pytest.raises(ValueError, match=named):
            call()


def test_a_flash_budget_tables_the_trees_or_refuses_with_both_sizes():
    model = fitted(ensemble.ExtraTreesClassifier(30), X, Y)
    small = estimated_flash_bytes(convert(model, X, trees="table"))
    assert (
        convert(model, X, flash_bytes=small).model[0].form
        == "table"
        != convert(model, X).model[0].form
    )
    with pytest.raises(ValueError, match=f"about {small} bytes of flash, and the budget is 4000"):
        convert(model, X, flash_bytes=4000)


@pytest.mark.parametrize(
    "kind", ["random forest", "XGBoost", "SVC, rbf", "kNN, k = 100, by distance", "MLP, tanh"]
)
def test_the_flash_estimate_is_never_too_low(kind, tmp_path):
    program = convert(fitted(CLASSIFIERS[kind], X, Y), X)
    for cpu in ("cortex-m0plus", "cortex-m4"):
        cost = timing.measure(
            program, program.save(tmp_path), {FEATURES: program.quantize(X[:1])}, cpu
        )
        assert cost.flash_bytes <= estimated_flash_bytes(program) <= 3 * cost.flash_bytes


def test_emlearn_takes_a_hard_vote_and_says_how_often_that_differs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    errors, model = np.geterr(), fitted(ensemble.RandomForestClassifier(6, max_depth=2), X, Y)
    program = convert(model, FRESH, backend="emlearn")
    votes = np.eye(3)[np.array([tree.predict(FRESH) for tree in model.estimators_], dtype=int)].sum(
        axis=0
    )
    assert (program.predict(FRESH) == votes.argmax(axis=1)).all()
    assert (
        program.origin["agreement"] == (votes.argmax(axis=1) == model.predict(FRESH)).mean() < 0.995
    )
    assert verify(program, FRESH[:200]).passed
    assert np.geterr() == errors and not list(tmp_path.iterdir())


def test_all_families_link_into_one_image_without_any_library(tmp_path):
    forest = fitted(TREES["random forest"], X, Y)
    programs = [
        convert(fitted(model, X, Y), X, f"m{n}") for n, model in enumerate(CLASSIFIERS.values())
    ]
    programs += [
        convert(forest, X, "tabled", trees="table"),
        convert(forest, X, "voted", backend="emlearn"),
    ]
    sources = [program.save(tmp_path) / f"{program.name}.c" for program in programs]
    # No FPU and no libraries, so a call to either leaves a symbol undefined.
    flags = ["-mcpu=cortex-m4", "-mfloat-abi=soft", "-O2", "-nostdlib", "-r"]
    run(tool("arm-none-eabi-gcc"), *STRICT, *flags, *sources, "-o", tmp_path / "all.o")
    assert run("arm-none-eabi-nm", "-u", tmp_path / "all.o") == ""

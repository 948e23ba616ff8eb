"""Estimators in their less usual roles convert rightly, or are refused with the cause."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.compose import ColumnTransformer
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_selection import RFE
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier, XGBRegressor

from crankwise.codegen import convert
from crankwise.codegen.errors import InputError
from zoo import bundled, fitted

X, Y, FRESH = bundled("iris")
LDA = LinearDiscriminantAnalysis
TREE = DecisionTreeClassifier(max_depth=3)
SMALL = {"n_estimators": 2, "n_jobs": 1}

TWO_ROLES = {
    "LDA projects": make_pipeline(LDA(), TREE),
    "LDA projects uncentred": make_pipeline(LDA(solver="eigen", n_components=1), TREE),
    "LDA ends an inner pipeline": make_pipeline(make_pipeline(StandardScaler(), LDA()), TREE),
    "LDA on some columns": make_pipeline(ColumnTransformer([("lda", LDA(), [1, 3])]), TREE),
    "LDA in a search": make_pipeline(GridSearchCV(LDA(), {"n_components": [1]}, cv=2), TREE),
    "RFE selects": make_pipeline(RFE(RidgeClassifier()), TREE),
    "RFE classifies": RFE(TREE),
    "RFE estimates": make_pipeline(StandardScaler(), RFE(Ridge())),
}


@pytest.mark.parametrize("role", TWO_ROLES)
def test_an_estimator_transforms_or_predicts_as_its_place_asks(role):
    model = fitted(TWO_ROLES[role], X, Y)
    errors = abs(convert(model, X).predict(FRESH) - model.predict(FRESH))
    assert (errors < 0.002).mean() >= 0.999


def test_columns_are_matched_by_name_behind_a_step_that_is_switched_off():
    frame = pd.DataFrame(X, columns=list("abcd"))
    model = fitted(make_pipeline("passthrough", TREE), frame, Y)
    assert (convert(model, frame).predict(frame.iloc[:, ::-1]) == model.predict(frame)).all()


def test_a_search_that_kept_no_model_is_refused():
    search = GridSearchCV(TREE, {"max_depth": [1]}, cv=2, refit=False).fit(X, Y)
    with pytest.raises(InputError, match="refit=False"):
        convert(search, X)


def test_a_setting_from_a_numpy_array_counts_as_its_value():
    search = GridSearchCV(SVC(), {"kernel": np.array(["linear"])}, cv=2).fit(X, Y)
    assert (convert(search, X).predict(X) == search.predict(X)).all()


@pytest.mark.parametrize(
    ("model", "labels", "cause"),
    [
        (XGBRegressor(objective="binary:logistic", **SMALL), Y == 1, "objective of a classifier"),
        (XGBClassifier(objective="reg:squarederror", **SMALL), Y == 1, "objective of a regressor"),
        (LGBMRegressor(objective="binary", verbose=-1, **SMALL), Y, "objective of a classifier"),
        (LGBMClassifier(verbose=-1, **SMALL), 0 * Y, "only one class"),
        (KNeighborsClassifier(), np.column_stack([Y, Y]), "outputs=2"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_model_that_gives_neither_one_class_nor_a_value_is_refused(model, labels, cause):
    with pytest.raises(InputError, match=cause):
        convert(fitted(model, X, labels), X)


@pytest.mark.parametrize(
    "model",
    [LGBMClassifier(verbose=-1, **SMALL), XGBClassifier(enable_categorical=True, **SMALL)],
    ids=["LightGBM", "XGBoost"],
)
def test_categorical_columns_are_refused_even_without_categorical_splits(model):
    frame = pd.DataFrame({"load": Y, "gear": pd.Categorical(np.ones_like(Y), ordered=True)})
    with pytest.raises(InputError, match="categorical columns"):
        convert(fitted(model, frame, Y), frame)


def test_a_namesake_from_another_library_is_refused_with_that_library():
    namesake = type("Pipeline", (Pipeline,), {"__module__": "imblearn.pipeline"})
    with pytest.raises(InputError, match=r"Pipeline of imblearn .* Use that of sklearn"):
        convert(namesake([("ridge", Ridge())]).fit(X, Y), X)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"min_agreement": 99.5}, "a share from 0 to 1"),
        ({"tolerance": 0}, "tolerance cannot be 0"),
        ({"tolerance": 1e-15}, "within a tolerance of 1e-15"),
    ],
)
def test_a_demand_that_cannot_be_met_is_named(options, cause):
    with pytest.raises(InputError, match=cause):
        convert(Ridge().fit(X, Y), X, **options)

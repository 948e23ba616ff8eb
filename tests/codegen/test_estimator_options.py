"""Estimators in their less usual roles convert rightly, or are refused with the cause."""

import pandas as pd
import pytest
from sklearn.compose import ColumnTransformer
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_selection import RFE
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from crankwise.codegen import convert
from crankwise.codegen.errors import InputError
from zoo import bundled, fitted

X, Y, FRESH = bundled("iris")
LDA = LinearDiscriminantAnalysis
TREE = DecisionTreeClassifier(max_depth=3)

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

"""Linear classifiers and regressors."""

from typing import Any

from crankwise.codegen.lowering.builder import Builder, Scores, Tensor
from crankwise.codegen.lowering.m2cgen_adapter import linear_terms
from crankwise.codegen.lowering.registry import lowers

CLASSIFIERS = """LogisticRegression LogisticRegressionCV RidgeClassifier RidgeClassifierCV LinearSVC SGDClassifier
Perceptron LinearDiscriminantAnalysis"""
REGRESSORS = """LinearRegression Ridge RidgeCV Lasso LassoCV ElasticNet ElasticNetCV LinearSVR SGDRegressor
HuberRegressor BayesianRidge"""


@lowers("sklearn", *CLASSIFIERS.split())
def classifier(builder: Builder, x: Tensor, model: Any) -> Scores:
    return builder.scores(x, *linear_terms(model))


@lowers("sklearn", *REGRESSORS.split())
def regressor(builder: Builder, x: Tensor, model: Any) -> Tensor:
    return builder.value(x, *linear_terms(model))

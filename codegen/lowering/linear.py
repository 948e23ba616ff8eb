"""Linear classifiers and regressors."""

from typing import Any

from crankwise.codegen.lowering.builder import Builder
from crankwise.codegen.lowering.m2cgen_adapter import linear_terms
from crankwise.codegen.lowering.probabilities import normalised_logistic
from crankwise.codegen.lowering.registry import lowers
from crankwise.codegen.lowering.tensor import Scores, Tensor

CLASSIFIERS = (
    "LinearDiscriminantAnalysis",
    "LinearSVC",
    "LogisticRegression",
    "LogisticRegressionCV",
    "Perceptron",
    "RidgeClassifier",
    "RidgeClassifierCV",
)
REGRESSORS = (
    "BayesianRidge",
    "ElasticNet",
    "ElasticNetCV",
    "HuberRegressor",
    "Lasso",
    "LassoCV",
    "LinearRegression",
    "LinearSVR",
    "Ridge",
    "RidgeCV",
    "SGDRegressor",
)


@lowers("sklearn", *CLASSIFIERS)
def classifier(builder: Builder, x: Tensor, model: Any) -> Scores:
    weights, bias = linear_terms(model)
    return builder.scores(x, weights, bias)


@lowers("sklearn", "SGDClassifier")
def gradient_descent_classifier(builder: Builder, x: Tensor, model: Any) -> Scores:
    """With the logistic loss and several classes, it fits each class against the rest."""
    weights, bias = linear_terms(model)
    if model.loss == "log_loss" and len(weights) > 1:
        return normalised_logistic(builder, builder.log_odds(x, weights, bias))
    return builder.scores(x, weights, bias)


@lowers("sklearn", *REGRESSORS)
def regressor(builder: Builder, x: Tensor, model: Any) -> Tensor:
    weights, bias = linear_terms(model)
    return builder.value(x, weights, bias)

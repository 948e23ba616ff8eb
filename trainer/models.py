"""The model kinds, and fitting one on rebalanced training data. A new kind is one entry in `KINDS`."""

import warnings
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.validation import has_fit_parameter

from crankwise.codegen.errors import InputError, suggestion
from crankwise.codegen.fixed import Ints
from crankwise.codegen.lowering.builder import Options
from crankwise.codegen.lowering.model import Lowered, input_tensor, lower_model
from crankwise.trainer.config import Config

MAJORITY_LIMIT = 3  # times all other classes together


@dataclass(frozen=True)
class Kind:
    estimator: str
    defaults: dict[str, Any] = field(default_factory=dict)
    standardised: bool = True


def _trees(estimator: str, /, **defaults: Any) -> Kind:
    return Kind(estimator, defaults, standardised=False)


KINDS = {
    "mlp": Kind(
        "sklearn.neural_network.MLPClassifier",
        {
            "hidden_layer_sizes": (10, 15, 13),
            "learning_rate_init": 0.00728,
            "batch_size": 32,
            "alpha": 0.01,
            "max_iter": 300,
        },
    ),
    "knn": Kind("sklearn.neighbors.KNeighborsClassifier", {"n_neighbors": 7, "weights": "distance"}),
    "svm": Kind("sklearn.svm.SVC", {"C": 10.0}),
    "linear_svm": Kind("sklearn.svm.LinearSVC"),
    "ridge": Kind("sklearn.linear_model.RidgeClassifier"),
    "logistic": Kind("sklearn.linear_model.LogisticRegression", {"max_iter": 1000}),
    "lda": Kind("sklearn.discriminant_analysis.LinearDiscriminantAnalysis"),
    "qda": Kind("sklearn.discriminant_analysis.QuadraticDiscriminantAnalysis", {"solver": "eigen", "shrinkage": 0.01}),
    "naive_bayes": Kind("sklearn.naive_bayes.GaussianNB"),
    "kernel_naive_bayes": Kind("crankwise.codegen.kernel_bayes.KernelNaiveBayes"),
    "tree": _trees("sklearn.tree.DecisionTreeClassifier", max_leaf_nodes=100),
    "random_forest": _trees("sklearn.ensemble.RandomForestClassifier", n_estimators=50),
    "extra_trees": _trees("sklearn.ensemble.ExtraTreesClassifier", n_estimators=50),
    "bagged_trees": _trees("sklearn.ensemble.BaggingClassifier", n_estimators=30),
    "boosted_trees": _trees(
        "sklearn.ensemble.AdaBoostClassifier",
        estimator=DecisionTreeClassifier(max_leaf_nodes=20),
        n_estimators=30,
        learning_rate=0.1,
    ),
    "gradient_boosting": _trees("sklearn.ensemble.GradientBoostingClassifier"),
    "hist_gradient_boosting": _trees("sklearn.ensemble.HistGradientBoostingClassifier", max_leaf_nodes=15),
    "xgboost": _trees("xgboost.XGBClassifier", n_estimators=100, max_depth=4, learning_rate=0.1, n_jobs=1),
    "lightgbm": _trees("lightgbm.LGBMClassifier", num_leaves=15, verbose=-1, n_jobs=1),
}


def make_model(config: Config) -> Pipeline:
    if config.model.kind not in KINDS:
        raise config.error(f"[model] kind cannot be {config.model.kind!r}. {suggestion(config.model.kind, KINDS)}")
    kind = KINDS[config.model.kind]
    module, _, name = kind.estimator.rpartition(".")
    estimator = clone(getattr(import_module(module), name)(**kind.defaults))
    known = estimator.get_params()
    for key in config.model.parameters.keys() - known.keys():
        raise config.error(f"[model.parameters] {key} is no parameter of {name}. {suggestion(key, known)}")
    seed = {"random_state": config.training.seed} if "random_state" in known else {}
    estimator.set_params(**seed | config.model.parameters)
    return Pipeline([("scale", StandardScaler() if kind.standardised else "passthrough"), ("model", estimator)])


def undersample(classes: Ints, seed: int) -> Ints:
    """The rows to keep: all of every class but the largest, which is thinned at random."""
    counts = np.bincount(classes)
    majority = np.flatnonzero(classes == counts.argmax())
    surplus = max(0, len(majority) - MAJORITY_LIMIT * (len(classes) - len(majority)))
    return np.delete(np.arange(len(classes)), np.random.default_rng(seed).choice(majority, surplus, replace=False))


def oversample(classes: Ints) -> Ints:
    """Rows, repeated until every class is as large as the largest: weights, for models that take none."""
    counts = np.bincount(classes)
    return np.concatenate([np.resize(np.flatnonzero(classes == c), counts.max()) for c in np.flatnonzero(counts)])


def fit_model(config: Config, features: Ints, classes: Ints) -> Pipeline:
    """The model's classes are the ranks of those that are present, since XGBoost allows no gaps."""
    model, balance = make_model(config), config.training.balance
    classes, rows, weights = np.unique(classes, return_inverse=True)[1], np.arange(len(classes)), {}
    if balance == "undersample":
        rows = undersample(classes, config.training.seed)
    elif balance == "weights" and has_fit_parameter(model[-1], "sample_weight"):
        weights = {"model__sample_weight": compute_sample_weight("balanced", classes)}
    elif balance == "weights":
        rows = oversample(classes)
    with warnings.catch_warnings(action="ignore"):
        try:
            model.fit(features[rows].astype(np.float64), classes[rows], **weights)
            model.predict(features[:1].astype(np.float64))  # some check their parameters only now
        except Exception as error:  # each library has its own
            cause = str(error).partition("\n")[0].rstrip(".")
            raise config.error(f"{config.model.kind} cannot be fitted: {cause}. Check [model.parameters].") from None
    return model


def lower_fitted(config: Config, model: Pipeline, features: Ints, classes: Ints) -> Lowered:
    try:
        return lower_model(model, input_tensor(features), Options(config.model.backend, config.model.trees), classes)
    except InputError as error:
        raise config.error(f"[model]: {error}") from None

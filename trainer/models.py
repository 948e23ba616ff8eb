"""The model kinds, and fitting one on rebalanced training data. A new kind is one entry in `KINDS`."""

import warnings
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.class_weight import compute_sample_weight

from crankwise.codegen.errors import suggestion
from crankwise.codegen.fixed import Ints
from crankwise.trainer.config import Config

MAJORITY_LIMIT = 3  # times all other classes together


@dataclass(frozen=True)
class Kind:
    estimator: str
    defaults: dict[str, Any] = field(default_factory=dict)
    standardised: bool = True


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
    "random_forest": Kind("sklearn.ensemble.RandomForestClassifier", {"n_estimators": 50}, standardised=False),
}


def make_model(config: Config) -> Pipeline:
    if config.model.kind not in KINDS:
        raise config.error(f"[model] kind cannot be {config.model.kind!r}. {suggestion(config.model.kind, KINDS)}")
    kind = KINDS[config.model.kind]
    module, _, name = kind.estimator.rpartition(".")
    estimator = getattr(import_module(module), name)()
    known = estimator.get_params()
    for key in config.model.parameters.keys() - known.keys():
        raise config.error(f"[model.parameters] {key} is no parameter of {name}. {suggestion(key, known)}")
    seed = {"random_state": config.training.seed} if "random_state" in known else {}
    estimator.set_params(**kind.defaults | seed | config.model.parameters)
    return Pipeline([("scale", StandardScaler() if kind.standardised else "passthrough"), ("model", estimator)])


def undersample(classes: Ints, seed: int) -> Ints:
    """The rows to keep: all of every class but the largest, which is thinned at random."""
    counts = np.bincount(classes)
    majority = np.flatnonzero(classes == counts.argmax())
    surplus = max(0, len(majority) - MAJORITY_LIMIT * (len(classes) - len(majority)))
    return np.delete(np.arange(len(classes)), np.random.default_rng(seed).choice(majority, surplus, replace=False))


def fit_model(config: Config, features: Ints, classes: Ints) -> Pipeline:
    model, balance = make_model(config), config.training.balance
    rows = undersample(classes, config.training.seed) if balance == "undersample" else np.arange(len(classes))
    weights = {"model__sample_weight": compute_sample_weight("balanced", classes)} if balance == "weights" else {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "Got `batch_size`")
        try:
            return model.fit(features[rows].astype(np.float64), classes[rows], **weights)
        except (ValueError, TypeError) as error:
            raise config.error(f"{config.model.kind} cannot be fitted: {error} Check [model.parameters].") from None

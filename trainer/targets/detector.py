"""A small network that says yes or no. It serves beside a model of any kind."""

import numpy as np
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import Pipeline, make_pipeline

from crankwise.trainer.learning.conditioning import absorb, conditioning
from crankwise.trainer.learning.examples import Examples
from crankwise.trainer.learning.fitting import scaler_by_curve
from crankwise.trainer.learning.pruning import prune

ITERATIONS = 200
ITERATIONS_WITH_PRUNING = 120  # before it, and again after it


def fitted_detector(
    examples: Examples,
    is_yes: np.ndarray,
    hidden_units: int,
    activation: str,
    weight_decay: float,
    miss_cost: float,
    seed: int,
    pruned_units: int | None = None,
) -> Pipeline:
    """It predicts 1 for yes. A missed yes costs `miss_cost` times as much as a false one.

    With ReLU, `pruned_units` may say how many of the hidden units are kept in the end.
    """
    scaler = scaler_by_curve(examples)
    network = MLPClassifier(
        (hidden_units,),
        activation,
        solver="lbfgs",
        alpha=weight_decay,
        max_iter=ITERATIONS_WITH_PRUNING if pruned_units else ITERATIONS,
        random_state=seed,
    )
    X = scaler.transform(examples.features)
    matrix = conditioning(X, examples.curves)
    if matrix is not None:
        X = X @ matrix
    X = X.astype(np.float32)
    labels = is_yes.astype(np.int64)
    network.fit(X, labels)
    if pruned_units:
        prune(network, (pruned_units,), ITERATIONS_WITH_PRUNING, X, labels)
    if matrix is not None:
        absorb(network, matrix)
    network.intercepts_[-1] += np.log(miss_cost)
    return make_pipeline(scaler, network)


def log_odds_of(detector: Pipeline) -> Pipeline:
    """The same network as a regressor, which predicts the log of the odds for yes."""
    scaler, classifier = detector[0], detector[-1]
    regressor = MLPRegressor(
        hidden_layer_sizes=classifier.hidden_layer_sizes, activation=classifier.activation
    )
    for fitted in ("coefs_", "intercepts_", "n_layers_", "n_outputs_", "n_features_in_"):
        setattr(regressor, fitted, getattr(classifier, fitted))
    regressor.out_activation_ = "identity"
    return make_pipeline(scaler, regressor)

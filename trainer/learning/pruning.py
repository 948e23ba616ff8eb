"""Removes the hidden units that a fitted ReLU network needs least.

A narrow network that is fitted from scratch often settles on a poor solution. A wide one finds a
good one, and then has units that nearly repeat each other. Without those it is much quicker on the
ECU, and after some more fitting it errs about as little.
"""

import math

import numpy as np
from sklearn.compose import TransformedTargetRegressor
from sklearn.neural_network import MLPClassifier, MLPRegressor

from crankwise.codegen.fixed import Floats

RIDGE = 1e-6  # of the units' mean variance, so that dead or equal ones can be solved for
TINY = 1e-12  # stands in for a zero that would be divided by

# As shares of a regressor's `max_iter`. Pruned, it is quicker, so both take about the time of that.
ITERATIONS_BEFORE = 0.5
ITERATIONS_AFTER = 0.7
LARGE_ERROR = 2.5  # times the median; past it an error counts in proportion, and not as its square


def fit_pruned_regressor(
    regressor: TransformedTargetRegressor,
    units: tuple[int, ...],
    weight_decay: float,
    X: Floats,
    y: np.ndarray,
    weights: Floats | None,
) -> None:
    """Fit a regressor whose network ends with only so many units, and with this weight decay.

    Some cycles are too faint for any network to place. The pruned one has no units to spare for
    them, so they get Huber's weights, by the errors of the wide one.
    """
    iterations = regressor.regressor.max_iter
    regressor.regressor.max_iter = math.ceil(ITERATIONS_BEFORE * iterations)
    regressor.fit(X, y, sample_weight=weights)

    network = regressor.regressor_
    standard_y = regressor.transformer_.transform(y[:, None]).ravel()
    errors = np.abs(network.predict(X) - standard_y)
    large_error = max(LARGE_ERROR * np.median(errors), TINY)
    later_weights = large_error / np.maximum(errors, large_error)
    if weights is not None:
        later_weights *= weights
    network.alpha = weight_decay
    prune(network, units, math.ceil(ITERATIONS_AFTER * iterations), X, standard_y, later_weights)


def prune(
    network: MLPClassifier | MLPRegressor,
    units: tuple[int, ...],
    iterations: int,
    X: Floats,
    y: np.ndarray,
    weights: Floats | None = None,
) -> None:
    """Cut each hidden layer to so many units, and fit on from there, on the same examples."""
    values = X
    for layer, count in enumerate(units):
        values = np.maximum(values @ network.coefs_[layer] + network.intercepts_[layer], 0)
        kept = _prune_layer(network, layer, values, count)
        values = values[:, kept]
    network.set_params(hidden_layer_sizes=units, warm_start=True, max_iter=iterations)
    network.fit(X, y, sample_weight=weights)


def _prune_layer(
    network: MLPClassifier | MLPRegressor, layer: int, activations: Floats, count: int
) -> list[int]:
    """Gives the units that are kept. `activations` are shaped (example, unit).

    The next layer gets the weights that best restore its sums from those, by least squares.
    """
    covariance = np.cov(activations, rowvar=False)
    mean_variance = max(np.diag(covariance).mean(), TINY)
    covariance += RIDGE * mean_variance * np.eye(len(covariance))
    old_weights = network.coefs_[layer + 1]

    kept = list(range(len(covariance)))
    while True:
        precision = np.linalg.inv(covariance[np.ix_(kept, kept)])
        new_weights = precision @ covariance[kept] @ old_weights
        if len(kept) <= count:
            break
        # What the sums would lose with a unit, once the others have made up for it.
        losses = (new_weights**2).sum(axis=1) / np.diag(precision)
        del kept[losses.argmin()]

    means = activations.mean(axis=0)
    network.intercepts_[layer + 1] += means @ old_weights - means[kept] @ new_weights
    network.coefs_[layer + 1] = new_weights.astype(old_weights.dtype)
    network.coefs_[layer] = network.coefs_[layer][:, kept]
    network.intercepts_[layer] = network.intercepts_[layer][kept]
    return kept

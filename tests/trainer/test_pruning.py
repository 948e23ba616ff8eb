"""Pruning a fitted network."""

import numpy as np
import pytest
from sklearn.compose import TransformedTargetRegressor
from sklearn.neural_network import MLPRegressor
from sklearn.preprocessing import StandardScaler

from crankwise.trainer.learning.pruning import fit_pruned_regressor, prune

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
X = np.random.default_rng(0).normal(size=(400, 3))


def wide_network(iterations):
    return MLPRegressor(
        hidden_layer_sizes=(12, 6), solver="lbfgs", max_iter=iterations, random_state=0
    )


def test_units_that_are_dead_or_repeat_others_go_without_a_loss():
    network = wide_network(1).fit(X, X[:, 0])
    weights = network.coefs_[0]
    biases = network.intercepts_[0]
    weights[:, :4] = 3 * weights[:, 8:]
    biases[:4] = 3 * biases[8:]
    biases[4:6] = -100
    answers = network.predict(X)

    prune(network, (6, 6), 1, X, answers)

    assert [layer.shape for layer in network.coefs_] == [(3, 6), (6, 6), (6, 1)]
    assert np.abs(network.predict(X) - answers).max() < 0.01 * answers.std()


def test_a_network_whose_units_are_all_dead_keeps_its_answer():
    network = wide_network(1).fit(X, X[:, 0])
    network.intercepts_[0][:] = -100
    answers = network.predict(X)

    prune(network, (4, 2), 1, X, answers)

    assert np.allclose(network.predict(X), answers, atol=0.01)


def test_cycles_that_no_network_can_place_hardly_pull_the_others():
    truth = 10 * np.abs(X[:, 0])
    labels = truth + np.where(np.arange(len(X)) % 10 == 0, 20, 0)  # whose mean is 2 too high
    network = wide_network(100).set_params(alpha=2.0)
    regressor = TransformedTargetRegressor(network, transformer=StandardScaler())

    fit_pruned_regressor(regressor, (4, 4), 1.0, X, labels, weights=None)

    assert abs(np.median(regressor.predict(X) - truth)) < 1

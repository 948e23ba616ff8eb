"""scikit-learn's multi-layer perceptrons."""

from typing import Any

import numpy as np
from scipy.special import expit

from crankwise.codegen.lowering.builder import Builder, Squashing, influence_on_values
from crankwise.codegen.lowering.registry import lowers, refuse_unless
from crankwise.codegen.lowering.tensor import Scores, Tensor

# At its reach, each is within two millionths of its limit.
SQUASHINGS = {
    "tanh": Squashing(np.tanh, reach=7.0),
    "logistic": Squashing(expit, reach=14.0),
}


@lowers("sklearn", "MLPClassifier", "MLPRegressor")
def perceptron(builder: Builder, x: Tensor, model: Any) -> Tensor | Scores:
    refuse_unless(model, "activation", model.activation, "relu", "identity", *SQUASHINGS)
    layers = [
        (weights.T.astype(np.float64), bias.astype(np.float64))
        for weights, bias in zip(model.coefs_, model.intercepts_, strict=True)
    ]
    weights, bias = layers[0]
    for next_weights, next_bias in layers[1:]:
        if model.activation == "identity":
            # Two linear layers are one.
            bias = next_weights @ bias + next_bias
            weights = next_weights @ weights
            continue
        if model.activation == "relu":
            activations = np.maximum(x.typical @ weights.T + bias, 0)
            if next_weights is layers[-1][0] and not hasattr(model, "classes_"):
                influence = influence_on_values(activations, next_weights)
            else:
                influence = np.linalg.norm(next_weights, axis=0)
            x = builder.rectified(x, weights, bias, influence)
        else:
            x = builder.squashed(x, weights, bias, SQUASHINGS[model.activation])
        weights = next_weights
        bias = next_bias

    if hasattr(model, "classes_"):
        return builder.scores(x, weights, bias)
    refuse_unless(model, "loss", model.loss, "squared_error")
    return builder.value(x, weights, bias)

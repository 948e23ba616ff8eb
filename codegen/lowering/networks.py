"""scikit-learn's multi-layer perceptrons."""

from typing import Any

import numpy as np
from scipy.special import expit

from crankwise.codegen.lowering.builder import Builder, Scores, Tensor
from crankwise.codegen.lowering.registry import lowers, refuse_unless

SQUASHES = {"tanh": (np.tanh, 7.0), "logistic": (expit, 14.0)}


@lowers("sklearn", "MLPClassifier", "MLPRegressor")
def perceptron(builder: Builder, x: Tensor, model: Any) -> Tensor | Scores:
    refuse_unless(model, "activation", model.activation, "relu", "identity", *SQUASHES)
    layers = [
        (w.T.astype(np.float64), b.astype(np.float64))
        for w, b in zip(model.coefs_, model.intercepts_, strict=True)
    ]
    weights, bias = layers[0]
    for following, next_bias in layers[1:]:
        if model.activation == "identity":
            following, next_bias = following @ weights, following @ bias + next_bias
        elif model.activation == "relu":
            x = builder.dense(
                x, weights, bias, relu=True, influence=np.linalg.norm(following, axis=0)
            )
        else:
            x = builder.squashed(x, weights, bias, *SQUASHES[model.activation])
        weights, bias = following, next_bias
    if hasattr(model, "classes_"):
        return builder.scores(x, weights, bias)
    refuse_unless(model, "loss", model.loss, "squared_error")
    return builder.value(x, weights, bias)

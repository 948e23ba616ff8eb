"""scikit-learn's multi-layer perceptrons."""

from typing import Any

import numpy as np

from crankwise.codegen.lowering.builder import Builder, Scores, Tensor
from crankwise.codegen.lowering.registry import lowers, refuse_unless


@lowers("sklearn", "MLPClassifier")
def perceptron(builder: Builder, x: Tensor, model: Any) -> Tensor | Scores:
    refuse_unless(model, "activation", model.activation, "relu")
    for weights, bias, following in zip(model.coefs_, model.intercepts_, model.coefs_[1:], strict=False):
        x = builder.dense(x, weights.T, bias, relu=True, influence=np.linalg.norm(following, axis=1))
    return builder.scores(x, model.coefs_[-1].T, model.intercepts_[-1])

"""Small programs that between them use every kernel."""

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.neural_network import MLPClassifier

from crankwise.codegen import Program, convert
from crankwise.codegen.lowering.builder import Options
from crankwise.codegen.lowering.model import input_tensor, lower_model
from support import as_inputs, make_front, make_signal
from zoo import CLASSIFIERS, bundled, fitted


def specimens():
    rng = np.random.default_rng(0)
    models = {"network": (7200, MLPClassifier((5,), random_state=0)), "forest": (154, RandomForestClassifier(2))}
    for name, (samples, model) in models.items():
        front = make_front(make_signal(samples))
        features = front.compute(as_inputs(rng.integers(-900, 900, (30, samples))))
        lowered = lower_model(model.fit(features, np.arange(30) % 3), input_tensor(features), Options(trees="table"))
        yield Program(
            name=name,
            classes=("a", "b", "c"),
            signal=front.signal,
            features=front.features,
            front=front.stages,
            model=lowered.stages,
            outputs=lowered.outputs,
        )
    X, y, _ = bundled("iris")
    for number, kind in enumerate(["SVC, poly", "SVC, rbf", "kNN, k = 100, by distance", "QDA"]):
        yield convert(fitted(CLASSIFIERS[kind], X, y), X, f"converted{number}")

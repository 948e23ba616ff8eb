"""The models that each paper sets side by side."""

from typing import Any

from crankwise.trainer.config.learning import Candidate, Features


def _named(name: str, kind: str, **parameters: Any) -> Candidate:
    return Candidate(name=name, kind=kind, parameters=parameters)


def _shallow_network(name: str, units: tuple[int, ...]) -> Candidate:
    """On a few hundred rows, L-BFGS is as accurate as Adam, and over ten times as quick."""
    return _named(name, "mlp", hidden_layer_sizes=units, solver="lbfgs")


_HCCI_CNN_INPUT = Features.model_validate(
    {"set": "raw", "window_deg": (-20, 80), "average_samples": 4}
)

_HCCI = [
    Candidate(kind="knn"),
    Candidate(kind="svm"),
    Candidate(kind="mlp"),
    Candidate(kind="xgboost"),
    Candidate(kind="random_forest"),
    Candidate(kind="cnn", features=_HCCI_CNN_INPUT),
]

_CYLINDER_CUTOFF = [
    _named("fine tree", "tree", max_leaf_nodes=101),
    _named("linear discriminant", "lda"),
    _named("quadratic discriminant", "qda"),
    _named("Gaussian naive Bayes", "naive_bayes"),
    _named("kernel naive Bayes", "kernel_naive_bayes"),
    _named("linear SVM", "svm", kernel="linear", C=1.0),
    _named("fine Gaussian SVM", "svm", gamma=0.5, C=1.0),
    _named("fine kNN", "knn", n_neighbors=1),
    _named("coarse kNN", "knn", n_neighbors=100, weights="uniform"),
    _named("boosted trees", "boosted_trees"),
    _named("bagged trees", "bagged_trees"),
    _shallow_network("narrow network", (10,)),
    _shallow_network("medium network", (25,)),
    _shallow_network("wide network", (100,)),
    _shallow_network("two-layer network", (10, 10)),
    _shallow_network("three-layer network", (10, 10, 10)),
    Candidate(kind="dnn"),
    Candidate(kind="cnn"),
    Candidate(kind="transformer"),
    Candidate(kind="hybrid"),
]

_ENGINE_AUDIO = [
    Candidate(kind="ridge"),
    Candidate(kind="qda"),
    Candidate(kind="naive_bayes"),
    Candidate(kind="knn"),
    Candidate(kind="svm"),
    Candidate(kind="mlp"),
    Candidate(kind="random_forest"),
    Candidate(kind="extra_trees"),
    Candidate(kind="gradient_boosting"),
    Candidate(kind="lightgbm"),
]

_RAIL_PRESSURE = [
    Candidate(kind="cnn"),
    Candidate(kind="gru"),
    Candidate(kind="lstm"),
    Candidate(kind="bilstm"),
]

CANDIDATES = {
    "hcci": _HCCI,
    "cylinder_cutoff": _CYLINDER_CUTOFF,
    "engine_audio": _ENGINE_AUDIO,
    "rail_pressure": _RAIL_PRESSURE,
}

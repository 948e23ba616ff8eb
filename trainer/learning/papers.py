"""The models that each paper sets side by side."""

from typing import Any

from crankwise.trainer.config.learning import Features, Rival


def _rival(name: str, kind: str, **parameters: Any) -> Rival:
    return Rival(name=name, kind=kind, parameters=parameters)


def _plain(kinds: str) -> list[Rival]:
    return [Rival(kind=kind) for kind in kinds.split()]


RIVALS = {
    "hcci": [
        *_plain("knn svm mlp xgboost random_forest"),
        Rival(kind="cnn", features=Features(set=["raw"], window_deg=(-20, 80), average_samples=4)),
    ],
    "cylinder_cutoff": [
        _rival("fine tree", "tree", max_leaf_nodes=101),
        _rival("linear discriminant", "lda"),
        _rival("quadratic discriminant", "qda"),
        _rival("Gaussian naive Bayes", "naive_bayes"),
        _rival("kernel naive Bayes", "kernel_naive_bayes"),
        _rival("linear SVM", "svm", kernel="linear", C=1.0),
        _rival("fine Gaussian SVM", "svm", gamma=0.5, C=1.0),
        _rival("fine kNN", "knn", n_neighbors=1),
        _rival("coarse kNN", "knn", n_neighbors=100, weights="uniform"),
        _rival("boosted trees", "boosted_trees"),
        _rival("bagged trees", "bagged_trees"),
        *(
            _rival(name, "mlp", hidden_layer_sizes=sizes)
            for name, sizes in {
                "narrow network": (10,),
                "medium network": (25,),
                "wide network": (100,),
                "two-layer network": (10, 10),
                "three-layer network": (10, 10, 10),
            }.items()
        ),
        *_plain("dnn cnn transformer hybrid"),
    ],
    "engine_audio": _plain(
        "ridge qda naive_bayes knn svm mlp random_forest extra_trees gradient_boosting lightgbm"
    ),
    "rail_pressure": _plain("cnn gru lstm bilstm"),
}

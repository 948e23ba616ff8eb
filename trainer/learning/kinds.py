"""The model kinds, with their defaults and the spaces in which they are tuned. A new kind is one entry in `KINDS`."""

from dataclasses import dataclass, field
from importlib import import_module
from typing import Any

from sklearn.base import clone
from sklearn.tree import DecisionTreeClassifier

from crankwise.codegen.errors import suggestion
from crankwise.trainer.config import Config, SettingError


@dataclass(frozen=True)
class Span:
    """Whole numbers if both ends are, and on a log scale if they are more than ten times apart."""

    low: float
    high: float

    @property
    def logarithmic(self) -> bool:
        return self.low > 0 and self.high > 10 * self.low


Space = dict[str, Span | list[Any]]


@dataclass(frozen=True)
class Estimator:
    path: str
    defaults: dict[str, Any] = field(default_factory=dict)
    space: Space = field(default_factory=dict)


@dataclass(frozen=True)
class Kind:
    classifier: Estimator
    regressor: Estimator | None = None
    standardised: bool = True
    deep: bool = False


def _trees(path: str, space: Space, **defaults: Any) -> Kind:
    both = (Estimator(f"{path}{role}", defaults, space) for role in ("Classifier", "Regressor"))
    return Kind(next(both), next(both), standardised=False)


def _deep(architecture: str) -> Kind:
    space: Space = {
        "learning_rate": Span(3e-4, 1e-2),
        "dropout": Span(0.0, 0.5),
        "batch_size": [32, 128],
    }
    return Kind(
        Estimator(
            "crankwise.trainer.learning.network.Network", {"architecture": architecture}, space
        ),
        None,
        False,
        True,
    )


_FOREST: Space = {
    "n_estimators": Span(10, 80),
    "max_depth": Span(3, 16),
    "min_samples_leaf": Span(1, 10),
}
_BOOSTING: Space = {
    "n_estimators": Span(20, 200),
    "learning_rate": Span(0.02, 0.3),
    "max_depth": Span(2, 6),
}
_SVM: Space = {"C": Span(0.1, 1000.0), "gamma": Span(1e-4, 1.0)}
_RIDGE: Space = {"alpha": Span(1e-3, 1000.0)}
_PAPERS_MLP = {
    "hidden_layer_sizes": (10, 15, 13),
    "learning_rate_init": 0.00728,
    "batch_size": 32,
    "alpha": 0.01,
}

KINDS = {
    "mlp": Kind(
        Estimator(
            "sklearn.neural_network.MLPClassifier",
            _PAPERS_MLP | {"max_iter": 300},
            {
                "hidden_layer_sizes": [(10,), (30,), (16, 8), (10, 15, 13), (32, 16)],
                "learning_rate_init": Span(5e-4, 0.02),
                "alpha": Span(1e-4, 1.0),
                "batch_size": [32, 128],
            },
        ),
        Estimator(
            "sklearn.neural_network.MLPRegressor",
            {
                "hidden_layer_sizes": (32, 16),
                "activation": "tanh",
                "solver": "lbfgs",
                "alpha": 4.0,
                "max_iter": 500,
            },
            {
                "hidden_layer_sizes": [(16,), (24, 12), (32, 16)],
                "activation": ["tanh", "relu"],
                "alpha": Span(0.3, 20.0),
            },
        ),
    ),
    "knn": Kind(
        Estimator(
            "sklearn.neighbors.KNeighborsClassifier",
            {"n_neighbors": 7, "weights": "distance"},
            {"n_neighbors": Span(1, 30), "weights": ["uniform", "distance"]},
        )
    ),
    "svm": Kind(
        Estimator("sklearn.svm.SVC", {"C": 10.0}, _SVM),
        Estimator("sklearn.svm.SVR", {"C": 3.0}, _SVM),
    ),
    "linear_svm": Kind(Estimator("sklearn.svm.LinearSVC", {}, {"C": Span(1e-3, 100.0)})),
    "ridge": Kind(
        Estimator("sklearn.linear_model.RidgeClassifier", {}, _RIDGE),
        Estimator("sklearn.linear_model.Ridge", {}, _RIDGE),
    ),
    "logistic": Kind(
        Estimator(
            "sklearn.linear_model.LogisticRegression", {"max_iter": 1000}, {"C": Span(1e-3, 1000.0)}
        )
    ),
    "lda": Kind(
        Estimator(
            "sklearn.discriminant_analysis.LinearDiscriminantAnalysis",
            {"solver": "lsqr", "shrinkage": 1e-4},
            {"shrinkage": Span(1e-4, 1.0)},
        )
    ),
    "qda": Kind(
        Estimator(
            "sklearn.discriminant_analysis.QuadraticDiscriminantAnalysis",
            {"solver": "eigen", "shrinkage": 0.01, "tol": 1e-9},
            {"shrinkage": Span(1e-3, 1.0)},
        )
    ),
    "naive_bayes": Kind(
        Estimator(
            "sklearn.naive_bayes.GaussianNB",
            {"var_smoothing": 1e-6},
            {"var_smoothing": Span(1e-6, 1.0)},
        )
    ),
    "kernel_naive_bayes": Kind(
        Estimator(
            "crankwise.codegen.kernel_bayes.KernelNaiveBayes", {}, {"bandwidth": Span(0.3, 3.0)}
        )
    ),
    "tree": _trees(
        "sklearn.tree.DecisionTree",
        {"max_leaf_nodes": Span(4, 200), "min_samples_leaf": Span(1, 20)},
        max_leaf_nodes=100,
    ),
    "random_forest": _trees("sklearn.ensemble.RandomForest", _FOREST, n_estimators=50),
    "extra_trees": _trees("sklearn.ensemble.ExtraTrees", _FOREST, n_estimators=50),
    "bagged_trees": _trees(
        "sklearn.ensemble.Bagging",
        {"n_estimators": Span(10, 60), "max_samples": Span(0.3, 1.0)},
        n_estimators=30,
    ),
    "boosted_trees": Kind(
        Estimator(
            "sklearn.ensemble.AdaBoostClassifier",
            {
                "estimator": DecisionTreeClassifier(max_leaf_nodes=20),
                "n_estimators": 30,
                "learning_rate": 0.1,
            },
            {
                "n_estimators": Span(10, 100),
                "learning_rate": Span(0.03, 1.0),
                "estimator__max_leaf_nodes": Span(2, 30),
            },
        ),
        standardised=False,
    ),
    "gradient_boosting": _trees(
        "sklearn.ensemble.GradientBoosting", _BOOSTING, max_features="sqrt"
    ),
    "hist_gradient_boosting": _trees(
        "sklearn.ensemble.HistGradientBoosting",
        {"learning_rate": Span(0.02, 0.3), "max_leaf_nodes": Span(4, 31)},
        max_leaf_nodes=15,
    ),
    "xgboost": _trees(
        "xgboost.XGB", _BOOSTING, n_estimators=100, max_depth=4, learning_rate=0.1, n_jobs=1
    ),
    "lightgbm": _trees("lightgbm.LGBM", _BOOSTING, num_leaves=15, verbose=-1, n_jobs=1),
    **{
        name: _deep(name)
        for name in ("dnn", "cnn", "transformer", "hybrid", "gru", "lstm", "bilstm")
    },
}
AUTO = (
    "mlp",
    "svm",
    "logistic",
    "ridge",
    "lda",
    "qda",
    "knn",
    "naive_bayes",
    "tree",
    "random_forest",
    "xgboost",
)


def kind_of(config: Config) -> Kind:
    if config.model.kind not in KINDS:
        advice = suggestion(config.model.kind, [*KINDS, "auto"])
        raise SettingError(f"[model] kind cannot be {config.model.kind!r}. {advice}")
    return KINDS[config.model.kind]


def estimates_ca50(config: Config) -> bool:
    able = config.by_ca50 and kind_of(config).regressor is not None
    if config.model.estimate == "ca50" and not able:
        kinds = ", ".join(name for name, kind in KINDS.items() if kind.regressor)
        raise SettingError(
            f'[model] estimate = "ca50" needs labels from CA50, and one of these kinds: {kinds}.'
        )
    return config.model.estimate == "ca50" or (
        able and not config.model.estimate and "phasing" in config.features.set
    )


def estimator_of(config: Config) -> Estimator:
    kind = kind_of(config)
    return kind.regressor if kind.regressor and estimates_ca50(config) else kind.classifier


def make_estimator(config: Config) -> Any:
    estimator = estimator_of(config)
    module, _, name = estimator.path.rpartition(".")
    model = clone(getattr(import_module(module), name)(**estimator.defaults))
    known = model.get_params()
    for key in config.model.parameters.keys() - known.keys():
        raise SettingError(
            f"[model.parameters] {key} is no parameter of {name}. {suggestion(key, known)}"
        )
    seed = {"random_state": config.training.seed} if "random_state" in known else {}
    return model.set_params(**seed | config.model.parameters)

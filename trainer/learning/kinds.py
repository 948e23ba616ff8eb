"""The model kinds, with their defaults and the spaces in which they are tuned.

A new kind is one entry in `KINDS`. Estimators are named by their path, and imported when needed.
"""

from dataclasses import dataclass, field
from importlib import import_module
from typing import Any

from crankwise.codegen.errors import suggestion
from crankwise.trainer.config import SettingError


@dataclass(frozen=True)
class Range:
    """Whole numbers if both ends are, and on a log scale if they are over ten times apart."""

    low: float
    high: float

    @property
    def is_logarithmic(self) -> bool:
        return self.low > 0 and self.high > 10 * self.low


Space = dict[str, Range | list[Any]]
"""For each parameter, the range or the options that tuning tries."""


@dataclass(frozen=True)
class Estimator:
    path: str
    defaults: dict[str, Any] = field(default_factory=dict)
    """A value may be an `Estimator` itself."""
    space: Space = field(default_factory=dict)

    def make(self, parameters: dict[str, Any], seed: int) -> Any:
        """A new scikit-learn estimator, with the user's parameters over the defaults."""
        module, _, class_name = self.path.rpartition(".")
        defaults = {
            key: value.make({}, seed) if isinstance(value, Estimator) else value
            for key, value in self.defaults.items()
        }
        try:
            estimator = getattr(import_module(module), class_name)(**defaults)
        except ModuleNotFoundError:
            raise SettingError(
                f'{class_name} needs an extra. Run `pip install "crankwise[{module}]"`.'
            ) from None
        known = estimator.get_params()
        for key in parameters:
            if key not in known:
                raise SettingError(
                    f"[model.parameters] {key} is no parameter of {class_name}. "
                    f"{suggestion(key, known)}"
                )
        if "random_state" in known:
            estimator.set_params(random_state=seed)
        return estimator.set_params(**parameters)


@dataclass(frozen=True)
class Kind:
    classifier: Estimator
    regressor: Estimator | None = None
    is_standardised: bool = True
    """Its inputs are scaled to a mean of 0 and a deviation of 1."""
    is_deep: bool = False
    """It is a torch network."""


def _trees(path_stem: str, space: Space, **defaults: Any) -> Kind:
    return Kind(
        classifier=Estimator(f"{path_stem}Classifier", defaults, space),
        regressor=Estimator(f"{path_stem}Regressor", defaults, space),
        is_standardised=False,
    )


def _deep(architecture: str) -> Kind:
    network = Estimator(
        "crankwise.trainer.learning.network.Network",
        {"architecture": architecture},
        {"learning_rate": Range(3e-4, 1e-2), "dropout": Range(0.0, 0.5), "batch_size": [32, 128]},
    )
    return Kind(network, is_standardised=False, is_deep=True)


_FOREST: Space = {
    "n_estimators": Range(10, 80),
    "max_depth": Range(3, 16),
    "min_samples_leaf": Range(1, 10),
}
_BOOSTING: Space = {
    "n_estimators": Range(20, 200),
    "learning_rate": Range(0.02, 0.3),
    "max_depth": Range(2, 6),
}
_SVM: Space = {"C": Range(0.1, 1000.0), "gamma": Range(1e-4, 1.0)}
_RIDGE: Space = {"alpha": Range(1e-3, 1000.0)}
_PAPERS_MLP = {
    "hidden_layer_sizes": (10, 15, 13),
    "learning_rate_init": 0.00728,
    "batch_size": 32,
    "alpha": 0.01,
}
_SMALL_MLP = {
    "hidden_layer_sizes": (6,),
    "activation": "tanh",
    "solver": "lbfgs",
    "alpha": 0.1,
    "max_iter": 500,
}
_SMALL_MLP_SPACE: Space = {"hidden_layer_sizes": [(4,), (6,), (10,)], "alpha": Range(0.01, 3.0)}

KINDS = {
    "mlp": Kind(
        Estimator(
            "sklearn.neural_network.MLPClassifier",
            _PAPERS_MLP | {"max_iter": 300},
            {
                "hidden_layer_sizes": [(10,), (30,), (16, 8), (10, 15, 13), (32, 16)],
                "learning_rate_init": Range(5e-4, 0.02),
                "alpha": Range(1e-4, 1.0),
                "batch_size": [32, 128],
            },
        ),
        Estimator(
            "sklearn.neural_network.MLPRegressor",
            {
                "hidden_layer_sizes": (32, 16),
                "activation": "tanh",
                "solver": "lbfgs",
                "alpha": 2.0,
                "max_iter": 500,
            },
            {
                "hidden_layer_sizes": [(16,), (24, 12), (32, 16)],
                "activation": ["tanh", "relu"],
                "alpha": Range(0.3, 20.0),
            },
        ),
    ),
    # For a few hundred cycles, and features that the quantity follows almost linearly.
    "small_mlp": Kind(
        Estimator("sklearn.neural_network.MLPClassifier", _SMALL_MLP, _SMALL_MLP_SPACE),
        Estimator("sklearn.neural_network.MLPRegressor", _SMALL_MLP, _SMALL_MLP_SPACE),
    ),
    "knn": Kind(
        Estimator(
            "sklearn.neighbors.KNeighborsClassifier",
            {"n_neighbors": 7, "weights": "distance"},
            {"n_neighbors": Range(1, 30), "weights": ["uniform", "distance"]},
        )
    ),
    "svm": Kind(
        Estimator("sklearn.svm.SVC", {"C": 10.0}, _SVM),
        Estimator("sklearn.svm.SVR", {"C": 3.0}, _SVM),
    ),
    "linear_svm": Kind(Estimator("sklearn.svm.LinearSVC", {}, {"C": Range(1e-3, 100.0)})),
    "ridge": Kind(
        Estimator("sklearn.linear_model.RidgeClassifier", {}, _RIDGE),
        Estimator("sklearn.linear_model.Ridge", {}, _RIDGE),
    ),
    "logistic": Kind(
        Estimator(
            "sklearn.linear_model.LogisticRegression",
            {"max_iter": 1000},
            {"C": Range(1e-3, 1000.0)},
        )
    ),
    "lda": Kind(
        Estimator(
            "sklearn.discriminant_analysis.LinearDiscriminantAnalysis",
            {"solver": "lsqr", "shrinkage": 1e-4},
            {"shrinkage": Range(1e-4, 1.0)},
        )
    ),
    "qda": Kind(
        Estimator(
            "sklearn.discriminant_analysis.QuadraticDiscriminantAnalysis",
            {"solver": "eigen", "shrinkage": 0.01, "tol": 1e-9},
            {"shrinkage": Range(1e-3, 1.0)},
        )
    ),
    "naive_bayes": Kind(
        Estimator(
            "sklearn.naive_bayes.GaussianNB",
            {"var_smoothing": 1e-6},
            {"var_smoothing": Range(1e-6, 1.0)},
        )
    ),
    "kernel_naive_bayes": Kind(
        Estimator(
            "crankwise.codegen.kernel_bayes.KernelNaiveBayes", {}, {"bandwidth": Range(0.3, 3.0)}
        )
    ),
    "tree": _trees(
        "sklearn.tree.DecisionTree",
        {"max_leaf_nodes": Range(4, 200), "min_samples_leaf": Range(1, 20)},
        max_leaf_nodes=100,
    ),
    "random_forest": _trees("sklearn.ensemble.RandomForest", _FOREST, n_estimators=50),
    "extra_trees": _trees("sklearn.ensemble.ExtraTrees", _FOREST, n_estimators=50),
    "bagged_trees": _trees(
        "sklearn.ensemble.Bagging",
        {"n_estimators": Range(10, 60), "max_samples": Range(0.3, 1.0)},
        n_estimators=30,
    ),
    "boosted_trees": Kind(
        Estimator(
            "sklearn.ensemble.AdaBoostClassifier",
            {
                "estimator": Estimator(
                    "sklearn.tree.DecisionTreeClassifier", {"max_leaf_nodes": 20}
                ),
                "n_estimators": 30,
                "learning_rate": 0.1,
            },
            {
                "n_estimators": Range(10, 100),
                "learning_rate": Range(0.03, 1.0),
                "estimator__max_leaf_nodes": Range(2, 30),
            },
        ),
        is_standardised=False,
    ),
    "gradient_boosting": _trees(
        "sklearn.ensemble.GradientBoosting", _BOOSTING, max_features="sqrt"
    ),
    "hist_gradient_boosting": _trees(
        "sklearn.ensemble.HistGradientBoosting",
        {"learning_rate": Range(0.02, 0.3), "max_leaf_nodes": Range(4, 31)},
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

AUTO = "auto"  # the kind that stands for the best of these
AUTO_KINDS = (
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
    "lightgbm",
)

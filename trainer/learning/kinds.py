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


def _classifier(path: str, defaults: dict[str, Any], space: Space) -> Kind:
    """A kind that cannot estimate a quantity."""
    return Kind(Estimator(path, defaults, space))


def _trees(path_stem: str, defaults: dict[str, Any], space: Space) -> Kind:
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


_PAPERS_MLP_CLASSIFIER = Estimator(
    "sklearn.neural_network.MLPClassifier",
    defaults={
        "hidden_layer_sizes": (10, 15, 13),
        "learning_rate_init": 0.00728,
        "batch_size": 32,
        "alpha": 0.01,
        "max_iter": 300,
    },
    space={
        "hidden_layer_sizes": [(10,), (30,), (16, 8), (10, 15, 13), (32, 16)],
        "learning_rate_init": Range(5e-4, 0.02),
        "alpha": Range(1e-4, 1.0),
        "batch_size": [32, 128],
    },
)
_MLP_REGRESSOR = Estimator(
    "sklearn.neural_network.MLPRegressor",
    defaults={
        "hidden_layer_sizes": (32, 16),
        "solver": "lbfgs",
        "alpha": 2.0,
        "max_iter": 500,
    },
    space={
        "hidden_layer_sizes": [(16,), (24, 12), (32, 16)],
        "activation": ["tanh", "relu"],
        "alpha": Range(0.3, 20.0),
    },
)
_MLP = Kind(_PAPERS_MLP_CLASSIFIER, _MLP_REGRESSOR)

# For a few hundred cycles, and features that the quantity follows almost linearly.
_SMALL_MLP_DEFAULTS = {
    "hidden_layer_sizes": (6,),
    "activation": "tanh",
    "solver": "lbfgs",
    "alpha": 0.1,
    "max_iter": 500,
}
_SMALL_MLP_SPACE: Space = {"hidden_layer_sizes": [(4,), (6,), (10,)], "alpha": Range(0.01, 3.0)}
_SMALL_MLP = Kind(
    Estimator("sklearn.neural_network.MLPClassifier", _SMALL_MLP_DEFAULTS, _SMALL_MLP_SPACE),
    Estimator("sklearn.neural_network.MLPRegressor", _SMALL_MLP_DEFAULTS, _SMALL_MLP_SPACE),
)

_KNN = _classifier(
    "sklearn.neighbors.KNeighborsClassifier",
    defaults={"n_neighbors": 7, "weights": "distance"},
    space={"n_neighbors": Range(1, 30), "weights": ["uniform", "distance"]},
)

_SVM_SPACE: Space = {"C": Range(0.1, 1000.0), "gamma": Range(1e-4, 1.0)}
_SVM = Kind(
    Estimator("sklearn.svm.SVC", defaults={"C": 10.0}, space=_SVM_SPACE),
    Estimator("sklearn.svm.SVR", defaults={"C": 3.0}, space=_SVM_SPACE),
)
_LINEAR_SVM = _classifier("sklearn.svm.LinearSVC", defaults={}, space={"C": Range(1e-3, 100.0)})

_RIDGE_SPACE: Space = {"alpha": Range(1e-3, 1000.0)}
_RIDGE = Kind(
    Estimator("sklearn.linear_model.RidgeClassifier", space=_RIDGE_SPACE),
    Estimator("sklearn.linear_model.Ridge", space=_RIDGE_SPACE),
)
_LOGISTIC = _classifier(
    "sklearn.linear_model.LogisticRegression",
    defaults={"max_iter": 1000},
    space={"C": Range(1e-3, 1000.0)},
)

_LDA = _classifier(
    "sklearn.discriminant_analysis.LinearDiscriminantAnalysis",
    defaults={"solver": "lsqr", "shrinkage": 1e-4},
    space={"shrinkage": Range(1e-4, 1.0)},
)
_QDA = _classifier(
    "sklearn.discriminant_analysis.QuadraticDiscriminantAnalysis",
    defaults={"solver": "eigen", "shrinkage": 0.01, "tol": 1e-9},
    space={"shrinkage": Range(1e-3, 1.0)},
)
_NAIVE_BAYES = _classifier(
    "sklearn.naive_bayes.GaussianNB",
    defaults={"var_smoothing": 1e-6},
    space={"var_smoothing": Range(1e-6, 1.0)},
)
_KERNEL_NAIVE_BAYES = _classifier(
    "crankwise.codegen.kernel_bayes.KernelNaiveBayes",
    defaults={},
    space={"bandwidth": Range(0.3, 3.0)},
)

_TREE = _trees(
    "sklearn.tree.DecisionTree",
    defaults={"max_leaf_nodes": 100},
    space={"max_leaf_nodes": Range(4, 200), "min_samples_leaf": Range(1, 20)},
)

_FOREST_SPACE: Space = {
    "n_estimators": Range(10, 80),
    "max_depth": Range(3, 16),
    "min_samples_leaf": Range(1, 10),
}
_RANDOM_FOREST = _trees(
    "sklearn.ensemble.RandomForest", defaults={"n_estimators": 50}, space=_FOREST_SPACE
)
_EXTRA_TREES = _trees(
    "sklearn.ensemble.ExtraTrees", defaults={"n_estimators": 50}, space=_FOREST_SPACE
)
_BAGGED_TREES = _trees(
    "sklearn.ensemble.Bagging",
    defaults={"n_estimators": 30},
    space={"n_estimators": Range(10, 60), "max_samples": Range(0.3, 1.0)},
)

_SMALL_TREE = Estimator("sklearn.tree.DecisionTreeClassifier", defaults={"max_leaf_nodes": 20})
_ADABOOST = Estimator(
    "sklearn.ensemble.AdaBoostClassifier",
    defaults={"estimator": _SMALL_TREE, "n_estimators": 30, "learning_rate": 0.1},
    space={
        "n_estimators": Range(10, 100),
        "learning_rate": Range(0.03, 1.0),
        "estimator__max_leaf_nodes": Range(2, 30),
    },
)
_BOOSTED_TREES = Kind(_ADABOOST, is_standardised=False)

_BOOSTING_SPACE: Space = {
    "n_estimators": Range(20, 200),
    "learning_rate": Range(0.02, 0.3),
    "max_depth": Range(2, 6),
}
_GRADIENT_BOOSTING = _trees(
    "sklearn.ensemble.GradientBoosting", defaults={"max_features": "sqrt"}, space=_BOOSTING_SPACE
)
_HIST_GRADIENT_BOOSTING = _trees(
    "sklearn.ensemble.HistGradientBoosting",
    defaults={"max_leaf_nodes": 15},
    space={"learning_rate": Range(0.02, 0.3), "max_leaf_nodes": Range(4, 31)},
)
_XGBOOST = _trees(
    "xgboost.XGB",
    defaults={"n_estimators": 100, "max_depth": 4, "learning_rate": 0.1, "n_jobs": 1},
    space=_BOOSTING_SPACE,
)
_LIGHTGBM = _trees(
    "lightgbm.LGBM", defaults={"num_leaves": 15, "verbose": -1, "n_jobs": 1}, space=_BOOSTING_SPACE
)

KINDS = {
    "mlp": _MLP,
    "small_mlp": _SMALL_MLP,
    "knn": _KNN,
    "svm": _SVM,
    "linear_svm": _LINEAR_SVM,
    "ridge": _RIDGE,
    "logistic": _LOGISTIC,
    "lda": _LDA,
    "qda": _QDA,
    "naive_bayes": _NAIVE_BAYES,
    "kernel_naive_bayes": _KERNEL_NAIVE_BAYES,
    "tree": _TREE,
    "random_forest": _RANDOM_FOREST,
    "extra_trees": _EXTRA_TREES,
    "bagged_trees": _BAGGED_TREES,
    "boosted_trees": _BOOSTED_TREES,
    "gradient_boosting": _GRADIENT_BOOSTING,
    "hist_gradient_boosting": _HIST_GRADIENT_BOOSTING,
    "xgboost": _XGBOOST,
    "lightgbm": _LIGHTGBM,
    "dnn": _deep("dnn"),
    "cnn": _deep("cnn"),
    "transformer": _deep("transformer"),
    "hybrid": _deep("hybrid"),
    "gru": _deep("gru"),
    "lstm": _deep("lstm"),
    "bilstm": _deep("bilstm"),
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

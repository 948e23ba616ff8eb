"""One estimator of every family that converts, and real data. The benchmarks use them too."""

import warnings
from functools import cache

import numpy as np
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn import datasets, ensemble, linear_model, svm
from sklearn.base import clone
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.model_selection import train_test_split
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from xgboost import XGBClassifier, XGBRegressor

from crankwise.codegen.kernel_bayes import KernelNaiveBayes

TREES = {
    "tree": DecisionTreeClassifier(),
    "random forest": ensemble.RandomForestClassifier(14),
    "random forest, mixed leaves": ensemble.RandomForestClassifier(15, min_samples_leaf=2),
    "extra trees": ensemble.ExtraTreesClassifier(10),
    "bagged trees": ensemble.BaggingClassifier(n_estimators=10, max_features=0.7),
    "AdaBoost": ensemble.AdaBoostClassifier(DecisionTreeClassifier(max_depth=2), n_estimators=20),
    "gradient boosting": ensemble.GradientBoostingClassifier(n_estimators=15),
    "histogram boosting": ensemble.HistGradientBoostingClassifier(max_iter=15),
    "XGBoost": XGBClassifier(n_estimators=15, n_jobs=1),
    "LightGBM": LGBMClassifier(n_estimators=15, verbose=-1, n_jobs=1),
}
_SMOOTH = {
    "ridge": linear_model.RidgeClassifier(),
    "logistic": linear_model.LogisticRegression(),
    "linear SVM": svm.LinearSVC(),
    **{
        f"SVC, {kernel}": svm.SVC(kernel=kernel, coef0=0.5)
        for kernel in ("linear", "poly", "rbf", "sigmoid")
    },
    "kNN, k = 5": KNeighborsClassifier(5),
    "kNN, k = 100, by distance": KNeighborsClassifier(100, weights="distance"),
    "LDA": LinearDiscriminantAnalysis(),
    "QDA": QuadraticDiscriminantAnalysis(reg_param=0.01),
    "Gaussian naive Bayes": GaussianNB(),
    "kernel naive Bayes": KernelNaiveBayes(),
    **{
        f"MLP, {activation}": MLPClassifier(
            (16, 9), activation=activation, learning_rate_init=0.01, max_iter=60
        )
        for activation in ("relu", "tanh", "logistic", "identity")
    },
}
CLASSIFIERS = TREES | {
    name: make_pipeline(StandardScaler(), model) for name, model in _SMOOTH.items()
}
REGRESSORS = {
    "ridge": linear_model.Ridge(0.1),
    "MLP": MLPRegressor(hidden_layer_sizes=(12, 5), learning_rate_init=0.05, max_iter=80),
    "MLP, tanh": MLPRegressor(
        hidden_layer_sizes=(8,), activation="tanh", learning_rate_init=0.05, max_iter=80
    ),
    "SVR": svm.SVR(C=100),
    "tree": DecisionTreeRegressor(max_depth=5),
    "random forest": ensemble.RandomForestRegressor(8, max_depth=5),
    "bagged trees": ensemble.BaggingRegressor(n_estimators=4, max_features=0.7),
    "gradient boosting": ensemble.GradientBoostingRegressor(n_estimators=15),
    "histogram boosting": ensemble.HistGradientBoostingRegressor(max_iter=15),
    "XGBoost": XGBRegressor(n_estimators=15, max_depth=4, n_jobs=1),
    "LightGBM": LGBMRegressor(n_estimators=15, verbose=-1, n_jobs=1),
}


def fitted(model, X, y, **arguments):
    model = clone(model)
    model.set_params(**{key: 0 for key in model.get_params() if key.endswith("random_state")})
    with warnings.catch_warnings(action="ignore"):
        return model.fit(X, y, **arguments)


def with_noisy_copies(held, count=3000):
    rng = np.random.default_rng(1)
    return np.vstack(
        [
            held,
            rng.choice(held, count)
            + 0.3 * held.std(axis=0) * rng.normal(size=(count, held.shape[1])),
        ]
    )


@cache
def bundled(name):
    """Training rows, their labels, and unseen rows: those held out, then noisy copies of them."""
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    train, held, labels, _ = train_test_split(X, y, test_size=0.3, random_state=0)
    return train, labels, with_noisy_copies(held)

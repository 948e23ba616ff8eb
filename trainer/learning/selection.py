"""Ranking and choosing features. Each ranker gives a score a feature, higher for the more useful."""

import warnings
from collections.abc import Callable

import numpy as np
from scipy import stats
from scipy.spatial.distance import cdist
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.feature_selection import f_classif, mutual_info_classif
from sklearn.model_selection import GroupKFold
from sklearn.preprocessing import StandardScaler

from crankwise.codegen.fixed import Floats, Ints

Ranker = Callable[[Floats, Ints, Ints, int], Floats]
"""From features, classes, runs and a seed."""

BINS = 10
NEIGHBOURS, RELIEF_ROWS = 10, 600
FOLDS, TESTED_ROWS, SHUFFLES = 4, 300, 2
PPFS_ALPHA, PPFS_CANDIDATES = 0.005, 96


def _anova(X: Floats, y: Ints, runs: Ints, seed: int) -> Floats:
    return f_classif(X, y)[0]


def _chi2(X: Floats, y: Ints, runs: Ints, seed: int) -> Floats:
    """Pearson's statistic between the class and the feature's deciles, so that features may be negative."""
    deciles, classes = (
        (stats.rankdata(X, "min", axis=0).astype(np.int64) - 1) * BINS // len(X),
        y.max() + 1,
    )
    counts = np.array(
        [np.bincount(own * classes + y, minlength=BINS * classes) for own in deciles.T]
    ).reshape(-1, BINS, classes)
    expected = counts.sum(axis=2, keepdims=True) * counts.sum(axis=1, keepdims=True) / len(X)
    return ((counts - expected) ** 2 / np.maximum(expected, 1e-12)).sum(axis=(1, 2))


def _kruskal(X: Floats, y: Ints, runs: Ints, seed: int) -> Floats:
    return stats.kruskal(*(X[y == c] for c in np.unique(y))).statistic


def _mrmr(X: Floats, y: Ints, runs: Ints, seed: int) -> Floats:
    """Greedily, the most mutual information with the class for its mean rank correlation with those before it."""
    relevance = mutual_info_classif(X, y, random_state=seed)
    alike = np.nan_to_num(np.abs(np.atleast_2d(np.corrcoef(stats.rankdata(X, axis=0).T))), nan=1.0)
    scores, redundancy = np.zeros(X.shape[1]), np.zeros(X.shape[1])
    for taken in range(X.shape[1]):
        merit = relevance / np.maximum(redundancy / taken, 0.1) if taken else relevance
        best = np.where(scores > 0, -np.inf, merit).argmax()
        scores[best], redundancy = X.shape[1] - taken, redundancy + alike[best]
    return scores


def _relieff(X: Floats, y: Ints, runs: Ints, seed: int) -> Floats:
    X, shares = X / np.maximum(np.ptp(X, axis=0), 1e-300), np.bincount(y) / len(y)
    rows, scores = (
        np.random.default_rng(seed).permutation(len(X))[:RELIEF_ROWS],
        np.zeros(X.shape[1]),
    )
    distances = cdist(X[rows], X, "cityblock")
    distances[np.arange(len(rows)), rows] = np.inf
    for c in np.unique(y):
        nearest = np.flatnonzero(y == c)[np.argsort(distances[:, y == c], axis=1)[:, :NEIGHBOURS]]
        weights = np.where(y[rows] == c, -1, shares[c] / np.maximum(1 - shares[y[rows]], 1e-12))
        scores += weights @ np.abs(X[rows, None] - X[nearest]).mean(axis=1)
    return scores / len(rows)


def _forest(X: Floats, y: Ints, runs: Ints, seed: int) -> Floats:
    return (
        RandomForestClassifier(60, class_weight="balanced", random_state=seed)
        .fit(X, y)
        .feature_importances_
    )


def _shuffling_losses(X: Floats, shuffled: Floats, y: Ints, runs: Ints, seed: int) -> Floats:
    """How much a forest's squared error on unseen runs grows when a part of each feature is shuffled, by record."""
    rng, losses = np.random.default_rng(seed), []
    groups = runs if len(set(runs)) >= FOLDS else np.arange(len(y))
    for train, test in GroupKFold(FOLDS, shuffle=True, random_state=seed).split(X, y, groups):
        test = rng.permutation(test)[:TESTED_ROWS]
        forest = ExtraTreesClassifier(
            30, max_features=0.5, min_samples_leaf=3, random_state=seed
        ).fit(X[train], y[train])
        losses.append(np.zeros((len(test), X.shape[1])))
        for columns in np.array_split(np.arange(X.shape[1]), 1 + X.shape[1] ** 2 // 8000):
            for others in rng.integers(len(X), size=(SHUFFLES, len(test))):
                trials = np.tile(X[test].astype(np.float32), (len(columns) + 1, 1, 1))
                trials[np.arange(len(columns)), :, columns] += (shuffled[others] - shuffled[test])[
                    :, columns
                ].T
                chances = forest.predict_proba(trials.reshape(-1, X.shape[1])).reshape(
                    len(trials), len(test), -1
                )
                errors = ((chances - (y[test, None] == forest.classes_)) ** 2).sum(axis=2)
                losses[-1][:, columns] += (errors[:-1] - errors[-1]).T
    return np.vstack(losses)


def _permutation(X: Floats, y: Ints, runs: Ints, seed: int) -> Floats:
    return _shuffling_losses(X, X, y, runs, seed).mean(axis=0)


RANKERS: dict[str, Ranker] = {
    "anova": _anova,
    "chi2": _chi2,
    "kruskal": _kruskal,
    "mrmr": _mrmr,
    "relieff": _relieff,
    "forest": _forest,
    "permutation": _permutation,
}


def ranks(method: str, X: Floats, y: Ints, runs: Ints, seed: int) -> Floats:
    """1 for the best feature. `combined` ranks by the mean of all the others' ranks."""
    if method == "combined":
        return stats.rankdata(
            np.mean([ranks(other, X, y, runs, seed) for other in RANKERS], axis=0), "ordinal"
        )
    with warnings.catch_warnings(action="ignore"):  # constant features score NaN
        return stats.rankdata(
            -np.nan_to_num(RANKERS[method](X, y, runs, seed), nan=-np.inf), "ordinal"
        )


def markov_blanket(X: Floats, y: Ints, runs: Ints, seed: int) -> Ints:
    """Predictive permutation feature selection, best first.

    It shrinks a set of candidates to those that predict better than shuffled, given all the rest. Unlike the
    original it shuffles only what the rest do not explain linearly, since a forest also leans on mere echoes.
    """

    def chances(columns: Ints) -> tuple[Floats, Floats]:
        own = StandardScaler().fit_transform(X[:, columns])
        precision = np.linalg.inv(own.T @ own / len(own) + 1e-6 * np.eye(len(columns)))
        losses = _shuffling_losses(own, own @ precision / np.diag(precision), y, runs, seed)
        with warnings.catch_warnings(action="ignore"):
            chance = stats.ttest_1samp(losses, 0, alternative="greater").pvalue
        return np.nan_to_num(chance, nan=1.0), losses.mean(axis=0)

    # A test of all at once is out of reach for hundreds of features, so two cheap rankers nominate.
    nominated = np.minimum(*(ranks(method, X, y, runs, seed) for method in ("anova", "forest")))
    blanket = np.sort(np.argsort(nominated, kind="stable")[:PPFS_CANDIDATES])
    while True:
        chance, loss = chances(blanket)
        doubtful = np.flatnonzero(chance > PPFS_ALPHA)
        doubtful = doubtful[doubtful != loss.argmax()]
        if not len(doubtful):
            return blanket[np.argsort(-loss, kind="stable")]
        # Only the weakest go at once, since two that repeat each other both look doubtful.
        blanket = np.delete(
            blanket, doubtful[np.argsort(loss[doubtful], kind="stable")][: (len(doubtful) + 2) // 3]
        )


def select(method: str, keep: int | None, X: Floats, y: Ints, runs: Ints, seed: int) -> Ints:
    """The chosen columns, in their own order. By default half of them, or the whole blanket."""
    if method == "ppfs":
        return np.sort(markov_blanket(X, y, runs, seed)[:keep])
    return np.flatnonzero(ranks(method, X, y, runs, seed) <= (keep or (X.shape[1] + 1) // 2))

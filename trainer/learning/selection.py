"""Ranking and choosing features.

Throughout, X is shaped (cycle, feature), and y and `runs` give each cycle's class and run.
"""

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
"""From X, y, the runs and a seed to a score for each feature, higher for the more useful."""

DECILES = 10
LEAST_REDUNDANCY = 0.1  # keeps mRMR from preferring noise, which is like nothing else
RELIEF_NEIGHBOURS = 10
RELIEF_ROWS = 600
SHUFFLING_FOLDS = 4
SHUFFLED_ROWS = 300  # in each fold
SHUFFLES = 2
SHUFFLED_VALUES_AT_ONCE = 8000  # for each row, which bounds the memory
PPFS_SIGNIFICANCE = 0.005
PPFS_CANDIDATES = 96


def _anova(X: Floats, y: Ints, runs: Ints, seed: int) -> Floats:
    f_values, _ = f_classif(X, y)
    return f_values


def _chi2(X: Floats, y: Ints, runs: Ints, seed: int) -> Floats:
    """Pearson's statistic between the class and the feature's deciles, so X may be negative."""
    deciles = (stats.rankdata(X, "min", axis=0).astype(np.int64) - 1) * DECILES // len(X)
    counts = np.zeros((X.shape[1], DECILES, y.max() + 1))
    for feature in range(X.shape[1]):
        np.add.at(counts[feature], (deciles[:, feature], y), 1)
    expected = counts.sum(axis=2, keepdims=True) * counts.sum(axis=1, keepdims=True) / len(X)
    return ((counts - expected) ** 2 / np.maximum(expected, 1e-12)).sum(axis=(1, 2))


def _kruskal(X: Floats, y: Ints, runs: Ints, seed: int) -> Floats:
    return stats.kruskal(*(X[y == label] for label in np.unique(y))).statistic


def _mrmr(X: Floats, y: Ints, runs: Ints, seed: int) -> Floats:
    """Greedily, the most mutual information for the mean rank correlation with those taken."""
    count = X.shape[1]
    relevance = mutual_info_classif(X, y, random_state=seed)
    correlations = np.atleast_2d(np.corrcoef(stats.rankdata(X, axis=0).T))
    likeness = np.nan_to_num(np.abs(correlations), nan=1.0)
    scores = np.zeros(count)
    redundancy = np.zeros(count)
    for taken in range(count):
        merit = relevance / np.maximum(redundancy / taken, LEAST_REDUNDANCY) if taken else relevance
        best = np.where(scores > 0, -np.inf, merit).argmax()
        scores[best] = count - taken
        redundancy += likeness[best]
    return scores


def _relieff(X: Floats, y: Ints, runs: Ints, seed: int) -> Floats:
    """A feature gains where it differs from near cycles of other classes, and not of its own."""
    X = X / np.maximum(np.ptp(X, axis=0), 1e-300)
    class_shares = np.bincount(y) / len(y)
    rows = np.random.default_rng(seed).permutation(len(X))[:RELIEF_ROWS]
    distances = cdist(X[rows], X, "cityblock")
    distances[np.arange(len(rows)), rows] = np.inf
    share_of_other_classes = np.maximum(1 - class_shares[y[rows]], 1e-12)
    scores = np.zeros(X.shape[1])
    for label in np.unique(y):
        members = np.flatnonzero(y == label)
        nearest = members[np.argsort(distances[:, members], axis=1)[:, :RELIEF_NEIGHBOURS]]
        weights = np.where(y[rows] == label, -1, class_shares[label] / share_of_other_classes)
        scores += weights @ np.abs(X[rows, None] - X[nearest]).mean(axis=1)
    return scores / len(rows)


def _forest(X: Floats, y: Ints, runs: Ints, seed: int) -> Floats:
    forest = RandomForestClassifier(60, class_weight="balanced", random_state=seed)
    return forest.fit(X, y).feature_importances_


def _shuffling_losses(X: Floats, shuffled_part: Floats, y: Ints, runs: Ints, seed: int) -> Floats:
    """How much a forest's squared error on unseen runs grows when a feature is shuffled.

    Only `shuffled_part` of each value moves. The result is shaped (tested cycle, feature).
    """
    rng = np.random.default_rng(seed)
    count = X.shape[1]
    groups = runs if len(set(runs)) >= SHUFFLING_FOLDS else np.arange(len(y))
    folds = GroupKFold(SHUFFLING_FOLDS, shuffle=True, random_state=seed)
    batches = np.array_split(np.arange(count), 1 + count**2 // SHUFFLED_VALUES_AT_ONCE)
    losses = []
    for train, test in folds.split(X, y, groups):
        test = rng.permutation(test)[:SHUFFLED_ROWS]
        forest = ExtraTreesClassifier(30, max_features=0.5, min_samples_leaf=3, random_state=seed)
        forest.fit(X[train], y[train])
        is_true_class = y[test, None] == forest.classes_
        fold_losses = np.zeros((len(test), count))
        for columns in batches:
            for donors in rng.integers(len(X), size=(SHUFFLES, len(test))):
                # A copy of the rows for each shuffled column, and a last one that stays as it is.
                copies = np.tile(X[test].astype(np.float32), (len(columns) + 1, 1, 1))
                changes = shuffled_part[donors] - shuffled_part[test]
                copies[np.arange(len(columns)), :, columns] += changes[:, columns].T
                chances = forest.predict_proba(copies.reshape(-1, count))
                chances = chances.reshape(len(copies), len(test), -1)
                errors = ((chances - is_true_class) ** 2).sum(axis=2)
                fold_losses[:, columns] += (errors[:-1] - errors[-1]).T
        losses.append(fold_losses)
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
        mean_ranks = np.mean([ranks(other, X, y, runs, seed) for other in RANKERS], axis=0)
        return stats.rankdata(mean_ranks, "ordinal")
    with warnings.catch_warnings(action="ignore"):  # constant features score NaN
        scores = RANKERS[method](X, y, runs, seed)
    return stats.rankdata(-np.nan_to_num(scores, nan=-np.inf), "ordinal")


def markov_blanket(X: Floats, y: Ints, runs: Ints, seed: int) -> Ints:
    """Predictive permutation feature selection (PPFS): the columns that it keeps, best first.

    It shrinks a set of candidates to those that predict better than shuffled, given all the rest.
    Unlike the original it shuffles only what the rest do not explain linearly, since a forest
    also leans on features that merely echo others.
    """
    # A test of all at once is out of reach for hundreds of features, so two cheap rankers nominate.
    best_ranks = np.minimum(ranks("anova", X, y, runs, seed), ranks("forest", X, y, runs, seed))
    blanket = np.sort(np.argsort(best_ranks, kind="stable")[:PPFS_CANDIDATES])
    while True:
        values = StandardScaler().fit_transform(X[:, blanket])
        precision = np.linalg.inv(values.T @ values / len(values) + 1e-6 * np.eye(len(blanket)))
        unexplained = values @ precision / np.diag(precision)
        losses = _shuffling_losses(values, unexplained, y, runs, seed)
        with warnings.catch_warnings(action="ignore"):
            p_values = stats.ttest_1samp(losses, 0, alternative="greater").pvalue
        mean_losses = losses.mean(axis=0)

        doubtful = np.flatnonzero(np.nan_to_num(p_values, nan=1.0) > PPFS_SIGNIFICANCE)
        doubtful = doubtful[doubtful != mean_losses.argmax()]
        if not len(doubtful):
            return blanket[np.argsort(-mean_losses, kind="stable")]
        # Only the weakest third go at once, since two that repeat each other both look doubtful.
        weakest_first = doubtful[np.argsort(mean_losses[doubtful], kind="stable")]
        blanket = np.delete(blanket, weakest_first[: (len(doubtful) + 2) // 3])


def select(method: str, keep: int | None, X: Floats, y: Ints, runs: Ints, seed: int) -> Ints:
    """The chosen columns, in their own order. By default half of them, or the whole blanket."""
    if method == "ppfs":
        return np.sort(markov_blanket(X, y, runs, seed)[:keep])
    half = (X.shape[1] + 1) // 2
    return np.flatnonzero(ranks(method, X, y, runs, seed) <= (keep or half))

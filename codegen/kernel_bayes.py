"""Naive Bayes with kernel density estimates, which scikit-learn lacks."""

from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from crankwise.codegen.fixed import Floats

TAIL_BANDWIDTHS = 6.0  # past a class's data, where a kernel has fallen below the floor
FLOOR = 1e-6  # of a uniform density over the feature's range
NARROWEST_KERNEL = 1e-3  # of the feature's range, for a class in which it is constant
SILVERMAN_FACTOR = 1.06  # times the deviation and n**-0.2: the best bandwidth for normal data
QUARTILES_APART = 1.349  # standard deviations, in normal data
MOST_KNOTS = 4097


class _Density(NamedTuple):
    """One class's, for each feature."""

    low: Floats
    high: Floats
    log_values: Floats
    """At evenly spaced knots from `low` to `high`, shaped (feature, knot)."""


class KernelNaiveBayes(ClassifierMixin, BaseEstimator):
    """Each feature has a Gaussian kernel density for each class.

    The kernels' width is Silverman's times `bandwidth`. The log-density is kept at `knots` points
    and interpolated, so the model's size does not grow with the data. Far from a class's data it
    levels off at a floor that all classes share.
    """

    def __init__(self, bandwidth: float = 1.0, knots: int = 65) -> None:
        self.bandwidth = bandwidth
        self.knots = knots

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        X, y = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(y)
        if not self.bandwidth > 0 or not 3 <= self.knots <= MOST_KNOTS:
            raise ValueError(f"bandwidth must be above 0, and knots from 3 to {MOST_KNOTS}.")
        self.classes_, class_of_row = np.unique(y, return_inverse=True)
        weights = np.ones(len(y))
        if sample_weight is not None:
            weights = np.asarray(sample_weight, dtype=np.float64)
        self.class_prior_ = np.bincount(class_of_row, weights) / weights.sum()

        ranges = np.ptp(X, axis=0)
        ranges[ranges == 0] = 1.0
        densities = []
        for number in range(len(self.classes_)):
            in_class = class_of_row == number
            densities.append(self._density(X[in_class], weights[in_class], ranges))
        self.low_ = np.array([density.low for density in densities])
        self.high_ = np.array([density.high for density in densities])
        self.log_densities_ = np.array([density.log_values for density in densities])
        return self

    def _kernel_widths(self, X: Floats, ranges: Floats) -> Floats:
        lower, upper = np.percentile(X, [25, 75], axis=0)
        by_quartiles = (upper - lower) / QUARTILES_APART
        deviation = X.std(axis=0)
        deviation = np.where(by_quartiles > 0, np.minimum(deviation, by_quartiles), deviation)
        widths = self.bandwidth * SILVERMAN_FACTOR * deviation * len(X) ** -0.2
        # No narrower than the knots can follow.
        narrowest = np.maximum(np.ptp(X, axis=0) / self.knots, NARROWEST_KERNEL * ranges)
        return np.maximum(widths, narrowest)

    def _density(self, X: Floats, weights: Floats, ranges: Floats) -> _Density:
        widths = self._kernel_widths(X, ranges)
        low = X.min(axis=0) - TAIL_BANDWIDTHS * widths
        high = X.max(axis=0) + TAIL_BANDWIDTHS * widths
        sums = [
            weights @ np.exp(-0.5 * ((knot - X) / widths) ** 2)
            for knot in np.linspace(low, high, self.knots)
        ]
        area = weights.sum() * widths * np.sqrt(2 * np.pi)
        floor = FLOOR / ranges
        log_values = np.log(np.array(sums) / area + floor)
        log_values[[0, -1]] = np.log(floor)
        return _Density(low, high, log_values.T)

    def log_terms(self, X: Floats) -> Floats:
        """Log-densities shaped (row, class, feature)."""
        shares = np.clip((X[:, None] - self.low_) / (self.high_ - self.low_), 0, 1)
        places = shares * (self.knots - 1)
        knots = np.minimum(places.astype(np.int64), self.knots - 2)
        classes, features = np.indices(self.low_.shape)
        below = self.log_densities_[classes, features, knots]
        above = self.log_densities_[classes, features, knots + 1]
        return below + (above - below) * (places - knots)

    def predict_proba(self, X: Any) -> Floats:
        check_is_fitted(self)
        X = validate_data(self, X, dtype=np.float64, reset=False)
        return softmax(self.log_terms(X).sum(axis=2) + np.log(self.class_prior_), axis=1)

    def predict(self, X: Any) -> np.ndarray:
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

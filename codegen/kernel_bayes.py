"""Naive Bayes with kernel density estimates, which scikit-learn lacks."""

from typing import Any, Self

import numpy as np
from scipy.special import logsumexp, softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from crankwise.codegen.fixed import Floats

TAIL_BANDWIDTHS = 6.0
FLOOR = 1e-6  # of a uniform density over the feature's range


class KernelNaiveBayes(ClassifierMixin, BaseEstimator):
    """Each feature has a Gaussian kernel density for each class, with Silverman's bandwidth times `bandwidth`.

    The log-density is kept at `knots` points and interpolated, so the model's size does not grow with the data.
    Far from a class's data it levels off at a floor that all classes share.
    """

    def __init__(self, bandwidth: float = 1.0, knots: int = 65) -> None:
        self.bandwidth, self.knots = bandwidth, knots

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        X, y = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(y)
        if not self.bandwidth > 0 or not 3 <= self.knots <= 4097:
            raise ValueError("bandwidth must be above 0, and knots from 3 to 4097.")
        self.classes_, y = np.unique(y, return_inverse=True)
        weights = (
            np.ones(len(y))
            if sample_weight is None
            else np.asarray(sample_weight, dtype=np.float64)
        )
        self.class_prior_ = np.bincount(y, weights) / weights.sum()
        spans = np.where(np.ptp(X, axis=0) > 0, np.ptp(X, axis=0), 1.0)
        fitted = [
            self._densities(X[y == c], weights[y == c], spans) for c in range(len(self.classes_))
        ]
        self.low_, self.high_, self.log_densities_ = map(np.array, zip(*fitted, strict=True))
        return self

    def _densities(
        self, X: Floats, weights: Floats, spans: Floats
    ) -> tuple[Floats, Floats, Floats]:
        quartiles = np.subtract(*np.percentile(X, [75, 25], axis=0)) / 1.349
        spread = np.where(quartiles > 0, np.minimum(X.std(axis=0), quartiles), X.std(axis=0))
        # No narrower than the knots can follow.
        least = np.maximum(np.ptp(X, axis=0) / self.knots, 1e-3 * spans)
        widths = np.maximum(self.bandwidth * 1.06 * spread * len(X) ** -0.2, least)
        low, high = (
            X.min(axis=0) - TAIL_BANDWIDTHS * widths,
            X.max(axis=0) + TAIL_BANDWIDTHS * widths,
        )
        grid = np.linspace(low, high, self.knots)
        sums = [
            logsumexp(-0.5 * ((knot - X) / widths) ** 2, axis=0, b=weights[:, None])
            for knot in grid
        ]
        densities = np.logaddexp(
            np.array(sums) - np.log(weights.sum() * widths * np.sqrt(2 * np.pi)),
            np.log(FLOOR / spans),
        )
        densities[[0, -1]] = np.log(FLOOR / spans)
        return low, high, densities.T

    def log_terms(self, X: Floats) -> Floats:
        """Log-densities shaped (row, class, feature)."""
        places = np.clip((X[:, None] - self.low_) / (self.high_ - self.low_), 0, 1) * (
            self.knots - 1
        )
        knots = np.minimum(places.astype(np.int64), self.knots - 2)
        classes, features = np.indices(self.low_.shape)
        below, above = (self.log_densities_[classes, features, knots + side] for side in (0, 1))
        return below + (above - below) * (places - knots)

    def predict_proba(self, X: Any) -> Floats:
        check_is_fitted(self)
        X = validate_data(self, X, dtype=np.float64, reset=False)
        return softmax(self.log_terms(X).sum(axis=2) + np.log(self.class_prior_), axis=1)

    def predict(self, X: Any) -> np.ndarray:
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

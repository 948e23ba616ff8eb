"""Random convolutional kernels as a transformer. Integer stages define it, so the firmware repeats it exactly."""

from itertools import combinations
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.linear_model import RidgeClassifier

from crankwise.codegen.fixed import Floats, Ints, nearest
from crankwise.codegen.ir import graph
from crankwise.codegen.lowering.builder import Builder, Options
from crankwise.codegen.lowering.model import input_tensor
from crankwise.codegen.stages.rocket import MAX_TAPS, Rocket, responses

SERIES_UNIT, SERIES_LIMIT, WEIGHT_UNIT = 2**9, 2**13, 2**11
MINI_LEVELS = 3
RANKED_ROWS = 1500
SHORTEST_SERIES = MAX_TAPS + 1


class RocketTransform(TransformerMixin, BaseEstimator):
    """`most_instructions` and `most_kernels` prune it to the kernels that a ridge classifier gains most from."""

    def __init__(
        self,
        kernels: int = 1000,
        mini: bool = False,
        one_scale: bool = False,
        most_instructions: float = np.inf,
        most_kernels: float = np.inf,
        random_state: int = 0,
    ) -> None:
        self.kernels, self.mini, self.one_scale, self.random_state = (
            kernels,
            mini,
            one_scale,
            random_state,
        )
        self.most_instructions, self.most_kernels = most_instructions, most_kernels

    def fit(self, X: Floats, y: Ints) -> Self:
        rng, builder = np.random.default_rng(self.random_state), Builder(X.shape[1], 16, Options())
        # Too few features for a kernel go round again.
        x = input_tensor(X).select(
            np.resize(np.arange(X.shape[1]), max(X.shape[1], SHORTEST_SERIES))
        )
        axis = None if self.one_scale else 0
        spread = np.maximum(x.typical.std(axis=axis), 1.0)
        builder.rescale(x, x.typical.mean(axis=axis), spread / SERIES_UNIT, SERIES_LIMIT, "series")
        rows = rng.permutation(len(X))[:RANKED_ROWS]
        series = builder.graph.stages[0].reference(nearest(X[rows]))
        rocket = self._mini(series, rng) if self.mini else self._random(series.shape[1], rng)
        self.stages_ = [builder.graph.stages[0], self._pruned(rocket, series, y[rows])]
        return self

    def _random(self, length: int, rng: np.random.Generator) -> Rocket:
        sizes = rng.choice([7, 9, 11], self.kernels)
        dilations = (((length - 1) / (sizes - 1)) ** rng.random(self.kernels)).astype(np.int64)
        used, weights = (
            np.arange(MAX_TAPS) < sizes[:, None],
            np.clip(rng.normal(size=(self.kernels, MAX_TAPS)), -4, 4),
        )
        weights = (weights - weights.mean(axis=1, keepdims=True, where=used)) * used
        return Rocket(
            name="rocket",
            inputs=("series",),
            kernels=np.column_stack([sizes, dilations, rng.integers(2, size=self.kernels)]),
            weights=nearest(weights * WEIGHT_UNIT),
            levels=nearest(rng.uniform(-1, 1, (self.kernels, 1)) * WEIGHT_UNIT * SERIES_UNIT),
            mini=False,
        )

    def _mini(self, series: Ints, rng: np.random.Generator) -> Rocket:
        """Each level is a quantile of the kernel's responses to a few training rows."""
        patterns = np.array(
            [
                [2 if tap in three else -1 for tap in range(9)] + [0, 0]
                for three in combinations(range(9), 3)
            ]
        )
        dilations = np.unique(
            np.geomspace(1, (series.shape[1] - 1) // 8, -(-self.kernels // len(patterns))).astype(
                int
            )
        )
        chosen = np.sort(rng.permutation(len(dilations) * len(patterns))[: self.kernels])
        dilation, pattern = np.divmod(chosen, len(patterns))
        kernels = np.column_stack([np.full(len(chosen), 9), dilations[dilation], 1 - dilation % 2])
        shares = (np.arange(MINI_LEVELS) + rng.random((len(chosen), 1))) / MINI_LEVELS
        levels = np.zeros(shares.shape, dtype=np.int64)
        for some, found in responses(series[:32], kernels, patterns[pattern]):
            levels[some] = [
                np.quantile(found[:, n], shares[kernel]) for n, kernel in enumerate(some)
            ]
        return Rocket(
            name="rocket",
            inputs=("series",),
            kernels=kernels,
            weights=patterns[pattern],
            levels=levels,
            mini=True,
        )

    def _pruned(self, rocket: Rocket, series: Ints, y: Ints) -> Rocket:
        """Drops the less useful third in turn, since what a kernel is worth changes as its likes go."""
        sizes, dilations, padded = rocket.kernels.T
        places = series.shape[1] - (1 - padded) * (sizes - 1) * dilations
        costs = 100 + places * (
            30 if self.mini else 14 + 7 * sizes
        )  # Cortex-M4 instructions, about
        shared = 25 * series.shape[1] * len(set(dilations)) * self.mini

        def fitting(order: Ints) -> int:
            return max(
                1,
                int(
                    min(
                        (costs[order].cumsum() + shared <= self.most_instructions).sum(),
                        self.most_kernels,
                    )
                ),
            )

        kept = np.arange(len(costs))
        if fitting(kept) < len(kept):
            pooled = np.vstack(
                [
                    rocket.reference(part)
                    for part in np.array_split(series, 1 + len(series) // graph.BATCH)
                ]
            )
            pooled = (
                (pooled - pooled.mean(axis=0)) / np.maximum(pooled.std(axis=0), 1e-9)
            ).reshape(len(y), len(kept), -1)
        while fitting(kept) < len(kept):
            weights = (
                RidgeClassifier(alpha=len(y) / 30).fit(pooled[:, kept].reshape(len(y), -1), y).coef_
            )
            worth = (weights.reshape(-1, len(kept), pooled.shape[2]) ** 2).sum(axis=(0, 2)) / costs[
                kept
            ]
            order = kept[np.argsort(-worth, kind="stable")]
            kept = np.sort(order[: max(fitting(order), 2 * len(kept) // 3)])
        return rocket.model_copy(
            update={key: getattr(rocket, key)[kept] for key in ("kernels", "weights", "levels")}
        )

    def transform(self, X: Any) -> Floats:
        return graph.evaluate(self.stages_, {graph.FEATURES: nearest(X)}, ["rocket"])[
            "rocket"
        ].astype(np.float64)

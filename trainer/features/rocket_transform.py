"""ROCKET as a scikit-learn transformer. It runs the firmware's own integer stages."""

from itertools import combinations
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.linear_model import RidgeClassifier

from crankwise.codegen.fixed import Floats, Ints, nearest
from crankwise.codegen.ir import graph
from crankwise.codegen.lowering.builder import Builder
from crankwise.codegen.lowering.model import input_tensor
from crankwise.codegen.lowering.options import Options
from crankwise.codegen.stages.rocket import MAX_TAPS, Rocket, responses

SERIES_UNIT = 2**9  # steps in one standard deviation of the series
SERIES_LIMIT = 2**13  # it saturates at 16 deviations
WEIGHT_UNIT = 2**11
SHORTEST_SERIES = MAX_TAPS + 1
RANKED_ROWS = 1500  # enough to rank the kernels by

MINI_TAPS = 9
MINI_LEVELS = 3  # thresholds for each kernel
MINI_LEVEL_ROWS = 32  # whose responses set those thresholds

# Cortex-M4 instructions, about.
COST_A_KERNEL = 100
COST_A_PLACE = 14
COST_A_TAP = 7
MINI_COST_A_PLACE = 30
MINI_COST_A_DILATED_SAMPLE = 25


class RocketTransform(TransformerMixin, BaseEstimator):
    """`most_instructions` and `most_kernels` prune it to the kernels that a classifier gains from.

    With `one_scale` the inputs are samples, and are all scaled alike.
    """

    def __init__(
        self,
        kernels: int = 1000,
        mini: bool = False,
        one_scale: bool = False,
        most_instructions: float = np.inf,
        most_kernels: float = np.inf,
        random_state: int = 0,
    ) -> None:
        self.kernels = kernels
        self.mini = mini
        self.one_scale = one_scale
        self.most_instructions = most_instructions
        self.most_kernels = most_kernels
        self.random_state = random_state

    def fit(self, X: Floats, y: Ints) -> Self:
        rng = np.random.default_rng(self.random_state)
        scaling = self._scaling(X)
        rows = rng.permutation(len(X))[:RANKED_ROWS]
        series = scaling.reference(nearest(X[rows]))
        rocket = self._mini(series, rng) if self.mini else self._random(series.shape[1], rng)
        self.stages_ = [scaling, self._pruned(rocket, series, y[rows])]
        return self

    def transform(self, X: Any) -> Floats:
        pooled = graph.evaluate(self.stages_, {graph.FEATURES: nearest(X)}, ["rocket"])
        return pooled["rocket"].astype(np.float64)

    def _scaling(self, X: Floats) -> Any:
        """The stage that standardises the inputs into a series."""
        width = X.shape[1]
        # Too few features for a kernel go round again.
        columns = np.resize(np.arange(width), max(width, SHORTEST_SERIES))
        inputs = input_tensor(X).select(columns)
        axis = None if self.one_scale else 0
        centre = inputs.typical.mean(axis=axis)
        spread = np.maximum(inputs.typical.std(axis=axis), 1.0)
        builder = Builder(width, 16, Options())
        builder.rescale(inputs, centre, spread / SERIES_UNIT, SERIES_LIMIT, "series")
        return builder.graph.stages[0]

    def _random(self, length: int, rng: np.random.Generator) -> Rocket:
        taps = rng.choice([7, 9, 11], self.kernels)
        widest_dilation = (length - 1) / (taps - 1)
        dilations = (widest_dilation ** rng.random(self.kernels)).astype(np.int64)
        is_used = np.arange(MAX_TAPS) < taps[:, None]
        weights = np.clip(rng.normal(size=(self.kernels, MAX_TAPS)), -4, 4)
        weights = (weights - weights.mean(axis=1, keepdims=True, where=is_used)) * is_used
        is_padded = rng.integers(2, size=self.kernels)
        levels = rng.uniform(-1, 1, (self.kernels, 1))
        return Rocket(
            name="rocket",
            inputs=("series",),
            kernels=np.column_stack([taps, dilations, is_padded]),
            weights=nearest(weights * WEIGHT_UNIT),
            levels=nearest(levels * WEIGHT_UNIT * SERIES_UNIT),
            mini=False,
        )

    def _mini(self, series: Ints, rng: np.random.Generator) -> Rocket:
        """Each level is a quantile of the kernel's responses to a few training rows."""
        patterns = _mini_patterns()
        dilation_count = -(-self.kernels // len(patterns))
        widest_dilation = (series.shape[1] - 1) // (MINI_TAPS - 1)
        dilations = np.unique(np.geomspace(1, widest_dilation, dilation_count).astype(int))
        chosen = np.sort(rng.permutation(len(dilations) * len(patterns))[: self.kernels])
        dilation_numbers, pattern_numbers = np.divmod(chosen, len(patterns))
        is_padded = 1 - dilation_numbers % 2
        taps = np.full(len(chosen), MINI_TAPS)
        kernels = np.column_stack([taps, dilations[dilation_numbers], is_padded])
        weights = patterns[pattern_numbers]

        quantiles = (np.arange(MINI_LEVELS) + rng.random((len(chosen), 1))) / MINI_LEVELS
        levels = np.zeros(quantiles.shape, dtype=np.int64)
        for numbers, outputs in responses(series[:MINI_LEVEL_ROWS], kernels, weights):
            for place, number in enumerate(numbers):
                levels[number] = np.quantile(outputs[:, place], quantiles[number])
        return Rocket(
            name="rocket",
            inputs=("series",),
            kernels=kernels,
            weights=weights,
            levels=levels,
            mini=True,
        )

    def _pruned(self, rocket: Rocket, series: Ints, y: Ints) -> Rocket:
        """Drop the least useful third in turn, since a kernel's worth changes as its likes go."""
        taps, dilations, is_padded = rocket.kernels.T
        places = series.shape[1] - (1 - is_padded) * (taps - 1) * dilations
        if self.mini:
            costs = COST_A_KERNEL + places * MINI_COST_A_PLACE
            shared_cost = MINI_COST_A_DILATED_SAMPLE * series.shape[1] * len(set(dilations))
        else:
            costs = COST_A_KERNEL + places * (COST_A_PLACE + COST_A_TAP * taps)
            shared_cost = 0

        def affordable(order: Ints) -> int:
            """How many kernels fit, taken in this order."""
            in_time = (costs[order].cumsum() + shared_cost <= self.most_instructions).sum()
            return max(1, int(min(in_time, self.most_kernels)))

        kept = np.arange(len(costs))
        if affordable(kept) == len(kept):
            return rocket
        outputs = _standardised_outputs(rocket, series)
        while affordable(kept) < len(kept):
            ridge = RidgeClassifier(alpha=len(y) / 30).fit(outputs[:, kept].reshape(len(y), -1), y)
            weights = ridge.coef_.reshape(-1, len(kept), outputs.shape[2])
            worth = (weights**2).sum(axis=(0, 2)) / costs[kept]
            order = kept[np.argsort(-worth, kind="stable")]
            kept = np.sort(order[: max(affordable(order), 2 * len(kept) // 3)])
        tables = {key: getattr(rocket, key)[kept] for key in ("kernels", "weights", "levels")}
        return rocket.model_copy(update=tables)


def _mini_patterns() -> Ints:
    """MiniRocket's 84 kernels: three taps of 2, and six of -1."""
    patterns = []
    for heavy_taps in combinations(range(MINI_TAPS), 3):
        pattern = np.zeros(MAX_TAPS, dtype=np.int64)
        pattern[:MINI_TAPS] = -1
        pattern[list(heavy_taps)] = 2
        patterns.append(pattern)
    return np.array(patterns)


def _standardised_outputs(rocket: Rocket, series: Ints) -> Floats:
    """Shaped (row, kernel, output)."""
    batches = np.array_split(series, 1 + len(series) // graph.BATCH)
    outputs = np.vstack([rocket.reference(batch) for batch in batches])
    standardised = (outputs - outputs.mean(axis=0)) / np.maximum(outputs.std(axis=0), 1e-9)
    return standardised.reshape(len(series), len(rocket.kernels), -1)

"""Chooses scales from typical data and adds the stages that every lowering shares."""

import math
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from crankwise.codegen.fixed import (
    INT16_MAX,
    INT32_MAX,
    INT32_MIN,
    Floats,
    Ints,
    bit_length,
    nearest,
)
from crankwise.codegen.ir.graph import FEATURES, Graph, any_int32
from crankwise.codegen.stages.linear import Affine, Join, Rescale
from crankwise.codegen.stages.lookup import Lookup
from crankwise.codegen.stages.verdict import MAX_FRACTION

HEADROOM = {16: 8.0, 32: 64.0}
"""How many times further from their centre than in the typical data values may lie before they saturate."""
LIMIT = {16: INT16_MAX, 32: 2**26}
SCORE_LIMIT = 2**30 - 1  # so that the gap between two scores fits
SCORE_HEADROOM = 256.0


class TooNarrow(Exception):
    """The model's numbers span more than these words can hold."""


@dataclass(frozen=True)
class Tensor:
    """Integers and what they mean: real = stage[columns] * scale + offset."""

    stage: str
    columns: Ints
    scale: Floats
    offset: Floats
    typical: Floats
    """The real values that the floating-point model has here, a row for each typical input."""

    def __len__(self) -> int:
        return len(self.columns)

    def select(self, columns: Any) -> "Tensor":
        return Tensor(
            self.stage,
            self.columns[columns],
            self.scale[columns],
            self.offset[columns],
            self.typical[:, columns],
        )

    def scaled(self, factor: Any, addend: Any = 0.0) -> "Tensor":
        """real * factor + addend, at no cost: only the meaning changes."""
        return replace(
            self,
            scale=self.scale * factor,
            offset=self.offset * factor + addend,
            typical=self.typical * factor + addend,
        )


@dataclass(frozen=True)
class Scores:
    """One score a class, on one scale. The first highest wins."""

    stage: str
    confidence: Literal["share", "softmax"]
    unit: int


@dataclass(frozen=True)
class Options:
    backend: str = "crankwise"
    """Or emlearn."""
    trees: str = "auto"
    """Or inline, or table."""
    min_agreement: float = 0.995
    tolerance: float | None = None
    """How far a regressor may stray and still agree. By default a thousandth of the range of its values."""
    weight_bits: int | None = None
    """Of a neural network. By default 8 where they agree well enough."""
    faithful: bool = True
    """The floating-point model is the one that was validated. If not, wide words are not worth a row in a thousand."""


def centre_and_reach(typical: Floats) -> tuple[Floats, Floats]:
    """Each column's mid-range and half-range. A constant column gets a reach of its own size, at least 1."""
    low, high = typical.min(axis=0), typical.max(axis=0)
    centre, reach = (low + high) / 2, (high - low) / 2
    return centre, np.where(reach > 1e-12 * np.abs(centre), reach, np.maximum(np.abs(centre), 1.0))


def odds_step(largest: float, limit: float = SCORE_LIMIT) -> tuple[float, int]:
    """The step for log-odds up to `largest`, and the number of steps that double the odds."""
    fraction = math.floor(math.log2(limit * math.log(2) / max(largest, 1e-30)))
    return math.log(2) / 2.0 ** min(fraction, MAX_FRACTION), 2 ** min(
        max(fraction, 0), MAX_FRACTION
    )


class Builder:
    """Adds a model's stages to a graph. `bits` is the width of inputs, weights and activations."""

    def __init__(self, inputs: int, bits: int, options: Options) -> None:
        self.graph, self.bits, self.options = Graph({FEATURES: any_int32(inputs)}), bits, options

    @property
    def limit(self) -> int:
        return LIMIT[self.bits]

    def add(self, kind: Any, stem: str, *inputs: str, **fields: Any) -> str:
        return self.graph.add(kind(name=self.graph.unused(stem), inputs=inputs, **fields))

    def tensor(self, stage: str, scale: Any, offset: Any, typical: Floats) -> Tensor:
        ones = np.ones(len(self.graph.bounds(stage)))
        return Tensor(stage, np.arange(len(ones)), scale * ones, offset * ones, typical)

    def steps(self, typical: Floats, reach: Floats, influence: Floats | None) -> Floats:
        """A step for each column. One with little influence needs less precision, and gets more headroom."""
        if influence is not None:
            strongest = (
                np.minimum(reach, np.abs(typical).max(axis=0) + np.ptp(typical, axis=0)) * influence
            ).max()
            reach = np.clip(0.25 * strongest / np.maximum(influence, 1e-300), reach, 1024 * reach)
        return reach * HEADROOM[self.bits] / self.limit

    def rescale(
        self, x: Tensor, centre: Any, step: Any, limit: Any = None, stem: str = "scale"
    ) -> Tensor:
        """x about `centre` in units of `step`, saturating at `limit` steps."""
        ratio = np.clip(x.scale / step, -(2.0**30), 2.0**30)
        shifts = np.clip(30 - np.frexp(ratio)[1], 0, 62).astype(np.int64)
        multipliers = nearest(np.ldexp(ratio, shifts))
        spare = np.minimum(bit_length(multipliers & -multipliers) - 1, shifts).clip(0)
        multipliers, shifts = multipliers >> spare, shifts - spare
        reach = np.floor(
            np.minimum(
                (self.limit if limit is None else limit) / np.abs(ratio) * (1 - 1e-8), INT32_MAX
            )
        )
        middle = nearest(np.clip((centre - x.offset) / x.scale, INT32_MIN, INT32_MAX))
        low, high = (
            np.clip(middle + sign * reach.astype(np.int64), INT32_MIN, INT32_MAX)
            for sign in (-1, 1)
        )
        rows = np.stack([x.columns, low, high, middle, multipliers, shifts], axis=1)
        stage = self.add(Rescale, stem, x.stage, rows=rows)
        return self.tensor(stage, x.scale / ratio, middle * x.scale + x.offset, x.typical)

    def join(self, parts: list[Tensor]) -> Tensor:
        stages = list(dict.fromkeys(part.stage for part in parts))
        starts = dict(
            zip(stages, np.cumsum([0, *(len(self.graph.bounds(s)) for s in stages)]), strict=False)
        )
        return Tensor(
            stages[0] if len(stages) == 1 else self.add(Join, "join", *stages),
            np.concatenate([part.columns + starts[part.stage] for part in parts]),
            *(
                np.hstack([getattr(part, key) for part in parts])
                for key in ("scale", "offset", "typical")
            ),
        )

    def is_whole(self, x: Tensor) -> bool:
        return np.array_equal(x.columns, np.arange(len(self.graph.bounds(x.stage))))

    def in_words(self, x: Tensor, influence: Floats | None = None) -> Tensor:
        """x as a whole stage whose values fit this builder's words."""
        if self.is_whole(x) and self.graph.bounds(x.stage).peak <= self.limit:
            return x
        centre, reach = centre_and_reach(x.typical)
        # By a power of two, which needs no long multiplication. The step may be up to twice the finest.
        doublings = np.ceil(np.log2(self.steps(x.typical, reach, influence) / np.abs(x.scale)))
        return self.rescale(x, centre, np.abs(x.scale) * 2**doublings)

    def affine(
        self,
        x: Tensor,
        weights: Floats,
        bias: Any,
        step: Any,
        limits: tuple[int, int],
        centre: Any = 0.0,
        stem: str = "dense",
    ) -> Tensor:
        """weights @ x + bias about `centre`, in units of `step`, saturating at `limits` steps."""
        x = self.in_words(x, np.linalg.norm(weights, axis=0))
        step = step * np.ones(len(weights))
        per_step = weights * x.scale / step[:, None]
        constant = (weights @ x.offset + bias - centre) / step
        largest = np.abs(per_step).max(axis=1)
        if largest.max() >= INT32_MAX or np.abs(constant).max() >= 2.0**61:
            raise TooNarrow
        worst = np.abs(per_step) @ self.graph.bounds(x.stage).magnitudes.astype(float) + np.abs(
            constant
        )
        # Where a step is finer than 16-bit weights can reach, the row falls back on 32-bit ones.
        room = np.minimum(
            (2.0 ** (self.bits - 1) - 2) / np.maximum(largest, 1e-30),
            2.0**61 / np.maximum(worst, 1),
        )
        shifts = np.clip(np.floor(np.log2(room)), 0, 60).astype(np.int64)
        stage = self.add(
            Affine,
            stem,
            x.stage,
            weights=nearest(np.ldexp(per_step, shifts[:, None])),
            bias=nearest(np.ldexp(constant, shifts)),
            shifts=shifts,
            low=limits[0],
            high=limits[1],
        )
        return self.tensor(stage, step, centre, x.typical @ weights.T + bias)

    def dense(
        self,
        x: Tensor,
        weights: Floats,
        bias: Any,
        relu: bool = False,
        influence: Floats | None = None,
    ) -> Tensor:
        """A hidden layer, whose outputs fit this builder's words."""
        typical = x.typical @ weights.T + bias
        centre, reach = centre_and_reach(typical)
        if not relu:
            step = self.steps(typical, reach, influence)
            return self.affine(x, weights, bias, step, (-self.limit, self.limit), centre)
        # A unit that the typical data hardly wakes still gets room for its whole swing.
        step = self.steps(typical, np.maximum(typical.max(axis=0), reach), influence)
        return replace(
            self.affine(x, weights, bias, step, (0, self.limit)), typical=np.maximum(typical, 0)
        )

    def squashed(
        self, x: Tensor, weights: Floats, bias: Any, function: Any, reach: float
    ) -> Tensor:
        """A hidden layer through a function of at most 1 that has levelled off at +-reach."""
        knots, shift = (512, 12) if self.bits == 16 else (2048, 17)
        typical, half = x.typical @ weights.T + bias, knots << shift - 1
        # Where the layer's values are all small, the table's knots go where the values are.
        reach = min(reach, max(np.abs(typical).max(), 1e-30) * HEADROOM[self.bits])
        inner = self.affine(x, weights, bias, reach / half, (-half, half))
        values = function(np.linspace(-reach, reach, knots + 1))
        step = np.abs(values).max() / self.limit
        stage = self.add(
            Lookup,
            "activation",
            inner.stage,
            tables=nearest(values / step)[None],
            first=-half,
            shift=shift,
        )
        return self.tensor(stage, step, 0.0, function(typical))

    def _output_range(self, x: Tensor, weights: Floats, bias: Any) -> tuple[Tensor, float]:
        """x in words, and a range for the outputs that is no finer than the weights can resolve."""
        x = self.in_words(x, np.linalg.norm(weights, axis=0))
        finest = np.abs(weights * x.scale).max() / (2.0 ** (self.bits - 1) - 2)
        return x, max(
            np.abs(x.typical @ weights.T + bias).max() * SCORE_HEADROOM, finest * SCORE_LIMIT, 1e-30
        )

    def scores(self, x: Tensor, weights: Floats, bias: Any) -> Scores:
        """Log-odds from a last linear layer. One row means two classes, and is the second one's score."""
        weights, bias = np.atleast_2d(weights), np.ones(len(np.atleast_2d(weights))) * bias
        if len(weights) == 1:
            weights, bias = np.vstack([0 * weights, weights]), np.append(0.0, bias)
        else:
            # What all classes share decides nothing, and would only use up precision.
            weights, bias = weights - weights.mean(axis=0), bias - bias.mean()
        return self.log_odds(x, weights, bias)

    def log_odds(self, x: Tensor, weights: Floats, bias: Floats) -> Scores:
        x, largest = self._output_range(x, weights, bias)
        step, unit = odds_step(largest)
        if unit == 2**MAX_FRACTION:
            step = (
                largest / SCORE_LIMIT if largest < 1e-3 else step
            )  # the odds are even whatever the scale
        return Scores(
            self.affine(x, weights, bias, step, (-SCORE_LIMIT, SCORE_LIMIT), stem="scores").stage,
            "softmax",
            unit,
        )

    def value(self, x: Tensor, weights: Floats, bias: Any) -> Tensor:
        """A regressor's last linear layer."""
        weights = np.atleast_2d(weights)
        x, largest = self._output_range(x, weights, bias)
        step = 2.0 ** math.ceil(math.log2(largest / SCORE_LIMIT))
        return self.affine(x, weights, bias, step, (-SCORE_LIMIT, SCORE_LIMIT), stem="estimate")

"""Stages on squared distances: to stored points, among the nearest of them, and by class."""

from typing import TYPE_CHECKING, Annotated, Literal

import numpy as np
from pydantic import Field

from crankwise.codegen import fixed
from crankwise.codegen.fixed import INT16_MAX, INT32_MAX, Ints, round_shift
from crankwise.codegen.ir.ranges import Bounds, Proof, exact
from crankwise.codegen.stages.base import Count, Matrix, Shift, Stage, Vector

if TYPE_CHECKING:
    from crankwise.codegen.ir.stage_code import StageCode

NARROW = INT16_MAX // 2  # so that the gap between two values fits 16 bits
MAX_NEIGHBOURS = 1000
ALL_VOTES = 2**30


class PointStage(Stage):
    points: Matrix

    def distances(self, x: Ints) -> Ints:
        return (
            (x * x).sum(axis=1, keepdims=True)
            - 2 * fixed.product(x, self.points.T)
            + (self.points**2).sum(axis=1)
        )

    def furthest(self, proof: Proof, source: Bounds) -> int:
        proof.require(self.points.shape[1] == len(source), "a coordinate for each input")
        gaps = source.magnitudes + np.maximum(
            -exact(self.points.min(axis=0)), exact(self.points.max(axis=0))
        )
        proof.fits("a gap", int(gaps.max()), 32)
        proof.fits("a squared distance", int((gaps * gaps).sum()), 63)
        return int((gaps * gaps).sum())

    def arguments(self, code: "StageCode") -> str:
        """The input, its packed copy and the points, as the kernels take them."""
        count, columns = self.points.shape
        packed, tables = "CW_NULL", ["CW_NULL", "CW_NULL"]
        if max(code.input_bounds().peak, np.abs(self.points).max()) <= NARROW:
            packed = code.scratch(columns + -columns % 4, 16)
            tables[0] = code.table("narrow", np.pad(self.points, ((0, 0), (0, columns % 2))), 16)
            code.on_finish(f"cw_narrow({packed}, {code.input()}, {columns}u);")
        else:
            tables[1] = code.table("wide", self.points, 32)
        return f"{code.input()}, {packed}, &{code.constant('cw_points', 'points', [*tables, f'{count}u', f'{columns}u'])}"


class Distance(PointStage):
    """The squared distance to each point, divided by 2**shift and saturated."""

    kind: Literal["distance"] = "distance"

    shift: Shift

    def reference(self, *inputs: Ints) -> Ints:
        return np.minimum(round_shift(self.distances(inputs[0]), self.shift), INT32_MAX)

    def bounds(self, proof: Proof, *inputs: Bounds) -> Bounds:
        (source,) = inputs
        return Bounds.each(
            0,
            min(round_shift(self.furthest(proof, source), self.shift), INT32_MAX),
            len(self.points),
        )

    def emit(self, code: "StageCode") -> None:
        code.use("distance")
        code.on_finish(f"cw_distances({code.output}, {self.arguments(code)}, {self.shift}u);")


class Nearest(PointStage):
    """Each class's votes among the k nearest points. Of two points equally far, the earlier one is nearer."""

    kind: Literal["nearest"] = "nearest"

    labels: Vector
    classes: Count
    k: Annotated[int, Field(ge=1, le=MAX_NEIGHBOURS)]
    weighted: bool
    """Votes are 1 / distance, and add up to about ALL_VOTES."""
    boost: Shift = 0
    """Squared distances are multiplied by 2**boost, so that their roots are finer."""

    @property
    def most_rounds(self) -> int:
        """Each point may be nearer than all before it."""
        return int(np.minimum(np.arange(len(self.points)) + 1, self.k).sum())

    def tied(self, x: Ints) -> np.ndarray:
        """The rows for which rounding alone decides who is the last neighbour."""
        last, following = np.sort(self.distances(x), axis=1)[
            :, [self.k - 1, min(self.k, len(self.points) - 1)]
        ].T
        return (np.sqrt(following) - np.sqrt(last) <= 2 * np.sqrt(x.shape[1])) & (
            self.k < len(self.points)
        )

    def reference(self, *inputs: Ints) -> Ints:
        distances = self.distances(inputs[0])
        last = np.partition(distances, self.k - 1, axis=1)[:, self.k - 1 : self.k]
        nearer, level = distances < last, distances == last
        chosen = nearer | (
            level & (level.cumsum(axis=1) <= self.k - nearer.sum(axis=1, keepdims=True))
        )
        labels = self.labels[np.nonzero(chosen)[1]].reshape(-1, self.k)
        weights, factor = np.ones_like(labels), 1
        if self.weighted:
            roots = fixed.sqrt(distances[chosen].reshape(-1, self.k) << self.boost)
            drop = fixed.bit_length(roots >> 16)
            shares = (roots.min(axis=1, keepdims=True) >> drop << 15) // np.maximum(
                roots >> drop, 1
            )
            weights = np.where(roots == 0, 32768, shares)
            factor = ALL_VOTES // weights.sum(axis=1, keepdims=True)
        votes = np.zeros((len(labels), self.classes), dtype=np.int64)
        np.add.at(votes, (np.arange(len(labels))[:, None], labels), weights)
        return votes * factor

    def bounds(self, proof: Proof, *inputs: Bounds) -> Bounds:
        (source,) = inputs
        proof.require(
            self.k <= len(self.points) == len(self.labels), "a label for each of at least k points"
        )
        proof.require(
            (self.labels >= 0) & (self.labels < min(self.classes, INT16_MAX)),
            "labels among the classes",
        )
        proof.fits("a boosted distance", self.furthest(proof, source) << self.boost, 63)
        proof.fits("the total weight", self.k << 15, 31)
        return Bounds.each(0, ALL_VOTES if self.weighted else self.k, self.classes)

    def emit(self, code: "StageCode") -> None:
        code.use("nearest")
        distances, labels, votes = (
            code.scratch(self.k, 64),
            code.scratch(self.k),
            f"{code.output}, {self.classes}u",
        )
        code.on_finish(
            f"cw_nearest({distances}, {labels}, {self.k}u, {self.arguments(code)}, "
            f"{code.table('labels', self.labels, 16)});",
            f"cw_weigh_votes({votes}, {labels}, {distances}, {self.k}u, {self.boost}u);"
            if self.weighted
            else f"cw_count_votes({votes}, {labels}, {self.k}u);",
        )


class Quadratic(Stage):
    """For each equal group of inputs: minus how far its bias plus sum of squares lies above the least, / 2**shift."""

    kind: Literal["quadratic"] = "quadratic"

    bias: Vector
    drop: Annotated[int, Field(ge=0, le=30)]
    """Each square is first divided by 2**drop."""
    shift: Shift

    def reference(self, *inputs: Ints) -> Ints:
        sums = (
            round_shift(inputs[0] ** 2, self.drop)
            .reshape(len(inputs[0]), len(self.bias), -1)
            .sum(axis=2)
            + self.bias
        )
        return -np.minimum(
            round_shift(sums - sums.min(axis=1, keepdims=True), self.shift), INT32_MAX
        )

    def bounds(self, proof: Proof, *inputs: Bounds) -> Bounds:
        (source,) = inputs
        proof.require(
            len(source) % len(self.bias) == 0 and self.bias.min() >= 0,
            "equal groups, and no bias below 0",
        )
        highest = int(
            (
                round_shift(source.magnitudes**2, self.drop).reshape(len(self.bias), -1).sum(axis=1)
                + exact(self.bias)
            ).max()
        )
        proof.fits("a sum of squares", highest + (1 << self.shift), 64)
        return Bounds.each(-min(round_shift(highest, self.shift), INT32_MAX), 0, len(self.bias))

    def emit(self, code: "StageCode") -> None:
        code.use("distance")
        groups = len(self.bias)
        code.on_finish(
            f"cw_quadratic({code.output}, {code.input()}, {code.scratch(groups, 64)}, "
            f"{code.table('bias', self.bias, 64)}, {groups}u, {len(code.input_bounds()) // groups}u, "
            f"{self.drop}u, {self.shift}u);"
        )

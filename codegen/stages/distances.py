"""Stages on squared distances: to stored points, among the nearest of them, and by class."""

from typing import Annotated, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from crankwise.codegen import fixed
from crankwise.codegen.fixed import INT16_MAX, INT32_MAX, Ints, round_shift
from crankwise.codegen.ir.ranges import Bounds, Proof, exact
from crankwise.codegen.stages.base import Count, Matrix, Shift, Stage, StageCode, Vector
from crankwise.codegen.stages.dense import padded_to_four

NARROW = INT16_MAX // 2  # so that the gap between two values fits 16 bits
MAX_NEIGHBOURS = 1000
ALL_VOTES = 2**30  # what weighted votes add up to
FULL_WEIGHT = 2**15  # of the nearest neighbour


class PointStage(Stage):
    points: Matrix
    """A row for each, in the format of the input."""

    def distances(self, rows: Ints) -> Ints:
        """Squared, and shaped (row, point)."""
        row_squares = (rows * rows).sum(axis=1, keepdims=True)
        point_squares = (self.points**2).sum(axis=1)
        return row_squares - 2 * fixed.product(rows, self.points.T) + point_squares

    def furthest(self, proof: Proof, source: Bounds) -> int:
        """The largest squared distance, which is proved to fit."""
        proof.require(self.points.shape[1] == len(source), "a coordinate for each input")
        stored = Bounds(exact(self.points.min(axis=0)), exact(self.points.max(axis=0)))
        gaps = source.magnitudes + stored.magnitudes
        proof.fits("a gap", int(gaps.max()), 32)
        squared = int((gaps * gaps).sum())
        proof.fits("a squared distance", squared, 63)
        return squared

    def declare_points(self, code: StageCode) -> tuple[str, str]:
        """Give the name of its `cw_points`, and the input's 16-bit copy or else a null pointer."""
        count, columns = self.points.shape
        fields = {
            "narrow": "CW_NULL",
            "wide": "CW_NULL",
            "count": f"{count}u",
            "columns": f"{columns}u",
        }
        packed = "CW_NULL"
        if max(code.input_bounds().peak, np.abs(self.points).max()) <= NARROW:
            in_pairs = np.pad(self.points, ((0, 0), (0, columns % 2)))
            fields["narrow"] = code.table("narrow", in_pairs, 16)
            packed = code.scratch(padded_to_four(columns), 16, name="packed")
            code.on_finish(f"cw_narrow({packed}, {code.input()}, {columns}u);")
            code.on_finish(f"cw_pad_vector({packed}, {columns}u);")
        else:
            fields["wide"] = code.table("wide", self.points, 32)
        return code.constant("cw_points", "points", fields), packed


class Distance(PointStage):
    """The squared distance to each point, divided by 2**shift and saturated."""

    kind: Literal["distance"] = "distance"

    shift: Shift

    def describe(self) -> str:
        return (
            f"The squared distance from {self.inputs[0]} to each stored point, "
            f"divided by 2^{self.shift} and saturated."
        )

    def reference(self, *inputs: Ints) -> Ints:
        return np.minimum(round_shift(self.distances(inputs[0]), self.shift), INT32_MAX)

    def bounds(self, proof: Proof, *inputs: Bounds) -> Bounds:
        (source,) = inputs
        furthest = round_shift(self.furthest(proof, source), self.shift)
        return Bounds.each(0, min(furthest, INT32_MAX), len(self.points))

    def emit(self, code: StageCode) -> None:
        code.use("distance")
        points, packed = self.declare_points(code)
        code.on_finish(
            f"cw_distances({code.output}, {code.input()}, {packed}, &{points}, {self.shift}u);"
        )


class Nearest(PointStage):
    """Each class's votes among the k nearest points. Of two equally far, the earlier is nearer."""

    kind: Literal["nearest"] = "nearest"

    labels: Vector
    """The class of each point."""
    classes: Count
    k: Annotated[int, Field(ge=1, le=MAX_NEIGHBOURS)]
    weighted: bool
    """Votes are 1 / distance, and add up to about ALL_VOTES."""
    boost: Shift = 0
    """Squared distances are multiplied by 2**boost, so that their roots are finer."""

    @property
    def most_rounds(self) -> int:
        """Each point may be nearer than all before it, and so move every neighbour along."""
        return int(np.minimum(np.arange(len(self.points)) + 1, self.k).sum())

    def describe(self) -> str:
        votes = "weighed by 1 / distance, as Q30 shares" if self.weighted else "counted"
        return (
            f"Each class's votes among the {self.k} stored points nearest to {self.inputs[0]}, "
            f"{votes}."
        )

    def tied(self, rows: Ints) -> NDArray[np.bool_]:
        """The rows for which rounding alone decides who is the last neighbour."""
        if self.k >= len(self.points):
            return np.zeros(len(rows), dtype=bool)
        distances = np.sqrt(np.sort(self.distances(rows), axis=1))
        lead = distances[:, self.k] - distances[:, self.k - 1]
        return lead <= 2 * np.sqrt(rows.shape[1])

    def _neighbours(self, distances: Ints) -> NDArray[np.bool_]:
        """Marks k points in each row."""
        last_distance = np.partition(distances, self.k - 1, axis=1)[:, [self.k - 1]]
        is_nearer = distances < last_distance
        is_level = distances == last_distance
        places_left = self.k - is_nearer.sum(axis=1, keepdims=True)
        return is_nearer | (is_level & (is_level.cumsum(axis=1) <= places_left))

    def _weights(self, distances: Ints) -> Ints:
        """The nearest neighbour's distance over each one's, in Q15."""
        roots = fixed.sqrt(distances << self.boost)
        dropped_bits = fixed.bit_length(roots >> 16)  # so that the division fits 32 bits
        nearest = roots.min(axis=1, keepdims=True) >> dropped_bits
        shares = nearest * FULL_WEIGHT // np.maximum(roots >> dropped_bits, 1)
        return np.where(roots == 0, FULL_WEIGHT, shares)

    def reference(self, *inputs: Ints) -> Ints:
        distances = self.distances(inputs[0])
        is_neighbour = self._neighbours(distances)
        labels = self.labels[np.nonzero(is_neighbour)[1]].reshape(-1, self.k)
        if self.weighted:
            weights = self._weights(distances[is_neighbour].reshape(-1, self.k))
            weights = weights * (ALL_VOTES // weights.sum(axis=1, keepdims=True))
        else:
            weights = np.ones_like(labels)
        votes = np.zeros((len(labels), self.classes), dtype=np.int64)
        np.add.at(votes, (np.arange(len(labels))[:, None], labels), weights)
        return votes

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
        proof.fits("the total weight", self.k * FULL_WEIGHT, 31)
        return Bounds.each(0, ALL_VOTES if self.weighted else self.k, self.classes)

    def emit(self, code: StageCode) -> None:
        code.use("nearest")
        distances = code.scratch(self.k, 64, name="distances")
        labels = code.scratch(self.k, name="labels")
        points, packed = self.declare_points(code)
        fields = {
            "points": f"&{points}",
            "labels": code.table("labels", self.labels, 16),
            "k": f"{self.k}u",
            "classes": f"{self.classes}u",
            "boost": f"{self.boost}u",
        }
        voters = code.constant("cw_voters", "voters", fields)
        code.on_finish(f"cw_nearest({distances}, {labels}, {code.input()}, {packed}, &{voters});")
        if self.weighted:
            code.on_finish(f"cw_weigh_votes({code.output}, {labels}, {distances}, &{voters});")
        else:
            code.on_finish(f"cw_count_votes({code.output}, {labels}, &{voters});")


class Quadratic(Stage):
    """A score for each equal group of inputs, from its bias plus its sum of squares.

    The group with the least scores 0, and each other one minus its excess, divided by 2**shift.
    """

    kind: Literal["quadratic"] = "quadratic"

    bias: Vector
    drop: Annotated[int, Field(ge=0, le=30)]
    """Each square is first divided by 2**drop."""
    shift: Shift

    def describe(self) -> str:
        return (
            f"A score for each class, from its bias plus the squares of its values of "
            f"{self.inputs[0]}: 0 for the least, and else minus the excess / 2^{self.shift}."
        )

    def reference(self, *inputs: Ints) -> Ints:
        squares = round_shift(inputs[0] ** 2, self.drop)
        sums = squares.reshape(len(squares), len(self.bias), -1).sum(axis=2) + self.bias
        excess = sums - sums.min(axis=1, keepdims=True)
        return -np.minimum(round_shift(excess, self.shift), INT32_MAX)

    def bounds(self, proof: Proof, *inputs: Bounds) -> Bounds:
        (source,) = inputs
        groups = len(self.bias)
        proof.require(
            len(source) % groups == 0 and self.bias.min() >= 0, "equal groups, and no bias below 0"
        )
        squares = round_shift(source.magnitudes**2, self.drop)
        highest = int((squares.reshape(groups, -1).sum(axis=1) + exact(self.bias)).max())
        proof.fits("a sum of squares", highest + (1 << self.shift), 64)
        return Bounds.each(-min(round_shift(highest, self.shift), INT32_MAX), 0, groups)

    def emit(self, code: StageCode) -> None:
        code.use("distance")
        groups = len(self.bias)
        sums = code.scratch(groups, 64, name="sums")
        fields = {
            "bias": code.table("bias", self.bias, 64),
            "groups": f"{groups}u",
            "size": f"{len(code.input_bounds()) // groups}u",
            "drop": f"{self.drop}u",
            "shift": f"{self.shift}u",
        }
        form = code.constant("cw_quadratic_form", "form", fields)
        code.on_finish(f"cw_quadratic({code.output}, {code.input()}, {sums}, &{form});")

"""Any ensemble of floating-point trees as one `Trees` stage."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from crankwise.codegen.errors import InputError
from crankwise.codegen.fixed import INT32_MAX, INT32_MIN, Floats, Ints, nearest
from crankwise.codegen.lowering.builder import SCORE_LIMIT, Builder, Scores, Tensor, odds_step
from crankwise.codegen.stages.trees import LEAF, MAX_INLINE_DEPTH, Trees

INLINE_NODES = 6000  # past this, nested ifs take the compiler more than a few seconds


@dataclass(frozen=True)
class FloatTree:
    """Nodes in preorder, as in `Trees`. `values` has a row for every node, of which the leaves' count."""

    columns: Ints
    thresholds: Floats
    links: Ints
    values: Floats
    output: int = 0

    def times(self, factor: float) -> "FloatTree":
        return replace(self, values=self.values * factor)

    def voting(self) -> "FloatTree":
        """Each leaf gives one whole vote, to its likeliest class."""
        return replace(self, values=np.eye(self.values.shape[1])[self.values.argmax(axis=1)])

    def leaf(self, row: Floats, comparison: "Comparison") -> Floats:
        node, boundaries = 0, comparison.last_left(self.thresholds)
        while self.columns[node] != LEAF:
            node += 1 if row[self.columns[node]] <= boundaries[node] else int(self.links[node])
        return self.values[node]


@dataclass(frozen=True)
class Comparison:
    """How a library sends an input left: `<=` or `<`, after rounding it to float32 or not."""

    strict: bool = False
    single: bool = True

    def last_left(self, thresholds: Floats) -> Floats:
        """The highest float64 input that goes left."""
        if not self.single:
            return np.nextafter(thresholds, -np.inf) if self.strict else thresholds
        near = np.clip(thresholds, -3e38, 3e38).astype(np.float32)
        goes_left = near < thresholds if self.strict else near <= thresholds
        left = np.where(goes_left, near, np.nextafter(near, np.float32(-np.inf)))
        middle = (left.astype(np.float64) + np.nextafter(left, np.float32(np.inf))) / 2
        return np.where(middle.astype(np.float32) == left, middle, np.nextafter(middle, -np.inf))


def _integer_thresholds(x: Tensor, column: int, thresholds: Floats, comparison: Comparison) -> Ints:
    """The highest integer that goes left. Only the one integer whose interval holds the boundary is in doubt."""

    def steps(real: Floats) -> Floats:
        return np.clip((real - x.offset[column]) / x.scale[column], INT32_MIN - 1, INT32_MAX + 1)

    boundaries, seen = comparison.last_left(thresholds), np.unique(x.typical[:, column])
    if np.allclose(steps(seen), nearest(steps(seen)), rtol=0, atol=1e-5):
        integers = np.floor(steps(boundaries)).astype(np.int64)
    else:
        # Inputs lie between the integers, and those equal to a threshold are the likeliest in doubt.
        witnesses = np.where(np.abs(thresholds) < 1e-30, 0.0, thresholds)
        integers = nearest(steps(boundaries)) - (witnesses > boundaries)
    # Typical inputs settle the doubt wherever they fall into that interval.
    known = np.concatenate([[INT32_MIN - 1], nearest(steps(seen)), [INT32_MAX + 1]])
    below = np.searchsorted(seen, boundaries, side="right")
    return np.clip(
        np.maximum(np.minimum(integers, known[below + 1] - 1), known[below]), INT32_MIN, INT32_MAX
    )


def add_trees(
    builder: Builder,
    x: Tensor,
    trees: list[FloatTree],
    comparison: Comparison,
    bias: Floats,
    step: float,
) -> str:
    columns, thresholds, links, values = (
        np.concatenate([getattr(tree, field) for tree in trees])
        for field in ("columns", "thresholds", "links", "values")
    )
    leaf, integers = columns == LEAF, np.zeros(len(columns), dtype=np.int64)
    for column in np.unique(columns[~leaf]):
        splits = columns == column
        integers[splits] = _integer_thresholds(x, column, thresholds[splits], comparison)
    leaves, rows = np.unique(nearest(values[leaf] / step), axis=0, return_inverse=True)
    links[leaf] = rows.ravel()
    stage = Trees(
        name=builder.graph.unused("trees"),
        inputs=(x.stage,),
        columns=np.where(leaf, LEAF, x.columns[columns]),
        thresholds=integers,
        links=links,
        leaves=leaves,
        roots=np.cumsum([0, *(len(tree.columns) for tree in trees[:-1])]),
        outputs=np.array([tree.output for tree in trees]),
        bias=nearest(bias / step),
        form="table",
    )
    options, shallow = builder.options, stage.depth() <= MAX_INLINE_DEPTH
    if options.backend == "emlearn":
        if not shallow:
            raise InputError(
                f"emlearn cannot write trees deeper than {MAX_INLINE_DEPTH}. Set max_depth."
            )
        changes = {"form": "emlearn", "thresholds": np.minimum(integers, INT32_MAX - 1)}
        return builder.graph.add(stage.model_copy(update=changes))
    inline = len(columns) <= INLINE_NODES if options.trees == "auto" else options.trees == "inline"
    return builder.graph.add(
        stage.model_copy(update={"form": "inline" if inline and shallow else "table"})
    )


def _largest_sum(trees: list[FloatTree], bias: Any) -> float:
    sums = np.abs(np.atleast_1d(bias)).astype(float)
    for tree in trees:
        own = np.abs(tree.values[tree.columns == LEAF]).max(axis=0)
        sums[tree.output : tree.output + len(own)] += own
    return max(float(sums.max()), 1e-30) * 1.01  # with room for each leaf's rounding


def averaged_shares(
    builder: Builder, x: Tensor, trees: list[FloatTree], comparison: Comparison
) -> Scores:
    """The mean of the trees' class shares."""
    if builder.options.backend == "emlearn":
        trees = [tree.voting() for tree in trees]
    votes = all(np.isin(tree.values[tree.columns == LEAF], (0, 1)).all() for tree in trees)
    # A multiple of small numbers keeps ties between fractions such as 1/3 exact. This one fits an Arm immediate.
    unit = 1 if votes else 105 << max(0, (SCORE_LIMIT // (105 * len(trees))).bit_length() - 1)
    whole = [
        replace(tree, values=np.diff(nearest(tree.values.cumsum(axis=1) * unit), prepend=0))
        for tree in trees
    ]
    stage = add_trees(builder, x, whole, comparison, np.zeros(trees[0].values.shape[1]), 1.0)
    return Scores(stage, "share", unit * len(trees))


def weighted_votes(builder: Builder, x: Tensor, trees: list[FloatTree], weights: Floats) -> Scores:
    trees = [
        tree.voting().times(weight / weights.sum())
        for tree, weight in zip(trees, weights, strict=True)
    ]
    stage = add_trees(
        builder, x, trees, Comparison(), np.zeros(trees[0].values.shape[1]), 1 / SCORE_LIMIT
    )
    return Scores(stage, "share", SCORE_LIMIT)


def base_score(trees: list[FloatTree], comparison: Comparison, row: Floats, margins: Any) -> Floats:
    """What a library adds to its trees, from its own raw prediction for one row. Each stores that its own way."""
    bias = np.array(margins, dtype=np.float64).ravel()
    for tree in trees:
        bias[tree.output] -= tree.leaf(row, comparison)[0]
    return bias


def summed_odds(
    builder: Builder, x: Tensor, trees: list[FloatTree], comparison: Comparison, bias: Floats
) -> Scores:
    """The sum of the trees' log-odds. A single sum is the second of two classes' score."""
    if len(bias) == 1:
        trees, bias = [replace(tree, output=1) for tree in trees], np.append(0.0, bias)
    step, unit = odds_step(_largest_sum(trees, bias))
    return Scores(add_trees(builder, x, trees, comparison, bias, step), "softmax", unit)


def summed_value(
    builder: Builder, x: Tensor, trees: list[FloatTree], comparison: Comparison, bias: float
) -> Tensor:
    step = 2.0 ** math.ceil(math.log2(_largest_sum(trees, bias) / SCORE_LIMIT))
    stage = add_trees(builder, x, trees, comparison, np.array([bias]), step)
    return builder.tensor(stage, step, 0.0, np.zeros((0, 1)))

"""Any ensemble of floating-point trees as one `Trees` stage."""

from dataclasses import dataclass, replace

import numpy as np

from crankwise.codegen.errors import InputError
from crankwise.codegen.fixed import INT32_MAX, INT32_MIN, Floats, Ints, nearest
from crankwise.codegen.lowering.builder import SCORE_LIMIT, TINY, Builder, odds_step
from crankwise.codegen.lowering.tensor import Scores, Tensor
from crankwise.codegen.stages.trees import LEAF, MAX_INLINE_DEPTH, Trees

INLINE_NODES = 6000  # past this, nested ifs take the compiler more than a few seconds
# A threshold past this only parts missing values from all others. Libraries use 1e300 or infinity.
FARTHEST_THRESHOLD = 1e30
# 3 * 5 * 7 keeps ties between shares such as 1/3 exact, and fits an Arm immediate.
SHARE_MULTIPLE = 105


@dataclass(frozen=True)
class Comparison:
    """How a library sends an input left."""

    strict: bool = False
    """With `<`, and not `<=`."""
    in_float32: bool = True
    """It rounds the input to float32 first."""

    def last_left(self, thresholds: Floats) -> Floats:
        """For each threshold, the highest float64 input that goes left."""
        if not self.in_float32:
            return np.nextafter(thresholds, -np.inf) if self.strict else thresholds
        near = np.clip(thresholds, -3e38, 3e38).astype(np.float32)
        goes_left = near < thresholds if self.strict else near <= thresholds
        left = np.where(goes_left, near, np.nextafter(near, np.float32(-np.inf)))
        right = np.nextafter(left, np.float32(np.inf))
        halfway = (left.astype(np.float64) + right) / 2
        rounds_left = halfway.astype(np.float32) == left
        return np.where(rounds_left, halfway, np.nextafter(halfway, -np.inf))


@dataclass(frozen=True)
class FloatTree:
    """Nodes in preorder, as in `Trees`."""

    columns: Ints
    thresholds: Floats
    links: Ints
    values: Floats
    """Shaped (node, output). Only the leaves' rows count."""
    output: int = 0
    """The first of the outputs to which its leaves add."""

    @property
    def leaf_values(self) -> Floats:
        return self.values[self.columns == LEAF]

    def times(self, factor: float | Floats) -> "FloatTree":
        return replace(self, values=self.values * factor)

    def voting(self) -> "FloatTree":
        """Each leaf gives one whole vote, to its likeliest class."""
        votes = np.eye(self.values.shape[1])
        return replace(self, values=votes[self.values.argmax(axis=1)])

    def answer(self, row: Floats, comparison: Comparison) -> Floats:
        """The values of the leaf that one row of inputs reaches."""
        boundaries = comparison.last_left(self.thresholds)
        node = 0
        while self.columns[node] != LEAF:
            goes_left = row[self.columns[node]] <= boundaries[node]
            node += 1 if goes_left else int(self.links[node])
        return self.values[node]


def _integer_thresholds(x: Tensor, thresholds: Floats, comparison: Comparison) -> Ints:
    """For each threshold on the single column x, the highest integer that goes left.

    Only the one integer whose interval holds the boundary is in doubt.
    """

    def in_steps(real: Floats) -> Floats:
        return np.clip(x.in_steps(real), INT32_MIN - 1, INT32_MAX + 1)

    boundaries = comparison.last_left(thresholds)
    seen = np.unique(x.typical)
    seen_steps = nearest(in_steps(seen))
    if np.allclose(in_steps(seen), seen_steps, rtol=0, atol=1e-5):
        integers = np.floor(in_steps(boundaries)).astype(np.int64)
    else:
        # Inputs lie between the integers. One that equals the threshold is likeliest in doubt.
        # LightGBM writes a threshold of 0 as 1e-35.
        likeliest = np.where(np.abs(thresholds) < TINY, 0.0, thresholds)
        integers = nearest(in_steps(boundaries)) - (likeliest > boundaries)

    # Typical inputs settle the doubt wherever they fall into that interval.
    known = np.concatenate([[INT32_MIN - 1], seen_steps, [INT32_MAX + 1]])
    count_left = np.searchsorted(seen, boundaries, side="right")
    integers = np.minimum(integers, known[count_left + 1] - 1)
    integers = np.maximum(integers, known[count_left])
    return np.clip(integers, INT32_MIN, INT32_MAX)


def _require_reach(builder: Builder, x: Tensor, columns: Ints, thresholds: Floats) -> None:
    """Both branches of every split must stay open, however narrow the typical inputs are."""
    is_real = (columns != LEAF) & (np.abs(thresholds) < FARTHEST_THRESHOLD)
    lowest = np.full(len(x), np.inf)
    highest = np.full(len(x), -np.inf)
    np.minimum.at(lowest, columns[is_real], thresholds[is_real])
    np.maximum.at(highest, columns[is_real], thresholds[is_real])
    used = np.unique(columns[is_real])
    builder.require_reach(x.select(used), np.array([lowest[used], highest[used]]))


def _in_chosen_form(builder: Builder, stage: Trees) -> Trees:
    is_shallow = stage.depth() <= MAX_INLINE_DEPTH
    if builder.options.backend == "emlearn":
        if not is_shallow:
            raise InputError(
                f"emlearn cannot write trees deeper than {MAX_INLINE_DEPTH}. Set max_depth."
            )
        # emlearn tests `x < t`, so it is handed each threshold plus 1.
        thresholds = np.minimum(stage.thresholds, INT32_MAX - 1)
        return stage.model_copy(update={"form": "emlearn", "thresholds": thresholds})

    if builder.options.trees == "auto":
        inline = len(stage.columns) <= INLINE_NODES
    else:
        inline = builder.options.trees == "inline"
    return stage.model_copy(update={"form": "inline" if inline and is_shallow else "table"})


def add_trees(
    builder: Builder, x: Tensor, trees: list[FloatTree], comparison: Comparison, bias: Floats
) -> str:
    """The stage that adds the trees' leaves to `bias`. Both are in steps, and get rounded."""
    columns = np.concatenate([tree.columns for tree in trees])
    thresholds = np.concatenate([tree.thresholds for tree in trees])
    links = np.concatenate([tree.links for tree in trees])
    is_leaf = columns == LEAF
    _require_reach(builder, x, columns, thresholds)

    integers = np.zeros(len(columns), dtype=np.int64)
    for column in np.unique(columns[~is_leaf]):
        splits = columns == column
        integers[splits] = _integer_thresholds(x.select([column]), thresholds[splits], comparison)

    leaf_values = nearest(np.concatenate([tree.leaf_values for tree in trees]))
    distinct_leaves, leaf_rows = np.unique(leaf_values, axis=0, return_inverse=True)
    links[is_leaf] = leaf_rows.ravel()

    stage = Trees(
        name=builder.graph.unused("trees"),
        inputs=(x.stage,),
        columns=np.where(is_leaf, LEAF, x.columns[columns]),
        thresholds=integers,
        links=links,
        leaves=distinct_leaves,
        roots=np.cumsum([0, *(len(tree.columns) for tree in trees[:-1])]),
        outputs=np.array([tree.output for tree in trees]),
        bias=nearest(bias),
        form="table",
    )
    return builder.graph.add(_in_chosen_form(builder, stage))


def _largest_sums(trees: list[FloatTree], bias: Floats) -> Floats:
    """For each output, with room for each leaf's rounding."""
    sums = np.abs(bias).astype(float)
    for tree in trees:
        peaks = np.abs(tree.leaf_values).max(axis=0)
        sums[tree.output : tree.output + len(peaks)] += peaks
    return np.maximum(sums, TINY) * 1.01


def _no_bias(trees: list[FloatTree]) -> Floats:
    return np.zeros(trees[0].values.shape[1])


def averaged_shares(builder: Builder, x: Tensor, trees: list[FloatTree]) -> Scores:
    """The mean of scikit-learn trees' class shares."""
    if builder.options.backend == "emlearn":
        trees = [tree.voting() for tree in trees]

    if all(np.isin(tree.leaf_values, (0, 1)).all() for tree in trees):
        unit = 1
    else:
        room = SCORE_LIMIT // (SHARE_MULTIPLE * len(trees))
        unit = SHARE_MULTIPLE << max(0, room.bit_length() - 1)

    # Rounding the running totals keeps the sum of each leaf's shares at exactly one unit.
    rounded = [
        replace(tree, values=np.diff(nearest(tree.values.cumsum(axis=1) * unit), prepend=0))
        for tree in trees
    ]
    stage = add_trees(builder, x, rounded, Comparison(), _no_bias(trees))
    return Scores(stage, "share", unit * len(trees))


def weighted_votes(builder: Builder, x: Tensor, trees: list[FloatTree], weights: Floats) -> Scores:
    """Each scikit-learn tree gives its weight to one class."""
    voters = [
        tree.voting().times(SCORE_LIMIT * weight / weights.sum())
        for tree, weight in zip(trees, weights, strict=True)
    ]
    stage = add_trees(builder, x, voters, Comparison(), _no_bias(trees))
    return Scores(stage, "share", SCORE_LIMIT)


@dataclass(frozen=True)
class TreeSum:
    """Trees whose leaves are added to a bias for each output."""

    trees: list[FloatTree]
    comparison: Comparison
    bias: Floats

    @classmethod
    def matching(
        cls, trees: list[FloatTree], comparison: Comparison, row: Floats, margins: Floats
    ) -> "TreeSum":
        """Each library stores the bias in its own way, so it is found from one row's raw sums."""
        bias = np.array(margins, dtype=np.float64).ravel()
        for tree in trees:
            bias[tree.output] -= tree.answer(row, comparison)[0]
        return cls(trees, comparison, bias)

    def as_log_odds(self, builder: Builder, x: Tensor, factor: float = 1.0) -> Scores:
        """`factor` turns a sum into log-odds. A single sum scores the second of two classes."""
        trees = self.trees
        bias = self.bias
        if len(bias) == 1:
            trees = [replace(tree, output=1) for tree in trees]
            bias = np.append(0.0, bias)

        step, unit = odds_step(_largest_sums(trees, bias).max() * factor)
        in_steps = [tree.times(factor / step) for tree in trees]
        stage = add_trees(builder, x, in_steps, self.comparison, bias * factor / step)
        return Scores(stage, "softmax", unit)

    def as_values(self, builder: Builder, x: Tensor) -> Tensor:
        """Every tree adds to all outputs, each of which has a scale of its own."""
        steps = 2.0 ** np.ceil(np.log2(_largest_sums(self.trees, self.bias) / SCORE_LIMIT))
        in_steps = [tree.times(1 / steps) for tree in self.trees]
        stage = add_trees(builder, x, in_steps, self.comparison, self.bias / steps)
        return builder.tensor(stage, steps, 0.0, typical=np.zeros((0, len(steps))))

"""The one stage behind every tree ensemble."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from crankwise.codegen.c_text import literal
from crankwise.codegen.fixed import INT16_MAX, INT32_MAX, Ints
from crankwise.codegen.ir.ranges import Bounds, Proof, exact
from crankwise.codegen.stages.base import Matrix, Stage, StageCode, Vector
from crankwise.codegen.stages.emlearn_adapter import tree_functions

LEAF = -1
MAX_INLINE_DEPTH = 60  # C99 promises 127 nested blocks, and each `if` opens two
MAX_EMLEARN_CLASSES = 256  # it returns a class in a byte
# Generous sizes of Cortex-M code for trees that are written as `if`s.
SPLIT_BYTES = 16
ADDITION_BYTES = 8
TREE_BYTES = 16


class Splits(NamedTuple):
    """A forest without its leaf nodes.

    A link of 0 or more is a split's number. One below 0 is -1 minus the number of a leaf.
    """

    nodes: Ints
    """Which of the forest's nodes each split is."""
    children: Ints
    """Each split's left and right link."""
    roots: Ints
    """Each tree's link."""


class Trees(Stage):
    """The bias plus, for each tree, the values of the leaf that the input reaches.

    Nodes are in preorder, so a split's left child follows it. A split goes left when
    input[column] <= threshold.
    """

    kind: Literal["trees"] = "trees"

    columns: Vector
    """Each node's input, or LEAF."""
    thresholds: Vector
    links: Vector
    """A split's distance to its right child, or a leaf's row of `leaves`."""
    leaves: Matrix
    roots: Vector
    """Each tree's first node."""
    outputs: Vector
    """The first output that each tree adds to."""
    bias: Vector
    form: Literal["table", "inline", "emlearn"]
    """Tables are smaller, and inline `if`s are faster.

    emlearn writes its own `if`s, for trees that each cast one vote.
    """

    @property
    def _is_leaf(self) -> NDArray[np.bool_]:
        return self.columns == LEAF

    @property
    def _ends(self) -> Ints:
        """The node after each tree's last."""
        return np.append(self.roots[1:], len(self.columns))

    @property
    def _leaf_width(self) -> int:
        return self.leaves.shape[1]

    def _tree_of(self, nodes: Ints) -> Ints:
        return np.searchsorted(self.roots, nodes, side="right") - 1

    def _children(self, splits: Ints) -> Ints:
        """Shaped (split, 2): the left and the right."""
        return np.stack([splits + 1, splits + self.links[splits]], axis=1)

    @property
    def code_bytes(self) -> int:
        if self.form == "table":
            return super().code_bytes
        splits = np.count_nonzero(~self._is_leaf)
        additions = np.count_nonzero(self.leaves, axis=1)[self.links[self._is_leaf]].sum()
        inlined = SPLIT_BYTES * splits + ADDITION_BYTES * additions + TREE_BYTES * len(self.roots)
        return super().code_bytes + int(inlined)

    def depths(self) -> Ints:
        """The most splits on the way to a leaf, in each tree."""
        depths = np.zeros(len(self.roots), dtype=np.int64)
        is_split = ~self._is_leaf
        splits = self.roots[is_split[self.roots]]
        while len(splits):
            depths[np.unique(self._tree_of(splits))] += 1
            children = np.unique(self._children(splits))
            splits = children[is_split[children]]
        return depths

    def depth(self) -> int:
        return int(self.depths().max())

    @property
    def most_rounds(self) -> int:
        return int(self.depths().sum()) if self.form == "table" else 0

    def describe(self) -> str:
        return (
            f"A bias plus the values of the leaves that {self.inputs[0]} reaches in "
            f"{len(self.roots)} decision trees. The sums are exact, in the format of the leaves."
        )

    def _leaf_reached(self, inputs: Ints, root: int) -> Ints:
        """The node at which each row of inputs ends."""
        nodes = np.full(len(inputs), root)
        descending = np.flatnonzero(self.columns[nodes] != LEAF)
        while len(descending):
            splits = nodes[descending]
            goes_left = inputs[descending, self.columns[splits]] <= self.thresholds[splits]
            nodes[descending] += np.where(goes_left, 1, self.links[splits])
            descending = descending[self.columns[nodes[descending]] != LEAF]
        return nodes

    def reference(self, *inputs: Ints) -> Ints:
        (rows,) = inputs
        sums = np.tile(self.bias, (len(rows), 1))
        for root, output in zip(self.roots, self.outputs, strict=True):
            leaf_rows = self.links[self._leaf_reached(rows, root)]
            sums[:, output : output + self._leaf_width] += self.leaves[leaf_rows]
        return sums

    def bounds(self, proof: Proof, *inputs: Bounds) -> Bounds:
        (source,) = inputs
        self._check_structure(proof, len(source))
        self._check_form(proof)
        low = exact(self.bias)
        high = exact(self.bias)
        reach = abs(exact(self.bias))
        is_leaf = self._is_leaf
        for root, end, output in zip(self.roots, self._ends, self.outputs, strict=True):
            values = self.leaves[self.links[root:end][is_leaf[root:end]]]
            tree = Bounds(exact(values.min(axis=0)), exact(values.max(axis=0)))
            adds_to = slice(output, output + self._leaf_width)
            low[adds_to] += tree.low
            high[adds_to] += tree.high
            reach[adds_to] += tree.magnitudes
        proof.fits("a partial sum", int(reach.max()), 32)
        return Bounds(low, high)

    def _check_structure(self, proof: Proof, input_count: int) -> None:
        count = len(self.columns)
        proof.require(len(self.thresholds) == len(self.links) == count, "node tables of one length")
        proof.require(self.roots[0] == 0 and np.all(self.roots < self._ends), "roots in order")
        proof.require(len(self.outputs) == len(self.roots), "an output for each tree")
        last_output = len(self.bias) - self._leaf_width
        proof.require((self.outputs >= 0) & (self.outputs <= last_output), "outputs")
        proof.require(
            (self.columns >= LEAF) & (self.columns < input_count), "columns among its inputs"
        )
        leaf_rows = self.links[self._is_leaf]
        proof.require((leaf_rows >= 0) & (leaf_rows < len(self.leaves)), "leaves that exist")

        splits = np.flatnonzero(~self._is_leaf)
        left, right = self._children(splits).T
        tree_ends = self._ends[self._tree_of(splits)]
        proof.require((left < right) & (right < tree_ends), "children within their tree")
        proof.require(len(np.union1d(left, right)) == 2 * len(splits), "one parent a node")
        thresholds = Bounds(exact(self.thresholds.min()), exact(self.thresholds.max()))
        proof.fits("a threshold", thresholds, 32)

    def _check_form(self, proof: Proof) -> None:
        if self.form != "table":
            proof.require(self.depth() <= MAX_INLINE_DEPTH, "shallower trees to inline them")
        if self.form == "emlearn":
            has_one_vote = (self.leaves >= 0).all() and (self.leaves.sum(axis=1) == 1).all()
            proof.require(
                has_one_vote and len(self.bias) == self._leaf_width <= MAX_EMLEARN_CLASSES,
                "one vote a leaf for emlearn",
            )
            proof.fits("a raised threshold", int(self.thresholds.max()) + 1, 32)

    def _splits(self, leaf_numbers: Ints) -> Splits:
        """`leaf_numbers` has the number by which links refer to each row of `leaves`."""
        is_leaf = self._is_leaf
        link_to = np.cumsum(~is_leaf) - 1
        link_to[is_leaf] = -1 - leaf_numbers[self.links[is_leaf]]
        nodes = np.flatnonzero(~is_leaf)
        return Splits(nodes, link_to[self._children(nodes)], link_to[self.roots])

    def emit(self, code: StageCode) -> None:
        if self.form == "inline":
            self._emit_inline(code)
            return
        bias = code.table("bias", self.bias, 32)
        code.on_finish(f"cw_copy({code.output}, {bias}, {len(self.bias)}u);")
        if self.form == "table":
            self._emit_table(code)
        else:
            self._emit_emlearn(code)

    def _emit_table(self, code: StageCode) -> None:
        code.use("trees")
        splits = self._splits(np.arange(len(self.leaves)))
        # Links count from their own tree's first split, so that 16 bits mostly hold them.
        first_splits = np.searchsorted(splits.nodes, self.roots)
        tree_starts = first_splits[self._tree_of(splits.nodes), None]
        children = np.where(splits.children < 0, splits.children, splits.children - tree_starts)
        links = np.column_stack([self.columns[splits.nodes], children])
        thresholds = self.thresholds[splits.nodes]
        if not len(splits.nodes):  # C has no empty arrays
            links = thresholds = np.zeros(1, dtype=np.int64)
        trees = np.stack([first_splits, np.minimum(splits.roots, 0), self.outputs], axis=1)
        fields = {
            "trees": code.table("trees", trees, 32),
            "thresholds": code.table("thresholds", thresholds, 32),
            "narrow_links": "CW_NULL",
            "wide_links": "CW_NULL",
            "leaves": code.table("leaves", self.leaves, 32),
            "count": f"{len(self.roots)}u",
            "width": f"{self._leaf_width}u",
        }
        if np.abs(links).max() <= INT16_MAX:
            fields["narrow_links"] = code.table("links", links, 16)
        else:
            fields["wide_links"] = code.table("links", links, 32)
        forest = code.constant("cw_forest", "forest", fields)
        code.on_finish(f"cw_trees({code.output}, {code.input()}, &{forest});")

    def _emit_emlearn(self, code: StageCode) -> None:
        splits = self._splits(self.leaves.argmax(axis=1))
        nodes = np.column_stack(
            [self.columns[splits.nodes], self.thresholds[splits.nodes], splits.children]
        )
        name = f"cw_emlearn_{self.name}"
        input_count = len(code.input_bounds())
        code.define(
            tree_functions(name, nodes.tolist(), splits.roots.tolist(), input_count, len(self.bias))
        )
        code.on_finish(f"int32_t *votes = {code.output};", "")
        for tree in range(len(self.roots)):
            code.on_finish(f"votes[{name}_tree_{tree}({code.input()}, {input_count})] += 1;")

    def _fixed_total(self) -> int | None:
        """What the outputs add up to for every input, where leaves hold shares of one whole."""
        leaf_totals = np.unique(self.leaves.sum(axis=1))
        total = int(leaf_totals[0]) * len(self.roots) + int(self.bias.sum())
        are_shares = len(leaf_totals) == 1 and min(self.leaves.min(), self.bias.min()) >= 0
        if are_shares and self._leaf_width == len(self.bias) > 1 and total <= INT32_MAX:
            return total
        return None

    def _branches(self, node: int, first_output: int, skipped: int | None) -> Iterator[str]:
        """The lines of C for a node and all below it. They leave output `skipped` alone."""
        if self.columns[node] == LEAF:
            for output, value in enumerate(self.leaves[self.links[node]], first_output):
                if value and output != skipped:
                    yield f"sum{output} += {literal(value)};"
            return
        yield f"if (x[{self.columns[node]}] <= {literal(self.thresholds[node])}) {{"
        for line in self._branches(node + 1, first_output, skipped):
            yield f"    {line}"
        yield "} else {"
        for line in self._branches(node + self.links[node], first_output, skipped):
            yield f"    {line}"
        yield "}"

    def _emit_inline(self, code: StageCode) -> None:
        # With a fixed total, the busiest output follows from the others at no cost a tree.
        total = self._fixed_total()
        derived = None
        if total is not None:
            additions = np.count_nonzero(self.leaves[self.links[self._is_leaf]], axis=0)
            derived = int(additions.argmax())

        if self.depth():
            code.on_finish(f"const int32_t *x = {code.input()};")
        else:
            code.on_finish(f"(void){code.input()};")
        outputs = range(len(self.bias))
        for output in outputs:
            code.on_finish(f"int32_t sum{output} = {literal(self.bias[output])};")
        for tree, (root, output) in enumerate(zip(self.roots, self.outputs, strict=True), 1):
            code.on_finish("", f"/* tree {tree} */", *self._branches(root, output, derived))
        if derived is not None:
            others = " + ".join(f"sum{output}" for output in outputs if output != derived)
            code.on_finish("", f"sum{derived} = {total} - ({others});")
        code.on_finish("")
        for output in outputs:
            code.on_finish(f"{code.output_at(output)} = sum{output};")

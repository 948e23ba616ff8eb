"""The one stage behind every tree ensemble."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal

import numpy as np

from crankwise.codegen.c_text import literal
from crankwise.codegen.fixed import INT16_MAX, INT32_MAX, Ints
from crankwise.codegen.ir.ranges import Bounds, Proof, exact
from crankwise.codegen.stages.base import Matrix, Stage, Vector
from crankwise.codegen.stages.emlearn_adapter import tree_functions

if TYPE_CHECKING:
    from crankwise.codegen.ir.stage_code import StageCode

LEAF = -1
MAX_INLINE_DEPTH = 60  # C99 promises 127 nested blocks, and each `if` opens two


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
    outputs: Vector
    """The first output that each tree adds to."""
    bias: Vector
    form: Literal["table", "inline", "emlearn"]
    """Tables are smaller, and nested `if`s are faster. emlearn writes its own, for trees that each cast one vote."""

    @property
    def code_bytes(self) -> int:
        leaf = self.columns == LEAF
        inlined = (
            16 * (~leaf).sum() + 8 * np.count_nonzero(self.leaves, axis=1)[self.links[leaf]].sum()
        )
        return super().code_bytes + (
            0 if self.form == "table" else int(inlined) + 16 * len(self.roots)
        )

    def _descend(self, inputs: Ints, root: int) -> Ints:
        nodes, rows = np.full(len(inputs), root), np.arange(len(inputs))
        while len(rows := rows[self.columns[nodes[rows]] != LEAF]):
            at = nodes[rows]
            nodes[rows] += np.where(
                inputs[rows, self.columns[at]] <= self.thresholds[at], 1, self.links[at]
            )
        return nodes

    def reference(self, *inputs: Ints) -> Ints:
        sums = np.tile(self.bias, (len(inputs[0]), 1))
        for root, output in zip(self.roots, self.outputs, strict=True):
            sums[:, output : output + self.leaves.shape[1]] += self.leaves[
                self.links[self._descend(inputs[0], root)]
            ]
        return sums

    def depths(self) -> Ints:
        nodes, depths = self.roots, np.zeros(len(self.roots), dtype=np.int64)
        while len(nodes := nodes[self.columns[nodes] != LEAF]):
            depths[np.unique(np.searchsorted(self.roots, nodes, side="right") - 1)] += 1
            nodes = np.unique(np.concatenate([nodes + 1, nodes + self.links[nodes]]))
        return depths

    def depth(self) -> int:
        return int(self.depths().max())

    @property
    def most_rounds(self) -> int:
        return int(self.depths().sum()) * (self.form == "table")

    def bounds(self, proof: Proof, *inputs: Bounds) -> Bounds:
        (source,) = inputs
        self._check_structure(proof, len(source))
        width = self.leaves.shape[1]
        low, high, reach = exact(self.bias), exact(self.bias), abs(exact(self.bias))
        for root, end, output in zip(self.roots, self._ends, self.outputs, strict=True):
            values = self.leaves[self.links[root:end][self.columns[root:end] == LEAF]]
            own = Bounds(exact(values.min(axis=0)), exact(values.max(axis=0)))
            low[output : output + width] += own.low
            high[output : output + width] += own.high
            reach[output : output + width] += own.magnitudes
        proof.fits("a partial sum", int(reach.max()), 32)
        return Bounds(low, high)

    @property
    def _ends(self) -> Ints:
        return np.append(self.roots[1:], len(self.columns))

    def _check_structure(self, proof: Proof, inputs: int) -> None:
        count = len(self.columns)
        proof.require(len(self.thresholds) == len(self.links) == count, "node tables of one length")
        proof.require(self.roots[0] == 0 and np.all(self.roots < self._ends), "roots in order")
        proof.require(len(self.outputs) == len(self.roots), "an output for each tree")
        proof.require(
            (self.outputs >= 0) & (self.outputs <= len(self.bias) - self.leaves.shape[1]), "outputs"
        )
        proof.require((self.columns >= LEAF) & (self.columns < inputs), "columns among its inputs")
        leaf = self.columns == LEAF
        proof.require(
            (self.links[leaf] >= 0) & (self.links[leaf] < len(self.leaves)), "leaves that exist"
        )
        room = np.repeat(self._ends, self._ends - self.roots) - np.arange(count)
        proof.require(
            ((self.links >= 2) & (self.links < room))[~leaf], "children within their tree"
        )
        children = np.concatenate(
            [np.flatnonzero(~leaf) + 1, np.flatnonzero(~leaf) + self.links[~leaf]]
        )
        proof.require(len(np.unique(children)) == len(children), "one parent a node")
        proof.require(
            self.form == "table" or self.depth() <= MAX_INLINE_DEPTH,
            "shallower trees to inline them",
        )
        proof.fits(
            "a threshold", Bounds(exact(self.thresholds.min()), exact(self.thresholds.max())), 32
        )
        if self.form == "emlearn":
            votes = (self.leaves >= 0).all() and (self.leaves.sum(axis=1) == 1).all()
            proof.require(
                votes and len(self.bias) == self.leaves.shape[1] <= 256,
                "one vote a leaf for emlearn",
            )
            proof.fits("a raised threshold", int(self.thresholds.max()) + 1, 32)

    def _splits(self, leaves: Ints) -> tuple[Ints, Ints, Ints]:
        """The split nodes, their children and the roots, as links: a split's number, or -1 - its entry of `leaves`."""
        leaf = self.columns == LEAF
        links, splits = np.cumsum(~leaf) - 1, np.flatnonzero(~leaf)
        links[leaf] = -1 - leaves[self.links[leaf]]
        return (
            splits,
            links[np.stack([splits + 1, splits + self.links[splits]], axis=1)],
            links[self.roots],
        )

    def emit(self, code: "StageCode") -> None:
        if self.form == "inline":
            self._emit_inline(code)
            return
        code.on_finish(
            f"cw_copy({code.output}, {code.table('bias', self.bias, 32)}, {len(self.bias)}u);"
        )
        (self._emit_table if self.form == "table" else self._emit_emlearn)(code)

    def _emit_table(self, code: "StageCode") -> None:
        code.use("trees")
        splits, children, roots = self._splits(np.arange(len(self.leaves)))
        firsts = np.searchsorted(splits, self.roots)
        own_first = firsts[np.searchsorted(self.roots, splits, side="right") - 1, None]
        links = np.column_stack(
            [self.columns[splits], np.where(children < 0, children, children - own_first)]
        )
        thresholds = self.thresholds[splits]
        if not len(splits):  # C has no empty arrays
            links = thresholds = np.zeros(1, dtype=np.int64)
        narrow = np.abs(links).max() <= INT16_MAX
        link_table = code.table("links", links, 16 if narrow else 32)
        forest = [
            code.table("trees", np.stack([firsts, np.minimum(roots, 0), self.outputs], axis=1), 32),
            code.table("thresholds", thresholds, 32),
            *([link_table, "CW_NULL"] if narrow else ["CW_NULL", link_table]),
            code.table("leaves", self.leaves, 32),
            f"{len(self.roots)}u",
            f"{self.leaves.shape[1]}u",
        ]
        code.on_finish(
            f"cw_trees({code.output}, {code.input()}, &{code.constant('cw_forest', 'forest', forest)});"
        )

    def _emit_emlearn(self, code: "StageCode") -> None:
        splits, children, roots = self._splits(self.leaves.argmax(axis=1))
        nodes = np.column_stack([self.columns[splits], self.thresholds[splits], children]).tolist()
        name, inputs = f"cw_emlearn_{self.name}", len(code.input_bounds())
        code.define(tree_functions(name, nodes, roots.tolist(), inputs, len(self.bias)))
        code.on_finish(f"int32_t *votes = {code.output};", "")
        code.on_finish(
            *(f"votes[{name}_tree_{i}({code.input()}, {inputs})] += 1;" for i in range(len(roots)))
        )

    def _emit_inline(self, code: "StageCode") -> None:
        # Where every leaf's values add up to the same, one output follows from the others at no cost a tree.
        totals, derived = np.unique(self.leaves.sum(axis=1)), -1
        whole = int(totals[0]) * len(self.roots) + int(self.bias.sum())
        shares = (
            len(totals) == 1 and min(self.leaves.min(), self.bias.min()) >= 0 and whole <= INT32_MAX
        )
        if shares and self.leaves.shape[1] == len(self.bias) > 1:
            derived = int(
                np.count_nonzero(self.leaves[self.links[self.columns == LEAF]], axis=0).argmax()
            )

        def branches(node: int, output: int, indent: str) -> Iterator[str]:
            if self.columns[node] == LEAF:
                for place, value in enumerate(self.leaves[self.links[node]], output):
                    if value and place != derived:
                        yield f"{indent}sum{place} += {literal(value)};"
                return
            yield f"{indent}if (x[{self.columns[node]}] <= {literal(self.thresholds[node])}) {{"
            yield from branches(node + 1, output, indent + "    ")
            yield f"{indent}}} else {{"
            yield from branches(node + self.links[node], output, indent + "    ")
            yield f"{indent}}}"

        code.on_finish(
            f"const int32_t *x = {code.input()};" if self.depth() else f"(void){code.input()};"
        )
        code.on_finish(
            *(f"int32_t sum{place} = {literal(value)};" for place, value in enumerate(self.bias))
        )
        for number, (root, output) in enumerate(zip(self.roots, self.outputs, strict=True), 1):
            code.on_finish("", f"/* tree {number} */", *branches(root, output, ""))
        if derived >= 0:
            others = (f"sum{place}" for place in range(len(self.bias)) if place != derived)
            code.on_finish("", f"sum{derived} = {whole} - ({' + '.join(others)});")
        code.on_finish(
            "", *(f"{code.output_at(place)} = sum{place};" for place in range(len(self.bias)))
        )

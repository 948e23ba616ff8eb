"""The one stage behind every tree ensemble."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal

import numpy as np

from crankwise.codegen.emit.text import literal
from crankwise.codegen.fixed import Ints
from crankwise.codegen.ranges import Bounds, Proof, exact
from crankwise.codegen.stages.base import Matrix, Stage, Vector

if TYPE_CHECKING:
    from crankwise.codegen.emit.stage_code import StageCode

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
    inline: bool
    """Emit nested `if`s, which are faster, in place of tables, which compile faster."""

    def _descend(self, inputs: Ints, root: int) -> Ints:
        nodes, rows = np.full(len(inputs), root), np.arange(len(inputs))
        while len(rows := rows[self.columns[nodes[rows]] != LEAF]):
            at = nodes[rows]
            nodes[rows] += np.where(inputs[rows, self.columns[at]] <= self.thresholds[at], 1, self.links[at])
        return nodes

    def reference(self, *inputs: Ints) -> Ints:
        sums = np.tile(self.bias, (len(inputs[0]), 1))
        for root, output in zip(self.roots, self.outputs, strict=True):
            sums[:, output : output + self.leaves.shape[1]] += self.leaves[self.links[self._descend(inputs[0], root)]]
        return sums

    def depth(self) -> int:
        nodes, depth = self.roots, 0
        while len(nodes := nodes[self.columns[nodes] != LEAF]):
            nodes, depth = np.unique(np.concatenate([nodes + 1, nodes + self.links[nodes]])), depth + 1
        return depth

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
        proof.require((self.outputs >= 0) & (self.outputs <= len(self.bias) - self.leaves.shape[1]), "outputs")
        proof.require((self.columns >= LEAF) & (self.columns < inputs), "columns among its inputs")
        leaf = self.columns == LEAF
        proof.require((self.links[leaf] >= 0) & (self.links[leaf] < len(self.leaves)), "leaves that exist")
        room = np.repeat(self._ends, self._ends - self.roots) - np.arange(count)
        proof.require(((self.links >= 2) & (self.links < room))[~leaf], "children within their tree")
        children = np.concatenate([np.flatnonzero(~leaf) + 1, np.flatnonzero(~leaf) + self.links[~leaf]])
        proof.require(len(np.unique(children)) == len(children), "one parent a node")
        proof.require(not self.inline or self.depth() <= MAX_INLINE_DEPTH, "shallower trees to inline them")
        proof.fits("a threshold", Bounds(exact(self.thresholds.min()), exact(self.thresholds.max())), 32)
        proof.fits("a packed link", (int(self.links[~leaf].max(initial=0)) + 1) << (inputs - 1).bit_length(), 32)

    def emit(self, code: "StageCode") -> None:
        if self.inline:
            self._emit_inline(code)
            return
        code.use("trees")
        width, bits = self.leaves.shape[1], (len(code.input_bounds()) - 1).bit_length()
        leaf = self.columns == LEAF
        nodes = np.stack([self.thresholds, (self.links << bits) + self.columns], axis=1)
        nodes[leaf, 0] = self.leaves[self.links[leaf], 0] if width == 1 else self.links[leaf] * width
        nodes[leaf, 1] = 0
        trees = code.table("trees", np.stack([self.roots, self.outputs], axis=1), 32)
        values = code.table("leaves", self.leaves if width > 1 else np.zeros(1, dtype=np.int64), 32)
        code.on_finish(
            f"cw_copy({code.output}, {code.table('bias', self.bias, 32)}, {len(self.bias)}u);",
            f"cw_trees({code.output}, {code.input()}, {trees}, {len(self.roots)}u, "
            f"{code.table('nodes', nodes, 32)}, {bits}u, {values}, {width}u);",
        )

    def _emit_inline(self, code: "StageCode") -> None:
        def branches(node: int, output: int, indent: str) -> Iterator[str]:
            if self.columns[node] == LEAF:
                for place, value in enumerate(self.leaves[self.links[node]], output):
                    if value:
                        yield f"{indent}sum{place} += {literal(value)};"
                return
            yield f"{indent}if (x[{self.columns[node]}] <= {literal(self.thresholds[node])}) {{"
            yield from branches(node + 1, output, indent + "    ")
            yield f"{indent}}} else {{"
            yield from branches(node + self.links[node], output, indent + "    ")
            yield f"{indent}}}"

        code.on_finish(f"const int32_t *x = {code.input()};" if self.depth() else f"(void){code.input()};")
        code.on_finish(*(f"int32_t sum{place} = {literal(value)};" for place, value in enumerate(self.bias)))
        for number, (root, output) in enumerate(zip(self.roots, self.outputs, strict=True), 1):
            code.on_finish("", f"/* tree {number} */", *branches(root, output, ""))
        code.on_finish("", *(f"{code.output_at(place)} = sum{place};" for place in range(len(self.bias))))

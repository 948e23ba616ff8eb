"""The only module that knows m2cgen, whose assemblers read fitted models into expressions.

We take one tree or one table of coefficients at a time. Its sums recurse once for each term, and
its readers of whole models do not know today's XGBoost.
"""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from m2cgen import ast
from m2cgen.assemblers import (
    LightGBMModelAssembler,
    SklearnLinearModelAssembler,
    TreeModelAssembler,
)
from m2cgen.assemblers.boosting import XGBoostTreeModelAssembler

from crankwise.codegen.fixed import Floats
from crankwise.codegen.lowering.ensembles import FloatTree
from crankwise.codegen.stages.trees import LEAF

RECURSION_LIMIT = 50_000  # it also recurses a few times for each level of a tree


class _SeveralOutputsAssembler(TreeModelAssembler):
    """m2cgen's own leaves hold only a regressor's first output."""

    def _assemble_leaf(self, node_id: int) -> Any:
        return ast.VectorVal([ast.NumVal(value) for value in self._tree.value[node_id][:, 0]])


def sklearn_tree(model: Any) -> FloatTree:
    assembler = TreeModelAssembler if model.n_outputs_ == 1 else _SeveralOutputsAssembler
    return _assembled(assembler(model).assemble)


def xgboost_tree(dump: dict[str, Any]) -> FloatTree:
    assembler = object.__new__(XGBoostTreeModelAssembler)
    assembler._feature_name_to_idx = {}
    return _assembled(lambda: assembler._assemble_tree(dump))


def lightgbm_tree(dump: dict[str, Any]) -> FloatTree:
    assembler = object.__new__(LightGBMModelAssembler)
    return _assembled(lambda: assembler._assemble_tree(dump))


def linear_terms(model: Any) -> tuple[Floats, Floats]:
    """The weights, shaped (output, input), and an intercept for each output."""
    assembler = SklearnLinearModelAssembler(model)
    weights = assembler._get_coef()
    if hasattr(weights, "toarray"):
        weights = weights.toarray()
    weights = np.atleast_2d(weights).astype(np.float64)
    return weights, np.ones(len(weights)) * assembler._get_intercept()


def _assembled(assemble: Callable[[], Any]) -> FloatTree:
    usual_limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(usual_limit, RECURSION_LIMIT))
    try:
        return _in_preorder(assemble())
    finally:
        sys.setrecursionlimit(usual_limit)


def _branches(split: Any) -> tuple[Any, Any]:
    """For low inputs and for high ones. m2cgen turns some tests round to route missing values."""
    if split.test.op in (ast.CompOpType.GT, ast.CompOpType.GTE):
        return split.orelse, split.body
    return split.body, split.orelse


def _in_preorder(root: Any) -> FloatTree:
    columns: list[int] = []
    thresholds: list[float] = []
    links: list[int] = []
    leaves: list[list[float]] = []

    # A right branch comes with its parent's number, since the parent must link to it.
    pending: list[tuple[Any, int | None]] = [(root, None)]
    while pending:
        node, parent = pending.pop()
        number = len(columns)
        if parent is not None:
            links[parent] = number - parent
        links.append(0)
        if isinstance(node, ast.IfExpr):
            left, right = _branches(node)
            pending += [(right, number), (left, None)]
            columns.append(node.test.left.index)
            thresholds.append(float(node.test.right.value))
        else:
            leaves.append([float(entry.value) for entry in getattr(node, "exprs", [node])])
            columns.append(LEAF)
            thresholds.append(0.0)

    values = np.zeros((len(columns), len(leaves[0])))
    values[np.array(columns) == LEAF] = leaves
    return FloatTree(
        columns=np.array(columns, dtype=np.int64),
        thresholds=np.array(thresholds),
        links=np.array(links, dtype=np.int64),
        values=values,
    )

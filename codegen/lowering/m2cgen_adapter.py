"""The only module that knows m2cgen. Its assemblers read fitted models into expressions, which we lower.

We take one tree or one table of coefficients at a time. Its sums recurse once for each term, and its
whole-model readers do not know today's XGBoost.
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


def sklearn_tree(model: Any) -> FloatTree:
    return _assembled(TreeModelAssembler(model).assemble)


def xgboost_tree(dump: dict[str, Any]) -> FloatTree:
    assembler = object.__new__(XGBoostTreeModelAssembler)
    assembler._feature_name_to_idx = {}
    return _assembled(lambda: assembler._assemble_tree(dump))


def lightgbm_tree(dump: dict[str, Any]) -> FloatTree:
    return _assembled(lambda: object.__new__(LightGBMModelAssembler)._assemble_tree(dump))


def linear_terms(model: Any) -> tuple[Floats, Floats]:
    """The weights, a row for each output, and the intercepts."""
    assembler = SklearnLinearModelAssembler(model)
    weights = assembler._get_coef()
    weights = np.atleast_2d(weights.toarray() if hasattr(weights, "toarray") else weights).astype(
        np.float64
    )
    return weights, np.ones(len(weights)) * assembler._get_intercept()


def _assembled(assemble: Callable[[], Any]) -> FloatTree:
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(limit, RECURSION_LIMIT))
    try:
        return _flatten(assemble())
    finally:
        sys.setrecursionlimit(limit)


def _flatten(root: Any) -> FloatTree:
    columns: list[int] = []
    thresholds: list[float] = []
    links: list[int] = []
    leaves: list[list[float]] = []
    pending: list[tuple[Any, int | None]] = [(root, None)]
    while pending:
        node, parent = pending.pop()
        if parent is not None:
            links[parent] = len(columns) - parent
        if isinstance(node, ast.IfExpr):
            # m2cgen turns some tests round to route missing values, which integers do not have.
            turned = node.test.op in (ast.CompOpType.GT, ast.CompOpType.GTE)
            left, right = (node.orelse, node.body) if turned else (node.body, node.orelse)
            pending += [(right, len(columns)), (left, None)]
            columns.append(node.test.left.index)
            thresholds.append(float(node.test.right.value))
        else:
            leaves.append([float(value.value) for value in getattr(node, "exprs", [node])])
            columns.append(LEAF)
            thresholds.append(0.0)
        links.append(0)
    values = np.zeros((len(columns), len(leaves[0])))
    values[np.array(columns) == LEAF] = leaves
    return FloatTree(
        np.array(columns, dtype=np.int64),
        np.array(thresholds),
        np.array(links, dtype=np.int64),
        values,
    )

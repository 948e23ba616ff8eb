"""The only module that knows m2cgen. Its assemblers read fitted models into expressions, which we lower."""

from typing import Any

import numpy as np
from m2cgen import ast
from m2cgen.assemblers import TreeModelAssembler

from crankwise.codegen.lowering.ensembles import FloatTree
from crankwise.codegen.stages.trees import LEAF


def sklearn_tree(model: Any) -> FloatTree:
    # One tree at a time: m2cgen's sum over a whole ensemble recurses once for each term.
    return _flatten(TreeModelAssembler(model).assemble())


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
    return FloatTree(np.array(columns, dtype=np.int64), np.array(thresholds), np.array(links, dtype=np.int64), values)

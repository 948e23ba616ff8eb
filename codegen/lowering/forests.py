"""scikit-learn's trees, and the ensembles of them."""

from dataclasses import replace
from typing import Any

import numpy as np

from crankwise.codegen.errors import InputError
from crankwise.codegen.lowering.builder import Builder
from crankwise.codegen.lowering.ensembles import (
    Comparison,
    FloatTree,
    TreeSum,
    averaged_shares,
    weighted_votes,
)
from crankwise.codegen.lowering.m2cgen_adapter import sklearn_tree
from crankwise.codegen.lowering.registry import lowers, refuse_unless
from crankwise.codegen.lowering.tensor import Scores, Tensor
from crankwise.codegen.stages.trees import LEAF

TREES = (
    "DecisionTreeClassifier",
    "ExtraTreeClassifier",
    "DecisionTreeRegressor",
    "ExtraTreeRegressor",
)
FORESTS = (
    "RandomForestClassifier",
    "ExtraTreesClassifier",
    "RandomForestRegressor",
    "ExtraTreesRegressor",
)


def _classifies(model: Any) -> bool:
    return hasattr(model, "classes_")


def _members(model: Any) -> list[FloatTree]:
    members = getattr(model, "estimators_", [model])
    for member in members:
        refuse_unless(model, "estimator", type(member).__name__, *TREES)
        if _classifies(model):
            refuse_unless(model, "outputs", int(member.n_outputs_), 1)
    return [sklearn_tree(member) for member in members]


def _averaged(builder: Builder, x: Tensor, model: Any, trees: list[FloatTree]) -> Scores | Tensor:
    if _classifies(model):
        return averaged_shares(builder, x, trees)
    parts = [tree.times(1 / len(trees)) for tree in trees]
    bias = np.zeros(trees[0].values.shape[1])
    return TreeSum(parts, Comparison(), bias).as_values(builder, x)


@lowers("sklearn", *TREES, *FORESTS)
def forest(builder: Builder, x: Tensor, model: Any) -> Scores | Tensor:
    return _averaged(builder, x, model, _members(model))


@lowers("sklearn", "BaggingClassifier", "BaggingRegressor")
def bagging(builder: Builder, x: Tensor, model: Any) -> Scores | Tensor:
    """Each tree saw only some of the columns, and perhaps not every class."""
    members = zip(_members(model), model.estimators_, model.estimators_features_, strict=True)
    trees = []
    for tree, member, seen_columns in members:
        columns = np.where(tree.columns == LEAF, LEAF, seen_columns[tree.columns])
        values = tree.values
        if _classifies(model):
            values = values @ np.eye(model.n_classes_)[member.classes_.astype(int)]
        trees.append(replace(tree, columns=columns, values=values))
    return _averaged(builder, x, model, trees)


@lowers("sklearn", "AdaBoostClassifier")
def adaboost(builder: Builder, x: Tensor, model: Any) -> Scores:
    trees = _members(model)
    return weighted_votes(builder, x, trees, model.estimator_weights_[: len(trees)])


def _boosted(
    builder: Builder, x: Tensor, model: Any, trees: list[FloatTree], comparison: Comparison
) -> Scores | Tensor:
    one_row = x.typical[:1]
    margins = model.decision_function(one_row) if _classifies(model) else model.predict(one_row)
    tree_sum = TreeSum.matching(trees, comparison, one_row[0], margins)
    if not _classifies(model):
        return tree_sum.as_values(builder, x)
    # The exponential loss estimates half the log-odds.
    return tree_sum.as_log_odds(builder, x, factor=2 if model.loss == "exponential" else 1)


@lowers("sklearn", "GradientBoostingClassifier", "GradientBoostingRegressor")
def gradient_boosting(builder: Builder, x: Tensor, model: Any) -> Scores | Tensor:
    refuse_unless(model, "init", model.init, None, "zero")
    trees = [
        replace(sklearn_tree(member).times(model.learning_rate), output=output)
        for boosting_round in model.estimators_
        for output, member in enumerate(boosting_round)
    ]
    return _boosted(builder, x, model, trees, Comparison())


def _histogram_tree(nodes: np.ndarray, output: int) -> FloatTree:
    """Its nodes are in preorder already."""
    # The fields are unsigned, and LEAF and a leaf's link are negative.
    features = nodes["feature_idx"].astype(np.int64)
    right_children = nodes["right"].astype(np.int64)
    return FloatTree(
        columns=np.where(nodes["is_leaf"], LEAF, features),
        thresholds=nodes["num_threshold"],
        links=right_children - np.arange(len(nodes)),
        values=nodes["value"][:, None],
        output=output,
    )


@lowers("sklearn", "HistGradientBoostingClassifier", "HistGradientBoostingRegressor")
def histogram_boosting(builder: Builder, x: Tensor, model: Any) -> Scores | Tensor:
    losses = ("log_loss", "squared_error", "absolute_error", "quantile")
    refuse_unless(model, "loss", model.loss, *losses)
    if model.is_categorical_ is not None:
        raise InputError(
            f"{type(model).__name__} with categorical splits cannot be converted. "
            "Encode them as numbers."
        )
    trees = [
        _histogram_tree(member.nodes, output)
        for boosting_round in model._predictors
        for output, member in enumerate(boosting_round)
    ]
    return _boosted(builder, x, model, trees, Comparison(in_float32=False))

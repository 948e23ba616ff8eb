"""scikit-learn's trees and the ensembles of them."""

from dataclasses import replace
from typing import Any

import numpy as np

from crankwise.codegen.errors import InputError
from crankwise.codegen.lowering.builder import Builder, Scores, Tensor
from crankwise.codegen.lowering.ensembles import (
    Comparison,
    FloatTree,
    averaged_shares,
    base_score,
    summed_odds,
    summed_value,
    weighted_votes,
)
from crankwise.codegen.lowering.m2cgen_adapter import sklearn_tree
from crankwise.codegen.lowering.registry import lowers, refuse_unless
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


def _members(model: Any) -> list[FloatTree]:
    members = getattr(model, "estimators_", [model])
    for member in members:
        refuse_unless(model, "estimator", type(member).__name__, *TREES)
        refuse_unless(model, "outputs", int(member.n_outputs_), 1)
    return [sklearn_tree(member) for member in members]


def _averaged(builder: Builder, x: Tensor, model: Any, trees: list[FloatTree]) -> Scores | Tensor:
    if hasattr(model, "classes_"):
        return averaged_shares(builder, x, trees, Comparison())
    return summed_value(
        builder, x, [tree.times(1 / len(trees)) for tree in trees], Comparison(), 0.0
    )


@lowers("sklearn", *TREES, *FORESTS)
def forest(builder: Builder, x: Tensor, model: Any) -> Scores | Tensor:
    return _averaged(builder, x, model, _members(model))


@lowers("sklearn", "BaggingClassifier", "BaggingRegressor")
def bagging(builder: Builder, x: Tensor, model: Any) -> Scores | Tensor:
    trees = []
    for tree, member, columns in zip(
        _members(model), model.estimators_, model.estimators_features_, strict=True
    ):
        # Each tree saw its own columns, and perhaps not every class.
        seen = (
            np.eye(model.n_classes_)[member.classes_.astype(int)]
            if hasattr(model, "classes_")
            else np.eye(1)
        )
        own = np.where(tree.columns == LEAF, LEAF, columns[tree.columns])
        trees.append(replace(tree, columns=own, values=tree.values @ seen))
    return _averaged(builder, x, model, trees)


@lowers("sklearn", "AdaBoostClassifier")
def adaboost(builder: Builder, x: Tensor, model: Any) -> Scores:
    return weighted_votes(
        builder, x, _members(model), model.estimator_weights_[: len(model.estimators_)]
    )


def _boosted(
    builder: Builder, x: Tensor, model: Any, trees: list[FloatTree], comparison: Comparison
) -> Scores | Tensor:
    row, classifies = x.typical[:1], hasattr(model, "classes_")
    bias = base_score(
        trees,
        comparison,
        row[0],
        model.decision_function(row) if classifies else model.predict(row),
    )
    if not classifies:
        return summed_value(builder, x, trees, comparison, float(bias[0]))
    to_odds = 2 if model.loss == "exponential" else 1
    return summed_odds(
        builder, x, [tree.times(to_odds) for tree in trees], comparison, bias * to_odds
    )


@lowers("sklearn", "GradientBoostingClassifier", "GradientBoostingRegressor")
def gradient_boosting(builder: Builder, x: Tensor, model: Any) -> Scores | Tensor:
    refuse_unless(model, "init", model.init, None, "zero")
    trees = [
        replace(sklearn_tree(member).times(model.learning_rate), output=output)
        for members in model.estimators_
        for output, member in enumerate(members)
    ]
    return _boosted(builder, x, model, trees, Comparison())


@lowers("sklearn", "HistGradientBoostingClassifier", "HistGradientBoostingRegressor")
def histogram_boosting(builder: Builder, x: Tensor, model: Any) -> Scores | Tensor:
    refuse_unless(
        model, "loss", model.loss, "log_loss", "squared_error", "absolute_error", "quantile"
    )
    if model.is_categorical_ is not None:
        raise InputError(
            f"{type(model).__name__} with categorical splits cannot be converted. Encode them as numbers."
        )
    trees = [
        FloatTree(  # its nodes are in preorder already
            np.where(member.nodes["is_leaf"], LEAF, member.nodes["feature_idx"].astype(np.int64)),
            member.nodes["num_threshold"],
            member.nodes["right"].astype(np.int64) - np.arange(len(member.nodes)),
            member.nodes["value"][:, None],
            output,
        )
        for members in model._predictors
        for output, member in enumerate(members)
    ]
    return _boosted(builder, x, model, trees, Comparison(single=False))

"""LightGBM, as its scikit-learn estimators and as its own booster."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from crankwise.codegen.errors import InputError
from crankwise.codegen.lowering.builder import Builder
from crankwise.codegen.lowering.ensembles import Comparison, TreeSum
from crankwise.codegen.lowering.m2cgen_adapter import lightgbm_tree
from crankwise.codegen.lowering.probabilities import logistic_of_each
from crankwise.codegen.lowering.registry import lowers, refuse_unless
from crankwise.codegen.lowering.tensor import Scores, Tensor

CLASSIFYING_OBJECTIVES = ("binary", "multiclass", "multiclassova")
REGRESSING_OBJECTIVES = ("regression", "regression_l1", "huber", "fair", "quantile", "mape")


class LightGBM:
    """A `lightgbm.Booster`, with as much of an estimator as converting needs.

    Classes count from 0. Like `Booster.predict`, it stops at the best round.
    """

    def __init__(self, booster: Any) -> None:
        self.booster = booster
        self.dump = booster.dump_model()
        # Such as "multiclassova num_class:3 sigmoid:1".
        self.objective, *self.settings = self.dump.get("objective", "custom").split()
        self.n_features_in_ = booster.num_feature()
        self.feature_names_in_ = np.array(booster.feature_name())
        if self.objective in CLASSIFYING_OBJECTIVES:
            self.classes_ = np.arange(max(self.dump["num_class"], 2))

        objectives = CLASSIFYING_OBJECTIVES + REGRESSING_OBJECTIVES
        refuse_unless(self, "objective", self.objective, *objectives)
        refuse_unless(self, "reg_sqrt", "sqrt" in self.settings, False)
        # It splits even an ordered category by its code, which is not the value in the column.
        if booster.pandas_categorical:
            raise InputError(
                "LightGBM with categorical columns cannot be converted. Fit it on plain numbers."
            )

    @property
    def sigmoid_slope(self) -> float:
        """The log-odds that a sum of 1 stands for."""
        for setting in self.settings:
            if setting.startswith("sigmoid:"):
                return float(setting.removeprefix("sigmoid:"))
        return 1.0

    def predict(self, X: Any) -> np.ndarray:
        answers = self.booster.predict(X)
        if not hasattr(self, "classes_"):
            return answers
        if answers.ndim == 1:
            return (answers > 0.5).astype(np.int64)
        return answers.argmax(axis=1)


def _nodes(roots: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    pending = list(roots)
    while pending:
        node = pending.pop()
        yield node
        if "left_child" in node:
            pending += [node["left_child"], node["right_child"]]


@lowers("crankwise", "LightGBM")
def native_booster(builder: Builder, x: Tensor, model: LightGBM) -> Scores | Tensor:
    roots = [tree["tree_structure"] for tree in model.dump["tree_info"]]
    for node in _nodes(roots):
        refuse_unless(model, "categorical splits", node.get("decision_type") == "==", False)
        refuse_unless(model, "zero_as_missing", node.get("missing_type") == "Zero", False)
        refuse_unless(model, "linear_tree", "leaf_const" in node, False)

    outputs = model.dump["num_tree_per_iteration"]
    # A random forest averages its rounds, though its raw scores are sums.
    share = outputs / len(roots) if model.dump["average_output"] else 1.0
    trees = [
        replace(lightgbm_tree(root).times(share), output=number % outputs)
        for number, root in enumerate(roots)
    ]
    margins = model.booster.predict(x.typical[:1], raw_score=True) * share
    tree_sum = TreeSum.matching(trees, Comparison(in_float32=False), x.typical[0], margins)

    if not hasattr(model, "classes_"):
        return tree_sum.as_values(builder, x)
    scores = tree_sum.as_log_odds(builder, x, model.sigmoid_slope)
    if model.objective == "multiclassova":
        return logistic_of_each(builder, scores)
    return scores


@lowers("lightgbm", "LGBMClassifier", "LGBMRegressor")
def estimator(builder: Builder, x: Tensor, model: Any) -> Scores | Tensor:
    return native_booster(builder, x, LightGBM(model.booster_))

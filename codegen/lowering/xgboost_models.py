"""XGBoost, as its scikit-learn estimators and as its own booster."""

import json
from dataclasses import replace
from typing import Any

import numpy as np

from crankwise.codegen.errors import InputError
from crankwise.codegen.lowering.builder import Builder
from crankwise.codegen.lowering.ensembles import Comparison, FloatTree, TreeSum
from crankwise.codegen.lowering.m2cgen_adapter import xgboost_tree
from crankwise.codegen.lowering.registry import lowers, refuse_unless
from crankwise.codegen.lowering.tensor import Scores, Tensor

CLASSIFYING_OBJECTIVES = ("binary:logistic", "binary:hinge", "multi:softprob", "multi:softmax")
REGRESSING_OBJECTIVES = (
    "reg:squarederror",
    "reg:absoluteerror",
    "reg:pseudohubererror",
    "reg:quantileerror",
)


class XGBoost:
    """An `xgboost.Booster`, with as much of an estimator as converting needs.

    Classes count from 0. Like `Booster.predict`, it uses every tree, even after early stopping.
    """

    def __init__(self, booster: Any) -> None:
        learner = json.loads(booster.save_config())["learner"]
        sizes = learner["learner_model_param"]
        self.booster = booster
        self.objective = learner["objective"]["name"]
        self.n_features_in_ = booster.num_features()
        if booster.feature_names:
            self.feature_names_in_ = np.array(booster.feature_names)
        if self.objective in CLASSIFYING_OBJECTIVES:
            self.classes_ = np.arange(max(int(sizes["num_class"]), 2))

        objectives = CLASSIFYING_OBJECTIVES + REGRESSING_OBJECTIVES
        refuse_unless(self, "booster", learner["gradient_booster"]["name"], "gbtree")
        refuse_unless(self, "objective", self.objective, *objectives)
        refuse_unless(self, "outputs", int(sizes["num_target"]), 1)

    @classmethod
    def of_estimator(cls, booster: Any) -> "XGBoost":
        """XGBoost's scikit-learn estimators do leave out the trees after the best round."""
        best_round = booster.attr("best_iteration")
        return cls(booster if best_round is None else booster[: int(best_round) + 1])

    def ask(self, X: Any, output_margin: bool = False) -> np.ndarray:
        """What `Booster.predict` gives."""
        import xgboost

        rows = xgboost.DMatrix(X)
        return self.booster.predict(rows, output_margin=output_margin, validate_features=False)

    def predict(self, X: Any) -> np.ndarray:
        answers = self.ask(X)
        if self.objective == "multi:softprob":
            return answers.argmax(axis=1)
        if self.objective == "binary:logistic":
            return (answers > 0.5).astype(np.int64)
        return answers


def _trees(model: XGBoost) -> list[FloatTree]:
    stored = json.loads(model.booster.save_raw("json"))["learner"]["gradient_booster"]["model"]
    has_categories = any(any(tree.get("split_type", [])) for tree in stored["trees"])
    refuse_unless(model, "categorical splits", has_categories, False)
    if any(int(tree["tree_param"]["size_leaf_vector"]) > 1 for tree in stored["trees"]):
        refuse_unless(model, "multi_strategy", "multi_output_tree", "one_output_per_tree")

    # With types, the dump rounds the thresholds.
    plain = model.booster.copy()
    plain.feature_names = None
    plain.feature_types = None
    dumps = plain.get_dump(dump_format="json")
    return [
        replace(xgboost_tree(json.loads(dump)), output=output)
        for dump, output in zip(dumps, stored["tree_info"], strict=True)
    ]


@lowers("crankwise", "XGBoost")
def native_booster(builder: Builder, x: Tensor, model: XGBoost) -> Scores | Tensor:
    trees = _trees(model)
    margins = model.ask(x.typical[:1], output_margin=True)
    tree_sum = TreeSum.matching(trees, Comparison(strict=True), x.typical[0], margins)
    if hasattr(model, "classes_"):
        return tree_sum.as_log_odds(builder, x)
    return tree_sum.as_values(builder, x)


@lowers("xgboost", "XGBClassifier", "XGBRegressor", "XGBRFClassifier", "XGBRFRegressor")
def estimator(builder: Builder, x: Tensor, model: Any) -> Scores | Tensor:
    if model.missing is not None and not np.isnan(model.missing):
        refuse_unless(model, "missing", model.missing, "nan")
    # Even if no tree splits on them, its `predict` insists on categories there.
    if "c" in (model.get_booster().feature_types or ()):
        raise InputError(
            "XGBoost with categorical columns cannot be converted. Fit it on plain numbers."
        )
    return native_booster(builder, x, XGBoost.of_estimator(model.get_booster()))

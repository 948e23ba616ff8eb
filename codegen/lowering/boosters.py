"""XGBoost and LightGBM, as scikit-learn estimators, as their own boosters and as model files."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from crankwise.codegen.errors import InputError
from crankwise.codegen.fixed import Floats
from crankwise.codegen.lowering.builder import Builder, Scores, Tensor
from crankwise.codegen.lowering.ensembles import (
    Comparison,
    FloatTree,
    base_score,
    summed_odds,
    summed_value,
)
from crankwise.codegen.lowering.m2cgen_adapter import lightgbm_tree, xgboost_tree
from crankwise.codegen.lowering.registry import lowers, refuse_unless

XGBOOST_CLASSIFIERS = ("binary:logistic", "binary:hinge", "multi:softprob", "multi:softmax")
XGBOOST_REGRESSORS = (
    "reg:squarederror",
    "reg:absoluteerror",
    "reg:pseudohubererror",
    "reg:quantileerror",
)
LIGHTGBM_CLASSIFIERS = ("binary", "multiclass", "multiclassova")
LIGHTGBM_REGRESSORS = ("regression", "regression_l1", "huber", "fair", "quantile", "mape")


class BoosterModel:
    """A library's own booster, with as much of an estimator as converting needs. Classes count from 0."""

    def __init__(self, booster: Any, classes: int, names: list[str] | None, inputs: int) -> None:
        self.booster, self.n_features_in_ = booster, inputs
        if classes:
            self.classes_ = np.arange(classes)
        if names:
            self.feature_names_in_ = np.array(names)

    def margins(self, rows: Floats) -> Floats:
        raise NotImplementedError

    def predict(self, rows: Any) -> np.ndarray:
        margins = self.margins(np.asarray(rows))
        if not hasattr(self, "classes_"):
            return margins[:, 0]
        return (
            margins.argmax(axis=1) if margins.shape[1] > 1 else (margins[:, 0] > 0).astype(np.int64)
        )


class XGBoost(BoosterModel):
    def __init__(self, booster: Any) -> None:
        self.learner = json.loads(booster.save_config())["learner"]
        self.objective, sizes = (
            self.learner["objective"]["name"],
            self.learner["learner_model_param"],
        )
        classes = max(int(sizes["num_class"]), 2) if self.objective in XGBOOST_CLASSIFIERS else 0
        super().__init__(booster, classes, booster.feature_names, booster.num_features())
        refuse_unless(self, "booster", self.learner["gradient_booster"]["name"], "gbtree")
        refuse_unless(self, "objective", self.objective, *XGBOOST_CLASSIFIERS, *XGBOOST_REGRESSORS)
        refuse_unless(self, "outputs", int(sizes["num_target"]), 1)
        if (best := booster.attr("best_iteration")) is not None:
            self.booster = booster[: int(best) + 1]

    def margins(self, rows: Floats) -> Floats:
        return self.booster.inplace_predict(
            rows, predict_type="margin", validate_features=False
        ).reshape(len(rows), -1)


class LightGBM(BoosterModel):
    def __init__(self, booster: Any) -> None:
        self.dump = booster.dump_model()  # up to the best iteration, like its predictions
        self.objective, *self.settings = self.dump.get("objective", "custom").split()
        names = (
            None
            if all(re.fullmatch(r"Column_\d+", n) for n in booster.feature_name())
            else booster.feature_name()
        )
        classes = max(self.dump["num_class"], 2) if self.objective in LIGHTGBM_CLASSIFIERS else 0
        super().__init__(booster, classes, names, booster.num_feature())
        refuse_unless(
            self, "objective", self.objective, *LIGHTGBM_CLASSIFIERS, *LIGHTGBM_REGRESSORS
        )
        refuse_unless(self, "reg_sqrt", "sqrt" in self.settings, False)
        rounds = len(self.dump["tree_info"]) // self.dump["num_tree_per_iteration"]
        self.factor = 1 / rounds if self.dump["average_output"] else 1.0

    def margins(self, rows: Floats) -> Floats:
        return self.booster.predict(rows, raw_score=True).reshape(len(rows), -1) * self.factor


def as_estimator(model: Any) -> Any:
    """A booster in its wrapper, and anything else as it is."""
    kind = type(model)
    wrappers = {("xgboost", "Booster"): XGBoost, ("lightgbm", "Booster"): LightGBM}
    wrapper = wrappers.get((kind.__module__.partition(".")[0], kind.__name__))
    return wrapper(model) if wrapper else model


def load_booster(path: Path) -> BoosterModel:
    if path.suffix.lower() in (".pkl", ".pickle", ".joblib", ".sav"):
        raise InputError(
            f"{path} is a pickle, which can run code and so is not opened. If you trust it, load it in Python and "
            "call `crankwise.codegen.convert(estimator, X)`."
        )
    content = path.read_bytes()
    try:
        if content.lstrip().startswith(b"{"):
            import xgboost

            booster: Any = xgboost.Booster(model_file=bytearray(content))
        elif content.startswith(b"tree") and b"end of trees" in content:
            import lightgbm

            # Without `tree_sizes` it parses the trees in turn, and reports damage in place of crashing.
            booster = lightgbm.Booster(
                model_str=re.sub(r"(?m)^tree_sizes=.*\n", "", path.read_text("utf-8"))
            )
        else:
            raise ValueError("it is not a whole model of XGBoost (.json, .ubj) or LightGBM (.txt)")
    except Exception as error:  # each library has its own
        cause = re.sub(r"^\[.*?\] \S+: ", "", str(error)).partition("\n")[0].rstrip(".")
        raise InputError(
            f"{path} cannot be read: {cause}. Write it with `save_model`; pickles are not opened."
        ) from None
    return as_estimator(booster)


def _nodes(root: dict[str, Any]) -> Iterator[dict[str, Any]]:
    pending = [root]
    while pending:
        yield (node := pending.pop())
        pending += node.get("children", []) + [
            node[side] for side in ("left_child", "right_child") if side in node
        ]


def _summed(
    builder: Builder,
    x: Tensor,
    model: BoosterModel,
    trees: list[FloatTree],
    comparison: Comparison,
    to_odds: float = 1,
) -> Scores | Tensor:
    bias = base_score(trees, comparison, x.typical[0], model.margins(x.typical[:1]))
    if hasattr(model, "classes_"):
        return summed_odds(
            builder, x, [tree.times(to_odds) for tree in trees], comparison, bias * to_odds
        )
    return summed_value(builder, x, trees, comparison, float(bias[0]))


@lowers("crankwise", "XGBoost")
def xgboost_booster(builder: Builder, x: Tensor, model: XGBoost) -> Scores | Tensor:
    stored = json.loads(model.booster.save_raw("json"))["learner"]["gradient_booster"]["model"]
    refuse_unless(
        model,
        "categorical splits",
        any(any(tree.get("split_type", [])) for tree in stored["trees"]),
        False,
    )
    vectors = any(int(tree["tree_param"]["size_leaf_vector"]) > 1 for tree in stored["trees"])
    refuse_unless(
        model,
        "multi_strategy",
        "multi_output_tree" if vectors else "one_output_per_tree",
        "one_output_per_tree",
    )
    plain = model.booster.copy()
    plain.feature_names = plain.feature_types = None  # with types, the dump rounds thresholds
    dumps = zip(plain.get_dump(dump_format="json"), stored["tree_info"], strict=True)
    trees = [replace(xgboost_tree(json.loads(dump)), output=output) for dump, output in dumps]
    return _summed(builder, x, model, trees, Comparison(strict=True))


@lowers("xgboost", "XGBClassifier", "XGBRegressor", "XGBRFClassifier", "XGBRFRegressor")
def xgboost_estimator(builder: Builder, x: Tensor, model: Any) -> Scores | Tensor:
    refuse_unless(
        model,
        "missing",
        "nan" if model.missing is None or np.isnan(model.missing) else model.missing,
        "nan",
    )
    return xgboost_booster(builder, x, XGBoost(model.get_booster()))


@lowers("crankwise", "LightGBM")
def lightgbm_booster(builder: Builder, x: Tensor, model: LightGBM) -> Scores | Tensor:
    roots = [tree["tree_structure"] for tree in model.dump["tree_info"]]
    nodes = [node for root in roots for node in _nodes(root)]
    refuse_unless(
        model, "categorical splits", any(node.get("decision_type") == "==" for node in nodes), False
    )
    refuse_unless(
        model, "zero_as_missing", any(node.get("missing_type") == "Zero" for node in nodes), False
    )
    refuse_unless(model, "linear_tree", any("leaf_const" in node for node in nodes), False)
    outputs = model.dump["num_tree_per_iteration"]
    trees = [
        replace(lightgbm_tree(root).times(model.factor), output=n % outputs)
        for n, root in enumerate(roots)
    ]
    slope = next(
        (float(setting[8:]) for setting in model.settings if setting.startswith("sigmoid:")), 1.0
    )
    return _summed(builder, x, model, trees, Comparison(single=False), slope)


@lowers("lightgbm", "LGBMClassifier", "LGBMRegressor")
def lightgbm_estimator(builder: Builder, x: Tensor, model: Any) -> Scores | Tensor:
    return lightgbm_booster(builder, x, LightGBM(model.booster_))

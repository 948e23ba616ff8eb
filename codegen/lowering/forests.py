"""scikit-learn's trees and the ensembles of them."""

from typing import Any

from crankwise.codegen.lowering.builder import Builder, Scores, Tensor
from crankwise.codegen.lowering.ensembles import Comparison, averaged_shares
from crankwise.codegen.lowering.m2cgen_adapter import sklearn_tree
from crankwise.codegen.lowering.registry import lowers


@lowers("sklearn", "RandomForestClassifier")
def forest(builder: Builder, x: Tensor, model: Any) -> Scores:
    return averaged_shares(builder, x, [sklearn_tree(tree) for tree in model.estimators_], Comparison())

"""Pipelines and their transformers. Scalers and selectors change only what the integers mean."""

from dataclasses import replace
from typing import Any

import numpy as np

from crankwise.codegen.lowering.builder import Builder
from crankwise.codegen.lowering.registry import (
    lower,
    lower_transform,
    lowers,
    lowers_transform,
    refuse_unless,
)
from crankwise.codegen.lowering.tensor import Scores, Tensor

SELECTORS = (
    "GenericUnivariateSelect",
    "SelectFdr",
    "SelectFpr",
    "SelectFromModel",
    "SelectFwe",
    "SelectKBest",
    "SelectPercentile",
    "SequentialFeatureSelector",
    "VarianceThreshold",
)
ELIMINATORS = ("RFE", "RFECV")  # selectors that hold a model, and so can also predict
SEARCHES = ("GridSearchCV", "RandomizedSearchCV", "HalvingGridSearchCV", "HalvingRandomSearchCV")


def active_steps(model: Any) -> list[Any]:
    """A pipeline's estimators, without the steps that are switched off."""
    return [step for _, step in model.steps if step not in (None, "passthrough")]


@lowers("sklearn", "Pipeline")
def pipeline(builder: Builder, x: Tensor, model: Any) -> Tensor | Scores:
    *transformers, predictor = active_steps(model)
    for transformer in transformers:
        x = lower_transform(builder, x, transformer)
    return lower(builder, x, predictor)


@lowers_transform("sklearn", "Pipeline")
def transforming_pipeline(builder: Builder, x: Tensor, model: Any) -> Tensor:
    for transformer in active_steps(model):
        x = lower_transform(builder, x, transformer)
    return x


@lowers("sklearn", "StandardScaler")
def standard_scaler(builder: Builder, x: Tensor, scaler: Any) -> Tensor:
    if scaler.with_mean:
        x = x.scaled(1.0, -scaler.mean_)
    if scaler.with_std:
        x = x.scaled(1 / scaler.scale_)
    return x


@lowers("sklearn", "RobustScaler")
def robust_scaler(builder: Builder, x: Tensor, scaler: Any) -> Tensor:
    if scaler.with_centering:
        x = x.scaled(1.0, -scaler.center_)
    if scaler.with_scaling:
        x = x.scaled(1 / scaler.scale_)
    return x


def _clipped(builder: Builder, x: Tensor, low: float, high: float) -> Tensor:
    builder.require_reach(x, np.array([[low], [high]]))
    x = replace(x, typical=np.clip(x.typical, low, high))
    step = (high - low) / 2 / builder.limit
    return builder.rescale(x, (low + high) / 2, step, stem="clip")


@lowers("sklearn", "MinMaxScaler")
def min_max_scaler(builder: Builder, x: Tensor, scaler: Any) -> Tensor:
    x = x.scaled(scaler.scale_, scaler.min_)
    return _clipped(builder, x, *scaler.feature_range) if scaler.clip else x


@lowers("sklearn", "MaxAbsScaler")
def max_abs_scaler(builder: Builder, x: Tensor, scaler: Any) -> Tensor:
    x = x.scaled(1 / scaler.scale_)
    return _clipped(builder, x, -1, 1) if scaler.clip else x


@lowers("sklearn", "PCA", "IncrementalPCA")
def principal_components(builder: Builder, x: Tensor, pca: Any) -> Tensor:
    weights = pca.components_.astype(np.float64)
    if pca.whiten:
        spread = np.maximum(np.sqrt(pca.explained_variance_), np.finfo(np.float64).eps)
        weights = weights / spread[:, None]
    return builder.dense(x, weights, -weights @ pca.mean_)


@lowers_transform("sklearn", "LinearDiscriminantAnalysis")
def discriminant_axes(builder: Builder, x: Tensor, lda: Any) -> Tensor:
    weights = lda.scalings_[:, : lda._max_components].T.astype(np.float64)
    # Only this solver centres its inputs.
    bias = -weights @ lda.xbar_ if lda.solver == "svd" else 0.0
    return builder.dense(x, weights, bias)


@lowers("sklearn", *SELECTORS)
@lowers_transform("sklearn", *ELIMINATORS)
def selector(builder: Builder, x: Tensor, model: Any) -> Tensor:
    return x.select(model.get_support(indices=True))


@lowers("sklearn", *ELIMINATORS)
def model_on_selection(builder: Builder, x: Tensor, model: Any) -> Tensor | Scores:
    return lower(builder, lower_transform(builder, x, model), model.estimator_)


@lowers("sklearn", "SimpleImputer")
def imputer(builder: Builder, x: Tensor, model: Any) -> Tensor:
    """Integers are never missing, so all that is left of it is that it drops empty columns."""
    refuse_unless(model, "missing_values", str(model.missing_values), "nan")
    refuse_unless(model, "add_indicator", model.add_indicator, False)
    is_empty = np.isnan(model.statistics_.astype(np.float64))
    return x.select(np.flatnonzero(~is_empty))


@lowers("sklearn", "FunctionTransformer")
def passthrough(builder: Builder, x: Tensor, model: Any) -> Tensor:
    refuse_unless(model, "func", model.func, None)
    return x


@lowers("sklearn", "ColumnTransformer")
def by_column(builder: Builder, x: Tensor, model: Any) -> Tensor:
    factors = model.transformer_weights or {}
    parts = []
    for name, step, _ in model.transformers_:
        columns = np.array(model._transformer_to_input_indices[name], dtype=np.int64)
        if len(columns) and step != "drop":
            part = lower_transform(builder, x.select(columns), step)
            parts.append(part.scaled(factors.get(name, 1.0)))
    return builder.join(parts)


@lowers("sklearn", *SEARCHES)
def search(builder: Builder, x: Tensor, model: Any) -> Tensor | Scores:
    return lower(builder, x, model.best_estimator_)


@lowers_transform("sklearn", *SEARCHES)
def transforming_search(builder: Builder, x: Tensor, model: Any) -> Tensor:
    return lower_transform(builder, x, model.best_estimator_)


@lowers("sklearn", "TransformedTargetRegressor")
def scaled_target(builder: Builder, x: Tensor, model: Any) -> Tensor:
    scaler = model.transformer_
    refuse_unless(model, "transformer", type(scaler).__name__, "StandardScaler")
    values = lower(builder, x, model.regressor_)
    if scaler.with_std:
        values = values.scaled(scaler.scale_)
    if scaler.with_mean:
        values = values.scaled(1.0, scaler.mean_)
    return values


@lowers("sklearn", "MultiOutputRegressor")
def regressor_for_each_output(builder: Builder, x: Tensor, model: Any) -> Tensor:
    parts = [lower(builder, x, regressor) for regressor in model.estimators_]
    # Nothing follows a regressor, so nothing needs its typical values.
    return builder.join([replace(part, typical=part.typical[:0]) for part in parts])


@lowers("crankwise", "RocketTransform")
def integer_stages(builder: Builder, x: Tensor, model: Any) -> Tensor:
    """A transformer that is defined by stages, and so is exact on integer features."""
    previous = builder.gathered(x, "selected")
    for stage in model.stages_:
        links = {"name": builder.graph.unused(stage.name), "inputs": (previous,)}
        previous = builder.graph.add(stage.model_copy(update=links))
    return builder.tensor(previous, 1.0, 0.0, model.transform(x.typical))

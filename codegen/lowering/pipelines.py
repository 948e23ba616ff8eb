"""Pipelines and their transformers. Scalers and selectors change only what the integers mean."""

from dataclasses import replace
from typing import Any

import numpy as np

from crankwise.codegen.lowering.builder import Builder, Scores, Tensor
from crankwise.codegen.lowering.registry import lower, lowers, refuse_unless
from crankwise.codegen.stages.linear import Join

SELECTORS = """SelectKBest SelectPercentile SelectFpr SelectFdr SelectFwe GenericUnivariateSelect VarianceThreshold
SelectFromModel RFE RFECV SequentialFeatureSelector"""


@lowers("sklearn", "Pipeline")
def pipeline(builder: Builder, x: Tensor, model: Any) -> Tensor | Scores:
    for _, step in model.steps:
        if step not in (None, "passthrough"):
            x = lower(builder, x, step)
    return x


@lowers("sklearn", "StandardScaler")
def standard_scaler(builder: Builder, x: Tensor, scaler: Any) -> Tensor:
    return x.scaled(1.0, -scaler.mean_ if scaler.with_mean else 0.0).scaled(
        1 / scaler.scale_ if scaler.with_std else 1.0
    )


@lowers("sklearn", "RobustScaler")
def robust_scaler(builder: Builder, x: Tensor, scaler: Any) -> Tensor:
    centred = x.scaled(1.0, -scaler.center_ if scaler.with_centering else 0.0)
    return centred.scaled(1 / scaler.scale_ if scaler.with_scaling else 1.0)


def _clipped(builder: Builder, x: Tensor, low: float, high: float) -> Tensor:
    clipped = replace(x, typical=np.clip(x.typical, low, high))
    return builder.rescale(clipped, (low + high) / 2, (high - low) / 2 / builder.limit, stem="clip")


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
    spread = (
        np.maximum(np.sqrt(pca.explained_variance_), np.finfo(np.float64).eps)
        if pca.whiten
        else np.ones(1)
    )
    weights = pca.components_.astype(np.float64) / spread[:, None]
    return builder.dense(x, weights, -weights @ pca.mean_)


@lowers("sklearn", *SELECTORS.split())
def selector(builder: Builder, x: Tensor, model: Any) -> Tensor:
    return x.select(model.get_support(indices=True))


@lowers("sklearn", "SimpleImputer")
def imputer(builder: Builder, x: Tensor, model: Any) -> Tensor:
    """Integers are never missing, so all that is left of it is the empty columns that it drops."""
    refuse_unless(model, "missing_values", str(model.missing_values), "nan")
    refuse_unless(model, "add_indicator", model.add_indicator, False)
    return x.select(np.flatnonzero(~np.isnan(model.statistics_.astype(np.float64))))


@lowers("sklearn", "FunctionTransformer")
def passthrough(builder: Builder, x: Tensor, model: Any) -> Tensor:
    refuse_unless(model, "func", model.func, None)
    return x


@lowers("sklearn", "ColumnTransformer")
def by_column(builder: Builder, x: Tensor, model: Any) -> Tensor:
    parts = []
    for name, step, _ in model.transformers_:
        columns = np.array(model._transformer_to_input_indices[name], dtype=np.int64)
        if len(columns) and step != "drop":
            part = lower(builder, x.select(columns), step)
            parts.append(part.scaled((model.transformer_weights or {}).get(name, 1.0)))
    return builder.join(parts)


@lowers(
    "sklearn", "GridSearchCV", "RandomizedSearchCV", "HalvingGridSearchCV", "HalvingRandomSearchCV"
)
def search(builder: Builder, x: Tensor, model: Any) -> Tensor | Scores:
    refuse_unless(model, "refit", hasattr(model, "best_estimator_"), True)
    return lower(builder, x, model.best_estimator_)


@lowers("sklearn", "TransformedTargetRegressor")
def scaled_target(builder: Builder, x: Tensor, model: Any) -> Tensor:
    scaler = model.transformer_
    refuse_unless(model, "transformer", type(scaler).__name__, "StandardScaler")
    value = lower(builder, x, model.regressor_)
    return value.scaled(
        scaler.scale_ if scaler.with_std else 1.0, scaler.mean_ if scaler.with_mean else 0.0
    )


@lowers("crankwise", "RocketTransform")
def integer_stages(builder: Builder, x: Tensor, model: Any) -> Tensor:
    """A transformer that is defined by stages, and so is exact on integer features."""
    name = (
        x.stage
        if builder.is_whole(x)
        else builder.add(Join, "selected", x.stage, columns=x.columns)
    )
    for stage in model.stages_:
        name = builder.graph.add(
            stage.model_copy(update={"name": builder.graph.unused(stage.name), "inputs": (name,)})
        )
    return builder.tensor(name, 1.0, 0.0, model.transform(x.typical))

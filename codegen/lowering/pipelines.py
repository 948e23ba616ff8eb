"""Pipelines and their transformers. Scalers and selectors change only what the integers mean."""

from typing import Any

from crankwise.codegen.lowering.builder import Builder, Scores, Tensor
from crankwise.codegen.lowering.registry import lower, lowers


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

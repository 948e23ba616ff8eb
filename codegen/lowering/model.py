"""Lowers a whole estimator, in the narrowest words that agree with it."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from crankwise.codegen import graph
from crankwise.codegen.errors import InputError
from crankwise.codegen.fixed import Floats, Ints, nearest
from crankwise.codegen.lowering import forests, networks, pipelines  # noqa: F401 (they register themselves)
from crankwise.codegen.lowering.builder import Builder, Tensor
from crankwise.codegen.lowering.registry import lower
from crankwise.codegen.program import Output, Quantity
from crankwise.codegen.stages.verdict import CERTAIN, Decide

MIN_AGREEMENT = 0.995
NARROW_AGREEMENT = 0.9995
BLENDS = 4000


@dataclass(frozen=True)
class Lowered:
    stages: tuple[Any, ...]
    outputs: tuple[Output, ...]
    bits: int
    agreement: float


def lower_model(estimator: Any, features: Ints, classes: Ints, inline: bool | None = None) -> Lowered:
    """Stages for an estimator that was fitted on integer features. `classes` maps its classes to indices."""
    # Blends of two rows cross the class boundaries, where rounding shows, more often than the rows do.
    rng = np.random.default_rng(0)
    first, second = features[rng.integers(len(features), size=(2, BLENDS))]
    probes = np.concatenate([features, nearest(first + (second - first) * rng.random((BLENDS, 1)))])
    expected = classes[np.searchsorted(estimator.classes_, _predict(estimator, probes.astype(float)))]
    for bits in (16, 32):
        builder, width = Builder(features.shape[1], bits, inline), features.shape[1]
        x = Tensor(graph.FEATURES, np.arange(width), np.ones(width), np.zeros(width), features.astype(float))
        scores = lower(builder, x, estimator)
        verdict = builder.add(
            Decide, "verdict", scores.stage, classes=classes, confidence=scores.confidence, unit=scores.unit
        )
        same = graph.evaluate(builder.graph.stages, {graph.FEATURES: probes}, [verdict])[verdict][:, 0] == expected
        if same[: len(features)].all() and same.mean() >= NARROW_AGREEMENT:
            break
    agreement = float(same[: len(features)].mean())
    if agreement < MIN_AGREEMENT:
        raise InputError(f"the integer model agrees with the float one on only {agreement:.1%} of the rows.")
    outputs = (
        Output(field="class_index", stage=verdict, index=0, bits=16, meaning=Quantity(name="one of the classes above")),
        Output(field="confidence", stage=verdict, index=1, bits=16, meaning=Quantity(name=f"from 0 to {CERTAIN}")),
    )
    return Lowered(tuple(builder.graph.stages), outputs, bits, agreement)


def _predict(estimator: Any, rows: Floats) -> np.ndarray:
    with warnings.catch_warnings(action="ignore"):
        return np.asarray(estimator.predict(rows))

"""Lowers a whole estimator, in the narrowest words that agree with it."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from crankwise.codegen.errors import InputError, suggestion
from crankwise.codegen.fixed import INT32_MAX, INT32_MIN, Floats, Ints, nearest
from crankwise.codegen.ir import graph
from crankwise.codegen.lowering import (  # noqa: F401 (they register themselves)
    boosters,
    densities,
    forests,
    kernels,
    linear,
    networks,
    pipelines,
)
from crankwise.codegen.lowering.builder import Builder, Options, Scores, Tensor, TooNarrow
from crankwise.codegen.lowering.registry import lower, lowering_for
from crankwise.codegen.neural import network
from crankwise.codegen.program import Output, Quantity
from crankwise.codegen.stages.distances import Nearest
from crankwise.codegen.stages.verdict import CERTAIN, Decide

__all__ = ["Lowered", "input_tensor", "lower_model", "lowering_for", "verdict_outputs"]

FAITHFUL_WORDS, NARROW_WORDS, NARROW_WEIGHTS = (1.0, 0.9995), (0.999, 0.995), (0.998, 0.995)
"""The agreement on rows and on blends with which the narrower choice is kept."""
BLENDS, NEURAL_BLENDS = 4000, 1000
CHOICES = {
    "backend": ("crankwise", "emlearn"),
    "trees": ("auto", "inline", "table"),
    "weight_bits": (None, 8, 16),
}


@dataclass(frozen=True)
class Lowered:
    stages: tuple[Any, ...]
    outputs: tuple[Output, ...]
    bits: int
    agreement: float = 0.0
    """The share of the typical rows on which it agrees with the floating-point model."""


def input_tensor(rows: np.ndarray, scale: Any = 1.0, offset: Any = 0.0) -> Tensor:
    ones = np.ones(rows.shape[1])
    return Tensor(
        graph.FEATURES, np.arange(len(ones)), scale * ones, offset * ones, rows.astype(np.float64)
    )


def lower_model(
    estimator: Any,
    x: Tensor,
    options: Options | None = None,
    classes: Ints | None = None,
    predict: Callable[[Floats], Any] | None = None,
) -> Lowered:
    """Stages from the features `x` to the result. `classes` has the class index for each of the estimator's."""
    options = options or Options()
    for key, allowed in CHOICES.items():
        if getattr(options, key) not in allowed:
            raise InputError(
                f"{key} cannot be {(given := getattr(options, key))!r}. {suggestion(str(given), map(str, allowed))}"
            )
    with warnings.catch_warnings(action="ignore"):  # about names of columns, mostly
        judge, best, found = _Judge(estimator, x, options, classes, predict), 0.0, None
        enough = (
            NARROW_WEIGHTS if judge.neural else FAITHFUL_WORDS if options.faithful else NARROW_WORDS
        )
        for bits in (
            (2 * options.weight_bits if judge.neural else 16,) if options.weight_bits else (16, 32)
        ):
            try:
                lowered = judge.lowered(bits, replace(options, backend="crankwise"))
            except TooNarrow:
                continue
            rows, blends = judge.agreement(lowered)
            if min(rows, blends) >= best:
                best, found = min(rows, blends), replace(lowered, agreement=rows)
            if all(np.greater_equal((rows, blends), enough)):
                break
        if not found or (
            best < options.min_agreement
            and min(judge.agreement(found, True)) < options.min_agreement
        ):
            raise InputError(
                f"in integers, this {type(_final(estimator)).__name__} agrees with itself on only {best:.1%} of "
                f"typical inputs, and {options.min_agreement:.1%} is required. Scale its features, regularise it, or "
                "leave wild outliers out of the typical inputs."
            )
        if options.backend == "emlearn":
            found = judge.through_emlearn(found, options)
    return found


def _final(estimator: Any) -> Any:
    while hasattr(estimator, "best_estimator_") or hasattr(estimator, "named_steps"):
        estimator = (
            estimator.steps[-1][1]
            if hasattr(estimator, "named_steps")
            else estimator.best_estimator_
        )
    return estimator


class _Judge:
    """Compares lowered models with the estimator, on the typical rows and on blends of them."""

    def __init__(
        self, estimator: Any, x: Tensor, options: Options, classes: Ints | None, predict: Any
    ) -> None:
        self.estimator, self.x, self.tolerance, self.classes = (
            estimator,
            x,
            options.tolerance,
            classes,
        )
        self._predict, self._expected = predict, np.empty(0)
        # Blends of two rows cross the class boundaries, where rounding shows, more often than the rows do.
        rng = np.random.default_rng(0)
        self._rows = nearest(np.clip((x.typical - x.offset) / x.scale, INT32_MIN, INT32_MAX))
        final = _final(estimator)
        self.neural = isinstance(getattr(final, "exported_", final), network.OnnxNetwork)
        blends = NEURAL_BLENDS if self.neural else BLENDS
        first, second = self._rows[rng.integers(len(self._rows), size=(2, blends))]
        self._probes = np.concatenate(
            [self._rows, nearest(first + (second - first) * rng.random((blends, 1)))]
        )

    def lowered(self, bits: int, options: Options) -> Lowered:
        builder = Builder(len(self.x), bits, options)
        result = lower(builder, self.x, self.estimator)
        if not hasattr(self.estimator, "predict"):
            raise InputError(
                f"this {type(self.estimator).__name__} predicts nothing. End it with a model."
            )
        if self.expected.ndim > 1 or (isinstance(result, Tensor) and len(result) > 1):
            raise InputError(
                f"{type(self.estimator).__name__} with several outputs cannot be converted. Fit one for each."
            )
        if isinstance(result, Scores):
            classes = (
                np.arange(len(self.estimator.classes_)) if self.classes is None else self.classes
            )
            outputs = _verdict(builder, result, classes)
        else:
            meaning = Quantity(
                name="the estimate", scale=float(result.scale[0]), offset=float(result.offset[0])
            )
            outputs = (
                Output(field="value", stage=result.stage, index=0, bits=32, meaning=meaning),
            )
        return Lowered(tuple(builder.graph.stages), outputs, builder.bits)

    @property
    def expected(self) -> np.ndarray:
        if not len(self._expected):
            real = np.vstack(
                [self.x.typical, self._probes[len(self._rows) :] * self.x.scale + self.x.offset]
            )
            self._expected = np.squeeze((self._predict or self.estimator.predict)(real))
        return self._expected

    def agreement(self, lowered: Lowered, forgive_ties: bool = False) -> tuple[float, float]:
        """On the rows and on the blends. Among equally near neighbours, scikit-learn's own choice is arbitrary."""
        output, same = lowered.outputs[0], []
        for batch in graph.batches(
            {graph.FEATURES: self._probes, "expected": np.arange(len(self._probes))},
            graph.BATCH if self.neural else 1024,
        ):
            expected, values = (
                self.expected[batch.pop("expected")],
                graph.trace(lowered.stages, batch),
            )
            found = values[output.stage][:, output.index]
            if output.field == "value":
                tolerance = self.tolerance or 1e-3 * (
                    np.ptp(self.expected) or np.abs(self.expected).max() or 1
                )
                same.append(
                    np.abs(found * output.meaning.scale + output.meaning.offset - expected)
                    <= tolerance
                )
            else:
                places = (
                    found
                    if self.classes is None
                    else np.argmax(found[:, None] == self.classes, axis=1)
                )
                same.append(np.asarray(self.estimator.classes_)[places] == expected)
            for stage in lowered.stages:
                if forgive_ties and isinstance(stage, Nearest):
                    same[-1] |= stage.tied(values[stage.inputs[0]])
        rows, blends = np.split(np.concatenate(same), [len(self._rows)])
        return float(rows.mean()), float(blends.mean())

    def through_emlearn(self, own: Lowered, options: Options) -> Lowered:
        """Its hard vote is another model than the averaged one, so the difference is reported and not refused."""
        votes = [stage.confidence for stage in own.stages if isinstance(stage, Decide)] == ["share"]
        final = _final(self.estimator)
        if not votes or type(final).__name__ not in (
            *forests.TREES,
            *forests.FORESTS,
            "BaggingClassifier",
        ):
            raise InputError(
                f"the emlearn back end takes trees and forests that classify, not {type(final).__name__}. Leave it out."
            )
        lowered = self.lowered(own.bits, options)
        return replace(lowered, agreement=self.agreement(lowered)[0])


def _verdict(builder: Builder, scores: Scores, classes: Ints) -> tuple[Output, ...]:
    stage = builder.add(
        Decide,
        "verdict",
        scores.stage,
        classes=classes,
        confidence=scores.confidence,
        unit=scores.unit,
    )
    return verdict_outputs(stage)


def verdict_outputs(stage: str) -> tuple[Output, ...]:
    return (
        Output(
            field="class_index",
            stage=stage,
            index=0,
            bits=16,
            meaning=Quantity(name="the class's number"),
        ),
        Output(
            field="confidence",
            stage=stage,
            index=1,
            bits=16,
            meaning=Quantity(name=f"from 0 to {CERTAIN}"),
        ),
    )

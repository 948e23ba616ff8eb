"""Lowers a whole estimator, in the narrowest words that agree with it."""

import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from crankwise.codegen.errors import InputError
from crankwise.codegen.fixed import Ints
from crankwise.codegen.ir import graph
from crankwise.codegen.lowering import (  # noqa: F401 (they register themselves)
    densities,
    forests,
    kernels,
    lightgbm_models,
    linear,
    perceptrons,
    pipelines,
    xgboost_models,
)
from crankwise.codegen.lowering.agreement import Agreement, Judge, Library
from crankwise.codegen.lowering.builder import Builder, TooNarrow
from crankwise.codegen.lowering.fusion import fused_stages
from crankwise.codegen.lowering.options import Options
from crankwise.codegen.lowering.registry import lower, lowering_for, refuse_unless
from crankwise.codegen.lowering.tensor import Scores, Tensor
from crankwise.codegen.program import Output, Quantity
from crankwise.codegen.stages.linear import Join
from crankwise.codegen.stages.verdict import CERTAIN, Decide

__all__ = ["Lowered", "input_tensor", "lower_model", "lowering_for", "verdict_outputs"]

# The agreement with which the narrower choice is kept.
ENOUGH_FOR_FAITHFUL_WORDS = Agreement(rows=1.0, blends=0.9995)
ENOUGH_FOR_WORDS = Agreement(rows=0.999, blends=0.995)
ENOUGH_FOR_WEIGHTS = Agreement(rows=0.998, blends=0.995)

BLENDS = 4000  # enough to show one disagreement in 2000
NETWORK_BLENDS = 1000  # each costs a pass through the whole network


@dataclass(frozen=True)
class Lowered:
    """A model as stages that read `graph.FEATURES`."""

    stages: tuple[Any, ...]
    outputs: tuple[Output, ...]
    """A classifier's `class_index` and `confidence`, or a regressor's `value`.

    A regressor with several outputs has `value_0`, `value_1` and so on, all in its last stage.
    """
    bits: int
    """Of its words, or of a network's weights."""
    agreement: float = 0.0
    """The share of the typical rows on which it agrees with the floating-point model."""
    least_agreement: float = 0.0
    """That, or the share of their blends, whichever is lower."""


def input_tensor(rows: np.ndarray, scale: Any = 1.0, offset: Any = 0.0) -> Tensor:
    """The features, from typical real values shaped (row, feature)."""
    ones = np.ones(rows.shape[1])
    return Tensor(
        stage=graph.FEATURES,
        columns=np.arange(len(ones)),
        scale=scale * ones,
        offset=offset * ones,
        typical=rows.astype(np.float64),
    )


def lower_model(
    estimator: Any,
    x: Tensor,
    options: Options | None = None,
    classes: Ints | None = None,
    library: Library | None = None,
) -> Lowered:
    """Stages from the features `x` to the result.

    `classes` has the class index for each of the estimator's `classes_`, by default its place.
    The result is judged by `library`, by default the estimator's `predict`.
    """
    options = options or Options()
    options.check_choices()
    _check_predicts(estimator)
    if library is None:
        library = Library(lambda: estimator.predict(x.typical), estimator.predict)

    labels = list(getattr(estimator, "classes_", ()))
    if classes is None:
        classes = np.arange(len(labels))
    is_network = lowering_for(final_estimator(estimator)).is_network
    judge = Judge(
        x,
        library,
        options,
        blend_count=NETWORK_BLENDS if is_network else BLENDS,
        labels=dict(zip(classes.tolist(), labels, strict=True)),
    )
    search = _WidthSearch(estimator, x, classes, judge, is_network)
    with warnings.catch_warnings(action="ignore"):  # about names of columns, mostly
        lowered = search.narrowest(replace(options, backend="crankwise"))
        if options.backend == "emlearn":
            return search.through_emlearn(lowered.bits, options)
    return lowered


def first_estimator(estimator: Any) -> Any:
    """What reads the inputs, and so knows their names even where a pipeline around it does not."""
    if hasattr(estimator, "named_steps") and pipelines.active_steps(estimator):
        return first_estimator(pipelines.active_steps(estimator)[0])
    if hasattr(estimator, "best_estimator_"):
        return first_estimator(estimator.best_estimator_)
    return estimator


def final_estimator(estimator: Any) -> Any:
    """The model inside any pipelines, searches and recursive feature eliminations."""
    if hasattr(estimator, "named_steps"):
        return final_estimator(estimator.steps[-1][1])
    if hasattr(estimator, "best_estimator_"):
        return final_estimator(estimator.best_estimator_)
    if type(estimator).__name__ in pipelines.ELIMINATORS:
        return final_estimator(estimator.estimator_)
    return estimator


def model_name(estimator: Any) -> str:
    """What a message calls the model."""
    final = final_estimator(estimator)
    return "network" if lowering_for(final).is_network else type(final).__name__


def verdict_outputs(stage: str) -> tuple[Output, ...]:
    """The fields of a stage that starts with a class index and its confidence."""
    number = Quantity(name="the class's number")
    confidence = Quantity(name=f"from 0 to {CERTAIN}")
    return (
        Output(field="class_index", stage=stage, index=0, bits=16, meaning=number),
        Output(field="confidence", stage=stage, index=1, bits=16, meaning=confidence),
    )


def _check_predicts(estimator: Any) -> None:
    final = final_estimator(estimator)
    if type(final).__name__ in pipelines.SEARCHES:  # it has kept no best estimator
        refuse_unless(final, "refit", final.refit, True)
    if not hasattr(estimator, "predict"):
        raise InputError(f"this {type(estimator).__name__} predicts nothing. End it with a model.")


@dataclass(frozen=True)
class _WidthSearch:
    """Lowers one estimator at one width after another."""

    estimator: Any
    x: Tensor
    classes: Ints
    judge: Judge
    is_network: bool

    @property
    def _name(self) -> str:
        return model_name(self.estimator)

    def narrowest(self, options: Options) -> Lowered:
        if self.is_network:
            enough = ENOUGH_FOR_WEIGHTS
        else:
            enough = ENOUGH_FOR_FAITHFUL_WORDS if options.faithful else ENOUGH_FOR_WORDS

        best = None
        best_share = 0.0
        for lowered in self._cheapest_first(options):
            agreement = Agreement(*self.judge.agreement(lowered.stages, lowered.outputs))
            if min(agreement) >= best_share:
                best = replace(lowered, agreement=agreement.rows, least_agreement=min(agreement))
                best_share = min(agreement)
            if agreement.reaches(enough):
                break

        if best is None:
            raise InputError(
                f"this {self._name} works with values far beyond those of the typical inputs. "
                "Give inputs that span what it was fitted on, or scale its features."
            )
        if best_share < options.min_agreement:
            but_for_ties = self.judge.agreement(best.stages, best.outputs, forgive_ties=True)
            if min(but_for_ties) < options.min_agreement:
                raise self._disagreement(best_share, options)
        return best

    def _disagreement(self, share: float, options: Options) -> InputError:
        message = (
            f"in integers, this {self._name} agrees with itself on only {share:.1%} of typical "
            f"inputs, and {100 * options.min_agreement:g}% is required. Scale its features, "
            "regularise it, or leave wild outliers out of the typical inputs."
        )
        if not len(self.classes):
            tolerances = ", ".join(f"{tolerance:.3g}" for tolerance in self.judge.tolerances)
            message += f" A value agrees within a tolerance of {tolerances}."
        return InputError(message)

    def through_emlearn(self, bits: int, options: Options) -> Lowered:
        """Its hard vote is another model than the average, so a difference is only reported."""
        is_forest = self._name in (*forests.TREES, *forests.FORESTS, "BaggingClassifier")
        if not is_forest or not len(self.classes):
            raise InputError(
                f"the emlearn back end takes trees and forests that classify, not {self._name}. "
                "Leave it out."
            )
        lowered = self._lowered(Builder(len(self.x), bits, options))
        agreement = self.judge.agreement(lowered.stages, lowered.outputs)
        return replace(lowered, agreement=agreement.rows, least_agreement=min(agreement))

    def _cheapest_first(self, options: Options) -> Iterator[Lowered]:
        if self.is_network:
            for bits in [options.weight_bits] if options.weight_bits else [8, 16]:
                with suppress(TooNarrow):
                    builder = Builder(len(self.x), 16, replace(options, weight_bits=bits))
                    yield replace(self._lowered(builder), bits=bits)
            return

        quick = Builder(len(self.x), 16, options, narrow_sums=True)
        with suppress(TooNarrow):
            yield self._lowered(quick)
        if quick.has_cut_bits:
            with suppress(TooNarrow):
                yield self._lowered(Builder(len(self.x), 16, options))
        if not options.weight_bits:
            with suppress(TooNarrow):
                yield self._lowered(Builder(len(self.x), 32, options))

    def _lowered(self, builder: Builder) -> Lowered:
        result = lower(builder, self.x, self.estimator)
        self._check_result(builder, result)

        if isinstance(result, Tensor):
            outputs = _value_outputs(result)
        else:
            outputs = verdict_outputs(_add_verdict(builder, result, self.classes))
        stages = fused_stages(builder.graph, results={output.stage for output in outputs})
        return Lowered(stages, outputs, builder.bits)

    def _check_result(self, builder: Builder, result: Tensor | Scores) -> None:
        """A regressor must give values, and a classifier one score for each of its classes."""
        is_classifier = len(self.classes) > 0
        if isinstance(result, Scores) != is_classifier:
            other_kind = "regressor" if is_classifier else "classifier"
            raise InputError(
                f"this {self._name} has the objective of a {other_kind}. Fit it as a "
                f"{other_kind}, or convert its booster."
            )
        if not is_classifier:
            return
        if self.judge.expected.shape[1] > 1:
            raise InputError(
                f"{self._name} with several outputs cannot be converted. Fit one for each."
            )
        if len(self.classes) == 1 and builder.width(result.stage) > 1:
            raise InputError(f"this {self._name} has seen only one class. Fit it on two or more.")


def _value_outputs(values: Tensor) -> tuple[Output, ...]:
    outputs = []
    for number, column in enumerate(values.columns.tolist()):
        meaning = Quantity(
            name="the estimate",
            scale=float(values.scale[number]),
            offset=float(values.offset[number]),
        )
        field = "value" if len(values) == 1 else f"value_{number}"
        outputs.append(
            Output(field=field, stage=values.stage, index=column, bits=32, meaning=meaning)
        )
    return tuple(outputs)


def _add_verdict(builder: Builder, scores: Scores, classes: Ints) -> str:
    """The name of a stage that holds the class index and its confidence."""

    def decide(stem: str, source: Scores) -> str:
        return builder.add(
            Decide,
            stem,
            source.stage,
            classes=classes,
            confidence=source.confidence,
            unit=source.unit,
        )

    if scores.probabilities is None:
        return decide("verdict", scores)
    # Probabilities level off, and then no longer tell the classes apart. The scores still do.
    by_score = decide("best_score", scores)
    by_probability = decide("best_probability", scores.probabilities)
    # Each holds a class and a confidence: take the class of the first, the confidence of the other.
    return builder.add(Join, "verdict", by_score, by_probability, columns=np.array([0, 3]))

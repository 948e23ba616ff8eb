"""Classes: from a classifier, from limits on an estimate, or from the misfire head alone."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.validation import has_fit_parameter

from crankwise.codegen.fixed import INT16_MAX, Floats, Ints, nearest
from crankwise.codegen.lowering.model import verdict_outputs
from crankwise.codegen.program import Parameter, Quantity
from crankwise.codegen.stages.verdict import ClassFromLimits
from crankwise.trainer.config import SettingError
from crankwise.trainer.config.learning import Training
from crankwise.trainer.labelling.columns import Column
from crankwise.trainer.learning.examples import Examples
from crankwise.trainer.learning.kinds import KINDS
from crankwise.trainer.learning.model_part import ModelPart
from crankwise.trainer.learning.task import CLASS, Answers, Head, Target, Task
from crankwise.trainer.targets.misfire import MISFIRED

MAJORITY_LIMIT = 3  # undersampling leaves the largest class at so many times all others together
MOST_REPEATS = 100  # of a row, for a model that takes no weights
# With logistic errors, the odds of an error halve so often with each standard deviation.
HALVINGS_A_DEVIATION = math.pi / math.sqrt(3) / math.log(2)


class Classifier(Target):
    """The classes, straight from the features."""

    def fit(self, task: Task, examples: Examples, out_of_fold: Answers | None) -> Head:
        real = examples.real
        # Classes count from 0 with no gaps, as XGBoost needs.
        present, labels = np.unique(real.classes, return_inverse=True)
        if len(present) == 1:
            return _OnlyClass(int(present[0]))

        kind = KINDS[task.model.kind]
        estimator = kind.classifier.make(task.model.parameters, task.training.seed)
        takes_weights = has_fit_parameter(estimator, "sample_weight")
        rows, weights = _rebalanced(task.training, real.classes, takes_weights)
        extras: dict[str, Any] = {}
        if weights is not None:
            extras["model__sample_weight"] = weights
        if kind.is_deep:
            extras["model__runs"] = real.runs[rows]
            extras["model__track"] = task.track
            extras["model__signal_channels"] = task.sample_channels
            extras["model__extras"] = int(task.features.with_speed)

        scaler = StandardScaler() if kind.is_standardised else "passthrough"
        pipeline = Pipeline([("scale", scaler), ("model", estimator)])
        pipeline.fit(real.features[rows], labels[rows], **extras)
        return ClassifierHead(pipeline, present)


@dataclass(frozen=True)
class ClassifierHead(Head):
    pipeline: Pipeline
    classes: Ints
    """The class index of each of the pipeline's own classes."""

    def answer(self, X: Floats, earlier: Answers) -> Answers:
        return {CLASS: self.classes[self.pipeline.predict(X)]}

    def lower(self, part: ModelPart) -> None:
        part.outputs[:0] = verdict_outputs(part.add_classifier("", self.pipeline, self.classes))


@dataclass(frozen=True)
class _OnlyClass(Head):
    """For a fold of cross-validation whose training part holds a single class."""

    index: int

    def answer(self, X: Floats, earlier: Answers) -> Answers:
        return {CLASS: np.full(len(X), self.index)}

    def lower(self, part: ModelPart) -> None:
        raise AssertionError("a whole training set has at least two classes")


def undersample(classes: Ints, seed: int) -> Ints:
    """The rows to keep: all of every class but the largest, which is thinned at random."""
    majority = np.flatnonzero(classes == np.bincount(classes).argmax())
    others = len(classes) - len(majority)
    surplus = max(0, len(majority) - MAJORITY_LIMIT * others)
    dropped = np.random.default_rng(seed).choice(majority, surplus, replace=False)
    return np.delete(np.arange(len(classes)), dropped)


def _rebalanced(
    training: Training, classes: Ints, takes_weights: bool
) -> tuple[Ints, Floats | None]:
    """Rows and their weights. A model that takes no weights gets rows repeated in proportion."""
    rows = np.arange(len(classes))
    if training.balance == "none":
        return rows, None
    if training.balance == "undersample":
        return undersample(classes, training.seed), None
    if training.balance == "costs":
        costs = np.sum(training.costs, axis=1)[classes]
        weights = costs / costs.mean()
    else:
        weights = compute_sample_weight("balanced", classes)
    if takes_weights:
        return rows, weights
    repeats = np.clip(np.round(weights / weights.min()), 1, MOST_REPEATS).astype(np.int64)
    return np.repeat(rows, repeats), None


@dataclass(frozen=True)
class ClassesByLimits(Target, Head):
    """Rising limits cut an estimate into classes, and a misfire is one more. Nothing is fitted."""

    column: Column
    limits: tuple[float, ...]

    def fit(self, task: Task, examples: Examples, out_of_fold: Answers | None) -> Head:
        return self

    def answer(self, X: Floats, earlier: Answers) -> Answers:
        classes = np.searchsorted(self.limits, earlier[self.column.name])
        if MISFIRED in earlier:
            classes[earlier[MISFIRED]] = len(self.limits) + 1
        return {CLASS: classes}

    def lower(self, part: ModelPart) -> None:
        column = self.column
        limits = Parameter(
            name=f"{column.stem}_limits_{column.fixed.name}",
            values=tuple(nearest(np.array(self.limits) / column.step).tolist()),
            low=-INT16_MAX,
            high=INT16_MAX,
            meaning=Quantity(
                name=f"the limits between the classes of {column.title}",
                unit=column.unit,
                scale=column.step,
            ),
            rising=True,
        )
        part.add_parameter(limits)
        inputs = [part.results[column.name], limits.name]
        if MISFIRED in part.results:
            inputs.append(part.results[MISFIRED])
        halving = round(HALVINGS_A_DEVIATION * 2**16)
        stage = ClassFromLimits(name="verdict", inputs=tuple(inputs), halving=halving)
        part.outputs[:0] = verdict_outputs(part.builder.graph.add(stage))


class FiredOrMisfired(Target, Head):
    """The classes of a model with no others: the misfire head's own verdict."""

    def fit(self, task: Task, examples: Examples, out_of_fold: Answers | None) -> Head:
        return self

    def answer(self, X: Floats, earlier: Answers) -> Answers:
        return {CLASS: earlier.get(MISFIRED, np.zeros(len(X))).astype(np.int64)}

    def lower(self, part: ModelPart) -> None:
        if MISFIRED not in part.results:
            raise SettingError(
                "a cylinder has no misfires to learn from, or no burns. Record both for each "
                "cylinder, or set [model] per_cylinder = false."
            )
        part.outputs[:0] = verdict_outputs(part.results[MISFIRED])

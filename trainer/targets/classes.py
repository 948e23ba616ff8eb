"""Classes: from a classifier, from limits on an estimate, or from the misfire head alone."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.validation import has_fit_parameter

from crankwise.codegen.c_text import constant_names
from crankwise.codegen.fixed import INT16_MAX, Floats, Ints, nearest
from crankwise.codegen.lowering.model import verdict_outputs
from crankwise.codegen.program import Parameter, Quantity
from crankwise.codegen.stages.verdict import ClassFromLimits, Overrule
from crankwise.trainer.config import SettingError
from crankwise.trainer.config.labels import MISFIRE, Grading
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
    """Limits cut estimates into classes, and a misfire overrules them all. Nothing is fitted."""

    gradings: tuple[Grading, ...]
    columns: dict[str, Column]
    """Of the estimates, by name."""
    classes: tuple[str, ...]

    def fit(self, task: Task, examples: Examples, out_of_fold: Answers | None) -> Head:
        return self

    def answer(self, X: Floats, earlier: Answers) -> Answers:
        classes = np.zeros(len(X), dtype=np.int64)
        for grading in reversed(self.gradings):
            stretches = np.searchsorted(grading.limits, earlier[grading.quantity])
            for stretch, name in enumerate(grading.classes):
                if name:
                    classes[stretches == stretch] = self.classes.index(name)
        if MISFIRED in earlier:
            classes[earlier[MISFIRED]] = self.classes.index(MISFIRE)
        return {CLASS: classes}

    def lower(self, part: ModelPart) -> None:
        misfire = [part.results[MISFIRED]] if MISFIRED in part.results else []
        overruling = [each for each in self.gradings if None in each.classes]
        if not overruling:
            # The stretches of one quantity are the classes, and that stage knows misfires too.
            verdict = self._add_stretch(part, self.gradings[0], "verdict", misfire)
            part.outputs[:0] = verdict_outputs(verdict)
            return

        so_far: list[str] = []
        for grading in reversed(self.gradings):
            stretch = self._add_stretch(part, grading, f"{self._stem(grading)}_stretch", [])
            if grading in overruling:
                when = 0 if grading.classes[0] else 1
                so_far = [self._add_overrule(part, stretch, when, grading.classes[when], so_far)]
            else:
                so_far = [stretch]
        if misfire:
            so_far = [self._add_overrule(part, misfire[0], 1, MISFIRE, so_far)]
        part.outputs[:0] = verdict_outputs(so_far[0])

    def _stem(self, grading: Grading) -> str:
        """How its limits' name starts. Reports find an estimate's limits by `<stem>_limit`."""
        stem = self.columns[grading.quantity].stem
        if None not in grading.classes:
            return f"{stem}_limits"
        index = self.classes.index(grading.classes[0] or grading.classes[1])
        its_class = constant_names(self.classes)[index].lower()
        return f"{stem}_limit" if its_class == stem else f"{stem}_limit_{its_class}"

    def _add_stretch(self, part: ModelPart, grading: Grading, name: str, absent: list[str]) -> str:
        """Add the limits to the calibration, and a stage that finds the estimate's stretch."""
        column = self.columns[grading.quantity]
        meaning = f"the limits between the classes of {column.noun}"
        if None in grading.classes:
            side = "up to" if grading.classes[0] else "above"
            its_class = grading.classes[0] or grading.classes[1]
            meaning = f"the {column.noun} {side} which a cycle is {its_class}"
        limits = Parameter(
            name=f"{self._stem(grading)}_{column.fixed.name}",
            values=tuple(nearest(np.array(grading.limits) / column.step).tolist()),
            low=-INT16_MAX,
            high=INT16_MAX,
            meaning=Quantity(name=meaning, unit=column.unit, scale=column.step),
            rising=True,
        )
        part.add_parameter(limits)
        inputs = (part.results[column.name], limits.name, *absent)
        halving = round(HALVINGS_A_DEVIATION * 2**16)
        return part.builder.graph.add(ClassFromLimits(name=name, inputs=inputs, halving=halving))

    def _add_overrule(
        self, part: ModelPart, test: str, when: int, name: str | None, so_far: list[str]
    ) -> str:
        graph = part.builder.graph
        stage = Overrule(
            name=graph.unused("verdict"),
            inputs=(test, *so_far),
            when=when,
            class_index=self.classes.index(name),
        )
        return graph.add(stage)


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

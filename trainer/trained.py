"""Fits the model of a task that leaves nothing open, and runs its program on every cycle."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from crankwise.codegen.fixed import Floats, Ints
from crankwise.codegen.ir.graph import CYLINDER, FEATURES, STATUS
from crankwise.codegen.program import Program
from crankwise.trainer.assembly import assemble
from crankwise.trainer.campaign.truth import answers_of, program_scores
from crankwise.trainer.checks import Subject, run_on_every_cycle, with_checks
from crankwise.trainer.checks.gain import tolerated_gain_of
from crankwise.trainer.features import FrontEnd, build_front_end
from crankwise.trainer.learning.examples import NO_CLASS, Examples
from crankwise.trainer.learning.fitting import Model, Preparation, by_cylinder, fit
from crankwise.trainer.learning.model_part import ModelPart
from crankwise.trainer.learning.scores import deviation_of
from crankwise.trainer.learning.task import CLASS, Answers, Task
from crankwise.trainer.learning.tuning import Search
from crankwise.trainer.misfire_monitor import with_misfire_monitor
from crankwise.trainer.study import Study


@dataclass(frozen=True)
class Trained:
    """Arrays have an entry for each cycle of the study."""

    study: Study
    task: Task
    """With every choice filled in."""
    program: Program
    examples: Examples
    """What it was fitted on, before any selection of features."""
    inputs: dict[str, Ints]
    """The model's: the selected features, and the cylinder."""
    result: dict[str, Ints]
    """What the program gives, with its checks and their history."""
    float_answers: Answers
    """The floating-point model's, with NO_CLASS and NaN where it has none."""
    tolerated_gain: float
    """How many times more or less than the bench's gain its answers bear."""
    notes: list[str]
    search: Search | None = None
    merits_by_kind: dict[str, float] = field(default_factory=dict)
    """Of the kinds that `auto` tried, best first."""

    @cached_property
    def answers(self) -> Answers:
        return answers_of(self.program, self.result)

    @property
    def statuses(self) -> Ints:
        return self.result[STATUS]

    @property
    def estimates(self) -> dict[str, Floats]:
        return {name: self.answers[name] for name in self.task.model.estimates}

    @property
    def deviations(self) -> dict[str, Floats]:
        return {name: self.answers[deviation_of(name)] for name in self.task.model.estimates}

    @property
    def training_means(self) -> dict[str, float]:
        return _means_of(self.examples)

    def agreement(self, rows: np.ndarray | bool = True) -> float | None:
        """With the floating-point model's class, where there is a verdict."""
        if not self.program.classes:
            return None
        verdicts = self.answers[CLASS]
        float_verdicts = self.float_answers[CLASS]
        is_decided = rows & (float_verdicts != NO_CLASS) & (verdicts != NO_CLASS)
        if not is_decided.any():
            return None
        return float(np.mean((float_verdicts == verdicts)[is_decided]))

    def scores(self, rows: np.ndarray) -> dict[str, Any]:
        truth = self.study.cycles(self.task)[rows]
        result = {name: values[rows] for name, values in self.result.items()}
        costs = self.task.training.costs
        return program_scores(self.program, truth, result, costs, self.training_means)


@dataclass(frozen=True)
class _Fitted:
    """A program with no checks yet, and the floating-point models that it was lowered from."""

    program: Program
    front: FrontEnd
    preparation: Preparation
    models: dict[int | None, Model]
    """By cylinder, or under None the one that serves them all."""

    def inputs(self, cycles: Examples) -> dict[str, Ints]:
        return {
            FEATURES: cycles.features[:, self.preparation.columns],
            CYLINDER: cycles.cylinders[:, None],
        }

    def float_answers(self, cycles: Examples) -> Answers:
        answers: Answers = {name: np.full(len(cycles), np.nan) for name in cycles.quantities}
        answers[CLASS] = np.full(len(cycles), NO_CLASS)
        for cylinder, model in self.models.items():
            is_its_own = (cycles.cylinders == cylinder) | (cylinder is None)
            prepared = self.preparation(cycles[is_its_own])
            for name, values in model.answer(prepared.features).items():
                if name in answers:
                    answers[name][is_its_own] = values
        return answers


def _fitted(study: Study, task: Task, examples: Examples) -> _Fitted:
    preparation = study.preparation(task, examples)
    selected = examples.with_columns(preparation.columns)
    out_of_fold = study.out_of_fold(task, examples) if task.model.estimates else {}

    models = {}
    parts = {}
    for cylinder, rows in by_cylinder(task, examples):
        its_out_of_fold = {name: values[rows] for name, values in out_of_fold.items()}
        model = fit(replace(task, track=study.track), preparation(examples[rows]), its_out_of_fold)
        models[cylinder] = model
        parts[cylinder] = ModelPart(task.model, selected.features[rows], preparation.transforms)
        for head in model.heads:
            head.lower(parts[cylinder])

    front = study.features.computed(task.features).front
    if len(preparation.columns) < len(front.features):
        names = {front.features[column].name for column in preparation.columns}
        front = build_front_end(task.features, study.data.signal, names)
    program = assemble(study.plans.name, study.data.classes, front, parts)
    highest_rpm = study.data.labelled.table["rpm"].max()
    program = program.model_copy(update={"origin": program.origin | {"highest_rpm": highest_rpm}})
    return _Fitted(program, front, preparation, models)


def fit_program(study: Study, task: Task, examples: Examples | None = None) -> Trained:
    """The whole program, with its checks. `examples` are by default the task's training cycles."""
    if examples is None:
        examples = study.training_examples(task)
    fitted = _fitted(study, task, examples)
    program = fitted.program
    tolerated_gain = tolerated_gain_of(study, task, program)
    notes: list[str] = []
    if study.plans.checks:
        selected = examples.with_columns(fitted.preparation.columns)
        subject = Subject(study, task, program, fitted.front, selected, examples, tolerated_gain)
        program, notes = with_checks(subject)
    program = with_misfire_monitor(program)

    cycles = study.cycles(task)
    inputs = fitted.inputs(cycles)
    result = run_on_every_cycle(study, program, inputs)
    float_answers = fitted.float_answers(cycles)
    return Trained(
        study, task, program, examples, inputs, result, float_answers, tolerated_gain, notes
    )


def scores_without_checks(
    study: Study, task: Task, examples: Examples | None = None
) -> dict[str, Any]:
    """Fit the task's model, and score its integer program on the test cycles.

    With no checks there is no history, so the other cycles need not be run.
    """
    if examples is None:
        examples = study.training_examples(task)
    fitted = _fitted(study, task, examples)
    test = study.data.test
    truth = study.cycles(task)[test]
    result = fitted.program.run(fitted.inputs(truth), refused=study.data.refused[test])
    return program_scores(fitted.program, truth, result, task.training.costs, _means_of(examples))


def _means_of(examples: Examples) -> dict[str, float]:
    return {name: float(np.nanmean(values)) for name, values in examples.real.quantities.items()}

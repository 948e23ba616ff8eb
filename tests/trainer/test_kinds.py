from dataclasses import replace

import numpy as np
import pytest

from crankwise.codegen.ir import graph
from crankwise.codegen.lowering.model import input_tensor, lower_model
from crankwise.trainer.config import Config
from crankwise.trainer.config.learning import Tuning
from crankwise.trainer.features import feature_plan
from crankwise.trainer.learning.fitting import fit
from crankwise.trainer.learning.kinds import KINDS
from crankwise.trainer.learning.plan import model_plan
from crankwise.trainer.learning.task import CLASS, Task
from crankwise.trainer.learning.tuning import search
from crankwise.trainer.learning.validation import Validator, fold_numbers
from crankwise.trainer.progress import untracked
from crankwise.trainer.targets.classes import Classifier
from support import examples_of
from zoo import bundled

SHALLOW = [name for name, kind in KINDS.items() if not kind.is_deep]


def task_for(kind, **training):
    config = Config.model_validate(
        {
            "data": {"files": "none", "layout": "rows"},
            "features": {"set": "spectral"},
            "model": {"kind": kind},
            "training": training,
        }
    )
    features = feature_plan(config)
    model = model_plan(config, features)
    return Task(features, model, config.training, tuple("abcd"), (Classifier(),))


def wine(present=(0, 1, 2)):
    X, y, _ = bundled("wine")
    classes = np.array(present)[y % len(present)]
    examples = examples_of(classes, runs=np.arange(len(y)) // 10)
    return replace(examples, features=np.round(X * 1000).astype(int))


@pytest.mark.parametrize(("present", "balance"), [([0, 2], "undersample"), ([0, 1, 3], "weights")])
@pytest.mark.parametrize("kind", SHALLOW)
def test_every_kind_learns_and_keeps_the_class_indices(kind, present, balance):
    examples = wine(present)
    (fitted,) = fit(task_for(kind, balance=balance), examples[:90]).heads
    lowered = lower_model(
        fitted.pipeline, input_tensor(examples.features[:90]), classes=fitted.classes
    )
    verdicts = graph.trace(lowered.stages, {graph.FEATURES: examples.features[90:]})[
        lowered.outputs[0].stage
    ][:, 0]
    assert (verdicts == examples.classes[90:]).mean() > 0.75


@pytest.mark.parametrize("kind", SHALLOW)
def test_every_kinds_space_holds_good_models(kind):
    task = task_for(kind)
    validator = Validator(task, wine(), fold_numbers(wine(), 2, seed=0), jobs=1)
    tuning = Tuning(method="random", trials=3, objective="macro_f1")
    trials = search(task, tuning, validator, "wine", untracked).trials
    assert len(trials) == 3
    assert max(trial.merit for trial in trials) > 0.8


def test_a_cost_matrix_makes_the_costly_class_the_safer_guess():
    examples = wine([0, 1])
    blurred = examples.with_columns([2])
    tasks = [task_for("logistic", balance="costs", costs=[[0, 1], [cost, 0]]) for cost in (1, 20)]
    cheap, costly = (fit(task, blurred).answer(blurred.features)[CLASS] for task in tasks)
    assert cheap.mean() < 0.5 and costly.mean() > 0.9

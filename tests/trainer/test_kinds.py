import numpy as np
import pytest

from crankwise.codegen.ir import graph
from crankwise.codegen.lowering.model import input_tensor, lower_model
from crankwise.trainer.config import Config
from crankwise.trainer.learning.examples import Examples
from crankwise.trainer.learning.fitting import Task, fit
from crankwise.trainer.learning.kinds import KINDS
from crankwise.trainer.learning.tuning import search
from crankwise.trainer.learning.validation import Validator
from crankwise.trainer.progress import untracked
from zoo import bundled

SHALLOW = [name for name, kind in KINDS.items() if not kind.deep]


def task_for(kind, **sections):
    return Task(
        Config.model_validate(
            {"data": {"files": "none", "layout": "rows"}, "model": {"kind": kind}, **sections}
        ),
        4,
    )


def wine(present=(0, 1, 2)):
    X, y, _ = bundled("wine")
    ones = np.ones(len(y), dtype=int)
    classes = np.array(present)[y % len(present)]
    return Examples(
        np.round(X * 1000).astype(int),
        classes,
        ones * np.nan,
        np.arange(len(y)) // 10,
        ones,
        ones == 1,
    )


@pytest.mark.parametrize(("present", "balance"), [([0, 2], "undersample"), ([0, 1, 3], "weights")])
@pytest.mark.parametrize("kind", SHALLOW)
def test_every_kind_learns_and_keeps_the_class_indices(kind, present, balance):
    examples = wine(present)
    fitted = fit(task_for(kind, training={"balance": balance}), examples[:90])
    lowered = lower_model(
        fitted.model, input_tensor(examples.features[:90]), classes=fitted.classes
    )
    verdicts = graph.trace(lowered.stages, {graph.FEATURES: examples.features[90:]})[
        lowered.outputs[0].stage
    ][:, 0]
    assert (verdicts == examples.classes[90:]).mean() > 0.75


@pytest.mark.parametrize("kind", SHALLOW)
def test_every_kinds_space_holds_good_models(kind):
    task = task_for(kind, tuning={"method": "random", "trials": 3})
    found = search(task, Validator(task, wine(), 2, 1), "wine", untracked)
    assert len(found.trials) == 3 and found.ranked[0]["merit"] > 0.8


def test_a_cost_matrix_makes_the_costly_class_the_safer_guess():
    examples = wine([0, 1])
    blurred = examples.with_columns([2])
    cheap, costly = (
        fit(
            task_for("logistic", training={"balance": "costs", "costs": [[0, 1], [cost, 0]]}),
            blurred,
        ).predict(blurred.features)[0]
        for cost in (1, 20)
    )
    assert cheap.mean() < 0.5 and costly.mean() > 0.9

"""Whether a cycle burnt at all. A small network of its own decides, whatever the model's kind."""

from dataclasses import dataclass

import numpy as np
from sklearn.pipeline import Pipeline

from crankwise.codegen.fixed import Floats
from crankwise.trainer.config.labels import MISFIRE
from crankwise.trainer.learning.examples import NO_CLASS, Examples
from crankwise.trainer.learning.model_part import ModelPart
from crankwise.trainer.learning.task import Answers, Head, Target, Task
from crankwise.trainer.targets.detector import fitted_detector

MISFIRED = "has misfired"  # its name among the answers
HIDDEN_UNITS = 10
WEIGHT_DECAY = 5.0  # strong, or it learns the noise of the few real misfires
# What a missed misfire costs, over a false one. In vibration, a faint burn hides a misfire.
MISS_COST = 4
MISS_COST_WITH_CRANK = 1  # the crank shows it plainly, and the monitor counts every false one


class Misfire(Target):
    def fit(self, task: Task, examples: Examples, out_of_fold: Answers | None) -> Head:
        # The latest synthetic burns have no class, since they are as faint as misfires.
        examples = examples[examples.classes != NO_CLASS]
        has_misfired = examples.classes == task.classes.index(MISFIRE)
        if has_misfired.all() or not has_misfired.any():
            return _NothingToTellApart()

        has_crank = any(each.needs_teeth for each in task.features.feature_sets)
        detector = fitted_detector(
            examples,
            has_misfired,
            hidden_units=HIDDEN_UNITS,
            activation="tanh",
            weight_decay=WEIGHT_DECAY,
            miss_cost=MISS_COST_WITH_CRANK if has_crank else MISS_COST,
            seed=task.training.seed,
        )
        return MisfireHead(detector)


@dataclass(frozen=True)
class MisfireHead(Head):
    pipeline: Pipeline

    def answer(self, X: Floats, earlier: Answers) -> Answers:
        return {MISFIRED: self.pipeline.predict(X) == 1}

    def lower(self, part: ModelPart) -> None:
        part.results[MISFIRED] = part.add_classifier("misfire", self.pipeline, np.arange(2))


class _NothingToTellApart(Head):
    """For a fold or a cylinder whose examples hold no misfire, or nothing else."""

    def answer(self, X: Floats, earlier: Answers) -> Answers:
        return {}

    def lower(self, part: ModelPart) -> None:
        pass

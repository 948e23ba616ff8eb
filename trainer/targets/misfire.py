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
MISSED_MISFIRE_COST = 4  # times that of a false alarm


class Misfire(Target):
    def fit(self, task: Task, examples: Examples, out_of_fold: Answers | None) -> Head:
        # The latest synthetic burns have no class, since they are as faint as misfires.
        examples = examples[examples.classes != NO_CLASS]
        has_misfired = examples.classes == task.classes.index(MISFIRE)
        if has_misfired.all() or not has_misfired.any():
            return _NothingToTellApart()

        seed = task.training.seed
        return MisfireHead(
            fitted_detector(
                examples,
                has_misfired,
                HIDDEN_UNITS,
                "tanh",
                WEIGHT_DECAY,
                MISSED_MISFIRE_COST,
                seed,
            )
        )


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

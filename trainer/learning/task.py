"""A task says what to learn. Each target in it is fitted to a head, and the heads are the model."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl

from crankwise.codegen.fixed import Floats
from crankwise.trainer.config.learning import Training
from crankwise.trainer.features import FeaturePlan
from crankwise.trainer.learning.examples import Examples
from crankwise.trainer.learning.model_part import ModelPart
from crankwise.trainer.learning.plan import ModelPlan
from crankwise.trainer.progress import Track, untracked

Answers = dict[str, np.ndarray]
"""What a model says of each cycle: each quantity under its name, NaN for none; and CLASS."""

CLASS = "class index"  # no column of labels has such a name


class Head(ABC):
    """A fitted target."""

    @abstractmethod
    def answer(self, X: Floats, earlier: Answers) -> Answers:
        """In floating point, from prepared features and the answers of the heads before it."""

    @abstractmethod
    def lower(self, part: ModelPart) -> None:
        """Add the integer stages that give the same answers, and the fields of the C result."""


class Target(ABC):
    """One thing that is learnt."""

    def labels(self, table: pl.DataFrame) -> dict[str, Floats]:
        """The true quantities that it learns, from a table with the columns of `labels.csv`."""
        return {}

    @property
    def trained_ranges(self) -> dict[str, tuple[float, float]]:
        """For each quantity that it estimates, the values past which it gives only a bound."""
        return {}

    @abstractmethod
    def fit(self, task: "Task", examples: Examples, out_of_fold: Answers | None) -> Head:
        """Fit on prepared examples.

        `out_of_fold` has, for each example, the answer of a model that never saw its run.
        It is None within cross-validation, where the head is never lowered.
        """


@dataclass(frozen=True)
class Task:
    """The plans that fitting needs, with what the data adds to them.

    It travels to other processes, which do not know a feature set that a notebook has defined.
    """

    features: FeaturePlan
    model: ModelPlan
    training: Training
    classes: tuple[str, ...]
    targets: tuple[Target, ...]
    sample_channels: int = 0
    """How many channels the model's inputs are the samples of; 0 where they are features."""
    transforms: tuple[Any, ...] = ()
    """The feature sets' learnt ones, as yet unfitted."""
    track: Track = untracked

    def trained_range(self, quantity: str) -> tuple[float, float]:
        ranges = [target.trained_ranges for target in self.targets]
        return next(each[quantity] for each in ranges if quantity in each)

    def with_model(self, **keys: Any) -> Self:
        return replace(self, model=self.model.changed(**keys))

    def with_parameters(self, parameters: dict[str, Any]) -> Self:
        return replace(self, model=self.model.with_parameters(parameters))

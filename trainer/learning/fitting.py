"""Fits one model on training examples: selection and transforms first, and then each target."""

import sys
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler
from threadpoolctl import ThreadpoolController

from crankwise.codegen.errors import InputError
from crankwise.codegen.fixed import Floats, Ints
from crankwise.trainer.config import SettingError
from crankwise.trainer.learning.examples import Examples
from crankwise.trainer.learning.selection import select
from crankwise.trainer.learning.task import Answers, Head, Task

PCA_VARIANCE = 0.95  # the share that is kept by default
QUANTITY_GROUPS = 5  # selectors compare groups, so a quantity is cut into so many equal ones


@dataclass(frozen=True)
class Preparation:
    """All that comes before the heads. It is fitted once for every model that is tried on it."""

    columns: Ints
    """The selected features."""
    transforms: list[Any]

    def __call__(self, examples: Examples) -> Examples:
        examples = examples.with_columns(self.columns)
        values = examples.features.astype(np.float64)
        for transform in self.transforms:
            values = transform.transform(values)
        curves = () if self.transforms else examples.curves
        return replace(examples, features=values, curves=curves)


def groups_to_tell_apart(examples: Examples) -> Ints:
    """The classes, or where there is only one, equal groups by the first quantity."""
    if len(set(examples.classes)) > 1 or not examples.quantities:
        return examples.classes
    values = np.nan_to_num(next(iter(examples.quantities.values())), nan=np.inf)
    return np.argsort(np.argsort(values, kind="stable")) * QUANTITY_GROUPS // len(values)


def prepare(task: Task, examples: Examples) -> Preparation:
    plan = task.features
    seed = task.training.seed
    real = examples.real
    X = real.features.astype(np.float64)
    groups = groups_to_tell_apart(real)

    columns = np.arange(X.shape[1])
    transforms = []
    if plan.select == "pca":
        scaler = StandardScaler().fit(X)
        components = min(plan.keep, *X.shape) if plan.keep else PCA_VARIANCE
        transforms += [scaler, PCA(components, svd_solver="full").fit(scaler.transform(X))]
    elif plan.select != "none":
        columns = select(plan.select, plan.keep, X, groups, real.runs, seed)
    transforms += [clone(transform).fit(X[:, columns], groups) for transform in task.transforms]
    return Preparation(columns, transforms)


def by_cylinder(task: Task, examples: Examples) -> Iterator[tuple[int | None, np.ndarray]]:
    """Each cylinder that gets a model of its own, with its rows; or None with all rows."""
    rows_of = {int(number): examples.cylinders == number for number in set(examples.cylinders)}
    # A classifier of a cylinder that was only ever healthy would call everything healthy.
    each_has_classes = all(len(set(examples.classes[rows])) > 1 for rows in rows_of.values())
    if task.model.per_cylinder and (task.model.estimates or each_has_classes):
        yield from sorted(rows_of.items())
    else:
        yield None, np.ones(len(examples), dtype=bool)


@dataclass(frozen=True)
class Model:
    """The fitted heads, in the order of the task's targets."""

    heads: list[Head]

    def answer(self, X: Floats) -> Answers:
        """In floating point, for prepared features."""
        answers: Answers = {}
        with warnings.catch_warnings(action="ignore"):
            for head in self.heads:
                answers |= head.answer(X, answers)
        return answers


@lru_cache(maxsize=1)
def _thread_pools(modules_loaded: int) -> ThreadpoolController:
    """Finding them takes longer than a small fit, and only an import can bring a new one."""
    return ThreadpoolController()


def fit(task: Task, examples: Examples, out_of_fold: Answers | None = None) -> Model:
    """Fit on prepared examples. One thread keeps the result the same on any number of cores."""
    with warnings.catch_warnings(action="ignore"), _thread_pools(len(sys.modules)).limit(limits=1):
        try:
            model = Model([target.fit(task, examples, out_of_fold) for target in task.targets])
            model.answer(examples.features[:1])  # some estimators check their parameters only now
        except (InputError, MemoryError):
            raise
        except Exception as error:  # each library has its own
            cause = str(error).partition("\n")[0].rstrip(".")
            raise SettingError(
                f"{task.model.kind} cannot be fitted: {cause}. Check [model.parameters]."
            ) from error
    return model


def scaler_by_curve(examples: Examples) -> StandardScaler:
    """The points of a curve share one scale, so those that hold little but noise stay small."""
    scaler = StandardScaler().fit(examples.features)
    for curve in set(examples.curves) - {""}:
        points = np.array(examples.curves) == curve
        scaler.scale_[points] = np.sqrt(np.mean(scaler.scale_[points] ** 2))
    return scaler

"""Fits one model on training examples: selection, transforms, rebalancing, and the estimator."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.compose import TransformedTargetRegressor
from sklearn.decomposition import PCA
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.validation import has_fit_parameter
from threadpoolctl import threadpool_limits

from crankwise.codegen.errors import InputError
from crankwise.codegen.fixed import Floats, Ints
from crankwise.trainer.config import Config, SettingError
from crankwise.trainer.learning.examples import Examples
from crankwise.trainer.learning.kinds import estimates_ca50, kind_of, make_estimator
from crankwise.trainer.learning.rocket import RocketTransform
from crankwise.trainer.learning.selection import select
from crankwise.trainer.progress import Track, untracked

MAJORITY_LIMIT = 3  # times all other classes together
UNBURNT_MARGIN_DEG = 8.0
MISSED_MISFIRE_COST = 4  # times that of a false alarm


@dataclass(frozen=True)
class Task:
    """A config, with what the data adds to it."""

    config: Config
    classes: int
    channels: int = 1
    most_instructions: float = np.inf
    """That the model may take, by the target's budgets."""
    track: Track = untracked

    def changed(self, **sections: dict[str, Any]) -> "Task":
        return replace(self, config=self.config.changed(**sections))


@dataclass(frozen=True)
class Prepared:
    """Everything that comes before the estimator. It is fitted once for all the estimators that are tried on it."""

    columns: Ints
    steps: list[Any]

    def __call__(self, examples: Examples) -> Examples:
        examples = examples.with_columns(self.columns)
        values = examples.features.astype(np.float64)
        for step in self.steps:
            values = step.transform(values)
        return replace(examples, features=values, curves=() if self.steps else examples.curves)


def prepare(task: Task, examples: Examples) -> Prepared:
    config, real, steps = task.config, examples[examples.real], []
    settings, seed, X = config.features, config.training.seed, real.features.astype(np.float64)
    columns = np.arange(X.shape[1])
    if settings.select == "pca":
        steps += make_pipeline(
            StandardScaler(),
            PCA(min(settings.keep, *X.shape) if settings.keep else 0.95, svd_solver="full"),
        ).fit(X)
    elif settings.select != "none":
        columns = select(settings.select, settings.keep, X, real.classes, real.runs, seed)
    if "rocket" in settings.set:
        # Each kernel's tables, its outputs' scales and a linear model's weights on them.
        room = (config.target.max_flash_bytes or np.inf) * 0.7 / (110 + 8 * task.classes)
        mini, budget = settings.rocket == "minirocket", 0.8 * task.most_instructions
        steps.append(
            RocketTransform(settings.kernels, mini, settings.keeps_samples, budget, room, seed).fit(
                X[:, columns], real.classes
            )
        )
    return Prepared(columns, steps)


def undersample(classes: Ints, seed: int) -> Ints:
    """The rows to keep: all of every class but the largest, which is thinned at random."""
    counts = np.bincount(classes)
    majority = np.flatnonzero(classes == counts.argmax())
    surplus = max(0, len(majority) - MAJORITY_LIMIT * (len(classes) - len(majority)))
    return np.delete(
        np.arange(len(classes)),
        np.random.default_rng(seed).choice(majority, surplus, replace=False),
    )


def _rebalanced(config: Config, classes: Ints, takes_weights: bool) -> tuple[Ints, Floats | None]:
    """Rows and their weights. A model that takes no weights gets rows repeated in proportion."""
    training, rows = config.training, np.arange(len(classes))
    if training.balance in ("undersample", "none"):
        return undersample(
            classes, training.seed
        ) if training.balance == "undersample" else rows, None
    costs = np.sum(training.costs, axis=1)[classes] if training.balance == "costs" else None
    weights = compute_sample_weight("balanced", classes) if costs is None else costs / costs.mean()
    if takes_weights:
        return rows, weights
    return np.repeat(
        rows, np.clip(np.round(weights / weights.min()), 1, 100).astype(np.int64)
    ), None


@dataclass(frozen=True)
class Fitted:
    """Takes features that are already prepared."""

    model: Pipeline
    classes: Ints
    """The class index of each of a classifier's, which count from 0 with no gaps, as XGBoost needs."""
    limits: Floats | None = None
    """For a model that estimates CA50."""
    misfire: Pipeline | None = None
    error_deg: float = 0.0

    def predict(self, X: Floats) -> tuple[Ints, Floats]:
        """Class indices, and CA50 or NaN."""
        with warnings.catch_warnings(action="ignore"):
            found = self.model.predict(X)
        if self.limits is None:
            return self.classes[found], np.full(len(X), np.nan)
        unburnt = (
            np.zeros(len(X), dtype=bool) if self.misfire is None else self.misfire.predict(X) == 1
        )
        return np.where(
            unburnt, len(self.limits) + 1, np.searchsorted(self.limits, found)
        ), np.where(unburnt, np.nan, found)


def fit(task: Task, examples: Examples) -> Fitted:
    """On one thread, so that the result does not depend on the number of cores."""
    config = task.config
    estimator, scaler = (
        make_estimator(config),
        StandardScaler() if kind_of(config).standardised else "passthrough",
    )
    with warnings.catch_warnings(action="ignore"), threadpool_limits(1):
        try:
            fitted = (_fit_ca50 if estimates_ca50(config) else _fit_classes)(
                task, examples, scaler, estimator
            )
            fitted.predict(examples.features[:1])  # some check their parameters only now
        except (InputError, MemoryError):
            raise
        except Exception as error:  # each library has its own
            cause = str(error).partition("\n")[0].rstrip(".")
            raise SettingError(
                f"{config.model.kind} cannot be fitted: {cause}. Check [model.parameters]."
            ) from None
    return fitted


def _fit_classes(task: Task, examples: Examples, scaler: Any, estimator: Any) -> Fitted:
    examples = examples[examples.real]
    present, classes = np.unique(examples.classes, return_inverse=True)
    rows, weights = _rebalanced(
        task.config, examples.classes, has_fit_parameter(estimator, "sample_weight")
    )
    extras: dict[str, Any] = {} if weights is None else {"model__sample_weight": weights}
    if has_fit_parameter(estimator, "runs"):
        samples = task.config.features.keeps_samples and "rocket" not in task.config.features.set
        extras |= {
            "model__runs": examples.runs[rows],
            "model__track": task.track,
            "model__samples": (task.channels * samples, int(task.config.features.with_speed)),
        }
    model = Pipeline([("scale", scaler), ("model", estimator)])
    return Fitted(model.fit(examples.features[rows], classes[rows], **extras), present)


def _scaled_by_curve(scaler: StandardScaler, examples: Examples) -> StandardScaler:
    """The points of a curve share one scale, so that those which hold little but noise stay small."""
    scaler.fit(examples.features)
    for curve in set(examples.curves) - {""}:
        own = np.array(examples.curves) == curve
        scaler.scale_[own] = np.sqrt(np.mean(scaler.scale_[own] ** 2))
    return scaler


def _fit_ca50(task: Task, examples: Examples, scaler: Any, estimator: Any) -> Fitted:
    limits, X = np.array(task.config.labels.ca50_limits_deg), examples.features
    if scaler != "passthrough":
        X = _scaled_by_curve(scaler, examples).transform(X)
    X, misfired = (
        X.astype(np.float32) if np.abs(X).max() < 2**24 else X,
        examples.classes == len(limits) + 1,
    )
    target = np.where(
        np.isnan(examples.ca50), limits[-1] + UNBURNT_MARGIN_DEG, examples.ca50
    ).astype(np.float32)
    # With no made-up cycles to teach it that faint means late, the regressor takes misfires as very late.
    rows = ~misfired | examples.real.all()
    regressor = TransformedTargetRegressor(estimator, transformer=StandardScaler()).fit(
        X[rows], target[rows]
    )
    burnt, misfire = examples.real & ~misfired, None
    error = float(np.std(regressor.predict(X[burnt]) - target[burnt]))
    if misfired.any():
        own = _scaled_by_curve(StandardScaler(), examples)
        network = MLPClassifier(
            (10,), "tanh", solver="lbfgs", alpha=5.0, random_state=task.config.training.seed
        )
        network.fit(own.transform(examples.features).astype(np.float32), misfired.astype(np.int64))
        network.intercepts_[-1] += np.log(MISSED_MISFIRE_COST)
        misfire = make_pipeline(own, network)
    return Fitted(
        Pipeline([("scale", scaler), ("model", regressor)]),
        np.arange(task.classes),
        limits,
        misfire,
        error,
    )

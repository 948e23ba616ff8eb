"""An estimate of one quantity, with its standard deviation, and a bound past the trained range."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl
from sklearn.compose import TransformedTargetRegressor
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from crankwise.codegen.errors import suggestion
from crankwise.codegen.fixed import INT16_MAX, Floats, Ints
from crankwise.codegen.program import Output, Quantity
from crankwise.codegen.stages.estimate import BoundedEstimate
from crankwise.trainer.config import SettingError
from crankwise.trainer.config.labels import MISFIRE
from crankwise.trainer.labelling.columns import Column
from crankwise.trainer.learning.conditioning import absorb, conditioning
from crankwise.trainer.learning.examples import SHIFTED_QUANTITIES, SYNTHETIC_QUANTITY, Examples
from crankwise.trainer.learning.fitting import scaler_by_curve
from crankwise.trainer.learning.kinds import KINDS
from crankwise.trainer.learning.model_part import ModelPart
from crankwise.trainer.learning.pruning import fit_pruned_regressor
from crankwise.trainer.learning.task import Answers, Head, Target, Task
from crankwise.trainer.targets.deviation import Deviation
from crankwise.trainer.targets.misfire import MISFIRED
from crankwise.trainer.targets.past_range import ABOVE, BELOW, FarPastDetector, far_past_detector
from crankwise.trainer.targets.scales import Scale, scale_of

# As shares of the span of the labels.
RANGE_MARGIN = 0.1  # by which the trained range reaches past them
OVERSHOOT = 0.15  # how far past that range the regressor is taught to go, before it levels off
BOUND_DEVIATION = 0.1  # the standard deviation that a bound is given
TOLERANCE = 0.006  # how far the integers may stray from floating point, at the very worst

STAND_IN_SHARE = 0.03  # of the examples, at most, are misfires that stand in as very late burns
OVERSHOOTING_EVERY = 3  # more of those examples would pull faint estimates towards the ends
# Synthetic cycles repeat the few real ones of a small campaign, so a network needs more restraint.
FEW_REAL_CYCLES = 1000
MLP_FOR_FEW_CYCLES = {"alpha": 6.0}
# The default network is pruned, for speed on the ECU. Several sets or sensors may need all of it.
MOST_FEATURES_TO_PRUNE = 48
PRUNED_UNITS = (24, 8)
PRUNED_WEIGHT_DECAY = 1.0  # half the usual, since large errors then pull less against it
LARGEST_EXACT_FLOAT32 = 2**24

# These are learnt from burns at any angle, or are heard apart from the burn.
SURE_OF_ANY_BURN = (*SHIFTED_QUANTITIES, "knock_bar")

DECLARED_TARGETS: dict[str, type["QuantityTarget"]] = {}
"""The subclasses that bring their own column, by its name in `[model] estimate`."""


@dataclass(frozen=True)
class QuantityTarget(Target):
    """Any numeric column of the labels needs no code.

    For a quantity that is no such column, define a subclass with `declared` and `values`.
    """

    declared: ClassVar[Column]

    column: Column
    trained_range: tuple[float, float] = (-np.inf, np.inf)
    """Past it, an estimate stays at that end and is marked as a bound."""

    def __init_subclass__(cls) -> None:
        if "declared" in vars(cls):
            DECLARED_TARGETS[cls.declared.name] = cls

    def values(self, table: pl.DataFrame) -> Floats:
        """The true value for each row of a table with the columns of `labels.csv`, or NaN."""
        name = self.column.name
        numeric = [key for key, dtype in table.schema.items() if dtype.is_float()]
        if name not in numeric:
            advice = suggestion(name, [*numeric, *DECLARED_TARGETS])
            raise SettingError(f"[model] estimate: the labels have no column {name!r}. {advice}")
        return table[name].cast(float).to_numpy()

    def labels(self, table: pl.DataFrame) -> dict[str, Floats]:
        return {self.column.name: self.values(table)}

    @property
    def trained_ranges(self) -> dict[str, tuple[float, float]]:
        return {self.column.name: self.trained_range}

    def trained_on(self, values: Floats, class_limits: Sequence[float] = ()) -> Self:
        """With the range that these training labels, and any limits on the quantity, call for."""
        known = values[np.isfinite(values)]
        if len(set(known)) < 2:
            raise SettingError(
                f"[model] estimate: the training cycles have fewer than two different values of "
                f"{self.column.name}. Check labels.csv, or estimate something else."
            )
        low = min([known.min(), *class_limits])
        high = max([known.max(), *class_limits])
        margin = RANGE_MARGIN * (high - low)
        furthest = INT16_MAX * self.column.step
        if max(-low, high) > furthest:
            raise SettingError(
                f"[model] estimate: {self.column.name} reaches {max(-low, high):g}, and its field "
                f"in the firmware holds {furthest:g} {self.column.unit}. Check labels.csv."
            )
        trained_range = (float(max(low - margin, -furthest)), float(min(high + margin, furthest)))
        return replace(self, trained_range=trained_range)

    def fit(self, task: Task, examples: Examples, out_of_fold: Answers | None) -> Head:
        low, high = self.trained_range
        values = examples.quantities[self.column.name]
        if not np.isfinite(values).any():
            raise SettingError(
                f"a cylinder or fold has no {self.column.name} to learn from. Record more runs, "
                "or set [model] per_cylinder = false."
            )

        # Levelling off past the ends keeps an estimate from folding back into the range.
        overshoot = OVERSHOOT * (high - low)
        # A cycle without a burn counts as later than any burn.
        or_latest = np.where(self._is_misfire(examples), np.inf, values)
        taught = np.clip(or_latest, low - overshoot, high + overshoot)
        stand_ins = self._stand_ins(task, examples)
        rows = self._regressor_rows(examples, taught, stand_ins)
        scale = scale_of(self.column)
        if out_of_fold is None:
            # Cross-validation scores real cycles, which need nothing more.
            pipeline = _fitted_regressor(task, examples, rows, taught, scale)
            return QuantityHead(self.column, self.trained_range, pipeline)

        seed = task.training.seed
        width = 1 / OVERSHOOT
        far_below = far_past_detector(examples, (low - or_latest) / overshoot, width, BELOW, seed)
        late = values.copy()
        late[stand_ins] = np.inf
        far_above = far_past_detector(examples, (late - high) / overshoot, width, ABOVE, seed)
        if far_above:
            # Those that are unlike any burn within the range cost the regressor no precision.
            is_distinct = far_above.says_past(examples.features)
            rows = np.union1d(rows, np.flatnonzero((late > high) & is_distinct))
        pipeline = _fitted_regressor(task, examples, rows, taught, scale)

        is_taught = taught == values
        estimates = out_of_fold[self.column.name]
        deviation = self._deviation(examples[is_taught], estimates[is_taught])
        # Synthetic burns teach the checks to pass cycles that this estimate has never seen.
        is_untaught = ~examples.is_real & np.isnan(values)
        needs_usual_burn = is_untaught.any() and self.column.name not in SURE_OF_ANY_BURN
        return QuantityHead(
            self.column,
            self.trained_range,
            pipeline,
            deviation,
            far_below,
            far_above,
            bool(needs_usual_burn),
        )

    def _regressor_rows(self, examples: Examples, taught: Floats, stand_ins: Ints) -> Ints:
        """All examples within the range, some that overshoot it, and the real stand-ins."""
        low, high = self.trained_range
        values = examples.quantities[self.column.name]
        is_within = (values >= low) & (values <= high)
        overshooting = np.flatnonzero((taught == values) & ~is_within)[::OVERSHOOTING_EVERY]
        real_stand_ins = stand_ins[examples.is_real[stand_ins]]
        return np.concatenate([np.flatnonzero(is_within), overshooting, real_stand_ins])

    def _deviation(self, examples: Examples, estimates: Floats) -> Deviation:
        """From these examples' out-of-fold estimates."""
        low, high = self.trained_range
        scale = scale_of(self.column)
        errors = np.abs(estimates - examples.quantities[self.column.name])
        # A bound is no estimate, so it has no error.
        rows = np.flatnonzero((estimates > low) & (estimates < high))
        rows = rows[scale.telling(estimates[rows], examples.is_real[rows])]
        learnt = scale.learnt(estimates[rows])
        return Deviation.fitted(examples[rows], learnt, errors[rows], span=high - low)

    def _is_misfire(self, examples: Examples) -> np.ndarray:
        """Which examples lack the quantity because nothing burnt."""
        is_labelled = examples.is_real | (self.column.name in SHIFTED_QUANTITIES)
        is_missing = np.isnan(examples.quantities[self.column.name])
        return self.column.needs_burn & is_labelled & is_missing

    def _stand_ins(self, task: Task, examples: Examples) -> np.ndarray:
        """Where misfires have no class, the rows of a few that are learnt as very late burns."""
        if MISFIRE in task.classes:
            return np.zeros(0, dtype=np.int64)
        return np.flatnonzero(self._is_misfire(examples))[: 1 + int(STAND_IN_SHARE * len(examples))]


def _favouring_real(is_real: np.ndarray) -> Floats | None:
    """Weights by which the real cycles count as much as all the synthetic ones together.

    Those only approximate the engine. None where the real ones could be learnt by heart.
    """
    real_count = is_real.sum()
    synthetic_count = len(is_real) - real_count
    if not FEW_REAL_CYCLES <= real_count < synthetic_count:
        return None
    return np.where(is_real, synthetic_count / real_count, 1).astype(np.float32)


def _product(weights: Floats | None, other_weights: Floats | None) -> Floats | None:
    """None stands for equal weights."""
    if weights is None or other_weights is None:
        return other_weights if weights is None else weights
    return weights * other_weights


def _is_pruned(task: Task, parameters: dict[str, Any], feature_count: int) -> bool:
    """A network that the user or the tuning has shaped stays as it is."""
    is_default_network = task.model.kind == "mlp" and parameters.keys() <= {"alpha", "max_iter"}
    has_one_set = len(task.features.feature_sets) == 1
    return is_default_network and has_one_set and feature_count <= MOST_FEATURES_TO_PRUNE


def _fitted_regressor(
    task: Task, examples: Examples, rows: np.ndarray, values: Floats, scale: Scale
) -> Pipeline:
    kind = KINDS[task.model.kind]
    assert kind.regressor
    X = examples.features[rows]
    scaler: Any = "passthrough"
    if kind.is_standardised:
        scaler = scaler_by_curve(examples[rows])
        X = scaler.transform(X)
    parameters = scale.default_parameters(task.model.kind, X.shape[1]) | task.model.parameters
    has_few_real = examples.is_real.sum() < FEW_REAL_CYCLES and not examples.is_real.all()
    if task.model.kind == "mlp" and has_few_real:
        parameters = MLP_FOR_FEW_CYCLES | parameters
    estimator = kind.regressor.make(parameters, task.training.seed)
    matrix = conditioning(X, examples.curves) if isinstance(estimator, MLPRegressor) else None
    if matrix is not None:
        X = X @ matrix
    if np.abs(X).max() < LARGEST_EXACT_FLOAT32:
        X = X.astype(np.float32)  # which fits twice as fast
    y = scale.learnt(values[rows]).astype(np.float32)
    weights = _product(_favouring_real(examples.is_real[rows]), scale.weights(values[rows]))

    regressor = TransformedTargetRegressor(estimator, transformer=StandardScaler())
    if _is_pruned(task, parameters, X.shape[1]):
        weight_decay = parameters.get("alpha", PRUNED_WEIGHT_DECAY)
        fit_pruned_regressor(regressor, PRUNED_UNITS, weight_decay, X, y, weights)
    else:
        regressor.fit(X, y, sample_weight=weights)
    if matrix is not None:
        absorb(regressor.regressor_, matrix)
    return Pipeline([("scale", scaler), ("model", regressor)])


@dataclass(frozen=True)
class QuantityHead(Head):
    column: Column
    trained_range: tuple[float, float]
    pipeline: Pipeline
    deviation: Deviation | None = None
    """None within cross-validation."""
    far_below: FarPastDetector | None = None
    far_above: FarPastDetector | None = None
    needs_usual_burn: bool = False
    """It is in doubt where CA50 is only a bound."""

    def answer(self, X: Floats, earlier: Answers) -> Answers:
        low, high = self.trained_range
        learnt = self.pipeline.predict(X)
        estimates = scale_of(self.column).restored(learnt)
        estimates = np.clip(estimates, low, high).astype(np.float64)
        for detector, end in ((self.far_above, high), (self.far_below, low)):
            if detector:
                estimates[detector.says_past(X)] = end
        if self.column.needs_burn and MISFIRED in earlier:
            estimates[earlier[MISFIRED]] = np.nan
        return {self.column.name: estimates}

    def lower(self, part: ModelPart) -> None:
        assert self.deviation
        column = self.column
        low, high = self.trained_range
        scale = scale_of(column)
        learnt_span = float(np.ptp(scale.learnt(np.array(self.trained_range))))
        output = part.add_regressor(column.stem, self.pipeline, TOLERANCE * learnt_span)
        estimate = scale.lower(part.builder, output, high)
        inputs = [estimate.stage, self.deviation.lower(part, estimate.learnt, column)]
        other_inputs: dict[str, Any] = {}
        if self.far_below:
            other_inputs["far_below"] = self.far_below.as_input(len(inputs))
            inputs.append(self.far_below.lower(part, f"{column.stem}_below"))
        if self.far_above:
            other_inputs["far_above"] = self.far_above.as_input(len(inputs))
            inputs.append(self.far_above.lower(part, f"{column.stem}_above"))
        if column.needs_burn and MISFIRED in part.results:
            other_inputs["absent_input"] = len(inputs)
            inputs.append(part.results[MISFIRED])
        if self.needs_usual_burn and SYNTHETIC_QUANTITY in part.results:
            other_inputs["doubt_input"] = len(inputs)
            inputs.append(part.results[SYNTHETIC_QUANTITY])
        bound_deviation = BOUND_DEVIATION * (high - low)
        stage = BoundedEstimate(
            name=f"{column.stem}_result",
            inputs=tuple(inputs),
            low=int(np.ceil(low / column.step)),
            high=int(np.floor(high / column.step)),
            note=f"{column.title}, in steps of {column.step:g} {column.unit}".strip(),
            bound_deviation=int(np.ceil(bound_deviation / column.step)),
            **other_inputs,
        )
        part.results[column.name] = part.builder.graph.add(stage)
        part.outputs += _outputs(column, stage)


def _outputs(column: Column, stage: BoundedEstimate) -> list[Output]:
    shared: dict[str, Any] = {"stage": stage.name, "bits": 16, "estimate": column.name}
    in_unit: dict[str, Any] = {"unit": column.unit, "scale": column.step}
    value = Output(
        field=column.field,
        short_name=column.stem,
        index=stage.VALUE,
        absent=stage.ABSENT,
        meaning=Quantity(name=f"{column.title}: {column.meaning}", **in_unit),
        **shared,
    )
    deviation = Output(
        field=column.sd_field,
        short_name=f"{column.stem}_sd",
        role="sd",
        index=stage.DEVIATION,
        absent=stage.ABSENT,
        meaning=Quantity(name=f"the standard deviation of {column.noun}", **in_unit),
        **shared,
    )
    bound = Output(
        field=f"{column.stem}_bound",
        role="bound",
        index=stage.BOUND,
        meaning=Quantity(
            name=f"-1 or 1 where {column.noun} may be below or above its range, else 0"
        ),
        **shared,
    )
    return [value, deviation, bound]

"""One split of a data set: its tasks, their training examples, and their cross-validation."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from math import inf
from typing import Any, Self, TypeVar

import numpy as np

from crankwise.codegen.fixed import Ints
from crankwise.trainer.campaign.dataset import Dataset, load_dataset
from crankwise.trainer.campaign.feature_cache import FeatureCache, front_end_key
from crankwise.trainer.campaign.knock_copies import knock_copies
from crankwise.trainer.campaign.synthetic import Synthetic, synthetic_by_cylinder
from crankwise.trainer.config import SettingError
from crankwise.trainer.features import FeaturePlan, build_front_end
from crankwise.trainer.features.feature_set import Room
from crankwise.trainer.learning.examples import SYNTHETIC_QUANTITY, Examples, joined
from crankwise.trainer.learning.fitting import Preparation, prepare
from crankwise.trainer.learning.plan import ModelPlan
from crankwise.trainer.learning.task import Answers, Task
from crankwise.trainer.learning.validation import (
    Validator,
    fold_numbers,
    foldable_runs,
    pooled_scores,
)
from crankwise.trainer.plans import Plans
from crankwise.trainer.progress import Track, untracked
from crankwise.trainer.sources import Source
from crankwise.trainer.targets import targets_for
from crankwise.trainer.targets.scales import scale_of

CLOCK_CYCLES_AN_INSTRUCTION = 2  # about, in the bound on time
QUICK_FOLDS = 5
QUICK_FOLDS_WITH_SYNTHETIC = 3
QUICK_MLP_ITERATIONS = 250
CLEAR_GAIN = 0.15  # by which leaving out synthetic burns must lower the error

Value = TypeVar("Value")


@dataclass(frozen=True)
class Study:
    plans: Plans
    data: Dataset
    features: FeatureCache
    track: Track = untracked
    jobs: int = 1
    fold_units: Ints | None = None
    """What stays on one side of a fold, for each cycle. By default its run."""
    tries_selections: bool = False
    """Several selections of the same features will be trained, so work on all of them pays."""
    _remembered: dict[Any, Any] = field(default_factory=dict)

    @classmethod
    def open(
        cls,
        plans: Plans,
        sources: list[Source],
        track: Track = untracked,
        jobs: int = 1,
        earlier: FeatureCache | None = None,
    ) -> Self:
        """`earlier` holds the data set and features of these very recordings and plans."""
        features = earlier or FeatureCache(load_dataset(plans, sources, track, jobs))
        data = features.data
        if plans.training.costs and len(plans.training.costs) != len(data.classes):
            raise SettingError(
                f"[training] costs needs a row and a column for each of {', '.join(data.classes)}."
            )
        return cls(plans, data, features, track, jobs)

    def with_split(
        self, train: np.ndarray, test: np.ndarray, fold_units: Ints | None = None
    ) -> Self:
        """The same cycles, divided otherwise."""
        data = self.data.with_split(train, test)
        return replace(self, data=data, fold_units=fold_units, _remembered={})

    def once(self, key: Any, compute: Callable[[], Value]) -> Value:
        """What `compute` gives, remembered under the key for as long as this split lasts."""
        if key not in self._remembered:
            self._remembered[key] = compute()
        return self._remembered[key]

    def task(self, features: FeaturePlan | None = None, model: ModelPlan | None = None) -> Task:
        """The plans' own task, or that of other features or another model."""
        data = self.data
        model = model or self.plans.model
        quantities = [each for each in data.quantities if each.column.name in model.estimates]
        gradings = self.plans.labelling.labels.gradings
        features = features or self.plans.features
        if self.plans.shifts_burns(features):
            # The others are in doubt where CA50 is only a bound, so it answers first.
            quantities.sort(key=lambda each: each.column.name != SYNTHETIC_QUANTITY)
        transforms = tuple(
            each.learnt_transform(
                self._room(), len(data.classes), features.keeps_samples, self.plans.training.seed
            )
            for each in features.feature_sets
            if each.has_learnt_transform
        )
        sees_samples = features.keeps_samples and not transforms
        return Task(
            features=features,
            model=model,
            training=self.plans.training,
            classes=tuple(data.classes),
            targets=targets_for(quantities, data.classes, gradings, data.cycles[data.train]),
            sample_channels=len(data.signal.channels) if sees_samples else 0,
            transforms=transforms,
        )

    def _room(self) -> Room:
        budget = self.plans.budget
        signal = self.data.signal
        rpm = budget.max_rpm or self.data.labelled.table["rpm"].max()
        deadline_s = signal.acquisition.deadline_s(signal, rpm, budget.hop_samples) or inf  # type: ignore[arg-type]
        clock_cycles = deadline_s * budget.max_share_of_cycle * budget.clock_mhz * 1e6
        in_time = clock_cycles / signal.cylinders / CLOCK_CYCLES_AN_INSTRUCTION
        return Room(min(in_time, budget.max_instructions or inf), budget.max_flash_bytes or inf)

    def cycles(self, task: Task) -> Examples:
        """Every cycle with the task's features, and the labels that the task learns."""
        return self._for_task(task, self.features.computed(task.features).cycles)

    def _for_task(self, task: Task, cycles: Examples) -> Examples:
        quantities = {name: cycles.quantities[name] for name in task.model.estimates}
        return replace(cycles, quantities=quantities)

    def _in_fold_units(self, cycles: Examples) -> Examples:
        if self.fold_units is not None:
            return replace(cycles, runs=self.fold_units)
        train = self.data.train
        units = cycles.runs.copy()
        units[train] = foldable_runs(units[train], cycles.classes[train], self.plans.tuning.folds)
        return replace(cycles, runs=units)

    def trial_examples(self, task: Task) -> Examples:
        """Training examples for features that are only being tried, and may never be needed again.

        In a large campaign they are only a sample.
        """
        rows = self.data.training_sample()
        front = build_front_end(task.features, self.data.signal)
        cycles = self._in_fold_units(self._for_task(task, self.data.cycles))
        features = front.compute(self.data.records.inputs(rows))
        real = replace(cycles[rows], features=features, curves=front.curves)
        return self._with_synthetic(task, real)

    def training_examples(self, task: Task) -> Examples:
        """All training cycles, and synthetic ones where those help."""
        cycles = self._in_fold_units(self.cycles(task))
        examples = self._with_synthetic(task, cycles[self.data.train & (self.data.refused == 0)])
        if not examples.is_real.all():
            examples = self._without_misleading_burns(task, examples)
        return joined([examples, *knock_copies(self.data, task, cycles)])

    def _with_synthetic(self, task: Task, real: Examples) -> Examples:
        return joined([real, *(each.examples for each in self.synthetic(task).values())])

    def synthetic(self, task: Task) -> dict[int, Synthetic]:
        """By cylinder. There are none unless the task estimates CA50 from recorded pressure."""
        pressure_plan = self.plans.labelling.pressure
        is_wanted = SYNTHETIC_QUANTITY in task.model.estimates
        if not (is_wanted and pressure_plan and self.plans.shifts_burns(task.features)):
            return {}

        def make() -> dict[int, Synthetic]:
            front = build_front_end(task.features, self.data.signal)
            cycles = self._in_fold_units(self._for_task(task, self.data.cycles))
            return synthetic_by_cylinder(pressure_plan, self.data, task, front, cycles)

        return self.once(("synthetic", front_end_key(task.features), task.model.estimates), make)

    def _without_misleading_burns(self, task: Task, examples: Examples) -> Examples:
        """Synthetic burns mislead where pressure explains little of the vibration, as in knock.

        Those past the trained range stay, since only they keep an estimate from folding back.
        """
        low, high = task.trained_range(SYNTHETIC_QUANTITY)
        ca50 = examples.quantities[SYNTHETIC_QUANTITY]
        is_doubtful = ~examples.is_real & (ca50 > low) & (ca50 < high)
        errors_with = self.out_of_fold(task, examples)[SYNTHETIC_QUANTITY] - ca50
        without = examples[~is_doubtful]
        errors_without = self.out_of_fold(task, without)[SYNTHETIC_QUANTITY] - ca50[~is_doubtful]

        is_misleading = np.zeros(len(examples), dtype=bool)
        for cylinder in np.unique(examples.cylinders):
            rms_with = _rms_of_cylinder(errors_with, examples, cylinder)
            rms_without = _rms_of_cylinder(errors_without, without, cylinder)
            if rms_without < rms_with * (1 - CLEAR_GAIN):
                is_misleading |= is_doubtful & (examples.cylinders == cylinder)
        return examples[~is_misleading]

    def out_of_fold(self, task: Task, examples: Examples, folds: Ints | None = None) -> Answers:
        """A cheap cross-validation: for each example, the answer of a model that missed its run.

        It has few folds, and fits on half of the synthetic cycles with fewer iterations.
        """
        if task.model.estimates and task.model.kind == "mlp":
            task = task.with_parameters({"max_iter": QUICK_MLP_ITERATIONS})
        if folds is None:
            count = QUICK_FOLDS if examples.is_real.all() else QUICK_FOLDS_WITH_SYNTHETIC
            folds = fold_numbers(examples, count, task.training.seed)
        is_fitted = examples.is_real | (np.arange(len(examples)) % 2 == 0)

        def validate() -> Answers:
            return Validator(task, examples, folds, self.jobs, is_fitted).out_of_fold(task)

        plans = (task.features.model_dump_json(), task.model.model_dump_json())
        return self.once((*plans, examples.digest(), folds.tobytes()), validate)

    def preparation(self, task: Task, examples: Examples) -> Preparation:
        """Selection and transforms, fitted once for all the models that are tried on them."""
        key = ("preparation", task.features.model_dump_json(), examples.digest())
        return self.once(key, lambda: prepare(task, examples))

    def quick_scores(self, task: Task, examples: Examples) -> dict[str, Any]:
        return pooled_scores(task, examples, self.out_of_fold(task, examples))

    def scores_as_learnt(self, task: Task, examples: Examples) -> dict[str, Any]:
        """`quick_scores` with each quantity on its regressor's scale, where no few cycles rule."""
        answers = dict(self.out_of_fold(task, examples))
        truths = dict(examples.quantities)
        for target in self.data.quantities:
            name = target.column.name
            if name in truths:
                scale = scale_of(target.column)
                answers[name] = scale.learnt(answers[name])
                truths[name] = scale.learnt(truths[name])
        return pooled_scores(task, replace(examples, quantities=truths), answers)


def _rms_of_cylinder(errors: np.ndarray, examples: Examples, cylinder: int) -> float:
    its_errors = errors[examples.is_real & (examples.cylinders == cylinder) & np.isfinite(errors)]
    return float(np.sqrt(np.mean(its_errors**2))) if len(its_errors) else np.nan

"""Synthetic cycles as training examples, with their features and classes."""

from dataclasses import replace

import numpy as np

from crankwise.codegen.fixed import Floats, Ints
from crankwise.trainer.augmentation.cycles import RealCycles, Wanted, synthetic_cycles
from crankwise.trainer.config.labels import MISFIRE
from crankwise.trainer.dataset import Dataset
from crankwise.trainer.features import FrontEnd
from crankwise.trainer.labelling.plan import PressurePlan
from crankwise.trainer.learning.examples import NO_CLASS, SYNTHETIC_QUANTITY, Examples
from crankwise.trainer.learning.task import Task


def synthetic_examples(
    plan: PressurePlan, data: Dataset, task: Task, front: FrontEnd, cycles: Examples
) -> list[Examples]:
    """Batches of them, from the training cycles of each cylinder. `cycles` has every row."""
    limits = tuple(plan.settings.ca50_limits_deg)
    wanted = Wanted(task.trained_range(SYNTHETIC_QUANTITY), limits, task.training.seed)
    span = task.features.span(data.signal.samples)
    batches = []
    for cylinder in np.unique(cycles.cylinders[data.train]):
        rows = data.training_sample(cylinder=cylinder)
        real = RealCycles(
            inputs=data.records.inputs(rows),
            pressure=data.records.pressures(rows),
            ca50=data.column("ca50")[rows],
            duration_deg=(data.column("ca90") - data.column("ca10"))[rows],
            heat_j=data.column("heat_j")[rows],
        )
        for batch in synthetic_cycles(plan, data.signal, span, real, wanted):
            count = len(batch.hosts)
            quantities = {name: np.full(count, np.nan) for name in cycles.quantities}
            examples = replace(
                cycles[rows[batch.hosts]],
                features=front.compute(batch.inputs),
                classes=_classes(task, wanted, batch.ca50),
                quantities=quantities | {SYNTHETIC_QUANTITY: batch.ca50},
                is_real=np.zeros(count, dtype=bool),
            )
            batches.append(examples)
    return batches


def _classes(task: Task, wanted: Wanted, ca50: Floats) -> Ints:
    classes = np.searchsorted(wanted.class_limits, ca50)
    # Past the trained range a burn is as faint as a misfire, and either answer will do.
    classes[ca50 > wanted.trained_range[1]] = NO_CLASS
    classes[np.isnan(ca50)] = task.classes.index(MISFIRE) if MISFIRE in task.classes else NO_CLASS
    return classes

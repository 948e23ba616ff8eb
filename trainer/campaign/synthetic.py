"""Synthetic cycles as training examples, with their features and classes."""

from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np

from crankwise.codegen.fixed import Floats, Ints
from crankwise.codegen.ir.graph import SAMPLES
from crankwise.trainer.augmentation.cycles import (
    RealCycles,
    SyntheticBatch,
    Wanted,
    synthetic_cycles,
)
from crankwise.trainer.campaign.dataset import Dataset
from crankwise.trainer.config.labels import MISFIRE
from crankwise.trainer.features import FrontEnd
from crankwise.trainer.labelling.plan import PressurePlan
from crankwise.trainer.learning.examples import NO_CLASS, SYNTHETIC_QUANTITY, Examples, joined
from crankwise.trainer.learning.task import Task

KEPT_RECORDS = 2000  # of each cylinder, for the checks to learn from
LIKE_A_MISFIRE_DEG = 10  # past the trained range, a burn is so faint that either answer will do


@dataclass(frozen=True)
class Synthetic:
    """One cylinder's synthetic cycles."""

    examples: Examples
    hosts: Ints
    """For the first few, the row of the real cycle that each was made from."""
    samples: np.ndarray
    """Their samples within the features' span, shaped (cycle, sample, channel)."""
    other_inputs: dict[str, Ints]
    """What else the firmware takes of them, by name."""


def synthetic_by_cylinder(
    plan: PressurePlan, data: Dataset, task: Task, front: FrontEnd, cycles: Examples
) -> dict[int, Synthetic]:
    """From the training cycles of each cylinder that has any burn. `cycles` has every row."""
    burns = data.train & (data.refused == 0) & np.isfinite(data.column(SYNTHETIC_QUANTITY))
    return {
        cylinder: _of_cylinder(plan, data, task, front, cycles, cylinder)
        for cylinder in np.unique(cycles.cylinders[burns]).tolist()
    }


def _of_cylinder(
    plan: PressurePlan, data: Dataset, task: Task, front: FrontEnd, cycles: Examples, cylinder: int
) -> Synthetic:
    signal = front.signal  # which has the crank only where the features read it
    limits = tuple(plan.settings.ca50_limits_deg)
    wanted = Wanted(task.trained_range(SYNTHETIC_QUANTITY), limits, task.training.seed)
    span = task.features.span(signal.samples)
    rows = data.training_sample(cylinder=cylinder)
    real = RealCycles(
        inputs=data.records.inputs(rows),
        pressure=data.records.pressures(rows),
        ca50=data.column("ca50")[rows],
        ca10=data.column("ca10")[rows],
        ca90=data.column("ca90")[rows],
        heat_j=data.column("heat_j")[rows],
        runs=cycles.runs[rows],
    )

    examples = []
    hosts: list[Ints] = []
    samples = []
    other_inputs = defaultdict(list)
    for batch in synthetic_cycles(plan, signal, span, real, wanted):
        count = len(batch.hosts)
        known = _shifted_quantities(batch)
        quantities = {name: known.get(name, np.full(count, np.nan)) for name in cycles.quantities}
        examples.append(
            replace(
                cycles[rows[batch.hosts]],
                features=front.compute(batch.inputs),
                classes=_classes(task, wanted, batch.ca50),
                quantities=quantities,
                is_real=np.zeros(count, dtype=bool),
            )
        )
        if sum(map(len, hosts)) < KEPT_RECORDS:
            records = batch.inputs[SAMPLES].reshape(count, signal.samples, -1)
            hosts.append(rows[batch.hosts])
            samples.append(records[:, span.start : span.stop].copy())
            for name in batch.inputs.keys() - {SAMPLES}:
                other_inputs[name].append(batch.inputs[name])
    return Synthetic(
        examples=joined(examples),
        hosts=np.concatenate(hosts),
        samples=np.concatenate(samples),
        other_inputs={name: np.concatenate(parts) for name, parts in other_inputs.items()},
    )


def _shifted_quantities(batch: SyntheticBatch) -> dict[str, Floats]:
    """By the names in `SHIFTED_QUANTITIES`."""
    return {
        "ca10": batch.ca10,
        "ca50": batch.ca50,
        "ca90": batch.ca90,
        "burn_duration_deg": batch.ca90 - batch.ca10,
    }


def _classes(task: Task, wanted: Wanted, ca50: Floats) -> Ints:
    classes = np.searchsorted(wanted.class_limits, ca50)
    classes[ca50 > wanted.trained_range[1] + LIKE_A_MISFIRE_DEG] = NO_CLASS
    classes[np.isnan(ca50)] = task.classes.index(MISFIRE) if MISFIRE in task.classes else NO_CLASS
    return classes

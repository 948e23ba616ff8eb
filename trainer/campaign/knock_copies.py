"""Weaker copies of recorded knock as training examples. See `augmentation.knock`."""

from dataclasses import replace

import numpy as np

from crankwise.codegen.fixed import Ints
from crankwise.codegen.ir.graph import RPM, SAMPLES
from crankwise.trainer.augmentation.knock import Copies, choose_copies, high_passed
from crankwise.trainer.campaign.dataset import Dataset
from crankwise.trainer.features import FrontEnd, build_front_end
from crankwise.trainer.features.knock import KNOCK_BAR
from crankwise.trainer.labelling.columns import COLUMNS
from crankwise.trainer.labelling.filters import DEG_PER_S_AT_ONE_RPM
from crankwise.trainer.learning.examples import NO_CLASS, Examples
from crankwise.trainer.learning.task import Task
from crankwise.trainer.targets.scales import QUIET_SHARE

CORNER_SHARE = 0.75  # of the lowest band's frequency, so that the filter leaves every band whole
BATCH = 500  # records


def knock_copies(data: Dataset, task: Task, cycles: Examples) -> list[Examples]:
    """From the training cycles, where the knock set estimates knock. `cycles` has every row."""
    lowest_hz = task.features.lowest_knock_hz
    if not (task.features.augment and lowest_hz and KNOCK_BAR in task.model.estimates):
        return []
    corner_hz = CORNER_SHARE * lowest_hz
    knee = COLUMNS[KNOCK_BAR].knee
    assert knee
    front = build_front_end(task.features, data.signal)
    rng = np.random.default_rng(task.training.seed)
    labels = np.column_stack(list(cycles.quantities.values()))

    examples = []
    for cylinder in np.unique(cycles.cylinders[data.train]).tolist():
        rows = data.training_sample(cylinder=cylinder)
        # A copy takes its other labels from its host. Without a CA50 it would count as a misfire.
        rows = rows[np.isfinite(labels[rows]).all(axis=1)]
        real = cycles[rows]
        knock_bar = real.quantities[KNOCK_BAR]
        copies = choose_copies(knock_bar, real.runs, real.rpm, QUIET_SHARE * knee, rng)
        if len(copies.hosts):
            inputs = data.records.inputs(rows)
            features = _features(task, front, inputs, copies, corner_hz)
            examples.append(replace(_labelled(real, copies), features=features))
    return examples


def _labelled(real: Examples, copies: Copies) -> Examples:
    hosts = real[copies.hosts]
    knock_bar = copies.shares * real.quantities[KNOCK_BAR][copies.donors]
    return replace(
        hosts,
        classes=np.full(len(hosts), NO_CLASS),
        quantities=hosts.quantities | {KNOCK_BAR: knock_bar},
        is_real=np.zeros(len(hosts), dtype=bool),
    )


def _features(
    task: Task, front: FrontEnd, inputs: dict[str, Ints], copies: Copies, corner_hz: float
) -> Ints:
    """Of each copy, from the inputs of the real cycles."""
    signal = front.signal
    span = slice(*task.features.span(signal.samples))
    records = inputs[SAMPLES].reshape(len(inputs[SAMPLES]), signal.samples, -1)
    rates_hz = DEG_PER_S_AT_ONE_RPM * inputs[RPM][:, 0] * signal.samples / signal.cycle_deg

    features = []
    for first in range(0, len(copies.hosts), BATCH):
        batch = slice(first, first + BATCH)
        donors = copies.donors[batch]
        hosts = copies.hosts[batch]
        ringing = high_passed(records[donors, span], rates_hz[donors], corner_hz)
        mixed = records[hosts]
        counts = mixed[:, span] + copies.shares[batch, None, None] * ringing
        mixed[:, span] = np.clip(np.rint(counts), *signal.limits)
        host_inputs = {name: values[hosts] for name, values in inputs.items()}
        features.append(front.compute(host_inputs | {SAMPLES: mixed.reshape(len(hosts), -1)}))
    return np.vstack(features)

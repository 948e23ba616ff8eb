"""How far the gain may be off before it spoils an answer, such as the strength of knock."""

from collections.abc import Sequence

import numpy as np

from crankwise.codegen.fixed import Ints, nearest
from crankwise.codegen.ir import graph
from crankwise.codegen.ir.fields import Estimate
from crankwise.codegen.ir.graph import CYLINDER, FEATURES, SAMPLES
from crankwise.codegen.ir.names import CLASS_INDEX
from crankwise.codegen.program import Program, Signal
from crankwise.codegen.stages.gain import UNIT_GAIN
from crankwise.codegen.trimming import GAIN
from crankwise.trainer.campaign.dataset import Dataset
from crankwise.trainer.checks.faults import WIDEST_GAIN
from crankwise.trainer.learning.examples import SYNTHETIC_QUANTITY
from crankwise.trainer.learning.task import Task
from crankwise.trainer.study import Study
from crankwise.trainer.targets.classes import Classifier

TRIED_RECORDS = 400
MOST_DEVIATIONS = 1.5  # by which a tolerated gain may move an estimate
HELD_SHARE = 0.98  # of the cycles; nearly all, since only those that knock may show it
RECORDS_A_CLASS = 40
MOST_CHANGED_VERDICTS = 0.04  # the share that a tolerated gain may change
NARROWEST_GAIN = 1.2  # an engine's own runs scatter by about as much

Fields = dict[str, Ints]


def tolerated_gain_of(study: Study, task: Task, program: Program) -> float:
    """Times more or less than the bench's, for a program that has no checks yet."""
    if not study.data.signal.channels:
        return WIDEST_GAIN
    harm = _harm_to_estimates(study.data, program)
    if _has_classes_of_strength(study, task):
        harm = max(harm, _harm_to_verdicts(study.data, program))
    if harm <= 1:
        return WIDEST_GAIN
    # The harm grows about in step with the gain's logarithm.
    return max(round(WIDEST_GAIN ** (1 / harm), 1), NARROWEST_GAIN)


def some_of_each_class(data: Dataset) -> Ints:
    """Rows of training cycles."""
    chosen = []
    for index in np.unique(data.cycles.classes[data.train]):
        rows = np.flatnonzero(data.train & (data.cycles.classes == index))
        chosen.append(rows[:: 1 + (len(rows) - 1) // RECORDS_A_CLASS])
    return np.sort(np.concatenate(chosen))


def changed_verdicts(
    program: Program, signal: Signal, inputs: dict[str, Ints], gains: Sequence[float]
) -> list[float]:
    """The share of these records at each gain, if no check notices."""

    def classes_at(gain: float) -> Ints:
        waves = (inputs[SAMPLES] - signal.counts_at_zero) * gain + signal.counts_at_zero
        changed = inputs | {SAMPLES: nearest(np.clip(waves, *signal.limits))}
        features = graph.evaluate(program.front, changed, [FEATURES, CYLINDER], program.calibration)
        return program.run(features)[CLASS_INDEX]

    usual = classes_at(1.0)
    return [float(np.mean(classes_at(gain) != usual)) for gain in gains]


def _has_classes_of_strength(study: Study, task: Task) -> bool:
    """Whether a classifier tells knock, or a limit on some other quantity than CA50.

    Other classifiers get no check of the gain, since their classes may differ in loudness alone.
    """
    if not any(isinstance(target, Classifier) for target in task.targets):
        return False
    graded = {grading.quantity for grading in study.plans.labelling.labels.gradings}
    return bool(graded - {SYNTHETIC_QUANTITY} or task.features.lowest_knock_hz)


def _harm_to_verdicts(data: Dataset, program: Program) -> float:
    """At the widest gains, as a multiple of what is tolerated."""
    inputs = data.records.inputs(some_of_each_class(data))
    shares = changed_verdicts(program, data.signal, inputs, (1 / WIDEST_GAIN, WIDEST_GAIN))
    return max(shares) / MOST_CHANGED_VERDICTS


def _harm_to_estimates(data: Dataset, program: Program) -> float:
    """At the widest gains, as a multiple of what is tolerated.

    CA50 has no say, since the waveform's shape gives it.
    """
    estimates = [each for each in program.estimates if each.name != SYNTHETIC_QUANTITY]
    if not estimates:
        return 0.0
    inputs = data.records.inputs(data.training_sample(TRIED_RECORDS))

    def fields_at(gain: float) -> Fields:
        gains = (round(gain * UNIT_GAIN),) * len(data.signal.channels)
        return program.run(inputs, {GAIN: gains})

    usual = fields_at(1)
    others = [fields_at(1 / WIDEST_GAIN), fields_at(WIDEST_GAIN)]
    moved = max(_deviations_moved(estimate, usual, others) for estimate in estimates)
    return moved / MOST_DEVIATIONS


def _deviations_moved(estimate: Estimate, usual: Fields, others: list[Fields]) -> float:
    assert estimate.sd
    field = estimate.value.field
    values = np.array([estimate.value.physical(fields[field]) for fields in (usual, *others)])
    deviations = estimate.sd.physical(np.maximum(usual[estimate.sd.field], 1))
    moves = np.abs(values[1:] - values[0]).max(axis=0) / deviations
    # A misfire has no angles.
    known = moves[np.isfinite(moves)]
    return float(np.quantile(known, HELD_SHARE)) if len(known) else 0.0

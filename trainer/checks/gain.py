"""How far the gain may be off before it spoils an estimate, such as the strength of knock."""

import numpy as np

from crankwise.codegen.fixed import Ints
from crankwise.codegen.ir.fields import Estimate
from crankwise.codegen.program import Program
from crankwise.codegen.stages.gain import UNIT_GAIN
from crankwise.codegen.trimming import GAIN
from crankwise.trainer.campaign.dataset import Dataset
from crankwise.trainer.checks.faults import WIDEST_GAIN
from crankwise.trainer.learning.examples import SYNTHETIC_QUANTITY

TRIED_RECORDS = 400
MOST_DEVIATIONS = 1.5  # by which a tolerated gain may move an estimate
HELD_SHARE = 0.98  # of the cycles; nearly all, since only those that knock may show it
NARROWEST_GAIN = 1.2  # an engine's own runs scatter by about as much

Fields = dict[str, Ints]


def tolerated_gain_of(data: Dataset, program: Program) -> float:
    """Times more or less than the bench's, for a program that has no checks yet.

    CA50 has no say, since the waveform's shape gives it.
    """
    estimates = [each for each in program.estimates if each.name != SYNTHETIC_QUANTITY]
    channels = len(data.signal.channels)
    if not (estimates and channels):
        return WIDEST_GAIN
    inputs = data.records.inputs(data.training_sample(TRIED_RECORDS))

    def fields_at(gain: float) -> Fields:
        gains = (round(gain * UNIT_GAIN),) * channels
        return program.run(inputs, {GAIN: gains})

    usual = fields_at(1)
    others = [fields_at(1 / WIDEST_GAIN), fields_at(WIDEST_GAIN)]
    moved = max(_deviations_moved(estimate, usual, others) for estimate in estimates)
    if moved <= MOST_DEVIATIONS:
        return WIDEST_GAIN
    # An estimate moves about in step with the gain's logarithm.
    gain = WIDEST_GAIN ** (MOST_DEVIATIONS / moved)
    return max(round(gain, 1), NARROWEST_GAIN)


def _deviations_moved(estimate: Estimate, usual: Fields, others: list[Fields]) -> float:
    assert estimate.sd
    field = estimate.value.field
    values = np.array([estimate.value.physical(fields[field]) for fields in (usual, *others)])
    deviations = estimate.sd.physical(np.maximum(usual[estimate.sd.field], 1))
    moves = np.abs(values[1:] - values[0]).max(axis=0) / deviations
    # A misfire has no angles.
    known = moves[np.isfinite(moves)]
    return float(np.quantile(known, HELD_SHARE)) if len(known) else 0.0

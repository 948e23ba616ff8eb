"""How far the gain may be off before it spoils an estimate, such as the strength of knock."""

import numpy as np

from crankwise.codegen.fixed import Ints
from crankwise.codegen.ir import graph
from crankwise.codegen.program import Program
from crankwise.codegen.stages.gain import UNIT_GAIN
from crankwise.codegen.trimming import GAIN
from crankwise.trainer.campaign.dataset import Dataset
from crankwise.trainer.checks.faults import WIDEST_GAIN
from crankwise.trainer.learning.examples import SYNTHETIC_QUANTITY

TRIED_RECORDS = 400
MOST_DEVIATIONS = 1.5  # by which a harmless gain may move an estimate
HELD_SHARE = 0.98  # of the cycles; nearly all, since only those that knock may show it
NARROWEST_GAIN = 1.2  # an engine's own runs scatter by about as much


def widest_harmless_gain(data: Dataset, program: Program) -> float:
    """Times more or less than the bench's. CA50 has no say, since the waveform's shape gives it."""
    estimates = [each for each in program.estimates if each.name != SYNTHETIC_QUANTITY]
    channels = len(data.signal.channels)
    if not (estimates and channels):
        return WIDEST_GAIN
    inputs = data.records.inputs(data.training_sample(TRIED_RECORDS))
    names = [output.stage for output in program.outputs]

    def fields_at(gain: float) -> dict[str, Ints]:
        """As the model gives them, whatever the checks say."""
        calibration = {**program.calibration, GAIN: (round(gain * UNIT_GAIN),) * channels}
        values = graph.evaluate(program.stages, inputs, names, calibration)
        return {each.field: values[each.stage][:, each.index] for each in program.outputs}

    usual = fields_at(1)
    others = [fields_at(1 / WIDEST_GAIN), fields_at(WIDEST_GAIN)]
    deviations_moved = MOST_DEVIATIONS
    for estimate in estimates:
        assert estimate.sd
        field = estimate.value.field
        changes = [other[field] - usual[field] for other in others]
        deviations = np.abs(changes).max(axis=0) / np.maximum(usual[estimate.sd.field], 1)
        deviations_moved = max(deviations_moved, float(np.quantile(deviations, HELD_SHARE)))
    # An estimate moves about in step with the gain's logarithm.
    gain = WIDEST_GAIN ** (MOST_DEVIATIONS / deviations_moved)
    return max(round(gain, 1), NARROWEST_GAIN)

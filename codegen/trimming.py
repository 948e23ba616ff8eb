"""Decides where a program applies the calibration's gain and offset.

Most features remove the mean and are in proportion to the gain, so the gain can wait until the
samples have become a few sums. A channel with any other use has each of its samples trimmed.
"""

from collections.abc import Sequence

from crankwise.codegen.ir.names import SAMPLES
from crankwise.codegen.stages import Stage
from crankwise.codegen.stages.gain import Gain, PassesGain, ScalesWithGain
from crankwise.codegen.stages.samples import Adc

GAIN = "gain"
OFFSET = "offset"


def trimmed(stages: Sequence[Stage], zero: int) -> list[Stage]:
    """A front end that gives the same features, but for an ECU's calibrated gain and offset.

    `zero` is the bench's counts at no signal, from mid-scale.
    """
    replacements: dict[str, list[Stage]] = {}
    for adc in stages:
        if not isinstance(adc, Adc):
            continue
        last_readers = _last_readers(adc, stages)
        if all(isinstance(stage, ScalesWithGain) for stage in last_readers):
            replacements |= {stage.name: with_gain(stage, adc) for stage in last_readers}
        else:
            trim = {"inputs": (SAMPLES, GAIN, OFFSET), "zero": zero}
            replacements[adc.name] = [adc.model_copy(update=trim)]
    return [new for stage in stages for new in replacements.get(stage.name, [stage])]


def _last_readers(adc: Adc, stages: Sequence[Stage]) -> list[Stage]:
    """The stages at which a channel's gain stops being passed on."""
    untrimmed = {adc.name}
    readers = []
    for stage in stages:
        if untrimmed.isdisjoint(stage.inputs):
            continue
        if isinstance(stage, PassesGain):
            untrimmed.add(stage.name)
        else:
            readers.append(stage)
    return readers


def with_gain(stage: Stage, adc: Adc) -> list[Stage]:
    """Stages that give a `ScalesWithGain` stage's output, under its name, at the bench's gain.

    `adc` is the stage whose samples it comes from.
    """
    assert isinstance(stage, ScalesWithGain)
    if adc.trims:
        return [stage]
    raw = stage.model_copy(update={"name": f"raw_{stage.name}"})
    gain = Gain(
        name=stage.name, inputs=(raw.name, GAIN), channel=adc.channel, powers=stage.gain_powers
    )
    return [raw, gain]

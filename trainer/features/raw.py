"""The samples themselves, for models that find their own features."""

from crankwise.codegen.stages.linear import Join
from crankwise.codegen.stages.records import Difference, Segments
from crankwise.trainer.config import Config, SettingError
from crankwise.trainer.features.channel import ChannelFeatures, Feature, feature

FRACTION, FURTHEST = 9, 31


def raw(config: Config, channel: ChannelFeatures) -> list[Feature]:
    settings, unit, scale = config.features, "counts", 1.0
    length, count = settings.average_samples, channel.samples // settings.average_samples
    if count < 8:
        raise SettingError("[features] average_samples leaves fewer than 8 values. Lessen it.")
    if length == 1 and not settings.standardise:
        stage = channel.record
    else:
        stage = channel.add(
            Segments, "averages", channel.adc, start=0, length=length, count=count, envelopes=False
        )
        scale = 1 / (length * count)
    if settings.standardise:
        stage = channel.standardised(stage, FRACTION, FURTHEST)[0]
        unit, scale = "standard deviations", 2**-FRACTION
    if settings.difference:
        stage = channel.add(Join, "samples_only", stage, columns=range(count))
        stage, unit, scale = (
            channel.add(Difference, "difference", stage),
            f"{unit} a step",
            scale / 2,
        )
    return [
        feature(stage, number, f"sample_{number * length}", unit, scale, "samples")
        for number in range(count)
    ]

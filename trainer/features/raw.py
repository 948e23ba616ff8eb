"""The samples themselves, for models that find their own features."""

from crankwise.codegen.fixed import INT16_MAX
from crankwise.codegen.stages.ratios import Ratio
from crankwise.codegen.stages.records import Difference, Segments
from crankwise.codegen.stages.samples import Energy, Moments
from crankwise.trainer.config import Config
from crankwise.trainer.features.channel import ChannelFeatures, Feature, feature


def raw(config: Config, channel: ChannelFeatures) -> list[Feature]:
    settings, unit, scale = config.features, "counts", 1.0
    length, count = settings.average_samples, channel.samples // settings.average_samples
    if count < 8:
        raise config.error("[features] average_samples leaves fewer than 8 values. Lessen it.")
    if length == 1 and not settings.standardise:
        stage = channel.record
    else:
        stage = channel.add(Segments, "averages", channel.adc, start=0, length=length, count=count, envelopes=False)
        scale = 1 / (length * count)
    if settings.standardise:
        size, peak = length * count, channel.graph.bounds(channel.adc).peak
        moments = channel.add(Moments, "moments", channel.adc, start=0, stop=size)
        root = Energy.widest(channel.graph.unused("level"), (moments, moments), (size, size), peak, root=True)
        per_rms = root.gain / size**0.5
        fraction = min(30, 9 + round(per_rms).bit_length())
        stage = channel.add(
            Ratio, "standardised", stage, channel.graph.add(root), fraction=fraction, limit=INT16_MAX // 2
        )
        unit, scale = "standard deviations", per_rms / 2**fraction
    if settings.difference:
        stage, unit, scale = channel.add(Difference, "difference", stage), f"{unit} a step", scale / 2
    return [feature(stage, number, f"sample_{number * length}", unit, scale, "samples") for number in range(count)]

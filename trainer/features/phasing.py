"""The shape of the combustion window against crank angle, whatever its strength, and that strength."""

from typing import Any

from crankwise.codegen.stages.ratios import Logarithm, Ratio
from crankwise.codegen.stages.records import MAX_SEGMENT, Segments
from crankwise.codegen.stages.samples import Energy, Moments
from crankwise.trainer.config import Config
from crankwise.trainer.features.channel import ChannelFeatures, Feature, feature, log_feature

WINDOW_DEG = (-10.0, 57.2)  # the verdict is then ready by 60 degrees
FRACTION, FURTHEST = 12, 2**15 - 1


def choices(config: Config, samples: int) -> list[list[dict[str, Any]]]:
    """A block that rings slowly needs only means. One that rings fast needs finer segments, or their envelopes."""
    plans = [(2.4, False), (4.0, True), (1.6, False)]
    return [[{"segment_deg": size, "envelopes": wanted, "window_deg": WINDOW_DEG} for size, wanted in plans]]


def phasing(config: Config, channel: ChannelFeatures) -> list[Feature]:
    settings, (start, stop) = config.features, channel.window
    length = min(max(2, round((settings.segment_deg or 2.4) * channel.samples_a_degree)), MAX_SEGMENT)
    late = -start % length  # segments start on a boundary of the frames
    start += late
    count, envelopes = (stop - start) // length, bool(settings.envelopes)
    if count < 2:
        raise config.error("[features] window_deg holds fewer than two segments. Widen it, or lessen segment_deg.")
    size, peak = count * length, channel.graph.bounds(channel.adc).peak
    moments = channel.add(Moments, "window_moments", channel.adc, start=start, stop=start + size)
    segments = channel.add(
        Segments, "segments", channel.adc, start=start, length=length, count=count, envelopes=envelopes
    )
    root = Energy.widest(channel.graph.unused("level"), (moments, moments), (size, size), peak, root=True)
    # The root is gain * sqrt(size) * RMS, and a segment is size * its mean.
    per_rms = root.gain / size**0.5
    fraction = min(30, FRACTION + max(0, round(per_rms).bit_length()))
    shares = channel.add(Ratio, "shares", segments, channel.graph.add(root), fraction=fraction, limit=FURTHEST * 16)
    level = channel.add(Logarithm, "log_level", root.name)
    angles = [settings.window_deg[0] + (late + number * length) / channel.samples_a_degree for number in range(count)]
    return [
        *(
            feature(
                shares, part * count + number, f"{kind}_at_{angle:.1f}", "of the RMS", per_rms / 2**fraction, f"{kind}s"
            )
            for part, kind in enumerate(["mean", "envelope"][: 1 + envelopes])
            for number, angle in enumerate(angles)
        ),
        log_feature(level, 0, "level", 1 / (root.gain * size**0.5), "level"),
    ]

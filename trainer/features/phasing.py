"""The shape of the combustion window against crank angle, whatever its strength, and that strength."""

from typing import Any

from crankwise.codegen.stages.ratios import Logarithm
from crankwise.codegen.stages.records import MAX_SEGMENT, Segments
from crankwise.trainer.config import Config
from crankwise.trainer.features.channel import ChannelFeatures, Feature, feature, log_feature

WINDOW_DEG = (-10.0, 57.2)  # the verdict is then ready by 60 degrees
FRACTION = 12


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
    segments = channel.add(
        Segments, "segments", channel.adc, start=start, length=length, count=count, envelopes=envelopes
    )
    # A segment that holds all the energy is the root of their count times the window's RMS.
    shares, root = channel.standardised(segments, FRACTION, count**0.5)
    level = channel.add(Logarithm, "log_level", root)
    angles = [settings.window_deg[0] + (late + number * length) / channel.samples_a_degree for number in range(count)]
    return [
        *(
            feature(shares, part * count + number, f"{kind}_at_{angle:.1f}", "of the RMS", 2**-FRACTION, f"{kind}s")
            for part, kind in enumerate(["mean", "envelope"][: 1 + envelopes])
            for number, angle in enumerate(angles)
        ),
        log_feature(level, 0, "level", 1 / (count * length), "level"),
    ]

"""The shape of the combustion window against crank angle, whatever its strength, and that strength."""

from typing import Any

from crankwise.codegen.program import Quantity
from crankwise.codegen.stages.ratios import Logarithm
from crankwise.codegen.stages.records import MAX_SEGMENT, Segments
from crankwise.trainer.config import Config, SettingError
from crankwise.trainer.features.channel import ChannelFeatures, Feature, log_feature

WINDOW_DEG = (-11.2, 57.2)  # the verdict is then ready by 60 degrees
SEGMENT_DEG, STEPS = 3.6, 3
FRACTION = 11


def choices(config: Config, samples: int) -> list[list[dict[str, Any]]]:
    """A block that rings slowly needs only means. One that rings fast needs finer segments, or their envelopes."""
    plans = [(SEGMENT_DEG, False), (SEGMENT_DEG, True), (SEGMENT_DEG / 2, False)]
    return [
        [
            {"segment_deg": size, "envelopes": wanted, "window_deg": WINDOW_DEG}
            for size, wanted in plans
        ]
    ]


def phasing(config: Config, channel: ChannelFeatures) -> list[Feature]:
    settings, (start, stop) = config.features, channel.window
    step = round((settings.segment_deg or SEGMENT_DEG) * channel.samples_a_degree / STEPS)
    length = STEPS * min(max(step, 1), MAX_SEGMENT // STEPS)
    late = -start % length  # segments start on a boundary of the frames
    start += late
    count, envelopes = (stop - start) // length, bool(settings.envelopes)
    if count < 3:
        raise SettingError(
            "[features] window_deg holds fewer than three segments. Widen it, or lessen segment_deg."
        )
    shape = {
        "start": start,
        "length": length,
        "steps": STEPS,
        "count": count,
        "envelopes": envelopes,
    }
    segments = channel.add(Segments, "segments", channel.adc, **shape)
    # A segment that holds all the energy is the root of their count times the window's RMS.
    shares, root = channel.standardised(segments, FRACTION, STEPS * count**0.5)
    level = channel.add(Logarithm, "log_level", root)

    def share(kind: str, column: int, centre: float, scale: float) -> Feature:
        angle = settings.window_deg[0] + (late + centre) / channel.samples_a_degree
        meaning = Quantity(
            name=f"{kind}_at_{angle:.1f}", unit="of the RMS", scale=scale * 2**-FRACTION
        )
        return Feature(shares, column, meaning, f"{kind}s", on_curve=True)

    return [
        # The first mean is left out, since it joins the window's two ends.
        *(share("mean", n, n * length + length / STEPS / 2, 1 / STEPS) for n in range(1, count)),
        *(
            share("envelope", count + n, n * length + length / 2, 1)
            for n in range(count * envelopes)
        ),
        log_feature(level, 0, "level", 1 / (count * length), "level"),
    ]

"""The combustion window's shape against crank angle, and apart from that its strength."""

from typing import Annotated, ClassVar

from pydantic import Field

from crankwise.codegen.program import Quantity
from crankwise.codegen.stages.ratios import Logarithm
from crankwise.codegen.stages.records import MAX_SEGMENT, Segments
from crankwise.trainer.config import SettingError
from crankwise.trainer.features.channel import Channel, Feature, log_feature
from crankwise.trainer.features.feature_set import FeatureSet, Round

SEGMENT_DEG = 3.6  # follows a ringing of 1.2 kHz at 1500 rpm
STEPS = 3  # of the triangular weights within a segment
FRACTION_BITS = 11
FEWEST_SEGMENTS = 3

# It opens soon enough to hear a burn that is far too early, and the verdict is ready by 60 degrees.
WINDOW_DEG = (-22.0, 57.2)
# Close firings leave no room for that beside a landmark.
SHORT_WINDOW_DEG = (-11.2, 57.2)
CLOSE_FIRINGS_DEG = 140


class Phasing(FeatureSet):
    name: ClassVar[str] = "phasing"
    default_estimates = ("ca50",)
    stand_in_kind = "mlp"
    wants_speed = True
    minds_fast_aliases = False  # of what is faster than a segment, only the energy counts

    segment_deg: Annotated[float, Field(ge=0.2, le=30)] | None = None
    envelopes: bool | None = None

    def default_window_deg(self, firing_gap_deg: float) -> tuple[float, float]:
        return SHORT_WINDOW_DEG if firing_gap_deg < CLOSE_FIRINGS_DEG else WINDOW_DEG

    def needs_only_the_window(self, window_is_stated: bool) -> bool:
        return True

    def choices(self, samples: int, window_deg: tuple[float, float]) -> list[Round]:
        """A block that rings slowly needs only means. A faster one needs envelopes or more."""
        return [
            [
                {"segment_deg": SEGMENT_DEG, "envelopes": False},
                {"segment_deg": SEGMENT_DEG, "envelopes": True},
                {"segment_deg": SEGMENT_DEG / 2, "envelopes": False},
            ]
        ]

    def channel_features(self, channel: Channel) -> list[Feature]:
        step = round((self.segment_deg or SEGMENT_DEG) * channel.samples_a_degree / STEPS)
        length = STEPS * min(max(step, 1), MAX_SEGMENT // STEPS)
        # Segments start on a boundary of the frames in which the samples arrive.
        skipped = -channel.window.start % length
        start = channel.window.start + skipped
        count = (channel.window.stop - start) // length
        if count < FEWEST_SEGMENTS:
            raise SettingError(
                "[features] window_deg holds fewer than three segments. "
                "Widen it, or lessen segment_deg."
            )

        segments = channel.add(
            Segments,
            "segments",
            channel.adc,
            start=start,
            length=length,
            steps=STEPS,
            count=count,
            envelopes=bool(self.envelopes),
        )
        # A segment that holds all the energy is the root of their count times the window's RMS.
        shares, level = channel.over_level(segments, FRACTION_BITS, STEPS * count**0.5)
        log_level = channel.add(Logarithm, "log_level", level)

        def share(kind: str, column: int, centre: float, scale: float) -> Feature:
            angle = channel.window_start_deg + (skipped + centre) / channel.samples_a_degree
            meaning = Quantity(
                name=f"{kind}_at_{angle:.1f}", unit="of the RMS", scale=scale * 2**-FRACTION_BITS
            )
            return Feature(shares, column, meaning, f"{kind}s", on_curve=True)

        # The first mean is left out, since it joins the window's two ends.
        features = [
            share("mean", number, number * length + length / STEPS / 2, 1 / STEPS)
            for number in range(1, count)
        ]
        if self.envelopes:
            features += [
                share("envelope", count + number, number * length + length / 2, 1)
                for number in range(count)
            ]
        features.append(log_feature(log_level, 0, "level", 1 / (count * length), "level"))
        return features

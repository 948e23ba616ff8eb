"""The samples themselves, for models that find their own features."""

from typing import Annotated, ClassVar

from pydantic import Field

from crankwise.codegen.stages.linear import Join
from crankwise.codegen.stages.records import Difference, Segments
from crankwise.trainer.config import SettingError
from crankwise.trainer.features.channel import Channel, Feature, feature
from crankwise.trainer.features.feature_set import FeatureSet

FRACTION_BITS = 9  # of a standardised sample
FURTHEST_DEVIATIONS = 31  # at which one saturates
FEWEST_VALUES = 8
NOTHING_TO_SELECT = (
    "[features]: select works on features, and this set keeps the samples: leave select out."
)


class Raw(FeatureSet):
    name: ClassVar[str] = "raw"
    gives_samples = True

    average_samples: Annotated[int, Field(ge=1, le=256)] = 1
    standardise: bool = False
    difference: bool = False

    def needs_only_the_window(self, window_is_stated: bool) -> bool:
        return window_is_stated

    def check_company(self, other_sets: list[str], select: str) -> None:
        if other_sets:
            raise SettingError("[features] set: raw stands alone. Leave it or the others out.")
        if select != "none":
            raise SettingError(NOTHING_TO_SELECT)

    def channel_features(self, channel: Channel) -> list[Feature]:
        length = self.average_samples
        count = channel.samples // length
        if count < FEWEST_VALUES:
            raise SettingError(
                f"[features] average_samples leaves fewer than {FEWEST_VALUES} values. Lessen it."
            )

        unit = "counts"
        if length == 1 and not self.standardise:
            stage = channel.record
            scale = 1.0
        else:
            stage = channel.add(
                Segments,
                "averages",
                channel.adc,
                start=0,
                length=length,
                count=count,
                envelopes=False,
            )
            scale = 1 / (length * count)
        if self.standardise:
            stage, _ = channel.over_level(stage, FRACTION_BITS, FURTHEST_DEVIATIONS)
            unit = "standard deviations"
            scale = 2**-FRACTION_BITS
        if self.difference:
            stage = channel.add(Join, "samples_only", stage, columns=range(count))
            stage = channel.add(Difference, "difference", stage)
            unit = f"{unit} a step"
            scale /= 2
        return [
            feature(stage, number, f"sample_{number * length}", unit, scale, "samples")
            for number in range(count)
        ]

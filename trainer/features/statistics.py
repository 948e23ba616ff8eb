"""Statistics of the signal: its moments, and those that come from ranking its samples."""

from typing import ClassVar

from crankwise.codegen.stages.statistics import MOMENTS, RANKS, SHAPE_UNIT, Order, Shape
from crankwise.trainer.features.channel import Channel, Feature, feature
from crankwise.trainer.features.feature_set import FeatureSet

STATISTICS = ("mean", "median", "mode", "std", "kurtosis", "skewness", "range", "mad", "iqr")
HIGHER_MOMENTS = ("skewness", "kurtosis")
LARGEST_VALUE = 2**22  # that `Shape` can square and add up
LONGEST_SERIES = 2**16 - 1  # that `Shape` takes
RANK_STEP_COUNTS = 0.25


class Statistics(FeatureSet):
    """The mean, median and mode count from the ADC's mid-scale."""

    name: ClassVar[str] = "statistics"

    def channel_features(self, channel: Channel) -> list[Feature]:
        steps_a_count = LARGEST_VALUE // channel.graph.bounds(channel.adc).peak
        moments = channel.add(
            Shape,
            "moments",
            channel.record,
            starts=[0],
            length=min(channel.samples, LONGEST_SERIES),
            unit=steps_a_count,
            higher=any(channel.is_wanted(name) for name in HIGHER_MOMENTS),
        )
        ranks = channel.add(Order, "ranks", channel.record)
        features = []
        for name in STATISTICS:
            if name in RANKS:
                features.append(feature(ranks, RANKS.index(name), name, "counts", RANK_STEP_COUNTS))
            else:
                features.append(moment_feature(moments, 0, name, name, 1 / steps_a_count))
        return features


def moment_feature(stage: str, series: int, moment: str, name: str, step_counts: float) -> Feature:
    """One moment of one of the series in a `Shape` stage."""
    column = series * len(MOMENTS) + MOMENTS.index(moment)
    if moment in HIGHER_MOMENTS:
        return feature(stage, column, name, "", 1 / SHAPE_UNIT, group=moment)
    return feature(stage, column, name, "counts", step_counts, group=moment)

"""Feature sets: what the firmware computes from a record. A new one is a `FeatureSet` subclass."""

# Importing a set's module is what declares it.
from crankwise.trainer.features import (  # noqa: F401
    bands,
    crank,
    knock,
    phasing,
    raw,
    rocket,
    spectral,
    statistics,
    wavelet,
)
from crankwise.trainer.features.channel import Channel, Feature, feature, log_feature
from crankwise.trainer.features.feature_set import FeatureSet
from crankwise.trainer.features.front_end import FrontEnd, build_front_end
from crankwise.trainer.features.plan import FeaturePlan, feature_plan

__all__ = [
    "Channel",
    "Feature",
    "FeaturePlan",
    "FeatureSet",
    "FrontEnd",
    "build_front_end",
    "feature",
    "feature_plan",
    "log_feature",
]

"""Feature sets. Each adds stages to a front end; a new one is a function and an entry in `SETS`."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from crankwise.codegen.acquisition.timed import timed_of
from crankwise.codegen.errors import suggestion
from crankwise.codegen.fixed import Ints
from crankwise.codegen.ir import graph
from crankwise.codegen.program import Quantity, Signal
from crankwise.codegen.stages.linear import Join
from crankwise.codegen.stages.samples import Adc
from crankwise.trainer.config import Config, SettingError
from crankwise.trainer.features import bands, phasing
from crankwise.trainer.features.channel import ChannelFeatures, Feature, feature, window_of
from crankwise.trainer.features.raw import raw
from crankwise.trainer.features.spectral import spectral
from crankwise.trainer.features.statistics import statistics, wavelet

Choices = list[list[dict[str, Any]]]
"""Settings to try by cross-validation, in rounds. Each round keeps the best of its alternatives."""


@dataclass(frozen=True)
class FeatureSet:
    build: Callable[[Config, ChannelFeatures], list[Feature]]
    choices: Callable[[Config, int], Choices] = lambda config, samples: []


SETS = {
    "spectral": FeatureSet(spectral),
    "phasing": FeatureSet(phasing.phasing, phasing.choices),
    "bands": FeatureSet(bands.bands, bands.choices),
    "statistics": FeatureSet(statistics),
    "wavelet": FeatureSet(wavelet),
    "raw": FeatureSet(raw),
    # The kernels are learnt, so they are part of the model. Alone, they slide over the samples.
    "rocket": FeatureSet(
        lambda config, channel: raw(config, channel) if config.features.keeps_samples else []
    ),
}


def sets_of(config: Config) -> list[FeatureSet]:
    for name in (name for name in config.features.set if name not in SETS):
        raise SettingError(f"[features] set cannot be {name!r}. {suggestion(name, SETS)}")
    return [SETS[name] for name in config.features.set]


@dataclass(frozen=True)
class FrontEnd:
    signal: Signal
    stages: tuple[Any, ...]
    features: tuple[Quantity, ...]
    groups: tuple[str, ...]
    curves: tuple[str, ...]

    def compute(self, inputs: dict[str, Any]) -> Ints:
        """The very integers that the ECU will compute."""
        return graph.evaluate(self.stages, inputs, [graph.FEATURES])[graph.FEATURES]


def span_of(config: Config, samples: int) -> tuple[int, int]:
    """The samples that the firmware takes. A whole cycle cannot tell one cylinder from another."""
    features = config.features
    windowed = features.set == ["phasing"] or (
        features.keeps_samples and "window_deg" in features.model_fields_set
    )
    return window_of(config, samples) if windowed or len(config.firing_deg) > 1 else (0, samples)


def front_end(config: Config, signal: Signal, selected: Collection[str] | None = None) -> FrontEnd:
    """With `selected`, only the features of those names are computed."""
    front, found, span = signal.graph(), [], span_of(config, signal.samples)
    start, stop = window_of(config, signal.samples)
    for number, name in enumerate(signal.channels):
        entry: dict[str, Any] = {
            "channel": number,
            "channels": len(signal.channels),
            "middle": signal.middle,
            "bits": signal.adc_bits,
        }
        adc = front.add(
            Adc(
                name=front.unused("adc"),
                inputs=(graph.SAMPLES,),
                start=span[0],
                stop=span[1],
                **entry,
            )
        )
        prefix = f"{name}." * (len(signal.channels) > 1)

        def wanted(name: str, prefix: str = prefix) -> bool:
            return selected is None or prefix + name in selected

        channel = ChannelFeatures(
            front, adc, (start - span[0], stop - span[0]), signal.samples / config.cycle_deg, wanted
        )
        for own in (own for each in sets_of(config) for own in each.build(config, channel)):
            found.append(
                replace(
                    own, meaning=own.meaning.model_copy(update={"name": prefix + own.meaning.name})
                )
            )
    if config.features.with_speed or ("phasing" in config.features.set and config.knows_speed):
        found.append(feature(graph.RPM, 0, "speed", "rpm"))
    found = [own for own in found if selected is None or own.meaning.name in selected]
    sources = list(dict.fromkeys(own.stage for own in found))
    starts = dict(
        zip(
            sources,
            np.cumsum([0, *(len(front.bounds(source)) for source in sources)]),
            strict=False,
        )
    )
    columns = np.array([starts[own.stage] + own.column for own in found])
    front.add(Join(name=graph.FEATURES, inputs=tuple(sources), columns=columns))
    entries = [stage.name for stage in front.stages if isinstance(stage, Adc)][
        :1
    ]  # even speed alone needs a record
    timed = timed_of(signal)
    return FrontEnd(
        signal.model_copy(
            update={
                "summarised": not config.features.keeps_samples,
                "acquisition": timed.over(*span) if timed else signal.acquisition,
            }
        ),
        tuple(graph.needed(front.stages, [graph.FEATURES, *entries])),
        tuple(own.meaning for own in found),
        tuple(own.group for own in found),
        tuple(f"{own.stage} {own.group}" * own.on_curve for own in found),
    )

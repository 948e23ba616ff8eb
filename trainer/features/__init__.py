"""Feature sets. Each adds stages to a front end; a new one is a module and an entry in `SETS`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from crankwise.codegen import graph
from crankwise.codegen.fixed import Ints
from crankwise.codegen.program import Quantity, Signal
from crankwise.codegen.stages.linear import Join
from crankwise.codegen.stages.samples import Adc
from crankwise.trainer.config import Config
from crankwise.trainer.features.channel import ChannelFeatures, FeatureStage
from crankwise.trainer.features.spectral import spectral

SETS: dict[str, Callable[[Config, ChannelFeatures], list[FeatureStage]]] = {"spectral": spectral}


@dataclass(frozen=True)
class FrontEnd:
    signal: Signal
    stages: tuple[Any, ...]
    features: tuple[Quantity, ...]

    def compute(self, inputs: dict[str, Any]) -> Ints:
        """The very integers that the ECU will compute."""
        return graph.evaluate(self.stages, inputs, [graph.FEATURES])[graph.FEATURES]


def front_end(config: Config, signal: Signal) -> FrontEnd:
    front, parts, features = signal.graph(), [], []
    for number, channel in enumerate(signal.channels):
        adc = Adc(
            name=front.unused("adc"),
            inputs=(graph.SAMPLES,),
            channel=number,
            channels=len(signal.channels),
            start=0,
            stop=signal.samples,
            middle=signal.middle,
            bits=signal.adc_bits,
        )
        prefix = f"{channel}.{{}}" if len(signal.channels) > 1 else "{}"
        for stage, quantities in SETS[config.features.set](
            config, ChannelFeatures(front, front.add(adc), signal.samples)
        ):
            parts.append(stage)
            features += [q.model_copy(update={"name": prefix.replace("{}", q.name)}) for q in quantities]
    front.add(Join(name=graph.FEATURES, inputs=tuple(parts)))
    return FrontEnd(signal, tuple(front.stages), tuple(features))

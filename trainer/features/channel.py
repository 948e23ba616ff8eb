"""What a feature set works with: one channel's samples in a front end that is being built."""

import math
from dataclasses import dataclass
from typing import Any

from crankwise.codegen.graph import Graph
from crankwise.codegen.program import Quantity
from crankwise.trainer.config import Config

FeatureStage = tuple[str, list[Quantity]]
"""A stage's name, and what each of its outputs means."""


@dataclass(frozen=True)
class ChannelFeatures:
    graph: Graph
    adc: str
    samples: int

    def add(self, kind: Any, stem: str, *inputs: str, **fields: Any) -> str:
        return self.graph.add(kind(name=self.graph.unused(stem), inputs=inputs, **fields))

    def window(self, config: Config) -> tuple[int, int]:
        """The samples whose angles lie in `window_deg`, end excluded."""
        start, stop = (
            min(max(self.samples // 2 + math.ceil(round(angle * self.samples / config.cycle_deg, 6)), 0), self.samples)
            for angle in config.features.window_deg
        )
        if start == stop:
            raise config.error("[features] window_deg holds no sample. Widen it.")
        return start, stop

"""What a feature set works with: one channel's samples in a front end that is being built."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from crankwise.codegen.ir.graph import Graph
from crankwise.codegen.program import Quantity
from crankwise.codegen.stages.linear import Join
from crankwise.codegen.stages.ratios import LOG_UNIT, Ratio
from crankwise.codegen.stages.records import Store
from crankwise.trainer.config import Config, SettingError


@dataclass(frozen=True)
class Feature:
    stage: str
    column: int
    meaning: Quantity
    group: str
    """Ablation leaves out a group at a time."""
    on_curve: bool = False
    """The group is one quantity against angle."""


def feature(
    stage: str, column: int, name: str, unit: str = "", scale: float = 1.0, group: str = ""
) -> Feature:
    return Feature(stage, column, Quantity(name=name, unit=unit, scale=scale), group or name)


def log_feature(stage: str, column: int, name: str, root_scale: float, group: str) -> Feature:
    """An energy in decibels above one count squared, from the `Logarithm` of its root."""
    meaning = Quantity(
        name=name,
        unit="dB",
        scale=20 * math.log10(2) / LOG_UNIT,
        offset=20 * math.log10(root_scale),
    )
    return Feature(stage, column, meaning, group)


def window_of(config: Config, samples: int) -> tuple[int, int]:
    """The samples of a record whose angles lie in `window_deg`, end excluded."""
    start, stop = (
        min(max(samples // 2 + math.ceil(round(angle * samples / config.cycle_deg, 6)), 0), samples)
        for angle in config.features.window_deg
    )
    if start == stop:
        raise SettingError("[features] window_deg holds no sample. Widen it.")
    return start, stop


@dataclass
class ChannelFeatures:
    graph: Graph
    adc: str
    window: tuple[int, int]
    """Within the samples that the ADC stage gives."""
    samples_a_degree: float
    wanted: Callable[[str], bool]
    """Whether a feature of this name was selected. Stages that no selected feature needs are dropped anyway."""

    @property
    def samples(self) -> int:
        return len(self.graph.bounds(self.adc))

    def add(self, kind: Any, stem: str, *inputs: str, **fields: Any) -> str:
        return self.graph.add(kind(name=self.graph.unused(stem), inputs=inputs, **fields))

    @cached_property
    def record(self) -> str:
        """All the samples, stored."""
        return self.add(Store, "record", self.adc)

    def standardised(self, segments: str, fraction: int, furthest: float) -> tuple[str, str]:
        """A `Segments` stage over its own level, in steps of 2**-fraction up to `furthest`; and that level."""
        level = self.add(Join, "level", segments, columns=[len(self.graph.bounds(segments)) - 1])
        limit = math.ceil(furthest * 2**fraction)
        return self.add(Ratio, "shares", segments, level, fraction=fraction, limit=limit), level

"""What a feature set works with: the inputs of a front end that is being built."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

from crankwise.codegen.ir.graph import Graph
from crankwise.codegen.program import Quantity, Signal
from crankwise.codegen.stages.linear import Join
from crankwise.codegen.stages.ratios import LOG_UNIT, Ratio
from crankwise.codegen.stages.records import Store

SCALE_OF = "the scale of "


class Span(NamedTuple):
    """Samples of a record, from `start` up to but without `stop`."""

    start: int
    stop: int


@dataclass(frozen=True)
class Feature:
    """One element of a stage's output, which the model takes as an input."""

    stage: str
    column: int
    meaning: Quantity
    group: str
    """Ablation leaves out a group at a time."""
    on_curve: bool = False
    """The group is one quantity against angle or frequency, so its features share one scale."""
    scales: str = ""
    """The group of a curve of the same stage, much of which is proportional to this feature."""

    @property
    def curve(self) -> str:
        """The curve of which it is a point, or after SCALE_OF the one that it scales, or ""."""
        if self.scales:
            return f"{SCALE_OF}{self.stage} {self.scales}"
        return f"{self.stage} {self.group}" if self.on_curve else ""


def feature(
    stage: str, column: int, name: str, unit: str = "", scale: float = 1.0, group: str = ""
) -> Feature:
    """Element `column` of a stage's output, whose value in `unit` is the integer times `scale`."""
    return Feature(stage, column, Quantity(name=name, unit=unit, scale=scale), group or name)


def log_feature(stage: str, column: int, name: str, root_scale: float, group: str) -> Feature:
    """Element `column` of a `Logarithm` stage, as decibels above one count.

    That stage's input is an amplitude, such as an RMS, in steps of `root_scale` counts.
    """
    meaning = Quantity(
        name=name,
        unit="dB",
        scale=20 * math.log10(2) / LOG_UNIT,
        offset=20 * math.log10(root_scale),
    )
    return Feature(stage, column, meaning, group)


@dataclass
class Channel:
    """One channel of the signal."""

    graph: Graph
    adc: str
    """The stage that gives the channel's samples, centred on zero."""
    window: Span
    """`[features] window_deg`, within the samples that `adc` gives."""
    window_start_deg: float
    """The angle of the window's first sample, after firing TDC."""
    samples_a_degree: float
    prefix: str
    """Tells this channel's features from the others', where there are several."""
    selected: Collection[str] | None
    """The names of the features that selection kept, or None for all."""

    @property
    def samples(self) -> int:
        """How many `adc` gives: only the window's if every set agrees, else the record's."""
        return len(self.graph.bounds(self.adc))

    def add(self, stage_class: Any, name: str, *inputs: str, **fields: Any) -> str:
        """Add a stage, and give its name, which gets a number if it is taken."""
        return self.graph.add(stage_class(name=self.graph.unused(name), inputs=inputs, **fields))

    def is_wanted(self, name: str) -> bool:
        """Whether selection kept a feature. Stages that no feature needs are dropped anyway."""
        return self.selected is None or self.prefix + name in self.selected

    def named(self, feature: Feature) -> Feature:
        meaning = feature.meaning.model_copy(update={"name": self.prefix + feature.meaning.name})
        return replace(feature, meaning=meaning)

    @cached_property
    def record(self) -> str:
        """A stage that stores all the samples, for stages that cannot take them as they come."""
        return self.add(Store, "record", self.adc)

    def over_level(self, segments: str, fraction: int, furthest: float) -> tuple[str, str]:
        """Divide a `Segments` stage by its own level, which is its last element.

        Gives the stage of the ratios, which are in steps of 2**-fraction and saturate at
        `furthest`, and the stage of the level.
        """
        last = len(self.graph.bounds(segments)) - 1
        level = self.add(Join, "level", segments, columns=[last])
        limit = math.ceil(furthest * 2**fraction)
        ratios = self.add(Ratio, "shares", segments, level, fraction=fraction, limit=limit)
        return ratios, level


@dataclass(frozen=True)
class Inputs:
    """All that a feature set may read."""

    graph: Graph
    signal: Signal
    channels: list[Channel]
    has_other_sets: bool

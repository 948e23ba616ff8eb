"""Stages that tell whether a record deserves a verdict at all."""

from collections.abc import Iterable
from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field

from crankwise.codegen.c_text import comment, if_block
from crankwise.codegen.fixed import INT16_MAX, Ints
from crankwise.codegen.ir.ranges import Bounds, Proof
from crankwise.codegen.ir.status import Status
from crankwise.codegen.stages.base import (
    Count,
    Identifier,
    Position,
    Record,
    Stage,
    StageCode,
    Vector,
)
from crankwise.codegen.stages.samples import Adc

MEASURES = ("railed", "still", "longest", "swing", "roughness", "level", "streak", "probed")
PROBE_GRID = 4  # samples; a probe that starts on this grid never lies in two frames
PAST_THE_RECORD = 2**16 - 1
ROUGHNESS_UNIT = 64


class SensorHealth(Stage):
    """The MEASURES of one channel, from probes of three samples, as `cw_watch.h` describes.

    The inputs are its samples, its gain and its offset.
    """

    kind: Literal["sensor_health"] = "sensor_health"
    input_word: ClassVar[int] = 16

    places: Vector
    """The first sample of each probe."""
    adc: Adc
    """Which says where calibration moves the ends of the range."""

    @property
    def granule(self) -> int:
        return PROBE_GRID

    @property
    def element_names(self) -> tuple[str, ...]:
        return MEASURES

    def describe(self) -> str:
        return (
            f"The sensor's health, from {len(self.places)} probes of three samples: "
            f"{', '.join(MEASURES)}."
        )

    def reference(self, *inputs: Ints) -> Ints:
        samples, *trim = inputs
        first, middle, last = (samples[:, self.places + offset] for offset in range(3))
        extremes = np.repeat([[-INT16_MAX - 1, INT16_MAX]], self.adc.channels, axis=1)
        rails = self.adc.model_copy(update={"start": 0, "stop": 2}).reference(extremes, *trim)
        lowest = rails.min(axis=1, keepdims=True)
        highest = rails.max(axis=1, keepdims=True)
        is_railed = (first <= lowest) | (first >= highest)
        is_still = (first == middle) & (middle == last)
        steps = np.abs(np.diff(first, prepend=first[:, :1]))
        swing = steps.sum(axis=1)
        bends = np.abs(first + last - 2 * middle).sum(axis=1)

        # A streak counts from the last probe that moved, or from the one before a change of level.
        numbers = np.arange(1, len(self.places) + 1)
        streak_starts = np.where(is_still, np.where(steps > 0, numbers - 1, 0), numbers)
        streaks = numbers - np.maximum.accumulate(streak_starts, axis=1)
        measures = {
            "railed": is_railed.sum(axis=1),
            "still": is_still.sum(axis=1),
            "longest": streaks.max(axis=1),
            "swing": swing,
            "roughness": bends * ROUGHNESS_UNIT // (swing + 1),
            "level": first[:, -1],
            "streak": streaks[:, -1],
            "probed": np.full(len(samples), len(self.places)),
        }
        return np.column_stack([measures[name] for name in MEASURES])

    def bounds(self, proof: Proof, *inputs: Bounds) -> Bounds:
        proof.require(
            self.inputs == (self.adc.name, *self.adc.inputs[1:]) and len(inputs) == 3,
            "its ADC's inputs",
        )
        proof.require(proof.stages.get(self.adc.name) == self.adc, "its own ADC")
        samples = inputs[0]
        is_rising = np.diff(self.places, prepend=-1) > 0
        proof.require(is_rising & (self.places % PROBE_GRID == 0), "rising places on the grid")
        proof.require(
            self.places[-1] + 2 < len(samples) <= PAST_THE_RECORD + 1, "probes within the record"
        )
        count = len(self.places)
        bends = ROUGHNESS_UNIT * 4 * samples.peak * count
        proof.fits("the bends", bends, 32)
        ranges = {
            "swing": (0, 2 * samples.peak * count),
            "roughness": (0, bends),
            "level": (-samples.peak, samples.peak),
        }
        return Bounds.of(*(ranges.get(name, (0, count)) for name in MEASURES))

    def emit(self, code: StageCode) -> None:
        code.use("watch")
        inside = "&" + code.lasting(2, name="inside").at()
        half_range = 2 ** (self.adc.bits - 1)
        trim = self.adc.trim_arguments(code)
        code.on_begin(
            f"const int32_t bottom = cw_adc_trimmed({-half_range}, {trim});",
            f"const int32_t top = cw_adc_trimmed({half_range - 1}, {trim});",
            f"cw_watch_begin({code.output}, {inside}, bottom, top);",
        )
        count = code.count
        if len(code.input_bounds()) > PAST_THE_RECORD:
            count += " - 1u"  # or the mark at the end of the places would be a sample's own
        places = code.table("places", np.append(self.places, PAST_THE_RECORD), 16, signed=False)
        frame = f"{code.input()}, {code.position}, {count}"
        code.on_frame(f"cw_watch_frame({code.output}, {inside}, {frame}, {places});")
        code.on_finish(f"cw_watch_finish({code.output});")


class Element(Record):
    """One value of a stage's output."""

    source: Identifier
    index: Position


class Rule(Record):
    """`count` values of a stage's output must not pass as many limits. A limit itself is fine."""

    name: str
    """What is checked, for the comment in the C."""
    source: Identifier
    index: Position = 0
    limits: Identifier
    """A parameter of the calibration, or another stage."""
    limit_index: Position = 0
    count: Count = 1
    upper: bool
    status: Status
    unless_negative: Element | None = None
    """The rule is waived while this is below zero."""

    @property
    def inputs(self) -> list[str]:
        names = [self.source, self.limits]
        if self.unless_negative:
            names.append(self.unless_negative.source)
        return names


class LimitCheck(Stage):
    """The status of the first rule that is broken, or OK."""

    kind: Literal["limit_check"] = "limit_check"
    takes_any_calibration: ClassVar[bool] = True

    rules: Annotated[tuple[Rule, ...], Field(min_length=1)]

    @classmethod
    def of(cls, name: str, rules: Iterable[Rule]) -> "LimitCheck":
        """The stage that reads just what these rules need."""
        rules = tuple(rules)
        inputs = dict.fromkeys(name for rule in rules for name in rule.inputs)
        return cls(name=name, inputs=tuple(inputs), rules=rules)

    @property
    def statuses(self) -> tuple[Status, ...]:
        return tuple(sorted({rule.status for rule in self.rules}))

    def describe(self) -> str:
        return "The record's status. All rules are tried, and the last that is broken wins."

    def reference(self, *inputs: Ints) -> Ints:
        by_name = dict(zip(self.inputs, inputs, strict=True))
        broken = []
        for rule in self.rules:
            values = by_name[rule.source][:, rule.index :][:, : rule.count]
            limits = by_name[rule.limits][:, rule.limit_index :][:, : rule.count]
            is_past = values > limits if rule.upper else values < limits
            waiver = rule.unless_negative
            if waiver:
                is_past &= by_name[waiver.source][:, [waiver.index]] >= 0
            broken.append(is_past.any(axis=1, keepdims=True))
        return np.select(broken, [int(rule.status) for rule in self.rules])

    def bounds(self, proof: Proof, *inputs: Bounds) -> Bounds:
        sizes = {name: len(bounds) for name, bounds in zip(self.inputs, inputs, strict=True)}
        for rule in self.rules:
            proof.require(rule.index + rule.count <= sizes.get(rule.source, 0), "values to check")
            proof.require(rule.limit_index + rule.count <= sizes.get(rule.limits, 0), "limits")
            waiver = rule.unless_negative
            if waiver:
                proof.require(waiver.index < sizes.get(waiver.source, 0), "a value that waives it")
        return Bounds.each(0, max(Status))

    def emit(self, code: StageCode) -> None:
        code.on_finish("cw_status status = CW_OK;", "")
        for rule in reversed(self.rules):
            code.on_finish(
                f"/* {comment(rule.name)} */",
                *if_block(self._is_broken(rule, code), [f"status = CW_{rule.status.name};"]),
            )
        code.on_finish(f"{code.output_at(0)} = (int32_t)status;")

    def _is_broken(self, rule: Rule, code: StageCode) -> str:
        is_past = self._is_past(rule, code)
        waiver = rule.unless_negative
        if not waiver:
            return is_past
        value = code.input_at(self.inputs.index(waiver.source), waiver.index)
        return f"({is_past}) && ({value} >= 0)"

    def _is_past(self, rule: Rule, code: StageCode) -> str:
        value = code.input_at(self.inputs.index(rule.source), rule.index)
        limit = code.input_at(self.inputs.index(rule.limits), rule.limit_index)
        if rule.count == 1:
            return f"{value} {'>' if rule.upper else '<'} {limit}"
        code.use("compare")
        function = "cw_any_above" if rule.upper else "cw_any_below"
        return f"{function}(&{value}, &{limit}, {rule.count}u)"

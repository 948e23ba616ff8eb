"""Stages that tell whether a record deserves a verdict at all."""

from typing import TYPE_CHECKING, Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field

from crankwise.codegen.fixed import INT16_MAX, Ints
from crankwise.codegen.ir.ranges import Bounds, Proof, exact
from crankwise.codegen.ir.status import Status
from crankwise.codegen.stages.base import Count, Position, Record, Stage, Vector
from crankwise.codegen.stages.samples import Adc

if TYPE_CHECKING:
    from crankwise.codegen.emit.stage_code import StageCode

MEASURES = ("railed", "still", "longest", "swing", "roughness", "level", "streak", "probed")
PROBE_GRID, PAST_THE_RECORD = 4, 2**16 - 1


class Watch(Stage):
    """The MEASURES of one channel that `cw_watch.h` describes. The inputs are its samples, its gain and its offset."""

    kind: Literal["watch"] = "watch"
    input_word: ClassVar[int] = 16

    places: Vector
    adc: Adc
    """Which says where calibration moves the ends of the range."""

    @property
    def granule(self) -> int:
        return PROBE_GRID

    def reference(self, *inputs: Ints) -> Ints:
        samples, *trim = inputs
        ends = np.repeat([[-INT16_MAX - 1, INT16_MAX]], self.adc.channels, axis=1)
        rails = self.adc.model_copy(update={"start": 0, "stop": 2}).reference(ends, *trim)
        first, middle, last = (samples[:, self.places + n] for n in range(3))
        railed = (first <= rails.min(axis=1, keepdims=True)) | (
            first >= rails.max(axis=1, keepdims=True)
        )
        still, steps = (
            (first == middle) & (middle == last),
            np.abs(np.diff(first, prepend=first[:, :1])),
        )
        places = np.arange(1, len(self.places) + 1)
        streaks = places - np.maximum.accumulate(
            np.where(still, (places - 1) * (steps > 0), places), axis=1
        )
        swing, bends = steps.sum(axis=1), np.abs(first + last - 2 * middle).sum(axis=1)
        roughness = bends * 64 // (swing + 1)
        counts = [railed.sum(axis=1), still.sum(axis=1), streaks.max(axis=1)]
        return np.stack(
            [*counts, swing, roughness, first[:, -1], streaks[:, -1], 0 * swing + places[-1]],
            axis=1,
        )

    def bounds(self, proof: Proof, *inputs: Bounds) -> Bounds:
        proof.require(
            self.inputs == (self.adc.name, *self.adc.inputs[1:]) and len(inputs) == 3,
            "its ADC's inputs",
        )
        own = self.adc.bounds(
            proof, Bounds.each(0, 0, self.adc.stop * self.adc.channels), *inputs[1:]
        )
        proof.require(len(own) == len(inputs[0]) and own.peak == inputs[0].peak, "its own ADC")
        places, count = self.places, len(self.places)
        proof.require(
            (np.diff(places, prepend=-1) > 0) & (places % PROBE_GRID == 0),
            "rising places on the grid",
        )
        proof.require(places[-1] + 2 < len(own) < PAST_THE_RECORD + 2, "probes within the record")
        proof.fits("the bends", bends := 64 * 4 * own.peak * count, 32)
        highest = [count, count, count, 2 * own.peak * count, bends, own.peak, count, count]
        return Bounds(exact([0] * 5 + [-own.peak, 0, 0]), exact(highest))

    def emit(self, code: "StageCode") -> None:
        code.use("watch")
        half, inside = 1 << self.adc.bits - 1, "&" + code.lasting(2).at()
        ends = ", ".join(
            f"cw_adc_trimmed({end}, {self.adc.trim_arguments(code)})" for end in (-half, half - 1)
        )
        # A record of 65536 samples has one at the largest place that 16 bits hold.
        count = code.count if len(code.input_bounds()) <= PAST_THE_RECORD else f"{code.count} - 1u"
        places = code.table("places", np.append(self.places, PAST_THE_RECORD), 16, signed=False)
        code.on_begin(f"cw_watch_begin({code.output}, {inside}, {ends});")
        code.on_frame(
            f"cw_watch_frame({code.output}, {inside}, {code.input()}, {code.position}, {count}, {places});"
        )
        code.on_finish(f"cw_watch_finish({code.output});")


class Rule(Record):
    """`count` values must not pass their limits. Each pair is an input's number, and the first element within it."""

    values: tuple[Position, Position]
    limits: tuple[Position, Position]
    count: Count = 1
    upper: bool
    status: Status


class Within(Stage):
    """The status of the first rule that is broken, or OK."""

    kind: Literal["within"] = "within"

    rules: Annotated[tuple[Rule, ...], Field(min_length=1)]

    def reference(self, *inputs: Ints) -> Ints:
        broken = []
        for rule in self.rules:
            values, limits = (
                inputs[n][:, first : first + rule.count] for n, first in (rule.values, rule.limits)
            )
            broken.append(
                (values > limits if rule.upper else values < limits).any(axis=1, keepdims=True)
            )
        return np.select(broken, [int(rule.status) for rule in self.rules])

    def bounds(self, proof: Proof, *inputs: Bounds) -> Bounds:
        for rule in self.rules:
            for number, first in (rule.values, rule.limits):
                proof.require(
                    number < len(inputs) and first + rule.count <= len(inputs[number]),
                    "values and limits",
                )
        return Bounds.each(0, max(Status))

    def emit(self, code: "StageCode") -> None:
        code.on_finish("int32_t status = 0;")
        for rule in reversed(self.rules):
            values, limits = (
                f"&({code.input(number)})[{first}]" for number, first in (rule.values, rule.limits)
            )
            pair = f"{values}, {limits}" if rule.upper else f"{limits}, {values}"
            code.on_finish(
                f"status = cw_if_above({pair}, {rule.count}u, (int32_t)CW_{rule.status.name}, status);"
            )
        code.on_finish(f"{code.output_at(0)} = status;")

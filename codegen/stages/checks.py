"""Stages that tell whether a record deserves a verdict at all."""

from typing import TYPE_CHECKING, Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field

from crankwise.codegen.fixed import INT16_MAX, Ints, shift_to_fit
from crankwise.codegen.ranges import Bounds, Proof, exact
from crankwise.codegen.stages.base import Count, Position, Record, Stage
from crankwise.codegen.stages.samples import MAX_FRAME, Adc
from crankwise.codegen.status import Status

if TYPE_CHECKING:
    from crankwise.codegen.emit.stage_code import StageCode

MEASURES = ("railed", "still", "longest", "swing", "roughness", "level", "streak")


class Watch(Stage):
    """The MEASURES of one channel that `cw_watch.h` describes. The inputs are its samples, its gain and its offset."""

    kind: Literal["watch"] = "watch"
    input_word: ClassVar[int] = 16

    stride: Annotated[int, Field(ge=3, le=MAX_FRAME)]
    adc: Adc
    """Which says where calibration moves the ends of the range."""

    @property
    def granule(self) -> int:
        return self.stride

    @property
    def probes(self) -> int:
        return len(range(0, self.adc.stop - self.adc.start - 2, self.stride))

    @property
    def _shift(self) -> int:
        return shift_to_fit(self.probes * 2 ** (self.adc.bits + 1), 2**25 - 1)

    def reference(self, *inputs: Ints) -> Ints:
        samples, *trim = inputs
        ends = np.repeat([[-INT16_MAX - 1, INT16_MAX]], self.adc.channels, axis=1)
        rails = self.adc.model_copy(update={"start": 0, "stop": 2}).reference(ends, *trim)
        first, middle, last = (samples[:, n :: self.stride][:, : self.probes] for n in range(3))
        railed = (first <= rails.min(axis=1, keepdims=True)) | (first >= rails.max(axis=1, keepdims=True))
        still, steps = (first == middle) & (middle == last), np.abs(np.diff(first, prepend=first[:, :1]))
        places = np.arange(1, self.probes + 1)
        streaks = places - np.maximum.accumulate(np.where(still, (places - 1) * (steps > 0), places), axis=1)
        swing, bends = steps.sum(axis=1), np.abs(first + last - 2 * middle).sum(axis=1)
        roughness = (bends >> self._shift) * 64 // ((swing >> self._shift) + 1)
        counts = [railed.sum(axis=1), still.sum(axis=1), streaks.max(axis=1)]
        return np.stack([*counts, swing, roughness, first[:, -1], streaks[:, -1]], axis=1)

    def bounds(self, proof: Proof, *inputs: Bounds) -> Bounds:
        proof.require(self.inputs == (self.adc.name, *self.adc.inputs[1:]) and len(inputs) == 3, "its ADC's inputs")
        own = self.adc.bounds(proof, Bounds.each(0, 0, self.adc.stop * self.adc.channels), *inputs[1:])
        proof.require(len(own) == len(inputs[0]) and own.peak == inputs[0].peak, "its own ADC")
        proof.require(self.probes, "a probe")
        proof.fits("the bends", 4 * own.peak * self.probes, 32)
        highest = [*[self.probes] * 3, 2 * own.peak * self.probes, 64 * (4 * own.peak * self.probes >> self._shift)]
        return Bounds(exact([0] * 5 + [-own.peak, 0]), exact([*highest, own.peak, self.probes]))

    def emit(self, code: "StageCode") -> None:
        code.use("watch")
        half, ends = 1 << self.adc.bits - 1, code.lasting(2)
        code.on_begin(
            f"cw_zero({code.output}, {code.size}u);",
            *(
                f"{ends.at(n)} = cw_adc_trimmed({end}, {self.adc.trim_arguments(code)});"
                for n, end in enumerate((-half, half - 1))
            ),
        )
        code.on_frame(
            f"cw_watch_frame({code.output}, {code.input()}, {code.position}, {code.count}, {self.stride}u, "
            f"{ends.at(0)}, {ends.at(1)});"
        )
        code.on_finish(f"cw_watch_finish({code.output}, {self._shift}u);")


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
            values, limits = (inputs[n][:, first : first + rule.count] for n, first in (rule.values, rule.limits))
            broken.append((values > limits if rule.upper else values < limits).any(axis=1, keepdims=True))
        return np.select(broken, [int(rule.status) for rule in self.rules])

    def bounds(self, proof: Proof, *inputs: Bounds) -> Bounds:
        for rule in self.rules:
            for number, first in (rule.values, rule.limits):
                proof.require(number < len(inputs) and first + rule.count <= len(inputs[number]), "values and limits")
        return Bounds.each(0, max(Status))

    def emit(self, code: "StageCode") -> None:
        code.on_finish("int32_t status = 0;")
        for rule in reversed(self.rules):
            values, limits = (f"&({code.input(number)})[{first}]" for number, first in (rule.values, rule.limits))
            pair = f"{values}, {limits}" if rule.upper else f"{limits}, {values}"
            code.on_finish(f"status = cw_if_above({pair}, {rule.count}u, (int32_t)CW_{rule.status.name}, status);")
        code.on_finish(f"{code.output_at(0)} = status;")

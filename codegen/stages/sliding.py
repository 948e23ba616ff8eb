"""Stages that slide a window along a sequence: convolution and pooling."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from crankwise.codegen.fixed import INT16_MAX, Ints, round_shift
from crankwise.codegen.ir.ranges import Bounds, Proof
from crankwise.codegen.stages.base import Count, Stage, StageCode
from crankwise.codegen.stages.dense import Affine, Dense, padded_to_four
from crankwise.codegen.stages.lookup import Lookup
from crankwise.codegen.stages.streaming import Intake, Link, Stream
from crankwise.codegen.stages.window import Window

VALUES_AT_ONCE = 10**6  # bounds the memory of a convolution's reference
# By the bits of a sum: the most windows that are summed at once, given a Cortex-M's registers.
MOST_WINDOWS_AT_ONCE = {32: 6, 64: 3}
STREAM_CODE_BYTES = 400  # for moving one line on, and the loops around a kernel


class Conv(Dense):
    """A dense layer on each window.

    A row's weights run over the taps, and within each tap over the channels of the row's group.
    """

    kind: Literal["conv"] = "conv"

    window: Window
    groups: Count = 1

    def describe(self) -> str:
        return (
            f"A convolution of {self.inputs[0]}: {len(self.bias)} filters of {self.window.taps} "
            f"taps at {self.window.places} places, channels innermost. "
            f"Exact sums, each divided by its filter's power of two, then {self._saturation}."
        )

    def _group_layers(self) -> list[Affine]:
        group_rows = np.split(np.arange(len(self.bias)), self.groups)
        return [
            Affine(
                name=self.name,
                inputs=(),
                weights=self.weights[rows],
                bias=self.bias[rows],
                shifts=self.shifts[rows],
                low=self.low,
                high=self.high,
            )
            for rows in group_rows
        ]

    def reference(self, *inputs: Ints) -> Ints:
        (sequences,) = inputs
        columns = self.weights.shape[1]
        layers = self._group_layers()
        batch_count = 1 + len(sequences) * self.window.places * columns // VALUES_AT_ONCE
        batches = []
        for batch in np.array_split(sequences, batch_count):
            group_windows = np.split(self.window.slid(batch), self.groups, axis=3)
            outputs = [
                layer.reference(windows.reshape(-1, columns))
                for layer, windows in zip(layers, group_windows, strict=True)
            ]
            size = self.window.places * len(self.bias)
            batches.append(np.hstack(outputs).reshape(len(batch), size))
        return np.vstack(batches)

    def column_bounds(self, source: Bounds) -> Bounds:
        """Of what one row of weights multiplies: any input, or the padding."""
        low = min(source.low.min(), 0)
        high = max(source.high.max(), 0)
        return Bounds.each(low, high, self.weights.shape[1])

    def bounds(self, proof: Proof, *inputs: Bounds) -> Bounds:
        (source,) = inputs
        window = self.window
        window.check(proof, source)
        proof.require(
            len(self.bias) % self.groups == window.channels % self.groups == 0, "equal groups"
        )
        proof.require(
            self.weights.shape[1] * self.groups == window.taps * window.channels, "a weight a tap"
        )
        proof.fits("an input or weight", max(source.peak, int(np.abs(self.weights).max())), 16)
        at_one_place = super().bounds(proof, self.column_bounds(source))
        return at_one_place[np.tile(np.arange(len(at_one_place)), window.places)]

    @property
    def code_bytes(self) -> int:
        # The windows of a block share the code that loads the weights.
        return 2 * STREAM_CODE_BYTES + self.code_bytes_for(MOST_WINDOWS_AT_ONCE[32] - 1)

    def emit(self, code: StageCode) -> None:
        link = ConvLink(self.name, self.window, self, code.input_bounds())
        Stream(Intake.plain(self.window), [link]).emit(code)


@dataclass(frozen=True)
class ConvLink(Link):
    conv: Conv
    source: Bounds
    activation: Lookup | None = None

    @property
    def out_channels(self) -> int:
        return len(self.conv.bias)

    def _instructions_a_quad(self, places: int, at_once: int) -> int:
        """On a Cortex-M4, for four weights at this many places."""
        blocks, left_over = divmod(places, at_once)
        to_load_weights = 3 if self._weight_bits == 8 else 1
        return (blocks + left_over) * to_load_weights + 3 * places

    def _at_once(self, places: int) -> int:
        choices = range(1, MOST_WINDOWS_AT_ONCE[self._sum_bits] + 1)
        return min(choices, key=lambda at_once: self._instructions_a_quad(places, at_once))

    @cached_property
    def _weight_bits(self) -> int:
        return self.conv.weight_bits(self.conv.column_bounds(self.source))

    @cached_property
    def _sum_bits(self) -> int:
        return self.conv.sum_bits(self.conv.column_bounds(self.source))

    def instructions(self, places: int) -> int:
        quads = padded_to_four(self.conv.weights.shape[1]) // 4
        for_products = quads * self._instructions_a_quad(places, self._at_once(places))
        return self.out_channels * (for_products + 5 * places)

    def call(self, code: StageCode, target: str, line: str, places: int) -> str:
        code.use("conv")
        conv = self.conv
        stem = f"{self.name}_"
        at_once = self._at_once(places)
        layer = conv.declare(code, conv.column_bounds(self.source), stem, self.activation, block=1)
        fields = {
            "layer": f"&{layer}",
            **self.window.geometry(),
            "groups": f"{conv.groups}u",
            "at_once": f"{at_once}u",
        }
        convolution = code.constant("cw_convolution", f"{stem}convolution", fields)
        packed = "CW_NULL"
        if conv.groups > 1 or self.window.dilation > 1:
            room = at_once * padded_to_four(conv.weights.shape[1])
            packed = code.scratch(room, 16, name=f"{stem}packed")
        return f"cw_conv({target}, {line}, {packed}, stretch, &{convolution});"


class Pool(Stage):
    """Each channel's largest value in each window, or its sum, / 2**shift, in 16 bits."""

    kind: Literal["pool"] = "pool"

    window: Window
    largest: bool
    shift: Annotated[int, Field(ge=0, le=30)] = 0

    def describe(self) -> str:
        pooled = "largest value" if self.largest else "sum"
        return (
            f"Each channel's {pooled} over {self.window.taps} steps of {self.inputs[0]}, at "
            f"{self.window.places} places, divided by 2^{self.shift} and saturated to 16 bits."
        )

    def reference(self, *inputs: Ints) -> Ints:
        if self.largest:
            pooled = self.window.slid(inputs[0], padding=-INT16_MAX).max(axis=2)
        else:
            pooled = self.window.slid(inputs[0]).sum(axis=2)
        return np.clip(round_shift(pooled, self.shift), -INT16_MAX, INT16_MAX).reshape(
            len(pooled), -1
        )

    def bounds(self, proof: Proof, *inputs: Bounds) -> Bounds:
        (source,) = inputs
        self.window.check(proof, source)
        proof.fits("an input", source.peak, 16)
        terms = 1 if self.largest else self.window.taps
        proof.fits("a sum", source.peak * terms + (1 << self.shift), 32)
        return Bounds.each(-INT16_MAX, INT16_MAX, self.window.places * self.window.channels)

    @property
    def code_bytes(self) -> int:
        return 2 * STREAM_CODE_BYTES

    def link(self) -> "PoolLink":
        window = self.window
        if window.is_whole_sequence:
            return WholePoolLink(self.name, Window.stepwise(window.length, window.channels), self)
        return PoolLink(self.name, window, self)

    def emit(self, code: StageCode) -> None:
        Stream(Intake.plain(self.window), [self.link()]).emit(code)


@dataclass(frozen=True)
class PoolLink(Link):
    pool: Pool

    @property
    def padding(self) -> int:
        return -INT16_MAX if self.pool.largest else 0

    def instructions(self, places: int) -> int:
        return places * self.window.channels * (4 * self.window.taps + 3)

    def _declare(self, code: StageCode) -> str:
        code.use("pool")
        pool = self.pool
        fields = self.window.geometry() | {
            "shift": f"{pool.shift}u",
            "largest": int(pool.largest),
            "saturates": int(not pool.largest and pool.window.taps > 1 << pool.shift),
        }
        return code.constant("cw_pooling", f"{self.name}_pooling", fields)

    def call(self, code: StageCode, target: str, line: str, places: int) -> str:
        return f"cw_pool({target}, {line}, stretch, &{self._declare(code)});"


@dataclass(frozen=True)
class WholePoolLink(PoolLink):
    """Over the whole sequence. It is the last link, and its totals grow in the stage's output."""

    def call(self, code: StageCode, target: str, line: str, places: int) -> str:
        return f"cw_pool_all({code.output}, {line}, stretch, &{self._declare(code)});"

    def ending(self, code: StageCode) -> list[str]:
        return [f"cw_pool_all_end({code.output}, &{self._declare(code)});"]

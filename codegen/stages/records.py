"""Stages that cut up a record: segments as it arrives, and tapered pieces or wavelet packets once it is stored."""

from typing import TYPE_CHECKING, Annotated, ClassVar, Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from pydantic import Field

from crankwise.codegen import fixed
from crankwise.codegen.fixed import Ints, round_shift
from crankwise.codegen.ir.ranges import Bounds, Proof
from crankwise.codegen.stages.base import Count, Matrix, Position, Shift, Stage, Vector

if TYPE_CHECKING:
    from crankwise.codegen.ir.stage_code import StageCode

MAX_SEGMENT = 256


class Segments(Stage):
    """Each segment's mean about the window's, if wanted each one's standard deviation, and then the window's.

    All are times the window's length. With more than one step the means overlap, as `cw_segments.h` describes, and
    are times the steps too.
    """

    kind: Literal["segments"] = "segments"
    input_word: ClassVar[int] = 16

    start: Position
    length: Annotated[int, Field(ge=1, le=MAX_SEGMENT)]
    steps: Annotated[int, Field(ge=1, le=8)] = 1
    count: Count
    envelopes: bool

    @property
    def granule(self) -> int:
        return self.length

    def reference(self, *inputs: Ints) -> Ints:
        segments = inputs[0][:, self.start : self.start + self.count * self.length].reshape(
            -1, self.count, self.length
        )
        running = (
            segments.reshape(-1, self.count, self.steps, self.length // self.steps)
            .sum(axis=3)
            .cumsum(axis=2)
        )
        sums, falling, squares = (
            running[:, :, -1],
            running.sum(axis=2),
            np.einsum("ijk,ijk->ij", segments, segments),
        )
        total, energy = (own.sum(axis=1, keepdims=True) for own in (sums, squares))
        means = (
            falling + np.roll(sums * self.steps - falling, 1, axis=1)
        ) * self.count - total * self.steps
        envelopes = (
            [self.count * fixed.sqrt(squares * self.length - sums**2)] if self.envelopes else []
        )
        return np.hstack(
            [means, *envelopes, fixed.sqrt(energy * self.length * self.count - total**2)]
        )

    def bounds(self, proof: Proof, *inputs: Bounds) -> Bounds:
        (samples,) = inputs
        proof.require(
            self.start + self.count * self.length <= len(samples), "a window within the record"
        )
        proof.require(self.start % self.length == 0, "a start on a segment's boundary")
        proof.require(self.length % self.steps == 0, "segments of whole steps")
        proof.fits("the window's spread", (self.count * self.length * samples.peak) ** 2, 63)
        peak = 2 * self.steps * self.count * (self.length * samples.peak + 1)
        return Bounds.each(-peak, peak, self.count * (1 + self.envelopes) + 1)

    def emit(self, code: "StageCode") -> None:
        code.use("segments")
        sizes = [f"{size}u" for size in (self.start, self.length, self.steps, self.count)]
        window = code.constant("cw_segments", "window", [*sizes, int(self.envelopes)])
        squares, rising = code.lasting(1, 64).at(), code.lasting(1, 32).at()
        code.on_begin(f"{squares} = 0;", f"{rising} = 0;")
        frame = f"{code.input()}, {code.position}, {code.count}"
        code.on_frame(
            f"cw_segments_frame({code.output}, &{squares}, &{rising}, {frame}, &{window});"
        )
        code.on_finish(f"cw_segments_finish({code.output}, {squares}, {rising}, &{window});")


class Store(Stage):
    """The samples, kept for stages that need them all."""

    kind: Literal["store"] = "store"
    input_word: ClassVar[int] = 16

    def reference(self, *inputs: Ints) -> Ints:
        return inputs[0]

    def bounds(self, proof: Proof, *inputs: Bounds) -> Bounds:
        return inputs[0]

    def emit(self, code: "StageCode") -> None:
        code.use("store")
        code.on_frame(
            f"cw_store_frame(&{code.output_at(code.position)}, {code.input()}, {code.count});"
        )


class Difference(Stage):
    """Twice the central difference, which is one-sided at either end."""

    kind: Literal["difference"] = "difference"

    def reference(self, *inputs: Ints) -> Ints:
        (x,) = inputs
        return np.hstack(
            [2 * (x[:, 1:2] - x[:, :1]), x[:, 2:] - x[:, :-2], 2 * (x[:, -1:] - x[:, -2:-1])]
        )

    def bounds(self, proof: Proof, *inputs: Bounds) -> Bounds:
        (record,) = inputs
        proof.require(len(record) >= 2, "at least two values")
        return Bounds.each(-4 * record.peak, 4 * record.peak, len(record))

    def emit(self, code: "StageCode") -> None:
        code.use("store")
        code.on_finish(f"cw_difference({code.output}, {code.input()}, {code.size}u);")


class Taper(Stage):
    """`pieces` stretches of a record, `hop` apart. Each output is one of a stretch's samples times a weight."""

    kind: Literal["taper"] = "taper"

    samples: Vector
    weights: Vector
    pieces: Count
    hop: Count

    def reference(self, *inputs: Ints) -> Ints:
        places = self.hop * np.arange(self.pieces)[:, None] + self.samples
        return (inputs[0][:, places] * self.weights).reshape(len(inputs[0]), -1)

    def bounds(self, proof: Proof, *inputs: Bounds) -> Bounds:
        (record,) = inputs
        proof.require(len(self.samples) == len(self.weights), "a weight for each sample")
        last = self.hop * (self.pieces - 1) + self.samples.max()
        proof.require(
            self.samples.min() >= 0 and last < min(len(record), 2**16), "pieces within the record"
        )
        proof.fits("a weight", int(np.abs(self.weights).max()), 16)
        peak = record.peak * int(np.abs(self.weights).max())
        return Bounds.each(-peak, peak, self.pieces * len(self.samples))

    def emit(self, code: "StageCode") -> None:
        code.use("store")
        table = code.table("taper", self.weights * 2**16 + self.samples, 32)
        code.on_finish(
            f"cw_taper({code.output}, {code.input()}, {table}, {len(self.samples)}u, {self.pieces}u, {self.hop}u);"
        )


class Wavelet(Stage):
    """One level of a periodic wavelet packet transform, divided by 2**shift."""

    kind: Literal["wavelet"] = "wavelet"

    filters: Matrix
    """Low pass and high pass, in the order of the samples."""
    nodes: Vector
    """For each child that is wanted: 2 * its parent + its filter."""
    length: Annotated[int, Field(ge=2, le=2**16, multiple_of=2)]
    """Of a parent."""
    shift: Shift

    def reference(self, *inputs: Ints) -> Ints:
        rows, taps = len(inputs[0]), self.filters.shape[1]
        parents = inputs[0][:, : inputs[0].shape[1] // self.length * self.length].reshape(
            rows, -1, self.length
        )
        circles = parents[:, :, (np.arange(self.length + taps - 2) - taps // 2 + 1) % self.length]
        children = fixed.product(
            sliding_window_view(circles, taps, axis=2)[:, :, ::2], self.filters.T
        )
        return round_shift(
            children.swapaxes(2, 3).reshape(rows, -1, self.length // 2)[:, self.nodes], self.shift
        ).reshape(rows, -1)

    def bounds(self, proof: Proof, *inputs: Bounds) -> Bounds:
        (parents,) = inputs
        proof.require(
            len(self.filters) == 2 and self.filters.shape[1] % 2 == 0, "two filters of even length"
        )
        proof.require(
            (self.nodes >= 0) & (self.nodes < len(parents) // self.length * 2), "parents that exist"
        )
        proof.fits("a tap", int(np.abs(self.filters).max()), 16)
        total = parents.peak * int(np.abs(self.filters).sum(axis=1).max())
        proof.fits("a sum", total + (1 << self.shift), 64)
        peak = round_shift(total, self.shift)
        return Bounds.each(-peak, peak, len(self.nodes) * self.length // 2)

    def emit(self, code: "StageCode") -> None:
        code.use("wavelet")
        taps, tables = (
            self.filters.shape[1],
            [code.table("filters", self.filters, 16), code.table("nodes", self.nodes, 32)],
        )
        level = code.constant(
            "cw_wavelet",
            "level",
            tables + [f"{n}u" for n in (len(self.nodes), self.length, taps, self.shift)],
        )
        code.on_finish(
            f"cw_wavelet_level({code.output}, {code.input()}, {code.scratch(self.length + taps)}, &{level});"
        )

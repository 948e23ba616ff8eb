"""Stages that cut up a record: into segments as it arrives, or into pieces once it is stored."""

from typing import Annotated, ClassVar, Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from pydantic import Field

from crankwise.codegen import fixed
from crankwise.codegen.fixed import Ints, round_shift
from crankwise.codegen.ir.ranges import Bounds, Proof
from crankwise.codegen.stages.base import Count, Matrix, Position, Shift, Stage, StageCode, Vector
from crankwise.codegen.stages.gain import Power, ScalesWithGain

MAX_SEGMENT = 256


class Segments(Stage, ScalesWithGain):
    """Each segment's mean, if wanted each one's envelope, and then the window's level.

    Means are about the window's mean. Envelopes and the level are standard deviations. All are in
    counts times the window's length. With more than one step the means overlap, as
    `cw_segments.h` describes, and are times the steps too.
    """

    kind: Literal["segments"] = "segments"
    input_word: ClassVar[int] = 16

    start: Position
    """The first sample, which must be a multiple of `length`."""
    length: Annotated[int, Field(ge=1, le=MAX_SEGMENT)]
    """The samples in a segment."""
    steps: Annotated[int, Field(ge=1, le=8)] = 1
    count: Count
    envelopes: bool

    @property
    def granule(self) -> int:
        return self.length

    @property
    def _window_length(self) -> int:
        return self.count * self.length

    @property
    def _deviation_count(self) -> int:
        return self.count + 1 if self.envelopes else 1

    @property
    def gain_powers(self) -> tuple[Power, ...]:
        return (Power.SIGNED,) * self.count + (Power.MAGNITUDE,) * self._deviation_count

    def describe(self) -> str:
        deviations = "each one's standard deviation and " if self.envelopes else ""
        return (
            f"The means of {self.count} segments of {self.length} samples about the window's, in "
            f"counts times {self.steps * self._window_length}. Then {deviations}the window's "
            f"standard deviation, in counts times {self._window_length}."
        )

    def reference(self, *inputs: Ints) -> Ints:
        window = inputs[0][:, self.start : self.start + self._window_length]
        segments = window.reshape(-1, self.count, self.length)
        step_sums = window.reshape(-1, self.count, self.steps, self.length // self.steps).sum(
            axis=3
        )
        sums = step_sums.sum(axis=2)
        squares = np.einsum("ijk,ijk->ij", segments, segments)
        total = sums.sum(axis=1, keepdims=True)
        total_squares = squares.sum(axis=1, keepdims=True)

        # A mean's weights rise through the segment before, and fall through its own.
        falling = step_sums @ np.arange(self.steps, 0, -1)
        rising = sums * self.steps - falling
        outputs = [(falling + np.roll(rising, 1, axis=1)) * self.count - total * self.steps]
        if self.envelopes:
            outputs.append(self.count * fixed.sqrt(squares * self.length - sums**2))
        outputs.append(fixed.sqrt(total_squares * self._window_length - total**2))
        return np.hstack(outputs)

    def bounds(self, proof: Proof, *inputs: Bounds) -> Bounds:
        (samples,) = inputs
        proof.require(
            self.start + self._window_length <= len(samples), "a window within the record"
        )
        proof.require(self.start % self.length == 0, "a start on a segment's boundary")
        proof.require(self.length % self.steps == 0, "segments of whole steps")
        proof.fits("the window's spread", (self._window_length * samples.peak) ** 2, 63)
        peak = 2 * self.steps * self.count * (self.length * samples.peak + 1)
        return Bounds.each(-peak, peak, self.count + self._deviation_count)

    def declare(self, code: StageCode) -> str:
        """Declare its `cw_segments`, and give the name."""
        code.use("segments")
        fields = {
            "start": f"{self.start}u",
            "length": f"{self.length}u",
            "steps": f"{self.steps}u",
            "count": f"{self.count}u",
            "envelopes": int(self.envelopes),
            "narrow": int(self.length * code.input_bounds().peak ** 2 <= fixed.INT32_MAX),
            "largest": self.steps * self.length * code.input_bounds().peak,
        }
        return code.constant("cw_segments", "window", fields)

    def emit(self, code: StageCode) -> None:
        window = self.declare(code)
        squares = code.lasting(1, 64, name="squares").at()
        total = code.lasting(1, name="total").at()
        frame = f"{code.input()}, {code.position}, {code.count}"
        code.on_begin(f"{squares} = 0;", f"{total} = 0;")
        code.on_frame(
            f"cw_segments_frame({code.output}, &{squares}, &{total}, {frame}, &{window});"
        )
        code.on_finish(f"cw_segments_finish({code.output}, {squares}, {total}, &{window});")


class Store(Stage):
    """The samples, kept for stages that need them all."""

    kind: Literal["store"] = "store"
    input_word: ClassVar[int] = 16

    def describe(self) -> str:
        return f"All the samples of {self.inputs[0]}, in counts."

    def reference(self, *inputs: Ints) -> Ints:
        return inputs[0]

    def bounds(self, proof: Proof, *inputs: Bounds) -> Bounds:
        return inputs[0]

    def emit(self, code: StageCode) -> None:
        code.use("store")
        target = f"&{code.output_at(code.position)}"
        code.on_frame(f"cw_store_frame({target}, {code.input()}, {code.count});")


class Difference(Stage):
    """Twice the central difference, which is one-sided at either end."""

    kind: Literal["difference"] = "difference"

    def describe(self) -> str:
        return f"The slope of {self.inputs[0]} at each sample, in its unit per sample, in Q1."

    def reference(self, *inputs: Ints) -> Ints:
        (record,) = inputs
        first = 2 * (record[:, [1]] - record[:, [0]])
        last = 2 * (record[:, [-1]] - record[:, [-2]])
        return np.hstack([first, record[:, 2:] - record[:, :-2], last])

    def bounds(self, proof: Proof, *inputs: Bounds) -> Bounds:
        (record,) = inputs
        proof.require(len(record) >= 2, "at least two values")
        return Bounds.each(-4 * record.peak, 4 * record.peak, len(record))

    def emit(self, code: StageCode) -> None:
        code.use("store")
        code.on_finish(f"cw_difference({code.output}, {code.input()}, {code.size}u);")


class Taper(Stage):
    """`pieces` stretches of a record, `hop` apart, each weighted and put in an FFT's order."""

    kind: Literal["taper"] = "taper"

    samples: Vector
    """Which of a stretch's samples each of its outputs takes."""
    weights: Vector
    pieces: Count
    hop: Count

    def describe(self) -> str:
        return (
            f"{self.pieces} pieces of {len(self.samples)} samples of {self.inputs[0]}, {self.hop} "
            "apart, in the FFT's order. Each sample is multiplied by a Q15 taper."
        )

    def reference(self, *inputs: Ints) -> Ints:
        (record,) = inputs
        places = self.hop * np.arange(self.pieces)[:, None] + self.samples
        return (record[:, places] * self.weights).reshape(len(record), -1)

    def bounds(self, proof: Proof, *inputs: Bounds) -> Bounds:
        (record,) = inputs
        proof.require(len(self.samples) == len(self.weights), "a weight for each sample")
        last = self.hop * (self.pieces - 1) + self.samples.max()
        proof.require(
            self.samples.min() >= 0 and last < min(len(record), 2**16), "pieces within the record"
        )
        largest_weight = int(np.abs(self.weights).max())
        proof.fits("a weight", largest_weight, 16)
        peak = record.peak * largest_weight
        return Bounds.each(-peak, peak, self.pieces * len(self.samples))

    def emit(self, code: StageCode) -> None:
        code.use("store")
        fields = {
            "table": code.table("taper", self.weights * 2**16 + self.samples, 32),
            "length": f"{len(self.samples)}u",
            "pieces": f"{self.pieces}u",
            "hop": f"{self.hop}u",
        }
        pieces = code.constant("cw_pieces", "pieces", fields)
        code.on_finish(f"cw_taper({code.output}, {code.input()}, &{pieces});")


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

    @property
    def _taps(self) -> int:
        return self.filters.shape[1]

    def describe(self) -> str:
        return (
            f"{len(self.nodes)} wavelet packets of {self.length // 2} values from "
            f"{self.inputs[0]}: filters of {self._taps} taps, divided by 2^{self.shift}."
        )

    def reference(self, *inputs: Ints) -> Ints:
        records, size = inputs[0].shape
        parents = inputs[0][:, : size - size % self.length].reshape(records, -1, self.length)
        lead = self._taps // 2 - 1
        round_the_circle = (np.arange(self.length + self._taps - 2) - lead) % self.length
        windows = sliding_window_view(parents[:, :, round_the_circle], self._taps, axis=2)
        filtered = fixed.product(windows[:, :, ::2], self.filters.T)
        children = filtered.swapaxes(2, 3).reshape(records, -1, self.length // 2)
        return round_shift(children[:, self.nodes], self.shift).reshape(records, -1)

    def bounds(self, proof: Proof, *inputs: Bounds) -> Bounds:
        (parents,) = inputs
        proof.require(len(self.filters) == 2 and self._taps % 2 == 0, "two filters of even length")
        parent_count = len(parents) // self.length
        proof.require((self.nodes >= 0) & (self.nodes < 2 * parent_count), "parents that exist")
        proof.fits("a tap", int(np.abs(self.filters).max()), 16)
        total = parents.peak * int(np.abs(self.filters).sum(axis=1).max())
        proof.fits("a sum", total + (1 << self.shift), 64)
        peak = round_shift(total, self.shift)
        return Bounds.each(-peak, peak, len(self.nodes) * self.length // 2)

    def emit(self, code: StageCode) -> None:
        code.use("wavelet")
        fields = {
            "filters": code.table("filters", self.filters, 16),
            "nodes": code.table("nodes", self.nodes, 32),
            "count": f"{len(self.nodes)}u",
            "length": f"{self.length}u",
            "taps": f"{self._taps}u",
            "shift": f"{self.shift}u",
        }
        level = code.constant("cw_wavelet", "level", fields)
        circle = code.scratch(self.length + self._taps, name="circle")
        code.on_finish(f"cw_wavelet_level({code.output}, {code.input()}, {circle}, &{level});")

"""Stages that consume ADC samples as they arrive, and the energies that follow from them."""

import math
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field

from crankwise.codegen import fixed
from crankwise.codegen.fixed import Ints, round_shift
from crankwise.codegen.ir.ranges import Bounds, Proof
from crankwise.codegen.stages.base import Count, Entry, Position, Shift, Stage, Vector

if TYPE_CHECKING:
    from crankwise.codegen.ir.stage_code import StageCode

MAX_FRAME = 512
UNIT_GAIN = 4096


class Adc(Stage):
    """One channel's samples `start` to `stop`, centred on the ADC's mid-scale and clamped to its range.

    Two further inputs, if given, are the calibration: each channel's gain in UNIT_GAIN, and its counts at no signal.
    """

    kind: Literal["adc"] = "adc"
    word: ClassVar[int] = 16
    input_word: ClassVar[int] = 16

    channel: Position
    channels: Count
    start: Position
    stop: Count
    middle: Annotated[int, Field(ge=0, le=2**14)]
    bits: Annotated[int, Field(ge=8, le=16)]
    zero: Annotated[int, Field(ge=-(2**14), le=2**14)] = 0
    """The bench's counts at no signal, from mid-scale."""

    @property
    def entry(self) -> Entry:
        return Entry(self.start, self.stop, self.channels, self.middle, self.bits)

    def reference(self, *inputs: Ints) -> Ints:
        counts, *trim = inputs
        half = 1 << self.bits - 1
        found = np.clip(
            counts[:, self.channel :: self.channels][:, self.start : self.stop] - self.middle,
            -half,
            half - 1,
        )
        if trim:
            gain, offset = (values[:, self.channel, None] for values in trim)
            found = np.clip(
                round_shift((found + self.middle - offset) * gain, 12) + self.zero, -half, half - 1
            )
        return found

    def bounds(self, proof: Proof, *inputs: Bounds) -> Bounds:
        samples, *trim = inputs
        proof.require(self.channel < self.channels, "a channel that exists")
        proof.require(
            self.start < self.stop <= len(samples) // self.channels, "a span within the record"
        )
        proof.require(
            [len(own) for own in trim] in ([], [self.channels] * 2),
            "a gain and an offset for each channel",
        )
        half = 1 << self.bits - 1
        if trim:
            reach = max(
                half - 1 + self.middle - trim[1].low.min(), trim[1].high.max() - self.middle + half
            )
            proof.fits("a calibrated sample", reach * trim[0].peak + UNIT_GAIN // 2, 32)
        return Bounds.each(-half, half - 1, self.stop - self.start)

    def trim_arguments(self, code: "StageCode") -> str:
        """For a stage whose second and third inputs are this one's."""
        gain, offset = (f"{code.input(number)}[{self.channel}]" for number in (1, 2))
        return (
            f"{gain}, {offset}{f' - {self.middle}' * bool(self.middle)}, {self.zero}, {self.bits}u"
        )

    def emit(self, code: "StageCode") -> None:
        code.use("adc")
        place = code.frame_at(self.name, "state->filled")
        code.on_block(
            f"cw_adc_take({place}, &block[{self.channel}], count, {self.channels}u, {self.middle}, {self.bits}u);"
        )
        if len(self.inputs) > 1:
            code.on_block(f"cw_adc_trim({place}, count, {self.trim_arguments(code)});")


class Moments(Stage):
    """The sum and the sum of squares of samples `start` to `stop`."""

    kind: Literal["moments"] = "moments"
    word: ClassVar[int] = 64
    input_word: ClassVar[int] = 16

    start: Position
    stop: Count

    def reference(self, *inputs: Ints) -> Ints:
        window = inputs[0][:, self.start : self.stop]
        return np.stack([window.sum(axis=1), np.einsum("ij,ij->i", window, window)], axis=1)

    def bounds(self, proof: Proof, *inputs: Bounds) -> Bounds:
        (samples,) = inputs
        proof.require(self.start < self.stop <= len(samples), "a window within the record")
        proof.fits("a frame's sum", MAX_FRAME * samples.peak, 32)
        total = (self.stop - self.start) * samples.peak
        return Bounds(
            np.array([-total, 0], dtype=object),
            np.array([total, total * samples.peak], dtype=object),
        )

    def emit(self, code: "StageCode") -> None:
        narrow = code.frame_length * code.input_bounds().peak ** 2 <= fixed.INT32_MAX
        whole = (self.start, self.stop) == (0, len(code.input_bounds()))
        code.use("moments")
        code.on_begin(f"cw_moments_begin({code.output});")
        code.on_frame(
            f"cw_moments_frame({code.output}, {code.input()}, {'0u' if whole else code.position}, {code.count}, "
            f"{self.start}u, {self.stop}u, {int(narrow)});"
        )


class Energy(Stage):
    """A window's sum of squares about the record's mean, or its square root.

    The inputs are the moments of the record and of the window. With the mean in units of
    2**-fraction, the output is the energy, or else its root, divided by 2**shift.
    """

    kind: Literal["energy"] = "energy"
    input_word: ClassVar[int] = 64

    record_length: Count
    window_length: Count
    fraction: Annotated[int, Field(ge=0, le=16)]
    root: bool
    shift: Shift

    @classmethod
    def widest(
        cls, name: str, inputs: tuple[str, str], lengths: tuple[int, int], peak: int, root: bool
    ) -> "Energy":
        """The most precise form that cannot overflow."""
        worst = lengths[1] * (2 * peak + 1) ** 2
        fraction = min(16, (62 - worst.bit_length()) // 2)
        # The most that any samples give: some of the window's at the top, and all others at the bottom.
        top = np.arange(lengths[1] + 1)
        most = (
            top * (1 - top / lengths[0]) ** 2 + (lengths[1] - top) * (top / lengths[0]) ** 2
        ).max()
        shift = 0 if root else fixed.shift_to_fit(math.ceil(most * (2 * peak) ** 2) << 2 * fraction)
        return cls(
            name=name,
            inputs=inputs,
            record_length=lengths[0],
            window_length=lengths[1],
            fraction=fraction,
            root=root,
            shift=shift,
        )

    @property
    def gain(self) -> float:
        return 2.0 ** ((1 if self.root else 2) * self.fraction - self.shift)

    @property
    def _reciprocal(self) -> int:
        return (2**46 + self.record_length // 2) // self.record_length

    def reference(self, *inputs: Ints) -> Ints:
        record, window = inputs
        one = 1 << self.fraction
        mean = round_shift(record[:, :1] * self._reciprocal, 46 - self.fraction)
        energy = window[:, 1:] * one * one + mean * (
            mean * self.window_length - window[:, :1] * 2 * one
        )
        energy = np.maximum(energy, 0)
        return np.minimum(
            round_shift(fixed.sqrt(energy) if self.root else energy, self.shift), fixed.INT32_MAX
        )

    def bounds(self, proof: Proof, *inputs: Bounds) -> Bounds:
        record, window = inputs
        proof.require(len(record) == len(window) == 2, "two pairs of moments")
        one = 1 << self.fraction
        proof.fits("the scaled sum", record[:1].peak * self._reciprocal + 2**46, 64)
        mean = round_shift(record[:1].peak * self._reciprocal, 46 - self.fraction) + 1
        energy = window[1:].peak * one * one + mean * (
            mean * self.window_length + window[:1].peak * 2 * one
        )
        proof.fits("the energy", energy, 63)
        highest = int(fixed.sqrt(np.array([energy]))[0]) if self.root else energy
        return Bounds.each(0, min(round_shift(highest, self.shift), fixed.INT32_MAX))

    def emit(self, code: "StageCode") -> None:
        code.use("energy", *(["sqrt"] if self.root else []))
        code.on_finish(
            f"const int64_t energy = cw_energy({code.input(0)}, {code.input(1)}, {self._reciprocal}, "
            f"{self.window_length}, {self.fraction}u);",
            f"{code.output_at(0)} = cw_clamp64(cw_shift64({'cw_sqrt((uint64_t)energy)' if self.root else 'energy'}, "
            f"{self.shift}u), 0, INT32_MAX);",
        )


class Decimate(Stage):
    """Every `factor`-th output of a circular, symmetric FIR filter. With one tap it just stores the record."""

    kind: Literal["decimate"] = "decimate"
    input_word: ClassVar[int] = 16

    taps: Vector
    factor: Annotated[int, Field(ge=1, le=16)]
    places: Vector
    """Where each output goes, or each pair of outputs if `paired`: the order in which an FFT wants them."""
    paired: bool

    @property
    def history(self) -> int:
        return len(self.taps) - self.factor

    @property
    def granule(self) -> int:
        return self.factor * (1 + self.paired)

    def reference(self, *inputs: Ints) -> Ints:
        (samples,) = inputs
        length = samples.shape[1]
        circle = np.concatenate([samples[:, length - self.history :], samples], axis=1)
        windows = np.lib.stride_tricks.sliding_window_view(circle, len(self.taps), axis=1)
        outputs = np.einsum("ijk,k->ij", windows[:, :: self.factor], self.taps)
        return outputs.reshape(len(samples), len(self.places), -1)[
            :, np.argsort(self.places)
        ].reshape(outputs.shape)

    def bounds(self, proof: Proof, *inputs: Bounds) -> Bounds:
        (samples,) = inputs
        proof.require(self.taps == self.taps[::-1], "symmetric taps")
        proof.require(
            len(self.taps) == self.factor == 1 or self.factor % 2 == len(self.taps) % 4 == 0,
            "one tap, or an even factor with taps in fours",
        )
        proof.require(len(samples) == self.granule * len(self.places), "a place for each output")
        proof.require(np.sort(self.places) == np.arange(len(self.places)), "distinct places")
        proof.require(
            0 <= self.history <= len(samples),
            "a filter between the factor and the record in length",
        )
        proof.fits("a tap", int(np.abs(self.taps).max()), 16)
        peak = int(np.abs(self.taps).sum()) * samples.peak
        return Bounds.each(-peak, peak, len(samples) // self.factor)

    def emit(self, code: "StageCode") -> None:
        code.use("decimate")
        tables = [
            code.table("taps", self.taps, 16),
            code.table("places", self.places, 16, signed=False),
        ]
        sizes = [f"{size}u" for size in (len(self.taps), self.factor, 1 + self.paired)]
        how = code.constant(
            "cw_decimator", "filter", [*tables, *sizes, int(code.input_bounds().peak <= 2**14)]
        )
        samples = code.frame_at(self.inputs[0], -self.history)
        code.on_frame(
            f"cw_decimate_frame({code.output}, {code.position} / {self.factor}u, {samples}, {code.count}, &{how});"
        )
        if self.history:
            code.on_finish(f"cw_decimate_wrap({code.output}, {samples}, &{how});")

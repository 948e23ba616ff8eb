"""Stages that consume ADC samples as they arrive: their entry, and their decimation."""

from typing import Annotated, ClassVar, Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from pydantic import Field

from crankwise.codegen.fixed import Ints, round_shift
from crankwise.codegen.ir.ranges import Bounds, Proof
from crankwise.codegen.stages.base import Count, Entry, Position, Stage, StageCode, Vector
from crankwise.codegen.stages.gain import (
    GAIN_FRACTION,
    UNIT_GAIN,
    PassesGain,
)

MAX_FRAME = 512


class Adc(Stage):
    """One channel's samples `start` to `stop`, centred on mid-scale and clamped to the range.

    Two further inputs, if given, trim each sample: each channel's gain in UNIT_GAIN, and its
    counts at no signal.
    """

    kind: Literal["adc"] = "adc"
    word: ClassVar[int] = 16
    input_word: ClassVar[int] = 16

    channel: Position
    channels: Count
    start: Position
    stop: Count
    middle: Annotated[int, Field(ge=0, le=2**14)]
    """The ADC's mid-scale in counts: 0 if they are signed."""
    bits: Annotated[int, Field(ge=8, le=16)]
    zero: Annotated[int, Field(ge=-(2**14), le=2**14)] = 0
    """The bench's counts at no signal, from mid-scale."""

    @property
    def entry(self) -> Entry:
        return Entry(self.start, self.stop, self.channels, self.middle, self.bits)

    @property
    def trims(self) -> bool:
        return len(self.inputs) > 1

    @property
    def lowest(self) -> int:
        return -(2 ** (self.bits - 1))

    @property
    def highest(self) -> int:
        return 2 ** (self.bits - 1) - 1

    def describe(self) -> str:
        description = (
            f"Samples {self.start} to {self.stop - 1} of channel {self.channel}, "
            f"in counts from mid-scale, clamped to {self.bits} bits."
        )
        if self.trims:
            description += " The calibrated gain and offset make each what the bench would read."
        return description

    def trimmed(self, samples: Ints, gains: Ints, offsets: Ints) -> Ints:
        """Centred samples as the bench would have read them."""
        gain = gains[:, [self.channel]]
        offset = offsets[:, [self.channel]] - self.middle
        scaled = round_shift((samples - offset) * gain, GAIN_FRACTION)
        return np.clip(scaled + self.zero, self.lowest, self.highest)

    def reference(self, *inputs: Ints) -> Ints:
        interleaved, *trim = inputs
        counts = interleaved[:, self.channel :: self.channels][:, self.start : self.stop]
        samples = np.clip(counts - self.middle, self.lowest, self.highest)
        return self.trimmed(samples, *trim) if trim else samples

    def bounds(self, proof: Proof, *inputs: Bounds) -> Bounds:
        samples, *trim = inputs
        proof.require(self.channel < self.channels, "a channel that exists")
        proof.require(
            self.start < self.stop <= len(samples) // self.channels, "a span within the record"
        )
        if trim:
            proof.require(
                [len(values) for values in trim] == [self.channels] * 2,
                "a gain and an offset for each channel",
            )
            gains, offsets = trim
            above_offset = self.highest + self.middle - offsets.low.min()
            below_offset = offsets.high.max() - self.middle - self.lowest
            reach = max(above_offset, below_offset)
            proof.fits("a calibrated sample", reach * gains.peak + UNIT_GAIN // 2, 32)
        return Bounds.each(self.lowest, self.highest, self.stop - self.start)

    def declare(self, code: StageCode) -> str:
        """Declare its `cw_adc`, and give the name."""
        code.use("adc")
        fields = {
            "channels": f"{self.channels}u",
            "bits": f"{self.bits}u",
            "middle": self.middle,
            "zero": self.zero,
        }
        return code.constant("cw_adc", "format", fields)

    def trim_arguments(self, code: StageCode) -> str:
        """The last arguments of `cw_adc_trimmed`, for a stage with the same trim as this one."""
        gain = code.input_at(1, self.channel)
        offset = code.input_at(2, self.channel)
        return f"{gain}, {offset}, &{self.declare(code)}"

    def emit(self, code: StageCode) -> None:
        adc = self.declare(code)
        code.on_block(
            f"int16_t *free_room = {code.frame_at(self.name, 'state->filled')};",
            "",
            f"cw_adc_take(free_room, &block[{self.channel}], count, &{adc});",
        )
        if self.trims:
            code.on_block(f"cw_adc_trim(free_room, count, {self.trim_arguments(code)});")


class Decimate(Stage, PassesGain):
    """Every `factor`-th output of a circular, symmetric FIR filter.

    With one tap it just stores the record.
    """

    kind: Literal["decimate"] = "decimate"
    input_word: ClassVar[int] = 16
    reads_samples_to_finish: ClassVar[bool] = True

    taps: Vector
    factor: Annotated[int, Field(ge=1, le=16)]
    places: Vector
    """Where each group of outputs goes: the order in which an FFT wants them."""
    paired: bool
    """A group is two outputs, and not one."""

    @property
    def _group(self) -> int:
        return 2 if self.paired else 1

    @property
    def history(self) -> int:
        return len(self.taps) - self.factor

    @property
    def granule(self) -> int:
        return self.factor * self._group

    def describe(self) -> str:
        source = f"The samples of {self.inputs[0]}"
        if self.factor > 1:
            source += f", low-passed by {len(self.taps)} taps and decimated by {self.factor},"
        return f"{source} in the FFT's order: counts times {self.taps.sum()}, exact."

    def reference(self, *inputs: Ints) -> Ints:
        (samples,) = inputs
        end_of_record = samples[:, samples.shape[1] - self.history :]
        circle = np.concatenate([end_of_record, samples], axis=1)
        windows = sliding_window_view(circle, len(self.taps), axis=1)[:, :: self.factor]
        outputs = np.einsum("ijk,k->ij", windows, self.taps)
        groups = outputs.reshape(len(samples), len(self.places), self._group)
        return groups[:, np.argsort(self.places)].reshape(outputs.shape)

    def bounds(self, proof: Proof, *inputs: Bounds) -> Bounds:
        (samples,) = inputs
        proof.require(self.taps == self.taps[::-1], "symmetric taps")
        only_stores = len(self.taps) == self.factor == 1
        proof.require(
            only_stores or self.factor % 2 == len(self.taps) % 4 == 0,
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

    def emit(self, code: StageCode) -> None:
        code.use("decimate")
        fields = {
            "taps": code.table("taps", self.taps, 16),
            "places": code.table("places", self.places, 16, signed=False),
            "length": f"{len(self.taps)}u",
            "factor": f"{self.factor}u",
            "group": f"{self._group}u",
            "narrow": int(code.input_bounds().peak <= 2**14),
        }
        decimator = code.constant("cw_decimator", "filter", fields)
        samples = code.frame_at(self.inputs[0], -self.history)
        frame = f"{samples}, {code.position}, {code.count}"
        code.on_frame(f"cw_decimate_frame({code.output}, {frame}, &{decimator});")
        if self.history:
            code.on_finish(f"cw_decimate_wrap({code.output}, {samples}, &{decimator});")

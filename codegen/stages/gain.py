"""The calibrated gain, applied to a few sums in place of every sample."""

from enum import IntEnum
from itertools import groupby
from typing import ClassVar, Literal

import numpy as np

from crankwise.codegen.c_text import if_block
from crankwise.codegen.fixed import INT16_MAX, INT32_MAX, Ints, round_shift
from crankwise.codegen.ir.ranges import Bounds, Proof, exact
from crankwise.codegen.stages.base import Position, Stage, StageCode

GAIN_FRACTION = 12  # a calibrated gain is Q12
UNIT_GAIN = 2**GAIN_FRACTION
NARROW_VALUE = 2**27  # below this, `cw_scale_narrow` needs no 64-bit product
FEW_VALUES = 3  # for so few, that quicker kernel is not worth its code


class Power(IntEnum):
    """How a value changes when the samples behind it are multiplied by a gain."""

    NONE = 0
    SIGNED = 1
    MAGNITUDE = 2
    SQUARE = 3


class PassesGain:
    """Marks a stage whose output only later stages can free of the samples' gain and offset."""


class ScalesWithGain:
    """Marks a stage whose outputs ignore the samples' offset, and follow their gain."""

    @property
    def gain_powers(self) -> tuple[Power, ...]:
        """One for each output."""
        raise NotImplementedError


def _times(values: Ints, gain: Ints) -> Ints:
    return np.clip(round_shift(values * gain, GAIN_FRACTION), -INT32_MAX, INT32_MAX)


class Gain(Stage):
    """Each value as the bench's amplifier would have given it, saturated to 32 bits.

    The second input has each channel's gain in UNIT_GAIN.
    """

    kind: Literal["gain"] = "gain"
    in_place: ClassVar[bool] = True

    channel: Position
    powers: tuple[Power, ...]

    def describe(self) -> str:
        return (
            f"The values of {self.inputs[0]} in the same formats, "
            "at the calibrated gain, which is Q12."
        )

    def _scaled(self, values: Ints, gain: Ints) -> Ints:
        powers = np.array(self.powers)
        factors = np.where(powers == Power.SIGNED, gain, abs(gain))
        once = np.where(powers == Power.NONE, values, _times(values, factors))
        return np.where(powers == Power.SQUARE, _times(once, factors), once)

    def reference(self, *inputs: Ints) -> Ints:
        values, gains = inputs
        return self._scaled(values, gains[:, [self.channel]])

    def bounds(self, proof: Proof, *inputs: Bounds) -> Bounds:
        values, gains = inputs
        proof.require(len(values) == len(self.powers), "a power for each value")
        proof.require(self.channel < len(gains) and gains.peak <= INT16_MAX, "a gain of 16 bits")
        proof.fits("a value", values.peak, 32)
        proof.fits("a product", values.peak * gains.peak + UNIT_GAIN, 64)
        peaks = exact(self._scaled(values.magnitudes.astype(np.int64), np.array(gains.peak)))
        can_be_negative = (values.low < 0) | (np.array(self.powers) == Power.SIGNED)
        return Bounds(np.where(can_be_negative, -peaks, 0), peaks)

    def emit(self, code: StageCode) -> None:
        code.use("gain")
        peaks = code.input_bounds().magnitudes
        calls = []
        first = 0
        for power, alike in groupby(self.powers):
            count = len(list(alike))
            is_narrow = peaks[first : first + count].max() < NARROW_VALUE
            kernel = "cw_scale_narrow" if is_narrow and count > FEW_VALUES else "cw_scale"
            values = f"&{code.output_at(first)}, {count}u"
            if power == Power.SIGNED:
                calls.append(f"{kernel}({values}, gain);")
            elif power != Power.NONE:
                calls.append(f"{kernel}({values}, cw_absolute(gain));")
            if power == Power.SQUARE:
                calls.append(f"cw_scale({values}, cw_absolute(gain));")
            first += count
        code.on_finish(
            f"const int32_t gain = {code.input_at(1, self.channel)};",
            "",
            *if_block("gain != CW_UNIT_GAIN", calls),
        )

"""The moments of a stretch of samples, and the energy that follows from them."""

import math
from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field

from crankwise.codegen import fixed
from crankwise.codegen.fixed import INT32_MAX, Ints, round_shift
from crankwise.codegen.ir.ranges import Bounds, Proof
from crankwise.codegen.stages.base import Count, Position, Shift, Stage, StageCode
from crankwise.codegen.stages.gain import (
    PassesGain,
    Power,
    ScalesWithGain,
)
from crankwise.codegen.stages.samples import MAX_FRAME

RECIPROCAL_FRACTION = 46  # leaves room for the sum of 65,536 samples of 16 bits
MAX_MEAN_FRACTION = 16


class Moments(Stage, PassesGain):
    """The sum and the sum of squares of samples `start` to `stop`."""

    kind: Literal["moments"] = "moments"
    word: ClassVar[int] = 64
    input_word: ClassVar[int] = 16

    start: Position
    stop: Count

    def describe(self) -> str:
        return (
            f"The sum of samples {self.start} to {self.stop - 1} of {self.inputs[0]} in counts, "
            "and the sum of their squares, both exact in 64 bits."
        )

    def reference(self, *inputs: Ints) -> Ints:
        window = inputs[0][:, self.start : self.stop]
        return np.stack([window.sum(axis=1), np.einsum("ij,ij->i", window, window)], axis=1)

    def bounds(self, proof: Proof, *inputs: Bounds) -> Bounds:
        (samples,) = inputs
        proof.require(self.start < self.stop <= len(samples), "a window within the record")
        proof.fits("a frame's sum", MAX_FRAME * samples.peak, 32)
        total = (self.stop - self.start) * samples.peak
        return Bounds.of((-total, total), (0, total * samples.peak))

    def emit(self, code: StageCode) -> None:
        code.use("moments")
        samples = code.input_bounds()
        fields = {
            "start": f"{self.start}u",
            "stop": f"{self.stop}u",
            "whole": int(self.start == 0 and self.stop == len(samples)),
            "narrow": int(code.frame_length * samples.peak**2 <= INT32_MAX),
        }
        stretch = code.constant("cw_moments", "stretch", fields)
        frame = f"{code.input()}, {code.position}, {code.count}"
        code.on_begin(f"cw_moments_begin({code.output});")
        code.on_frame(f"cw_moments_frame({code.output}, {frame}, &{stretch});")


def _most_energy(record_length: int, window_length: int, peak: int) -> int:
    """The most that any samples give: some of the window's at the top, all others at the bottom."""
    at_top = np.arange(window_length + 1)
    mean = at_top / record_length  # from the bottom, in units of the whole range
    energies = at_top * (1 - mean) ** 2 + (window_length - at_top) * mean**2
    return math.ceil(energies.max() * (2 * peak) ** 2)


class Energy(Stage, ScalesWithGain):
    """A window's sum of squares about the record's mean, or its square root.

    The inputs are the moments of the record and of the window. With the mean in units of
    2**-fraction, the output is the energy, or else its root, divided by 2**shift.
    """

    kind: Literal["energy"] = "energy"
    input_word: ClassVar[int] = 64

    record_length: Count
    window_length: Count
    fraction: Annotated[int, Field(ge=0, le=MAX_MEAN_FRACTION)]
    root: bool
    shift: Shift

    @classmethod
    def widest(
        cls, name: str, inputs: tuple[str, str], lengths: tuple[int, int], peak: int, root: bool
    ) -> "Energy":
        """The most precise form that cannot overflow.

        `inputs` and `lengths` are the record's and the window's. `peak` bounds a sample.
        """
        record_length, window_length = lengths
        loose_bound = window_length * (2 * peak + 1) ** 2
        fraction = min(MAX_MEAN_FRACTION, (62 - loose_bound.bit_length()) // 2)
        most = _most_energy(record_length, window_length, peak) << 2 * fraction
        return cls(
            name=name,
            inputs=inputs,
            record_length=record_length,
            window_length=window_length,
            fraction=fraction,
            root=root,
            shift=0 if root else fixed.shift_to_fit(most),
        )

    @property
    def _output_fraction(self) -> int:
        return (self.fraction if self.root else 2 * self.fraction) - self.shift

    @property
    def gain(self) -> float:
        """The output for an energy of one count squared, or for a root of one count."""
        return 2.0**self._output_fraction

    @property
    def gain_powers(self) -> tuple[Power, ...]:
        return (Power.MAGNITUDE if self.root else Power.SQUARE,)

    @property
    def _reciprocal(self) -> int:
        return (2**RECIPROCAL_FRACTION + self.record_length // 2) // self.record_length

    def describe(self) -> str:
        quantity = "root of the sum" if self.root else "sum"
        unit = "counts" if self.root else "counts^2"
        return (
            f"The {quantity} of the squares of {self.window_length} samples about the record's "
            f"mean, in {unit} times 2^{self._output_fraction}."
        )

    def _mean(self, record_sum: Ints | int) -> Ints:
        return round_shift(record_sum * self._reciprocal, RECIPROCAL_FRACTION - self.fraction)

    def reference(self, *inputs: Ints) -> Ints:
        record_sum, _ = np.hsplit(inputs[0], 2)
        window_sum, window_squares = np.hsplit(inputs[1], 2)
        one = 1 << self.fraction
        mean = self._mean(record_sum)
        mean_terms = mean * (mean * self.window_length - window_sum * 2 * one)
        energy = np.maximum(window_squares * one * one + mean_terms, 0)
        if self.root:
            energy = fixed.sqrt(energy)
        return np.minimum(round_shift(energy, self.shift), INT32_MAX)

    def bounds(self, proof: Proof, *inputs: Bounds) -> Bounds:
        record, window = inputs
        proof.require(len(record) == len(window) == 2, "two pairs of moments")
        record_sum, _ = record.magnitudes
        window_sum, window_squares = window.magnitudes
        one = 1 << self.fraction
        proof.fits("the scaled sum", record_sum * self._reciprocal + 2**RECIPROCAL_FRACTION, 64)
        mean = int(self._mean(record_sum)) + 1
        mean_terms = mean * (mean * self.window_length + window_sum * 2 * one)
        energy = window_squares * one * one + mean_terms
        proof.fits("the energy", energy, 63)
        highest = fixed.root_of(energy) if self.root else energy
        return Bounds.each(0, min(round_shift(highest, self.shift), INT32_MAX))

    def emit(self, code: StageCode) -> None:
        code.use("energy")
        fields = {
            "reciprocal": self._reciprocal,
            "length": self.window_length,
            "fraction": f"{self.fraction}u",
            "shift": f"{self.shift}u",
            "root": int(self.root),
        }
        form = code.constant("cw_energy_form", "form", fields)
        code.on_finish(
            f"{code.output_at(0)} = cw_energy({code.input(0)}, {code.input(1)}, &{form});"
        )

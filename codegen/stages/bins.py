"""Stages that read magnitudes from an FFT's result."""

from typing import TYPE_CHECKING, Literal

import numpy as np

from crankwise.codegen import fixed
from crankwise.codegen.fixed import Ints, mul_q16, round_shift
from crankwise.codegen.ir.ranges import Bounds, Proof
from crankwise.codegen.stages.base import Count, Matrix, Shift, Stage, Vector

if TYPE_CHECKING:
    from crankwise.codegen.ir.stage_code import StageCode


def highest_powers(bins: Ints, peak: int) -> list[int]:
    """The largest squared magnitude that each bin can reach."""
    return [2 * ((peak * (abs(int(a)) + abs(int(b))) >> 16) + 2) ** 2 for a, b in bins[:, 2:]]


def highest_magnitudes(bins: Ints, peak: int) -> Ints:
    return fixed.sqrt(np.array(highest_powers(bins, peak)))


class BinStage(Stage):
    bins: Matrix
    """A row for each bin: its two FFT points, and the Q16 weight of each."""

    def powers(self, z: Ints) -> Ints:
        point, mirror, a, b = self.bins.T
        re = mul_q16(z[:, 2 * point], a) + mul_q16(z[:, 2 * mirror + 1], b)
        im = mul_q16(z[:, 2 * point + 1], a) + mul_q16(z[:, 2 * mirror], b)
        return re * re + im * im

    def prove_powers(self, proof: Proof, z: Bounds) -> None:
        proof.require(self.bins.shape[1] == 4, "four entries a bin")
        points = self.bins[:, :2]
        proof.require((points >= 0) & (points < min(len(z) // 2, 2**16)), "points within the FFT")
        proof.fits("a weight", int(np.abs(self.bins[:, 2:]).max()), 16)
        proof.fits("a squared magnitude", max(highest_powers(self.bins, z.peak)), 63)

    def bin_table(self, code: "StageCode") -> str:
        code.use("bins")
        return code.table("bins", self.bins[:, 2:] * 2**16 + self.bins[:, :2], 32)


class Peaks(BinStage):
    """The three largest local maxima. The first and last bin serve only as neighbours."""

    kind: Literal["peaks"] = "peaks"

    def reference(self, *inputs: Ints) -> Ints:
        powers = self.powers(inputs[0])
        inner = powers[:, 1:-1]
        maxima = np.where((inner > powers[:, :-2]) & (inner >= powers[:, 2:]), inner, 0)
        return fixed.sqrt(np.sort(np.pad(maxima, ((0, 0), (3, 0))), axis=1)[:, :-4:-1])

    def bounds(self, proof: Proof, *inputs: Bounds) -> Bounds:
        (z,) = inputs
        self.prove_powers(proof, z)
        return Bounds.each(0, highest_magnitudes(self.bins, z.peak).max(), 3)

    def emit(self, code: "StageCode") -> None:
        best, bins = code.scratch(3, 64), self.bin_table(code)
        code.on_finish(
            f"cw_bins_peaks({code.output}, {best}, {code.input()}, {bins}, {len(self.bins)}u);"
        )


class MagnitudeSum(BinStage):
    """The sum of the bins' magnitudes, divided by 2**shift."""

    kind: Literal["magnitude_sum"] = "magnitude_sum"

    shift: Shift

    def reference(self, *inputs: Ints) -> Ints:
        return round_shift(
            fixed.sqrt(self.powers(inputs[0])).sum(axis=1, keepdims=True), self.shift
        )

    def bounds(self, proof: Proof, *inputs: Bounds) -> Bounds:
        (z,) = inputs
        self.prove_powers(proof, z)
        total = int(highest_magnitudes(self.bins, z.peak).sum())
        proof.fits("the sum", total + (1 << self.shift), 64)
        return Bounds.each(0, round_shift(total, self.shift))

    def emit(self, code: "StageCode") -> None:
        code.on_finish(
            f"{code.output_at(0)} = cw_bins_sum({code.input()}, {self.bin_table(code)}, "
            f"{len(self.bins)}u, {self.shift}u);"
        )


class Bands(BinStage):
    """The root of each band's power, summed over its bins and over the FFT's pieces, each term divided by 2**shift."""

    kind: Literal["bands"] = "bands"

    widths: Vector
    """How many of the bins, in turn, each band has."""
    pieces: Count
    shift: Shift

    def reference(self, *inputs: Ints) -> Ints:
        rows = len(inputs[0])
        powers = round_shift(self.powers(inputs[0].reshape(rows * self.pieces, -1)), self.shift)
        summed = powers.reshape(rows, self.pieces, -1).sum(axis=1)
        return fixed.sqrt(np.add.reduceat(summed, np.cumsum(self.widths) - self.widths, axis=1))

    def bounds(self, proof: Proof, *inputs: Bounds) -> Bounds:
        (z,) = inputs
        proof.require(len(z) % self.pieces == 0, "pieces of one length")
        proof.require(
            self.widths.min() > 0 and self.widths.sum() == len(self.bins),
            "bands that share out the bins",
        )
        self.prove_powers(proof, Bounds.each(-z.peak, z.peak, len(z) // self.pieces))
        total = (
            self.pieces
            * int(self.widths.max())
            * round_shift(max(highest_powers(self.bins, z.peak)), self.shift)
        )
        proof.fits("a band's power", total, 63)
        return Bounds.each(0, fixed.sqrt(np.array([total]))[0], len(self.widths))

    def emit(self, code: "StageCode") -> None:
        widths, piece = (
            code.table("widths", self.widths, 32),
            len(code.input_bounds()) // self.pieces,
        )
        code.on_finish(
            f"cw_bins_bands({code.output}, {code.input()}, {self.bin_table(code)}, {widths}, {len(self.widths)}u, "
            f"{self.pieces}u, {piece}u, {self.shift}u);"
        )

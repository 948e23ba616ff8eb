"""Stages that read magnitudes from an FFT's result."""

from typing import Literal

import numpy as np

from crankwise.codegen import fixed
from crankwise.codegen.fixed import Ints, mul_q16, round_shift
from crankwise.codegen.ir.ranges import Bounds, Proof
from crankwise.codegen.stages.base import Count, Matrix, Shift, Stage, StageCode, Vector
from crankwise.codegen.stages.gain import Power, ScalesWithGain

PEAK_COUNT = 3
POINT_BYTES = 8


def highest_powers(bins: Ints, peak: int) -> list[int]:
    """The largest squared magnitude that each bin can reach, where `peak` bounds the FFT."""
    total_weights = np.abs(bins[:, 2:]).sum(axis=1).tolist()
    # Each of a part's two products may round upwards.
    highest_parts = [((peak * weight) >> 16) + 2 for weight in total_weights]
    return [2 * part**2 for part in highest_parts]


def highest_magnitudes(bins: Ints, peak: int) -> Ints:
    return fixed.sqrt(np.array(highest_powers(bins, peak)))


class BinStage(Stage, ScalesWithGain):
    bins: Matrix
    """A row for each bin: an FFT point, its mirror image, and the Q16 weight of each."""

    def powers(self, spectrum: Ints) -> Ints:
        """Each bin's squared magnitude. Real and imaginary parts alternate in `spectrum`."""
        point, mirror, weight, mirror_weight = self.bins.T
        real = spectrum[:, 0::2]
        imaginary = spectrum[:, 1::2]
        bin_real = mul_q16(real[:, point], weight) + mul_q16(imaginary[:, mirror], mirror_weight)
        bin_imaginary = mul_q16(imaginary[:, point], weight) + mul_q16(
            real[:, mirror], mirror_weight
        )
        return bin_real**2 + bin_imaginary**2

    def prove_powers(self, proof: Proof, spectrum: Bounds) -> None:
        proof.require(self.bins.shape[1] == 4, "four entries a bin")
        points, weights = np.hsplit(self.bins, 2)
        point_count = min(len(spectrum) // 2, 2**16)
        proof.require((points >= 0) & (points < point_count), "points within the FFT")
        proof.fits("a weight", int(np.abs(weights).max()), 16)
        proof.fits("a squared magnitude", max(highest_powers(self.bins, spectrum.peak)), 63)

    def declare_bins(self, code: StageCode) -> str:
        """Declare the table and its `cw_bins`, and give the name of that."""
        code.use("bins")
        points, weights = np.hsplit(self.bins, 2)
        in_bytes = points.max() * POINT_BYTES < 2**16
        places = points * POINT_BYTES if in_bytes else points
        fields = {
            "table": code.table("table", weights * 2**16 + places, 32),
            "count": f"{len(self.bins)}u",
            "in_bytes": int(in_bytes),
        }
        return code.constant("cw_bins", "bins", fields)


class Peaks(BinStage):
    """The three largest local maxima. The first and last bin serve only as neighbours."""

    kind: Literal["peaks"] = "peaks"

    @property
    def gain_powers(self) -> tuple[Power, ...]:
        return (Power.MAGNITUDE,) * PEAK_COUNT

    def describe(self) -> str:
        return (
            f"The magnitudes of the three highest peaks among {len(self.bins) - 2} bins of "
            f"{self.inputs[0]}, highest first, in proportion to counts."
        )

    def reference(self, *inputs: Ints) -> Ints:
        powers = self.powers(inputs[0])
        inner = powers[:, 1:-1]
        is_peak = (inner > powers[:, :-2]) & (inner >= powers[:, 2:])
        # With too few peaks, the padding stands in as peaks of 0.
        candidates = np.pad(np.where(is_peak, inner, 0), ((0, 0), (PEAK_COUNT, 0)))
        highest_first = np.sort(candidates, axis=1)[:, ::-1]
        return fixed.sqrt(highest_first[:, :PEAK_COUNT])

    def bounds(self, proof: Proof, *inputs: Bounds) -> Bounds:
        (spectrum,) = inputs
        self.prove_powers(proof, spectrum)
        return Bounds.each(0, highest_magnitudes(self.bins, spectrum.peak).max(), PEAK_COUNT)

    def emit(self, code: StageCode) -> None:
        best = code.scratch(PEAK_COUNT, 64, name="best")
        bins = self.declare_bins(code)
        code.on_finish(f"cw_bins_peaks({code.output}, {best}, {code.input()}, &{bins});")


class MagnitudeSum(BinStage):
    """The sum of the bins' magnitudes, divided by 2**shift."""

    kind: Literal["magnitude_sum"] = "magnitude_sum"

    shift: Shift

    @property
    def gain_powers(self) -> tuple[Power, ...]:
        return (Power.MAGNITUDE,)

    def describe(self) -> str:
        return (
            f"The sum of the magnitudes of {len(self.bins)} bins of {self.inputs[0]}, divided by "
            f"2^{self.shift}, in proportion to counts."
        )

    def reference(self, *inputs: Ints) -> Ints:
        magnitudes = fixed.sqrt(self.powers(inputs[0]))
        return round_shift(magnitudes.sum(axis=1, keepdims=True), self.shift)

    def bounds(self, proof: Proof, *inputs: Bounds) -> Bounds:
        (spectrum,) = inputs
        self.prove_powers(proof, spectrum)
        total = int(highest_magnitudes(self.bins, spectrum.peak).sum())
        proof.fits("the sum", total + (1 << self.shift), 64)
        return Bounds.each(0, round_shift(total, self.shift))

    def emit(self, code: StageCode) -> None:
        bins = self.declare_bins(code)
        code.on_finish(
            f"{code.output_at(0)} = cw_bins_sum({code.input()}, &{bins}, {self.shift}u);"
        )


class Bands(BinStage):
    """The root of each band's power, summed over its bins and over the FFT's pieces.

    Each bin's power is first divided by 2**shift.
    """

    kind: Literal["bands"] = "bands"

    widths: Vector
    """How many of the bins, in turn, each band has."""
    pieces: Count
    shift: Shift

    @property
    def gain_powers(self) -> tuple[Power, ...]:
        return (Power.MAGNITUDE,) * len(self.widths)

    def describe(self) -> str:
        return (
            f"The root of the power in each of {len(self.widths)} bands of {self.inputs[0]}, "
            f"summed over {self.pieces} pieces, in proportion to counts."
        )

    def reference(self, *inputs: Ints) -> Ints:
        records = len(inputs[0])
        spectra = inputs[0].reshape(records * self.pieces, -1)
        powers = round_shift(self.powers(spectra), self.shift)
        over_pieces = powers.reshape(records, self.pieces, -1).sum(axis=1)
        band_starts = np.cumsum(self.widths) - self.widths
        return fixed.sqrt(np.add.reduceat(over_pieces, band_starts, axis=1))

    def bounds(self, proof: Proof, *inputs: Bounds) -> Bounds:
        (spectra,) = inputs
        proof.require(len(spectra) % self.pieces == 0, "pieces of one length")
        proof.require(
            self.widths.min() > 0 and self.widths.sum() == len(self.bins),
            "bands that share out the bins",
        )
        piece = Bounds.each(-spectra.peak, spectra.peak, len(spectra) // self.pieces)
        self.prove_powers(proof, piece)
        highest_term = round_shift(max(highest_powers(self.bins, spectra.peak)), self.shift)
        total = self.pieces * int(self.widths.max()) * highest_term
        proof.fits("a band's power", total, 63)
        return Bounds.each(0, fixed.root_of(total), len(self.widths))

    def emit(self, code: StageCode) -> None:
        fields = {
            "bins": "&" + self.declare_bins(code),
            "widths": code.table("widths", self.widths, 32),
            "count": f"{len(self.widths)}u",
            "pieces": f"{self.pieces}u",
            "piece_length": f"{len(code.input_bounds()) // self.pieces}u",
            "shift": f"{self.shift}u",
        }
        bands = code.constant("cw_bands", "bands", fields)
        code.on_finish(f"cw_bins_bands({code.output}, {code.input()}, &{bands});")

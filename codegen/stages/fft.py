"""The FFT of a real record, for any length. `cw_fft.h` describes the method.

In the reference, complex numbers have their real and imaginary parts on the first axis.
"""

import math
from collections import Counter
from functools import lru_cache
from typing import Annotated, ClassVar, Literal, NamedTuple

import numpy as np
from pydantic import Field

from crankwise.codegen.fixed import INT16_MAX, Floats, Ints, mul_q16, nearest, round_shift
from crankwise.codegen.ir.ranges import Bounds, Proof
from crankwise.codegen.stages.base import Count, Stage, StageCode
from crankwise.codegen.stages.gain import PassesGain

LARGEST_BUTTERFLY = 5  # a larger prime is transformed by the definition of the DFT
VALUES_AT_ONCE = 2**16  # in the reference, so that a pass stays in the cache
REMEMBERED_TABLES = 64  # of twiddles, one for each pass
# Q16, as in cw_fft.h. Each is below a half, so that it fits 16 bits.
SIN60_LESS_1 = -8780
MINUS_QUARTER = -16384
ROOT5_BY_4_LESS_1 = -28900
SIN36_LESS_1 = -27015
SIN72_LESS_SIN36 = 23807
TWO_LESS_SIN72_SIN36 = 30222


def _cosines_and_sines(turns: Floats) -> Ints:
    """In Q15, along a new last axis, for angles in whole turns."""
    angles = 2 * np.pi * turns
    both = np.stack([np.cos(angles), np.sin(angles)], axis=-1)
    return np.clip(nearest(both * 32768), -INT16_MAX, INT16_MAX)


def _roots_of_unity(radix: int) -> Ints:
    return _cosines_and_sines(np.arange(radix) / radix)


@lru_cache(REMEMBERED_TABLES)
def _twiddles(radix: int, turns: int) -> Ints:
    steps = np.outer(np.arange(1, turns), np.arange(1, radix))
    twiddles = _cosines_and_sines(steps / (radix * turns))
    twiddles.flags.writeable = False
    return twiddles


class Pass(NamedTuple):
    """One sweep of butterflies through all the points."""

    radix: int
    turns: int
    """How many butterflies differ in their twiddles. An axis's last pass has 1, and no twiddles."""
    stride: int
    """Points from one place on this axis to the next."""

    @property
    def twiddles(self) -> Ints:
        """Shaped (turn, output, 2), without the first turn and output, whose twiddles are 1."""
        return _twiddles(self.radix, self.turns)

    @property
    def halvings(self) -> int:
        """Q15 factors are applied as Q16, so twiddles halve the output, as does a plain DFT."""
        return int(self.turns > 1) + int(self.radix > LARGEST_BUTTERFLY)


class Growth(NamedTuple):
    """Bounds on the magnitudes in an FFT."""

    intermediate: int
    output: int


def _rotated(points: Ints, twiddles: Ints) -> Ints:
    """Half of each point, turned clockwise."""
    real, imaginary = points
    cosine, sine = np.moveaxis(twiddles, -1, 0)
    new_real = mul_q16(real, cosine) + mul_q16(imaginary, sine)
    new_imaginary = mul_q16(imaginary, cosine) + mul_q16(real, -sine)
    return np.stack([new_real, new_imaginary])


def _mirrored(even: Ints, odd: Ints) -> tuple[Ints, Ints]:
    """even - i * odd, and even + i * odd."""
    real, imaginary = odd
    turned = np.stack([imaginary, -real])
    return even + turned, even - turned


def _radix2(x: list[Ints]) -> list[Ints]:
    return [x[0] + x[1], x[0] - x[1]]


def _radix3(x: list[Ints]) -> list[Ints]:
    total = x[1] + x[2]
    difference = x[1] - x[2]
    even = x[0] - round_shift(total, 1)
    odd = difference + mul_q16(difference, SIN60_LESS_1)
    return [x[0] + total, *_mirrored(even, odd)]


def _radix4(x: list[Ints]) -> list[Ints]:
    evens = x[0] + x[2]
    odds = x[1] + x[3]
    first, third = _mirrored(x[0] - x[2], x[1] - x[3])
    return [evens + odds, first, evens - odds, third]


def _radix5(x: list[Ints]) -> list[Ints]:
    outer_sum = x[1] + x[4]
    inner_sum = x[2] + x[3]
    total = outer_sum + inner_sum
    gap = outer_sum - inner_sum
    centre = x[0] + mul_q16(total, MINUS_QUARTER)
    spread = gap + mul_q16(gap, ROOT5_BY_4_LESS_1)

    outer = x[1] - x[4]
    inner = x[2] - x[3]
    shared = outer + inner + mul_q16(outer + inner, SIN36_LESS_1)
    first_odd = shared + mul_q16(outer, SIN72_LESS_SIN36)
    second_odd = shared - 2 * inner + mul_q16(inner, TWO_LESS_SIN72_SIN36)
    first, fourth = _mirrored(centre + spread, first_odd)
    second, third = _mirrored(centre - spread, second_odd)
    return [x[0] + total, first, second, third, fourth]


def _plain_dft(x: list[Ints]) -> list[Ints]:
    radix = len(x)
    points = np.stack(x, axis=-1)
    roots = _roots_of_unity(radix)
    places = np.arange(radix)
    return [_rotated(points, roots[places * output % radix]).sum(axis=-1) for output in places]


_BUTTERFLIES = {2: _radix2, 3: _radix3, 4: _radix4, 5: _radix5}


def _transformed(points: Ints, sweep: Pass) -> Ints:
    """The points after one pass. They are shaped (part, point, record)."""
    records = points.shape[2]
    blocks = points.reshape(2, -1, sweep.radix, sweep.turns, sweep.stride * records)
    butterfly = _BUTTERFLIES.get(sweep.radix, _plain_dft)
    outputs = np.stack(butterfly([blocks[:, :, leg] for leg in range(sweep.radix)]), axis=2)
    if sweep.turns > 1:
        twiddles = sweep.twiddles.swapaxes(0, 1)[:, :, None]
        turned = _rotated(outputs[:, :, 1:, 1:], twiddles)
        outputs = round_shift(outputs, 1)
        outputs[:, :, 1:, 1:] = turned
    return outputs.reshape(points.shape)


def _prime_powers(number: int) -> Counter[int]:
    """The exponent of each prime factor, from the smallest up."""
    exponents: Counter[int] = Counter()
    prime = 2
    while number > 1:
        if number % prime:
            prime += 1
        else:
            exponents[prime] += 1
            number //= prime
    return exponents


class Fft(Stage, PassesGain):
    """The complex FFT of a real record, packed two samples to a point where its length is even.

    Input and output each have an order of their own: `input_places` and `places_of`.
    """

    kind: Literal["fft"] = "fft"
    in_place: ClassVar[bool] = True

    length: Count
    shift: Annotated[int, Field(ge=0, le=30)] = 0
    """The input is first divided by 2**shift."""
    pieces: Count = 1
    """So many records of even length, one after another."""

    @property
    def is_packed(self) -> bool:
        return self.length % 2 == 0

    @property
    def points(self) -> int:
        return self.length // 2 if self.is_packed else self.length

    @property
    def _axes(self) -> list[list[Pass]]:
        """The passes along each prime's axis.

        Radix 2 or 4 comes first, as it has registers to spare for the shift.
        """
        axes = []
        stride = self.points
        for prime, exponent in _prime_powers(self.points).items():
            radices = [prime] * exponent
            if prime == 2:
                radices = [2] * (exponent % 2) + [4] * (exponent // 2)
            turns = prime**exponent
            stride //= turns
            axis = []
            for radix in radices:
                turns //= radix
                axis.append(Pass(radix, turns, stride))
            axes.append(axis)
        return axes

    @property
    def passes(self) -> list[Pass]:
        return [sweep for axis in self._axes for sweep in axis]

    @property
    def _halvings(self) -> int:
        return self.shift + sum(sweep.halvings for sweep in self.passes)

    @property
    def gain(self) -> float:
        """The output over the true DFT."""
        return 0.5**self._halvings

    @property
    def input_places(self) -> Ints:
        """Where each point of the record goes."""
        taken_from = np.zeros(1, dtype=np.int64)
        for axis in self._axes:
            size = math.prod(sweep.radix for sweep in axis)
            steps = np.arange(size) * (self.points // size)
            taken_from = (taken_from[:, None] + steps).ravel() % self.points
        return np.argsort(taken_from)

    def places_of(self, frequencies: Ints) -> Ints:
        """Where each of these frequencies is. They count round the circle, so -1 is the last."""
        places = np.zeros(len(frequencies), dtype=np.int64)
        for axis in self._axes:
            higher_digits = frequencies % self.points
            for sweep in axis:
                higher_digits, digit = np.divmod(higher_digits, sweep.radix)
                places += digit * sweep.turns * sweep.stride
        return places

    def growth(self, peak: int) -> Growth:
        """For inputs up to `peak`, from following the complex modulus through the passes."""
        modulus = math.isqrt(2 * (round_shift(peak, self.shift) + 1) ** 2) + 1
        intermediate = peak + (1 << self.shift)
        for sweep in self.passes:
            summed = sweep.radix * modulus
            if sweep.radix > LARGEST_BUTTERFLY:
                summed //= 2
            # Constants are off by less than 2**-14 in all, and each rounding by less than one.
            summed += (summed >> 13) + 2 * sweep.radix + 2
            # Radix 5 holds `shared - 2 * inner`, which reaches 6.4 times its input.
            intermediate = max(intermediate, 7 * modulus + 16 if sweep.radix == 5 else summed + 1)
            modulus = summed // 2 + (summed >> 14) + 3 if sweep.turns > 1 else summed
        return Growth(intermediate, output=modulus)

    def describe(self) -> str:
        pieces = f"each of {self.pieces} pieces of " if self.pieces > 1 else ""
        return (
            f"The FFT of {pieces}{self.inputs[0]} as {self.points} complex points, divided by "
            f"2^{self._halvings}. Real and imaginary parts alternate, in a scrambled order."
        )

    def reference(self, *inputs: Ints) -> Ints:
        records = round_shift(inputs[0], self.shift).reshape(-1, self.length)
        batches = np.array_split(records, math.ceil(records.size / VALUES_AT_ONCE))
        spectra = [self._spectra(batch) for batch in batches if len(batch)]
        return np.concatenate(spectra).reshape(len(inputs[0]), -1)

    def _spectra(self, records: Ints) -> Ints:
        """Shaped (record, point, part)."""
        samples = records.T  # NumPy is quick along a long last axis, which late passes would lack
        if self.is_packed:
            points = np.stack([samples[0::2], samples[1::2]])
        else:
            points = np.stack([samples, np.zeros_like(samples)])
        for sweep in self.passes:
            points = _transformed(np.ascontiguousarray(points), sweep)
        return points.T

    def bounds(self, proof: Proof, *inputs: Bounds) -> Bounds:
        (record,) = inputs
        proof.require(
            len(record) == self.pieces * self.length and self.length > 2, "an input of its length"
        )
        proof.require(self.pieces == 1 or self.is_packed, "pieces of even length")
        growth = self.growth(record.peak)
        proof.fits("a butterfly", growth.intermediate, 32)
        return Bounds.each(-growth.output, growth.output, 2 * self.points * self.pieces)

    def emit(self, code: StageCode) -> None:
        code.use("fft")
        if not self.is_packed:
            code.on_finish(f"cw_fft_spread({code.output}, {self.points}u);")
        for number, sweep in enumerate(self.passes):
            self._emit_pass(code, number, sweep)

    def _emit_pass(self, code: StageCode, number: int, sweep: Pass) -> None:
        twiddles = "CW_NULL"
        if sweep.turns > 1:
            twiddles = code.table(f"twiddles_{number}", sweep.twiddles << 16, 32)
        fields = {
            "points": f"{self.points * self.pieces}u",
            "radix": f"{sweep.radix}u",
            "turns": f"{sweep.turns}u",
            "stride": f"{sweep.stride}u",
            "shift": f"{self.shift if number == 0 else 0}u",
            "twiddles": twiddles,
        }
        constant = code.constant("cw_fft_pass", f"pass_{number}", fields)
        if sweep.radix <= LARGEST_BUTTERFLY:
            code.on_finish(f"cw_fft({code.output}, &{constant});")
            return
        code.use("fft_prime")
        roots = code.table(f"roots_{sweep.radix}", _roots_of_unity(sweep.radix), 16)
        scratch = code.scratch(2 * sweep.radix, name=f"butterfly_{number}")
        code.on_finish(f"cw_fft_prime({code.output}, &{constant}, {roots}, {scratch});")

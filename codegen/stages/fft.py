"""The FFT of a real record, for any length."""

import math
from itertools import islice
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal, NamedTuple

import numpy as np
from pydantic import Field

from crankwise.codegen.fixed import INT16_MAX, Ints, mul_q16, nearest, round_shift
from crankwise.codegen.ir.ranges import Bounds, Proof
from crankwise.codegen.stages.base import Count, Stage

if TYPE_CHECKING:
    from crankwise.codegen.ir.stage_code import StageCode

# Q16, as in cw_fft.h.
SIN60_LESS_1 = -8780
ROOT5_BY_4_LESS_1 = -28900
SIN36_LESS_1 = -27015
SIN72_LESS_SIN36 = 23807
TWO_LESS_SIN72_SIN36 = 30222


def _turns(fractions: np.ndarray) -> Ints:
    """The Q15 cosine and sine of each fraction of a turn, along a new last axis."""
    angles = 2 * np.pi * fractions
    return np.clip(
        nearest(np.stack([np.cos(angles), np.sin(angles)], axis=-1) * 32768), -INT16_MAX, INT16_MAX
    )


class Pass(NamedTuple):
    """As `cw_fft_pass` describes it."""

    radix: int
    turns: int
    stride: int

    @property
    def twiddles(self) -> Ints:
        return _turns(
            np.outer(np.arange(1, self.turns), np.arange(1, self.radix)) / (self.radix * self.turns)
        )


def _rotate(z: Ints, turns: Ints) -> Ints:
    """Half of z, turned clockwise. Complex numbers have their parts on the first axis."""
    cosine, sine = turns[..., 0], turns[..., 1]
    return np.stack(
        [mul_q16(z[0], cosine) + mul_q16(z[1], sine), mul_q16(z[1], cosine) + mul_q16(z[0], -sine)]
    )


def _butterfly(x: list[Ints]) -> list[Ints]:
    def mirrored(even: Ints, odd: Ints) -> tuple[Ints, Ints]:
        turned = np.stack([odd[1], -odd[0]])
        return even + turned, even - turned

    if len(x) == 2:
        return [x[0] + x[1], x[0] - x[1]]
    if len(x) == 3:
        total, difference = x[1] + x[2], x[1] - x[2]
        odd = difference + mul_q16(difference, SIN60_LESS_1)
        return [x[0] + total, *mirrored(x[0] - round_shift(total, 1), odd)]
    if len(x) == 4:
        first, third = mirrored(x[0] - x[2], x[1] - x[3])
        return [x[0] + x[1] + x[2] + x[3], first, x[0] - x[1] + x[2] - x[3], third]
    if len(x) == 5:
        outer, inner = x[1] - x[4], x[2] - x[3]
        total, spread = x[1] + x[2] + x[3] + x[4], x[1] + x[4] - x[2] - x[3]
        centre = x[0] + mul_q16(total, -16384)
        spread = spread + mul_q16(spread, ROOT5_BY_4_LESS_1)
        shared = outer + inner + mul_q16(outer + inner, SIN36_LESS_1)
        first, fourth = mirrored(centre + spread, shared + mul_q16(outer, SIN72_LESS_SIN36))
        second, third = mirrored(
            centre - spread, shared - 2 * inner + mul_q16(inner, TWO_LESS_SIN72_SIN36)
        )
        return [x[0] + total, first, second, third, fourth]
    points, places = np.stack(x, axis=-1), np.arange(len(x))
    roots = _turns(places / len(x))
    return [_rotate(points, roots[places * q % len(x)]).sum(axis=-1) for q in places]


class Fft(Stage):
    """The complex FFT of a real record, packed two samples to a point where its length is even.

    Input and output each have an order of their own: `input_places` and `places`.
    """

    kind: Literal["fft"] = "fft"
    in_place: ClassVar[bool] = True

    length: Count
    shift: Annotated[int, Field(ge=0, le=30)] = 0
    """The input is first divided by 2**shift."""
    pieces: Count = 1
    """So many records of even length, one after another."""

    @property
    def points(self) -> int:
        return self.length if self.length % 2 else self.length // 2

    @property
    def _axes(self) -> list[list[int]]:
        """Each axis's radices. Radix 2 or 4 comes first, as it has registers to spare for the shift."""
        axes, left = [], self.points
        for prime in range(2, self.points + 1):
            power = 0
            while left % prime == 0:
                left, power = left // prime, power + 1
            if power:
                axes.append(
                    [2] * (power % 2) + [4] * (power // 2) if prime == 2 else [prime] * power
                )
            if left == 1:
                break
        return axes

    @property
    def passes(self) -> list[Pass]:
        sizes = [math.prod(axis) for axis in self._axes]
        return [
            Pass(radix, math.prod(axis[i + 1 :]), math.prod(sizes[number + 1 :]))
            for number, axis in enumerate(self._axes)
            for i, radix in enumerate(axis)
        ]

    @property
    def gain(self) -> float:
        return 0.5 ** (
            self.shift + sum((turns > 1) + (radix > 5) for radix, turns, _ in self.passes)
        )

    @property
    def input_places(self) -> Ints:
        """Where each point of the record goes."""
        points = np.zeros(1, dtype=np.int64)
        for size in map(math.prod, self._axes):
            points = (
                points[:, None] + np.arange(size) * (self.points // size)
            ).ravel() % self.points
        return np.argsort(points)

    @property
    def places(self) -> Ints:
        """Where each frequency is."""
        places, passes = np.zeros(self.points, dtype=np.int64), iter(self.passes)
        for axis in self._axes:
            digits = np.arange(self.points)
            for radix, turns, stride in islice(passes, len(axis)):
                places += digits % radix * turns * stride
                digits = digits // radix
        return places

    def growth(self, peak: int) -> tuple[int, int]:
        """Bounds on every intermediate and on the output, from following the complex modulus."""
        modulus = math.isqrt(2 * (round_shift(peak, self.shift) + 1) ** 2) + 1
        worst = peak + (1 << self.shift)
        for radix, turns, _ in self.passes:
            summed = radix * modulus // (2 if radix > 5 else 1)
            # Constants are off by less than 2**-14 in all, and each rounding by less than one.
            summed += (summed >> 13) + 2 * radix + 2
            # Radix 5 holds `shared - 2 * inner`, which reaches 6.4 times its input.
            worst = max(worst, 7 * modulus + 16 if radix == 5 else summed + 1)
            modulus = summed // 2 + (summed >> 14) + 3 if turns > 1 else summed
        return worst, modulus

    def reference(self, *inputs: Ints) -> Ints:
        record = round_shift(inputs[0], self.shift).reshape(-1, self.length)
        z = np.stack(
            [record, np.zeros_like(record)]
            if self.length % 2
            else [record[:, ::2], record[:, 1::2]]
        )
        for each in self.passes:
            blocks = z.reshape(2, -1, *each)
            outputs = np.stack(_butterfly([blocks[:, :, j] for j in range(each.radix)]), axis=2)
            if each.turns > 1:
                turned = _rotate(outputs[:, :, 1:, 1:], each.twiddles.swapaxes(0, 1)[:, :, None])
                outputs = round_shift(outputs, 1)
                outputs[:, :, 1:, 1:] = turned
            z = outputs.reshape(z.shape)
        return np.moveaxis(z, 0, -1).reshape(len(inputs[0]), -1)

    def bounds(self, proof: Proof, *inputs: Bounds) -> Bounds:
        (record,) = inputs
        proof.require(
            len(record) == self.pieces * self.length and self.length > 2, "an input of its length"
        )
        proof.require(self.pieces == 1 or self.length % 2 == 0, "pieces of even length")
        worst, modulus = self.growth(record.peak)
        proof.fits("a butterfly", worst, 32)
        return Bounds.each(-modulus, modulus, 2 * self.points * self.pieces)

    def emit(self, code: "StageCode") -> None:
        code.use("fft")
        if self.length % 2:
            code.on_finish(f"cw_fft_spread({code.output}, {self.points}u);")
        for number, each in enumerate(self.passes):
            twiddles = (
                code.table(f"twiddles_{number}", each.twiddles << 16, 32)
                if each.turns > 1
                else "CW_NULL"
            )
            sizes = [
                f"{size}u"
                for size in (self.points * self.pieces, *each, self.shift * (number == 0))
            ]
            arguments = f"{code.output}, &{code.constant('cw_fft_pass', f'pass_{number}', [*sizes, twiddles])}"
            if each.radix <= 5:
                code.on_finish(f"cw_fft({arguments});")
            else:
                code.use("fft_prime")
                roots = code.table(
                    f"roots_{each.radix}", _turns(np.arange(each.radix) / each.radix), 16
                )
                code.on_finish(
                    f"cw_fft_prime({arguments}, {roots}, {code.scratch(2 * each.radix)});"
                )

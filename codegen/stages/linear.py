"""Stages that move, scale and mix values."""

from typing import TYPE_CHECKING, Literal

import numpy as np

from crankwise.codegen.fixed import INT16_MAX, INT32_MAX, Ints, product, round_shift
from crankwise.codegen.ir.ranges import Bounds, Exact, Proof, exact
from crankwise.codegen.stages.base import MAX_SAMPLES, Int32, Matrix, Stage, Vector

if TYPE_CHECKING:
    from crankwise.codegen.ir.stage_code import StageCode


def shifted(proof: Proof, what: str, value: Bounds, shifts: Ints) -> Bounds:
    """Bounds after a rounding shift of a 64-bit value."""
    proof.require((shifts >= 0) & (shifts <= 62), "shifts from 0 to 62")
    proof.fits(what, int((value.magnitudes + (1 << exact(shifts)) // 2).max()), 64)
    return Bounds(round_shift(value.low, exact(shifts)), round_shift(value.high, exact(shifts)))


def _as_loops(columns: Ints) -> list[tuple[int, int]] | None:
    """The count and step of four nested loops that give these columns, innermost first, as any transposition has."""
    loops: list[tuple[int, int]] = []
    rest = columns - columns[0]
    while len(rest) > 1 and len(loops) < 4:
        count = int(np.argmax(np.append(np.diff(rest) != rest[1], True))) + 1
        if len(rest) % count or (np.diff(rest.reshape(-1, count)) != rest[1]).any():
            return None
        loops.append((count, int(rest[1])))
        rest = rest[::count]
    return [*loops, *[(1, 0)] * 4][:4] if len(rest) == 1 else None


class Join(Stage):
    """Its inputs, one after another, or some `columns` of that."""

    kind: Literal["join"] = "join"

    columns: Vector | None = None

    def reference(self, *inputs: Ints) -> Ints:
        return np.concatenate(inputs, axis=1)[
            :, slice(None) if self.columns is None else self.columns
        ]

    def bounds(self, proof: Proof, *inputs: Bounds) -> Bounds:
        joined = Bounds(
            np.concatenate([part.low for part in inputs]),
            np.concatenate([part.high for part in inputs]),
        )
        if self.columns is None:
            return joined
        proof.require(
            (self.columns >= 0) & (self.columns < len(joined)), "columns among its inputs"
        )
        return joined[self.columns]

    def emit(self, code: "StageCode") -> None:
        starts = np.cumsum(
            [0, *(len(code.input_bounds(index)) for index in range(len(self.inputs)))]
        )
        columns = np.arange(starts[-1]) if self.columns is None else self.columns
        owners = np.searchsorted(starts, columns, side="right") - 1
        for run in np.split(np.arange(len(columns)), np.flatnonzero(np.diff(owners)) + 1):
            own, source = columns[run] - starts[owners[run[0]]], code.input(owners[run[0]])
            target = f"&{code.output_at(int(run[0]))}"
            if (np.diff(own) == 1).all():
                code.on_finish(
                    f"cw_copy({target}, {f'&({source})[{own[0]}]' if own[0] else source}, {len(own)}u);"
                )
            elif len(own) > 32 and (loops := _as_loops(own)):
                start = f"&({source})[{own[0]}]"
                code.on_finish(
                    f"cw_arrange({target}, {start}, {code.table(f'loops_{run[0]}', np.array(loops), 32)});"
                )
            else:
                code.on_finish(
                    f"cw_gather({target}, {source}, {code.table(f'from_{run[0]}', own, 32)}, {len(own)}u);"
                )


class Rescale(Stage):
    """(clamp(input[column], low, high) - centre) * multiplier / 2**shift, with one row an output."""

    kind: Literal["rescale"] = "rescale"

    rows: Matrix
    """column, low, high, centre, multiplier, shift"""

    def reference(self, *inputs: Ints) -> Ints:
        columns, low, high, centre, multiplier, shift = self.rows.T
        return round_shift((np.clip(inputs[0][:, columns], low, high) - centre) * multiplier, shift)

    def bounds(self, proof: Proof, *inputs: Bounds) -> Bounds:
        (source,) = inputs
        proof.require(self.rows.shape[1] == 6, "six entries a row")
        proof.fits("a table entry", Bounds(exact(self.rows.min()), exact(self.rows.max())), 32)
        columns, low, high, centre, multiplier, shift = self.rows.T
        proof.require(
            (columns >= 0) & (columns < len(source)) & (low <= high), "columns and limits in order"
        )
        clamped = source[columns].clipped(exact(low), exact(high))
        centred = Bounds(clamped.low - exact(centre), clamped.high - exact(centre))
        proof.fits("a centred input", centred, 32)
        return shifted(proof, "a product", centred.times(multiplier), shift)

    def emit(self, code: "StageCode") -> None:
        code.use("rescale")
        _, low, high, centre, multiplier, shift = self.rows.T
        product = np.maximum(np.abs(low - centre), np.abs(high - centre)) * np.abs(multiplier)
        narrow = shift.max() <= 30 and (product + (1 << shift) // 2).max() <= INT32_MAX
        code.on_finish(
            f"cw_rescale({code.output}, {code.input()}, {code.table('rows', self.rows, 32)}, {len(self.rows)}u, "
            f"{int(narrow)});"
        )


class Dense(Stage):
    """clamp((weights @ input + bias) / 2**shifts, low, high)."""

    weights: Matrix
    bias: Vector
    shifts: Vector
    low: Int32
    high: Int32

    def reference(self, *inputs: Ints) -> Ints:
        return np.clip(
            round_shift(product(inputs[0], self.weights.T) + self.bias, self.shifts),
            self.low,
            self.high,
        )

    def bounds(self, proof: Proof, *inputs: Bounds) -> Bounds:
        (source,) = inputs
        proof.require(
            self.weights.shape == (len(self.bias), len(source)),
            "a weight for each input and output",
        )
        proof.require(len(source) <= MAX_SAMPLES, f"at most {MAX_SAMPLES} inputs")
        proof.require(
            len(self.shifts) == len(self.bias) and self.low <= self.high,
            "shifts and limits in order",
        )
        proof.fits("a weight", max(int(self.weights.max()), -int(self.weights.min())), 32)
        reach = self._reach(source)
        proof.fits("a partial sum", int(reach.max()), 64)
        proof.require((self.shifts >= 0) & (self.shifts <= 62), "shifts from 0 to 62")
        proof.fits("the rounded sum", int((reach + (1 << exact(self.shifts)) // 2).max()), 64)
        rising, falling, bias = np.maximum(self.weights, 0), np.minimum(self.weights, 0), self.bias
        low, high = source.low.astype(np.int64), source.high.astype(np.int64)
        ends = rising @ low + falling @ high + bias, rising @ high + falling @ low + bias
        return Bounds(*(exact(round_shift(end, self.shifts)) for end in ends)).clipped(
            self.low, self.high
        )

    def _reach(self, source: Bounds) -> Exact:
        """The largest magnitude of each row's partial sums. In halves, each of which fits NumPy's integers."""
        upper, lower = np.divmod(source.magnitudes.astype(np.int64), 2**16)
        weights = np.abs(self.weights)
        return exact(weights @ upper) * 2**16 + exact(weights @ lower) + abs(exact(self.bias))

    def _bits(self, source: Bounds) -> int:
        """Of the weights in the C."""
        largest = np.abs(self.weights).max()
        return 32 if max(source.peak, largest) > INT16_MAX else 16 if largest > 127 else 8

    def layer(self, code: "StageCode", source: Bounds, stem: str = "") -> str:
        """The name of its `cw_affine`."""
        code.use("affine")
        (rows, columns), bits = self.weights.shape, self._bits(source)
        weights = self.weights if bits == 32 else np.pad(self.weights, ((0, 0), (0, -columns % 4)))
        weights = (
            weights.reshape(rows, -1, 2, 2).swapaxes(2, 3).reshape(rows, -1)
            if bits == 8
            else weights
        )
        quotient = (self._reach(source) >> exact(self.shifts)).max()
        fields = [
            *(
                code.table(f"{stem}weights", weights, bits) if bits == own else "CW_NULL"
                for own in (8, 16, 32)
            ),
            code.table(f"{stem}bias", self.bias + (1 << self.shifts) // 2, 64),
            code.table(f"{stem}shifts", self.shifts, 8, signed=False),
            *(f"{rows}u", f"{columns}u", self.low, self.high),
            int(quotient < INT32_MAX and 1 <= self.shifts.min() <= self.shifts.max() <= 31),
        ]
        return code.constant("cw_affine", f"{stem}layer", fields)

    def packed(self, code: "StageCode") -> str:
        return code.scratch(self.weights.shape[1] + -self.weights.shape[1] % 4, 16)

    def emit(self, code: "StageCode") -> None:
        layer = self.layer(code, code.input_bounds())
        if self._bits(code.input_bounds()) == 32:
            code.on_finish(f"cw_affine32({code.output}, {code.input()}, &{layer});")
        else:
            code.on_finish(
                f"cw_affine16({code.output}, {code.input()}, {self.packed(code)}, &{layer});"
            )


class Affine(Dense):
    kind: Literal["affine"] = "affine"

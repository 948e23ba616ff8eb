"""Stages that move and scale values."""

from typing import Literal, NamedTuple

import numpy as np

from crankwise.codegen.fixed import (
    INT32_MAX,
    Ints,
    round_shift,
    rounding_half,
)
from crankwise.codegen.ir.ranges import Bounds, Proof, exact
from crankwise.codegen.stages.base import Matrix, Stage, StageCode, Vector

NESTED_LOOPS = 4  # as many as `cw_arrange` has
LONGEST_LISTED_GATHER = 32  # past this many columns, loops take less flash than a list


def shifted(proof: Proof, what: str, value: Bounds, shifts: Ints) -> Bounds:
    """The bounds of a 64-bit value after a rounding shift, which is proved not to overflow."""
    proof.require((shifts >= 0) & (shifts <= 62), "shifts from 0 to 62")
    exact_shifts = exact(shifts)
    proof.fits(what, int((value.magnitudes + rounding_half(exact_shifts)).max()), 64)
    return Bounds(round_shift(value.low, exact_shifts), round_shift(value.high, exact_shifts))


class Loop(NamedTuple):
    passes: int
    step: int


def _as_loops(columns: Ints) -> list[Loop] | None:
    """Nested loops, innermost first, that give these columns. Any transposition has them."""
    loops: list[Loop] = []
    offsets = columns - columns[0]
    while len(offsets) > 1:
        if len(loops) == NESTED_LOOPS:
            return None
        step = int(offsets[1])
        breaks = np.flatnonzero(np.diff(offsets) != step)
        passes = int(breaks[0]) + 1 if len(breaks) else len(offsets)
        if len(offsets) % passes or (np.diff(offsets.reshape(-1, passes)) != step).any():
            return None
        loops.append(Loop(passes, step))
        offsets = offsets[::passes]
    return loops + [Loop(passes=1, step=0)] * (NESTED_LOOPS - len(loops))


class Join(Stage):
    """Its inputs, one after another, or some `columns` of that."""

    kind: Literal["join"] = "join"

    columns: Vector | None = None

    def describe(self) -> str:
        sources = ", ".join(dict.fromkeys(self.inputs))
        if self.columns is None:
            return f"The values of {sources}, one after another, each in its own format."
        return f"Chosen values of {sources}, each in its own format."

    def reference(self, *inputs: Ints) -> Ints:
        joined = np.concatenate(inputs, axis=1)
        return joined if self.columns is None else joined[:, self.columns]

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

    def emit(self, code: StageCode) -> None:
        sizes = [len(code.input_bounds(number)) for number in range(len(self.inputs))]
        input_starts = np.cumsum([0, *sizes])
        columns = np.arange(sum(sizes)) if self.columns is None else self.columns
        sources = np.searchsorted(input_starts, columns, side="right") - 1
        # A stretch of the output that comes from one input takes one call.
        for stretch in np.split(np.arange(len(columns)), np.flatnonzero(np.diff(sources)) + 1):
            first = int(stretch[0])
            source = int(sources[first])
            self._emit_stretch(code, first, source, columns[stretch] - input_starts[source])

    def _emit_stretch(self, code: StageCode, first: int, source: int, columns: Ints) -> None:
        """Copy these columns of input number `source` to the output, from element `first` on."""
        target = f"&{code.output_at(first)}"
        start = f"&{code.input_at(source, int(columns[0]))}"
        if (np.diff(columns) == 1).all():
            code.on_finish(f"cw_copy({target}, {start}, {len(columns)}u);")
            return
        loops = _as_loops(columns) if len(columns) > LONGEST_LISTED_GATHER else None
        if loops:
            table = code.table(f"loops_{first}", np.array(loops), 32)
            code.on_finish(f"cw_arrange({target}, {start}, {table});")
        else:
            table = code.table(f"from_{first}", columns, 32)
            code.on_finish(f"cw_gather({target}, {code.input(source)}, {table}, {len(columns)}u);")


class Scaling(NamedTuple):
    """The columns of `Rescale.rows`, each with an element for each output."""

    column: Ints
    low: Ints
    high: Ints
    centre: Ints
    multiplier: Ints
    shift: Ints


class Rescale(Stage):
    """(clamp(input[column], low, high) - centre) * multiplier / 2**shift, for each output."""

    kind: Literal["rescale"] = "rescale"

    rows: Matrix
    """A row for each output, with the fields of `Scaling`."""

    @property
    def scaling(self) -> Scaling:
        return Scaling(*self.rows.T)

    def describe(self) -> str:
        return (
            f"Values of {self.inputs[0]} in a new fixed-point scale: "
            "each is clamped, centred, multiplied and divided by a power of two."
        )

    def reference(self, *inputs: Ints) -> Ints:
        scaling = self.scaling
        clamped = np.clip(inputs[0][:, scaling.column], scaling.low, scaling.high)
        return round_shift((clamped - scaling.centre) * scaling.multiplier, scaling.shift)

    def bounds(self, proof: Proof, *inputs: Bounds) -> Bounds:
        (source,) = inputs
        proof.require(self.rows.shape[1] == len(Scaling._fields), "six entries a row")
        proof.fits("a table entry", Bounds(exact(self.rows.min()), exact(self.rows.max())), 32)
        scaling = self.scaling
        column_exists = (scaling.column >= 0) & (scaling.column < len(source))
        proof.require(column_exists & (scaling.low <= scaling.high), "columns and limits in order")
        clamped = source[scaling.column].clipped(exact(scaling.low), exact(scaling.high))
        centre = exact(scaling.centre)
        centred = Bounds(clamped.low - centre, clamped.high - centre)
        proof.fits("a centred input", centred, 32)
        return shifted(proof, "a product", centred.times(scaling.multiplier), scaling.shift)

    def _products_fit_32_bits(self) -> bool:
        scaling = self.scaling
        reach = np.maximum(abs(scaling.low - scaling.centre), abs(scaling.high - scaling.centre))
        largest = reach * np.maximum(abs(scaling.multiplier), 1) + rounding_half(scaling.shift)
        return bool(scaling.shift.max() <= 30 and largest.max() <= INT32_MAX)

    def call(self, code: StageCode, target: str, stem: str = "") -> str:
        """The C statement that rescales the stage's input into a `cw_target`."""
        code.use("rescale")
        is_narrow = self._products_fit_32_bits()
        rows = self.rows
        if is_narrow:
            rows = np.column_stack([rows, rounding_half(self.scaling.shift)])
        fields = {
            "rows": code.table(f"{stem}rows", rows, 32),
            "count": f"{len(self.rows)}u",
            "narrow": int(is_narrow),
        }
        scaling = code.constant("cw_scaling", f"{stem}scaling", fields)
        return f"cw_rescale({target}, {code.input()}, &{scaling});"

    def emit(self, code: StageCode) -> None:
        code.on_finish(self.call(code, f"cw_to32({code.output})"))

"""Stages that move, scale and mix values."""

from typing import Literal, NamedTuple

import numpy as np

from crankwise.codegen.fixed import (
    INT8_MAX,
    INT16_MAX,
    INT32_MAX,
    Ints,
    product,
    round_shift,
    rounding_half,
)
from crankwise.codegen.ir.ranges import Bounds, Exact, Proof, exact
from crankwise.codegen.stages.base import MAX_SAMPLES, Int32, Matrix, Stage, StageCode, Vector

NESTED_LOOPS = 4  # as many as `cw_arrange` has
LONGEST_LISTED_GATHER = 32  # past this many columns, loops take less flash than a list


def shifted(proof: Proof, what: str, value: Bounds, shifts: Ints) -> Bounds:
    """The bounds of a 64-bit value after a rounding shift, which is proved not to overflow."""
    proof.require((shifts >= 0) & (shifts <= 62), "shifts from 0 to 62")
    exact_shifts = exact(shifts)
    proof.fits(what, int((value.magnitudes + rounding_half(exact_shifts)).max()), 64)
    return Bounds(round_shift(value.low, exact_shifts), round_shift(value.high, exact_shifts))


def padded_to_four(count: int) -> int:
    """The length of a packed vector, as `cw_padded` gives it."""
    return (count + 3) // 4 * 4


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
        largest = reach * abs(scaling.multiplier) + rounding_half(scaling.shift)
        return bool(scaling.shift.max() <= 30 and largest.max() <= INT32_MAX)

    def emit(self, code: StageCode) -> None:
        code.use("rescale")
        fields = {
            "rows": code.table("rows", self.rows, 32),
            "count": f"{len(self.rows)}u",
            "narrow": int(self._products_fit_32_bits()),
        }
        scaling = code.constant("cw_scaling", "scaling", fields)
        code.on_finish(f"cw_rescale({code.output}, {code.input()}, &{scaling});")


class Dense(Stage):
    """clamp((weights @ input + bias) / 2**shifts, low, high)."""

    weights: Matrix
    """Shaped (output, input)."""
    bias: Vector
    shifts: Vector
    low: Int32
    high: Int32

    @property
    def _saturation(self) -> str:
        """For the stage's description."""
        if self.low == 0:
            return "ReLU, and saturation"
        return "saturation"

    def describe(self) -> str:
        outputs, inputs = self.weights.shape
        return (
            f"A dense layer from {inputs} values of {self.inputs[0]} to {outputs}: "
            f"exact sums, each divided by its row's power of two, then {self._saturation}."
        )

    def reference(self, *inputs: Ints) -> Ints:
        sums = product(inputs[0], self.weights.T) + self.bias
        return np.clip(round_shift(sums, self.shifts), self.low, self.high)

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
        proof.fits("the rounded sum", int((reach + rounding_half(exact(self.shifts))).max()), 64)

        # The sums are now known to fit NumPy's integers.
        positive = np.maximum(self.weights, 0)
        negative = np.minimum(self.weights, 0)
        low = source.low.astype(np.int64)
        high = source.high.astype(np.int64)
        lowest = round_shift(positive @ low + negative @ high + self.bias, self.shifts)
        highest = round_shift(positive @ high + negative @ low + self.bias, self.shifts)
        return Bounds(exact(lowest), exact(highest)).clipped(self.low, self.high)

    def _reach(self, source: Bounds) -> Exact:
        """The largest magnitude of each row's partial sums."""
        # In halves, each of which fits NumPy's integers.
        upper, lower = np.divmod(source.magnitudes.astype(np.int64), 2**16)
        weights = np.abs(self.weights)
        return exact(weights @ upper) * 2**16 + exact(weights @ lower) + abs(exact(self.bias))

    def _weight_bits(self, source: Bounds) -> int:
        """The width of the weights in the C. The narrow kernels need 16-bit inputs too."""
        largest = np.abs(self.weights).max()
        if max(source.peak, largest) > INT16_MAX:
            return 32
        return 16 if largest > INT8_MAX else 8

    def _stored_weights(self, bits: int) -> Ints:
        """Padded and ordered as the kernel of that width reads them."""
        if bits == 32:
            return self.weights
        rows, columns = self.weights.shape
        padded = np.pad(self.weights, ((0, 0), (0, padded_to_four(columns) - columns)))
        if bits == 16:
            return padded
        return padded.reshape(rows, -1, 4)[:, :, [0, 2, 1, 3]].reshape(rows, -1)

    def _outputs_fit_32_bits(self, source: Bounds) -> bool:
        """Before they are saturated, and with shifts that one word can do."""
        largest = (self._reach(source) >> exact(self.shifts)).max()
        return bool(largest < INT32_MAX and self.shifts.min() >= 1 and self.shifts.max() <= 31)

    def layer(self, code: StageCode, source: Bounds, stem: str = "") -> str:
        """Declare the layer's tables and its `cw_affine`, and give the name of that."""
        code.use("affine")
        rows, columns = self.weights.shape
        bits = self._weight_bits(source)
        fields: dict[str, object] = {f"weights{width}": "CW_NULL" for width in (8, 16, 32)}
        fields |= {
            f"weights{bits}": code.table(f"{stem}weights", self._stored_weights(bits), bits),
            "bias": code.table(f"{stem}bias", self.bias + rounding_half(self.shifts), 64),
            "shifts": code.table(f"{stem}shifts", self.shifts, 8, signed=False),
            "rows": f"{rows}u",
            "columns": f"{columns}u",
            "low": self.low,
            "high": self.high,
            "narrow": int(self._outputs_fit_32_bits(source)),
        }
        return code.constant("cw_affine", f"{stem}layer", fields)

    def packed(self, code: StageCode) -> str:
        """Scratch room for one input vector in 16 bits."""
        return code.scratch(padded_to_four(self.weights.shape[1]), 16, name="packed")

    def emit(self, code: StageCode) -> None:
        layer = self.layer(code, code.input_bounds())
        if self._weight_bits(code.input_bounds()) == 32:
            code.on_finish(f"cw_affine32({code.output}, {code.input()}, &{layer});")
        else:
            packed = self.packed(code)
            code.on_finish(f"cw_affine16({code.output}, {code.input()}, {packed}, &{layer});")


class Affine(Dense):
    kind: Literal["affine"] = "affine"

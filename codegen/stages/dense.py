"""Dense layers: a matrix times a vector, summed exactly."""

import math
from collections.abc import Hashable
from typing import Literal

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
from crankwise.codegen.stages.lookup import Lookup

# By the bits of a sum: the rows that are summed at once, for which a Cortex-M has the registers.
ROWS_AT_ONCE = {32: 4, 64: 2}
# Beside a long record a small layer's time hardly counts. One row at once takes less flash.
LONG_RECORD = 2048  # samples
MINOR_SAMPLES_A_WEIGHT = 16
QUADS_A_PASS = 8  # as CW_COLUMNS_A_PASS
QUAD_CODE_BYTES = 24  # for four products of one row, on the Cortex-M that takes most
OUTPUT_CODE_BYTES = 90  # for one row's bias, shift, saturation and table
FEWEST_LOOPED_BLOCKS = 7  # as CW_FEWEST_LOOPED_BLOCKS
WRITTEN_OUT_SHARE = 0.5  # of the code above, for a row on the CPUs that write the blocks out


def padded_to_four(count: int) -> int:
    """The length of a vector of 16-bit inputs, as `cw_padded` gives it."""
    return (count + 3) // 4 * 4


def new_vector(code: StageCode, name: str, count: int, content: Hashable = None) -> list[str]:
    """C that declares room for `count` inputs of 16 bits, and zeroes their padding.

    Later stages can share it by its `content`, if that is given.
    """
    code.use("affine")
    size = padded_to_four(count)
    if content is None:
        room = code.scratch(size, 16, name)
    else:
        room = code.scratch_to_share(content, size, 16, name)
    lines = [f"int16_t *{name} = {room};"]
    if count % 4:
        lines.append(f"cw_pad_vector({name}, {count}u);")
    return lines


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

    def weight_bits(self, source: Bounds) -> int:
        """The width of the weights in the C. The narrow kernels need 16-bit inputs too."""
        largest = np.abs(self.weights).max()
        if max(source.peak, largest) > INT16_MAX:
            return 32
        return 16 if largest > INT8_MAX else 8

    def sum_bits(self, source: Bounds) -> int:
        """32 where no partial sum can outgrow that, in whatever order it is added up."""
        largest = (self._reach(source) + rounding_half(exact(self.shifts))).max()
        is_narrow = largest <= INT32_MAX and self.shifts.max() <= 31
        return 32 if is_narrow and self.weight_bits(source) < 32 else 64

    def _has_narrow_quotients(self, source: Bounds) -> bool:
        """Before they are saturated, and with shifts that one word can do."""
        largest = (self._reach(source) >> exact(self.shifts)).max()
        return bool(largest < INT32_MAX and self.shifts.min() >= 1 and self.shifts.max() <= 31)

    def _stored_weights(self, bits: int, block: int) -> Ints:
        """Padded and ordered as the kernels read them."""
        if bits == 32:
            return self.weights
        rows, columns = self.weights.shape
        padded = np.pad(self.weights, ((0, 0), (0, padded_to_four(columns) - columns)))
        quads = padded.reshape(rows, -1, 4)
        if bits == 8:
            quads = quads[:, :, [0, 2, 1, 3]]
        blocks = np.split(quads, range(block, rows, block))
        return np.concatenate([part.swapaxes(0, 1).reshape(-1, 4) for part in blocks])

    def declare(
        self,
        code: StageCode,
        source: Bounds,
        stem: str = "",
        activation: Lookup | None = None,
        block: int | None = None,
    ) -> str:
        """Declare the layer's tables and its `cw_affine`, and give the name of that."""
        code.use("affine")
        rows, columns = self.weights.shape
        weight_bits = self.weight_bits(source)
        sum_bits = self.sum_bits(source)
        if block is None:
            dwarfing_samples = max(LONG_RECORD, MINOR_SAMPLES_A_WEIGHT * self.weights.size)
            block = 1 if code.framed_samples >= dwarfing_samples else ROWS_AT_ONCE[sum_bits]
        weights = self._stored_weights(weight_bits, block)
        bias = self.bias + rounding_half(self.shifts)

        pointers = (
            "weights8",
            "weights16",
            "weights32",
            "bias32",
            "bias64",
            "shifts",
            "activation",
        )
        fields: dict[str, object] = dict.fromkeys(pointers, "CW_NULL")
        fields[f"weights{weight_bits}"] = code.table(f"{stem}weights", weights, weight_bits)
        fields[f"bias{sum_bits}"] = code.table(f"{stem}bias", bias, sum_bits)
        if np.ptp(self.shifts):
            fields["shifts"] = code.table(f"{stem}shifts", self.shifts, 8, signed=False)
        if activation:
            needs_clamp = self.low < activation.first or self.high > activation.last
            fields["activation"] = "&" + activation.declare(code, 1, needs_clamp, stem)
        fields |= {
            "weight_bits": f"{weight_bits}u",
            "sum_bits": f"{sum_bits}u",
            "rows": f"{rows}u",
            "columns": f"{columns}u",
            "block": f"{block}u",
            "shift": f"{self.shifts[0]}u",
            "low": self.low,
            "high": self.high,
            "has_narrow_quotients": int(self._has_narrow_quotients(source)),
        }
        return code.constant("cw_affine", f"{stem}layer", fields)

    def code_bytes_for(self, sums: int) -> int:
        """An allowance for kernels that work on this many sums in all."""
        passes, left_over = divmod(padded_to_four(self.weights.shape[1]) // 4, QUADS_A_PASS)
        unrolled_quads = min(passes, 1) * QUADS_A_PASS + left_over
        return sums * (unrolled_quads * QUAD_CODE_BYTES + OUTPUT_CODE_BYTES)


class Affine(Dense):
    kind: Literal["affine"] = "affine"

    @property
    def code_bytes(self) -> int:
        block = max(ROWS_AT_ONCE.values())
        whole_blocks, left_over = divmod(len(self.bias), block)
        looped_rows = min(whole_blocks, 1) * block + left_over
        written_out_rows = len(self.bias) if whole_blocks < FEWEST_LOOPED_BLOCKS else 0
        sums = max(looped_rows, math.ceil(WRITTEN_OUT_SHARE * written_out_rows))
        return 200 + self.code_bytes_for(sums)

    def rows(self, chosen: slice) -> "Affine":
        """The layer that gives only these of the outputs."""
        tables = {key: getattr(self, key)[chosen] for key in ("weights", "bias", "shifts")}
        return self.model_copy(update=tables)

    def emit(self, code: StageCode) -> None:
        source = code.input_bounds()
        layer = self.declare(code, source)
        if self.weight_bits(source) == 32:
            code.on_finish(f"cw_dense32({code.output}, {code.input()}, &{layer});")
            return
        code.on_finish(
            *new_vector(code, "inputs", len(source)),
            f"cw_narrow(inputs, {code.input()}, {len(source)}u);",
            f"cw_dense(cw_to32({code.output}), inputs, &{layer});",
        )

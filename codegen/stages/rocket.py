"""Random dilated kernels, pooled: ROCKET and MiniRocket."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from crankwise.codegen.fixed import Floats, Ints
from crankwise.codegen.ir.ranges import Bounds, Proof, exact
from crankwise.codegen.stages.base import Matrix, Stage, StageCode

MAX_TAPS = 11
MAX_LEVELS = 4
KERNEL_LENGTHS = (7, 9, 11)
MINI_TAPS = 9
MINI_WEIGHTS = (-1, -1, -1, -1, -1, -1, 2, 2, 2)  # in any order
MINI_GAIN = 18  # the C triples three taps and takes all nine away
RESPONSES_AT_ONCE = 2_000_000  # bounds the memory of the reference


def responses(series: Ints, kernels: Ints, weights: Ints) -> Iterator[tuple[Ints, Floats]]:
    """The numbers of a few kernels at a time, and their responses shaped (row, kernel, place).

    `series` has a row for each record; the others are as in `Rocket`. The floats are exact.
    """
    shapes, shape_of_kernel = np.unique(kernels, axis=0, return_inverse=True)
    for number, (length, dilation, is_padded) in enumerate(shapes.tolist()):
        span = (length - 1) * dilation
        margin = span // 2 if is_padded else 0
        padded = np.pad(series, ((0, 0), (margin, margin))).astype(np.float64)
        windows = sliding_window_view(padded, span + 1, axis=1)[:, :, ::dilation]
        under_taps = np.ascontiguousarray(windows.swapaxes(1, 2))
        alike = np.flatnonzero(shape_of_kernel.ravel() == number)
        batch_count = min(len(alike), 1 + len(alike) * series.size // RESPONSES_AT_ONCE)
        for batch in np.array_split(alike, batch_count):
            yield batch, weights[batch, :length].astype(np.float64) @ under_taps


class Rocket(Stage):
    """For each kernel, how many of its responses exceed each of its levels.

    ROCKET has one level a kernel, and adds the largest response. MiniRocket has several.
    """

    kind: Literal["rocket"] = "rocket"

    kernels: Matrix
    """A row for each: its length, its dilation, and 1 if it also slides past the ends."""
    weights: Matrix
    """MAX_TAPS a kernel. MiniRocket's first nine are MINI_WEIGHTS."""
    levels: Matrix
    """A row for each kernel."""
    mini: bool

    def describe(self) -> str:
        pooled = "how many responses exceed each of its levels"
        if not self.mini:
            pooled = "how many responses exceed its level, and the largest response"
        return f"For each of {len(self.kernels)} kernels slid along {self.inputs[0]}: {pooled}."

    def reference(self, *inputs: Ints) -> Ints:
        (series,) = inputs
        outputs_each = self.levels.shape[1] if self.mini else self.levels.shape[1] + 1
        pooled = np.zeros((len(series), len(self.kernels), outputs_each), dtype=np.int64)
        for batch, response in responses(series, self.kernels, self.weights):
            for column, levels in enumerate(self.levels[batch].T):
                pooled[:, batch, column] = np.count_nonzero(response > levels[:, None], axis=2)
            if not self.mini:
                pooled[:, batch, -1] = response.max(axis=2)
        return pooled.reshape(len(series), -1)

    def _check_tables(self, proof: Proof, series_length: int) -> None:
        count, levels_each = self.levels.shape
        proof.require(
            self.kernels.shape == (count, 3) and self.weights.shape == (count, MAX_TAPS),
            "a row a kernel",
        )
        length, dilation, is_padded = self.kernels.T
        proof.require(
            np.isin(length, KERNEL_LENGTHS) & (dilation > 0) & np.isin(is_padded, (0, 1)),
            "kernels of a usual shape",
        )
        proof.require(
            (length - 1) * dilation < min(series_length, 2**15), "kernels shorter than the series"
        )
        if self.mini:
            is_usual = np.sort(self.weights[:, :MINI_TAPS]) == MINI_WEIGHTS
            proof.require(
                is_usual.all() and (length == MINI_TAPS).all() and levels_each <= MAX_LEVELS,
                "MiniRocket's weights",
            )
        else:
            proof.require(levels_each == 1, "one level a kernel")
        proof.fits("a weight", int(np.abs(self.weights).max()), 16)
        proof.fits("a level", int(np.abs(self.levels).max()), 32)

    def bounds(self, proof: Proof, *inputs: Bounds) -> Bounds:
        (series,) = inputs
        self._check_tables(proof, len(series))
        gain = MINI_GAIN if self.mini else int(np.abs(self.weights).sum(axis=1).max())
        largest = series.peak * gain
        proof.fits("a response", largest, 32)
        if self.mini:
            return Bounds.each(0, len(series), self.levels.size)
        count = len(self.kernels)
        return Bounds(
            np.tile(exact([0, -largest]), count), np.tile(exact([len(series), largest]), count)
        )

    def emit(self, code: StageCode) -> None:
        code.use("rocket")
        series_length = len(code.input_bounds())
        length, dilation, is_padded = self.kernels.T
        margin = int(((length - 1) // 2 * dilation * is_padded).max())
        weights = self.weights
        if self.mini:
            _, doubled_taps = np.nonzero(self.weights[:, :MINI_TAPS] == 2)
            weights = doubled_taps.reshape(-1, 3)
        fields = {
            "kernels": code.table("kernels", self.kernels, 16),
            "weights": code.table("weights", weights, 16),
            "levels": code.table("levels", self.levels, 32),
            "count": f"{len(self.kernels)}u",
            "levels_each": f"{self.levels.shape[1]}u",
            "length": f"{series_length}u",
            "margin": f"{margin}u",
        }
        rocket = code.constant("cw_rocket", "rocket", fields)
        padded = code.scratch(series_length + 2 * margin, name="padded")
        code.on_finish(f"cw_rocket_pad({padded}, {code.input()}, &{rocket});")
        if self.mini:
            totals = code.scratch(series_length, name="totals")
            code.on_finish(f"cw_minirocket_pool({code.output}, {padded}, {totals}, &{rocket});")
        else:
            code.on_finish(f"cw_rocket_pool({code.output}, {padded}, &{rocket});")

"""Random dilated kernels, pooled: ROCKET and MiniRocket."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from crankwise.codegen.fixed import Ints
from crankwise.codegen.ir.ranges import Bounds, Proof, exact
from crankwise.codegen.stages.base import Matrix, Stage

if TYPE_CHECKING:
    from crankwise.codegen.ir.stage_code import StageCode

MAX_TAPS = 11
MAX_LEVELS = 4
_AT_ONCE = 2_000_000  # responses


def responses(series: Ints, kernels: Ints, weights: Ints) -> Iterator[tuple[Ints, np.ndarray]]:
    """A few kernels' numbers at a time, and their responses shaped (row, kernel, place). The floats are exact."""
    shapes, which = np.unique(kernels, axis=0, return_inverse=True)
    for number, (length, dilation, padded) in enumerate(shapes.tolist()):
        span, alike = (length - 1) * dilation, np.flatnonzero(which.ravel() == number)
        longer = np.pad(series, ((0, 0), (span // 2 * padded,) * 2)).astype(np.float64)
        taps = np.ascontiguousarray(
            sliding_window_view(longer, span + 1, axis=1)[:, :, ::dilation].swapaxes(1, 2)
        )
        for some in np.array_split(
            alike, min(len(alike), 1 + len(alike) * series.size // _AT_ONCE)
        ):
            yield some, weights[some, :length].astype(np.float64) @ taps


class Rocket(Stage):
    """For each kernel, how many responses exceed each of its levels, and but for MiniRocket the largest response."""

    kind: Literal["rocket"] = "rocket"

    kernels: Matrix
    """length, dilation, and 1 if it also slides over zeros beyond the ends"""
    weights: Matrix
    """MAX_TAPS a kernel. For MiniRocket, three of the first nine are 2 and the others -1."""
    levels: Matrix
    mini: bool

    def reference(self, *inputs: Ints) -> Ints:
        pooled = np.zeros(
            (len(inputs[0]), len(self.kernels), self.levels.shape[1] + (not self.mini)),
            dtype=np.int64,
        )
        for some, found in responses(inputs[0], self.kernels, self.weights):
            for column, levels in enumerate(self.levels[some].T):
                pooled[:, some, column] = np.count_nonzero(found > levels[:, None], axis=2)
            if not self.mini:
                pooled[:, some, -1] = found.max(axis=2)
        return pooled.reshape(len(pooled), -1)

    def bounds(self, proof: Proof, *inputs: Bounds) -> Bounds:
        (series,) = inputs
        count, each = self.levels.shape
        proof.require(
            self.kernels.shape == (count, 3) and self.weights.shape == (count, MAX_TAPS),
            "a row a kernel",
        )
        length, dilation, padded = self.kernels.T
        proof.require(
            np.isin(length, (7, 9, 11)) & (dilation > 0) & np.isin(padded, (0, 1)),
            "kernels of a usual shape",
        )
        proof.require(
            (length - 1) * dilation < min(len(series), 2**15), "kernels shorter than the series"
        )
        if self.mini:
            usual = np.sort(self.weights[:, :9]) == [-1] * 6 + [2] * 3
            proof.require(
                usual.all() and (length == 9).all() and each <= MAX_LEVELS, "MiniRocket's weights"
            )
        proof.require(self.mini or each == 1, "one level a kernel")
        proof.fits("a weight", int(np.abs(self.weights).max()), 16)
        proof.fits("a level", int(np.abs(self.levels).max()), 32)
        largest = series.peak * (18 if self.mini else int(np.abs(self.weights).sum(axis=1).max()))
        proof.fits("a response", largest, 32)
        ends = [(0, len(series))] * each + [(-largest, largest)] * (not self.mini)
        return Bounds(*map(exact, np.array(ends * count).T))

    def emit(self, code: "StageCode") -> None:
        code.use("rocket")
        length, margin = (
            len(code.input_bounds()),
            int(((self.kernels[:, 0] - 1) // 2 * self.kernels[:, 1:].prod(axis=1)).max()),
        )
        weights = (
            np.nonzero(self.weights[:, :9] == 2)[1].reshape(-1, 3) if self.mini else self.weights
        )
        tables = [
            code.table("kernels", self.kernels, 16),
            code.table("weights", weights, 16),
            code.table("levels", self.levels, 32),
        ]
        rocket = code.constant(
            "cw_rocket", "rocket", tables + [f"{n}u" for n in (*self.levels.shape, length, margin)]
        )
        padded = code.scratch(length + 2 * margin)
        code.on_finish(
            f"cw_rocket_pad({padded}, {code.input()}, &{rocket});",
            f"cw_minirocket_pool({code.output}, {padded}, {code.scratch(length)}, &{rocket});"
            if self.mini
            else f"cw_rocket_pool({code.output}, {padded}, &{rocket});",
        )

"""How often a lowered model gives the answer of the model's own library."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from crankwise.codegen.fixed import INT32_MAX, INT32_MIN, Floats, Ints, nearest
from crankwise.codegen.ir import graph
from crankwise.codegen.lowering.options import Options
from crankwise.codegen.lowering.tensor import Tensor
from crankwise.codegen.program import Output
from crankwise.codegen.stages.distances import Nearest

DEFAULT_TOLERANCE = 1e-3  # of the range of a regressor's values
VALUES_AT_ONCE = 32_000  # of input, which keeps a wide network's intermediates in memory


@dataclass(frozen=True)
class Library:
    """How to ask the model's own library for its labels or values."""

    predict_typical: Callable[[], Any]
    """On the typical rows, in the very form in which the user gave them."""
    predict: Callable[[Floats], Any]
    """On other rows, shaped (row, input)."""
    takes_whole_numbers: bool = False
    """It would cut off an input's fraction, so blends must have none."""


class Agreement(NamedTuple):
    """Shares from 0 to 1."""

    rows: float
    blends: float

    def reaches(self, needed: "Agreement") -> bool:
        return self.rows >= needed.rows and self.blends >= needed.blends


class Judge:
    """Compares lowered models with the library, on the typical rows and on blends of them.

    A blend lies between two rows. Blends cross the class boundaries, where rounding shows, more
    often than the rows do.
    """

    def __init__(
        self,
        x: Tensor,
        library: Library,
        options: Options,
        blend_count: int,
        labels: dict[int, Any],
    ) -> None:
        """`labels` has the library's label for each class index, and is empty for a regressor."""
        self._x = x
        self._library = library
        self._tolerance = options.tolerance
        self._labels = labels

        rng = np.random.default_rng(0)
        self._rows = nearest(np.clip(x.in_steps(x.typical), INT32_MIN, INT32_MAX))
        first, second = self._rows[rng.integers(len(self._rows), size=(2, blend_count))]
        self._blends = nearest(first + (second - first) * rng.random((blend_count, 1)))
        if library.takes_whole_numbers:
            self._blends = nearest(x.in_steps(np.round(self._blends * x.scale + x.offset)))

    @cached_property
    def expected(self) -> np.ndarray:
        """The library's answers to the rows and then the blends, shaped (row, output)."""
        on_rows = self._library.predict_typical()
        on_blends = self._library.predict(self._blends * self._x.scale + self._x.offset)
        return np.vstack(
            [
                np.asarray(on_rows).reshape(len(self._rows), -1),
                np.asarray(on_blends).reshape(len(self._blends), -1),
            ]
        )

    @cached_property
    def tolerances(self) -> list[float]:
        """For each of a regressor's outputs, how far it may stray and still agree."""
        given = self._tolerance
        if not isinstance(given, tuple):
            given = (given,) * self.expected.shape[1]
        return [
            tolerance or DEFAULT_TOLERANCE * (np.ptp(values) or np.abs(values).max() or 1)
            for tolerance, values in zip(given, self.expected.T, strict=True)
        ]

    def agreement(
        self, stages: tuple[Any, ...], outputs: tuple[Output, ...], forgive_ties: bool = False
    ) -> Agreement:
        """Ties may be forgiven: among equally near neighbours, scikit-learn picks arbitrarily."""
        probes = np.concatenate([self._rows, self._blends])
        batch_size = int(np.clip(VALUES_AT_ONCE // len(self._x), 32, 1024))
        agrees = np.zeros(len(probes), dtype=bool)
        for first in range(0, len(probes), batch_size):
            batch = slice(first, first + batch_size)
            values = graph.trace(stages, {graph.FEATURES: probes[batch]})
            agrees[batch] = self._agrees(values, outputs, self.expected[batch])
            for stage in stages:
                if forgive_ties and isinstance(stage, Nearest):
                    agrees[batch] |= stage.tied(values[stage.inputs[0]])

        on_rows, on_blends = np.split(agrees, [len(self._rows)])
        return Agreement(float(on_rows.mean()), float(on_blends.mean()))

    def _agrees(
        self, values: dict[str, Ints], outputs: tuple[Output, ...], expected: np.ndarray
    ) -> np.ndarray:
        if self._labels:
            verdict = outputs[0]
            indices = values[verdict.stage][:, verdict.index]
            return np.array([self._labels[index] for index in indices.tolist()]) == expected[:, 0]

        agrees = np.ones(len(expected), dtype=bool)
        for output, wanted, tolerance in zip(outputs, expected.T, self.tolerances, strict=True):
            steps = values[output.stage][:, output.index]
            estimates = steps * output.meaning.scale + output.meaning.offset
            agrees &= np.abs(estimates - wanted) <= tolerance
        return agrees

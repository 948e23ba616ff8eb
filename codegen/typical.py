"""The typical inputs of a model that is converted: their names, their scales, and their form."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from crankwise.codegen.errors import InputError
from crankwise.codegen.feature_rows import feature_rows, named_columns
from crankwise.codegen.fixed import Floats, Ints
from crankwise.codegen.ir.names import numbered_names
from crankwise.codegen.lowering.builder import centre_and_reach, extreme_rows

INPUT_BITS = 26  # for half the typical range, which leaves 32 to 64 times that before int32_t ends
NEAR_ZERO = 4  # half-ranges; values that are centred nearer to 0 than this get no offset
OFFSET_GRID = 2**20  # steps, which keeps an offset short to write
MAX_ROWS = 20_000  # few enough to convert in seconds
MAX_VALUES = 2_000_000  # the same, for wide records
MIN_ROWS = 2000  # however wide they are


@dataclass(frozen=True)
class InputNames:
    names: list[str] | None
    """None where not even their number is known."""
    known_to_model: bool


def input_names(estimator: Any, X: Any) -> InputNames:
    """The model's own names for its inputs, or else those of X's columns, or else x0, x1..."""
    names = [str(name) for name in getattr(estimator, "feature_names_in_", [])]
    lightgbm_stand_ins = [f"Column_{column}" for column in range(len(names))]
    if names and names != lightgbm_stand_ins:
        return InputNames(names, known_to_model=True)

    count = getattr(estimator, "n_features_in_", None)
    columns = [str(column) for column in getattr(X, "columns", [])]
    if columns and count in (None, len(columns)):
        return InputNames(columns, known_to_model=False)
    return InputNames(numbered_names(count) if count else None, known_to_model=False)


class TypicalInputs:
    """A user's X: as rows of floats for us, and in its own form for the model's library."""

    def __init__(self, estimator: Any, X: Any) -> None:
        naming = input_names(estimator, X)
        rows = feature_rows(X, naming.names, naming.known_to_model)
        if not len(rows):
            raise InputError("X has no rows. Give typical inputs, such as the training set.")

        self._X = X
        self._kept = _rows_to_keep(rows)
        self.named = naming.known_to_model
        self.names = naming.names or numbered_names(rows.shape[1])
        self.rows: Floats = rows[self._kept]
        """Shaped (row, input), in the model's order."""

    def as_given(self) -> Any:
        """The same rows in the type and precision of X, since a library's answer depends on it."""
        X = self._X
        if sparse.issparse(X):
            return X.tocsr()[self._kept]
        if not hasattr(X, "columns"):
            return self.for_library(np.asarray(X)[self._kept].reshape(self.rows.shape))

        frame = X.iloc[self._kept] if isinstance(X, pd.DataFrame) else X[self._kept]
        return named_columns(frame, self.names) if self.named else frame

    def for_library(self, rows: np.ndarray) -> Any:
        """Rows shaped (row, input), under their names if the model knows any."""
        return pd.DataFrame(rows, columns=self.names) if self.named else rows

    @property
    def has_absent_entries(self) -> bool:
        return sparse.issparse(self._X) and self._X.nnz < math.prod(self._X.shape)

    def scales_and_offsets(self) -> tuple[Floats, Floats]:
        """For each input. A scale is a power of two, so that whole numbers stay exact."""
        centre, reach = self._centre_and_reach()
        scale = 2.0 ** (np.ceil(np.log2(reach)) - INPUT_BITS)
        rounded_centre = np.round(centre / scale / OFFSET_GRID) * scale * OFFSET_GRID
        return scale, np.where(np.abs(centre) <= NEAR_ZERO * reach, 0.0, rounded_centre)

    def _centre_and_reach(self) -> tuple[Floats, Floats]:
        """A sequence has one scale a channel. Its channels are the shorter of its two axes."""
        shape = np.shape(self._X)[1:]
        if len(shape) != 2:
            return centre_and_reach(self.rows)

        records = self.rows.reshape(-1, *shape)
        first, second = shape
        if first <= second:
            centre, reach = centre_and_reach(records.swapaxes(1, 2).reshape(-1, first))
            return np.repeat(centre, second), np.repeat(reach, second)
        centre, reach = centre_and_reach(records.reshape(-1, second))
        return np.tile(centre, first), np.tile(reach, first)


def _rows_to_keep(rows: Floats) -> Ints:
    """All rows, or some that are evenly spread and hold every column's extremes."""
    most = int(np.clip(MAX_VALUES // rows.shape[1], MIN_ROWS, MAX_ROWS))
    if len(rows) <= most:
        return np.arange(len(rows))
    spread = np.linspace(0, len(rows) - 1, most).astype(np.int64)
    return np.union1d(spread, extreme_rows(rows))

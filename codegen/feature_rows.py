"""A user's X, in whatever container, as checked rows of floats."""

from typing import Any

import numpy as np

from crankwise.codegen.errors import InputError
from crankwise.codegen.fixed import Floats


def feature_rows(X: Any, names: list[str] | None, by_name: bool) -> Floats:
    """X as finite floats, shaped (record, input). `by_name` matches a data frame's columns."""
    if by_name and names and hasattr(X, "columns"):
        X = named_columns(X, names)
    if hasattr(X, "toarray"):
        X = X.toarray()
    try:
        rows = np.asarray(X, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"X must hold only numbers ({error}). Encode other columns first."
        ) from None
    if rows.ndim > 2:
        rows = rows.reshape(len(rows), -1)
    if rows.ndim != 2 or (names and rows.shape[1] != len(names)):
        width = f"{len(names)} columns" if names else "a column for each input"
        raise InputError(
            f"X must have a row for each record and {width}, but its shape is {rows.shape}."
        )
    if not np.isfinite(rows).all():
        row, column = np.argwhere(~np.isfinite(rows))[0]
        raise InputError(
            f"X[{row}, {column}] is {rows[row, column]}. "
            "Integer C has no missing values: fill it in."
        )
    return rows


def named_columns(frame: Any, names: list[str]) -> Any:
    # LightGBM keeps names with underscores for their spaces.
    columns = {str(column).replace(" ", "_"): column for column in frame.columns}
    columns |= {str(column): column for column in frame.columns}
    for name in names:
        if name not in columns:
            raise InputError(f"X lacks the column {name!r}, which the model was fitted on.")
    return frame[[columns[name] for name in names]]

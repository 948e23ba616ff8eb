"""What a model learns from."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from crankwise.codegen.fixed import Floats, Ints

BY_ROW = ("features", "classes", "ca50", "runs", "cylinders", "real")


@dataclass(frozen=True)
class Examples:
    features: np.ndarray
    """The firmware's integers, or floats once they are prepared."""
    classes: Ints
    ca50: Floats
    """NaN where there is none."""
    runs: Ints
    """What must stay on one side of a fold. A made-up cycle has that of the cycle whose vibration it starts from."""
    cylinders: Ints
    real: np.ndarray
    curves: tuple[str, ...] = ()
    """For each feature, the curve of which it is one point, or "". Empty once the features are transformed."""

    def __len__(self) -> int:
        return len(self.classes)

    def __getitem__(self, rows: Any) -> "Examples":
        return replace(self, **{name: getattr(self, name)[rows] for name in BY_ROW})

    def __add__(self, other: "Examples") -> "Examples":
        joined: dict[str, Any] = {
            name: np.concatenate([getattr(self, name), getattr(other, name)]) for name in BY_ROW
        }
        return replace(self, **joined)

    def with_columns(self, columns: Ints) -> "Examples":
        curves = tuple(self.curves[column] for column in columns) if self.curves else ()
        return replace(self, features=self.features[:, columns], curves=curves)

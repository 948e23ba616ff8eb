"""What a model learns from."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from crankwise.codegen.fixed import Floats, Ints


@dataclass(frozen=True)
class Examples:
    features: np.ndarray
    """The firmware's integers, or floats once they are prepared."""
    classes: Ints
    ca50: Floats
    """NaN where there is none. A made-up cycle that does not burn has a very late one."""
    runs: Ints
    """What must stay on one side of a fold. A made-up cycle has its original's."""
    cylinders: Ints
    real: np.ndarray

    def __len__(self) -> int:
        return len(self.classes)

    def __getitem__(self, rows: Any) -> "Examples":
        return Examples(*(getattr(self, field.name)[rows] for field in fields(self)))

    def __add__(self, other: "Examples") -> "Examples":
        return Examples(*(np.concatenate([getattr(part, f.name) for part in (self, other)]) for f in fields(self)))

"""What a model learns from."""

from dataclasses import dataclass, replace
from hashlib import sha256
from typing import Any, Self

import numpy as np

from crankwise.codegen.fixed import Floats, Ints

NO_CLASS = -1
SYNTHETIC_QUANTITY = "ca50"  # an estimate of it gets cycles with a shifted burn
# All that such a cycle has. Its gain is random, so it says nothing of the pressure's size. Its
# peak jumps to TDC as the burn gets later, which an estimate would learn with false confidence.
SHIFTED_QUANTITIES = ("ca10", "ca50", "ca90", "burn_duration_deg")


@dataclass(frozen=True)
class Examples:
    """Cycles with their features and labels. Every array has a row for each cycle."""

    features: np.ndarray
    """The firmware's integers, or floats once they are prepared."""
    classes: Ints
    """Class indices, or NO_CLASS."""
    quantities: dict[str, Floats]
    """By name, in their own units. NaN where a cycle has none."""
    runs: Ints
    """What must stay on one side of a fold. A synthetic cycle has that of the one it came from."""
    cylinders: Ints
    rpm: Ints
    """As the firmware knows it, or 0."""
    is_real: np.ndarray
    """False for a synthetic cycle."""
    curves: tuple[str, ...] = ()
    """For each feature, the curve of which it is a point, or "". Empty after a transform."""

    def __len__(self) -> int:
        return len(self.classes)

    def __getitem__(self, rows: Any) -> Self:
        return replace(
            self,
            features=self.features[rows],
            classes=self.classes[rows],
            quantities={name: values[rows] for name, values in self.quantities.items()},
            runs=self.runs[rows],
            cylinders=self.cylinders[rows],
            rpm=self.rpm[rows],
            is_real=self.is_real[rows],
        )

    @property
    def real(self) -> Self:
        return self[self.is_real]

    def digest(self) -> str:
        """The same for examples with the same features and labels."""
        arrays = [self.features, self.classes, *self.quantities.values(), self.runs]
        return sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()

    def with_columns(self, columns: Ints) -> Self:
        curves = tuple(self.curves[column] for column in columns) if self.curves else ()
        return replace(self, features=self.features[:, columns], curves=curves)


def joined(parts: list[Examples]) -> Examples:
    quantities = {
        name: np.concatenate([part.quantities[name] for part in parts])
        for name in parts[0].quantities
    }
    return Examples(
        features=np.concatenate([part.features for part in parts]),
        classes=np.concatenate([part.classes for part in parts]),
        quantities=quantities,
        runs=np.concatenate([part.runs for part in parts]),
        cylinders=np.concatenate([part.cylinders for part in parts]),
        rpm=np.concatenate([part.rpm for part in parts]),
        is_real=np.concatenate([part.is_real for part in parts]),
        curves=parts[0].curves,
    )

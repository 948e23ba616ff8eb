"""What lowerings hand to one another: a stage's integers, and what they mean."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from crankwise.codegen.fixed import Floats, Ints


@dataclass(frozen=True)
class Tensor:
    """Integers and what they mean: real = stage[columns] * scale + offset."""

    stage: str
    columns: Ints
    scale: Floats
    offset: Floats
    typical: Floats
    """The real values that the floating-point model has here, shaped (typical row, column)."""

    def __len__(self) -> int:
        return len(self.columns)

    def select(self, columns: Any) -> "Tensor":
        return Tensor(
            stage=self.stage,
            columns=self.columns[columns],
            scale=self.scale[columns],
            offset=self.offset[columns],
            typical=self.typical[:, columns],
        )

    def scaled(self, factor: Any, addend: Any = 0.0) -> "Tensor":
        """real * factor + addend, at no cost: only the meaning changes."""
        return replace(
            self,
            scale=self.scale * factor,
            offset=self.offset * factor + addend,
            typical=self.typical * factor + addend,
        )

    def spanning(self, values: Floats) -> "Tensor":
        """The same, with real values shaped (row, column) that later scales must cover too."""
        return replace(self, typical=np.vstack([self.typical, values]))

    def in_steps(self, real: Any) -> Floats:
        """The integers that stand for real values shaped (..., column), not yet rounded."""
        return (real - self.offset) / self.scale


@dataclass(frozen=True)
class Scores:
    """One score a class, on one scale. The first highest wins."""

    stage: str
    confidence: Literal["share", "softmax"]
    unit: int
    """For a share, the total of all scores. For softmax, the steps that double the odds."""
    probabilities: "Scores | None" = None
    """What the confidence comes from, where the model passes its scores through a function."""

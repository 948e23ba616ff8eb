"""How well verdicts match labels."""

from typing import Any

import numpy as np

from crankwise.codegen.fixed import Ints


def confusion(truth: Ints, verdicts: Ints, classes: int) -> Ints:
    """A row for each true class, and a column for each verdict."""
    return np.bincount(truth * classes + verdicts, minlength=classes**2).reshape(classes, classes)


def scores(truth: Ints, verdicts: Ints, classes: list[str]) -> dict[str, Any]:
    """Figures by class are None where they have no meaning, such as the recall of a class that is absent."""
    matrix = confusion(truth, verdicts, len(classes))
    right, actual, called = np.diag(matrix), matrix.sum(axis=1), matrix.sum(axis=0)

    def by_class(hits: Ints, totals: Ints) -> dict[str, float | None]:
        return {name: float(h / t) if t else None for name, h, t in zip(classes, hits, totals, strict=True)}

    return {
        "cycles": len(truth),
        "accuracy": float(right.sum() / len(truth)),
        "f1": by_class(2 * right, actual + called),
        "precision": by_class(right, called),
        "recall": by_class(right, actual),
        "support": dict(zip(classes, actual.tolist(), strict=True)),
        "confusion": matrix.tolist(),
    }

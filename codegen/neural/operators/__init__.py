"""What each ONNX operator does to values that depend on the input. A new one is one function."""

from crankwise.codegen.neural.operators import (  # noqa: F401 (they register themselves)
    elementwise,
    matrices,
    normalisation,
    recurrent,
    shapes,
    windows,
)
from crankwise.codegen.neural.operators.base import MOVES, OPERATORS, Unsupported

__all__ = ["MOVES", "OPERATORS", "Unsupported"]

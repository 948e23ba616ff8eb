"""The integer program: its stages, the lowering of fitted models, the overflow proof and the C."""

from crankwise.codegen import acquisition, stages  # noqa: F401  (they register their kinds)
from crankwise.codegen.conversion import convert
from crankwise.codegen.program import Program

__all__ = ["Program", "convert"]

"""The integer program: its stages, the lowering of fitted models, the overflow proof and the C."""

from crankwise.codegen.conversion import convert
from crankwise.codegen.program import Program

__all__ = ["Program", "convert"]

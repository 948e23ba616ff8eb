"""All that the author of a stage needs, in one import."""

from crankwise.codegen.ir.record import (
    MAX_SAMPLES,
    Count,
    Identifier,
    Int32,
    Matrix,
    Position,
    Record,
    Shift,
    Vector,
)
from crankwise.codegen.ir.stage import Entry, Stage, StatefulStage
from crankwise.codegen.ir.stage_code import StageCode

__all__ = [
    "MAX_SAMPLES",
    "Count",
    "Entry",
    "Identifier",
    "Int32",
    "Matrix",
    "Position",
    "Record",
    "Shift",
    "Stage",
    "StageCode",
    "StatefulStage",
    "Vector",
]

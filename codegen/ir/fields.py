"""The fields of the firmware's two public structs: the result and the calibration."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from crankwise.codegen.fixed import Floats
from crankwise.codegen.ir.names import CLASS_INDEX
from crankwise.codegen.ir.ranges import Bounds
from crankwise.codegen.ir.record import Identifier, Int32, Position, Quantity, Record

NO_CLASS = -1


class Output(Record):
    """A field of the C result, and the element of a stage's output that fills it."""

    field: Identifier
    stage: Identifier
    index: Position
    bits: Literal[16, 32]
    meaning: Quantity
    short_name: Identifier | None = None
    """Its name on the CAN bus, where the unit is stated apart. By default, the field's."""
    absent: Int32 | None = None
    """The integer that stands for no value, which the header names `<NAME>_NO_<SHORT_NAME>`."""
    estimate: str | None = None
    """The column of labels that this field estimates, or qualifies the estimate of."""
    role: Literal["value", "sd", "bound"] = "value"
    """The estimate itself, its standard deviation, or whether it is only a bound."""

    @property
    def bus_name(self) -> str:
        return self.short_name or self.field

    @property
    def without_verdict(self) -> int:
        """What the field holds when there is no decision."""
        if self.field == CLASS_INDEX:
            return NO_CLASS
        return self.absent or 0

    def physical(self, integers: Any) -> Floats:
        """The field's integers in its own unit, with NaN where there is no value."""
        integers = np.asarray(integers)
        return np.where(integers == self.absent, np.nan, self.meaning.physical(integers))


@dataclass(frozen=True)
class Estimate:
    """The fields of the result that belong to one estimated quantity."""

    name: str
    value: Output
    sd: Output | None
    bound: Output | None


class Parameter(Record):
    """A field of the C calibration.

    The proof covers every value from `low` to `high`, and the firmware accepts no other.
    """

    name: Identifier
    values: Annotated[tuple[Int32, ...], Field(min_length=1)]
    low: Int32
    high: Int32
    meaning: Quantity
    rising: bool = False
    features: tuple[Position, ...] = ()
    """If each value is in the scale of a feature, their numbers."""

    @model_validator(mode="after")
    def _admissible(self) -> Self:
        is_in_range = self.low <= min(self.values) and max(self.values) <= self.high
        is_rising = all(earlier < later for earlier, later in pairwise(self.values))
        if not is_in_range or (self.rising and not is_rising):
            order = ", rising" if self.rising else ""
            raise ValueError(
                f"the calibration's {self.name} must lie from {self.low} to {self.high}{order}"
            )
        return self

    @property
    def bounds(self) -> Bounds:
        return Bounds.each(self.low, self.high, len(self.values))

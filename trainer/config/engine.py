"""`[engine]`: the geometry and the firing order."""

from itertools import accumulate
from typing import Annotated, Literal, Self

from pydantic import Field, StrictInt, model_validator

from crankwise.trainer.config.section import Positive, Section

MAX_CYLINDERS = 24


class Engine(Section):
    bore_mm: Positive | None = None
    stroke_mm: Positive | None = None
    rod_mm: Positive | None = None
    compression_ratio: Annotated[float, Field(gt=1)] | None = None
    pin_offset_mm: float = 0.0
    strokes: Literal[2, 4] = 4
    firing_order: Annotated[list[StrictInt], Field(min_length=1, max_length=MAX_CYLINDERS)] = [1]
    firing_intervals_deg: list[Positive] = []

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (
            self.rod_mm
            and self.stroke_mm
            and self.rod_mm <= self.stroke_mm / 2 + abs(self.pin_offset_mm)
        ):
            raise ValueError("rod_mm must be longer than half of stroke_mm, plus any pin_offset_mm")
        order, intervals = self.firing_order, self.firing_intervals_deg
        if sorted(order) != list(range(1, len(order) + 1)):
            raise ValueError(f"firing_order must name each of the cylinders 1 to {len(order)} once")
        if intervals and (
            len(intervals) != len(order) or abs(sum(intervals) - 180 * self.strokes) > 0.01
        ):
            raise ValueError(
                f"firing_intervals_deg needs one after each firing, {180 * self.strokes} in all"
            )
        return self

    @property
    def cycle_deg(self) -> Literal[360, 720]:
        return 720 if self.strokes == 4 else 360

    @property
    def firing_deg(self) -> dict[int, float]:
        """How many degrees after cylinder 1 each cylinder fires, earliest first."""
        order = self.firing_order
        intervals = self.firing_intervals_deg or [self.cycle_deg / len(order)] * len(order)
        angles = dict(zip(order, accumulate(intervals[:-1], initial=0.0), strict=True))
        delays = {cylinder: (angles[cylinder] - angles[1]) % self.cycle_deg for cylinder in order}
        return dict(sorted(delays.items(), key=lambda item: item[1]))

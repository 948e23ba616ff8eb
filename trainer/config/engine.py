"""`[engine]`: the geometry and the firing order."""

from itertools import accumulate
from typing import Annotated, Literal, Self

from pydantic import Field, StrictInt, model_validator

from crankwise.trainer.config.section import Positive, Section

MAX_CYLINDERS = 24
# Below a model aeroplane's engine, and above a car's in metres or in inches.
MIN_LENGTH_MM = 8
INTERVAL_TOLERANCE_DEG = 0.01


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
    def _possible_geometry(self) -> Self:
        for key in ("bore_mm", "stroke_mm", "rod_mm"):
            length = getattr(self, key)
            if length is not None and length < MIN_LENGTH_MM:
                raise ValueError(f"{key} = {length:g} is too small for an engine: give millimetres")
        if self.rod_mm and self.stroke_mm:
            shortest_rod_mm = self.stroke_mm / 2 + abs(self.pin_offset_mm)
            if self.rod_mm <= shortest_rod_mm:
                raise ValueError(
                    "rod_mm must be longer than half of stroke_mm, plus any pin_offset_mm"
                )
        return self

    @model_validator(mode="after")
    def _possible_firing(self) -> Self:
        cylinders = len(self.firing_order)
        if sorted(self.firing_order) != list(range(1, cylinders + 1)):
            raise ValueError(f"firing_order must name each of the cylinders 1 to {cylinders} once")
        intervals = self.firing_intervals_deg
        fills_a_cycle = abs(sum(intervals) - self.cycle_deg) <= INTERVAL_TOLERANCE_DEG
        if intervals and (len(intervals) != cylinders or not fills_a_cycle):
            raise ValueError(
                f"firing_intervals_deg needs one after each firing, {self.cycle_deg} in all"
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

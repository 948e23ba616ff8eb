"""`[labels]`: where labels come from, and how pressure is analysed."""

import re
from itertools import combinations, pairwise
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import Field, model_validator

from crankwise.trainer.config.section import AsList, Channel, LowerCase, Positive, Section, Window

MISFIRE = "misfire"
NORMAL = "normal"  # the class within all `limits`, unless `classes` names it
CA50 = "ca50"
# A limit further from TDC than this was surely counted from another zero.
LARGEST_LIMIT_DEG = 180

LabelSource = Annotated[Literal["ca50", "column", "file", "folder", "table"], LowerCase]
Gamma = Annotated[Annotated[float, Field(gt=1.1, lt=1.7)] | Literal["temperature"], LowerCase]
Pegging = Annotated[Literal["polytropic", "fixed", "none"], LowerCase]
Name = Annotated[str, Field(min_length=1)]


class Limit(Section):
    """A class for the cycles in which one quantity lies past a limit."""

    name: Name = Field(alias="class")
    of: Name
    above: float | None = None
    below: float | None = None

    @model_validator(mode="after")
    def _has_one_side(self) -> Self:
        if (self.above is None) == (self.below is None):
            raise ValueError(f"the class {self.name!r} needs either above or below")
        return self

    def includes(self, other: "Limit") -> bool:
        """Whether every cycle that is past the other limit is past this one too."""
        if self.of != other.of:
            return False
        if self.above is not None and other.above is not None:
            return self.above <= other.above
        if self.below is not None and other.below is not None:
            return self.below >= other.below
        return False


class Grading(NamedTuple):
    """Rising limits that cut one quantity into stretches. A value on a limit counts as below it."""

    quantity: str
    limits: tuple[float, ...]
    classes: tuple[str | None, ...]
    """One for each stretch. None leaves the cycle to the next grading."""


class Labels(Section):
    # Where labels come from
    source: LabelSource = Field(default="ca50", alias="from")
    column: Channel | None = None
    pattern: re.Pattern[str] | None = None
    table: str | None = None
    table_tdc_deg: float = 0.0

    # The classes of CA50, and those of limits on any quantity
    classes: list[Name] = []
    ca50_limits_deg: Annotated[list[float], AsList] = []
    limits: Annotated[list[Limit], AsList] = []

    # The analysis of the pressure
    gamma: Gamma = 1.32
    charge_temperature_k: Annotated[float, Field(ge=200, le=1500)] = 400.0
    pegging: Pegging = "polytropic"
    pegging_deg: Window | None = None
    pegging_bar: Positive = 1.0
    loss_angle_deg: Annotated[float, Field(ge=0, le=3)] = 0.7
    check_pressure: bool = True

    # Each of these holds exactly where it is stated, and is otherwise adapted to the pressure.
    burn_window_deg: Window = (-60.0, 90.0)
    smoothing_deg: Annotated[float, Field(ge=0, le=10)] = 0.6
    misfire_heat: Annotated[float, Field(ge=0)] = 0.2

    @model_validator(mode="after")
    def _source_has_its_key(self) -> Self:
        if self.source in ("column", "table") and getattr(self, self.source) is None:
            raise ValueError(f'from = "{self.source}" needs the key {self.source}')
        return self

    @model_validator(mode="after")
    def _limits_separate_the_classes(self) -> Self:
        limits = self.ca50_limits_deg
        if any(earlier >= later for earlier, later in pairwise(limits)):
            raise ValueError("ca50_limits_deg must rise")
        if any(abs(limit) > LARGEST_LIMIT_DEG for limit in limits):
            raise ValueError(
                "ca50_limits_deg counts from firing TDC: where that is called 360, write 372 as 12"
            )
        if limits and len(self.classes) != len(limits) + 1:
            raise ValueError(
                f"{len(limits)} ca50_limits_deg need {len(limits) + 1} classes, from early to late"
            )
        if self.limits and not limits and len(self.classes) > 1:
            raise ValueError(
                "without ca50_limits_deg, classes names only the one class within all limits"
            )
        if self.limits and self.source not in ("ca50", "table"):
            raise ValueError('limits need measured quantities, so from must be "ca50" or "table"')
        names = self.graded_classes or self.classes
        if len(set(names)) != len(names):
            raise ValueError("classes must all differ")
        if MISFIRE in self.graded_classes:
            raise ValueError(
                f"{MISFIRE!r} is added by itself where cycles do not burn: leave it out of classes"
            )
        return self

    @model_validator(mode="after")
    def _every_limit_can_apply(self) -> Self:
        for earlier, later in combinations(self.limits, 2):
            if earlier.includes(later):
                raise ValueError(
                    f"every cycle that is {later.name!r} is {earlier.name!r} too, and the first "
                    f"of the limits that applies decides: list {later.name!r} first"
                )
        return self

    @property
    def gradings(self) -> tuple[Grading, ...]:
        """The first that names a class decides. If none does, it is the first graded class."""
        gradings = []
        for limit in self.limits:
            if limit.above is not None:
                gradings.append(Grading(limit.of, (limit.above,), (None, limit.name)))
            if limit.below is not None:
                gradings.append(Grading(limit.of, (limit.below,), (limit.name, None)))
        if self.ca50_limits_deg:
            gradings.append(Grading(CA50, tuple(self.ca50_limits_deg), tuple(self.classes)))
        return tuple(gradings)

    @property
    def graded_classes(self) -> list[str]:
        """The classes that follow from limits, in the firmware's order."""
        if not self.gradings:
            return []
        return [*(self.classes or [NORMAL]), *(limit.name for limit in self.limits)]

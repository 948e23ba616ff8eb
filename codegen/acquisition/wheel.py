"""A trigger wheel: the one description that the trainer, the simulators and the firmware share.

A wheel has evenly spaced *positions*, and a *tooth* at each position that is not missing. Both
count from 0 in the direction of rotation, and angles count from position 0. Tooth numbers run on
from turn to turn: on a 60-2 wheel tooth 58 is at position 60, and tooth -1 at position -3.
"""

import re
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel, ConfigDict, StrictInt, field_validator, model_validator

from crankwise.codegen.fixed import Floats, Ints

MIN_POSITIONS = 4
MAX_POSITIONS = 7200  # an encoder of 0.05 degrees
MIN_TEETH = 3  # fewer leave no regular interval to tell a gap from

_SHORT_FORM = re.compile(r"(\d{1,9})(?: *[-–−] *(\d{1,9}))?")
_SEVERAL_GAPS = re.compile(r"\d+(?: *[-–−] *\d+){2,}")
_TABLE_EXAMPLE = "{ positions = 36, missing = [13, 14, 16, 17, 34, 35] }"


class Wheel(BaseModel):
    """`Wheel.parse` and any pydantic field of this type take "60-2", "360" or a table.

    >>> Wheel.parse("60-2") == Wheel(positions=60, missing=(58, 59))
    True
    """

    model_config = ConfigDict(extra="forbid", frozen=True)

    positions: StrictInt
    missing: tuple[StrictInt, ...] = ()
    """The positions without a tooth, in rising order."""

    @classmethod
    def parse(cls, description: Any) -> Self:
        return cls.model_validate(description)

    @model_validator(mode="before")
    @classmethod
    def _from_short_form(cls, description: Any) -> Any:
        if isinstance(description, dict | Wheel):
            return description
        text = str(description).strip()
        if _SEVERAL_GAPS.fullmatch(text):
            raise ValueError(
                f'"{text}" does not say where the gaps are, and makers differ. '
                f"Write a table such as {_TABLE_EXAMPLE}"
            )
        match = _SHORT_FORM.fullmatch(text)
        if match:
            positions = int(match[1])
            missing_count = int(match[2] or 0)
            if MIN_POSITIONS <= positions <= MAX_POSITIONS and 4 * missing_count <= positions:
                missing = tuple(range(positions - missing_count, positions))
                return {"positions": positions, "missing": missing}
        raise ValueError(
            'write a wheel as "60-2", its positions less its missing teeth, even teeth or an '
            f'encoder as "360", and any other as {_TABLE_EXAMPLE}'
        )

    @field_validator("missing")
    @classmethod
    def _in_order(cls, missing: tuple[int, ...]) -> tuple[int, ...]:
        if len(set(missing)) < len(missing):
            raise ValueError("a missing position is listed twice")
        return tuple(sorted(missing))

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if not MIN_POSITIONS <= self.positions <= MAX_POSITIONS:
            raise ValueError(f"a wheel has {MIN_POSITIONS} to {MAX_POSITIONS} positions")
        if any(not 0 <= position < self.positions for position in self.missing):
            raise ValueError(
                f"positions count from 0, so a missing one lies from 0 to {self.positions - 1}"
            )
        if self.teeth < MIN_TEETH:
            raise ValueError(f"a wheel needs at least {MIN_TEETH} teeth")
        return self

    @property
    def teeth(self) -> int:
        """In one turn."""
        return self.positions - len(self.missing)

    @property
    def pitch_deg(self) -> float:
        """From one position to the next."""
        return 360 / self.positions

    @property
    def tooth_positions(self) -> Ints:
        """The position of each tooth of one turn, shaped (teeth,)."""
        return np.delete(np.arange(self.positions, dtype=np.int64), list(self.missing))

    @property
    def pitches_before(self) -> Ints:
        """For each tooth, the positions since the one before: more than 1 after a gap."""
        return np.diff(self.position_of(np.arange(-1, self.teeth)))

    @property
    def repeats(self) -> int:
        """How often the pattern of teeth comes round in one turn."""
        pitches = self.pitches_before
        for period in range(1, self.teeth):
            if self.teeth % period == 0 and np.array_equal(pitches, np.roll(pitches, period)):
                return self.teeth // period
        return 1

    @property
    def needs_index(self) -> bool:
        """The teeth alone do not tell the angle: that takes an index or a cam pulse."""
        return self.repeats > 1

    def position_of(self, tooth: ArrayLike) -> Ints:
        """The positions of these teeth, both counted on through the turns."""
        turn, tooth_in_turn = np.divmod(tooth, self.teeth)
        return turn * self.positions + self.tooth_positions[tooth_in_turn]

    def angle_of(self, tooth: ArrayLike) -> Floats:
        """The degrees from position 0 of turn 0 to these teeth."""
        return self.position_of(tooth) * 360 / self.positions

    def tooth_at_or_before(self, position: ArrayLike) -> Ints:
        """The last tooth that has passed at these positions, which need not be whole."""
        turn, position_in_turn = np.divmod(np.floor(position).astype(np.int64), self.positions)
        teeth_passed = np.searchsorted(self.tooth_positions, position_in_turn, side="right")
        return turn * self.teeth + teeth_passed - 1

    @property
    def short_form(self) -> str | None:
        """Such as "60-2" or "360", where the wheel has one."""
        missing_count = len(self.missing)
        if missing_count == 0:
            return str(self.positions)
        is_one_gap_at_end = self.missing[0] == self.positions - missing_count
        if is_one_gap_at_end and 4 * missing_count <= self.positions:
            return f"{self.positions}-{missing_count}"
        return None

    @property
    def toml(self) -> str:
        """The value of `wheel` in `crankwise.toml`."""
        if self.short_form:
            return f'"{self.short_form}"'
        return f"{{ positions = {self.positions}, missing = {list(self.missing)} }}"

    def __str__(self) -> str:
        return self.short_form or self.toml

"""A span: a stretch of the cycle that the front end serves at once. `schedule` lays them out."""

from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

SHARE_BITS = 30  # of a share of the time between two teeth
WEIGHT_BITS = 14  # of a tooth's weight in an angle


class Task(Enum):
    SAMPLES = "CW_TASK_SAMPLES"
    CRANK = "CW_TASK_CRANK"
    TURN = "CW_TASK_TURN"
    """One whole turn, from which the wheel's errors may be learnt."""


class Piece(NamedTuple):
    """Samples at even angles between two teeth. A tooth's age counts back from the span's last."""

    first_share: int
    """The first sample's place, in 2**-30 of the time from one tooth to the other."""
    step_share: int
    from_age: int
    to_age: int
    count: int  # type: ignore[assignment]


class Term(NamedTuple):
    """One tooth's part in the time at which the crank passes an angle."""

    age: int
    tooth: int
    """Within the turn."""
    weight: int
    """In Q14. An angle's weights add up to one."""


@dataclass(frozen=True)
class Span:
    """A stretch of the cycle, which is served once its last tooth has come.

    Tooth numbers count from the start of the cycle, and may lie outside it.
    """

    task: Task
    first_tooth: int
    last_tooth: int
    positions: int
    """From the first tooth to the last."""
    longest_ticks: int
    cylinder: int = 0
    opens_firing: bool = False
    closes_firing: bool = False
    is_window: bool = False
    """Its samples are those of the window, or a half of them."""
    speed_teeth: int = 0
    """The firing's speed is measured over so many teeth up to its last, or with 0 not here."""
    firing_teeth: int = 0
    """From the firing's first tooth to this span's last."""
    first_sample: int = 0
    pieces: tuple[Piece, ...] = ()
    angles: tuple[tuple[Term, ...], ...] = ()
    """The terms of each boundary between the segments of crank speed."""
    first_segment: int = 0
    turn: int = 0
    """Of the cycle."""

    @property
    def teeth(self) -> int:
        return self.last_tooth - self.first_tooth + 1

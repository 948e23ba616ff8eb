"""What cutting gives: the records of one recording."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import chain

import numpy as np

from crankwise.codegen.fixed import Floats, Ints, nearest
from crankwise.trainer.cutting.wheels.crank import Crank
from crankwise.trainer.sources import Source

MAX_RPM = 65535  # the firmware takes the speed as uint16_t


@dataclass(frozen=True)
class InTime:
    """A recording as an ECU that samples in time sees it. Ticks count from the first sample."""

    values: Floats
    """Shaped (sample, channel)."""
    teeth: Ints
    """The tick of each tooth."""
    marks: np.ndarray
    """For each tooth, whether it starts a cycle."""
    tdcs: Ints
    """The tick of each row's firing TDC."""


@dataclass(frozen=True)
class Teeth:
    """The trigger wheel through a whole recording, on the recording's own clock."""

    crank: Crank
    tdc_deg: float
    """The angle in `crank` of cylinder 1's firing TDC in cycle 1."""


@dataclass(frozen=True)
class Run:
    """A row for each firing, with its TDC at the middle sample, or for each window in time."""

    source: Source
    angles: Floats
    """Each sample's degrees after firing TDC."""
    cycles: Ints
    """Each row's cycle in the recording, from 1."""
    cylinders: Ints
    excluded: list[str | None]
    """Why a row must not be used."""
    pressure_bar: Floats | None = None
    """Shaped (row, sample), with NaN for a cylinder that has no sensor."""
    signal: Floats | None = None
    """Shaped (row, sample, channel)."""
    channels: tuple[tuple[str, str], ...] = ()
    """The name and unit of each signal channel."""
    rpm: Floats | None = None
    labels: list[str | None] | None = None
    sample_rate_hz: float | None = None
    """Of windows in time."""
    profiles: dict[str, Floats] = field(default_factory=dict)
    """What tells the revolutions apart, for `learn_templates`. Empty where nothing had to."""
    in_time: InTime | None = None
    teeth: Teeth | None = None
    """Where the recording has a crank signal."""
    pressure_rate_hz: float | None = None
    """At which the pressure was recorded, where that was in time."""
    realigned: bool = False
    """The recording is clocked by angle, and fires a revolution away from the stated TDC."""
    notes: tuple[str, ...] = ()
    """What the user should know about this recording. They do not name it."""

    @property
    def count(self) -> int:
        return len(self.cycles)

    @property
    def rpm_at_start(self) -> Ints:
        """What an ECU knows as each cycle starts: the speed of the one before. Shaped (row, 1)."""
        if self.rpm is None:
            return np.zeros((self.count, 1), dtype=np.int64)
        rows_a_cycle = int((self.cycles == self.cycles[0]).sum())
        speeds = np.append(self.rpm[:rows_a_cycle], self.rpm[:-rows_a_cycle])
        return nearest(np.clip(speeds, 0, MAX_RPM))[:, None]


def joined(pieces: Sequence[Run]) -> Run:
    """The pieces of one recording as a single run."""
    if len(pieces) == 1:
        return pieces[0]
    columns: dict = {}
    for name in ("cycles", "cylinders", "pressure_bar", "signal", "rpm", "excluded", "labels"):
        parts = [getattr(piece, name) for piece in pieces]
        if isinstance(parts[0], list):
            columns[name] = list(chain.from_iterable(parts))
        elif parts[0] is not None:
            columns[name] = np.concatenate(parts)
    return replace(pieces[-1], **columns)

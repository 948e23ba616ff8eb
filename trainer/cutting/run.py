"""What cutting gives: the records of one recording."""

from dataclasses import dataclass, field

import numpy as np

from crankwise.codegen.fixed import Floats, Ints, nearest
from crankwise.trainer.cutting.wheel import Crank
from crankwise.trainer.sources import Source


@dataclass
class Clocked:
    """A recording's channels at a fixed number of samples a record, each as one long series."""

    samples: int
    tdc: float | None
    """The sample of one of cylinder 1's TDCs, or None where there is no crank angle."""
    hop: int
    wraps: bool = False
    """Each `samples` are a record of their own, which need not follow on from the one before."""
    pressures: dict[int, Floats] = field(default_factory=dict)
    """In bar, by cylinder."""
    signals: list[Floats] = field(default_factory=list)
    channels: tuple[tuple[str, str], ...] = ()
    speed: Floats | None = None
    cam: Floats | None = None
    labels: np.ndarray | None = None
    faults: dict[tuple[str, int | None], np.ndarray] = field(default_factory=dict)
    """The samples that cannot be trusted, by the reason and the one cylinder that it concerns."""
    sample_rate_hz: float | None = None
    crank: Crank | None = None
    first_deg: float = 0.0
    """With a wheel, the angle of sample 0."""
    recorded: list[tuple[Floats, float, float]] = field(default_factory=list)
    """With a wheel, each signal as it was sampled, its rate and its start."""


@dataclass(frozen=True)
class InTime:
    """A recording for an ECU that samples in time. Times are its timer's ticks, from the first sample."""

    values: Floats
    teeth: Ints
    marks: np.ndarray
    tdcs: Ints
    """Of each row."""


@dataclass(frozen=True)
class Run:
    """A row for each firing, with its TDC at the middle sample, or for each window in time."""

    source: Source
    angles: Floats
    """Each sample's degrees after firing TDC."""
    cycles: Ints
    cylinders: Ints
    excluded: list[str | None]
    """Why a row must not be used."""
    pressure_bar: Floats | None = None
    """NaN for a cylinder with no sensor."""
    signal: Floats | None = None
    """Shaped (row, sample, channel)."""
    channels: tuple[tuple[str, str], ...] = ()
    """The name and unit of each signal channel."""
    rpm: Floats | None = None
    labels: list[str | None] | None = None
    sample_rate_hz: float | None = None
    """Of windows in time."""
    profiles: dict[str, Floats] = field(default_factory=dict)
    """What the signal and the cam look like over a cycle, where it took evidence to find the firing revolution."""
    in_time: InTime | None = None
    pressure_rate_hz: float | None = None

    @property
    def count(self) -> int:
        return len(self.cycles)

    @property
    def rpm_at_start(self) -> np.ndarray:
        """What an ECU knows as each cycle starts: the speed of the one before."""
        each = int((self.cycles == self.cycles[0]).sum())
        speeds = (
            np.zeros(self.count)
            if self.rpm is None
            else np.append(self.rpm[:each], self.rpm[:-each])
        )
        return nearest(np.clip(speeds, 0, 65535))[:, None]

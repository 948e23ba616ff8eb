"""What goes into a timed front end, and what comes out."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from crankwise.codegen.fixed import Ints
from crankwise.codegen.ir.status import Status


@dataclass(frozen=True)
class Stream:
    """What the ECU's ADC and timer see. Times are in ticks, and here they do not wrap."""

    counts: np.ndarray
    """Shaped (sample, channel). Firmware with no ADC ignores them."""
    start: int
    """The time of the first sample."""
    teeth: Ints
    """The time of each edge, spurious ones included."""
    marks: np.ndarray
    """For each edge, whether the ECU says that it starts a cycle."""
    lost: tuple[tuple[int, int], ...] = ()
    """Stretches of samples that never arrive: the first, and the one after the last."""
    fuel_cut: np.ndarray | None = None
    """For each edge, whether the ECU says that the fuel is cut."""
    repeated_to: int | None = None
    """The counts repeat to so many samples. A long pause then takes no memory."""

    @property
    def sample_count(self) -> int:
        return self.repeated_to or len(self.counts)

    def samples(self, numbers: Ints) -> np.ndarray:
        """The counts of the samples with these numbers, with a further axis for the channel."""
        return self.counts[numbers % len(self.counts)]

    @cached_property
    def arrivals(self) -> list[tuple[int, int]]:
        """The unbroken stretches of samples that do arrive, in order."""
        stretches = []
        first = 0
        for lost_from, lost_until in sorted(self.lost):
            stretches.append((first, min(lost_from, self.sample_count)))
            first = max(first, lost_until)
        stretches.append((first, self.sample_count))
        return [(first, stop) for first, stop in stretches if first < stop]


@dataclass
class Firing:
    """One cylinder's record. With any status but OK, the stages never see it."""

    cylinder: int
    status: Status = Status.OK
    time: int = 0
    """Of its last tooth."""
    rpm: int = 0
    samples: dict[int, Ints] = field(default_factory=dict)
    """By the first sample of each span, its counts, shaped (sample, channel)."""
    ports: dict[str, Ints] = field(default_factory=dict)

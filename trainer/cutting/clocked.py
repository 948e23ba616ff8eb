"""What every layout gives: a recording's channels on one clock, read a piece at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from crankwise.codegen.fixed import Floats
from crankwise.trainer.cutting.faults import Faults
from crankwise.trainer.cutting.wheels.crank import Crank
from crankwise.trainer.readers import PIECE_VALUES

# A recording of up to so many values is read once and kept.
MAX_KEPT_VALUES = 4 * PIECE_VALUES
# A longer one is judged by so many excerpts, from its start to its end...
EXCERPTS = 3
# ...each of as many cycles as fit in a piece, within these limits.
MIN_EXCERPT_CYCLES = 3
MAX_EXCERPT_CYCLES = 40


@dataclass(frozen=True)
class Piece:
    """Some consecutive samples of every channel."""

    length: int
    pressures: dict[int, Floats] = field(default_factory=dict)
    """In bar, by cylinder."""
    signals: list[Floats] = field(default_factory=list)
    speed: Floats | None = None
    """In rpm."""
    cam: Floats | None = None
    labels: np.ndarray | None = None
    faults: Faults = field(default_factory=dict)

    def taken(self, samples: slice | np.ndarray) -> "Piece":
        """Just these samples."""

        def take(series: np.ndarray | None) -> np.ndarray | None:
            return None if series is None else series[samples]

        numbers = range(self.length)[samples] if isinstance(samples, slice) else samples
        return Piece(
            length=len(numbers),
            pressures={cylinder: bar[samples] for cylinder, bar in self.pressures.items()},
            signals=[signal[samples] for signal in self.signals],
            speed=take(self.speed),
            cam=take(self.cam),
            labels=take(self.labels),
            faults={fault: marks[samples] for fault, marks in self.faults.items()},
        )


@dataclass(frozen=True)
class Clocked:
    """A recording's channels at a fixed number of samples a record, each as one long series."""

    length: int
    """Samples in all."""
    samples: int
    """In one record."""
    hop: int
    """Samples from one record to the next."""
    tdc: float | None
    """The sample of one of cylinder 1's TDCs, or None where there is no crank angle."""
    read: Callable[[int, int], Piece]
    """Takes a start and a stop, and reads those samples from the file."""
    values_a_sample: int
    """How many numbers it takes to make one sample of all channels."""
    signal_names: tuple[tuple[str, str], ...] = ()
    """The name and unit of each signal."""
    wraps: bool = False
    """Each `samples` are a record of their own, which need not follow on from the one before."""
    sample_rate_hz: float | None = None
    """Of windows in time."""
    pressure_rate_hz: float | None = None
    crank: Crank | None = None
    first_deg: float = 0.0
    """With a wheel, the crank's angle at sample 0."""
    with_crank: "Callable[[Crank], Clocked] | None" = None
    """With a wheel, gives the same channels against another reading of its teeth."""
    trusted_length: int | None = None
    """The sample from which on all are excluded, and must not sway the overview."""
    notes: tuple[str, ...] = ()

    @property
    def piece_samples(self) -> int:
        """How many samples to read at a time."""
        return PIECE_VALUES // max(self.values_a_sample, 1)

    def piece(self, start: int, stop: int) -> Piece:
        if self._is_kept:
            return self._whole.taken(slice(start, stop))
        return self.read(start, stop)

    def overview(self) -> Piece:
        """Enough to judge the recording by: all of it, or whole cycles from all over it."""
        length = max(self.trusted_length or self.length, self.samples)
        cycles = length // self.samples
        excerpt = self.piece_samples // self.samples
        excerpt = min(max(excerpt, MIN_EXCERPT_CYCLES), MAX_EXCERPT_CYCLES)
        if self._is_kept or cycles <= EXCERPTS * excerpt:
            return self.piece(0, length)
        starts = np.linspace(0, cycles - excerpt, EXCERPTS).astype(np.int64) * self.samples
        stops = starts + excerpt * self.samples
        return _end_to_end(list(map(self.read, starts.tolist(), stops.tolist())))

    @property
    def _is_kept(self) -> bool:
        return self.length * self.values_a_sample <= MAX_KEPT_VALUES

    @cached_property
    def _whole(self) -> Piece:
        return self.read(0, self.length)


def _end_to_end(pieces: Sequence[Piece]) -> Piece:
    """Their measurements, without labels or faults."""
    first = pieces[0]

    def series(name: str) -> Floats | None:
        if getattr(first, name) is None:
            return None
        return np.concatenate([getattr(piece, name) for piece in pieces])

    return Piece(
        length=sum(piece.length for piece in pieces),
        pressures={
            cylinder: np.concatenate([piece.pressures[cylinder] for piece in pieces])
            for cylinder in first.pressures
        },
        signals=[
            np.concatenate(parts)
            for parts in zip(*(piece.signals for piece in pieces), strict=True)
        ],
        speed=series("speed"),
        cam=series("cam"),
    )

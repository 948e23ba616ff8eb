"""Intervals and the overflow proof. Bounds are Python integers, so they cannot overflow."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crankwise.codegen.errors import InputError

Exact = NDArray[np.object_]


def exact(values: Any) -> Exact:
    return np.atleast_1d(np.asarray(values)).astype(object)


@dataclass(frozen=True)
class Bounds:
    """The lowest and highest value that each element of a vector can take."""

    low: Exact
    high: Exact

    @classmethod
    def each(cls, low: int, high: int, size: int = 1) -> "Bounds":
        return cls(np.full(size, int(low), dtype=object), np.full(size, int(high), dtype=object))

    @classmethod
    def of(cls, *ranges: tuple[int, int]) -> "Bounds":
        """From each element's lowest and highest value."""
        lows = np.array([int(low) for low, _ in ranges], dtype=object)
        highs = np.array([int(high) for _, high in ranges], dtype=object)
        return cls(lows, highs)

    def __len__(self) -> int:
        return len(self.low)

    def __getitem__(self, index: Any) -> "Bounds":
        return Bounds(self.low[index], self.high[index])

    @property
    def magnitudes(self) -> Exact:
        return np.maximum(-self.low, self.high)

    @property
    def peak(self) -> int:
        return int(self.magnitudes.max())

    def contains(self, other: "Bounds") -> bool:
        if len(self) != len(other):
            return False
        return bool((self.low <= other.low).all() and (other.high <= self.high).all())

    def clipped(self, low: Any, high: Any) -> "Bounds":
        return Bounds(
            np.minimum(np.maximum(self.low, low), high),
            np.minimum(np.maximum(self.high, low), high),
        )

    def times(self, factors: Any) -> "Bounds":
        from_low = self.low * exact(factors)
        from_high = self.high * exact(factors)
        return Bounds(np.minimum(from_low, from_high), np.maximum(from_low, from_high))


@dataclass(frozen=True)
class Claim:
    """An intermediate value is proved to fit a signed word."""

    stage: str
    what: str
    peak: int
    bits: int

    @property
    def headroom_bits(self) -> int:
        return self.bits - 1 - self.peak.bit_length()


@dataclass
class Proof:
    """Collects what the range rules establish, and refuses the program at the first failure."""

    claims: list[Claim] = field(default_factory=list)
    bounds: dict[str, Bounds] = field(default_factory=dict)
    stages: dict[str, Any] = field(default_factory=dict)
    """Those that are proved so far, by name."""
    stage: str = ""
    """The one that is being proved."""

    def require(self, condition: Any, what: str) -> None:
        if not np.all(condition):
            raise InputError(f"stage {self.stage!r} is malformed: it needs {what}")

    def fits(self, what: str, value: Bounds | int, bits: int) -> None:
        """Claim that a value, given by its bounds or its largest magnitude, fits a signed word."""
        if isinstance(value, Bounds):
            peak = max(-int(value.low.min()) - 1, int(value.high.max()))
        else:
            peak = int(value)
        if peak >= 2 ** (bits - 1):
            raise InputError(
                f"stage {self.stage!r} could overflow: {what} reaches {peak}, past {bits} bits"
            )
        self.claims.append(Claim(self.stage, what, peak, bits))

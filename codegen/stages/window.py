"""A window that slides along a sequence. A sequence is stored with its channels innermost."""

import numpy as np

from crankwise.codegen.fixed import Ints
from crankwise.codegen.ir.ranges import Bounds, Proof
from crankwise.codegen.stages.base import Count, Position, Record


class Window(Record):
    """A window that slides along a sequence."""

    length: Count
    """The steps of the sequence."""
    channels: Count
    places: Count
    """How often the window stops."""
    taps: Count
    stride: Count = 1
    """Steps from one place to the next."""
    dilation: Count = 1
    """Steps from one tap to the next."""
    before: Position = 0
    """Steps of padding before the sequence."""

    @classmethod
    def stepwise(cls, length: int, channels: int) -> "Window":
        """One that holds each step by itself."""
        return cls(length=length, channels=channels, places=length, taps=1)

    @property
    def span(self) -> int:
        """The steps from the first tap to the last, both included."""
        return (self.taps - 1) * self.dilation + 1

    @property
    def positions(self) -> Ints:
        """The step under each tap, shaped (place, tap). In the padding, it is none that exists."""
        starts = self.stride * np.arange(self.places) - self.before
        return starts[:, None] + self.dilation * np.arange(self.taps)

    @property
    def stop(self) -> int:
        """The step after the last one that the window reaches."""
        return (self.places - 1) * self.stride + self.span - self.before

    @property
    def is_padded(self) -> bool:
        return self.before > 0 or self.stop > self.length

    @property
    def is_whole_sequence(self) -> bool:
        return self.places == 1 and self.taps == self.length and not self.is_padded

    def slid(self, sequences: np.ndarray, padding: float = 0) -> np.ndarray:
        """What the window holds at each place, shaped (row, place, tap, channel)."""
        steps = self.positions
        is_inside = (steps >= 0) & (steps < self.length)
        # One step of padding after the end serves every tap that lies outside.
        by_step = sequences.reshape(len(sequences), self.length, self.channels)
        padded = np.pad(by_step, ((0, 0), (0, 1), (0, 0)), constant_values=padding)
        return padded[:, np.where(is_inside, steps, self.length)]

    def check(self, proof: Proof, source: Bounds) -> None:
        proof.require(len(source) == self.length * self.channels, "an input of its window's size")
        furthest = self.places * self.stride + self.taps * self.dilation + self.before
        proof.fits("a place", furthest, 31)

    def geometry(self) -> dict[str, object]:
        """The fields that the kernels' structs have in common."""
        return {key: f"{getattr(self, key)}u" for key in ("channels", "taps", "stride", "dilation")}

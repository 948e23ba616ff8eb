"""Cuts aligned series into records: a row for each firing, or for each window."""

import math
from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from crankwise.codegen.fixed import Floats
from crankwise.trainer.cutting.alignment import Alignment, firing_delays
from crankwise.trainer.cutting.channels import Channels
from crankwise.trainer.cutting.clocked import Clocked, Piece
from crankwise.trainer.cutting.run import Run, Teeth
from crankwise.trainer.sources import Source


class Cutter:
    """Knows where each cycle of one recording lies. Here cycles count from 0."""

    def __init__(self, channels: Channels, source: Source, alignment: Alignment) -> None:
        self.channels = channels
        self.source = source
        self.clocked = alignment.clocked
        self._alignment = alignment
        self._plan = channels.plan
        samples = self.clocked.samples
        self.step_deg = self._plan.engine.cycle_deg / samples
        self.delays = firing_delays(self._plan, samples)
        self.start = (round(alignment.tdc) - samples // 2) % samples
        """The first sample of the first record."""
        off_sample = round(alignment.tdc) - alignment.tdc
        self.angles = (np.arange(samples) - samples // 2 + off_sample) * self.step_deg
        self._cycle_span = max(self.delays.values()) + samples
        self.cycle_count = self._count_cycles()
        self.teeth = None
        if self.clocked.crank:
            first_deg = self.clocked.first_deg + self.start * self.step_deg
            self.teeth = Teeth(self.clocked.crank, first_deg - self.angles[0])

    def _count_cycles(self) -> int:
        clocked = self.clocked
        if clocked.wraps:
            count = clocked.length // clocked.samples
        else:
            count = (clocked.length - self.start - self._cycle_span) // clocked.hop + 1
        if count < 1:
            record = "window" if clocked.tdc is None else "cycle"
            raise self.channels.error(
                f"its {clocked.length} samples hold less than one whole {record} of "
                f"{clocked.samples}, which starts at sample {self.start + 1}. Check [data], or "
                "record for longer."
            )
        return count

    def pieces(self) -> Iterator[tuple[int, int]]:
        """The first cycle and the stop of each piece. They are of much the same size."""
        clocked = self.clocked
        samples_a_cycle = max(clocked.samples, clocked.hop) * len(self.delays)
        piece_count = math.ceil(self.cycle_count / max(clocked.piece_samples // samples_a_cycle, 1))
        return pairwise(np.linspace(0, self.cycle_count, piece_count + 1).astype(np.int64).tolist())

    def cut(self, first_cycle: int, stop_cycle: int) -> Run:
        clocked = self.clocked
        count = stop_cycle - first_cycle
        if clocked.wraps:
            piece = clocked.piece(first_cycle * clocked.samples, stop_cycle * clocked.samples)
            offsets = {cylinder: self.start + delay for cylinder, delay in self.delays.items()}
        else:
            start = self.start + first_cycle * clocked.hop
            piece = clocked.piece(start, start + (count - 1) * clocked.hop + self._cycle_span)
            offsets = self.delays
        rows = _Rows(clocked, piece, count, offsets)
        rpm = rows.rpm()
        if rpm is None and self._plan.data.speed_rpm:
            rpm = np.full(len(rows.cylinders), self._plan.data.speed_rpm)
        return Run(
            source=self.source,
            angles=self.angles,
            cycles=np.repeat(np.arange(first_cycle, stop_cycle) + 1, len(offsets)),
            cylinders=rows.cylinders,
            excluded=rows.excluded(),
            pressure_bar=rows.pressure_bar(),
            signal=rows.signal(),
            channels=clocked.signal_names,
            rpm=rpm,
            labels=rows.labels(),
            sample_rate_hz=clocked.sample_rate_hz,
            profiles=self._alignment.profiles,
            teeth=self.teeth,
            pressure_rate_hz=clocked.pressure_rate_hz,
            realigned=self._alignment.realigned,
            notes=clocked.notes,
        )


class _Rows:
    """One piece's records: cycle by cycle, and within a cycle in firing order."""

    def __init__(
        self, clocked: Clocked, piece: Piece, cycle_count: int, offsets: dict[int, int]
    ) -> None:
        """`offsets` gives the sample of the piece at which each cylinder's first record starts."""
        self._clocked = clocked
        self._piece = piece
        self._cycle_count = cycle_count
        self._offsets = offsets
        self.cylinders = np.tile(list(offsets), cycle_count)

    def _cut(self, series: np.ndarray, cylinder: int) -> np.ndarray:
        """One cylinder's records, shaped (cycle, sample)."""
        samples = self._clocked.samples
        offset = self._offsets[cylinder]
        if self._clocked.wraps:
            return np.roll(series.reshape(-1, samples), -offset, axis=1)
        windows = sliding_window_view(series[offset:], samples)
        return windows[:: self._clocked.hop][: self._cycle_count]

    def _interleaved(self, of_cylinder: Callable[[int], np.ndarray]) -> np.ndarray:
        parts = [of_cylinder(cylinder) for cylinder in self._offsets]
        if len(parts) == 1:
            return parts[0]
        return np.stack(parts, axis=1).reshape(-1, *parts[0].shape[1:])

    def pressure_bar(self) -> Floats | None:
        pressures = self._piece.pressures
        if not pressures:
            return None
        unmeasured = np.broadcast_to(np.nan, self._piece.length)
        return self._interleaved(
            lambda cylinder: self._cut(pressures.get(cylinder, unmeasured), cylinder)
        )

    def signal(self) -> Floats | None:
        signals = self._piece.signals
        if not signals:
            return None
        return self._interleaved(
            lambda cylinder: np.stack([self._cut(signal, cylinder) for signal in signals], axis=-1)
        )

    def rpm(self) -> Floats | None:
        speed = self._piece.speed
        if speed is None:
            return None
        if self._clocked.crank:
            # Against angle, the mean speed is the harmonic one.
            return 1 / self._row_means(1 / speed)
        return self._row_means(speed)

    def _row_means(self, series: np.ndarray) -> Floats:
        return self._interleaved(lambda cylinder: self._cut(series, cylinder).mean(axis=1))

    def labels(self) -> list[str | None] | None:
        """A record during which the label changes has none."""
        labels = self._piece.labels
        if labels is None:
            return None
        if self._clocked.wraps:
            return np.repeat(labels[:: self._clocked.samples], len(self._offsets)).tolist()
        changes = np.append(False, labels[1:] != labels[:-1])
        firsts = self._interleaved(lambda cylinder: self._cut(labels, cylinder)[:, 0])
        change_counts = self._interleaved(
            lambda cylinder: self._cut(changes, cylinder)[:, 1:].sum(axis=1)
        )
        return np.where(change_counts > 0, np.array(None), firsts).tolist()

    def excluded(self) -> list[str | None]:
        reasons = np.full(len(self.cylinders), None, dtype=object)
        for fault, marks in reversed(self._piece.faults.items()):
            if not marks.any():
                continue
            is_touched = self._row_means(marks) > 0
            if fault.cylinder:
                is_touched &= self.cylinders == fault.cylinder
            reasons[is_touched] = fault.reason
        return reasons.tolist()

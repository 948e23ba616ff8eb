"""Recordings that are cut already: a record a row, or a cycle a column."""

from dataclasses import dataclass, replace

import numpy as np

from crankwise.codegen.fixed import Floats
from crankwise.codegen.stages.base import MAX_SAMPLES
from crankwise.trainer import units
from crankwise.trainer.cutting.channels import Channels, Series
from crankwise.trainer.cutting.clocked import Clocked, Piece
from crankwise.trainer.cutting.faults import without_gaps
from crankwise.trainer.readers import Channel

MIN_SAMPLES = 8
# Steps of angle that differ by more than this share are uneven, and not merely rounded.
UNEVEN_STEP_SHARE = 0.25


@dataclass(frozen=True)
class _Matrix:
    """One quantity's records: a matrix of the file, or some of a table's columns."""

    name: str
    unit: str
    parts: list[Channel]
    in_rows: bool

    @property
    def shape(self) -> tuple[int, int]:
        """Records, and samples in each."""
        first = self.parts[0]
        rows = first.length
        columns = first.shape[1] if first.ndim == 2 else len(self.parts)
        return (rows, columns) if self.in_rows else (columns, rows)

    def read(self, channels: Channels, start: int, stop: int) -> Floats:
        """Shaped (record, sample)."""
        if self.in_rows:
            return np.column_stack([channels.numbers(part, start, stop) for part in self.parts])
        if self.parts[0].ndim == 2:
            return channels.numbers(self.parts[0].transposed(), start, stop)
        return np.array([channels.numbers(part) for part in self.parts[start:stop]])


@dataclass(frozen=True)
class _Angles:
    stated: Floats
    grid: Floats
    """Even steps over one cycle, as fine as the finest that are stated."""

    def on_grid(self, records: Floats) -> Floats:
        if len(self.stated) == len(self.grid):
            return records
        return np.array([np.interp(self.grid, self.stated, record) for record in records])


def in_matrices(channels: Channels) -> Clocked:
    plan = channels.plan
    matrices = _Matrices(channels)
    samples = matrices.samples
    if matrices.angles:
        tdc_deg = plan.data.tdc_offset_deg - matrices.angles.grid[0]
    else:
        tdc_deg = plan.tdc_deg
    has_angle = bool(matrices.pressures or plan.data.pressure or matrices.angles or plan.states_tdc)
    return Clocked(
        length=matrices.record_count * samples,
        samples=samples,
        hop=samples,
        tdc=tdc_deg / plan.engine.cycle_deg * samples if has_angle else None,
        read=matrices.read,
        values_a_sample=1 + len(matrices.pressures) + len(matrices.signals),
        signal_names=tuple((matrix.name, matrix.unit) for matrix in matrices.signals),
        wraps=True,
        sample_rate_hz=None if has_angle else plan.data.sample_rate_hz,
    )


class _Matrices:
    def __init__(self, channels: Channels) -> None:
        self._channels = channels
        plan = channels.plan
        angle = channels.named(plan.data.angle, "angle")
        self.angles = _column_angles(channels, angle) if angle else None
        self._named = [channels.label, channels.speed, angle, *channels.pressures.values()]
        self._named += [
            channels.recording.channel(wanted, "signal")
            for wanted in plan.data.signal
            if channels.recording.has(wanted)
        ]

        self.pressures = {
            cylinder: self._matrix(channel, "pressure")
            for cylinder, channel in channels.pressures.items()
        }
        if plan.labels_from_pressure and not plan.data.pressure and not channels.predicting:
            self.pressures = {1: self._the_rest("pressure")}
        self.signals = []
        if plan.data.signal:
            self.signals = [self._matrix(channel, "signal") for channel in channels.signals]
        elif channels.signal_use is True:
            self.signals = [self._the_rest("signal")]

        matrices = [*self.pressures.values(), *self.signals] or [self._stand_in()]
        self.record_count, stated_samples = matrices[0].shape
        self.samples = len(self.angles.grid) if self.angles else stated_samples
        self._check_shapes(matrices)

    def _matrix(self, channel: Channel, key: str) -> _Matrix:
        """A named matrix, or in a table of cycles a named column, which is one cycle."""
        in_rows = self._channels.plan.data.layout == "rows"
        if in_rows and channel.ndim != 2:
            raise self._channels.error(
                f'with layout = "rows", {key} names a matrix, or is left out for a single table.'
            )
        return _Matrix(channel.name, channel.unit, [channel], in_rows)

    def _the_rest(self, key: str) -> _Matrix:
        """All the columns that no key names, or the file's only matrix."""
        layout = self._channels.plan.data.layout
        rest = [part for part in self._channels.recording.channels if part not in self._named]
        rest = [part for part in rest if not part.counts_rows]
        if not rest or (len(rest) > 1 and any(part.ndim > 1 for part in rest)):
            raise self._channels.error(
                f'with layout = "{layout}", {key} must name one of its matrices.'
            )
        return _Matrix(key, "", rest, layout == "rows")

    def _stand_in(self) -> _Matrix:
        """Labels by file or column read no matrix, but their records must be the signal's."""
        wanted = self._channels.plan.data.signal
        if wanted:
            return self._matrix(self._channels.recording.channel(wanted[0], "signal"), "signal")
        return self._the_rest("signal")

    def _check_shapes(self, matrices: list[_Matrix]) -> None:
        channels = self._channels
        stated_samples = len(self.angles.stated) if self.angles else self.samples
        is_alike = all(
            matrix.shape == (self.record_count, stated_samples)
            and all(part.length == matrix.parts[0].length for part in matrix.parts)
            for matrix in matrices
        )
        for_each_record = filter(None, (channels.label, channels.speed))
        if not is_alike or any(c.length not in (1, self.record_count) for c in for_each_record):
            raise channels.error(
                "its channels differ in their number of records or samples. Export them together."
            )
        expected = channels.plan.data.samples_per_cycle
        if not MIN_SAMPLES <= self.samples <= MAX_SAMPLES or expected not in (None, self.samples):
            raise channels.error(
                f"its records have {self.samples} samples, not "
                f"{expected or f'{MIN_SAMPLES} to {MAX_SAMPLES}'}. "
                "Check layout and samples_per_cycle."
            )

    def read(self, start: int, stop: int) -> Piece:
        """`start` and `stop` fall between records."""
        channels = self._channels
        first = start // self.samples
        end = stop // self.samples
        pressures = {}
        for cylinder, matrix in self.pressures.items():
            bar = self._series(matrix, first, end) * self._bar_per_unit(matrix)
            pressures[cylinder] = Series(matrix.name, bar)
        signals = [Series(matrix.name, self._series(matrix, first, end)) for matrix in self.signals]
        piece = channels.checked_piece(stop - start, pressures, signals, self.samples)

        def at_each_sample(by_record: np.ndarray) -> np.ndarray:
            return np.repeat(np.broadcast_to(by_record, end - first), self.samples)

        def records_of(channel: Channel) -> tuple[int, int]:
            return (0, 1) if channel.length == 1 else (first, end)

        faults = piece.faults
        speed = None
        if channels.speed:
            rpm = channels.rpm(*records_of(channels.speed))
            mean_rpm = rpm.reshape(len(rpm), -1).mean(axis=1)
            speed, new_faults = without_gaps(channels.speed.name, at_each_sample(mean_rpm))
            faults = faults | new_faults
        labels = None
        if channels.label:
            texts = channels.recording.labels(channels.label, *records_of(channels.label))
            labels = at_each_sample(texts)
        return replace(piece, speed=speed, labels=labels, faults=faults)

    def _series(self, matrix: _Matrix, first: int, end: int) -> Floats:
        records = matrix.read(self._channels, first, end)
        return (self.angles.on_grid(records) if self.angles else records).ravel()

    def _bar_per_unit(self, matrix: _Matrix) -> float:
        """A heading may give the unit of the first column alone, but others must not differ."""
        first = matrix.parts[0]
        for part in matrix.parts:
            if not units.same_unit(part.unit, first.unit):
                raise self._channels.error(
                    f"{first.name!r} is in {first.unit} and {part.name!r} in {part.unit}, so not "
                    "every column is a cycle of the pressure. Name it as [data] pressure."
                )
        return self._channels.bar_per_unit(first)


def _column_angles(channels: Channels, angle: Channel) -> _Angles:
    cycle_deg = channels.plan.engine.cycle_deg
    angles = channels.series(angle) * channels.recording.factor(angle, units.ANGLE)
    steps = np.diff(angles)
    rises = len(angles) >= MIN_SAMPLES and steps.min() > 0
    # The last angle may be the first of the next cycle, or a step short of it.
    if not rises or not -1.01 * steps.max() <= np.ptp(angles) - cycle_deg <= steps.min():
        raise channels.error(
            f"angle = {channels.plan.data.angle!r} runs from {angles[0]:g} to {angles[-1]:g}, and "
            f"must rise through one whole cycle of {cycle_deg} degrees. Check [data] angle and "
            "[engine] strokes."
        )
    is_uneven = np.ptp(steps) > UNEVEN_STEP_SHARE * np.median(steps)
    samples = round(cycle_deg / (steps.min() if is_uneven else steps.mean()))
    grid = angles[0] + np.arange(min(samples, MAX_SAMPLES + 1)) * cycle_deg / samples
    return _Angles(angles, grid)

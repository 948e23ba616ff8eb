"""Cuts a recording into cycles, each with firing TDC at its middle sample."""

from dataclasses import dataclass, replace

import numpy as np

from crankwise.codegen.fixed import Floats, nearest
from crankwise.codegen.stages.base import MAX_SAMPLES
from crankwise.trainer.config import Config
from crankwise.trainer.readers import Channel, Recording, read
from crankwise.trainer.sources import Source


@dataclass(frozen=True)
class Run:
    """The whole cycles of one recording. Arrays have a row a cycle."""

    source: Source
    count: int
    angles: Floats
    """Each sample's degrees after firing TDC."""
    pressure_bar: Floats | None = None
    signal: Floats | None = None
    """Shaped (cycle, sample, channel)."""
    channels: tuple[tuple[str, str], ...] = ()
    """The name and unit of each signal channel."""
    rpm: Floats | None = None
    labels: list[str | None] | None = None

    @property
    def rpm_at_start(self) -> np.ndarray:
        """What an ECU knows as each cycle starts: the speed of the one before."""
        speeds = np.zeros(self.count) if self.rpm is None else np.append(self.rpm[0], self.rpm[:-1])
        return nearest(np.clip(speeds, 0, 65535))[:, None]


def cut_run(config: Config, source: Source, with_signal: bool) -> Run:
    recording = read(source.path, config.data.decimal)
    run = (_cut_rows if config.data.layout == "rows" else _cut_continuous)(config, source, recording, with_signal)
    if config.data.speed_rpm:
        return replace(run, rpm=np.full(run.count, config.data.speed_rpm))
    return run


def label_texts(recording: Recording, channel: Channel) -> list[str | None]:
    """Labels as text, with numbers in one spelling, so that 1 and 1.0 are one class."""
    cells = channel.cells() if channel.cells else [None] * len(channel.values)
    texts = [
        f"{number:.15g}" if np.isfinite(number) else " ".join(str(cell or "").split()) or None
        for number, cell in zip(channel.values.tolist(), cells, strict=True)
    ]
    if garbled := next((text for text in texts if text and "\ufffd" in text), None):
        raise recording.error(f"the label {garbled!r} is not UTF-8 text. Save the file as UTF-8.")
    return [None if text and text.lower() == "nan" else text for text in texts]


def _firing_sample(config: Config, samples: int, pressure: Floats | None) -> float:
    """The first firing TDC. Of the two revolutions, it is on the one with the higher pressure."""
    tdc = config.data.tdc_deg / 720 * samples % samples
    if pressure is None:
        return tdc
    mean_cycle = pressure.reshape(-1)[: pressure.size // samples * samples].reshape(-1, samples).mean(axis=0)
    near = np.arange(-samples // 24, samples // 24 + 1)
    return max((tdc, (tdc + samples / 2) % samples), key=lambda at: mean_cycle[(round(at) + near) % samples].mean())


def _angles(samples: int, tdc: float) -> Floats:
    return (np.arange(samples) - samples // 2 + round(tdc) - tdc) * 720 / samples


def _cut_continuous(config: Config, source: Source, recording: Recording, with_signal: bool) -> Run:
    data, samples = config.data, config.data.samples_per_cycle or 0
    lengths: dict[str, int] = {}

    def series(wanted: int | str, key: str) -> Floats:
        channel = recording.channel(wanted, key)
        if channel.values.ndim != 1:
            raise recording.error(f'{channel.name!r} is a matrix. If each row is a cycle, set [data] layout = "rows".')
        if key != "speed" or len(channel.values) > 1:
            lengths[channel.name] = len(channel.values)
        return recording.numbers(channel).astype(np.float64)

    pressure = None if data.pressure is None else series(data.pressure, "pressure") * data.bar_per_unit
    signals = [series(channel, "signal") for channel in data.signal] if with_signal else []
    speed = None if data.speed is None else series(data.speed, "speed")
    labels = None
    if config.labels.source == "column" and config.labels.column:
        labels = label_texts(recording, recording.channel(config.labels.column, "column"))
        lengths["the labels"] = len(labels)
    if len(set(lengths.values())) > 1:
        sizes = ", ".join(f"{name} {length}" for name, length in lengths.items())
        raise recording.error(f"its channels differ in length ({sizes}). Export them at one rate, and whole.")
    length = max(lengths.values(), default=0)
    tdc = _firing_sample(config, samples, pressure if length >= samples else None)
    start = (round(tdc) - samples // 2) % samples
    count = (length - start) // samples
    if count < 1:
        raise recording.error(
            f"its {length} samples hold less than one whole cycle of {samples}, which starts at sample {start + 1}. "
            "Check samples_per_cycle and tdc_deg, or record for longer."
        )

    def cut(values: np.ndarray) -> np.ndarray:
        return values[start : start + count * samples].reshape(count, samples)

    return Run(
        source,
        count,
        _angles(samples, tdc),
        pressure_bar=None if pressure is None else cut(pressure),
        signal=np.stack([cut(signal) for signal in signals], axis=-1) if signals else None,
        channels=tuple((c.name, c.unit) for c in (recording.channel(s, "signal") for s in data.signal[: len(signals)])),
        rpm=None if speed is None else cut(np.broadcast_to(speed, length)).mean(axis=1),
        # A cycle during which the label changes has none.
        labels=None
        if labels is None
        else [row[0] if len(set(row)) == 1 else None for row in cut(np.array(labels, dtype=object))],
    )


def _cut_rows(config: Config, source: Source, recording: Recording, with_signal: bool) -> Run:
    data = config.data
    label = (
        recording.channel(config.labels.column, "column")
        if config.labels.source == "column" and config.labels.column
        else None
    )
    speed = None if data.speed is None else recording.channel(data.speed, "speed")
    others = [channel for channel in recording.channels if channel is not label and channel is not speed]

    def matrix(wanted: int | str | None, key: str) -> Floats:
        """A named matrix, or else all the other columns."""
        if wanted is not None and (channel := recording.channel(wanted, key)).values.ndim == 2:
            return recording.numbers(channel).astype(np.float64)
        if wanted is not None or (len(others) > 1 and any(channel.values.ndim > 1 for channel in others)):
            raise recording.error(
                f'with layout = "rows", {key} names a matrix, or is left out where the file is one table.'
            )
        return np.column_stack([recording.numbers(channel) for channel in others]).astype(np.float64)

    has_pressure = data.pressure is not None or config.labels.source == "ca50"
    pressure = matrix(data.pressure, "pressure") * data.bar_per_unit if has_pressure else None
    signals = ([matrix(wanted, "signal") for wanted in data.signal] or [matrix(None, "signal")]) if with_signal else []
    labels = None if label is None else label_texts(recording, label)
    matrices = signals if pressure is None else [pressure, *signals]
    count, samples = matrices[0].shape if matrices else (len(labels or []), data.samples_per_cycle or 8)
    per_row = {len(c.values) for c in (label, speed) if c and c.values.size > 1}
    if any(other.shape != (count, samples) for other in matrices) or per_row - {count}:
        raise recording.error("its channels differ in their number of rows or samples. Export them together.")
    if not 8 <= samples <= MAX_SAMPLES or data.samples_per_cycle not in (None, samples):
        expected = data.samples_per_cycle or f"8 to {MAX_SAMPLES}"
        raise recording.error(f"its rows have {samples} samples, not {expected}. Check layout and samples_per_cycle.")
    tdc = _firing_sample(config, samples, pressure)
    tdc = samples // 2 if pressure is None and data.tdc_deg == 360 else tdc
    turn = samples // 2 - round(tdc)
    speeds = None if speed is None else recording.numbers(speed).astype(np.float64)
    return Run(
        source,
        count,
        _angles(samples, tdc),
        pressure_bar=None if pressure is None else np.roll(pressure, turn, axis=1),
        signal=np.roll(np.stack(signals, axis=-1), turn, axis=1) if signals else None,
        channels=tuple((str(name), "") for name in data.signal or ["signal"]),
        rpm=None if speeds is None else np.broadcast_to(speeds.reshape(len(speeds), -1).mean(axis=1), count),
        labels=labels,
    )

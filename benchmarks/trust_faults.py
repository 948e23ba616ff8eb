"""Faults of a sensor, its wiring and the ECU, applied to a run's unbroken vibration.

They are written apart from those that training learns from.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from scipy.signal import butter, lfilter, square

from crankwise.codegen.acquisition.timed import timed_of
from crankwise.codegen.fixed import Floats
from crankwise.codegen.program import Signal
from crankwise.trainer.cutting import Run

WINDOW_DEG = (-22, 57)
SPIKE_S = 1e-4
BLOCK_SAMPLES = 256
LOST_EVERY = 8  # cycles


@dataclass(frozen=True)
class Wave:
    counts: Floats
    rate_hz: float
    tdcs: Floats
    """The sample at each firing TDC."""
    samples_a_degree: Floats
    """At each firing."""
    rng: np.random.Generator

    @property
    def seconds(self) -> Floats:
        return np.arange(len(self.counts)) / self.rate_hz

    def white(self) -> Floats:
        return self.rng.normal(size=len(self.counts))

    def stretches(self, length_deg: float) -> list[slice]:
        """One in each firing's window, anywhere."""
        starts_deg = self.rng.uniform(WINDOW_DEG[0], WINDOW_DEG[1] - length_deg, len(self.tdcs))
        starts = self.tdcs + starts_deg * self.samples_a_degree
        stops = starts + length_deg * self.samples_a_degree
        return [slice(int(start), int(stop)) for start, stop in zip(starts, stops, strict=True)]


Fault = Callable[[Wave], Floats]


def with_fault(run: Run, signal: Signal, fault: Fault) -> Run:
    assert run.signal is not None and run.rpm is not None
    (counts_per_unit,) = signal.counts_per_unit
    rng = np.random.default_rng(round(run.rpm.sum()))
    timed = timed_of(signal)
    if timed and timed.sampling and run.in_time:
        ticks = timed.sampling.ticks_per_sample
        rate_hz = timed.timer_hz / ticks
        counts = run.in_time.values[:, 0] * counts_per_unit
        wave = Wave(counts, rate_hz, run.in_time.tdcs / ticks, rate_hz / (6 * run.rpm), rng)
        values = fault(wave)[:, None] / counts_per_unit
        return replace(run, in_time=replace(run.in_time, values=values))
    samples_a_degree = np.full(run.count, signal.samples / signal.cycle_deg)
    rate_hz = 6 * run.rpm.mean() * samples_a_degree[0]
    tdcs = (np.arange(run.count) + 0.5) * signal.samples
    wave = Wave(run.signal.ravel() * counts_per_unit, rate_hz, tdcs, samples_a_degree, rng)
    return replace(run, signal=fault(wave).reshape(run.signal.shape) / counts_per_unit)


@cache
def gain(factor: float) -> Fault:
    return lambda wave: factor * wave.counts


def late(degrees: float) -> Fault:
    def fault(wave: Wave) -> Floats:
        places = np.arange(len(wave.counts))
        delays = degrees * np.interp(places, wave.tdcs, wave.samples_a_degree)
        return wave.counts[np.round(places - delays).astype(int) % len(places)]

    return fault


def filtered(kind: str, corner_hz: float, order: int) -> Fault:
    return lambda wave: lfilter(*butter(order, corner_hz, kind, fs=wave.rate_hz), wave.counts)


def saturated(share: float) -> Fault:
    """An amplifier that clips at this share of the typical firing's peak, before some noise."""

    def fault(wave: Wave) -> Floats:
        peaks = [np.abs(part).max() for part in np.array_split(wave.counts, len(wave.tdcs))]
        top = share * np.median(peaks)
        return np.clip(wave.counts, -top, top) + wave.white()

    return fault


def noise_below(corner_hz: float | None) -> Fault:
    """As loud as the engine was."""

    def fault(wave: Wave) -> Floats:
        noise = wave.white()
        if corner_hz:
            noise = lfilter(*butter(2, corner_hz, fs=wave.rate_hz), noise)
        return noise * wave.counts.std() / noise.std()

    return fault


def hum(wave: Wave) -> Floats:
    return 300 * np.sin(2 * np.pi * 50 * wave.seconds) + wave.white()


def pwm_line(wave: Wave) -> Floats:
    return 80 * square(2 * np.pi * 400 * wave.seconds) + wave.white()


def dropouts(wave: Wave) -> Floats:
    """Over a fifth of each window, there is only the ADC's own noise."""
    counts = wave.counts.copy()
    floor = 0.5 * wave.white()
    for stretch in wave.stretches(np.ptp(WINDOW_DEG) / 5):
        counts[stretch] = floor[stretch]
    return counts


def spikes(wave: Wave) -> Floats:
    """One in each window, of half the range of a 12-bit ADC."""
    counts = wave.counts.copy()
    for stretch in wave.stretches(1):
        counts[stretch.start :][: round(SPIKE_S * wave.rate_hz)] += 1024 * wave.rng.choice([-1, 1])
    return counts


def lost_blocks(wave: Wave) -> Floats:
    """Now and then a record's first block is lost, so that the others come early."""
    records = wave.counts.reshape(len(wave.tdcs), -1).copy()
    struck = slice(LOST_EVERY - 1, None, LOST_EVERY)
    records[struck] = np.roll(records[struck], -BLOCK_SAMPLES, axis=1)
    return records.ravel()


def swapped_blocks(wave: Wave) -> Floats:
    """The driver hands over the wrong half of its double buffer."""
    counts = wave.counts.copy()
    whole = len(counts) - len(counts) % (2 * BLOCK_SAMPLES)
    counts[:whole] = counts[:whole].reshape(-1, 2, BLOCK_SAMPLES)[:, ::-1].ravel()
    return counts


FOREIGN: dict[str, Fault] = {
    "50 Hz hum": hum,
    "Noise below 500 Hz": noise_below(500),
    "Noise below 3 kHz": noise_below(3000),
    "White noise": noise_below(None),
    "Reversed polarity": gain(-1),
    "The wrong revolution": late(360),
    "A rectified signal": lambda wave: np.abs(wave.counts),
    "A PWM line (not in training)": pwm_line,
    "Blocks swapped in pairs (not in training)": swapped_blocks,
    "Played backwards (not in training)": lambda wave: wave.counts[::-1].copy(),
}
MISLEADING: dict[str, Fault] = {
    "A tooth early": late(-6),
    "A tooth late": late(6),
    "Loose sensor, first order": filtered("low", 500, 1),
    "Loose sensor, second order": filtered("low", 500, 2),
    "High-pass, first order": filtered("high", 300, 1),
    "High-pass, second order": filtered("high", 300, 2),
    "A dropout": dropouts,
    "An ignition spike": spikes,
}

"""Inputs that no engine gives, made to reach every clamp, extreme and boundary of a program."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from crankwise.codegen.fixed import INT16_MAX, INT32_MAX, INT32_MIN, Ints, nearest
from crankwise.codegen.ir.names import CYLINDER, RPM, SAMPLES
from crankwise.codegen.program import Program, Signal

INT16_MIN = -INT16_MAX - 1
SPEEDS = (0, 65535, 1, 1500, 32768)  # rpm
CHANNEL_DELAY = 3  # samples from one channel to the next, so that swapped channels show
CALIBRATION_SPREADS = (0.02, 0.1, 0.3, 1.0, 1e9, 1e9)  # of each value; the last reach the ends


def each_cylinder(signal: Signal | None, count: int) -> Ints:
    """A column of `count` cylinders, in turn."""
    cylinders = signal.cylinders if signal else 1
    return 1 + np.arange(count)[:, None] % cylinders


def hostile_records(signal: Signal) -> tuple[list[str], dict[str, Any]]:
    """The name of each record, and the records."""
    waves = _waves(signal)
    inputs = {
        RPM: np.resize(SPEEDS, (len(waves), 1)),
        CYLINDER: each_cylinder(signal, len(waves)),
    }
    if not signal.channels:
        return [f"number {number}" for number in range(len(waves))], inputs
    delays = CHANNEL_DELAY * np.arange(len(signal.channels))
    records = [
        np.column_stack([np.roll(wave, delay) for delay in delays]).ravel()
        for wave in waves.values()
    ]
    return list(waves), {SAMPLES: np.array(records).astype(np.int16), **inputs}


def _waves(signal: Signal) -> dict[str, Ints]:
    rng = np.random.default_rng(0)
    count = signal.samples
    low, high = signal.limits
    time = np.arange(count)
    half_periods = sorted({1, 2, 7, *(max(count // parts, 1) for parts in (160, 8, 2))})
    reaches = {"full-scale": (low, high), "out-of-range": (INT16_MIN, INT16_MAX)}
    waves = {}
    for reach, (bottom, top) in reaches.items():
        waves[f"{reach} low constant"] = np.full(count, bottom)
        waves[f"{reach} high constant"] = np.full(count, top)
        waves[f"{reach} noise"] = rng.integers(bottom, top + 1, count)
        waves[f"{reach} random extremes"] = rng.choice([bottom, top], count)
        for half in half_periods:
            square_wave = np.where(time // half % 2, bottom, top)
            waves[f"{reach} square wave of period {2 * half}"] = square_wave
        for place in (0, count // 2, count - 1):
            floor = bottom if place else signal.middle
            waves[f"{reach} impulse at {place}"] = np.where(time == place, top, floor)
    waves["silence"] = np.full(count, signal.middle)
    waves["a few counts"] = signal.middle + rng.integers(-2, 3, count)
    around_the_limits = rng.choice([low - 1, low, high, high + 1], count)
    waves["just past the limits"] = np.clip(around_the_limits, INT16_MIN, INT16_MAX)
    waves["ramp"] = nearest(np.linspace(low, high, count))
    sweep = np.sin(np.pi * time**2 / (2 * count))
    waves["full-scale sweep"] = signal.middle + nearest((high - signal.middle) * sweep)
    return waves


def hostile_ports(program: Program, count: int) -> dict[str, Ints]:
    """For each port, `count` rows: its ends, random values, and ever smaller ripples on a level."""
    rng = np.random.default_rng(0)
    ports = {}
    for port in program.ports:
        levels = port.low + (port.high - port.low) * rng.random((count, 1)) ** 4
        ripples = np.geomspace(port.high - port.low + 1, 1, count)[:, None]
        rows = levels + ripples * rng.normal(size=(count, port.size))
        rows[0::8] = port.low
        rows[1::8] = rng.choice([port.low, port.high], rows[1::8].shape)
        rows[2::8] = port.high
        ports[port.name] = nearest(np.clip(rows, port.low, port.high))
    return ports


def hostile_features(typical: Ints, count: int = 240) -> Ints:
    """The ends of int32, and rows that stray from typical ones by ever more."""
    rng = np.random.default_rng(0)
    width = typical.shape[1]
    extremes = [np.full((1, width), value) for value in (INT32_MIN, INT32_MAX, 0, -1)]
    extremes.append(rng.choice([INT32_MIN, INT32_MAX], (8, width)))
    extremes.append(rng.integers(INT32_MIN, INT32_MAX, (8, width)))
    spread = np.ptp(typical.astype(np.int64), axis=0) + 1
    strays = rng.normal(size=(count, width)) * spread * np.geomspace(0.02, 100, count)[:, None]
    strayed = np.clip(rng.choice(typical, count) + strays, INT32_MIN, INT32_MAX)
    return np.concatenate([*extremes, nearest(strayed)])


def hostile_calibrations(program: Program) -> Iterator[dict[str, tuple[int, ...]]]:
    """Some near the generated one, and some at the ends of what `init` accepts."""
    if not program.parameters:
        return
    rng = np.random.default_rng(0)
    for spread in CALIBRATION_SPREADS:
        changes = {}
        for parameter in program.parameters:
            generated = np.array(parameter.values)
            strays = spread * (np.abs(generated) + 20) * rng.normal(size=len(generated))
            values = nearest(np.clip(generated + strays, parameter.low, parameter.high))
            if parameter.rising:
                values = np.unique(values)
            if len(values) == len(generated):
                changes[parameter.name] = tuple(values.tolist())
        yield changes

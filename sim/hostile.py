"""Inputs that no engine gives, made to reach every clamp, extreme and boundary of a program."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from crankwise.codegen.fixed import INT32_MAX, INT32_MIN, Ints, nearest
from crankwise.codegen.ir.graph import CYLINDER, RPM, SAMPLES
from crankwise.codegen.program import Program, Signal


def each_cylinder(signal: Signal | None, count: int) -> Ints:
    return 1 + np.arange(count)[:, None] % (len(signal.firing_deg) if signal else 1)


def hostile_records(signal: Signal) -> tuple[list[str], dict[str, Any]]:
    """The name of each record, and the records."""
    rng = np.random.default_rng(0)
    count, (low, high) = signal.samples, signal.limits
    time = np.arange(count)
    waves: dict[str, Any] = {}
    for reach, (bottom, top) in {
        "full-scale": (low, high),
        "out-of-range": (-32768, 32767),
    }.items():
        waves[f"{reach} low constant"] = np.full(count, bottom)
        waves[f"{reach} high constant"] = np.full(count, top)
        waves[f"{reach} noise"] = rng.integers(bottom, top + 1, count)
        waves[f"{reach} random extremes"] = rng.choice([bottom, top], count)
        for half in sorted({1, 2, 7, max(count // 160, 1), max(count // 8, 1), max(count // 2, 1)}):
            waves[f"{reach} square wave of period {2 * half}"] = np.where(
                time // half % 2, bottom, top
            )
        for place in (0, count // 2, count - 1):
            waves[f"{reach} impulse at {place}"] = np.where(
                time == place, top, bottom if place else signal.middle
            )
    waves["silence"] = np.full(count, signal.middle)
    waves["a few counts"] = signal.middle + rng.integers(-2, 3, count)
    waves["just past the limits"] = np.clip(
        rng.choice([low - 1, low, high, high + 1], count), -32768, 32767
    )
    waves["ramp"] = nearest(np.linspace(low, high, count))
    waves["full-scale sweep"] = signal.middle + nearest(
        (high - signal.middle) * np.sin(np.pi * time**2 / (2 * count))
    )
    # Each channel is delayed a little more, so that swapped channels show.
    channels = range(len(signal.channels))
    samples = np.array(
        [
            np.stack([np.roll(wave, 3 * c) for c in channels], axis=1).ravel()
            for wave in waves.values()
        ]
    )
    speeds = np.resize([0, 65535, 1, 1500, 32768], (len(samples), 1))
    return list(waves), {
        SAMPLES: samples.astype(np.int16),
        RPM: speeds,
        CYLINDER: each_cylinder(signal, len(samples)),
    }


def hostile_features(typical: Ints, count: int = 240) -> Ints:
    """The ends of int32, and rows that stray from typical ones by ever more."""
    rng = np.random.default_rng(0)
    width = typical.shape[1]
    extremes = [np.full((1, width), value) for value in (INT32_MIN, INT32_MAX, 0, -1)]
    extremes.append(rng.choice([INT32_MIN, INT32_MAX], (8, width)))
    extremes.append(rng.integers(INT32_MIN, INT32_MAX, (8, width)))
    spread = np.ptp(typical.astype(np.int64), axis=0) + 1
    straying = rng.normal(size=(count, width)) * spread * np.geomspace(0.02, 100, count)[:, None]
    return np.concatenate(
        [*extremes, nearest(np.clip(rng.choice(typical, count) + straying, INT32_MIN, INT32_MAX))]
    )


def hostile_calibrations(program: Program) -> Iterator[dict[str, tuple[int, ...]]]:
    """Some near the generated one, and some at the ends of what `init` accepts."""
    rng = np.random.default_rng(0)
    for spread in (0.02, 0.1, 0.3, 1.0, 1e9, 1e9) if program.parameters else ():
        changes = {}
        for own in program.parameters:
            strayed = own.values + spread * (np.abs(own.values) + 20) * rng.normal(
                size=len(own.values)
            )
            values = nearest(np.clip(strayed, own.low, own.high))
            if not own.rising or len(set(values)) == len(values):
                changes[own.name] = tuple((np.sort(values) if own.rising else values).tolist())
        yield changes

"""A test campaign on a single-cylinder HCCI engine. It knows nothing of classes or features."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from scipy.signal import lfilter

from crankwise.codegen.fixed import Floats
from crankwise.sim.engines import cylinder
from crankwise.sim.engines.block import Block, Shaker, digitise
from crankwise.sim.engines.cylinder import Firing
from crankwise.sim.engines.recipe import SimulatedRun

SAMPLES = 7200
ANGLES = np.arange(SAMPLES) * 720 / SAMPLES - 360
SPEEDS_RPM = (917.0, 2293.0)
FUEL_MG = (6.8, 18.3)
# Most operating points are tuned well, and a few are retarded: the mean CA50 at each quantile of the runs.
PHASING = ([0.0, 0.70, 0.90, 0.95, 1.0], [2.5, 7.0, 9.5, 13.5, 25.0])
# Angle, strength at 1500 rpm and timing jitter in degrees. Valves strike hardest when they seat.
VALVES = (
    (cylinder.INTAKE_OPENS, 4.0, 0.8),
    (cylinder.INTAKE_CLOSES, 14.0, 0.8),
    (cylinder.EXHAUST_OPENS, 5.0, 0.8),
    (cylinder.EXHAUST_CLOSES, 12.0, 0.8),
)

CONFIG = """\
name = "hcci"

[engine]
bore_mm = 84.0
stroke_mm = 90.0
rod_mm = 159.0
compression_ratio = 11.5

[data]
files = ["runs/*{suffix}"]
simulated = true
signal = "vibration"
pressure = "pressure"
speed = "rpm"
samples_per_cycle = 7200
tdc_deg = 360.0

[labels]
classes = ["normal", "late", "very_late"]
ca50_limits_deg = [12, 20]

[features]
set = "phasing"  # or "spectral", the paper's six features

[model]
kind = "mlp"

[target]
cpu = "cortex-m4"
clock_mhz = 80
max_rpm = 2300
"""


def _drift(rng: np.random.Generator, cycles: int, memory: float) -> Floats:
    """A column with unit variance in which each cycle remembers the last."""
    shocks = rng.normal(size=cycles + 50)
    return lfilter([np.sqrt(1 - memory**2)], [1, -memory], shocks)[50:, None]


@dataclass(frozen=True)
class Hcci:
    runs: int = 55
    cycles: int = 50
    misfires: float = 0.0
    seed: int = 0
    block: Block = field(default_factory=Block)

    def config(self, suffix: str) -> str:
        return CONFIG.format(suffix=suffix)

    def simulate(self) -> Iterator[SimulatedRun]:
        rng = np.random.default_rng(self.seed)
        # A Latin hypercube, so that every campaign covers the whole envelope.
        speeds, fuels = (
            rng.permutation(np.linspace(*span, self.runs)) for span in (SPEEDS_RPM, FUEL_MG)
        )
        phasings = np.interp(rng.permutation((np.arange(self.runs) + 0.5) / self.runs), *PHASING)
        for number, (own, *point) in enumerate(
            zip(rng.spawn(self.runs), speeds, fuels, phasings, strict=True), 1
        ):
            yield self._record(f"run_{number:03}", self.firing(own, *point), own)

    def firing(
        self, rng: np.random.Generator, rpm: float, fuel_mg: float, phasing: float
    ) -> Firing:
        cycles = self.cycles
        # A late burn leaves hotter residual gas, so the next cycle tends to be early; retarded points scatter more.
        scatter = (0.6 + 0.13 * phasing) * _drift(rng, cycles, -0.3) + 0.4 * _drift(
            rng, cycles, 0.9
        )
        ca50 = phasing + scatter
        fuel = fuel_mg * (1 + 0.015 * _drift(rng, cycles, 0.0))
        duration = (11 + 0.75 * np.maximum(ca50, 0)) * (12 / fuel) ** 0.35 * (rpm / 1500) ** 0.2
        # Some fuel reacts during recompression or escapes unburnt; the shares give the study's range of IMEP.
        burnt = 0.82 - 0.008 * (fuel_mg - FUEL_MG[0]) - 0.004 * np.maximum(ca50 - 10, 0)
        misfired = rng.random((cycles, 1)) < self.misfires
        return Firing(
            rpm=np.clip(rpm * (1 + 0.0015 * _drift(rng, cycles, 0.8)), *SPEEDS_RPM),
            fuel_kg=fuel * 1e-6,
            burnt_share=np.where(misfired, 0.04 * rng.random((cycles, 1)), burnt),
            ca50=ca50,
            duration_deg=duration * np.exp(0.05 * _drift(rng, cycles, 0.0)),
            charge_temperature=560 - 6 * (fuel_mg - 12) - 1.5 * scatter,
        )

    def _record(self, name: str, firing: Firing, rng: np.random.Generator) -> SimulatedRun:
        bar = cylinder.pressure(firing, ANGLES) / 1e5
        steps = np.diff(bar.ravel(), prepend=bar[0, 0]).reshape(bar.shape)
        impacts, shaker = impacts_of(firing, bar, rng), Shaker(self.block, rng)
        rates = firing.rpm[:, 0] / 120 * SAMPLES
        vibration = np.concatenate(
            [
                shaker.ring(self.block.forces(*piece), rate)
                for *piece, rate in zip(steps, impacts, rates, strict=True)
            ]
        )
        offset = drifting_offset(rng, self.cycles, np.arange(bar.size) / SAMPLES)
        measured = bar.ravel() + offset + 0.03 * rng.normal(size=bar.size)
        return SimulatedRun(
            name,
            channels={
                "pressure [bar]": digitise(measured, -16, 112),
                "vibration [m/s^2]": digitise(vibration, -128, 128),
                "rpm": np.repeat(firing.rpm[:, 0].round(1), SAMPLES).astype(np.float32),
            },
            truth=truth_of(firing, bar),
        )


def drifting_offset(rng: np.random.Generator, cycles: int, at: Floats) -> Floats:
    """A piezoelectric sensor has no absolute level, and what level it has drifts. `at` counts in cycles."""
    knots = rng.uniform(-2, 2) + np.cumsum(0.08 * rng.normal(size=cycles + 1))
    return np.interp(at, np.arange(cycles + 1), knots)


def truth_of(firing: Firing, bar: Floats) -> dict[str, np.ndarray]:
    return {
        "cycle": np.arange(1, len(bar) + 1),
        "ca50": np.where(firing.burnt_share[:, 0] > 0.5, firing.ca50[:, 0], np.nan),
        "imep_bar": bar @ np.gradient(cylinder.volume(ANGLES)) / cylinder.SWEPT,
        "rpm": firing.rpm[:, 0],
    }


def impacts_of(firing: Firing, bar: Floats, rng: np.random.Generator) -> Floats:
    speed = firing.rpm[:, 0] / 1500
    events: list[tuple[float | Floats, Floats, float]] = [
        (angle, strength * speed, jitter) for angle, strength, jitter in VALVES
    ]
    # The piston crosses its clearance soon after each TDC, pushed by the gas above it.
    events.append((7 + 3 * speed, 0.09 * bar[:, SAMPLES // 2 + 50] * speed**0.5, 1.5))
    events.append((-352.0, 1.2 * speed, 1.5))
    impacts, cycles = np.zeros_like(bar), np.arange(len(bar))
    for angle, strength, jitter in events:
        angles = angle + 0.5 * jitter * rng.normal() + jitter * rng.normal(size=len(bar))
        places = np.round((angles + 360) / 720 * SAMPLES).astype(int) % SAMPLES
        impacts[cycles, places] += strength * np.exp(
            0.1 * rng.normal() + 0.15 * rng.normal(size=len(bar))
        )
    return impacts

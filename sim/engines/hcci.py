"""A test campaign on a single-cylinder HCCI engine. It knows nothing of classes or features."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter

from crankwise.codegen.fixed import Floats
from crankwise.sim.engines import cylinder
from crankwise.sim.engines.block import KNOCK_SENSOR, Block, Shaker, digitise
from crankwise.sim.engines.cylinder import Firing
from crankwise.sim.engines.knock import Ringing, ringing
from crankwise.sim.engines.recipe import SimulatedRun

SAMPLES = 7200
ANGLES = np.arange(SAMPLES) * 720 / SAMPLES - 360
SPEEDS_RPM = (917.0, 2293.0)
FUEL_MG = (6.8, 18.3)
# Most operating points are tuned well and a few are retarded: the runs' mean CA50 by quantile.
PHASING_QUANTILES = (0.0, 0.70, 0.90, 0.95, 1.0)
PHASING_DEG = (2.5, 7.0, 9.5, 13.5, 25.0)
REFERENCE_RPM = 1500
REFERENCE_FUEL_MG = 12
MISFIRE_BURNT_SHARE = 0.04  # the most of its fuel that a misfire burns
SETTLING_CYCLES = 50  # of a drift, before the run starts

PRESSURE_SPAN_BAR = (-16, 112)
PRESSURE_NOISE_BAR = 0.03
# A piezoelectric sensor has no absolute level, and what level it has drifts by so much a cycle.
MAX_OFFSET_BAR = 2
OFFSET_DRIFT_BAR = 0.08
VIBRATION_SPAN = (-128, 128)  # m/s²
KNOCK_SPAN = (-1024, 1024)  # m/s², which leaves room for heavy knock


class Impact(NamedTuple):
    """One knock of metal on metal in every cycle."""

    angle: float | Floats
    strength: float | Floats
    jitter_deg: float


# At the reference speed. Valves strike hardest when they seat.
VALVES = (
    Impact(cylinder.INTAKE_OPENS, strength=4.0, jitter_deg=0.8),
    Impact(cylinder.INTAKE_CLOSES, strength=14.0, jitter_deg=0.8),
    Impact(cylinder.EXHAUST_OPENS, strength=5.0, jitter_deg=0.8),
    Impact(cylinder.EXHAUST_CLOSES, strength=12.0, jitter_deg=0.8),
)
SLAP_JITTER_DEG = 1.5
# An impact's strength varies by these shares RMS.
STRENGTH_SPREAD_BY_RUN = 0.1
STRENGTH_SPREAD_BY_CYCLE = 0.15

CONFIG = """\
name = "hcci"

[engine]
bore_mm = 84.0
stroke_mm = 90.0
rod_mm = 159.0
compression_ratio = 11.5
{engine}
[data]
files = ["runs/*{suffix}"]
simulated = true
signal = "vibration"
{pressure}{clock}
[labels]
classes = ["normal", "late", "very_late"]
ca50_limits_deg = [12, 20]
{limits}
[features]
{features}

[model]
kind = "mlp"

[target]
cpu = "cortex-m4"
clock_mhz = 80
max_rpm = 2300
{target}"""
RIG_LINES = {
    "engine": "",
    "pressure": 'pressure = "pressure"\n',
    "clock": 'speed = "rpm"\nsamples_per_cycle = 7200\ntdc_deg = 360.0\n',
    "target": "",
    "limits": "",
    "features": 'set = "phasing"  # or "spectral", the paper\'s six features',
}
"""What fills `CONFIG` for one cylinder that is clocked by crank angle."""
KNOCK_LINES = {
    "limits": 'limits = [{ class = "knock", of = "knock_bar", above = 1.0 }]\n',
    "features": 'set = ["phasing", "knock"]',
}


@dataclass(frozen=True)
class Hcci:
    runs: int = 55
    cycles: int = 50
    misfires: float = 0.0
    """The share of cycles."""
    seed: int = 0
    campaign: int = 0
    """Another value records as many other runs of the same engine."""
    knock: float = 0.0
    """The chance that a typical burn knocks. Faster ones are likelier to."""
    block: Block | None = None
    """By default the paper's, or with knock the same block under a production knock sensor."""

    @property
    def heard_block(self) -> Block:
        return self.block or (KNOCK_SENSOR if self.knock else Block())

    @property
    def config_lines(self) -> dict[str, str]:
        return RIG_LINES | (KNOCK_LINES if self.knock else {})

    def config(self, suffix: str) -> str:
        return CONFIG.format(suffix=suffix, **self.config_lines)

    def campaign_rng(self) -> np.random.Generator:
        return np.random.default_rng([self.seed, self.campaign] if self.campaign else self.seed)

    def simulate(self) -> Iterator[SimulatedRun]:
        rng = self.campaign_rng()
        # A Latin hypercube, so that every campaign covers the whole envelope.
        speeds = rng.permutation(np.linspace(*SPEEDS_RPM, self.runs))
        fuels = rng.permutation(np.linspace(*FUEL_MG, self.runs))
        phasings = self.phasings(rng)
        for run, run_rng in enumerate(rng.spawn(self.runs)):
            firing = self.firing(run_rng, speeds[run], fuels[run], phasings[run])
            yield self._record(f"run_{run + 1:03}", firing, run_rng)

    def phasings(self, rng: np.random.Generator) -> Floats:
        """One cylinder's mean CA50 in each run."""
        quantiles = rng.permutation((np.arange(self.runs) + 0.5) / self.runs)
        return np.interp(quantiles, PHASING_QUANTILES, PHASING_DEG)

    def firing(
        self, rng: np.random.Generator, rpm: float, fuel_mg: float, phasing: float
    ) -> Firing:
        """The cycles of one cylinder at one operating point, whose mean CA50 is `phasing`."""

        def drift(memory: float) -> Floats:
            return _drift(rng, self.cycles, memory)

        # A late burn leaves hotter residual gas, so the next cycle tends to be early.
        # Retarded points scatter more, and the walls' temperature wanders slowly.
        scatter = (0.6 + 0.13 * phasing) * drift(-0.3) + 0.4 * drift(0.9)
        ca50 = phasing + scatter
        cycle_fuel_mg = fuel_mg * (1 + 0.015 * drift(0.0))
        # A later, leaner or faster cycle burns over more degrees.
        duration_deg = 11 + 0.75 * np.maximum(ca50, 0)
        duration_deg *= (REFERENCE_FUEL_MG / cycle_fuel_mg) ** 0.35
        duration_deg *= (rpm / REFERENCE_RPM) ** 0.2
        # Some fuel reacts during recompression or escapes unburnt. This gives the study's IMEP.
        burnt_share = 0.82 - 0.008 * (fuel_mg - FUEL_MG[0]) - 0.004 * np.maximum(ca50 - 10, 0)
        is_misfire = rng.random((self.cycles, 1)) < self.misfires
        cycle_rpm = np.clip(rpm * (1 + 0.0015 * drift(0.8)), *SPEEDS_RPM)
        misfire_share = MISFIRE_BURNT_SHARE * rng.random((self.cycles, 1))
        return Firing(
            rpm=cycle_rpm,
            fuel_kg=cycle_fuel_mg * 1e-6,
            burnt_share=np.where(is_misfire, misfire_share, burnt_share),
            ca50=ca50,
            duration_deg=duration_deg * np.exp(0.05 * drift(0.0)),
            charge_temperature=560 - 6 * (fuel_mg - REFERENCE_FUEL_MG) - 1.5 * scatter,
        )

    def ringing(self, firing: Firing, bar: Floats, rng: np.random.Generator) -> Ringing:
        """Without knock it draws nothing from `rng`."""
        if not self.knock:
            return Ringing.silent(bar)
        return ringing(firing, bar, ANGLES, self.knock, rng)

    def truth(self, firing: Firing, bar: Floats, waves: Ringing) -> dict[str, np.ndarray]:
        """The columns of `truth.csv`, for pressures shaped (cycle, angle)."""
        burns = firing.burnt_share[:, 0] > cylinder.MIN_BURNT_SHARE
        columns = {
            "cycle": np.arange(1, len(bar) + 1),
            "ca50": np.where(burns, firing.ca50[:, 0], np.nan),
            "imep_bar": bar @ np.gradient(cylinder.volume(ANGLES)) / cylinder.SWEPT,
            "rpm": firing.rpm[:, 0],
        }
        if self.knock:
            columns["knock_bar"] = waves.amplitudes_bar
        return columns

    def _record(self, name: str, firing: Firing, rng: np.random.Generator) -> SimulatedRun:
        bar = cylinder.pressure(firing, ANGLES) / 1e5
        waves = self.ringing(firing, bar, rng)
        steps = steps_of((bar + waves.at_wall).ravel()).reshape(bar.shape)
        impacts = impacts_of(firing, bar, rng)
        block = self.heard_block
        shaker = Shaker(block, rng)
        rates_hz = firing.rpm[:, 0] / 120 * SAMPLES
        vibration = [
            shaker.ring(block.forces(steps[cycle], impacts[cycle]), rates_hz[cycle])
            for cycle in range(self.cycles)
        ]
        in_cycles = np.arange(bar.size) / SAMPLES
        sensed_bar = (bar + waves.at_sensor).ravel()
        span = KNOCK_SPAN if self.knock else VIBRATION_SPAN
        return SimulatedRun(
            name,
            channels={
                "pressure [bar]": measured_pressure(sensed_bar, in_cycles, self.cycles, rng),
                "vibration [m/s^2]": digitise(np.concatenate(vibration), *span),
                "rpm": np.repeat(firing.rpm[:, 0].round(1), SAMPLES).astype(np.float32),
            },
            truth=self.truth(firing, bar, waves),
        )


def _drift(rng: np.random.Generator, cycles: int, memory: float) -> Floats:
    """A column with unit variance, in which each cycle keeps `memory` of the last."""
    shocks = rng.normal(size=cycles + SETTLING_CYCLES)
    return lfilter([np.sqrt(1 - memory**2)], [1, -memory], shocks)[SETTLING_CYCLES:, None]


def measured_pressure(
    bar: Floats, in_cycles: Floats, cycle_count: int, rng: np.random.Generator
) -> np.ndarray:
    """What the sensor and its ADC make of a pressure. `in_cycles` says when each sample is."""
    first_offset = rng.uniform(-MAX_OFFSET_BAR, MAX_OFFSET_BAR)
    offsets = first_offset + np.cumsum(OFFSET_DRIFT_BAR * rng.normal(size=cycle_count + 1))
    offset = np.interp(in_cycles, np.arange(cycle_count + 1), offsets)
    noise = PRESSURE_NOISE_BAR * rng.normal(size=len(bar))
    return digitise(bar + offset + noise, *PRESSURE_SPAN_BAR)


def impacts_of(firing: Firing, bar: Floats, rng: np.random.Generator) -> Floats:
    """The strength of the impact at each sample, shaped (cycle, angle) and mostly 0."""
    speed = firing.rpm[:, 0] / REFERENCE_RPM
    valves = [valve._replace(strength=valve.strength * speed) for valve in VALVES]
    # The piston crosses its clearance soon after each TDC, pushed by the gas above it.
    bar_at_5_deg = bar[:, SAMPLES // 2 + 50]
    firing_slap = Impact(7 + 3 * speed, 0.09 * bar_at_5_deg * speed**0.5, SLAP_JITTER_DEG)
    overlap_slap = Impact(-352.0, 1.2 * speed, SLAP_JITTER_DEG)

    impacts = np.zeros_like(bar)
    cycles = np.arange(len(bar))
    for impact in (*valves, firing_slap, overlap_slap):
        run_angle = impact.angle + 0.5 * impact.jitter_deg * rng.normal()
        angles = run_angle + impact.jitter_deg * rng.normal(size=len(bar))
        samples = np.round((angles + 360) / 720 * SAMPLES).astype(int) % SAMPLES
        by_run = STRENGTH_SPREAD_BY_RUN * rng.normal()
        by_cycle = STRENGTH_SPREAD_BY_CYCLE * rng.normal(size=len(bar))
        impacts[cycles, samples] += impact.strength * np.exp(by_run + by_cycle)
    return impacts


def strokes_at(angles: Floats, tdcs: Floats, bar: Floats, impacts: Floats) -> tuple[Floats, Floats]:
    """One cylinder's pressure and impacts at other crank angles, which rise.

    `bar` and `impacts` are shaped (cycle, angle), and `tdcs` has the angle of each cycle's TDC.
    """
    grid = (tdcs[:, None] + ANGLES).ravel()
    # An impact is shared between the samples on either side, so that none is lost.
    struck_so_far = np.interp(angles, grid, impacts.cumsum())
    return np.interp(angles, grid, bar.ravel()), steps_of(struck_so_far)


def steps_of(series: Floats) -> Floats:
    """How much each sample is above the one before."""
    return np.diff(series, prepend=series[0])

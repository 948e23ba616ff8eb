"""The pressure in a diesel's common rail, on fuel with water emulsified in it."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.signal import lfilter, resample_poly

from crankwise.codegen.fixed import Floats
from crankwise.sim.engines.block import digitise
from crankwise.sim.engines.recipe import SimulatedRun

RATE_HZ = 200
OVERSAMPLING = 100
FINE_HZ = RATE_HZ * OVERSAMPLING
WINDOW = 50
SETTLING_SAMPLES = 4 * WINDOW
SPAN_BAR = (0, 2200)  # in 16 bits
NOISE_BAR = 0.05

SPEEDS_RPM = (900, 1200, 1500, 1700, 2000)
# The governor lets the speed wander by this share RMS, anew after so many seconds.
SPEED_SPREAD = 0.005
SPEED_HOLD_S = 0.5

VISCOSITY_BY_WATER = {
    0.0: 6.24,
    1.3: 9.478,
    1.5: 9.49,
    2.0: 9.52,
    5.0: 9.71,
    10.0: 10.01,
    20.0: 10.61,
}
"""The paper's measurements in centipoise, by the percentage of water."""
DIESEL_MODULUS_BAR = 16_000.0
WATER_MODULUS_BAR = 24_000.0
DIESEL_DENSITY = 830.0  # kg/m³
WATER_DENSITY = 1000.0

RAIL_MM3 = 20_000.0
LINES_M = (0.62, 0.27)  # from the rail to the injectors, and to the pump
NOZZLE_MM2 = 0.11
PILOT_MM3 = 1.5
PILOT_LEAD_S = 1.6e-3
DOSE_SPREAD = 0.02  # RMS share, from injection to injection
LEAKAGE = 12  # mm³/s for each bar, at a viscosity of one centipoise
REGULATOR_RATE = 20  # 1/s, at which it bleeds off any lasting difference

CONFIG = f"""\
name = "rail"

[data]
files = ["runs/*/*{{suffix}}"]  # a folder for each emulsion
simulated = true
{{channels}}
sample_rate_hz = {RATE_HZ}
window_samples = {WINDOW}
adc_bits = 16

[labels]
from = "folder"

[features]
set = "raw"
difference = true  # the network then standardises, by the mean and deviation of the training runs
with_speed = {{with_speed}}

[model]
kind = "cnn"

[compare]
paper = "rail_pressure"
"""


@dataclass(frozen=True)
class RailPressure:
    runs: int = 105
    cycles: int = 60
    """Windows in a run."""
    seed: int = 0
    stacked: bool = False
    """A run holds all five speeds side by side, as the paper's input does."""

    def config(self, suffix: str) -> str:
        if self.stacked:
            names = ", ".join(f'"rail_{rpm}"' for rpm in SPEEDS_RPM)
            return CONFIG.format(suffix=suffix, channels=f"signal = [{names}]", with_speed="false")
        channels = 'signal = "rail"\nspeed = "rpm"'
        return CONFIG.format(suffix=suffix, channels=channels, with_speed="true")

    def simulate(self) -> Iterator[SimulatedRun]:
        points = list(product(SPEEDS_RPM, VISCOSITY_BY_WATER))
        for run, rng in enumerate(np.random.default_rng(self.seed).spawn(self.runs)):
            rpm, water = points[run % len(points)]
            if self.stacked:
                channels = {
                    f"rail_{speed} [bar]": self._rail(speed, water, rng) for speed in SPEEDS_RPM
                }
            else:
                channels = {
                    "rail [bar]": self._rail(rpm, water, rng),
                    "rpm": np.full(self.cycles * WINDOW, rpm, np.float32),
                }
            name = f"water_{water:04.1f}/run_{run + 1:03}"
            yield SimulatedRun(name, channels, {"water_percent": [water]})

    def _rail(self, rpm: float, water_percent: float, rng: np.random.Generator) -> np.ndarray:
        """The pump fills the rail and the injectors drain it. Injections also ring the lines."""
        fuel = _Fuel.of(water_percent, warmth=rng.normal())
        set_bar = 250 + 0.2 * rpm
        angles = _crank_angles(rpm, OVERSAMPLING * (self.cycles * WINDOW + SETTLING_SAMPLES), rng)
        injected = _injected(fuel, angles, rpm, set_bar, rng)
        drained = injected + set_bar * LEAKAGE / fuel.viscosity / FINE_HZ
        strokes = _pump_strokes(angles)
        pumped = strokes * drained.mean() / strokes.mean()

        bar_a_mm3 = fuel.modulus_bar / RAIL_MM3
        pressure = lfilter([bar_a_mm3], [1, REGULATOR_RATE / FINE_HZ - 1], pumped - drained)
        for length_m in LINES_M:
            # Each line rings like an organ pipe that is closed at one end.
            radians_a_sample = np.pi / 2 * fuel.sound_speed / length_m / FINE_HZ
            damping = 0.006 * np.sqrt(fuel.viscosity / length_m)
            pole = np.exp(radians_a_sample * (1j - damping))
            pressure -= lfilter([2 * bar_a_mm3], [1, -pole], injected).real
        sensed = set_bar + resample_poly(pressure, 1, OVERSAMPLING)[SETTLING_SAMPLES:]
        return digitise(sensed + NOISE_BAR * rng.normal(size=len(sensed)), *SPAN_BAR, bits=16)


@dataclass(frozen=True)
class _Fuel:
    water_share: float
    viscosity: float
    """In centipoise."""
    modulus_bar: float
    density: float

    @classmethod
    def of(cls, water_percent: float, warmth: float) -> "_Fuel":
        """`warmth` is in standard deviations of the temperature from run to run."""
        water = water_percent / 100
        compressibility = (1 - water) / DIESEL_MODULUS_BAR + water / WATER_MODULUS_BAR
        return cls(
            water_share=water,
            viscosity=VISCOSITY_BY_WATER[water_percent] * (1 - 0.01 * warmth),
            modulus_bar=(1 - 0.002 * warmth) / compressibility,
            density=(1 - water) * DIESEL_DENSITY + water * WATER_DENSITY,
        )

    @property
    def sound_speed(self) -> float:
        return float(np.sqrt(1e5 * self.modulus_bar / self.density))


def _crank_angles(rpm: float, sample_count: int, rng: np.random.Generator) -> Floats:
    seconds = np.arange(sample_count) / FINE_HZ
    first_deg = 720 * rng.random()
    knots = np.arange(0, seconds[-1] + 1, SPEED_HOLD_S)
    speed_shares = np.interp(seconds, knots, 1 + SPEED_SPREAD * rng.normal(size=len(knots)))
    return first_deg + speed_shares.cumsum() * 6 * rpm / FINE_HZ


def _injected(
    fuel: _Fuel, angles: Floats, rpm: float, rail_bar: float, rng: np.random.Generator
) -> Floats:
    """The mm³ in each sample, of a pilot and a main injection every half turn."""
    # A thicker blend flows more slowly.
    discharge = 0.9 - 0.01 * fuel.viscosity
    mm3_a_second = NOZZLE_MM2 * discharge * np.sqrt(2e5 * rail_bar / fuel.density) * 1e3
    # Water does not burn, so the same power takes more of the blend.
    mean_dose_mm3 = (8 + rpm / 250) / (1 - fuel.water_share)
    injection = (angles // 180).astype(np.int64)
    doses_mm3 = mean_dose_mm3 * (1 + DOSE_SPREAD * rng.normal(size=injection[-1] + 1))
    since_s = angles % 180 / (6 * rpm)
    pilot = np.clip(since_s * mm3_a_second, 0, PILOT_MM3)
    main = np.clip((since_s - PILOT_LEAD_S) * mm3_a_second, 0, doses_mm3[injection])
    return np.diff(pilot + main, prepend=0).clip(0)


def _pump_strokes(angles: Floats) -> Floats:
    """The delivery of three pistons, of which the first is the weakest."""
    first, second, third = (np.sin(np.radians(angles + lead)).clip(0) for lead in (0, 120, 240))
    return first**2 + second + third

"""The pressure in a diesel's common rail, on fuel with water emulsified in it."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.signal import lfilter, resample_poly

from crankwise.sim.engines.block import digitise
from crankwise.sim.engines.recipe import SimulatedRun

RATE_HZ, WINDOW, FINER = 200, 50, 100
SPEEDS_RPM = (900, 1200, 1500, 1700, 2000)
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
RAIL_MM3, LINES_M = 20_000.0, (0.62, 0.27)
DIESEL, WATER = (16_000.0, 830.0), (24_000.0, 1000.0)  # bulk modulus in bar, and density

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
        stack = "signal = [" + ", ".join(f'"rail_{rpm}"' for rpm in SPEEDS_RPM) + "]"
        channels = stack if self.stacked else 'signal = "rail"\nspeed = "rpm"'
        return CONFIG.format(
            suffix=suffix, channels=channels, with_speed=str(not self.stacked).lower()
        )

    def simulate(self) -> Iterator[SimulatedRun]:
        points = list(product(SPEEDS_RPM, VISCOSITY_BY_WATER))
        for number, rng in enumerate(np.random.default_rng(self.seed).spawn(self.runs)):
            rpm, water = points[number % len(points)]
            if self.stacked:
                channels = {f"rail_{own} [bar]": self._rail(own, water, rng) for own in SPEEDS_RPM}
            else:
                channels = {
                    "rail [bar]": self._rail(rpm, water, rng),
                    "rpm": np.full(self.cycles * WINDOW, rpm, "f4"),
                }
            yield SimulatedRun(
                f"water_{water:04.1f}/run_{number + 1:03}", channels, {"water_percent": [water]}
            )

    def _rail(self, rpm: float, water_percent: float, rng: np.random.Generator) -> np.ndarray:
        """The pump fills the rail and the injectors drain it. Each injection also rings the lines, like organ pipes."""
        water, rate, settling = water_percent / 100, RATE_HZ * FINER, 4 * WINDOW
        warmth = rng.normal()  # the fuel's temperature differs a little from run to run
        viscosity = VISCOSITY_BY_WATER[water_percent] * (1 - 0.01 * warmth)
        modulus = (1 - 0.002 * warmth) / ((1 - water) / DIESEL[0] + water / WATER[0])
        density, bar = (1 - water) * DIESEL[1] + water * WATER[1], 250 + 0.2 * rpm
        seconds = np.arange(FINER * (self.cycles * WINDOW + settling)) / rate
        knots = np.arange(0, seconds[-1] + 1, 0.5)  # the governor lets the speed wander
        angles = (
            720 * rng.random()
            + np.interp(seconds, knots, 1 + 0.005 * rng.normal(size=len(knots))).cumsum()
            * 6
            * rpm
            / rate
        )
        # Water does not burn, so the same power takes more of the blend, which a thicker one also delivers more slowly.
        flow = 0.11 * (0.9 - 0.01 * viscosity) * np.sqrt(2e5 * bar / density) * 1e3
        injection = (angles // 180).astype(np.int64)
        doses = (
            (8 + rpm / 250)
            / (1 - water)
            * (1 + 0.02 * rng.normal(size=injection[-1] + 1))[injection]
        )
        since = angles % 180 / (6 * rpm)
        injected = np.diff(
            np.clip(since * flow, 0, 1.5) + np.clip((since - 1.6e-3) * flow, 0, doses), prepend=0
        ).clip(0)
        drained, stroke = (
            injected + bar * 12 / viscosity / rate,
            np.sin(np.radians(angles)).clip(0) ** 2,
        )
        stroke = (
            stroke
            + np.sin(np.radians(angles + 120)).clip(0)
            + np.sin(np.radians(angles + 240)).clip(0)
        )
        # The pressure regulator bleeds off any lasting difference.
        pressure = lfilter(
            [modulus / RAIL_MM3],
            [1, 20 / rate - 1],
            stroke * drained.mean() / stroke.mean() - drained,
        )
        for length in LINES_M:
            turn = np.pi / 2 * np.sqrt(1e5 * modulus / density) / length / rate
            pole = np.exp(turn * (1j - 0.006 * np.sqrt(viscosity / length)))
            pressure -= lfilter([2 * modulus / RAIL_MM3], [1, -pole], injected).real
        sensed = bar + resample_poly(pressure, 1, FINER)[settling:]
        return digitise(sensed + 0.05 * rng.normal(size=len(sensed)), 0, 2200, 16)

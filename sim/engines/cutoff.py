"""A four-cylinder engine on its mounts, with a three-axis accelerometer, running whole or with one cylinder cut."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from scipy.signal import resample_poly

from crankwise.codegen.fixed import Floats
from crankwise.sim.engines import cylinder, hcci
from crankwise.sim.engines.block import Block, Shaker, digitise
from crankwise.sim.engines.recipe import SimulatedRun

RATE_HZ, WINDOW, RPM, ORDER = 12_800, 2048, 1500, (1, 3, 4, 2)
FUEL_MG_BY_LOAD = {0: 6.0, 15: 8.0, 30: 10.0}
# Roll and pitch on the mounts come first, then the block's own modes.
BLOCK = Block(
    frequencies_hz=(11.0, 17.0, 420.0, 760.0, 1350.0, 2300.0),
    damping=(0.15, 0.12, 0.05, 0.05, 0.04, 0.04),
    gas_coupling=(0.04, 0.03, 2.0, -3.0, 3.5, 3.0),
    impact_coupling=(0.0, 0.0, 0.3, 0.5, -0.7, 1.0),
)

CONFIG = f"""\
name = "cutoff"

[data]
files = ["runs/*/*{{suffix}}"]  # a folder for each load
simulated = true
signal = ["x", "y", "z"]
sample_rate_hz = {RATE_HZ}
window_samples = {WINDOW}

[labels]
from = "file"
pattern = "(.*)_take"

[features]
set = "statistics"

[model]
kind = "transformer"

[compare]
paper = "cylinder_cutoff"
selectors = ["none", "pca", "mrmr", "chi2", "relieff", "anova", "kruskal"]
by_folder = true
"""


@dataclass(frozen=True)
class CylinderCutoff:
    runs: int = 60
    cycles: int = 40
    """Windows in a run."""
    seed: int = 0

    def config(self, suffix: str) -> str:
        return CONFIG.format(suffix=suffix)

    def simulate(self) -> Iterator[SimulatedRun]:
        rng, modes = np.random.default_rng(self.seed), len(BLOCK.frequencies_hz)
        # Every cylinder rolls the engine alike, and pitches it by its distance from the middle.
        places = np.arange(4)[:, None] - 1.5
        shapes = np.hstack(
            [np.ones((4, 1)), places / 1.5, np.cos(places * np.arange(1, modes - 1) + 1)]
        )
        paths = shapes * rng.normal(size=(3, 1, modes)) + 0.1 * rng.normal(size=(3, 4, modes))
        points = list(product(FUEL_MG_BY_LOAD, range(5)))
        for number, own in enumerate(rng.spawn(self.runs)):
            take, (load, cut) = number // len(points) + 1, points[number % len(points)]
            state = f"cut_{cut}" if cut else "normal"
            channels = dict(
                zip(
                    ("x [m/s^2]", "y [m/s^2]", "z [m/s^2]"),
                    self._axes(load, cut, paths, own),
                    strict=True,
                )
            )
            yield SimulatedRun(
                f"load_{load}/{state}_take{take}",
                channels,
                {"state": [state], "load_percent": [load]},
            )

    def _axes(
        self, load: int, cut: int, paths: Floats, rng: np.random.Generator
    ) -> Iterator[np.ndarray]:
        rpm, settling = RPM * (1 + 0.02 * rng.normal()), 4 * WINDOW
        angles = 720 * rng.random() + 6 * rpm * np.arange(2 * (self.cycles * WINDOW + settling)) / (
            2 * RATE_HZ
        )
        engine, forces = (
            hcci.Hcci(cycles=int(angles[-1] // 720) + 3),
            np.zeros((3, paths.shape[2], len(angles))),
        )
        # The governor holds the speed, so three cylinders take the fuel of four.
        fuel = FUEL_MG_BY_LOAD[load] * (4 / 3 if cut else 1)
        for place, number in enumerate(ORDER):
            firing = engine.firing(rng, rpm, fuel * (1 + 0.04 * rng.normal()), 8 + rng.normal())
            firing = replace(firing, burnt_share=firing.burnt_share * (number != cut))
            bar = cylinder.pressure(firing, hcci.ANGLES) / 1e5
            grid = (
                720 * (np.arange(-1, engine.cycles - 1)[:, None] + place / 4) + hcci.ANGLES
            ).ravel()
            steps, impacts = (
                np.diff(felt := np.interp(angles, grid, values), prepend=felt[0])
                for values in (bar.ravel(), hcci.impacts_of(firing, bar, rng).cumsum())
            )
            forces += paths[:, number - 1, :, None] * BLOCK.forces(steps, impacts)
        for own in forces:
            motion = resample_poly(Shaker(BLOCK, rng).ring(own, 2 * RATE_HZ), 1, 2)
            yield digitise(motion[settling:], -256, 256, 16)

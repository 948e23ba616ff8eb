"""A four-cylinder engine on its mounts, heard on three axes, whole or with one cylinder cut."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from scipy.signal import resample_poly

from crankwise.codegen.fixed import Floats
from crankwise.sim.engines import cylinder, hcci
from crankwise.sim.engines.block import Block, Shaker, digitise
from crankwise.sim.engines.recipe import SimulatedRun

RATE_HZ = 12_800
OVERSAMPLING = 2
WINDOW = 2048
SETTLING_SAMPLES = 4 * WINDOW  # for the engine's rocking on its mounts to build up
AXES = ("x [m/s^2]", "y [m/s^2]", "z [m/s^2]")
SPAN = (-256, 256)  # m/s², in 16 bits
FIRING_ORDER = (1, 3, 4, 2)
NO_CUT = 0
RPM = 1500
FUEL_MG_BY_LOAD = {0: 6.0, 15: 8.0, 30: 10.0}
CA50_DEG = 8
# RMS: of the speed from run to run and of the fuel from cylinder to cylinder, as shares.
SPEED_SPREAD = 0.02
FUEL_SPREAD = 0.04
PATH_SPREAD = 0.1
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
        rng = np.random.default_rng(self.seed)
        paths = _paths(rng)
        points = list(product(FUEL_MG_BY_LOAD, [NO_CUT, *sorted(FIRING_ORDER)]))
        for run, run_rng in enumerate(rng.spawn(self.runs)):
            earlier_takes, point = divmod(run, len(points))
            load, cut = points[point]
            state = "normal" if cut == NO_CUT else f"cut_{cut}"
            forces = self._forces(load, cut, paths, run_rng)
            yield SimulatedRun(
                f"load_{load}/{state}_take{earlier_takes + 1}",
                channels={name: _sensed(forces[axis], run_rng) for axis, name in enumerate(AXES)},
                truth={"state": [state], "load_percent": [load]},
            )

    def _forces(self, load: int, cut: int, paths: Floats, rng: np.random.Generator) -> Floats:
        """Shaped (axis, mode, sample)."""
        rpm = RPM * (1 + SPEED_SPREAD * rng.normal())
        samples = np.arange(OVERSAMPLING * (self.cycles * WINDOW + SETTLING_SAMPLES))
        angles = 720 * rng.random() + 6 * rpm * samples / (OVERSAMPLING * RATE_HZ)
        engine = hcci.Hcci(cycles=int(angles[-1] // 720) + 3)
        fuel_mg = FUEL_MG_BY_LOAD[load]
        if cut != NO_CUT:
            fuel_mg *= 4 / 3  # the governor holds the speed, so three take the fuel of four

        forces = np.zeros((len(AXES), BLOCK.mode_count, len(angles)))
        for place, number in enumerate(FIRING_ORDER):
            cylinder_fuel_mg = fuel_mg * (1 + FUEL_SPREAD * rng.normal())
            firing = engine.firing(rng, rpm, cylinder_fuel_mg, CA50_DEG + rng.normal())
            if number == cut:
                firing = replace(firing, burnt_share=np.zeros_like(firing.burnt_share))
            bar = cylinder.pressure(firing, hcci.ANGLES) / 1e5
            tdcs = 720 * (np.arange(-1, engine.cycles - 1) + place / len(FIRING_ORDER))
            pressure, impacts = hcci.strokes_at(
                angles, tdcs, bar, hcci.impacts_of(firing, bar, rng)
            )
            forces += paths[:, number - 1, :, None] * BLOCK.forces(hcci.steps_of(pressure), impacts)
        return forces


def _paths(rng: np.random.Generator) -> Floats:
    """How strongly each cylinder rings each mode, shaped (axis, cylinder, mode)."""
    # Every cylinder rolls the engine alike, and pitches it by its distance from the middle.
    from_middle = np.arange(4)[:, None] - 1.5
    roll = np.ones((4, 1))
    pitch = from_middle / 1.5
    bending = np.cos(from_middle * np.arange(1, BLOCK.mode_count - 1) + 1)
    shapes = np.hstack([roll, pitch, bending])
    directions = rng.normal(size=(len(AXES), 1, BLOCK.mode_count))
    return shapes * directions + PATH_SPREAD * rng.normal(size=(len(AXES), *shapes.shape))


def _sensed(forces: Floats, rng: np.random.Generator) -> np.ndarray:
    motion = Shaker(BLOCK, rng).ring(forces, OVERSAMPLING * RATE_HZ)
    return digitise(resample_poly(motion, 1, OVERSAMPLING)[SETTLING_SAMPLES:], *SPAN, bits=16)

"""Closes a loop on the simulated engine's CA50, through controller.c and the generated C.

crankwise demo
python examples/closed-loop/run.py demo
"""

import ctypes
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import butter, sosfilt

from crankwise.codegen import Program
from crankwise.sim.engines import cylinder
from crankwise.sim.engines.block import Block, Shaker
from crankwise.sim.engines.hcci import ANGLES, SAMPLES, Hcci, impacts_of
from crankwise.sim.targets.compiler import compile_c

RPM = 1500
FUEL_MG = 12.0
RATE_HZ = RPM / 120 * SAMPLES
CYCLES = 130
EVENT_CYCLE = 50
SETTLED_CYCLES = 25  # at the end, and before the event, over which CA50 is averaged
USUAL_CA50_DEG = 4.0  # with the actuator at rest
FIRST_TARGET_DEG = 7.0
ACTUATOR_RESPONSE = 0.5  # the share of the way to its command that it moves in a cycle


def mounted(vibration: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return vibration


def fallen_off(vibration: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """It dangles from its cable, and picks up noise and the mains."""
    seconds = np.arange(SAMPLES) / RATE_HZ
    hum = np.sin(2 * np.pi * (50 * seconds + rng.random()))
    return 3 * hum + sosfilt(butter(2, 3000, fs=RATE_HZ, output="sos"), rng.normal(0, 8, SAMPLES))


def loose(vibration: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """It follows only the block's slow motion, which looks like a later burn."""
    return sosfilt(butter(2, 500, fs=RATE_HZ, output="sos"), vibration)


@dataclass(frozen=True)
class Conditions:
    target_deg: float = FIRST_TARGET_DEG
    sensor: Callable[[np.ndarray, np.random.Generator], np.ndarray] = mounted
    natural_ca50_deg: float = USUAL_CA50_DEG


# What holds from EVENT_CYCLE on.
EVENTS = {
    "the target steps to 11°": Conditions(target_deg=11.0),
    "the sensor falls off": Conditions(sensor=fallen_off),
    "the sensor works loose": Conditions(sensor=loose),
    "the burn comes 17° earlier": Conditions(natural_ca50_deg=USUAL_CA50_DEG - 17),
}


def compiled_controller(firmware: Path, folder: Path) -> ctypes.CDLL:
    sources = [Path(__file__).parent / "controller.c", firmware / "hcci.c"]
    flags = ["-shared", "-fPIC", "-I", firmware.resolve()]
    library = compile_c([*flags, *(path.resolve() for path in sources)], folder / "controller.so")
    controller = ctypes.CDLL(str(library))
    controller.controller_start.restype = ctypes.c_bool
    return controller


def run_loop(controller: ctypes.CDLL, program: Program, event: Conditions) -> pd.DataFrame:
    """A row for each cycle, with the true CA50, which the controller never sees."""
    rng = np.random.default_rng(0)
    engine = Hcci(cycles=1)
    block = Block()
    shaker = Shaker(block, rng)
    if not controller.controller_start():
        sys.exit("The firmware refuses its own calibration.")

    rows = []
    delay_deg = 0.0
    for cycle in range(CYCLES):
        now = event if cycle >= EVENT_CYCLE else Conditions()
        delay_deg += ACTUATOR_RESPONSE * (controller.controller_delay_centideg() / 100 - delay_deg)
        firing = engine.firing(rng, RPM, FUEL_MG, now.natural_ca50_deg + delay_deg)
        bar = cylinder.pressure(firing, ANGLES) / 1e5
        forces = block.forces(np.diff(bar[0], prepend=bar[0, 0]), impacts_of(firing, bar, rng)[0])
        vibration = now.sensor(shaker.ring(forces, RATE_HZ), rng)

        counts = program.signal.counts(vibration[None, :, None])
        samples = counts.ctypes.data_as(ctypes.c_void_p)
        status = controller.controller_cycle(samples, RPM, round(100 * now.target_deg))
        rows.append({"ca50": firing.ca50.item(), "delay": delay_deg, "decided": status == 0})
    return pd.DataFrame(rows)


def trial(study: Path) -> pd.DataFrame:
    """A row for each event: the mean true CA50 before it and at the end, in degrees."""
    program = Program.load(study / "build/model.json")
    outcomes = {}
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        controller = compiled_controller(study / "build/firmware", Path(folder))
        for name, event in EVENTS.items():
            cycles = run_loop(controller, program, event)
            outcomes[name] = {
                "before": cycles["ca50"][EVENT_CYCLE - SETTLED_CYCLES : EVENT_CYCLE].mean(),
                "target": event.target_deg,
                "after": cycles["ca50"][-SETTLED_CYCLES:].mean(),
                "actuator moved": cycles["delay"].iloc[-1] - cycles["delay"][EVENT_CYCLE],
                "decided": cycles["decided"][EVENT_CYCLE:].mean(),
            }
    return pd.DataFrame(outcomes).T


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    print("Simulated engine. CA50 in degrees, and the share of cycles with a decision.")
    print(trial(Path(sys.argv[1])).round(2).to_string())

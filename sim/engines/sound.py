"""Idling petrol engines as phones hear them: healthy, with an injector off, or with the intake hose off."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy import signal

from crankwise.codegen.fixed import Floats
from crankwise.sim.engines.recipe import SimulatedRun

RATE_HZ, WINDOW = 22_050, 4096
STATES, MICROPHONES = ("normal", "injector_off", "intake_hose_off"), 3
# Each source's resonances in hertz, their damping, and its loudness.
SOURCES = {
    "exhaust": ((70.0, 160.0, 330.0), 0.15, 1.0),
    "combustion": ((750.0, 1500.0, 2600.0), 0.06, 0.35),
    "injector": ((5200.0, 7600.0), 0.04, 0.1),
    "valves": ((3200.0, 4400.0), 0.05, 0.15),
    "intake": ((120.0, 420.0), 0.2, 0.25),
}

CONFIG = f"""\
name = "audio"

[data]
files = ["runs/*/*{{suffix}}"]  # a folder for each class
simulated = true
window_samples = {WINDOW}
adc_bits = 16

[labels]
from = "folder"

[features]
set = ["wavelet", "rocket"]
depth = 6
select = "ppfs"
rocket = "minirocket"
kernels = 980  # of three outputs each, which are the paper's 2940

[model]
kind = "ridge"
parameters = {{{{ alpha = 300.0 }}}}

[tuning]
method = "tpe"
trials = 10
folds = 5

[compare]
paper = "engine_audio"
random_shares = [0.1, 0.2, 0.3]

[target]
max_flash_bytes = 512000
"""


def _ringing(pulses: Floats, frequencies: Floats, damping: float) -> Floats:
    poles = np.exp(2 * np.pi * frequencies / RATE_HZ * (1j - damping))
    return np.sum([signal.lfilter([1.0], [1.0, -pole], pulses).imag for pole in poles], axis=0)


@dataclass(frozen=True)
class EngineAudio:
    runs: int = 54
    cycles: int = 24
    """Windows in a run."""
    seed: int = 0

    def config(self, suffix: str) -> str:
        return CONFIG.format(suffix=suffix)

    def simulate(self) -> Iterator[SimulatedRun]:
        points = product(range(1, self.runs + 1), range(1, MICROPHONES + 1), STATES)
        for rng, (vehicle, microphone, state) in zip(
            np.random.default_rng(self.seed).spawn(self.runs), points, strict=False
        ):
            sound = self._engine(state, np.random.default_rng([self.seed, vehicle, 0]), rng)
            heard = self._heard(sound, np.random.default_rng([self.seed, microphone, 1]), rng)
            truth = {"state": [state], "vehicle": [vehicle], "microphone": [microphone]}
            yield SimulatedRun(
                f"{state}/vehicle_{vehicle}_microphone_{microphone}",
                {"sound": heard},
                truth,
                RATE_HZ,
            )

    def _engine(self, state: str, vehicle: np.random.Generator, rng: np.random.Generator) -> Floats:
        count, dead, leaking = (
            self.cycles * WINDOW,
            state == "injector_off",
            state == "intake_hose_off",
        )
        # Unmetered air makes the idle hunt, and a dead cylinder slows it.
        hunting = (0.05 if leaking else 0.01) * np.sin(
            np.arange(count) * 4 / RATE_HZ + 7 * rng.random()
        )
        rpm = vehicle.uniform(700, 900) * (1 - 0.06 * dead + 0.02 * rng.normal() + hunting)
        strokes, sound, silent = np.cumsum(rpm) / 30 / RATE_HZ, np.zeros(count), rng.integers(4)
        for phase, (name, (frequencies, damping, loudness)) in zip(
            (0.8, 0, 0.3, 0.55, 0.1), SOURCES.items(), strict=True
        ):
            at, pulses = np.flatnonzero(np.diff(np.floor(strokes - phase))), np.zeros(count)
            own = np.tile(np.exp(0.1 * vehicle.normal(size=4)), len(at))[: len(at)]
            own[silent::4] *= (
                {"exhaust": 0.3, "combustion": 0.0, "injector": 0.0}.get(name, 1.0) if dead else 1.0
            )
            pulses[at] = own * np.exp((0.2 if leaking else 0.1) * rng.normal(size=len(at)))
            level = (
                loudness
                * np.exp(0.25 * vehicle.normal())
                * (3 if leaking and name == "intake" else 1)
            )
            sound += level * _ringing(
                pulses, np.exp(0.12 * vehicle.normal(size=len(frequencies))) * frequencies, damping
            )
        # Air hisses in with each intake stroke: faintly through the filter, loudly through an open hose.
        hiss = signal.sosfilt(
            signal.butter(1, (1500, 6000), "band", fs=RATE_HZ, output="sos"), rng.normal(size=count)
        )
        return sound + hiss * np.abs(np.sin(np.pi * strokes)) * (
            0.08 if leaking else 0.03
        ) * np.exp(0.3 * rng.normal())

    def _heard(
        self, sound: Floats, microphone: np.random.Generator, rng: np.random.Generator
    ) -> np.ndarray:
        """An echo off the bonnet, the street's noise, the microphone's band, and the phone's distance."""
        sound = sound + rng.uniform(0.1, 0.5) * np.roll(sound, rng.integers(20, 120))
        sound += signal.lfilter([0.01], [1, -0.9], rng.normal(size=len(sound))) + 0.01 * rng.normal(
            size=len(sound)
        )
        band = signal.butter(
            2, microphone.uniform((60, 6000), (250, 10_000)), "band", fs=RATE_HZ, output="sos"
        )
        return np.clip(
            0.08 * np.exp(0.3 * rng.normal()) * signal.sosfilt(band, sound), -1, 1
        ).astype(np.float32)

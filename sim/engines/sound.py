"""Idling petrol engines as phones hear them: healthy, or with an injector or a hose off."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy import signal

from crankwise.codegen.fixed import Floats
from crankwise.sim.engines.recipe import SimulatedRun

RATE_HZ = 22_050
WINDOW = 4096
STATES = ("normal", "injector_off", "intake_hose_off")
MICROPHONES = 3
CYLINDERS = 4
IDLE_RPM = (700, 900)
HUNTING_RAD_S = 4  # at which the idle speed swings
HISS_BAND_HZ = (1500, 6000)
# The band of a phone's microphone starts and ends within these.
LOWEST_CORNERS_HZ = (60, 6000)
HIGHEST_CORNERS_HZ = (250, 10_000)
# RMS shares by which vehicles differ.
CYLINDER_SPREAD = 0.1
LOUDNESS_SPREAD = 0.25
FREQUENCY_SPREAD = 0.12


@dataclass(frozen=True)
class NoiseSource:
    """Something that each cylinder strikes once a cycle."""

    frequencies_hz: tuple[float, ...]
    damping: float
    loudness: float
    phase: float
    """When it strikes, as a share of the time from one firing to the next."""
    with_injector_off: float = 1.0
    """The share of its loudness that the dead cylinder keeps."""
    with_hose_off: float = 1.0
    """How many times as loud it gets."""


SOURCES = {
    "exhaust": NoiseSource(
        (70.0, 160.0, 330.0), damping=0.15, loudness=1.0, phase=0.8, with_injector_off=0.3
    ),
    "combustion": NoiseSource(
        (750.0, 1500.0, 2600.0), damping=0.06, loudness=0.35, phase=0.0, with_injector_off=0.0
    ),
    "injector": NoiseSource(
        (5200.0, 7600.0), damping=0.04, loudness=0.1, phase=0.3, with_injector_off=0.0
    ),
    "valves": NoiseSource((3200.0, 4400.0), damping=0.05, loudness=0.15, phase=0.55),
    "intake": NoiseSource((120.0, 420.0), damping=0.2, loudness=0.25, phase=0.1, with_hose_off=3),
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
        for rng in np.random.default_rng(self.seed).spawn(self.runs):
            vehicle, microphone, state = next(points)
            # A vehicle or a microphone is the same in every run that it is in.
            vehicle_rng = np.random.default_rng([self.seed, vehicle, 0])
            microphone_rng = np.random.default_rng([self.seed, microphone, 1])
            sound = _engine(state, self.cycles * WINDOW, vehicle_rng, rng)
            yield SimulatedRun(
                f"{state}/vehicle_{vehicle}_microphone_{microphone}",
                channels={"sound": _heard(sound, microphone_rng, rng)},
                truth={"state": [state], "vehicle": [vehicle], "microphone": [microphone]},
                sample_rate_hz=RATE_HZ,
            )


def _engine(
    state: str, sample_count: int, vehicle_rng: np.random.Generator, rng: np.random.Generator
) -> Floats:
    injector_is_off = state == "injector_off"
    hose_is_off = state == "intake_hose_off"
    # Unmetered air makes the idle hunt and the cycles vary, and a dead cylinder slows it.
    hunting_share = 0.05 if hose_is_off else 0.01
    cycle_spread = 0.2 if hose_is_off else 0.1
    speed_share = 1 - 0.06 if injector_is_off else 1
    hunting = np.sin(np.arange(sample_count) * HUNTING_RAD_S / RATE_HZ + 7 * rng.random())
    idle_rpm = vehicle_rng.uniform(*IDLE_RPM)
    rpm = idle_rpm * (speed_share + 0.02 * rng.normal() + hunting_share * hunting)
    firings = np.cumsum(rpm) / 30 / RATE_HZ
    dead_cylinder = rng.integers(CYLINDERS)

    sound = np.zeros(sample_count)
    for source in SOURCES.values():
        struck_at = np.flatnonzero(np.diff(np.floor(firings - source.phase)))
        by_cylinder = np.exp(CYLINDER_SPREAD * vehicle_rng.normal(size=CYLINDERS))
        if injector_is_off:
            by_cylinder[dead_cylinder] *= source.with_injector_off
        by_cycle = np.exp(cycle_spread * rng.normal(size=len(struck_at)))
        pulses = np.zeros(sample_count)
        pulses[struck_at] = np.resize(by_cylinder, len(struck_at)) * by_cycle

        loudness = source.loudness * np.exp(LOUDNESS_SPREAD * vehicle_rng.normal())
        if hose_is_off:
            loudness *= source.with_hose_off
        detuning = np.exp(FREQUENCY_SPREAD * vehicle_rng.normal(size=len(source.frequencies_hz)))
        sound += loudness * _ringing(pulses, detuning * source.frequencies_hz, source.damping)

    # Air hisses in with each intake stroke: faintly through the filter, loudly through a hose.
    band = signal.butter(1, HISS_BAND_HZ, "band", fs=RATE_HZ, output="sos")
    hiss = signal.sosfilt(band, rng.normal(size=sample_count)) * np.abs(np.sin(np.pi * firings))
    hiss_loudness = 0.08 if hose_is_off else 0.03
    return sound + hiss * hiss_loudness * np.exp(0.3 * rng.normal())


def _ringing(pulses: Floats, frequencies_hz: Floats, damping: float) -> Floats:
    poles = np.exp(2 * np.pi * frequencies_hz / RATE_HZ * (1j - damping))
    return np.sum([signal.lfilter([1.0], [1.0, -pole], pulses).imag for pole in poles], axis=0)


def _heard(
    sound: Floats, microphone_rng: np.random.Generator, rng: np.random.Generator
) -> np.ndarray:
    """With an echo off the bonnet, the street's noise, and the microphone's band and distance."""
    echo_share = rng.uniform(0.1, 0.5)
    echo_samples = rng.integers(20, 120)
    rumble = signal.lfilter([0.01], [1, -0.9], rng.normal(size=len(sound)))
    hiss = 0.01 * rng.normal(size=len(sound))
    at_phone = sound + echo_share * np.roll(sound, echo_samples) + (rumble + hiss)
    corners_hz = microphone_rng.uniform(LOWEST_CORNERS_HZ, HIGHEST_CORNERS_HZ)
    band = signal.butter(2, corners_hz, "band", fs=RATE_HZ, output="sos")
    gain = 0.08 * np.exp(0.3 * rng.normal())
    return np.clip(gain * signal.sosfilt(band, at_phone), -1, 1).astype(np.float32)

"""The HCCI engine as it would be in production: several cylinders at one sensor, sampled in time beside a wheel."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import map_coordinates
from scipy.signal import resample_poly

from crankwise.codegen.errors import InputError
from crankwise.codegen.fixed import Floats
from crankwise.sim.engines import cylinder, hcci
from crankwise.sim.engines.block import Shaker, digitise
from crankwise.sim.engines.crankshaft import (
    CAM_RISES_DEG,
    TDC_AFTER_GAP_DEG,
    Rotation,
    cam_signal,
    wheel_signal,
)
from crankwise.sim.engines.recipe import SimulatedRun

FIRING_ORDERS = {
    1: [1],
    2: [1, 2],
    3: [1, 3, 2],
    4: [1, 3, 4, 2],
    5: [1, 2, 4, 5, 3],
    6: [1, 5, 3, 6, 2, 4],
}
SHAKING_HZ = 100_000.0
WHEEL = 60, 2
RAMPED = 3  # one run in so many


@dataclass(frozen=True)
class Production(hcci.Hcci):
    """With every setting at its default, this is the paper's rig."""

    cylinders: int = 1
    sample_rate_hz: float = 0.0
    """At 0, samples are clocked by crank angle."""
    ramp: float = 0.0
    """rpm a second."""
    tooth_error_deg: float = 0.05
    lost_teeth: float = 0.0

    def __post_init__(self) -> None:
        if self.cylinders not in FIRING_ORDERS or (
            self.sample_rate_hz and not 20_000 <= self.sample_rate_hz <= 500_000
        ):
            raise InputError(
                "the simulator takes 1 to 6 cylinders, and a sample rate from 20,000 to 500,000 Hz."
            )

    @property
    def _is_the_rig(self) -> bool:
        return self.cylinders == 1 and not self.sample_rate_hz and not self.ramp

    def _pressure_name(self, number: int) -> str:
        return "pressure" if self.cylinders == 1 else f"pressure_{number}"

    def config(self, suffix: str) -> str:
        text = super().config(suffix)
        if self.cylinders > 1:
            names = ", ".join(
                f'"{self._pressure_name(number + 1)}"' for number in range(self.cylinders)
            )
            text = text.replace("11.5\n", f"11.5\nfiring_order = {FIRING_ORDERS[self.cylinders]}\n")
            text = text.replace(
                '= "pressure"', f'= [{names}]\ncam = "cam"\ncam_deg = {CAM_RISES_DEG}'
            )
        if self.sample_rate_hz:
            timed = f'sample_rate_hz = {self.sample_rate_hz:g}\nwheel = "{WHEEL[0]}-{WHEEL[1]}"\n'
            by_angle = 'speed = "rpm"\nsamples_per_cycle = 7200\ntdc_deg = 360.0\n'
            text = text.replace(
                by_angle, f'crank = "crank"\n{timed}tdc_deg = {TDC_AFTER_GAP_DEG}\n'
            )
            text += f"{timed}block_samples = 128\n"
        return text

    def simulate(self) -> Iterator[SimulatedRun]:
        if self._is_the_rig:
            yield from super().simulate()
            return
        rng = np.random.default_rng(self.seed)
        speeds, fuels = (
            rng.permutation(np.linspace(*span, self.runs))
            for span in (hcci.SPEEDS_RPM, hcci.FUEL_MG)
        )
        ranks = np.array([rng.permutation(self.runs) for _ in range(self.cylinders)]).T
        # The further from the sensor, the weaker; and each mode's shape gives each cylinder its own sign.
        modes, places = (
            np.arange(len(self.block.frequencies_hz)),
            np.arange(self.cylinders)[:, None],
        )
        paths = np.cos(0.9 * places * (modes + 1)) * 0.8**places + 0.25 * rng.normal(
            size=(self.cylinders, len(modes))
        )
        errors = self.tooth_error_deg * rng.normal(size=WHEEL[0])
        for number, own in enumerate(rng.spawn(self.runs)):
            ramp = self.ramp * own.choice([-1, 1]) * (number % RAMPED == 0)
            span = -420.0, 720.0 * (self.cycles + 1) - 720 / self.cylinders - 300
            rotation = Rotation.of(span, speeds[number], ramp, hcci.SPEEDS_RPM, self.cylinders)
            phasings = np.interp((ranks[number] + 0.5) / self.runs, *hcci.PHASING)
            run = self._run(rotation, fuels[number], phasings, paths, errors, own)
            truth = run.truth | (
                {"ramp": np.full(len(run.truth["cycle"]), ramp)} if self.ramp else {}
            )
            yield SimulatedRun(f"run_{number + 1:03}", run.channels, truth)

    def _run(
        self,
        rotation: Rotation,
        fuel: float,
        phasings: Floats,
        paths: Floats,
        errors: Floats,
        rng: np.random.Generator,
    ) -> SimulatedRun:
        rate = 2 * self.sample_rate_hz or SHAKING_HZ
        times = np.arange(0, rotation.times[-1], 1 / rate)
        angles, forces = rotation.angle_at(times), np.zeros((paths.shape[1], len(times)))
        pressures, truths = {}, []
        padded = replace(
            self, cycles=self.cycles + 3
        )  # the other cylinders' strokes reach past both ends
        for place, number in enumerate(FIRING_ORDERS[self.cylinders]):
            tdcs = 720 * (np.arange(-1, self.cycles + 2) + place / self.cylinders)
            rpm = rotation.rpm_around(
                np.clip(tdcs, rotation.angles[0] + 360, rotation.angles[-1] - 360)
            )
            firing = replace(
                padded.firing(rng, rpm.mean(), fuel, phasings[place]), rpm=rpm[:, None]
            )
            bar, grid = (
                cylinder.pressure(firing, hcci.ANGLES) / 1e5,
                (tdcs[:, None] + hcci.ANGLES).ravel(),
            )
            pressures[number] = np.interp(angles, grid, bar.ravel())
            impacts = np.diff(
                np.interp(angles, grid, hcci.impacts_of(firing, bar, rng).cumsum()), prepend=0
            )
            steps = np.diff(pressures[number], prepend=pressures[number][0])
            impacts[0] = 0
            forces += paths[number - 1][:, None] * self.block.forces(steps, impacts)
            truth = {key: values[1:-2] for key, values in hcci.truth_of(firing, bar).items()}
            truths.append(
                truth | {"cycle": truth["cycle"] - 1, "cylinder": np.full(self.cycles, number)}
            )
        shaker = Shaker(self.block, rng)
        pieces = np.array_split(forces, self.cycles + 1, axis=1)
        vibration = np.concatenate([shaker.ring(piece, rate) for piece in pieces])
        if self.sample_rate_hz:
            at, vibration = angles[::2], resample_poly(vibration, 1, 2)
            clock = {
                "crank [V]": digitise(
                    wheel_signal(at, errors, WHEEL[1], self.lost_teeth, rng), -5, 5
                )
            }
        else:
            at = np.arange(-3600, round(10 * rotation.angles[-1]) - 10) / 10
            vibration = map_coordinates(vibration, [rotation.time_at(at) * rate], mode="nearest")
            clock = {
                "rpm": rotation.rpm_around(np.clip(at, 0, at[-1] - 360)).round(1).astype(np.float32)
            }
        channels = {}
        for number in sorted(pressures):
            offset = hcci.drifting_offset(rng, self.cycles + 2, (at - at[0]) / 720)
            measured = (
                np.interp(at, angles, pressures[number]) + offset + 0.03 * rng.normal(size=len(at))
            )
            channels[f"{self._pressure_name(number)} [bar]"] = digitise(measured, -16, 112)
        channels |= {
            "vibration [m/s^2]": digitise(vibration, -192, 192),
            **clock,
            "cam [V]": digitise(cam_signal(at), 0, 8),
        }
        keys = [key for key in truths[0] if key != "cylinder" or self.cylinders > 1]
        return SimulatedRun(
            "", channels, {key: np.stack([t[key] for t in truths], axis=1).ravel() for key in keys}
        )

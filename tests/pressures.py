"""Cylinder pressure with known answers, from the first law and none of the trainer's code."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.integrate import cumulative_trapezoid

from crankwise.trainer.config import Config
from crankwise.trainer.labelling.labels import label_all
from crankwise.trainer.labelling.plan import label_plan
from crankwise.trainer.sources import sources_of_arrays

ANGLES = np.arange(3600) * 0.2 - 360
FINE_ANGLES = np.arange(7200) * 0.1 - 360
SPIKE_LEAD = 0.35  # of the main burn's duration, before its CA50
CRANK_ENGINE = """
[engine]
bore_mm = 68
stroke_mm = 54
rod_mm = 85
compression_ratio = 8.5
[data]
files = "{folder}/*.txt"
time = 1
crank = 2
pressure = 3
wheel = "60-2"
tdc_deg = 244.5
bar_per_unit = 12.987
"""


@dataclass(frozen=True)
class Cylinder:
    bore_mm: float = 86.0
    stroke_mm: float = 86.0
    rod_mm: float = 145.0
    compression_ratio: float = 11.0
    rpm: float = 1500.0
    intake_bar: float = 1.0
    exhaust_bar: float = 1.1
    intake_closes_deg: float = -150.0
    exhaust_opens_deg: float = 140.0
    gamma: float = 1.32
    gamma_drop_per_kelvin: float = 0.0
    wall_loss: float = 0.0
    """1 is Hohenberg's correlation."""
    fuel_bar: float = 18.0
    """The heat that the burn releases, over the swept volume."""
    ca50: float = 9.0
    duration_deg: float = 45.0
    premixed_share: float = 0.0
    """Of the fuel, which burns in a spike as the main burn gets going, like a diesel's."""
    premixed_ms: float = 1.0

    def but(self, **changes):
        return replace(self, **changes)

    def volume_cm3(self, angles):
        crank = self.stroke_mm / 2
        turn = np.radians(angles)
        rod_height = np.sqrt(self.rod_mm**2 - (crank * np.sin(turn)) ** 2)
        travel = crank * (1 - np.cos(turn)) + self.rod_mm - rod_height
        clearance = self.stroke_mm / (self.compression_ratio - 1)
        return np.pi / 4 * self.bore_mm**2 * (clearance + travel) / 1000

    @property
    def swept_cm3(self):
        return np.pi / 4 * self.bore_mm**2 * self.stroke_mm / 1000

    def burnt(self, angles):
        """Two Wiebe functions. `ca50` and `duration_deg` are those of the main one."""
        halfway = (np.log(2) / 5) ** (1 / 3)
        main = _wiebe((angles - self.ca50) / self.duration_deg + halfway)
        spike_starts_deg = self.ca50 - SPIKE_LEAD * self.duration_deg
        spike_deg = 6 * self.rpm * self.premixed_ms / 1000
        premixed = _wiebe((angles - spike_starts_deg) / spike_deg)
        return (1 - self.premixed_share) * main + self.premixed_share * premixed

    def pressure(self, angles=ANGLES):
        """One cycle in bar, at even steps from -360°."""
        is_closed = (angles >= self.intake_closes_deg) & (angles <= self.exhaust_opens_deg)
        closed = self._closed(angles[is_closed])
        blowdown = np.exp(-(((angles - self.exhaust_opens_deg) / 25) ** 2))
        exhaust = self.exhaust_bar + (closed[-1] - self.exhaust_bar) * blowdown
        intake = self.intake_bar + (self.exhaust_bar - self.intake_bar) * np.exp(
            -(((angles + 360) / 15) ** 2)
        )
        pressure = np.where(angles < 0, intake, exhaust)
        pressure[is_closed] = closed
        return pressure

    def recording(self, cycles=4, noise_bar=0.02, tdc_error_deg=0.0, drift_bar=0.0):
        """The channels of a run, whose true TDC is `tdc_error_deg` later than stated."""
        cycle = np.roll(self.pressure(), round(tdc_error_deg / 0.2))
        pressure = np.tile(cycle, cycles)
        pressure += np.linspace(-3, -3 + cycles * drift_bar, len(pressure))
        return {"p": pressure + np.random.default_rng(0).normal(0, noise_bar, len(pressure))}

    def settings(self, data=None, engine=None, **labels):
        """The sections of its config, but for [data] files."""
        geometry = ("bore_mm", "stroke_mm", "rod_mm", "compression_ratio")
        usual = {"pressure": "p", "speed_rpm": self.rpm, "samples_per_cycle": len(ANGLES)}
        return {
            "engine": {key: getattr(self, key) for key in geometry} | (engine or {}),
            "data": usual | (data or {}),
            "labels": labels,
        }

    def _closed(self, angles):
        volume = self.volume_cm3(angles)
        release = self.fuel_bar * self.swept_cm3 * np.gradient(self.burnt(angles), angles)
        wall_m2 = np.pi / 2 * (self.bore_mm / 1e3) ** 2 + 4e-3 * volume / self.bore_mm
        piston_speed = self.stroke_mm * self.rpm / 30e3
        pressure = self.intake_bar * (volume[0] / volume) ** self.gamma
        for _ in range(6):
            kelvin = 340 * pressure * volume / (self.intake_bar * volume[0])
            gamma = np.maximum(self.gamma - self.gamma_drop_per_kelvin * (kelvin - 340), 1.22)
            transfer = 130 * (volume / 1e6) ** -0.06 * (pressure * (piston_speed + 1.4)) ** 0.8
            watts = self.wall_loss * transfer * kelvin**-0.4 * wall_m2 * (kelvin - 420)
            loss = 10 * watts / (6 * self.rpm)
            isentrope = np.exp(-cumulative_trapezoid(gamma, np.log(volume), initial=0))
            gained = (gamma - 1) * (release - loss) / (volume * isentrope)
            added = cumulative_trapezoid(gained, angles, initial=0)
            pressure = isentrope * (self.intake_bar + added)
        return pressure


def _wiebe(progress):
    return 1 - np.exp(-5 * np.maximum(progress, 0) ** 3)


def ringing(cylinder, hertz, amplitude_bar=2.0, start_deg=12.0, angles=FINE_ANGLES):
    """Knock that starts suddenly, and fades in a millisecond."""
    seconds = np.maximum(angles - start_deg, 0) / (6 * cylinder.rpm)
    return amplitude_bar * np.exp(-seconds / 1e-3) * np.sin(2 * np.pi * hertz * seconds)


def plan_of(settings):
    return label_plan(Config.model_validate(settings | {"data": settings["data"] | {"files": "*"}}))


def labelled(settings, runs, **options):
    return label_all(plan_of(settings), sources_of_arrays(runs), **options)


def fair_cylinder(rng):
    """Any engine that a laboratory might run, firing as it should."""
    bore_mm = rng.uniform(65, 130)
    stroke_mm = bore_mm * rng.uniform(0.8, 1.3)
    intake_bar = np.exp(rng.uniform(np.log(0.35), np.log(2.5)))
    return Cylinder(
        bore_mm=bore_mm,
        stroke_mm=stroke_mm,
        rod_mm=stroke_mm * rng.uniform(1.5, 2.1),
        compression_ratio=rng.uniform(8, 19),
        rpm=rng.uniform(800, 4000),
        intake_bar=intake_bar,
        exhaust_bar=max(1.05, intake_bar),
        intake_closes_deg=rng.choice([-160, -145, -130, -110, -90, -75]),
        gamma=rng.uniform(1.28, 1.40),
        gamma_drop_per_kelvin=rng.uniform(0, 9e-5),
        wall_loss=rng.uniform(0, 1.8),
        fuel_bar=intake_bar * rng.uniform(5, 24),
        ca50=rng.uniform(-5, 30),
        duration_deg=rng.uniform(15, 75),
    )


def fair_diesel(rng):
    """Such an engine, whose burn starts with a premixed spike."""
    cylinder = fair_cylinder(rng)
    return cylinder.but(premixed_share=rng.uniform(0.05, 0.4), premixed_ms=rng.uniform(1, 2))

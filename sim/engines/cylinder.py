"""One cylinder of the HCCI research engine: a single zone with a Wiebe burn and wall loss.

Angles are degrees after firing TDC, from -360 to 360, and everything else is in SI units.
"""

from dataclasses import dataclass

import numpy as np
from scipy.integrate import cumulative_trapezoid

from crankwise.codegen.fixed import Floats

BORE, STROKE, ROD, RATIO = 0.084, 0.090, 0.159, 11.5
PISTON_AREA = np.pi / 4 * BORE**2
SWEPT = PISTON_AREA * STROKE

# The exhaust closes early and the intake opens late, which traps and recompresses hot gas.
INTAKE_OPENS, INTAKE_CLOSES, EXHAUST_OPENS, EXHAUST_CLOSES = -280.0, -150.0, 155.0, 280.0
INTAKE_PRESSURE, EXHAUST_PRESSURE = 0.98e5, 1.05e5
GAS_CONSTANT, WALL_TEMPERATURE, HEATING_VALUE = 287.0, 440.0, 43e6
WIEBE_A, WIEBE_M = 5.0, 2.0


@dataclass(frozen=True)
class Firing:
    """What each cycle does, as columns with a row a cycle."""

    rpm: Floats
    fuel_kg: Floats
    burnt_share: Floats
    ca50: Floats
    duration_deg: Floats
    charge_temperature: Floats


def volume(angles: Floats | float) -> Floats:
    crank, turn = STROKE / 2, np.radians(angles)
    travel = crank * (1 - np.cos(turn)) + ROD - np.sqrt(ROD**2 - (crank * np.sin(turn)) ** 2)
    return SWEPT / (RATIO - 1) + PISTON_AREA * travel


def burnt_fraction(firing: Firing, angles: Floats) -> Floats:
    halfway = (np.log(2) / WIEBE_A) ** (1 / (WIEBE_M + 1))
    progress = np.maximum((angles - firing.ca50) / firing.duration_deg + halfway, 0)
    return 1 - np.exp(-WIEBE_A * progress ** (WIEBE_M + 1))


def _closed_pressure(firing: Firing, angles: Floats) -> Floats:
    """The first law is linear in pressure once temperature is known, so solve it and update that in turn."""
    volumes = volume(angles)
    mass = INTAKE_PRESSURE * volumes[0] / (GAS_CONSTANT * firing.charge_temperature)
    heat = firing.fuel_kg * firing.burnt_share * HEATING_VALUE
    release = heat * np.gradient(burnt_fraction(firing, angles), angles, axis=1)
    wall_area = 2 * PISTON_AREA + 4 * volumes / BORE
    piston_speed = 2 * STROKE * firing.rpm / 60
    pressure = INTAKE_PRESSURE * (volumes[0] / volumes) ** 1.33 * np.ones_like(mass)
    for _ in range(4):
        temperature = pressure * volumes / (mass * GAS_CONSTANT)
        gamma = np.maximum(1.385 - 6.5e-5 * temperature, 1.24)
        # Hohenberg's correlation.
        transfer = (
            130
            * volumes**-0.06
            * (pressure / 1e5) ** 0.8
            * temperature**-0.4
            * (piston_speed + 1.4) ** 0.8
        )
        loss = transfer * wall_area * (temperature - WALL_TEMPERATURE) / (6 * firing.rpm)
        isentrope = np.exp(-cumulative_trapezoid(gamma, np.log(volumes), initial=0))
        added = cumulative_trapezoid(
            (gamma - 1) * (release - loss) / (volumes * isentrope), angles, initial=0
        )
        pressure = isentrope * (INTAKE_PRESSURE + added)
    return pressure


def pressure(firing: Firing, angles: Floats) -> Floats:
    """Cylinder pressure, a row a cycle."""
    closed = (angles >= INTAKE_CLOSES) & (angles <= EXHAUST_OPENS)
    trapped = EXHAUST_PRESSURE * (volume(EXHAUST_CLOSES) / volume(angles)) ** 1.31
    filling = np.exp(-np.maximum(angles - INTAKE_OPENS, 0) / 6)
    before = np.where(
        angles < INTAKE_OPENS,
        trapped,
        INTAKE_PRESSURE + (EXHAUST_PRESSURE - INTAKE_PRESSURE) * filling,
    )
    after = np.where(angles > EXHAUST_CLOSES, trapped, EXHAUST_PRESSURE)
    pressures = np.tile(np.where(angles < 0, before, after), (len(firing.rpm), 1))
    pressures[:, closed] = _closed_pressure(firing, angles[closed])
    exhaust = angles > EXHAUST_OPENS
    blowdown = np.exp(-(((angles[exhaust] - EXHAUST_OPENS) / 22) ** 2))
    pressures[:, exhaust] += (pressures[:, closed][:, -1:] - EXHAUST_PRESSURE) * blowdown
    return pressures

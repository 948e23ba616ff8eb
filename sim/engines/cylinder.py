"""One cylinder of the HCCI research engine: a single zone with a Wiebe burn and wall loss.

Angles are degrees after firing TDC, from -360 to 360, and everything else is in SI units.
"""

from dataclasses import dataclass

import numpy as np
from scipy.integrate import cumulative_trapezoid

from crankwise.codegen.fixed import Floats

BORE = 0.084
STROKE = 0.090
ROD = 0.159
RATIO = 11.5
PISTON_AREA = np.pi / 4 * BORE**2
SWEPT = PISTON_AREA * STROKE

# The exhaust closes early and the intake opens late, which traps and recompresses hot gas.
INTAKE_OPENS = -280.0
INTAKE_CLOSES = -150.0
EXHAUST_OPENS = 155.0
EXHAUST_CLOSES = 280.0
INTAKE_PRESSURE = 0.98e5
EXHAUST_PRESSURE = 1.05e5
TRAPPED_EXPONENT = 1.31  # polytropic, of the hot gas between the two
FILLING_DEG = 6  # in which the pressure settles to the intake's
BLOWDOWN_DEG = 22  # in which it falls to the exhaust's

GAS_CONSTANT = 287.0
WALL_TEMPERATURE = 440.0
HEATING_VALUE = 43e6
MIN_BURNT_SHARE = 0.5  # of the fuel, that counts as a burn
WIEBE_A = 5.0  # 99.3 % has burnt at the end of the duration
WIEBE_M = 2.0
FIRST_GUESS_EXPONENT = 1.33
ITERATIONS = 4  # between pressure and temperature, by when they agree


@dataclass(frozen=True)
class Firing:
    """What each cycle does. Every field is shaped (cycle, 1)."""

    rpm: Floats
    fuel_kg: Floats
    burnt_share: Floats
    ca50: Floats
    duration_deg: Floats
    charge_temperature: Floats


def volume(angles: Floats | float) -> Floats:
    throw = STROKE / 2
    radians = np.radians(angles)
    travel = throw * (1 - np.cos(radians)) + ROD - np.sqrt(ROD**2 - (throw * np.sin(radians)) ** 2)
    return SWEPT / (RATIO - 1) + PISTON_AREA * travel


def burnt_fraction(firing: Firing, angles: Floats) -> Floats:
    """From 0 to 1, shaped (cycle, angle)."""
    progress_at_ca50 = (np.log(2) / WIEBE_A) ** (1 / (WIEBE_M + 1))
    progress = np.maximum((angles - firing.ca50) / firing.duration_deg + progress_at_ca50, 0)
    return 1 - np.exp(-WIEBE_A * progress ** (WIEBE_M + 1))


def pressure(firing: Firing, angles: Floats) -> Floats:
    """In pascals, shaped (cycle, angle)."""
    trapped = EXHAUST_PRESSURE * (volume(EXHAUST_CLOSES) / volume(angles)) ** TRAPPED_EXPONENT
    unfilled = np.exp(-np.maximum(angles - INTAKE_OPENS, 0) / FILLING_DEG)
    filling = INTAKE_PRESSURE + (EXHAUST_PRESSURE - INTAKE_PRESSURE) * unfilled
    before_tdc = np.where(angles < INTAKE_OPENS, trapped, filling)
    after_tdc = np.where(angles > EXHAUST_CLOSES, trapped, EXHAUST_PRESSURE)
    pressures = np.tile(np.where(angles < 0, before_tdc, after_tdc), (len(firing.rpm), 1))

    is_closed = (angles >= INTAKE_CLOSES) & (angles <= EXHAUST_OPENS)
    closed_pressure = _closed_pressure(firing, angles[is_closed])
    pressures[:, is_closed] = closed_pressure

    is_exhaust = angles > EXHAUST_OPENS
    blowdown = np.exp(-(((angles[is_exhaust] - EXHAUST_OPENS) / BLOWDOWN_DEG) ** 2))
    pressures[:, is_exhaust] += (closed_pressure[:, -1:] - EXHAUST_PRESSURE) * blowdown
    return pressures


def sound_speed(firing: Firing, pressures: Floats, angles: Floats) -> Floats:
    """In m/s, for pressures shaped (cycle, angle) while the valves are closed."""
    trapped = INTAKE_PRESSURE * volume(INTAKE_CLOSES) / firing.charge_temperature
    temperature = pressures * volume(angles) / trapped
    return np.sqrt(_gamma(temperature) * GAS_CONSTANT * temperature)


def _closed_pressure(firing: Firing, angles: Floats) -> Floats:
    """Given the temperature, the first law is linear in pressure. So solve for each in turn."""
    volumes = volume(angles)
    mass = INTAKE_PRESSURE * volumes[0] / (GAS_CONSTANT * firing.charge_temperature)
    heat = firing.fuel_kg * firing.burnt_share * HEATING_VALUE
    release = heat * np.gradient(burnt_fraction(firing, angles), angles, axis=1)
    wall_area = 2 * PISTON_AREA + 4 * volumes / BORE
    pressure = INTAKE_PRESSURE * (volumes[0] / volumes) ** FIRST_GUESS_EXPONENT * np.ones_like(mass)
    for _ in range(ITERATIONS):
        temperature = pressure * volumes / (mass * GAS_CONSTANT)
        gamma = _gamma(temperature)
        transfer = _hohenberg(volumes, pressure, temperature, firing.rpm)
        loss = transfer * wall_area * (temperature - WALL_TEMPERATURE) / (6 * firing.rpm)
        isentrope = np.exp(-cumulative_trapezoid(gamma, np.log(volumes), initial=0))
        rise = (gamma - 1) * (release - loss) / (volumes * isentrope)
        pressure = isentrope * (INTAKE_PRESSURE + cumulative_trapezoid(rise, angles, initial=0))
    return pressure


def _gamma(temperature: Floats) -> Floats:
    """The ratio of specific heats of a lean charge."""
    return np.maximum(1.385 - 6.5e-5 * temperature, 1.24)


def _hohenberg(volumes: Floats, pressure: Floats, temperature: Floats, rpm: Floats) -> Floats:
    """Hohenberg's correlation for the heat transfer to the walls, in W/m²K."""
    piston_speed = 2 * STROKE * rpm / 60
    of_state = 130 * volumes**-0.06 * (pressure / 1e5) ** 0.8 * temperature**-0.4
    return of_state * (piston_speed + 1.4) ** 0.8

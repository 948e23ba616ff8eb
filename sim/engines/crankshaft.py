"""A crankshaft that its own gas and piston forces drive against a load.

Angles are degrees after cylinder 1's first firing TDC, and everything else is in SI units. The
constants are those of a two-litre car engine, scaled by the number of cylinders.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy import signal
from scipy.integrate import cumulative_trapezoid

from crankwise.codegen.fixed import Floats
from crankwise.sim.engines import cylinder

STEP_DEG = 0.25
RAD_S_PER_RPM = np.pi / 30
CRANKCASE_PRESSURE = 1.0e5

# Of the crankshaft, flywheel and clutch, in kg m². Fewer cylinders need a heavier flywheel.
INERTIA_BY_CYLINDERS = {1: 0.9, 2: 0.35, 3: 0.2, 4: 0.16, 5: 0.18, 6: 0.2}
RECIPROCATING_KG = 0.55  # a piston, its pin and a third of the rod
# The load takes the mean torque, and pulls the speed back to its set point over so many turns.
GOVERNOR_TURNS = 4
# However many cycles misfire, the dynamometer keeps this share of the set point's energy.
MIN_ENERGY_SHARE = 0.25

# Each throw and the nose twist like a spring, in N m/rad. On four cylinders the first mode is
# then at 356 Hz, and on six at 264 Hz.
THROW_STIFFNESS = 250e3
PULLEY_INERTIA = 0.004
THROW_MODAL_INERTIA = 0.0015
TORSION_DAMPING = 0.06  # of critical, with a rubber damper

# From the body's bounce on its springs to the hop of the wheels.
ROAD_BAND_HZ = (1.5, 15.0)
ROAD_RATE_HZ = 200.0
ROAD_SETTLING_S = 2.0

OVERRUN_RPM_S = 300.0  # at which a car in gear slows down while its fuel is cut


@dataclass(frozen=True)
class Rotation:
    """How the crankshaft turns, at even steps of the flywheel's angle."""

    angles: Floats
    times: Floats
    twist_deg: Floats
    """How far the nose, which carries the trigger wheel, is ahead of the flywheel."""

    def angle_at(self, times: Floats) -> Floats:
        return np.interp(times, self.times, self.angles)

    def wheel_angle_at(self, times: Floats) -> Floats:
        return np.interp(times, self.times, self.angles + self.twist_deg)

    def time_at(self, angles: Floats) -> Floats:
        return np.interp(angles, self.angles, self.times)

    def rpm_around(self, angles: Floats) -> Floats:
        """The mean over a cycle centred on each angle, or over the nearest that is whole."""
        centres = np.clip(angles, self.angles[0] + 360, self.angles[-1] - 360)
        return 120 / (self.time_at(centres + 360) - self.time_at(centres - 360))


def sweep_rpm(angles: Floats, rpm: float, rpm_s: float, limits: tuple[float, float]) -> Floats:
    """A set point that starts at `rpm`, and sweeps to and fro between the limits."""
    # At a steady acceleration, the square of the speed is linear in the angle.
    lowest, highest = np.square(limits)
    swept = rpm**2 - lowest + rpm_s * (angles - angles[0]) / 3
    span = highest - lowest
    return np.sqrt(highest - np.abs(swept % (2 * span) - span))


def overrun_rpm(angles: Floats, rpm: float, from_deg: float, idle_rpm: float) -> Floats:
    """A set point that holds `rpm`, and from an angle on falls as it does with the fuel cut."""
    squared = rpm**2 - OVERRUN_RPM_S * np.maximum(angles - from_deg, 0) / 3
    return np.sqrt(np.maximum(squared, idle_rpm**2))


@dataclass(frozen=True)
class Drive:
    """What acts on the crankshaft. Each series has a value at every one of `angles`."""

    angles: Floats
    """`STEP_DEG` apart."""
    set_rpm: Floats
    pressures: Mapping[int, Floats]
    """In pascals, by cylinder. Cylinder 1 is at the nose."""
    tdcs_deg: Mapping[int, float]
    """One TDC of each cylinder."""
    is_fuel_cut: np.ndarray
    road_nm: float
    """The RMS torque that the road's bumps put on the crankshaft."""


def turn(drive: Drive, rng: np.random.Generator) -> Rotation:
    """Solve the balance of energy, in which the pistons add an inertia that varies with angle."""
    count = len(drive.pressures)
    levers = {number: _lever(drive.angles - tdc) for number, tdc in drive.tdcs_deg.items()}
    gas_torques = {
        number: (pressure - CRANKCASE_PRESSURE) * cylinder.PISTON_AREA * levers[number]
        for number, pressure in drive.pressures.items()
    }
    piston_inertia = RECIPROCATING_KG * np.sum(np.square(list(levers.values())), axis=0)
    inertia = INERTIA_BY_CYLINDERS[count] + piston_inertia

    set_speed = drive.set_rpm * RAD_S_PER_RPM
    gas_torque = np.sum(list(gas_torques.values()), axis=0)
    road_torque = drive.road_nm * _road(_times(set_speed), rng)
    surplus_torque = gas_torque - _mean_load(gas_torque, drive.is_fuel_cut) + road_torque
    set_energy = inertia.mean() * set_speed**2 / 2
    energy = np.maximum(set_energy + _governed(surplus_torque), MIN_ENERGY_SHARE * set_energy)
    speed = np.sqrt(2 * energy / inertia)
    times = _times(speed)

    # The mode's shape is a quarter wave, from the nose to the flywheel.
    modal_torque = np.zeros(len(times))
    for number, lever in levers.items():
        piston_torque = -RECIPROCATING_KG * lever * _slope(lever) * speed**2
        shape = np.cos(np.pi / 2 * (number - 0.5) / count)
        modal_torque += shape * (gas_torques[number] + piston_torque)
    return Rotation(drive.angles, times, np.degrees(_twist(modal_torque, times, count)))


def _slope(series: Floats) -> Floats:
    """The change with each radian."""
    return np.gradient(series, np.radians(STEP_DEG))


def _lever(angles: Floats) -> Floats:
    """How far the piston travels in a radian, which is also the arm of a force on it."""
    return _slope(cylinder.volume(angles) / cylinder.PISTON_AREA)


def _times(speed: Floats) -> Floats:
    return cumulative_trapezoid(1 / speed, dx=np.radians(STEP_DEG), initial=0)


def _mean_load(gas_torque: Floats, is_fuel_cut: np.ndarray) -> Floats:
    """Friction and the dynamometer together. With the fuel cut, the car drives the engine."""
    cycle_steps = round(720 / STEP_DEG)
    load = np.zeros(len(gas_torque))
    for is_part in (is_fuel_cut, ~is_fuel_cut):
        torque = gas_torque[is_part]
        if len(torque):
            whole_cycles = len(torque) // cycle_steps * cycle_steps
            load[is_part] = torque[-whole_cycles:].mean()
    return load


def _governed(surplus_torque: Floats) -> Floats:
    """The energy above the set point's: the surplus's work, less what the load takes back."""
    kept = 1 - STEP_DEG / (360 * GOVERNOR_TURNS)
    energy = signal.lfilter([np.radians(STEP_DEG)], [1, -kept], surplus_torque)
    # The engine has been running, so its first cycle is as near to the set point as any.
    fading = kept ** np.arange(len(energy))
    first_cycle = slice(round(720 / STEP_DEG))
    return energy - fading * energy[first_cycle].mean() / fading[first_cycle].mean()


def _road(times: Floats, rng: np.random.Generator) -> Floats:
    """Noise in the road's band, with an RMS of 1."""
    knots = np.arange(-ROAD_SETTLING_S, times[-1] + 1 / ROAD_RATE_HZ, 1 / ROAD_RATE_HZ)
    band = signal.butter(2, ROAD_BAND_HZ, "band", fs=ROAD_RATE_HZ, output="sos")
    noise = signal.sosfilt(band, rng.normal(size=len(knots)))
    return np.interp(times, knots, noise / noise.std())


def _twist(modal_torque: Floats, times: Floats, cylinder_count: int) -> Floats:
    """The first torsional mode's answer, in radians at the nose."""
    stiffness = THROW_STIFFNESS / (cylinder_count + 1)
    natural = np.sqrt(stiffness / (PULLEY_INERTIA + THROW_MODAL_INERTIA * cylinder_count))
    even_times = np.linspace(0, times[-1], len(times))
    mode = signal.bilinear(
        [natural**2 / stiffness],
        [1, 2 * TORSION_DAMPING * natural, natural**2],
        fs=1 / even_times[1],
    )
    twist = signal.lfilter(*mode, np.interp(even_times, times, modal_torque))
    return np.interp(times, even_times, twist)

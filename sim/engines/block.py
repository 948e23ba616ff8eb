"""The engine block and its accelerometer: resonances fixed in hertz, struck by gas pressure and by impacts."""

from dataclasses import dataclass

import numpy as np
from scipy import signal

from crankwise.codegen.fixed import Floats


@dataclass(frozen=True)
class Block:
    """A block, and the place and quality of the sensor on it. Accelerations are in m/s²."""

    frequencies_hz: tuple[float, ...] = (640.0, 1180.0, 1790.0, 2560.0, 3900.0)
    damping: tuple[float, ...] = (0.07, 0.05, 0.045, 0.04, 0.035)
    gas_coupling: tuple[float, ...] = (3.0, -3.6, 4.4, 3.5, -3.0)
    """Each mode's response to a sudden bar of pressure."""
    impact_coupling: tuple[float, ...] = (0.25, 0.45, -0.6, 0.9, 1.0)
    noise: float = 0.5
    sensor_hz: float = 3000.0

    def forces(self, pressure_steps_bar: Floats, impacts: Floats) -> Floats:
        """A row for each mode."""
        return np.outer(self.gas_coupling, pressure_steps_bar) + np.outer(
            self.impact_coupling, impacts
        )


OTHER_BLOCKS = {
    "stiff, with a fast sensor": Block(
        (1500.0, 2900.0, 4400.0, 6100.0),
        (0.04, 0.03, 0.03, 0.03),
        (1.5, -3.0, 4.0, 3.0),
        (0.4, -0.6, 0.9, 1.0),
        0.5,
        8000.0,
    ),
    "damped and noisy": Block(
        (900.0, 1500.0, 2200.0), (0.1, 0.06, 0.05), (-2.0, 2.5, -2.0), (0.6, 0.8, -0.9), 1.2, 2500.0
    ),
    "sensor by the valves": Block(
        gas_coupling=(-1.2, -2.0, 2.5, -3.5, 2.0), impact_coupling=(0.7, -1.0, 1.2, 1.8, 2.0)
    ),
}
"""For testing that a method does not depend on the default block."""


class Shaker:
    """Rings one block through a run, a piece at a time. The sample rate may differ from piece to piece."""

    def __init__(self, block: Block, rng: np.random.Generator) -> None:
        self._block, self._rng = block, rng
        modes = len(block.frequencies_hz)
        # Temperature and oil move the resonances and their strength from run to run.
        self._frequencies = np.array(block.frequencies_hz) * (1 + 0.015 * rng.normal(size=modes))
        self._strength = np.exp(0.06 * rng.normal(size=modes))
        self._wander = np.zeros(modes)
        self._ringing = np.zeros((modes, 1), dtype=complex)
        self._sensor = np.zeros(2)

    def ring(self, forces: Floats, rate_hz: float) -> Floats:
        block, rng = self._block, self._rng
        self._wander = 0.9 * self._wander + 0.002 * rng.normal(size=len(self._wander))
        motion = np.zeros(forces.shape[1])
        for mode, frequency in enumerate(self._frequencies * (1 + self._wander)):
            pole = np.exp(2 * np.pi * frequency / rate_hz * (1j - block.damping[mode]))
            response, self._ringing[mode] = signal.lfilter(
                [1.0], [1.0, -pole], forces[mode], zi=self._ringing[mode]
            )
            motion += self._strength[mode] * response.real
        # Bearings, pumps and flow are broadband and pass through the sensor; the electronics' noise does not.
        motion += (
            block.noise * np.sqrt(rate_hz / (2 * block.sensor_hz)) * rng.normal(size=len(motion))
        )
        sensed, self._sensor = signal.lfilter(
            *signal.butter(2, block.sensor_hz, fs=rate_hz), motion, zi=self._sensor
        )
        return sensed + 0.2 * block.noise * rng.normal(size=len(sensed))


def digitise(values: Floats, low: float, high: float, bits: int = 12) -> np.ndarray:
    """What an ADC with this span records, in the values' own unit."""
    step = (high - low) / 2**bits
    return (np.clip(np.round((values - low) / step), 0, 2**bits - 1) * step + low).astype(
        np.float32
    )

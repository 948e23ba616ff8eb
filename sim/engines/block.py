"""The engine block and its accelerometer: resonances that gas pressure and impacts strike."""

from dataclasses import dataclass

import numpy as np
from scipy import signal

from crankwise.codegen.fixed import Floats

# Temperature and oil move the resonances and their strength from run to run, by these shares RMS.
FREQUENCY_SPREAD = 0.015
STRENGTH_SPREAD = 0.06
# Within a run the resonances wander: each piece keeps this much of the last, and adds a step.
WANDER_MEMORY = 0.9
WANDER_STEP = 0.002
# The electronics' noise, as a share of the mechanical noise.
ELECTRICAL_NOISE = 0.2


@dataclass(frozen=True)
class Block:
    """A block, and the place and quality of the sensor on it. Accelerations are in m/s²."""

    frequencies_hz: tuple[float, ...] = (640.0, 1180.0, 1790.0, 2560.0, 3900.0)
    damping: tuple[float, ...] = (0.07, 0.05, 0.045, 0.04, 0.035)
    gas_coupling: tuple[float, ...] = (3.0, -3.6, 4.4, 3.5, -3.0)
    """Each mode's response to a sudden bar of pressure."""
    impact_coupling: tuple[float, ...] = (0.25, 0.45, -0.6, 0.9, 1.0)
    noise: float = 0.5
    """RMS, of bearings, pumps and flow."""
    sensor_hz: float = 3000.0
    """The corner of the accelerometer's low-pass."""

    @property
    def mode_count(self) -> int:
        return len(self.frequencies_hz)

    def forces(self, pressure_steps_bar: Floats, impacts: Floats) -> Floats:
        """What strikes each mode at each sample, shaped (mode, sample)."""
        from_gas = np.outer(self.gas_coupling, pressure_steps_bar)
        return from_gas + np.outer(self.impact_coupling, impacts)


KNOCK_SENSOR = Block(
    frequencies_hz=(*Block.frequencies_hz, 5200.0, 6900.0, 8800.0, 11200.0, 13900.0, 16500.0),
    damping=(*Block.damping, 0.03, 0.03, 0.03, 0.03, 0.03, 0.03),
    gas_coupling=(*Block.gas_coupling, 2.5, -2.5, 2.0, -2.0, 1.5, -1.5),
    impact_coupling=(*Block.impact_coupling, -1.0, 1.0, 1.0, -1.0, 1.0, -1.0),
    noise=1.3,
    sensor_hz=20_000.0,
)
"""The default block as a production knock sensor hears it: with the higher resonances of its
walls, and with noise of the same density over a wider band."""

OTHER_BLOCKS = {
    "stiff, with a fast sensor": Block(
        frequencies_hz=(1500.0, 2900.0, 4400.0, 6100.0),
        damping=(0.04, 0.03, 0.03, 0.03),
        gas_coupling=(1.5, -3.0, 4.0, 3.0),
        impact_coupling=(0.4, -0.6, 0.9, 1.0),
        noise=0.5,
        sensor_hz=8000.0,
    ),
    "damped and noisy": Block(
        frequencies_hz=(900.0, 1500.0, 2200.0),
        damping=(0.1, 0.06, 0.05),
        gas_coupling=(-2.0, 2.5, -2.0),
        impact_coupling=(0.6, 0.8, -0.9),
        noise=1.2,
        sensor_hz=2500.0,
    ),
    "sensor by the valves": Block(
        gas_coupling=(-1.2, -2.0, 2.5, -3.5, 2.0), impact_coupling=(0.7, -1.0, 1.2, 1.8, 2.0)
    ),
}
"""For testing that a method does not depend on the default block."""


class Shaker:
    """Rings one block through a run, a piece at a time. Each piece may have its own rate."""

    def __init__(self, block: Block, rng: np.random.Generator) -> None:
        self._block = block
        self._rng = rng
        modes = block.mode_count
        detuning = 1 + FREQUENCY_SPREAD * rng.normal(size=modes)
        self._frequencies_hz = np.array(block.frequencies_hz) * detuning
        self._strength = np.exp(STRENGTH_SPREAD * rng.normal(size=modes))
        self._wander = np.zeros(modes)
        self._ringing = np.zeros((modes, 1), dtype=complex)
        self._sensor_state = np.zeros(2)

    def ring(self, forces: Floats, rate_hz: float) -> Floats:
        """The accelerometer's signal, for forces shaped (mode, sample)."""
        block = self._block
        rng = self._rng
        steps = WANDER_STEP * rng.normal(size=block.mode_count)
        self._wander = WANDER_MEMORY * self._wander + steps
        motion = np.zeros(forces.shape[1])
        for mode, frequency_hz in enumerate(self._frequencies_hz * (1 + self._wander)):
            pole = np.exp(2 * np.pi * frequency_hz / rate_hz * (1j - block.damping[mode]))
            response, self._ringing[mode] = signal.lfilter(
                [1.0], [1.0, -pole], forces[mode], zi=self._ringing[mode]
            )
            motion += self._strength[mode] * response.real

        # Mechanical noise is broadband and passes through the sensor. Electrical noise does not.
        broadband_rms = block.noise * np.sqrt(rate_hz / (2 * block.sensor_hz))
        motion += broadband_rms * rng.normal(size=len(motion))
        low_pass = signal.butter(2, block.sensor_hz, fs=rate_hz)
        sensed, self._sensor_state = signal.lfilter(*low_pass, motion, zi=self._sensor_state)
        return sensed + ELECTRICAL_NOISE * block.noise * rng.normal(size=len(sensed))


def digitise(values: Floats, low: float, high: float, bits: int = 12) -> np.ndarray:
    """What an ADC with this span records, in the values' own unit."""
    step = (high - low) / 2**bits
    counts = np.clip(np.round((values - low) / step), 0, 2**bits - 1)
    return (counts * step + low).astype(np.float32)

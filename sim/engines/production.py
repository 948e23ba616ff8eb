"""The HCCI engine in production: several cylinders at one sensor, and a wheel on its crankshaft.

Angles are degrees after cylinder 1's first firing TDC.
"""

import math
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from pydantic import ValidationError
from scipy.ndimage import map_coordinates
from scipy.signal import resample_poly

from crankwise.codegen.acquisition.wheel import Wheel
from crankwise.codegen.errors import InputError
from crankwise.codegen.fixed import Floats
from crankwise.sim.engines import crankshaft, cylinder, hcci, trigger
from crankwise.sim.engines.block import Shaker, digitise
from crankwise.sim.engines.crankshaft import Drive, Rotation
from crankwise.sim.engines.knock import Ringing
from crankwise.sim.engines.recipe import SimulatedRun
from crankwise.sim.engines.trigger import TriggerWheel

FIRING_ORDERS = {
    1: [1],
    2: [1, 2],
    3: [1, 3, 2],
    4: [1, 3, 4, 2],
    5: [1, 2, 4, 5, 3],
    6: [1, 5, 3, 6, 2, 4],
}
SAMPLE_RATES_HZ = (20_000, 500_000)
MIN_SAMPLES_A_TOOTH = 4
LEAST_RATE_FOR_KNOCK_HZ = 40_000  # twice the top of the knock sensor's band
# The block rings at this rate for a recording in angle, and at a multiple of one in time.
SHAKING_HZ = 100_000.0
OVERSAMPLING = 2
RAMPED = 3  # one run in so many
MARGIN_DEG = 60.0  # recorded before the first cycle and after the last
# Cycles simulated before the first and after the last, where other cylinders' strokes reach.
CYCLES_BEFORE = 1
CYCLES_AFTER = 2

# Each cylinder further from the sensor is heard this much as loudly.
FALL_OFF = 0.8
MODE_PHASE_STEP = 0.9  # radians from one cylinder to the next, in the first mode's shape
PATH_SPREAD = 0.25  # RMS, from engine to engine
VIBRATION_SPAN = (-192, 192)  # m/s²
CRANK_SPAN_V = (-5, 5)
LOGIC_SPAN_V = (0, 8)


@dataclass(frozen=True)
class _Point:
    """The operating point of one run."""

    rpm: float
    fuel_mg: float
    phasings: Floats
    """Each cylinder's mean CA50, in firing order."""
    ramp: float
    fuel_cut_deg: float
    """No cylinder fires from this angle on. Infinite where the fuel stays on."""


@dataclass(frozen=True)
class _Strokes:
    """What one cylinder does through a run. Arrays have a row a cycle."""

    tdcs: Floats
    firing: cylinder.Firing
    bar: Floats
    impacts: Floats
    waves: Ringing

    def at(self, angles: Floats) -> tuple[Floats, Floats]:
        """Its pressure in bar and its impacts."""
        return hcci.strokes_at(angles, self.tdcs, self.bar, self.impacts)

    def ringing_at(self, angles: Floats) -> Ringing:
        """What knock adds to that pressure."""
        grid = (self.tdcs[:, None] + hcci.ANGLES).ravel()
        return Ringing(
            at_sensor=np.interp(angles, grid, self.waves.at_sensor.ravel()),
            at_wall=np.interp(angles, grid, self.waves.at_wall.ravel()),
        )


@dataclass(frozen=True)
class Production(hcci.Hcci):
    """With every setting at its default, this is the paper's rig."""

    cylinders: int = 1
    sample_rate_hz: float = 0.0
    """At 0, samples are clocked by crank angle."""
    ramp: float = 0.0
    """rpm a second."""
    fuel_cuts: float = 0.0
    """The share of runs whose second half is a deceleration with the fuel cut."""
    road_nm: float = 2.0
    """RMS torque from the road. The default is a fair road, and a rough one gives about 8."""
    wheel: str = "60-2"
    """As `crankwise.toml` writes it."""
    tooth_error_deg: float = 0.05
    wheel_seed: int = 0
    """Another value fits the same engine with another wheel, whose teeth err differently."""
    lost_teeth: float = 0.0

    def __post_init__(self) -> None:
        lowest_hz, highest_hz = SAMPLE_RATES_HZ
        is_rate_known = not self.sample_rate_hz or lowest_hz <= self.sample_rate_hz <= highest_hz
        if self.cylinders not in FIRING_ORDERS or not is_rate_known:
            raise InputError(
                f"the simulator takes 1 to {len(FIRING_ORDERS)} cylinders, and a sample rate from "
                f"{lowest_hz:,} to {highest_hz:,} Hz."
            )
        if self.knock and 0 < self.sample_rate_hz < LEAST_RATE_FOR_KNOCK_HZ:
            raise InputError(
                f"to record knock, set --sample-rate-hz to {LEAST_RATE_FOR_KNOCK_HZ} or more."
            )
        pattern = self.trigger_wheel.pattern
        needed_hz = math.ceil(MIN_SAMPLES_A_TOOTH * pattern.positions * hcci.SPEEDS_RPM[1] / 60)
        has_other_wheel = self.wheel != Production.wheel or self.wheel_seed
        if (self.sample_rate_hz or has_other_wheel) and self.sample_rate_hz < needed_hz:
            raise InputError(
                f"to record the wheel {pattern}, set --sample-rate-hz to "
                f"{max(needed_hz, lowest_hz)} or more."
            )

    @cached_property
    def trigger_wheel(self) -> TriggerWheel:
        """The same in every run."""
        pattern = _parse_wheel(self.wheel)
        rng = np.random.default_rng([self.seed, self.wheel_seed, pattern.positions])
        errors_deg = self.tooth_error_deg * rng.normal(size=pattern.positions)
        return TriggerWheel(pattern, errors_deg, self.lost_teeth)

    @property
    def _is_the_rig(self) -> bool:
        return self.cylinders == 1 and not (self.sample_rate_hz or self.ramp or self.fuel_cuts)

    def _pressure_name(self, number: int) -> str:
        return "pressure" if self.cylinders == 1 else f"pressure_{number}"

    def config(self, suffix: str) -> str:
        lines = self.config_lines
        if self.cylinders > 1:
            names = ", ".join(f'"{self._pressure_name(n + 1)}"' for n in range(self.cylinders))
            cam = f'cam = "cam"\ncam_deg = {trigger.CAM_RISES_DEG}\n'
            lines["engine"] = f"firing_order = {FIRING_ORDERS[self.cylinders]}\n"
            lines["pressure"] = f"pressure = [{names}]\n{cam}"
        if self.sample_rate_hz:
            pattern = self.trigger_wheel.pattern
            timed = f"sample_rate_hz = {self.sample_rate_hz:g}\nwheel = {pattern.toml}\n"
            index = 'index = "index"\n' if pattern.needs_index else ""
            tdc = f"tdc_deg = {trigger.TDC_AFTER_GAP_DEG}\n"
            lines["clock"] = f'crank = "crank"\n{timed}{index}{tdc}'
            lines["target"] = f"{timed}block_samples = 128\n"
        return hcci.CONFIG.format(suffix=suffix, **lines)

    def simulate(self) -> Iterator[SimulatedRun]:
        if self._is_the_rig:
            yield from super().simulate()
            return
        rng = self.campaign_rng()
        speeds, fuels, phasings = self._operating_points(rng)
        paths = self._paths()
        for run, run_rng in enumerate(rng.spawn(self.runs)):
            direction = run_rng.choice([-1, 1])
            is_cut = math.ceil((run + 1) * self.fuel_cuts) > math.ceil(run * self.fuel_cuts)
            point = _Point(
                rpm=speeds[run],
                fuel_mg=fuels[run],
                phasings=phasings[run],
                ramp=self.ramp * direction if run % RAMPED == 0 and not is_cut else 0.0,
                fuel_cut_deg=720 * (self.cycles // 2) if is_cut else math.inf,
            )
            yield self._run(f"run_{run + 1:03}", point, paths, run_rng)

    def _operating_points(self, rng: np.random.Generator) -> tuple[Floats, Floats, Floats]:
        """Each run's speed, its fuel, and its cylinders' mean CA50."""
        speeds = rng.permutation(np.linspace(*hcci.SPEEDS_RPM, self.runs))
        fuels = rng.permutation(np.linspace(*hcci.FUEL_MG, self.runs))
        phasings = np.column_stack([self.phasings(rng) for _ in range(self.cylinders)])
        return speeds, fuels, phasings

    def _paths(self) -> Floats:
        """How strongly each cylinder rings each mode at the sensor, shaped (cylinder, mode)."""
        # Every campaign has the same engine, which is drawn after the first one's points.
        rng = np.random.default_rng(self.seed)
        self._operating_points(rng)
        distances = np.arange(self.cylinders)[:, None]
        mode_numbers = np.arange(self.heard_block.mode_count) + 1
        shapes = np.cos(MODE_PHASE_STEP * distances * mode_numbers)
        return shapes * FALL_OFF**distances + PATH_SPREAD * rng.normal(size=shapes.shape)

    def _run(
        self, name: str, point: _Point, paths: Floats, rng: np.random.Generator
    ) -> SimulatedRun:
        last_tdc = 720 * self.cycles - 720 / self.cylinders
        angles = np.arange(-360 - MARGIN_DEG, last_tdc + 360 + MARGIN_DEG, crankshaft.STEP_DEG)
        if math.isfinite(point.fuel_cut_deg):
            idle_rpm = hcci.SPEEDS_RPM[0]
            set_rpm = crankshaft.overrun_rpm(angles, point.rpm, point.fuel_cut_deg, idle_rpm)
        else:
            set_rpm = crankshaft.sweep_rpm(angles, point.rpm, point.ramp, hcci.SPEEDS_RPM)
        strokes = {
            number: self._strokes(point, place, angles, set_rpm, rng)
            for place, number in enumerate(FIRING_ORDERS[self.cylinders])
        }
        drive = Drive(
            angles=angles,
            set_rpm=set_rpm,
            pressures={number: 1e5 * each.at(angles)[0] for number, each in strokes.items()},
            tdcs_deg={number: each.tdcs[0] for number, each in strokes.items()},
            is_fuel_cut=angles >= point.fuel_cut_deg,
            road_nm=self.road_nm,
        )
        rotation = crankshaft.turn(drive, rng)
        channels = self._channels(strokes, rotation, paths, rng)
        return SimulatedRun(name, channels, self._truth(point, strokes, rotation))

    def _strokes(
        self, point: _Point, place: int, angles: Floats, set_rpm: Floats, rng: np.random.Generator
    ) -> _Strokes:
        """Of the cylinder at this place in the firing order."""
        cycles = np.arange(-CYCLES_BEFORE, self.cycles + CYCLES_AFTER)
        tdcs = 720 * (cycles + place / self.cylinders)
        rpm = np.interp(tdcs, angles, set_rpm)
        engine = hcci.Hcci(cycles=len(cycles), misfires=self.misfires)
        firing = engine.firing(rng, rpm.mean(), point.fuel_mg, point.phasings[place])
        has_fuel = tdcs < point.fuel_cut_deg
        firing = replace(
            firing, rpm=rpm[:, None], burnt_share=firing.burnt_share * has_fuel[:, None]
        )
        bar = cylinder.pressure(firing, hcci.ANGLES) / 1e5
        impacts = hcci.impacts_of(firing, bar, rng)
        return _Strokes(tdcs, firing, bar, impacts, self.ringing(firing, bar, rng))

    def _channels(
        self,
        strokes: dict[int, _Strokes],
        rotation: Rotation,
        paths: Floats,
        rng: np.random.Generator,
    ) -> dict[str, np.ndarray]:
        shaking_hz = OVERSAMPLING * self.sample_rate_hz or SHAKING_HZ
        shaking_times = np.arange(0, rotation.times[-1], 1 / shaking_hz)
        shaking_angles = rotation.angle_at(shaking_times)
        block = self.heard_block
        forces = np.zeros((block.mode_count, len(shaking_times)))
        pressures = {}
        for number, each in strokes.items():
            mean_bar, impacts = each.at(shaking_angles)
            waves = each.ringing_at(shaking_angles) if self.knock else Ringing.silent(mean_bar)
            pressures[number] = mean_bar + waves.at_sensor
            steps = hcci.steps_of(mean_bar + waves.at_wall)
            forces += paths[number - 1][:, None] * block.forces(steps, impacts)
        shaker = Shaker(block, rng)
        pieces = np.array_split(forces, self.cycles + 1, axis=1)
        vibration = np.concatenate([shaker.ring(piece, shaking_hz) for piece in pieces])

        if self.sample_rate_hz:
            angles = shaking_angles[::OVERSAMPLING]
            vibration = resample_poly(vibration, 1, OVERSAMPLING)
            clock = self._wheel_channels(
                rotation.wheel_angle_at(shaking_times[::OVERSAMPLING]), rng
            )
        else:
            # A tenth of a degree apart, from the start of the first cycle.
            angles = np.arange(-3600, round(10 * rotation.angles[-1]) - 10) / 10
            places = rotation.time_at(angles) * shaking_hz
            vibration = map_coordinates(vibration, [places], mode="nearest")
            clock = {"rpm": rotation.rpm_around(angles).round(1).astype(np.float32)}

        channels = {}
        in_cycles = (angles - angles[0]) / 720
        for number in sorted(pressures):
            bar = np.interp(angles, shaking_angles, pressures[number])
            measured = hcci.measured_pressure(bar, in_cycles, self.cycles + CYCLES_AFTER, rng)
            channels[f"{self._pressure_name(number)} [bar]"] = measured
        span = hcci.KNOCK_SPAN if self.knock else VIBRATION_SPAN
        return channels | {
            "vibration [m/s^2]": digitise(vibration, *span),
            **clock,
            "cam [V]": digitise(trigger.cam_signal(angles), *LOGIC_SPAN_V),
        }

    def _wheel_channels(self, angles: Floats, rng: np.random.Generator) -> dict[str, np.ndarray]:
        wheel = self.trigger_wheel
        channels = {"crank [V]": digitise(wheel.signal(angles, rng), *CRANK_SPAN_V)}
        if wheel.pattern.needs_index:
            channels["index [V]"] = digitise(wheel.index_signal(angles), *LOGIC_SPAN_V)
        return channels

    def _truth(
        self, point: _Point, strokes: dict[int, _Strokes], rotation: Rotation
    ) -> dict[str, np.ndarray]:
        """A row for each firing, in order of time."""
        recorded = slice(CYCLES_BEFORE, -CYCLES_AFTER)
        tables = []
        for number, each in strokes.items():
            table = self.truth(each.firing, each.bar, each.waves)
            table["cycle"] -= CYCLES_BEFORE
            table["rpm"] = rotation.rpm_around(each.tdcs)
            if self.cylinders > 1:
                table["cylinder"] = np.full(len(each.tdcs), number)
            if self.ramp:
                table["ramp"] = np.full(len(each.tdcs), float(point.ramp))
            if self.fuel_cuts:
                table["fuel_cut"] = each.tdcs >= point.fuel_cut_deg
            tables.append(table)
        return {
            key: np.column_stack([table[key][recorded] for table in tables]).ravel()
            for key in tables[0]
        }


def _parse_wheel(text: str) -> Wheel:
    try:
        is_table = text.lstrip().startswith("{")
        return Wheel.parse(tomllib.loads(f"wheel = {text}")["wheel"] if is_table else text)
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"--wheel {text} is not a TOML table: {error}.") from None
    except ValidationError as error:
        cause = error.errors()[0]["msg"].removeprefix("Value error, ")
        raise InputError(f"--wheel cannot be {text}: {cause}.") from None

"""How the ECU will see a recording: through which ADC, and clocked by angle or in time."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from crankwise.codegen.acquisition import ByAngle, Windows
from crankwise.codegen.acquisition.timed import (
    Firing,
    Sampling,
    Stream,
    Timed,
    interpolator,
    teeth_beside_gaps,
    timed_of,
)
from crankwise.codegen.errors import InputError
from crankwise.codegen.fixed import Floats, Ints
from crankwise.codegen.ir.graph import CYLINDER, RPM, SAMPLES
from crankwise.codegen.ir.ranges import Proof
from crankwise.codegen.ir.signal import MAX_RPM
from crankwise.codegen.ir.status import Status
from crankwise.codegen.program import Signal
from crankwise.trainer.config import Config, SettingError
from crankwise.trainer.config.engine import Engine
from crankwise.trainer.config.section import Plan
from crankwise.trainer.cutting import Run, cutting_plan
from crankwise.trainer.cutting.plan import EcuPlan
from crankwise.trainer.features.channel import Span
from crankwise.trainer.survey import Survey

GAIN_HEADROOM = 1.5  # the ADC's full scale over the largest training sample
SPEED_MARGIN = 1.25  # how far past the trained speeds there is still a verdict
MOST_DECIMATION = 100  # of the ADC's samples to one of a record's

# How far the calibration may move the angle, in hundredths of a degree.
WIDEST_ANGLE = 1200  # clocked by angle: a tooth of a 36-1 wheel, and a little
PAST_A_TOOTH = 200  # clocked in time, where the wheel is known
WIDEST_TIMED_ANGLE = 3200  # more would cost much of the sample ring


class AcquisitionPlan(Plan):
    engine: Engine
    counts_per_unit: tuple[float, ...]
    """Empty where the gain is fitted to the training runs."""
    adc_bits: int
    ecu: EcuPlan | None
    """None for an ADC that is clocked by crank angle."""
    block_samples: int | None
    """With `ecu`, since it sets the size of the sample ring."""


def acquisition_plan(config: Config) -> AcquisitionPlan:
    ecu = cutting_plan(config).ecu
    return AcquisitionPlan(
        engine=config.engine,
        counts_per_unit=tuple(config.data.counts_per_unit),
        adc_bits=config.data.adc_bits,
        ecu=ecu,
        block_samples=config.target.block_samples if ecu else None,
    )


@dataclass(frozen=True)
class Records:
    """One run as the firmware takes it."""

    inputs: dict[str, Any]
    """`samples`, `rpm`, `cylinder` and the acquisition's ports, with a row for each record."""
    refused: Ints
    """The acquisition's status for each record."""
    stream: Stream | None = None
    """What an ECU that samples in time makes the records from."""


def fitted_signal(
    plan: AcquisitionPlan, counts_at_zero: int, survey: Survey, train: np.ndarray, notes: list[str]
) -> Signal:
    """The records' format, with the gain that suits the training cycles unless one is stated."""
    assert survey.first
    names = tuple(name for name, _ in survey.first.channels)
    rate_hz = survey.first.sample_rate_hz
    signal = Signal(
        samples=len(survey.first.angles),
        channels=names,
        units=tuple(unit for _, unit in survey.first.channels),
        counts_per_unit=(1.0,) * len(names),
        counts_at_zero=counts_at_zero,
        adc_bits=plan.adc_bits,
        cycle_deg=plan.engine.cycle_deg,
        firing_deg=tuple(angle for _, angle in sorted(plan.engine.firing_deg.items())),
        acquisition=Windows(sample_rate_hz=rate_hz) if rate_hz else ByAngle(),
    )
    extremes = np.concatenate(survey.extremes)
    for name, swing in zip(names, np.ptp(extremes[train], axis=1).max(axis=0), strict=True):
        if swing == 0:
            raise SettingError(
                f"the signal {name!r} never changes. Check the sensor, and [data] signal."
            )

    room = np.array(signal.limits)[:, None] - counts_at_zero
    # For each cycle and channel, the share of the ADC's range that it fills at a gain of 1.
    filled = (extremes / room).max(axis=1)
    if plan.counts_per_unit:
        gains = np.broadcast_to(plan.counts_per_unit, len(names)).tolist()
    else:
        gains = [_two_digits(1 / (GAIN_HEADROOM * most)) for most in filled[train].max(axis=0)]
    clipped = int((filled * gains > 1).any(axis=1).sum())
    if clipped:
        stated = ", ".join(f"{gain:g}" for gain in gains)
        notes.append(f"{clipped} cycles clip the ECU's ADC at counts_per_unit = {stated}.")
    return signal.model_copy(update={"counts_per_unit": tuple(gains)})


def _two_digits(value: float) -> float:
    """Rounded down, to a number that an engineer can type."""
    exponent = math.floor(math.log10(value)) - 1
    return float(f"{math.floor(value / 10.0**exponent)}e{exponent}")


def with_acquisition(
    signal: Signal, plan: AcquisitionPlan, span_of: Callable[[int], Span], speeds: Floats
) -> Signal:
    """For an ECU that samples in time, the signal with a front end that suits these speeds."""
    if plan.ecu is None:
        return signal
    assert plan.block_samples
    ecu = plan.ecu
    span = span_of(signal.samples)
    lowest_rpm = max(1, int(speeds.min() / SPEED_MARGIN))
    record_rate_hz = 6 * lowest_rpm * signal.samples / signal.cycle_deg
    sampling = Sampling(
        ticks_per_sample=ecu.ticks_per_sample,
        block_samples=plan.block_samples,
        samples=signal.samples,
        spans=(span,),
        max_angle_centideg=min(36000 // ecu.wheel.positions + PAST_A_TOOTH, WIDEST_TIMED_ANGLE),
        taps=interpolator(min(ecu.sample_rate_hz / record_rate_hz, MOST_DECIMATION)),
    )
    timed = Timed(
        timer_hz=ecu.sample_rate_hz * ecu.ticks_per_sample,
        wheel=ecu.wheel,
        skipped_teeth=teeth_beside_gaps(ecu.wheel),
        revolutions=signal.cycle_deg // 360,
        tdc_deg=tuple((ecu.tdc_deg + delay) % signal.cycle_deg for delay in signal.firing_deg),
        lowest_rpm=lowest_rpm,
        highest_rpm=min(math.ceil(speeds.max() * SPEED_MARGIN), MAX_RPM),
        sampling=sampling,
    )
    proof = Proof()
    try:
        timed.prove(proof, signal, [span])
        proof.require(sampling.tap_count < 6 * MOST_DECIMATION, "more samples a cycle")
    except InputError as error:
        cause = str(error).partition(": ")[2]
        raise SettingError(
            f"[target] does not suit {lowest_rpm} rpm: {cause}. Lower sample_rate_hz or timer_hz."
        ) from None
    return signal.model_copy(update={"acquisition": timed})


def widest_angle_centideg(signal: Signal) -> int:
    """The range of the calibration's angle, either way. It is 0 for records that have no angle."""
    timed = timed_of(signal)
    if timed:
        return timed.sampling.max_angle_centideg if timed.sampling else 0
    return WIDEST_ANGLE if isinstance(signal.acquisition, ByAngle) else 0


def firmware_records(run: Run, signal: Signal) -> Records:
    assert run.signal is not None
    inputs = {
        SAMPLES: signal.counts(run.signal),
        RPM: run.rpm_at_start,
        CYLINDER: run.cylinders[:, None],
    }
    timed = timed_of(signal)
    if timed is None:
        return Records(inputs, np.zeros(run.count, dtype=np.int64))
    return _from_time_stamps(run, signal, timed, inputs)


def _from_time_stamps(run: Run, signal: Signal, timed: Timed, inputs: dict[str, Any]) -> Records:
    """The samples that the stages use, and the speed, are those that the firmware computes."""
    assert run.in_time and run.rpm is not None
    values = run.in_time.values
    counts = signal.counts(values[None]).reshape(values.shape)
    stream = Stream(counts, 0, run.in_time.teeth, run.in_time.marks)

    cycle_ticks = timed.ticks_at_one_rpm(timed.positions_per_cycle) / run.rpm
    closing_times = run.in_time.tdcs + timed.closing_deg / signal.cycle_deg * cycle_ticks
    rows_of = {number: np.flatnonzero(run.cylinders == number) for number in set(run.cylinders)}
    firings = [Firing(cylinder, Status.TOOTH_FAULT) for cylinder in run.cylinders]
    for firing in timed.firings(stream):
        rows = rows_of[firing.cylinder]
        row = rows[np.abs(closing_times[rows] - firing.time).argmin()]
        # Others come before the first whole cycle, or after the last.
        if abs(closing_times[row] - firing.time) < cycle_ticks[row] / 4:
            firings[row] = firing

    refused = np.array([firing.status for firing in firings], dtype=np.int64)
    computed = timed.inputs_of(firings, len(signal.channels), background=inputs.get(SAMPLES))
    computed[RPM] = np.where(refused[:, None], inputs[RPM], computed[RPM])
    return Records(computed, refused, stream)

"""How the ECU will see a recording: through which ADC, and clocked by angle or in time."""

import math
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
from crankwise.trainer.features import FeaturePlan
from crankwise.trainer.survey import Survey

GAIN_HEADROOM = 1.5  # the ADC's full scale over the largest training sample
SPEED_MARGIN = 1.25  # how far past the trained speeds there is still a verdict
MOST_DECIMATION = 100  # of the ADC's samples to one of a record's
FEWEST_TO_HALVE = 128  # samples of a window; with fewer, the RAM is not worth a second span's time
MOST_TAPS = 6 * MOST_DECIMATION  # of the resampling filter, which grows with that ratio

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
    """For an ADC that is clocked in time, since it sets the size of the sample ring."""


def acquisition_plan(config: Config) -> AcquisitionPlan:
    ecu = cutting_plan(config).ecu
    return AcquisitionPlan(
        engine=config.engine,
        counts_per_unit=tuple(config.data.counts_per_unit),
        adc_bits=config.data.adc_bits,
        ecu=ecu,
        block_samples=config.target.block_samples if ecu and ecu.sample_rate_hz else None,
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
    units = tuple(unit for _, unit in survey.first.channels)
    firing_deg = plan.engine.firing_deg
    rate_hz = survey.first.sample_rate_hz
    signal = Signal(
        samples=len(survey.first.angles),
        channels=names,
        units=units,
        counts_per_unit=(1.0,) * len(names),
        counts_at_zero=counts_at_zero,
        adc_bits=plan.adc_bits,
        cycle_deg=plan.engine.cycle_deg,
        firing_deg=tuple(firing_deg[cylinder] for cylinder in sorted(firing_deg)),
        acquisition=Windows(sample_rate_hz=rate_hz) if rate_hz else ByAngle(),
    )
    if not names:
        return signal
    extremes = np.concatenate(survey.extremes)  # (cycle, lowest or highest, channel)
    widest_swings = np.ptp(extremes[train], axis=1).max(axis=0)
    for name, swing in zip(names, widest_swings, strict=True):
        if swing == 0:
            raise SettingError(
                f"the signal {name!r} never changes. Check the sensor, and [data] signal."
            )

    counts_to_either_end = np.array(signal.limits)[:, None] - counts_at_zero
    # For each cycle and channel, the share of the ADC's range that it fills at a gain of 1.
    filled = (extremes / counts_to_either_end).max(axis=1)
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
    signal: Signal, plan: AcquisitionPlan, features: FeaturePlan, speeds: Floats
) -> Signal:
    """For an ECU that works from tooth times, the signal with a front end for these speeds."""
    ecu = plan.ecu
    if ecu is None:
        return signal
    lowest_rpm = max(1, int(speeds.min() / SPEED_MARGIN))
    crank_window = None
    for feature_set in features.feature_sets:
        if feature_set.needs_teeth:
            crank_window = feature_set.crank_window(ecu.wheel, signal.cycle_deg, signal.cylinders)
            break
    timed = Timed(
        timer_hz=ecu.timer_hz,
        wheel=ecu.wheel,
        skipped_teeth=teeth_beside_gaps(ecu.wheel),
        revolutions=signal.cycle_deg // 360,
        tdc_deg=tuple((ecu.tdc_deg + delay) % signal.cycle_deg for delay in signal.firing_deg),
        lowest_rpm=lowest_rpm,
        highest_rpm=min(math.ceil(speeds.max() * SPEED_MARGIN), MAX_RPM),
        sampling=_sampling(signal, plan, features, lowest_rpm),
        crank=crank_window,
    )
    if not timed.schedule.keeps_firings_apart:
        raise SettingError(
            "one cylinder's crank window ends after the next one's window of vibration. "
            "Let [features] crank_window_deg end sooner."
        )
    timed = _with_least_ring(timed)
    _check_overflow(timed, signal)
    return signal.model_copy(update={"acquisition": timed})


def _check_overflow(timed: Timed, signal: Signal) -> None:
    proof = Proof()
    try:
        timed.prove(proof, signal, timed.sampling.spans if timed.sampling else [])
        if timed.sampling:
            proof.require(timed.sampling.tap_count < MOST_TAPS, "more samples a cycle")
    except InputError as error:
        cause = str(error).partition(": ")[2]
        raise SettingError(
            f"[target] does not suit {timed.lowest_rpm} rpm: {cause}. "
            "Lower sample_rate_hz or timer_hz."
        ) from None


def _with_least_ring(timed: Timed) -> Timed:
    """The front end that serves its window in halves, where that is possible and saves RAM."""
    if not timed.sampling or np.ptp(timed.sampling.spans[-1]) < FEWEST_TO_HALVE:
        return timed
    halved = timed.changed(sampling=timed.sampling.model_copy(update={"window_parts": 2}))
    saves_ram = _held_samples(halved) < _held_samples(timed)
    return halved if saves_ram and halved.schedule.keeps_firings_apart else timed


def _held_samples(timed: Timed) -> int:
    return timed.buffers.ring_samples + timed.buffers.fed_at_once


def _sampling(
    signal: Signal, plan: AcquisitionPlan, features: FeaturePlan, lowest_rpm: int
) -> Sampling | None:
    assert plan.ecu
    rate_hz = plan.ecu.sample_rate_hz
    if not (rate_hz and plan.block_samples):
        return None
    record_rate_hz = 6 * lowest_rpm * signal.samples / signal.cycle_deg
    tooth_centideg = 36000 // plan.ecu.wheel.positions
    needs_whole_band = any(
        each.needs_signal and each.minds_fast_aliases for each in features.feature_sets
    )
    return Sampling(
        ticks_per_sample=round(plan.ecu.timer_hz / rate_hz),
        block_samples=plan.block_samples,
        samples=signal.samples,
        spans=(features.span(signal.samples),),
        max_angle_centideg=min(tooth_centideg + PAST_A_TOOTH, WIDEST_TIMED_ANGLE),
        taps=interpolator(min(rate_hz / record_rate_hz, MOST_DECIMATION), needs_whole_band),
    )


def widest_angle_centideg(signal: Signal) -> int:
    """The range of the calibration's angle, either way. It is 0 for records that have no angle."""
    timed = timed_of(signal)
    if timed:
        return timed.sampling.max_angle_centideg if timed.sampling else 0
    return WIDEST_ANGLE if isinstance(signal.acquisition, ByAngle) else 0


def firmware_records(run: Run, signal: Signal, angle_centideg: int = 0) -> Records:
    """Only a timed front end needs the calibration's angle here: it makes its records by it."""
    inputs = {RPM: run.rpm_at_start, CYLINDER: run.cylinders[:, None]}
    if signal.channels:
        assert run.signal is not None
        inputs[SAMPLES] = signal.counts(run.signal)
    timed = timed_of(signal)
    if timed is None:
        return Records(inputs, np.zeros(run.count, dtype=np.int64))
    return _from_time_stamps(run, signal, timed, inputs, angle_centideg)


def _from_time_stamps(
    run: Run, signal: Signal, timed: Timed, inputs: dict[str, Any], angle_centideg: int
) -> Records:
    """The samples that the stages use, and the speed, are those that the firmware computes."""
    assert run.in_time and run.rpm is not None
    values = run.in_time.values
    counts: np.ndarray = np.zeros((1, 0), np.int16)
    if signal.channels:
        counts = signal.counts(values[None]).reshape(values.shape)
    stream = Stream(counts, 0, run.in_time.teeth, run.in_time.marks)

    cycle_ticks = timed.ticks_at_one_rpm(timed.positions_per_cycle) / run.rpm
    closing_times = run.in_time.tdcs + timed.closing_deg / signal.cycle_deg * cycle_ticks
    rows_of = {number: np.flatnonzero(run.cylinders == number) for number in set(run.cylinders)}
    firings = [Firing(cylinder, Status.TOOTH_FAULT) for cylinder in run.cylinders]
    for firing in timed.firings(stream, angle_centideg):
        rows = rows_of[firing.cylinder]
        row = rows[np.abs(closing_times[rows] - firing.time).argmin()]
        # Others come before the first whole cycle, or after the last.
        if abs(closing_times[row] - firing.time) < cycle_ticks[row] / 4:
            firings[row] = firing

    refused = np.array([firing.status for firing in firings], dtype=np.int64)
    computed = timed.inputs_of(firings, len(signal.channels), background=inputs.get(SAMPLES))
    computed[RPM] = np.where(refused[:, None], inputs[RPM], computed[RPM])
    return Records(computed, refused, stream)

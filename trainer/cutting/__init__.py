"""Cuts a recording into records: cycles with firing TDC at their middle sample, or windows in time."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from crankwise.trainer.cutting import layouts
from crankwise.trainer.cutting.picker import Picker
from crankwise.trainer.cutting.plan import CuttingPlan, cutting_plan
from crankwise.trainer.cutting.plausibility import check_period
from crankwise.trainer.cutting.revolution import Templates, Unclear, firing_tdc, profiles
from crankwise.trainer.cutting.run import Clocked, Run
from crankwise.trainer.cutting.timed import in_time
from crankwise.trainer.sources import Source

__all__ = ["CuttingPlan", "Run", "cut_run", "cutting_plan"]


def cut_run(
    plan: CuttingPlan,
    source: Source,
    with_signal: bool,
    templates: Templates | None = None,
    predicting: bool = False,
    rate_hz: float | None = None,
) -> Run:
    data = plan.data
    # With a wheel and nothing else, the vibration is the only sign of which revolution fires.
    with_signal = with_signal or bool(data.crank and data.signal and not data.pressure)
    picker = Picker(plan, source.open(data.read_options), with_signal, optional=predicting)
    if data.layout != "continuous":
        clocked = layouts.in_matrices(picker)
    elif data.window_samples:
        clocked = layouts.in_windows(picker, rate_hz)
    else:
        clocked = layouts.by_wheel(picker) if data.crank else layouts.by_angle(picker)
    if plan.check_pressure and not clocked.wraps and clocked.tdc is not None:
        for pressure in clocked.pressures.values():
            check_period(plan, picker.recording, pressure, clocked.samples)
    try:
        tdc, was_open = (
            (clocked.samples // 2, False)
            if clocked.tdc is None
            else firing_tdc(plan, clocked, templates)
        )
    except Unclear as doubt:
        raise picker.recording.error(
            f"it is unclear which revolution fires: {doubt}. Check [data] tdc_deg and the sensor, or record the "
            "pressure or a cam signal too, and name it under [data]."
        ) from None
    return _records(picker, source, clocked, tdc, profiles(clocked, tdc) if was_open else {})


def _records(
    picker: Picker, source: Source, clocked: Clocked, tdc: float, found: dict[str, Any]
) -> Run:
    plan, samples = picker.plan, clocked.samples
    length = len(next(iter(clocked.faults.values())))
    delays = {
        cylinder: round(angle / plan.engine.cycle_deg * samples)
        for cylinder, angle in plan.engine.firing_deg.items()
    }
    start = (round(tdc) - samples // 2) % samples
    count = (
        length // samples
        if clocked.wraps
        else (length - start - max(delays.values()) - samples) // clocked.hop + 1
    )
    if count < 1:
        raise picker.recording.error(
            f"its {length} samples hold less than one whole {'window' if clocked.tdc is None else 'cycle'} of "
            f"{samples}, which starts at sample {start + 1}. Check [data], or record for longer."
        )

    def cut(values: np.ndarray, cylinder: int) -> np.ndarray:
        first = start + delays[cylinder]
        if clocked.wraps:
            return np.roll(values.reshape(count, samples), -first, axis=1)
        return sliding_window_view(values[first:], samples)[:: clocked.hop][:count]

    def rows(each: Any) -> np.ndarray:
        """Cycle by cycle, and within one in firing order."""
        parts = [each(cylinder) for cylinder in delays]
        return (
            parts[0]
            if len(parts) == 1
            else np.stack(parts, axis=1).reshape(-1, *parts[0].shape[1:])
        )

    def speeds(cylinder: int) -> np.ndarray:
        if clocked.speed is None:
            return np.full(count, plan.data.speed_rpm)
        # Against angle, the mean speed is the harmonic one.
        within = cut(clocked.speed, cylinder)
        return 1 / (1 / within).mean(axis=1) if clocked.crank else within.mean(axis=1)

    def label(cylinder: int) -> np.ndarray:
        """A record during which the label changes has none."""
        assert clocked.labels is not None
        changes = np.append(False, clocked.labels[1:] != clocked.labels[:-1])
        if clocked.wraps:
            return clocked.labels[::samples]
        return np.where(
            cut(changes, cylinder)[:, 1:].any(axis=1),
            np.array(None),
            cut(clocked.labels, cylinder)[:, 0],
        )

    cylinders = np.tile(list(delays), count)
    excluded = np.full(len(cylinders), None, dtype=object)
    for (reason, only), marks in reversed(clocked.faults.items()):
        if marks.any():
            touched = rows(lambda cylinder, marks=marks: cut(marks, cylinder).any(axis=1))
            excluded[touched & ((cylinders == only) if only else True)] = reason
    unmeasured = np.broadcast_to(np.nan, length)
    run = Run(
        source,
        (np.arange(samples) - samples // 2 + round(tdc) - tdc) * plan.engine.cycle_deg / samples,
        np.repeat(np.arange(1, count + 1), len(delays)),
        cylinders,
        excluded.tolist(),
        pressure_bar=rows(lambda c: cut(clocked.pressures.get(c, unmeasured), c))
        if clocked.pressures
        else None,
        signal=rows(lambda c: np.stack([cut(s, c) for s in clocked.signals], axis=-1))
        if clocked.signals
        else None,
        channels=clocked.channels,
        rpm=rows(speeds) if clocked.speed is not None or plan.data.speed_rpm else None,
        labels=None if clocked.labels is None else rows(label).tolist(),
        sample_rate_hz=clocked.sample_rate_hz,
        profiles=found,
    )
    return (
        replace(run, in_time=in_time(plan, clocked, start, run))
        if plan.ecu and clocked.signals
        else run
    )

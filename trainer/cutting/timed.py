"""A recording as an ECU that samples in time would see it, whatever its own clock and wheel."""

import math

import numpy as np

from crankwise.codegen.fixed import Floats, nearest
from crankwise.trainer.config import SettingError
from crankwise.trainer.cutting.plan import CuttingPlan
from crankwise.trainer.cutting.run import Clocked, InTime, Run
from crankwise.trainer.cutting.wheel import Crank

MARGIN_SAMPLES = 1024  # past the last tooth, for the longest filter


def _mapping(places: Floats, seconds: Floats) -> Crank:
    """`Crank.resample` reads a series at even steps of any rising quantity. Here that is time."""
    return Crank(places, seconds, np.zeros(0, dtype=bool), places)


def _by_wheel(clocked: Clocked, rate: float) -> tuple[Floats, float]:
    """The signals at the rate, and the time of their first sample."""
    _, own_rate, first = clocked.recorded[0]
    span = np.array([first, first + len(clocked.recorded[0][0]) / own_rate])
    count = math.floor(np.ptp(span) * rate + 1e-6)
    series = [
        values
        if (start, len(values)) == (first, count) and math.isclose(own, rate, rel_tol=1e-9)
        else _mapping(span, span).resample(values, own, start, first, 1 / rate, count)
        for values, own, start in clocked.recorded
    ]
    return np.column_stack(series), first


def in_time(plan: CuttingPlan, clocked: Clocked, start: int, run: Run) -> InTime:
    """`start` is the first sample of the first record. Angles here count from its firing TDC."""
    target, samples = plan.ecu, clocked.samples
    assert target and run.signal is not None
    rate = target.sample_rate_hz
    step, crank = plan.engine.cycle_deg / samples, clocked.crank
    if crank:
        angles, times = (
            crank.angles - clocked.first_deg - (start + samples // 2) * step,
            crank.times,
        )
        values, first = _by_wheel(clocked, rate)
    else:
        if (
            clocked.tdc is None
            or run.rpm is None
            or run.rpm.min() <= 0
            or (clocked.wraps and len(plan.engine.firing_deg) > 1)
        ):
            raise SettingError(
                f"[target] sample_rate_hz needs the crank angle and speed of one unbroken recording, and "
                f"{run.source.name} lacks them. Set [data] speed or speed_rpm, and tdc_deg."
            )
        signals = (
            run.signal.reshape(-1, len(run.channels)).T
            if clocked.wraps
            else np.array(clocked.signals)
        )
        places = np.arange(signals.shape[1], dtype=np.float64)
        speed = np.maximum(
            np.broadcast_to(run.rpm[0] if clocked.speed is None else clocked.speed, len(places)),
            1.0,
        )
        angles, times = (
            (places - start * (not clocked.wraps)) * step + run.angles[0],
            np.cumsum(step / 6 / speed),
        )
        first, count = times[0], math.floor(np.ptp(times) * rate)
        values = np.column_stack(
            [_mapping(places, times).resample(s, 1.0, 0.0, first, 1 / rate, count) for s in signals]
        )

    def time_at(at: Floats) -> Floats:
        """Beyond the recording, the engine goes on at its mean speed."""
        return np.interp(at, angles, times) + (at - np.clip(at, angles[0], angles[-1])) * np.ptp(
            times
        ) / np.ptp(angles)

    positions, missing = target.wheel.positions, len(target.wheel.missing)
    turns = np.arange(-2 * plan.engine.cycle_deg // 360, angles[-1] // 360 + 4)
    at = (
        360 * (turns[:, None] + np.arange(positions - missing) / positions) - target.tdc_deg
    ).ravel()
    at = at[at < angles[-1] + 360 * (missing + 2) / positions]
    teeth = time_at(at)
    if crank and target.shares_bench_wheel:
        real = crank.edges[(crank.edges >= times[0]) & (crank.edges <= times[-1])]
        teeth = np.concatenate([teeth[at < angles[0] - 0.01], real, teeth[at > angles[-1] + 0.01]])
    starts = time_at(
        np.arange(-2, (at[-1] + target.tdc_deg) / plan.engine.cycle_deg + 1e-9)
        * plan.engine.cycle_deg
        - target.tdc_deg
    )
    marks = np.isin(np.arange(len(teeth)), nearest(np.interp(starts, teeth, np.arange(len(teeth)))))
    after = max(0, math.ceil((teeth[-1] - first) * rate) - len(values)) + MARGIN_SAMPLES
    before = (
        max(0, math.ceil((first - time_at(angles[:1] - 360 * (missing + 2) / positions)[0]) * rate))
        + 64
    )
    tdcs = (run.cycles - 1) * plan.engine.cycle_deg + np.array(
        [plan.engine.firing_deg[c] for c in run.cylinders]
    )
    ticks = [
        nearest(((own - first) * rate + before) * target.ticks_per_sample)
        for own in (teeth, time_at(tdcs))
    ]
    return InTime(np.pad(values, ((before, after), (0, 0)), "edge"), ticks[0], marks, ticks[1])

"""Each shape of recording as `Clocked` channels."""

import math
from fractions import Fraction

import numpy as np
from scipy.signal import resample_poly

from crankwise.codegen.fixed import Floats
from crankwise.codegen.stages.base import MAX_SAMPLES
from crankwise.trainer.cutting import wheel
from crankwise.trainer.cutting.picker import Picker, pressure_faults, signal_faults
from crankwise.trainer.cutting.run import Clocked
from crankwise.trainer.readers import Channel

SAMPLES_A_DEGREE = 10
TIMED_SAMPLES_A_DEGREE = 5  # the ECU pays for each one


def _filled(
    clocked: Clocked, pressures: dict[int, Floats], signals: list[Floats], names: list[Channel]
) -> Clocked:
    clocked.pressures, clocked.signals = pressures, signals
    clocked.channels = tuple((channel.name, channel.unit) for channel in names)
    for cylinder, values in pressures.items():
        clocked.faults |= pressure_faults(cylinder, values)
    for channel, values in zip(names, signals, strict=True):
        clocked.faults |= signal_faults(f"the signal {channel.name!r}", values, clocked.samples)
    return clocked


def _on_one_clock(picker: Picker, clocked: Clocked) -> Clocked:
    """Channels that were all sampled together."""
    pressures, signals = picker.pressures(), picker.signals()
    cam, label, speed = picker.find(picker.data.cam, "cam"), picker.label(), picker.speed()
    together = [
        c for c in (*pressures.values(), *signals, cam, label) if c
    ] or picker.recording.channels[:1]
    if (
        picker.data.signal
        and not signals
        and picker.recording.has(picker.data.signal[0])
        and not (pressures or label)
    ):
        together = [picker.recording.channel(picker.data.signal[0], "signal")]
    lengths = {channel.name: len(channel.values) for channel in together}
    length = together[0].length
    if speed and len(speed[1]) not in (1, length):
        channel, rpm = speed
        clock, speed_clock = map(picker.recording.clock, (together[0], channel))
        if clock and speed_clock:
            speed = channel, np.interp(clock.times(), speed_clock.times(), rpm)
        elif len(rpm) * clocked.samples == length:
            speed = channel, np.repeat(rpm, clocked.samples)
        else:
            lengths[channel.name] = len(rpm)
    if len(set(lengths.values())) > 1:
        sizes = ", ".join(f"{name} {length}" for name, length in lengths.items())
        raise picker.recording.error(
            f"its channels differ in length ({sizes}). Export them at one rate, and whole."
        )
    clocked.speed = np.broadcast_to(speed[1], length) if speed else None
    clocked.cam, clocked.labels = (
        picker.series(cam) if cam else None,
        picker.label_texts(label) if label else None,
    )
    clocked.faults["", None] = np.zeros(
        length, dtype=bool
    )  # so that the length is known with no channel at all
    in_bar = {
        cylinder: picker.in_bar(picker.series(c), c.unit) for cylinder, c in pressures.items()
    }
    return _filled(clocked, in_bar, [picker.series(channel) for channel in signals], signals)


def by_angle(picker: Picker) -> Clocked:
    samples = picker.data.samples_per_cycle or 0
    return _on_one_clock(
        picker,
        Clocked(samples, picker.plan.tdc_deg / picker.plan.engine.cycle_deg * samples, samples),
    )


def in_windows(picker: Picker, rate_hz: float | None) -> Clocked:
    """With a rate, the recording is first brought to it."""
    data, samples = picker.data, picker.data.window_samples or 0
    clocked = _on_one_clock(picker, Clocked(samples, None, data.hop_samples or samples))
    first = picker.find(data.signal[0], "signal") if data.signal else picker.recording.channels[0]
    own = picker.timing(first or picker.recording.channels[0])[0]
    clocked.sample_rate_hz = rate_hz = rate_hz or data.resample_hz or own
    if abs(own / rate_hz - 1) > 1e-3:
        ratio = Fraction(rate_hz / own).limit_denominator(2000)
        length = math.ceil(len(clocked.faults["", None]) * ratio)
        nearest = (np.arange(length) / float(ratio)).astype(np.int64)
        up, down = ratio.numerator, ratio.denominator
        clocked.signals = [
            resample_poly(s, up, down, window=("kaiser", 9.0), padtype="mean")
            for s in clocked.signals
        ]
        clocked.faults = {key: marks[nearest] for key, marks in clocked.faults.items()}
        clocked.speed, clocked.labels = (
            None if v is None else v[nearest] for v in (clocked.speed, clocked.labels)
        )
    return clocked


def _crank(picker: Picker) -> wheel.Crank:
    data, error = picker.data, picker.recording.error

    def edge_times(wanted: int | str | None, key: str) -> Floats | None:
        if not (channel := picker.find(wanted, key)):
            return None
        rate, start = picker.timing(channel)
        return (
            start
            + wheel.edges(picker.series(channel), key == "crank" and data.crank_edge == "falling")
            / rate
        )

    times = edge_times(data.crank, "crank")
    assert times is not None and data.wheel
    stated = data.wheel.positions, len(data.wheel.missing)
    crank = wheel.decode(times, *stated, edge_times(data.index, "index"))
    if not crank:
        guess = wheel.guess_wheel(times)
        hint = (
            "It looks like {}-{}.".format(*guess)
            if guess and guess != stated
            else "Check the sensor."
        )
        raise error(
            "no revolution of the crank signal's {} edges fits the wheel {}-{}. ".format(
                len(times), *stated
            )
            + f"{hint} Check [data] crank, wheel and crank_edge."
        )
    return crank


def by_wheel(picker: Picker) -> Clocked:
    plan, crank = picker.plan, _crank(picker)
    samples = (
        plan.data.samples_per_cycle
        or (TIMED_SAMPLES_A_DEGREE if plan.ecu else SAMPLES_A_DEGREE) * plan.engine.cycle_deg
    )
    step = plan.engine.cycle_deg / samples
    # The grid has a sample on TDC, so that no fraction of one is left over.
    tdc = math.floor((plan.tdc_deg - crank.angles[0]) / step)
    first = plan.tdc_deg - tdc * step
    count = math.floor((crank.angles[-1] - first) / step)
    times = crank.time_at(first + np.arange(count + 1) * step)
    clocked = Clocked(
        samples, tdc, samples, speed=step / 6 / np.diff(times), crank=crank, first_deg=first
    )
    intervals = np.searchsorted(crank.times, times[:-1], side="right") - 1
    clocked.faults["teeth are lost or spurious", None] = crank.doubtful[
        np.clip(intervals, 0, len(crank.doubtful) - 1)
    ]

    def places(channel: Channel) -> np.ndarray:
        rate, start = picker.timing(channel)
        found = np.round((times - start) * rate).astype(np.int64)
        outside = (found < -1) | (found > len(channel.values))
        key = f"{channel.name!r} was not recorded", None
        clocked.faults[key] = outside[:-1]
        return np.clip(found, 0, len(channel.values) - 1)

    def resampled(channel: Channel, cylinder: int | None) -> Floats:
        values, at = picker.series(channel), places(channel)
        name, per_cycle = f"the signal {channel.name!r}", np.ptp(at) * samples / max(count, 1)
        faults = (
            pressure_faults(cylinder, values)
            if cylinder
            else signal_faults(name, values, per_cycle)
        )
        clocked.faults |= {
            key: np.logical_or.reduceat(marks, at)[:-1] for key, marks in faults.items()
        }
        return crank.resample(values, *picker.timing(channel), first, step, count)

    signals, cam, label = picker.signals(), picker.find(plan.data.cam, "cam"), picker.label()
    clocked.pressures = {
        n: picker.in_bar(resampled(c, n), c.unit) for n, c in picker.pressures().items()
    }
    clocked.signals = [resampled(channel, None) for channel in signals]
    clocked.recorded = [(picker.series(channel), *picker.timing(channel)) for channel in signals]
    clocked.channels = tuple((channel.name, channel.unit) for channel in signals)
    clocked.cam = picker.series(cam)[places(cam)[:-1]] if cam else None
    clocked.labels = picker.label_texts(label)[places(label)[:-1]] if label else None
    return clocked


def _column_angles(picker: Picker, angle: Channel) -> tuple[Floats, Floats]:
    """The stated angles, and an even grid over one cycle at their finest step."""
    angles, cycle = picker.series(angle), picker.plan.engine.cycle_deg
    steps = np.diff(angles)
    if (
        len(angles) < 8
        or steps.min() <= 0
        or not cycle - 1.01 * steps.max() <= np.ptp(angles) <= cycle + steps.min()
    ):
        raise picker.recording.error(
            f"angle = {picker.data.angle!r} runs from {angles[0]:g} to {angles[-1]:g}, and must rise through one "
            f"whole cycle of {cycle} degrees. Check [data] angle and [engine] strokes."
        )
    uneven = np.ptp(steps) > 0.25 * np.median(steps)
    samples = round(cycle / (steps.min() if uneven else steps.mean()))
    return angles, angles[0] + np.arange(min(samples, MAX_SAMPLES + 1)) * cycle / samples


def in_matrices(picker: Picker) -> Clocked:
    """A record a row, or a cycle a column."""
    plan, data, recording = picker.plan, picker.data, picker.recording
    label, speed, angle = picker.label(), picker.speed(), picker.find(data.angle, "angle")
    others = [
        c
        for c in recording.channels
        if not any(c is used for used in (label, angle, speed and speed[0]))
    ]
    stated, grid = _column_angles(picker, angle) if angle else (None, None)

    def matrix(channel: Channel | None, key: str) -> Floats:
        """A named matrix, or else all the other columns, with a record a row."""
        if not others or (
            len(others) > 1 and any(c.values.ndim > 1 for c in others) and not channel
        ):
            raise recording.error(
                f'with layout = "{data.layout}", {key} must name one of its matrices.'
            )
        if channel and channel.values.ndim != 2 and data.layout == "rows":
            raise recording.error(
                f'with layout = "rows", {key} names a matrix, or is left out for a single table.'
            )
        whole = channel and (channel.values.ndim == 2 or key == "signal")
        values = np.column_stack(
            [picker.numbers(c) for c in ([channel] if channel and whole else others)]
        )
        values = values if data.layout == "rows" else values.T
        if stated is None or grid is None or len(stated) != values.shape[1]:
            return values
        return (
            values
            if len(stated) == len(grid)
            else np.array([np.interp(grid, stated, row) for row in values])
        )

    named = picker.pressures()
    pressures = {n: picker.in_bar(matrix(c, "pressure"), c.unit) for n, c in named.items()}
    if not data.pressure and plan.labels_from_pressure and not picker.optional:
        pressures = {1: picker.in_bar(matrix(None, "pressure"), others[0].unit if others else "")}
    names = (
        picker.signals() if data.signal else [Channel("signal", np.zeros(0))] * picker.with_signal
    )
    signals = [matrix(channel if data.signal else None, "signal") for channel in names]
    matrices = [*pressures.values(), *signals] or [
        matrix(picker.find(next(iter(data.signal), None), "signal"), "signal")
    ]
    count, samples = matrices[0].shape
    each = [channel.values for channel in (label, speed[0] if speed else None) if channel]
    if (
        any(m.shape != (count, samples) for m in matrices)
        or {len(v) for v in each} - {1, count}
        or (grid is not None and len(grid) != samples)
    ):
        raise recording.error(
            "its channels differ in their number of records or samples. Export them together."
        )
    if not 8 <= samples <= MAX_SAMPLES or data.samples_per_cycle not in (None, samples):
        expected = data.samples_per_cycle or f"8 to {MAX_SAMPLES}"
        raise recording.error(
            f"its records have {samples} samples, not {expected}. Check layout and samples_per_cycle."
        )
    tdc_deg = plan.tdc_deg if grid is None else data.tdc_offset_deg - grid[0]
    by_crank = bool(pressures or data.pressure) or grid is not None or plan.states_tdc
    clocked = Clocked(
        samples,
        tdc_deg / plan.engine.cycle_deg * samples if by_crank else None,
        samples,
        wraps=True,
    )
    clocked.sample_rate_hz = None if by_crank else data.sample_rate_hz
    clocked.faults["", None] = np.zeros(count * samples, dtype=bool)
    if speed:
        clocked.speed = np.repeat(
            np.broadcast_to(speed[1].reshape(len(speed[1]), -1).mean(axis=1), count), samples
        )
    if label:
        clocked.labels = np.repeat(np.broadcast_to(picker.label_texts(label), count), samples)
    return _filled(
        clocked, {n: m.ravel() for n, m in pressures.items()}, [m.ravel() for m in signals], names
    )

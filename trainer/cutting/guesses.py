"""What a recording's channels seem to be, for a first config."""

import re
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.ndimage import uniform_filter1d

from crankwise.codegen.acquisition.wheel import MAX_POSITIONS, MIN_POSITIONS, Wheel
from crankwise.codegen.fixed import Floats
from crankwise.trainer import units
from crankwise.trainer.cutting.crank_signal import pulse_times, tooth_times
from crankwise.trainer.cutting.faults import without_gaps
from crankwise.trainer.cutting.plausibility import likeness_by_lag, peak_delays_deg, period_of
from crankwise.trainer.cutting.wheels.crank import Crank, decode
from crankwise.trainer.cutting.wheels.index import edges_between_pulses
from crankwise.trainer.cutting.wheels.recognition import EDGES, Edge, has_even_teeth, recognise
from crankwise.trainer.readers import Channel, Clock, Recording
from crankwise.trainer.readers.names import is_time, plain

NAMES = {
    "angle": r"(crank)?angle|theta|cad?|deg\w*",
    "speed": r".*(rpm|speed).*|n",
    "cam": r"(cam|cmp).*",
    "index": r".*index.*|z|ttl|tdc(pulse|mark)?",
    "crank": r".*(crank|trigger|wheel|tooth|ckp|encoder).*",
    "pressure": r".*(press|pcyl|druck).*|p\d*",
    "signal": r".*(vib|acc|knock|mic).*",
    "label": r"label|class|target",
}
ROLE_OF_QUANTITY = {
    units.ANGLE: "angle",
    units.SPEED: "speed",
    units.PRESSURE: "pressure",
    units.ACCELERATION: "signal",
}

TOO_WIDE = 30  # columns, past which a table holds records and not channels
LOOKED_AT = 1_000_000  # values of each channel
MIN_SAMPLES = 100  # to tell anything from a channel's shape
SLOW_SHARE = 1 / 20  # of the longest channel: a shorter one logs the bench, not the cycle
ASSUMED_RATE_HZ = 50_000.0  # only the comparator's time constant rests on it
CYCLE_SPAN_DEG = (350, 730)  # of a column of angles, for two strokes or four
MIN_PEAK_RATIO = 3  # of compression's rise above the median, to the fall below it
MIN_PERIOD_SAMPLES = 200  # of a pressure that has no telling name
MIN_UNNAMED_POSITIONS = 12  # of a wheel that has no telling name
# A switch spends longer within this share of its swing from each end than in between.
SWITCH_LEVEL_SHARE = 0.15


@dataclass(frozen=True)
class WheelGuess:
    crank: Crank
    edge: Edge
    index: Channel | None = None


@dataclass
class Roles:
    """The channels that may play each part, the likeliest first."""

    time: list[Channel] = field(default_factory=list)
    angle: list[Channel] = field(default_factory=list)
    speed: list[Channel] = field(default_factory=list)
    cam: list[Channel] = field(default_factory=list)
    index: list[Channel] = field(default_factory=list)
    crank: list[Channel] = field(default_factory=list)
    pressure: list[Channel] = field(default_factory=list)
    """In the order of the numbers in their names."""
    signal: list[Channel] = field(default_factory=list)
    label: list[Channel] = field(default_factory=list)
    other: list[Channel] = field(default_factory=list)
    wheel: WheelGuess | None = None


def sample_of(channel: Channel) -> Floats:
    """The channel's first values as one series, with any gaps bridged."""
    rows = max(LOOKED_AT * channel.length // max(channel.size, 1), 1)
    values = channel.read(0, rows).ravel().astype(np.float64)
    return without_gaps(channel.name, np.where(np.isinf(values), np.nan, values))[0]


def roles_of(recording: Recording) -> Roles:
    """By name or unit, and else by what a channel looks like."""
    roles = Roles()
    least_size = SLOW_SHARE * max(channel.size for channel in recording.channels)
    for channel in recording.channels:
        stated = _stated_roles(channel)
        fitting = [role for role in stated if _looks_the_part(role, channel, least_size)]
        if fitting:
            getattr(roles, fitting[0]).append(channel)
        elif not stated and channel.size >= least_size:
            getattr(roles, _role_by_shape(recording, channel)).append(channel)
    roles.pressure.sort(key=lambda channel: list(map(int, re.findall(r"\d+", channel.name))))
    if not recording.sound and len(recording.channels) <= TOO_WIDE:
        _find_wheel(recording, roles)
    return roles


def _stated_roles(channel: Channel) -> list[str]:
    if is_time(channel):
        return ["time"]
    roles = [role for role, pattern in NAMES.items() if re.fullmatch(pattern, plain(channel.name))]
    quantity = units.quantity_of(channel.unit)
    if quantity in ROLE_OF_QUANTITY:
        roles.append(ROLE_OF_QUANTITY[quantity])
    return roles


def _looks_the_part(role: str, channel: Channel, least_size: float) -> bool:
    """A bench logs oil pressure and degrees Celsius too."""
    if role in ("time", "speed", "label"):
        return True
    if channel.size < least_size:
        return False
    values = sample_of(channel)
    if role == "pressure":
        return _has_compression(values)
    if role == "angle":
        degrees_a_unit = units.size_of(channel.unit, units.ANGLE) or 1.0
        return bool(np.ptp(values) * degrees_a_unit > CYCLE_SPAN_DEG[0])
    return bool(np.ptp(values) > 0)


def _has_compression(values: Floats) -> bool:
    low, median, high = np.percentile(uniform_filter1d(values, 5), [0.5, 50, 99.5])
    return bool(high - median > MIN_PEAK_RATIO * (median - low))


def _is_switch(values: Floats) -> bool:
    """A logic level, such as an index or a cam gives."""
    margin = SWITCH_LEVEL_SHARE * np.ptp(values)
    low_count = (values <= values.min() + margin).sum()
    high_count = (values >= values.max() - margin).sum()
    return bool(len(values) - low_count - high_count < min(low_count, high_count))


def _role_by_shape(recording: Recording, channel: Channel) -> str:
    column_count = len(recording.channels)
    if channel.ndim != 1 or channel.length <= MIN_SAMPLES or recording.sound:
        return "other"
    is_first = channel is recording.channels[0]
    if not is_first and column_count > TOO_WIDE:
        return "other"
    values = sample_of(channel)
    if is_first and (np.diff(values) > 0).all():
        spans_a_cycle = CYCLE_SPAN_DEG[0] < np.ptp(values) < CYCLE_SPAN_DEG[1]
        return "angle" if spans_a_cycle and column_count > 2 else "time"
    if column_count > TOO_WIDE or _is_switch(values) or not _has_compression(values):
        return "other"
    return "pressure" if (period_samples(channel) or 0) > MIN_PERIOD_SAMPLES else "other"


def _find_wheel(recording: Recording, roles: Roles) -> None:
    """Puts the channel that shows a wheel first among the cranks, and the switches aside."""
    unnamed = [one for one in roles.other if one.ndim == 1 and one.length > MIN_SAMPLES]
    switches = [channel for channel in unnamed if _is_switch(sample_of(channel))]
    for channel in [one for one in roles.crank if one.ndim == 1] or unnamed:
        indexes = [one for one in (*roles.index, *roles.cam, *switches) if one is not channel]
        guess = _wheel_of(recording, roles, channel, indexes)
        least_positions = MIN_POSITIONS if channel in roles.crank else MIN_UNNAMED_POSITIONS
        if guess and guess.crank.wheel.positions >= least_positions:
            roles.wheel = guess
            roles.crank = [channel]
            roles.other = [one for one in roles.other if one not in (channel, *switches)]
            return


def _clock(recording: Recording, roles: Roles, channel: Channel) -> Clock:
    """Of the samples that are looked at."""
    time = next((time for time in roles.time if time.shape == channel.shape), None)
    clock = recording.stated_clock(channel) or recording.stated_clock(channel, time)
    clock = clock or Clock.even(channel.length, ASSUMED_RATE_HZ)
    return replace(clock, length=min(clock.length, LOOKED_AT))


def _wheel_of(
    recording: Recording, roles: Roles, channel: Channel, indexes: list[Channel]
) -> WheelGuess | None:
    values = sample_of(channel)
    clock = _clock(recording, roles, channel)
    times = {
        edge: tooth_times(lambda start, stop: values[start:stop], clock, edge) for edge in EDGES
    }
    reading = recognise(times)
    if reading:
        return WheelGuess(reading.crank, reading.edge)
    if not has_even_teeth(times["rising"]):
        return None
    guesses = (_indexed_wheel(recording, roles, times["rising"], index) for index in indexes)
    return next(filter(None, guesses), None)


def _indexed_wheel(
    recording: Recording, roles: Roles, edges: Floats, index: Channel
) -> WheelGuess | None:
    values = sample_of(index)
    pulses = pulse_times(
        lambda start, stop: values[start:stop], _clock(recording, roles, index), turns=0
    )
    teeth = edges_between_pulses(edges, pulses) or 0
    if teeth % 2 == 0 and _is_once_a_cycle(recording, roles, index, pulses):
        teeth //= 2
    if not MIN_POSITIONS <= teeth <= MAX_POSITIONS:
        return None
    crank = decode(edges, Wheel(positions=teeth), pulses)
    return WheelGuess(crank, "rising", index) if crank else None


def _is_once_a_cycle(recording: Recording, roles: Roles, index: Channel, pulses: Floats) -> bool:
    """As often as the pressure repeats, or where there is none, named like a cam."""
    period = period_samples(roles.pressure[0]) if roles.pressure else None
    if period is None or len(pulses) < 2:
        return index in roles.cam
    period_s = period / _clock(recording, roles, roles.pressure[0]).mean_rate_hz
    return round(2 * float(np.median(np.diff(pulses))) / period_s) == 2


def period_samples(pressure: Channel) -> float | None:
    return period_of(likeness_by_lag(sample_of(pressure)))


def firing_order(pressures: list[Channel]) -> list[int] | None:
    """The order of the peaks in the first cycle, which a changing speed cannot blur."""
    period = period_samples(pressures[0])
    if not period:
        return None
    samples = round(period)
    cycles = {number: sample_of(channel)[:samples] for number, channel in enumerate(pressures, 1)}
    if any(len(cycle) < samples for cycle in cycles.values()):
        return None
    delays_deg = peak_delays_deg(cycles, samples, 720)
    return sorted(delays_deg, key=delays_deg.__getitem__)


def peak_on_wheel_deg(recording: Recording, roles: Roles) -> float | None:
    """From the wheel's position 0 to cylinder 1's highest pressure."""
    if not (roles.wheel and roles.pressure):
        return None
    crank = roles.wheel.crank
    times = _clock(recording, roles, roles.pressure[0]).times()
    angles = np.interp(times, crank.times, crank.angles)
    is_usable = (times > crank.times[0]) & (times < crank.times[-1]) & ~crank.is_doubtful_at(angles)
    if roles.pressure[0].ndim != 1 or not is_usable.any():
        return None
    return float(angles[is_usable][sample_of(roles.pressure[0])[is_usable].argmax()] % 360)

"""The unit of a recording's time, which is stated, settled by the user, or an error."""

from pathlib import Path

from crankwise.codegen.errors import InputError
from crankwise.trainer import units
from crankwise.trainer.readers.channel import Channel, Raster
from crankwise.trainer.readers.clock import Clock, clock_from_stamps, rounded_rate
from crankwise.trainer.readers.decoding import did_not_decode, undecoded_message
from crankwise.trainer.readers.names import unit_for

# The rates that any recording has: from a sample in 20 minutes to a fast oscilloscope.
SLOWEST_HZ = 1e-3
FASTEST_HZ = 1e10
# Time with no unit is in seconds, unless that is so slow that µs or ns are likelier.
SLOWEST_WITHOUT_UNIT_HZ = 0.1
# No signal that follows combustion is slower, yet 200 kHz with its time in ms would seem so.
SLOWEST_SIGNAL_WITHOUT_UNIT_HZ = 250.0
# Seconds since 1970 stay below this for centuries. Larger stamps count in a finer unit.
LATEST_DATE_S = 1e11
# Two statements of one rate differ by less, through rounding or a crystal's error.
RATE_TOLERANCE = 1e-3


def _unit(axis: Raster | Channel) -> str:
    return axis.unit if isinstance(axis, Raster) else unit_for(axis, units.TIME)


def _subject(axis: Raster | Channel) -> str:
    return "its time" if isinstance(axis, Raster) else f"its time {axis.name!r}"


def _clock(axis: Raster | Channel, length: int, seconds_per_unit: float) -> Clock | None:
    if isinstance(axis, Channel):
        return clock_from_stamps(axis, seconds_per_unit)
    rate_hz = rounded_rate(axis.step * seconds_per_unit)
    return Clock.even(length, rate_hz, axis.start * seconds_per_unit)


def _is_possible(clock: Clock | None, slowest_hz: float = SLOWEST_HZ) -> bool:
    return clock is None or slowest_hz <= clock.mean_rate_hz <= FASTEST_HZ


def _unlikely_rate(path: Path, axis: Raster | Channel, clock: Clock, unit: str) -> InputError:
    reading = f"in {unit}" if unit else "has no unit, and in seconds"
    return InputError(
        f"{path}: {_subject(axis)} {reading} gives an unlikely rate of "
        f"{clock.mean_rate_hz:.6g} Hz. {units.TIME.way_out}"
    )


def clock_of(
    path: Path, axis: Raster | Channel, length: int, time_unit: str | None
) -> Clock | None:
    """The clock of `length` samples on this axis. `time_unit` is the user's word on its unit."""
    unit = _unit(axis)
    if units.size_of(unit, units.ANGLE):
        return None
    stated_size = units.size_of(unit, units.TIME)
    users_size = units.size_of(time_unit or "", units.TIME)
    if did_not_decode(unit) and not users_size:
        raise InputError(f"{path}: the unit of time {undecoded_message(unit)}")
    if stated_size and users_size and stated_size != users_size:
        stated_clock = _clock(axis, length, stated_size)
        if stated_clock and _is_possible(stated_clock):
            raise InputError(
                f"{path}: {_subject(axis)} is in {unit}, and time_unit is {time_unit!r}. "
                "Leave that setting out, or correct the unit in the file."
            )

    clock = _clock(axis, length, users_size or stated_size or 1.0)
    if clock is None:
        return None
    if unit and not (stated_size or users_size):
        raise InputError(
            f"{path}: {_subject(axis)} is in {unit!r}, which is no unit of time that crankwise "
            f"knows. {units.TIME.way_out}"
        )
    if not (unit or time_unit):
        is_too_late = isinstance(axis, Channel) and abs(axis.read(0, 1)[0]) > LATEST_DATE_S
        if is_too_late or not _is_possible(clock, SLOWEST_WITHOUT_UNIT_HZ):
            raise _unlikely_rate(path, axis, clock, "")
    if not _is_possible(clock):
        raise _unlikely_rate(path, axis, clock, time_unit or unit)
    return clock


def check_for_use(
    path: Path, clock: Clock, axis: Raster | Channel, time_unit: str | None, stated_hz: float | None
) -> Clock:
    """The clock, if results may rest on it. A stated rate that agrees vouches for it."""
    if clock.backwards_at is not None:
        raise InputError(
            f"{path}: its time jumps back at sample {clock.backwards_at + 1}. "
            "Split the recording there."
        )
    if stated_hz and abs(clock.mean_rate_hz / stated_hz - 1) <= RATE_TOLERANCE:
        # A PC's stamps wander about the even raster that the user states.
        return clock if clock.has_jumps else Clock.even(clock.length, stated_hz, clock.start_s)
    has_unit = bool(time_unit or _unit(axis))
    if clock.is_even and not has_unit and clock.mean_rate_hz < SLOWEST_SIGNAL_WITHOUT_UNIT_HZ:
        raise _unlikely_rate(path, axis, clock, "")
    return clock

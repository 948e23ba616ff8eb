"""The one table of units: how benches spell them, what they measure, and how large they are."""

import math
import re
import unicodedata
from dataclasses import dataclass


@dataclass(frozen=True)
class Quantity:
    name: str
    way_out: str = ""
    """What settles a unit that is not in the table."""


TIME = Quantity("time", 'Set [data] time_unit, or --time-unit, to "s", "ms", "us" or "ns".')
PRESSURE = Quantity("pressure", "Set [data] bar_per_unit to the bar in one such unit.")
SPEED = Quantity("speed", "Convert it to rpm, or give [data] speed_rpm in its place.")
ANGLE = Quantity("angle", "Convert it to degrees, and name its unit deg.")
FREQUENCY = Quantity("frequency", "Convert it to Hz, or remove it and set the rate.")
ACCELERATION = Quantity("acceleration")
VOLTAGE = Quantity("voltage")

_HERTZ = "hz hertz 1/s /s s-1"
_SPELLINGS: dict[Quantity, dict[str, float]] = {
    TIME: {
        "h hr hrs hour hours std": 3600.0,
        "min mins minute minutes minuten": 60.0,
        "s sec secs second seconds sek sekunde sekunden seg": 1.0,
        "ms msec msecs msek millis millisec millisecond milliseconds millisekunden": 1e-3,
        "us μs usec μsec usecs μsek micros microsec microsecond microseconds mikrosekunden": 1e-6,
        "ns nsec nsecs nanos nanosec nanosecond nanoseconds nanosekunden": 1e-9,
    },
    PRESSURE: {
        "bar bars bara barg barabs bar(a) bar(g) bar(abs)": 1.0,
        "pa pascal pascals n/m2": 1e-5,
        "hpa mbar millibar": 1e-3,
        "kpa kpaa kpag kpa(a) kpa(g) kilopascal kn/m2": 0.01,
        "mpa mpaa mpag mpa(a) mpa(g) megapascal n/mm2": 10.0,
        "psi psia psig lbf/in2": 0.0689476,
        "atm": 1.01325,
        "kgf/cm2 kg/cm2 kp/cm2": 0.980665,
    },
    SPEED: {
        "rpm 1/min /min min-1 r/min rev/min revs/min u/min upm tr/min giri/min": 1.0,
        f"rps r/s rev/s u/s {_HERTZ}": 60.0,
        "krpm": 1000.0,
        "rad/s rad/sec": 30 / math.pi,
        "deg/s °/s": 1 / 6,
    },
    ANGLE: {
        "deg degs degree degrees ° grad ca cad °ca degca °kw degkw °crank": 1.0,
        "rad radian radians": 180 / math.pi,
    },
    FREQUENCY: {
        f"{_HERTZ} sps samples/s sa/s s/s": 1.0,
        "khz ksps ks/s": 1e3,
        "mhz msps": 1e6,
    },
    ACCELERATION: {
        "m/s2 ms-2 m/s/s m/sec2": 1.0,
        "mm/s2": 1e-3,
        "g gn g's": 9.80665,
        "mg": 9.80665e-3,
    },
    VOLTAGE: {"v volt volts": 1.0, "mv millivolt millivolts": 1e-3},
}
_SIZES = {
    quantity: {word: size for words, size in spellings.items() for word in words.split()}
    for quantity, spellings in _SPELLINGS.items()
}
_NO_UNIT = ("", "-", "1", "none", "n/a")
# What an angle counts from, as in "°CA aTDC".
_ANGLE_ORIGIN = re.compile(r"(?<=.)(a|after)f?tdcf?$|(?<=.)nz?ot$")
_BRACKETED = re.compile(r"(.*?\S)\s*(?:\[([^\]]*)\]|\((.*)\)|\{([^}]*)\})")
_NUMBERED = re.compile(r"((cyl|zyl|ch|sensor)[a-z]*\W*|#)?\d+", re.IGNORECASE)
_NAME_BREAK = re.compile(r"\s+in\s+|_in_|[\s_/,:.\-]+|(?<=[a-z])(?=[A-Z])")


def _spelling(unit: str) -> str:
    """The unit without case, spacing or superscripts: `M/S^2` and `m/s²` are one."""
    text = unicodedata.normalize("NFKC", unit.replace("º", "°").replace("˚", "°")).casefold()
    return re.sub(r"[\s_^*.·]", "", text).replace("−", "-")


def is_blank(unit: str) -> bool:
    """The file states no unit."""
    return _spelling(unit) in _NO_UNIT


def size_of(unit: str, quantity: Quantity) -> float | None:
    """The quantity's base units in one `unit`, or None if it is no known unit of that quantity."""
    spelling = _spelling(unit)
    if quantity is ANGLE:
        spelling = _ANGLE_ORIGIN.sub("", spelling)
    return _SIZES[quantity].get(spelling)


def quantity_of(unit: str) -> Quantity | None:
    """What the unit measures. Hz counts as a speed."""
    return next((quantity for quantity in _SIZES if size_of(unit, quantity)), None)


def same_unit(first: str, second: str) -> bool:
    """Whether two spellings mean one unit. A missing unit contradicts nothing."""
    if is_blank(first) or is_blank(second) or _spelling(first) == _spelling(second):
        return True
    quantity = quantity_of(first)
    return quantity is not None and size_of(first, quantity) == size_of(second, quantity)


def split_unit(heading: str) -> tuple[str, str]:
    """`pressure [bar]` as name and unit. The brackets of `p (cyl 2)` hold no unit."""
    heading = heading.strip()
    match = _BRACKETED.fullmatch(heading)
    if not match:
        return heading, ""
    unit = (match[2] or match[3] or match[4] or "").strip()
    if _NUMBERED.fullmatch(unit):
        return heading, ""
    return match[1].rstrip("_ ") or heading, unit


def split_suffix(name: str, quantity: Quantity) -> tuple[str, str]:
    """`time_ms`, `t / ms` or `p in kPa` as name and unit, if that is a unit of the quantity."""
    for gap in _NAME_BREAK.finditer(name):
        suffix = name[gap.end() :]
        if gap.start() and size_of(suffix, quantity):
            return name[: gap.start()], suffix
    return name, ""

"""What a recording's channels seem to be, for a first config."""

import re

import numpy as np
from scipy.ndimage import uniform_filter1d

from crankwise.trainer.cutting import wheel
from crankwise.trainer.cutting.plausibility import likeness_by_lag, period_of
from crankwise.trainer.readers import Channel, Recording
from crankwise.trainer.readers.names import plain

TIME = r"t|time(stamps?)?|zeit|seconds"
ANGLE_UNIT = r"deg\w*|°.*|cad?"

# Patterns for the name, and for the unit.
ROLES = {
    "time": (TIME, ""),
    "angle": (r"(crank)?angle|theta|cad?|deg\w*", ANGLE_UNIT),
    "speed": (r".*(rpm|speed).*|n", r"rpm|1/min"),
    "cam": (r"(cam|cmp).*", ""),
    "crank": (r".*(crank|trigger|wheel|tooth|ckp).*", ""),
    "pressure": (r".*(press|pcyl|druck).*|p\d*", r"bar|[km]?pa|psi"),
    "signal": (r".*(vib|acc|knock|mic).*", r"g|m/s.*"),
    "label": (r"label|class|target", ""),
}
TOO_WIDE = 30  # columns, past which a table holds records and not channels
LOOKED_AT = 1_000_000


def _has_compression(values: np.ndarray) -> bool:
    low, middle, high = np.nanpercentile(
        uniform_filter1d(values.ravel()[:LOOKED_AT] * 1.0, 5), [0.5, 50, 99.5]
    )
    return bool(high - middle > 3 * (middle - low))


def _looks_the_part(role: str, channel: Channel, longest: int) -> bool:
    """A bench logs oil pressure and degrees Celsius too."""
    if role in ("time", "speed", "label"):
        return True
    if channel.values.size < longest / 20 or not np.isfinite(channel.values).any():
        return False
    spread = float(np.nanmax(channel.values) - np.nanmin(channel.values))
    return (
        _has_compression(channel.values)
        if role == "pressure"
        else spread > (300 if role == "angle" else 0)
    )


def _by_shape(recording: Recording, channel: Channel) -> str | None:
    values, columns = channel.values, len(recording.channels)
    if values.ndim != 1 or len(values) <= 100 or not np.isfinite(values).all() or recording.sound:
        return None
    if channel is recording.channels[0] and (np.diff(values) > 0).all():
        return "angle" if 350 < np.ptp(values) < 730 and columns > 2 else "time"
    if columns > TOO_WIDE:
        return None
    if _has_compression(values) and (period_of(likeness_by_lag(values[:LOOKED_AT])) or 0) > 200:
        return "pressure"
    found = wheel.guess_wheel(times := wheel.edges(values))
    return "crank" if found and found[0] >= 12 and wheel.decode(times, *found, None) else None


def roles_of(recording: Recording) -> dict[str, list[Channel]]:
    """By name or unit, and else by what a channel looks like. Pressures are in the order of their names' numbers."""
    roles: dict[str, list[Channel]] = {role: [] for role in (*ROLES, "other")}
    longest = max(channel.values.size for channel in recording.channels)
    for channel in recording.channels:
        texts = plain(channel.name), channel.unit.lower()
        named = [
            role
            for n, text in enumerate(texts)
            for role in ROLES
            if text and re.fullmatch(ROLES[role][n], text)
        ]
        role = next((role for role in named if _looks_the_part(role, channel, longest)), None)
        if role or (not named and channel.values.size >= longest / 20):
            roles[role or _by_shape(recording, channel) or "other"].append(channel)
    roles["pressure"].sort(
        key=lambda channel: [int(digits) for digits in re.findall(r"\d+", channel.name)]
    )
    return roles


def firing_order(pressures: list[Channel]) -> list[int] | None:
    """The order of the peaks."""
    series = [np.nan_to_num(channel.values.ravel()[:LOOKED_AT] * 1.0) for channel in pressures]
    if not (period := period_of(likeness_by_lag(series[0]))):
        return None
    first = int(series[0][: round(period)].argmax())
    delays = [
        0,
        *(
            own[first : first + round(period)].argmax() if len(own) > first else 0
            for own in series[1:]
        ),
    ]
    return (np.argsort(delays, kind="stable") + 1).tolist()


def peak_after_gap_deg(crank: Channel, pressure: Channel) -> float | None:
    """From the first tooth after a gap to the highest pressure."""
    teeth = wheel.guess_wheel(times := wheel.edges(crank.values))
    decoded = teeth and wheel.decode(times, *teeth, None)
    if not decoded or crank.values.shape != pressure.values.shape:
        return None
    first, last = (round(decoded.times[end]) for end in (0, -1))
    return float(
        np.interp(first + np.nanargmax(pressure.values[first:last]), decoded.times, decoded.angles)
        % 360
    )

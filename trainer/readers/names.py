"""How the names of channels are matched, and which of them mean time."""

import re
import unicodedata
from collections import Counter
from dataclasses import replace

from crankwise.trainer import units
from crankwise.trainer.readers.channel import Channel

_INVISIBLE = re.compile(r"\x1b\[[\d;]*m|[\x00-\x08\u200b\u200e\u200f\ufeff]")
_NO_LABEL = ("", "nan", "#n/a")
_TIME = re.compile(
    r"(elapsed|rel(ative)?|abs(olute)?|date)?(t|times?|timestamps?)"
    r"|zeit(stempel)?|temps|tiempo|время|seconds"
)


def _visible(text: str) -> str:
    """Without characters that do not show, and with an ö as one character however it was typed."""
    return unicodedata.normalize("NFC", _INVISIBLE.sub("", text))


def plain(name: str) -> str:
    """A name without its case and spacing."""
    return re.sub(r"[\s_]+", "", _visible(name)).casefold()


def tidy_label(cell: str) -> str | None:
    """One spelling for what looks alike, and None for a cell that says there is no label."""
    label = " ".join(_visible(cell).split())
    return None if label.lower() in _NO_LABEL else label


def unit_for(channel: Channel, quantity: units.Quantity) -> str:
    """The channel's own unit, or else the one that ends its name, as in `time_ms`."""
    if not units.is_blank(channel.unit):
        return channel.unit
    return units.split_suffix(channel.name, quantity)[1]


def is_time_name(name: str) -> bool:
    return bool(_TIME.fullmatch(plain(name)))


def is_time(channel: Channel) -> bool:
    """Whether the name says that this is a column of time. `T [K]` is a temperature."""
    if channel.ndim != 1:
        return False
    within_group = re.sub(rf"^{re.escape(channel.group)}[./]", "", channel.name)
    name = plain(units.split_suffix(within_group, units.TIME)[0])
    if name == "t" and not units.is_blank(channel.unit):
        return channel.unit.upper() not in ("K", "C", "F") and not re.match(
            r"°|º|deg|grad|kelvin|celsius", channel.unit, re.IGNORECASE
        )
    return is_time_name(name)


def named_by_group(channels: list[Channel]) -> list[Channel]:
    """A channel also answers to `group/name`, and goes by that where its own name is taken."""
    counts = Counter(channel.name for channel in channels)
    named = []
    for channel in channels:
        full_name = f"{channel.group}/{channel.name}" if channel.group else channel.name
        name = full_name if counts[channel.name] > 1 else channel.name
        named.append(replace(channel, name=name, aliases=(*channel.aliases, full_name)))
    return named

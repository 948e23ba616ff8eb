"""What every reader gives: named channels."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from crankwise.codegen.errors import InputError, suggestion

_UNIT = re.compile(r"(.*?\S)\s*(?:\[([^\]]*)\]|\((.*)\))")


def split_unit(heading: str) -> tuple[str, str]:
    """`pressure [bar]` as name and unit."""
    found = _UNIT.fullmatch(heading.strip())
    return (found[1], (found[2] or found[3] or "").strip()) if found else (heading.strip(), "")


def plain(name: str) -> str:
    """A name without its case and spacing."""
    return re.sub(r"[\s_]+", "", name).casefold()


@dataclass(frozen=True)
class Channel:
    name: str
    values: np.ndarray
    """Numbers in one or two dimensions, with NaN where the file has none."""
    unit: str = ""
    sample_rate_hz: float | None = None
    aliases: tuple[str, ...] = ()
    cells: Callable[[], Sequence[Any]] | None = None
    """The entries as written, where they may be text."""


@dataclass(frozen=True)
class Recording:
    path: Path
    channels: list[Channel]
    lines: np.ndarray | None = None
    """Each row's line in a table."""

    def error(self, message: str) -> InputError:
        return InputError(f"{self.path}: {message}")

    def channel(self, wanted: int | str, key: str) -> Channel:
        """The channel with this number or name. `key` is the setting that asks for it."""
        if isinstance(wanted, int):
            if wanted > len(self.channels):
                raise self.error(f"{key} = {wanted}, but there are only {len(self.channels)} columns.")
            return self.channels[wanted - 1]
        for same in (str, plain, lambda name: plain(split_unit(name)[0])):
            found = [c for c in self.channels if same(wanted) in map(same, (c.name, *c.aliases))]
            if len(found) == 1:
                return found[0]
            if found:
                numbers = [str(n) for n, c in enumerate(self.channels, 1) if any(c is other for other in found)]
                raise self.error(
                    f"{key} = {wanted!r} fits channels {' and '.join(numbers)} "
                    f"({', '.join(c.name for c in found)}). Give the full name or the number."
                )
        names = [channel.name for channel in self.channels]
        advice = f"Its columns have no names: give a number from 1 to {len(names)}."
        advice = advice if all(name.isdigit() for name in names) else suggestion(wanted, names)
        raise self.error(f"there is no channel {wanted!r} for {key}. {advice}")

    def numbers(self, channel: Channel) -> np.ndarray:
        """The channel's values, all of which must be finite."""
        finite = np.isfinite(channel.values)
        if not finite.all():
            place = tuple(np.argwhere(~finite)[0])
            cell = channel.cells()[place[0]] if channel.cells else channel.values[place]
            where = f"line {self.lines[place[0]]}" if self.lines is not None else f"sample {place[0] + 1}"
            found = (
                "nothing"
                if cell in (None, "")
                else repr(cell)
                if isinstance(cell, str)
                else str(cell).replace("nan", "NaN")
            )
            raise self.error(
                f"channel {channel.name!r} has {found} at {where}, where a number is needed "
                f"({(~finite).sum()} such in all). Repair or re-export the recording, or leave it out."
            )
        return channel.values

"""How long work shows its progress, without knowing who watches."""

from collections.abc import Callable, Iterable
from typing import Any

Track = Callable[[Iterable[Any], str, int], Iterable[Any]]
"""Yields the items while it shows progress, given what is being done and how many there are."""


def untracked(items: Iterable[Any], what: str, total: int) -> Iterable[Any]:
    """The `Track` that shows nothing."""
    return items

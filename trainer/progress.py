"""How long work shows its progress, without knowing who watches."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

Track = Callable[[Iterable[Any], str, int], Iterable[Any]]
"""Yields the items while it shows progress, given what is being done and how many there are."""


def untracked(items: Iterable[Any], what: str, total: int) -> Iterable[Any]:
    """The `Track` that shows nothing."""
    return items


@contextmanager
def one_step(track: Track, what: str) -> Iterator[None]:
    """Shows work that has no parts to count."""
    for _ in track([what], what, 1):
        yield

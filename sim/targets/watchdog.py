"""Stops emulated calls that run for too long.

Unicorn's own time limit starts a thread for each call, which polls the clock without pause and so
costs more than most calls do.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

ROUND_S = 0.5  # how often the deadlines are looked at

_deadlines: dict[Callable[[], None], float] = {}


def _watch() -> None:
    while True:
        time.sleep(ROUND_S)
        for stop, deadline in _deadlines.copy().items():
            if time.monotonic() > deadline:
                stop()


@cache
def _start_watching() -> None:
    threading.Thread(target=_watch, name="crankwise watchdog", daemon=True).start()


@contextmanager
def time_limit(seconds: float, stop: Callable[[], None]) -> Iterator[None]:
    """Another thread calls `stop` if the block has not ended after so many seconds."""
    _start_watching()
    _deadlines[stop] = time.monotonic() + seconds
    try:
        yield
    finally:
        del _deadlines[stop]

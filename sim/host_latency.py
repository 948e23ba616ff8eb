"""How long the firmware takes on this machine."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from crankwise.codegen.program import Program
from crankwise.sim.targets.host import Host
from crankwise.sim.timing import calls_of

MIN_HOST_CALLS = 20
MAX_HOST_CALLS = 2000
HOST_SECONDS = 2


def host_latency_us(
    program: Program, firmware: Path, inputs: Mapping[str, Any]
) -> dict[str, float]:
    """Wall-clock time of one record, with the cost of the call from Python."""
    times_us: list[float] = []
    with Host(program, firmware) as host:
        calls = [
            host.prepared(call.entry, call.record, call.speed_word) for call in calls_of(inputs)
        ]
        deadline = time.perf_counter() + HOST_SECONDS
        for number in range(MAX_HOST_CALLS):
            if number >= MIN_HOST_CALLS and time.perf_counter() > deadline:
                break
            call = calls[number % len(calls)]
            started = time.perf_counter_ns()
            call()
            times_us.append((time.perf_counter_ns() - started) / 1000)
    return {
        "median": float(np.median(times_us)),
        "p99": float(np.percentile(times_us, 99)),
        "worst": max(times_us),
    }

"""What firmware costs: instructions by stage and memory on an emulated CPU, and latency on this machine."""

import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from crankwise.codegen.emit.firmware import prefixed
from crankwise.codegen.emit.stage_code import PHASES, function_name
from crankwise.codegen.fixed import Ints
from crankwise.codegen.graph import FEATURES, RPM, SAMPLES
from crankwise.codegen.program import Program
from crankwise.sim.targets.cpus import cpu_named
from crankwise.sim.targets.ecu import Ecu
from crankwise.sim.targets.host import Host

CALLS = "calls and framing"
HOST_CALLS = 2000


@dataclass(frozen=True)
class Cost:
    instructions: list[int]
    """For each record."""
    by_stage: dict[str, int]
    """For the costliest record."""
    flash_bytes: int
    state_bytes: int
    stack_bytes: int

    @property
    def ram_bytes(self) -> int:
        return self.state_bytes + self.stack_bytes

    @property
    def memory(self) -> dict[str, int]:
        return {f"{part}_bytes": getattr(self, f"{part}_bytes") for part in ("flash", "ram", "state", "stack")}


def _calls(inputs: Mapping[str, Any]) -> list[tuple[str, np.ndarray, int]]:
    if SAMPLES in inputs:
        records = np.ascontiguousarray(inputs[SAMPLES], np.int16)
        return [("run", record, int(rpm)) for record, rpm in zip(records, np.ravel(inputs[RPM]), strict=True)]
    return [("predict", row, 0) for row in np.ascontiguousarray(inputs[FEATURES], np.int32)]


def measure(program: Program, firmware: Path, inputs: Mapping[str, Any], cpu: str) -> Cost:
    ecu, no_blocks = Ecu(program, firmware, cpu_named(cpu)), np.zeros(1, dtype=np.uint32)
    calls = _calls(inputs)
    profiles = [_by_stage(ecu, ecu.emulator.blocks(*ecu.load(*call, no_blocks))) for call in calls]
    totals = [profile.total() for profile in profiles]
    worst = int(np.argmax(totals))
    return Cost(
        totals,
        dict(profiles[worst]),
        ecu.emulator.flash_bytes,
        ecu.emulator.call("harness__state_bytes"),
        ecu.emulator.stack_bytes(*ecu.load(*calls[worst], no_blocks)),
    )


def _by_stage(ecu: Ecu, blocks: Ints) -> Counter[str]:
    """A helper's instructions go to the stage that called it."""
    emulator, program = ecu.emulator, ecu.program
    stages = {prefixed(function_name(s.name, phase), program.name): s.name for s in program.stages for phase in PHASES}
    starts = np.array([function.start for function in emulator.functions])
    places = np.searchsorted(starts, blocks[:, 0], side="right") - 1
    counts = emulator.counts(blocks)
    switches = np.flatnonzero(np.diff(places, prepend=-1))
    totals: Counter[str] = Counter({stage.name: 0 for stage in program.stages})
    owners: dict[int, str] = {}
    owner = CALLS
    for switch, count in zip(switches, np.add.reduceat(counts, switches), strict=True):
        function = emulator.functions[places[switch]]
        if function.start in emulator.sections[".harness"]:
            owner = CALLS
            continue
        if blocks[switch, 0] == function.start:
            owners[function.start] = stages.get(function.name, owner)
        owner = owners.get(function.start, owner)
        totals[owner] += int(count)
    return totals


def host_latency_us(program: Program, firmware: Path, inputs: Mapping[str, Any]) -> dict[str, float]:
    """Wall-clock time of one record, with the cost of the call from Python."""
    with Host(program, firmware) as host:
        calls = [host.prepared(*call) for call in _calls(inputs)]
        times: list[float] = []
        deadline = time.perf_counter() + 2
        while len(times) < 20 or (len(times) < HOST_CALLS and time.perf_counter() < deadline):
            call = calls[len(times) % len(calls)]
            started = time.perf_counter_ns()
            call()
            times.append((time.perf_counter_ns() - started) / 1000)
    return {"median": float(np.median(times)), "p99": float(np.percentile(times, 99)), "worst": max(times)}

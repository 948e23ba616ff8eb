"""What firmware costs: instructions by stage and memory on an emulated CPU, and latency on this machine."""

import time
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from crankwise.codegen.emit.rendering import prefixed
from crankwise.codegen.emit.stage_code import PHASES, function_name
from crankwise.codegen.fixed import Ints
from crankwise.codegen.ir.graph import FEATURES, SAMPLES
from crankwise.codegen.program import Program
from crankwise.codegen.stages import Stage
from crankwise.sim.bound import Tally, upper_bounds
from crankwise.sim.replay import replay_of, turning
from crankwise.sim.targets.cpus import cpu_named
from crankwise.sim.targets.ecu import Ecu
from crankwise.sim.targets.host import Host
from crankwise.sim.targets.listing import Listing
from crankwise.sim.targets.machine import speed_words

CALLS = "calls and framing"
HOST_CALLS = 2000
BLOCK_SAMPLES = 256
TRACE_BUDGET = 4_000_000  # basic blocks, which take a few seconds
MIN_TRACES = 4

Call = tuple[str, np.ndarray, int]
"""The entry point, the record and the speed."""


@dataclass(frozen=True)
class Streamed:
    """Clock cycles with the samples fed in blocks, for the costliest record."""

    block_cycles: int
    latency_cycles: int
    """From the last block that is needed to the verdict."""


@dataclass(frozen=True)
class Cost:
    instructions: list[int]
    """For each record, in one call."""
    by_stage: dict[str, int]
    """For the costliest record."""
    instructions_bound: int
    cycles: int
    """The estimate for the costliest record, in one call or in blocks."""
    cycles_bound: int
    streamed: Streamed | None
    code_by_stage: dict[str, int]
    """Bytes, without tables."""
    flash_bytes: int
    state_bytes: int
    stack_bytes: int
    trim_cycles: int = 0
    """What a gain or an offset unlike the bench's adds to a record."""
    timed: tuple[int, int] = (0, 0)
    """The instructions and clock cycles that a timed front end adds to an engine cycle."""

    @property
    def ram_bytes(self) -> int:
        return self.state_bytes + self.stack_bytes

    @property
    def memory(self) -> dict[str, int]:
        return {
            f"{part}_bytes": getattr(self, f"{part}_bytes")
            for part in ("flash", "ram", "state", "stack")
        }


def _calls(inputs: Mapping[str, Any]) -> list[Call]:
    entry, name, word = (
        ("run", SAMPLES, np.int16) if SAMPLES in inputs else ("predict", FEATURES, np.int32)
    )
    records = np.ascontiguousarray(inputs[name], word)
    return [
        (entry, record, int(speed))
        for record, speed in zip(records, speed_words(inputs), strict=True)
    ]


def measure(
    program: Program,
    firmware: Path,
    inputs: Mapping[str, Any],
    cpu: str,
    wait_states: int = 0,
    block_samples: int = BLOCK_SAMPLES,
    rpm: float | None = None,
) -> Cost:
    ecu = Ecu(program, firmware, cpu_named(cpu))
    emulator, listing, calls = ecu.emulator, Listing(ecu.emulator, wait_states), _calls(inputs)
    stages = {
        prefixed(function_name(s.name, phase), program.name): s
        for s in program.stages
        for phase in PHASES
    }
    rounds = {function: stage.most_rounds for function, stage in stages.items()}
    samples = program.signal.samples if program.signal else 1
    sizes = np.diff([*range(0, samples, block_samples), samples]).astype(np.uint32)

    def traces(
        calls: list[Call], tallies: dict[int, Tally], budget: int
    ) -> Iterator[tuple[int, Ints, Ints, Ints]]:
        """Spread over the calls, as many as the budget of blocks allows. Each cylinder has loops of its own."""
        for done, number in enumerate(map(int, np.random.default_rng(0).permutation(len(calls)))):
            if budget < 0 and done >= MIN_TRACES and calls[number][2] >> 16 in tallies:
                continue
            blocks = emulator.blocks(*ecu.load(*calls[number], sizes))
            tallies.setdefault(calls[number][2] >> 16, Tally(listing)).add(blocks)
            budget -= len(blocks)
            (instructions, clocks), ours = listing.costs(blocks), ~emulator.in_harness(blocks[:, 0])
            yield number, blocks, instructions * ours, clocks * ours

    def bounded(tallies: dict[int, Tally]) -> tuple[int, int]:
        return tuple(
            np.max([upper_bounds(tally, rounds) for tally in tallies.values()], axis=0).tolist()
        )

    whole: dict[int, Tally] = {}
    totals, cycles, by_stage, worst = [], 0, {}, calls[0]
    for number, blocks, instructions, clocks in traces(calls, whole, TRACE_BUDGET):
        totals.append(int(instructions.sum()))
        cycles = max(cycles, int(clocks.sum()))
        if totals[-1] > max(totals[:-1], default=0):
            by_stage, worst = _by_stage(ecu, stages, blocks, instructions), calls[number]
    bounds, streamed = bounded(whole), None
    waits = wait_states and wait_states * emulator.flash_reads(*ecu.load(*worst, sizes))
    if SAMPLES in inputs:
        fed: dict[int, Tally] = {}
        feeds, latencies = [], []
        for _, blocks, _, clocks in traces(
            [("stream", *call[1:]) for call in calls], fed, TRACE_BUDGET // 4
        ):
            (starts,) = np.nonzero(blocks[:, 0] == emulator.entries[f"{program.name}_feed"])
            (end,) = np.nonzero(blocks[:, 0] == emulator.entries[f"{program.name}_finish"])
            # Waits for data in flash are spread evenly.
            stretch = 1 + waits / clocks.sum()
            feeds.append(np.add.reduceat(clocks[: end[0]], starts).max() * stretch)
            latencies.append(clocks[starts[-1] :].sum() * stretch)
            cycles = max(cycles, int(clocks.sum()))
        streamed = Streamed(int(max(feeds)), int(max(latencies)))
        bounds = bounds[0], max(bounds[1], bounded(fed)[1])
    code: Counter[str] = Counter()
    for function in emulator.functions:
        code[stages[function.name].name if function.name in stages else CALLS] += (
            function.end - function.start
        )
    entries = [worst] + [("stream", *worst[1:])] * (SAMPLES in inputs)
    stack, timed, trim = (
        max(emulator.stack_bytes(*ecu.load(*call, sizes)) for call in entries),
        (0, 0),
        0,
    )

    def spent(*call: Any) -> Ints:
        blocks = emulator.blocks(*call)
        return np.array(
            [own[~emulator.in_harness(blocks[:, 0])].sum() for own in listing.costs(blocks)]
        )

    if program.signal and (front := program.signal.timed):
        # Whole cycles, as the difference of two runs, less what their records cost without the front end.
        counts, whole_runs = worst[1].reshape(front.samples, -1)[front.start : front.stop], []
        for cycles_run in (2, 3):
            call = ecu.load_replay(
                replay_of(program, turning(front, rpm or front.highest_rpm, cycles_run, counts))
            )
            whole_runs.append(ecu.calibrate() + spent(*call))
        ecu.calibrate()
        stack, records = max(stack, emulator.stack_bytes(*call)), range(1, program.cylinders + 1)
        alone = sum(
            spent(*ecu.load("run", worst[1], worst[2] % 2**16 + (c << 16), sizes)) for c in records
        )
        timed = tuple(np.maximum(whole_runs[1] - whole_runs[0] - alone, 0).tolist())
    if SAMPLES in inputs and (gains := program.calibration.get("gain")):
        plain = spent(*ecu.load(*worst, sizes))
        ecu.calibrate({"gain": [gain + 1 for gain in gains]})
        trim = max(0, int((spent(*ecu.load(*worst, sizes)) - plain)[1]))
    return Cost(
        totals,
        by_stage,
        bounds[0],
        cycles + waits,
        bounds[1],
        streamed,
        code,
        emulator.flash_bytes,
        emulator.call("harness__state_bytes"),
        stack,
        trim,
        timed,
    )


def _by_stage(ecu: Ecu, stages: Mapping[str, Stage], blocks: Ints, counts: Ints) -> dict[str, int]:
    """A helper's instructions go to the stage that called it."""
    functions = ecu.emulator.functions
    places = (
        np.searchsorted([function.start for function in functions], blocks[:, 0], side="right") - 1
    )
    switches = np.flatnonzero(np.diff(places, prepend=-1))
    totals: Counter[str] = Counter({stage.name: 0 for stage in ecu.program.stages})
    owners: dict[int, str] = {}
    owner = CALLS
    for switch, count in zip(switches, np.add.reduceat(counts, switches), strict=True):
        function = functions[places[switch]]
        if blocks[switch, 0] == function.start:
            owners[function.start] = (
                stages[function.name].name if function.name in stages else owner
            )
        owner = owners.get(function.start, owner)
        totals[owner] += int(count)
    return dict(totals)


def host_latency_us(
    program: Program, firmware: Path, inputs: Mapping[str, Any]
) -> dict[str, float]:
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
    return {
        "median": float(np.median(times)),
        "p99": float(np.percentile(times, 99)),
        "worst": max(times),
    }

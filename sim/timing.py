"""What firmware costs: instructions and memory on an emulated CPU."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from crankwise.codegen.acquisition.timed import timed_of
from crankwise.codegen.acquisition.timed.crank import SETTLING_TURNS
from crankwise.codegen.emit.rendering import prefixed
from crankwise.codegen.fixed import Ints
from crankwise.codegen.ir.graph import FEATURES, SAMPLES, record_count
from crankwise.codegen.ir.interpreter import is_whole
from crankwise.codegen.ir.stage_code import PHASES, function_name
from crankwise.codegen.program import Program
from crankwise.sim.bound import Tally, upper_bounds
from crankwise.sim.replay import replay_of
from crankwise.sim.streams import turning
from crankwise.sim.targets.cpus import cpu_named
from crankwise.sim.targets.ecu import Ecu
from crankwise.sim.targets.emulator import Trace
from crankwise.sim.targets.listing import BlockCosts, Listing, Work
from crankwise.sim.targets.machine import speed_words

CALLS = "calls and framing"  # stands beside the stages, for the code that belongs to none
BLOCK_SAMPLES = 256
TRACE_BUDGET = 4_000_000  # basic blocks, which take a few seconds to trace
MIN_TRACES = 4  # enough to show which loops depend on the data
NO_WORK = Work(instructions=0, clock_cycles=0)


@dataclass(frozen=True)
class Call:
    """One record, handed to one of the harness's entry points."""

    entry: str
    record: np.ndarray
    rpm: int
    cylinder: int

    @property
    def speed_word(self) -> int:
        """As `speed_words` packs it."""
        return self.rpm + (self.cylinder << 16)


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
    """Instructions, for the costliest record."""
    instructions_bound: int
    cycles: int
    """The estimate for the costliest record, in one call or in blocks."""
    cycles_bound: int
    cycles_bound_for_all: int
    """For one record of every cylinder, each by its own model."""
    streamed: Streamed | None
    code_by_stage: dict[str, int]
    """Bytes, without tables."""
    flash_bytes: int
    state_bytes: int
    stack_bytes: int
    trim_cycles: int = 0
    """What a gain or an offset unlike the bench's adds to a record."""
    timed: Work = NO_WORK
    """What a timed front end adds to an engine cycle."""
    learning: Work = NO_WORK
    """What that adds further in fuel cut, as it learns the wheel."""

    @property
    def ram_bytes(self) -> int:
        return self.state_bytes + self.stack_bytes

    @property
    def memory(self) -> dict[str, int]:
        return {
            "flash_bytes": self.flash_bytes,
            "ram_bytes": self.ram_bytes,
            "state_bytes": self.state_bytes,
            "stack_bytes": self.stack_bytes,
        }


@dataclass(frozen=True)
class _TracedCall:
    call: Call
    trace: Trace
    costs: BlockCosts


def calls_of(inputs: Mapping[str, Any]) -> list[Call]:
    records: np.ndarray
    if is_whole(inputs):
        entry = "run"
        no_samples = np.zeros((record_count(inputs), 1))
        records = np.ascontiguousarray(inputs.get(SAMPLES, no_samples), np.int16)
    else:
        entry = "predict"
        records = np.ascontiguousarray(inputs[FEATURES], np.int32)
    cylinders, speeds = np.divmod(speed_words(inputs), 1 << 16)
    return [
        Call(entry, record, int(rpm), int(cylinder))
        for record, rpm, cylinder in zip(records, speeds, cylinders, strict=True)
    ]


class _Profiler:
    """Runs firmware on an emulated ECU, and says where its time and memory go."""

    def __init__(self, ecu: Ecu, wait_states: int, block_samples: int) -> None:
        self.ecu = ecu
        self.program = ecu.program
        self.emulator = ecu.emulator
        self.listing = Listing(ecu.emulator, wait_states)
        self.stage_of_function = {
            prefixed(function_name(stage.name, phase), self.program.name): stage
            for stage in self.program.stages
            for phase in PHASES
        }
        samples = self.program.signal.samples if self.program.signal else 1
        block_edges = [*range(0, samples, block_samples), samples]
        self.block_sizes = np.diff(block_edges).astype(np.uint32)

    def load(self, call: Call) -> tuple[Any, ...]:
        """Put the record into the ECU's memory, and give the function and arguments that run it."""
        return self.ecu.load(call.entry, call.record, call.speed_word, self.block_sizes)

    def work_of(self, loaded: tuple[Any, ...]) -> Work:
        return self.listing.costs(self.emulator.trace(*loaded)).total

    def traces(
        self, calls: list[Call], tallies: dict[int, Tally], budget: int
    ) -> Iterator[_TracedCall]:
        """Trace a random sample of the calls, as large as the budget of basic blocks allows.

        Each cylinder has a model of its own, so each cylinder gets a tally.
        """
        order = np.random.default_rng(0).permutation(len(calls))
        for done, number in enumerate(order):
            call = calls[number]
            if budget < 0 and done >= MIN_TRACES and call.cylinder in tallies:
                continue
            trace = self.emulator.trace(*self.load(call))
            tallies.setdefault(call.cylinder, Tally(self.listing)).add(trace)
            budget -= len(trace)
            yield _TracedCall(call, trace, self.listing.costs(trace))

    def bounds(self, tallies: dict[int, Tally]) -> list[Work]:
        """One for each cylinder. One that was not traced gets the costliest's."""
        rounds = {name: stage.most_rounds for name, stage in self.stage_of_function.items()}
        bounds = [
            upper_bounds(tally, rounds, idle=self.functions_of_others(cylinder))
            for cylinder, tally in tallies.items()
        ]
        highest = Work(*np.max(bounds, axis=0).tolist())
        return bounds + [highest] * (self.program.cylinders - len(bounds))

    def functions_of_others(self, cylinder: int) -> set[str]:
        """Those of the stages that run only for another cylinder."""
        stages = self.stage_of_function.items()
        return {name for name, stage in stages if stage.only_for not in (None, cylinder)}

    def instructions_by_stage(self, traced: _TracedCall) -> dict[str, int]:
        """A helper's instructions go to the stage that called it."""
        functions = self.emulator.functions
        addresses = traced.trace.addresses
        starts = [function.start for function in functions]
        running = np.searchsorted(starts, addresses, side="right") - 1
        # A visit is a stretch of the trace that stays in one function.
        visits = np.flatnonzero(np.diff(running, prepend=-1))
        visit_instructions = np.add.reduceat(traced.costs.instructions, visits)

        totals = Counter({stage.name: 0 for stage in self.program.stages})
        charged_to: dict[str, str] = {}
        payer = CALLS
        for first_block, instructions in zip(visits, visit_instructions, strict=True):
            function = functions[running[first_block]]
            if addresses[first_block] == function.start:
                stage = self.stage_of_function.get(function.name)
                charged_to[function.name] = stage.name if stage else payer
            payer = charged_to.get(function.name, payer)
            totals[payer] += int(instructions)
        return dict(totals)

    def code_by_stage(self) -> dict[str, int]:
        code_bytes: Counter[str] = Counter()
        for function in self.emulator.functions:
            stage = self.stage_of_function.get(function.name)
            code_bytes[stage.name if stage else CALLS] += function.end - function.start
        return code_bytes

    def flash_waits(self, call: Call) -> int:
        """The clock cycles that a call waits for data in flash."""
        if not self.listing.wait_states:
            return 0
        return self.listing.wait_states * self.emulator.flash_reads(*self.load(call))

    def in_one_call(self, calls: list[Call]) -> tuple[Cost, Call]:
        """The cost of records that arrive whole, and the costliest of them."""
        tallies: dict[int, Tally] = {}
        totals: list[Work] = []
        costliest = None
        for traced in self.traces(calls, tallies, TRACE_BUDGET):
            totals.append(traced.costs.total)
            if not costliest or totals[-1].instructions > costliest.costs.total.instructions:
                costliest = traced
        assert costliest
        bounds = self.bounds(tallies)
        cost = Cost(
            instructions=[total.instructions for total in totals],
            by_stage=self.instructions_by_stage(costliest),
            instructions_bound=max(bound.instructions for bound in bounds),
            cycles=max(total.clock_cycles for total in totals),
            cycles_bound=max(bound.clock_cycles for bound in bounds),
            cycles_bound_for_all=sum(bound.clock_cycles for bound in bounds),
            streamed=None,
            code_by_stage=self.code_by_stage(),
            flash_bytes=self.emulator.flash_bytes,
            state_bytes=self.emulator.call("harness__state_bytes"),
            stack_bytes=self.emulator.stack_bytes(*self.load(costliest.call)),
        )
        return cost, costliest.call

    def with_streaming(self, cost: Cost, calls: list[Call], costliest: Call, waits: int) -> Cost:
        """The cost, raised to what the same records take when they arrive in blocks."""
        feed = self.emulator.entries[f"{self.program.name}_feed"]
        finish = self.emulator.entries[f"{self.program.name}_finish"]
        streams = [replace(call, entry="stream") for call in calls]
        tallies: dict[int, Tally] = {}
        most_cycles = cost.cycles
        block_cycles = 0
        latency_cycles = 0
        for traced in self.traces(streams, tallies, TRACE_BUDGET // 4):
            cycles = traced.costs.clock_cycles
            feeds = np.flatnonzero(traced.trace.addresses == feed)
            finished_at = np.flatnonzero(traced.trace.addresses == finish)[0]
            # A late landmark has feeds after the finish too.
            finish_number = int(np.searchsorted(feeds, finished_at))
            call_cycles = np.add.reduceat(cycles, np.insert(feeds, finish_number, finished_at))
            longest_feed = np.delete(call_cycles, finish_number).max()
            until_verdict = call_cycles[finish_number - 1] + call_cycles[finish_number]
            slowdown = 1 + waits / cycles.sum()  # waits for data in flash are spread evenly
            block_cycles = max(block_cycles, int(longest_feed * slowdown))
            latency_cycles = max(latency_cycles, int(until_verdict * slowdown))
            most_cycles = max(most_cycles, int(cycles.sum()))
        stack_bytes = self.emulator.stack_bytes(*self.load(replace(costliest, entry="stream")))
        bounds = [bound.clock_cycles for bound in self.bounds(tallies)]
        return replace(
            cost,
            cycles=most_cycles,
            cycles_bound=max(cost.cycles_bound, *bounds),
            cycles_bound_for_all=max(cost.cycles_bound_for_all, sum(bounds)),
            streamed=Streamed(block_cycles, latency_cycles),
            stack_bytes=max(cost.stack_bytes, stack_bytes),
        )

    def with_timed_front_end(self, cost: Cost, costliest: Call, rpm: float | None) -> Cost:
        """The cost, with what tooth decoding and resampling add to an engine cycle.

        One cycle's work is the difference of two runs, which leaves out the synchronisation.
        """
        front = timed_of(self.program.signal)
        assert front
        counts = None
        if front.sampling:
            start, stop = front.sampling.spans[-1]
            counts = costliest.record.reshape(front.sampling.samples, -1)[start:stop]

        def load_cycles(engine_cycles: int, rpm: float, is_cut: bool = False) -> tuple[Any, ...]:
            self.ecu.calibrate()
            stream = turning(front, rpm, engine_cycles, counts)
            stream = replace(stream, fuel_cut=np.full(len(stream.teeth), is_cut))
            return self.ecu.load_replay(replay_of(self.program, stream))

        def work_of_cycle(number: int, rpm: float, is_cut: bool = False) -> Ints:
            with_it = self.work_of(load_cycles(number, rpm, is_cut))
            return np.subtract(with_it, self.work_of(load_cycles(number - 1, rpm, is_cut)))

        rpm = rpm or front.highest_rpm
        added = work_of_cycle(3, rpm)
        stack_bytes = self.emulator.stack_bytes(*load_cycles(3, rpm))
        learning = np.zeros(2, dtype=np.int64)
        if front.crank and front.crank.fuel_cut:
            cut_rpm = (front.crank.fuel_cut.lowest_rpm + front.crank.fuel_cut.highest_rpm) / 2
            settled = SETTLING_TURNS // front.revolutions + 3
            learning = work_of_cycle(settled, cut_rpm, True) - work_of_cycle(settled, cut_rpm)
            learning_stack = self.emulator.stack_bytes(*load_cycles(settled, cut_rpm, True))
            stack_bytes = max(stack_bytes, learning_stack)
        for cylinder in range(1, self.program.cylinders + 1):
            added -= self.work_of(self.load(replace(costliest, cylinder=cylinder)))
        return replace(
            cost,
            timed=Work(*np.maximum(added, 0).tolist()),
            learning=Work(*np.maximum(learning, 0).tolist()),
            stack_bytes=max(cost.stack_bytes, stack_bytes),
        )

    def trim_cycles(self, call: Call) -> int:
        """What a gain unlike the bench's adds to a record."""
        gains = self.program.calibration.get("gain")
        if not gains:
            return 0
        as_on_the_bench = self.work_of(self.load(call))
        self.ecu.calibrate({"gain": [gain + 1 for gain in gains]})
        trimmed = self.work_of(self.load(call))
        self.ecu.calibrate()
        return max(0, trimmed.clock_cycles - as_on_the_bench.clock_cycles)


def measure(
    program: Program,
    firmware: Path,
    inputs: Mapping[str, Any],
    cpu: str,
    wait_states: int = 0,
    block_samples: int = BLOCK_SAMPLES,
    rpm: float | None = None,
    multiply_cycles: int | None = None,
) -> Cost:
    """Compile the firmware in a folder for `cpu`, and run it on the inputs, a record a row.

    `rpm` is the speed at which a timed front end is measured; by default the highest that it takes.
    `multiply_cycles` replaces the CPU's slowest multiplier with the chip's own.
    """
    ecu = Ecu(program, firmware, cpu_named(cpu, multiply_cycles))
    profiler = _Profiler(ecu, wait_states, block_samples)
    calls = calls_of(inputs)
    cost, costliest = profiler.in_one_call(calls)
    waits = profiler.flash_waits(costliest)
    if SAMPLES in inputs:
        # A timed front end feeds the stages itself, so the cost of its blocks is measured with it.
        if not timed_of(program.signal):
            cost = profiler.with_streaming(cost, calls, costliest, waits)
        cost = replace(cost, trim_cycles=profiler.trim_cycles(costliest))
    if is_whole(inputs) and timed_of(program.signal):
        cost = profiler.with_timed_front_end(cost, costliest, rpm)
    return replace(cost, cycles=cost.cycles + waits)


def most_instructions(program: Program, firmware: Path, inputs: Mapping[str, Any], cpu: str) -> int:
    """What the costliest record takes in one call. It is far quicker than all of `measure`."""
    profiler = _Profiler(Ecu(program, firmware, cpu_named(cpu)), 0, BLOCK_SAMPLES)
    return max(profiler.work_of(profiler.load(call)).instructions for call in calls_of(inputs))

"""The results of `generate`, `verify`, `bench`, `a2l` and `convert`."""

from pathlib import Path
from typing import Any

from pydantic import Field

from crankwise.project.results.base import Facts, Result
from crankwise.project.results.display import Line, Screen, Table, note_lines


class OverflowProof(Facts):
    bounds: int
    """How many bounds were proved."""


class Equivalence(Facts):
    """How the C compared with the reference."""

    cpu: str
    cycles: int
    """Recorded inputs, all of which ran on this machine."""
    hostile: int
    emulated: int
    streamed: int
    """Verdicts that came the whole way from time stamps."""
    mismatches: int
    edited: list[str]

    def lines(self) -> Screen:
        text = (
            f"{self.mismatches} mismatches in {self.cycles} recorded and {self.hostile} hostile "
            f"inputs ({self.emulated} also on {self.cpu})"
        )
        lines: Screen = [Line("Verify", text, "red" if self.mismatches or self.edited else "green")]
        if self.streamed:
            text = f"{self.streamed} verdicts also came the whole way from time stamps"
            lines.append(Line("", text))
        return lines


class Instructions(Facts):
    cpu: str
    instructions_max: int
    """For the costliest record that was tried."""
    instructions_bound: int
    """For any record."""


class Streaming(Facts):
    block_samples: int
    block_us: float
    latency_us: float
    """From the last sample that is needed to the verdict."""
    latency_deg: float | None


class HostLatency(Facts):
    median: float
    p99: float
    worst: float


class Timing(Instructions):
    clock_mhz: float
    max_rpm: float | None
    instructions_by_stage: dict[str, int]
    clock_cycles_max: int
    clock_cycles_bound: int
    timed_instructions: int
    """What a timed front end adds to each engine cycle."""
    learning_instructions: int = 0
    """What it adds further in fuel cut, as it learns the wheel."""
    time_us: float
    share_of_cycle: float | None
    """The upper bound on time over the deadline. None where records have no known rate."""
    streaming: Streaming | None = None
    host_us: HostLatency | None = None

    def lines(self) -> Screen:
        share = self.share_of_cycle
        if share is None:
            deadline = "no deadline, as the record has no known rate"
        elif self.max_rpm:
            deadline = f"at most {share:.1%} of the cycle at {self.max_rpm:.0f} rpm"
        else:
            deadline = f"at most {share:.1%} of each window"
        is_late = share is not None and share > 1

        work = f"{self.instructions_max:,} instructions"
        if self.timed_instructions:
            work += (
                f" a firing, and {self.timed_instructions:,} a cycle for the interrupts and poll"
            )
        processor = f"{self.clock_mhz:g} MHz {self.cpu}"
        return [
            Line("Time", f"{deadline} ({processor})", "red" if is_late else "green"),
            Line("", f"{work}; an estimated {self.time_us:,.0f} µs at most"),
        ]

    def stages_table(self) -> Table:
        rows = [
            [stage, f"{count:,}", f"{count / self.instructions_max:.1%}"]
            for stage, count in self.instructions_by_stage.items()
        ]
        return Table(["stage", "instructions", "share"], rows)

    def detail_lines(self) -> Screen:
        worst = f"an estimated {self.clock_cycles_max:,} clock cycles"
        bound = f"an estimated {self.clock_cycles_bound:,} clock cycles"
        lines: Screen = [
            Line("Worst", f"{self.instructions_max:,} instructions measured, {worst}"),
            Line("Bound", f"{self.instructions_bound:,} instructions, {bound}"),
        ]
        if self.streaming:
            streaming = self.streaming
            block = f"{streaming.block_us:,.0f} µs for {streaming.block_samples} samples"
            latency = f"{streaming.latency_us:,.0f} µs"
            if streaming.latency_deg:
                latency += f" ({streaming.latency_deg:.1f}° of crank)"
            lines.append(Line("Block", block))
            lines.append(Line("Latency", f"{latency} from the last sample to the verdict"))
        if self.host_us:
            host = self.host_us
            text = f"median {host.median:.1f} µs, p99 {host.p99:.1f} µs, worst {host.worst:.1f} µs"
            lines.append(Line("Host", text))
        return lines


class Memory(Facts):
    flash_bytes: int
    ram_bytes: int
    """The state and the stack."""
    stack_bytes: int
    flash_by_stage: dict[str, int] = Field(default_factory=dict)
    ram_by_stage: dict[str, int] = Field(default_factory=dict)

    def line(self) -> Line:
        ram = f"{self.ram_bytes:,} B RAM ({self.stack_bytes} B of it stack)"
        return Line("Memory", f"{self.flash_bytes:,} B flash, {ram}")


class Generation(Result):
    firmware: Path
    header: str
    proof: OverflowProof

    def screen(self) -> Screen:
        return [
            Line("Overflow", f"impossible for any input: {self.proof.bounds} bounds proved"),
            Line("Firmware", f"{self.firmware} (include {self.header})"),
        ]


class Verification(Result):
    verify: Equivalence
    notes: list[str] = Field(default_factory=list)

    def screen(self) -> Screen:
        return [*self.verify.lines(), *note_lines(self.notes)]


class Benchmark(Result):
    timing: Timing | None = None
    """None, like `memory`, where the firmware is broken."""
    memory: Memory | None = None
    notes: list[str] = Field(default_factory=list)

    def screen(self) -> Screen:
        if not (self.timing and self.memory):
            return []
        return [
            self.timing.stages_table(),
            *self.timing.lines(),
            self.memory.line(),
            *self.timing.detail_lines(),
            *note_lines(self.notes),
        ]


class LinkedA2l(Result):
    a2l: Path
    addresses: dict[str, int]

    def screen(self) -> Screen:
        return [Line("A2L", str(self.a2l))]


class ConvertedModel(Facts):
    agreement_with_float: float
    word_bits: int


class Conversion(Generation):
    name: str
    classes: list[Any]
    model: ConvertedModel
    verify: Equivalence
    timing: Instructions | None = None
    """None, like `memory`, where the firmware is broken."""
    memory: Memory | None = None
    notes: list[str] = Field(default_factory=list)

    def screen(self) -> Screen:
        agreement = self.model.agreement_with_float
        screen: Screen = [
            Line("Model", f"agrees with floating point on {agreement:.2%} of the rows"),
            *self.verify.lines(),
        ]
        if self.timing and self.memory:
            work = f"{self.timing.instructions_max:,} instructions on {self.timing.cpu}"
            screen += [Line("Time", work), self.memory.line()]
        return [*screen, *note_lines(self.notes), *super().screen()]

"""Checks that the C gives the reference's bits, stage by stage, with no tolerance."""

import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from crankwise.codegen import graph
from crankwise.codegen.emit.firmware import firmware_files
from crankwise.codegen.fixed import Ints
from crankwise.codegen.graph import CYLINDER, FEATURES, SAMPLES
from crankwise.codegen.program import Program
from crankwise.sim.hostile import each_cylinder, hostile_features, hostile_records
from crankwise.sim.targets.compiler import FirmwareFault
from crankwise.sim.targets.cpus import cpu_named
from crankwise.sim.targets.ecu import Ecu
from crankwise.sim.targets.host import Host
from crankwise.sim.targets.machine import STATUS, UNWRITTEN, Machine

EMULATED_PER_CLASS = 24


@dataclass(frozen=True)
class Batch:
    """Records to check: `samples` and `rpm`, or `features`."""

    names: Sequence[str]
    inputs: Mapping[str, Any]
    groups: Sequence[Any] | None = None
    """Each record's true class. The emulated sample covers these and the verdicts."""


@dataclass(frozen=True)
class Mismatch:
    machine: str
    record: str
    stage: str
    index: int
    expected: int
    found: int

    def __str__(self) -> str:
        found = "nothing" if self.found == UNWRITTEN else self.found
        return (
            f"stage {self.stage!r}, {self.record}, index {self.index}: "
            f"the reference gives {self.expected}, the C on {self.machine} gives {found}"
        )


@dataclass
class Verification:
    cpu: str
    cycles: int = 0
    """The given records, all of which ran on the host."""
    hostile: int = 0
    emulated: int = 0
    mismatches: int = 0
    """Records on which any value differed on any machine."""
    first: Mismatch | None = None
    fault: str | None = None
    edited: list[str] = field(default_factory=list)
    """Files that differ from what the program generates, and so are not covered by its proof."""

    @property
    def passed(self) -> bool:
        return not (self.mismatches or self.edited)


def failures_of(outcome: Verification, firmware: Path) -> list[str]:
    failures = [f"the C differs from the reference, first at {outcome.first}."] if outcome.first else []
    if outcome.fault:
        failures.append(f"the firmware in {firmware} is broken: {outcome.fault}")
    if outcome.edited:
        failures.append(
            f"{', '.join(outcome.edited)} in {firmware} is not as generated, so the overflow proof does not cover "
            "it. Run `crankwise generate` to restore it."
        )
    return failures


def verify(program: Program, X: Any, cpu: str = "cortex-m4", firmware: str | Path | None = None) -> Verification:
    """Check the program's C on the rows of X and on hostile ones, on this machine and on an emulated CPU.

    With `firmware`, the files in that folder are checked in place of freshly generated ones.
    """
    rows = program.quantize(X)
    batch = Batch(
        [f"row {row}" for row in range(len(rows))], {FEATURES: rows, CYLINDER: each_cylinder(program.signal, len(rows))}
    )
    with tempfile.TemporaryDirectory(prefix="crankwise-") as folder:
        return verify_batches(
            program, Path(firmware) if firmware else program.save(folder), [batch], cpu, per_class=200
        )


def verify_batches(
    program: Program,
    firmware: Path,
    batches: Iterable[Batch],
    cpu: str,
    plain: bool = False,
    per_class: int = EMULATED_PER_CLASS,
) -> Verification:
    target = cpu_named(cpu)
    outcome = Verification(target.name, edited=edited_files(program, firmware))
    # A traced build shows every stage; the clean one is what ships, and takes its samples in blocks.
    builds: list[Callable[[], Machine]] = [
        lambda: Ecu(program, firmware, target, traced=True, plain=plain),
        lambda: Host(program, firmware, traced=True),
        lambda: Ecu(program, firmware, target, plain=plain),
        lambda: Host(program, firmware),
    ]
    try:
        with ExitStack() as stack, ThreadPoolExecutor() as pool:
            machines = [stack.enter_context(machine) for machine in pool.map(lambda build: build(), builds)]
            _Checker(program, machines, outcome, per_class).check_all(batches)
    except FirmwareFault as fault:
        outcome.fault, outcome.mismatches = str(fault), outcome.mismatches + 1
    return outcome


def edited_files(program: Program, firmware: Path) -> list[str]:
    # Read as text, so that a checkout with other line endings is no edit.
    return [
        name
        for name, source in firmware_files(program).items()
        if not (firmware / name).is_file() or (firmware / name).read_text("utf-8", "replace") != source
    ]


def expected_values(program: Program, inputs: Mapping[str, Any]) -> dict[str, Ints]:
    """What `Machine.run` must give."""
    values = graph.trace(program.stages_for(inputs), inputs, program.calibration)
    for stage in program.model:
        if stage.only_for:
            values[stage.name] = np.where(values[CYLINDER] == stage.only_for, values[stage.name], UNWRITTEN)
    fields = {f"result.{o.field}": values[o.stage][:, o.index : o.index + 1] for o in program.outputs}
    return values | fields | {f"result.{FEATURES}": values[FEATURES], STATUS: np.zeros_like(values[FEATURES][:, :1])}


class _Checker:
    def __init__(self, program: Program, machines: list[Machine], outcome: Verification, per_class: int) -> None:
        self.program, self.machines, self.outcome, self.per_class = program, machines, outcome, per_class
        self._rng = np.random.default_rng(0)
        self._sampled: dict[Any, int] = {}
        self._features: list[Ints] = []

    def check_all(self, batches: Iterable[Batch]) -> None:
        for batch in batches:
            self.outcome.cycles += self._check(batch, recorded=True)
        for batch in self._hostile():
            self.outcome.hostile += self._check(batch, recorded=False)

    def _hostile(self) -> Iterator[Batch]:
        if self.program.signal:
            names, inputs = hostile_records(self.program.signal)
            yield Batch([f"hostile cycle ({name})" for name in names], inputs)
        rows = hostile_features(np.concatenate(self._features))
        yield Batch(
            [f"hostile features {number}" for number in range(len(rows))],
            {FEATURES: rows, CYLINDER: each_cylinder(self.program.signal, len(rows))},
        )

    def _check(self, batch: Batch, recorded: bool) -> int:
        first = 0
        for inputs in graph.batches(batch.inputs):
            expected = expected_values(self.program, inputs)
            everything = np.arange(len(expected[STATUS]))
            sample = everything
            if recorded:
                self._features.append(expected[FEATURES][:16])
                verdicts = expected.get("result.class_index", expected[STATUS])[:, 0]
                groups = verdicts if batch.groups is None else batch.groups[first : first + len(everything)]
                sample = np.flatnonzero([self._wanted(key) for key in zip(groups, verdicts, strict=True)])
            self.outcome.emulated += len(sample)
            wrong: set[int] = set()
            for machine in self.machines:
                rows = sample if isinstance(machine, Ecu) else everything
                if len(rows):
                    wrong.update(self._compare(machine, inputs, expected, rows, batch.names[first:]))
            self.outcome.mismatches += len(wrong)
            first += len(everything)
        return first

    def _wanted(self, key: Any) -> bool:
        """The first records of each kind, and then ever fewer, so that the sample spreads over all runs."""
        self._sampled[key] = self._sampled.get(key, 0) + 1
        return bool(self._rng.random() * self._sampled[key] < self.per_class)

    def _compare(
        self, machine: Machine, inputs: Mapping[str, Any], expected: dict[str, Ints], rows: Ints, names: Sequence[str]
    ) -> Ints:
        blocks = [self._block_sizes() for _ in rows] if SAMPLES in inputs and not machine.traced else None
        found = machine.run({name: values[rows] for name, values in inputs.items()}, blocks)
        wrong = np.zeros(len(rows), dtype=bool)
        for stage, values in found.items():
            differs = values != expected[stage][rows]
            if differs.any() and not self.outcome.first:
                row, index = np.argwhere(differs)[0]
                self.outcome.first = Mismatch(
                    machine.name,
                    names[rows[row]],
                    stage,
                    int(index),
                    int(expected[stage][rows[row], index]),
                    int(values[row, index]),
                )
            wrong |= differs.any(axis=1)
        return rows[wrong]

    def _block_sizes(self) -> np.ndarray:
        assert self.program.signal
        samples = self.program.signal.samples
        cuts = self._rng.integers(samples + 1, size=int(samples ** self._rng.random()))
        return np.diff(np.sort(cuts), prepend=0, append=samples)

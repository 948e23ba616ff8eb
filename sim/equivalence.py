"""Checks that the C gives the reference's bits, stage by stage, with no tolerance."""

import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from crankwise.codegen.acquisition.timed import Stream
from crankwise.codegen.emit.firmware import firmware_files
from crankwise.codegen.fixed import Ints
from crankwise.codegen.ir import graph
from crankwise.codegen.ir.graph import CYLINDER, FEATURES, ROUGHNESS, SAMPLES, STATUS
from crankwise.codegen.program import Program
from crankwise.sim.hostile import (
    each_cylinder,
    hostile_calibrations,
    hostile_features,
    hostile_records,
)
from crankwise.sim.replay import hostile_streams, replay_of, turning
from crankwise.sim.targets.compiler import FirmwareFault, users_compiler
from crankwise.sim.targets.cpus import cpu_named
from crankwise.sim.targets.ecu import Ecu
from crankwise.sim.targets.host import Host
from crankwise.sim.targets.machine import UNWRITTEN, Machine
from crankwise.sim.vectors import save_vectors

EMULATED_PER_CLASS = 24
EMULATED_STREAMS = 4
RECALIBRATED = 6


@dataclass(frozen=True)
class Batch:
    """Records to check: `samples` and `rpm`, or `features`."""

    names: Sequence[str]
    inputs: Mapping[str, Any]
    groups: Sequence[Any] | None = None
    """Each record's true class. The emulated sample covers these and the verdicts."""
    stream: Stream | None = None
    """The recording that they come from, for a timed front end."""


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
    streamed: int = 0
    """Verdicts that came the whole way from time stamps, on the host."""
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
    failures = (
        [f"the C differs from the reference, first at {outcome.first}."] if outcome.first else []
    )
    if outcome.fault:
        failures.append(f"the firmware in {firmware} is broken: {outcome.fault}")
    if outcome.edited:
        failures.append(
            f"{', '.join(outcome.edited)} in {firmware} is not as generated, so the overflow proof does not cover "
            "it. Run `crankwise generate` to restore it."
        )
    return failures


def verify(
    program: Program,
    X: Any,
    cpu: str = "cortex-m4",
    firmware: str | Path | None = None,
    cc: str | None = None,
) -> Verification:
    """Check the program's C on the rows of X and on hostile ones, on this machine and on an emulated CPU.

    With `firmware`, the files in that folder are checked in place of freshly generated ones, and it gets test vectors.
    """
    rows = program.quantize(X)
    batch = Batch(
        [f"row {row}" for row in range(len(rows))],
        {FEATURES: rows, CYLINDER: each_cylinder(program.signal, len(rows))},
    )
    with tempfile.TemporaryDirectory(prefix="crankwise-") as folder:
        return verify_batches(
            program,
            Path(firmware) if firmware else program.save(folder),
            [batch],
            cpu,
            per_class=200,
            cc=cc,
        )


def verify_batches(
    program: Program,
    firmware: Path,
    batches: Iterable[Batch],
    cpu: str,
    plain: bool = False,
    per_class: int = EMULATED_PER_CLASS,
    cc: str | None = None,
) -> Verification:
    target = cpu_named(cpu)
    command, cross = users_compiler(cc, target) if cc else (None, False)
    for_target, for_host = (command, None) if cross else (None, command)
    outcome = Verification(target.name, edited=edited_files(program, firmware))
    # A traced build shows every stage; the clean one is what ships, and takes its samples in blocks.
    builds: list[Callable[[], Machine]] = [
        lambda: Ecu(program, firmware, target, traced=True, plain=plain, cc=for_target),
        lambda: Host(program, firmware, traced=True, cc=for_host),
        lambda: Ecu(program, firmware, target, plain=plain, cc=for_target),
        lambda: Host(program, firmware, cc=for_host),
    ]
    try:
        with ExitStack() as stack, ThreadPoolExecutor() as pool:
            machines = [
                stack.enter_context(machine) for machine in pool.map(lambda build: build(), builds)
            ]
            _Checker(program, machines, outcome, per_class).check_all(batches, firmware)
    except FirmwareFault as fault:
        outcome.fault, outcome.mismatches = str(fault), outcome.mismatches + 1
    return outcome


def edited_files(program: Program, firmware: Path) -> list[str]:
    # Read as text, so that a checkout with other line endings is no edit.
    return [
        name
        for name, source in firmware_files(program).items()
        if not (firmware / name).is_file()
        or (firmware / name).read_text("utf-8", "replace") != source
    ]


def expected_values(
    program: Program, inputs: Mapping[str, Any], changes: Any = None
) -> dict[str, Ints]:
    """What `Machine.run` must give, with these changes to the calibration."""
    inputs = {name: rows for name, rows in inputs.items() if name not in (STATUS, ROUGHNESS)}
    values = graph.trace(program.stages_for(inputs), inputs, program.calibration | (changes or {}))
    fields = {
        key if key == STATUS else f"result.{key}": own[:, None]
        for key, own in program.result_of(values).items()
    }
    for stage in program.model:
        if stage.only_for:
            values[stage.name] = np.where(
                values[CYLINDER] == stage.only_for, values[stage.name], UNWRITTEN
            )
    return values | fields | {f"result.{FEATURES}": values[FEATURES]}


class _Checker:
    def __init__(
        self, program: Program, machines: list[Machine], outcome: Verification, per_class: int
    ) -> None:
        self.program, self.machines, self.outcome, self.per_class = (
            program,
            machines,
            outcome,
            per_class,
        )
        self._rng = np.random.default_rng(0)
        self._sampled: dict[Any, int] = {}
        self._features: list[Ints] = []
        self._examples: list[Mapping[str, Any]] = []

    def check_all(self, batches: Iterable[Batch], firmware: Path) -> None:
        signal, replay = self.program.signal, None
        for number, batch in enumerate(batches):
            self.outcome.cycles += self._check(batch, recorded=True)
            if batch.stream:
                self._replay(
                    f"the recording with {batch.names[0]}", batch.stream, number < EMULATED_STREAMS
                )
        recorded = {
            name: np.concatenate([own[name] for own in self._examples])
            for name in self._examples[0]
        }
        for batch in (hostile := list(self._hostile())):
            self.outcome.hostile += self._check(batch, recorded=False)
        if signal and signal.timed:
            for name, stream in hostile_streams(signal.timed, len(signal.channels)):
                self._replay(f"hostile stream ({name})", stream, emulated=True)
            counts = hostile_records(signal)[1][SAMPLES][-1].reshape(signal.samples, -1)
            replay = replay_of(
                self.program, turning(signal.timed, 0.7 * signal.timed.highest_rpm, 2, counts)
            )
        self._recalibrate([recorded, hostile[0].inputs])
        for machine in self.machines:
            if machine.traced and (status := machine.self_test()):
                self.outcome.first = self.outcome.first or Mismatch(
                    machine.name, "its own", "self_test", 0, 0, status
                )
                self.outcome.mismatches += 1
        save_vectors(
            self.program,
            firmware,
            [recorded, *(batch.inputs for batch in hostile)][: 2 + (FEATURES in recorded)],
            replay,
        )

    def _recalibrate(self, groups: list[Mapping[str, Any]]) -> None:
        for number, changes in enumerate(hostile_calibrations(self.program)):
            for machine in self.machines:
                machine.calibrate(changes)
            for group in groups:
                rows = self._rng.permutation(len(next(iter(group.values()))))[:RECALIBRATED]
                batch = Batch(
                    [f"calibration {number}"] * len(rows),
                    {name: own[rows] for name, own in group.items()},
                )
                self.outcome.hostile += self._check(batch, recorded=False, changes=changes)

    def _replay(self, name: str, stream: Stream, emulated: bool) -> None:
        """Each machine gets the calls in another order."""
        for machine in (
            own for own in self.machines if not own.traced and (emulated or isinstance(own, Host))
        ):
            replay = replay_of(self.program, stream, self._rng)
            found, expected = machine.replayed(replay), replay.verdicts
            self.outcome.streamed += len(expected) * isinstance(machine, Host)
            if len(found) != len(expected):
                found, expected = np.array([[len(found)]]), np.array([[len(expected)]])
            self._note(
                machine,
                "timed",
                found,
                expected,
                [f"verdict {n + 1} of {name}" for n in range(len(found))],
            )
            self.outcome.mismatches += int((found != expected).any(axis=1).sum())

    def _note(
        self, machine: Machine, stage: str, found: Ints, expected: Ints, names: Sequence[str]
    ) -> None:
        if (found != expected).any() and not self.outcome.first:
            row, index = np.argwhere(found != expected)[0]
            values = int(expected[row, index]), int(found[row, index])
            self.outcome.first = Mismatch(machine.name, names[row], stage, int(index), *values)

    def _hostile(self) -> Iterator[Batch]:
        if self.program.signal:
            names, inputs = hostile_records(self.program.signal)
            yield Batch([f"hostile cycle ({name})" for name in names], inputs)
        rows = hostile_features(np.concatenate(self._features))
        yield Batch(
            [f"hostile features {number}" for number in range(len(rows))],
            {FEATURES: rows, CYLINDER: each_cylinder(self.program.signal, len(rows))},
        )

    def _check(self, batch: Batch, recorded: bool, changes: Any = None) -> int:
        first = 0
        for inputs in graph.batches(batch.inputs):
            expected = expected_values(self.program, inputs, changes)
            everything = np.arange(len(expected[STATUS]))
            sample = everything
            if recorded:
                self._features.append(expected[FEATURES][:16])
                verdicts = expected.get("result.class_index", expected[STATUS])[:, 0]
                groups = (
                    verdicts
                    if batch.groups is None
                    else batch.groups[first : first + len(everything)]
                )
                sample = np.flatnonzero(
                    [self._wanted(key) for key in zip(groups, verdicts, strict=True)]
                )
                if len(self._examples) < 64:
                    self._examples.append(
                        {name: np.array(rows[sample[:8]]) for name, rows in inputs.items()}
                    )
            self.outcome.emulated += len(sample)
            wrong: set[int] = set()
            for machine in self.machines:
                rows = sample if isinstance(machine, Ecu) else everything
                if len(rows):
                    wrong.update(
                        self._compare(machine, inputs, expected, rows, batch.names[first:])
                    )
            self.outcome.mismatches += len(wrong)
            first += len(everything)
        return first

    def _wanted(self, key: Any) -> bool:
        """The first records of each kind, and then ever fewer, so that the sample spreads over all runs."""
        self._sampled[key] = self._sampled.get(key, 0) + 1
        return bool(self._rng.random() * self._sampled[key] < self.per_class)

    def _compare(
        self,
        machine: Machine,
        inputs: Mapping[str, Any],
        expected: dict[str, Ints],
        rows: Ints,
        names: Sequence[str],
    ) -> Ints:
        blocks = (
            [self._block_sizes() for _ in rows]
            if SAMPLES in inputs and not machine.traced
            else None
        )
        found = machine.run({name: values[rows] for name, values in inputs.items()}, blocks)
        wrong = np.zeros(len(rows), dtype=bool)
        for stage, values in found.items():
            self._note(machine, stage, values, expected[stage][rows], [names[row] for row in rows])
            wrong |= (values != expected[stage][rows]).any(axis=1)
        return rows[wrong]

    def _block_sizes(self) -> np.ndarray:
        assert self.program.signal
        samples = self.program.signal.samples
        cuts = self._rng.integers(samples + 1, size=int(samples ** self._rng.random()))
        return np.diff(np.sort(cuts), prepend=0, append=samples)

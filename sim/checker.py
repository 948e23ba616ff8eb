"""Takes the reference and several builds of the C through the same records, and compares them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from crankwise.codegen.acquisition.timed import Stream, timed_of
from crankwise.codegen.emit.sweep import sweep_of
from crankwise.codegen.fixed import Ints
from crankwise.codegen.ir import graph
from crankwise.codegen.ir.graph import Inputs, Parameters
from crankwise.codegen.ir.interpreter import Interpreter, is_whole
from crankwise.codegen.ir.names import CLASS_INDEX, CYLINDER, FEATURES, RPM, SAMPLES, STATUS
from crankwise.codegen.ir.status import Status
from crankwise.codegen.program import Program
from crankwise.sim import hostile
from crankwise.sim.outcome import Verification
from crankwise.sim.stream_checker import StreamChecker
from crankwise.sim.targets.host import Host
from crankwise.sim.targets.machine import UNWRITTEN, Machine
from crankwise.sim.vectors import save_vectors

EMULATED_STREAMS = 4  # recordings; the host replays them all
RECALIBRATED = 6  # records of each group, under each hostile calibration
TYPICAL_ROWS = 16  # of each batch's features, about which the hostile ones stray
EXAMPLE_ROWS = 8  # of each batch, for other calibrations and for the vectors
EXAMPLE_BATCHES = 64


@dataclass(frozen=True)
class Batch:
    """Records of one run, in order: `samples`, `rpm`, `cylinder` and ports; or `features`."""

    names: Sequence[str]
    inputs: Inputs
    groups: Sequence[Any] | None = None
    """Each record's true class. The emulated sample covers these and the verdicts."""
    stream: Stream | None = None
    """The recording that they come from, for a timed front end."""


def expected_values(reference: Interpreter, inputs: Inputs) -> dict[str, Ints]:
    """What `Machine.run` must give for these records."""
    whole = is_whole(inputs)
    values = reference.trace(inputs, whole)
    result = reference.result_of(values, whole)
    for stage in reference.program.stages:
        if stage.only_for and stage.name in values:
            has_run = values[CYLINDER] == stage.only_for
            values[stage.name] = np.where(has_run, values[stage.name], UNWRITTEN)
    sweep = sweep_of(reference.program)
    if sweep and whole:
        # Its samples never leave the registers. They show in the exact sums of its readers.
        values[sweep.adc.name] = np.full_like(values[sweep.adc.name], UNWRITTEN, dtype=np.int64)
    values |= {f"result.{name}": column[:, None] for name, column in result.items()}
    values[f"result.{FEATURES}"] = values[FEATURES]
    return values


def _rows_of(inputs: Inputs, rows: Any) -> dict[str, Any]:
    return {name: np.asarray(values)[rows] for name, values in inputs.items()}


class Checker:
    """The host takes every record, and the emulator a sample, so each has its own reference."""

    def __init__(
        self, program: Program, machines: list[Machine], outcome: Verification, per_class: int
    ) -> None:
        self.program = program
        self.machines = machines
        self.outcome = outcome
        self.per_class = per_class
        self._rng = np.random.default_rng(0)
        self._seen: Counter[Any] = Counter()
        self._typical_features: list[Ints] = []
        self._examples: list[Inputs] = []
        self._host_reference = Interpreter(program)
        self._ecu_reference = Interpreter(program)

    def check_all(self, batches: Iterable[Batch], firmware: Path) -> None:
        streams = None
        if timed_of(self.program.signal):
            streams = StreamChecker(self.program, self.machines, self.outcome)
        for number, batch in enumerate(batches):
            self._init()
            self.outcome.cycles += self._check(batch, recorded=True)
            if streams and batch.stream:
                name = f"the recording with {batch.names[0]}"
                streams.check(name, batch.stream, emulated=number < EMULATED_STREAMS)
        recorded = self._recorded_examples()

        # There is no init from here on, so the later records also show that `predict`, `self_test`
        # and `recalibrate` have left the history alone.
        self._init()
        made_up = []
        if self.program.signal:
            made_up.append(self._check_hostile_records())
        made_up.append(self._check_hostile_features())
        self._check_self_test()
        self._check_calibrations([group for group in (recorded, made_up[0]) if group])

        replay = None
        if streams:
            streams.check_hostile()
            replay = streams.short_replay()
        save_vectors(self.program, firmware, made_up, replay, recorded)

    def _init(self) -> None:
        for machine in self.machines:
            machine.calibrate()
        self._host_reference = Interpreter(self.program)
        self._ecu_reference = Interpreter(self.program)

    def _recorded_examples(self) -> Inputs | None:
        if not self._examples:
            return None
        names = self._examples[0]
        return {name: np.concatenate([part[name] for part in self._examples]) for name in names}

    def _check_hostile_records(self) -> Inputs:
        assert self.program.signal
        names, inputs = hostile.hostile_records(self.program.signal)
        inputs |= hostile.hostile_ports(self.program, len(names))
        self._check_made_up([f"hostile cycle ({name})" for name in names], inputs)
        return inputs

    def _check_hostile_features(self) -> Inputs:
        typical = self._typical_features or [np.zeros((1, len(self.program.features)), np.int64)]
        rows = hostile.hostile_features(np.concatenate(typical))
        inputs = {FEATURES: rows, CYLINDER: hostile.each_cylinder(self.program.signal, len(rows))}
        self._check_made_up([f"hostile features {number}" for number in range(len(rows))], inputs)
        return inputs

    def _check_made_up(self, names: Sequence[str], inputs: Inputs) -> None:
        self.outcome.hostile += self._check(Batch(names, inputs), recorded=False)

    def _check_self_test(self) -> None:
        for machine in self.machines:
            if machine.traced:
                status = machine.self_test()
                self.outcome.expect(machine.name, "self_test", "its status", status, Status.OK)

    def _check_calibrations(self, groups: list[Inputs]) -> None:
        for number, changes in enumerate(hostile.hostile_calibrations(self.program)):
            self._recalibrate(changes)
            for group in groups:
                rows = self._rng.permutation(graph.record_count(group))[:RECALIBRATED]
                self._check_made_up([f"calibration {number}"] * len(rows), _rows_of(group, rows))

    def _recalibrate(self, changes: Parameters) -> None:
        for machine in self.machines:
            status = machine.recalibrate(changes)
            self.outcome.expect(machine.name, "recalibrate", "its status", status, Status.OK)
        self._host_reference.changes = changes
        self._ecu_reference.changes = changes

    def _check(self, batch: Batch, recorded: bool) -> int:
        """Compare every machine with its reference, and give the number of records."""
        known = {SAMPLES, FEATURES, RPM, CYLINDER, *(port.name for port in self.program.ports)}
        given = {name: values for name, values in batch.inputs.items() if name in known}
        for rows in graph.batch_rows(given, graph.BATCH):
            inputs = _rows_of(given, rows)
            names = np.array(batch.names[rows])
            expected = expected_values(self._host_reference, inputs)
            if recorded or not self.outcome.cycles:
                self._typical_features.append(expected[FEATURES][:TYPICAL_ROWS])
            sample = np.arange(len(names))
            if recorded:
                groups = None if batch.groups is None else batch.groups[rows]
                sample = self._emulated_sample(expected, groups)
                if len(self._examples) < EXAMPLE_BATCHES:
                    self._examples.append(_rows_of(inputs, sample[:EXAMPLE_ROWS]))
            self.outcome.emulated += len(sample)

            differs = np.zeros(len(names), dtype=bool)
            sampled = _rows_of(inputs, sample)
            expected_of_sample = (
                expected_values(self._ecu_reference, sampled) if sample.size else {}
            )
            for machine in self.machines:
                if isinstance(machine, Host):
                    differs |= self._compare(machine, inputs, expected, names)
                elif sample.size:
                    differs[sample] |= self._compare(
                        machine, sampled, expected_of_sample, names[sample]
                    )
            self.outcome.mismatches += int(differs.sum())
        return graph.record_count(given)

    def _emulated_sample(self, expected: dict[str, Ints], groups: Sequence[Any] | None) -> Ints:
        """The first records of each kind and then ever fewer, so that they come from all runs."""
        verdicts = expected.get(f"result.{CLASS_INDEX}", expected[STATUS])[:, 0]
        kinds = zip(verdicts if groups is None else groups, verdicts, strict=True)
        chosen = []
        for row, kind in enumerate(kinds):
            self._seen[kind] += 1
            if self._rng.random() * self._seen[kind] < self.per_class:
                chosen.append(row)
        return np.array(chosen, dtype=np.int64)

    def _compare(
        self, machine: Machine, inputs: Inputs, expected: dict[str, Ints], names: Any
    ) -> np.ndarray:
        """For each record, whether any of its values differs."""
        blocks = None
        if SAMPLES in inputs and not machine.traced:
            blocks = [self._block_sizes() for _ in names]
        differs = np.zeros(len(names), dtype=bool)
        for stage, values in machine.run(inputs, blocks).items():
            differs |= self.outcome.differences(machine.name, stage, values, expected[stage], names)
        return differs

    def _block_sizes(self) -> np.ndarray:
        """A record cut at random, into anything from one block to single samples."""
        assert self.program.signal
        samples = self.program.signal.samples
        cuts = self._rng.integers(samples + 1, size=int(samples ** self._rng.random()))
        return np.diff(np.sort(cuts), prepend=0, append=samples)

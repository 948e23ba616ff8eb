"""What the host and the emulator have in common: firmware that takes one record at a time."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from crankwise.codegen.fixed import Ints
from crankwise.codegen.ir.graph import Inputs, record_count
from crankwise.codegen.ir.history import Timeline
from crankwise.codegen.ir.interpreter import is_whole
from crankwise.codegen.ir.names import CYLINDER, FEATURES, RPM, SAMPLES, STATUS
from crankwise.codegen.program import Program
from crankwise.sim.replay import STATUS_COLUMN, Replay
from crankwise.sim.targets.harness import reported_words, stage_sizes

UNWRITTEN = -(2**63)
"""In a trace, a value that the C did not compute."""
NO_BLOCKS = np.zeros(1, dtype=np.uint32)


def speed_words(inputs: Inputs) -> Ints:
    """What the harness takes beside each record: the speed, with the cylinder above its 16 bits."""
    count = record_count(inputs)
    speeds = np.ravel(inputs.get(RPM, np.zeros(count))).astype(np.int64)
    cylinders = np.ravel(inputs.get(CYLINDER, np.ones(count))).astype(np.int64)
    return speeds + (cylinders << 16)


class Machine(ABC):
    """One state of the firmware. Records advance its history until `calibrate` runs `init`."""

    name: str

    def __init__(self, program: Program, traced: bool) -> None:
        self.program = program
        self.traced = traced
        self.sizes = stage_sizes(program)
        self.reported = reported_words(program)
        self.buffer_words = max(self.reported, len(program.readouts))

    @abstractmethod
    def call(
        self, entry: str, record: np.ndarray, rpm: int, blocks: np.ndarray
    ) -> tuple[Ints, Ints]:
        """Run a harness entry point, and give what it reported and its trace."""

    @abstractmethod
    def start(self, words: np.ndarray | None) -> int:
        """Run `init` on rubbish, with a calibration's words or the generated one."""

    @abstractmethod
    def hand_over(self, entry: str, words: np.ndarray | None) -> int:
        """Run a harness entry point that takes int32 words, and may keep the pointer to them."""

    @abstractmethod
    def self_test(self) -> int:
        """Only in a traced build."""

    @abstractmethod
    def play(self, replay: Replay) -> np.ndarray:
        """What the harness reported for each verdict."""

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def calibrate(self, changes: Mapping[str, Any] | None = None) -> int:
        """Run `init` with these changes to the generated calibration, and give its status."""
        return self.start(self._calibration_words(changes))

    def recalibrate(self, changes: Mapping[str, Any] | None = None) -> int:
        """The same through `recalibrate`, which keeps the history."""
        return self.hand_over("recalibrate", self._calibration_words(changes))

    def edit_calibration(self, changes: Mapping[str, Any]) -> None:
        """Change it in place and tell the firmware nothing, as a calibration tool does."""
        self.hand_over("edit_calibration", self._calibration_words(changes))

    def _calibration_words(self, changes: Mapping[str, Any] | None) -> np.ndarray | None:
        if not changes:
            return None
        calibration = {**self.program.calibration, **changes}
        words = [word for values in calibration.values() for word in values]
        return np.array([self.program.identifier, *words]).astype(np.int32)

    def replayed(self, replay: Replay) -> Ints:
        """In the form of `Replay.verdicts`."""
        self.calibrate(replay.calibration)
        return self.played_on(replay)

    def played_on(self, replay: Replay) -> Ints:
        """The same with no `init` before it."""
        verdicts = self.play(replay).astype(np.int64).reshape(-1, 2 + self.reported)
        first_feature = STATUS_COLUMN + 1 + len(self.program.outputs)
        has_no_record = verdicts[:, 1] == 0  # its speed
        verdicts[has_no_record, first_feature:] = 0
        return verdicts

    def run(
        self, inputs: Inputs, blocks: Sequence[np.ndarray] | None = None, refused: Any = None
    ) -> dict[str, Ints]:
        """The records in order, through `run`; or through `predict`, if they are `features`.

        Gives each stage's output where the build is traced, then `status`, and the result's fields
        and the readouts as `result.<field>`. Each has a row for each record. `blocks` has each
        record's block sizes, to feed it piece by piece. A record that the acquisition `refused`
        with a status never reaches the firmware, and so leaves its history alone.
        """
        program = self.program
        whole = is_whole(inputs)
        if whole:
            entry = "run" if blocks is None else "stream"
            no_samples = np.zeros((record_count(inputs), 1))
            records = np.ascontiguousarray(inputs.get(SAMPLES, no_samples), np.int16)
        else:
            entry = "predict"
            records = np.ascontiguousarray(inputs[FEATURES], np.int32)
        ports = self._port_words(inputs) if whole else None

        reported = np.zeros((len(records), self.reported), dtype=np.int64)
        readouts = np.zeros((len(records), len(program.readouts)), dtype=np.int64)
        traces = np.full((len(records), sum(self.sizes) if self.traced else 0), UNWRITTEN)
        refused = Timeline.of(len(records), refused=refused).refused
        no_verdict = [output.without_verdict for output in program.outputs]
        for row, word in enumerate(speed_words(inputs).tolist()):
            if refused[row]:
                reported[row, : 1 + len(no_verdict)] = [refused[row], *no_verdict]
            else:
                if ports is not None:
                    self.hand_over("give_ports", ports[row])
                sizes = NO_BLOCKS if blocks is None else blocks[row].astype(np.uint32)
                words, traces[row] = self.call(entry, records[row], word, sizes)
                reported[row] = words[: self.reported]
            if whole and program.readouts:
                words, _ = self.call("read", records[row, :1], word, NO_BLOCKS)
                readouts[row] = words[: len(program.readouts)]
        if ports is not None:
            self.hand_over("give_ports", None)

        values = self._stage_outputs(traces, whole) if self.traced else {}
        if whole and program.reports_features:
            values[f"result.{FEATURES}"] = reported[:, 1 + len(program.outputs) :]
        values[STATUS] = reported[:, :1]
        for column, output in enumerate(program.outputs, 1):
            values[f"result.{output.field}"] = reported[:, [column]]
        if whole:
            for column, readout in enumerate(program.readouts):
                values[f"result.{readout.field}"] = readouts[:, [column]]
        return values

    def _port_words(self, inputs: Inputs) -> np.ndarray | None:
        ports = self.program.ports
        if not any(port.name in inputs for port in ports):
            return None
        count = record_count(inputs)
        columns = [
            inputs.get(port.name, np.full((count, port.size), port.default)) for port in ports
        ]
        return np.ascontiguousarray(np.hstack(columns), np.int32)

    def _stage_outputs(self, traces: Ints, whole: bool) -> dict[str, Ints]:
        program = self.program
        parts = np.split(traces, np.cumsum(self.sizes)[:-1], axis=1)
        outputs = dict(zip((stage.name for stage in program.stages), parts, strict=True))
        return outputs if whole else {stage.name: outputs[stage.name] for stage in program.model}

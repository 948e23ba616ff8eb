"""What the host and the emulator have in common: firmware that takes one record at a time."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from crankwise.codegen.fixed import Ints
from crankwise.codegen.ir.graph import CYLINDER, FEATURES, RPM, SAMPLES, STATUS
from crankwise.codegen.program import Program
from crankwise.sim.replay import STATUS_COLUMN, Replay
from crankwise.sim.targets.harness import reported_words, stage_sizes

UNWRITTEN = -(2**63)


def speed_words(inputs: Mapping[str, Any]) -> Ints:
    """What the harness takes beside each record: the speed, with the cylinder above it."""
    ones = np.ones(len(next(iter(inputs.values()))), dtype=np.int64)
    return np.ravel(inputs.get(RPM, 0 * ones)) + (np.ravel(inputs.get(CYLINDER, ones)) << 16)


class Machine(ABC):
    name: str

    def __init__(self, program: Program, traced: bool) -> None:
        self.program, self.traced = program, traced
        self.sizes = stage_sizes(program)
        self.reported = reported_words(program)

    @abstractmethod
    def call(
        self, entry: str, record: np.ndarray, rpm: int, blocks: np.ndarray
    ) -> tuple[Ints, Ints]:
        """Run a harness entry point, and give what it reported and its trace."""

    @abstractmethod
    def start(self, words: np.ndarray | None) -> int:
        """Run `init` on rubbish, with a calibration's words or the generated one, and give its status."""

    @abstractmethod
    def self_test(self) -> int:
        """Only in a traced build."""

    @abstractmethod
    def play(self, replay: Replay) -> np.ndarray:
        """What the harness reported for each verdict."""

    def calibrate(self, changes: Mapping[str, Any] | None = None) -> int:
        values = (self.program.calibration | dict(changes or {})).values()
        words = np.array([self.program.identifier, *(word for own in values for word in own)])
        return self.start(words.astype(np.int32) if changes else None)

    def replayed(self, replay: Replay) -> Ints:
        """In the form of `Replay.verdicts`."""
        self.calibrate()
        verdicts = self.play(replay).astype(np.int64).reshape(-1, 2 + self.reported)
        verdicts[verdicts[:, 1] == 0, STATUS_COLUMN + 1 + len(self.program.outputs) :] = 0
        return verdicts

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def run(
        self, inputs: Mapping[str, Any], blocks: list[np.ndarray] | None = None
    ) -> dict[str, Ints]:
        """The result's fields as `result.<field>`, after each stage's output where the build is traced.

        `blocks` has each record's block sizes, for the streaming interface.
        """
        program, whole = self.program, SAMPLES in inputs
        entry = "predict" if not whole else "run" if blocks is None else "stream"
        records = np.ascontiguousarray(
            inputs[SAMPLES] if whole else inputs[FEATURES], np.int16 if whole else np.int32
        )
        speeds = speed_words(inputs)
        answers = [
            self.call(
                entry,
                record,
                int(speeds[i]),
                np.asarray(blocks[i] if blocks else [0], dtype=np.uint32),
            )
            for i, record in enumerate(records)
        ]
        reported, traces = (np.array(part, dtype=np.int64) for part in zip(*answers, strict=True))
        values = {}
        if self.traced:
            ran = {stage.name for stage in program.stages_for(inputs)}
            parts = zip(
                program.stages, np.split(traces, np.cumsum(self.sizes)[:-1], axis=1), strict=True
            )
            values = {stage.name: part for stage, part in parts if stage.name in ran}
        if whole and program.reports_features:
            values[f"result.{FEATURES}"] = reported[:, 1 + len(program.outputs) :]
        values[STATUS] = reported[:, :1]
        return values | {
            f"result.{o.field}": reported[:, i : i + 1] for i, o in enumerate(program.outputs, 1)
        }

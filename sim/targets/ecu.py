"""The firmware on an emulated ECU."""

import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

from crankwise.codegen.fixed import Ints
from crankwise.codegen.program import Program
from crankwise.sim.replay import Replay
from crankwise.sim.targets.compiler import compile_image
from crankwise.sim.targets.cpus import Cpu
from crankwise.sim.targets.emulator import Emulator
from crankwise.sim.targets.harness import harnessed
from crankwise.sim.targets.machine import UNWRITTEN, Machine

ALIGNMENT_CHECKS = 3


class Ecu(Machine):
    def __init__(
        self,
        program: Program,
        firmware: Path,
        cpu: Cpu,
        traced: bool = False,
        plain: bool = False,
        cc: list[str] | None = None,
    ) -> None:
        super().__init__(program, traced)
        self.name = cpu.name
        self._calls: Counter[str] = Counter()
        with tempfile.TemporaryDirectory(prefix="crankwise-") as folder:
            arguments = harnessed(program, firmware, Path(folder), traced, plain)
            self.emulator = Emulator(
                cpu, compile_image(cpu, arguments, Path(folder) / "firmware.elf", cc).read_bytes()
            )
        samples = program.signal.samples * len(program.signal.channels) if program.signal else 0
        self._traced_values = sum(self.sizes) if traced else 0
        self._record = self.emulator.buffer(2 * samples + 4 * len(program.features) + 4)
        self._blocks = self.emulator.buffer(8 * samples)
        self._reported = self.emulator.buffer(4 * self.reported, writable=True)
        self._trace = self.emulator.buffer(8 * self._traced_values, writable=True)
        self._words = self.emulator.buffer(4 + 4 * sum(map(len, program.calibration.values())))
        self.calibrate()

    def start(self, words: np.ndarray | None) -> int:
        if words is not None:
            self.emulator.write(self._words, words)
        return self.emulator.call("harness__init", self._trace, 0 if words is None else self._words)

    def self_test(self) -> int:
        return self.emulator.call("harness__self_test")

    def load_replay(self, replay: Replay) -> tuple[str, int, int, int, int]:
        samples, calls = (self.emulator.buffer(own.nbytes) for own in (replay.counts, replay.calls))
        self.emulator.write(samples, replay.counts)
        self.emulator.write(calls, replay.calls)
        out = self.emulator.buffer(4 * len(replay.calls) * (2 + self.reported), writable=True)
        return "harness__replay", samples, len(replay.calls), calls, out

    def play(self, replay: Replay) -> np.ndarray:
        call = self.load_replay(replay)
        return self.emulator.read(
            call[-1], np.int32, self.emulator.call(*call) * (2 + self.reported)
        )

    def load(
        self, entry: str, record: np.ndarray, rpm: int, blocks: np.ndarray
    ) -> tuple[str, int, int, int, int]:
        """Put a record into memory, and give the function and arguments that run it."""
        # Streamed samples start between two words, as a DMA block may.
        address = self._record + 2 * (entry == "stream")
        self.emulator.write(address, record)
        self.emulator.write(self._blocks, blocks)
        return f"harness__{entry}", address, rpm, self._blocks, self._reported

    def call(
        self, entry: str, record: np.ndarray, rpm: int, blocks: np.ndarray
    ) -> tuple[Ints, Ints]:
        self.emulator.write(self._trace, np.full(self._traced_values, UNWRITTEN))
        self._calls[entry] += 1
        # Watching every access is slow, and alignment depends on the block sizes and not on the data.
        watched = (
            self.emulator.cpu.aligned and not self.traced and self._calls[entry] <= ALIGNMENT_CHECKS
        )
        (self.emulator.check_alignment if watched else self.emulator.call)(
            *self.load(entry, record, rpm, blocks)
        )
        return (
            self.emulator.read(self._reported, np.int32, self.reported).astype(np.int64),
            self.emulator.read(self._trace, np.int64, self._traced_values),
        )

    def close(self) -> None:
        """The emulator holds no files."""

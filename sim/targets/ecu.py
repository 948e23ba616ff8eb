"""The firmware on an emulated ECU."""

import tempfile
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np

from crankwise.codegen.fixed import Ints
from crankwise.codegen.program import Program
from crankwise.sim.replay import Replay
from crankwise.sim.targets.compiler import compile_image
from crankwise.sim.targets.cpus import Cpu
from crankwise.sim.targets.emulator import Emulator
from crankwise.sim.targets.harness import harnessed
from crankwise.sim.targets.machine import UNWRITTEN, Machine

# Watching every access is slow, and alignment depends on the block sizes and not on the data.
ALIGNMENT_CHECKS = 3  # calls of each entry point


class Call(NamedTuple):
    """A harness function and its four arguments, as the emulator takes them."""

    function: str
    data: int
    word: int
    sizes: int
    out: int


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
            image = compile_image(cpu, arguments, Path(folder) / "firmware.elf", cc)
            self.emulator = Emulator(cpu, image.read_bytes())

        counts = program.signal.samples * len(program.signal.channels) if program.signal else 0
        calibration_words = 1 + sum(map(len, program.calibration.values()))
        port_words = sum(port.size for port in program.ports)
        self._traced_values = sum(self.sizes) if traced else 0
        # These are addresses in the emulator's memory.
        self._record = self.emulator.buffer(2 * counts + 4 * len(program.features) + 4)
        self._blocks = self.emulator.buffer(8 * counts)
        self._reported = self.emulator.buffer(4 * self.buffer_words, writable=True)
        self._trace = self.emulator.buffer(8 * self._traced_values, writable=True)
        self._words = self.emulator.buffer(4 * max(calibration_words, port_words))
        self.calibrate()

    def _address_of(self, words: np.ndarray | None) -> int:
        if words is None:
            return 0
        self.emulator.write(self._words, words)
        return self._words

    def start(self, words: np.ndarray | None) -> int:
        return self.emulator.call("harness__init", self._trace, self._address_of(words))

    def hand_over(self, entry: str, words: np.ndarray | None) -> int:
        return self.emulator.call(f"harness__{entry}", self._address_of(words))

    def self_test(self) -> int:
        return self.emulator.call("harness__self_test")

    def load_replay(self, replay: Replay) -> Call:
        """Put a stream into memory, and give the call that plays it."""
        samples = self.emulator.buffer(replay.counts.nbytes)
        calls = self.emulator.buffer(replay.calls.nbytes)
        verdicts = self.emulator.buffer(4 * len(replay.calls) * (2 + self.reported), writable=True)
        self.emulator.write(samples, replay.counts)
        self.emulator.write(calls, replay.calls)
        return Call("harness__replay", samples, len(replay.calls), calls, verdicts)

    def play(self, replay: Replay) -> np.ndarray:
        call = self.load_replay(replay)
        verdict_count = self.emulator.call(*call)
        return self.emulator.read(call.out, np.int32, verdict_count * (2 + self.reported))

    def load(self, entry: str, record: np.ndarray, rpm: int, blocks: np.ndarray) -> Call:
        """Put a record into memory, and give the call that runs it."""
        address = self._record
        if entry == "stream":
            address += 2  # between two words, where a DMA block may start
        self.emulator.write(address, record)
        self.emulator.write(self._blocks, blocks)
        return Call(f"harness__{entry}", address, rpm, self._blocks, self._reported)

    def call(
        self, entry: str, record: np.ndarray, rpm: int, blocks: np.ndarray
    ) -> tuple[Ints, Ints]:
        self.emulator.write(self._trace, np.full(self._traced_values, UNWRITTEN))
        self._calls[entry] += 1
        call = self.load(entry, record, rpm, blocks)
        needs_alignment = self.emulator.cpu.aligned and not self.traced
        if needs_alignment and self._calls[entry] <= ALIGNMENT_CHECKS:
            self.emulator.check_alignment(*call)
        else:
            self.emulator.call(*call)
        reported = self.emulator.read(self._reported, np.int32, self.buffer_words)
        trace = self.emulator.read(self._trace, np.int64, self._traced_values)
        return reported.astype(np.int64), trace

    def close(self) -> None:
        """The emulator holds no files."""

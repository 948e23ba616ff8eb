"""The firmware on an emulated ECU."""

import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

from crankwise.codegen.fixed import Ints
from crankwise.codegen.program import Program
from crankwise.sim.targets.compiler import compile_image, harnessed
from crankwise.sim.targets.cpus import Cpu
from crankwise.sim.targets.emulator import Emulator
from crankwise.sim.targets.machine import UNWRITTEN, Machine

ALIGNMENT_CHECKS = 3


class Ecu(Machine):
    def __init__(self, program: Program, firmware: Path, cpu: Cpu, traced: bool = False, plain: bool = False) -> None:
        super().__init__(program, traced)
        self.name = cpu.name
        self._calls: Counter[str] = Counter()
        with tempfile.TemporaryDirectory(prefix="crankwise-") as folder:
            arguments = harnessed(program, firmware, Path(folder), traced, plain)
            self.emulator = Emulator(cpu, compile_image(cpu, arguments, Path(folder) / "firmware.elf").read_bytes())
        samples = program.signal.samples * len(program.signal.channels) if program.signal else 0
        self._traced_values = sum(self.sizes) if traced else 0
        self._record = self.emulator.buffer(2 * samples + 4 * len(program.features) + 4)
        self._blocks = self.emulator.buffer(8 * samples)
        self._reported = self.emulator.buffer(4 * self.reported, writable=True)
        self._trace = self.emulator.buffer(8 * self._traced_values, writable=True)
        self.emulator.call("harness__init", self._trace)

    def load(self, entry: str, record: np.ndarray, rpm: int, blocks: np.ndarray) -> tuple[str, int, int, int, int]:
        """Put a record into memory, and give the function and arguments that run it."""
        # Streamed samples start between two words, as a DMA block may.
        address = self._record + 2 * (entry == "stream")
        self.emulator.write(address, record)
        self.emulator.write(self._blocks, blocks)
        return f"harness__{entry}", address, rpm, self._blocks, self._reported

    def call(self, entry: str, record: np.ndarray, rpm: int, blocks: np.ndarray) -> tuple[Ints, Ints]:
        self.emulator.write(self._trace, np.full(self._traced_values, UNWRITTEN))
        self._calls[entry] += 1
        # Watching every access is slow, and alignment depends on the block sizes and not on the data.
        watched = self.emulator.cpu.aligned and not self.traced and self._calls[entry] <= ALIGNMENT_CHECKS
        (self.emulator.check_alignment if watched else self.emulator.call)(*self.load(entry, record, rpm, blocks))
        return (
            self.emulator.read(self._reported, np.int32, self.reported).astype(np.int64),
            self.emulator.read(self._trace, np.int64, self._traced_values),
        )

    def close(self) -> None:
        """The emulator holds no files."""

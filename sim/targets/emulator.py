"""A bare-metal image on an emulated CPU."""

import io
from dataclasses import dataclass
from typing import Any

import numpy as np
import unicorn
from elftools.elf.elffile import ELFFile

from crankwise.codegen.fixed import Ints
from crankwise.sim.targets.compiler import FirmwareFault
from crankwise.sim.targets.cpus import Cpu

RETURN = 0x1000
BUFFERS = 0x30000000
STACK_TOP = 0x2FFF0000
STACK_BYTES = 0x10000
PAGE = 0x10000
PAINT = 0xC5
TIME_LIMIT_S = 60


@dataclass(frozen=True)
class Function:
    name: str
    start: int
    end: int


class Emulator:
    """Flash is read-only, and so are input buffers: a stray write is a fault, as on an ECU."""

    def __init__(self, cpu: Cpu, image: bytes) -> None:
        self.cpu = cpu
        endian = unicorn.UC_MODE_BIG_ENDIAN if cpu.big_endian else 0
        self._uc: Any = unicorn.Uc(cpu.isa.arch, cpu.isa.mode | endian)
        self._uc.ctl_set_cpu_model(cpu.model)
        elf = ELFFile(io.BytesIO(image))
        sections = {section.name: section for section in elf.iter_sections() if section["sh_flags"] & 2}
        self.sections = {name: range(s["sh_addr"], s["sh_addr"] + s["sh_size"]) for name, s in sections.items()}
        self._map(0, max(span.stop for span in self.sections.values() if span.start < 0x20000000), writable=False)
        self._map(0x20000000, max(1, *(span.stop - 0x20000000 for span in self.sections.values())), writable=True)
        self._map(STACK_TOP - STACK_BYTES, STACK_BYTES, writable=True)
        for section in sections.values():
            self._uc.mem_write(section["sh_addr"], section.data())
        symbols: Any = elf.get_section_by_name(".symtab")
        self.functions = sorted(
            (
                Function(symbol.name, symbol["st_value"] & ~1, (symbol["st_value"] & ~1) + symbol["st_size"])
                for symbol in symbols.iter_symbols()
                if symbol["st_info"]["type"] == "STT_FUNC"
            ),
            key=lambda function: function.start,
        )
        self._entries = {function.name: function.start for function in self.functions}
        self._next_buffer = BUFFERS

    @property
    def flash_bytes(self) -> int:
        return sum(len(self.sections.get(name, ())) for name in (".text", ".rodata", ".data"))

    def _map(self, address: int, size: int, writable: bool) -> int:
        size = -(-size // PAGE) * PAGE
        access = unicorn.UC_PROT_READ | (unicorn.UC_PROT_WRITE if writable else unicorn.UC_PROT_EXEC)
        self._uc.mem_map(address, size, access)
        return size

    def buffer(self, size: int, writable: bool = False) -> int:
        address = self._next_buffer
        self._next_buffer += self._map(address, max(size, 1), writable) + PAGE
        return address

    def _ordered(self, dtype: Any) -> np.dtype:
        return np.dtype(dtype).newbyteorder(">" if self.cpu.big_endian else "<")

    def write(self, address: int, values: np.ndarray) -> None:
        self._uc.mem_write(address, values.astype(self._ordered(values.dtype)).tobytes())

    def read(self, address: int, dtype: Any, count: int) -> np.ndarray:
        ordered = self._ordered(dtype)
        return np.frombuffer(self._uc.mem_read(address, count * ordered.itemsize), ordered).astype(dtype)

    def call(self, function: str, *arguments: int) -> int:
        isa, uc = self.cpu.isa, self._uc
        for register, argument in zip(isa.arguments, arguments, strict=False):
            uc.reg_write(register, argument)
        uc.reg_write(isa.stack_pointer, STACK_TOP - 64)
        uc.reg_write(isa.return_address, RETURN | isa.thumb)
        try:
            uc.emu_start(self._entries[function] | isa.thumb, RETURN, timeout=TIME_LIMIT_S * 1_000_000)
        except unicorn.UcError as error:
            raise FirmwareFault(f"it crashes on the emulated {self.cpu.name}: {error}") from None
        if uc.query(unicorn.UC_QUERY_TIMEOUT):
            raise FirmwareFault(f"it does not finish on the emulated {self.cpu.name} within {TIME_LIMIT_S} s")
        return int(uc.reg_read(isa.arguments[0]))

    def hooked(self, hook: Any, function: str, *arguments: int, kind: int = unicorn.UC_HOOK_BLOCK) -> None:
        handle = self._uc.hook_add(kind, hook)
        self._uc.ctl_flush_tb()
        try:
            self.call(function, *arguments)
        finally:
            self._uc.hook_del(handle)
            self._uc.ctl_flush_tb()

    def blocks(self, function: str, *arguments: int) -> Ints:
        """The address and size of every basic block that a call runs, in order."""
        # By blocks, because the hook for single instructions misses those that an IT block skips.
        seen: list[tuple[int, int]] = []
        self.hooked(lambda _uc, address, size, _data: seen.append((address, size)), function, *arguments)
        return np.array(seen, dtype=np.int64)

    def stack_bytes(self, function: str, *arguments: int) -> int:
        """The deepest that a call takes the stack below its harness, by the pointer and by what is written."""
        harness, pointer = self.sections[".harness"], self.cpu.isa.stack_pointer
        depths: list[int] = []

        def note(uc: unicorn.Uc, address: int, _size: int, _data: object) -> None:
            if address not in harness:
                depths.append(uc.reg_read(pointer))

        self._uc.mem_write(STACK_TOP - STACK_BYTES, bytes([PAINT]) * STACK_BYTES)
        self.hooked(note, function, *arguments)
        written = np.flatnonzero(self.read(STACK_TOP - STACK_BYTES, np.uint8, STACK_BYTES) != PAINT)
        return depths[0] - min(*depths, STACK_TOP - STACK_BYTES + int(written[0]) if len(written) else STACK_TOP)

    def counts(self, blocks: Ints) -> Ints:
        """The instructions in each of these blocks."""
        distinct, which = np.unique(blocks, axis=0, return_inverse=True)
        return np.array([self.instructions(address, size) for address, size in distinct.tolist()])[which.ravel()]

    def instructions(self, address: int, size: int) -> int:
        if not self.cpu.isa.thumb:
            return size // 4
        halfwords, count, place = self.read(address, np.uint16, size // 2), 0, 0
        while place < len(halfwords):
            place, count = place + (2 if halfwords[place] >= 0xE800 else 1), count + 1
        return count

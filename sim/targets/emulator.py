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
RAM = 0x20000000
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
        # A big-endian Arm keeps its instructions little-endian.
        self.big_endian_code = cpu.big_endian and cpu.isa.arch != unicorn.UC_ARCH_ARM
        endian = (
            unicorn.UC_MODE_BIG_ENDIAN
            if self.big_endian_code
            else unicorn.UC_MODE_ARMBE8 * cpu.big_endian
        )
        self._uc: Any = unicorn.Uc(cpu.isa.arch, cpu.isa.mode | endian)
        self._uc.ctl_set_cpu_model(cpu.model)
        elf = ELFFile(io.BytesIO(image))
        sections = {
            section.name: section for section in elf.iter_sections() if section["sh_flags"] & 2
        }
        self.sections = {
            name: range(s["sh_addr"], s["sh_addr"] + s["sh_size"]) for name, s in sections.items()
        }
        self._map(
            0, max(span.stop for span in self.sections.values() if span.start < RAM), writable=False
        )
        self._map(RAM, max(1, *(span.stop - RAM for span in self.sections.values())), writable=True)
        self._map(STACK_TOP - STACK_BYTES, STACK_BYTES, writable=True)
        for section in sections.values():
            self._uc.mem_write(section["sh_addr"], section.data())
        symbols: Any = elf.get_section_by_name(".symtab")
        self.functions = sorted(
            (
                Function(
                    symbol.name,
                    symbol["st_value"] & ~1,
                    (symbol["st_value"] & ~1) + symbol["st_size"],
                )
                for symbol in symbols.iter_symbols()
                if symbol["st_info"]["type"] == "STT_FUNC"
            ),
            key=lambda function: function.start,
        )
        self.entries = {function.name: function.start for function in self.functions}
        self._next_buffer = BUFFERS
        self._block_hook: Any = None
        self._seen: list[int] = []

    @property
    def flash_bytes(self) -> int:
        return sum(len(self.sections.get(name, ())) for name in (".text", ".rodata", ".data"))

    def _map(self, address: int, size: int, writable: bool) -> int:
        size = -(-size // PAGE) * PAGE
        access = unicorn.UC_PROT_READ | (
            unicorn.UC_PROT_WRITE if writable else unicorn.UC_PROT_EXEC
        )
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
        return np.frombuffer(self._uc.mem_read(address, count * ordered.itemsize), ordered).astype(
            dtype
        )

    def call(self, function: str, *arguments: int) -> int:
        self._watch_blocks(False)
        return self._start(function, *arguments)

    def _watch_blocks(self, wanted: bool) -> None:
        """The hook stays between traces, since each change has all the code translated again."""
        if wanted and not self._block_hook:
            seen = self._seen
            self._block_hook = self._uc.hook_add(
                unicorn.UC_HOOK_BLOCK, lambda _uc, at, size, _: seen.extend((at, size))
            )
        elif self._block_hook and not wanted:
            self._block_hook = self._uc.hook_del(self._block_hook)
        else:
            return
        self._uc.ctl_flush_tb()

    def _start(self, function: str, *arguments: int) -> int:
        isa, uc = self.cpu.isa, self._uc
        for register, argument in zip(isa.arguments, arguments, strict=False):
            uc.reg_write(register, argument)
        uc.reg_write(isa.stack_pointer, STACK_TOP - 64)
        uc.reg_write(isa.return_address, RETURN | isa.thumb)
        try:
            uc.emu_start(
                self.entries[function] | isa.thumb, RETURN, timeout=TIME_LIMIT_S * 1_000_000
            )
        except unicorn.UcError as error:
            raise FirmwareFault(f"it crashes on the emulated {self.cpu.name}: {error}") from None
        if uc.query(unicorn.UC_QUERY_TIMEOUT):
            raise FirmwareFault(
                f"it does not finish on the emulated {self.cpu.name} within {TIME_LIMIT_S} s"
            )
        return int(uc.reg_read(isa.arguments[0]))

    def hooked(
        self,
        hook: Any,
        function: str,
        *arguments: int,
        kind: int = unicorn.UC_HOOK_BLOCK,
        end: int = 0,
    ) -> None:
        handle = self._uc.hook_add(kind, hook, end=end)
        self._uc.ctl_flush_tb()
        try:
            self.call(function, *arguments)
        finally:
            self._uc.hook_del(handle)
            self._uc.ctl_flush_tb()

    def blocks(self, function: str, *arguments: int) -> Ints:
        """The address and size of every basic block that a call runs, in order."""
        # By blocks, because the hook for single instructions misses those that an IT block skips.
        self._watch_blocks(True)
        self._seen.clear()
        self._start(function, *arguments)
        return np.array(self._seen, dtype=np.int64).reshape(-1, 2)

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
        return depths[0] - min(
            *depths, STACK_TOP - STACK_BYTES + int(written[0]) if len(written) else STACK_TOP
        )

    def in_harness(self, addresses: Ints) -> np.ndarray:
        return (addresses >= self.sections[".harness"].start) & (
            addresses < self.sections[".harness"].stop
        )

    def flash_reads(self, function: str, *arguments: int) -> int:
        reads: list[None] = []
        self.hooked(
            lambda *_: reads.append(None),
            function,
            *arguments,
            kind=unicorn.UC_HOOK_MEM_READ,
            end=RAM - 1,
        )
        return len(reads)

    def check_alignment(self, function: str, *arguments: int) -> None:
        """Fault where silicon would, as the emulator does not always."""
        unaligned: list[int] = []

        def note(_uc: object, _access: int, address: int, size: int, *_: object) -> None:
            if address % min(size, 4):
                unaligned.append(address)

        self.hooked(
            note, function, *arguments, kind=unicorn.UC_HOOK_MEM_READ | unicorn.UC_HOOK_MEM_WRITE
        )
        if unaligned:
            raise FirmwareFault(
                f"it makes an unaligned access at {unaligned[0]:#x}, which faults on {self.cpu.name}"
            )

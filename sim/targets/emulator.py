"""A bare-metal image on an emulated CPU."""

import io
import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import unicorn
from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile
from numpy.typing import NDArray

from crankwise.codegen.fixed import Ints
from crankwise.sim.targets.compiler import FirmwareFault
from crankwise.sim.targets.cpus import Cpu
from crankwise.sim.targets.recorder import (
    ACCESS_SIZES,
    BLOCK_SIZES,
    READ_SIZES,
    STACK_POINTERS,
    Hook,
    Recorder,
)
from crankwise.sim.targets.watchdog import time_limit

# The memory map, which agrees with image.ld. Flash starts at 0.
RETURN = 0x1000  # a call ends when control reaches this address
RAM = 0x20000000
STACK_TOP = 0x2FFF0000
STACK_BYTES = 0x10000
STACK_BOTTOM = STACK_TOP - STACK_BYTES
BUFFERS = 0x30000000
PAGE = 0x10000

CALLERS_FRAME_BYTES = 64  # PowerPC saves its return address in the caller's frame
STACK_PAINT = 0xC5  # an unlikely byte, so that what a call wrote stands out
READ_AHEAD_BYTES = 256  # the disassembler looks past the last instruction
TIME_LIMIT_S = 60


@dataclass(frozen=True)
class Function:
    name: str
    start: int
    end: int


@dataclass(frozen=True)
class Trace:
    """The basic blocks that a call ran, in order. Each array has an element for each."""

    addresses: Ints
    sizes: Ints
    """In bytes."""
    in_firmware: NDArray[np.bool_]
    """False for the blocks of the harness."""

    def __len__(self) -> int:
        return len(self.addresses)

    @cached_property
    def distinct_blocks(self) -> tuple[list[range], Ints]:
        """The addresses that each distinct block covers, and which of them ran at each step."""
        steps = self.addresses << 20 | self.sizes
        keys = np.unique(steps)
        which = np.searchsorted(keys, steps)  # far quicker than `return_inverse`, for so few keys
        starts, sizes = np.divmod(keys, 1 << 20)
        return list(map(range, starts.tolist(), (starts + sizes).tolist())), which


def _functions(elf: ELFFile) -> list[Function]:
    """In the order of their addresses."""
    symbols: Any = elf.get_section_by_name(".symtab")
    functions = []
    for symbol in symbols.iter_symbols():
        if symbol["st_info"]["type"] == "STT_FUNC":
            start = symbol["st_value"] & ~1  # the lowest bit marks Thumb code
            functions.append(Function(symbol.name, start, start + symbol["st_size"]))
    return sorted(functions, key=lambda function: function.start)


def _in_whole_pages(size: int) -> int:
    return max(1, math.ceil(size / PAGE)) * PAGE


def _access(writable: bool) -> int:
    return unicorn.UC_PROT_READ | (unicorn.UC_PROT_WRITE if writable else unicorn.UC_PROT_EXEC)


def _translate(_unicorn: object, address: int, _kind: int, page: Any, _data: object) -> bool:
    """Tells Unicorn that only flash holds code, or it checks every store for code that changes.

    What may be accessed at all is still up to the memory map.
    """
    page.paddr = address
    page.perms = unicorn.UC_PROT_ALL if address < RAM else _access(writable=True)
    return True


class Emulator:
    """Flash is read-only, and so are input buffers: a stray write is a fault, as on an ECU."""

    def __init__(self, cpu: Cpu, image: bytes) -> None:
        self.cpu = cpu
        # A big-endian Arm keeps its instructions little-endian.
        self.big_endian_code = cpu.big_endian and cpu.isa.emulator_arch != unicorn.UC_ARCH_ARM
        mode = cpu.isa.emulator_mode
        if self.big_endian_code:
            mode |= unicorn.UC_MODE_BIG_ENDIAN
        elif cpu.big_endian:
            mode |= unicorn.UC_MODE_ARMBE8
        self._unicorn: Any = unicorn.Uc(cpu.isa.emulator_arch, mode)
        self._unicorn.ctl_set_cpu_model(cpu.model)
        self._unicorn.ctl_set_tlb_mode(unicorn.UC_TLB_VIRTUAL)  # type: ignore[attr-defined]
        self._unicorn.hook_add(unicorn.UC_HOOK_TLB_FILL, _translate)

        elf = ELFFile(io.BytesIO(image))
        self.sections = self._load(elf)
        self.functions = _functions(elf)
        self.entries = {function.name: function.start for function in self.functions}
        self._next_buffer = BUFFERS
        self._buffers: dict[int, NDArray[np.uint8]] = {}
        self._recorder = Recorder(self._unicorn, cpu.isa.stack_pointer)

    def _load(self, elf: ELFFile) -> dict[str, range]:
        """Map flash, RAM and the stack, copy the image in, and give each section's addresses."""
        loaded = [each for each in elf.iter_sections() if each["sh_flags"] & SH_FLAGS.SHF_ALLOC]
        spans = {
            section.name: range(section["sh_addr"], section["sh_addr"] + section["sh_size"])
            for section in loaded
        }
        flash_end = max(span.stop for span in spans.values() if span.start < RAM)
        ram_end = max(span.stop for span in spans.values())
        self._map(0, flash_end + READ_AHEAD_BYTES, writable=False)
        self._map(RAM, ram_end - RAM, writable=True)
        self._map(STACK_BOTTOM, STACK_BYTES, writable=True)
        for section in loaded:
            self._unicorn.mem_write(section["sh_addr"], section.data())
        return spans

    def _map(self, address: int, size: int, writable: bool) -> None:
        self._unicorn.mem_map(address, _in_whole_pages(size), _access(writable))

    @property
    def flash_bytes(self) -> int:
        return sum(len(self.sections.get(name, ())) for name in (".text", ".rodata", ".data"))

    def buffer(self, size: int, writable: bool = False) -> int:
        """The address of `size` new bytes. An unmapped page follows, to catch an overrun."""
        address = self._next_buffer
        memory = np.zeros(_in_whole_pages(size), dtype=np.uint8)
        self._unicorn.mem_map_ptr(address, memory.size, _access(writable), memory.ctypes.data)
        self._buffers[address] = memory
        self._next_buffer += memory.size + PAGE
        return address

    def _in_byte_order(self, dtype: Any) -> np.dtype:
        return np.dtype(dtype).newbyteorder(">" if self.cpu.big_endian else "<")

    def write(self, address: int, values: np.ndarray) -> None:
        """Into a buffer, behind Unicorn's back: it would rebuild its memory map for each write."""
        start = max(start for start in self._buffers if start <= address)
        offset = address - start
        data = np.frombuffer(values.astype(self._in_byte_order(values.dtype)).tobytes(), np.uint8)
        self._buffers[start][offset : offset + data.size] = data

    def read(self, address: int, dtype: Any, count: int) -> np.ndarray:
        stored_type = self._in_byte_order(dtype)
        data = self._unicorn.mem_read(address, count * stored_type.itemsize)
        return np.frombuffer(data, stored_type).astype(dtype)

    def call(self, function: str, *arguments: int) -> int:
        """Run a function of up to four integer arguments, and give its result."""
        self._recorder.start(None)
        return self._run(function, *arguments)

    def _run(self, function: str, *arguments: int) -> int:
        isa = self.cpu.isa
        for register, argument in zip(isa.arguments, arguments, strict=False):
            self._unicorn.reg_write(register, argument)
        thumb_bit = int(isa.thumb)
        self._unicorn.reg_write(isa.stack_pointer, STACK_TOP - CALLERS_FRAME_BYTES)
        self._unicorn.reg_write(isa.return_address, RETURN | thumb_bit)
        entry = self.entries[function] | thumb_bit
        try:
            with time_limit(TIME_LIMIT_S, self._unicorn.emu_stop):
                self._unicorn.emu_start(entry, RETURN)
        except unicorn.UcError as error:
            raise FirmwareFault(f"it crashes on the emulated {self.cpu.name}: {error}") from None
        if self._unicorn.reg_read(isa.program_counter) != RETURN:
            raise FirmwareFault(f"it does not finish on the emulated {self.cpu.name}")
        return int(self._unicorn.reg_read(isa.arguments[0]))

    def _recorded(self, hook: Hook, function: str, *arguments: int) -> tuple[Ints, Ints]:
        """Run a function, and give the address and the value of each of the hook's events."""
        self._recorder.start(hook)
        self._run(function, *arguments)
        return self._recorder.events()

    def _is_in_firmware(self, addresses: Ints) -> NDArray[np.bool_]:
        harness = self.sections[".harness"]
        return (addresses < harness.start) | (addresses >= harness.stop)

    def trace(self, function: str, *arguments: int) -> Trace:
        """Run a function, and give the basic blocks that it went through."""
        # By blocks, because the hook for single instructions misses what an IT block skips.
        addresses, sizes = self._recorded(BLOCK_SIZES, function, *arguments)
        return Trace(addresses, sizes, self._is_in_firmware(addresses))

    def stack_bytes(self, function: str, *arguments: int) -> int:
        """How far a call takes the stack below its harness, by the pointer and by what it wrote."""
        self._unicorn.mem_write(STACK_BOTTOM, bytes([STACK_PAINT]) * STACK_BYTES)
        addresses, pointers = self._recorded(STACK_POINTERS, function, *arguments)
        pointers = pointers[self._is_in_firmware(addresses)]
        written = np.flatnonzero(self.read(STACK_BOTTOM, np.uint8, STACK_BYTES) != STACK_PAINT)
        lowest_written = STACK_BOTTOM + int(written.min(initial=STACK_BYTES))
        return int(pointers[0] - min(pointers.min(), lowest_written))

    def flash_reads(self, function: str, *arguments: int) -> int:
        """How often a call reads data from flash."""
        addresses, _ = self._recorded(READ_SIZES, function, *arguments)
        return int(np.count_nonzero(addresses < RAM))

    def check_alignment(self, function: str, *arguments: int) -> None:
        """Run a function, and fault where silicon would, as the emulator does not always."""
        addresses, sizes = self._recorded(ACCESS_SIZES, function, *arguments)
        unaligned = addresses[addresses % np.minimum(sizes, 4) != 0]
        if unaligned.size:
            raise FirmwareFault(
                f"it makes an unaligned access at {unaligned[0]:#x}, "
                f"which faults on {self.cpu.name}"
            )

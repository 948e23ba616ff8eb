"""An image's machine code as basic blocks, with what each costs."""

from bisect import bisect_right
from dataclasses import dataclass, replace

import capstone
import numpy as np

from crankwise.codegen.fixed import Ints
from crankwise.sim.targets.emulator import Emulator, Function
from crankwise.sim.targets.isas import Meaning

FLASH_LINE = 16  # bytes that one read of flash brings


@dataclass(frozen=True)
class Instruction:
    address: int
    size: int
    meaning: Meaning

    @property
    def end(self) -> int:
        return self.address + self.size


class Listing:
    """Instructions are decoded from where control reaches them, since constants lie among them."""

    def __init__(self, emulator: Emulator, wait_states: int = 0) -> None:
        self.emulator, self.wait_states, self.timings = emulator, wait_states, emulator.cpu.timings
        arch, mode = emulator.cpu.isa.disassembler
        self._decoder = capstone.Cs(
            arch, mode | capstone.CS_MODE_BIG_ENDIAN * emulator.big_endian_code
        )
        self._starts = [function.start for function in emulator.functions]
        self._decoded: dict[int, Instruction] = {}
        self._spans: dict[tuple[int, int], list[Instruction]] = {}

    def function_at(self, address: int) -> Function:
        return self.emulator.functions[bisect_right(self._starts, address) - 1]

    def at(self, address: int) -> Instruction:
        if address not in self._decoded:
            # Several at once, so that an IT instruction passes its conditions on.
            code, guarded = self.emulator.read(address, np.uint8, 20).tobytes(), 0
            for place, size, name, operands in self._decoder.disasm_lite(code, address):
                meaning, function = (
                    self.emulator.cpu.isa.meaning(place, name, operands),
                    self.function_at(place),
                )
                if meaning.flow == "call" and function.start < meaning.target < function.end:
                    meaning = replace(meaning, flow="jump")  # how Thumb-1 jumps far
                self._decoded[place] = Instruction(place, size, meaning)
                guarded = (
                    len(name) - 1
                    if name.startswith("it") and self.emulator.cpu.isa.thumb
                    else guarded - 1
                )
                if guarded <= 0:
                    break
        return self._decoded[address]

    def span(self, address: int, size: int) -> list[Instruction]:
        if (address, size) not in self._spans:
            found = self._spans[address, size] = [self.at(address)]
            while found[-1].end < address + size:
                found.append(self.at(found[-1].end))
        return self._spans[address, size]

    def cycles(self, instruction: Instruction) -> int:
        """Without a taken branch, or a wait for data in flash. Fetching the next line waits, as with no cache."""
        new_line = instruction.address // FLASH_LINE != instruction.end // FLASH_LINE
        return self.timings.cycles(instruction.meaning) + self.wait_states * new_line

    @property
    def branch_cycles(self) -> int:
        return self.timings.refill + self.wait_states

    def costs(self, blocks: Ints) -> tuple[Ints, Ints]:
        """The instructions and the clock cycles of each block of a trace."""
        distinct, which = np.unique(blocks[:, 0] << 20 | blocks[:, 1], return_inverse=True)
        spans = [self.span(*divmod(key, 2**20)) for key in distinct.tolist()]
        instructions = np.array([len(span) for span in spans])[which]
        cycles = np.array([sum(map(self.cycles, span)) for span in spans])[which]
        taken = np.append(blocks[:-1].sum(axis=1) != blocks[1:, 0], True)
        return instructions, cycles + self.branch_cycles * taken

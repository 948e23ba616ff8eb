"""An image's machine code as instructions and basic blocks, with what each costs."""

from bisect import bisect_right
from dataclasses import dataclass, replace
from typing import NamedTuple

import capstone
import numpy as np

from crankwise.codegen.fixed import Ints
from crankwise.sim.targets.emulator import Emulator, Function, Trace
from crankwise.sim.targets.isas import Meaning

FLASH_LINE_BYTES = 16  # what one read of flash brings
DECODED_BYTES = 64  # at a time, since each call of the disassembler is slow
IT_BLOCK_BYTES = 20  # an IT instruction and the four that it can guard


class Work(NamedTuple):
    """What a piece of firmware makes the CPU do."""

    instructions: int
    clock_cycles: int


@dataclass(frozen=True)
class BlockCosts:
    """What each basic block of a trace cost. The harness's blocks cost nothing."""

    instructions: Ints
    clock_cycles: Ints

    @property
    def total(self) -> Work:
        return Work(int(self.instructions.sum()), int(self.clock_cycles.sum()))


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
        self.emulator = emulator
        self.wait_states = wait_states
        self._isa = emulator.cpu.isa
        self._timings = emulator.cpu.timings
        mode = self._isa.disassembler_mode
        if emulator.big_endian_code:
            mode |= capstone.CS_MODE_BIG_ENDIAN
        self._disassembler = capstone.Cs(self._isa.disassembler_arch, mode)
        self._function_starts = [function.start for function in emulator.functions]
        self._instructions: dict[int, Instruction] = {}
        self._blocks: dict[range, list[Instruction]] = {}
        self._block_work: dict[range, Work] = {}

    def function_at(self, address: int) -> Function:
        return self.emulator.functions[bisect_right(self._function_starts, address) - 1]

    def at(self, address: int) -> Instruction:
        if address not in self._instructions:
            self._decode(address)
        return self._instructions[address]

    def _decode(self, start: int) -> None:
        """A few instructions, for as long as control runs on into the next.

        A Thumb IT always comes with those that it guards, which get its conditions.
        """
        code = self.emulator.read(start, np.uint8, DECODED_BYTES + IT_BLOCK_BYTES).tobytes()
        still_guarded = 0
        for address, size, mnemonic, operands in self._disassembler.disasm_lite(code, start):
            meaning = self._isa.meaning(address, mnemonic, operands)
            if meaning.flow == "call":
                function = self.function_at(address)
                if function.start < meaning.target < function.end:
                    meaning = replace(meaning, flow="jump")  # how Thumb-1 jumps far
            self._instructions[address] = Instruction(address, size, meaning)
            if self._isa.thumb and mnemonic.startswith("it"):
                still_guarded = len(mnemonic) - 1
            else:
                still_guarded -= 1
            runs_on = meaning.flow == "next" or meaning.conditional
            if still_guarded <= 0 and (not runs_on or address + size > start + DECODED_BYTES):
                return

    def instructions_in(self, block: range) -> list[Instruction]:
        if block not in self._blocks:
            instructions = [self.at(block.start)]
            while instructions[-1].end < block.stop:
                instructions.append(self.at(instructions[-1].end))
            self._blocks[block] = instructions
        return self._blocks[block]

    def cycles(self, instruction: Instruction) -> int:
        """Without a taken branch, or a wait for data in flash.

        Fetching the next line of code waits, as with no cache.
        """
        cycles = self._timings.cycles(instruction.meaning)
        if instruction.address // FLASH_LINE_BYTES != instruction.end // FLASH_LINE_BYTES:
            cycles += self.wait_states
        return cycles

    @property
    def branch_cycles(self) -> int:
        """What a branch adds when it is taken."""
        return self._timings.refill + self.wait_states

    def _work_of(self, block: range) -> Work:
        if block not in self._block_work:
            instructions = self.instructions_in(block)
            self._block_work[block] = Work(len(instructions), sum(map(self.cycles, instructions)))
        return self._block_work[block]

    def costs(self, trace: Trace) -> BlockCosts:
        blocks, which = trace.distinct_blocks
        instructions, cycles = np.array([self._work_of(block) for block in blocks])[which].T
        ends = trace.addresses + trace.sizes
        branch_taken = np.append(ends[:-1] != trace.addresses[1:], True)
        cycles = cycles + self.branch_cycles * branch_taken
        return BlockCosts(instructions * trace.in_firmware, cycles * trace.in_firmware)

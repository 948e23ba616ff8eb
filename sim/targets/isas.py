"""Instruction sets: how to call a function, and what each instruction means for time and flow."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import capstone
import unicorn
from unicorn import arm_const as arm
from unicorn import ppc_const as ppc
from unicorn import riscv_const as riscv

Flow = Literal["next", "jump", "call", "return", "unknown"]
Work = Literal["plain", "load", "store", "multiply", "divide"]


@dataclass(frozen=True)
class Meaning:
    """What timing needs to know of one instruction."""

    flow: Flow = "next"
    """Where control goes. "unknown" is a jump through a register."""
    target: int = 0
    """The address that a jump or a call goes to."""
    conditional: bool = False
    work: Work = "plain"
    words: int = 1
    """How many a load or store moves."""
    on_stack: bool = False


_ARM_BRANCH = re.compile(
    r"(?P<stem>b|cbn?z|blx?|bx)"
    r"(?P<condition>eq|ne|[hc]s|lo|cc|mi|pl|v[sc]|hi|ls|g[et]|l[te])?"
    r"(?:\.w)?"
)


def _last_number(operands: str) -> int:
    return int(operands.rpartition(",")[2].strip(" #"), 0)


def _arithmetic(mnemonic: str, multiplies: tuple[str, ...], divides: tuple[str, ...]) -> Work:
    """The kind of work, from how an instruction set's multiplications and divisions begin."""
    if mnemonic.startswith(multiplies):
        return "multiply"
    if mnemonic.startswith(divides):
        return "divide"
    return "plain"


def _arm_branch(stem: str, has_condition: bool, operands: str) -> Meaning:
    conditional = has_condition or stem.startswith("cb")
    if "#" not in operands:
        return Meaning("return" if stem == "bx" else "unknown", conditional=conditional)
    flow: Flow = "call" if stem.startswith("bl") else "jump"
    return Meaning(flow, _last_number(operands), conditional)


def _arm_transfer(mnemonic: str, operands: str) -> Meaning:
    """A load or a store. Loading the program counter from the stack is a return."""
    if "{" in operands:
        words = operands.partition("{")[2].count(",") + 1
    else:
        words = 2 if mnemonic.startswith(("ldrd", "strd")) else 1
    transfer = Meaning(
        work="load" if mnemonic.startswith(("ld", "pop")) else "store",
        words=words,
        on_stack=mnemonic.startswith(("push", "pop")) or "sp" in operands,
    )
    if "pc}" in operands or operands.startswith("pc, [sp]"):
        always = mnemonic.removesuffix(".w") in ("pop", "ldr", "ldm")
        return replace(transfer, flow="return", conditional=not always)
    if operands.startswith("pc,"):
        return replace(transfer, flow="unknown")
    return transfer


def _arm(address: int, mnemonic: str, operands: str) -> Meaning:
    branch = _ARM_BRANCH.fullmatch(mnemonic)
    if branch:
        return _arm_branch(branch["stem"], bool(branch["condition"]), operands)
    if mnemonic.startswith(("ld", "st", "pop", "push")):
        return _arm_transfer(mnemonic, operands)
    if operands.startswith("pc,") or mnemonic.startswith("tb"):
        return Meaning("unknown")
    return Meaning(work=_arithmetic(mnemonic, ("mul", "ml", "sm", "um"), ("sdiv", "udiv")))


def _riscv(address: int, mnemonic: str, operands: str) -> Meaning:
    mnemonic = mnemonic.removeprefix("c.")
    if mnemonic == "ret" or (mnemonic == "jr" and operands == "ra"):
        return Meaning("return")
    if mnemonic in ("jr", "jalr"):
        return Meaning("unknown")
    if mnemonic == "jal":
        return Meaning("call", address + _last_number(operands))
    if mnemonic == "j" or mnemonic.startswith("b"):
        return Meaning("jump", address + _last_number(operands), conditional=mnemonic != "j")
    if re.fullmatch(r"[ls][bhw](u|sp)?", mnemonic):
        work: Work = "load" if mnemonic.startswith("l") else "store"
        return Meaning(work=work, on_stack="(sp)" in operands)
    return Meaning(work=_arithmetic(mnemonic, ("mul",), ("div", "rem")))


def _powerpc(address: int, mnemonic: str, operands: str) -> Meaning:
    mnemonic = mnemonic.rstrip("+-")  # hints to the branch predictor
    if mnemonic.startswith("b"):
        if mnemonic.endswith("lr"):
            return Meaning("return", conditional=mnemonic != "blr")
        if mnemonic.endswith("ctr"):
            return Meaning("unknown")
        if mnemonic == "bl":
            return Meaning("call", _last_number(operands))
        return Meaning("jump", _last_number(operands), conditional=mnemonic != "b")
    if re.match(r"l[bhwm]|st", mnemonic):
        work: Work = "load" if mnemonic.startswith("l") else "store"
        return Meaning(work=work, on_stack="(r1)" in operands)
    return Meaning(work=_arithmetic(mnemonic, ("mul",), ("div",)))


@dataclass(frozen=True)
class Isa:
    emulator_arch: int
    emulator_mode: int
    disassembler_arch: int
    disassembler_mode: int
    arguments: tuple[int, ...]
    """The registers of a function's arguments. The first also takes its result."""
    program_counter: int
    stack_pointer: int
    return_address: int
    meaning: Callable[[int, str, str], Meaning]
    """Of an instruction, from its address, mnemonic and operands."""
    thumb: bool = False


ARM = Isa(
    emulator_arch=unicorn.UC_ARCH_ARM,
    emulator_mode=unicorn.UC_MODE_ARM,
    disassembler_arch=capstone.CS_ARCH_ARM,
    disassembler_mode=capstone.CS_MODE_ARM,
    arguments=(arm.UC_ARM_REG_R0, arm.UC_ARM_REG_R1, arm.UC_ARM_REG_R2, arm.UC_ARM_REG_R3),
    program_counter=arm.UC_ARM_REG_PC,
    stack_pointer=arm.UC_ARM_REG_SP,
    return_address=arm.UC_ARM_REG_LR,
    meaning=_arm,
)
THUMB = replace(
    ARM, emulator_mode=unicorn.UC_MODE_THUMB, disassembler_mode=capstone.CS_MODE_THUMB, thumb=True
)
RISCV = Isa(
    emulator_arch=unicorn.UC_ARCH_RISCV,
    emulator_mode=unicorn.UC_MODE_RISCV32,
    disassembler_arch=capstone.CS_ARCH_RISCV,
    disassembler_mode=capstone.CS_MODE_RISCV32 | capstone.CS_MODE_RISCVC,
    arguments=(
        riscv.UC_RISCV_REG_A0,
        riscv.UC_RISCV_REG_A1,
        riscv.UC_RISCV_REG_A2,
        riscv.UC_RISCV_REG_A3,
    ),
    program_counter=riscv.UC_RISCV_REG_PC,
    stack_pointer=riscv.UC_RISCV_REG_SP,
    return_address=riscv.UC_RISCV_REG_RA,
    meaning=_riscv,
)
POWERPC = Isa(
    emulator_arch=unicorn.UC_ARCH_PPC,
    emulator_mode=unicorn.UC_MODE_PPC32,
    disassembler_arch=capstone.CS_ARCH_PPC,
    disassembler_mode=capstone.CS_MODE_32,
    arguments=(ppc.UC_PPC_REG_3, ppc.UC_PPC_REG_4, ppc.UC_PPC_REG_5, ppc.UC_PPC_REG_6),
    program_counter=ppc.UC_PPC_REG_PC,
    stack_pointer=ppc.UC_PPC_REG_1,
    return_address=ppc.UC_PPC_REG_LR,
    meaning=_powerpc,
)

"""Instruction sets: how to call a function on each, and what each instruction is for timing and control flow."""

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
    flow: Flow = "next"
    target: int = 0
    conditional: bool = False
    work: Work = "plain"
    words: int = 1
    """How many a load or store moves."""
    on_stack: bool = False


_CONDITION = r"(eq|ne|[hc]s|lo|cc|mi|pl|v[sc]|hi|ls|g[et]|l[te])?(?:\.w)?"


def _last_number(operands: str) -> int:
    return int(operands.rpartition(",")[2].strip(" #"), 0)


def _arm(address: int, name: str, operands: str) -> Meaning:
    if found := re.fullmatch(rf"(b|cbn?z|blx?|bx){_CONDITION}", name):
        conditional = bool(found[2]) or name.startswith("cb")
        if "#" not in operands:
            return Meaning("return" if found[1] == "bx" else "unknown", conditional=conditional)
        return Meaning(
            "call" if found[1].startswith("bl") else "jump", _last_number(operands), conditional
        )
    meaning = Meaning("unknown" if operands.startswith("pc,") or name.startswith("tb") else "next")
    if name.startswith(("ld", "st", "pop", "push")):
        words = (
            operands.partition("{")[2].count(",") + 1
            if "{" in operands
            else 1 + name.startswith(("ldrd", "strd"))
        )
        on_stack = name[0] == "p" or "sp" in operands
        meaning = replace(
            meaning,
            work="load" if name[:2] in ("ld", "po") else "store",
            words=words,
            on_stack=on_stack,
        )
        if "pc}" in operands or operands.startswith("pc, [sp]"):
            return replace(
                meaning,
                flow="return",
                conditional=name.removesuffix(".w") not in ("pop", "ldr", "ldm"),
            )
    elif name.startswith(("sdiv", "udiv")):
        return Meaning(work="divide")
    elif name.startswith(("mul", "ml", "sm", "um")):
        return Meaning(work="multiply")
    return meaning


def _riscv(address: int, name: str, operands: str) -> Meaning:
    name = name.removeprefix("c.")
    if name == "ret" or (name == "jr" and operands == "ra"):
        return Meaning("return")
    if name in ("j", "jal") or name.startswith("b"):
        return Meaning(
            "call" if name == "jal" else "jump",
            address + _last_number(operands),
            name.startswith("b"),
        )
    if re.fullmatch(r"[ls][bhw](u|sp)?", name):
        return Meaning(work="load" if name[0] == "l" else "store", on_stack="(sp)" in operands)
    work: Work = (
        "multiply"
        if name.startswith("mul")
        else "divide"
        if name.startswith(("div", "rem"))
        else "plain"
    )
    return Meaning("unknown" if name in ("jr", "jalr") else "next", work=work)


def _powerpc(address: int, name: str, operands: str) -> Meaning:
    name = name.rstrip("+-")
    if name.endswith(("lr", "ctr")) and name.startswith("b"):
        return Meaning("return" if name.endswith("lr") else "unknown", conditional=name != "blr")
    if name.startswith("b"):
        return Meaning(
            "call" if name == "bl" else "jump", _last_number(operands), name not in ("b", "bl")
        )
    if re.match(r"l[bhwm]|st", name):
        return Meaning(work="load" if name[0] == "l" else "store", on_stack="(r1)" in operands)
    return Meaning(
        work="multiply"
        if name.startswith("mul")
        else "divide"
        if name.startswith("div")
        else "plain"
    )


@dataclass(frozen=True)
class Isa:
    arch: int
    mode: int
    arguments: tuple[int, ...]
    stack_pointer: int
    return_address: int
    disassembler: tuple[int, int]
    meaning: Callable[[int, str, str], Meaning]
    thumb: bool = False


ARM = Isa(
    unicorn.UC_ARCH_ARM,
    unicorn.UC_MODE_ARM,
    (arm.UC_ARM_REG_R0, arm.UC_ARM_REG_R1, arm.UC_ARM_REG_R2, arm.UC_ARM_REG_R3),
    arm.UC_ARM_REG_SP,
    arm.UC_ARM_REG_LR,
    (capstone.CS_ARCH_ARM, capstone.CS_MODE_ARM),
    _arm,
)
THUMB = replace(
    ARM,
    mode=unicorn.UC_MODE_THUMB,
    disassembler=(capstone.CS_ARCH_ARM, capstone.CS_MODE_THUMB),
    thumb=True,
)
RISCV = Isa(
    unicorn.UC_ARCH_RISCV,
    unicorn.UC_MODE_RISCV32,
    (riscv.UC_RISCV_REG_A0, riscv.UC_RISCV_REG_A1, riscv.UC_RISCV_REG_A2, riscv.UC_RISCV_REG_A3),
    riscv.UC_RISCV_REG_SP,
    riscv.UC_RISCV_REG_RA,
    (capstone.CS_ARCH_RISCV, capstone.CS_MODE_RISCV32 | capstone.CS_MODE_RISCVC),
    _riscv,
)
POWERPC = Isa(
    unicorn.UC_ARCH_PPC,
    unicorn.UC_MODE_PPC32,
    (ppc.UC_PPC_REG_3, ppc.UC_PPC_REG_4, ppc.UC_PPC_REG_5, ppc.UC_PPC_REG_6),
    ppc.UC_PPC_REG_1,
    ppc.UC_PPC_REG_LR,
    (capstone.CS_ARCH_PPC, capstone.CS_MODE_32),
    _powerpc,
)

"""The emulated CPUs: how to compile for each, and how to call a function on it."""

from dataclasses import dataclass

import unicorn
from unicorn import arm_const as arm

from crankwise.codegen.errors import InputError, suggestion


@dataclass(frozen=True)
class Isa:
    arch: int
    mode: int
    arguments: tuple[int, ...]
    stack_pointer: int
    return_address: int
    thumb: bool = False


THUMB = Isa(
    unicorn.UC_ARCH_ARM,
    unicorn.UC_MODE_THUMB,
    (arm.UC_ARM_REG_R0, arm.UC_ARM_REG_R1, arm.UC_ARM_REG_R2, arm.UC_ARM_REG_R3),
    arm.UC_ARM_REG_SP,
    arm.UC_ARM_REG_LR,
    thumb=True,
)


@dataclass(frozen=True)
class Cpu:
    name: str
    triple: str
    mcpu: str
    isa: Isa
    model: int
    big_endian: bool = False


CPUS = {
    cpu.name: cpu
    for cpu in [
        Cpu("cortex-m0plus", "thumb-freestanding-eabi", "cortex_m0plus", THUMB, arm.UC_CPU_ARM_CORTEX_M0),
        Cpu("cortex-m4", "thumb-freestanding-eabi", "cortex_m4", THUMB, arm.UC_CPU_ARM_CORTEX_M4),
    ]
}


def cpu_named(name: str) -> Cpu:
    if name.lower() not in CPUS:
        raise InputError(f"there is no CPU called {name!r}. {suggestion(name, CPUS)}")
    return CPUS[name.lower()]

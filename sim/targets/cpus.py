"""The emulated CPUs. A new one is an entry in `CPUS`."""

from dataclasses import dataclass

from unicorn import arm_const as arm
from unicorn import ppc_const as ppc
from unicorn import riscv_const as riscv

from crankwise.codegen.errors import InputError, suggestion
from crankwise.sim.targets.isas import ARM, POWERPC, RISCV, THUMB, Isa, Meaning


@dataclass(frozen=True)
class Timings:
    """Clock cycles, each at the slow end of its published range. Nothing overlaps, and no branch is predicted."""

    load: int
    store: int
    multiply: int
    divide: int
    refill: int
    """What a taken branch costs beyond its own cycle."""

    def cycles(self, meaning: Meaning) -> int:
        return 1 if meaning.work == "plain" else getattr(self, meaning.work) + meaning.words - 1


@dataclass(frozen=True)
class Cpu:
    name: str
    triple: str
    mcpu: str
    isa: Isa
    model: int
    timings: Timings
    big_endian: bool = False
    aligned: bool = False
    """Silicon faults on an unaligned access, which the emulator may let pass."""


_M = "thumb-freestanding-eabi"
_M4, _R5 = Timings(2, 2, 1, 12, 3), Timings(2, 1, 2, 20, 8)
CPUS = {
    cpu.name: cpu
    for cpu in [
        Cpu(
            "cortex-m0plus",
            _M,
            "cortex_m0plus",
            THUMB,
            arm.UC_CPU_ARM_CORTEX_M0,
            Timings(2, 2, 1, 1, 2),
            aligned=True,
        ),
        Cpu("cortex-m4", _M, "cortex_m4", THUMB, arm.UC_CPU_ARM_CORTEX_M4, _M4),
        # Arm publishes no table for these two, so they get the M4's, with the M7's longer pipeline.
        Cpu("cortex-m7", _M, "cortex_m7", THUMB, arm.UC_CPU_ARM_CORTEX_M7, Timings(2, 1, 1, 20, 6)),
        Cpu("cortex-m33", _M, "cortex_m33+dsp", THUMB, arm.UC_CPU_ARM_CORTEX_M33, _M4),
        Cpu("cortex-r5", "arm-freestanding-eabi", "cortex_r5", ARM, arm.UC_CPU_ARM_CORTEX_R5, _R5),
        Cpu(
            "cortex-r5-be",
            "armeb-freestanding-eabi",
            "cortex_r5",
            ARM,
            arm.UC_CPU_ARM_CORTEX_R5,
            _R5,
            True,
        ),
        Cpu(
            "rv32imc",
            "riscv32-freestanding-none",
            "generic_rv32+m+c+relax",
            RISCV,
            riscv.UC_CPU_RISCV32_SIFIVE_E31,
            Timings(3, 1, 2, 33, 3),
            aligned=True,
        ),
        Cpu(
            "powerpc-e500",
            "powerpc-freestanding-eabi",
            "e500",
            POWERPC,
            ppc.UC_CPU_PPC32_E500V2_V22,
            Timings(3, 1, 4, 35, 5),
            big_endian=True,
        ),
    ]
}


def cpu_named(name: str) -> Cpu:
    plain = name.strip().lower().replace("+", "plus").replace("_", "-")
    if plain not in CPUS:
        raise InputError(f"there is no CPU called {name!r}. {suggestion(name, CPUS)}")
    return CPUS[plain]

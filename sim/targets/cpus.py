"""The emulated CPUs. A new one is an entry in `CPUS`."""

from dataclasses import dataclass, replace

from unicorn import arm_const as arm
from unicorn import ppc_const as ppc
from unicorn import riscv_const as riscv

from crankwise.codegen.errors import InputError, suggestion
from crankwise.sim.targets.isas import ARM, POWERPC, RISCV, THUMB, Isa, Meaning


@dataclass(frozen=True)
class Timings:
    """Clock cycles, each at the slow end of its published range.

    Nothing overlaps, and no branch is predicted.
    """

    load: int
    store: int
    multiply: int
    divide: int
    refill: int
    """What a taken branch costs beyond its own cycle."""

    def cycles(self, meaning: Meaning) -> int:
        if meaning.work == "plain":
            return 1
        further_words = meaning.words - 1
        return getattr(self, meaning.work) + further_words


@dataclass(frozen=True)
class Cpu:
    name: str
    triple: str
    """The compiler's `-target`."""
    mcpu: str
    """The compiler's `-mcpu`."""
    isa: Isa
    model: int
    """The emulator's number for it."""
    timings: Timings
    big_endian: bool = False
    aligned: bool = False
    """Silicon faults on an unaligned access, which the emulator may let pass."""


_CORTEX_M0_PLUS = Cpu(
    name="cortex-m0plus",
    triple="thumb-freestanding-eabi",
    mcpu="cortex_m0plus",
    isa=THUMB,
    model=arm.UC_CPU_ARM_CORTEX_M0,
    # The chip's maker chooses a multiplier of 1 or of 32 cycles. Division is a library call.
    timings=Timings(load=2, store=2, multiply=32, divide=1, refill=2),
    aligned=True,
)
_CORTEX_M4 = Cpu(
    name="cortex-m4",
    triple="thumb-freestanding-eabi",
    mcpu="cortex_m4",
    isa=THUMB,
    model=arm.UC_CPU_ARM_CORTEX_M4,
    timings=Timings(load=2, store=2, multiply=1, divide=12, refill=3),
)
# Arm publishes no timings for the M7 and M33. They get the M4's, with the M7's longer pipeline.
_CORTEX_M7 = replace(
    _CORTEX_M4,
    name="cortex-m7",
    mcpu="cortex_m7",
    model=arm.UC_CPU_ARM_CORTEX_M7,
    timings=Timings(load=2, store=1, multiply=1, divide=20, refill=6),
)
_CORTEX_M33 = replace(
    _CORTEX_M4, name="cortex-m33", mcpu="cortex_m33+dsp", model=arm.UC_CPU_ARM_CORTEX_M33
)
_CORTEX_R5 = Cpu(
    name="cortex-r5",
    triple="arm-freestanding-eabi",
    mcpu="cortex_r5",
    isa=ARM,
    model=arm.UC_CPU_ARM_CORTEX_R5,
    timings=Timings(load=2, store=1, multiply=2, divide=20, refill=8),
)
_CORTEX_R5_BIG_ENDIAN = replace(
    _CORTEX_R5, name="cortex-r5-be", triple="armeb-freestanding-eabi", big_endian=True
)
_RV32IMC = Cpu(
    name="rv32imc",
    triple="riscv32-freestanding-none",
    mcpu="generic_rv32+m+c+relax",
    isa=RISCV,
    model=riscv.UC_CPU_RISCV32_SIFIVE_E31,
    timings=Timings(load=3, store=1, multiply=2, divide=33, refill=3),
    aligned=True,
)
_POWERPC_E500 = Cpu(
    name="powerpc-e500",
    triple="powerpc-freestanding-eabi",
    mcpu="e500",
    isa=POWERPC,
    model=ppc.UC_CPU_PPC32_E500V2_V22,
    timings=Timings(load=3, store=1, multiply=4, divide=35, refill=5),
    big_endian=True,
)
CPUS = {
    cpu.name: cpu
    for cpu in (
        _CORTEX_M0_PLUS,
        _CORTEX_M4,
        _CORTEX_M7,
        _CORTEX_M33,
        _CORTEX_R5,
        _CORTEX_R5_BIG_ENDIAN,
        _RV32IMC,
        _POWERPC_E500,
    )
}


def cpu_named(name: str, multiply_cycles: int | None = None) -> Cpu:
    """The CPU of this name, however it is spelt, with the chip's own multiplier if stated."""
    usual_spelling = name.strip().lower().replace("+", "plus").replace("_", "-")
    if usual_spelling not in CPUS:
        raise InputError(f"there is no CPU called {name!r}. {suggestion(name, CPUS)}")
    cpu = CPUS[usual_spelling]
    if multiply_cycles is None:
        return cpu
    return replace(cpu, timings=replace(cpu.timings, multiply=multiply_cycles))

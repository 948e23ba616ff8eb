"""Checks that the C gives the reference's bits, stage by stage, with no tolerance."""

import tempfile
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from crankwise.codegen.emit.firmware import firmware_files
from crankwise.codegen.ir.names import CYLINDER, FEATURES
from crankwise.codegen.program import Program
from crankwise.sim.checker import Batch, Checker
from crankwise.sim.hostile import each_cylinder
from crankwise.sim.outcome import Mismatch, Verification
from crankwise.sim.targets.compiler import FirmwareFault, users_compiler
from crankwise.sim.targets.cpus import cpu_named
from crankwise.sim.targets.ecu import Ecu
from crankwise.sim.targets.host import Host
from crankwise.sim.targets.machine import Machine

__all__ = [
    "Batch",
    "Mismatch",
    "Verification",
    "edited_files",
    "failures_of",
    "verify",
    "verify_batches",
]

EMULATED_PER_CLASS = 24  # records of a signal, which are slow to emulate
EMULATED_ROWS_PER_CLASS = 200  # rows of features


def failures_of(outcome: Verification, firmware: Path) -> list[str]:
    """A sentence for each way in which the verification failed."""
    failures = []
    if outcome.first:
        failures.append(f"the C differs from the reference, first at {outcome.first}.")
    if outcome.fault:
        failures.append(f"the firmware in {firmware} is broken: {outcome.fault}")
    if outcome.edited:
        failures.append(
            f"{', '.join(outcome.edited)} in {firmware} is not as generated, so the overflow proof "
            "does not cover it. Run `crankwise generate` to restore it."
        )
    return failures


def verify(
    program: Program,
    X: Any,
    cpu: str = "cortex-m4",
    firmware: str | Path | None = None,
    cc: str | None = None,
) -> Verification:
    """Check the program's C on the rows of X and on hostile ones, here and on an emulated CPU.

    With `firmware`, the files in that folder are checked in place of freshly generated ones, and
    it gets test vectors from X.
    """
    rows = program.quantize(X)
    names = [f"row {row}" for row in range(len(rows))]
    batch = Batch(names, {FEATURES: rows, CYLINDER: each_cylinder(program.signal, len(rows))})
    with tempfile.TemporaryDirectory(prefix="crankwise-") as scratch:
        folder = Path(firmware) if firmware else program.save(scratch)
        return verify_batches(
            program, folder, [batch], cpu, per_class=EMULATED_ROWS_PER_CLASS, cc=cc
        )


def verify_batches(
    program: Program,
    firmware: Path,
    batches: Iterable[Batch],
    cpu: str,
    plain: bool = False,
    per_class: int = EMULATED_PER_CLASS,
    cc: str | None = None,
) -> Verification:
    """Check the firmware folder on these batches and on hostile inputs, and write its vectors.

    There may be no batches at all: the outcome then has 0 `cycles`.
    """
    target = cpu_named(cpu)
    target_cc = host_cc = None
    if cc:
        command, is_cross = users_compiler(cc, target)
        if is_cross:
            target_cc = command
        else:
            host_cc = command
    outcome = Verification(target.name, edited=edited_files(program, firmware))
    # A traced build shows every stage. The clean one is what ships, and is fed in blocks.
    builds: list[Callable[[], Machine]] = [
        lambda: Ecu(program, firmware, target, traced=True, plain=plain, cc=target_cc),
        lambda: Host(program, firmware, traced=True, cc=host_cc),
        lambda: Ecu(program, firmware, target, plain=plain, cc=target_cc),
        lambda: Host(program, firmware, cc=host_cc),
    ]
    try:
        with ExitStack() as stack, ThreadPoolExecutor() as pool:
            built = pool.map(lambda build: build(), builds)
            machines = [stack.enter_context(machine) for machine in built]
            Checker(program, machines, outcome, per_class).check_all(batches, firmware)
    except FirmwareFault as fault:
        outcome.fault = str(fault)
        outcome.mismatches += 1
    return outcome


def edited_files(program: Program, firmware: Path) -> list[str]:
    """The C files that are missing, or are not as the program generates them."""
    edited = []
    for name, source in firmware_files(program).items():
        path = firmware / name
        # Read as text, so that a checkout with other line endings is no edit.
        if not path.is_file() or path.read_text("utf-8", "replace") != source:
            edited.append(name)
    return edited

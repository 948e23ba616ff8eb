"""Holds firmware to cppcheck and MISRA, to three compilers, and to the sanitizers.

    python tests/lint_firmware.py FOLDER

The specimens between them use every kernel.
"""

import shutil
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from crankwise import firmware_c
from crankwise.codegen.ir.graph import CYLINDER, FEATURES
from crankwise.sim.hostile import each_cylinder, hostile_features, hostile_records
from crankwise.sim.vectors import save_vectors
from specimens import specimens
from support import STRICT, run

# docs/verification.md has the reasons.
DEVIATIONS = ("2.3", "2.5", "8.7", "8.9", "10.1", "10.7", "10.8", "12.1", "20.1")
SANITIZED = ("-fsanitize=address,undefined", "-fno-sanitize-recover=all")
CLANG = (sys.executable, "-m", "ziglang", "cc")
# With gcc for this machine, these cover the plain and the tuned kernels under both compilers. The
# tuned kernels name registers, which are scarcest in a build that is not optimised.
OTHER_COMPILERS = (
    (*CLANG, "-O0"),
    (*CLANG, "-O0", "-target", "thumb-freestanding-eabi", "-mcpu=cortex_m4"),
    ("arm-none-eabi-gcc", "-O0", "-ffreestanding", "-mcpu=cortex-m4"),
)
CPPCHECK = (
    "cppcheck",
    "--std=c99",
    "--platform=unix32",
    "--quiet",
    "--enable=warning,portability,performance,style",
    "--addon=misra",
    "--error-exitcode=1",
    # It does not know that an interrupt may change a volatile.
    "--suppress=knownConditionTrueFalse",
    *(f"--suppress=misra-c2012-{rule}" for rule in DEVIATIONS),
)


def hostile_inputs(program):
    if program.signal:
        return hostile_records(program.signal)[1]
    typical = np.array([[-3000], [3000]]).repeat(len(program.features), axis=1)
    rows = hostile_features(typical)
    return {FEATURES: rows, CYLINDER: each_cylinder(None, len(rows))}


def complaints_about(program, folder):
    """What each tool that fails has to say."""
    sources = [folder / f"{program.name}{part}.c" for part in ("", "_can", "_self_test")]
    vectors = save_vectors(program, folder, [hostile_inputs(program)], None)
    runner = folder / program.name
    commands = [
        ("gcc", *STRICT, *SANITIZED, *sources, vectors, "-o", runner),
        (runner,),
        *((*cc, *STRICT, "-c", sources[0], "-o", f"{runner}.o") for cc in OTHER_COMPILERS),
        (*CPPCHECK, f"-D{program.name.upper()}_PLAIN", *sources),
    ]
    complaints = []
    for command in commands:
        try:
            run(*command)
        except (AssertionError, FileNotFoundError) as failure:
            complaints.append(f"{program.name}, {command[0]}:\n{failure}")
    return complaints


def unused_kernels(programs, folder):
    for kernel in sorted(Path(firmware_c.__file__).parent.glob("cw_*.h")):
        ending = kernel.name.removeprefix("cw")
        if not any((folder / f"{program.name}{ending}").exists() for program in programs):
            yield kernel.name


def main(folder):
    warnings.simplefilter("ignore")
    shutil.rmtree(folder, ignore_errors=True)
    programs = []
    checks = []
    # Each is checked while the next is being made.
    with ThreadPoolExecutor(2) as pool:
        for program in specimens():
            program.save(folder)
            programs.append(program)
            checks.append(pool.submit(complaints_about, program, folder))
    complaints = [complaint for check in checks for complaint in check.result()]
    complaints += [f"no specimen uses {kernel}" for kernel in unused_kernels(programs, folder)]
    if complaints:
        sys.exit("\n".join(complaints))
    print(f"{len(programs)} programs passed")


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())

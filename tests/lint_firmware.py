"""Holds firmware that between them use every kernel to cppcheck and MISRA, to two compilers, and to the sanitizers."""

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

DEVIATIONS = (
    "2.3",
    "2.5",
    "8.7",
    "8.9",
    "10.1",
    "10.7",
    "10.8",
    "12.1",
    "20.1",
)  # docs/verification.md has the reasons
SANITIZED = "-fsanitize=address,undefined", "-fno-sanitize-recover=all"


def check(program):
    sources, runner = (
        [folder / f"{program.name}{part}.c" for part in ("", "_can", "_self_test")],
        folder / program.name,
    )
    rows = hostile_features(np.array([[-3000], [3000]]).repeat(len(program.features), axis=1))
    inputs = {FEATURES: rows, CYLINDER: each_cylinder(program.signal, len(rows))}
    vectors = save_vectors(
        program, folder, [hostile_records(program.signal)[1] if program.signal else inputs], None
    )
    run("gcc", *STRICT, *SANITIZED, *sources, vectors, "-o", runner)
    run(runner)
    for target in ([], ["-target", "thumb-freestanding-eabi", "-mcpu=cortex_m4"]):
        run(
            sys.executable,
            "-m",
            "ziglang",
            "cc",
            *target,
            *STRICT,
            "-O1",
            "-c",
            sources[0],
            "-o",
            f"{runner}.o",
        )
    checks = "--enable=warning,portability,performance,style", "--addon=misra", "--error-exitcode=1"
    # cppcheck does not know that an interrupt may change a volatile.
    spared = [
        f"--suppress={key}"
        for key in ("knownConditionTrueFalse", *(f"misra-c2012-{r}" for r in DEVIATIONS))
    ]
    run(
        "cppcheck",
        "--std=c99",
        "--platform=unix32",
        "--quiet",
        f"-D{program.name.upper()}_PLAIN",
        *checks,
        *spared,
        *sources,
    )


warnings.simplefilter("ignore")
folder = Path(sys.argv[1]).absolute()
shutil.rmtree(folder, ignore_errors=True)
for program in (programs := list(specimens())):
    program.save(folder)
for kernel in Path(firmware_c.__file__).parent.glob("cw_*.h"):
    assert list(folder.glob(f"*{kernel.name.removeprefix('cw')}")), (
        f"no specimen uses {kernel.name}"
    )
with ThreadPoolExecutor(2) as pool:
    print(f"{len(list(pool.map(check, programs)))} programs passed")

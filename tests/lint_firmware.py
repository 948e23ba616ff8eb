"""Runs cppcheck on generated firmware that between them uses every kernel."""

import shutil
import sys
from pathlib import Path

from crankwise import firmware_c
from specimens import specimens
from support import run

folder = Path(sys.argv[1])
shutil.rmtree(folder, ignore_errors=True)
for program in specimens():
    program.save(folder)
for kernel in Path(firmware_c.__file__).parent.glob("cw_*.h"):
    assert list(folder.glob(f"*{kernel.name.removeprefix('cw')}")), f"no specimen uses {kernel.name}"
run(
    "cppcheck",
    "--std=c99",
    "--platform=unix32",
    "--enable=warning,portability,performance",
    "--error-exitcode=1",
    "--quiet",
    "--max-configs=1",
    "-j2",
    *sorted(folder.glob("*.c")),
)
print(f"cppcheck passed {len(list(folder.glob('*.c')))} programs")

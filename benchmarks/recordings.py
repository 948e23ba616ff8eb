"""Real recordings of other shapes, and the cost of much data."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from benchmarks.common import WORK, crankwise, example, hcci


def real_shapes() -> str:
    diesel = crankwise("label", example("diesel", "diesel-pressure"))
    fired, (error,) = diesel["files"][0], diesel["tdc_error_deg"].values()
    wheel = crankwise("label", example("wheel", "crank-wheel"))["files"]
    speeds = ", ".join(f"{file['rpm']:.0f} rpm over {file['cycles']} cycles" for file in wheel)
    return (
        f"Real: the diesel (`examples/diesel`) has a CA50 of {fired['ca50']:.1f}° and an IMEP of "
        f"{fired['imep_bar']:.2f} bar, and its motored run puts TDC {-error:.1f}° earlier than "
        f"stated. The wheel recordings (`examples/wheel`) give {speeds}."
    )


def real_vibration() -> str:
    test = crankwise("build", example("windows", "diesel-vibration"), "--jobs", 1)["test"]
    return (
        f"Real: of the {test['cycles']} sound test windows of a diesel's vibration "
        f"(`examples/windows`), {test['no_decision']:.1%} get no decision."
    )


def _build(folder: Path) -> tuple[float, float]:
    """CPU seconds on one core, and the most megabytes at once, with nothing cached."""
    shutil.rmtree(folder / "build", ignore_errors=True)
    command = [sys.executable, "-m", "crankwise.cli", "build", folder, "--jobs", "1"]
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1000


def scaling() -> str:
    tenfold = WORK / "tenfold"
    if not (tenfold / "truth.csv").exists():
        crankwise("simulate", "hcci", tenfold, "--runs", 550)
    seconds, megabytes = _build(hcci())
    tenfold_seconds, tenfold_megabytes = _build(tenfold)
    return (
        f"Simulated: 2,750 cycles build in {seconds:.0f} s of CPU time and {megabytes:.0f} MB, "
        f"and 27,500 in {tenfold_seconds:.0f} s ({tenfold_seconds / seconds:.1f} times) "
        f"and {tenfold_megabytes:.0f} MB."
    )


FIGURES = [real_shapes, real_vibration, scaling]

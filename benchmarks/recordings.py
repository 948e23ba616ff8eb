"""Real recordings of other shapes, and the cost of much data."""

import os
import subprocess
import sys
import time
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
    """Seconds, and the most megabytes at once."""
    started = time.perf_counter()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    child = subprocess.Popen([sys.executable, "-m", "crankwise.cli", "build", folder], **quiet)
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0
    return time.perf_counter() - started, usage.ru_maxrss / 1000


def scaling() -> str:
    crankwise("simulate", "hcci", WORK / "tenfold", "--runs", 550)
    (usual, small), (tenfold, large) = _build(hcci()), _build(WORK / "tenfold")
    return (
        f"Simulated: 2,750 cycles build in {usual:.0f} s and {small:.0f} MB, "
        f"and 27,500 in {tenfold:.0f} s "
        f"({tenfold / usual:.1f} times) and {large:.0f} MB."
    )


FIGURES = [real_shapes, real_vibration, scaling]

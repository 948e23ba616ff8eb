"""The firmware with another sensor: after `calibrate`, and inside a control loop."""

import runpy
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.common import ROOT, hcci, markdown, variant
from crankwise.project import Project
from crankwise.project.results.display import number
from crankwise.sim.engines.hcci import SAMPLES, Hcci

VIBRATION = "vibration [m/s^2]"
GAIN = -0.4
LATE_SAMPLES = 6 * SAMPLES // 720


@cache
def _generated() -> Path:
    folder = variant(hcci(), "remounted", {})
    project = Project.open(folder)
    project.train(jobs=1)
    project.generate()
    return folder


def _campaign(runs: int, seed: int) -> dict[str, Any]:
    return {run.name: run.channels for run in Hcci(runs=runs, cycles=30, seed=seed).simulate()}


def _remounted(runs: dict[str, Any]) -> dict[str, Any]:
    return {
        name: run | {VIBRATION: GAIN * np.roll(run[VIBRATION], LATE_SAMPLES)}
        for name, run in runs.items()
    }


def calibrated() -> str:
    project = Project.open(_generated())
    logs = _remounted(_campaign(runs=10, seed=1))
    fitted = project.calibrate(
        {name: {VIBRATION: log[VIBRATION], "rpm": log["rpm"]} for name, log in logs.items()}
    )
    later = _campaign(runs=30, seed=2)
    scores = {
        "The bench's sensor": project.evaluate(later),
        "The other sensor": project.evaluate(_remounted(later)),
        "The other sensor, calibrated": project.evaluate(_remounted(later), calibration=fitted),
    }
    rows = [
        [name, f"{1 - each.no_decision:.1%}", number(each.rms["ca50"], ".2f")]
        for name, each in scores.items()
    ]
    (sensor,) = fitted.channels
    polarity = "reversed" if sensor.reversed else "not reversed"
    fit = f"The fit was {sensor.gain:.2f} times the gain, {polarity}, {fitted.angle_deg:.1f}° late."
    return markdown(["Simulated", "Verdicts", "CA50, ° RMS"], rows) + f"\n\n{fit}"


def closed_loop() -> str:
    trial = runpy.run_path(str(ROOT / "examples/closed-loop/run.py"))["trial"]
    rows = [
        [
            event,
            *(f"{row[key]:.1f}°" for key in ("before", "target", "after", "actuator moved")),
            f"{row['decided']:.0%}",
        ]
        for event, row in trial(_generated()).iterrows()
    ]
    headings = ["Event, simulated", "CA50 before", "Target", "CA50 after", "Actuator moved"]
    return markdown([*headings, "Verdicts"], rows)


FIGURES = [calibrated, closed_loop]

"""The firmware with another sensor: after `calibrate`, and inside a control loop."""

import runpy
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.common import ROOT, WORK, markdown
from crankwise.project import Project
from crankwise.sim.engines.block import OTHER_BLOCKS, Block
from crankwise.sim.engines.hcci import SAMPLES, Hcci
from crankwise.sim.engines.recipe import write_recipe

BLOCKS = {"default": Block(), **OTHER_BLOCKS}
VIBRATION = "vibration [m/s^2]"
GAIN = -0.4
LATE_SAMPLES = 6 * SAMPLES // 720


@cache
def _generated(name: str) -> Path:
    folder = WORK / f"remounting-{name.split()[0].strip(',')}"
    project = Project.open(write_recipe(Hcci(block=BLOCKS[name]), folder))
    project.train(jobs=1)
    project.generate()
    return folder


def _campaign(block: Block, runs: int, seed: int) -> dict[str, Any]:
    recipe = Hcci(runs=runs, cycles=40, seed=seed, block=block)
    return {run.name: run.channels for run in recipe.simulate()}


def _remounted(runs: dict[str, Any]) -> dict[str, Any]:
    return {
        name: run | {VIBRATION: GAIN * np.roll(run[VIBRATION], LATE_SAMPLES)}
        for name, run in runs.items()
    }


def calibrated() -> str:
    rows = []
    for name, block in BLOCKS.items():
        project = Project.open(_generated(name))
        logs = _remounted(_campaign(block, runs=10, seed=1))
        fitted = project.calibrate(
            {run: {key: log[key] for key in (VIBRATION, "rpm")} for run, log in logs.items()}
        )
        later = _campaign(block, runs=30, seed=2)
        as_trained = project.evaluate(later)
        scored = project.evaluate(_remounted(later), calibration=fitted)
        (sensor,) = fitted.channels
        rows.append(
            [
                name,
                f"{-sensor.gain if sensor.reversed else sensor.gain:.2f}",
                "no landmark" if fitted.angle_deg is None else f"{fitted.angle_deg:.1f}°",
                f"{fitted.decided_before:.1%}",
                f"{1 - scored.no_decision:.1%}",
                f"{scored.rms['ca50']:.2f}°",
                f"{as_trained.rms['ca50']:.2f}°",
            ]
        )
    headings = [
        "Block, simulated",
        "Fitted gain",
        "Fitted angle",
        "Verdicts before",
        "Verdicts after",
        "CA50 RMS after",
        "With the bench's sensor",
    ]
    return markdown(headings, rows)


def closed_loop() -> str:
    trial = runpy.run_path(str(ROOT / "examples/closed-loop/run.py"))["trial"]
    rows = [
        [
            event,
            *(f"{row[key]:.1f}°" for key in ("before", "target", "after", "actuator moved")),
            f"{row['decided']:.0%}",
        ]
        for event, row in trial(_generated("default")).iterrows()
    ]
    headings = ["Event, simulated", "CA50 before", "Target", "CA50 after", "Actuator moved"]
    return markdown([*headings, "Verdicts"], rows)


FIGURES = [calibrated, closed_loop]

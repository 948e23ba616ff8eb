"""Knock from vibration beside a knock chip, and what knock does to CA50. All of it is simulated."""

from functools import cache
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.common import WORK, markdown, recorded_inputs, variant
from benchmarks.knock_chip import FIRST_DEG, LAST_DEG, SAMPLES_A_DEGREE, Firings, KnockChip
from crankwise.project import Project
from crankwise.sim.engines.block import KNOCK_SENSOR
from crankwise.sim.engines.hcci import SAMPLES
from crankwise.sim.engines.production import Production
from crankwise.sim.engines.recipe import write_recipe

LIMIT_BAR = 1.0
FALSE_ALARMS = 0.01
ENGINES = {
    "knock-1": Production(runs=48, cycles=40, knock=0.3),
    # Here three valves of other cylinders strike within 12 degrees of each firing TDC.
    "knock-5": Production(runs=48, cycles=24, knock=0.3, cylinders=5),
    "knock-none": Production(runs=32, cycles=30, block=KNOCK_SENSOR, seed=1),
}
SETTINGS = {
    "[model]": "[training]\ntest_share = 0.33\n[model]",
    "[target]": "[report]\nablation = false\nbaseline = false\n[target]",
}
KNOCK_ALONE = {
    '["phasing", "knock"]': '"knock"',
    'classes = ["normal", "late", "very_late"]\nca50_limits_deg = [12, 20]\n': "",
}


@cache
def _simulated(engine: str) -> Path:
    if not (WORK / engine / "truth.csv").exists():
        write_recipe(ENGINES[engine], WORK / engine)
    return WORK / engine


@cache
def _generated(engine: str, knock_alone: bool = False) -> Path:
    name = "alone" if knock_alone else "with-ca50"
    folder = variant(_simulated(engine), name, SETTINGS | (KNOCK_ALONE if knock_alone else {}))
    project = Project.open(folder)
    project.train(jobs=1)
    project.generate()
    return folder


def _labels(folder: Path) -> pl.DataFrame:
    return pl.read_csv(folder / "build/labels.csv", infer_schema_length=None)


def _answers(firmware: Path, labelled: Path) -> pl.DataFrame:
    """What the C says of another study's test runs, beside their labels, which end in `_true`."""
    labels = _labels(labelled).filter(split="test")
    files = [labelled / name for name in labels["file"].unique(maintain_order=True)]
    Project.open(firmware).predict(files)
    answers = pl.read_csv(firmware / "build/predictions.csv", infer_schema_length=None)
    assert answers["cycle"].equals(labels["cycle"])
    return answers.hstack(labels.select(pl.col("ca50", "knock_bar").name.suffix("_true")))


def _chip_margins(folder: Path) -> np.ndarray:
    """For the test cycles, from a chip that is tuned on the training cycles of each cylinder."""
    labels = _labels(folder)
    _, inputs = recorded_inputs(folder)
    first, last = (SAMPLES // 2 + SAMPLES_A_DEGREE * angle for angle in (FIRST_DEG, LAST_DEG))
    counts = inputs["samples"][:, first:last].astype(np.float64)
    rpm = inputs["rpm"][:, 0]
    cylinders = inputs["cylinder"][:, 0]
    knocks = labels["knock_bar"].to_numpy() > LIMIT_BAR
    margins = np.zeros(len(labels))
    for cylinder in np.unique(cylinders):
        rows = cylinders == cylinder
        trained = rows & (labels["split"] == "train").to_numpy()
        chip = KnockChip.tuned(Firings(counts[trained], rpm[trained]), knocks[trained])
        margins[rows] = chip.margins(Firings(counts[rows], rpm[rows]))
    return margins[(labels["split"] == "test").to_numpy()]


def _missed(scores: np.ndarray, knocks: np.ndarray) -> str:
    """With the threshold at which FALSE_ALARMS of the other cycles pass it."""
    is_missed = scores[knocks] <= np.quantile(scores[~knocks], 1 - FALSE_ALARMS)
    return f"{is_missed.sum()} ({is_missed.mean():.1%})"


def knock_beside_a_chip() -> str:
    rows = []
    for engine in ("knock-1", "knock-5"):
        folder = _generated(engine, knock_alone=True)
        answers = _answers(folder, folder)
        knocks = answers["knock_bar_true"].to_numpy() > LIMIT_BAR
        errors = answers["knock_bar"] - answers["knock_bar_true"]
        rows.append(
            [
                ENGINES[engine].cylinders,
                f"{knocks.sum()} of {len(knocks):,}",
                _missed(answers["knock_bar"].fill_null(-np.inf).to_numpy(), knocks),
                _missed(_chip_margins(folder), knocks),
                answers["knock_bar"].filter(knocks).null_count(),
                f"{np.sqrt((errors**2).mean()):.2f}",
                f"{Project.open(folder).bench().timing.instructions_max:,}",
            ]
        )
    headings = ["Simulated cylinders", "Knocking", "crankwise misses", "The chip misses"]
    return markdown([*headings, "Knocking, no decision", "Error, bar RMS", "Instructions"], rows)


def ca50_in_knock() -> str:
    rows = []
    trainings = {"With knock": "knock-1", "Without knock": "knock-none"}
    for training, engine in trainings.items():
        answers = _answers(_generated(engine), _generated("knock-1"))
        knocking = answers.filter(pl.col("knock_bar_true") > LIMIT_BAR)
        decided = knocking.drop_nulls("ca50")
        errors = (decided["ca50"] - decided["ca50_true"]).abs().to_numpy()
        deviations = decided["ca50_sd"].to_numpy()
        rows.append(
            [
                training,
                len(knocking),
                len(knocking) - len(decided),
                f"{np.sqrt(np.mean(errors**2)):.2f}",
                int(np.sum(errors > 2 * deviations)),
                f"{errors.max():.1f}",
            ]
        )
    headings = ["Trained, simulated", "Knocking", "No decision", "CA50, ° RMS"]
    return markdown([*headings, "Past two deviations", "Worst error, °"], rows)


FIGURES = [knock_beside_a_chip, ca50_in_knock]

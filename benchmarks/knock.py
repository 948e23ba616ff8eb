"""Knock from vibration beside a knock chip, and what knock does to CA50. All of it is simulated."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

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


class Campaign(NamedTuple):
    engine: Production
    test_share: float


# Misses are rare, so it takes many unseen runs to count them beside the chip.
CAMPAIGNS = {
    "one-cylinder": Campaign(Production(runs=200, cycles=40, knock=0.3), test_share=0.5),
    # Here three valves of other cylinders strike within 12 degrees of each firing TDC.
    "five-cylinders": Campaign(
        Production(runs=75, cycles=36, knock=0.3, cylinders=5), test_share=0.33
    ),
    # Each seed has other paths from the cylinders to the sensor, and some suit a chip better.
    "five-other-cylinders": Campaign(
        Production(runs=60, cycles=30, knock=0.3, cylinders=5, seed=12), test_share=0.33
    ),
    "knocking": Campaign(Production(runs=48, cycles=40, knock=0.3), test_share=0.33),
    "never-knocking": Campaign(
        Production(runs=32, cycles=30, block=KNOCK_SENSOR, seed=1), test_share=0.33
    ),
}
QUICK_REPORT = {"[target]": "[report]\nablation = false\nbaseline = false\n[target]"}
KNOCK_ALONE = {
    '["phasing", "knock"]': '"knock"',
    'classes = ["normal", "late", "very_late"]\nca50_limits_deg = [12, 20]\n': "",
}


@cache
def _simulated(campaign: str) -> Path:
    folder = WORK / f"knock-{campaign}"
    if not (folder / "truth.csv").exists():
        write_recipe(CAMPAIGNS[campaign].engine, folder)
    return folder


@cache
def _generated(campaign: str, knock_alone: bool = False) -> Path:
    test_share = CAMPAIGNS[campaign].test_share
    changes = QUICK_REPORT | {"[model]": f"[training]\ntest_share = {test_share}\n[model]"}
    if knock_alone:
        changes |= KNOCK_ALONE
    folder = variant(_simulated(campaign), "built", changes)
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


def _beside_a_chip(campaign: str) -> dict[str, object]:
    folder = _generated(campaign, knock_alone=True)
    answers = _answers(folder, folder)
    knocks = answers["knock_bar_true"].to_numpy() > LIMIT_BAR
    estimates = answers["knock_bar"]
    # So that a knocking cycle with no decision counts as a miss.
    scores = estimates.fill_null(-np.inf).to_numpy()
    errors = (estimates - answers["knock_bar_true"]).drop_nulls().to_numpy()
    timing = Project.open(folder).bench().timing
    return {
        "Simulated cylinders": CAMPAIGNS[campaign].engine.cylinders,
        "Knocking": f"{knocks.sum():,} of {len(knocks):,}",
        "crankwise misses": _missed(scores, knocks),
        "Of those, no decision": estimates.filter(knocks).null_count(),
        "The chip misses": _missed(_chip_margins(folder), knocks),
        "Error, bar RMS": f"{_rms(errors):.2f}",
        "Instructions": f"{timing.instructions_max:,}",
    }


def knock_beside_a_chip() -> str:
    campaigns = ("one-cylinder", "five-cylinders", "five-other-cylinders")
    return _table([_beside_a_chip(campaign) for campaign in campaigns])


def _ca50_in_knock(title: str, trained_on: str) -> dict[str, object]:
    answers = _answers(_generated(trained_on), _generated("knocking"))
    knocking = answers.filter(pl.col("knock_bar_true") > LIMIT_BAR)
    decided = knocking.drop_nulls("ca50")
    errors = (decided["ca50"] - decided["ca50_true"]).abs().to_numpy()
    is_uncovered = errors > 2 * decided["ca50_sd"].to_numpy()
    return {
        "Trained, simulated": title,
        "Knocking": len(knocking),
        "No decision": len(knocking) - len(decided),
        "CA50, ° RMS": f"{_rms(errors):.2f}" if len(errors) else "none",
        "Past two deviations": is_uncovered.sum(),
        "Worst error, °": f"{errors.max():.1f}" if len(errors) else "none",
    }


def ca50_in_knock() -> str:
    with_knock = _ca50_in_knock("With knock", trained_on="knocking")
    without_knock = _ca50_in_knock("Without knock", trained_on="never-knocking")
    return _table([with_knock, without_knock])


def _rms(errors: np.ndarray) -> float:
    return float(np.sqrt(np.mean(errors**2)))


def _table(rows: list[dict[str, object]]) -> str:
    return markdown(list(rows[0]), [list(row.values()) for row in rows])


FIGURES = [knock_beside_a_chip, ca50_in_knock]

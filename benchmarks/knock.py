"""Knock from vibration beside a knock chip, and what knock does to CA50. All of it is simulated."""

from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from benchmarks.common import WORK, markdown, variant
from benchmarks.knock_chip import FIRST_DEG, LAST_DEG, SAMPLES_A_DEGREE, Firings, KnockChip
from crankwise.codegen import Program
from crankwise.project import Project
from crankwise.sim.engines.block import KNOCK_SENSOR
from crankwise.sim.engines.hcci import SAMPLES
from crankwise.sim.engines.production import Production
from crankwise.sim.engines.recipe import write_recipe
from tests.support import recorded

LIMIT_BAR = 1.0
FALSE_ALARMS = 0.01
# Misses are rare. On a campaign's own test runs alone, chance moves their ratio by a quarter.
LATER_CAMPAIGNS = 2


class Campaign(NamedTuple):
    engine: Production
    test_share: float = 0.33


ONE_CYLINDER = Production(runs=200, cycles=40, knock=0.3)
# One valve strikes 30 degrees after each firing TDC.
FOUR_CYLINDERS = Production(runs=75, cycles=36, knock=0.3, cylinders=4, seed=32)
# Three valves of other cylinders strike within 12 degrees of each firing TDC.
FIVE_CYLINDERS = Production(runs=75, cycles=36, knock=0.3, cylinders=5)
# Each seed has other paths from the cylinders to the sensor, and some suit a chip better.
FIVE_OTHER_CYLINDERS = replace(FIVE_CYLINDERS, runs=60, cycles=30, seed=12)
FIVE_UNSEEN_CYLINDERS = replace(FIVE_CYLINDERS, seed=31)
KNOCKING = replace(ONE_CYLINDER, runs=48)
NEVER_KNOCKING = Production(runs=32, cycles=30, block=KNOCK_SENSOR, seed=1)

CAMPAIGNS = {
    "one-cylinder": Campaign(ONE_CYLINDER, test_share=0.5),
    "five-cylinders": Campaign(FIVE_CYLINDERS),
    "five-other-cylinders": Campaign(FIVE_OTHER_CYLINDERS),
    "five-unseen-cylinders": Campaign(FIVE_UNSEEN_CYLINDERS),
    "four-cylinders": Campaign(FOUR_CYLINDERS),
    "knocking": Campaign(KNOCKING),
    "never-knocking": Campaign(NEVER_KNOCKING),
}
BESIDE_A_CHIP = (
    "one-cylinder",
    "four-cylinders",
    "five-cylinders",
    "five-other-cylinders",
    "five-unseen-cylinders",
)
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
def generated(campaign: str, knock_alone: bool = False) -> Path:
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


@cache
def _later(campaign: str, number: int) -> Path:
    """As many other runs of the campaign's engine, labelled."""
    folder = WORK / f"knock-{campaign}-later-{number}"
    if not (folder / "truth.csv").exists():
        write_recipe(replace(CAMPAIGNS[campaign].engine, campaign=number), folder)
    Project.open(folder).label(jobs=1)
    return folder


def _is_unseen(labels: pl.DataFrame) -> np.ndarray:
    """A study that was only labelled has no split, and no training has seen any of it."""
    if "split" not in labels.columns:
        return np.ones(len(labels), dtype=bool)
    return labels["split"].ne_missing("train").to_numpy()


def _answers(firmware: Path, labelled: Path) -> pl.DataFrame:
    """What the C says of a study's unseen runs, beside their labels, which end in `_true`."""
    labels = _labels(labelled)
    labels = labels.filter(_is_unseen(labels))
    files = [labelled / name for name in labels["file"].unique(maintain_order=True)]
    Project.open(firmware).predict(files)
    answers = pl.read_csv(firmware / "build/predictions.csv", infer_schema_length=None)
    assert answers["cycle"].equals(labels["cycle"])
    return answers.hstack(labels.select(pl.col("ca50", "knock_bar").name.suffix("_true")))


def _firings(firmware: Path, study: Path) -> tuple[Firings, np.ndarray]:
    """A study's cycles in the counts that the firmware gets, and the cylinder of each."""
    program = Program.load(firmware / "build/model.json")
    first, last = (SAMPLES // 2 + SAMPLES_A_DEGREE * angle for angle in (FIRST_DEG, LAST_DEG))
    counts = []
    rpm = []
    cylinders = []
    for _, records in recorded(study, program):
        counts.append(records.inputs["samples"][:, first:last].astype(np.float64))
        rpm.append(records.inputs["rpm"][:, 0])
        cylinders.append(records.inputs["cylinder"][:, 0])
    return Firings(np.concatenate(counts), np.concatenate(rpm)), np.concatenate(cylinders)


def _tuned_chips(firmware: Path) -> dict[int, KnockChip]:
    """One for each cylinder, from the cycles on which the firmware was trained."""
    labels = _labels(firmware)
    knocks = labels["knock_bar"].to_numpy() > LIMIT_BAR
    firings, cylinders = _firings(firmware, firmware)
    chips = {}
    for cylinder in np.unique(cylinders):
        rows = (cylinders == cylinder) & ~_is_unseen(labels)
        chips[cylinder] = KnockChip.tuned(firings.at(rows), knocks[rows])
    return chips


def _chip_margins(chips: dict[int, KnockChip], firmware: Path, study: Path) -> np.ndarray:
    """For the cycles of a study's unseen runs."""
    firings, cylinders = _firings(firmware, study)
    margins = np.zeros(len(cylinders))
    for cylinder, chip in chips.items():
        rows = cylinders == cylinder
        margins[rows] = chip.margins(firings.at(rows))
    return margins[_is_unseen(_labels(study))]


def _missed(scores: np.ndarray, knocks: np.ndarray) -> int:
    """With the threshold at which FALSE_ALARMS of the other cycles pass it."""
    is_missed = scores[knocks] <= np.quantile(scores[~knocks], 1 - FALSE_ALARMS)
    return int(is_missed.sum())


def _beside_a_chip(campaign: str) -> dict[str, object]:
    folder = generated(campaign, knock_alone=True)
    studies = [folder, *(_later(campaign, number + 1) for number in range(LATER_CAMPAIGNS))]
    answers = pl.concat([_answers(folder, study) for study in studies], how="vertical_relaxed")
    knocks = answers["knock_bar_true"].to_numpy() > LIMIT_BAR
    estimates = answers["knock_bar"]
    # So that a knocking cycle with no decision counts as a miss.
    scores = estimates.fill_null(-np.inf).to_numpy()
    errors = (estimates - answers["knock_bar_true"]).drop_nulls().to_numpy()
    chips = _tuned_chips(folder)
    margins = np.concatenate([_chip_margins(chips, folder, study) for study in studies])
    our_misses = _missed(scores, knocks)
    chip_misses = _missed(margins, knocks)
    timing = Project.open(folder).bench().timing
    return {
        "Simulated cylinders": CAMPAIGNS[campaign].engine.cylinders,
        "Knocking": f"{knocks.sum():,} of {len(knocks):,}",
        "crankwise misses": f"{our_misses} ({our_misses / knocks.sum():.1%})",
        "Of those, no decision": estimates.filter(knocks).null_count(),
        "The chip misses": f"{chip_misses} ({chip_misses / knocks.sum():.1%})",
        "Ratio": f"{our_misses / chip_misses:.2f}",
        "Error, bar RMS": f"{_rms(errors):.2f}",
        "Instructions": f"{timing.instructions_max:,}",
    }


def knock_beside_a_chip() -> str:
    return _table([_beside_a_chip(campaign) for campaign in BESIDE_A_CHIP])


def _ca50_in_knock(title: str, trained_on: str) -> dict[str, object]:
    answers = _answers(generated(trained_on), generated("knocking"))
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

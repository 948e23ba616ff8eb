"""The other three papers' recipes at full size: their models, and how long `compare` takes."""

import sys
import tempfile
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.common import (
    BUILD_HEADINGS,
    WORK,
    build_cells,
    cpu_seconds,
    crankwise,
    markdown,
    variant,
)
from crankwise.codegen import Program
from crankwise.project.compared_costs import Price, prices
from crankwise.sim.equivalence import verify_batches
from crankwise.trainer.comparison import Outcome, compare, entries_of
from tests.support import campaign_of

VERIFIED_EVERY = 5  # of a recipe's runs
CUTOFF_NETWORKS = {
    'paper = "cylinder_cutoff"': 'models = ["dnn", "cnn", "transformer", "hybrid"]',
    "selectors =": "# ",
    "by_folder = true": "random_shares = []",
}


class Compared(NamedTuple):
    outcomes: list[Outcome]
    prices: list[Any]
    cpu_minutes: float


def _recipe(name: str) -> Path:
    folder = WORK / name
    if not (folder / "truth.csv").exists():
        crankwise("simulate", name, folder)
    return folder


@cache
def _compared(folder: Path) -> Compared:
    """The work of `crankwise compare --jobs 1`, which itself keeps no program to verify."""
    started = cpu_seconds()
    campaign = campaign_of(folder)
    config = campaign.config
    outcomes, _ = compare(
        campaign.plans, config.compare, entries_of(config), campaign.sources, campaign.track, jobs=1
    )
    trained = [outcome for outcome in outcomes if outcome.program]
    its_prices = list(prices(config, [outcome.program for outcome in trained], jobs=1))
    for outcome in outcomes:
        if outcome.refusal:
            print(f"{outcome.entry.name} was refused: {outcome.refusal}", file=sys.stderr)
    return Compared(trained, its_prices, (cpu_seconds() - started) / 60)


def _compare_time(what: str, folder: Path) -> str:
    compared = _compared(folder)
    accuracies = [outcome.scores["test"]["accuracy"] for outcome in compared.outcomes]
    return (
        f"{what} takes {compared.cpu_minutes:.1f} minutes for {len(accuracies)} models. "
        f"Their accuracies lie between {min(accuracies):.3f} and {max(accuracies):.3f}."
    )


def compare_audio() -> str:
    return _compare_time("`engine-audio`", _recipe("engine-audio"))


def compare_rail() -> str:
    return _compare_time("`rail-pressure`", _recipe("rail-pressure"))


def compare_cutoff() -> str:
    return _compare_time("`cylinder-cutoff`", _recipe("cylinder-cutoff"))


def _mismatches(folder: Path, program: Program) -> int:
    batches = islice(campaign_of(folder).batches(program), 0, None, VERIFIED_EVERY)
    with tempfile.TemporaryDirectory() as firmware:
        return verify_batches(program, program.save(firmware), batches, "cortex-m4").mismatches


def _network_cells(folder: Path, outcome: Outcome, price: Price) -> list[Any]:
    return [
        f"`{outcome.entry.name}`",
        f"{outcome.scores['test']['accuracy']:.3f}",
        f"{outcome.scores['agreement_with_float']:.2%}",
        _mismatches(folder, outcome.program),
        f"{price.instructions:,}",
        f"{price.flash_bytes:,}",
        f"{price.ram_bytes:,}",
        f"{price.share_of_cycle:.1%}",
    ]


def networks() -> str:
    folders = {
        "cylinder-cutoff": variant(_recipe("cylinder-cutoff"), "networks", CUTOFF_NETWORKS),
        "rail-pressure": _recipe("rail-pressure"),
    }
    rows = []
    for name, folder in folders.items():
        compared = _compared(folder)
        for outcome, price in zip(compared.outcomes, compared.prices, strict=True):
            rows.append([name, *_network_cells(folder, outcome, price)])
    headings = ["Simulated", "Kind", "Accuracy", "Agreement", "Mismatches", "Instructions"]
    return markdown([*headings, "Flash, B", "RAM, B", "Share of a window"], rows)


def audio() -> str:
    built = crankwise("build", _recipe("engine-audio"), "--jobs", 1)
    headings = ["Simulated: features in the blanket", *BUILD_HEADINGS, "Share of real time"]
    share = built["timing"]["share_of_cycle"]
    row = [len(built["model"]["features"]), *build_cells(built), f"{share:.1%}"]
    return markdown(headings, [row])


FIGURES = [networks, audio, compare_audio, compare_rail, compare_cutoff]

"""CA50 against the simulator's truth: over seeds, on four cylinders, and with a broken sensor."""

import shutil
from collections import Counter
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from benchmarks.common import (
    WORK,
    crankwise,
    hcci,
    markdown,
    recorded_inputs,
    spectral_study,
    variant,
)
from crankwise.sim.engines.production import Production
from crankwise.sim.engines.recipe import write_recipe
from tests.faults import FAULTS, broken
from tests.mutants import outcomes

VIBRATION = "vibration"
UNPLUGGED_RMS = 0.04  # m/s², or 0.7 counts
QUICK = {"[target]": "[report]\nablation = false\n[target]"}
NO_BASELINE = {"[target]": "[report]\nablation = false\nbaseline = false\n[target]"}
PLAIN_SEGMENTS = {"[features]": "[features]\nsegment_deg = 3.6\nenvelopes = false"}
FOUR: dict[str, Any] = {"cylinders": 4, "sample_rate_hz": 50_000, "ramp": 1000, "misfires": 0.03}
FOUR_BUDGETS = {"max_rpm": "max_share_of_cycle = 0.05\nmax_ram_bytes = 5000\nmax_rpm"}
POLL_KERNELS = ("engine", "engine_adc", "firing", "ring", "resample")
OUTCOMES = {
    "harmless": "Changed nothing",
    "caught": "Caught by `verify`",
    "missed": "Missed",
    "timed out": "`verify` did not finish",
}


class Planting(NamedTuple):
    title: str
    study: Path
    faults: int
    kernels: tuple[str, ...] = ()
    """The headers that get them. With none, all do."""


@cache
def _built(study: Path) -> tuple[Path, dict[str, Any], pl.DataFrame]:
    """With the firmware's answers on the test runs beside the truth."""
    changes = NO_BASELINE | FOUR_BUDGETS if study.name.startswith("four") else QUICK
    built = crankwise("build", folder := variant(study, "built", changes), "--jobs", 1)
    return (
        folder,
        built,
        _beside_truth(folder, study, [folder / file for file in built["test"]["files"]]),
    )


def _beside_truth(folder: Path, study: Path, files: list[Path]) -> pl.DataFrame:
    crankwise("predict", folder, *files)
    found = pl.read_csv(folder / "build/predictions.csv").with_columns(
        pl.col("file").str.extract("(runs/.*)")
    )
    keys = ["file", "cycle", "cylinder"][: 2 + ("cylinder" in found.columns)]
    table = found.join(pl.read_csv(study / "truth.csv"), keys, suffix="_true")
    return table.with_columns(error=pl.col("ca50") - pl.col("ca50_true"))


def _rms(table: pl.DataFrame) -> float:
    return (table["error"] ** 2).mean() ** 0.5


def _scores(study: Path) -> list[float]:
    _, built, table = _built(study)
    both = [
        (own["accuracy"] * 100, own["f1"]["late"] or 0)
        for own in (built["test"], built["baseline"])
    ]
    return [
        _rms(table),
        *both[0],
        100 * built["test"]["no_decision"],
        *both[1],
        built["timing"]["instructions_max"],
    ]


def _table(first: str, rows: dict[str, Any]) -> str:
    headings = [
        "CA50, ° RMS",
        "Accuracy, %",
        "Late F1",
        "No decision, %",
        "Six features: accuracy, %",
        "Their late F1",
    ]
    forms = [".2f", ".1f", ".2f", ".2f", ".1f", ".2f", ",.0f"]
    return markdown(
        [first, *headings, "Instructions"],
        ([name, *map(format, own, forms)] for name, own in rows.items()),
    )


def phasing_seeds() -> str:
    rows = {str(seed): _scores(hcci(seed)) for seed in range(5)}
    built = _built(hcci(0))[1]
    memory = built["memory"]
    plain = variant(hcci(0), "plain", QUICK | {"[features]": "[features]\naugment = false"})
    crankwise("train", plain, "--jobs", 1)
    crankwise("generate", plain)
    unaugmented = _beside_truth(plain, hcci(0), [plain / file for file in built["test"]["files"]])
    return _table("Simulated, seed", rows | {"Mean": np.mean(list(rows.values()), axis=0)}) + (
        f"\n\nSeed 0 is the demo: {memory['flash_bytes']:,} B of flash and "
        f"{memory['ram_bytes']:,} B of RAM. "
        f"Without augmentation, its error is {_rms(unaugmented):.2f}° RMS."
    )


def _with_a_run_unplugged(study: Path, test_files: list[str]) -> pl.DataFrame:
    """The answers of a model whose first training run has only the ADC's own noise."""
    folder = shutil.copytree(
        study, WORK / "unplugged", ignore=shutil.ignore_patterns("build"), dirs_exist_ok=True
    )
    path = min(path for path in folder.glob("runs/*") if path.name not in test_files)
    channels = dict(np.load(path))
    noise = np.random.default_rng(0).normal(0, UNPLUGGED_RMS, len(channels[VIBRATION]))
    np.savez(path, **channels | {VIBRATION: noise.astype(np.float32)})
    crankwise("train", folder, "--jobs", 1)
    crankwise("generate", folder)
    return _beside_truth(folder, folder, [folder / "runs" / name for name in test_files])


def unplugged_run() -> str:
    """On several seeds, since any change to the training runs also sends the fit another way."""
    errors = {}
    for seed in range(5):
        _, built, clean = _built(hcci(seed))
        test_files = [Path(file).name for file in built["test"]["files"]]
        spoilt = _with_a_run_unplugged(hcci(seed), test_files)
        errors[str(seed)] = (_rms(clean), _rms(spoilt))
    errors["Mean"] = np.mean(list(errors.values()), axis=0)
    rows = [
        [name, f"{clean:.3f}", f"{spoilt:.3f}", f"{100 * (spoilt / clean - 1):+.0f}"]
        for name, (clean, spoilt) in errors.items()
    ]
    headings = ["Simulated, seed", "CA50, ° RMS", "With one training run unplugged", "Change, %"]
    return markdown(headings, rows)


def sensor_faults() -> str:
    rows = []
    for name, folder in {
        "`phasing`": _built(hcci(0))[0],
        "`spectral`": spectral_study()[0],
    }.items():
        program, inputs = recorded_inputs(folder)
        unseen = (pl.read_csv(folder / "build/labels.csv")["split"] == "test").to_numpy()
        inputs = {key: values[unseen] for key, values in inputs.items()}
        cases = [
            inputs["samples"],
            *(broken(fault, inputs["samples"], program) for fault in FAULTS),
        ]
        rows.append(
            [
                name,
                *(
                    f"{np.mean(program.run(inputs | {'samples': c})['status'] > 0):.1%}"
                    for c in cases
                ),
            ]
        )
    return markdown(["No decision, simulated", "healthy", *FAULTS], rows)


def _named(table: pl.DataFrame) -> pl.Series:
    """For each cycle with one very late or misfiring cylinder: whether its verdict is worst."""
    bad, misfire = (
        pl.col("ca50_true").is_null() | (pl.col("ca50_true") > 20),
        pl.col("label") == "misfire",
    )
    lateness = pl.when(misfire).then(99).otherwise(pl.col("ca50")).fill_null(-99)
    named = bad & (pl.col("label") != "normal").fill_null(False) & (lateness == lateness.max())
    return (
        table.group_by("file", "cycle")
        .agg(alone=bad.sum() == 1, named=named.any())
        .filter("alone")["named"]
    )


def four_cylinders() -> str:
    rows, builds = [], []
    for seed in range(5):
        study = WORK / f"four-{seed}"
        if not (study / "truth.csv").exists():
            write_recipe(Production(seed=seed, **FOUR), study)
        _, built, table = _built(study)
        steady, ramped = table.filter(pl.col("ramp") == 0), table.filter(pl.col("ramp") != 0)
        errors = [
            ", ".join(f"{_rms(own.filter(cylinder=c)):.2f}" for c in range(1, 5))
            for own in (steady, ramped)
        ]
        alarms = (table.filter(pl.col("ca50_true").is_not_null())["label"] == "misfire").mean()
        named = _named(table)
        rows.append([seed, *errors, f"{named.mean():.1%} of {len(named)}", f"{alarms:.1%}"])
        builds.append(built)
    share = max(built["timing"]["share_of_cycle"] for built in builds)
    ram, flash = (
        max(built["memory"][key] for built in builds) for key in ("ram_bytes", "flash_bytes")
    )
    streamed, mismatches = (
        sum(built["verify"][key] for built in builds) for key in ("streamed", "mismatches")
    )
    headings = [
        "Simulated, seed",
        "CA50 by cylinder, ° RMS: steady",
        "At 1000 rpm a second",
        "Named",
        "False misfires",
    ]
    return markdown(headings, rows) + (
        f"\n\nAll four take at most {share:.2%} of an 80 MHz Cortex-M4 at 2300 rpm, "
        f"{ram:,} B of RAM and "
        f"{flash:,} B of flash. {streamed:,} verdicts from time stamps had {mismatches} mismatches."
    )


def planted_faults() -> str:
    small = WORK / "small"
    crankwise("simulate", "hcci", small, "--runs", 16, "--cycles", 10)
    spectral = variant(small, "spectral", NO_BASELINE | {'"phasing"': '"spectral"'})
    phasing = variant(small, "plain", NO_BASELINE | PLAIN_SEGMENTS)
    for study in (phasing, spectral):
        crankwise("build", study, "--jobs", 1)

    plantings = [
        Planting("`phasing`: its pass over the samples", phasing, 12, ("sweep",)),
        Planting("`phasing`: anywhere", phasing, 16),
        Planting("`spectral`: anywhere", spectral, 8),
    ]
    return _outcome_table(plantings)


def planted_timed_faults() -> str:
    """Some runs have a fuel cut, without which the firmware has no code to learn the wheel."""
    write_recipe(Production(runs=12, cycles=22, fuel_cuts=0.3, **FOUR), WORK / "small-four")
    with_crank = {'"phasing"': '["phasing", "crank"]'}
    timed = variant(WORK / "small-four", "crank", NO_BASELINE | PLAIN_SEGMENTS | with_crank)
    crankwise("build", timed, "--jobs", 1)
    plantings = [
        Planting("The tooth decoder", timed, 9, ("teeth", "teeth_follow", "teeth_search")),
        Planting("Crank speed and the wheel's errors", timed, 4, ("crank",)),
        Planting("Poll, the ring and resampling", timed, 6, POLL_KERNELS),
    ]
    return _outcome_table(plantings)


def _outcome_table(plantings: list[Planting]) -> str:
    rows = []
    for title, study, count, kernels in plantings:
        counts = Counter(outcomes(study, WORK / f"{study.name}-mutated", count, kernels))
        rows.append([title, count, *(counts[outcome] for outcome in OUTCOMES)])
    return markdown(["Planted in", "Faults", *OUTCOMES.values()], rows)


FIGURES = [
    planted_faults,
    planted_timed_faults,
    phasing_seeds,
    unplugged_run,
    four_cylinders,
    sensor_faults,
]

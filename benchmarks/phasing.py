"""The estimate of CA50 against the simulator's truth: over seeds, on other engines, on four cylinders, and broken."""

from collections import Counter
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from benchmarks.common import WORK, crankwise, hcci, markdown, recorded_inputs, spectral_study, variant
from crankwise.sim.engines.block import OTHER_BLOCKS
from crankwise.sim.engines.hcci import Hcci
from crankwise.sim.engines.production import Production
from crankwise.sim.engines.recipe import write_recipe
from tests.faults import FAULTS, broken
from tests.mutants import outcomes

QUICK = {"[target]": "[report]\nablation = false\n[target]"}
FOUR: dict[str, Any] = {"cylinders": 4, "sample_rate_hz": 50_000, "ramp": 1000}


@cache
def _built(study: Path) -> tuple[Path, dict[str, Any], pl.DataFrame]:
    """With the firmware's answers on the test runs beside the truth."""
    built = crankwise("build", folder := variant(study, "built", QUICK), "--jobs", 1)
    return folder, built, _beside_truth(folder, study, [folder / file for file in built["test"]["files"]])


def _beside_truth(folder: Path, study: Path, files: list[Path]) -> pl.DataFrame:
    crankwise("predict", folder, *files)
    found = pl.read_csv(folder / "build/predictions.csv").with_columns(pl.col("file").str.extract("(runs/.*)"))
    keys = ["file", "cycle", "cylinder"][: 2 + ("cylinder" in found.columns)]
    table = found.join(pl.read_csv(study / "truth.csv"), keys, suffix="_true")
    return table.with_columns(error=pl.col("ca50") - pl.col("ca50_true"))


def _rms(table: pl.DataFrame) -> float:
    return (table["error"] ** 2).mean() ** 0.5


def _scores(study: Path) -> list[float]:
    _, built, table = _built(study)
    both = [(own["accuracy"] * 100, own["f1"]["late"] or 0) for own in (built["test"], built["baseline"])]
    return [_rms(table), *both[0], 100 * built["test"]["no_decision"], *both[1], built["timing"]["instructions_max"]]


def _table(first: str, rows: dict[str, Any]) -> str:
    headings = ["CA50, ° RMS", "Accuracy, %", "Late F1", "No decision, %", "Six features: accuracy, %", "Their late F1"]
    forms = [".2f", ".1f", ".2f", ".2f", ".1f", ".2f", ",.0f"]
    return markdown(
        [first, *headings, "Instructions"], ([name, *map(format, own, forms)] for name, own in rows.items())
    )


def phasing_seeds() -> str:
    rows = {str(seed): _scores(hcci(seed)) for seed in range(5)}
    built = _built(hcci(0))[1]
    return _table("Simulated, seed", rows | {"Mean": np.mean(list(rows.values()), axis=0)}) + (
        "\n\nSeed 0 is the demo: {flash_bytes:,} B of flash and {ram_bytes:,} B of RAM.".format(**built["memory"])
    )


def sensor_faults() -> str:
    rows = []
    for name, folder in {"`phasing`": _built(hcci(0))[0], "`spectral`": spectral_study()[0]}.items():
        program, inputs = recorded_inputs(folder)
        unseen = (pl.read_csv(folder / "build/labels.csv")["split"] == "test").to_numpy()
        inputs = {key: values[unseen] for key, values in inputs.items()}
        cases = [inputs["samples"], *(broken(fault, inputs["samples"], program) for fault in FAULTS)]
        rows.append([name, *(f"{np.mean(program.run(inputs | {'samples': c})['status'] > 0):.1%}" for c in cases)])
    return markdown(["No decision, simulated", "healthy", *FAULTS], rows)


def four_cylinders() -> str:
    write_recipe(Production(**FOUR), study := WORK / "four")
    _, built, table = _built(study)
    cycles = table.with_columns(
        bad=pl.col("ca50_true").is_null() | (pl.col("ca50_true") > 20),
        later=pl.when(pl.col("label") == "misfire").then(99).otherwise(pl.col("ca50").fill_null(-99)),
    )
    each = (
        cycles.group_by("file", "cycle")
        .agg(
            alone=pl.col("bad").sum() == 1,
            misfire=pl.col("ca50_true").is_null().any(),
            named=(
                pl.col("bad")
                & (pl.col("label") != "normal").fill_null(False)
                & (pl.col("later") == pl.col("later").max())
            ).any(),
            very=(pl.col("bad") & (pl.col("label") == "very_late").fill_null(False)).any(),
        )
        .filter("alone")
    )
    rows = [
        [
            c,
            *(
                f"{_rms(table.filter((pl.col('cylinder') == c) & ((pl.col('ramp') != 0) == ramp))):.2f}"
                for ramp in (False, True)
            ),
        ]
        for c in range(1, 5)
    ]
    time, memory = built["timing"], built["memory"]
    return markdown(["Simulated, cylinder", "CA50, ° RMS: steady", "At 1000 rpm a second"], rows) + (
        f"\n\nIn {each.height} cycles one cylinder alone was very late or misfired ({each['misfire'].sum()} misfires). "
        f"It was not normal, and the latest of the four, in {each['named'].mean():.1%}; its own verdict was very late "
        f"in {each['very'].mean():.1%}. {built['test']['no_decision']:.2%} of healthy firings got no decision.\n\n"
        f"All four take at most {time['share_of_cycle']:.1%} of an 80 MHz Cortex-M4 at 2300 rpm, "
        f"{memory['ram_bytes']:,} B of RAM and {memory['flash_bytes']:,} B of flash. {built['verify']['streamed']:,} "
        f"verdicts from time stamps had {built['verify']['mismatches']} mismatches."
    )


def other_engines() -> str:
    for number, block in enumerate(OTHER_BLOCKS.values()):
        write_recipe(Hcci(block=block), WORK / f"block-{number}")
    return _table("Simulated block", {name: _scores(WORK / f"block-{n}") for n, name in enumerate(OTHER_BLOCKS)})


def planted_faults() -> str:
    crankwise("demo", study := WORK / "small", "--runs", 16, "--cycles", 10)
    found = Counter(outcomes(study, WORK / "mutated", 40))
    return (
        f"Of {found.total()} faults, {found['harmless']} changed nothing. `verify` caught {found['caught']} of the "
        f"others, and missed {found['missed']}."
    )


FIGURES = [planted_faults, phasing_seeds, four_cylinders, sensor_faults, other_engines]

"""The `crank` features: on a real engine, beside vibration on four cylinders, and on another wheel."""

import tempfile
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from benchmarks.common import WORK, crankwise, example, markdown, variant
from crankwise.codegen import Program
from crankwise.codegen.acquisition.timed import Stream
from crankwise.codegen.ir.status import Status
from crankwise.sim.engines.production import Production
from crankwise.sim.engines.recipe import write_recipe
from crankwise.sim.equivalence import Batch, verify_batches
from crankwise.sim.replay import STATUS_COLUMN, replay_of
from crankwise.sim.targets.host import Host
from crankwise.trainer.fuel_cut import teeth_in_fuel_cut
from crankwise.trainer.study import Study
from crankwise.trainer.training import train_on
from tests.support import campaign_of, recorded

FOLDS = 6
STOPS_FIRING = "data/E0FULLOAD4EngineOff.txt"
QUANTITIES = {"imep_bar": "Net IMEP, bar", "peak_bar": "Peak pressure, bar", "ca50": "CA50, °"}

ENGINES = 5
FOUR: dict[str, Any] = {"cylinders": 4, "sample_rate_hz": 50_000, "ramp": 1000, "misfires": 0.03}
QUICK = {"[target]": "[report]\nablation = false\nbaseline = false\n[target]"}
WITH_CRANK = {'set = "phasing"': 'set = ["phasing", "crank"]'}
CRANK_ALONE = {'set = "phasing"': 'set = "crank"', 'kind = "mlp"': ""}
OTHER_WHEELS = 3
OTHER_WHEEL_ERROR_DEG = 0.1


def _rms(errors: Any) -> float:
    errors = np.asarray(errors, dtype=float)
    return float(np.sqrt(np.nanmean(errors**2)))


def _unseen(study: Study, is_test: np.ndarray) -> tuple[pl.DataFrame, int]:
    """These cycles' labels beside the answers of firmware that never saw them; and its mismatches."""
    data = study.data
    is_used = data.train | data.test
    fold = study.with_split(is_used & ~is_test, is_used & is_test)
    trained = train_on(fold, fold.task())
    program = trained.program
    batches = [
        Batch([run.name] * len(run.records.refused), run.records.inputs, None, run.records.stream)
        for run in data.records
        if is_test[run.rows.start]
    ]
    with tempfile.TemporaryDirectory() as folder:
        verified = verify_batches(program, program.save(folder), batches, "cortex-m4")

    answers = {f"{name}_estimate": values for name, values in trained.estimates.items()}
    answers |= {f"{name}_sd": values for name, values in trained.deviations.items()}
    is_decided = trained.statuses == Status.OK
    answers["is_decided"] = is_decided
    answers["status"] = trained.statuses
    is_misfire = trained.result["class_index"] == program.classes.index("misfire")
    answers["is_called_misfire"] = is_decided & is_misfire
    return data.labelled.table.hstack(pl.DataFrame(answers)).filter(is_test), verified.mismatches


def cross_validated(folder: Path) -> tuple[pl.DataFrame, int]:
    """Each run is held out once."""
    campaign = campaign_of(folder)
    study = Study.open(campaign.plans, campaign.sources)
    folds = study.data.cycles.runs % FOLDS
    parts = [_unseen(study, folds == fold) for fold in range(FOLDS)]
    table = pl.concat(table for table, _ in parts)
    has_no_burn = (pl.col("label") == "misfire").fill_null(False)
    return table.with_columns(has_no_burn=has_no_burn), sum(count for _, count in parts)


def crank_real() -> str:
    folder = example("crank", "crank-engine")
    table, mismatches = cross_validated(folder)
    fired = table.filter(~pl.col("has_no_burn"))
    unfired = table.filter("has_no_burn")
    rows = []
    for name, title in QUANTITIES.items():
        errors = (table[f"{name}_estimate"] - table[name]).to_numpy()
        is_known = np.isfinite(errors)
        about_run_mean = table.select(pl.col(name) - pl.col(name).mean().over("file")).to_series()
        is_covered = np.abs(errors) <= 2 * table[f"{name}_sd"].to_numpy()
        rows.append(
            [
                title,
                is_known.sum(),
                f"{_rms(errors):.3g}",
                f"{_rms(fired[f'{name}_estimate'] - fired[name]):.3g}",
                f"{_rms(about_run_mean.to_numpy()[is_known]):.3g}",
                f"{100 * is_covered[is_known].mean():.0f}",
            ]
        )
    headings = ["Real engine", "Cycles", "RMS error", "On fired cycles", "Of each run's own mean"]
    stopping = unfired.filter(file=STOPS_FIRING)
    called_burns = unfired.filter(pl.col("is_decided") & ~pl.col("is_called_misfire"))
    built = crankwise("build", folder, "--jobs", 1)
    timing = built["timing"]
    instructions = timing["instructions_max"] + timing["timed_instructions"]
    return (
        f"{markdown([*headings, 'Within two deviations, %'], rows)}\n\n"
        f"Of {len(fired)} fired cycles, {fired['is_decided'].sum()} get a decision, and "
        f"{fired['is_called_misfire'].sum()} are called misfires. Of {len(unfired)} cycles without "
        f"a burn, {unfired['is_called_misfire'].sum()} are named misfires, {len(called_burns)} are "
        f"called burns, and the rest get no decision. In `{Path(STOPS_FIRING).name}`, "
        f"{stopping['is_called_misfire'].sum()} of {len(stopping)} are named. The C has "
        f"{mismatches} mismatches.\n\n"
        f"On the Cortex-M4, a cycle takes {instructions:,} instructions, interrupts included, and "
        f"{timing['learning_instructions']:,} more while the wheel is being learnt. The firmware "
        f"takes {built['memory']['ram_bytes']:,} B of RAM and "
        f"{built['memory']['flash_bytes']:,} B of flash."
    )


@cache
def _simulated(name: str, recipe: Production) -> Path:
    folder = WORK / name
    if not (folder / "truth.csv").exists():
        write_recipe(recipe, folder)
    return folder


def _beside_truth(study: Path, folder: Path, files: list[Path]) -> pl.DataFrame:
    crankwise("predict", folder, *files)
    predictions = pl.read_csv(folder / "build/predictions.csv", infer_schema_length=None)
    predictions = predictions.with_columns(pl.col("file").str.extract("(runs/.*)"))
    truth = pl.read_csv(study / "truth.csv", infer_schema_length=None)
    return predictions.join(truth, ["file", "cycle", "cylinder"], suffix="_true")


def four_cylinder_row(seed: int) -> list[Any]:
    study = _simulated(f"crank-four-{seed}", Production(seed=seed, **FOUR))
    folder = variant(study, "built", QUICK | WITH_CRANK)
    built = crankwise("build", folder, "--jobs", 1)
    table = _beside_truth(study, folder, [folder / file for file in built["test"]["files"]])
    has_misfired = table["ca50_true"].is_null().to_numpy()
    is_named = (table["verdict"] == "misfire").fill_null(False).to_numpy()
    ca50_errors = [
        _rms(part["ca50"] - part["ca50_true"]) for part in table.partition_by("cylinder")
    ]
    return [
        seed,
        f"{100 * is_named[~has_misfired].mean():.2f}",
        f"{is_named[has_misfired].sum()} of {has_misfired.sum()}",
        f"{100 * table['verdict'].is_null().mean():.2f}",
        f"{built['test']['rms']['imep_bar']:.3f}",
        f"{max(ca50_errors):.2f}",
        f"{100 * built['timing']['share_of_cycle']:.1f}",
        f"{built['memory']['ram_bytes']:,}",
    ]


def crank_four_cylinders() -> str:
    headings = [
        "Simulated engine",
        "False misfires, %",
        "Misfires named, with their cylinder",
        "No decision, %",
        "IMEP, bar RMS",
        "CA50 of the worst cylinder, ° RMS",
        "Share of the M4, %",
        "RAM, B",
    ]
    return markdown(headings, map(four_cylinder_row, range(ENGINES)))


def _imep_errors(program: Program, host: Host, folder: Path, files: set[str], learns: bool) -> Any:
    """The C's errors on these runs, each after `init` and, if it learns, after one deceleration."""
    crankwise("label", folder)
    labels = pl.read_csv(folder / "build/labels.csv", infer_schema_length=None)
    runs = {}
    for run, records in recorded(folder, program):
        rows = labels.filter(file=run.source.name)
        has_no_burn = (rows["label"] == "misfire").fill_null(False).to_numpy()
        stream = teeth_in_fuel_cut(records.stream, run, has_no_burn)
        runs[Path(run.source.name).name] = (run, rows, stream)
    deceleration = max((stream for *_, stream in runs.values()), key=lambda s: s.fuel_cut.sum())

    errors = []
    imep = next(each.value for each in program.estimates if each.name == "imep_bar")
    timed = program.signal.acquisition
    for run, rows, stream in (runs[name] for name in sorted(files)):
        stream = replace(stream, fuel_cut=np.zeros_like(stream.fuel_cut))
        pause = 0
        if learns:
            pause = deceleration.teeth[-1] + 2 * timed.schedule.stall_ticks
            stream = _one_after_another(deceleration, stream, pause)
        replay = replay_of(program, stream)
        verdicts = host.replayed(replay)
        assert np.array_equal(verdicts, replay.verdicts)
        estimates = imep.physical(verdicts[:, STATUS_COLUMN + 1 + program.outputs.index(imep)])
        closings = np.array([firing.time for firing in timed.firings(stream)]) - pause
        # A firing closes one interval after its TDC, so the first to close after half of that.
        half_interval = np.diff(np.sort(run.in_time.tdcs)).min() // 2
        numbers = np.searchsorted(closings, run.in_time.tdcs + half_interval)
        errors.append(estimates[numbers] - rows["imep_bar"].to_numpy())
    return np.concatenate(errors)


def _one_after_another(first: Stream, second: Stream, delay: int) -> Stream:
    return replace(
        first,
        teeth=np.append(first.teeth, second.teeth + delay),
        marks=np.append(first.marks, second.marks),
        fuel_cut=np.append(first.fuel_cut, second.fuel_cut),
    )


def crank_other_wheel() -> str:
    bench = Production(**FOUR, fuel_cuts=0.15)
    folder = variant(_simulated("crank-wheel-0", bench), "built", QUICK | CRANK_ALONE)
    built = crankwise("build", folder, "--jobs", 1)
    files = {Path(file).name for file in built["test"]["files"]}
    program = Program.load(folder / "build/model.json")
    with Host(program, folder / "build/firmware") as host:
        on_bench = _rms(_imep_errors(program, host, folder, files, learns=False))
        rows = [["The bench's", f"{on_bench:.3f}", "", "", ""]]
        for seed in range(1, OTHER_WHEELS + 1):
            recipe = replace(bench, wheel_seed=seed, tooth_error_deg=OTHER_WHEEL_ERROR_DEG)
            other = variant(_simulated(f"crank-wheel-{seed}", recipe), "built", QUICK | CRANK_ALONE)
            before = _imep_errors(program, host, other, files, learns=False)
            after = _imep_errors(program, host, other, files, learns=True)
            rows.append(
                [
                    f"Another, {seed}",
                    f"{_rms(before):.3f}",
                    f"{_rms(after):.3f}",
                    f"{_rms(after) / on_bench:.2f}",
                    f"{100 * np.isnan(before).mean():.1f} and {100 * np.isnan(after).mean():.1f}",
                ]
            )
    headings = ["Simulated wheel", "IMEP, bar RMS", "After learning", "Times the bench's"]
    return markdown([*headings, "No decision before and after, %"], rows)


FIGURES = [crank_real, crank_four_cylinders, crank_other_wheel]

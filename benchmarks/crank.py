"""The `crank` features: on a real engine, beside vibration, and on another wheel."""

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
from crankwise.project.budgets import rough_costs
from crankwise.sim.engines.production import Production
from crankwise.sim.engines.recipe import write_recipe
from crankwise.sim.equivalence import Batch, verify_batches
from crankwise.sim.replay import STATUS_COLUMN, replay_of
from crankwise.sim.targets.host import Host
from crankwise.trainer.acquisition import firmware_records
from crankwise.trainer.campaign.fuel_cut import teeth_in_fuel_cut
from crankwise.trainer.config import load_config
from crankwise.trainer.cutting import cut_run
from crankwise.trainer.study import Study
from crankwise.trainer.trained import Trained
from crankwise.trainer.training import train_on
from tests.support import campaign_of

FOLDS = 6
STOPS_FIRING = "data/E0FULLOAD4EngineOff.txt"
QUANTITIES = {"imep_bar": "Net IMEP, bar", "peak_bar": "Peak pressure, bar", "ca50": "CA50, °"}

ENGINES = 5
FOUR: dict[str, Any] = {"cylinders": 4, "sample_rate_hz": 50_000, "ramp": 1000, "misfires": 0.03}
# With `phasing`'s plain settings, since choosing among them takes most of a build.
WITH_CRANK = {'set = "phasing"': 'segment_deg = 3.6\nenvelopes = false\nset = ["phasing", "crank"]'}
CRANK_ALONE = {'set = "phasing"': 'set = "crank"', 'kind = "mlp"': ""}
OTHER_WHEELS = 2
COASTING_RPM = 1250  # a slower deceleration soon ends at idle
OTHER_WHEEL_ERROR_DEG = 0.1


def _rms(errors: Any) -> float:
    errors = np.asarray(errors, dtype=float)
    return float(np.sqrt(np.nanmean(errors**2)))


def _unseen(study: Study, is_test: np.ndarray) -> tuple[pl.DataFrame, int]:
    """These cycles' labels beside the answers of firmware that never saw them; its mismatches."""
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


def _trained(folder: Path) -> Trained:
    campaign = campaign_of(folder)
    study = Study.open(campaign.plans, campaign.sources)
    return train_on(study, study.task())


def four_cylinder_row(seed: int) -> list[Any]:
    """The integer program's answers on the test runs, against the simulator's own truth."""
    recordings = _simulated(f"crank-four-{seed}", Production(seed=seed, **FOUR))
    folder = variant(recordings, "built", WITH_CRANK)
    trained = _trained(folder)
    costs = rough_costs(load_config(folder), trained.program)
    assert costs
    data = trained.study.data
    is_decided = trained.statuses == Status.OK
    is_misfire = trained.result["class_index"] == data.classes.index("misfire")
    answers = data.labelled.table.select(
        pl.col("file").str.extract("(runs/.*)"),
        "cycle",
        "cylinder",
        is_decided=is_decided,
        is_named=is_decided & is_misfire,
        **{f"{name}_estimate": values for name, values in trained.estimates.items()},
    )
    truth = pl.read_csv(recordings / "truth.csv", infer_schema_length=None)
    table = answers.filter(data.test).join(truth, ["file", "cycle", "cylinder"])
    misfires = table.filter(pl.col("ca50").is_null())
    ca50_errors = [
        _rms(part["ca50_estimate"] - part["ca50"]) for part in table.partition_by("cylinder")
    ]
    return [
        seed,
        f"{100 * table.filter(pl.col('ca50').is_not_null())['is_named'].mean():.2f}",
        f"{misfires['is_named'].sum()} of {len(misfires)}",
        f"{100 * (1 - table['is_decided'].mean()):.2f}",
        f"{_rms(table['imep_bar_estimate'] - table['imep_bar']):.3f}",
        f"{max(ca50_errors):.2f}",
        f"{100 * costs.timing.share_of_cycle:.1f}",
        f"{costs.memory.ram_bytes:,}",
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


def _streams(
    folder: Path, program: Program, labels: pl.DataFrame, names: set[str]
) -> dict[str, Any]:
    """By name, these runs and their edges, with the bench's own fuel cuts marked."""
    campaign = campaign_of(folder)
    streams = {}
    for source in campaign.sources:
        name = Path(source.name).name
        if name in names:
            run = cut_run(campaign.plans.labelling.cutting, source, True)
            has_no_burn = (labels.filter(file=name)["label"] == "misfire").fill_null(False)
            stream = firmware_records(run, program.signal).stream
            streams[name] = run, teeth_in_fuel_cut(stream, run, has_no_burn.to_numpy())
    return streams


def _imep_errors(
    host: Host, runs: dict[str, Any], labels: pl.DataFrame, first: Stream | None
) -> Any:
    """The C's errors on these runs, each after `init` and then the stream `first`."""
    program = host.program
    timed = program.signal.acquisition
    imep = next(each.value for each in program.estimates if each.name == "imep_bar")
    errors = []
    for name, (run, stream) in runs.items():
        stream = replace(stream, fuel_cut=np.zeros_like(stream.fuel_cut))
        delay = 0
        if first:
            delay = first.teeth[-1] + 2 * timed.schedule.stall_ticks
            stream = _one_after_another(first, stream, delay)
        verdicts = host.replayed(replay_of(program, stream, verdicts=()))
        estimates = imep.physical(verdicts[:, STATUS_COLUMN + 1 + program.outputs.index(imep)])
        closings = np.array([firing.time for firing in timed.firings(stream)]) - delay
        # A firing closes one interval after its TDC, and so is the first after half of that.
        half_interval = np.diff(np.sort(run.in_time.tdcs)).min() // 2
        numbers = np.searchsorted(closings, run.in_time.tdcs + half_interval)
        errors.append(estimates[numbers] - labels.filter(file=name)["imep_bar"].to_numpy())
    return np.concatenate(errors)


def _one_after_another(first: Stream, second: Stream, delay: int) -> Stream:
    return replace(
        first,
        teeth=np.append(first.teeth, second.teeth + delay),
        marks=np.append(first.marks, second.marks),
        fuel_cut=np.append(first.fuel_cut, second.fuel_cut),
    )


def crank_other_wheel() -> str:
    """Only the crank channel differs between the wheels, so the bench's labels serve them all."""
    bench = Production(**FOUR, runs=24, cycles=40, fuel_cuts=0.25)
    folder = variant(_simulated("crank-wheel-0", bench), "built", CRANK_ALONE)
    trained = _trained(folder)
    program = trained.program
    data = trained.study.data
    labels = data.labelled.table.with_columns(pl.col("file").str.extract("([^/]*)$"))
    tested = set(labels.filter(data.test)["file"])
    # One deceleration that training did not see, and one that it did: neither alone is long enough.
    coasting = [
        labels.filter(side).filter(label="misfire")["file"].mode().min()
        for side in (data.test, data.train & (labels["rpm"] > COASTING_RPM).to_numpy())
    ]

    with tempfile.TemporaryDirectory() as firmware, Host(program, program.save(firmware)) as host:
        on_bench = _rms(_imep_errors(host, _streams(folder, program, labels, tested), labels, None))
        rows = [["The bench's", f"{on_bench:.3f}", "", "", ""]]
        for seed in range(1, OTHER_WHEELS + 1):
            recipe = replace(bench, wheel_seed=seed, tooth_error_deg=OTHER_WHEEL_ERROR_DEG)
            other = variant(_simulated(f"crank-wheel-{seed}", recipe), "built", CRANK_ALONE)
            runs = _streams(other, program, labels, tested)
            (_, first), (_, second) = _streams(other, program, labels, set(coasting)).values()
            delay = first.teeth[-1] + 2 * program.signal.acquisition.schedule.stall_ticks
            before = _imep_errors(host, runs, labels, None)
            after = _imep_errors(host, runs, labels, _one_after_another(first, second, delay))
            undecided = [f"{100 * np.isnan(errors).mean():.1f}" for errors in (before, after)]
            errors = [f"{_rms(before):.3f}", f"{_rms(after):.3f}", f"{_rms(after) / on_bench:.2f}"]
            rows.append([f"Another, {seed}", *errors, " and ".join(undecided)])
    headings = ["Simulated wheel", "IMEP, bar RMS", "After learning", "Times the bench's"]
    return markdown([*headings, "No decision before and after, %"], rows)


FIGURES = [crank_real, crank_four_cylinders, crank_other_wheel]

"""From recordings to verified firmware: `train`, `generate`, `verify`, `bench`, `build`."""

import math
from collections.abc import Iterable
from dataclasses import asdict, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from crankwise.codegen.emit.firmware import GUIDE, guide, save_firmware
from crankwise.codegen.files import write_files
from crankwise.codegen.ir.graph import CYLINDER
from crankwise.codegen.program import Program
from crankwise.project.budgets import deadline_rpm, fits_budgets, measured_costs, overruns
from crankwise.project.campaign import Campaign, Inputs, some_stored_inputs, stored_batches
from crankwise.project.documents import Document, csv_text, json_text
from crankwise.project.estimates import estimates_of
from crankwise.project.labelling import label_files
from crankwise.project.outputs import Outputs, training_summary
from crankwise.project.results import Benchmark, Build, Generation, Training, Verification
from crankwise.project.staleness import current_program, has_recordings, provenance
from crankwise.sim.equivalence import Batch, failures_of, verify_batches
from crankwise.sim.host_latency import host_latency_us
from crankwise.sim.hostile import hostile_records
from crankwise.sim.targets.compiler import FirmwareFault
from crankwise.trainer.plans import baseline_plans
from crankwise.trainer.progress import one_step

if TYPE_CHECKING:
    from crankwise.project.cache import Cache
    from crankwise.trainer.trained import Trained

# Emulation is slow, so `bench` times a sample. The upper bound covers every other record.
TIMED_RUNS = 12
TIMED_RECORDS = 48
NO_RECORDINGS = "The recordings are not here"


def train(campaign: Campaign, jobs: int) -> Training:
    outputs = Outputs(campaign)
    trained, cache = _train(campaign, jobs)
    with outputs.exclusively():
        _save_model(campaign, trained)
        cache.save(trained.study.features)
    summary = training_summary(trained.program)
    # A weak model is a step on the way, so only `build` fails for it.
    warnings = [f"`build` would fail, since {failure}" for failure in summary["failures"]]
    return Training.model_validate(
        summary
        | {
            "failures": [],
            "notes": summary["notes"] + warnings,
            "summary": summary,
            "program": trained.program,
            "estimates": estimates_of(trained.program),
            "model_file": outputs.model,
        }
    )


def generate(campaign: Campaign) -> Generation:
    with Outputs(campaign).exclusively():
        return _generate(campaign, current_program(campaign))


def verify(campaign: Campaign, compiler: str | None) -> Verification:
    with Outputs(campaign).exclusively():
        program = current_program(campaign)
        batches = campaign.batches(program) if has_recordings(campaign, program) else None
        return _verify(campaign, program, batches, compiler)


def bench(campaign: Campaign) -> Benchmark:
    with Outputs(campaign).exclusively():
        program = current_program(campaign)
        runs = []
        if has_recordings(campaign, program):
            runs = campaign.some_inputs(program, TIMED_RUNS)
        return _bench(campaign, program, runs)


def build(campaign: Campaign, jobs: int) -> Build:
    from crankwise.project.report import report_figures, report_html
    from crankwise.trainer.insight import insight

    outputs = Outputs(campaign)
    trained, cache = _train(campaign, jobs)
    program = trained.program
    with outputs.exclusively():
        _save_model(campaign, trained)
        cache.save(trained.study.features)
        generation = _generate(campaign, program)
        verification = _verify(campaign, program, stored_batches(trained))
        benchmark = _bench(campaign, program, some_stored_inputs(trained, TIMED_RUNS))
        details = insight(trained, baseline_plans(campaign.config))
        baseline = {"baseline": details.baseline} if details.baseline else {}
        summary = outputs.record(program, baseline)

        result = Build.model_validate(
            summary
            | generation.document()
            | {
                "failures": summary["failures"] + verification.failures + benchmark.failures,
                "report": outputs.report,
                "summary": summary,
                "program": program,
                "estimates": estimates_of(program),
                "figures": report_figures(trained, details),
            }
        )
        page = report_html(result, trained, details, over_budget=not benchmark.passed)
        write_files({outputs.report: page})
    return result


def _train(campaign: Campaign, jobs: int) -> tuple["Trained", "Cache"]:
    from crankwise.project.cache import Cache

    origin = provenance(campaign)  # first, so that a file that changes meanwhile is noticed later
    cache = Cache.of(campaign, origin["recordings"])
    trained = campaign.train(jobs, partial(fits_budgets, campaign.config), cache.load())
    deadline_rpm(campaign.config, trained.program)  # refuses a max_rpm that is too low
    program = trained.program.model_copy(update={"origin": origin | trained.program.origin})
    return replace(trained, program=program), cache


def _save_model(campaign: Campaign, trained: "Trained") -> None:
    outputs = Outputs(campaign)
    data = trained.study.data
    split = np.select([data.train, data.test], ["train", "test"], "unused")
    model = trained.program.to_json()
    is_same_model = outputs.model.is_file() and outputs.model.read_bytes() == model.encode()
    write_files(
        {
            **label_files(campaign, data.labelled),
            outputs.labels: csv_text(data.labelled.table.with_columns(pl.Series("split", split))),
            outputs.model: model,
            outputs.summary: json_text(training_summary(trained.program)),
        }
    )
    outputs.imep_plot.unlink(missing_ok=True)  # it may show other labels and limits
    outputs.remove_what_the_firmware_gave()
    if not is_same_model:
        outputs.calibration.unlink(missing_ok=True)


def _generate(campaign: Campaign, program: Program) -> Generation:
    outputs = Outputs(campaign)
    if not outputs.holds_firmware_of(program):
        outputs.remove_what_the_firmware_gave()
    save_firmware(program, outputs.firmware, alone=True)
    outputs.record(program, {})
    return Generation.model_validate(
        {
            "firmware": outputs.firmware,
            "header": f"{program.name}.h",
            "proof": {"bounds": len(program.prove().claims)},
        }
    )


def _verify(
    campaign: Campaign,
    program: Program,
    batches: Iterable[Batch] | None,
    compiler: str | None = None,
) -> Verification:
    """`batches` is None without the recordings."""
    outputs = Outputs(campaign)
    firmware = outputs.current_firmware(program)
    notes = []
    if batches is None:
        batches = []
        notes.append(f"{NO_RECORDINGS}, so the C was checked on hostile inputs only.")
    else:
        batches = campaign.track(batches, "Verifying", len(campaign.sources))
    outcome = verify_batches(program, firmware, batches, campaign.config.target.cpu, cc=compiler)
    checks: Document = {"verify": asdict(outcome)}
    outputs.record(program, checks)
    return Verification(**checks, notes=notes, failures=failures_of(outcome, firmware))


def _bench(campaign: Campaign, program: Program, runs: list[Inputs]) -> Benchmark:
    config = campaign.config
    outputs = Outputs(campaign)
    firmware = outputs.current_firmware(program)
    inputs = _records_to_time(program, runs)
    try:
        with one_step(campaign.track, "Timing"):
            costs = measured_costs(config, program, firmware, inputs)
            host_us = host_latency_us(program, firmware, inputs)
    except FirmwareFault as fault:
        return Benchmark(failures=[f"the firmware in {firmware} is broken: {fault}"])
    checks = costs.document()
    write_files({firmware / GUIDE.format(program.name): guide(program, checks)})
    checks["timing"]["host_us"] = host_us
    outputs.record(program, checks)
    notes = []
    if not runs:
        notes.append(f"{NO_RECORDINGS}, so only hostile inputs were timed. The bound covers any.")
    return Benchmark(**checks, notes=notes, failures=overruns(config.target, costs))


def _records_to_time(program: Program, runs: list[Inputs]) -> Inputs:
    """Records from all over these runs, and then the hostile ones."""
    assert program.signal
    _, hostile = hostile_records(program.signal)
    parts = []
    for inputs in runs:
        step = math.ceil(len(inputs[CYLINDER]) * len(runs) / TIMED_RECORDS)
        while math.gcd(step, program.cylinders) > 1:  # or some cylinders would never come up
            step += 1
        parts.append({name: rows[::step] for name, rows in inputs.items()})
    parts.append(hostile)
    return {name: np.concatenate([part[name] for part in parts]) for name in hostile}

"""The steps of the main job. Each gives the document that `--json` prints."""

from collections.abc import Callable, Iterator
from dataclasses import asdict
from functools import partial, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from crankwise.cli.terminal import Document, track
from crankwise.codegen.emit.firmware import GUIDE, guide, save_firmware
from crankwise.codegen.errors import InputError
from crankwise.codegen.files import write_files
from crankwise.codegen.program import Program
from crankwise.project.budgets import deadline_rpm, fits_budgets, measured, overruns
from crankwise.project.outputs import Outputs, csv_text, json_text
from crankwise.sim import timing
from crankwise.sim.equivalence import Batch, failures_of, verify_batches
from crankwise.sim.hostile import hostile_records
from crankwise.sim.targets.compiler import FirmwareFault
from crankwise.sim.targets.cpus import cpu_named
from crankwise.trainer.config import Config, SettingError, load_config
from crankwise.trainer.dataset import records, stream_of
from crankwise.trainer.labelling.efficiency import imep_by_ca50
from crankwise.trainer.labelling.labels import Labeller, class_names, label_all, uncertain_cycles
from crankwise.trainer.labelling.plan import label_plan
from crankwise.trainer.sources import find_sources

if TYPE_CHECKING:
    from crankwise.trainer.training import Trained

TIMED_RUNS = 12
TIMED_CYCLES = 48


def open_config(path: Path, storage: str | None = None) -> Config:
    config = load_config(path)
    config = config.changed(tuning={"storage": storage}) if storage else config
    try:
        cpu_named(config.target.cpu)
    except InputError as error:
        raise SettingError(f"[target] cpu: {error}") from None
    return config


def _exclusive(step: Callable[..., Document]) -> Callable[..., Document]:
    @wraps(step)
    def locked(config: Config, *arguments: Any, **options: Any) -> Document:
        with Outputs(config).exclusively():
            return step(config, *arguments, **options)

    return locked


def label(config: Config) -> Document:
    labelled, outputs = label_all(label_plan(config), find_sources(config), track), Outputs(config)
    table = labelled.table
    efficiency, files = imep_by_ca50(table), {outputs.labels: csv_text(table).encode()}
    if efficiency["bands"]:
        from crankwise.project.plots import imep_against_ca50

        efficiency["plot"] = str(outputs.labels.with_name("imep_against_ca50.png"))
        files[Path(efficiency["plot"])] = imep_against_ca50(
            table, config.labels.ca50_limits_deg, config.data.simulated
        )
    write_files(files)
    means = pl.len().alias("cycles"), pl.col("ca50", "imep_bar", "rpm").mean()
    return {
        "labels": str(outputs.labels),
        "simulated": config.data.simulated,
        "cycles": table.height,
        "classes": {
            name: int((table["label"] == name).sum())
            for name in class_names(label_plan(config), table)
        },
        "unlabelled": table["label"].null_count(),
        "files": table.group_by("file", maintain_order=True).agg(*means).to_dicts(),
        "limits_deg": config.labels.ca50_limits_deg,
        "uncertain": uncertain_cycles(config.labels, table),
        "imep_by_ca50": efficiency,
        "tdc_error_deg": labelled.tdc_errors,
        "notes": labelled.notes,
    }


def _train(config: Config, jobs: int) -> "Trained":
    from crankwise.trainer.training import train

    trained = train(config, track, jobs, partial(fits_budgets, config))
    deadline_rpm(config, trained.program)
    return trained


@_exclusive
def _save(config: Config, trained: "Trained") -> Document:
    outputs, program, data = Outputs(config), trained.program, trained.study.data
    roles = pl.Series("split", np.select([data.train, data.test], ["train", "test"], "unused"))
    write_files(
        {
            outputs.labels: csv_text(data.labelled.table.with_columns(roles)),
            outputs.model: program.to_json(),
            outputs.summary: json_text(outputs.fresh_summary(program)),
        }
    )
    outputs.report.unlink(missing_ok=True)
    return outputs.fresh_summary(program)


def train(config: Config, jobs: int = 1) -> Document:
    return _save(config, _train(config, jobs)) | {"model_file": str(Outputs(config).model)}


@_exclusive
def generate(config: Config, program: Program | None = None) -> Document:
    outputs = Outputs(config)
    program = program or outputs.current_program(recordings_needed=False)
    save_firmware(program, outputs.firmware, alone=True)
    outputs.record(program, {})
    claims = program.prove().claims
    return {
        "firmware": str(outputs.firmware),
        "header": f"{program.name}.h",
        "proof": {"bounds": len(claims)},
    }


def _batches(config: Config, program: Program) -> Iterator[Batch]:
    assert program.signal
    labeller = Labeller(label_plan(config), find_sources(config))
    for run, inputs in track(records(config, program.signal), "Verifying", len(labeller.sources)):
        names = [f"cycle {cycle} of {run.source.name}" for cycle in run.cycles]
        stream = stream_of(run, program.signal) if program.signal.timed else None
        yield Batch(names, inputs, labeller.label(run)["label"].to_list(), stream)


@_exclusive
def verify(config: Config, program: Program | None = None, cc: str | None = None) -> Document:
    outputs = Outputs(config)
    program = program or outputs.current_program()
    firmware = outputs.current_firmware(program)
    outcome = verify_batches(program, firmware, _batches(config, program), config.target.cpu, cc=cc)
    checks = {"verify": asdict(outcome)}
    outputs.record(program, checks)
    return checks | {"failures": failures_of(outcome, firmware)}


def _timed_records(config: Config, program: Program) -> dict[str, Any]:
    """Cycles from all over the recordings, then the hostile ones."""
    assert program.signal
    files = len(find_sources(config))
    parts = [
        {
            name: rows[:: -(-run.count * min(files, TIMED_RUNS) // TIMED_CYCLES) | 1]
            for name, rows in inputs.items()
        }
        for run, inputs in records(config, program.signal, -(-files // TIMED_RUNS))
    ]
    parts.append(hostile_records(program.signal)[1])
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[-1]}


@_exclusive
def bench(config: Config, program: Program | None = None) -> Document:
    outputs, target = Outputs(config), config.target
    program = program or outputs.current_program()
    firmware = outputs.current_firmware(program)
    deadline_rpm(config, program)
    try:
        for _ in track([target.cpu], "Timing", 1):
            inputs = _timed_records(config, program)
            checks = measured(config, program, firmware, inputs)
            host = timing.host_latency_us(program, firmware, inputs)
    except FirmwareFault as fault:
        return {"failures": [f"the firmware in {firmware} is broken: {fault}"]}
    write_files({firmware / GUIDE.format(program.name): guide(program, checks)})
    checks["timing"]["host_us"] = host
    outputs.record(program, checks)
    return checks | {"failures": overruns(config, checks)}


def build(config: Config, jobs: int = 1) -> Document:
    return _finish_build(config, _train(config, jobs))


@_exclusive
def _finish_build(config: Config, trained: "Trained") -> Document:
    from crankwise.project.report import report_html
    from crankwise.trainer.insight import insight

    outputs, program = Outputs(config), trained.program
    document = _save(config, trained) | generate(config, program) | verify(config, program)
    timed = bench(config, program)
    document |= timed | {"failures": document["failures"] + timed["failures"]}
    found = insight(config, trained)
    if found.baseline:
        document["baseline"] = found.baseline
        outputs.record(program, {"baseline": found.baseline})
    write_files({outputs.report: report_html(document, trained, found)})
    return document | {"report": str(outputs.report)}

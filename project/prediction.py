"""`predict`: the generated firmware's answers on new runs."""

from pathlib import Path
from statistics import mode
from typing import Any

import numpy as np
import polars as pl

from crankwise.codegen.errors import InputError
from crankwise.codegen.files import write_files
from crankwise.codegen.fixed import Ints
from crankwise.codegen.ir.names import CLASS_INDEX, STATUS
from crankwise.codegen.ir.status import Status
from crankwise.codegen.program import Program
from crankwise.project.advice import notes_on_answers
from crankwise.project.calibration_file import load_calibration
from crankwise.project.campaign import Campaign
from crankwise.project.documents import Document, csv_text, data_frame
from crankwise.project.estimates import estimates_of
from crankwise.project.new_runs import generated_firmware, read_new_run
from crankwise.project.outputs import Outputs
from crankwise.project.results import Prediction
from crankwise.project.staleness import current_program
from crankwise.trainer.cutting import Run
from crankwise.trainer.labelling.labels import SetupCheck
from crankwise.trainer.labelling.measuring import places
from crankwise.trainer.labelling.notes import notes_on
from crankwise.trainer.sources import Source

CONFIDENCE = "confidence"
FULL_CONFIDENCE = 10_000
DEBOUNCED_FAULT = "fault"
DECIMALS = 9  # finer than any field's step, and coarse enough that 0.07 is written as that


def predict(
    campaign: Campaign, sources: list[Source], calibration: Path | None, in_counts: bool
) -> Prediction:
    """A run that cannot be read gets one row, with the reason, and does not stop the others."""
    program = current_program(campaign)
    setup = SetupCheck(campaign.plans.labelling)
    tables = []
    results = []
    notes = []
    run_notes = {}
    set_aside = []
    refusals = []
    with generated_firmware(campaign, program, load_calibration(calibration, program)) as firmware:
        for source in campaign.track(sources, "Predicting", len(sources)):
            try:
                run = read_new_run(campaign, program, source, in_counts)
            except InputError as refusal:
                refusals.append(refusal)
                notes.append(f"No verdicts, since {refusal}")
                tables.append(pl.DataFrame({"file": source.name, "no_decision": str(refusal)}))
                continue
            setup.add(run)
            run_notes[source.name] = run.notes
            results.append(firmware.answer(run))
            tables.append(prediction_rows(program, run, results[-1]))
            set_aside += _reasons_to_set_aside(run, results[-1])
    if len(refusals) == len(sources):
        raise refusals[0]
    # The firmware needs no pressure, but a TDC that is wrong for it is wrong for the signal too.
    try:
        judged = setup.judge()
    except InputError as doubt:
        raise InputError(f"{doubt} `predict` also takes the runs without their pressure.") from None
    notes += notes_on(run_notes) + judged.notes + notes_on_answers(program, results)
    notes += _note_on_set_aside(set_aside)

    columns = max(tables, key=lambda table: table.width).columns
    table = pl.concat(tables, how="diagonal").select(columns)
    path = Outputs(campaign).predictions
    write_files({path: csv_text(table)})
    runs = table.group_by("file", maintain_order=True)
    return Prediction.model_validate(
        {
            "table": data_frame(table),
            "estimates": estimates_of(program),
            "predictions": path,
            "classes": list(program.classes),
            "files": [{"file": name, **_run_tally(program, rows)} for (name,), rows in runs],
            "notes": notes,
            "tdc": judged.tdc,
        }
    )


def _reasons_to_set_aside(run: Run, result: dict[str, Ints]) -> list[str]:
    """One for each verdict of the firmware on a record in which the recording is faulty."""
    pairs = zip(result[STATUS], run.excluded, strict=True)
    return [excluded for status, excluded in pairs if excluded and status == Status.OK]


def _note_on_set_aside(reasons: list[str]) -> list[str]:
    """Otherwise the ECU would seem to catch a fault that only the desk sees."""
    if not reasons:
        return []
    return [
        f"{len(reasons)} of the firmware's verdicts are set aside, mostly since {mode(reasons)}. "
        "An ECU, which sees only its own window, would have given them."
    ]


def prediction_rows(program: Program, run: Run, result: dict[str, Ints]) -> pl.DataFrame:
    """A run's rows of predictions.csv, from what the firmware gave."""
    answers: dict[str, Any] = {}
    if program.classes:
        answers["label"] = np.array(program.classes)[result[CLASS_INDEX]]
    for estimate in program.estimates:
        value = estimate.value.physical(result[estimate.value.field])
        answers[estimate.name] = value.round(DECIMALS)
        if estimate.sd:
            deviation = estimate.sd.physical(result[estimate.sd.field]).round(DECIMALS)
            answers[f"{estimate.name}_sd"] = np.where(np.isnan(value), np.nan, deviation)
        if estimate.bound:
            answers[f"{estimate.name}_bound"] = result[estimate.bound.field]
    if CONFIDENCE in result:
        answers[CONFIDENCE] = result[CONFIDENCE] / FULL_CONFIDENCE

    reasons = [
        Status(status).meaning if status else excluded
        for status, excluded in zip(result[STATUS], run.excluded, strict=True)
    ]
    readouts = {}
    for readout in program.readouts:
        values = result[readout.field]
        readouts[readout.field] = values == 1 if readout.field == DEBOUNCED_FAULT else values

    table = pl.DataFrame(
        {
            **places(program.cylinders, run),
            **answers,
            "no_decision": pl.Series(reasons, dtype=pl.String),
            **readouts,
        }
    )
    is_decided = pl.col("no_decision").is_null()
    return table.fill_nan(None).with_columns(pl.when(is_decided).then(pl.col(*answers)))


def _run_tally(program: Program, rows: pl.DataFrame) -> Document:
    tally = _tally(program, rows)
    if program.cylinders > 1:  # one bad cylinder would be outvoted by the others
        cylinders = rows.drop_nulls("cylinder").sort("cylinder")
        tally["cylinders"] = [
            {"cylinder": cylinder, **_tally(program, its_rows)}
            for (cylinder,), its_rows in cylinders.group_by("cylinder", maintain_order=True)
        ]
    return tally


def _tally(program: Program, rows: pl.DataFrame) -> Document:
    counts = {name: int((rows["label"] == name).sum()) for name in program.classes}
    return {
        "verdict": max(counts, key=counts.__getitem__) if any(counts.values()) else None,
        "counts": counts,
        "means": {estimate.name: rows[estimate.name].mean() for estimate in program.estimates},
        "no_decision": rows["no_decision"].count(),
    }

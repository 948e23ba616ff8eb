"""`evaluate`: the generated firmware, untouched, scored on new runs with pressure or labels."""

from pathlib import Path

import numpy as np
import polars as pl

from crankwise.codegen.files import write_files
from crankwise.codegen.fixed import Ints
from crankwise.codegen.ir.names import STATUS
from crankwise.codegen.ir.status import Status
from crankwise.codegen.program import Program
from crankwise.project.advice import notes_on_answers, notes_on_coverage
from crankwise.project.calibration_file import load_calibration
from crankwise.project.campaign import Campaign
from crankwise.project.documents import data_frame, json_text
from crankwise.project.estimate_plots import estimate_panels
from crankwise.project.estimates import estimates_of
from crankwise.project.new_runs import generated_firmware, read_new_run
from crankwise.project.outputs import Outputs
from crankwise.project.prediction import prediction_rows
from crankwise.project.results import Evaluation
from crankwise.project.staleness import current_program
from crankwise.trainer.campaign.truth import answers_of, score, truth_for
from crankwise.trainer.labelling.labeller import Labeller
from crankwise.trainer.labelling.labels import SetupCheck
from crankwise.trainer.labelling.notes import notes_on
from crankwise.trainer.learning.examples import NO_CLASS
from crankwise.trainer.sources import Source


def evaluate(
    campaign: Campaign, sources: list[Source], calibration: Path | None, in_counts: bool
) -> Evaluation:
    """Unlike `predict`, it stops at a run that cannot be read, as the rest may flatter."""
    program = current_program(campaign)
    plan = campaign.plans.labelling
    labeller = Labeller(plan, sources)
    setup = SetupCheck(plan)
    label_tables = []
    prediction_tables = []
    results = []
    run_notes = {}
    notes = _notes_on_overlap(program, sources)
    with generated_firmware(campaign, program, load_calibration(calibration, program)) as firmware:
        for source in campaign.track(sources, "Evaluating", len(sources)):
            run = read_new_run(campaign, program, source, in_counts, plan.pressure is not None)
            setup.add(run)
            run_notes[source.name] = run.notes
            results.append(firmware.answer(run))
            label_tables.append(labeller.label(run))
            prediction_tables.append(prediction_rows(program, run, results[-1]))
    judged = setup.judge()
    notes += notes_on(run_notes) + judged.notes + notes_on_answers(program, results)

    labels = _in_the_programs_spelling(pl.concat(label_tables, how="diagonal"), program)
    result = {name: np.concatenate([part[name] for part in results]) for name in results[0]}
    scores = score(program, labels, result, campaign.plans.training.costs)
    is_scored = truth_for(program, labels).classes != NO_CLASS
    notes += _notes_on_unscored(labels, is_scored, result[STATUS])
    notes += notes_on_coverage(program, scores["coverage"])

    trained = program.origin["results"]
    document = {
        "held_out": "new runs",
        "files": [source.name for source in sources],
        **scores,
        # The floating-point model is not kept.
        **{key: None for key in trained["test"] if "float" in key},
        "notes": notes,
    }
    path = Outputs(campaign).evaluation
    write_files({path: json_text(document)})

    predictions = pl.concat(prediction_tables)
    answers = answers_of(program, result)
    return Evaluation.model_validate(
        document
        | {
            "evaluation": path,
            "tdc": judged.tdc,
            "name": program.name,
            "records": trained["records"],
            "simulated": trained["simulated"],
            "estimates": estimates_of(program),
            "labels": data_frame(labels),
            "predictions": data_frame(predictions),
            "figures": estimate_panels(program, labels, answers, is_scored),
        }
    )


def _notes_on_overlap(program: Program, sources: list[Source]) -> list[str]:
    seen = set(program.origin["recordings"].values())
    repeated = [source.name for source in sources if source.digest() in seen]
    if not repeated:
        return []
    return [
        f"{len(repeated)} of these runs, such as {repeated[0]}, belong to the campaign that the "
        "model was built from, so the scores may flatter."
    ]


def _in_the_programs_spelling(labels: pl.DataFrame, program: Program) -> pl.DataFrame:
    """`Normal` is the model's `normal`, as it would have been in training."""
    known = {str(name).casefold(): str(name) for name in program.classes}
    spellings = {name: known.get(name.casefold(), name) for name in labels["label"].drop_nulls()}
    return labels.with_columns(pl.col("label").replace(spellings))


def _notes_on_unscored(labels: pl.DataFrame, is_scored: np.ndarray, statuses: Ints) -> list[str]:
    unscored = labels.with_columns(is_decided=statuses == Status.OK).filter(~is_scored)
    notes = []
    for (name,), rows in unscored.group_by("label", maintain_order=True):
        if name is None:
            notes.append(f"{rows.height} cycles are excluded or have no label, and are not scored.")
        else:
            notes.append(
                f"{rows.height} cycles are {name}, a class that the model does not know, and are "
                f"not scored. It gave {rows['is_decided'].sum()} of them a verdict all the same."
            )
    return notes

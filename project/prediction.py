"""`predict`: the generated firmware, built for this machine, on new recordings."""

from typing import Any

import numpy as np
import polars as pl

from crankwise.codegen.errors import InputError
from crankwise.codegen.files import write_files
from crankwise.codegen.ir.graph import RPM, STATUS
from crankwise.codegen.ir.status import Status
from crankwise.codegen.program import Program
from crankwise.project.campaign import Campaign
from crankwise.project.documents import Document, csv_text, data_frame
from crankwise.project.estimates import estimates_of
from crankwise.project.outputs import Outputs
from crankwise.project.results import Prediction
from crankwise.project.staleness import current_program
from crankwise.sim.equivalence import edited_files
from crankwise.sim.targets.host import Host
from crankwise.trainer.acquisition import Records
from crankwise.trainer.config import Config
from crankwise.trainer.cutting import Run
from crankwise.trainer.labelling.measuring import places
from crankwise.trainer.sources import Source
from crankwise.trainer.units import same_unit


def read_new_run(campaign: Campaign, program: Program, source: Source) -> tuple[Run, Records]:
    """A recording that needs no pressure or labels, and the firmware's inputs from it."""
    signal = program.signal
    assert signal
    run = campaign.new_run(program, source)
    assert run.signal is not None
    if run.signal.shape[1] != signal.samples:
        raise InputError(
            f"{source.path} has {run.signal.shape[1]} samples a record, and the model takes "
            f"{signal.samples}. Give it the columns that the training files have."
        )
    for (name, unit), trained in zip(run.channels, signal.units, strict=True):
        if not same_unit(unit, trained):
            raise InputError(
                f"{source.path}: {name!r} is in {unit}, and the model was trained on {trained}. "
                "Convert it."
            )
    if run.rpm is None and any(RPM in stage.inputs for stage in program.front):
        raise InputError(
            f"{source.path} has no speed, and the model needs it. "
            f"Add the channel {campaign.config.data.speed!r}."
        )
    return run, campaign.records_of(program, run)


def predict(campaign: Campaign, sources: list[Source]) -> Prediction:
    config = campaign.config
    outputs = Outputs(campaign)
    program = current_program(campaign)
    firmware, tables = outputs.current_firmware(program), []
    if edited := edited_files(program, firmware):
        raise InputError(
            f"{firmware / edited[0]} is not as generated. Run `crankwise generate` to restore it."
        )
    with Host(program, firmware) as host:
        for source in campaign.track(sources, "Predicting", len(sources)):
            run, records = read_new_run(campaign, program, source)
            tables.append(
                _verdicts(
                    config,
                    program,
                    run,
                    host.run(records.inputs, refused=records.refused),
                    records.inputs,
                )
            )
    table, path = pl.concat(tables), config.build / "predictions.csv"
    write_files({path: csv_text(table)})
    return Prediction.model_validate(
        {
            "table": data_frame(table),
            "estimates": estimates_of(program),
            "notes": [],
            "predictions": path,
            "classes": list(program.classes),
            "files": [
                {"file": file, **_summed(program, rows), **_by_cylinder(program, rows)}
                for (file,), rows in table.group_by("file", maintain_order=True)
            ],
        }
    )


def _verdicts(
    config: Config, program: Program, run: Run, found: dict[str, Any], inputs: dict[str, Any]
) -> pl.DataFrame:
    statuses = found[STATUS][:, 0]
    reasons = [
        Status(status).meaning if status else reason
        for status, reason in zip(statuses, run.excluded, strict=True)
    ]
    indices = found["result.class_index"][:, 0]
    columns = {
        "label": np.array(program.classes)[indices],
        **{
            estimate.name: estimate.value.physical(found[f"result.{estimate.value.field}"][:, 0])
            for estimate in program.estimates
        },
        "confidence": found["result.confidence"][:, 0] / 10000,
    }
    table = pl.DataFrame(
        places(len(config.firing_deg), run)
        | columns
        | {"no_decision": pl.Series(reasons, dtype=pl.String)}
    )
    table = table.fill_nan(None).with_columns(
        pl.when(pl.col("no_decision").is_null()).then(pl.col(*columns))
    )
    if "result.fault" in found:
        table = table.with_columns(fault=found["result.fault"][:, 0] == 1)
    return table


def _summed(program: Program, rows: pl.DataFrame) -> Document:
    """The verdict is the records' commonest."""
    counts = {name: int((rows["label"] == name).sum()) for name in program.classes}
    verdict = max(counts, key=counts.__getitem__) if any(counts.values()) else None
    means = {each.name: rows[each.name].mean() for each in estimates_of(program)}
    return {
        "verdict": verdict,
        "counts": counts,
        "means": means,
        "no_decision": rows["label"].null_count(),
    }


def _by_cylinder(program: Program, rows: pl.DataFrame) -> Document:
    """One bad cylinder is outvoted by the others, so each is summed too."""
    if "cylinder" not in rows.columns:
        return {}
    groups = rows.sort("cylinder").group_by("cylinder", maintain_order=True)
    return {
        "cylinders": [{"cylinder": number, **_summed(program, own)} for (number,), own in groups]
    }

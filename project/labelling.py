"""`label`: each cycle's figures and class, before there is any model."""

from pathlib import Path

import polars as pl

from crankwise.codegen.files import write_files
from crankwise.project.campaign import Campaign
from crankwise.project.documents import csv_text, data_frame
from crankwise.project.outputs import Outputs
from crankwise.project.results import Labelling
from crankwise.trainer.labelling.efficiency import imep_by_ca50
from crankwise.trainer.labelling.labels import uncertain_cycles
from crankwise.trainer.labelling.runs import run_table


def label(campaign: Campaign, jobs: int) -> Labelling:
    config = campaign.config
    outputs = Outputs(campaign)
    labelled, classes = campaign.label(jobs)
    table = labelled.table
    files: dict[Path, str | bytes] = {
        outputs.labels: csv_text(table),
        outputs.runs: csv_text(run_table(table)),
    }

    figures = {}
    efficiency = imep_by_ca50(table)
    if efficiency["bands"]:
        from crankwise.project.plots import imep_against_ca50

        figure = imep_against_ca50(table, config.labels.ca50_limits_deg, config.data.simulated)
        figures["imep_against_ca50"] = figure
        files[outputs.imep_plot] = figure.png()
        efficiency["plot"] = outputs.imep_plot
    write_files(files)
    if not figures:
        outputs.imep_plot.unlink(missing_ok=True)

    run_means = table.group_by("file", maintain_order=True).agg(
        pl.len().alias("cycles"), pl.col("ca50", "imep_bar", "rpm").mean()
    )
    return Labelling.model_validate(
        {
            "table": data_frame(table),
            "figures": figures,
            "labels": outputs.labels,
            "simulated": config.data.simulated,
            "cycles": table.height,
            "classes": {name: int((table["label"] == name).sum()) for name in classes},
            "unlabelled": table["label"].null_count(),
            "files": run_means.to_dicts(),
            "limits_deg": config.labels.ca50_limits_deg,
            "uncertain": uncertain_cycles(config.labels, table),
            "imep_by_ca50": efficiency,
            "tdc_error_deg": labelled.setup.motored_errors_deg,
            "tdc": labelled.setup.tdc,
            "notes": labelled.notes,
        }
    )

"""`label`: each cycle's figures and class, before there is any model."""

from pathlib import Path

import polars as pl

from crankwise.codegen.errors import InputError, suggestion
from crankwise.codegen.files import write_files
from crankwise.project.campaign import Campaign
from crankwise.project.documents import csv_text, data_frame
from crankwise.project.label_page import label_page
from crankwise.project.outputs import Outputs
from crankwise.project.results import Labelling
from crankwise.trainer.labelling.classes import uncertain_cycles
from crankwise.trainer.labelling.curves import CycleCurves
from crankwise.trainer.labelling.efficiency import imep_by_ca50
from crankwise.trainer.labelling.labeller import Labeller
from crankwise.trainer.labelling.labels import Labelled
from crankwise.trainer.labelling.plan import label_plan
from crankwise.trainer.labelling.runs import run_table


def label(campaign: Campaign, jobs: int) -> Labelling:
    config = campaign.config
    outputs = Outputs(campaign)
    labelled, classes = campaign.label(jobs)
    table = labelled.table
    files = label_files(campaign, labelled)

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

    file_means = table.group_by("file", maintain_order=True).agg(
        pl.len().alias("cycles"), pl.col("ca50", "imep_bar", "rpm").mean()
    )
    return Labelling.model_validate(
        {
            "table": data_frame(table),
            "run_table": data_frame(run_table(table)),
            "mean_curves": data_frame(_curves_table(labelled)),
            "figures": figures,
            "labels": outputs.labels,
            "runs": outputs.runs,
            "curves": outputs.curves,
            "page": outputs.label_page,
            "simulated": config.data.simulated,
            "cycles": table.height,
            "classes": {name: int((table["label"] == name).sum()) for name in classes},
            "unlabelled": table["label"].null_count(),
            "files": file_means.to_dicts(),
            "limits_deg": config.labels.ca50_limits_deg,
            "uncertain": uncertain_cycles(config.labels, table),
            "imep_by_ca50": efficiency,
            "tdc_error_deg": labelled.setup.motored_errors_deg,
            "tdc": labelled.setup.tdc,
            "notes": labelled.notes,
        }
    )


def label_files(campaign: Campaign, labelled: Labelled) -> dict[Path, str | bytes]:
    """The contents of labels.csv and of the files that go with it, by their paths."""
    config = campaign.config
    outputs = Outputs(campaign)
    page = label_page(config.name, labelled, config.labels.ca50_limits_deg, config.data.simulated)
    return {
        outputs.labels: csv_text(labelled.table),
        outputs.runs: csv_text(run_table(labelled.table)),
        outputs.curves: csv_text(_curves_table(labelled)),
        outputs.label_page: page,
    }


def _curves_table(labelled: Labelled) -> pl.DataFrame:
    """The mean curves, with a column of cylinders only where labels.csv has one."""
    curves = labelled.mean_curves
    if curves.is_empty():
        return pl.DataFrame(schema={"file": pl.String, "angle_deg": pl.Float64})
    return curves if "cylinder" in labelled.table.columns else curves.drop("cylinder")


def curves(campaign: Campaign, name: str) -> CycleCurves:
    """Each cycle's curves in the run of this name, as labels.csv has it under `file`."""
    plan = label_plan(campaign.config)
    if not plan.has_crank_angle:
        raise InputError(
            f"{campaign.name}: these recordings have no crank angle, and so no curves against it."
        )
    sources = {source.name: source for source in campaign.sources}
    if name not in sources:
        raise InputError(f"{campaign.name} has no run called {name!r}. {suggestion(name, sources)}")
    labeller = Labeller(plan, campaign.sources)
    return labeller.curves(labeller.cut(sources[name], with_signal="if_present"))

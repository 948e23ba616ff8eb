"""`compare`: models and feature sets side by side, with what each costs as integer C."""

from typing import Any

import polars as pl
from joblib import Parallel, delayed

from crankwise.codegen.emit.firmware import estimated_flash_bytes
from crankwise.codegen.errors import InputError
from crankwise.codegen.files import write_files
from crankwise.project.budgets import overruns, rough_costs
from crankwise.project.campaign import Campaign
from crankwise.project.documents import Document, csv_text, data_frame
from crankwise.project.outputs import Outputs
from crankwise.project.results import Comparison
from crankwise.trainer import comparison
from crankwise.trainer.comparison import Outcome
from crankwise.trainer.config import Config, SettingError

SCORE_COLUMNS = ("accuracy", "macro_f1", "total_cost", "ca50_rms_deg")
COST_COLUMNS = ("instructions", "flash_bytes", "ram_bytes", "fits", "remark")


def compare(campaign: Campaign, jobs: int) -> Comparison:
    config = campaign.config
    shares = config.compare.random_shares
    entries = comparison.entries_of(config)
    outcomes, held_out = comparison.compare(
        campaign.plans, config.compare, entries, campaign.sources, campaign.track, jobs
    )
    measure = Parallel(jobs, return_as="generator")
    measured = measure(delayed(_row)(config, outcome) for outcome in outcomes)
    rows = list(campaign.track(measured, "Measuring", len(outcomes)))
    if not any("test" in row for row in rows):
        raise SettingError(rows[0]["remark"])

    path = Outputs(campaign).comparison
    table = pl.DataFrame([_flat(row, shares) for row in rows], infer_schema_length=None)
    write_files({path: csv_text(table)})
    return Comparison.model_validate(
        {
            "name": config.name,
            "simulated": config.data.simulated,
            "held_out": held_out,
            "random_shares": shares,
            "rows": rows,
            "table": path,
            "frame": data_frame(table),
        }
    )


def _row(config: Config, outcome: Outcome) -> Document:
    entry = outcome.entry
    row: Document = {
        "group": outcome.group,
        "name": entry.name,
        "kind": entry.model.kind,
        "features": entry.feature_names,
    }
    no_scores = row | {"random": [None] * len(config.compare.random_shares)}
    if outcome.program is None or outcome.scores is None:
        return no_scores | {"remark": outcome.refusal}
    try:
        costs = rough_costs(config, outcome.program)
    except InputError as refusal:
        return no_scores | {"remark": str(refusal)}

    row |= outcome.scores | dict.fromkeys(("instructions", "ram_bytes", "share_of_cycle"))
    if costs is None:
        row["flash_bytes"] = estimated_flash_bytes(outcome.program)
    else:
        row["instructions"] = costs.timing.instructions_max
        row["flash_bytes"] = costs.memory.flash_bytes
        row["ram_bytes"] = costs.memory.ram_bytes
        row["share_of_cycle"] = costs.timing.share_of_cycle
    fits = costs is not None and not overruns(config.target, costs)
    return row | {"fits": fits, "remark": "" if fits else "too big for the target"}


def _flat(row: Document, shares: list[float]) -> dict[str, Any]:
    """The row's columns in compare.csv."""
    flat = {key: row[key] for key in ("group", "name", "kind", "features")}
    splits = {"train": row.get("train"), "test": row.get("test")}
    for share, scores in zip(shares, row["random"], strict=True):
        splits[f"random_{share:g}"] = scores
    for split, scores in splits.items():
        if scores:
            flat |= {f"{split}_{key}": scores.get(key) for key in SCORE_COLUMNS}
            flat |= {f"{split}_f1_{name}": f1 for name, f1 in scores.get("f1", {}).items()}
            flat |= {f"{split}_rms_{name}": rms for name, rms in scores["rms"].items()}
    return flat | {key: row.get(key) for key in COST_COLUMNS}

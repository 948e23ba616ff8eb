"""`compare`: models and feature sets side by side, with what each costs as integer C."""

from dataclasses import asdict
from typing import Any

import polars as pl

from crankwise.codegen.errors import InputError
from crankwise.codegen.files import write_files
from crankwise.project.campaign import Campaign
from crankwise.project.compared_costs import Price, prices
from crankwise.project.documents import Document, csv_text, data_frame
from crankwise.project.outputs import Outputs
from crankwise.project.results import Comparison
from crankwise.trainer import comparison
from crankwise.trainer.comparison import Outcome
from crankwise.trainer.config import SettingError

SCORE_COLUMNS = ("accuracy", "macro_f1", "total_cost", "ca50_rms_deg")
COST_COLUMNS = ("instructions", "flash_bytes", "ram_bytes", "fits", "remark", "summed")


def compare(campaign: Campaign, jobs: int) -> Comparison:
    config = campaign.config
    shares = config.compare.random_shares
    entries = comparison.entries_of(config)
    outcomes, held_out = comparison.compare(
        campaign.plans, config.compare, entries, campaign.sources, campaign.track, jobs
    )
    programs = [outcome.program for outcome in outcomes if outcome.program]
    priced = list(campaign.track(prices(config, programs, jobs), "Measuring", len(programs)))
    rows = [
        _row(outcome, priced.pop(0) if outcome.program else InputError(outcome.refusal), shares)
        for outcome in outcomes
    ]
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


def _row(outcome: Outcome, price: Price | InputError, shares: list[float]) -> Document:
    entry = outcome.entry
    row: Document = {
        "group": outcome.group,
        "name": entry.name,
        "kind": entry.model.kind,
        "features": entry.feature_names,
    }
    if isinstance(price, InputError):
        return row | {"random": [None] * len(shares), "remark": str(price)}
    assert outcome.scores
    remark = "" if price.fits else "too big for the target"
    return row | outcome.scores | asdict(price) | {"remark": remark}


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

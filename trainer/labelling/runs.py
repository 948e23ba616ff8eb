"""The rows of `runs.csv`: each run and cylinder in a few figures."""

import polars as pl
import polars.selectors as cs

from crankwise.trainer.labelling.classes import IS_MISFIRE

DECIMALS = 4


def run_table(labels: pl.DataFrame) -> pl.DataFrame:
    """From the rows of `labels.csv`. Excluded cycles are counted, and enter no other figure."""
    keys = [key for key in ("file", "cylinder") if key in labels.columns]
    quantities = labels.select(cs.numeric()).drop("cycle", "cylinder", strict=False).columns
    is_usable = pl.col("excluded").is_null()

    cycles = pl.len().alias("cycles")
    excluded_cycles = (~is_usable).sum().alias("excluded_cycles")
    misfires = IS_MISFIRE.sum().alias("misfires")
    means = pl.col(quantities).filter(is_usable).mean()

    imep = pl.col("imep_bar").filter(is_usable)
    # A motored run has no positive work that its scatter could be a share of.
    positive_mean = pl.when(imep.mean() > 0).then(imep.mean())
    cov_imep = (imep.std() / positive_mean).alias("cov_imep")
    lnv_imep = (imep.min() / positive_mean).alias("lnv_imep")

    by_run = labels.group_by(keys, maintain_order=True)
    runs = by_run.agg(cycles, excluded_cycles, misfires, means, cov_imep, lnv_imep)
    runs = runs.with_columns(cs.float().round(DECIMALS))
    if "cylinder" in keys:
        runs = runs.sort(pl.col("file").rle_id(), "cylinder")
    return runs

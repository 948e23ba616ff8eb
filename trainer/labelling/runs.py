"""The rows of `runs.csv`: each run and cylinder in a few figures."""

import polars as pl
import polars.selectors as cs

from crankwise.trainer.config.labels import MISFIRE

DECIMALS = 4


def run_table(labels: pl.DataFrame) -> pl.DataFrame:
    """From the rows of `labels.csv`. Excluded cycles are counted, and enter no other figure."""
    keys = [key for key in ("file", "cylinder") if key in labels.columns]
    quantities = labels.select(cs.numeric()).drop("cycle", "cylinder", strict=False).columns
    is_usable = pl.col("excluded").is_null()

    imep = pl.col("imep_bar").filter(is_usable)
    # A motored run has no positive work that its scatter could be a share of.
    positive_mean = pl.when(imep.mean() > 0).then(imep.mean())
    runs = labels.group_by(keys, maintain_order=True).agg(
        pl.len().alias("cycles"),
        (~is_usable).sum().alias("excluded_cycles"),
        (pl.col("label") == MISFIRE).sum().alias("misfires"),
        pl.col(quantities).filter(is_usable).mean(),
        (imep.std() / positive_mean).alias("cov_imep"),
        (imep.min() / positive_mean).alias("lnv_imep"),
    )
    runs = runs.with_columns(cs.float().round(DECIMALS))
    if "cylinder" in keys:
        runs = runs.sort(pl.col("file").rle_id(), "cylinder")
    return runs

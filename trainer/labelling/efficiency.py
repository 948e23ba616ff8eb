"""IMEP against CA50, from which the HCCI study chose its class limits."""

from typing import Any

import numpy as np
import polars as pl

LOSSES = (0.01, 0.02, 0.05)


def imep_by_ca50(table: pl.DataFrame) -> dict[str, Any]:
    """IMEP in bands of CA50, and the CA50 at which it has fallen by each of `LOSSES`.

    Runs differ in load, so the fall is a parabola fitted to how cycles differ within their own run.
    """
    fired = table.filter(pl.col("ca50").is_not_null() & (pl.col("imep_bar") > 0))
    if fired.height < 3:
        return {"bands": [], "falls": {}}
    ca50 = fired["ca50"].to_numpy()
    width = next(width for width in (1, 2, 4, 8, 16, 32) if np.ptp(ca50) <= 14 * width)
    bands = (
        fired.group_by((pl.col("ca50") // width * width).alias("from_deg"))
        .agg(pl.len().alias("cycles"), pl.col("imep_bar").mean())
        .with_columns(to_deg=pl.col("from_deg") + width)
        .sort("from_deg")
    )
    run = [key for key in ("file", "cylinder") if key in fired.columns]
    terms = pl.col("ca50").alias("a"), (pl.col("ca50") ** 2).alias("b"), pl.col("imep_bar").log()
    within = fired.select(term - term.mean().over(run) for term in terms).to_numpy()
    (slope, curve), residual, *_ = np.linalg.lstsq(within[:, :2], within[:, 2])
    spread = np.linalg.pinv(within[:, :2].T @ within[:, :2])[1, 1] * residual.sum() / len(within)
    falls = {}
    if len(residual) and curve < -3 * np.sqrt(spread):
        best = np.clip(-slope / (2 * curve), ca50.min(), ca50.max())
        angles = np.arange(best, ca50.max(), 0.1)
        loss = 1 - np.exp(slope * (angles - best) + curve * (angles**2 - best**2))
        falls = {
            f"{share:.0%}": round(float(angles[loss >= share][0]), 1)
            for share in LOSSES
            if (loss >= share).any()
        }
    return {"bands": bands.to_dicts(), "falls": falls}

"""IMEP against CA50, from which the HCCI study chose its class limits.

Runs differ in load, so the fall of IMEP is fitted to how cycles differ within their own run. But a
cycle that burns early by chance often also has the better mixture, and then that fit says nothing
of what retarding the burn would cost. So the advice is given only where it passes every check.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from crankwise.codegen.fixed import Floats

LOSSES = (0.01, 0.02, 0.05)
BAND_WIDTHS_DEG = (1, 2, 4, 8, 16, 32)
MAX_BANDS = 14
# A parabola within runs needs more cycles than this.
MIN_CYCLES = 3

# Heat loss to the walls puts an engine's best CA50 near 8°, whatever its fuel.
BEST_CA50_DEG = (3.0, 15.0)
# The fit must place that best angle to within this standard deviation.
BEST_CA50_SD_DEG = 1.0
# The curvature must differ from none by so many standard deviations.
CERTAIN_SDS = 3.0
# The crank's geometry makes IMEP fall by 1 % some 5° to 8° after its best; this leaves room.
FIRST_LOSS_AFTER_DEG = (3.5, 11.0)


@dataclass(frozen=True)
class _Parabola:
    """The logarithm of IMEP is `slope * ca50 + curvature * ca50**2`, plus a constant a run."""

    slope: float
    curvature: float
    covariance: Floats

    @property
    def is_certain(self) -> bool:
        """Whether it surely has a top."""
        return self.curvature < -CERTAIN_SDS * np.sqrt(self.covariance[1, 1])

    @property
    def best_deg(self) -> float:
        return -self.slope / (2 * self.curvature)

    @property
    def best_sd_deg(self) -> float:
        gradient = np.array([1, 2 * self.best_deg]) / (2 * self.curvature)
        return float(np.sqrt(gradient @ self.covariance @ gradient))

    def angle_of_loss(self, share: float) -> float:
        """The CA50 after the best at which IMEP has fallen by this share."""
        return self.best_deg + float(np.sqrt(np.log(1 - share) / self.curvature))


def imep_by_ca50(table: pl.DataFrame) -> dict[str, Any]:
    """Mean IMEP in `bands` of CA50, and under `falls` the CA50 at which each of `LOSSES` is lost.

    Where the data cannot support that advice, `falls` is empty and `withheld` says why.
    """
    fired = table.filter(pl.col("ca50").is_not_null() & (pl.col("imep_bar") > 0))
    if fired.height < MIN_CYCLES:
        return {"bands": [], "falls": {}, "withheld": None}

    run_keys: list[str] = [key for key in ("file", "cylinder") if key in fired.columns]
    parabola = _fit_within_runs(fired, run_keys)
    withheld = _objection(parabola, fired, run_keys)
    falls = {}
    if parabola and not withheld:
        latest_deg = fired["ca50"].to_numpy().max()
        for share in LOSSES:
            if parabola.angle_of_loss(share) <= latest_deg:
                falls[f"{share:.0%}"] = round(parabola.angle_of_loss(share), 1)
    return {"bands": _bands(fired), "falls": falls, "withheld": withheld}


def _bands(fired: pl.DataFrame) -> list[dict[str, Any]]:
    spread_deg = np.ptp(fired["ca50"].to_numpy())
    width = next(width for width in BAND_WIDTHS_DEG if spread_deg <= MAX_BANDS * width)
    return (
        fired.group_by((pl.col("ca50") // width * width).alias("from_deg"))
        .agg(pl.len().alias("cycles"), pl.col("imep_bar").mean())
        .with_columns(to_deg=pl.col("from_deg") + width)
        .sort("from_deg")
        .to_dicts()
    )


def _fit_within_runs(fired: pl.DataFrame, run_keys: list[str]) -> _Parabola | None:
    terms = [pl.col("ca50"), (pl.col("ca50") ** 2).alias("square"), pl.col("imep_bar").log()]
    deviations = fired.select(term - term.mean().over(run_keys) for term in terms).to_numpy()
    powers = deviations[:, :2]
    coefficients, squared_error, rank, _ = np.linalg.lstsq(powers, deviations[:, 2])
    freedom = fired.height - fired.n_unique(run_keys) - 2
    if rank < 2 or freedom < MIN_CYCLES:
        return None
    covariance = np.linalg.inv(powers.T @ powers) * squared_error.sum() / freedom
    return _Parabola(float(coefficients[0]), float(coefficients[1]), covariance)


def _objection(parabola: _Parabola | None, fired: pl.DataFrame, run_keys: list[str]) -> str | None:
    """Why the parabola cannot be trusted to choose limits by."""
    if not parabola or not parabola.is_certain:
        return "IMEP shows no top within the runs"

    first_loss_deg = parabola.angle_of_loss(LOSSES[0])
    is_best_plausible = BEST_CA50_DEG[0] <= parabola.best_deg <= BEST_CA50_DEG[1]
    width_deg = first_loss_deg - parabola.best_deg
    is_width_plausible = FIRST_LOSS_AFTER_DEG[0] <= width_deg <= FIRST_LOSS_AFTER_DEG[1]
    if not is_best_plausible or not is_width_plausible:
        return "within these runs IMEP follows CA50 in a way that timing alone cannot cause"
    if parabola.best_sd_deg > BEST_CA50_SD_DEG:
        return "the cycles scatter too little to show where IMEP is highest"

    run_means = fired.group_by(run_keys).agg(pl.col("ca50", "imep_bar").mean())
    strongest_run_deg = run_means.sort("imep_bar", "ca50")["ca50"][-1]
    if strongest_run_deg > first_loss_deg:
        return "the run with the highest IMEP burns later than the scatter within runs calls best"
    return None

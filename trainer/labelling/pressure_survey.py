"""One run's cylinder pressure, piece by piece: each cycle's figures, and what shows the set-up."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from crankwise.codegen.fixed import Floats
from crankwise.trainer.cutting import Run
from crankwise.trainer.cutting.plausibility import check_shape
from crankwise.trainer.labelling import combustion, tdc
from crankwise.trainer.labelling.curves import CycleCurves, RunningMean, cycle_curves
from crankwise.trainer.labelling.early_ignition import ignites_too_early
from crankwise.trainer.labelling.indicating import INDICATED, indicate
from crankwise.trainer.labelling.plan import PressurePlan
from crankwise.trainer.labelling.setup_checks import SetupEvidence
from crankwise.trainer.readers import Recording
from crankwise.trainer.sources import Source

NO_SENSOR = "the cylinder has no pressure sensor"
NO_COMPRESSION = "the pressure shows no compression"
TOO_EARLY = "the burn starts too early for [labels] pegging_deg and burn_window_deg"

# Even a misfire's pressure rises between these two stretches.
EARLY_COMPRESSION_DEG = (-130.0, -90.0)
LATE_COMPRESSION_DEG = (-25.0, -5.0)
# The sensor has dropped out where it rises by less than this share of the run's upper quartile.
LEAST_COMPRESSION_SHARE = 0.25


@dataclass(frozen=True)
class PressureRows:
    """What the pressure says of each row of a piece. Excluded rows are NaN."""

    columns: dict[str, Floats]
    is_unfinished: np.ndarray
    curves: CycleCurves


class _Cylinder:
    """What is kept of one cylinder's cycles."""

    def __init__(self) -> None:
        self.usable = RunningMean()
        self.excluded = RunningMean()
        self.usual_compression = -np.inf
        self.has_burnt = False


class PressureSurvey:
    """Analyses the pieces of one run, and keeps no more of them than a mean cycle."""

    def __init__(self, plan: PressurePlan, source: Source) -> None:
        self._plan = plan
        self._source = source
        self._angles: Floats = np.zeros(0)
        self._cylinders: dict[int, _Cylinder] = defaultdict(_Cylinder)
        self.no_knock_reason: str | None = None
        """Why some cycles have no `knock_bar`."""

    def add(self, piece: Run) -> PressureRows:
        assert piece.pressure_bar is not None
        self._angles = piece.angles
        excluded = list(piece.excluded)
        columns = {name: np.full(piece.count, np.nan) for name in INDICATED}
        is_unfinished = np.zeros(piece.count, dtype=bool)
        pegged = np.full(piece.pressure_bar.shape, np.nan)
        heat = np.full(piece.pressure_bar.shape, np.nan)

        for cylinder in np.unique(piece.cylinders).tolist():
            rows = self._usable_rows(piece, cylinder, excluded)
            if not len(rows):
                continue
            pressure = piece.pressure_bar[rows]
            rpm = None if piece.rpm is None else piece.rpm[rows]
            indicated = indicate(self._plan, pressure, piece.angles, rpm, piece.pressure_rate_hz)
            for name, values in indicated.columns.items():
                columns[name][rows] = values
            is_unfinished[rows] = indicated.is_unfinished
            pegged[rows] = indicated.pegged_bar
            heat[rows] = indicated.heat_j

            self._cylinders[cylinder].usable.add(pressure)
            self._cylinders[cylinder].has_burnt |= bool(np.isfinite(columns["ca50"][rows]).any())
            self.no_knock_reason = self.no_knock_reason or indicated.no_knock_reason

        curves = cycle_curves(piece, excluded, self._plan.geometry, pegged, heat)
        return PressureRows(columns, is_unfinished, curves)

    def _usable_rows(self, piece: Run, cylinder: int, excluded: list[str | None]) -> np.ndarray:
        """The cylinder's rows that can be analysed. Each of its others gets its reason."""
        assert piece.pressure_bar is not None
        rows = np.flatnonzero(piece.cylinders == cylinder)
        is_measured = np.isfinite(piece.pressure_bar[rows]).all(axis=1)
        for row in rows[~is_measured]:
            excluded[row] = excluded[row] or NO_SENSOR
        rows = rows[is_measured]
        if not len(rows):
            return rows

        if self._plan.settings.check_pressure:
            for row in rows[self._lacks_compression(cylinder, piece.pressure_bar[rows])]:
                excluded[row] = excluded[row] or NO_COMPRESSION
            for row in rows[ignites_too_early(self._plan, piece.pressure_bar[rows], piece.angles)]:
                excluded[row] = excluded[row] or TOO_EARLY
        is_usable = np.array([excluded[row] is None for row in rows])
        self._cylinders[cylinder].excluded.add(piece.pressure_bar[rows[~is_usable]])
        return rows[is_usable]

    def _lacks_compression(self, number: int, pressure: Floats) -> np.ndarray:
        early = pressure[:, combustion.within(self._angles, EARLY_COMPRESSION_DEG)].mean(axis=1)
        late = pressure[:, combustion.within(self._angles, LATE_COMPRESSION_DEG)].mean(axis=1)
        rise = late - early
        # Earlier pieces count, since a sensor may stay dead for longer than one lasts.
        cylinder = self._cylinders[number]
        cylinder.usual_compression = max(cylinder.usual_compression, np.percentile(rise, 75))
        return rise < LEAST_COMPRESSION_SHARE * cylinder.usual_compression

    def evidence(self) -> list[SetupEvidence]:
        """What each measured cylinder's mean cycle says of the set-up."""
        evidence = []
        for number, cylinder in sorted(self._cylinders.items()):
            # A wrong set-up can be the very reason why every cycle is excluded.
            mean = cylinder.usable.mean if cylinder.usable.count else cylinder.excluded.mean
            if self._plan.settings.check_pressure:
                check_shape(Recording(self._source.path, []), mean)
            tdc_evidence = None
            if cylinder.usable.count:
                tdc_evidence = tdc.from_mean_cycle(
                    self._plan, mean, self._angles, cylinder.has_burnt
                )
            evidence.append(
                SetupEvidence(
                    source=self._source,
                    cylinder=number,
                    peak_deg=float(self._angles[mean.argmax()]),
                    intake_bar=combustion.intake_bar(self._plan, mean, self._angles),
                    tdc=tdc_evidence,
                )
            )
        return evidence

"""Gives the rows of one run their labels: from CA50, a table, a column or the file's name."""

from functools import cached_property

import numpy as np
import polars as pl

from crankwise.trainer.cutting import Run, SignalUse, cut_run
from crankwise.trainer.cutting.revolution import Templates
from crankwise.trainer.labelling.classes import classify, misfires_in
from crankwise.trainer.labelling.curves import CycleCurves
from crankwise.trainer.labelling.measuring import DECIMALS, measure_piece
from crankwise.trainer.labelling.plan import LabelPlan
from crankwise.trainer.labelling.pressure_survey import PressureSurvey
from crankwise.trainer.labelling.sources import labels_from_names
from crankwise.trainer.labelling.table import LabelTable
from crankwise.trainer.sources import Source


class Labeller:
    """Cuts and labels single runs of a campaign. It does not check the set-up."""

    def __init__(self, plan: LabelPlan, sources: list[Source]) -> None:
        self.plan = plan
        self.sources = sources
        self._table: LabelTable | None = None
        self._label_by_file: dict[str, str] = {}
        if plan.table_path:
            options = plan.cutting.data.read_options
            self._table = LabelTable(plan.table_path, plan.labels, plan.cylinders, options, sources)
        elif plan.labels.source in ("file", "folder"):
            self._label_by_file = labels_from_names(plan.labels, sources)

    def cut(self, source: Source, with_signal: SignalUse) -> Run:
        """The run's records, as `label_all` cuts them."""
        follows = self.plan.follows_first_run and source != self.sources[0]
        templates = self._first_profiles if follows else None
        return cut_run(self.plan.cutting, source, with_signal, templates)

    @cached_property
    def _first_profiles(self) -> Templates | None:
        return self.cut(self.sources[0], with_signal=False).profiles or None

    def label(self, run: Run) -> pl.DataFrame:
        """The run's rows of `labels.csv`."""
        rows, _ = self._measure(run)
        return self.with_labels(run.source, rows)

    def curves(self, run: Run) -> CycleCurves:
        """The pressure, heat release and vibration of each of the run's cycles."""
        _, curves = self._measure(run)
        return curves

    def _measure(self, run: Run) -> tuple[pl.DataFrame, CycleCurves]:
        survey = PressureSurvey(self.plan.pressure, run.source) if self.plan.pressure else None
        return measure_piece(self.plan, run, survey)

    def with_labels(self, source: Source, rows: pl.DataFrame) -> pl.DataFrame:
        """A run's measured rows, with `label` filled in where they are not excluded."""
        if self.plan.pressure:
            is_misfire = np.isnan(rows["ca50"].to_numpy())
            rows = _with_label(rows, classify(self.plan.labels, rows, is_misfire))
        elif self._table:
            rows = self._with_table(self._table, source, rows)
        elif self._label_by_file:
            rows = _with_label(rows, [self._label_by_file[source.name]] * rows.height)
        return rows.with_columns(pl.when(pl.col("excluded").is_null()).then("label"))

    def _with_table(self, table: LabelTable, source: Source, rows: pl.DataFrame) -> pl.DataFrame:
        cylinders = rows["cylinder"] if "cylinder" in rows.columns else [1] * rows.height
        entries = table.entries(source, rows["cycle"], cylinders)
        ca50 = entries["ca50"].to_numpy().round(DECIMALS)
        labels = entries["label"].to_list()
        rows = _with_label(rows, labels).with_columns(pl.Series("ca50", ca50, nan_to_null=True))
        rows = rows.with_columns(entries.select(table.quantities))
        if self.plan.by_limits:
            # A table's gap is a misfire only where it says so.
            is_misfire = np.isnan(ca50) & misfires_in(rows)
            rows = _with_label(rows, classify(self.plan.labels, rows, is_misfire))
        return rows.select(pl.exclude("excluded"), "excluded")

    def notes(self) -> list[str]:
        """About the label table, once every run has been labelled."""
        return self._table.notes() if self._table else []


def _with_label(rows: pl.DataFrame, labels: list[str | None]) -> pl.DataFrame:
    return rows.with_columns(pl.Series("label", labels, dtype=pl.String))

"""Everything that labelling takes from one recording. It needs no other, so it can run anywhere."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl

from crankwise.codegen.fixed import Floats
from crankwise.trainer.cutting import Run, SignalUse, cut_pieces, joined
from crankwise.trainer.cutting.revolution import Templates
from crankwise.trainer.labelling.curves import CycleCurves, MeanCurves, cycle_curves
from crankwise.trainer.labelling.plan import LabelPlan
from crankwise.trainer.labelling.pressure_survey import PressureSurvey
from crankwise.trainer.labelling.setup_checks import SetupEvidence
from crankwise.trainer.sources import Source

DECIMALS = 3
# These come before `label` in `labels.csv`, and are there even if they are empty.
LEADING_COLUMNS = ("ca50", "imep_bar", "rpm")
UNFINISHED = "unfinished_burn"


@dataclass(frozen=True)
class MeasuredRun:
    """What is kept of a recording."""

    source: Source
    rows: pl.DataFrame
    """Those of `labels.csv`, but `label` holds only what the recording itself states."""
    sample_rate_hz: float | None
    """Of windows in time."""
    profiles: dict[str, Floats]
    mean_curves: pl.DataFrame
    channels: tuple[tuple[str, str], ...]
    """The name and unit of each signal channel that was read."""
    evidence: list[SetupEvidence] = field(default_factory=list)
    no_knock_reason: str | None = None
    cutting_notes: tuple[str, ...] = ()
    run: Run | None = None
    """All its records, where they were asked for."""


def measure_run(
    plan: LabelPlan,
    source: Source,
    templates: Templates | None,
    keep_run: bool,
    with_curves: bool,
) -> MeasuredRun:
    """Read a recording once. Unless the run is kept, memory holds one piece of it at a time."""
    survey = PressureSurvey(plan.pressure, source) if plan.pressure else None
    mean_curves = MeanCurves(plan.pressure.geometry if plan.pressure else None)
    gathers_curves = with_curves and plan.has_crank_angle
    signal_use: SignalUse = keep_run
    if gathers_curves and not keep_run:
        signal_use = "if_present"

    tables = []
    kept = []
    for piece in cut_pieces(plan.cutting, source, signal_use, templates):
        rows, curves = measure_piece(plan, piece, survey)
        tables.append(rows)
        if gathers_curves:
            mean_curves.add(curves)
        if keep_run:
            kept.append(piece)

    return MeasuredRun(
        source=source,
        rows=pl.concat(tables),
        sample_rate_hz=piece.sample_rate_hz,
        profiles=piece.profiles,
        mean_curves=mean_curves.table(source.name),
        channels=piece.channels,
        evidence=survey.evidence() if survey else [],
        no_knock_reason=survey.no_knock_reason if survey else None,
        cutting_notes=piece.notes,
        run=joined(kept) if keep_run else None,
    )


def measure_piece(
    plan: LabelPlan, piece: Run, survey: PressureSurvey | None
) -> tuple[pl.DataFrame, CycleCurves]:
    """The rows of some whole cycles, as `MeasuredRun` has them, and their curves."""
    figures = {name: np.full(piece.count, np.nan) for name in LEADING_COLUMNS}
    if piece.rpm is not None:
        figures["rpm"] = piece.rpm
    marks = {}
    curves = cycle_curves(piece, piece.excluded)
    if survey:
        pressure_rows = survey.add(piece)
        figures |= pressure_rows.columns
        marks[UNFINISHED] = pressure_rows.is_unfinished
        curves = pressure_rows.curves

    # Rounded now, so that a class always follows from the CA50 that is written beside it.
    figures = {name: np.round(values, DECIMALS) for name, values in figures.items()}
    leading = {name: figures.pop(name) for name in LEADING_COLUMNS}
    columns = {
        **places(plan.cylinders, piece),
        **leading,
        "label": pl.Series(piece.labels or [None] * piece.count, dtype=pl.String),
        **figures,
        **marks,
        "excluded": pl.Series(curves.excluded, dtype=pl.String),
    }
    return pl.DataFrame(columns).fill_nan(None), curves


def places(cylinder_count: int, run: Run) -> dict[str, object]:
    """The columns that say which record a row is about."""
    columns: dict[str, object] = {"file": [run.source.name] * run.count, "cycle": run.cycles}
    if cylinder_count > 1:
        columns["cylinder"] = run.cylinders
    return columns

"""What a user should know about the labels: the cycles that were left out or measured in part."""

from collections.abc import Mapping, Sequence

import polars as pl

from crankwise.trainer.labelling.measuring import UNFINISHED, MeasuredRun
from crankwise.trainer.labelling.plan import LabelPlan

MAX_CYCLES_LISTED = 6
MAX_RUNS_LISTED = 5


def exclusion_notes(table: pl.DataFrame) -> list[str]:
    """One for each reason."""
    by_reason = table.drop_nulls("excluded").group_by("excluded", maintain_order=True)
    return [_exclusion_note(str(reason), rows) for (reason,), rows in by_reason]


def _exclusion_note(reason: str, rows: pl.DataFrame) -> str:
    finding = f"left out, since {reason}: {_first_cycles(rows)}."
    if rows.height == 1:
        return f"1 cycle is {finding}"
    return f"{rows.height} cycles are {finding} labels.csv lists them all."


def notes_on(notes_by_run: Mapping[str, Sequence[str]]) -> list[str]:
    """Each of the runs' notes once, with the runs that share it."""
    names_by_note: dict[str, list[str]] = {}
    for name, notes in notes_by_run.items():
        for note in notes:
            names_by_note.setdefault(note, []).append(name)
    sentences = []
    for note, names in names_by_note.items():
        others = f" and {len(names) - MAX_RUNS_LISTED} more" if len(names) > MAX_RUNS_LISTED else ""
        sentences.append(f"In {', '.join(names[:MAX_RUNS_LISTED])}{others}, {note}.")
    return sentences


def revolution_notes(plan: LabelPlan, first: MeasuredRun) -> list[str]:
    """Without pressure, all runs follow the first, in which nothing may show the firing TDC."""
    data = plan.cutting.data
    is_settled = plan.cutting.engine.strokes == 2 or data.cam_deg is not None
    goes_by_speed = plan.cylinders == 1 and not data.signal
    if not plan.follows_first_run or is_settled or goes_by_speed:
        return []
    return [
        f"Nothing tells which revolution fires, so the first TDC in {first.source.name} is taken "
        "for the firing one, and every run may be a revolution off. Record the pressure, or set "
        "[data] cam and cam_deg."
    ]


def unfinished_burn_notes(table: pl.DataFrame) -> list[str]:
    if UNFINISHED not in table.columns or not table[UNFINISHED].any():
        return []
    rows = table.filter(UNFINISHED)
    first = rows.row(0, named=True)
    return [
        f"{rows.height} cycles still burn where their window ends or the exhaust opens, so their "
        f"CA50 and CA90 are too early. The first is cycle {first['cycle']} of {first['file']}, and "
        f"labels.csv marks them all under {UNFINISHED}. A longer [labels] burn_window_deg counts "
        "more of a slow burn."
    ]


def knock_notes(runs: Sequence[MeasuredRun]) -> list[str]:
    lacking = [run for run in runs if run.no_knock_reason]
    if not lacking:
        return []
    first = lacking[0]
    if len(lacking) == len(runs):
        return [f"knock_bar is left empty, since {first.no_knock_reason}."]
    return [
        f"knock_bar is left empty in {len(lacking)} of the {len(runs)} runs. "
        f"In {first.source.name}, {first.no_knock_reason}."
    ]


def _first_cycles(rows: pl.DataFrame) -> str:
    """The first file among the rows, and a few of its cycles."""
    file = rows["file"][0]
    cycles = rows.filter(pl.col("file") == file)["cycle"].unique().sort()
    listed = [str(cycle) for cycle in cycles[:MAX_CYCLES_LISTED]]
    others = " and more" if len(cycles) > MAX_CYCLES_LISTED else ""
    return ", ".join([file, *listed]) + others

"""The results of `predict`, `evaluate` and `calibrate`, which take runs that training never saw."""

from pathlib import Path
from typing import Any

from pydantic import Field

from crankwise.project.results.base import DataFrame, Facts, Result
from crankwise.project.results.display import Line, Screen, Table, note_lines, number
from crankwise.project.results.scores import Estimated


class Tally(Facts):
    """The answers for one run, or for one of its cylinders."""

    verdict: str | None
    """The commonest class."""
    counts: dict[str, int]
    means: dict[str, float | None]
    """Of each estimate."""
    no_decision: int


class CylinderTally(Tally):
    cylinder: int


class RunTally(Tally):
    file: str
    cylinders: list[CylinderTally] = Field(default_factory=list)


class Prediction(Result):
    table: DataFrame = Field(exclude=True)
    """The rows of predictions.csv."""
    estimates: list[Estimated] = Field(exclude=True)
    predictions: Path
    classes: list[str]
    files: list[RunTally]
    notes: list[str]

    def screen(self) -> Screen:
        headings = ["file"]
        if self.classes:
            headings += ["mostly", *self.classes]
        headings += [estimate.heading("mean") for estimate in self.estimates]
        headings.append("no decision")

        rows = []
        for run in self.files:
            if not run.cylinders:
                rows.append(self._row(run.file, run))
            for tally in run.cylinders:
                rows.append(self._row(f"{run.file}, cylinder {tally.cylinder}", tally))
        return [
            Table(headings, rows),
            *note_lines(self.notes),
            Line("Verdicts", str(self.predictions)),
        ]

    def _row(self, name: str, tally: Tally) -> list[Any]:
        row: list[Any] = [name]
        if self.classes:
            row += [tally.verdict or "none", *tally.counts.values()]
        row += [number(tally.means[estimate.name], ".3g") for estimate in self.estimates]
        return [*row, tally.no_decision]

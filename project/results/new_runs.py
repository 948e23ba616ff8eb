"""The results of `predict`, `evaluate` and `calibrate`, which take runs that training never saw."""

from pathlib import Path
from typing import Any

from pydantic import Field

from crankwise.project.results.base import DataFrame, Facts, Result
from crankwise.project.results.display import (
    Heading,
    Line,
    Screen,
    Table,
    note_lines,
    number,
    simulated_mark,
)
from crankwise.project.results.scores import Estimated, Scores
from crankwise.trainer.labelling.setup_checks import TdcEstimate


def _tdc_lines(tdc: TdcEstimate | None) -> Screen:
    return [Line("TDC", str(tdc))] if tdc else []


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
    tdc: TdcEstimate | None
    """Where the pressure puts TDC, if the runs have any."""
    notes: list[str]

    def screen(self) -> Screen:
        has_cylinders = any(run.cylinders for run in self.files)
        headings = ["file", "cyl."] if has_cylinders else ["file"]
        if self.classes:
            headings += ["mostly", *self.classes]
        headings += [f"mean\n{estimate.title}" for estimate in self.estimates]
        headings.append("no\ndecision")

        rows = []
        for run in self.files:
            if not has_cylinders:
                rows.append([run.file, *self._cells(run)])
            elif not run.cylinders:  # it could not be read
                rows.append([run.file, "-", *self._cells(run)])
            for tally in run.cylinders:
                rows.append([run.file, tally.cylinder, *self._cells(tally)])
        return [
            Table(headings, rows),
            *_tdc_lines(self.tdc),
            *note_lines(self.notes),
            Line("Verdicts", str(self.predictions)),
        ]

    def _cells(self, tally: Tally) -> list[Any]:
        row: list[Any] = []
        if self.classes:
            row += [tally.verdict or "none", *tally.counts.values()]
        row += [number(tally.means[estimate.name], ".2f") for estimate in self.estimates]
        return [*row, tally.no_decision]


class Evaluation(Result, Scores):
    """Its scores are those of `summary.json`'s `test`."""

    labels: DataFrame = Field(exclude=True)
    """The new runs' labels, with the columns of labels.csv."""
    predictions: DataFrame = Field(exclude=True)
    """The firmware's answers for the same rows, with the columns of predictions.csv."""
    estimates: list[Estimated] = Field(exclude=True)
    name: str
    records: str
    simulated: bool
    evaluation: Path
    tdc: TdcEstimate | None
    """Where the pressure puts TDC."""
    notes: list[str]

    def screen(self) -> Screen:
        scored = f"{self.cycles} {self.records} of {len(self.files)} new runs"
        return [
            Heading(f"{self.name}: {scored}{simulated_mark(self.simulated)}"),
            *self.blocks(self.records, self.estimates),
            *_tdc_lines(self.tdc),
            *note_lines(self.notes),
            Line("Saved", str(self.evaluation)),
        ]


class ChannelTrim(Facts):
    name: str
    gain: float
    """This sensor's signal over the bench's, in magnitude."""
    reversed: bool


class Calibration(Result):
    """It stands for its file, so `predict` and `evaluate` take it as their `calibration`."""

    calibration: Path
    files: list[str]
    channels: list[ChannelTrim]
    angle_deg: float | None
    """How much later events come than on the bench. None where the model has no landmark."""
    fields: dict[str, list[int]]
    """The values for the C calibration, by the names of its fields."""
    decided_before: float
    """The share of the cycles that get a verdict without this calibration."""
    decided: float
    notes: list[str]

    def __fspath__(self) -> str:
        return str(self.calibration)

    def screen(self) -> Screen:
        screen: Screen = []
        for channel in self.channels:
            polarity = "reversed" if channel.reversed else "the same polarity"
            text = f"{channel.name} has {channel.gain:.2f} times the bench's gain, {polarity}"
            screen.append(Line("Sensor", text))
        if self.angle_deg is not None:
            direction = "earlier" if self.angle_deg < 0 else "later"
            text = f"events come {abs(self.angle_deg):.1f}° {direction} than on the bench"
            screen.append(Line("Angle", text))
        verdicts = f"on {self.decided:.1%} of the cycles, and without it {self.decided_before:.1%}"
        fields = ", ".join(
            f".{name} = {{{', '.join(map(str, values))}}}" for name, values in self.fields.items()
        )
        return [
            *screen,
            Line("Verdicts", verdicts),
            Line("In C", fields),
            *note_lines(self.notes),
            Line("Saved", str(self.calibration)),
        ]

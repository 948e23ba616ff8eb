"""The results of `simulate`, `inspect`, `init` and `label`."""

from pathlib import Path

from pydantic import Field

from crankwise.project.results.base import DataFrame, Facts, Result
from crankwise.project.results.display import (
    Line,
    Screen,
    Table,
    note_lines,
    number,
    shortened,
    simulated_mark,
)
from crankwise.trainer.labelling.setup_checks import TdcEstimate

MAX_FILES_SHOWN = 20
MAX_CHANNELS_SHOWN = 60


class Simulation(Result):
    config: Path
    runs: int

    def screen(self) -> Screen:
        return [
            Line("Simulated", f"{self.runs} runs"),
            Line("Next", f'crankwise build "{self.config}"'),
        ]


class ChannelFacts(Facts):
    name: str
    unit: str
    shape: list[int]
    sample_rate_hz: float | None
    min: float | None
    mean: float | None
    max: float | None
    missing: int
    """How many of its values are gaps."""


class Inspection(Result):
    file: Path
    channels: list[ChannelFacts]
    plot: Path | None = None
    notes: list[str] = Field(default_factory=list)

    def screen(self) -> Screen:
        headings = ["channel", "unit", "length", "rate, Hz", "min", "mean", "max", "gaps"]
        rows = [
            [
                channel.name if channel.name == str(position) else f"{position} {channel.name}",
                channel.unit,
                " × ".join(map(str, channel.shape)),
                number(channel.sample_rate_hz, ".6g"),
                number(channel.min, ".4g"),
                number(channel.mean, ".4g"),
                number(channel.max, ".4g"),
                channel.missing or "",
            ]
            for position, channel in enumerate(self.channels, 1)
        ]
        screen: Screen = [Table(headings, shortened(rows, MAX_CHANNELS_SHOWN))]
        screen += note_lines(self.notes)
        if self.plot:
            screen.append(Line("Plot", str(self.plot)))
        return screen


class StarterConfig(Result):
    config: Path
    files: int
    to_supply: list[str]
    """The keys that only the user knows."""
    next: str
    """The command to run once they are filled in."""
    notes: list[str] = Field(default_factory=list)

    def screen(self) -> Screen:
        screen: Screen = [Line("Config", f"{self.config}, for {self.files} files")]
        if self.to_supply:
            screen.append(Line("Fill in", ", ".join(self.to_supply), "yellow"))
        screen += note_lines(self.notes)
        screen.append(Line("Next", f'crankwise {self.next} "{self.config}"'))
        return screen


class RunMeans(Facts):
    file: str
    cycles: int
    ca50: float | None
    imep_bar: float | None
    rpm: float | None


class ImepBand(Facts):
    from_deg: float
    to_deg: float
    cycles: int
    imep_bar: float


class ImepByCa50(Facts):
    """What helps to choose the class limits."""

    bands: list[ImepBand]
    falls: dict[str, float]
    """The CA50 at which IMEP has fallen by each share."""
    withheld: str | None
    """Why the data supports no such advice."""
    plot: Path | None = None


class Labelling(Result):
    table: DataFrame = Field(exclude=True)
    """The rows of labels.csv."""
    run_table: DataFrame = Field(exclude=True)
    """The rows of runs.csv."""
    mean_curves: DataFrame = Field(exclude=True)
    """The rows of curves.csv."""
    labels: Path
    runs: Path
    curves: Path
    page: Path
    simulated: bool
    cycles: int
    classes: dict[str, int]
    """How many cycles each has."""
    unlabelled: int
    files: list[RunMeans]
    limits_deg: list[float]
    uncertain: int
    """The cycles within 1° of a class limit."""
    imep_by_ca50: ImepByCa50
    tdc: TdcEstimate | None
    """Where the pressure puts TDC."""
    notes: list[str]

    def screen(self) -> Screen:
        screen: Screen = [self._runs_table()]
        if self.imep_by_ca50.bands and not self.limits_deg:
            screen.append(self._bands_table())
        screen.append(self._cycles_line())
        if self.limits_deg:
            screen.append(
                Line("Uncertain", f"{self.uncertain} cycles lie within 1° of a class limit")
            )
        if self.tdc:
            screen.append(Line("TDC", str(self.tdc)))
        screen += self._advice_on_limits()
        screen += note_lines(self.notes)
        screen.append(
            Line("Labels", f"{self.labels}, with {self.runs.name} and {self.curves.name}")
        )
        screen.append(Line("Page", str(self.page)))
        return screen

    def _runs_table(self) -> Table:
        rows = [
            [
                run.file,
                run.cycles,
                number(run.ca50, ".1f"),
                number(run.imep_bar, ".2f"),
                number(run.rpm, ".0f"),
            ]
            for run in self.files
        ]
        headings = ["file", "cycles", "mean CA50, deg", "IMEP, bar", "rpm"]
        return Table(headings, shortened(rows, MAX_FILES_SHOWN))

    def _bands_table(self) -> Table:
        rows = [
            [f"{band.from_deg:g} to {band.to_deg:g}", band.cycles, f"{band.imep_bar:.2f}"]
            for band in self.imep_by_ca50.bands
        ]
        return Table(["CA50, deg", "cycles", "mean IMEP, bar"], rows)

    def _cycles_line(self) -> Line:
        counts = [f"{count} {name}" for name, count in self.classes.items()]
        if self.unlabelled:
            counts.append(f"{self.unlabelled} without a class")
        return Line("Cycles", f"{self.cycles}{simulated_mark(self.simulated)}: {', '.join(counts)}")

    def _advice_on_limits(self) -> Screen:
        advice = self.imep_by_ca50
        screen: Screen = []
        if advice.falls:
            falls = ", ".join(f"{loss} at {angle:g}°" for loss, angle in advice.falls.items())
            screen.append(Line("IMEP", f"within a run it has fallen by {falls}"))
        elif advice.withheld and not self.limits_deg:
            text = f"no advice on limits, since {advice.withheld}. Choose them from a timing sweep."
            screen.append(Line("IMEP", text))
        if advice.plot:
            purpose = "" if self.limits_deg else " (for choosing [labels] ca50_limits_deg)"
            screen.append(Line("Plot", f"{advice.plot}{purpose}"))
        return screen

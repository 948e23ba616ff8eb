"""How well a program answered on labelled records: its classes, if any, and its estimates."""

from pydantic import Field

from crankwise.project.results.base import Facts
from crankwise.project.results.display import Line, Screen, Table, number

Interval = list[float] | None
"""The ends of a 95 % interval, or None where there are too few runs for one."""


class Estimated(Facts):
    """A quantity that the program estimates."""

    name: str
    """Its column in labels.csv and predictions.csv."""
    title: str
    unit: str

    def amount(self, value: float) -> str:
        """A value with its unit, such as 0.36° or 0.081 bar."""
        digits = f"{value:.2f}" if abs(value) >= 0.1 else f"{value:.2g}"
        return f"{digits}°" if self.unit == "deg" else f"{digits} {self.unit}".rstrip()

    def heading(self, prefix: str = "") -> str:
        """For an axis or a column, such as "Labelled CA50, deg"."""
        title = f"{prefix} {self.title}".lstrip()
        return f"{title}, {self.unit}" if self.unit else title


class Intervals(Facts):
    accuracy: Interval = None
    macro_f1: Interval = None
    f1: dict[str, Interval] = Field(default_factory=dict)
    rms: dict[str, Interval] = Field(default_factory=dict)


class Headline(Facts):
    accuracy: float | None = None
    """None, like `macro_f1`, for a program without classes."""
    macro_f1: float | None = None
    rms: dict[str, float | None] = Field(default_factory=dict)
    """The error of each estimate, in its own unit."""

    def sentence(self, estimates: list[Estimated]) -> str:
        parts = []
        if self.accuracy is not None and self.macro_f1 is not None:
            parts.append(f"{self.accuracy:.1%}, macro F1 {self.macro_f1:.2f}")
        for estimate in estimates:
            error = self.rms.get(estimate.name)
            if error is not None:
                parts.append(f"{estimate.title} {estimate.amount(error)} RMS")
        return ", ".join(parts)


class CylinderScores(Headline):
    cylinder: int


class Scores(Headline):
    """A record without a decision counts as a miss. Rates by class are None where undefined."""

    cycles: int = 0
    no_decision: float = 0.0
    """A share of the records."""
    statuses: dict[str, int] = Field(default_factory=dict)
    """How many records had each reason for no decision."""
    support: dict[str, int] = Field(default_factory=dict)
    precision: dict[str, float | None] = Field(default_factory=dict)
    recall: dict[str, float | None] = Field(default_factory=dict)
    f1: dict[str, float | None] = Field(default_factory=dict)
    confusion: list[list[int]] = Field(default_factory=list)
    """A row for each true class, and a column for each verdict."""
    total_cost: float | None = None
    rms_of_mean: dict[str, float | None] = Field(default_factory=dict)
    """The error of always answering with the mean."""
    coverage: dict[str, float | None] = Field(default_factory=dict)
    """The share of errors that lie within two stated deviations."""
    intervals: Intervals | None = None
    cylinders: list[CylinderScores] = Field(default_factory=list)
    held_out: str = ""
    """What the records are, in words."""
    files: list[str] = Field(default_factory=list)

    def blocks(self, records: str, estimates: list[Estimated]) -> Screen:
        """`records` is "cycles" or "windows"."""
        screen: Screen = []
        if self.support:
            screen.append(self._classes_table(records))
        if self.cylinders:
            screen.append(self._cylinders_table(estimates))
        if self.accuracy is not None:
            screen.append(self._accuracy_line())
        for estimate in estimates:
            screen += self._error_lines(estimate)
        if self.statuses:
            reasons = ", ".join(f"{count} {name}" for name, count in self.statuses.items())
            misses = ", which count as misses" if self.support else ""
            text = f"no decision on {self.no_decision:.1%}{misses}: {reasons}"
            screen.append(Line("Withheld", text))
        return screen

    def _classes_table(self, records: str) -> Table:
        rows = [
            [
                name,
                count,
                number(self.precision[name], ".2f"),
                number(self.recall[name], ".2f"),
                number(self.f1[name], ".2f"),
            ]
            for name, count in self.support.items()
        ]
        return Table(["class", records, "precision", "recall", "F1"], rows)

    def _cylinders_table(self, estimates: list[Estimated]) -> Table:
        headings = ["cylinder"]
        if self.support:
            headings += ["accuracy", "macro F1"]
        headings += [f"{estimate.heading()} RMS" for estimate in estimates]

        rows = []
        for scores in self.cylinders:
            row = [str(scores.cylinder)]
            if self.support:
                row += [number(scores.accuracy, ".1%"), number(scores.macro_f1, ".2f")]
            row += [number(scores.rms.get(estimate.name), ".3g") for estimate in estimates]
            rows.append(row)
        return Table(headings, rows)

    def _accuracy_line(self) -> Line:
        text = f"{self.accuracy:.1%} as integer C"
        if self.intervals and self.intervals.accuracy:
            low, high = self.intervals.accuracy
            text += f" (95 %: {low:.1%} to {high:.1%})"
        return Line("Accuracy", f"{text}, macro F1 {number(self.macro_f1, '.2f')}")

    def _error_lines(self, estimate: Estimated) -> Screen:
        error = self.rms.get(estimate.name)
        if error is None:
            return []
        text = f"{estimate.amount(error)} RMS from the labelled one"
        error_of_mean = self.rms_of_mean.get(estimate.name)
        if error_of_mean is not None:
            text += f" (guessing the mean: {estimate.amount(error_of_mean)})"
        coverage = self.coverage.get(estimate.name)
        if coverage is not None:
            text += f"; {coverage:.0%} within two deviations"
        return [Line(estimate.title, text)]

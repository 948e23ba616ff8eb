"""The results of `train`, `build`, `compare` and `explain`."""

from itertools import groupby
from pathlib import Path
from typing import Any

from pydantic import Field

from crankwise.codegen.program import Program
from crankwise.project.documents import Document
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
from crankwise.project.results.firmware import Equivalence, Generation, Memory, Timing
from crankwise.project.results.scores import Estimated, Headline, Scores

MAX_PARTS_SHOWN = 10
POOR_FIT = 0.5  # R², below which a linear surrogate explains less than it misses


class ModelFacts(Facts):
    kind: str
    parameters: dict[str, Any]
    backend: str
    set: list[str]
    features: list[str]
    chosen_features: dict[str, Any]
    """The settings under [features] that cross-validation chose."""
    agreement_with_float: float | None

    def line(self) -> Line:
        text = f"{self.kind} on {len(self.features)} features"
        if self.agreement_with_float is not None:
            text += f"; agrees with floating point on {self.agreement_with_float:.2%}"
        if self.backend == "emlearn":
            text += "; emlearn takes a hard vote, where scikit-learn averages"
        return Line("Model", text)


class Tuning(Facts):
    method: str
    trials: int
    parameters: dict[str, Any]
    scores: Headline
    """Of the chosen trial, on the pooled out-of-fold predictions."""

    def choices(self) -> list[str]:
        return [
            f"{key} = {value:.3g}" if isinstance(value, float) else f"{key} = {value}"
            for key, value in self.parameters.items()
        ]


class Candidate(Facts):
    """One of the kinds that `kind = "auto"` tried."""

    kind: str
    merit: float


class ScoredModel(Result):
    """What `train` and `build` both give."""

    summary: Document = Field(exclude=True)
    """What summary.json holds."""
    program: Program = Field(exclude=True)
    """What model.json holds."""
    estimates: list[Estimated] = Field(exclude=True)
    name: str
    classes: list[str]
    simulated: bool
    records: str
    """Whether they are "cycles" or "windows"."""
    model: ModelFacts
    test: Scores
    speeds_held_out: Scores | None = None
    """Cross-validated with whole speeds unseen, where the test runs share training's speeds."""
    without_augmentation: Scores | None = None
    baseline: Scores | None = None
    """The HCCI paper's six features, on the same runs."""
    tuning: Tuning | None = None
    candidates: list[Candidate] = Field(default_factory=list)
    uncertain_labels: int = 0
    """The cycles within 1° of a class limit."""
    notes: list[str]

    def score_screen(self) -> Screen:
        tested = f"{self.test.cycles} {self.records} of {self.test.held_out}"
        screen: Screen = [Heading(f"{self.name}: {tested}{simulated_mark(self.simulated)}")]
        screen += self.test.blocks(self.records, self.estimates)
        for condition, scores in self.other_scores().items():
            topic = "Baseline" if scores is self.baseline else "Also"
            screen.append(Line(topic, f"{condition}: {scores.sentence(self.estimates)}"))
        if self.tuning:
            choices = ", ".join(self.tuning.choices())
            screen.append(Line("Tuning", f"{self.tuning.trials} trials chose {choices}"))
        return [*screen, self.model.line(), *note_lines(self.notes)]

    def other_scores(self) -> dict[str, Scores]:
        """Those that stand beside the headline, by how they were measured."""
        others = {
            "with whole speeds held out": self.speeds_held_out,
            "without augmentation": self.without_augmentation,
            "the paper's six features": self.baseline,
        }
        return {condition: scores for condition, scores in others.items() if scores}


class Training(ScoredModel):
    model_file: Path

    def screen(self) -> Screen:
        return [*self.score_screen(), Line("Saved", str(self.model_file))]


class Build(ScoredModel, Generation):
    verify: Equivalence
    timing: Timing | None = None
    """None, like `memory`, where the firmware is broken."""
    memory: Memory | None = None
    report: Path

    def screen(self) -> Screen:
        screen = [*self.score_screen(), *self.verify.lines()]
        if self.timing and self.memory:
            screen += [*self.timing.lines(), self.memory.line()]
        return [*screen, *Generation.screen(self), Line("Report", str(self.report))]


class ComparedModel(Facts):
    group: str
    """The folder of recordings, with [compare] by_folder."""
    name: str
    features: str
    test: Headline | None = None
    """None where the model was refused, as the remark explains."""
    random: list[Headline | None]
    """For each of the random splits."""
    instructions: int | None = None
    flash_bytes: int | None = None
    summed: bool = False
    """Its costs are the sum of its model's and its front end's, which were measured apart."""
    remark: str

    def title(self) -> str:
        return f"{self.group}: {self.features}" if self.group else self.features

    def cells(self) -> list[str]:
        if not self.test:
            return [self.name, "-", "-", "-", "-"]
        splits = [scores for scores in self.random if scores]
        if len(splits) == 1:
            at_random = _brief(splits[0])
        else:  # several splits leave no room for more than one figure each
            at_random = " ".join(_brief(scores).split()[0].rjust(5) for scores in splits)
        costs = [number(self.instructions, ","), number(self.flash_bytes, ",")]
        return [self.name, _brief(self.test), at_random, *costs]


def _brief(scores: Headline) -> str:
    if scores.accuracy is not None:
        return f"{scores.accuracy:.1%} {number(scores.macro_f1, '.2f')}"
    return " ".join(number(error, ".3g") for error in scores.rms.values())


class Comparison(Result):
    frame: DataFrame = Field(exclude=True)
    """The rows of compare.csv."""
    name: str
    simulated: bool
    held_out: str
    random_shares: list[float]
    rows: list[ComparedModel]
    table: Path

    def screen(self) -> Screen:
        title = f"{self.name}{simulated_mark(self.simulated)}: {self._shown()} as integer C"
        screen: Screen = [Heading(title)]
        splits = [f"{100 - 100 * share:g}/{100 * share:g}" for share in self.random_shares]
        headings = ["model", "by run", "random\n" + " ".join(splits), "instructions", "flash, B"]
        for group_title, group in groupby(self.rows, ComparedModel.title):
            rows = list(group)
            screen += [Line("Features", group_title), Table(headings, [r.cells() for r in rows])]
            screen += note_lines(f"{row.name}: {row.remark}" for row in rows if row.remark)
        warning = "a random split shares runs with training, and flatters"
        screen.append(Line("Split", f"by run means {self.held_out}; {warning}"))
        if any(row.summed for row in self.rows):
            screen.append(Line("Costs", "are sums of parts; `build` measures a program whole"))
        screen.append(Line("Table", str(self.table)))
        return screen

    def _shown(self) -> str:
        scores = next(row.test for row in self.rows if row.test)
        if scores.accuracy is not None:
            return "accuracy and macro F1"
        return f"RMS error of {', '.join(scores.rms)}"


class WeighedPart(Facts):
    name: str
    weight: float
    """Above 0 where it speaks for the verdict. The magnitudes add up to 1."""


class Explanation(Result):
    title: str
    verdict: str
    parts: list[WeighedPart]
    """The features or stretches of signal, the weightiest first."""
    fit: float
    """The R² of the linear surrogate."""
    plot: Path

    def screen(self) -> Screen:
        rows = [
            [part.name, f"{abs(part.weight):.0%}", "for" if part.weight > 0 else "against"]
            for part in self.parts[:MAX_PARTS_SHOWN]
        ]
        fit = f"the linear surrogate has R² {self.fit:.2f}"
        if self.fit < POOR_FIT:
            fit += "; the model is far from linear here, so trust the order more than the weights"
        return [
            Heading(self.title),
            Table(["part", "weight", "the verdict"], rows),
            Line("Fit", fit),
            Line("Plot", str(self.plot)),
        ]

"""What a result is shown with, in a terminal and in Jupyter alike. Users' text stays text."""

import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from html import escape
from typing import Any, Literal

from rich import box
from rich.cells import cell_len
from rich.console import Console, JustifyMethod
from rich.table import Table as Grid
from rich.text import Text

Colour = Literal["", "green", "yellow", "red"]

TOPIC_COLUMNS = 10
TEXT_COLUMNS = 100
# Readable on a light and on a dark page.
HTML_COLOURS = {"": "inherit", "green": "#009e73", "yellow": "#b87f00", "red": "#d55e00"}


@dataclass(frozen=True)
class Heading:
    text: str

    def print(self, console: Console) -> None:
        console.print(Text(self.text + "\n", style="bold"), soft_wrap=True)

    def html(self) -> str:
        return f"<h4>{escape(self.text)}</h4>"


@dataclass(frozen=True)
class Line:
    topic: str
    text: str
    colour: Colour = ""

    def print(self, console: Console) -> None:
        topic = self.topic.ljust(TOPIC_COLUMNS - 1) + " "
        console.print(Text.assemble((topic, "bold"), (self.text, self.colour)), soft_wrap=True)

    def html(self) -> str:
        topic = f'<b style="flex: 0 0 7em">{escape(self.topic)}</b>'
        text = f'<span style="color: {HTML_COLOURS[self.colour]}">{escape(self.text)}</span>'
        return f'<div style="display: flex">{topic}{text}</div>'


@dataclass(frozen=True)
class Table:
    headings: Sequence[str]
    rows: Sequence[Sequence[Any]]

    def print(self, console: Console) -> None:
        grid = Grid(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for column, heading in enumerate(self.headings):
            justify: JustifyMethod = "right" if column else "left"
            grid.add_column(Text(heading), justify=justify, min_width=self._longest_word(column))
        for row in self.rows:
            grid.add_row(*(Text(str(cell)) for cell in row))
        console.print(grid, soft_wrap=False, crop=False)
        console.print()

    def _longest_word(self, column: int) -> int:
        """A line that is too long for the terminal reads better than broken names and numbers."""
        cells = [row[column] for row in (self.headings, *self.rows) if column < len(row)]
        return max((cell_len(word) for cell in cells for word in str(cell).split()), default=0)

    def html(self) -> str:
        rows = [_html_row("th", self.headings), *(_html_row("td", row) for row in self.rows)]
        return f'<table style="margin-left: 0">{"".join(rows)}</table>'


Block = Heading | Line | Table
Screen = list[Block]


def _html_row(tag: str, cells: Iterable[Any]) -> str:
    return "<tr>" + "".join(f"<{tag}>{escape(str(cell))}</{tag}>" for cell in cells) + "</tr>"


def plain_text(screen: Screen) -> str:
    text = io.StringIO()
    console = Console(file=text, width=TEXT_COLUMNS, color_system=None, force_jupyter=False)
    for block in screen:
        block.print(console)
    return text.getvalue().rstrip()


def number(value: float | None, form: str) -> str:
    """The value in a format such as ".2f", or a dash where there is none."""
    return "-" if value is None else format(value, form)


def shortened(rows: list[list[Any]], most: int) -> list[list[Any]]:
    """A table's first rows, and one that counts the others."""
    if len(rows) <= most:
        return rows
    return [*rows[:most], [f"and {len(rows) - most} more"]]


def note_lines(notes: Iterable[str]) -> Screen:
    return [Line("Note", note, "yellow") for note in notes]


def simulated_mark(simulated: bool) -> str:
    return " (simulated data)" if simulated else ""

"""A user's table with a row for each file, cycle or firing: its CA50, label or other numbers."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from crankwise.codegen.errors import InputError
from crankwise.codegen.fixed import Floats
from crankwise.trainer.config.labels import Labels
from crankwise.trainer.labelling.columns import COLUMNS
from crankwise.trainer.labelling.table_files import match_files
from crankwise.trainer.labelling.table_headings import (
    TableColumn,
    TableText,
    no_values_error,
    read_table_text,
)
from crankwise.trainer.labelling.table_values import TableCells, quantity_name
from crankwise.trainer.readers import ReadOptions
from crankwise.trainer.readers.decoding import did_not_decode, undecoded_message
from crankwise.trainer.readers.grids import Line
from crankwise.trainer.readers.headings import cell_at
from crankwise.trainer.readers.numerals import is_missing
from crankwise.trainer.readers.tables import SUMMARY_WORDS
from crankwise.trainer.sources import Source


class Place(NamedTuple):
    """What a row is about. None stands for every cycle, or every cylinder."""

    run: str
    cycle: int | None
    cylinder: int | None


class LabelTable:
    def __init__(
        self,
        path: Path,
        labels: Labels,
        cylinders: int,
        options: ReadOptions,
        sources: list[Source],
    ) -> None:
        self.path = path
        self._cylinders = cylinders
        self._notes: list[str] = []
        self._used_rows: set[int] = set()
        text = read_table_text(path, labels, options)
        runs = [source.name for source in sources]
        run_by_cell = self._match_files(text, runs)
        lines = [line for line in text.lines if _has_entries(line, text, run_by_cell)]
        if not lines:
            raise InputError(f"{path} has headings and no rows. Export it again.")
        self._cells = TableCells(path, lines, text.decimal)
        self._check_width(text.width)
        self._values = self._read_values(text, labels.table_tdc_deg)
        self._rows = self._row_by_place(self._places(text, run_by_cell, runs))

    @property
    def quantities(self) -> list[str]:
        """The table's further numeric columns, by their names in labels.csv."""
        return [name for name in self._values.columns if name not in ("ca50", "label")]

    def _match_files(self, text: TableText, runs: list[str]) -> dict[str, str]:
        if "file" not in text.roles:
            return {}
        index = text.roles["file"].index
        first_lines = {cell_at(line.cells, index): line.number for line in reversed(text.lines)}
        return match_files(self.path, first_lines, runs)

    def _check_width(self, width: int) -> None:
        """A decimal comma among commas would leave 12 of 12,5."""
        for row, line in enumerate(self._cells.lines):
            if cell_at(line.cells, width):
                raise self._cells.error(
                    row,
                    f"{line.cells[width]!r} stands under no heading. Give that column one, "
                    "or put quotes around a cell that holds the separator.",
                )

    def _read_values(self, text: TableText, tdc_deg: float) -> pl.DataFrame:
        cells = self._cells
        ca50 = np.full(len(cells.lines), np.nan)
        labels: list[str | None] = [None] * len(cells.lines)
        if "ca50" in text.roles:
            ca50 = cells.ca50(text.roles["ca50"], tdc_deg)
        if "label" in text.roles:
            labels = cells.labels(text.roles["label"])
        quantities: dict[str, Floats] = {}
        for column in filter(cells.is_numeric, text.others):
            name = quantity_name(column)
            if name in quantities:
                name = f"{name}_{column.index + 1}"
            # A column that may never be used is no reason to stop.
            try:
                quantities[name] = self._quantity(column, name, tdc_deg)
            except InputError as error:
                self._notes.append(f"Column {column.index + 1} is left out of labels.csv. {error}")
        if not (quantities or text.roles.keys() & {"ca50", "label"}):
            raise InputError(self._notes[0]) if self._notes else no_values_error(self.path)
        columns = {"ca50": ca50, "label": pl.Series(labels, dtype=pl.String), **quantities}
        return pl.DataFrame(columns).fill_nan(None)

    def _quantity(self, column: TableColumn, name: str, tdc_deg: float) -> Floats:
        for heading in filter(did_not_decode, (column.name, column.unit)):
            raise InputError(f"{self.path}: {undecoded_message(heading)}")
        is_crank_angle = name in COLUMNS and COLUMNS[name].unit == "deg"
        cells = self._cells
        numbers = cells.angles(column, tdc_deg) if is_crank_angle else cells.numbers(column)
        for row, cell in enumerate(cells.texts(column)):
            if cell and np.isnan(numbers[row]) and not is_missing(cell):
                raise cells.error(row, f"{cell!r} is no number. Repair that line.")
        return numbers

    def _places(self, text: TableText, run_by_cell: dict[str, str], runs: list[str]) -> list[Place]:
        cells = self._cells
        cycles = cells.counts(text.roles.get("cycle"))
        if 0 in cycles:
            cycles = [None if cycle is None else cycle + 1 for cycle in cycles]
        cylinders = cells.counts(text.roles.get("cylinder"))
        if 0 in cylinders:
            raise cells.error(cylinders.index(0), "cylinders count from 1. Renumber them.")
        if "file" in text.roles:
            files = cells.texts(text.roles["file"])
            if "" in files:
                raise cells.error(files.index(""), "it names no file. Fill the name into each row.")
            names = [run_by_cell.get(cell, cell) for cell in files]
        elif len(runs) == 1:
            names = runs * len(cycles)
        else:
            raise cells.error(
                0, "there are several recordings, so the table needs a column called file."
            )
        return [Place(*place) for place in zip(names, cycles, cylinders, strict=True)]

    def _row_by_place(self, places: list[Place]) -> dict[Place, int]:
        rows: dict[Place, int] = {}
        for row, place in enumerate(places):
            earlier = rows.setdefault(place, row)
            if earlier != row:
                self._check_repeat(earlier, row)
        return rows

    def _check_repeat(self, earlier: int, row: int) -> None:
        values = self._values
        differing = [name for name in values.columns if values[earlier, name] != values[row, name]]
        error = self._cells.error(
            row, "it repeats an earlier row's file and cycle. Check the file and cycle columns."
        )
        has_classes = values[row, "ca50"] is not None or values[row, "label"] is not None
        if differing and (not has_classes or {"ca50", "label"} & set(differing)):
            raise error
        if differing:
            self._values = values.drop(differing)
            self._notes.append(f"labels.csv goes without {', '.join(differing)}. {error}")

    def _row(self, run: str, cycle: int, cylinder: int) -> int | None:
        """The most specific one. A CA50 belongs to one cylinder, so with several it must say."""
        for place in (Place(run, n, c) for n in (cycle, None) for c in (cylinder, None)):
            row = self._rows.get(place)
            if row is None:
                continue
            if place.cylinder or self._cylinders == 1 or self._values[row, "ca50"] is None:
                return row
        return None

    def entries(
        self, source: Source, cycles: Iterable[int], cylinders: Iterable[int]
    ) -> pl.DataFrame:
        """A row for each firing, with `ca50`, `label` and the `quantities`, or with nulls."""
        firings = zip(cycles, cylinders, strict=True)
        rows = [self._row(source.name, cycle, cylinder) for cycle, cylinder in firings]
        self._used_rows.update(row for row in rows if row is not None)
        return self._values.select(pl.all().gather(pl.Series(rows, dtype=pl.UInt32)))

    def notes(self) -> list[str]:
        """What was left out, once every run has had its entries."""
        unused = [place for place, row in self._rows.items() if row not in self._used_rows]
        of_this_engine = [place for place in unused if (place.cylinder or 1) <= self._cylinders]
        notes = list(self._notes)
        if len(of_this_engine) < len(unused):
            notes.append(
                f"{len(unused) - len(of_this_engine)} rows of {self.path.name} are left out, since "
                f"their cylinder is past the {self._cylinders} of [engine] firing_order."
            )
        if of_this_engine:
            first = of_this_engine[0]
            example = f"{first.run}, cycle {first.cycle}" if first.cycle else first.run
            notes.append(
                f"{len(of_this_engine)} rows of {self.path.name} match no whole cycle, such as "
                f"{example}. Check that its cycle 1 is each recording's first whole cycle."
            )
        return notes


def _has_entries(line: Line, text: TableText, run_by_cell: dict[str, str]) -> bool:
    """A row of totals has none, and nor has a note under the table."""
    if "cycle" in text.roles:
        cycle = cell_at(line.cells, text.roles["cycle"].index)
        if not re.search(r"\d", cycle):
            return False
    if "file" in text.roles and cell_at(line.cells, text.roles["file"].index) in run_by_cell:
        return True
    filled = [cell for cell in line.cells if cell]
    is_note = len(filled) == 1 and not filled[0].isdecimal()
    is_total = "file" in text.roles and re.match(SUMMARY_WORDS, filled[0])
    return not (is_note or is_total)

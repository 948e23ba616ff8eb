"""The cells of a label table as cycle numbers, labels, angles and other quantities."""

import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from crankwise.codegen.errors import InputError
from crankwise.codegen.fixed import Floats
from crankwise.trainer import units
from crankwise.trainer.labelling.columns import COLUMNS
from crankwise.trainer.labelling.table_headings import ROLES, TableColumn
from crankwise.trainer.readers.decoding import did_not_decode, undecoded_message
from crankwise.trainer.readers.grids import Line
from crankwise.trainer.readers.headings import cell_at
from crankwise.trainer.readers.names import plain, tidy_label
from crankwise.trainer.readers.numerals import decimal_mark, is_missing, is_number, parse_numbers

# No burn is half done further from TDC, so such a table counts from somewhere else.
MAX_CA50_DEG = 120
# The recordings give these columns of labels.csv, so a table's go by another name.
TAKEN_NAMES = (*ROLES, "rpm", "excluded")
# Enough of a table to show its decimal mark.
DECIMAL_SAMPLE_LINES = 200
_WHOLE = re.compile(r"\+?(\d+)([.,]0*)?")
_IN_THOUSANDS = re.compile(r"[1-9]\d{0,2}([.,' \u00a0\u202f]\d{3})+")
_BEFORE_TDC = re.compile(r"(before|b)(?=\W*f?tdc)|v(?=\W*z?ot)", re.IGNORECASE)


def quantity_name(column: TableColumn) -> str:
    """Its heading in labels.csv: `IMEP [bar]` is `imep_bar`, and `NOx` stays as it is."""
    unit = "" if units.is_blank(column.unit) else column.unit
    known = COLUMNS.get(plain(column.name)) or COLUMNS.get(column.name.lower())
    if known and (units.same_unit(unit, known.unit) or _is_angle(unit, known.unit)):
        name = known.name
    elif column.name.isidentifier() and not unit:
        name = column.name
    else:
        spelled_unit = unit.replace("%", "percent").replace("°", "deg ").replace("/", " per ")
        words = re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", column.name).lower())
        unit_words = re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", spelled_unit).lower())
        has_unit = bool(unit_words) and words[-len(unit_words) :] == unit_words
        name = "_".join(words if has_unit else words + unit_words) or f"column_{column.index + 1}"
    return f"table_{name}" if name.lower() in TAKEN_NAMES else name


def _is_angle(unit: str, known_unit: str) -> bool:
    return known_unit == "deg" and bool(units.size_of(_BEFORE_TDC.sub("a", unit), units.ANGLE))


@dataclass(frozen=True)
class TableCells:
    path: Path
    lines: list[Line]
    decimal: str | None

    def error(self, row: int, message: str) -> InputError:
        return InputError(f"{self.path}, line {self.lines[row].number}: {message}")

    def texts(self, column: TableColumn) -> list[str]:
        return [cell_at(line.cells, column.index) for line in self.lines]

    def counts(self, column: TableColumn | None) -> list[int | None]:
        """The numbers of cycles or cylinders."""
        if column is None:
            return [None] * len(self.lines)
        cells = self.texts(column)
        # 1.000 is a thousand, unless the whole column has three decimals.
        has_decimals = all(re.search(r"[.,]000$", cell) for cell in cells if cell)
        counts: list[int | None] = []
        for row, cell in enumerate(cells):
            whole = _WHOLE.fullmatch(cell)
            if _IN_THOUSANDS.fullmatch(cell) and not has_decimals:
                counts.append(int(re.sub(r"\D", "", cell)))
            elif whole or not cell:
                counts.append(int(whole[1]) if whole else None)
            else:
                raise self.error(
                    row, f"{cell!r} is no number of a cycle or cylinder. Repair that line."
                )
        return counts

    def labels(self, column: TableColumn) -> list[str | None]:
        """Each in one spelling, so that 1 and 1.0 are one class."""
        labels: list[str | None] = []
        for row, cell in enumerate(self.texts(column)):
            if did_not_decode(cell):
                raise self.error(row, f"the label {undecoded_message(cell)}")
            labels.append(tidy_label(re.sub(r"^(-?\d+)[.,]0{1,2}$", r"\1", cell)))
        return labels

    def angles(self, column: TableColumn, tdc_deg: float) -> Floats:
        """Degrees after firing TDC. No angle is in thousands, so a comma marks decimals."""
        cells = pl.Series(self.texts(column), dtype=pl.String)
        cells = cells.str.replace(r"(?i)(\d)\s*(°|deg).*", "${1}").str.replace(",", ".")
        angles = parse_numbers(cells, ".").to_numpy()
        stated_unit = column.unit or units.split_suffix(column.name, units.ANGLE)[1]
        unit = _BEFORE_TDC.sub("a", stated_unit)
        degrees_per_unit = 1.0 if units.is_blank(unit) else units.size_of(unit, units.ANGLE)
        if did_not_decode(unit):
            raise InputError(f"{self.path}: {undecoded_message(unit)}")
        if degrees_per_unit is None:
            raise InputError(
                f"{self.path}: {column.name!r} is in {stated_unit!r}, which is no unit of angle "
                f"that crankwise knows. {units.ANGLE.way_out}"
            )
        sign = 1 if unit == stated_unit else -1
        return sign * angles * degrees_per_unit - tdc_deg

    def ca50(self, column: TableColumn, tdc_deg: float) -> Floats:
        angles = self.angles(column, tdc_deg)
        for row, cell in enumerate(self.texts(column)):
            if np.isinf(angles[row]) or (np.isnan(angles[row]) and cell and not is_missing(cell)):
                raise self.error(row, f"{cell!r} is no CA50. Repair that line.")
            if abs(angles[row]) > MAX_CA50_DEG:
                raise self.error(
                    row,
                    f"a CA50 of {cell} is not near TDC. "
                    "If it calls TDC 360, set [labels] table_tdc_deg.",
                )
        return angles

    def is_numeric(self, column: TableColumn) -> bool:
        filled = [cell for cell in self.texts(column) if cell and not is_missing(cell)]
        return 2 * sum(map(is_number, filled)) > len(filled)

    def numbers(self, column: TableColumn) -> Floats:
        """NaN where a cell has none. Other columns show the decimal mark where this one cannot."""
        cells = self.texts(column)
        decimal = self.decimal
        if decimal is None:
            neighbours = (cell for line in self.lines[:DECIMAL_SAMPLE_LINES] for cell in line.cells)
            decimal = decimal_mark(self.path, [*cells, *neighbours])
        numbers = parse_numbers(pl.Series(cells, dtype=pl.String), decimal or ".").to_numpy()
        return np.where(np.isfinite(numbers), numbers, np.nan)

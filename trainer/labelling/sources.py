"""Labels that come from outside the recording: its name, its folder, or a table."""

import csv
import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from crankwise.codegen.errors import InputError
from crankwise.trainer.config import Config, SettingError
from crankwise.trainer.readers import opening
from crankwise.trainer.readers.names import plain
from crankwise.trainer.readers.text import text_of
from crankwise.trainer.readers.workbooks import read_workbook, sheets
from crankwise.trainer.sources import Source, label_table
from crankwise.trainer.units import split_unit

HEADINGS = {
    "file": r"file(name)?|run|recording|test",
    "cycle": r"(cycle|window)(no\.?|nr\.?|number|#)?",
    "cylinder": r"cyl(inder)?",
    "ca50": r"(ca|mfb|ai)50%?",
    "label": r"label|class",
}
Key = tuple[str, int | None, int | None]


def labels_from_names(config: Config, sources: list[Source]) -> dict[str, str]:
    labels = config.labels
    names = {
        s.name: (
            s.path.absolute().parent.name if labels.source == "folder" else s.path.stem
        ).strip()
        for s in sources
    }
    if labels.pattern:
        found = {key: re.search(labels.pattern, name) for key, name in names.items()}
        for key in (key for key, match in found.items() if not match):
            raise SettingError(
                f"[labels] pattern finds no label in {key}. Change it, or leave that file out."
            )
        return {key: match[match.lastindex or 0] for key, match in found.items() if match}
    if labels.source == "folder":
        return names
    # knock_01 and knock (2) are takes of knock, unless the numbers are all that tells the files apart.
    takes = {
        key: re.sub(r"(?<=[^\W\d_])[ _\-]+\(?\d+\)?$", "", name) for key, name in names.items()
    }
    return takes if len(set(takes.values())) > 1 else names


class LabelTable:
    """A row for each file, cycle or firing, with its CA50 or its label."""

    def __init__(self, config: Config, sources: list[Source]) -> None:
        self._config, self.path = config, label_table(config)[0]
        self._rows: dict[Key, tuple[float | None, str | None]] = {}
        self._sources, self._used = sources, set[Key]()
        self._files: dict[str, str] = {}
        rows = list(self._read())
        if not rows:
            raise InputError(f"{self.path} has headings and no rows. Export it again.")
        from_zero = any(self._whole(line, row.get("cycle")) == 0 for line, row in rows)
        for line, row in rows:
            cycle, cylinder = (self._whole(line, row.get(key)) for key in ("cycle", "cylinder"))
            key = (
                self._file(line, row.get("file")),
                None if cycle is None else cycle + from_zero,
                cylinder,
            )
            entry = self._ca50(line, row.get("ca50", "")), row.get("label") or None
            if self._rows.setdefault(key, entry) != entry:
                raise self._error(
                    line,
                    "it repeats an earlier row's file and cycle. Check the file and cycle columns.",
                )

    def _error(self, line: int, message: str) -> InputError:
        return InputError(f"{self.path}, line {line}: {message}")

    def _grids(self) -> Iterator[list[list[str]]]:
        with opening(self.path) as reader:
            if reader is read_workbook:
                grids = list(sheets(self.path, self._config.data.decimal).values())
            else:
                lines = text_of(self.path).split("\n")
                grids = [
                    list(csv.reader(lines, delimiter=mark, skipinitialspace=True))
                    for mark in ";\t,| "
                ]
        yield from grids

    def _read(self) -> Iterator[tuple[int, dict[str, str]]]:
        labels = self._config.labels
        value = "ca50" if labels.ca50_limits_deg else "label"

        def meaning(column: int, cell: str) -> str | None:
            if labels.column in (column + 1, cell) or plain(str(labels.column)) == plain(
                split_unit(cell)[0]
            ):
                return (
                    "ca50" if re.fullmatch(HEADINGS["ca50"], plain(split_unit(cell)[0])) else value
                )
            known = (
                key
                for key, form in HEADINGS.items()
                if re.fullmatch(form, plain(split_unit(cell)[0]))
            )
            return next((key for key in known if not (labels.column and key == value)), None)

        for grid in self._grids():
            for first, headings in enumerate(grid[:200]):
                keys = [meaning(column, cell.strip()) for column, cell in enumerate(headings)]
                if {"file", "cycle"} & set(keys) and {"ca50", "label"} & set(keys):
                    for line, cells in enumerate(grid[first + 1 :], first + 2):
                        row = {
                            key: cell.strip() for key, cell in zip(keys, cells, strict=False) if key
                        }
                        place = row.get("cycle", "1") if "cycle" in row or row.get("file") else ""
                        if re.search(r"\d", place):  # not a row of units, a total or an empty one
                            yield line, row
                    return
        raise InputError(
            f"{self.path} has no row of headings with file or cycle, and with ca50 or label. Rename its columns, "
            "or name the one that holds the values as [labels] column."
        )

    def _whole(self, line: int, cell: str | None) -> int | None:
        if cell and not re.fullmatch(r"\d+([.,]0*)?", cell):
            raise self._error(
                line, f"{cell!r} is no number of a cycle or cylinder. Repair that line."
            )
        return int(re.split("[.,]", cell)[0]) if cell else None

    def _ca50(self, line: int, cell: str) -> float | None:
        if cell.lower() in ("", "-", "nan", "n/a", "#n/a"):
            return None
        if not re.fullmatch(r"[+\-−]?\d*[.,]?\d+([eE][+\-]?\d+)?", cell):
            raise self._error(line, f"{cell!r} is no CA50. Repair that line.")
        angle = float(cell.replace(",", ".").replace("−", "-")) - self._config.labels.table_tdc_deg
        if abs(angle) > 120:
            raise self._error(
                line,
                f"a CA50 of {cell} is not near TDC. If it calls TDC 360, set [labels] table_tdc_deg.",
            )
        return angle

    def _file(self, line: int, cell: str | None) -> str:
        """The recording that a cell means: by its path, its name, or its name without a suffix."""
        if cell is None and len(self._sources) > 1:
            raise self._error(
                line, "there are several recordings, so the table needs a column called file."
            )
        if cell is not None and cell not in self._files:
            wanted = PurePosixPath(cell.removeprefix("'").replace("\\", "/").casefold())
            paths = [
                (PurePosixPath(source.name.casefold()), source.name) for source in self._sources
            ]
            tests = (
                lambda p: p == wanted,
                lambda p: p.name == wanted.name,
                lambda p: p.stem in (wanted.name, wanted.stem),
            )
            found = next(
                filter(None, ([name for path, name in paths if test(path)] for test in tests)),
                [cell],
            )
            if len(found) > 1:
                raise self._error(
                    line, f"{cell!r} fits both {found[0]} and {found[1]}. Give its folder too."
                )
            self._files[cell] = found[0]
        return self._sources[0].name if cell is None else self._files[cell]

    def entry(self, source: Source, cycle: int, cylinder: int) -> tuple[float | None, str | None]:
        """A CA50 belongs to one cylinder, so with several only a row that names it counts."""
        for key in ((source.name, n, c) for n in (cycle, None) for c in (cylinder, None)):
            if key in self._rows and (
                key[2] or self._rows[key][0] is None or len(self._config.firing_deg) == 1
            ):
                self._used.add(key)
                return self._rows[key]
        return None, None

    def notes(self) -> list[str]:
        unused = sorted(self._rows.keys() - self._used, key=str)
        if not unused:
            return []
        first = unused[0][0] + (f", cycle {unused[0][1]}" if unused[0][1] else "")
        return [
            f"{len(unused)} rows of {self.path.name} match no whole cycle, such as {first}. Check that its "
            "cycle 1 is each recording's first whole cycle."
        ]

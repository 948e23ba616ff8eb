"""Which recording a label table means by each name in its column of files."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath

from crankwise.codegen.errors import InputError
from crankwise.trainer.readers.decoding import did_not_decode, undecoded_message

_SUFFIX = re.compile(r"\.\d?[a-z]\w*$")  # the 5 of "load 2.5" is none


def _comparable(name: str) -> PurePosixPath:
    """A spreadsheet puts an apostrophe before text, and macOS takes the dots off an ö."""
    text = unicodedata.normalize("NFC", name.removeprefix("'").replace("\\", "/"))
    return PurePosixPath(" ".join(text.casefold().split()))


def _spellings(path: PurePosixPath) -> list[str]:
    """From the most exact to the loosest. A spreadsheet turns 007 into 7."""
    stem = _SUFFIX.sub("", path.name)
    as_number = re.sub(r"^0*(\d+)([.,]0+)?$", r"\1", stem)
    return [path.name, stem, as_number]


def _shared_folders(first: PurePosixPath, second: PurePosixPath) -> int:
    count = 0
    for one, other in zip(first.parts[-2::-1], second.parts[-2::-1], strict=False):
        if one != other:
            break
        count += 1
    return count


def match_files(table: Path, first_lines: Mapping[str, int], runs: Sequence[str]) -> dict[str, str]:
    """The run for each cell that fits one. `first_lines` has each cell's line, for messages."""
    paths = {run: _comparable(run) for run in runs}
    runs_by_spelling: dict[tuple[int, str], list[str]] = defaultdict(list)
    for run, path in paths.items():
        for looseness, spelling in enumerate(_spellings(path)):
            runs_by_spelling[looseness, spelling].append(run)

    matches = {}
    for cell, line in first_lines.items():
        if did_not_decode(cell):
            raise InputError(f"{table}, line {line}: {undecoded_message(cell)}")
        wanted = _comparable(cell)
        fitting = next(filter(None, map(runs_by_spelling.get, enumerate(_spellings(wanted)))), [])
        fitting = [run for run in fitting if paths[run] == wanted] or fitting
        most = max((_shared_folders(wanted, paths[run]) for run in fitting), default=0)
        best = [run for run in fitting if _shared_folders(wanted, paths[run]) == most]
        if len(best) > 1:
            raise InputError(
                f"{table}, line {line}: {cell!r} fits both {best[0]} and {best[1]}. "
                "Give its folder too."
            )
        if best:
            matches[cell] = best[0]

    # Beside "monday/run1", "tuesday/run1" is another recording, even if that is not among the runs.
    shared = {cell: _shared_folders(_comparable(cell), paths[run]) for cell, run in matches.items()}
    named_with_folder = {matches[cell] for cell in matches if shared[cell]}
    return {
        cell: run
        for cell, run in matches.items()
        if shared[cell] or run not in named_with_folder or len(_comparable(cell).parts) == 1
    }

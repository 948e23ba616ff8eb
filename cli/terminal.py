"""The two consoles, progress bars, and the one way in which a command ends."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator
from enum import IntEnum
from typing import TYPE_CHECKING, Any, NoReturn

import typer
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

if TYPE_CHECKING:
    from crankwise.project.results import Result

# Without markup, so that brackets in users' names stay text.
out = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
err = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


class ExitStatus(IntEnum):
    DONE = 0
    CHECK_FAILED = 1
    BAD_INPUT = 2


def track(items: Iterable[Any], what: str, total: int) -> Iterator[Any]:
    """Yields the items under a progress bar."""
    columns = (
        TextColumn("{task.description:<20}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
    )
    with Progress(*columns, console=err, transient=err.is_terminal) as progress:
        yield from progress.track(items, total=total, description=what)


def finish(work: Callable[[], "Result"], as_json: bool) -> NoReturn:
    """Do a command's work, print its result or its error, and exit."""
    from crankwise.codegen.errors import InputError

    try:
        result = work()
    except InputError as error:
        if as_json:
            _print_json({"error": str(error)})
        err.print(f"Error: {error}", style="red")
        raise typer.Exit(ExitStatus.BAD_INPUT.value) from None

    if as_json:
        _print_json(result.document())
    else:
        for block in result.screen():
            block.print(out)
    for failure in result.failures:
        err.print(f"Failed: {failure}", style="red")
    status = ExitStatus.DONE if result.passed else ExitStatus.CHECK_FAILED
    raise typer.Exit(status.value)


def _print_json(document: dict[str, Any]) -> None:
    sys.stdout.write(json.dumps(document, indent=2, allow_nan=False) + "\n")

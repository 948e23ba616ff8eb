"""The two consoles, progress bars, and the one way in which a command ends."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import typer
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

# Without markup, so that brackets in users' names stay text.
out = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
err = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)

Document = dict[str, Any]


def track(items: Iterable[Any], what: str, total: int) -> Iterator[Any]:
    columns = (
        TextColumn("{task.description:<20}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
    )
    with Progress(*columns, console=err, transient=err.is_terminal) as progress:
        yield from progress.track(items, total=total, description=what)


def finish(work: Callable[[], Document], show: Callable[[Document], None], as_json: bool) -> None:
    """Do a command's work and exit: 0 when done, 1 when a check failed, 2 on bad input."""
    from crankwise.codegen.errors import InputError

    try:
        document = work()
    except InputError as error:
        document = {"error": str(error)}
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        document = {
            "error": f"{place}{error.strerror or error}. Check the path, its permissions and the free space."
        }
    if as_json:
        sys.stdout.write(json.dumps(document, indent=2, allow_nan=False) + "\n")
    if "error" in document:
        err.print(f"Error: {document['error']}", style="red")
        raise typer.Exit(2)
    if not as_json:
        show(document)
    for failure in document.get("failures", []):
        err.print(f"Failed: {failure}", style="red")
    raise typer.Exit(1 if document.get("failures") else 0)

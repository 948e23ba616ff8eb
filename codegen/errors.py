"""The errors that users are meant to read."""

from collections.abc import Iterable
from difflib import get_close_matches

MOST_LISTED = 30  # names in one message


class InputError(ValueError):
    """Bad input. The message names the file, the cause and the way out."""


def suggestion(wrong: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or else lists them."""
    names = list(known)
    nearest = get_close_matches(wrong.casefold(), names, n=1)
    if nearest:
        return f"Did you mean {nearest[0]!r}?"
    more = " and more" if len(names) > MOST_LISTED else ""
    return f"Choose from {', '.join(names[:MOST_LISTED])}{more}."

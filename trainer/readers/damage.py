"""Puts whatever goes wrong in a format's library down to the file."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from crankwise.codegen.errors import InputError
from crankwise.trainer.readers.channel import Stored


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # each library has its own ways to say that a file is damaged
        cause = str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
        raise InputError(
            f"{path} cannot be read: {cause}. If it is cut short or damaged, export it again."
        ) from error


def stored_in(path: Path, shape: tuple[int, ...], load: Callable[..., np.ndarray]) -> Stored:
    """An array in this file, whose damage may show only when that part is read."""

    def checked_load(*places: slice) -> np.ndarray:
        with blaming(path):
            values = load(*places)
            if values.shape != tuple(place.stop - place.start for place in places):
                raise ValueError("it holds fewer samples than its header states")
        return values

    return Stored(shape, checked_load)

"""Puts whatever goes wrong in a format's library down to the file."""

import errno
import os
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
        if os.strerror(errno.ENOMEM) in cause:  # polars gives the system's error only as text
            raise MemoryError(cause) from error
        if isinstance(error, PermissionError):
            raise InputError(
                f"{path} may not be read. Check its permissions, or close the program that has it."
            ) from error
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

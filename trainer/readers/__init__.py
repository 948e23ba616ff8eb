"""Opens recordings. A new format is one reader and one entry in `READERS`."""

from collections.abc import Callable
from pathlib import Path

from crankwise.codegen.errors import InputError
from crankwise.trainer.readers.arrays import read_numpy
from crankwise.trainer.readers.recording import Channel, Recording
from crankwise.trainer.readers.text import read_text

__all__ = ["Channel", "Recording", "read"]

READERS: dict[str, Callable[[Path, str | None], Recording]] = {".npy": read_numpy, ".npz": read_numpy}
"""By suffix. Test benches give text files any suffix, so all others are read as text."""


def read(path: Path, decimal: str | None = None) -> Recording:
    if not path.is_file():
        raise InputError(f"{path} does not exist. Check the path.")
    try:
        recording = READERS.get(path.suffix.lower(), read_text)(path, decimal)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # each library has its own ways to say that a file is damaged
        cause = str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
        raise InputError(f"{path} cannot be read: {cause}. If it is cut short or damaged, export it again.") from error
    if not recording.channels:
        raise recording.error("it holds no numbers. Check that it is the recording you meant.")
    return recording

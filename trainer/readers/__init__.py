"""Opens recordings. A new format is one reader and one entry in `FORMATS`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from crankwise.codegen.errors import InputError
from crankwise.trainer.config.reading import ReadOptions
from crankwise.trainer.readers.audio import read_compressed_audio, read_sound
from crankwise.trainer.readers.channel import PIECE_VALUES, Channel, pieces
from crankwise.trainer.readers.clock import Clock
from crankwise.trainer.readers.loggers import read_mdf, read_tdms
from crankwise.trainer.readers.matlab import read_matlab
from crankwise.trainer.readers.numpy_files import read_numpy, read_parquet
from crankwise.trainer.readers.recording import Recording
from crankwise.trainer.readers.text import read_text
from crankwise.trainer.readers.workbooks import read_workbook

__all__ = [
    "PIECE_VALUES",
    "Channel",
    "Clock",
    "ReadOptions",
    "Recording",
    "is_sound",
    "pieces",
    "read",
]

Reader = Callable[[Path, ReadOptions], Recording]
MB = 10**6
FORMATS: dict[str, tuple[Reader, int]] = {
    ".npy .npz": (read_numpy, 2000 * MB),
    ".parquet .pq": (read_parquet, 2000 * MB),
    ".tdms": (read_tdms, 2000 * MB),
    ".mdf .mf4": (read_mdf, 2000 * MB),
    ".mat": (read_matlab, 2000 * MB),
    ".wav .flac .ogg .aif .aiff": (read_sound, 2000 * MB),
    ".m4a .aac .mp4 .mp3 .opus .3gp .mov": (read_compressed_audio, 200 * MB),
    ".xlsx .xlsm .xlsb .xls .ods": (read_workbook, 200 * MB),
}
"""The reader and the largest file, by suffix. Test benches give text files any suffix, so all others are text."""
TEXT = read_text, 1000 * MB


def format_of(path: Path) -> tuple[Reader, int]:
    if path.suffix.lower() == ".dat":  # INCA's name for MDF 3, and everyone's for text
        with path.open("rb") as file:
            return FORMATS[".mdf .mf4"] if file.read(8) == b"MDF     " else TEXT
    return next(
        (entry for suffixes, entry in FORMATS.items() if path.suffix.lower() in suffixes.split()),
        TEXT,
    )


def is_sound(path: Path) -> bool:
    return format_of(path)[0] in (read_sound, read_compressed_audio)


@contextmanager
def opening(path: Path) -> Iterator[Reader]:
    """The reader for a file that is within its limit. Whatever goes wrong meanwhile is put down to the file."""
    if not path.is_file():
        raise InputError(
            f"{path} {'is a folder' if path.is_dir() else 'does not exist'}. Check the path."
        )
    (reader, limit), size = format_of(path), path.stat().st_size
    if size > limit:
        raise InputError(
            f"{path} has {size // MB} MB, and the limit for its format is {limit // MB} MB. Split it."
        )
    try:
        yield reader
    except (InputError, MemoryError):
        raise
    except Exception as error:  # each library has its own ways to say that a file is damaged
        cause = str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
        raise InputError(
            f"{path} cannot be read: {cause}. If it is cut short or damaged, export it again."
        ) from error


def read(path: Path, options: ReadOptions | None = None) -> Recording:
    options = options or ReadOptions()
    with opening(path) as reader:
        recording = replace(reader(path, options), options=options)
    if not recording.channels:
        raise recording.error("it holds no numbers. Check that it is the recording you meant.")
    return recording

"""Which reader a file gets. A new format is one reader and one entry in `FORMATS`."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from crankwise.codegen.errors import InputError
from crankwise.trainer.config.reading import ReadOptions
from crankwise.trainer.readers import labview
from crankwise.trainer.readers.audio import read_compressed_audio, read_sound
from crankwise.trainer.readers.damage import blaming
from crankwise.trainer.readers.decoding import decode
from crankwise.trainer.readers.hdf5 import read_hdf5
from crankwise.trainer.readers.limits import MB
from crankwise.trainer.readers.matlab import read_matlab
from crankwise.trainer.readers.mdf import read_mdf
from crankwise.trainer.readers.numpy_files import read_numpy
from crankwise.trainer.readers.parquet import read_parquet
from crankwise.trainer.readers.recording import Recording
from crankwise.trainer.readers.tdms import read_tdms
from crankwise.trainer.readers.text import read_text
from crankwise.trainer.readers.uff import read_uff
from crankwise.trainer.readers.workbooks import read_workbook

GB = 1000 * MB
# The start of a file, which shows its format.
HEAD_BYTES = 4096
# Text has a stray control character at most, and binary data one in ten.
MAX_CONTROL_SHARE = 0.01
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0e-\x19]")


@dataclass(frozen=True)
class Format:
    name: str
    suffixes: str
    read: Callable[[Path, ReadOptions], Recording]
    max_bytes: int
    signature: bytes = b""
    """A pattern for its first bytes, which tell the format where the suffix does not."""


TEXT = Format("delimited text", "", read_text, 10 * GB)
WORKBOOK = Format("Excel", ".xlsx .xlsm .xlsb .xls .ods", read_workbook, 200 * MB)
SOUND = Format("WAV, FLAC, Ogg, AIFF", ".wav .flac .ogg .aif .aiff", read_sound, 20 * GB)
COMPRESSED_SOUND = Format(
    "M4A, AAC, MP3, Opus", ".m4a .aac .mp4 .mp3 .opus .3gp .mov", read_compressed_audio, 200 * MB
)
LABVIEW = Format("LabVIEW .lvm", "", labview.read_labview, 2 * GB)
FORMATS = [
    TEXT,
    WORKBOOK,
    Format("TDMS", ".tdms", read_tdms, 20 * GB, b"TDSm"),
    LABVIEW,
    Format("MDF", ".mdf .mf4", read_mdf, 2 * GB, b"MDF     |UnFinMF "),
    Format("UFF 58", ".uff .unv .uff58", read_uff, 500 * MB),
    Format("MAT", ".mat", read_matlab, 20 * GB, rb"MATLAB \d\.\d MAT-file"),
    Format("HDF5", ".h5 .hdf5 .hdf .he5", read_hdf5, 20 * GB, b"\x89HDF"),
    Format("Parquet", ".parquet .pq", read_parquet, 20 * GB, b"PAR1\x15"),
    Format("NumPy", ".npy .npz", read_numpy, 2 * GB, b"\x93NUMPY"),
    SOUND,
    COMPRESSED_SOUND,
]


def _by_suffix(path: Path) -> Format | None:
    return next((kind for kind in FORMATS if path.suffix.lower() in kind.suffixes.split()), None)


def is_sound(path: Path) -> bool:
    return _by_suffix(path) in (SOUND, COMPRESSED_SOUND)


def _by_content(path: Path, encoding: str) -> Format | None:
    """Test benches give text files any suffix, `.dat` and even `.xls` among them."""
    with path.open("rb") as file:
        head = file.read(HEAD_BYTES)
    for kind in FORMATS:
        if kind.signature and re.match(kind.signature, head):
            return kind
    text = decode(head, encoding)
    if len(_CONTROL_CHARACTER.findall(text)) > MAX_CONTROL_SHARE * len(text):
        return None
    return LABVIEW if text.startswith(labview.SIGNATURE) else TEXT


def format_of(path: Path, encoding: str) -> Format:
    """The format of a file that is there, and within that format's limit."""
    if not path.is_file():
        problem = "is a folder" if path.is_dir() else "does not exist"
        raise InputError(f"{path} {problem}. Check the path.")
    kind = _by_suffix(path)
    if kind is None or path.suffix.lower() == ".xls":
        with blaming(path):
            kind = _by_content(path, encoding) or kind
    if kind is None:
        raise InputError(
            f"{path} is a binary file of unknown format. Export it as one of these: "
            f"{', '.join(known.name for known in FORMATS)}. "
            'If it is text in UTF-16 with no byte-order mark, set [data] encoding = "utf-16".'
        )
    size = path.stat().st_size
    if size > kind.max_bytes:
        raise InputError(
            f"{path} has {size // MB} MB, and the limit for its format is "
            f"{kind.max_bytes // MB} MB. Split it."
        )
    return kind


def read(path: Path, options: ReadOptions | None = None) -> Recording:
    """Open a recording. Most formats read a channel's samples only when they are asked for."""
    options = options or ReadOptions()
    kind = format_of(path, options.encoding)
    with blaming(path):
        recording = replace(kind.read(path, options), options=options)
    if not any(channel.size for channel in recording.channels):
        raise recording.error("it holds no numbers. Check that it is the recording you meant.")
    return recording

"""Where runs come from: the files that patterns name, or arrays in memory."""

import glob
import hashlib
import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import numpy as np

from crankwise.codegen.errors import InputError
from crankwise.trainer.config import Config, SettingError
from crankwise.trainer.readers import ReadOptions, Recording, is_sound, read
from crankwise.trainer.readers.arrays import arrays_of, read_arrays

DIGEST_DIGITS = 16
LOCK_FILE_PREFIX = "~$"  # of a spreadsheet that is open in Excel


@dataclass(frozen=True)
class Source:
    """One run: a file, or arrays in memory."""

    name: str
    """The file's path relative to the config, or the name that the arrays were given."""
    path: Path
    """What messages call it. For arrays there is no such file."""
    held_out: bool = False
    arrays: Mapping[str, np.ndarray] | None = field(default=None, compare=False, repr=False)

    def open(self, options: ReadOptions) -> Recording:
        if self.arrays is None:
            return read(self.path, options)
        return read_arrays(self.path, self.arrays, options)

    def digest(self) -> str:
        """A fingerprint that changes with the content."""
        if self.arrays is None:
            return file_digest(self.path)
        return _arrays_digest(self.arrays)


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:DIGEST_DIGITS]


def _arrays_digest(arrays: Mapping[str, np.ndarray]) -> str:
    digest = hashlib.sha256()
    for heading, array in arrays.items():
        digest.update(repr((heading, array.dtype.str, array.shape)).encode())
        if array.dtype.hasobject:  # its bytes are addresses
            digest.update(repr(array.tolist()).encode())
        else:
            digest.update(np.ascontiguousarray(array).view(np.uint8).data)
    return digest.hexdigest()[:DIGEST_DIGITS]


def sources_of_arrays(runs: Mapping[Any, Any], test_patterns: Sequence[str] = ()) -> list[Source]:
    """`runs` maps each run's name to a dict of arrays, or a data frame, by channel name.

    Runs whose names fit one of `test_patterns` are held out.
    """
    if not isinstance(runs, Mapping) or not runs:
        raise InputError(
            "there are no runs by name. "
            'Give them as in {"run 1": {"pressure": array, "vibration": array}}.'
        )
    names = [str(name) for name in runs]
    held_out: set[str] = set()
    for pattern in test_patterns:
        fitting = [name for name in names if name == pattern or fnmatchcase(name, pattern)]
        if not fitting:
            raise SettingError(f"[data] test_files: no run's name matches {pattern!r}.")
        held_out.update(fitting)
    return [
        Source(name, Path(name), name in held_out, arrays_of(name, run))
        for name, run in zip(names, runs.values(), strict=True)
    ]


def source_at(folder: Path, path: Path, held_out: bool = False) -> Source:
    """The file, named as seen from the config's folder."""
    try:
        name = os.path.relpath(path, folder)
    except ValueError:  # on another Windows drive
        name = str(path)
    return Source(Path(name).as_posix(), path, held_out)


def path_in(folder: Path, written: str) -> Path:
    """A path as a config gives it, with either kind of slash."""
    return folder / written.replace("\\", "/")


def natural_order(name: str) -> list[tuple[int, str]]:
    """Sorts run_2 before run_10."""
    parts = re.split(r"([0-9]+)", name)
    return [(int(part), "") if part.isdecimal() else (-1, part) for part in parts]


def _matches(folder: Path, pattern: str, skip: Sequence[Path]) -> list[Path]:
    pattern = os.path.expanduser(pattern.replace("\\", "/"))  # noqa: PTH111
    if (folder / pattern).is_file():
        return [folder / pattern]
    # Path.glob takes no absolute pattern.
    names = glob.glob(pattern, root_dir=folder, recursive=True)  # noqa: PTH207
    paths = [folder / name for name in sorted(names, key=natural_order)]
    return [
        path
        for path in paths
        if path.is_file()
        and not path.name.startswith(LOCK_FILE_PREFIX)
        and not any(path.is_relative_to(skipped) for skipped in skip)
    ]


def find_sources(
    folder: Path, files: Sequence[str], test_files: Sequence[str] = (), skip: Sequence[Path] = ()
) -> list[Source]:
    """The files that the patterns match in `folder`, but for the files and folders in `skip`."""
    sources: dict[Path, Source] = {}
    for key, patterns in (("files", files), ("test_files", test_files)):
        for pattern in patterns:
            paths = _matches(folder, pattern, skip)
            if not paths:
                raise SettingError(
                    f"[data] {key}: no file matches {pattern!r}. Paths are relative to the config."
                )
            for path in paths:
                source = source_at(folder, path, held_out=key == "test_files")
                earlier = sources.setdefault(path.resolve(), source)
                if earlier.held_out != source.held_out:
                    raise SettingError(
                        f"{source.name} is in both files and test_files. A run can only be in one."
                    )
    return list(sources.values())


def label_table(config: Config) -> list[Path]:
    table = config.labels.table if config.labels.source == "table" else None
    return [path_in(config.path.parent, table)] if table else []


def config_sources(config: Config) -> list[Source]:
    """The config's recordings. Neither it, its label table nor its outputs are among them."""
    skip = [config.path, config.build, *label_table(config)]
    return find_sources(config.path.parent, config.data.files, config.data.test_files, skip)


def _kind(file: Path) -> str:
    """Phones record sound in several formats, which are all one kind."""
    return "sound" if is_sound(file) else file.suffix.lower()


def _recordings_in(folder: Path) -> list[Path]:
    """Notes and pictures lie beside the recordings, which are the bulk of the bytes."""
    files = [
        path
        for path in folder.rglob("*")
        if path.is_file()
        and "build" not in path.relative_to(folder).parts
        and not path.name.startswith((".", "~"))
        and path.suffix != ".toml"
    ]
    bytes_by_kind: Counter[str] = Counter()
    for file in files:
        bytes_by_kind[_kind(file)] += file.stat().st_size
    main_kind = max(bytes_by_kind, key=bytes_by_kind.__getitem__, default=None)
    return [file for file in files if _kind(file) == main_kind]


def named_files(given: Sequence[Path]) -> list[Path]:
    """What a command line names: files, folders, and patterns, which not every shell expands."""
    all_files: list[Path] = []
    for path in given:
        matches = [path] if path.exists() else map(Path, glob.glob(str(path)))  # noqa: PTH207
        files: list[Path] = []
        for match in matches:
            files += _recordings_in(match) if match.is_dir() else [match]
        if not files:
            problem = "holds no recording" if path.exists() else "does not exist"
            raise InputError(f"{path} {problem}. Check the path.")
        all_files += sorted(files, key=lambda file: natural_order(str(file)))
    return list(dict.fromkeys(all_files))

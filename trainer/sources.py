"""Which files a config names, and fingerprints that show when they or the config have changed."""

import glob
import hashlib
import os
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from crankwise.codegen.errors import InputError
from crankwise.trainer.config import Config, SettingError
from crankwise.trainer.readers import format_of
from crankwise.trainer.readers.audio import read_compressed_audio, read_sound

TIMED_KEYS = {"sample_rate_hz", "wheel", "timer_hz", "tdc_deg", "block_samples"}


@dataclass(frozen=True)
class Source:
    """One file, which is one run."""

    name: str
    """Relative to the config."""
    path: Path
    held_out: bool = False


def source_at(config: Config, path: Path, held_out: bool = False) -> Source:
    try:
        name = os.path.relpath(path, config.path.parent)
    except ValueError:  # on another Windows drive
        name = str(path)
    return Source(Path(name).as_posix(), path, held_out)


def _natural(name: str) -> list[tuple[int, str]]:
    return [
        (int(part), "") if part.isdigit() else (-1, part) for part in re.split(r"([0-9]+)", name)
    ]


def label_table(config: Config) -> list[Path]:
    table = config.labels.table if config.labels.source == "table" else None
    return [config.path.parent / table.replace("\\", "/")] if table else []


def matches(config: Config, pattern: str) -> list[Path]:
    folder, pattern = config.path.parent, os.path.expanduser(pattern.replace("\\", "/"))  # noqa: PTH111
    if (folder / pattern).is_file():
        return [folder / pattern]
    names = glob.glob(pattern, root_dir=folder, recursive=True)  # noqa: PTH207 (Path.glob takes no absolute pattern)
    paths = [folder / name for name in sorted(names, key=_natural)]
    # Neither our own outputs nor a spreadsheet's lock files are recordings.
    ours = {config.path, *label_table(config)}
    return [
        p
        for p in paths
        if p.is_file() and config.build not in p.parents and p not in ours and p.name[:2] != "~$"
    ]


def find_sources(config: Config) -> list[Source]:
    found: dict[Path, Source] = {}
    for key, patterns in (("files", config.data.files), ("test_files", config.data.test_files)):
        for pattern in patterns:
            paths = matches(config, pattern)
            if not paths:
                raise SettingError(
                    f"[data] {key}: no file matches {pattern!r}. Paths are relative to the config."
                )
            for path in paths:
                source = source_at(config, path, key == "test_files")
                if found.setdefault(path.resolve(), source).held_out != source.held_out:
                    raise SettingError(
                        f"{source.name} is in both files and test_files. A run can only be in one."
                    )
    return list(found.values())


def _kind(file: Path) -> str:
    """Phones record sound in several formats."""
    return (
        "sound"
        if format_of(file)[0] in (read_sound, read_compressed_audio)
        else file.suffix.lower()
    )


def _recordings_in(folder: Path) -> list[Path]:
    """Notes and pictures lie beside the recordings, which are the bulk of the bytes."""
    files = [
        path
        for path in folder.rglob("*")
        if path.is_file() and "build" not in path.relative_to(folder).parts
    ]
    files = [file for file in files if file.name[0] not in ".~" and file.suffix != ".toml"]
    sizes: Counter[str] = Counter()
    for file in files:
        sizes[_kind(file)] += file.stat().st_size
    return [file for kind, _ in sizes.most_common(1) for file in files if _kind(file) == kind]


def named_files(given: list[Path]) -> list[Path]:
    """What a command line names: files, folders, and patterns, which not every shell expands."""
    found: list[Path] = []
    for path in given:
        matching = [path] if path.exists() else map(Path, glob.glob(str(path)))  # noqa: PTH207
        files = [
            file for own in matching for file in (_recordings_in(own) if own.is_dir() else [own])
        ]
        if not files:
            raise InputError(
                f"{path} {'holds no recording' if path.exists() else 'does not exist'}. Check the path."
            )
        found += sorted(files, key=lambda file: _natural(str(file)))
    return list(dict.fromkeys(found))


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def config_digests(config: Config) -> dict[str, str]:
    """One for each part of the config that shapes the model. Defaults are left out, so new keys change nothing."""
    parts = [key for key in type(config).model_fields if key not in ("target", "compare", "report")]
    texts = {key: config.model_dump_json(include={key}, exclude_defaults=True) for key in parts}
    if config.target.wheel:
        texts["target"] = config.target.model_dump_json(include=TIMED_KEYS)
    return {
        key: hashlib.sha256(text.encode()).hexdigest()[:16]
        for key, text in texts.items()
        if not text.endswith(("{}", ":{}}"))
    }


def recording_digests(config: Config) -> dict[str, str]:
    sources = [
        *find_sources(config),
        *(source_at(config, path) for path in label_table(config) if path.is_file()),
    ]
    return {source.name: file_digest(source.path) for source in sources}

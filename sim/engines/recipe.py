"""Saves what a simulator gives as the ordinary files that a test bench would."""

import io
import zipfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import polars as pl
import soundfile

from crankwise.codegen.errors import InputError
from crankwise.codegen.files import write_files

MARKER = "simulated.txt"
TRUTH = "truth.csv"
_MARKER_HEADING = (
    "crankwise simulated these files, with the config below them, "
    "and replaces them when it simulates here again:"
)


@dataclass(frozen=True)
class SimulatedRun:
    name: str
    channels: dict[str, np.ndarray]
    truth: dict[str, Any]
    """What really happened, as columns with a row a cycle or one for the run."""
    sample_rate_hz: int | None = None
    """Of a sound."""


class Recipe(Protocol):
    @property
    def runs(self) -> int: ...

    def config(self, suffix: str) -> str: ...

    def simulate(self) -> Iterator[SimulatedRun]: ...


def _npz(run: SimulatedRun) -> bytes:
    # Not numpy.savez, whose time stamps would make equal simulations differ.
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, values in run.channels.items():
            member = io.BytesIO()
            np.save(member, values)
            entry = zipfile.ZipInfo(name.partition(" [")[0] + ".npy")
            archive.writestr(entry, member.getvalue(), zipfile.ZIP_DEFLATED, compresslevel=1)
    return buffer.getvalue()


def _csv(run: SimulatedRun) -> bytes:
    return pl.DataFrame(run.channels).write_csv().encode()


def _wav(run: SimulatedRun) -> bytes:
    buffer = io.BytesIO()
    tracks = np.column_stack(list(run.channels.values()))
    soundfile.write(buffer, tracks, run.sample_rate_hz, "PCM_16", format="WAV")
    return buffer.getvalue()


FORMATS = {"npz": _npz, "csv": _csv, "wav": _wav}


@dataclass(frozen=True)
class _Marker:
    """The record of what was simulated into a folder, so that nothing else is ever replaced."""

    names: frozenset[str] = frozenset()
    config: str = ""

    @classmethod
    def read(cls, folder: Path) -> "_Marker":
        if (folder / MARKER).is_file():
            listing, _, config = (folder / MARKER).read_text(encoding="utf-8").partition("\n\n")
            return cls(frozenset(listing.splitlines()[1:]), config)
        for name in ("crankwise.toml", "runs", TRUTH):
            if (folder / name).exists():
                raise InputError(
                    f"{folder / name} exists and was not simulated. Choose a new or empty folder."
                )
        return cls()

    @property
    def text(self) -> str:
        return "\n".join([_MARKER_HEADING, *sorted(self.names), "", self.config])


def write_recipe(
    recipe: Recipe,
    folder: Path,
    form: str = "npz",
    track: Callable[..., Iterable[Any]] | None = None,
) -> Path:
    """Write the recordings, `truth.csv` and the config, and give the config's path."""
    earlier = _Marker.read(folder)
    config_path = folder / "crankwise.toml"
    config = recipe.config(f".{form}")
    written = {TRUTH}

    def marker(names: Iterable[str]) -> dict[Path, str]:
        return {folder / MARKER: _Marker(frozenset(names), config).text}

    files = marker(earlier.names | written)
    # The user's changes to the config are theirs to keep.
    if not _was_edited(config_path, earlier.config):
        files[config_path] = config
    write_files(files)

    truths = []
    runs = recipe.simulate()
    for run in track(runs, "Simulating", recipe.runs) if track else runs:
        name = f"runs/{run.name}.{form}"
        written.add(name)
        write_files({**marker(earlier.names | written), folder / name: FORMATS[form](run)})
        truths.append(pl.DataFrame({"file": name, **run.truth}).fill_nan(None))

    outdated = earlier.names - written
    for path in folder.glob("runs/**/*"):
        if path.relative_to(folder).as_posix() in outdated:
            path.unlink()
    write_files({**marker(written), folder / TRUTH: pl.concat(truths).write_csv(float_precision=4)})
    return config_path


def _was_edited(config_path: Path, as_simulated: str) -> bool:
    if not config_path.is_file():
        return False
    return config_path.read_text(encoding="utf-8", errors="replace") != as_simulated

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
_MARKER_TEXT = "crankwise simulated these files, with the config below them, and replaces them when it simulates here again:\n"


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
            archive.writestr(
                zipfile.ZipInfo(name.partition(" [")[0] + ".npy"),
                member.getvalue(),
                zipfile.ZIP_DEFLATED,
                1,
            )
    return buffer.getvalue()


def _csv(run: SimulatedRun) -> bytes:
    return pl.DataFrame(run.channels).write_csv().encode()


def _wav(run: SimulatedRun) -> bytes:
    buffer = io.BytesIO()
    soundfile.write(
        buffer,
        np.column_stack(list(run.channels.values())),
        run.sample_rate_hz,
        "PCM_16",
        format="WAV",
    )
    return buffer.getvalue()


FORMATS = {"npz": _npz, "csv": _csv, "wav": _wav}


def write_recipe(
    recipe: Recipe,
    folder: Path,
    form: str = "npz",
    track: Callable[..., Iterable[Any]] | None = None,
) -> Path:
    """Write the recordings, `truth.csv` and the config, and give the config's path."""
    config, marker = folder / "crankwise.toml", folder / MARKER
    if not marker.is_file() and (
        taken := [n for n in (config.name, "runs", "truth.csv") if (folder / n).exists()]
    ):
        raise InputError(
            f"{folder / taken[0]} exists and was not simulated. Choose a new or empty folder."
        )
    lines = marker.read_text(encoding="utf-8").split("\n\n", 1) if marker.is_file() else [""]
    earlier, earlier_config = lines[0].splitlines()[1:], lines[-1]
    text = recipe.config(f".{form}")
    # The user's changes to the config are theirs to keep.
    keep_config = (
        config.is_file() and config.read_text(encoding="utf-8", errors="replace") != earlier_config
    )

    def mark(names: Iterable[str]) -> dict[Path, str]:
        return {
            marker: _MARKER_TEXT + "".join(f"{name}\n" for name in sorted(set(names))) + "\n" + text
        }

    written, truths = ["truth.csv"], []
    write_files(mark([*earlier, *written]) | ({} if keep_config else {config: text}))
    for run in track(recipe.simulate(), "Simulating", recipe.runs) if track else recipe.simulate():
        written.append(f"runs/{run.name}.{form}")
        write_files({**mark([*earlier, *written]), folder / written[-1]: FORMATS[form](run)})
        truths.append(pl.DataFrame({"file": written[-1], **run.truth}).fill_nan(None))
    for path in folder.glob("runs/**/*"):
        if path.relative_to(folder).as_posix() in set(earlier) - set(written):
            path.unlink()
    write_files(
        mark(written) | {folder / "truth.csv": pl.concat(truths).write_csv(float_precision=4)}
    )
    return config

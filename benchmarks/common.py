"""The studies that several benchmarks measure, built once under build/benchmarks."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from crankwise.codegen import Program
from crankwise.trainer.config import load_config
from tests.support import recorded

ROOT = Path(__file__).resolve().parent.parent
WORK = ROOT / "build" / "benchmarks"
BUILD_HEADINGS = [
    "Accuracy",
    "In floating point",
    "Agreement",
    "Mismatches",
    "Instructions",
    "Flash, B",
    "RAM, B",
]


class MissingData(Exception):
    pass


def crankwise(*arguments: Any) -> dict[str, Any]:
    command = [sys.executable, "-m", "crankwise.cli", *map(str, arguments), "--json"]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return json.loads(done.stdout)


def cpu_seconds() -> float:
    """So far, of this process and of the compilers that it has run."""
    used = os.times()
    return used.user + used.system + used.children_user + used.children_system


def markdown(headings: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def build_cells(built: dict[str, Any]) -> list[Any]:
    """What `build --json` printed for a classifier, under BUILD_HEADINGS."""
    test = built["test"]
    return [
        f"{test['accuracy']:.3f}",
        f"{test['float_accuracy']:.3f}",
        f"{test['agreement_with_float']:.2%}",
        built["verify"]["mismatches"],
        f"{built['timing']['instructions_max']:,}",
        f"{built['memory']['flash_bytes']:,}",
        f"{built['memory']['ram_bytes']:,}",
    ]


@cache
def hcci(seed: int = 0) -> Path:
    """The default simulated campaign."""
    folder = WORK / f"hcci-{seed}"
    if not (folder / "truth.csv").exists():
        crankwise("simulate", "hcci", folder, "--seed", seed)
    return folder


def variant(study: Path, name: str, changes: dict[str, str]) -> Path:
    """A study's recordings under a changed config."""
    folder = study.with_name(f"{study.name}-{name}")
    folder.mkdir(exist_ok=True)
    text = (study / "crankwise.toml").read_text()
    for old, new in changes.items():
        assert old in text, old
        text = text.replace(old, new)
    (folder / "crankwise.toml").write_text(
        text.replace('files = ["', f'files = ["../{study.name}/')
    )
    return folder


@cache
def spectral_study() -> tuple[Path, dict[str, Any]]:
    """The paper's six features and network on the default campaign, built."""
    folder = variant(
        hcci(),
        "spectral",
        {'"phasing"': '"spectral"', "[labels]": "[report]\nablation = false\n[labels]"},
    )
    return folder, crankwise("build", folder, "--jobs", 1)


def recorded_inputs(folder: Path) -> tuple[Program, dict[str, np.ndarray]]:
    config, program = load_config(folder), Program.load(folder / "build/model.json")
    assert program.signal
    parts = [records.inputs for _, records in recorded(config.path, program)]
    return program, {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


@cache
def example(name: str, data: str) -> Path:
    """An example on public data, which lies in its own `data` folder or in ../shared/data."""
    places = [ROOT / "examples" / name / "data", ROOT.parent / "shared" / "data" / data]
    source = next((place for place in places if place.is_dir()), None)
    if not source:
        raise MissingData(
            f"examples/{name}/data is missing; examples/README.md says where to get it"
        )
    shutil.copytree(source, WORK / name / "data", dirs_exist_ok=True, copy_function=shutil.copyfile)
    shutil.copyfile(ROOT / "examples" / name / "crankwise.toml", WORK / name / "crankwise.toml")
    return WORK / name

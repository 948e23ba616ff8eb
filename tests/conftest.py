import json
import os
import shutil
from types import SimpleNamespace

# The tests already run side by side.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("LOKY_MAX_CPU_COUNT", "1")  # a test of parallel work gives `--jobs 2`

import numpy as np
import pytest
from hypothesis import settings

from support import crankwise, edit, labels, made_once, without_checks

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def built_study(tmp_path_factory):
    """A small simulated study, built. Tests must not change it."""

    def make(folder):
        crankwise("simulate", "hcci", folder, "--runs", 24, "--cycles", 12)
        edit(folder / "crankwise.toml", '"phasing"', '"spectral"')
        edit(folder / "crankwise.toml", "[target]", "[report]\nablation = false\n\n[target]")
        crankwise("build", folder, "--jobs", 1)

    return made_once(tmp_path_factory, "built-study", make)


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """The demo at a reduced size, and what it printed. Tests must not change it."""

    def make(folder):
        result = crankwise("demo", folder / "my démo", "--runs", 30, "--cycles", 12, "--jobs", 1)
        printed = {"stdout": result.stdout, "stderr": result.stderr}
        (folder / "printed.json").write_text(json.dumps(printed))

    folder = made_once(tmp_path_factory, "demo", make)
    return folder / "my démo", SimpleNamespace(**json.loads((folder / "printed.json").read_text()))


@pytest.fixture(scope="session")
def _labelled_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("small")
    crankwise("simulate", "hcci", folder, "--runs", 1, "--cycles", 8)
    return folder, labels(folder)


@pytest.fixture
def small(_labelled_run, tmp_path):
    """One short run: its folder, its labels and its channels."""
    folder, table = _labelled_run
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    return tmp_path, table, dict(np.load(tmp_path / "runs/run_001.npz"))


@pytest.fixture
def study(built_study, tmp_path):
    return shutil.copytree(built_study, tmp_path / "study")


@pytest.fixture(scope="session")
def _unchecked_study(built_study, tmp_path_factory):
    def make(folder):
        shutil.copytree(built_study, folder, dirs_exist_ok=True)
        edit(without_checks(folder) / "crankwise.toml", "[report]", "[report]\nbaseline = false")
        crankwise("train", folder)

    return made_once(tmp_path_factory, "unchecked-study", make)


@pytest.fixture
def quick_study(_unchecked_study, tmp_path):
    """`study` for tests that train again: it has no checks, and its labels are in its cache."""
    return shutil.copytree(_unchecked_study, tmp_path / "study")

import os
import shutil

# The tests already run side by side.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np
import pytest
from hypothesis import settings

from support import crankwise, edit, labels

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def built_study(tmp_path_factory):
    """A small simulated study, built. Tests must not change it."""
    folder = tmp_path_factory.mktemp("study")
    crankwise("simulate", "hcci", folder, "--runs", 24, "--cycles", 12)
    edit(folder / "crankwise.toml", '"phasing"', '"spectral"')
    edit(folder / "crankwise.toml", "[target]", "[report]\nablation = false\n\n[target]")
    crankwise("build", folder, "--jobs", 1)
    return folder


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """The demo at a reduced size, and what it printed. Tests must not change it."""
    folder = tmp_path_factory.mktemp("demo") / "my démo"
    return folder, crankwise("demo", folder, "--runs", 30, "--cycles", 12, "--jobs", 1)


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

"""Builds the wheel, installs it into an empty environment, and runs the demo there.

    python tests/try_wheel.py

It needs only the standard library, so CI runs it while everything else is still being installed.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
NOT_SOURCE = shutil.ignore_patterns(".*", "build", "demo", "*.egg-info", "data", "__pycache__")
HAS_NO_TORCH = "import importlib.util; assert not importlib.util.find_spec('torch')"


def main(folder):
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}

    def run(*command):
        subprocess.run(command, cwd=folder, env=environment, check=True)

    source = shutil.copytree(ROOT, folder / "source", ignore=NOT_SOURCE)
    home = folder / "my énv"
    python = home / "bin/python"
    run(sys.executable, "-m", "venv", home)
    run(python, "-m", "pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", folder, source)
    run(python, "-m", "pip", "install", "--quiet", "--no-compile", *folder.glob("*.whl"))
    run(python, "-c", HAS_NO_TORCH)
    run(python, "-m", "crankwise.cli", "demo", "a démo", "--runs", "12", "--cycles", "6")
    assert (folder / "a démo/build/firmware/hcci.c").exists()
    assert (home / "bin/crankwise").exists()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))

"""Kills, full disks, two builds at once, damaged files and planted faults."""

import json
import re
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crankwise.codegen import Program
from crankwise.codegen.errors import InputError
from crankwise.sim import verify
from crankwise.sim.hostile import hostile_records
from crankwise.trainer.config import Config
from mutants import outcome_of_verify, outcomes
from support import SHORT_REPORT, crankwise, document, edit

FIXTURE = Path(__file__).parent.parent / "fixtures"
BUILD = [sys.executable, "-m", "crankwise.cli", "build", "--jobs", "1"]
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


def outputs(study):
    files = (
        path
        for path in (study / "build").rglob("*")
        if path.is_file() and not path.name.startswith(".")
    )
    return {path: path.read_bytes() for path in files}


@pytest.fixture
def noise_study(tmp_path):
    """Built, and then given another model. Its short records make each further build quick."""
    rng = np.random.default_rng(0)
    for run in range(8):
        classes = np.arange(80) % 2
        noise = (1 + classes[:, None]) * rng.normal(size=(80, 64))
        np.savetxt(tmp_path / f"{run}.txt", np.column_stack([classes, noise]), "%.3f")
    config = tmp_path / "crankwise.toml"
    config.write_text(
        'name = "noise"\n[data]\nfiles = "*.txt"\nlayout = "rows"\n'
        '[labels]\nfrom = "column"\ncolumn = 1\n[features]\nset = "statistics"\n'
        f'[model]\nkind = "ridge"\n[firmware]\nchecks = false\n{SHORT_REPORT}\n'
    )
    crankwise("build", tmp_path)
    edit(config, '"ridge"', '"lda"')
    return tmp_path


def test_a_killed_build_leaves_whole_files_and_two_at_once_recover(noise_study):
    build = noise_study / "build"
    for watched in (build / "model.json", build / "firmware/noise.c", build / "firmware/vectors"):
        before = watched.stat().st_mtime_ns
        process = subprocess.Popen([*BUILD, noise_study], **QUIET)
        while process.poll() is None and watched.stat().st_mtime_ns == before:
            time.sleep(0.001)
        process.kill()
        process.wait()
        Program.load(build / "model.json")
        json.loads((build / "summary.json").read_text())
        for path in build.glob("firmware/*.[ch]"):
            assert path.read_text().endswith(("}\n", "#endif\n"))

    (build / "firmware/.noise.c.1.part").write_text("half")
    processes = [subprocess.Popen([*BUILD, noise_study], **QUIET) for _ in range(2)]
    assert [process.wait() for process in processes] == [0, 0]
    assert document("verify", noise_study)["verify"]["mismatches"] == 0
    assert not list(build.glob("firmware/.*.part"))


def test_a_full_disk_is_a_clear_error_and_costs_no_output(noise_study):
    resource = pytest.importorskip("resource")
    before = outputs(noise_study)
    done = subprocess.run(
        [*BUILD, noise_study],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000)),
    )
    assert done.returncode == 2 and "free space" in done.stderr and "Traceback" not in done.stderr
    assert "labels.csv" in done.stderr and outputs(noise_study) == before


@given(st.data())
def test_any_change_to_a_model_is_refused(tmp_path_factory, data):
    text, path = (
        (FIXTURE / "model-1.json").read_text(),
        tmp_path_factory.getbasetemp() / "mutant.json",
    )
    token = data.draw(
        st.sampled_from(list(re.finditer(r'-?\d+|"\w+"|true|false|null|[\[\]{}]', text)))
    )
    new = data.draw(
        st.sampled_from(["", "7", "-1", "1e99", '"x"', "null", "[]", "{}"]).filter(
            lambda own: own != token[0]
        )
    )
    path.write_text(text[: token.start()] + new + text[token.end() :])
    try:
        assert Program.load(path).to_json() == text
    except InputError as error:
        assert "mutant.json" in str(error) and "train again" in str(error)


KEYS = [
    (name, field.alias or key)
    for name, own in Config.model_fields.items()
    for key, field in getattr(own.annotation, "model_fields", {}).items()
]
VALUES = [
    "0",
    "-1",
    "2",
    "1e30",
    "nan",
    "0.001",
    '""',
    '"x"',
    "true",
    "[]",
    "[1]",
    "[5, 5]",
    '["a", "a"]',
    "[[1]]",
    "{a = 1}",
    "1979-05-27",
]


@settings(max_examples=120)
@given(st.sampled_from(KEYS), st.sampled_from(VALUES))
def test_any_value_in_a_config_works_or_is_refused_clearly(tmp_path_factory, key, value):
    if not (folder := tmp_path_factory.getbasetemp() / "mutated").exists():
        crankwise("simulate", "hcci", folder, "--runs", 7, "--cycles", 4)
        edit(folder / "crankwise.toml", '"phasing"', '"statistics"')
        edit(folder / "crankwise.toml", '"mlp"', '"ridge"')
    text = re.sub(rf"(?m)^{key[1]} = .*\n", "", (folder / "crankwise.toml").read_text())
    text += f"[{key[0]}]\n" * (f"[{key[0]}]\n" not in text)
    (path := folder / "other.toml").write_text(
        text.replace(f"[{key[0]}]\n", f"[{key[0]}]\n{key[1]} = {value}\n")
    )
    result = crankwise("train", path, "--jobs", 1, status=(0, 2))
    assert result.exit_code == 0 or str(folder) in result.stderr


def test_a_model_of_format_1_still_gives_its_verdicts():
    program = Program.load(FIXTURE / "model-1.json")
    stored = json.loads((FIXTURE / "model-1-answers.json").read_text())
    assert program.answers(hostile_records(program.signal)[1]).tolist() == stored["hostile"]
    assert (
        program.predict(rows := np.array(stored["features"]), cylinder=2).tolist()
        == stored["labels"]
    )
    assert verify(program, rows).passed


def test_verify_catches_planted_faults(demo, tmp_path):
    kernels = ("sweep", "scan", "landmark", "tables")
    seen = set(outcomes(demo[0], tmp_path / "study", len(kernels), kernels))
    assert seen - {"harmless"} == {"caught"}


def test_a_planted_fault_that_times_out_is_not_caught(quick_study):
    assert outcome_of_verify(quick_study, seconds=0.01) == "timed out"

"""What several test modules need."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from filelock import FileLock
from typer.testing import CliRunner

from crankwise.cli.main import app
from crankwise.codegen.ir.graph import CYLINDER, FEATURES, RPM, SAMPLES
from crankwise.codegen.program import Output, Program, Quantity, Signal
from crankwise.codegen.stages.linear import Join
from crankwise.project.campaign import Campaign
from crankwise.sim.equivalence import Batch, verify_batches
from crankwise.trainer.config import Config, load_config
from crankwise.trainer.features import build_front_end, feature_plan
from crankwise.trainer.learning.examples import Examples
from crankwise.trainer.progress import untracked

ROOT = Path(__file__).parent.parent
SHORT_REPORT = "[report]\nablation = false\nbaseline = false"
QUICK_FEATURES = f"{SHORT_REPORT}\n[features]\nsegment_deg = 3.6\nenvelopes = false"
STRICT = ["-std=c99", "-Wall", "-Wextra", "-Wconversion", "-Wshadow", "-pedantic", "-Werror"]


def shared(relative):
    path = ROOT.parent / "shared" / relative
    if not path.exists():
        pytest.skip(
            f"the public data {relative} is not in ../shared; "
            "examples/README.md says where to get it"
        )
    return path


def tool(name):
    if not shutil.which(name):
        assert not os.environ.get("CI"), f"{name} must be installed in CI"
        pytest.skip(f"{name} is not installed")
    return name


def run(*command, cwd=None):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, cwd=cwd)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def crankwise(*arguments, status=0):
    """Run a command. A traceback fails the test."""
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code in np.ravel(status), result.output
    return result


def document(*arguments, status=0):
    return json.loads(crankwise(*arguments, "--json", status=status).stdout)


def labels(folder):
    crankwise("label", folder)
    return pl.read_csv(folder / "build/labels.csv", infer_schema_length=None)


def example(name, data, folder):
    """An example's config, beside its public data."""
    shutil.copy(ROOT / "examples" / name / "crankwise.toml", folder)
    (folder / "data").symlink_to(shared(f"data/{data}"))
    return folder


def edit(path, old, new):
    text = path.read_text(encoding="utf-8")
    assert old in text
    path.write_text(text.replace(old, new, 1), encoding="utf-8")


def made_once(tmp_path_factory, name, make):
    """A folder that `make` fills once for the whole run, however many workers ask for it."""
    root = tmp_path_factory.getbasetemp()
    if os.environ.get("PYTEST_XDIST_WORKER"):
        root = root.parent
    folder = root / name
    with FileLock(root / f"{name}.lock"):
        is_made = root / f"{name}.done"
        if not is_made.exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            make(folder)
            is_made.touch()
    return folder


def without_checks(study):
    """For tests of something else, since training the checks takes most of a small build."""
    with (study / "crankwise.toml").open("a", encoding="utf-8") as config:
        config.write("\n[firmware]\nchecks = false\n")
    return study


def make_signal(samples, channels=1, bits=12, zero=0):
    return Signal(
        samples=samples,
        channels=tuple(f"c{n}" for n in range(channels)),
        units=("",) * channels,
        counts_per_unit=(1.0,) * channels,
        counts_at_zero=zero,
        adc_bits=bits,
    )


def make_front(signal, selected=None, **features):
    config = Config.model_validate(
        {
            "data": {"files": ["none"], "layout": "rows", "speed_rpm": 1500},
            "features": {"set": "spectral"} | features,
        }
    )
    return build_front_end(feature_plan(config), signal, selected)


def campaign_of(folder):
    return Campaign(str(folder), load_config(folder), untracked)


def recorded(folder, program, every=1):
    """A study's runs, each with its records as the firmware takes them."""
    return campaign_of(folder).records(program, every)


def examples_of(classes, runs=None, **quantities):
    """Real cycles of one cylinder with these labels, and no features."""
    ones = np.ones(len(classes), dtype=np.int64)
    return Examples(
        features=np.zeros((len(classes), 0)),
        classes=np.array(classes),
        quantities={name: np.array(values, dtype=float) for name, values in quantities.items()},
        runs=ones if runs is None else runs,
        cylinders=ones,
        rpm=1500 * ones,
        is_real=ones == 1,
    )


def as_inputs(counts):
    return {
        SAMPLES: np.asarray(counts),
        RPM: np.zeros((len(counts), 1), dtype=np.int64),
        CYLINDER: np.ones((len(counts), 1), dtype=np.int64),
    }


def physical(front, counts):
    """The features in their own units."""
    return front.compute(as_inputs(counts)) * [f.scale for f in front.features] + [
        f.offset for f in front.features
    ]


def engine_like(samples, amplitude, count=12):
    rng = np.random.default_rng(samples)
    time = np.arange(samples) / samples
    tones = rng.uniform(2, min(300, samples / 2), (count, 8, 1))
    wave = np.sin(2 * np.pi * tones * time + rng.uniform(0, 7, tones.shape)).sum(axis=1)
    wave = wave + rng.normal(size=wave.shape) + 1
    return np.round(wave * amplitude / np.abs(wave).max()).astype(np.int64)


def first_output(stage):
    return (Output(field="value", stage=stage, index=0, bits=32, meaning=Quantity(name="value")),)


def front_program(front, name="front"):
    """A program that only computes features."""
    return Program(
        name=name,
        signal=front.signal,
        features=front.features,
        front=front.stages,
        model=(Join(name="copy", inputs=(FEATURES,)),),
        outputs=first_output("copy"),
    )


def model_program(stages, inputs, name="stages"):
    """A program of these stages alone. Its result is the last one's first value."""
    features = tuple(Quantity(name=f"x{column}") for column in range(inputs))
    return Program(
        name=name, features=features, model=tuple(stages), outputs=first_output(stages[-1].name)
    )


def assert_equivalent(program, inputs, folder, cpu="cortex-m4", plain=False):
    names = [f"record {n}" for n in range(len(next(iter(inputs.values()))))]
    outcome = verify_batches(
        program, program.save(folder), [Batch(names, inputs)], cpu, plain=plain
    )
    assert outcome.passed, outcome.fault or str(outcome.first)
    assert outcome.emulated > 0

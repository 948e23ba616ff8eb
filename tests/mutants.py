"""Plants faults in a built study's kernels and tables, and sees whether `verify` finds that the C differs."""

import json
import re
import shutil
import subprocess
import sys

import numpy as np

from crankwise.codegen import Program
from crankwise.codegen.ir.interpreter import Interpreter
from crankwise.sim.checker import expected_values
from crankwise.sim.targets.cpus import CPUS
from crankwise.sim.targets.ecu import Ecu
from crankwise.sim.targets.host import Host
from support import recorded

FAULTS = {
    r"(?<=>> )\d+|(?<=<< )\d+": lambda text: str(int(text) + 1),
    r"(?<![\w.])\d{3,}": lambda text: str(int(text) * 7 // 8),
    r"(?<= )[<>](?= )": lambda text: {"<": ">", ">": "<"}[text],
    r"(?<= )[+-](?= )": lambda text: {"+": "-", "-": "+"}[text],
}


def _sites(firmware, name):
    """For each kind of fault, where it could be planted."""
    paths = sorted(firmware.glob(f"{name}_*.h"))
    code = {
        p: re.sub(r"/\*[\s\S]*?\*/|#.*", lambda found: " " * len(found[0]), p.read_text())
        for p in paths
    }
    return [
        [(p, m.span(), change(m[0])) for p in paths for m in re.finditer(f, code[p])]
        for f, change in FAULTS.items()
    ]


def _changes_behaviour(study):
    """On far more inputs than `verify` has: the recordings at random gains, with noise, under other calibrations."""
    program, rng = Program.load(study / "build/model.json"), np.random.default_rng(1)
    with Host(program, study / "build/firmware", True) as host:
        ecu = Ecu(program, study / "build/firmware", CPUS["cortex-m4"], True)
        for _, records in recorded(study, program):
            inputs = records.inputs
            changes = {"gain": [int(rng.choice([4096, rng.integers(-9000, 9000)]))]}
            gains = np.exp(rng.uniform(-5, 3, (len(inputs["rpm"]), 1)))
            inputs["samples"] = np.clip(
                inputs["samples"] * gains + rng.normal(0, 2, inputs["samples"].shape), -3e4, 3e4
            ).astype(int)
            expected = expected_values(Interpreter(program, changes), inputs)
            for machine in (host, ecu):
                machine.calibrate(changes)
                if any(
                    (values != expected[key]).any() for key, values in machine.run(inputs).items()
                ):
                    return True
    return False


def outcomes(study, scratch, count):
    """For each fault: "caught", "missed", or "harmless" where nothing shows a change."""
    study, rng = shutil.copytree(study, scratch, dirs_exist_ok=True), np.random.default_rng(0)
    sites = _sites(study / "build/firmware", Program.load(study / "build/model.json").name)
    for number in range(count):
        path, (start, end), new = (own := sites[number % len(sites)])[rng.integers(len(own))]
        path.write_text((text := path.read_text())[:start] + new + text[end:])
        try:
            done = subprocess.run(
                [sys.executable, "-m", "crankwise.cli", "verify", study, "--json"],
                capture_output=True,
                timeout=45,
            )
            caught = done.returncode < 0 or json.loads(done.stdout)["verify"]["mismatches"] > 0
        except subprocess.TimeoutExpired:
            caught = True
        outcome = "caught" if caught else "missed" if _changes_behaviour(study) else "harmless"
        if outcome == "missed":
            print(
                f"missed: {new!r} in {path.name}, after {text[max(start - 80, 0) : start]!r}",
                file=sys.stderr,
            )
        yield outcome
        path.write_text(text)

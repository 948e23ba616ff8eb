"""Plants faults in a built study's kernels and tables, and sees whether `verify` finds them."""

import json
import re
import shutil
import signal
import subprocess
import sys
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from crankwise.codegen import Program
from crankwise.codegen.acquisition.timed import timed_of
from crankwise.codegen.ir.interpreter import Interpreter
from crankwise.codegen.ir.names import ANGLE
from crankwise.sim.checker import expected_values
from crankwise.sim.random_streams import random_streams
from crankwise.sim.replay import replay_of
from crankwise.sim.targets.cpus import CPUS
from crankwise.sim.targets.ecu import Ecu
from crankwise.sim.targets.emulator import TIME_LIMIT_S
from crankwise.sim.targets.host import Host
from support import recorded

# What each kind of fault replaces, and with what.
FAULTS = {
    r"(?<=>> )\d+|(?<=<< )\d+": lambda shift: str(int(shift) + 1),
    r"(?<![\w.])\d{3,}": lambda constant: str(int(constant) * 7 // 8),
    r"(?<= )[<>](?= )": {"<": ">", ">": "<"}.get,
    r"(?<= )[+-](?= )": {"+": "-", "-": "+"}.get,
}
TRIAL_STREAMS = 400  # ten times what `verify` has
EMULATED_TRIAL_STREAMS = 20
# Long enough for `verify` to report firmware that hangs on the emulator.
VERIFY_SECONDS = 4 * TIME_LIMIT_S
# The firmware runs inside `verify`, so a wild access or a division by zero ends that too.
CRASHES = {-signal.SIGSEGV, -signal.SIGFPE, -signal.SIGILL, -signal.SIGABRT}


class Fault(NamedTuple):
    path: Path
    start: int
    end: int
    replacement: str


def _faults_in(path):
    """For each kind of fault that a file has room for, every place for it."""
    not_code = r"/\*[\s\S]*?\*/|#.*"
    code = re.sub(not_code, lambda match: " " * len(match[0]), path.read_text())
    kinds = [
        [Fault(path, *match.span(), change(match[0])) for match in re.finditer(pattern, code)]
        for pattern, change in FAULTS.items()
    ]
    return [faults for faults in kinds if faults]


def _chosen_faults(headers, count):
    """Files take turns, so that a short kernel gets as many as a long table."""
    rng = np.random.default_rng(0)
    files = [kinds for kinds in map(_faults_in, headers) if kinds]
    for number in np.resize(rng.permutation(len(files)), count):
        kinds = files[number]
        faults = kinds[rng.integers(len(kinds))]
        yield faults[rng.integers(len(faults))]


def _changes_behaviour(study):
    """On far more inputs than `verify` has."""
    program = Program.load(study / "build/model.json")
    firmware = study / "build/firmware"
    if timed_of(program.signal) and _changes_verdicts_of_streams(study, program, firmware):
        return True
    return _changes_values_of_records(study, program, firmware)


@cache
def _unseen_replays(model_file):
    """Random streams of another seed than `verify`'s, half of them at another calibrated angle."""
    program = Program.load(model_file)
    timed = timed_of(program.signal)
    widest = timed.sampling.max_angle_centideg if timed.sampling else 0
    rng = np.random.default_rng(1)
    replays = []
    for _, stream in random_streams(timed, len(program.signal.channels), TRIAL_STREAMS, seed=1):
        changes = None
        if widest and rng.integers(2):
            changes = {ANGLE: [int(rng.integers(-widest, widest + 1))]}
        replays.append(replay_of(program, stream, rng, changes))
    return replays


def _changes_verdicts_of_streams(study, program, firmware):
    replays = _unseen_replays(study / "build/model.json")
    with Host(program, firmware) as host:
        if any(_differs(host, replay) for replay in replays):
            return True
    ecu = Ecu(program, firmware, CPUS["cortex-m4"])
    return any(_differs(ecu, replay) for replay in replays[:EMULATED_TRIAL_STREAMS])


def _differs(machine, replay):
    return not np.array_equal(machine.replayed(replay), replay.verdicts)


def _changes_values_of_records(study, program, firmware):
    """The recordings at random gains, with noise."""
    rng = np.random.default_rng(1)
    ecu = Ecu(program, firmware, CPUS["cortex-m4"], traced=True)
    with Host(program, firmware, traced=True) as host:
        for _, records in recorded(study, program):
            samples = records.inputs["samples"]
            gains = np.exp(rng.uniform(-5, 3, (len(samples), 1)))
            noisy = samples * gains + rng.normal(0, 2, samples.shape)
            inputs = records.inputs | {"samples": np.clip(noisy, -3e4, 3e4).astype(int)}
            changes = {"gain": [int(rng.choice([4096, rng.integers(-9000, 9000)]))]}
            expected = expected_values(Interpreter(program, changes), inputs)
            for machine in (host, ecu):
                machine.calibrate(changes)
                if any((got != expected[key]).any() for key, got in machine.run(inputs).items()):
                    return True
    return False


def outcome_of_verify(study, seconds=VERIFY_SECONDS):
    """One of "caught", "missed", "harmless" where nothing shows a change, or "timed out"."""
    command = [sys.executable, "-m", "crankwise.cli", "verify", study, "--json"]
    try:
        process = subprocess.run(command, capture_output=True, timeout=seconds)
    except subprocess.TimeoutExpired:
        return "timed out"
    if process.returncode in CRASHES or json.loads(process.stdout)["verify"]["mismatches"]:
        return "caught"
    return "missed" if _changes_behaviour(study) else "harmless"


def outcomes(study, scratch, count, kernels=None):
    """The outcome of each of `count` faults, planted one at a time in a copy of the study.

    `kernels` names the headers that they go into; by default, all.
    """
    study = shutil.copytree(study, scratch, dirs_exist_ok=True)
    name = Program.load(study / "build/model.json").name
    headers = sorted((study / "build/firmware").glob(f"{name}_*.h"))
    if kernels:
        headers = [path for path in headers if path.stem.removeprefix(f"{name}_") in kernels]
    for fault in _chosen_faults(headers, count):
        text = fault.path.read_text()
        fault.path.write_text(text[: fault.start] + fault.replacement + text[fault.end :])
        outcome = outcome_of_verify(study)
        fault.path.write_text(text)
        if outcome != "caught":
            line = text.count("\n", 0, fault.start) + 1
            code = text.splitlines()[line - 1].strip()
            place = f"{fault.path.name}:{line}"
            print(f"{outcome}: {fault.replacement!r} at {place}: {code}", file=sys.stderr)
        yield outcome

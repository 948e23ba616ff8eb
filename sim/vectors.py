"""Chooses the test vectors for a team's own compiler and board."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from crankwise.codegen.emit.vectors import runner_path, runner_source, used_samples
from crankwise.codegen.files import write_files
from crankwise.codegen.ir.graph import Inputs, record_count
from crankwise.codegen.ir.interpreter import is_whole
from crankwise.codegen.ir.names import CYLINDER, FEATURES, RPM, SAMPLES
from crankwise.codegen.program import Program
from crankwise.sim.replay import Replay

VALUES = 64_000  # about, so that the vectors fit beside the firmware in a small flash
FEWEST_RECORDS = 4
MOST_RECORDS = 64


def save_vectors(
    program: Program,
    firmware: Path,
    groups: Sequence[Inputs],
    replay: Replay | None,
    recorded: Inputs | None = None,
) -> Path:
    """Write `vectors/`, with an equal share of the `recorded` records and of each made-up group."""
    # Firmware with a signal takes records, and other firmware takes features.
    usable = [
        group
        for group in (recorded, *groups)
        if group and record_count(group) and is_whole(group) == bool(program.signal)
    ]
    width = len(program.features)
    if program.signal:
        width = len(used_samples(program)) + sum(port.size for port in program.ports)
    share = int(np.clip(VALUES // width, FEWEST_RECORDS, MOST_RECORDS)) // len(usable)
    parts = [_spread(program, group, share) for group in usable]
    inputs = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    recorded_count = record_count(parts[0]) if usable[0] is recorded else 0
    path = runner_path(program, firmware)
    write_files({path: runner_source(program, inputs, recorded_count, replay)})
    return path


def _spread(program: Program, group: Inputs, count: int) -> Inputs:
    """Records from all over the group, each with every input that the firmware takes."""
    rows = np.unique(np.linspace(0, record_count(group) - 1, count).astype(int))
    defaults = {RPM: [1], CYLINDER: [1]}
    defaults |= {port.name: [port.default] * port.size for port in program.ports}
    inputs = {name: np.tile(row, (len(rows), 1)) for name, row in defaults.items()}
    for name in group.keys() & {SAMPLES, FEATURES, *defaults}:
        inputs[name] = np.asarray(group[name])[rows]
    return inputs

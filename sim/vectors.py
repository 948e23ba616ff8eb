"""Test vectors with a portable runner, for a team's own compiler and board."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from crankwise.codegen.emit.rendering import render
from crankwise.codegen.files import write_files
from crankwise.codegen.ir.graph import CYLINDER, FEATURES, RPM, SAMPLES
from crankwise.codegen.program import Program
from crankwise.codegen.stages.samples import Adc
from crankwise.sim.replay import Replay

VALUES = 64_000  # about, so that the vectors fit beside the firmware in a small flash
FEWEST, MOST = 4, 64


def save_vectors(
    program: Program, firmware: Path, groups: Sequence[Mapping[str, Any]], replay: Replay | None
) -> Path:
    """An equal share from each group of records."""
    key, first, columns = FEATURES, 0, slice(None)
    for adc in (stage for stage in program.front if isinstance(stage, Adc)):
        key, first, columns = (
            SAMPLES,
            adc.start,
            slice(adc.start * adc.channels, adc.stop * adc.channels),
        )
    groups = [group for group in groups if key in group]
    each = min(max(VALUES // groups[0][key][:, columns].shape[1], FEWEST), MOST) // len(groups)
    parts = []
    for group in groups:
        rows = np.unique(np.linspace(0, len(group[key]) - 1, each).astype(int))
        ones = np.ones((len(group[key]), 1), dtype=np.int64)
        parts.append(
            {name: np.asarray(group.get(name, ones))[rows] for name in (key, RPM, CYLINDER)}
        )
    inputs = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    text = render(
        "runner.c",
        program,
        records=inputs[key][:, columns],
        conditions=np.hstack([inputs[RPM], inputs[CYLINDER]]),
        answers=program.answers(inputs),
        first=first,
        replay=replay,
    )
    write_files({(path := firmware / "vectors" / f"{program.name}_runner.c"): text})
    return path

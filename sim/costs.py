"""What a converted model costs on an emulated CPU."""

import tempfile
from pathlib import Path
from typing import Any

from crankwise.codegen.emit.firmware import GUIDE, guide
from crankwise.codegen.errors import InputError
from crankwise.codegen.files import write_files
from crankwise.codegen.ir.graph import FEATURES
from crankwise.codegen.program import Program
from crankwise.sim.targets.cpus import cpu_named
from crankwise.sim.timing import measure

TIMED_ROWS = 200  # enough to meet the usual branches; the bound covers the others


def bench(
    program: Program, X: Any, cpu: str = "cortex-m4", firmware: str | Path | None = None
) -> dict[str, Any]:
    """The model's `timing` on the rows of X, and its `memory`.

    With `firmware`, the files in that folder are measured in place of freshly generated ones,
    and its guide is updated.
    """
    if program.signal:
        raise InputError(
            f"{program.name} was trained on recordings. Measure it with `crankwise bench`."
        )
    stride = 1 + len(X) // TIMED_ROWS
    inputs = {FEATURES: program.quantize(X)[::stride]}
    with tempfile.TemporaryDirectory(prefix="crankwise-") as scratch:
        folder = Path(firmware) if firmware else program.save(scratch)
        cost = measure(program, folder, inputs, cpu)
        timing = {
            "cpu": cpu_named(cpu).name,
            "instructions_max": max(cost.instructions),
            "instructions_bound": cost.instructions_bound,
        }
        figures = {"timing": timing, "memory": cost.memory}
        write_files({folder / GUIDE.format(program.name): guide(program, figures)})
    return figures

"""`convert`: a model file and a table of typical inputs, to verified firmware."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from crankwise.codegen import conversion
from crankwise.codegen.c_text import check_name
from crankwise.codegen.errors import InputError
from crankwise.codegen.fixed import Floats
from crankwise.codegen.model_files import is_onnx, open_model
from crankwise.codegen.program import Program
from crankwise.codegen.typical import input_names
from crankwise.project.documents import Document
from crankwise.sim import bench, verify
from crankwise.sim.equivalence import failures_of
from crankwise.sim.targets.cpus import cpu_named
from crankwise.trainer.readers import ReadOptions, read
from crankwise.trainer.readers.recording import Recording


def convert(
    path: Path,
    data: Path,
    name: str,
    out: Path,
    cpu: str,
    reading: ReadOptions,
    **options: Any,
) -> Document:
    """Write the firmware folder `out`, verify it and measure it. `options` go to `convert`."""
    check_name(name)
    cpu = cpu_named(cpu).name
    # A network is opened later, since the typical inputs settle the sizes that it leaves open.
    model = path if is_onnx(path) else open_model(path, ())
    rows = _typical_rows(model, read(data, reading))
    try:
        program = conversion.convert(model, rows, name, **options)
    except InputError as error:
        names_the_file = str(error).startswith(str(path))
        raise InputError(str(error) if names_the_file else f"{path}: {error}") from None

    document = _verified(program, rows, out, cpu)
    document["notes"] = _notes_on_rows(program, rows)
    # Until now the flash was estimated, and for a Cortex-M.
    budget = options.get("flash_bytes")
    measured = document.get("memory", {}).get("flash_bytes", 0)
    if budget and measured > budget:
        document["failures"].append(
            f"On {cpu} the firmware takes {measured} bytes of flash, and the budget is {budget}."
        )
    return document


def _typical_rows(model: Any, recording: Recording) -> Floats:
    """Columns by name where the model and the file both have names, and else all in order."""
    inputs = input_names(model, None)
    channels = [channel for channel in recording.channels if not channel.counts_rows]
    has_heading = not all(channel.name.isdigit() for channel in channels)
    if inputs.names and inputs.known_to_model and has_heading:
        channels = [recording.channel(name, "the model's input") for name in inputs.names]

    holds_sequences = len(channels) == 1 and len(channels[0].file_shape) > 2
    if holds_sequences:
        return recording.numbers(channels[0]).reshape(channels[0].file_shape)

    rows = np.column_stack([recording.numbers(channel) for channel in channels])
    if inputs.names and rows.shape[1] != len(inputs.names):
        raise recording.error(
            f"it has {rows.shape[1]} columns, and the model takes {len(inputs.names)}. "
            "Leave out labels and row numbers."
        )
    return rows


def _notes_on_rows(program: Program, rows: Floats) -> list[str]:
    """Agreement on rows that all get one class is no evidence."""
    if not program.classes:
        return []
    verdicts = set(program.predict(rows).tolist())
    if len(verdicts) > 1:
        return []
    return [
        f"The model calls every typical input {verdicts.pop()}, so the agreement says little. "
        "Give inputs of every class, scaled as they were for training."
    ]


def _verified(program: Program, rows: Floats, out: Path, cpu: str) -> Document:
    program.save(out)
    outcome = verify(program, rows, cpu, firmware=out)
    document = {
        "name": program.name,
        "classes": list(program.classes),
        "model": {
            "agreement_with_float": program.origin["agreement"],
            "word_bits": program.origin["word_bits"],
        },
        "proof": {"bounds": len(program.prove().claims)},
        "firmware": str(out),
        "header": f"{program.name}.h",
        "verify": asdict(outcome),
        "failures": failures_of(outcome, out),
    }
    if outcome.fault:
        return document
    return document | bench(program, rows, cpu, firmware=out)

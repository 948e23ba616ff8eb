"""`convert`: a model file and a table of typical inputs, to verified firmware."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from crankwise.codegen import conversion
from crankwise.codegen.emit.text import check_name
from crankwise.codegen.errors import InputError
from crankwise.codegen.fixed import Floats
from crankwise.project.documents import Document
from crankwise.sim import bench, verify
from crankwise.sim.equivalence import failures_of
from crankwise.sim.targets.cpus import cpu_named
from crankwise.trainer.readers import ReadOptions, read


def _typical_rows(model: Any, data: Path, reading: ReadOptions) -> Floats:
    """Columns by name where the model and the file both have names, and else all of them in order."""
    recording = read(data, reading)
    names, named = conversion.input_names(model, None)
    channels = recording.channels
    if named and names and not all(channel.name.isdigit() for channel in channels):
        channels = [recording.channel(name, "the model's input") for name in names]
    if len(channels) == 1 and channels[0].file_shape[2:]:
        return recording.numbers(channels[0]).reshape(channels[0].file_shape)
    rows = np.column_stack([recording.numbers(channel) for channel in channels])
    if names and rows.shape[1] != len(names):
        raise recording.error(
            f"it has {rows.shape[1]} columns, and the model takes {len(names)}. Leave out labels and row numbers."
        )
    return rows


def convert(
    path: Path, data: Path, name: str, out: Path, cpu: str, reading: ReadOptions, **options: Any
) -> Document:
    check_name(name)
    cpu = cpu_named(cpu).name
    neural = conversion.is_onnx(path)
    model = path if neural else conversion.open_model(path, ())
    rows = _typical_rows(model, data, reading)
    try:
        program = conversion.convert(model, rows, name, **options)
    except InputError as error:
        raise InputError(f"{path}: {error}".replace(f"{path}: {path}", str(path))) from None
    program.save(out)
    outcome = verify(program, rows, cpu, firmware=out)
    document = {
        "name": name,
        "classes": list(program.classes),
        "model": {
            "agreement_with_float": program.origin["agreement"],
            "word_bits": program.origin["word_bits"],
        },
        "proof": {"bounds": len(program.prove().claims)},
        "firmware": str(out),
        "header": f"{name}.h",
        "verify": asdict(outcome),
        "failures": failures_of(outcome, out),
    }
    return document if outcome.fault else document | bench(program, rows, cpu, firmware=out)

"""Test vectors with a portable runner, for a team's own compiler and board."""

from pathlib import Path
from typing import Any

import numpy as np

from crankwise.codegen.emit.rendering import render
from crankwise.codegen.fixed import INT16_MAX, INT32_MAX, INT32_MIN, Ints
from crankwise.codegen.ir.graph import Inputs, record_count
from crankwise.codegen.ir.interpreter import Interpreter
from crankwise.codegen.ir.names import CYLINDER, FEATURES, RPM, SAMPLES, STATUS
from crankwise.codegen.ir.program import ProgramData

MADE_UP = 4  # records; with the self-test they reach every stage, and they cost little to write
MADE_UP_RPM = 1500


def runner_path(program: ProgramData, firmware: Path) -> Path:
    return firmware / "vectors" / f"{program.name}_runner.c"


def has_vectors(program: ProgramData, firmware: Path) -> bool:
    """Whether the folder holds vectors for this very model."""
    path = runner_path(program, firmware)
    return path.is_file() and b"!= 0x%08Xu" % program.identifier in path.read_bytes()


def used_samples(program: ProgramData) -> Ints:
    """Where in a record the counts that the stages use lie."""
    channels = len(program.signal.channels) if program.signal else 0
    spans = [range(start * channels, stop * channels) for start, stop in program.spans]
    return np.array([place for span in spans for place in span], dtype=np.int64)


def made_up_records(program: ProgramData) -> dict[str, Ints]:
    """Inputs that need no recordings: noise that grows from faint to the end of its type."""
    signal = program.signal
    inputs = {CYLINDER: 1 + np.arange(MADE_UP)[:, None] % program.cylinders}
    if not signal:
        noise = _noise(len(program.features), 32)
        return inputs | {FEATURES: np.clip(noise, INT32_MIN, INT32_MAX)}
    inputs[RPM] = np.full((MADE_UP, 1), MADE_UP_RPM)
    if signal.channels:
        noise = _noise(signal.samples * len(signal.channels), signal.adc_bits + 1)
        inputs[SAMPLES] = np.clip(signal.counts_at_zero + noise, -INT16_MAX, INT16_MAX)
    for port in program.ports:
        inputs[port.name] = port.low + _noise(port.size, 32) % (port.high - port.low + 1)
    return inputs


def _noise(width: int, bits: int) -> Ints:
    """By plain arithmetic, so that it is the same with any NumPy. The last row fills `bits`."""
    places = np.arange(1, MADE_UP * width + 1, dtype=np.uint64).reshape(MADE_UP, width)
    hashed = (places * places * np.uint64(0x9E3779B97F4A7C15)).view(np.int64)
    return hashed >> (64 - bits + 2 * np.arange(MADE_UP)[::-1, None])


def runner_source(program: ProgramData, inputs: Inputs, recorded: int, replay: Any = None) -> str:
    """C that runs the records in order, and compares each result with the reference's.

    The first `recorded` of them come from an engine. `replay` is a stream for a timed front end.
    """
    count = record_count(inputs)
    speeds = inputs.get(RPM, np.zeros((count, 1), dtype=np.int64))
    cylinders = inputs.get(CYLINDER, np.ones((count, 1), dtype=np.int64))
    ports = {
        port.name: inputs.get(port.name, np.full((count, port.size), port.default))
        for port in program.ports
    }
    records = inputs.get(FEATURES)
    if SAMPLES in inputs:
        records = inputs[SAMPLES][:, used_samples(program)]

    reported = [FEATURES] if program.reports_features else []
    result = Interpreter(program).run(inputs, whole=bool(program.signal), also=reported)
    fields = [output.field for output in program.outputs]
    return render(
        "runner.c",
        program,
        recorded=recorded,
        records=records,
        ports=ports,
        conditions=np.hstack([speeds, cylinders]),
        answers=np.column_stack([result[name] for name in (STATUS, *fields, *reported)]),
        readouts={readout.field: result[readout.field] for readout in program.readouts},
        replay=replay,
    )

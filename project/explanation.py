"""`explain`: which features, or which stretches of the signal, drove one record's verdict."""

from pathlib import Path
from typing import Any

import numpy as np

from crankwise.cli.terminal import Document
from crankwise.codegen.errors import InputError
from crankwise.codegen.files import write_files
from crankwise.codegen.ir import graph
from crankwise.codegen.ir.status import Status
from crankwise.codegen.program import Program
from crankwise.project.outputs import Outputs
from crankwise.project.plots import reasons
from crankwise.project.prediction import new_runs
from crankwise.trainer.config import Config
from crankwise.trainer.dataset import records
from crankwise.trainer.explanation import lime
from crankwise.trainer.features import span_of
from crankwise.trainer.sources import find_sources

STRETCHES, OTHER_RUNS, OTHERS_A_RUN = 10, 24, 8


def _others(config: Config, program: Program, cylinder: int) -> dict[str, Any]:
    """Records of the same cylinder from all over the recordings."""
    assert program.signal
    parts = [
        {name: rows[run.cylinders == cylinder][:OTHERS_A_RUN] for name, rows in inputs.items()}
        for run, inputs in records(
            config, program.signal, -(-len(find_sources(config)) // OTHER_RUNS)
        )
    ]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _stretches(config: Config, program: Program, count: int) -> tuple[list[str], np.ndarray]:
    """Their names, and the stretch of each interleaved sample."""
    signal = program.signal
    assert signal
    edges = np.unique(np.linspace(*span_of(config, signal.samples), count + 1).round().astype(int))
    places, unit = (edges - signal.samples // 2) * signal.cycle_deg / signal.samples, "°"
    if signal.sample_rate_hz:
        places, unit = 1000 * edges / signal.sample_rate_hz, " ms"
    spans = [f"{places[n]:.1f} to {places[n + 1]:.1f}{unit}" for n in range(len(edges) - 1)]
    names = [
        f"{name}, " * (len(signal.channels) > 1) + span
        for name in signal.channels
        for span in spans
    ]
    own = np.searchsorted(edges, np.arange(signal.samples), "right")[:, None] - 1
    return names, np.where(
        (own >= 0) & (own < len(spans)), own + len(spans) * np.arange(len(signal.channels)), -1
    ).ravel()


def explain(
    config: Config, file: Path | None, cycle: int | None, cylinder: int, stretches: int | None
) -> Document:
    program = Outputs(config).current_program()
    assert program.signal
    file = file or config.path.parent / program.origin["results"]["test"]["files"][0]
    (run, inputs), *_ = new_runs(config, program, [file])
    rows = np.flatnonzero((run.cylinders == cylinder) & ((run.cycles == cycle) | (cycle is None)))
    if not len(rows):
        raise InputError(
            f"{file} has cycles {run.cycles.min()} to {run.cycles.max()}, and cylinders 1 to {program.cylinders}. "
            "Choose --cycle and --cylinder among them."
        )
    record, others = (
        {name: values[rows[:1]] for name, values in inputs.items()},
        _others(config, program, cylinder),
    )
    result, key = program.run(record), graph.SAMPLES
    if status := Status(result[graph.STATUS][0]):
        raise InputError(
            f"cycle {run.cycles[rows[0]]} of {file} has no verdict: {status.meaning}. Choose another."
        )
    verdict = int(result["class_index"][0])
    if stretches or not program.signal.summarised:
        names, parts = _stretches(config, program, stretches or STRETCHES)
        signal = (
            record[key][0].reshape(program.signal.samples, -1),
            parts.reshape(program.signal.samples, -1),
        )
    else:
        key, signal, names = graph.FEATURES, None, [feature.name for feature in program.features]
        own, others = (
            graph.evaluate(program.front, some, [key], program.calibration)
            for some in (record, others)
        )
        record, parts = own | {graph.CYLINDER: record[graph.CYLINDER]}, np.arange(len(names))
    found, path = (
        lime(program, record, key, others[key], parts, verdict),
        config.build / "explanation.png",
    )
    title = f"Why cycle {run.cycles[rows[0]]} of {run.source.name} is {program.classes[verdict]}"
    title += (
        f" in cylinder {cylinder}" * (program.cylinders > 1)
        + " (simulated)" * config.data.simulated
    )
    write_files({path: reasons(f"{title}; R² {found.fit:.2f}", names, found.weights, signal)})
    ranked = [
        {"name": names[n], "weight": found.weights[n]}
        for n in np.argsort(-np.abs(found.weights), kind="stable")
    ]
    return {
        "title": title,
        "verdict": program.classes[verdict],
        "parts": ranked,
        "fit": found.fit,
        "plot": str(path),
    }

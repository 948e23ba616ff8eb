"""The spectral set beside CMSIS-DSP, on every CPU, and on this machine."""

import tempfile
import timeit
from pathlib import Path
from typing import Any

import numpy as np
from scipy.signal import resample
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.cmsis import Pipeline
from benchmarks.common import crankwise, markdown, recorded_inputs, spectral_study, variant
from benchmarks.main_job import STABLE
from crankwise.codegen import Program
from crankwise.codegen.ir import graph
from crankwise.sim import timing
from crankwise.sim.hostile import hostile_records
from crankwise.sim.targets.cpus import CPUS
from crankwise.sim.targets.host import Host
from crankwise.trainer.features.spectral import float_features
from tests.support import as_inputs, front_program, make_front, make_signal
from tests.zoo import fitted

RECORDS = 200
SHAPES = [
    (7200, 512, 80),
    (7200, 256, 40),
    (7200, 1000, 200),
    (3600, 512, 80),
    (1440, 512, 80),
    (1440, 200, 80),
    (500, 250, 80),
]


def _records(samples: int = 7200) -> np.ndarray:
    """Simulated cycles from all over the campaign, each scaled to fill the ADC."""
    counts = recorded_inputs(spectral_study()[0])[1]["samples"]
    waves = resample(counts[:: len(counts) // RECORDS].astype(float), samples, axis=1)
    return waves * 2047 / np.abs(waves).max(axis=1, keepdims=True)


def _errors(features: Any, waves: np.ndarray, **bins: Any) -> list[str]:
    """At full scale and at 1/16: the largest of the four stable features' 99th percentiles."""
    errors = [
        features(c) / float_features(c, **bins) - 1
        for c in (np.round(waves / d).astype(np.int16) for d in (1, 16))
    ]
    return [
        f"{np.percentile(np.abs(e[:, list(STABLE.values())]), 99, axis=0).max():.3%}"
        for e in errors
    ]


def _ours(program: Program, waves: np.ndarray, cpu: str, **bins: Any) -> list[Any]:
    assert program.signal
    counts = np.vstack([np.round(waves[:4]), hostile_records(program.signal)[1]["samples"]])
    with tempfile.TemporaryDirectory() as folder:
        cost = timing.measure(program, Path(program.save(folder)), as_inputs(counts), cpu)

    def features(counts: np.ndarray) -> np.ndarray:
        found = graph.evaluate(program.front, as_inputs(counts), ["features"], program.calibration)[
            "features"
        ]
        return found * [feature.scale for feature in program.features]

    return [
        max(cost.instructions),
        cost.flash_bytes,
        cost.ram_bytes,
        *_errors(features, waves, **bins),
    ]


def _theirs(pipeline: Pipeline, waves: np.ndarray, cpu: str, **bins: Any) -> list[Any]:
    image = pipeline.build(CPUS[cpu])
    instructions = max(
        image.instructions(record) for record in np.round(waves[:4]).astype(np.int16)
    )

    def features(counts: np.ndarray) -> np.ndarray:
        return pipeline.physical(np.array([image.run(record, np.int32, 6) for record in counts]))

    return [
        instructions,
        image.emulator.flash_bytes,
        image.ram_bytes,
        *_errors(features, waves, **bins),
    ]


def _cells(row: list[Any]) -> list[Any]:
    return [f"{cell:,}" if isinstance(cell, int) else cell for cell in row]


def cmsis() -> str:
    program, waves, rows = recorded_inputs(spectral_study()[0])[0], _records(), []
    for cpu in ("cortex-m4", "cortex-m0plus", "cortex-m7"):
        ours = _ours(program, waves, cpu)
        rows.append([cpu, "**crankwise, with its MLP**", "1", *ours])
        for name, factor in {"CMSIS-DSP, decimating": 4, "CMSIS-DSP, plain": 1}.items():
            theirs = _theirs(Pipeline(7200, 512, 80, factor), waves, cpu)
            rows.append([cpu, name, f"{theirs[0] / ours[0]:.2f}", *theirs])
    headings = [
        "CPU",
        "Pipeline",
        "Time",
        "Instructions",
        "Flash, B",
        "RAM, B",
        "Error",
        "Error at 1/16",
    ]
    return markdown(headings, map(_cells, rows))


def other_shapes() -> str:
    rows = []
    for samples, peaks, low in SHAPES:
        waves, bins = _records(samples), {"peak_bins": (1, peaks), "low_bins": (1, low)}
        ours = _ours(
            front_program(make_front(make_signal(samples), **bins)), waves, "cortex-m4", **bins
        )
        theirs = _theirs(Pipeline.decimating(samples, peaks, low), waves, "cortex-m4", **bins)
        rows.append(
            [
                samples,
                f"{peaks}, {low}",
                ours[0],
                theirs[0],
                f"{theirs[0] / ours[0]:.2f}",
                *ours[3:],
                theirs[3],
            ]
        )
    headings = [
        "Samples",
        "Bins",
        "crankwise",
        "CMSIS-DSP",
        "Ratio",
        "Our error",
        "At 1/16",
        "Its error",
    ]
    return markdown(headings, map(_cells, rows))


def every_cpu() -> str:
    rows = []
    for cpu in CPUS:
        built = crankwise("build", variant(spectral_study()[0], cpu, {'"cortex-m4"': f'"{cpu}"'}))
        time, stream = built["timing"], built["timing"]["streaming"]
        counts = [
            time[key]
            for key in (
                "instructions_max",
                "instructions_bound",
                "clock_cycles_max",
                "clock_cycles_bound",
            )
        ]
        latency = f"{stream['latency_us']:,.0f} µs, {stream['latency_deg']:.0f}°"
        share, block = f"{time['share_of_cycle']:.1%}", f"{stream['block_us']:.0f} µs"
        rows.append([cpu, built["verify"]["mismatches"], *counts, share, block, latency])
    headings = [
        "CPU",
        "Mismatches",
        "Instructions",
        "Bound",
        "Clock cycles",
        "Bound",
        "Share",
        "Block",
        "Latency",
    ]
    return markdown(headings, map(_cells, rows))


def host() -> str:
    folder = spectral_study()[0]
    program, inputs = recorded_inputs(folder)
    features = graph.evaluate(program.front, inputs, ["features"], program.calibration)["features"]
    model = fitted(
        make_pipeline(StandardScaler(), MLPClassifier((10, 15, 13))),
        features,
        program.run(inputs)["class_index"],
    )
    record = inputs["samples"][:1]

    def microseconds(call: Any) -> float:
        return 1e6 * min(timeit.repeat(call, number=200, repeat=10)) / 200

    with Host(program, folder / "build/firmware") as machine:
        ours = microseconds(machine.prepared("run", record[0], 1500))
    theirs = microseconds(lambda: model.predict(float_features(record)))
    batch = min(timeit.repeat(lambda: program.run(inputs), number=1, repeat=3))
    return (
        f"One cycle takes {ours:.0f} µs in the C, called from Python, and {theirs:.0f} µs in NumPy with scikit-learn: "
        f"{theirs / ours:.0f} times as long. The reference takes {batch:.1f} s for all {len(features)} cycles."
    )


FIGURES = [cmsis, other_shapes, every_cpu, host]

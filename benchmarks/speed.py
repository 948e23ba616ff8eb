"""The spectral set beside CMSIS-DSP, on every CPU, and on this machine."""

import shutil
import tempfile
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.signal import resample
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.cmsis import Pipeline
from benchmarks.common import crankwise, hcci, markdown, recorded_inputs, spectral_study, variant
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
SMALLEST_SHOWN = 0.01  # of a program's instructions; smaller stages are added up


class Shape(NamedTuple):
    samples: int
    peak_bins: int
    low_bins: int

    @property
    def bins(self) -> dict[str, Any]:
        return {"peak_bins": (1, self.peak_bins), "low_bins": (1, self.low_bins)}


class Measured(NamedTuple):
    instructions: int
    flash_bytes: int
    ram_bytes: int
    error: str
    quiet_error: str
    """At 1/16 of the ADC's range."""


PAPER_SHAPE = Shape(7200, 512, 80)
SHAPES = [
    PAPER_SHAPE,
    Shape(7200, 256, 40),
    Shape(7200, 1000, 200),
    Shape(3600, 512, 80),
    Shape(1440, 512, 80),
    Shape(1440, 200, 80),
    Shape(500, 250, 80),
]


def _waves(samples: int) -> np.ndarray:
    """Simulated cycles from all over the campaign, each scaled to fill the ADC."""
    counts = recorded_inputs(spectral_study()[0])[1]["samples"]
    waves = resample(counts[:: len(counts) // RECORDS].astype(float), samples, axis=1)
    return waves * 2047 / np.abs(waves).max(axis=1, keepdims=True)


def _errors(features: Callable[[np.ndarray], Any], waves: np.ndarray, shape: Shape) -> list[str]:
    """At full scale and at 1/16: the largest of the four stable features' 99th percentiles."""
    errors = []
    for scale in (1, 1 / 16):
        counts = np.round(waves * scale).astype(np.int16)
        relative = features(counts) / float_features(counts, **shape.bins) - 1
        stable = np.abs(relative[:, list(STABLE.values())])
        errors.append(f"{np.percentile(stable, 99, axis=0).max():.3%}")
    return errors


def _ours(program: Program, waves: np.ndarray, cpu: str, shape: Shape) -> Measured:
    assert program.signal
    counts = np.vstack([np.round(waves[:4]), hostile_records(program.signal)[1]["samples"]])
    with tempfile.TemporaryDirectory() as folder:
        cost = timing.measure(program, Path(program.save(folder)), as_inputs(counts), cpu)

    def features(counts: np.ndarray) -> np.ndarray:
        values = graph.evaluate(program.front, as_inputs(counts), ["features"], program.calibration)
        return values["features"] * [feature.scale for feature in program.features]

    errors = _errors(features, waves, shape)
    return Measured(max(cost.instructions), cost.flash_bytes, cost.ram_bytes, *errors)


def _theirs(pipeline: Pipeline, waves: np.ndarray, cpu: str, shape: Shape) -> Measured:
    image = pipeline.build(CPUS[cpu])
    instructions = max(map(image.instructions, np.round(waves[:4]).astype(np.int16)))

    def features(counts: np.ndarray) -> np.ndarray:
        return pipeline.physical(np.array([image.run(record, np.int32, 6) for record in counts]))

    errors = _errors(features, waves, shape)
    return Measured(instructions, image.emulator.flash_bytes, image.ram_bytes, *errors)


def _table(rows: list[dict[str, Any]]) -> str:
    """Each row has its cells by heading."""
    cells = [
        [f"{cell:,}" if isinstance(cell, int) else cell for cell in row.values()] for row in rows
    ]
    return markdown(list(rows[0]), cells)


def cmsis() -> str:
    program = recorded_inputs(spectral_study()[0])[0]
    waves = _waves(PAPER_SHAPE.samples)
    rows = []
    for cpu in ("cortex-m4", "cortex-m0plus", "cortex-m7"):
        ours = _ours(program, waves, cpu, PAPER_SHAPE)
        pipelines = {"**crankwise, with its MLP**": ours}
        for name, factor in {"CMSIS-DSP, decimating": 4, "CMSIS-DSP, plain": 1}.items():
            pipelines[name] = _theirs(Pipeline(*PAPER_SHAPE, factor), waves, cpu, PAPER_SHAPE)
        rows += [
            {
                "CPU": cpu,
                "Pipeline": name,
                "Time": f"{measured.instructions / ours.instructions:.2f}",
                "Instructions": measured.instructions,
                "Flash, B": measured.flash_bytes,
                "RAM, B": measured.ram_bytes,
                "Error": measured.error,
                "Error at 1/16": measured.quiet_error,
            }
            for name, measured in pipelines.items()
        ]
    return _table(rows)


def other_shapes() -> str:
    rows = []
    for shape in SHAPES:
        waves = _waves(shape.samples)
        program = front_program(make_front(make_signal(shape.samples), **shape.bins))
        ours = _ours(program, waves, "cortex-m4", shape)
        theirs = _theirs(Pipeline.decimating(*shape), waves, "cortex-m4", shape)
        rows.append(
            {
                "Samples": shape.samples,
                "Bins": f"{shape.peak_bins}, {shape.low_bins}",
                "crankwise": ours.instructions,
                "CMSIS-DSP": theirs.instructions,
                "Ratio": f"{theirs.instructions / ours.instructions:.2f}",
                "Our error": ours.error,
                "At 1/16": ours.quiet_error,
                "Its error": theirs.error,
            }
        )
    return _table(rows)


def _profile(name: str, timing_figures: dict[str, Any]) -> dict[str, Any]:
    total = timing_figures["instructions_max"]
    by_stage = timing_figures["instructions_by_stage"]
    shown = {stage: count for stage, count in by_stage.items() if count >= SMALLEST_SHOWN * total}
    parts = [f"`{stage}` {shown[stage]:,}" for stage in sorted(shown, key=shown.get, reverse=True)]
    return {
        "Features": name,
        "Instructions": total,
        "Clock cycles for a gain": timing_figures["clock_cycles_for_gain"],
        "By stage": f"{', '.join(parts)}, the others {total - sum(shown.values()):,}",
    }


def profiles() -> str:
    quick = {"[labels]": "[report]\nablation = false\n[labels]"}
    phasing = crankwise("build", variant(hcci(), "profile", quick), "--jobs", 1)
    spectral = spectral_study()[1]
    return _table(
        [_profile("`phasing`", phasing["timing"]), _profile("`spectral`", spectral["timing"])]
    )


def every_cpu() -> str:
    """One trained model, verified and timed on each."""
    study = spectral_study()[0]
    config = (study / "crankwise.toml").read_text()
    rows = []
    for cpu in CPUS:
        folder = study.with_name(f"{study.name}-{cpu}")
        shutil.copytree(study, folder, dirs_exist_ok=True)
        (folder / "crankwise.toml").write_text(config.replace('"cortex-m4"', f'"{cpu}"'))
        verified = crankwise("verify", folder)
        time = crankwise("bench", folder)["timing"]
        stream = time["streaming"]
        rows.append(
            {
                "CPU": cpu,
                "Mismatches": verified["verify"]["mismatches"],
                "Instructions": time["instructions_max"],
                "Their bound": time["instructions_bound"],
                "Clock cycles": time["clock_cycles_max"],
                "Bound": time["clock_cycles_bound"],
                "Share": f"{time['share_of_cycle']:.1%}",
                "Block": f"{stream['block_us']:.0f} µs",
                "Latency": f"{stream['latency_us']:,.0f} µs, {stream['latency_deg']:.0f}°",
            }
        )
    return _table(rows)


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
        f"One cycle takes {ours:.0f} µs in the C, called from Python, and {theirs:.0f} µs in NumPy "
        f"with scikit-learn: {theirs / ours:.0f} times as long. "
        f"The reference takes {batch:.1f} s for all {len(features)} cycles."
    )


FIGURES = [cmsis, other_shapes, profiles, every_cpu, host]

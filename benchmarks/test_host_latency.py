"""One cycle on this machine: `pytest benchmarks`."""

import numpy as np
import pytest

from benchmarks.common import recorded_inputs, spectral_study
from crankwise.codegen.ir import graph
from crankwise.sim.targets.host import Host


@pytest.fixture(scope="module")
def study():
    folder = spectral_study()[0]
    program, inputs = recorded_inputs(folder)
    with Host(program, folder / "build/firmware") as host:
        yield program, inputs, host


@pytest.mark.parametrize("entry", ["run", "stream", "predict"])
def test_firmware(benchmark, study, entry):
    program, inputs, host = study
    first = {name: rows[:1] for name, rows in inputs.items()}
    features = graph.trace(program.front, first, program.calibration)["features"][0].astype(
        np.int32
    )
    record, blocks = (
        features if entry == "predict" else first["samples"][0],
        np.full(30, 240, dtype=np.uint32),
    )
    benchmark(host.prepared(entry, record, 1500, blocks))
    assert host.call(entry, record, 1500, blocks)[0][:2].tolist() == [
        0,
        program.run(first)["class_index"][0],
    ]


def test_reference_on_all_cycles(benchmark, study):
    program, inputs, _ = study
    assert len(benchmark.pedantic(program.run, [inputs], rounds=3)["class_index"]) == 2750

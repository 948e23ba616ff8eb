"""Instruction counts are deterministic, so none of this depends on the speed of the machine."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
from sklearn.neighbors import KNeighborsClassifier

from crankwise.codegen import Program, convert
from crankwise.codegen.ir.graph import FEATURES
from crankwise.sim import timing
from crankwise.sim.hostile import hostile_features
from crankwise.sim.targets.cpus import CPUS
from crankwise.sim.targets.ecu import Ecu
from crankwise.sim.targets.listing import Listing
from support import as_inputs, crankwise, document, edit, front_program, make_front, make_signal
from zoo import CLASSIFIERS, bundled, fitted

RECORDED = Path(__file__).with_name("instruction_counts.json")
NOISE = np.random.default_rng(0).integers(-900, 900, (2, 7200))
X, Y, _ = bundled("wine")


def model_case(kind, **options):
    program = convert(fitted(CLASSIFIERS[kind], X, Y), X, **options)
    return program, {FEATURES: program.quantize(X[:20])}


def spectral_case(samples, **bins):
    return front_program(make_front(make_signal(samples), **bins)), as_inputs(NOISE[:, :samples])


CASES = {
    **{f"spectral 7200 on {cpu}": (cpu, lambda: spectral_case(7200)) for cpu in CPUS},
    **{
        f"spectral {n} on cortex-m4": ("cortex-m4", lambda n=n: spectral_case(n))
        for n in (3600, 1440, 500)
    },
    **{
        f"{kind} on {cpu}": (cpu, lambda kind=kind: model_case(kind))
        for kind in ("MLP, relu", "XGBoost", "SVC, rbf", "kNN, k = 5")
        for cpu in ("cortex-m4", "cortex-m0plus")
    },
}


@pytest.mark.parametrize("case", CASES)
def test_no_count_grows_by_more_than_3_percent(case, tmp_path):
    """After a deliberate change: RECORD_COUNTS=1 pytest tests/sim/test_timing.py"""
    cpu, make = CASES[case]
    program, inputs = make()
    count = timing.most_instructions(program, program.save(tmp_path), inputs, cpu)
    recorded = json.loads(RECORDED.read_text())
    if os.environ.get("RECORD_COUNTS"):
        recorded[case] = count
        RECORDED.write_text(json.dumps(recorded, indent=1) + "\n")
    assert count <= 1.03 * recorded[case]
    assert count >= 0.9 * recorded[case], "record the gain, so that it is kept"


def test_the_main_job_keeps_its_targets(built_study):
    summary = json.loads((built_study / "build/summary.json").read_text())
    assert summary["timing"]["instructions_max"] <= 115_000
    assert summary["memory"]["flash_bytes"] <= 18_000
    assert summary["memory"]["ram_bytes"] <= 8_500


def costliest_found(program, folder, cpu, entry, seeds, mutate, wait_states, steps):
    """Hill climbing on clock cycles."""
    ecu, rng = Ecu(program, folder, CPUS[cpu]), np.random.default_rng(0)
    listing = Listing(ecu.emulator, wait_states)

    def cost(record):
        call = ecu.load(entry, record, 0, np.zeros(1, np.uint32))
        work = listing.costs(ecu.emulator.trace(*call)).total
        return work.clock_cycles, work.instructions

    best, record = max(((cost(seed), seed) for seed in seeds), key=lambda found: found[0])
    for _ in range(steps):
        trial = mutate(record, rng).astype(record.dtype)
        if (found := cost(trial)) >= best:
            best, record = found, trial
    return best


def descending_neighbours():
    """Each training row is nearer to the far right than all before it."""
    rows = np.arange(120.0)[:, None]
    program = convert(
        KNeighborsClassifier(30, weights="distance").fit(rows, np.arange(120) % 3), rows
    )
    return program, {FEATURES: program.quantize(rows[:40])}


MODELS = {
    "inlined trees": lambda: model_case("extra trees"),
    "tabled trees": lambda: model_case("extra trees", trees="table"),
    "neighbours": descending_neighbours,
    "duels": lambda: model_case("SVC, rbf"),
}


@pytest.mark.parametrize(
    "cpu", ["cortex-m4", "cortex-m0plus", "cortex-r5-be", "rv32imc", "powerpc-e500"]
)
@pytest.mark.parametrize("model", MODELS)
def test_no_features_exceed_the_bound(model, cpu, tmp_path):
    program, inputs = MODELS[model]()
    cost = timing.measure(program, program.save(tmp_path), inputs, cpu, wait_states=2)
    seeds = hostile_features(inputs[FEATURES], 60).astype(np.int32)

    def mutate(row, rng):
        return np.where(rng.random(len(row)) < 0.25, rng.choice(seeds), row)

    cycles, instructions = costliest_found(program, tmp_path, cpu, "predict", seeds, mutate, 2, 200)
    assert instructions <= cost.instructions_bound <= 2 * instructions
    assert max(cycles, cost.cycles) <= cost.cycles_bound


@pytest.mark.parametrize("cpu", ["cortex-m4", "cortex-m0plus"])
def test_no_signal_exceeds_the_bound(cpu, tmp_path):
    program, inputs = spectral_case(360)
    cost = timing.measure(program, program.save(tmp_path), inputs, cpu)
    # Every other bin is a peak, and each is higher than the last.
    comb = np.fft.irfft(np.arange(181) * (np.arange(181) % 2) * np.exp(1j * np.arange(181) ** 2))
    seeds = [
        np.round(comb / np.abs(comb).max() * size).astype(np.int16) for size in (20, 2000, 30000)
    ]

    def mutate(record, rng):
        return np.where(rng.random(360) < 0.02, rng.integers(-32768, 32767, 360), record)

    cycles, instructions = costliest_found(program, tmp_path, cpu, "run", seeds, mutate, 0, 60)
    assert max(cost.instructions) < instructions <= cost.instructions_bound <= 1.3 * instructions
    assert cycles <= cost.cycles_bound


def test_wait_states_and_small_blocks_cost_time(built_study):
    program, folder = Program.load(built_study / "build/model.json"), built_study / "build/firmware"
    usual, waiting, small = (
        timing.measure(program, folder, as_inputs(NOISE), "cortex-m4", **settings)
        for settings in ({}, {"wait_states": 3}, {"block_samples": 7})
    )
    assert max(usual.instructions) < usual.cycles < min(waiting.cycles, small.cycles)
    assert all(cost.cycles <= cost.cycles_bound for cost in (usual, waiting, small))
    assert (
        small.streamed.block_cycles
        < usual.streamed.block_cycles
        < usual.streamed.latency_cycles
        < usual.cycles
    )


def test_each_budget_fails_bench_and_names_its_costliest_stage(study):
    assert "° of crank) from the last sample" in crankwise("bench", study).stdout
    budgets = "max_flash_bytes = 9000\nmax_ram_bytes = 4096\nmax_share_of_cycle = 0.01"
    edit(study / "crankwise.toml", "[target]", f"[target]\n{budgets}")
    time, flash, ram = document("bench", study, status=1)["failures"]
    assert "of the cycle" in time and "'fft' costs most" in time
    assert "max_flash_bytes is 9000" in flash and "'raw_peaks'" in flash
    assert "bytes of RAM" in ram and "'decimate'" in ram


def test_the_m0_plus_has_the_slow_multiplier_unless_the_target_says_otherwise(tmp_path):
    program, inputs = model_case("MLP, relu")
    program.save(tmp_path)
    slow = timing.measure(program, tmp_path, inputs, "cortex-m0plus")
    fast = timing.measure(program, tmp_path, inputs, "cortex-m0plus", multiply_cycles=1)
    products = sum(stage.weights.size for stage in program.model if stage.kind == "affine")
    assert slow.instructions == fast.instructions
    assert slow.cycles >= fast.cycles + 31 * products
    assert slow.cycles_bound >= fast.cycles_bound + 31 * products

"""An ECU that samples in time, with a toothed wheel and several cylinders."""

import json
import re
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from crankwise.codegen import Program
from crankwise.codegen.acquisition.timed import Stream, interpolator
from crankwise.codegen.ir.status import Status
from crankwise.sim.equivalence import Batch, verify_batches
from crankwise.sim.replay import POLL, replay_of
from crankwise.sim.streams import turning
from crankwise.sim.targets.host import Host
from crankwise.trainer.cutting import cut_run
from support import (
    QUICK_FEATURES,
    ROOT,
    STRICT,
    campaign_of,
    crankwise,
    document,
    edit,
    example,
    made_once,
    recorded,
    run,
    tool,
)

TIMED = '[target]\nsample_rate_hz = 40000\nwheel = "36-1"'


def window_of(firing):
    """Its halves, where it has two. A landmark ends before a window starts."""
    *earlier, (start, last) = sorted(firing.samples.items())
    first_half = [counts for first, counts in earlier if first + len(counts) == start]
    return np.vstack([*first_half, last])


@pytest.fixture(scope="module")
def four(tmp_path_factory):
    """Cylinder 2 has no pressure sensor."""

    def make(folder):
        engine = "--cylinders", 4, "--sample-rate-hz", 50000, "--ramp", 1000
        crankwise("simulate", "hcci", folder, *engine, "--runs", 14, "--cycles", 10)
        edit(folder / "crankwise.toml", "[features]", QUICK_FEATURES)
        edit(folder / "crankwise.toml", '"pressure_2"', "0")
        crankwise("build", folder, "--jobs", 1)

    return made_once(tmp_path_factory, "four", make)


@pytest.fixture
def program(four):
    return Program.load(four / "build/model.json")


@pytest.fixture
def stream(four, program):
    return next(recorded(four, program))[1].stream


def window_angles(timed, cylinder):
    """Of the window's samples, in degrees from the start of the cycle."""
    samples = np.arange(*timed.sampling.spans[-1])
    return timed.tdc_deg[cylinder - 1] + (samples / timed.sampling.samples - 0.5) * 720


def test_four_cylinders_keep_their_budgets(four):
    summary = json.loads((four / "build/summary.json").read_text())
    assert summary["verify"]["mismatches"] == 0 and summary["verify"]["streamed"] > 14 * 40
    assert [each["cylinder"] for each in summary["test"]["cylinders"]] == [1, 3, 4]
    assert summary["timing"]["share_of_cycle"] <= 0.035
    assert summary["memory"]["ram_bytes"] <= 4000


def test_each_cylinder_gets_its_own_verdict_and_one_without_labels_gets_none(four, tmp_path):
    folder = shutil.copytree(four, tmp_path / "four")
    summed = document("predict", folder, folder / "runs")["files"][0]["cylinders"]
    assert [each["verdict"] is None for each in summed] == [False, True, False, False]
    table = pl.read_csv(folder / "build/predictions.csv").join(
        pl.read_csv(folder / "truth.csv"), ["file", "cycle", "cylinder"]
    )
    errors = dict(
        table.group_by("cylinder")
        .agg((pl.col("ca50") - pl.col("ca50_right")).abs().median())
        .rows()
    )
    assert errors.pop(2) is None and max(errors.values()) < 0.6
    assert set(table.filter(cylinder=2)["no_decision"]) == {Status.NO_MODEL.meaning}


def test_a_big_endian_cpu_agrees_the_whole_way(four, program, stream, tmp_path):
    inputs = {name: rows[:4] for name, rows in next(recorded(four, program))[1].inputs.items()}
    outcome = verify_batches(
        program, program.save(tmp_path), [Batch(list("abcd"), inputs, None, stream)], "cortex-r5-be"
    )
    assert outcome.passed, outcome.fault or str(outcome.first)


def test_any_interleaving_gives_the_same_verdicts_and_late_polls_say_so(four, program, stream):
    broken = replace(
        stream,
        teeth=np.delete(stream.teeth, 700),
        marks=np.delete(stream.marks, 700),
        lost=((9000, 9128),),
    )
    with Host(program, four / "build/firmware") as host:
        for seed in range(40):
            replay = replay_of(program, broken, np.random.default_rng(seed))
            assert np.array_equal(host.replayed(replay), replay.verdicts)
        assert {Status.OK, Status.TOOTH_FAULT, Status.MISSING_SAMPLES} <= set(replay.verdicts[:, 2])
        assert np.array_equal(replay.verdicts[:, 0], replay_of(program, stream).verdicts[:, 0])
        right = replay_of(program, stream)
        rare = (right.calls[:, 0] != POLL) | (np.cumsum(right.calls[:, 0] == POLL) % 13 == 0)
        found = host.replayed(replace(right, calls=right.calls[rare]))
    assert Status.POLLED_LATE in found[:, 2]
    assert {tuple(row) for row in found[found[:, 2] == 0]} <= {tuple(row) for row in right.verdicts}


def test_a_window_in_halves_gives_the_same_records_from_a_smaller_ring(program, stream):
    halved = program.signal.acquisition
    whole = halved.changed(sampling=halved.sampling.model_copy(update={"window_parts": 1}))
    assert halved.buffers.ring_samples < 0.8 * whole.buffers.ring_samples
    pairs = list(zip(halved.firings(stream), whole.firings(stream), strict=True))
    assert sum(at_once.status == Status.OK for _, at_once in pairs) > 30
    for in_halves, at_once in pairs:
        assert (in_halves.status, in_halves.rpm) == (at_once.status, at_once.rpm)
        if at_once.status == Status.OK:
            assert np.array_equal(window_of(in_halves), window_of(at_once))


def test_a_tone_keeps_its_angle_through_a_ramp(program):
    timed = program.signal.acquisition
    steady = turning(timed, 1000, 4, np.zeros((1, 1), np.int16))
    seconds = np.arange(len(steady.counts)) / 50_000
    degrees = 6000 * seconds + 3000 * seconds**2
    tooth_degrees = steady.teeth / timed.timer_hz * 6000
    teeth = np.round(np.interp(tooth_degrees, degrees, seconds) * timed.timer_hz).astype(int)
    wave = np.round(2000 * np.sin(np.radians(20 * (degrees - 6))))[:, None].astype(np.int16)
    firings = list(timed.firings(replace(steady, counts=wave, teeth=teeth)))[:11]
    assert len(firings) == 11
    for firing in firings:
        expected = 2000 * np.sin(np.radians(20 * window_angles(timed, firing.cylinder)))
        assert np.abs(window_of(firing)[:, 0] - expected).max() < 60  # 0.09 degrees


@pytest.mark.parametrize(
    ("guards_whole_band", "lowest_alias", "rejection"), [(True, 0.7, 150), (False, 0.86, 100)]
)
def test_a_tone_that_would_alias_is_gone(program, guards_whole_band, lowest_alias, rejection):
    timed = program.signal.acquisition
    record_rate_hz = timed.lowest_rpm * timed.sampling.samples / 120
    taps = interpolator(50_000 / record_rate_hz, guards_whole_band)
    assert np.array_equal(taps, timed.sampling.taps) != guards_whole_band  # `phasing` needs less
    timed = timed.changed(sampling=timed.sampling.model_copy(update={"taps": taps}))
    slow = turning(timed, timed.lowest_rpm * 1.01, 2, np.zeros((1, 1), np.int16))
    seconds = np.arange(len(slow.counts))[:, None] / 50_000
    for hertz in np.linspace(lowest_alias * record_rate_hz, 25_000, 7):
        tone = np.round(20_000 * np.sin(2 * np.pi * hertz * seconds + 1)).astype(np.int16)
        firing = next(timed.firings(replace(slow, counts=tone)))
        assert window_of(firing).std() < 20_000 / 2**0.5 / rejection


@pytest.mark.parametrize("fault", ["noise", "flat", "clipped"])
def test_a_broken_sensor_gets_no_verdict(program, stream, fault):
    noise = np.random.default_rng(0).normal(size=stream.counts.shape)
    counts = {
        "noise": 100 * noise,
        "flat": 0.6 * noise,
        "clipped": np.clip(200.0 * stream.counts, -2048, 2047),
    }[fault]
    assert (
        replay_of(program, replace(stream, counts=counts.round().astype(np.int16)))
        .verdicts[:, 2]
        .all()
    )


def test_recordings_clocked_by_angle_are_converted(tmp_path):
    crankwise("simulate", "hcci", tmp_path, "--runs", 16, "--cycles", 10)
    edit(tmp_path / "crankwise.toml", "[features]", f"{QUICK_FEATURES}\naugment = false")
    edit(tmp_path / "crankwise.toml", "[target]", TIMED)
    built = document("build", tmp_path, "--jobs", 1)
    assert built["verify"]["streamed"] >= 160 and built["test"]["no_decision"] < 0.1
    program = Program.load(tmp_path / "build/model.json")
    signal = program.signal
    for own, records in recorded(tmp_path, program, 5):
        inputs = records.inputs
        span = slice(*signal.acquisition.sampling.spans[-1])
        timed, by_angle = inputs["samples"][:, span], signal.counts(own.signal)[:, span]
        assert not records.refused.any() and (timed - by_angle).std() < 0.1 * by_angle.std()
    edit(tmp_path / "crankwise.toml", '"36-1"', '"60-2"')
    assert "out of date" in crankwise("generate", tmp_path, status=2).stderr


def test_real_teeth_give_no_false_fault_and_the_cutters_angles(program, tmp_path):
    """The signal is a sine of the cutter's own angle, and the C is held to its reference."""
    timed = program.signal.acquisition.changed(highest_rpm=4000)
    program = program.changed(signal=program.signal.model_copy(update={"acquisition": timed}))
    campaign = campaign_of(example("wheel", "crank-wheel", tmp_path))
    with Host(program, program.save(tmp_path / "c")) as host:
        for source in campaign.sources:
            crank = cut_run(campaign.plans.labelling.cutting, source, False).teeth.crank
            seconds = np.arange(crank.edges[0] - 0.01, crank.edges[-1] + 0.01, 2e-5)
            wave = 30_000 * np.sin(np.radians(4 * np.interp(seconds, crank.times, crank.angles)))
            real = Stream(
                counts=wave.round().astype(np.int16)[:, None],
                start=0,
                teeth=np.round((crank.edges - seconds[0]) * 1e7).astype(int),
                marks=crank.edge_angles % 720 == 0,
            )
            replay = replay_of(program, real, np.random.default_rng(0))
            verdicts = host.replayed(replay)
            assert len(verdicts) > 40 and np.array_equal(verdicts, replay.verdicts)
            assert Status.TOOTH_FAULT not in verdicts[:, 2]
            for firing in list(timed.firings(real))[:-1]:
                expected = 30_000 * np.sin(np.radians(4 * window_angles(timed, firing.cylinder)))
                error = np.abs(window_of(firing)[:, 0] - expected).max()
                assert np.degrees(error / 30_000) / 4 < 0.1


def test_the_vectors_run_clean_under_the_sanitizers(four, tmp_path):
    sources = [
        *(four / "build/firmware").glob("*.c"),
        *(four / "build/firmware/vectors").glob("*.c"),
    ]
    run(
        tool("gcc"),
        *STRICT,
        "-fsanitize=address,undefined",
        "-fno-sanitize-recover=all",
        *sources,
        "-o",
        tmp_path / "a",
    )
    assert run(tmp_path / "a") == "0 mismatches\n"


def test_the_real_time_example_keeps_its_deadlines_until_it_is_overloaded(four, tmp_path):
    tool("arm-none-eabi-gcc"), tool("qemu-system-arm")
    folder, figures = shutil.copytree(four, tmp_path / "four"), {}
    for load in (30, 95):
        command = [sys.executable, ROOT / "examples/ecu/run.py", folder, str(load)]
        done = subprocess.run(command, capture_output=True, text=True)
        figures[load] = {
            k: int(v) for k, v in re.findall(r"(?m)^([a-z ]+) (\d+)$", done.stdout + done.stderr)
        }
        assert done.returncode == (load == 95), done.stderr
    assert (
        figures[30]["verdicts"] >= 40
        and figures[30]["mismatches"] == figures[30]["missed deadlines"] == 0
    )
    assert figures[95]["missed deadlines"] > 0

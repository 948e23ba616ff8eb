"""The engine's C under the sanitizers: pauses, random faults, another wheel and misfire counts."""

import re
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from timed_programs import POWER_CYCLE, THREE_GAPS, Driven, crank_program, vibration_program

from crankwise.codegen.ir.status import Status
from crankwise.sim.equivalence import Verification, verify_batches
from crankwise.sim.replay import replay_of
from crankwise.sim.stream_checker import StreamChecker
from crankwise.sim.streams import (
    LONG_PAUSES,
    hostile_streams,
    paused,
    turning,
    with_spikes,
    with_teeth,
    without_edges,
)
from crankwise.sim.targets.host import Host
from crankwise.trainer.features.crank import Crank
from support import edit, tool

NOISE = np.random.default_rng(0).integers(-300, 300, (997, 1)).astype(np.int16)
# Columns of what the driver prints.
CYLINDER, RPM, STATUS, CLASS, FEATURE, IS_LEARNT, SHORT, SHORT_FAULT, LONG, LONG_FAULT = range(10)
OF_THE_FRONT_END = (Status.TOOTH_FAULT, Status.MISSING_SAMPLES, Status.POLLED_LATE)


class Firmware:
    def __init__(self, program, folder):
        self.program = program
        self.timed = program.signal.acquisition
        self.driven = Driven(program, folder)

    def verdicts(self, stream, seed=0):
        """The C's, once they are seen to be the reference's."""
        replay = replay_of(self.program, stream, np.random.default_rng(seed))
        verdicts = self.driven.verdicts(replay.calls, replay.counts)
        assert verdicts[:, :4].tolist() == replay.verdicts[:, :4].tolist()
        return verdicts

    def calls(self, stream):
        return replay_of(self.program, stream, verdicts=()).calls


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    return Firmware(vibration_program(), tmp_path_factory.mktemp("released"))


@pytest.fixture(scope="module")
def teeth(tmp_path_factory):
    return Firmware(crank_program(THREE_GAPS, cylinders=4), tmp_path_factory.mktemp("teeth"))


def is_refused(verdicts):
    return np.isin(verdicts[:, STATUS], OF_THE_FRONT_END)


@pytest.mark.parametrize("last_mark", [-1, 2])
def test_without_marks_every_firing_is_a_fault(released, last_mark):
    stream = turning(released.timed, 1500, 12, NOISE)
    has_mark = np.arange(len(stream.marks)) <= last_mark * released.timed.teeth_per_cycle
    verdicts = released.verdicts(replace(stream, marks=stream.marks & has_mark))
    assert verdicts[-36:, STATUS].tolist() == [Status.TOOTH_FAULT] * 36
    assert sorted(verdicts[-4:, CYLINDER]) == [1, 2, 3, 4]


def test_teeth_that_stop_give_each_cylinder_a_fault(released):
    stream = turning(released.timed, 1500, 9, NOISE)
    verdicts = released.verdicts(without_edges(stream, np.arange(300, len(stream.teeth))))
    assert is_refused(verdicts).tolist() == [False] * (len(verdicts) - 4) + [True] * 4


@pytest.mark.parametrize("ticks", LONG_PAUSES)
def test_verdicts_return_within_a_cycle_of_any_pause(released, teeth, ticks):
    for firmware in (released, teeth):
        stream = turning(firmware.timed, 1500, 6, NOISE)
        verdicts = firmware.verdicts(paused(firmware.timed, stream, stream.teeth[150] + 9, ticks))
        assert 4 <= is_refused(verdicts).sum() <= 9 and not is_refused(verdicts)[-8:].any()


@pytest.mark.parametrize("ticks", [2**31 - 3000, 2**32 - 3000])
def test_an_adc_that_stops_under_a_turning_wheel_is_reported_throughout(ticks, fast_timer):
    """Near 2**32 the ring's old samples look like those of the present."""
    timed = fast_timer.timed
    per_sample = timed.sampling.ticks_per_sample
    cycles = ticks // (timed.ticks_at_one_rpm(timed.positions_per_cycle) // 1500) + 6
    stream = turning(timed, 1500, cycles, NOISE)
    lost = (9000, 9000 + ticks // per_sample + 2000)
    verdicts = fast_timer.verdicts(replace(stream, lost=(lost,)))
    assert len(verdicts) >= 4 * cycles - 1
    assert set(verdicts[9:-20, STATUS]) == {Status.MISSING_SAMPLES}
    assert not is_refused(verdicts)[-8:].any()


@pytest.fixture(scope="module")
def fast_timer(tmp_path_factory):
    """Its timer wraps in four seconds. The wheel is one with no gap."""
    program = vibration_program("24")
    timed = program.signal.acquisition
    sampling = timed.sampling.model_copy(update={"ticks_per_sample": 20_000})
    timed = timed.changed(timer_hz=1e9, sampling=sampling)
    program = program.changed(signal=program.signal.model_copy(update={"acquisition": timed}))
    return Firmware(program, tmp_path_factory.mktemp("fast"))


def test_hostile_streams_and_random_faults_give_the_references_verdicts(released, teeth):
    rng = np.random.default_rng(1)
    for _, stream in hostile_streams(teeth.timed, 0):
        teeth.verdicts(stream)
    for seed in range(30):
        firmware = teeth if seed % 3 else released
        swing = rng.choice([0.01, 0.1, 0.35])
        stream = turning(firmware.timed, 1700, 6, NOISE, swing, rng.uniform(0, 7))
        count = len(stream.teeth)
        near_gaps = np.argsort(np.diff(stream.teeth))[-10:]
        edges = np.append(rng.choice(near_gaps, 3) + rng.integers(0, 2, 3), rng.integers(1, count))
        stream = without_edges(stream, np.unique(edges))
        stream = with_spikes(stream, np.sort(rng.integers(1, stream.teeth[-1], seed % 4)))
        flipped = rng.random(len(stream.marks)) < 0.001
        firmware.verdicts(replace(stream, marks=stream.marks ^ flipped), seed)


def test_no_record_is_made_of_two_cycles(tmp_path):
    """The teeth stop between the halves of a window, and return just before a later mark."""
    firmware = Firmware(crank_program(), tmp_path)
    cycle = firmware.timed.teeth_per_cycle
    stream = turning(firmware.timed, 2200, 6)
    whole = firmware.verdicts(stream)[:, STATUS]
    broken = firmware.verdicts(without_edges(stream, np.arange(2 * cycle + 30, 4 * cycle - 6)))
    assert not whole.any()
    assert broken[:, STATUS].tolist() == [Status.OK, Status.TOOTH_FAULT, Status.OK]


@pytest.mark.parametrize(
    ("kernel", "right", "wrong"),
    [
        ("teeth_follow", "pitch_after + 1u) / 2u", "pitch_after) / 2u"),
        ("teeth_search", "((tooth + TEETH_TEETH", "((tooth - TEETH_TEETH"),
        ("ring", "age > HCCI_RING_TICKS", "age > HCCI_MEMORY_TICKS"),
        ("engine", "wheel->turns <= TEETH_LEARNING_TURNS", "true"),
    ],
)
def test_hostile_streams_find_a_fault_that_hardly_shows(
    released, teeth, kernel, right, wrong, tmp_path, monkeypatch
):
    monkeypatch.setattr("crankwise.sim.stream_checker.RANDOM_STREAMS", 0)
    program = released.program if kernel == "ring" else teeth.program
    edit(program.save(tmp_path) / f"{program.name}_{kernel}.h", right, wrong)
    outcome = Verification("none")
    with Host(program, tmp_path, cc=[tool("gcc")]) as host:
        StreamChecker(program, [host], outcome).check_hostile()
    assert outcome.mismatches


def test_firmware_for_three_gaps_verifies(tmp_path):
    program = vibration_program(THREE_GAPS)
    outcome = verify_batches(program, program.save(tmp_path), [], "cortex-m4")
    assert outcome.passed, outcome.fault or str(outcome.first)
    assert outcome.streamed > 200


def test_a_landmark_waits_for_the_previous_crank_window_and_keeps_its_samples(released):
    window = released.timed.sampling.spans[-1]
    landmark = (window[0] - 420, window[0] - 270)
    alone = released.timed.over([landmark, window], landmark_cylinder=4)
    with_crank = alone.changed(crank=Crank().crank_window(alone.wheel, 720, 4))
    assert with_crank.schedule.keeps_firings_apart

    stream = turning(with_crank, 1700, 4, NOISE, swing=0.1)
    heard = [
        [firing.samples[landmark[0]] for firing in timed.firings(stream) if firing.cylinder == 4]
        for timed in (alone, with_crank)
    ]
    assert len(heard[0]) >= 3
    np.testing.assert_array_equal(heard[0][:3], heard[1][:3])


def slowing_wheel(timed, turns, rpm, errors_deg, is_cut, rpm_a_turn=0.0):
    numbers = np.arange(turns * timed.wheel.teeth + 1)
    angles = timed.wheel.angle_of(numbers) + errors_deg[numbers % timed.wheel.teeth]
    speeds = rpm - rpm_a_turn * (angles[1:] + angles[:-1]) / 720
    times = np.append(0, np.cumsum(np.diff(angles) / (6 * speeds))) * timed.timer_hz
    stream = with_teeth(timed, times.round().astype(np.int64), numbers % timed.teeth_per_cycle == 0)
    return replace(stream, fuel_cut=np.full(len(numbers), is_cut))


def test_another_wheel_is_learnt_in_fuel_cut_and_survives_a_power_cycle(teeth):
    errors_deg = np.random.default_rng(0).normal(0, 0.1, teeth.timed.wheel.teeth)
    driving = teeth.calls(slowing_wheel(teeth.timed, 8, 2200, errors_deg, False))
    power_cycle = [[POWER_CYCLE, 0, 0]]

    def after(is_cut, turns):
        coasting = teeth.calls(slowing_wheel(teeth.timed, turns, 2600, errors_deg, is_cut, 20))
        return teeth.driven.verdicts(np.vstack([coasting, power_cycle, driving]))[-8:]

    # At an even speed the feature is 0, but for the wheel's errors.
    unlearnt = after(False, 44)
    learnt = after(True, 44)
    assert not unlearnt[:, IS_LEARNT].any() and learnt[:, IS_LEARNT].all()
    assert np.abs(learnt[:, FEATURE]).max() < np.abs(unlearnt[:, FEATURE]).max() / 20
    assert after(True, 30).tolist() == unlearnt.tolist()
    assert not unlearnt[:, STATUS].any()


def test_misfires_are_counted_by_cylinder_over_sliding_stretches(teeth):
    timed = teeth.timed
    perfect = np.zeros(timed.wheel.teeth)
    misfiring = teeth.calls(slowing_wheel(timed, 62, 1300, perfect, False))
    firing = teeth.calls(slowing_wheel(timed, 1010, 2500, perfect, False))
    firing[:, 1] += misfiring[-1, 1] + 2**26
    assume_bench_wheel = [[POWER_CYCLE, 0, 1]]

    verdicts = teeth.driven.verdicts(np.vstack([assume_bench_wheel, misfiring, firing]))
    for cylinder in range(1, 5):
        decided = verdicts[(verdicts[:, CYLINDER] == cylinder) & (verdicts[:, STATUS] == 0)]
        misfires = decided[:, CLASS]
        assert misfires.sum() >= 29
        for column, firings, limit in ((SHORT, 100, 20), (LONG, 500, 20)):
            counts = np.convolve(misfires, np.ones(firings, dtype=int))[: len(misfires)]
            assert decided[:, column].tolist() == counts.tolist()
            assert decided[:, column + 1].tolist() == (counts > limit).tolist()

    in_fuel_cut = teeth.calls(slowing_wheel(timed, 20, 1300, perfect, True))
    for calls in (misfiring, np.vstack([assume_bench_wheel, in_fuel_cut])):
        verdicts = teeth.driven.verdicts(calls)
        assert verdicts[:, CLASS].sum() > 30 and not verdicts[:, LONG].any()


EVA_DRIVER = """
#include "teeth.c"
#include "__fc_builtin.h"
static teeth_decoder decoder;
/* Intervals cannot tie a count to a slot, so the tight loop is tried at the ends of its rings. */
static void ordinary(uint32_t edge_slot, uint32_t tooth_slot) {
    decoder.edges.read = edge_slot;
    decoder.written = tooth_slot;
    (void)teeth_decode_ordinary_edges(&decoder, teeth_ordinary_teeth_ahead(&decoder));
}
int main(void) {
    teeth_decoder_init(&decoder);
    while (Frama_C_interval(0, 1)) {
        uint32_t time;
        Frama_C_make_unknown((char *)&time, sizeof time);
        teeth_queue_edge(&decoder.edges, time, (uint8_t)Frama_C_interval(0, 7));
        switch (Frama_C_interval(0, 4)) {
        case 0: (void)teeth_decode_edge(&decoder); break;
        case 1: ordinary(TEETH_EDGE_SLOTS - 2u, 0u); break;
        case 2: ordinary(0u, TEETH_TOOTH_SLOTS - 2u); break;
        case 3: (void)teeth_give_up_waiting(&decoder); break;
        default: teeth_drop_edges(&decoder);
        }
    }
    return 0;
}
"""


def eva_alarms(folder):
    (folder / "driver.c").write_text(EVA_DRIVER)
    options = ["-eva", "-machdep", "gcc_x86_32", "-eva-no-show-progress", "-eva-slevel", "4"]
    plain = "-cpp-extra-args=-DTEETH_PLAIN -Dvolatile="
    command = [tool("frama-c"), *options, plain, folder / "driver.c"]
    report = subprocess.run(command, capture_output=True, text=True, cwd=folder, timeout=600).stdout
    assert "alarm" in report.partition("ANALYSIS SUMMARY")[2], report[-3000:]
    assert "teeth_measure_gap" in report
    return re.findall(r"\[eva:alarm\] (.*\n.*)", report)


def test_frama_c_finds_no_fault_in_the_decoder_for_any_edges(teeth, tmp_path):
    teeth.program.save(tmp_path)
    assert eva_alarms(tmp_path) == []

"""Dropouts and spikes get no verdict, and the calibrated gain waits for the sums."""

import numpy as np
import pytest

from crankwise.codegen import Program
from crankwise.codegen.ir import graph
from crankwise.codegen.ir.graph import FEATURES, SAMPLES
from crankwise.codegen.ir.status import Status
from crankwise.codegen.program import Parameter, Quantity
from crankwise.codegen.stages.linear import Join
from crankwise.codegen.stages.samples import Adc
from crankwise.codegen.stages.scan import MEASURES, USUAL_RING_DOWN, SignalScan
from crankwise.codegen.trimming import trimmed, with_gain
from crankwise.trainer.checks.scan_limits import fitted_ring_down, scan_limits
from support import (
    as_inputs,
    assert_equivalent,
    engine_like,
    first_output,
    make_front,
    make_signal,
    recorded,
)

ELECTRICAL = [
    Status.FLAT_SIGNAL,
    Status.CLIPPED_SIGNAL,
    Status.STUCK_SIGNAL,
    Status.NOISY_SIGNAL,
    Status.SPIKE_IN_SIGNAL,
]


def make_adc(samples, bits=12, channel=0, channels=1, inputs=(SAMPLES,)):
    shape = {"channel": channel, "channels": channels, "start": 0, "stop": samples}
    return Adc(name=f"adc_{channel}", inputs=inputs, middle=0, bits=bits, **shape)


def make_scan(adc, length, start=0, dense=True):
    return SignalScan(
        name=f"scan_{adc.channel}_{length}",
        inputs=(adc.name, *adc.inputs[1:]),
        adc=adc,
        start=start,
        stop=adc.stop,
        length=length,
        dense=dense,
    )


@pytest.fixture(scope="module")
def cycles(demo):
    """The demo's program, its records, and the samples of its window."""
    program = Program.load(demo[0] / "build/model.json")
    parts = [records.inputs for _, records in recorded(demo[0], program, every=2)]
    inputs = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    return program, inputs, range(program.front[0].start, program.front[0].stop)


def refused_share(program, inputs, samples):
    counts = np.clip(np.round(samples), -2048, 2047).astype(np.int16)
    return np.isin(program.run(inputs | {SAMPLES: counts})["status"], ELECTRICAL).mean()


def somewhere(samples, window, length):
    """A mask of `length` samples in a row, at a random place in each record's window."""
    rng = np.random.default_rng(length)
    first = rng.integers(window.start, window.stop - length, (len(samples), 1), endpoint=True)
    places = np.arange(samples.shape[1])
    return (places >= first) & (places < first + length)


@pytest.mark.parametrize("gain", [0.7, 1, 1.4])
def test_sound_cycles_pass_at_other_gains(cycles, gain):
    program, inputs, _ = cycles
    assert refused_share(program, inputs, inputs[SAMPLES] * gain) < 0.006


@pytest.mark.parametrize("length", [1, 2, 5, 12])
def test_a_spike_is_refused_wherever_it_falls(cycles, length):
    program, inputs, window = cycles
    spikes = 800 * somewhere(inputs[SAMPLES], window, length)
    assert refused_share(program, inputs, inputs[SAMPLES] + spikes) > 0.98


# An open contact's noise is not far below that of this engine's quietest stretches.
@pytest.mark.parametrize(
    ("length", "noise", "share"), [(40, 0, 0.98), (137, 0, 0.99), (137, 0.7, 0.95)]
)
def test_a_dropout_is_refused_wherever_it_falls(cycles, length, noise, share):
    program, inputs, window = cycles
    samples = inputs[SAMPLES]
    floor = np.random.default_rng(0).normal(0, noise, samples.shape)
    dropped = np.where(somewhere(samples, window, length), floor, samples)
    assert refused_share(program, inputs, dropped) > share


def test_a_burn_that_knocks_is_no_spike(cycles):
    program, inputs, window = cycles
    since_onset_s = (np.arange(7200) - window.start - 200) / (60 * inputs["rpm"])
    decay = np.exp(-np.abs(since_onset_s) / 0.001) * (since_onset_s > 0)
    knock = 500 * decay * np.sin(2 * np.pi * 7000 * since_onset_s)
    assert refused_share(program, inputs, inputs[SAMPLES] + knock) < 0.006


@pytest.mark.parametrize("samples", [72, 75, 76])
def test_no_sample_escapes_the_scan(samples):
    scan = make_scan(make_adc(samples), length=18)
    slope = 3 * np.arange(samples)
    spike = scan.reference(np.vstack([slope, slope + 200 * np.eye(samples, dtype=int)]))[:, 0]
    assert spike[0] == 0
    assert spike[1:].min() > 64


def test_a_few_bad_training_cycles_do_not_widen_the_limits(cycles):
    _, inputs, window = cycles
    sound = inputs[SAMPLES][:, window].astype(np.int64)
    bad = sound[:9].copy()
    bad[:3] = np.random.default_rng(0).normal(7, 0.7, bad[:3].shape).round()
    bad[3:6, 300] += 900
    bad[6:] = np.clip(bad[6:] * 40, -2048, 2047)
    scan = make_scan(make_adc(len(window)), length=36)
    clean = scan_limits(scan, [scan.reference(sound)])
    poisoned = scan_limits(scan, [scan.reference(np.vstack([sound, bad]))])
    assert set(clean) == set(MEASURES)
    assert poisoned == pytest.approx(clean, rel=0.1)


def test_a_valve_that_dies_quickly_is_no_spike_and_a_spike_still_is():
    rng = np.random.default_rng(0)
    sound = rng.normal(0, 3, (1000, 600))
    since_strike = np.maximum(np.arange(600) - 64, 0)
    sound[:30] += 300 * np.exp(-since_strike / 28) * np.sin(1.4 * since_strike)
    sound = sound.round().astype(np.int64)
    spiked = sound + 800 * (np.arange(600) == 300)
    scan = make_scan(make_adc(600), length=32)
    assert fitted_ring_down(scan, [sound[30:], spiked[30:40]]) == USUAL_RING_DOWN

    scan = scan.model_copy(update={"ring_down": fitted_ring_down(scan, [sound])})
    limit = scan_limits(scan, [scan.reference(sound)])["spike"]
    assert scan.ring_down > USUAL_RING_DOWN
    assert scan.reference(sound)[:, 0].max() <= limit < scan.reference(spiked)[:, 0].min()


@pytest.mark.parametrize(
    ("name", "is_per_sample"), [("phasing", False), ("spectral", False), ("statistics", True)]
)
def test_the_calibration_undoes_a_gain_and_an_offset(name, is_per_sample):
    front = make_front(make_signal(1440), set=name)
    stages = trimmed(front.stages, zero=0)
    assert stages[0].trims == is_per_sample
    counts = engine_like(1440, 600)
    calibration = {"gain": [-2048], "offset": [90]}
    on_ecu = graph.evaluate(stages, as_inputs(90 - 2 * counts), [FEATURES], calibration)
    assert on_ecu[FEATURES] == pytest.approx(front.compute(as_inputs(counts)), rel=2e-4, abs=2)


@pytest.mark.parametrize(
    ("bits", "cpu"), [(12, "cortex-m4"), (16, "cortex-r5-be"), (10, "cortex-m0plus")]
)
def test_scans_of_every_shape_give_the_same_bits_in_c(bits, cpu, tmp_path):
    plain = make_adc(331, bits, channel=0, channels=2)
    trimming = make_adc(331, bits, channel=1, channels=2, inputs=(SAMPLES, "gain", "offset"))
    scans = [
        *with_gain(make_scan(plain, length=32), plain),
        make_scan(plain, length=4, start=8),
        make_scan(trimming, length=16, start=160).model_copy(update={"ring_down": 7}),
        make_scan(trimming, length=96, dense=False),
    ]
    joined = Join(name=FEATURES, inputs=tuple(scan.name for scan in scans[1:]))
    meaning = Quantity(name="value")
    program = Program(
        name="scans",
        signal=make_signal(331, channels=2, bits=bits),
        features=(meaning,) * 4 * len(MEASURES),
        parameters=(
            Parameter(name="gain", values=(5000, -3000), low=-32767, high=32767, meaning=meaning),
            Parameter(name="offset", values=(0, 9), low=-100, high=100, meaning=meaning),
        ),
        front=(plain, trimming, *scans, joined),
        model=(Join(name="copy", inputs=(FEATURES,)),),
        outputs=first_output("copy"),
    )
    assert_equivalent(program, as_inputs(engine_like(662, 2**bits // 3, 4)), tmp_path, cpu)

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crankwise.codegen.ir import graph
from crankwise.sim.hostile import hostile_records
from crankwise.trainer.features.spectral import float_features
from support import (
    as_inputs,
    assert_equivalent,
    engine_like,
    front_program,
    make_front,
    make_signal,
    physical,
)

STABLE = [0, 3, 4, 5]  # rounding may swap the second and third peak


@pytest.mark.parametrize("samples", [7200, 3600, 1440, 500, 1400, 625, 499, 60])
@pytest.mark.parametrize("amplitude", [2047, 128])
def test_features_are_close_to_floating_point(samples, amplitude):
    counts = engine_like(samples, amplitude)
    error = np.abs(physical(make_front(make_signal(samples)), counts) / float_features(counts) - 1)
    # A short window holds so little that one unit of its energy shows.
    assert error[:, STABLE].max() < (5e-4 if samples > 100 else 2e-3)


def test_known_tones():
    time = np.arange(7200) / 7200
    tones = {1: 300, 40: 500, 512: 400, 700: 600}
    counts = np.round(100 + sum(size * np.cos(2 * np.pi * k * time) for k, size in tones.items()))[
        None
    ]
    features = physical(make_front(make_signal(7200)), counts)[0]
    assert features[:3] == pytest.approx([3600 * 500, 3600 * 400, 3600 * 300], rel=1e-3)
    assert features[3] == pytest.approx(
        np.sqrt(sum(size**2 / 2 for size in tones.values())), rel=1e-3
    )
    assert features[4] == pytest.approx(
        ((counts[0, 3500:4100] - counts.mean()) ** 2).sum(), rel=1e-4
    )
    assert features[5] == pytest.approx(3600 * 800, rel=2e-3)


def test_a_constant_has_no_features():
    assert not physical(make_front(make_signal(7200)), np.full((1, 7200), -1234)).any()


def test_missing_peaks_are_zero():
    counts = np.round(1000 * np.cos(2 * np.pi * 3 * np.arange(64) / 64))[None]
    assert physical(make_front(make_signal(64), peak_bins=(2, 4)), counts)[0, :3] == pytest.approx(
        [32000, 0, 0], rel=1e-3
    )


def test_a_few_counts_do_not_collapse():
    counts = np.random.default_rng(0).integers(-2, 3, (5, 7200))
    features = physical(make_front(make_signal(7200)), counts)
    assert features[:, STABLE] == pytest.approx(float_features(counts)[:, STABLE], rel=0.01)


@given(st.integers(16, 400), st.integers(8, 16), st.integers(1, 200))
def test_every_value_stays_within_its_proved_bounds(samples, bits, highest):
    front = make_front(
        make_signal(samples, bits=bits), peak_bins=(1, highest), low_bins=(1, highest)
    )
    bounds = front_program(front).prove().bounds
    inputs = {graph.SAMPLES: hostile_records(front.signal)[1][graph.SAMPLES]}
    for name, values in graph.trace(front.stages, inputs).items():
        assert (bounds[name].low <= values.min(axis=0)).all() and (
            values.max(axis=0) <= bounds[name].high
        ).all()


@pytest.mark.parametrize(
    ("signal", "settings", "plain"),
    [
        (make_signal(7200), {}, True),
        (make_signal(3600, bits=16), {"peak_bins": (30, 200), "window_deg": (-9.9, 45)}, False),
        (make_signal(1440, channels=2, zero=2048), {"peak_bins": (1, 90)}, False),
        (make_signal(1400, bits=10, zero=500), {}, False),
        (make_signal(165), {}, False),
    ],
    ids=["plain kernels", "16 bits", "two unsigned channels", "a factor of 7", "odd length"],
)
def test_the_c_gives_the_same_bits(signal, settings, plain, tmp_path):
    counts = engine_like(signal.samples * len(signal.channels), 500, 4) + signal.middle
    assert_equivalent(
        front_program(make_front(signal, **settings)), as_inputs(counts), tmp_path, plain=plain
    )


@pytest.mark.parametrize(
    ("samples", "highest"), [(7200, 512), (7200, 100), (3600, 512), (1440, 200)]
)
def test_a_tone_that_would_fold_into_the_bins_is_60_db_down(samples, highest):
    front = make_front(make_signal(samples, bits=16), peak_bins=(1, highest), low_bins=(1, 20))
    tones = np.arange(highest + 2, samples // 2 + 1, 3)[:, None]
    counts = np.round(32000 * np.cos(2 * np.pi * tones * np.arange(samples) / samples))
    assert any(getattr(stage, "factor", 1) > 1 for stage in front.stages)
    assert physical(front, counts)[:, 0].max() < 1e-3 * 32000 * samples / 2


def test_the_largest_window_energy_is_not_saturated():
    counts = np.where((np.arange(7200) >= 3500) & (np.arange(7200) < 4100), 2047, -2048)[None]
    assert physical(make_front(make_signal(7200)), counts)[0, 4] == pytest.approx(
        float_features(counts)[0, 4], 1e-6
    )

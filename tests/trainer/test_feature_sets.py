"""Each set against its definition in floating point, its proved bounds, and its C."""

import numpy as np
import pytest
import pywt
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal, stats

from crankwise.codegen.ir import graph
from crankwise.codegen.stages.ratios import LOG_UNIT, Logarithm, quotient
from crankwise.sim.hostile import hostile_records
from crankwise.trainer.features.rocket_transform import RocketTransform
from support import (
    as_inputs,
    assert_equivalent,
    engine_like,
    front_program,
    make_front,
    make_signal,
    model_program,
    physical,
)

SETTINGS = {
    "phasing": {"set": "phasing", "envelopes": True},
    "odd segments": {"set": ["spectral", "phasing"], "segment_deg": 7.0},
    "bands": {"set": "bands", "band_spacing": "log"},
    "psd": {"set": "bands", "psd_samples": 96, "bands": 7},
    "statistics": {"set": "statistics"},
    "wavelet": {"set": "wavelet", "depth": 3},
    "long wavelet": {"set": "wavelet", "depth": 6, "wavelet": "sym10"},
    "raw": {"set": "raw", "standardise": True, "difference": True, "average_samples": 3},
}


def named(front, counts):
    return dict(
        zip((feature.name for feature in front.features), physical(front, counts).T, strict=True)
    )


@given(st.integers(-(2**31), 2**31 - 1), st.integers(1, 2**31 - 1), st.integers(0, 30))
def test_quotients_and_logarithms_are_as_close_as_stated(value, divisor, fraction):
    exact = np.clip(value / divisor * 2**fraction, -(2**30), 2**30)
    assert (
        abs(quotient(value, np.array(divisor), fraction, 2**30) - exact) <= 0.5 + abs(exact) / 21000
    )
    found = Logarithm(name="log", inputs=()).reference(np.array([divisor]))
    assert found[0] / LOG_UNIT == pytest.approx(np.log2(divisor), abs=1e-4)


@pytest.mark.parametrize("amplitude", [2047, 40])
def test_phasing(amplitude):
    counts = engine_like(7200, amplitude)
    settings = {"window_deg": (-10, 50), "segment_deg": 3.0, "envelopes": True}
    found = physical(make_front(make_signal(7200), set="phasing", **settings), counts)
    window = counts[:, 3500:4100] - counts[:, 3500:4100].mean(axis=1, keepdims=True)
    rms, segments = window.std(axis=1, keepdims=True), window.reshape(-1, 20, 30)
    triangle = np.repeat([0, 1, 2, 3, 2, 1], 10) / 90
    means = np.stack(
        [window[:, start : start + 60] @ triangle for start in range(0, 570, 30)], axis=1
    )
    expected = np.hstack([means / rms, segments.std(axis=2) / rms, 20 * np.log10(rms)])
    assert found == pytest.approx(expected, abs=3e-3)


@pytest.mark.parametrize("amplitude", [2047, 5])
@pytest.mark.parametrize("samples", [1000, 333])
def test_statistics_of_each_channel(samples, amplitude):
    counts = engine_like(2 * samples, amplitude) ** 2 // amplitude
    found = named(make_front(make_signal(samples, channels=2), set="statistics"), counts)
    x = counts[:, 1::2]
    exact = {
        "median": np.median(x, axis=1),
        "mode": stats.mode(x, axis=1).mode,
        "range": np.ptp(x, axis=1),
        "iqr": stats.iqr(x, axis=1),
    }
    close = {
        "mean": x.mean(axis=1),
        "std": x.std(axis=1),
        "kurtosis": stats.kurtosis(x, axis=1, fisher=False),
        "skewness": stats.skew(x, axis=1),
        "mad": np.abs(x - x.mean(axis=1, keepdims=True)).mean(axis=1),
    }
    assert len(found) == 18 and all(
        (found[f"c1.{name}"] == values).all() for name, values in exact.items()
    )
    for name, values in close.items():
        assert found[f"c1.{name}"] == pytest.approx(values, rel=5e-3, abs=2e-3), name


@pytest.mark.parametrize(("samples", "piece"), [(500, 500), (2048, 256), (1001, 154)])
def test_bands_follow_welchs_estimate(samples, piece):
    counts = engine_like(samples, 600)
    found = named(
        make_front(
            make_signal(samples), set="bands", psd_samples=piece, bands=9, band_bins=(2, 70)
        ),
        counts,
    )
    power = signal.welch(counts.astype(float), piece, nperseg=piece, detrend=False)[1]
    spans = {name: list(map(int, name.split("_")[1:])) for name in found if name.startswith("band")}
    assert [b for first, last in spans.values() for b in range(first, last + 1)] == list(
        range(2, 71)
    )
    for name, (first, last) in spans.items():
        assert found[name] == pytest.approx(
            10 * np.log10(power[:, first : last + 1].sum(axis=1)), abs=0.02
        )
    bins, weights = np.arange(2, 71), power[:, 2:71] / power[:, 2:71].sum(axis=1, keepdims=True)
    gaps = bins - (weights @ bins)[:, None]
    moments = [(weights * gaps**order).sum(axis=1) for order in (2, 3, 4)]
    expected = [
        weights @ bins,
        np.sqrt(weights @ bins**2),
        moments[1] / moments[0] ** 1.5,
        moments[2] / moments[0] ** 2,
    ]
    assert np.array(list(found.values())[9:]) == pytest.approx(
        np.array(expected), rel=3e-3, abs=3e-3
    )


@pytest.mark.parametrize(
    ("wavelet", "depth"), [("haar", 3), ("db4", 4), ("coif3", 5), ("bior3.5", 2)]
)
def test_wavelet_packets_follow_pywavelets(wavelet, depth):
    counts = engine_like(520, 1500, 3)
    found = named(make_front(make_signal(520), set="wavelet", wavelet=wavelet, depth=depth), counts)
    packets = pywt.WaveletPacket(
        counts[:, : 520 >> depth << depth].astype(float), wavelet, "periodization", depth, axis=1
    )
    assert len(found) == 9 * 2**depth
    for node in packets.get_level(depth):
        x = node.data
        for name, values in {
            "mean": x.mean(axis=1),
            "std": x.std(axis=1),
            "min": x.min(axis=1),
            "max": x.max(axis=1),
        }.items():
            assert found[f"{node.path}_{name}"] == pytest.approx(values, rel=1e-3, abs=0.3)
        assert found[f"{node.path}_energy"] == pytest.approx(
            10 * np.log10((x**2).sum(axis=1)), abs=0.02
        )
        assert found[f"{node.path}_skewness"] == pytest.approx(stats.skew(x, axis=1), abs=0.01)


def test_raw_samples_standardised_and_differenced():
    counts = engine_like(50, 300) + 1500
    found = physical(
        make_front(make_signal(50), set="raw", standardise=True, difference=True), counts
    )
    assert found == pytest.approx(np.gradient(stats.zscore(counts, axis=1), axis=1), abs=3e-3)


@pytest.mark.parametrize("name", SETTINGS)
@pytest.mark.parametrize("bits", [8, 16])
def test_every_value_stays_within_its_proved_bounds(name, bits):
    front = make_front(make_signal(720, bits=bits), **SETTINGS[name])
    bounds = front_program(front).prove().bounds
    inputs = hostile_records(front.signal)[1]
    for stage, values in graph.trace(front.stages, inputs).items():
        if stage not in inputs:
            assert (bounds[stage].low <= values.min(axis=0)).all() and (
                values.max(axis=0) <= bounds[stage].high
            ).all()


@pytest.mark.parametrize("cpu", ["cortex-m4", "cortex-r5-be"])
@pytest.mark.parametrize("name", SETTINGS)
def test_the_c_gives_the_same_bits(name, cpu, tmp_path):
    front = make_front(make_signal(720, channels=1 + (name == "statistics")), **SETTINGS[name])
    counts = engine_like(720 * len(front.signal.channels), 700, 3)
    assert_equivalent(front_program(front), as_inputs(counts), tmp_path, cpu)


@pytest.mark.parametrize(
    ("selected", "gone"),
    [
        (["rms", "median"], {"fft", "moments_2", "packets", "bands"}),
        (["peak1", "std", "band_2_13", "ad_energy"], {"ranks", "magnitudes", "low_band_sum"}),
    ],
)
def test_what_is_not_selected_is_not_computed(selected, gone):
    settings, counts = (
        {"set": ["spectral", "statistics", "bands", "wavelet"], "depth": 2},
        engine_like(720, 700),
    )
    whole, part = (make_front(make_signal(720), names, **settings) for names in (None, selected))
    assert {name: list(named(whole, counts)[name]) for name in selected} == {
        n: list(v) for n, v in named(part, counts).items()
    }
    assert gone <= {stage.name for stage in whole.stages} - {stage.name for stage in part.stages}
    assert all(len(stage.nodes) == 1 for stage in part.stages if stage.kind == "wavelet")


@pytest.mark.parametrize("cpu", ["cortex-m4", "powerpc-e500"])
@pytest.mark.parametrize("mini", [False, True])
def test_rocket_pools_dilated_convolutions(mini, cpu, tmp_path):
    X = engine_like(80, 900, 20)
    transform = RocketTransform(200, mini, one_scale=True).fit(X, np.arange(20) % 2)
    (series,), (rocket, pooled) = (
        transform.stages_[0].reference(X[:1]),
        (transform.stages_[1], transform.transform(X[:1])),
    )
    for (length, dilation, padded), weights, levels, found in zip(
        rocket.kernels,
        rocket.weights,
        rocket.levels,
        pooled.reshape(len(rocket.kernels), -1),
        strict=True,
    ):
        spread = np.kron(weights[:length], np.eye(dilation, dtype=int)[0])[
            : (length - 1) * dilation + 1
        ]
        responses = np.correlate(series, spread, "same" if padded else "valid")
        assert found.tolist() == [(responses > level).sum() for level in levels] + [
            responses.max()
        ] * (not mini)
    program = model_program(transform.stages_, 80)
    assert_equivalent(program, {graph.FEATURES: X[:3]}, tmp_path, cpu)

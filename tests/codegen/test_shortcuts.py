"""The tuned kernels' shortcuts give the reference's bits at the edges of where they apply."""

import numpy as np
import pytest
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from crankwise.codegen.emit.memory import frame_length
from crankwise.codegen.fixed import INT32_MAX, INT32_MIN
from crankwise.codegen.ir.graph import FEATURES, renamed
from crankwise.codegen.lowering.builder import Builder
from crankwise.codegen.lowering.model import input_tensor, lower_model
from crankwise.codegen.lowering.options import Options
from crankwise.codegen.stages.linear import Join
from crankwise.codegen.stages.ratios import Ratio
from support import assert_equivalent, model_program
from zoo import fitted


def test_quotients_about_their_limit(tmp_path):
    fraction = 11
    limit = 26782
    divisors = np.geomspace(1, 2**26, 60).astype(np.int64)[:, None]
    shares_of_limit = 1 + np.array([-3e-4, -1.6e-4, -1e-4, -2e-5, 0, 2e-5, 1e-4, 0.5])
    values = np.round(divisors * limit / 2**fraction * shares_of_limit).astype(np.int64)
    rows = np.hstack([values, -values, divisors])
    stages = [
        Join(name="values", inputs=(FEATURES,), columns=np.arange(16)),
        Join(name="divisor", inputs=(FEATURES,), columns=[16]),
        Ratio(name="shares", inputs=("values", "divisor"), fraction=fraction, limit=limit),
    ]
    assert_equivalent(model_program(stages, 17), {FEATURES: rows}, tmp_path)


def test_inputs_saturate_to_15_bits_about_any_centre(tmp_path):
    centres = np.array([0, 300, -70_000, 1500, 2**30, INT32_MIN + 9])
    reaches = np.array([100_000, 100_000, 100_000, 900, 2**29, 2**20])
    builder = Builder(len(centres), 16, Options(), narrow_sums=True)
    words = builder.shift_to_15_bits(input_tensor(centres[None]), centres, reaches)
    (stage,) = builder.graph.stages
    ends = [stage.scaling.low, stage.scaling.centre, stage.scaling.high]
    near_ends = [end + offset for end in ends for offset in range(-9, 10)]
    rows = np.clip([*near_ends, 0 * centres - 2**31, 0 * centres + 2**31], INT32_MIN, INT32_MAX)

    scaled = stage.reference(rows)
    assert (scaled.min(), scaled.max()) == (-(2**14), 2**14 - 1)
    at_centre = stage.reference(centres[None]) * words.scale + words.offset
    assert (np.abs(at_centre - centres) <= words.scale).all()
    assert_equivalent(model_program([stage], len(centres)), {FEATURES: rows}, tmp_path)


def test_networks_scale_the_same_features_once(tmp_path):
    rng = np.random.default_rng(0)
    X = rng.integers(-9000, 9000, (200, 7)) + 70_000 * np.arange(7)
    stages = []
    for number, units in enumerate([9, 12]):
        network = MLPRegressor(hidden_layer_sizes=(units,), max_iter=5, random_state=number)
        # Each has a scaler of its own, from other rows.
        model = fitted(make_pipeline(StandardScaler(), network), X[number::2], rng.random(100))
        options = Options(shares_inputs=True, tolerance=0.02)
        stages += renamed(lower_model(model, input_tensor(X), options).stages, f"net{number}_")
    program = model_program(stages, 7)
    assert_equivalent(program, {FEATURES: X}, tmp_path)
    assert (tmp_path / "stages.c").read_text().count("stages_rescale(") == 1


@pytest.mark.parametrize(
    ("samples", "granule", "length"), [(684, 36, 252), (342, 18, 180), (792, 36, 216)]
)
def test_a_window_takes_the_fewest_frames_in_the_least_room(samples, granule, length):
    assert frame_length(samples, [granule]) == length

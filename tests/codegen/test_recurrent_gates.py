"""The table behind the gates of a GRU or LSTM."""

import numpy as np
from scipy.special import expit

from crankwise.codegen.fixed import INT16_MAX
from crankwise.codegen.stages.dense import Affine
from crankwise.codegen.stages.recurrent import GATE_LIMIT, GATE_UNIT, Recurrent


def gates(weights):
    zeros = np.zeros(3, dtype=np.int64)
    limits = {"low": -GATE_LIMIT, "high": GATE_LIMIT}
    weights = np.array(weights)[:, None]
    return Affine(name="gates", inputs=(), weights=weights, bias=zeros, shifts=zeros, **limits)


def mean_error(**fields):
    """In Q15, of a GRU of one unit whose first state is half the tanh of its input."""
    gru = Recurrent(
        name="gru",
        inputs=("x",),
        from_input=gates([0, 0, 1]),
        from_state=gates([0, 0, 0]),
        size=1,
        lstm=False,
        backwards=False,
        **fields,
    )
    sums = np.arange(GATE_UNIT // 4, GATE_UNIT)[:, None]
    exact = INT16_MAX * (expit(2 * sums / GATE_UNIT) - 0.5)
    rounding = 0.5  # the tanh is always odd, so its half always rounds up
    return np.mean(gru.reference(sums) - rounding - exact)


def test_new_gates_have_no_bias_and_stored_ones_keep_theirs():
    assert abs(mean_error(unbiased_gates=True)) < 0.2
    assert mean_error() < -0.8

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crankwise.codegen import fixed
from crankwise.codegen.stages.verdict import odds


@pytest.mark.parametrize(
    ("value", "expected"), [(5, 1), (6, 2), (-5, -1), (-6, -1), (-7, -2), (-2, 0), (2, 1)]
)
def test_halves_round_towards_plus_infinity(value, expected):
    assert fixed.round_shift(value, 2) == expected == fixed.nearest(value / 4)


@given(st.integers(0, 2**62 - 1))
def test_square_root_is_as_close_as_stated(value):
    assert abs(fixed.sqrt(np.array([value]))[0] - math.sqrt(value)) <= 0.5 + 5e-5 * math.sqrt(value)


def test_square_root_never_falls():
    """The range rules bound a root by the root of the bound."""
    knots = np.concatenate([np.arange(32, 129) << shift for shift in range(0, 55)])
    values = np.unique(np.concatenate([np.arange(70000), knots - 1, knots, knots + 1]))
    assert (np.diff(fixed.sqrt(values)) >= 0).all()


@pytest.mark.parametrize("fraction", [0, 7, 15, 26])
def test_odds_follow_powers_of_two(fraction):
    gaps = np.unique(np.linspace(0, 20 << fraction, 999).astype(np.int64))
    assert np.abs(odds(gaps, fraction) - 32768 * 2.0 ** (-gaps / 2**fraction)).max() < 6

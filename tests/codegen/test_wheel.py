"""The one description of a trigger wheel."""

import tomllib

import numpy as np
import pytest

from crankwise.codegen.acquisition.wheel import Wheel

THREE_GAPS = {"positions": 36, "missing": [13, 14, 16, 17, 34, 35]}


@pytest.mark.parametrize("text", ["60-2", " 60 – 2 ", {"positions": 60, "missing": [59, 58]}])
def test_the_short_form_is_a_gap_before_position_zero(text):
    assert Wheel.parse(text) == Wheel(positions=60, missing=(58, 59))


@pytest.mark.parametrize("text", ["36-1", 360, THREE_GAPS, {"positions": 12, "missing": [0]}])
def test_a_wheel_reads_back_from_its_toml_and_its_json(text):
    wheel = Wheel.parse(text)
    assert Wheel.parse(tomllib.loads(f"wheel = {wheel.toml}")["wheel"]) == wheel
    assert Wheel.model_validate_json(wheel.model_dump_json()) == wheel


def test_teeth_count_on_through_the_turns():
    wheel = Wheel.parse(THREE_GAPS)
    assert wheel.position_of([-1, 0, 12, 13, 14, 30]).tolist() == [-3, 0, 12, 15, 18, 36]
    assert wheel.tooth_at_or_before([-0.5, 0, 14.9, 15, 36]).tolist() == [-1, 0, 12, 13, 30]
    assert np.flatnonzero(wheel.pitches_before == 3).tolist() == [0, 13, 14]
    assert wheel.angle_of(13) == 150


def test_a_pattern_that_repeats_needs_an_index():
    assert Wheel.parse("12").needs_index
    assert Wheel(positions=36, missing=(17, 35)).repeats == 2
    assert not Wheel.parse(THREE_GAPS).needs_index


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("36-2-2-2", "where the gaps are"),
        ("sixty", "write a wheel as"),
        ({"positions": 36, "missing": [36]}, "count from 0"),
        ({"positions": 36, "missing": [3, 3]}, "twice"),
        ({"positions": 4, "missing": [0, 1]}, "at least 3 teeth"),
    ],
)
def test_an_impossible_wheel_is_refused(text, message):
    with pytest.raises(ValueError, match=message):
        Wheel.parse(text)

"""examples/closed-loop, around the demo's firmware."""

import runpy

import pytest

from support import ROOT


def test_the_loop_settles_and_does_not_run_away(demo):
    trial = runpy.run_path(str(ROOT / "examples/closed-loop/run.py"))["trial"]
    outcomes = trial(demo[0])
    step, fallen_off, loose, too_early = (row for _, row in outcomes.iterrows())

    assert step["before"] == pytest.approx(7, abs=1)
    assert step["after"] == pytest.approx(11, abs=1)
    assert too_early["after"] == pytest.approx(7, abs=1)
    assert fallen_off["decided"] < 0.02
    assert abs(fallen_off["actuator moved"]) < 0.7
    assert loose["decided"] < 0.2
    assert loose["after"] == pytest.approx(7, abs=3)

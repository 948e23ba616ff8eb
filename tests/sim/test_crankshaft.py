"""The crankshaft obeys mechanics, and any wheel on it can be decoded."""

import numpy as np
import polars as pl
import pytest

from crankwise.project import Project
from crankwise.sim.engines import crankshaft, cylinder
from crankwise.sim.engines.crankshaft import Drive, turn
from crankwise.sim.engines.production import Production

ANGLES = np.arange(0, 720 * 12, crankshaft.STEP_DEG)
TDCS = {1: 0.0, 3: 180.0, 4: 360.0, 2: 540.0}


def rotation(extra_pascals=0.0, road_nm=0.0):
    """Four cylinders with no gas force, but for what is added to the first."""
    pressures = {number: np.full(len(ANGLES), crankshaft.CRANKCASE_PRESSURE) for number in TDCS}
    pressures[1] = pressures[1] + extra_pascals
    set_rpm = np.full(len(ANGLES), 1500.0)
    drive = Drive(ANGLES, set_rpm, pressures, TDCS, ANGLES < 0, road_nm)
    return turn(drive, np.random.default_rng(0))


def speed_at(turning, angle):
    return np.radians(2) / np.ptp(turning.time_at(np.array([angle - 1, angle + 1])))


def test_the_pistons_borrow_energy_between_the_dead_centres():
    turning = rotation()
    piston_inertia = 4 * 0.55 * (cylinder.STROKE / 2) ** 2
    expected = np.sqrt(0.16 / (0.16 + piston_inertia))
    assert speed_at(turning, 810) / speed_at(turning, 720) == pytest.approx(expected, abs=1e-4)


def test_the_work_of_one_stroke_becomes_kinetic_energy_and_twists_the_nose():
    turning = rotation(extra_pascals=4e5 * ((ANGLES >= 2880) & (ANGLES < 3060)))
    gained = 0.16 * (speed_at(turning, 3060) ** 2 - speed_at(turning, 2880) ** 2) / 2
    # The governor takes back a little of it meanwhile.
    assert 0.88 < gained / (4e5 * cylinder.SWEPT) < 1
    peak_torque = 4e5 * cylinder.PISTON_AREA * cylinder.STROKE / 2
    twist_deg = (turning.twist_deg - rotation().twist_deg).max()
    assert twist_deg == pytest.approx(np.degrees(peak_torque / 50e3), rel=0.15)


def test_a_rough_road_shakes_the_speed():
    centres = np.arange(360, 8000, 720)
    assert rotation().rpm_around(centres).std() < 0.01
    assert rotation(road_nm=8).rpm_around(centres).std() > 2


def test_with_the_fuel_cut_nothing_burns_and_the_engine_slows():
    run = next(Production(runs=2, cycles=12, cylinders=2, fuel_cuts=1, seed=3).simulate())
    truth = pl.DataFrame(run.truth)
    cut = truth.filter("fuel_cut")
    assert cut["cycle"].min() == 7
    assert truth["ca50"].is_nan().equals(truth["fuel_cut"], check_names=False)
    assert cut["imep_bar"].max() < 0
    seconds = (60 / cut["rpm"]).sum()
    assert (cut["rpm"][0] - cut["rpm"][-1]) / seconds == pytest.approx(300, rel=0.3)


def test_another_wheel_leaves_the_engine_as_it_is():
    settings = {"runs": 1, "cycles": 2, "sample_rate_hz": 20_000, "tooth_error_deg": 0.1}
    (bench,) = Production(**settings).simulate()
    (other,) = Production(**settings, wheel_seed=1).simulate()
    differing = [
        name
        for name, values in bench.channels.items()
        if not np.array_equal(values, other.channels[name])
    ]
    assert differing == ["crank [V]"]


@pytest.mark.parametrize(
    "wheel", ["24", "{ positions = 36, missing = [13, 14, 16, 17, 34, 35] }"], ids=["24", "gaps"]
)
def test_any_wheel_labels_as_it_was_simulated(wheel, tmp_path):
    Project.simulate("hcci", tmp_path, runs=2, cycles=3, sample_rate_hz=30_000, wheel=wheel)
    labels = Project.open(tmp_path).label(jobs=1)
    truth = pl.read_csv(tmp_path / "truth.csv")
    assert list(labels["rpm"]) == pytest.approx(truth["rpm"].to_list(), rel=1e-3)
    assert list(labels["ca50"]) == pytest.approx(truth["ca50"].to_list(), abs=0.7)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"wheel": "36-2-2-2"}, "does not say where the gaps are"),
        ({"wheel": "{ positions = 36"}, "not a TOML table"),
        ({"wheel": "36-1"}, "--sample-rate-hz to 20000"),
        ({"wheel": "360", "sample_rate_hz": 50_000}, "--sample-rate-hz to 55032"),
    ],
)
def test_a_wheel_that_cannot_be_simulated_says_why(settings, cause):
    with pytest.raises(ValueError, match=cause):
        Production(**settings)


@pytest.mark.parametrize("cylinders", [1, 3])
def test_another_campaign_has_other_runs_of_the_same_engine(cylinders):
    first = Production(runs=2, cycles=2, cylinders=cylinders)
    later = Production(runs=2, cycles=2, cylinders=cylinders, campaign=1)
    assert not np.allclose(*(next(each.simulate()).truth["ca50"] for each in (first, later)))
    assert np.array_equal(first._paths(), later._paths())

"""The set-up is judged from all runs together, and files are labelled side by side."""

import threading

import numpy as np
import pytest

from crankwise.codegen.errors import InputError
from crankwise.trainer.cutting import cut_run
from crankwise.trainer.labelling import labels
from crankwise.trainer.sources import sources_of_arrays
from pressures import Cylinder, fair_cylinder, labelled, plan_of

ENGINE = Cylinder(wall_loss=1.0, gamma=1.36, gamma_drop_per_kelvin=7e-5)
MOTORED = ENGINE.but(fuel_bar=0.0)


def campaign(errors_deg, **more_runs):
    """Fired runs with these errors in TDC."""
    runs = {
        f"run_{number}": ENGINE.but(ca50=8 + 2 * number).recording(tdc_error_deg=error)
        for number, error in enumerate(errors_deg)
    }
    return runs | more_runs


def test_no_fair_engine_is_stopped_and_the_uncertainty_covers_the_truth():
    rng = np.random.default_rng(1)
    covered = 0
    for _ in range(40):
        cylinder = fair_cylinder(rng)
        stated_ratio = cylinder.compression_ratio * rng.uniform(0.95, 1.05)
        settings = cylinder.settings(engine={"compression_ratio": stated_ratio})
        run = cylinder.recording(drift_bar=rng.uniform(-0.3, 0.3))
        tdc = labelled(settings, {"run": run}).setup.tdc
        covered += abs(tdc.error_deg) <= tdc.uncertainty_deg
    assert covered >= 38


@pytest.mark.parametrize("error_deg", [-120, -45, -20, -8, 8, 20, 45, 90])
def test_a_wrong_tdc_stops_fired_runs(error_deg):
    with pytest.raises(InputError, match=r"run_\d.*tdc_deg"):
        labelled(ENGINE.settings(), campaign([error_deg] * 3))


@pytest.mark.parametrize("error_deg", [-7, 7])
def test_a_smaller_error_stops_a_motored_run(error_deg):
    with pytest.raises(InputError, match="tdc_deg"):
        labelled(ENGINE.settings(), {"motored": MOTORED.recording(tdc_error_deg=error_deg)})


def test_fired_runs_give_an_estimate_and_a_motored_one_a_better():
    fired = labelled(ENGINE.settings(), campaign([3] * 3)).setup.tdc
    assert (fired.is_motored, fired.runs) == (False, 3)
    assert fired.error_deg == pytest.approx(3, abs=1.5)

    result = labelled(ENGINE.settings(), campaign([3] * 3, motored=MOTORED.recording(4, 0.02, 3)))
    motored = result.setup.tdc
    assert (motored.is_motored, motored.runs) == (True, 1)
    assert abs(motored.error_deg - 3) < motored.uncertainty_deg < fired.uncertainty_deg / 3
    assert f"tdc_offset_deg = {motored.error_deg:.1f}" in result.notes[0]


def test_a_run_that_disagrees_is_named():
    (note,) = labelled(ENGINE.settings(), campaign([0, 0, 7, 0])).notes
    assert [f"run_{number}" in note for number in range(4)] == [False, False, True, False]
    with pytest.raises(InputError, match=r"run_2.*later.*No other run"):
        labelled(ENGINE.settings(), campaign([0, 0, 20, 0]))


def test_one_run_in_another_unit_is_named_and_a_shut_throttle_is_not():
    in_mpa = {"p": ENGINE.recording()["p"] / 10}
    with pytest.raises(InputError, match=r"odd.*not in bar"):
        labelled(ENGINE.settings(), campaign([0, 0], odd=in_mpa))
    overrun = MOTORED.but(intake_bar=0.16, wall_loss=0.3).recording(noise_bar=0.005)
    result = labelled(ENGINE.settings(), campaign([0, 0], overrun=overrun))
    assert (result.table["label"] == "misfire").sum() == 4


def test_the_estimate_is_given_with_the_checks_off():
    result = labelled(ENGINE.settings(check_pressure=False), campaign([12]))
    assert result.setup.tdc.error_deg == pytest.approx(12, abs=2)


def test_runs_that_are_cut_for_prediction_can_be_checked():
    plan = plan_of(ENGINE.settings())

    def judged(error_deg):
        check = labels.SetupCheck(plan)
        for source in sources_of_arrays(campaign([error_deg] * 2)):
            check.add(cut_run(plan.cutting, source, False))
        return check.judge()

    assert judged(0) == labelled(ENGINE.settings(), campaign([0, 0])).setup
    with pytest.raises(InputError, match="later than stated"):
        judged(15)


def test_any_number_of_workers_gives_the_same_labels(monkeypatch):
    runs = campaign([0] * 9)
    alone = labelled(ENGINE.settings(), runs, with_curves=True)

    threads = set()
    measure_run = labels.measure_run

    def watched(*arguments):
        threads.add(threading.get_ident())
        return measure_run(*arguments)

    monkeypatch.setattr(labels, "measure_run", watched)
    together = labelled(ENGINE.settings(), runs, with_curves=True, jobs=2)
    assert len(threads) == 2
    assert together.table.equals(alone.table)
    assert together.mean_curves.equals(alone.mean_curves)
    assert together.setup == alone.setup


def test_the_first_bad_file_is_named_whichever_fails_first():
    upside_down = {"p": -ENGINE.recording(cycles=40)["p"]}
    runs = {"slow": upside_down, "quick": {"other": np.zeros(9)}}
    with pytest.raises(InputError, match="slow"):
        labelled(ENGINE.settings(), runs, jobs=2)

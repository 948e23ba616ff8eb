"""A misfire monitor from a misfire generator's table, with no cylinder pressure."""

import numpy as np
import polars as pl
import pytest

from crankwise.project import Project
from crankwise.trainer.config import Config
from crankwise.trainer.cutting import cut_run, cutting_plan
from crankwise.trainer.sources import sources_of_arrays

RATE_HZ = 40_000
CYCLES = 24
TDC_DEG = 90
CAM_DEG = -200


def recording(misfires, rpm=2000, first_deg=-400):
    """One cylinder. Compression slows the crank about each TDC, and a burn speeds it up after."""
    angles = np.arange(first_deg, 720 * len(misfires) - 300, 0.5)
    from_tdc = (angles + 360) % 720 - 360
    burns = ~np.take(misfires, np.round(angles / 720).astype(int), mode="clip")
    dips = 0.03 * np.exp(-((from_tdc / 40) ** 2))
    surges = 0.03 * burns * np.exp(-(((from_tdc - 150) / 60) ** 2))
    times = np.cumsum(0.5 / (6 * rpm * (1 - dips + surges)))
    seconds = np.arange(times[0], times[-1], 1 / RATE_HZ)
    angles = np.interp(seconds, times, angles)
    pitches = (angles + TDC_DEG) / 10
    crank = np.where(np.floor(pitches + 0.25) % 36 == 35, -1, np.sin(2 * np.pi * pitches))
    return {"time": seconds, "crank": crank, "cam": 5.0 * ((angles - CAM_DEG) % 720 < 60)}


def project_with(folder, names, runs=4, engine=None, cylinders=(1,), **data):
    rng = np.random.default_rng(0)
    misfires = {f"run_{number}": rng.random(CYCLES) < 0.3 for number in range(runs)}
    rows = [
        {"file": run, "cycle": cycle + 1, "cylinder": cylinder, "label": names[int(has_misfired)]}
        for run, flags in misfires.items()
        for cycle, has_misfired in enumerate(flags)
        for cylinder in cylinders
    ]
    pl.DataFrame(rows).write_csv(folder / "generator.csv")
    config = {
        "engine": engine or {},
        "data": {"crank": "crank", "cam": "cam", "wheel": "36-1", "tdc_deg": TDC_DEG, **data},
        "labels": {"from": "table", "table": "generator.csv"},
        "features": {"set": "crank"},
    }
    recordings = {run: recording(flags) for run, flags in misfires.items()}
    return Project.from_arrays(config, recordings, folder)


@pytest.mark.parametrize("names", [("fired", "misfire"), ("OK", "Misfire")])
def test_labelled_misfires_are_learnt_and_counted(names, tmp_path):
    trained = project_with(tmp_path, names).train(jobs=1)
    assert trained.test.accuracy == 1
    (monitor,) = trained.program.monitors
    assert trained.program.classes[monitor.misfire_class] == names[1]


@pytest.mark.parametrize("first_deg", [-400, -760])
def test_one_cylinder_with_a_cam_fires_where_its_speed_dips(first_deg):
    data = {"files": "x", "crank": "crank", "cam": "cam", "wheel": "36-1", "tdc_deg": TDC_DEG}
    config = Config.model_validate({"data": data, "labels": {"from": "file"}})
    channels = recording(np.zeros(4, dtype=bool), first_deg=first_deg)
    (source,) = sources_of_arrays({"run": channels})
    teeth = cut_run(cutting_plan(config), source, False).teeth
    (tdc_s,) = teeth.crank.time_at(np.array([teeth.tdc_deg]))
    cam_s = channels["time"][1:][np.diff(channels["cam"]) > 0]
    assert (tdc_s - cam_s[cam_s < tdc_s][-1]) * 6 * 2000 == pytest.approx(-CAM_DEG, abs=10)


def test_notes_name_a_missing_firing_order_and_an_unknown_revolution(tmp_path):
    def notes(**settings):
        project = project_with(tmp_path, ("ok", "misfire"), runs=1, cylinders=(1, 2), **settings)
        return " ".join(project.labelling(jobs=1).notes)

    twin = {"firing_order": [1, 2]}
    assert f"{CYCLES} rows of generator.csv are left out, since their cylinder" in notes()
    assert "may be a revolution off" in notes(engine=twin)
    assert "may be a revolution off" not in notes(engine=twin, cam_deg=CAM_DEG)


def test_init_asks_for_what_only_pressure_would_have_shown(tmp_path):
    pl.DataFrame(recording(np.zeros(4, dtype=bool))).write_csv(tmp_path / "run.csv")
    starter = Project.init(tmp_path / "run.csv", out=tmp_path)
    assert starter.to_supply == ["firing_order", "tdc_deg", "cam_deg"]

"""Each cycle's figures against pressure with known answers."""

import shutil

import numpy as np
import polars as pl
import pytest

from crankwise.codegen.errors import InputError
from crankwise.trainer.labelling.columns import COLUMNS
from crankwise.trainer.labelling.early_ignition import ignites_too_early
from crankwise.trainer.labelling.indicating import indicate
from crankwise.trainer.labelling.runs import run_table
from pressures import ANGLES, CRANK_ENGINE, FINE_ANGLES, Cylinder, labelled, plan_of, ringing
from support import labels, shared

ENGINE = Cylinder()


def figures(cylinder, pressure, angles=FINE_ANGLES, **settings):
    """Those of one cycle, with a sensor's offset and noise."""
    measured = pressure - 3 + np.random.default_rng(0).normal(0, 0.02, (1, len(pressure)))
    plan = plan_of(cylinder.settings(**settings)).pressure
    indicated = indicate(plan, measured, angles, np.array([cylinder.rpm]))
    return {name: values[0] for name, values in indicated.columns.items()}


def table_of(cylinder, **settings):
    return labelled(cylinder.settings(**settings), {"run": cylinder.recording()}).table


@pytest.mark.parametrize("rpm", [800, 2000, 4000, 6000])
@pytest.mark.parametrize(("bore_mm", "hertz"), [(86, 6500), (86, 11000), (130, 4300)])
def test_ringing_is_measured_and_moves_nothing_else(rpm, bore_mm, hertz):
    cylinder = Cylinder(rpm=rpm, bore_mm=bore_mm, intake_bar=0.7)
    pressure = cylinder.pressure(FINE_ANGLES)
    ring = ringing(cylinder, hertz)
    found = figures(cylinder, pressure + ring)

    work = pressure * np.gradient(cylinder.volume_cm3(FINE_ANGLES)) / cylinder.swept_cm3
    finest = np.arange(-360, 360, 0.02)
    peak_deg = finest[cylinder.pressure(finest).argmax()]
    is_gross = np.abs(FINE_ANGLES) <= 180
    assert found["knock_bar"] == pytest.approx(np.abs(ring).max(), rel=0.1)
    assert found["max_rise_bar_deg"] == pytest.approx(np.diff(pressure).max() / 0.1, rel=0.1)
    assert found["peak_deg"] == pytest.approx(peak_deg, abs=0.3)
    assert found["imep_gross_bar"] == pytest.approx(work[is_gross].sum(), abs=0.02)
    assert found["pmep_bar"] == pytest.approx(work[~is_gross].sum(), abs=0.02)
    assert found["ca50"] == pytest.approx(cylinder.ca50, abs=0.2)


@pytest.mark.parametrize("start_deg", [14, 18, 22])
def test_a_sudden_onset_does_not_bend_a_slow_late_burn(start_deg):
    cylinder = Cylinder(
        rpm=2000, bore_mm=100, intake_bar=0.8, fuel_bar=14, ca50=25, duration_deg=60
    )
    pressure = cylinder.pressure(FINE_ANGLES)
    found = figures(cylinder, pressure + ringing(cylinder, 5600, start_deg=start_deg))
    assert found["peak_deg"] == pytest.approx(FINE_ANGLES[pressure.argmax()], abs=0.3)
    assert found["max_rise_bar_deg"] == pytest.approx(np.diff(pressure).max() / 0.1, rel=0.1)


@pytest.mark.parametrize("step_deg", [0.1, 1.0])
@pytest.mark.parametrize(
    "burn",
    [
        {"ca50": 14, "duration_deg": 50, "premixed_share": 0.3},
        {"ca50": 22, "duration_deg": 40, "premixed_share": 0.15},
    ],
)
def test_a_shoulder_or_a_second_hump_does_not_move_the_peak(burn, step_deg):
    diesel = Cylinder(rpm=1200, compression_ratio=16, **burn)
    pressure = diesel.pressure(FINE_ANGLES)
    recorded = slice(None, None, round(step_deg / 0.1))
    found = figures(diesel, pressure[recorded], FINE_ANGLES[recorded])
    assert found["peak_deg"] == pytest.approx(FINE_ANGLES[pressure.argmax()], abs=0.3)


@pytest.mark.filterwarnings("error")
def test_the_peak_is_found_between_the_teeth_of_a_wheel():
    pressure = ENGINE.pressure(FINE_ANGLES)
    found = figures(ENGINE, pressure[::60], FINE_ANGLES[::60])
    assert found["peak_deg"] == pytest.approx(FINE_ANGLES[pressure.argmax()], abs=0.3)


def test_a_burn_of_under_a_millisecond_keeps_its_slope_in_a_wide_bore():
    cylinder = Cylinder(rpm=3800, bore_mm=122, ca50=20, duration_deg=16)
    pressure = cylinder.pressure(FINE_ANGLES)
    steepest = np.diff(pressure).max() / 0.1
    assert figures(cylinder, pressure)["max_rise_bar_deg"] == pytest.approx(steepest, rel=0.1)


def test_a_wide_slow_diesel_keeps_the_slope_of_its_premixed_burn():
    diesel = Cylinder(bore_mm=250, stroke_mm=320, rod_mm=640, rpm=600)
    diesel = diesel.but(premixed_share=0.2, premixed_ms=2.2)
    pressure = diesel.pressure(FINE_ANGLES)
    steepest = np.diff(pressure).max() / 0.1
    assert figures(diesel, pressure)["max_rise_bar_deg"] == pytest.approx(steepest, rel=0.1)


def test_a_small_bores_second_mode_counts_as_knock():
    cylinder = Cylinder(bore_mm=38, stroke_mm=42, rod_mm=80, rpm=8000)
    ring = ringing(cylinder, 24400)
    found = figures(cylinder, cylinder.pressure(FINE_ANGLES) + ring)
    assert found["knock_bar"] == pytest.approx(np.abs(ring).max(), rel=0.1)


@pytest.mark.parametrize("fuel_bar", [18.0, 0.0])
@pytest.mark.parametrize("knock_bar", [0.0, 0.7])
def test_the_ignitions_spike_is_no_knock(knock_bar, fuel_bar):
    cylinder = ENGINE.but(fuel_bar=fuel_bar)
    spike = 3 * np.exp(-(((FINE_ANGLES + 22) / 0.3) ** 2))
    ring = ringing(cylinder, 6500, amplitude_bar=knock_bar)
    found = figures(cylinder, cylinder.pressure(FINE_ANGLES) + spike + ring)
    assert found["knock_bar"] == pytest.approx(knock_bar, abs=0.08)


def test_ringing_counts_before_the_burn_too():
    ring = ringing(ENGINE, 6500, start_deg=-30)
    found = figures(ENGINE, ENGINE.pressure(FINE_ANGLES) + ring)
    assert found["knock_bar"] == pytest.approx(np.abs(ring).max(), rel=0.1)


def test_ringing_that_passes_a_filter_in_angle_does_not_move_the_peak():
    cylinder = Cylinder(rpm=2000)
    pressure = cylinder.pressure(FINE_ANGLES)
    found = figures(cylinder, pressure + ringing(cylinder, 6500, start_deg=8), smoothing_deg=0.6)
    assert found["peak_deg"] == pytest.approx(FINE_ANGLES[pressure.argmax()], abs=0.3)


def run_of(pressures):
    cycles = np.concatenate(pressures)
    return {"run": {"p": cycles + np.random.default_rng(0).normal(0, 0.02, len(cycles))}}


@pytest.mark.parametrize("ca50", [-55, -65, -75])
def test_pre_ignition_before_the_window_is_never_a_late_burn(ca50):
    cylinders = [ENGINE] * 4 + [ENGINE.but(ca50=ca50)] + [ENGINE] * 4
    run = run_of([cylinder.pressure() for cylinder in cylinders])
    table = labelled(ENGINE.settings(), run).table
    assert table["excluded"].is_not_null().arg_true().to_list() == [4]
    assert "starts too early" in table["excluded"][4]

    for pegging in ({"pegging_deg": [-145, -110]}, {"pegging": "fixed"}):
        earlier = ENGINE.settings(burn_window_deg=[-105, 90], **pegging)
        assert labelled(earlier, run).table["ca50"][4] == pytest.approx(ca50, abs=0.5)


def test_a_step_in_load_is_no_pre_ignition():
    throttled = ENGINE.but(intake_bar=0.4, fuel_bar=7)
    boosted = ENGINE.but(intake_bar=1.2, fuel_bar=21)
    cylinders = (
        [throttled] * 14 + [boosted] * 4 + [boosted.but(ca50=-15), boosted.but(fuel_bar=0.0)]
    )
    pressures = np.array([cylinder.pressure() for cylinder in cylinders])
    assert not ignites_too_early(plan_of(ENGINE.settings()).pressure, pressures, ANGLES).any()


def test_recompression_does_not_pass_for_a_misfire_in_half_the_cycle():
    recompression = 10 * np.exp(-(((np.abs(ANGLES) - 360) / 25) ** 2))
    run = run_of([np.roll(ENGINE.pressure() + recompression, 900)] * 12)
    with pytest.raises(InputError, match="repeats every 3600 samples"):
        labelled(ENGINE.settings({"samples_per_cycle": 1800}), run)


def test_a_fuel_cut_does_not_hide_a_drift():
    run = run_of([ENGINE.pressure()] * 15 + [ENGINE.but(fuel_bar=0.0).pressure()] * 15)
    with pytest.raises(InputError, match="a cycle is set to 3596"):
        labelled(ENGINE.settings({"samples_per_cycle": 3596}), run)


def test_every_second_cycle_may_misfire():
    run = run_of([ENGINE.but(fuel_bar=30).pressure(), ENGINE.but(fuel_bar=0.0).pressure()] * 6)
    assert labelled(ENGINE.settings(), run).table["label"].to_list() == [None, "misfire"] * 6


@pytest.mark.parametrize(("rail_bar", "clipped"), [(76, [2, 5, 6]), (1000, [])])
def test_clipped_crests_of_knock_are_left_out(rail_bar, clipped):
    cylinder = Cylinder(rpm=900)
    starts_deg = {2: 13.0, 5: 14.13, 6: 15.31}
    cycles = [cylinder.pressure() for _ in range(8)]
    for cycle, start_deg in starts_deg.items():
        cycles[cycle] += ringing(cylinder, 6500, 35, start_deg, ANGLES)
    run = run_of(cycles)
    run["run"]["p"] = np.minimum(run["run"]["p"], rail_bar)
    excluded = labelled(cylinder.settings(), run).table["excluded"]
    assert excluded.is_not_null().arg_true().to_list() == clipped


def test_copies_of_one_knocking_cycle_are_not_clipped():
    cycle = ENGINE.pressure() + ringing(ENGINE, 6500, 5, angles=ANGLES)
    table = labelled(ENGINE.settings(), {"run": {"p": np.tile(cycle, 6)}}).table
    assert table["excluded"].is_null().all()


def test_a_quiet_cycle_has_no_knock_and_its_burn_duration():
    found = figures(ENGINE, ENGINE.pressure(FINE_ANGLES))
    ca10, ca90 = np.interp([0.1, 0.9], ENGINE.burnt(FINE_ANGLES), FINE_ANGLES)
    assert found["knock_bar"] < 0.08
    assert found["burn_duration_deg"] == pytest.approx(ca90 - ca10, abs=0.4)


def test_crests_between_the_samples_count():
    angles = np.arange(1440) * 0.5 - 360
    cylinder = Cylinder(rpm=1625)  # three samples to a period, each missing the crest by 13 %
    pressure = cylinder.pressure(angles) + ringing(cylinder, 6500, angles=angles)
    assert figures(cylinder, pressure, angles)["knock_bar"] == pytest.approx(1.92, rel=0.1)


def test_a_stated_smoothing_holds_even_at_its_default():
    cylinder = Cylinder(rpm=6000)
    pressure = cylinder.pressure(FINE_ANGLES) + ringing(cylinder, 6500, start_deg=2)
    in_hertz = figures(cylinder, pressure)["max_rise_bar_deg"]
    assert figures(cylinder, pressure, smoothing_deg=0.6)["max_rise_bar_deg"] > 1.3 * in_hertz


@pytest.mark.parametrize(("rpm", "reason"), [(400, "too coarsely"), (None, "needs the speed")])
def test_knock_is_left_empty_with_its_reason(rpm, reason):
    result = labelled(ENGINE.settings({"speed_rpm": rpm}), {"run": ENGINE.recording()})
    assert result.table["knock_bar"].is_null().all()
    assert result.table["ca50"].to_list() == pytest.approx([9] * 4, abs=0.2)
    assert reason in result.notes[0]


@pytest.mark.parametrize("closes_deg", [-150, -100, -90, -70])
def test_pegging_waits_for_the_intake_to_close(closes_deg):
    cylinder = Cylinder(intake_closes_deg=closes_deg, compression_ratio=13)
    found = figures(cylinder, cylinder.pressure(ANGLES), ANGLES)
    assert found["peak_bar"] == pytest.approx(cylinder.pressure().max(), abs=0.08)
    assert found["ca50"] == pytest.approx(9, abs=0.2)


@pytest.mark.parametrize("intake_bar", [0.3, 1.0, 3.0])
@pytest.mark.parametrize("wall_loss", [0.0, 0.7])
def test_an_idle_burns_at_any_boost_and_a_motored_cycle_does_not(intake_bar, wall_loss):
    idle = Cylinder(intake_bar=intake_bar, wall_loss=wall_loss, fuel_bar=2.8, gamma=1.35)
    assert figures(idle, idle.pressure(), ANGLES)["ca50"] == pytest.approx(9, abs=4)
    motored = idle.but(fuel_bar=0.0).pressure()
    for error_deg in (-4, 0, 4):
        assert np.isnan(figures(idle, np.roll(motored, 5 * error_deg), ANGLES)["ca50"])


def test_a_stated_misfire_heat_holds():
    idle = Cylinder(intake_bar=3.0, fuel_bar=2.8)
    assert np.isnan(figures(idle, idle.pressure(), ANGLES, misfire_heat=0.2)["ca50"])


def test_a_misfire_has_its_label_and_every_figure_but_those_of_a_burn():
    misfire = table_of(ENGINE.but(fuel_bar=0.0)).row(0, named=True)
    assert misfire["label"] == "misfire"
    for name, column in COLUMNS.items():
        assert (misfire[name] is None) == column.needs_burn


@pytest.mark.parametrize("ca50", [40, 60, 85, 100])
def test_a_late_burn_is_followed_to_its_end(ca50):
    table = table_of(Cylinder(ca50=ca50, duration_deg=60))
    assert table["ca50"].to_list() == pytest.approx([ca50] * 4, abs=0.5)
    assert not table["unfinished_burn"].any()


@pytest.mark.parametrize(
    ("changes", "settings"),
    [
        ({"ca50": 85}, {"burn_window_deg": [-60, 90]}),
        ({"ca50": 115, "duration_deg": 90}, {}),
        ({"ca50": 60, "duration_deg": 220}, {}),
    ],
)
def test_a_burn_that_is_cut_short_is_marked(changes, settings):
    cylinder = Cylinder(fuel_bar=10, **changes)
    settings = cylinder.settings(check_pressure=False, **settings)
    result = labelled(settings, {"run": cylinder.recording()})
    assert result.table["unfinished_burn"].all()
    assert any("4 cycles still burn" in note for note in result.notes)


@pytest.mark.parametrize(
    ("case", "ca50", "imep_bar"),
    [
        ("propane", [8.9, 10.0], None),
        ("late-intake-closing", [8.3], 5.07),
        ("boosted-light-load", [8.3], 1.67),
        ("very-late", [85.3], None),
    ],
)
def test_cases_at_the_edges(case, ca50, imep_bar, tmp_path):
    folder = shutil.copytree(shared(f"cases/labels/{case}"), tmp_path / case)
    assert labels(folder)["label"].is_null().all()
    runs = pl.read_csv(folder / "build/runs.csv")
    assert runs["ca50"].to_list() == pytest.approx(ca50, abs=0.2)
    if imep_bar:
        assert runs["imep_bar"][0] == pytest.approx(imep_bar, abs=0.01)


def test_the_real_generator_engine_matches_an_independent_analysis(tmp_path):
    config = CRANK_ENGINE.format(folder=shared("data/crank-engine").as_posix())
    (tmp_path / "crankwise.toml").write_text(config)
    table = labels(tmp_path).filter(~pl.col("file").str.ends_with("ENGINEOFF.txt"))
    assert (table.height, (table["label"] == "misfire").sum()) == (586, 39)
    assert table["ca50"].mean() == pytest.approx(32.1, abs=0.5)
    assert table["imep_bar"].mean() == pytest.approx(2.94, rel=0.02)
    assert table["peak_bar"].mean() == pytest.approx(13.04, rel=0.02)


def test_a_row_for_each_run_and_cylinder():
    cycles = pl.DataFrame(
        {
            "file": ["b"] * 8 + ["a"] * 2,
            "cycle": [1, 1, 2, 2, 3, 3, 4, 4, 1, 2],
            "cylinder": [2, 1] * 4 + [1, 1],
            "imep_bar": [3.0, 1.0, 4.0, 1.0, 5.0, 1.0, 50.0, 1.0, -1.0, -1.2],
            "label": [None] * 8 + ["misfire"] * 2,
            "excluded": [None] * 6 + ["clipped"] + [None] * 3,
        }
    )
    runs = run_table(cycles)
    assert runs.columns[:3] == ["file", "cylinder", "cycles"]
    assert runs.rows() == [
        ("b", 1, 4, 0, 0, 1.0, 0.0, 1.0),
        ("b", 2, 4, 1, 0, 4.0, 0.25, 0.75),
        ("a", 1, 2, 0, 2, -1.1, None, None),
    ]

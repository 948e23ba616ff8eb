"""Recordings with a trigger wheel, from the file to its rows."""

import shutil
import tomllib
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from asammdf import MDF, Signal

from crankwise.codegen.acquisition.wheel import Wheel
from crankwise.project import Project
from crankwise.trainer.config import Config
from crankwise.trainer.cutting import clocked, cut_pieces, cut_run, cutting_plan, joined
from crankwise.trainer.readers import channel
from crankwise.trainer.sources import Source
from support import shared

RATE_HZ = 20_000
TDC_DEG = 90
FIRST_DEG = -300  # after a firing TDC, so the first whole cycle is the one around 720°
WHEEL_KEYS = {"crank": "crank", "wheel": "36-1", "tdc_deg": TDC_DEG, "pressure": "p"}


def pressure_at(angles):
    """A peak at 10° after each firing TDC."""
    return 1 + 30 * np.exp(-((((angles + 350) % 720 - 360) / 40) ** 2))


def recording(cycles=8, wheel="36-1", rpm=2000):
    """The signal is the true angle, so a record shows where it was cut."""
    wheel = Wheel.parse(wheel)
    seconds = np.arange(round((cycles + 1) * 120 / rpm * RATE_HZ)) / RATE_HZ
    angles = FIRST_DEG + 6 * rpm * seconds
    pitches = (angles + TDC_DEG) / wheel.pitch_deg
    is_missing = np.isin(np.floor(pitches + 0.25) % wheel.positions, wheel.missing)
    crank = np.where(is_missing, -1, np.sin(2 * np.pi * pitches))
    return {"time": seconds, "crank": crank, "p": pressure_at(angles), "angle": angles}


def plan_of(engine=None, labels=None, **data):
    config = {"data": {"files": "x", **data}, "engine": engine or {}, "labels": labels or {}}
    return cutting_plan(Config.model_validate(config))


def cut(channels, labels=None, **data):
    plan = plan_of(labels=labels, **WHEEL_KEYS | {"signal": "angle"} | data)
    return cut_run(plan, Source("run", Path("run"), arrays=channels), True)


def excluded_cycles(run):
    return [cycle for cycle, reason in zip(run.cycles, run.excluded, strict=True) if reason]


def assert_cycles_keep_their_numbers(run, count):
    assert run.cycles.tolist() == list(range(1, count + 1))
    is_kept = [reason is None for reason in run.excluded]
    at_tdc = run.signal[is_kept, len(run.angles) // 2, 0]
    assert at_tdc == pytest.approx(720 * run.cycles[is_kept], abs=0.1)


@pytest.mark.parametrize(
    ("first_deg", "last_deg", "excluded"),
    [
        (FIRST_DEG, 500, [1]),
        (FIRST_DEG, 2000, [1, 2, 3]),
        (2700, 2750, [4]),
        (2000, 4000, [3, 4, 5, 6]),
        (5000, 9000, [7, 8]),
    ],
)
@pytest.mark.parametrize("fault", ["dead", "noise"])
def test_a_stretch_without_teeth_leaves_its_rows(fault, first_deg, last_deg, excluded):
    channels = recording()
    is_struck = (channels["angle"] >= first_deg) & (channels["angle"] <= last_deg)
    noise = np.random.default_rng(0).uniform(-1, 1, is_struck.sum())
    channels["crank"][is_struck] = noise if fault == "noise" else -1
    run = cut(channels)
    assert excluded_cycles(run) == excluded
    assert_cycles_keep_their_numbers(run, 8)


def with_a_stall():
    """The engine stands still for the time of one turn, while the sensor shows nothing."""
    channels = recording()
    is_dead = (channels["angle"] > 2600) & (channels["angle"] < 3100)
    channels["crank"][is_dead] = -1
    stall = np.full(RATE_HZ * 60 // 2000, np.flatnonzero(is_dead)[0])
    samples = np.sort(np.append(np.arange(len(is_dead)), stall))
    channels = {name: values[samples] for name, values in channels.items()}
    return channels | {"time": np.arange(len(samples)) / RATE_HZ}


def test_the_pressure_puts_a_miscounted_turn_right():
    run = cut(with_a_stall())
    is_kept = [reason is None for reason in run.excluded]
    assert sum(is_kept) == 7
    assert run.angles[run.pressure_bar[is_kept].argmax(axis=1)] == pytest.approx(10, abs=0.2)
    assert "could not be counted" in run.notes[0]


def test_a_label_table_is_not_matched_with_cycles_that_could_not_be_counted():
    run = cut(with_a_stall(), labels={"from": "table", "table": "t.csv"})
    assert run.excluded[:3] == [None] * 3
    assert all(run.excluded[3:])


def test_a_jump_in_time_excludes_its_cycle():
    channels = recording()
    is_kept = (channels["angle"] < 2150) | (channels["angle"] > 2153)
    run = cut({name: values[is_kept] for name, values in channels.items()})
    assert excluded_cycles(run) == [3]
    assert_cycles_keep_their_numbers(run, 8)


def test_channels_keep_their_own_time_stamps_and_gaps(tmp_path):
    """The pressure is sampled at each degree while the engine speeds up, and the speed rarely."""
    angles = np.arange(-360, 720 * 5.5)
    seconds = (np.sqrt(1000**2 + 2000 * (angles + 360) / 3) - 1000) / 2000
    slow_seconds = np.sort(np.random.default_rng(0).uniform(0, seconds[-1], 200))
    is_invalid = np.arange(200) == np.searchsorted(slow_seconds, seconds[720 * 3 + 360])
    with MDF() as file:
        file.append(Signal(pressure_at(angles), seconds, name="p", unit="bar"))
        rpm = 1000 + 2000 * slow_seconds
        file.append(Signal(rpm, slow_seconds, name="n", unit="rpm", invalidation_bits=is_invalid))
        path = file.save(tmp_path / "run.mf4")
    plan = plan_of(pressure="p", speed="n", samples_per_cycle=720)
    run = cut_run(plan, Source("run", path), False)
    assert run.excluded[1:5] == [None, None, "'n' has a gap", None]
    expected = (1000 + 2000 * seconds).reshape(6, 720).mean(axis=1)
    assert run.rpm[[1, 2, 4]] == pytest.approx(expected[[1, 2, 4]], abs=0.01)


@pytest.mark.parametrize("layout", ["wheel", "angle", "windows", "rows"])
def test_pieces_give_what_the_whole_does(layout, monkeypatch):
    channels = recording(cycles=30)
    channels["noise"] = np.random.default_rng(0).normal(size=len(channels["time"]))
    channels["matrix"] = channels["noise"].reshape(-1, 100)
    by_file = {"from": "file"}
    plan = {
        "wheel": plan_of(**WHEEL_KEYS, signal="noise", samples_per_cycle=720),
        "angle": plan_of(pressure="p", signal="noise", samples_per_cycle=1200, tdc_deg=300),
        "windows": plan_of(
            labels=by_file, signal="noise", window_samples=500, hop_samples=300, resample_hz=15_000
        ),
        "rows": plan_of(labels=by_file, signal="matrix", layout="rows"),
    }[layout]
    source = Source("run", Path("run"), arrays=channels)
    whole = cut_run(plan, source, True)

    monkeypatch.setattr(clocked, "MAX_KEPT_VALUES", 0)
    for module in (clocked, channel):
        monkeypatch.setattr(module, "PIECE_VALUES", 9000)
    pieces = list(cut_pieces(plan, source, True))
    assert len(pieces) > 3
    assert joined(pieces).cycles.tolist() == whole.cycles.tolist()
    assert joined(pieces).excluded == whole.excluded
    assert np.abs(joined(pieces).signal - whole.signal).max() < 0.02


@pytest.mark.parametrize(
    ("real", "stated", "advice"),
    [
        ("36-2", "36-1", 'looks like 36-2: set [data] wheel = "36-2"'),
        ("60-2", "36-1", "looks like 60-2"),
        ({"positions": 36, "missing": [17, 34, 35]}, "18-1", "missing = [17, 34, 35]"),
        ("36", "36-1", "evenly spaced"),
    ],
)
def test_a_wheel_that_does_not_fit_names_one_that_does(real, stated, advice):
    with pytest.raises(ValueError) as error:
        cut(recording(wheel=real), wheel=stated)
    assert advice in str(error.value)


def test_even_teeth_are_counted_between_the_pulses():
    channels = recording(wheel="36")
    channels["z"] = 1.0 * ((channels["angle"] + TDC_DEG + 3) % 360 < 8)
    assert_cycles_keep_their_numbers(cut(channels, wheel="36", index="z"), 8)
    with pytest.raises(ValueError, match='It looks like "36"'):
        cut(channels, wheel="24", index="z")


def test_a_run_carries_its_teeth_with_an_absent_one_marked():
    channels = recording(wheel={"positions": 60, "missing": [0, 58, 59]})
    teeth = cut(channels, wheel="60-2").teeth
    assert teeth.crank.unseen_positions == [0]
    true_angles = np.interp(teeth.crank.edges, channels["time"], channels["angle"])
    assert true_angles == pytest.approx(720 + teeth.crank.edge_angles - teeth.tdc_deg, abs=0.1)


def test_a_log_with_a_row_for_each_tooth_needs_no_level():
    seconds = Wheel.parse("36-1").angle_of(np.arange(35 * 12)) / 12_000
    plan = plan_of(labels={"from": "file"}, crank="time", wheel="36-1", tdc_deg=TDC_DEG)
    run = cut_run(plan, Source("run", Path("run"), arrays={"time": seconds}), False)
    assert run.rpm == pytest.approx([2000] * 5)


def four_cylinders(delays_deg):
    angles = np.arange(-360, 720 * 4.5)
    return {f"p{n}": pressure_at(angles - delay) for n, delay in enumerate(delays_deg, 1)}


@pytest.mark.parametrize("stated", [[1, 2, 3, 4], [1, 2, 4, 3], [1, 4, 3, 2]])
def test_a_wrong_firing_order_names_the_right_one(stated):
    channels = four_cylinders([0, 540, 180, 360])
    plan = plan_of({"firing_order": stated}, pressure=list(channels), samples_per_cycle=720)
    with pytest.raises(ValueError, match=r"suggest firing_order = \[1, 3, 4, 2\]"):
        cut_run(plan, Source("run", Path("run"), arrays=channels), False)


@pytest.mark.parametrize("delays_deg", [[0, 540, 180, 360], [0, 0, 0, 0]])
def test_columns_may_count_from_cylinder_1_or_each_from_its_own_tdc(delays_deg):
    columns = {name: bar[:720] for name, bar in four_cylinders(delays_deg).items()}
    plan = plan_of(
        {"firing_order": [1, 3, 4, 2]}, pressure=list(columns), layout="columns", angle="angle"
    )
    source = Source("run", Path("run"), arrays=columns | {"angle": np.arange(-360.0, 360)})
    run = cut_run(plan, source, False)
    assert run.angles[run.pressure_bar.argmax(axis=1)].tolist() == [10] * 4


def test_a_signal_that_is_only_drawn_stops_nothing():
    channels = recording()
    channels["angle"][3000] = np.nan
    plan = plan_of(**WHEEL_KEYS, signal="angle")
    run = cut_run(plan, Source("run", Path("run"), arrays=channels), "if_present")
    assert not any(run.excluded)
    assert np.isnan(run.signal).any(axis=(1, 2)).sum() == 1
    del channels["angle"]
    assert cut_run(plan, Source("run", Path("run"), arrays=channels), "if_present").signal is None


def labels_of(config):
    Project.open(config).label(jobs=1)
    return pl.read_csv(config.parent / "build/labels.csv")


def case(name, tmp_path, config="crankwise.toml"):
    for file in shared(f"cases/{name}").iterdir():
        shutil.copyfile(file, tmp_path / file.name)
    return tmp_path / config


@pytest.mark.parametrize(
    ("name", "cycles", "rpm"),
    [
        ("growing-amplitude", 31, 800),
        ("tall-spike", 4, 2000),
        ("three-gaps", 4, 2000),
        ("cam-index", 4, 2000),
        ("cranking", 4, 187),
    ],
)
def test_awkward_wheels_give_their_known_ca50(name, cycles, rpm, tmp_path):
    labels = labels_of(case(f"wheels/{name}", tmp_path))
    assert labels["ca50"].to_list() == pytest.approx([10.75] * cycles, abs=0.15)
    assert labels["rpm"][0] == pytest.approx(rpm, abs=0.5)


def test_an_early_glitch_moves_no_label(tmp_path):
    labels = labels_of(case("wheels/early-glitch", tmp_path))
    assert labels["label"].to_list() == [None, *["late", "early"] * 3, "late"]


def test_the_other_edge_is_named(tmp_path):
    with pytest.raises(ValueError, match="The falling edge fits"):
        labels_of(case("wheels/other-edge", tmp_path))


@pytest.mark.parametrize(("config", "ca50"), [("one", [22.75]), ("both", [10.75, 22.75])])
def test_a_named_column_is_one_cycle(config, ca50, tmp_path):
    labels = labels_of(case("labels/named-column", tmp_path, f"{config}.toml"))
    assert labels["ca50"].to_list() == pytest.approx(ca50, abs=0.05)


@pytest.mark.parametrize(
    ("name", "wheel", "edge", "rpm", "least_cycles"),
    [
        ("4b11-running", {"positions": 36, "missing": [17, 34, 35]}, None, (1405, 1435), 14),
        ("toyota_3_tooth_cam", "36-2", None, (1550, 1580), 10),
        ("noisy-trigger-2", "36-2", None, (200, 320), 4),
        ("trigger_adc_real1", "60-2", "falling", (160, 162), 7),
    ],
)
def test_init_and_label_read_real_wheel_logs(name, wheel, edge, rpm, least_cycles, tmp_path):
    config = tmp_path / "crankwise.toml"
    Project.init(shared(f"formats/wheels/{name}.csv"), out=config)
    data = tomllib.loads(config.read_text())["data"]
    assert (data["wheel"], data.get("crank_edge")) == (wheel, edge)
    sound = labels_of(config).filter(pl.col("excluded").is_null())
    assert sound.height >= least_cycles
    assert rpm[0] < sound["rpm"].mean() < rpm[1]


def test_init_finds_even_teeth_and_their_cam(tmp_path):
    Project.init(shared("cases/wheels/cam-index/w12cam.csv"), out=tmp_path)
    data = tomllib.loads((tmp_path / "crankwise.toml").read_text())["data"]
    assert (data["wheel"], data["index"]) == ("12", "cam")


@pytest.mark.parametrize(
    "name", ["E0NOLOAD1", "E5FULLOAD2", "E0FULLOAD4EngineOff", "ENGINEOFF", "ENGINEOFF5"]
)
def test_a_real_engines_speed_tells_the_revolution_as_its_pressure_does(name):
    source = Source(name, shared(f"data/crank-engine/{name}.txt"))
    keys = {"time": 1, "crank": 2, "wheel": "60-2", "tdc_deg": 244.5}
    by_pressure = cut_run(plan_of(**keys, pressure=3), source, False)
    by_speed = cut_run(plan_of(**keys, labels={"from": "file"}), source, False)
    assert not any(by_pressure.excluded)
    assert by_speed.teeth.tdc_deg == pytest.approx(by_pressure.teeth.tdc_deg)
    assert by_speed.profiles["speed_dip"] == 1

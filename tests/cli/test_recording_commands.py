"""`inspect`, `init` and `predict`."""

import re
import shutil

import numpy as np
import polars as pl
import pytest

from support import crankwise, document, edit, labels, shared


def test_inspect_shows_and_draws_the_channels(tmp_path):
    (tmp_path / "a.csv").write_text("Rig 4\nTime [ms];p [bar]\n" + "".join(f"{n};{n % 5},5\n" for n in range(100)))
    found = document("inspect", tmp_path / "a.csv", "--plot", tmp_path / "a.png")["channels"][1]
    assert [found[key] for key in ("name", "unit", "shape", "sample_rate_hz", "mean")] == ["p", "bar", [100], 1000, 2.5]
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")
    assert re.search(r"2 p +bar +100 +1000 +0.5 +2.5 +4.5", crankwise("inspect", tmp_path / "a.csv").stdout)


def test_init_needs_only_what_the_files_cannot_state(tmp_path, monkeypatch):
    crankwise("simulate", "hcci", tmp_path, "--runs", 2, "--cycles", 5, "--format", "csv")
    expected, config = labels(tmp_path), tmp_path / "crankwise.toml"
    monkeypatch.chdir(tmp_path)
    assert "exists" in crankwise("init", "runs", status=2).stderr
    config.unlink()
    assert document("init", "runs/*.csv")["to_supply"][:5] == [
        "bore_mm",
        "stroke_mm",
        "rod_mm",
        "compression_ratio",
        "tdc_deg",
    ]
    assert "Add bore_mm" in crankwise("label", status=2).stderr
    config.write_text(re.sub(r"(?m)^# (\w+ = )", r"\1", config.read_text()))
    assert labels(tmp_path).equals(expected)


@pytest.mark.parametrize(
    ("data", "lines"),
    [
        ("crank-wheel", ["time = 1", "crank = 2", 'wheel = "60-2"', "pressure = 3", "# tdc_deg"]),
        ("diesel-pressure", ['layout = "columns"', "angle = 1", "# bore_mm"]),
        ("cfr-pressure", ["pressure = 1", "samples_per_cycle = 1440", "# bar_per_unit"]),
        ("diesel-vibration", ["window_samples", "# sample_rate_hz", 'signal = ["AI1-02", ', 'column = "label"']),
        ("ford-a", ['layout = "rows"', "column = 1"]),
    ],
)
def test_init_recognises_real_recordings(data, lines, tmp_path):
    crankwise("init", shared(f"data/{data}"), "--out", tmp_path)
    text = (tmp_path / "crankwise.toml").read_text()
    assert [line for line in lines if f"\n{line}" not in text] == []


def predictions(study, **channels):
    np.savez(study / "runs/new.npz", **channels)
    crankwise("predict", study, study / "runs/new.npz")
    return pl.read_csv(study / "build/predictions.csv")


def test_predict_needs_no_pressure_and_finds_the_firing_revolution(study):
    truth = pl.read_csv(study / "build/labels.csv")
    file = truth.sort("ca50")["file"][-1]
    channels = dict(np.load(study / file))
    with_pressure = predictions(study, **channels)
    assert with_pressure.columns[:3] == ["file", "cycle", "label"] and "very_late" in with_pressure["label"]
    del channels["pressure"]
    assert predictions(study, **channels).equals(with_pressure)
    a_revolution_later = predictions(study, **{name: values[3600:] for name, values in channels.items()})
    assert a_revolution_later["label"].equals(with_pressure["label"][1:])


def test_predict_stops_where_the_revolution_is_unclear(study):
    channels = dict(np.load(study / "runs/run_001.npz"))
    alike = channels["vibration"] + np.roll(channels["vibration"], 3600)
    for vibration in (alike, np.random.default_rng(0).normal(size=len(alike)), np.roll(channels["vibration"], 900)):
        np.savez(study / "new.npz", vibration=vibration, rpm=channels["rpm"])
        assert "unclear which revolution" in crankwise("predict", study, study / "new.npz", status=2).stderr
    assert not (study / "build/predictions.csv").exists()


def test_a_cam_settles_what_the_vibration_cannot(tmp_path):
    crankwise("simulate", "hcci", tmp_path, "--runs", 6, "--cycles", 6, "--cylinders", 2)
    edit(tmp_path / "crankwise.toml", '"phasing"', '"statistics"')
    crankwise("train", tmp_path)
    crankwise("generate", tmp_path)
    channels = {
        name: values for name, values in np.load(tmp_path / "runs/run_001.npz").items() if "pressure" not in name
    }
    shutil.rmtree(tmp_path / "runs")
    (tmp_path / "runs").mkdir()
    first = predictions(tmp_path, **channels)
    later = predictions(tmp_path, **{name: values[3600:] for name, values in channels.items()})
    assert later["cylinder", "label"].equals(first["cylinder", "label"][2:])

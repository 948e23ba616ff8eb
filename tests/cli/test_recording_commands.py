"""`inspect`, `init` and `predict`."""

import re
import shutil

import numpy as np
import polars as pl
import pytest
import soundfile
from nptdms import ChannelObject, TdmsWriter

from crankwise.sim.engines.production import Production
from support import crankwise, document, edit, labels, shared, without_checks


def test_inspect_shows_and_draws_the_channels(tmp_path):
    (tmp_path / "a.csv").write_text(
        "Rig 4\nTime [ms];p [bar]\n" + "".join(f"{n};{n % 5},5\n" for n in range(100))
    )
    found = document("inspect", tmp_path / "a.csv", "--plot", tmp_path / "a.png")["channels"][1]
    assert [found[key] for key in ("name", "unit", "shape", "sample_rate_hz", "mean")] == [
        "p",
        "bar",
        [100],
        1000,
        2.5,
    ]
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")
    assert re.search(
        r"2 p +bar +100 +1000 +0.5 +2.5 +4.5", crankwise("inspect", tmp_path / "a.csv").stdout
    )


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
        (
            "diesel-vibration",
            ["window_samples", "# sample_rate_hz", 'signal = ["AI1-02", ', 'column = "label"'],
        ),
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
    assert (
        with_pressure.columns[:3] == ["file", "cycle", "label"]
        and "very_late" in with_pressure["label"]
    )
    del channels["pressure"]
    assert predictions(study, **channels).equals(with_pressure)
    a_revolution_later = predictions(
        study, **{name: values[3600:] for name, values in channels.items()}
    )
    assert a_revolution_later["label"].equals(with_pressure["label"][1:])


def test_a_cam_settles_what_the_vibration_cannot(tmp_path):
    crankwise("simulate", "hcci", tmp_path, "--runs", 6, "--cycles", 6, "--cylinders", 2)
    edit(tmp_path / "crankwise.toml", '"phasing"', '"statistics"')
    crankwise("train", tmp_path)
    crankwise("generate", tmp_path)
    channels = {
        name: values
        for name, values in np.load(tmp_path / "runs/run_001.npz").items()
        if "pressure" not in name
    }
    shutil.rmtree(tmp_path / "runs")
    (tmp_path / "runs").mkdir()
    first = predictions(tmp_path, **channels)
    later = predictions(tmp_path, **{name: values[3600:] for name, values in channels.items()})
    assert later["cylinder", "label"].equals(first["cylinder", "label"][2:])


def test_a_researchers_tdms_files_need_only_what_init_asks_for(tmp_path, monkeypatch):
    """Slow channels in bar and degrees lie beside the fast ones, which come in no helpful order."""
    recipe, names = (
        Production(runs=2, cycles=5, cylinders=4, sample_rate_hz=50_000),
        {"crank": "CKP", "cam": "CMP"},
    )
    slow = {"T_oil": "degC", "P_oil": "bar", "Dyno speed": "rpm", "Manifold pressure": "kPa"}
    monkeypatch.chdir(tmp_path)
    for run in recipe.simulate():
        fast = {
            key.split()[0]: (key.split()[1][1:-1], values) for key, values in run.channels.items()
        }
        with TdmsWriter(f"OP {run.name}.TDMS") as writer:
            writer.write_segment(
                [
                    *(
                        tdms_channel(name, unit, 90 + np.arange(9.0) ** 4, 10)
                        for name, unit in slow.items()
                    ),
                    *(
                        tdms_channel(names.get(name, name), *fast[name], 50_000)
                        for name in reversed(fast)
                    ),
                ]
            )
    assert document("init", ".")["to_supply"][4:] == ["tdc_deg", "classes", "ca50_limits_deg"]
    config = tmp_path / "crankwise.toml"
    assert 114 < int(re.search(r"peaks at (\d+)", config.read_text())[1]) < 114 + 30
    config.write_text(
        re.sub(r"(?m)^# (\w+ = .*TODO)", r"\1", config.read_text()).replace(
            "tdc_deg = 90.0", "tdc_deg = 114"
        )
    )
    found, truth = (
        labels(tmp_path),
        np.concatenate([run.truth["ca50"] for run in recipe.simulate()]),
    )
    assert (
        found["cylinder"][:4].to_list() == [1, 3, 4, 2]
        and np.abs(found["ca50"].to_numpy() - truth).max() < 0.6
    )


def tdms_channel(name, unit, values, rate):
    timing = {"wf_increment": 1 / rate, "wf_start_offset": 0.0}
    return ChannelObject(f"{rate} Hz", name, values, {"unit_string": unit, **timing})


def record_tones(folder, tones):
    for name, hertz in zip(("Läuft gut", "Ventil tickt"), tones, strict=True):
        (folder / name).mkdir(parents=True)
        for take, (suffix, rate) in enumerate([("wav", 16_000), ("flac", 22_050)] * 2):
            noise = np.random.default_rng([take, hertz, tones[0]]).normal(0, 0.03, 2 * rate)
            soundfile.write(
                folder / name / f"take {take}.{suffix}",
                np.sin(hertz * np.arange(2 * rate) / rate) / 3 + noise,
                rate,
            )
            (folder / name / f"take {take}.txt").write_text("cold start")


def test_a_mechanics_recordings_in_several_formats_and_rates_build_as_init_describes_them(
    tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    record_tones(tmp_path, (2000, 6000))
    assert document("init", ".")["files"] == 8
    edit(tmp_path / "crankwise.toml", '"mlp"', '"ridge"')
    trained = document("train", "--jobs", 1)
    assert trained["records"] == "windows" and not trained["notes"]
    crankwise("generate")
    assert [file["verdict"] for file in document("predict", ".", "Ventil tickt")["files"]] == [
        "Ventil tickt"
    ] * 4
    without_checks(tmp_path)
    record_tones(tmp_path / "swapped", (6000, 2000))
    edit(tmp_path / "crankwise.toml", "[data]", '[data]\ntest_files = "swapped/*/*.wav"')
    assert "no skill" in crankwise("train", "--jobs", 1).stdout

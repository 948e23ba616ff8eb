"""Recordings of every shape, and labels from every source."""

import numpy as np
import polars as pl
import pytest
import soundfile

from crankwise.trainer.cutting import resampling
from support import crankwise, document, edit, example, labels


def configure(folder, data, rest=""):
    config = folder / "crankwise.toml"
    engine = config.read_text().partition("[data]")[0] if config.exists() else ""
    config.write_text(f"{engine}[data]\n{data}\n{rest}")


def test_real_wheel_recordings_give_their_speeds(tmp_path):
    files = document("label", example("wheel", "crank-wheel", tmp_path))["files"]
    assert [file["rpm"] for file in files] == pytest.approx([2754, 2903, 3050], rel=0.005)
    assert min(file["cycles"] for file in files) >= 10
    assert labels(tmp_path)["label"].unique().sort().to_list() == ["FULL", "HALF", "NO"]


def test_real_diesel_columns_give_ca50_imep_and_the_tdc_error(tmp_path):
    found = document("label", example("diesel", "diesel-pressure", tmp_path))
    fired, motored = found["files"]
    assert fired["ca50"] == pytest.approx(14.6, abs=1.5) and fired["imep_bar"] == pytest.approx(
        4.77, rel=0.02
    )
    assert (fired["cycles"], motored["ca50"], found["classes"]) == (60, None, {"misfire": 60})
    assert found["tdc_error_deg"] == {motored["file"]: pytest.approx(-2, abs=0.5)}


def test_real_windows_build_from_labels_by_file(tmp_path):
    built = document("build", example("windows", "diesel-vibration", tmp_path))
    assert (built["classes"], built["verify"]["mismatches"]) == (
        ["1500", "1800", "2100", "2300"],
        0,
    )
    assert built["timing"]["deadline_us"] == 51200 and "blocks" in built["test"]["held_out"]


@pytest.mark.parametrize(
    "angles", [np.arange(-180, 540, 0.1), np.arange(-360, 360.05, 0.1), np.arange(0, 720, 0.1)]
)
def test_columns_give_the_same_labels(small, angles):
    folder, expected, channels = small
    cycles = channels["pressure"].reshape(-1, 7200)[
        :, np.round(angles * 10 + 3600).astype(int) % 7200
    ]
    np.savetxt(folder / "columns.txt", np.column_stack([angles, cycles.T]))
    configure(folder, 'files = "columns.txt"\nlayout = "columns"\nangle = 1')
    assert labels(folder)["ca50"].to_list() == pytest.approx(expected["ca50"].to_list(), abs=0.002)


def test_a_two_stroke_cycle_is_one_revolution(small):
    folder, expected, channels = small
    np.savez(folder / "two.npz", p=channels["pressure"].reshape(-1, 7200)[:, 1800:5400].ravel())
    configure(folder, 'files = "two.npz"\npressure = "p"\nsamples_per_cycle = 3600\ntdc_deg = 180')
    edit(folder / "crankwise.toml", "[engine]", "[engine]\nstrokes = 2")
    found = labels(folder)
    assert found["ca50"].to_list() == pytest.approx(expected["ca50"].to_list(), abs=0.1)
    assert found["imep_bar"].to_list() == pytest.approx(expected["imep_bar"].to_list(), abs=0.3)


@pytest.mark.parametrize("wheel", ["60-2", "36-1", "24-3", "360"])
def test_any_wheel_follows_a_changing_speed(small, wheel):
    folder, expected, channels = small
    times = np.arange(0, 0.7, 1e-5)
    angles = 6 * (1000 * times + 600 * times**2) + 0.5 * np.sin(times * 60)
    positions, _, missing = wheel.partition("-")
    phase = (angles - 360 + 100) * int(positions) / 360
    present = np.floor(phase + 0.25) % int(positions) < int(positions) - int(missing or 0)
    columns = {
        "Time [ms]": 1000 * times,
        "teeth": np.where(present, np.sin(2 * np.pi * phase), -1),
        "index": 1.0 * (phase % int(positions) < 0.6),
        "p": np.interp(angles * 10, np.arange(57600), channels["pressure"]),
    }
    pl.DataFrame(columns).filter(angles < 5750).write_parquet(folder / "timed.parquet")
    index = "" if missing else 'index = "index"'
    configure(
        folder,
        f'files = "timed.parquet"\ncrank = 2\nwheel = "{wheel}"\n'
        f'tdc_deg = 100\npressure = "p"\n{index}',
    )
    found = labels(folder)
    assert found["ca50"].to_list() == pytest.approx(expected["ca50"][1:7].to_list(), abs=0.1)
    assert found["rpm"].to_list() == pytest.approx(
        120 / np.diff(np.interp(720 * np.arange(1, 8), angles, times)), 1e-3
    )


def test_resampling_to_angle_does_not_alias():
    times = np.arange(20000) / 1e5
    samples_a_step = 1e5 / 6000
    finer = resampling.fineness(samples_a_step)
    places = np.arange(1100 * finer) * samples_a_step / finer
    kept, folded = (
        resampling.resample(np.sin(2 * np.pi * hz * times), places, finer)[50:-50]
        for hz in (900, 5000)
    )
    assert kept.std() == pytest.approx(0.707, abs=0.005) and folded.std() < 1e-3


def test_lost_teeth_leave_out_their_cycles_and_no_others(tmp_path):
    options = (
        "--runs",
        1,
        "--cycles",
        40,
        "--sample-rate-hz",
        50000,
        "--ramp",
        1000,
        "--lost-teeth",
        0.002,
    )
    crankwise("simulate", "hcci", tmp_path, *options)
    assert "teeth are lost" in crankwise("label", tmp_path).stdout
    found, truth = labels(tmp_path), pl.read_csv(tmp_path / "truth.csv")
    assert found.height == 40 and 3 < found["excluded"].is_not_null().sum() < 25
    assert (found["label"].is_null() == found["excluded"].is_not_null()).all()
    assert (found["ca50"] - truth["ca50"]).abs().max() < 0.7
    edit(tmp_path / "crankwise.toml", "60-2", "36-1")
    assert "It looks like 60-2" in crankwise("label", tmp_path, status=2).stderr


def sounds(folder, *names, rate=8000):
    for name in names:
        (folder / name).parent.mkdir(exist_ok=True)
        soundfile.write(
            folder / name, np.random.default_rng(len(name)).normal(size=(rate, 2)) / 9, rate
        )


@pytest.mark.parametrize(
    ("source", "names", "classes"),
    [
        ("folder", ["Knock/1.wav", "knock /2.wav", "ok/1.wav"], {"knock": 8, "ok": 4}),
        ("file", ["knock_01.wav", "knock (2).wav", "no load.wav"], {"knock": 8, "no load": 4}),
        ("file", ["cut_1.wav", "cut_2.wav"], {"cut_1": 4, "cut_2": 4}),
    ],
)
def test_labels_from_names(tmp_path, source, names, classes):
    sounds(tmp_path, *names)
    configure(tmp_path, 'files = "**/*.wav"\nwindow_samples = 2000', f'[labels]\nfrom = "{source}"')
    assert document("label", tmp_path)["classes"] == classes


def test_files_whose_rates_differ_are_refused_or_resampled(tmp_path):
    sounds(tmp_path, "a.wav")
    sounds(tmp_path, "b.wav", rate=11025)
    configure(tmp_path, 'files = "*.wav"\nwindow_samples = 2000', '[labels]\nfrom = "file"')
    assert "b.wav is sampled at 11025 Hz" in crankwise("label", tmp_path, status=2).stderr
    edit(tmp_path / "crankwise.toml", "[data]", "[data]\nresample_hz = 8000")
    assert document("label", tmp_path)["classes"] == {"a": 4, "b": 4}


@pytest.mark.parametrize(
    ("text", "settings"),
    [
        (
            "file,cycle,ca50\nruns/run_001.npz,1,5.5\nruns/run_001.npz,2,12.5\nruns/run_001.npz,3,\n",
            "",
        ),
        ("Analyser export\n\nCycle No.;MFB50 [°CA]\n-;deg\n0;5,5\n1;12,5\nmean;9\n", ""),
        (
            "Run\tcycle\tphase\nRUN_001\t1\t365.5\nRUN_001\t2\t372.5\n",
            'column = "phase"\ntable_tdc_deg = 360',
        ),
    ],
)
def test_ca50_from_a_table(small, text, settings):
    folder = small[0]
    (folder / "ca50.csv").write_text(text, encoding="utf-8")
    edit(
        folder / "crankwise.toml",
        "[labels]",
        f'[labels]\nfrom = "table"\ntable = "ca50.csv"\n{settings}',
    )
    assert labels(folder)["ca50", "label"].rows() == [
        (5.5, "normal"),
        (12.5, "late"),
        *[(None, None)] * 6,
    ]


def test_a_table_of_whole_files_reports_rows_that_match_nothing(tmp_path):
    sounds(tmp_path, "a.wav", "b.wav")
    (tmp_path / "t.csv").write_text("File,Class\na,good\nb.wav,bad\nc.wav,bad\n")
    configure(
        tmp_path, 'files = "*"\nwindow_samples = 2000', '[labels]\nfrom = "table"\ntable = "t.csv"'
    )
    found = document("label", tmp_path)
    assert found["classes"] == {"bad": 4, "good": 4} and "c.wav" in found["notes"][0]

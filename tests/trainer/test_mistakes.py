"""Set-up mistakes that would silently ruin labels."""

import shutil

import numpy as np
import polars as pl
import pytest

from support import crankwise, document, edit, labels


def replace_run(folder, channels, **changes):
    np.savez(folder / "runs/run_001.npz", **channels | changes)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        *(
            ("tdc_deg = 360.0", f"tdc_deg = {360 + error}", "tdc_deg")
            for error in (-90, -30, -15, 15, 30, 180)
        ),
        *(
            ("= 7200", f"= {samples}", "repeats every 7200")
            for samples in (3600, 7000, 7180, 14400)
        ),
        *(
            ("[data]", f"[data]\nbar_per_unit = {gain}", "not in bar")
            for gain in (0.1, 14.5, 100, 1e5)
        ),
        ("[data]", "[data]\nbar_per_unit = -1", "negate [data] bar_per_unit"),
        ('pressure = "pressure"', 'pressure = "vibration"', "no compression"),
        ('pressure = "pressure"', 'pressure = "rpm"', "no compression"),
    ],
)
def test_a_wrong_setting_stops_with_its_cause(small, old, new, cause):
    edit(small[0] / "crankwise.toml", old, new)
    message = crankwise("label", small[0], status=2).stderr
    assert "run_001.npz" in message and cause in message


def test_a_stated_unit_is_followed(small):
    folder, expected, channels = small
    replace_run(folder, {"pressure [kPa]": channels["pressure"] * 100.0, "rpm": channels["rpm"]})
    assert labels(folder)["imep_bar"].equals(expected["imep_bar"])


def test_a_motored_run_shows_the_tdc_error(tmp_path):
    crankwise("simulate", "hcci", tmp_path, "--runs", 1, "--cycles", 8, "--misfires", 1)
    (right,) = document("label", tmp_path)["tdc_error_deg"].values()
    edit(tmp_path / "crankwise.toml", "tdc_deg = 360.0", "tdc_deg = 357.0")
    found = document("label", tmp_path)
    assert found["tdc_error_deg"]["runs/run_001.npz"] == pytest.approx(right + 3, abs=0.05)
    assert "set [data] tdc_offset_deg" in found["notes"][0]


def test_clipped_and_dead_pressure_cycles_are_listed(small):
    folder, expected, channels = small
    pressure = channels["pressure"].reshape(8, -1)
    pressure[2] = np.minimum(2 * pressure[2], pressure.max() + 5)
    pressure[5] = pressure[5, 0]
    replace_run(folder, channels)
    assert "clipped: runs/run_001.npz, 3." in crankwise("label", folder).stdout
    found = labels(folder)
    assert found.drop_nulls("excluded")["cycle", "label", "ca50"].rows() == [
        (3, None, None),
        (6, None, None),
    ]
    assert (found["ca50"] == expected["ca50"]).sum() == 6


def test_clipped_and_dead_vibration_is_not_trained_on(quick_study):
    channels = dict(np.load(quick_study / "runs/run_001.npz"))
    vibration = channels["vibration"].reshape(12, -1)
    vibration[1], vibration[4] = np.clip(50 * vibration[1], -127, 127), 0
    replace_run(quick_study, channels)
    assert sum("left out, since" in note for note in document("train", quick_study)["notes"]) == 2
    found = pl.read_csv(quick_study / "build/labels.csv").drop_nulls("excluded")
    assert found["cycle", "split", "excluded"].rows() == [
        (2, "unused", "the signal 'vibration' is clipped"),
        (5, "unused", "the signal 'vibration' is dead"),
    ]


def test_a_copy_of_a_run_is_never_on_both_sides(quick_study):
    shutil.copy(quick_study / "runs/run_001.npz", quick_study / "runs/run_099.npz")
    assert "run_099.npz does runs/run_001.npz" in " ".join(document("train", quick_study)["notes"])
    pl.DataFrame(dict(np.load(quick_study / "runs/run_002.npz")))[7200:].write_parquet(
        quick_study / "held.parquet"
    )
    edit(quick_study / "crankwise.toml", "[data]", '[data]\ntest_files = "held.parquet"')
    assert (
        "held.parquet holds the same cycles as" in crankwise("train", quick_study, status=2).stderr
    )


def test_a_gap_in_time_is_named(tmp_path):
    times = np.delete(np.arange(3000), range(1000, 1010)) / 1000
    pl.DataFrame({"t": times, "acc": np.sin(times * 900)}).write_csv(tmp_path / "a.csv")
    config = (
        '[data]\nfiles = "a.csv"\nsignal = "acc"\nwindow_samples = 500\n[labels]\nfrom = "file"'
    )
    (tmp_path / "crankwise.toml").write_text(config)
    assert "jumps or stalls at sample 1001" in crankwise("label", tmp_path, status=2).stderr

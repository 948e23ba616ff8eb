import json
import shutil
from pathlib import Path

import av
import h5py
import numpy as np
import polars as pl
import pytest
import soundfile
import xlsxwriter
from nptdms import ChannelObject, TdmsWriter
from scipy.io import savemat

from crankwise.trainer.cutting import cut_run, cutting_plan
from crankwise.trainer.readers import read
from support import ROOT, campaign_of, crankwise, document, edit, labels, shared

LISTED = ROOT.parent / "shared/formats/expected.json"
EXPECTED = json.loads(LISTED.read_text()) if LISTED.exists() else {"expected.json": []}


@pytest.mark.parametrize("file", EXPECTED)
def test_public_files_give_their_values(file):
    path = shared(f"formats/{file}")
    if path.name == "tdms-test-file.tdms":
        assert "extended-float" in crankwise("inspect", path, status=2).stderr
        return
    channels = document("inspect", path)["channels"]
    for expected in EXPECTED[file]:
        name = str(int(expected["name"]) + 1) if file.startswith("audio") else expected["name"]
        found = next(c for c in channels if name in (c["name"], *c["also_called"]))
        lossy = path.suffix == ".m4a"
        assert found["shape"] == pytest.approx(expected["shape"], rel=0.01 * lossy)
        assert [found["mean"], *found["first"]] == pytest.approx(
            [expected["mean"], *expected["first"]], rel=1e-6, abs=1e-4 if lossy else 1e-12
        )
        rate = expected.get("sample_rate_hz", expected.get("rate_from_timestamps_hz"))
        if path.name == "AdditionalProperties.tdms":
            assert found["sample_rate_hz"] is None
        elif rate:
            assert found["sample_rate_hz"] == pytest.approx(rate, rel=0.01)


def test_a_laboratorys_workbook_opens():
    channels = document("inspect", shared("data/cfr-pressure/CFR_CH4_scheme.xls"))["channels"]
    assert (channels[4]["name"], channels[4]["unit"], channels[4]["shape"]) == (
        "Torque",
        "Nm",
        [31],
    )
    assert channels[4]["first"] == [27.308, 29.113, 30.309]


def save_tdms(path, channels):
    with TdmsWriter(path) as writer:
        writer.write_segment(
            [ChannelObject("bench", n, v, {"wf_increment": 1e-5}) for n, v in channels.items()]
        )


def save_hdf5(path, channels):
    with h5py.File(path, "w") as file:
        file.update(channels)


def save_hdf5_mat(path, channels):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, values in channels.items():
            file.create_dataset(name, data=values[None]).attrs["MATLAB_class"] = np.bytes_("double")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


def save_mdf(path, channels):
    asammdf = pytest.importorskip("asammdf")
    with asammdf.MDF(version="4.10" if path.suffix == ".mf4" else "3.30") as file:
        file.append(
            [asammdf.Signal(v, np.arange(len(v)) / 1e5, name=name) for name, v in channels.items()]
        )
        file.save(path, overwrite=True)


def save_workbook(path, channels, title=(), cell=float, corner=0):
    with xlsxwriter.Workbook(path) as book:
        book.add_worksheet("Notes").write(0, 0, "Test 7")
        sheet = book.add_worksheet("Data")
        rows = [
            *title,
            list(channels),
            *([cell(v) for v in row] for row in zip(*channels.values(), strict=True)),
        ]
        for number, row in enumerate(rows):
            sheet.write_row(number + corner, corner, row)


SAVERS = {
    "csv": lambda path, channels: pl.DataFrame(channels).write_csv(path),
    "parquet": lambda path, channels: pl.DataFrame(channels).write_parquet(path),
    "npy": lambda path, channels: np.save(path, np.column_stack(list(channels.values()))),
    "tdms": save_tdms,
    "mat": lambda path, channels: savemat(path, {"run": channels}),
    "v73.mat": save_hdf5_mat,
    "h5": save_hdf5,
    "mf4": save_mdf,
    "mdf": save_mdf,
    "xlsx": save_workbook,
    "wav": lambda path, channels: soundfile.write(
        path, np.column_stack([*channels.values()]), 10**5, "DOUBLE"
    ),
    "flac": lambda path, channels: soundfile.write(
        path, np.column_stack([*channels.values()]), 96000, "PCM_24"
    ),
}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """Short records at a full scale of 1, which every format holds exactly, and what they build."""
    folder = tmp_path_factory.mktemp("formats")
    crankwise("simulate", "hcci", folder, "--runs", 1, "--cycles", 20)
    stored = np.load(folder / "runs/run_001.npz")
    channels = {name: stored[name][::10].astype(float) / 128 for name in ("pressure", "vibration")}
    np.savez(folder / "runs/run_001.npz", **channels)
    edit(
        folder / "crankwise.toml",
        'speed = "rpm"\nsamples_per_cycle = 7200',
        "samples_per_cycle = 720",
    )
    edit(folder / "crankwise.toml", '"phasing"', '"spectral"')
    edit(folder / "crankwise.toml", "[data]", "[data]\nbar_per_unit = 128\nspeed_rpm = 917")
    edit(folder / "crankwise.toml", "[12, 20]", f"[{labels(folder)['ca50'].median():.3f}, 40]")
    return folder, channels, built(folder)


def built(folder):
    crankwise("train", folder)
    crankwise("generate", folder)
    stages = json.loads((folder / "build/model.json").read_text())
    source = (folder / "build/firmware/hcci.c").read_text()
    return (
        pl.read_csv(folder / "build/labels.csv").drop("file").rows(),
        stages["front"],
        stages["model"],
        source,
    )


def saved_as(suffix, original, tmp_path):
    folder, channels, _ = original
    config = shutil.copy(folder / "crankwise.toml", tmp_path / "crankwise.toml")
    edit(config, "runs/*.npz", f"run.{suffix}")
    if suffix in ("npy", "wav", "flac"):
        edit(config, 'signal = "vibration"\npressure = "pressure"', "signal = 2\npressure = 1")
    SAVERS[suffix](tmp_path / f"run.{suffix}", channels)
    return tmp_path


def records_in(folder):
    """All that labelling and training take from a recording."""
    campaign = campaign_of(folder)
    run = cut_run(cutting_plan(campaign.config), campaign.sources[0], with_signal=True)
    arrays = (run.angles, run.cycles, run.pressure_bar, run.signal, run.rpm)
    return [array.tobytes() for array in arrays], run.excluded


@pytest.mark.parametrize("suffix", SAVERS)
def test_every_lossless_format_gives_the_same_records(original, suffix, tmp_path):
    assert records_in(saved_as(suffix, original, tmp_path)) == records_in(original[0])


@pytest.mark.parametrize("suffix", ["tdms", "wav"])
def test_the_same_records_give_the_same_labels_and_firmware(original, suffix, tmp_path):
    assert built(saved_as(suffix, original, tmp_path)) == original[2]


@pytest.mark.parametrize("suffix", [suffix for suffix in SAVERS if suffix != "csv"])
def test_a_truncated_file_is_never_read_as_a_short_one(original, suffix, tmp_path):
    path = tmp_path / f"run.{suffix}"
    SAVERS[suffix](path, original[1])
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    message = crankwise("inspect", path, status=2).stderr
    assert path.name in message and "cut short" in message and "Traceback" not in message


@pytest.mark.parametrize(
    "way",
    [
        {"title": [["Engine test", None], ["Date", "2026-03-01"], []]},
        {"cell": lambda value: f"{value}"},
        {"cell": lambda value: f" {value}".replace(".", ",")},
        {"corner": 2},
    ],
    ids=["titles", "numbers as text", "decimal commas", "not in the corner"],
)
def test_workbooks_as_people_save_them(way, tmp_path):
    channels = {"p [bar]": np.linspace(-1.5, 40.25, 30), "Block Acc": np.arange(30) / 8}
    save_workbook(tmp_path / "a.xlsx", channels, **way)
    recording = read(tmp_path / "a.xlsx")
    assert recording.channel("P", "").values == pytest.approx(channels["p [bar]"], rel=1e-14)
    assert recording.channel("block_acc", "").values.tolist() == channels["Block Acc"].tolist()


def test_a_matlab_matrix_gives_its_columns_and_rate(tmp_path):
    savemat(tmp_path / "a.mat", {"data": np.arange(30).reshape(10, 3), "Fs": 5000})
    recording = read(tmp_path / "a.mat")
    for wanted in (2, "data:2"):
        channel = recording.channel(wanted, "")
        assert (channel.values.tolist(), recording.clock(channel).rate_hz) == (
            list(range(1, 30, 3)),
            5000,
        )


def test_invalid_samples_in_mdf_are_reported_and_not_dropped(tmp_path):
    asammdf = pytest.importorskip("asammdf")
    with asammdf.MDF() as file:
        file.append(
            [
                asammdf.Signal(
                    np.arange(10.0), np.arange(10.0), name="p", invalidation_bits=np.arange(10) == 4
                )
            ]
        )
        file.save(tmp_path / "a.mf4")
    recording = read(tmp_path / "a.mf4")
    with pytest.raises(ValueError, match="NaN at sample 5"):
        recording.numbers(recording.channel("p", ""))


def test_limits_refuse_before_reading(tmp_path):
    with (tmp_path / "a.xlsx").open("wb") as file:
        file.truncate(10**6 + 2 * 10**8)
    assert (
        "the limit for its format is 200 MB"
        in crankwise("inspect", tmp_path / "a.xlsx", status=2).stderr
    )
    (tmp_path / "a.csv").write_text(("1.5," * 200_000 + "1\n") * 3)
    assert "the limit is 70000" in crankwise("inspect", tmp_path / "a.csv", status=2).stderr


@pytest.mark.parametrize("name", ["a.aac", "2026-01-02T12:30.m4a", "a.opus", "a.3gp", "a.mov"])
def test_what_phones_record_opens_whole(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # Silence comes first, which misleads a guess of the length from the bit rate.
    wave = np.append(np.zeros(96_000), 0.5 * np.sin(np.arange(96_000) / 10)).astype(np.float32)
    with av.open(str(tmp_path / name), "w") as file:
        stream = file.add_stream(
            "libopus" if name == "a.opus" else "aac", rate=48_000, layout="mono"
        )
        frame = av.AudioFrame.from_ndarray(wave[None], format="fltp", layout="mono")
        frame.sample_rate = 48_000
        file.mux([*stream.encode(frame), *stream.encode(None)])
    (found,) = read(Path(name)).channels
    assert (len(found.values), found.values.std()) == pytest.approx(
        (len(wave), wave.std()), rel=0.03
    )


@pytest.mark.parametrize(
    ("axis", "rate"), [("s", 50), ("ms", 50_000), ("°CA", None), ("deg", None)]
)
def test_a_tdms_waveforms_axis_has_a_unit(axis, rate, tmp_path):
    with TdmsWriter(tmp_path / "a.tdms") as writer:
        writer.write_segment(
            [ChannelObject("a", "p", np.ones(9), {"wf_increment": 0.02, "wf_xunit_string": axis})]
        )
    (channel,) = document("inspect", tmp_path / "a.tdms")["channels"]
    assert channel["sample_rate_hz"] == pytest.approx(rate)


def test_an_mdf_group_that_is_clocked_by_angle_has_no_rate(tmp_path):
    asammdf = pytest.importorskip("asammdf")
    with asammdf.MDF(version="4.10") as file:
        file.append(
            [asammdf.Signal(np.ones(720), np.arange(720.0), name="p", master_metadata=("angle", 2))]
        )
        file.save(tmp_path / "a.mf4")
    recording = read(tmp_path / "a.mf4")
    assert recording.clock(recording.channel("p", "")) is None

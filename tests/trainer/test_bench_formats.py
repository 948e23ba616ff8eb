"""What loggers and analysers write: each format's own rates, scales, gaps and sizes."""

import struct
import zipfile
import zlib

import av
import h5py
import numpy as np
import polars as pl
import pytest
import pyuff
from nptdms import ChannelObject, TdmsWriter
from scipy.io import savemat

from crankwise.project.inspection import inspect
from crankwise.trainer.readers import (
    ReadOptions,
    decoding,
    labview,
    limits,
    parquet,
    read,
    spool,
    tdms,
)
from support import crankwise, document, shared

WAVE = np.sin(np.arange(600) / 7).round(4)


def described(path, **options):
    channels = inspect(path, ReadOptions(**options), None)["channels"]
    return {channel["name"]: channel for channel in channels}


def numbers(path, name, **options):
    recording = read(path, ReadOptions(**options))
    return recording.numbers(recording.channel(name, "signal"))


@pytest.mark.parametrize(
    ("file", "name", "facts"),
    [
        ("msec.csv", "Körperschall", {"sample_rate_hz": 50_000, "unit": "m/s²"}),
        ("nanoseconds.csv", "Körperschall", {"sample_rate_hz": 50_000}),
        ("nanoseconds.tdms", "p", {"sample_rate_hz": 50_000}),
        ("unicode-text.txt", "Körperschall", {"sample_rate_hz": 50_000}),
        ("two-rates.mat", "vib.acc", {"sample_rate_hz": 50_000}),
        ("two-rates.mat", "ecu.rpm", {"sample_rate_hz": 100}),
        ("struct-array-73.mat", "run_2.acc", {"shape": [500, 1]}),
        ("not-available.mf4", "n", {"max": 2000, "missing": 1}),
        ("time-stamps.tdms", "p", {"sample_rate_hz": 50_000}),
        ("padded-commas.csv", "2", {"missing": 0}),
        ("notes-beside.csv", "PCYL1", {"unit": "bar"}),
        ("no-time.lvm", "right", {"sample_rate_hz": 10_000, "unit": "g", "shape": [2000]}),
        ("plain.h5", "signal", {"shape": [1200]}),
        ("eight-tracks.m4a", "8", {"sample_rate_hz": 48_000}),
    ],
)
def test_files_that_were_once_misread(file, name, facts):
    channel = described(shared(f"cases/recordings/{file}"))[name]
    assert {key: channel[key] for key in facts} == facts


@pytest.mark.parametrize(
    ("file", "means", "rate_hz"),
    [
        ("lvm/short.lvm", [0.6917138, 1.2138708], 25_600),
        ("lvm/with_comments.lvm", [1.69523889, 5.4296098, 79.8414556], None),
        ("lvm/multi_time_column.lvm", [-0.03476733, 0.50104667], 51_200),
        ("uff/Sample_UFF58b_bin.uff", [7.2076e-5], 65_536),
    ],
)
def test_public_labview_and_universal_files(file, means, rate_hz):
    channels = described(shared(f"formats/{file}"), encoding="windows-1252").values()
    assert [channel["mean"] for channel in channels] == pytest.approx(means, rel=1e-4)
    assert {channel["sample_rate_hz"] for channel in channels}.pop() == pytest.approx(rate_hz)


def test_encoding_settles_a_name_and_a_unit_of_time(tmp_path):
    rows = "".join(f"{20 * number};{value}\n" for number, value in enumerate(WAVE))
    (tmp_path / "a.csv").write_text(f"Time [µs];Körperschall [m/s²]\n{rows}", "cp1252")
    with pytest.raises(ValueError, match=r"\[data\] encoding"):
        described(tmp_path / "a.csv")
    with pytest.raises(ValueError, match=r"\[data\] encoding"):
        numbers(tmp_path / "a.csv", "Körperschall")
    channel = document("inspect", tmp_path / "a.csv", "--encoding", "cp1252")["channels"][1]
    assert (channel["name"], channel["sample_rate_hz"]) == ("Körperschall", 50_000)


def test_an_unknown_binary_file_gets_the_list_of_formats(tmp_path):
    (tmp_path / "a.dxd").write_bytes(np.random.default_rng(0).bytes(3000))
    with pytest.raises(ValueError, match=r"binary file of unknown format.*TDMS.*HDF5"):
        read(tmp_path / "a.dxd")


def test_content_tells_the_format_where_the_suffix_does_not(tmp_path):
    with h5py.File(tmp_path / "a.dat", "w") as file:
        file["acc"] = WAVE
    (tmp_path / "a.xls").write_text("acc\tn\n" + "".join(f"{value}\t1\n" for value in WAVE))
    assert np.array_equal(numbers(tmp_path / "a.dat", "acc"), WAVE)
    assert np.array_equal(numbers(tmp_path / "a.xls", "acc"), WAVE)


def save_tdms(path, properties, *segments):
    with TdmsWriter(path) as writer:
        for counts in segments:
            writer.write_segment(
                [ChannelObject("a", "n", counts * 1.0), ChannelObject("a", "p", counts, properties)]
            )


def test_a_tdms_scale_that_cannot_be_applied_stops_only_its_channel(tmp_path):
    scale = {"NI_Number_Of_Scales": 1, "NI_Scale[0]_Scale_Type": "Reciprocal"}
    save_tdms(tmp_path / "a.tdms", scale, np.arange(9, dtype=np.int16))
    assert numbers(tmp_path / "a.tdms", "n").tolist() == list(range(9))
    with pytest.raises(ValueError, match=r"'p' has a scale that cannot be applied \(Reciprocal"):
        numbers(tmp_path / "a.tdms", "p")


def test_long_tdms_chunks_are_read_by_slices_and_scaled(tmp_path, monkeypatch):
    monkeypatch.setattr(tdms, "PIECE_VALUES", 50)
    monkeypatch.delattr("nptdms.TdmsChannel.read_data")
    scale = {
        "NI_Scale[0]_Scale_Type": "Linear",
        "NI_Scale[0]_Linear_Slope": 0.5,
        "NI_Scale[0]_Linear_Y_Intercept": 1.0,
    }
    counts = np.arange(300, dtype=np.int16)
    save_tdms(tmp_path / "a.tdms", scale, counts[:120], counts[120:])
    recording = read(tmp_path / "a.tdms")
    assert np.array_equal(recording.channel("p", "").read(100, 250), counts[100:250] / 2 + 1)


def test_long_interleaved_tdms_chunks_give_what_nptdms_does(monkeypatch):
    path = shared("formats/tdms/IncrementalMetaInformationInterleavedData.tdms")
    expected = [channel.values for channel in read(path).channels]
    monkeypatch.setattr(tdms, "PIECE_VALUES", 0)
    monkeypatch.delattr("nptdms.TdmsChannel.read_data")
    assert np.array_equal([channel.values for channel in read(path).channels], expected)


@pytest.mark.parametrize("numeric_default", [True, False])
def test_an_mdf_value_that_stands_for_not_available_is_a_gap(numeric_default, tmp_path):
    asammdf = pytest.importorskip("asammdf")
    conversion = {"val_0": 65535, "text_0": b"SNA"}
    if numeric_default:
        conversion["default_addr"] = {"a": 0.25, "b": 0}
    raw = np.array([8000, 65535, 8004], dtype=np.uint16)
    with asammdf.MDF(version="4.10") as file:
        file.append([asammdf.Signal(raw, [0, 0.01, 0.02], name="n", conversion=conversion)])
        file.save(tmp_path / "a.mf4")
    recording = read(tmp_path / "a.mf4")
    speeds = recording.numbers(recording.channel("n", "speed"), keep_gaps=True)
    expected = [2000, np.nan, 2001] if numeric_default else [8000, np.nan, 8004]
    assert np.array_equal(speeds, expected, equal_nan=True)


def test_an_mdf_raster_that_follows_the_crank_keeps_its_stamps():
    recording = read(shared("cases/recordings/crank-synchronous.mf4"))
    speed = recording.channel("n", "speed")
    assert speed.values == pytest.approx(1500 + 130 * recording.clock(speed).times())


def test_each_matlab_struct_has_its_own_rate(tmp_path):
    structs = {"ecu": {"fs": 100, "n": WAVE}, "vib": {"Fs": 5e4, "acc": WAVE}, "other": WAVE}
    savemat(tmp_path / "a.mat", structs)
    savemat(tmp_path / "b.mat", {"info": {"fs": 800}, "data": {"acc": WAVE}})
    channels = described(tmp_path / "a.mat") | described(tmp_path / "b.mat")
    rates = [channels[name]["sample_rate_hz"] for name in ("ecu.n", "vib.acc", "other", "data.acc")]
    assert rates == [100, 50_000, None, 800]


def test_cell_arrays_open_alike_from_matlab_7_and_7_3(tmp_path):
    savemat(tmp_path / "7.mat", {"runs": np.array([WAVE, WAVE[:9]], dtype=object)})
    with h5py.File(tmp_path / "73.mat", "w", userblock_size=512) as file:
        cells = [file.create_dataset(f"#refs#/{n}", data=WAVE[:n, None]) for n in (600, 9)]
        for cell in cells:
            cell.attrs["MATLAB_class"] = np.bytes_("double")
        file["runs"] = np.array([[cell.ref] for cell in cells], dtype=h5py.ref_dtype)
        file["runs"].attrs["MATLAB_class"] = np.bytes_("cell")
    with (tmp_path / "73.mat").open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
    assert list(described(tmp_path / "7.mat")) == ["runs_1", "runs_2"]
    assert described(tmp_path / "73.mat") == described(tmp_path / "7.mat")


def test_hdf5_gives_units_rates_scales_tables_and_matrices(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.attrs["sample_rate"] = 1000
        file["fast/p"] = np.array([[10], [-1], [30]], dtype=np.int16)
        file["fast"].attrs["dt [us]"] = 20.0
        file["fast/p"].attrs.update(units="kPa", scale_factor=0.5, add_offset=1, _FillValue=-1)
        file["slow/p"] = np.arange(12.0).reshape(2, 6)
        file["table"] = np.array([(1.5, b"knock"), (2.5, b"normal")], [("n", "f4"), ("kind", "S8")])
    recording = read(tmp_path / "a.h5")
    fast = recording.channel("fast/p", "")
    assert np.array_equal(recording.numbers(fast, keep_gaps=True), [6, np.nan, 16], equal_nan=True)
    assert (fast.unit, recording.clock(fast).rate_hz) == ("kPa", 50_000)
    second_row = recording.channel("slow/p:2", "")
    assert (second_row.read(1, 3).tolist(), recording.clock(second_row).rate_hz) == ([7, 8], 1000)
    assert recording.channel("n", "").values.tolist() == [1.5, 2.5]
    assert recording.labels(recording.channel("kind", "")).tolist() == ["knock", "normal"]


def labview_text(starts_s, with_time):
    text = f"LabVIEW Measurement\t\nSeparator\tTab\nX_Columns\t{'One' if with_time else 'No'}\n"
    text += "***End_of_Header***\t\n"
    for start_s, values in zip(starts_s, WAVE.reshape(len(starts_s), -1), strict=True):
        text += f"\t\nChannels\t1\t\nDate\t2026/01/02\t\nTime\t10:00:{start_s:010.7f}\t\n"
        text += "Y_Unit_Label\tg\t\nX_Dimension\tTime\t\nX0\t0.0E+0\t\nDelta_X\t1.0E-4\t\n"
        text += "***End_of_Header***\t\t\nX_Value\tacc\tComment\n"
        text += "".join(f"{n / 1e4 if with_time else ''}\t{v}\n" for n, v in enumerate(values))
    return text


@pytest.mark.parametrize("with_time", [True, False])
@pytest.mark.parametrize(("starts_s", "gap_at"), [([0], None), ([0, 0.03], None), ([0, 1], 300)])
def test_labview_segments_join_and_show_a_pause(starts_s, gap_at, with_time, tmp_path, monkeypatch):
    monkeypatch.setattr(labview, "PART_CHARACTERS", 1000)
    (tmp_path / "a.lvm").write_text(labview_text(starts_s, with_time))
    recording = read(tmp_path / "a.lvm")
    (channel,) = recording.channels
    assert np.array_equal(channel.values, WAVE)
    clock = recording.clock(channel)
    assert (channel.unit, clock.rate_hz, clock.gap_at) == ("g", 10_000, gap_at)
    assert list(tmp_path.iterdir()) == [tmp_path / "a.lvm"]


@pytest.mark.parametrize("binary", [0, 1])
def test_a_universal_file_gives_its_time_histories(binary, tmp_path):
    path = tmp_path / "a.uff"
    point = {"rsp_node": 1, "rsp_dir": 1, "ref_node": 1, "ref_dir": 1, "abscissa_spacing": 1}
    for name, kind in (("spectrum", 4), ("Kopf", 1)):
        function = {"type": 58, "binary": binary, "func_type": kind, "id1": name, **point}
        function |= {"data": WAVE, "x": np.arange(600) / 50, "orddenom_spec_data_type": 0}
        function |= {"abscissa_axis_units_lab": "ms", "ordinate_axis_units_lab": "m/s2"}
        pyuff.UFF(str(path)).write_sets(function)
    path.write_bytes(path.read_bytes().replace(b"m/s2", b"m/s\xb2"))
    (channel,) = described(path, encoding="windows-1252").values()
    assert (channel["name"], channel["unit"], channel["sample_rate_hz"]) == ("Kopf", "m/s²", 50_000)
    assert numbers(path, "Kopf", encoding="windows-1252") == pytest.approx(WAVE)
    path.write_bytes(path.read_bytes()[:-500])
    with pytest.raises(ValueError, match="cut short"):
        read(path)


def mp3_bytes(path, bit_rate, has_header):
    """Two seconds of noise."""
    noise = np.random.default_rng(0).uniform(-0.5, 0.5, (1, 64_000)).astype(np.float32)
    options = {"write_xing": str(int(has_header)), "id3v2_version": "4" if has_header else "0"}
    with av.open(path, "w", options=options) as file:
        stream = file.add_stream("libmp3lame", rate=32_000, layout="mono", bit_rate=bit_rate)
        frame = av.AudioFrame.from_ndarray(noise, format="fltp", layout="mono")
        frame.sample_rate = 32_000
        file.mux([*stream.encode(frame), *stream.encode(None)])
    return path.read_bytes()


def test_an_mp3_is_cut_short_only_if_its_header_says_so(tmp_path):
    path = tmp_path / "a.mp3"
    path.write_bytes(mp3_bytes(path, 32_000, False) + mp3_bytes(path, 320_000, False))
    with av.open(path) as file:
        assert file.duration > 6 * av.time_base, "its first bit rate suggests a longer file"
    assert len(numbers(path, 1)) == pytest.approx(128_000, rel=0.05)
    path.write_bytes(mp3_bytes(path, 64_000, True)[:8000])
    with pytest.raises(ValueError, match="cut short"):
        read(path)


@pytest.mark.parametrize("suffix", ["npz", "xlsx"])
def test_an_archive_is_refused_by_the_size_that_it_states(suffix, tmp_path):
    with zipfile.ZipFile(tmp_path / f"a.{suffix}", "w") as archive:
        archive.writestr("p.npy", b"never read")
        archive.filelist[0].file_size = 4 * 10**9
    with pytest.raises(ValueError, match="expands to 4000 MB"):
        read(tmp_path / f"a.{suffix}")


def test_an_archive_of_bytes_counts_its_values(tmp_path):
    header = {"descr": "|i1", "fortran_order": False, "shape": (3 * 10**9,)}
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive, archive.open("p.npy", "w") as member:
        np.lib.format.write_array_header_1_0(member, header)
    with pytest.raises(ValueError, match="3,000,000,000 values"):
        read(tmp_path / "a.npz")


def test_a_compressed_matlab_file_is_refused_by_the_size_that_it_states(tmp_path):
    savemat(tmp_path / "a.mat", {})
    variable = zlib.compress(struct.pack("<II", 14, 4 * 10**9))
    with (tmp_path / "a.mat").open("ab") as file:
        file.write(struct.pack("<II", 15, len(variable)) + variable)
    with pytest.raises(ValueError, match="expands to 4000 MB"):
        read(tmp_path / "a.mat")


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_slices_across_blocks_give_what_the_whole_does(suffix, tmp_path, monkeypatch):
    monkeypatch.setattr(decoding, "BLOCK_BYTES", 5001)
    monkeypatch.setattr(spool, "IN_MEMORY_BYTES", 1000)
    monkeypatch.setattr(parquet, "PIECE_VALUES", 1000)
    # Whole numbers come first, so that the decimal comma shows only in a later block.
    values = np.append(np.arange(2000), np.tile(WAVE, 2))
    kinds = ["früh"] * 2100 + ["spät"] * 1100
    path = tmp_path / f"a.{suffix}"
    if suffix == "csv":
        rows = "".join(f"{v:g};{kind}\r\n" for v, kind in zip(values, kinds, strict=True))
        path.write_bytes(f"p;kind\r\n{rows}\r\n9;x\r\nover;x\r\n1;x".replace(".", ",").encode())
    else:
        pl.DataFrame({"p": values, "kind": kinds}).write_parquet(path, row_group_size=700)
    recording = read(path)
    pressure, kind = recording.channels
    for start, stop in ((0, 3200), (1990, 2900), (3199, 3200), (5, 5)):
        assert np.array_equal(recording.numbers(pressure, start, stop), values[start:stop])
        assert recording.labels(kind, start, stop).tolist() == kinds[start:stop]
    if suffix == "csv":
        with pytest.raises(ValueError, match="'over' at line 3204"):
            recording.numbers(pressure, 3000)


def test_a_lack_of_memory_is_not_blamed_on_the_file(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "HEADROOM_BYTES", 2**60)
    (tmp_path / "a.csv").write_text("p\n1.5\n2.5\n")
    assert "ran out of memory" in crankwise("inspect", tmp_path / "a.csv", status=2).stderr

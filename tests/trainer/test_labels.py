from itertools import combinations

import numpy as np
import polars as pl
import pytest

from crankwise.trainer.config import load_config
from crankwise.trainer.labelling.classes import classify
from crankwise.trainer.labelling.efficiency import imep_by_ca50
from support import crankwise, document, edit, example, labels

CFR = {
    "007": (-22.7, 5.78),
    "008": (-16.9, 6.38),
    "009": (-11.9, 6.89),
    "010": (-1.2, 7.80),
    "011": (11.0, 8.40),
    "012": (24.9, 7.78),
    "013": (9.7, 8.19),
    "014": (8.9, 8.90),
    "017": (8.8, 7.18),
    "019": (9.6, 5.17),
    "026": (None, -0.95),
}


def test_ca50_follows_the_simulators_truth(built_study):
    found, truth = (pl.read_csv(built_study / name) for name in ("build/labels.csv", "truth.csv"))
    assert found["file", "cycle"].equals(truth["file", "cycle"])
    assert ((found["ca50"] - truth["ca50"]) ** 2).mean() ** 0.5 < 0.5
    assert (found["imep_bar"] / truth["imep_bar"] - 1).abs().mean() < 0.02
    assert ((found["ca10"] < found["ca50"]) & (found["ca50"] < found["ca90"])).all()


def test_misfires_get_no_ca50(tmp_path):
    crankwise("simulate", "hcci", tmp_path, "--runs", 6, "--cycles", 10, "--misfires", 0.3)
    found, misfired = labels(tmp_path), pl.read_csv(tmp_path / "truth.csv")["ca50"].is_null()
    assert 5 < misfired.sum() < 40
    assert (found["ca50"].is_null() == misfired).all()
    assert ((found["label"] == "misfire") == misfired).all()


def test_real_cfr_engine_matches_an_independent_analysis(tmp_path):
    result = document("label", example("cfr", "cfr-pressure", tmp_path))
    files = result["files"]
    assert [file["cycles"] for file in files] == [49] * len(CFR)
    for file, (ca50, imep) in zip(files, CFR.values(), strict=True):
        assert file["ca50"] == (None if ca50 is None else pytest.approx(ca50, abs=1.5))
        assert file["imep_bar"] == pytest.approx(imep, rel=0.02)
    assert abs(result["tdc"]["error_deg"]) < result["tdc"]["uncertainty_deg"] <= 1
    assert not any("disagree" in note for note in result["notes"])

    # The spark sweep has its highest IMEP near 11°, which no advice may call late.
    table = pl.read_csv(tmp_path / "build/labels.csv")
    names = [file["file"] for file in files]
    for first, last in combinations(range(len(names)), 2):
        advice = imep_by_ca50(table.filter(pl.col("file").is_in(names[first:last])))
        assert min(advice["falls"].values(), default=90) > 11


def test_a_ca50_on_a_limit_is_in_the_earlier_class(built_study):
    ca50 = np.array([12, 12.001, 20, 20.001, np.nan])
    found = classify(load_config(built_study).labels, pl.DataFrame({"ca50": ca50}), np.isnan(ca50))
    assert found == ["normal", "late", "late", "very_late", "misfire"]


def test_pressure_offset_unit_and_starting_point_do_not_matter(small):
    folder, expected, channels = small
    channels["pressure"] = (channels["pressure"].astype(float) + 7) / 10
    np.savez(
        folder / "runs/run_001.npz", **{name: values[4600:] for name, values in channels.items()}
    )
    edit(folder / "crankwise.toml", "tdc_deg = 360.0", "tdc_deg = 260.0\nbar_per_unit = 10")
    assert labels(folder)["ca50"].to_list() == pytest.approx(
        expected["ca50"][1:].to_list(), abs=0.002
    )


def test_csv_gives_the_same_labels(small):
    folder, expected, _ = small
    crankwise("simulate", "hcci", folder, "--runs", 1, "--cycles", 8, "--format", "csv")
    assert labels(folder).drop("file").equals(expected.drop("file"))


@pytest.mark.parametrize("suffix", ["npz", "npy", "txt"])
def test_rows_give_the_same_labels(small, suffix):
    folder, expected, channels = small
    rows = np.roll(channels["pressure"].reshape(-1, 7200), -1800, axis=1)
    save = {
        "npz": lambda path, rows: np.savez(path, pressure=rows),
        "npy": np.save,
        "txt": np.savetxt,
    }[suffix]
    save(folder / f"rows.{suffix}", rows)
    data = f'[data]\nfiles = "rows.{suffix}"\nlayout = "rows"\ntdc_deg = 180\n'
    config = folder / "crankwise.toml"
    config.write_text(config.read_text().partition("[data]")[0] + data)
    assert labels(folder)["ca50"].equals(expected["ca50"])


def test_labels_from_a_column_have_one_spelling_and_sort_by_value(tmp_path):
    names = ["10", "2", "2.0", "Knock", "knock ", "knock", "=cmd()"]
    (tmp_path / "a.csv").write_text("".join(f"{name},{'0.5,' * 9}1\n" for name in names))
    (tmp_path / "crankwise.toml").write_text(
        '[data]\nfiles = "*.csv"\nlayout = "rows"\n[labels]\nfrom = "column"\ncolumn = 1'
    )
    counts = document("label", tmp_path)["classes"]
    assert list(counts.items()) == [("2", 2), ("10", 1), ("=cmd()", 1), ("knock", 3)]
    assert ",'=cmd()" in (tmp_path / "build/labels.csv").read_text()


@pytest.mark.parametrize(
    ("section", "setting", "least", "most"),
    [
        ("labels", 'gamma = "temperature"\ncharge_temperature_k = 600', 0.005, 1),
        ("labels", 'pegging = "fixed"\npegging_bar = 0.98', 0, 0.3),
        ("labels", "smoothing_deg = 2", 0.001, 0.3),
        ("engine", "pin_offset_mm = 8", 0.001, 0.5),
        ("data", "tdc_offset_deg = 1.05", 0.7, 1.5),
    ],
)
def test_settings_move_ca50_by_what_they_should(small, section, setting, least, most):
    folder, expected, _ = small
    edit(folder / "crankwise.toml", f"[{section}]", f"[{section}]\n{setting}")
    assert (
        least
        <= (labels(folder)["ca50"] - expected["ca50"].head(7 + (section != "data"))).abs().mean()
        <= most
    )


def test_an_early_class_and_uncertain_cycles(small):
    folder, expected, _ = small
    low, high = expected["ca50"].sort()[[1, 5]]
    edit(
        folder / "crankwise.toml",
        '["normal", "late", "very_late"]',
        '["early", "normal", "late", "very_late"]',
    )
    edit(folder / "crankwise.toml", "[12, 20]", f"[{low}, {high}, 40]")
    found = document("label", folder)
    assert found["classes"] == {"early": 2, "normal": 4, "late": 2, "very_late": 0}
    assert found["uncertain"] == sum(
        min(abs(c - low), abs(c - high)) <= 1 for c in expected["ca50"]
    )


def test_imep_against_ca50_shows_where_efficiency_falls():
    rng = np.random.default_rng(0)
    runs = np.repeat(np.arange(20), 50)
    ca50 = runs + 3 * rng.normal(size=1000)
    imep = (2 + runs % 3) * np.exp(-2e-4 * (ca50 - 6) ** 2 + 0.002 * rng.normal(size=1000))
    found = imep_by_ca50(pl.DataFrame({"file": runs, "ca50": ca50, "imep_bar": imep}))
    assert found["falls"] == pytest.approx({"1%": 13.1, "2%": 16.05, "5%": 22}, abs=0.4)
    assert sum(band["cycles"] for band in found["bands"]) == 1000


def test_no_advice_where_a_better_mixture_makes_cycles_both_early_and_strong():
    rng = np.random.default_rng(0)
    runs = np.repeat(np.arange(10), 100)
    mixture = rng.normal(size=1000)
    ca50 = 2 * runs - 2 * mixture
    imep = 8 * np.exp(-2e-4 * (ca50 - 10) ** 2 + 0.012 * mixture + 0.002 * rng.normal(size=1000))
    advice = imep_by_ca50(pl.DataFrame({"file": runs, "ca50": ca50, "imep_bar": imep}))
    assert advice["falls"] == {}
    assert "timing alone" in advice["withheld"]

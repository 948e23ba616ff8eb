"""A label table as people save it gives each cycle its own row."""

import shutil
from pathlib import Path

import pytest
import xlsxwriter

from crankwise.trainer.config.labels import Labels
from crankwise.trainer.labelling.table import LabelTable
from crankwise.trainer.readers import ReadOptions
from crankwise.trainer.sources import Source
from support import crankwise, document, edit, labels, shared

CLEAN = "file,cycle,ca50,label\na.csv,1,5.5,ok\na.csv,2,-12.25,früh\nb.csv,1,7,ok\n"
EXPECTED = [(5.5, "ok"), (-12.25, "früh"), (7, "ok"), (None, None)]
FORMS = {
    "clean": CLEAN,
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "decimal commas": CLEAN.replace(",", ";").replace(".5", ",5").replace(".25", ",25"),
    "lined up": CLEAN.replace(",", " \t "),
    "title and total": "Test,7\n\n" + CLEAN + "Mean,,0.08,\nExported on 3 May\n",
    "row of units": CLEAN.replace("label\n", "label\n-,-,[deg],-\n"),
    "headings again": CLEAN.replace("b.csv", "file,cycle,ca50,label\nb.csv"),
    "other names": CLEAN.replace("file,cycle,ca50,label", "File Name,Cycle No.,MFB50_deg,Class"),
    "before TDC": "file,cycle,CA50 [°CA BTDC],label\na,1,-5.5,ok\na,2,12.25,früh\nb,1,-7,ok\n",
    "from zero": CLEAN.replace(",1,", ",0,").replace(",2,", ",1,"),
    "cycles with decimals": CLEAN.replace(",1,", ",1.000,").replace(",2,", ",2.000,"),
    "full paths": CLEAN.replace("a.csv", "D:\\Bench\\A.CSV"),
    "degree signs": CLEAN.replace("5,", "5°,"),
    "dots apart": CLEAN.replace("ü", "u\N{COMBINING DIAERESIS}"),
}


def opened(path, runs=("a.csv", "b.csv"), encoding="utf-8", **keys):
    sources = [Source(run, Path(run)) for run in runs]
    settings = Labels.model_validate({"from": "table", "table": path.name, **keys})
    return LabelTable(path, settings, 1, ReadOptions(encoding=encoding), sources), sources


def entries(tmp_path, text, cycles=(1, 2), **settings):
    (tmp_path / "t.csv").write_bytes(text.encode() if isinstance(text, str) else text)
    table, sources = opened(tmp_path / "t.csv", **settings)
    ones = [1] * len(cycles)
    return [row for source in sources for row in table.entries(source, cycles, ones).rows()]


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_entries(form, tmp_path):
    assert entries(tmp_path, FORMS[form]) == EXPECTED


def test_a_workbook_gives_the_same_entries(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        book.add_worksheet("Notes").write_row(0, 0, ["Test", "Engine A"])
        sheet = book.add_worksheet("Labels")
        sheet.write_row(0, 0, ["run", "cycle", "ca50", "label"])
        sheet.write_row(1, 0, [7, 1, 5.5, 2])
        sheet.write_row(2, 0, [7, 2, "-12,25", "2.0"])
    table, (source,) = opened(tmp_path / "t.xlsx", ["007.csv"])
    assert table.entries(source, [1, 2], [1, 1]).rows() == [(5.5, "2"), (-12.25, "2")]


def test_a_label_that_did_not_decode_names_the_key(tmp_path):
    with pytest.raises(ValueError, match=r"line 3: the label .*\[data\] encoding"):
        entries(tmp_path, CLEAN.encode("cp1252"))
    assert entries(tmp_path, CLEAN.encode("cp1252"), encoding="cp1252") == EXPECTED
    assert entries(tmp_path, CLEAN.encode("utf-16"), encoding="cp1252") == EXPECTED


def test_cyrillic_classes_stay_apart(tmp_path):
    folder = shutil.copytree(shared("cases/labels/cyrillic"), tmp_path / "study")
    assert "[data] encoding" in crankwise("label", folder, status=2).stderr
    edit(folder / "crankwise.toml", "[data]", '[data]\nencoding = "windows-1251"')
    assert len(document("label", folder)["classes"]) == 3


def test_cycles_in_thousands_are_no_decimals(tmp_path):
    text = "cycle;label\n999;a\n1.000;b\n1.001;c\n"
    rows = entries(tmp_path, text, (1, 1000, 1001), runs=["a.csv"])
    assert [label for _, label in rows] == [None, "b", "c"]


@pytest.mark.parametrize(
    ("runs", "cells", "expected"),
    [
        (["load_1.csv", "load_1.5.csv"], ["load_1.5", "load_1"], ["second", "first"]),
        (["x/mon/r.csv", "x/tue/r.csv"], ["tue/r", "C:/mon/r.csv"], ["second", "first"]),
        (["mon/r.csv"], ["mon/r.csv", "tue/r.csv"], ["first"]),
    ],
    ids=["a point in the name", "folders", "another folder's"],
)
def test_each_name_finds_its_own_recording(runs, cells, expected, tmp_path):
    text = f"file,label\n{cells[0]},first\n{cells[1]},second\n"
    assert [label for _, label in entries(tmp_path, text, [1], runs=runs)] == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file,cycle,ca50\na,1,12,5\n", "line 2: '5' stands under no heading"),
        ('file,label\na,"ok\nb,bad\n', "line 2: a quote is never closed"),
        ("file,cycle,label\na,1,ok\n,2,bad\n", "line 3: it names no file"),
        ("file,ca50,CA50\na,1,2\n", "columns 2 and 3 could both hold the ca50"),
        ("file,ca50 [ms]\na,1\n", "no unit of angle"),
        ("file,ca50\na,1O.5\n", "'1O.5' is no CA50"),
        ("file,ca50\na,372\n", "table_tdc_deg"),
        ("file,label\na,ok\na,bad\n", "line 3: it repeats"),
        ("cycle,label\n1,ok\n", "needs a column called file"),
        ("file,operator\na,Kim\n", "no row of headings"),
    ],
)
def test_a_doubtful_table_names_the_cause(text, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        entries(tmp_path, text)


def test_a_broken_further_column_is_left_out_with_a_note(tmp_path):
    (tmp_path / "t.csv").write_text("cycle,label,load,torque\n1,a,1,1\n2,a,2,2\n3,a,3,over\n")
    table, _ = opened(tmp_path / "t.csv", ["a.csv"])
    assert table.quantities == ["load"]
    assert "line 4: 'over' is no number" in table.notes()[0]


def test_further_numbers_reach_labels_csv_with_no_class(small):
    folder = small[0]
    (folder / "t.csv").write_text(
        "Test;Engine A\nCycle;IMEP [bar];NOx;Torque [Nm];CA10 [deg];rpm;Remark\n"
        "1;4,5;310;20,25;362;917;cold\n2;4,75;n/a;21;363,5;918;\n"
    )
    keys = 'from = "table"\ntable = "t.csv"\ntable_tdc_deg = 360'
    config = folder / "crankwise.toml"
    config.write_text(f"{config.read_text().partition('[labels]')[0]}[labels]\n{keys}\n")
    rows = labels(folder)
    assert rows["imep_bar", "NOx", "torque_nm", "ca10", "table_rpm", "label"].head(3).rows() == [
        (4.5, 310, 20.25, 2, 917, None),
        (4.75, None, 21, 3.5, 918, None),
        (None,) * 6,
    ]

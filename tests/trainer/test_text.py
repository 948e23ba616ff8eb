"""Text as users save it gives the same channels as a clean file."""

import numpy as np
import pandas as pd
import pytest

from crankwise.codegen.errors import InputError
from crankwise.trainer.readers import ReadOptions, read

VALUES = np.array(
    [[0.5, -1.25, 1500], [1234.5, 2e-5, 1501], [-0.75, 3, 1502], [8.125, 4.5, 1503]] * 3
)
ROWS = [[repr(float(a)), repr(float(b)), str(int(c))] for a, b, c in VALUES]
HEADER = ["pressure", "vibration", "rpm"]


def joined(rows, separator=",", ending="\n"):
    return "".join(separator.join(row) + ending for row in rows)


def commas(text):
    return text.replace(".", ",")


FORMS = {
    "clean": joined([HEADER, *ROWS]),
    "no final newline": joined([HEADER, *ROWS]).rstrip(),
    "windows": "\ufeff" + joined([HEADER, *ROWS], ending="\r\n"),
    "old mac": joined([HEADER, *ROWS], ending="\r"),
    "tabs": joined([HEADER, *ROWS], "\t"),
    "spaces": joined([HEADER, *ROWS], "   "),
    "comma and space": joined([HEADER, *ROWS], ", "),
    "semicolons": joined([HEADER, *ROWS], ";"),
    "decimal commas": commas(joined([HEADER, *ROWS], ";")),
    "decimal commas and tabs": commas(joined([HEADER, *ROWS], "\t")),
    "decimal commas and spaces": commas(joined([HEADER, *ROWS], " ")),
    "decimal commas in quotes": joined(
        [[f'"{commas(cell)}"' for cell in row] for row in [HEADER, *ROWS]]
    ),
    "thousands": commas(joined([HEADER, *ROWS], ";"))
    .replace("1234", "1.234")
    .replace(";15", ";1.5"),
    "title": "Test 7, 12.03.2026\nSpeed,1500\n\n" + joined([HEADER, *ROWS]),
    "sep line": "sep=;\n" + joined([HEADER, *ROWS], ";"),
    "units row": joined([HEADER, ["bar", "m/s²", "1/min"], *ROWS]),
    "units in names": joined([["Pressure [bar]", "VIBRATION (g)", " RPM "], *ROWS]),
    "empty rows": joined(
        [HEADER, [""], *ROWS[:3], ["", "", ""], [" "], *ROWS[3:], [""], ["", "", ""]]
    ),
    "trailing separator": joined([HEADER, *ROWS], ending=",\n"),
    "footer": joined([HEADER, *ROWS]) + "\nEnd of export\n",
    "padded commas": joined([HEADER, *ROWS], "\t,\t"),
    "comma and tab": joined([HEADER, *ROWS], ",\t"),
    "units above names": joined([["bar", "g", "1/min"], HEADER, *ROWS]),
    "unknown units": joined([HEADER, ["kPa", "IEPE", "tacho"], *ROWS]),
    "dashes for units": joined([["pressure", "vibration [g]", "rpm"], ["-"] * 3, *ROWS]),
    "wrapped headings": joined([['"pressure\n[bar]"', '"vibration\n[g]"', "rpm"], *ROWS]),
    "more tabs below": joined([HEADER], "\t") + joined(ROWS, "\t\t"),
    "inches": joined([[*HEADER, "pipe"], *([*row, '2" steel'] for row in ROWS)]),
    "comments": "# 3 channels 50000\n# " + joined([HEADER, *ROWS], " "),
    "underlined": joined([HEADER, ["-----"] * 3, *ROWS], "  "),
    "totals": joined([["n", *HEADER], *(["1", *row] for row in ROWS), ["Mean", "1", "2", "3"]]),
    "keyed header": joined([["X0", "0", "0", "0"], ["X", *HEADER], *(["", *row] for row in ROWS)]),
    "notes beside": joined(
        [
            [*HEADER, "", "Engine", ""],
            ["bar", "g", "-", "", "cylinders", "4"],
            [*ROWS[0], "", "bore", "86"],
            *([*row, "", "", ""] for row in ROWS[1:]),
        ]
    ),
    "fortran": joined([HEADER, *ROWS], " ").replace("e-05", "D-05"),
    "numpy comment": "# " + joined([HEADER, *ROWS], " "),
    "time stamps": joined([["time", *HEADER], *(["2026-03-12 10:00:01", *row] for row in ROWS)]),
}


def opened(tmp_path, text, decimal=None, encoding="utf-8"):
    (tmp_path / "run.csv").write_bytes(text.encode(encoding))
    return read(tmp_path / "run.csv", ReadOptions(decimal=decimal))


def columns(recording, names):
    return np.column_stack([recording.numbers(recording.channel(name, "signal")) for name in names])


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_values(form, tmp_path):
    assert np.array_equal(columns(opened(tmp_path, FORMS[form]), HEADER), VALUES)


@pytest.mark.parametrize(
    ("form", "unit"),
    [
        ("units row", "m/s²"),
        ("units in names", "g"),
        ("units above names", "g"),
        ("unknown units", "IEPE"),
        ("notes beside", "g"),
        ("wrapped headings", "g"),
        ("dashes for units", "g"),
    ],
)
def test_units_are_kept(form, unit, tmp_path):
    assert opened(tmp_path, FORMS[form]).channel("vibration", "signal").unit == unit


def test_a_windows_code_page_matters_only_to_the_channels_that_it_garbles(tmp_path):
    recording = opened(tmp_path, FORMS["units row"], encoding="cp1252")
    assert np.array_equal(columns(recording, ["pressure", "rpm"]), VALUES[:, ::2])
    with pytest.raises(InputError, match=r"\[data\] encoding"):
        columns(recording, ["vibration"])


@pytest.mark.parametrize("form", ["padded commas", "notes beside", "trailing separator"])
def test_what_stands_beside_the_table_is_no_channel(form, tmp_path):
    assert [channel.name for channel in opened(tmp_path, FORMS[form]).channels] == HEADER


@pytest.mark.parametrize("encoding", ["utf-16", "utf-8-sig"])
def test_a_byte_order_mark_wins(encoding, tmp_path):
    (tmp_path / "run.csv").write_text(FORMS["units row"], encoding)
    recording = read(tmp_path / "run.csv", ReadOptions(encoding="windows-1251"))
    assert recording.channel("vibration", "signal").unit == "m/s²"


@pytest.mark.parametrize("header", ["", "0,1,2\n"])
def test_columns_are_numbered_from_one(header, tmp_path):
    assert np.array_equal(columns(opened(tmp_path, header + joined(ROWS)), [1, 2, 3]), VALUES)


@pytest.mark.parametrize("names", [HEADER, ["0", "1", "2"]])
def test_the_row_numbers_that_pandas_writes_are_no_samples(names, tmp_path):
    recording = opened(tmp_path, pd.DataFrame(VALUES, columns=names).to_csv())
    assert [channel.counts_rows for channel in recording.channels] == [True, False, False, False]


def test_one_column_with_decimal_commas(tmp_path):
    assert columns(opened(tmp_path, "0,048\n-0,5\n1,25\n0,07\n"), [1]).ravel().tolist() == [
        0.048,
        -0.5,
        1.25,
        0.07,
    ]


def test_an_ambiguous_comma_is_not_guessed(tmp_path):
    with pytest.raises(InputError, match="two columns, or one number"):
        opened(tmp_path, "1,5\n2,5\n")
    assert columns(opened(tmp_path, "1,5\n2,5\n", ","), [1]).tolist() == [[1.5], [2.5]]
    assert columns(opened(tmp_path, "1,5\n2,5\n", "."), [1, 2]).tolist() == [[1, 5], [2, 5]]
    assert columns(opened(tmp_path, "a,b\n1,5\n2,5\n"), "ab").tolist() == [[1, 5], [2, 5]]
    with pytest.raises(InputError, match="decimals or thousands"):
        opened(tmp_path, "a;b\n1;1,500\n2;1,501\n")
    with pytest.raises(InputError, match="decimals or thousands"):
        opened(tmp_path, "a;b\n1;998\n2;1.501\n")


@pytest.mark.parametrize(
    "text",
    [
        "time p acc\n" + "2026-01-02 10:00:00 1.5 2.5\n" * 4,
        "p,acc\n" + "1,5,2,5\n" * 4,
        "p\tacc\tn\n" + "".join(f"{n}\t1.5\t2.5\t9\n" for n in range(9)),
    ],
    ids=["a space in the date", "decimal commas among commas", "row numbers from R"],
)
def test_names_that_do_not_line_up_are_not_used(text, tmp_path):
    with pytest.raises(InputError, match="no row with a name for each of its 4 columns"):
        columns(opened(tmp_path, text), ["acc"])


def test_two_units_for_one_column_are_an_error(tmp_path):
    with pytest.raises(InputError, match="both bar and kPa"):
        columns(opened(tmp_path, "p [bar],n\nkPa,rpm\n1.5,2\n2.5,3\n"), "p")


def test_a_bad_time_stamp_is_reported_with_its_line(tmp_path):
    recording = opened(tmp_path, "time,p\n0.001,1\n#REF!,2\n0.003,3\n0.004,4\n")
    with pytest.raises(InputError, match="'time' has '#REF!' at line 3"):
        recording.clock(recording.channel("p", "signal"))


@pytest.mark.parametrize("row", [0, 1, 5, 11])
@pytest.mark.parametrize("cell", ["NaN", "", "inf", "#DIV/0!", "over"])
def test_a_bad_cell_is_reported_with_its_line(row, cell, tmp_path):
    rows = [list(cells) for cells in ROWS]
    rows[row][1] = cell
    with pytest.raises(
        InputError, match=rf"run.csv: channel 'vibration' has .* at line {row + 2}\b"
    ):
        columns(opened(tmp_path, joined([HEADER, *rows])), HEADER)


@pytest.mark.parametrize(
    ("text", "encoding", "message"),
    [
        ("", "utf-8", "no rows of numbers"),
        ("pressure,vibration\n", "utf-8", "no rows of numbers"),
        (FORMS["clean"], "utf-16-le", 'encoding = "utf-16"'),
        (joined([HEADER, ["1.5", "2", "3", "4"], *ROWS]), "utf-8", "line 2 has more"),
        (joined([HEADER, *ROWS, ["1.5"]]), "utf-8", "nothing at line 14"),
        (joined([["pressure", "vibraton", "rpm"], *ROWS]), "utf-8", "Did you mean 'vibraton'"),
        (joined([["pressure", "vibration", "vibration"], *ROWS]), "utf-8", "fits channels 2 and 3"),
    ],
)
def test_unusable_text_names_the_cause(text, encoding, message, tmp_path):
    with pytest.raises(InputError, match=message):
        columns(opened(tmp_path, text, encoding=encoding), HEADER)

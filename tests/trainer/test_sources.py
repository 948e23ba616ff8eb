"""Arrays in memory are runs like any file."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from crankwise.trainer import units
from crankwise.trainer.readers import ReadOptions
from crankwise.trainer.sources import sources_of_arrays

RUN = {
    "time [ms]": np.arange(6) * 0.02,
    "pressure [kPa]": np.array([100, 200, 400, 300, 200, 100]),
    "label": ["early"] * 3 + ["late"] * 3,
}


def opened(run):
    (source,) = sources_of_arrays({"run 1": run})
    return source.open(ReadOptions())


@pytest.mark.parametrize(
    "run",
    [
        RUN,
        pl.DataFrame(RUN),
        pd.DataFrame(RUN),
        pd.DataFrame(RUN).convert_dtypes(),
        pd.DataFrame(RUN).set_index("time [ms]"),
        pd.DataFrame(RUN, pd.date_range("2026", periods=6, freq="20us", tz="UTC")).iloc[:, 1:],
        {"fs [kHz]": 50, "pressure_kPa": RUN["pressure [kPa]"], "label": RUN["label"]},
    ],
    ids=["dict", "polars", "pandas", "nullable", "index", "dates", "rate"],
)
def test_every_container_gives_the_same_values_units_and_rate(run):
    recording = opened(run)
    pressure = recording.channels[[c.name[0] for c in recording.channels].index("p")]
    bar = recording.numbers(pressure) * recording.factor(pressure, units.PRESSURE)
    assert bar.tolist() == [1, 2, 4, 3, 2, 1]
    assert recording.clock(pressure).rate_hz == 50_000
    assert recording.labels(recording.channel("label", "column")).tolist() == RUN["label"]


@pytest.mark.parametrize(
    "column",
    [
        np.ma.masked_equal([1, 9, 3], 9),
        pd.Series([1, None, 3], dtype="Int64"),
        pl.Series([1, None, 3]),
        [1, None, 3],
    ],
    ids=["masked", "pandas", "polars", "list"],
)
def test_a_missing_value_is_a_gap(column):
    recording = opened({"p": column})
    with pytest.raises(ValueError, match=r"run 1: channel 'p' has NaN at sample 2"):
        recording.numbers(recording.channel("p", "pressure"))


def test_the_digest_follows_the_content_and_not_the_container():
    changes = [{"label": ["early"] * 6}, {"time [ms]": np.arange(6) * 0.01}, {"rpm": 900}]
    runs = [RUN, pl.DataFrame(RUN), *(RUN | change for change in changes)]
    digests = [source.digest() for source in sources_of_arrays(dict(enumerate(runs)))]
    assert digests[0] == digests[1]
    assert len(set(digests)) == 4


def test_runs_are_held_out_by_name():
    sources = sources_of_arrays({"a": RUN, "b1": RUN, "b2": RUN}, ["b*"])
    assert [source.held_out for source in sources] == [False, True, True]
    with pytest.raises(ValueError, match="no run's name matches 'c'"):
        sources_of_arrays({"a": RUN}, ["c"])


@pytest.mark.parametrize(
    ("runs", "message"),
    [
        ([RUN], "no runs by name"),
        (RUN, "dict of arrays or a data frame"),
        ({"a": {}}, "holds no numbers"),
        ({"a": {"p": [[1, 2], [3]]}}, "neither a series nor a matrix"),
    ],
)
def test_what_is_no_run_is_refused(runs, message):
    with pytest.raises(ValueError, match=message):
        sources_of_arrays(runs)

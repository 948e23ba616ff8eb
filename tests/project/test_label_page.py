"""The curves of `label`: as arrays, as CSV, and on its page in a real browser."""

import shutil

import numpy as np
import polars as pl
import pytest

from crankwise.project import Project
from crankwise.project.label_page import label_page
from crankwise.trainer.labelling.labels import Labelled
from pressures import ANGLES, Cylinder, labelled
from support import tool

ENGINE = Cylinder()
ODD_NAME = "</script><img src=x onerror=alert(1)> & 'ü'"
KNOCK_AT = 3.0 * (np.abs(ANGLES - 30) < 5) * np.sin(5 * ANGLES)


def two_cylinders(ca50):
    """A twin whose second cylinder burns 10° later, and whose first loses its sensor once."""
    first = ENGINE.but(ca50=ca50).recording(cycles=6)["p"]
    first[2 * 3600 : 3 * 3600] = -3
    second = np.roll(ENGINE.but(ca50=ca50 + 10).recording(cycles=6)["p"], 1800)
    noise = np.random.default_rng(0).normal(0, 0.1, 6 * 3600)
    return {"p": first, "p2": second, "acc [g]": np.tile(KNOCK_AT, 6) + noise}


@pytest.fixture(scope="module")
def twin(tmp_path_factory):
    settings = ENGINE.settings(
        data={"pressure": ["p", "p2"], "signal": "acc"},
        engine={"firing_order": [1, 2]},
        classes=["<b>early</b>", "late"],
        ca50_limits_deg=[12],
    )
    runs = {ODD_NAME: two_cylinders(5), "second": two_cylinders(15)}
    project = Project.from_arrays(settings, runs, tmp_path_factory.mktemp("twin"))
    return project, project.labelling(jobs=1)


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=shutil.which(tool("chromium")))


@pytest.fixture
def page(browser):
    """It fails the test on a script error, a dialog or any request but for the file itself."""
    page = browser.new_page()
    mishaps = []
    page.on("pageerror", lambda error: mishaps.append(error))
    page.on("dialog", lambda dialog: mishaps.append(dialog))
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    yield page
    assert mishaps == []
    assert len(requests) == 1
    page.close()


def test_every_cycle_has_its_curves(twin):
    project, result = twin
    curves = project.curves("second")
    rows = result.table[result.table["file"] == "second"]
    assert curves.cycles.tolist() == rows["cycle"].tolist()
    assert curves.pressure_bar[0] == pytest.approx(ENGINE.but(ca50=15).pressure(), abs=0.1)
    assert curves.pressure_bar.max(axis=1) == pytest.approx(rows["peak_bar"], abs=1e-3, nan_ok=True)

    burn = np.abs(curves.angle_deg - 20) < 40
    fuel_j = 0.1 * ENGINE.fuel_bar * ENGINE.swept_cm3
    assert curves.heat_rate_j_deg[0, burn].sum() * 0.2 == pytest.approx(fuel_j, rel=0.01)
    assert curves.signal.shape == (len(rows), 3600, 1)
    with pytest.raises(ValueError, match="Did you mean 'second'"):
        project.curves("secnd")


def test_mean_curves_leave_out_excluded_cycles(twin):
    curves = pl.read_csv(twin[1].curves).filter(file="second", cylinder=1)
    angles = curves["angle_deg"].to_numpy()
    expected = np.interp(angles, ANGLES, ENGINE.but(ca50=15).pressure())
    assert curves["pressure_bar"].to_numpy() == pytest.approx(expected, abs=0.05)
    assert curves["pressure_sd_bar"].mean() == pytest.approx(0.016, abs=0.005)
    rms = curves["vibration_rms"].to_numpy()
    assert rms[np.abs(angles - 30) < 4].mean() == pytest.approx(3 / np.sqrt(2), rel=0.1)
    assert rms[np.abs(angles - 30) > 8].mean() == pytest.approx(0.1, rel=0.1)


def test_a_user_picks_a_run_and_reads_its_curves(twin, page):
    page.goto(twin[1].page.as_uri())
    assert page.locator("#run option").all_inner_texts() == [ODD_NAME, "second"]
    assert "Labelled <b>early</b>" in page.inner_text("#figures")
    assert page.locator("img, b").count() == 0
    assert "cycle 3" in page.inner_text("#remarks")
    for chart in ("map", "pressure", "pv", "rate", "heat", "cycles-ca50", "vibration"):
        assert page.locator(f"#{chart} :is(polyline, path)").first.bounding_box()["height"] > 20

    page.select_option("#run", "second")
    page.select_option("#cylinder", "2")
    assert "second, cylinder 2" in page.inner_text("tr.picked")
    page.hover("#pressure svg")
    angle, values = page.inner_text("#pressure output").removeprefix("Angle after TDC ").split("°:")
    expected = np.interp(float(angle), ANGLES, ENGINE.but(ca50=25).pressure())
    assert float(values.split()[0]) == pytest.approx(expected, abs=0.05)

    page.set_viewport_size({"width": 380, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 380


def test_two_hundred_runs_and_a_long_one(page, tmp_path):
    one = labelled(ENGINE.settings(), {"run": ENGINE.recording()}, with_curves=True)
    long_run = pl.concat([one.table] * 5000).with_columns(cycle=pl.int_range(1, pl.len() + 1))
    long_run[12344, "imep_bar"] = -0.5

    def copies(table):
        return [table.with_columns(file=pl.lit(f"copy {number}")) for number in range(199)]

    campaign = Labelled(
        sources=one.sources * 200,
        table=pl.concat([*copies(one.table), long_run]),
        mean_curves=pl.concat([*copies(one.mean_curves), one.mean_curves]),
    )
    path = tmp_path / "labels.html"
    path.write_text(label_page("many", campaign, [], False), "utf-8")
    assert path.stat().st_size < 8e6

    page.goto(path.as_uri())
    page.click("#runs tbody tr:nth-child(200)")
    assert page.input_value("#run") == "run"
    assert page.locator("svg").count() <= 10
    cycles = page.evaluate("JSON.parse(byId('details-199').textContent).cycles")
    assert len(cycles["cycle"]) <= 2000
    assert cycles["cycle"][np.argmin(cycles["imep_bar"])] == 12345

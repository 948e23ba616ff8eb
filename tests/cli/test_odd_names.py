"""Users' names stay text in everything that is written."""

import csv
import json
from html.parser import HTMLParser

import cantools
import numpy as np
from pya2l.parser import A2lParser

from support import STRICT, crankwise, run, tool

CLASSES = ['=1+1 "gut"', "*/ spät /* <script>alert(1)</script>", "@x'; /end MODULE \\"]
CHANNELS = ['<img src=x onerror="a">*/', "=Ωμ \"$\\frac{'"]


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags += [tag, *dict(attributes)]

    def handle_data(self, text):
        self.text += text


def test_class_channel_unit_and_file_names_stay_text(tmp_path):
    for number in range(9):
        with (tmp_path / f"=cmd|'é\" <script> {number}.csv").open(
            "w", encoding="utf-8", newline=""
        ) as file:
            waves = np.random.default_rng(number).normal(0, 1 + number % 3, (256, 2)).round(3)
            header = [*(f'{name} [*/ "µ"]' for name in CHANNELS), "label"]
            csv.writer(file).writerows([header, *([*row, CLASSES[number % 3]] for row in waves)])
    (tmp_path / "crankwise.toml").write_text(
        f"""
        data.files = "*.csv"
        data.signal = {json.dumps(CHANNELS)}
        data.window_samples = 64
        data.sample_rate_hz = 1000
        labels = {{from = "column", column = "label"}}
        features.set = "statistics"
        model.kind = "lda"
        report.ablation = false
        compare.models = [{{kind = "lda", name = "=name"}}]
        """
    )
    for command in (
        ["build", "--jobs", 1],
        ["compare", "--jobs", 1],
        ["explain"],
        ["predict", tmp_path / "*.csv"],
    ):
        crankwise(command[0], tmp_path, *command[1:])
    firmware = tmp_path / "build/firmware"

    run(tool("gcc"), *STRICT, "-I.", "-c", *firmware.rglob("*.c"), cwd=firmware)
    page = Page((tmp_path / "build/report.html").read_text("utf-8"))
    assert not {"script", "onerror"} & set(page.tags) and all(
        name in page.text for name in CLASSES + CHANNELS
    )
    for name in ("labels", "predictions", "compare"):
        cells = {
            cell
            for row in csv.reader((tmp_path / f"build/{name}.csv").open(encoding="utf-8"))
            for cell in row
        }
        assert not [cell for cell in cells if cell.startswith(("=", "@"))] and any(
            cell[:2] == "'=" for cell in cells
        )
    signals = cantools.database.load_file(firmware / "engine.dbc").messages[0].signals
    assert (
        len(next(signal for signal in signals if signal.name == "class_index").choices)
        == len(CLASSES) + 1
    )
    with A2lParser() as parser:
        module = parser.tree_from_a2l((firmware / "engine.a2l").read_bytes()).PROJECT.MODULE[0]
    assert len(module.MEASUREMENT) == 2 * 9 + 2

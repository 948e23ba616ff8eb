"""The example notebook runs, at a reduced size, and its results show themselves."""

import json
from collections import Counter

import matplotlib
import pytest
from matplotlib.figure import Figure

from crankwise.trainer.sources import Source
from support import ROOT

SMALL = {
    "RUNS": 14,
    "CYCLES": 10,
    "JOBS": 1,
    "MORE_SETTINGS": {
        "features": {"segment_deg": 3.6, "envelopes": False},
        "report": {"ablation": False, "baseline": False},
    },
}


@pytest.mark.filterwarnings("ignore:FigureCanvasAgg is non-interactive")
def test_the_notebook_runs_and_its_build_reads_each_run_once(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    reads = Counter()
    open_source = Source.open

    def counted(source, options):
        reads[source.name] += 1
        return open_source(source, options)

    monkeypatch.setattr(Source, "open", counted)

    names = {}
    notebook = json.loads((ROOT / "examples/notebook/campaign.ipynb").read_text("utf-8"))
    for cell in notebook["cells"]:
        if cell["cell_type"] == "code":
            code = "".join(cell["source"])
            reads.clear()
            exec(code, names)
            if "parameters" in cell["metadata"].get("tags", []):
                names |= SMALL
            if "project.build(" in code:
                assert reads == dict.fromkeys(names["runs"], 1)
    assert capfd.readouterr() == ("", "")

    result = names["result"]
    assert result.verify.mismatches == 0
    assert result.summary == json.loads((tmp_path / "study/build/summary.json").read_text())
    assert "0 mismatches" in result._repr_html_()
    assert isinstance(result.figures["vibration"], Figure)
    assert result.figures["ca50"]._repr_png_().startswith(b"\x89PNG")
    assert names["uncalibrated"]["label"].isna().mean() > 0.9
    assert names["evaluation"].rms["ca50"] < 1.5
    assert names["predictions"]["ca50_sd"].notna().mean() > 0.9

"""`report.html`: one file that opens offline, with the verdict first."""

import base64

import jinja2

from crankwise.cli.terminal import Document
from crankwise.project.budgets import overruns
from crankwise.project.report import figures
from crankwise.trainer.insight import Insight
from crankwise.trainer.training import Trained

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
)
_TEMPLATES.filters["shown"] = lambda value, form: "–" if value is None else format(value, form)
_TEMPLATES.filters["embedded"] = lambda png: (
    "data:image/png;base64," + base64.b64encode(png).decode()
)


def report_html(document: Document, trained: Trained, found: Insight) -> str:
    data = trained.study.data
    pictures = {
        "pressure": found.pressures and figures.pressures(found, data.classes),
        "spectrum": figures.spectra(found, trained),
        "ca50": document["test"]["ca50_rms_deg"] is not None and figures.estimates(trained),
        "roc": figures.roc(found, trained),
        "history": trained.search
        and figures.search_history(trained.search, trained.config.tuning.objective),
        "slices": trained.search
        and figures.search_slices(trained.search, trained.config.tuning.objective),
    }
    return _TEMPLATES.get_template("report.html.j2").render(
        d=document,
        found=found,
        pictures=pictures,
        train=trained.scores(data.train),
        claims=trained.program.prove().claims,
        over_budget="timing" in document and overruns(trained.config, document),
    )

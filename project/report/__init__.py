"""`report.html`: one file that opens offline, with the verdict first."""

import base64

import jinja2

from crankwise.project.plots import Plot
from crankwise.project.report.figures import report_figures
from crankwise.project.results import Build
from crankwise.project.results.scores import Headline, Scores
from crankwise.trainer.insight import Insight
from crankwise.trainer.trained import Trained

__all__ = ["report_figures", "report_html"]


def _shown(value: float | None, form: str) -> str:
    return "–" if value is None else format(value, form)


def _embedded(figure: Plot) -> str:
    return "data:image/png;base64," + base64.b64encode(figure.png()).decode()


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
)
_TEMPLATES.filters["shown"] = _shown
_TEMPLATES.filters["embedded"] = _embedded


def report_html(build: Build, trained: Trained, details: Insight, over_budget: bool) -> str:
    ablation = {
        f"without {row['without']}" if row["without"] else "all": Headline(**row)
        for row in details.ablation
    }
    return _TEMPLATES.get_template("report.html.j2").render(
        build=build,
        details=details,
        ablation=ablation,
        on_training=Scores(**trained.scores(trained.study.data.train)),
        claims=trained.program.prove().claims,
        over_budget=over_budget,
    )

"""`labels.html`: the campaign's pressure and vibration, in one page that opens offline."""

import jinja2

from crankwise.project.label_page.data import page_data
from crankwise.trainer.labelling.labels import Labelled

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
)
_TEMPLATES.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}


def label_page(name: str, labelled: Labelled, limits_deg: list[float], simulated: bool) -> str:
    """The page. `labelled` should hold its mean curves."""
    campaign, details = page_data(labelled, limits_deg)
    return _TEMPLATES.get_template("labels.html.j2").render(
        name=name,
        labelled=labelled,
        simulated=simulated,
        campaign=campaign,
        details=details,
    )

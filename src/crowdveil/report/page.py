"""`report.html`: one file that holds its own data, styles and scripts."""

import base64
import gzip
import json
from functools import cache
from importlib.resources import files

import jinja2
import numpy as np

from crowdveil.domain.publication import Publication
from crowdveil.domain.rounding import figure_above
from crowdveil.estimate.protocol import Estimate
from crowdveil.report import wording
from crowdveil.report.view import View


def render_page(publication: Publication, estimate: Estimate) -> str:
    manifest, period = publication.manifest, publication.period
    view = View.of(publication, estimate)
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("crowdveil.report", "assets"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["above"] = figure_above
    templates.filters["number"] = "{:,.0f}".format
    peak = int(view.totals[0].argmax())
    return templates.get_template("report.html").render(
        manifest=manifest,
        privacy=manifest.privacy,
        view=view,
        step=wording.step_in_words(period),
        dates=wording.period_in_words(period),
        cells=wording.cells_in_words(manifest.area.grid),
        guessing_limit=wording.guessing_limit,
        average=publication.estimates.count.sum() / period.steps,
        peak=view.totals[:, peak],
        peak_time=view.facts["captions"][peak],
        facts=_packed(json.dumps(view.facts, separators=(",", ":")).encode()),
        values=_packed(view.values.round(1).astype(np.dtype("<f4")).tobytes()),
        plotly=_plotly(),
    )


def _packed(data: bytes) -> str:
    """Small, and inert inside a page whatever the zone names hold. It has no time stamp."""
    return base64.b64encode(gzip.compress(data, compresslevel=3, mtime=0)).decode()


@cache
def _plotly() -> str:
    return _packed((files("plotly") / "package_data" / "plotly.min.js").read_bytes())

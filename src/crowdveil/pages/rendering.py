"""What every page shares: each is one file that holds its own data, styles and scripts."""

import base64
import gzip
import json
from functools import cache
from importlib.metadata import version
from importlib.resources import files

import jinja2

from crowdveil.model.rounding import figure_above


def render(template: str, **values: object) -> str:
    """Fills a template from `assets`, escaping every value."""
    return _templates().get_template(template).render(values)


@cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        # A family's own templates are named from the package's root: "fleets/assets/page.html".
        loader=jinja2.ChoiceLoader(
            [jinja2.PackageLoader("crowdveil", folder) for folder in ("pages/assets", "")]
        ),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["above"] = figure_above
    templates.filters["number"] = "{:,.0f}".format
    templates.globals |= {"plotly": _plotly, "version": version("crowdveil")}
    return templates


def packed(data: bytes) -> str:
    """Small, and inert inside a page whatever the zone names hold. It has no time stamp."""
    return base64.b64encode(gzip.compress(data, compresslevel=3, mtime=0)).decode()


def packed_json(facts: object) -> str:
    return packed(json.dumps(facts, separators=(",", ":")).encode())


@cache
def _plotly() -> str:
    return packed((files("plotly") / "package_data" / "plotly.min.js").read_bytes())

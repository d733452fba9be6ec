"""What every page shares: each is one file that holds its own data, styles and scripts."""

import base64
import posixpath
import re
from functools import cache
from importlib.metadata import version
from importlib.resources import files
from typing import TypeAlias

import jinja2

from crowdveil.model.rounding import figure_above
from crowdveil.pages import wording
from crowdveil.pages.look import Look
from crowdveil.pages.packing import packed

PAGE = "report.html"
_IMPORTED = re.compile(r'(?<=from ")\.[^"]+')

Page: TypeAlias = dict[str, str]  # `report.html`, and the files that keep what else it shows


def render(template: str, script: str, look: Look, /, **values: object) -> Page:
    """Fills a template, escaping every value. Both paths start at the package's root."""
    values |= {"look": look, "script": script, "modules": _modules(script)}
    return {PAGE: _templates().get_template(template).render(values), **look.files()}


@cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("crowdveil", ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"above": figure_above, "number": "{:,.0f}".format}
    templates.filters |= {"about": wording.about, "plural": wording.plural}
    templates.globals |= {
        "wording": wording,
        "version": version("crowdveil"),
        "libraries": _libraries,
        "leaflet_style": lambda: _library("leaflet", "leaflet.css"),
    }
    return templates


def _modules(entry: str) -> dict[str, str]:
    """An import map that holds a script and all that it imports."""
    found: dict[str, str] = {}

    def add(path: str) -> str:
        if path not in found:
            found[path], folder = "", posixpath.dirname(path)
            code = files("crowdveil").joinpath(path).read_text("utf-8")
            code = _IMPORTED.sub(lambda name: add(posixpath.normpath(f"{folder}/{name[0]}")), code)
            found[path] = "data:text/javascript;base64," + base64.b64encode(code.encode()).decode()
        return path

    add(entry)
    return found


def _library(package: str, name: str) -> str:
    return files(f"xstatic.pkg.{package}").joinpath("data", name).read_text("utf-8")


@cache
def _libraries() -> str:
    code = (_library("leaflet", "leaflet.js"), _library("d3", "d3.js"))
    return packed([each.partition("//# sourceMappingURL")[0] for each in code])

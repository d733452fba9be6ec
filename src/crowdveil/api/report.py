"""`report`: a folder's page, made again."""

import json
import os
from dataclasses import replace
from pathlib import Path
from typing import Unpack

from crowdveil.model.claims import checked_noun
from crowdveil.model.errors import InputError
from crowdveil.model.output import check_file, write_page
from crowdveil.pages.look import Look, Looks
from crowdveil.pages.rendering import PAGE, Page
from crowdveil.releases.result import open_release
from crowdveil.store.folder import damage_in_words


def report(
    folder: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    noun: str | None = None,
    **looks: Unpack[Looks],
) -> Path:
    """Makes a folder's page again, from the folder alone. It spends nothing.

    The title, the publisher and the base map are the folder's own unless they are given.

    Args:
        folder: One that `release`, `flows`, `hotspots`, `audit`, `compare`, `entropy` or
            `correlate` wrote, in this or any earlier version.
        output: An `.html` file. It is as confidential as the folder.
        noun: What the page calls one id, such as `"cab"`.

    Example:
        >>> city = crowdveil.simulate(people=500, days=1)
        >>> _ = crowdveil.release(city.table, city.area("5km"), epsilon=1, output="monday")
        >>> crowdveil.report("monday", "monday.html", title="Monday in town").name
        'monday.html'
    """
    source, file, look = Path(folder), Path(output), Look.taken_from(looks)
    if looks:
        raise TypeError(f"report() got an unexpected keyword argument {next(iter(looks))!r}")
    checked_noun(noun)
    if file.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"The page {file} must end in .html.")
    if file.resolve().parent != source.resolve():  # A release may hold its own page, and no other.
        check_file(file)
    with damage_in_words(source):
        page, confidential = _page(source, look.over(Look.stored_in(source)), noun)
    write_page(file, page[PAGE], confidential=confidential)
    return file


def _page(folder: Path, look: Look, noun: str | None) -> tuple[Page, bool]:
    """The page, and whether it is confidential. Each family is imported only for its own."""
    renamed = {"noun": noun} if noun else {}
    if (file := folder / "audit.json").is_file():
        from crowdveil.attacks.audit_page import render_audit
        from crowdveil.attacks.findings import Findings

        found = Findings.model_validate_json(file.read_bytes())
        return render_audit(found.model_copy(update=renamed), look), True
    if (file := folder / "compare.json").is_file():
        from crowdveil.attacks.comparison_page import render_comparison

        return render_comparison(json.loads(file.read_bytes()) | renamed, look), True
    if (folder / "hotspots.geojson").is_file():
        from crowdveil.clusters.page import render_hotspots
        from crowdveil.clusters.record import Search

        search = Search.stored_in(folder).model_copy(update=renamed)
        return render_hotspots(search, look), search.confidential
    if not (file := folder / "manifest.json").is_file():
        raise InputError(f"{folder} is not a folder that crowdveil wrote with a page.")
    if "kind" in json.loads(file.read_bytes()):
        from crowdveil.fleets.opening import read_maps
        from crowdveil.fleets.page import render_fleet_page

        maps = read_maps(folder)
        maps = replace(maps, manifest=maps.manifest.model_copy(update=renamed))
        return render_fleet_page(maps, look), maps.manifest.confidential
    release = open_release(folder)
    made, release._look = release._publication, look
    release._publication = replace(made, manifest=made.manifest.model_copy(update=renamed))
    return release._page(), made.manifest.confidential

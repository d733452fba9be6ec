"""An audit's page. Unlike a release's it shows true figures, and says so."""

from typing import Any

from crowdveil.model.arrays import Floats
from crowdveil.model.publication import Publication
from crowdveil.pages import wording
from crowdveil.pages.rendering import packed_json, render

TITLES = {
    "guarantee": "The guarantee",
    "informed": "Membership, knowing all",
    "classifier": "Membership, by classifier",
    "localisation": "Localisation",
    "recovery": "Trajectory recovery",
    "error": "Accuracy",
}
_MOST_POINTS = 2000


def render_audit(scores: dict[str, Any], publication: Publication, truth: Floats) -> str:
    period, counts = publication.period, publication.estimates.count
    steps = slice(None, None, -(-period.steps // _MOST_POINTS))
    cells = truth.sum(axis=0).argsort()[::-1][:_MOST_POINTS]
    series = {
        "times": [f"{moment:%Y-%m-%d %H:%M}" for moment in period.local_starts[steps]],
        "totals": [each.sum(axis=1)[steps].round(1).tolist() for each in (truth, counts)],
        "cells": [each.mean(axis=0)[cells].round(3).tolist() for each in (truth, counts)],
    }
    return render(
        "attacks/assets/audit.html",
        **scores,
        titles=TITLES,
        dates=wording.period_in_words(period),
        cells=wording.cells_in_words(publication.manifest.area.grid),
        step=wording.step_in_words(period),
        series=packed_json(series),
    )

"""A release's `report.html`."""

import numpy as np

from crowdveil.estimate.protocol import Estimate
from crowdveil.model.claims import weak_claim, who_is_protected
from crowdveil.model.publication import Publication
from crowdveil.pages import wording
from crowdveil.pages.rendering import packed, packed_json, render
from crowdveil.pages.view import View


def render_page(publication: Publication, estimate: Estimate) -> str:
    manifest, period = publication.manifest, publication.period
    view = View.of(publication, estimate)
    return render(
        "report.html",
        manifest=manifest,
        privacy=manifest.privacy,
        view=view,
        events=manifest.counted == "events",
        noun=manifest.noun,
        weak=weak_claim(manifest.privacy, manifest.noun, manifest.leakage is not None),
        protected=manifest.privacy and who_is_protected(manifest.privacy, manifest.noun),
        step=wording.step_in_words(period),
        dates=wording.period_in_words(period),
        cells=wording.cells_in_words(manifest.area.grid),
        chosen_in_words=wording.chosen_in_words,
        guessing_limit=wording.guessing_limit,
        leakage_in_words=wording.leakage_in_words,
        average=publication.estimates.count.sum() / period.steps,
        peak_time=view.facts["captions"][view.peak.frame],
        facts=packed_json(view.facts),
        values=packed(view.values.round(1).astype(np.dtype("<f4")).tobytes()),
    )

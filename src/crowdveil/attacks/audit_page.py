"""An audit's page. Unlike a release's it shows true figures, and says so."""

from crowdveil.attacks.findings import Findings
from crowdveil.attacks.verdict import CANNOT_SHOW, judge
from crowdveil.pages.look import Look
from crowdveil.pages.packing import packed
from crowdveil.pages.rendering import Page, render
from crowdveil.pages.wording import area_in_words

TITLES = {
    "guarantee": "The guarantee",
    "informed": "Membership, knowing all",
    "classifier": "Membership, by classifier",
    "localisation": "Localisation",
    "recovery": "Trajectory recovery",
    "error": "Accuracy",
}


def render_audit(found: Findings, look: Look) -> Page:
    if not found.verdict.recommendation:  # An earlier version gave no advice.
        notes = [each for each in found.verdict.limits if each not in CANNOT_SHOW]
        found = found.model_copy(update={"verdict": judge(found, notes)})
    scores = found.model_dump(mode="json")
    del scores["confidential"]
    return render(
        "attacks/assets/audit.html",
        "attacks/assets/audit.js",
        look,
        **scores,
        titles=TITLES,
        subtitle=area_in_words(found.area),
        facts=packed({"series": scores["series"]}),
    )

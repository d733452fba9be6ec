"""The page of `compare`."""

from typing import Any

from crowdveil.model.period import Period
from crowdveil.pages import wording
from crowdveil.pages.rendering import packed_json, render


def render_comparison(scores: dict[str, Any], period: Period) -> str:
    return render(
        "attacks/assets/compare.html",
        **scores,
        dates=wording.period_in_words(period),
        cells=wording.cells_in_words(scores["area"]["grid"]),
        step=wording.step_in_words(period),
        scores=packed_json(scores),
    )

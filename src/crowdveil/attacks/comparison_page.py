"""The page of `compare`."""

from typing import Any

from crowdveil.model.manifest import MEANINGFUL_EPSILON, AreaRecord
from crowdveil.model.rounding import figure_above
from crowdveil.pages.look import Look
from crowdveil.pages.packing import packed
from crowdveil.pages.rendering import Page, render
from crowdveil.pages.wording import area_in_words, counted


def render_comparison(scores: dict[str, Any], look: Look) -> Page:
    return render(
        "attacks/assets/compare.html",
        "attacks/assets/compare.js",
        look,
        **{name: value for name, value in scores.items() if name != "confidential"},
        subtitle=area_in_words(AreaRecord.model_validate(scores["area"])),
        summary=_summary(scores),
        facts=packed(scores),
    )


def _summary(scores: dict[str, Any]) -> dict[str, str]:
    def described(point: dict[str, Any]) -> str:
        return (
            f"With {point['mechanism']} at {point['setting']}, counts in the busy places are off "
            f"by {point['busy_relative_error']:.0%}, and an attacker who knows everyone else tells "
            f"whether someone is in the data {100 * point['informed_auc']:.0f} times in 100."
        )

    tried = scores["points"][1:]  # The first is the true counts.
    said = {
        "What was compared": f"{counted(len(tried), 'way')} to publish these counts, each "
        "simulated on the real traces, scored against the truth and attacked. Guessing is right 50 "
        "times in 100."
    }
    sound = [p for p in tried if (p["epsilon_whole_period"] or 1e9) <= MEANINGFUL_EPSILON]
    if sound:
        usual = min(sound, key=lambda point: (round(abs(point["epsilon"] - 1), 1), point["rmse"]))
        said["With a guarantee"] = (
            f"{described(usual)} Over the whole period ε is "
            f"{figure_above(usual['epsilon_whole_period'])}."
        )
    habit = [p for p in tried if p["mechanism"] == "suppression" and p["setting"] == "15 or fewer"]
    if habit:
        said["Hiding small counts"] = f"{described(habit[0])} It has no guarantee."
    return said

"""Whether an audited release should be published, why, and what to change."""

from collections.abc import Iterator
from typing import NamedTuple

from crowdveil.attacks.findings import Outcome, Scores
from crowdveil.model.claims import weak_claim
from crowdveil.model.manifest import MEANINGFUL_EPSILON
from crowdveil.model.rounding import figure_above, figure_below

# From the best to the worst.
ANSWERS = {
    "publish": "Yes, this release can be published, as far as an audit can tell.",
    "publish with care": "This release can be published with care.",
    "change first": "Do not publish this release as it is.",
    "do not publish": "Do not publish this release.",
}
_ROUGH = 0.3  # the error in busy places beyond which readers would be misled
_AGAIN = (
    "Publish only one version: each that is published spends its budget again. crowdveil plan "
    "tries settings without the data."
)


class _Concern(NamedTuple):
    recommendation: str
    reason: str
    change: str


def advise(scores: Scores, level: str, said: dict[str, str]) -> tuple[str, list[str], list[str]]:
    """The gravest concern decides. `said` has a sentence for each finding."""
    order = list(ANSWERS)
    concerns = sorted(_concerns(scores, level, said), key=lambda c: -order.index(c.recommendation))
    if not concerns:
        noun = scores.noun
        reasons = [
            f"The release has the noise that its guarantee for each {noun} rests on.",
            "No attack that could be tested gained even 5% from someone’s being in the data.",
            said["error"],
        ]
        return "publish", reasons, ["Nothing. Publish the release’s folder, and not this audit."]
    worst = concerns[0].recommendation
    if worst == "do not publish":
        concerns = concerns[:1]  # The other findings take the release at its word.
    changes = [*dict.fromkeys(each.change for each in concerns)]
    return worst, [each.reason for each in concerns], changes + [_AGAIN] * (worst == "change first")


def _concerns(scores: Scores, level: str, said: dict[str, str]) -> Iterator[_Concern]:
    privacy, noun, error = scores.privacy, scores.noun, scores.error
    if level == "broken":
        yield _Concern(
            "do not publish",
            said["guarantee"],
            "Check that these are the traces that it was made from. If they are, make the release "
            "again, edit none of its files, and audit that. Withdraw any copy that has gone out.",
        )
    if weak := weak_claim(privacy, noun, scores.mechanism != "dp"):
        yield _Concern("change first", weak, "Make it with --mechanism dp and --epsilon 1.")
    elif privacy and privacy.epsilon_whole_period > MEANINGFUL_EPSILON:
        whole = figure_above(privacy.epsilon_whole_period)
        reason = (
            f"Single days are protected, but a routine is hardly so: over all days ε is {whole}."
        )
        yield _Concern("publish with care", reason, _stronger(scores))
    if privacy and (noun == "trip" or privacy.unit == "trip"):
        reason = "Trips are protected and people are not, and the attacks saw only single trips."
        change = "If the data says whose each trip is, name that column as the person."
        yield _Concern("publish with care", reason, change)
    attacks = {
        "informed": scores.membership.informed,
        "classifier": scores.membership,
        "localisation": scores.localisation,
        "recovery": scores.recovery,
    }
    for name, attack in attacks.items():
        if attack.outcome is Outcome.SUCCEEDED:
            yield _Concern("change first", said[name], _stronger(scores))
        elif attack.outcome is Outcome.PARTIAL:
            change = f"{_stronger(scores)} That is needed only if being in this data is sensitive."
            chance = " Guessing gets 50." * (name in ("informed", "classifier"))
            yield _Concern("publish with care", said[name] + chance, change)
    if scores.noise.ratio is None and privacy:
        reason = f"The release’s noise could not be checked. {scores.noise.reason}"
        change = "Publish it only if you know that it is just as crowdveil wrote it."
        yield _Concern("publish with care", reason, change)
    if level == "inconclusive":
        reason = "No attack could be tested, so only the stated guarantee speaks for it."
        yield _Concern("publish with care", reason, "Audit it again with a --history of traces.")
    if error.rmse >= error.rmse_of_zeros or error.busy_relative_error > _ROUGH:
        useless = error.rmse >= error.rmse_of_zeros or error.busy_relative_error > 2 * _ROUGH
        yield _Concern(
            "change first" if useless else "publish with care",
            f"It is {'too rough to be of use' if useless else 'rough'}. {said['error']}",
            "For truer counts at the same privacy, use larger cells (--grid) or longer steps "
            "(--every).",
        )


def _stronger(scores: Scores) -> str:
    privacy = scores.privacy
    if not privacy or privacy.epsilon > MEANINGFUL_EPSILON:
        return "Make it with --mechanism dp and --epsilon 1."
    if privacy.unit == "person-day":
        return f"Make it with --unit person, which protects all of a {scores.noun}’s days together."
    return f"Make it with a smaller budget, such as --epsilon {figure_below(privacy.epsilon / 2)}."

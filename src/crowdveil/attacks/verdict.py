"""The findings in words, for someone who must sign off a release and is no statistician."""

import re

from crowdveil.attacks import findings
from crowdveil.attacks.advice import ANSWERS, advise
from crowdveil.attacks.findings import Attack, Figure, Outcome, Verdict
from crowdveil.model.rounding import figure_above
from crowdveil.pages.wording import plural

_HEADLINES = {
    "broken": "The release does not keep its stated guarantee.",
    "exposed": "People are exposed: an attack on this release succeeded.",
    "limited": "No attack succeeded, though the release gives an attacker some help.",
    "resisted": "No attack that could be tested gained much from this release.",
    "inconclusive": "This audit shows nothing about safety: no attack could be tested.",
}
CANNOT_SHOW = (
    "An audit can show that a release is unsafe, and never that it is safe: a better attack may "
    "exist. Only the guarantee covers every attack.",
    "Choosing among releases or settings by their audits is itself a use of the private data, "
    "which no ε covers.",
    "It tests this release alone: not what it gives away beside others of the same data, whether "
    "one id is really one person, or whether the law allows publishing.",
)
_VOID_CEILING = 0.999


def judge(scores: findings.Scores, notes: list[str]) -> Verdict:
    membership, localisation, recovery = scores.membership, scores.localisation, scores.recovery
    error, noise, counts = scores.error, scores.noise, scores.counts
    attacks: dict[str, tuple[Attack, str]] = {
        "informed": (membership.informed, _informed(membership)),
        "classifier": (membership, _classifier(membership)),
        "localisation": (localisation, _localisation(localisation)),
        "recovery": (recovery, _recovery(recovery)),
    }
    outcomes = [attack.outcome for attack, _ in attacks.values()]
    levels = {
        "broken": membership.exceeds_ceiling or noise.too_little or counts.too_close,
        "exposed": Outcome.SUCCEEDED in outcomes,
        "limited": Outcome.PARTIAL in outcomes,
        "resisted": Outcome.RESISTED in outcomes,
        "inconclusive": True,
    }
    level = next(name for name, reached in levels.items() if reached)
    headline = _HEADLINES[level]
    untested = sum(
        each in (Outcome.NOT_RUN, Outcome.TOO_WEAK, Outcome.UNCLEAR) for each in outcomes
    )
    if untested and level in ("limited", "resisted"):
        headline += f" {untested} of the {len(outcomes)} attacks gave no evidence either way."
    if noise.ratio is None and level != "broken":
        headline += " The release's noise could not be checked, and may be missing."
    guarantee = _too_close(counts) if counts.too_close else _guarantee(membership, noise)
    if counts.differing and not counts.too_close:
        guarantee += (
            f" {counts.differing:,} published counts are not what this version estimates from the "
            "measurements: another version made them, or they were changed."
        )
    said = {name: _qualified(*attack) for name, attack in attacks.items()}
    said = {"guarantee": guarantee, **said, "error": _error(error)}
    said = {name: _of_units(sentence, scores.noun) for name, sentence in said.items()}
    recommendation, reasons, changes = advise(scores, level, said)
    return Verdict(
        level=level,
        recommendation=recommendation,
        headline=f"{ANSWERS[recommendation]} {headline}",
        reasons=reasons,
        changes=changes,
        findings=said,
        limits=[*notes, *CANNOT_SHOW],
    )


def _of_units(sentence: str, noun: str) -> str:
    """The attacks know only ids, which need not be people."""
    called = {"person": noun, "people": plural(noun)}
    return re.sub(r"\b(person|people)\b", lambda word: called[word[0]], sentence)


def _qualified(attack: Attack, sentence: str) -> str:
    if attack.outcome is Outcome.NOT_RUN:
        return f"Not run. {attack.reason}"
    if attack.outcome is Outcome.TOO_WEAK:
        return f"{sentence} It gains under 5% even on the true counts: too weak to show safety."
    if attack.outcome is Outcome.UNCLEAR:
        return f"{sentence} With {attack.targets:,} targets that is too uncertain to show safety."
    return sentence


def _too_close(counts: findings.CountsCheck) -> str:
    return (
        f"{counts.differing:,} published counts did not come from the release's measurements, and "
        f"lie far closer to the truth: their RMSE is {counts.rmse:.3g}, where the measurements "
        f"give {counts.rmse_estimated_again:.3g}. No guarantee covers them."
    )


def _guarantee(membership: findings.Membership, noise: findings.NoiseCheck) -> str:
    ceiling = membership.ceiling
    if ceiling is None:
        return "The release is not differentially private, so nothing limits a better attacker."
    stated = f"ε = {figure_above(ceiling.epsilon)} for one person over the whole period"
    if noise.too_little:
        return f"The folder has only {noise.ratio:.0%} of the noise that {stated} rests on."
    if membership.exceeds_ceiling:
        return f"An attack did better than {stated} allows, so that claim is false."
    if ceiling.auc > _VOID_CEILING:
        return f"The stated {stated} allows an attacker to be right nearly every time."
    seen = "No attack did better."
    if noise.ratio is None:
        seen = f"The attacks took the manifest's word for the noise. {noise.reason}"
    return (
        f"The stated {stated} allows any attacker to tell a release with someone from one "
        f"without them at most {figure_above(100 * ceiling.auc)} times in 100, where guessing "
        f"gets 50. {seen}"
    )


def _informed(membership: findings.Membership) -> str:
    found = membership.informed
    return (
        "An attacker who knows everyone's movements tells whether a person is in the data "
        f"{_times(found.auc)}, and {_times(found.auc_worst_off)} for the worst-off of "
        f"{found.targets:,} people."
    )


def _classifier(found: findings.Membership) -> str:
    return (
        "An attacker who knows one person's movements and half of the others' tells whether that "
        f"person is in the data {_times(found.auc)}; on the true counts, {_times(found.auc_raw)}."
    )


def _localisation(found: findings.Localisation) -> str:
    worst = (each.distance_m.worst_off for each in (found.release or {}).values())
    most = max((errors.control - errors.attack for errors in worst), default=0)
    return (
        f"Being in the data lets an attacker who knows a person's habits place them "
        f"{_gain(found.gain)} more closely, and the worst-off by {max(most, 0):,.0f} m; on the "
        f"true counts, {_gain(found.gain_raw)}."
    )


def _recovery(found: findings.Recovery) -> str:
    if not (found.release and found.raw):
        return ""
    return (
        f"Linking the counts into trajectories matches {found.release.accuracy:.0%} of a person's "
        f"visits, and {found.release.control:.0%} when they are not even in the data; on the true "
        f"counts, {found.raw.accuracy:.0%} and {found.raw.control:.0%}."
    )


def _error(error: findings.Accuracy) -> str:
    useless = " That is no closer than publishing zeros." * (error.rmse >= error.rmse_of_zeros)
    return (
        f"Counts in the busy places are off by {error.busy_relative_error:.0%} on average."
        f"{useless} The release finds {error.busiest_overlap * error.busiest_cells:.0f} of the "
        f"{error.busiest_cells} busiest places."
    )


def _times(share: float | None) -> str:
    return f"{100 * (share or 0):.0f} times in 100"


def _gain(gain: Figure | None) -> str:
    return f"{max(gain.value if gain else 0, 0):.1%}"

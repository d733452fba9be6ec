"""What the readers of a release must be told. It is all decided from noisy values."""

from crowdveil.model.claims import who_is_protected
from crowdveil.model.manifest import MEANINGFUL_EPSILON, Terms
from crowdveil.model.publication import MeasuredPart
from crowdveil.model.rounding import figure_above

TOLERATED_ERROR = 1.15  # times the target, on a trained network's held-out days
MUCH_QUIETER = 0.75


def caveats(terms: Terms, detected: bool, too_little_data: bool, noun: str) -> list[str]:
    notes = []
    if too_little_data:
        finding = (
            "the likely errors are larger than the counts, so the map may show patterns that are "
            "not real"
            if detected
            else "nobody can be made out, so every count is given as zero"
        )
        notes.append(
            f"There is too little data for the noise: {finding}. Larger cells, longer steps or "
            "more people would help."
        )
    limits = [each.caps.most_counted for each in terms.parts if each.caps] or [
        terms.caps.most_counted
    ]
    if terms.caps.of != "steps" and (limit := min(filter(None, limits), default=0)):
        assert terms.privacy
        notes.append(
            f"Counts are estimated up to {limit:,} {terms.caps.of} for each "
            f"{terms.privacy.unit.called(noun)}. Any more from one cannot be known, and are in "
            "neither the counts nor their intervals."
        )
    notes += _of_the_guarantee(terms, noun)
    learned, leakage = terms.learned, terms.leakage
    if learned and leakage and learned.held_out_rmse > TOLERATED_ERROR * leakage.target_rmse:
        notes.append(
            f"On the prior's last days the error was {learned.held_out_rmse:.3g}, against a target "
            f"of {leakage.target_rmse:.3g}. Expect more than the target here too."
        )
    if terms.leakage and terms.leakage.aggregate_bits_per_step == 0:
        notes.append(
            "The prior alone is expected to meet the error target, so nothing was measured: these "
            "counts are the prior's typical day and say nothing about this period."
        )
    elif terms.exact:
        notes.append(
            f"Only the prior's {len(terms.exact.places)} busiest cells are followed. Counts in "
            "the others are the prior's usual share of everybody else."
        )
    elif terms.leakage:
        notes.append(
            "Only the kinds of change seen in the prior were measured. A crowd where the prior "
            "expects none can be missed, and the intervals do not allow for that."
        )
    if terms.prior and not terms.prior.protected:
        notes.append(terms.prior.note)
    return notes


def cap_facts(part: MeasuredPart, noun: str, appended: bool) -> dict[str, str]:
    caps, privacy = part.terms.caps, part.terms.privacy
    assert privacy
    cap = f"{caps.max_steps:,} {caps.of} per {privacy.unit.called(noun)}"
    if caps.weight > 1 and caps.most_squared:
        cap += f", weighted down to a squared length of {caps.most_squared:,}"
    chosen = caps.chosen_privately and "sizes" in part.measurements
    return {"Cap": cap + " in the last part" * appended + ", chosen privately" * chosen}


def noise_facts(part: MeasuredPart, noun: str, appended: bool) -> dict[str, str]:
    """For the curator's summary: the bound and the noise, and what pure DP would make of it."""
    terms, privacy, sd = part.terms, part.terms.privacy, part.noise_variance**0.5
    assert privacy
    kind, facts = "Laplace" if privacy.rho is None else "Gaussian", cap_facts(part, noun, appended)
    facts["Noise"] = f"standard deviation {sd:,.1f} before estimation ({kind})"
    days = int(privacy.unit.span_of_step(part.period)[-1]) + 1
    ratio, whole = terms.noise_if_pure, days * privacy.epsilon
    if ratio and ratio < MUCH_QUIETER and whole > privacy.epsilon_whole_period:
        facts["With --delta 0"] = (
            f"noise of about {ratio * sd:,.1f} in place of {sd:,.1f}, but ε = "
            f"{figure_above(whole)} in place of {figure_above(privacy.epsilon_whole_period)} per "
            f"{noun} over {'these days' if appended else 'the whole period'}"
        )
    return facts


def _of_the_guarantee(terms: Terms, noun: str) -> list[str]:
    privacy = terms.privacy
    if privacy is None:
        head_count = (
            f" It discloses the head count exactly: {terms.exact.people:,} people."
            if terms.exact
            else " The bits are estimates from samples, and no bound."
        )
        return [
            "This release is not differentially private. Its leakage figures hold only if people "
            f"move as they did in the prior.{head_count}"
        ]
    notes = [who_is_protected(privacy, noun)] if noun == "trip" or privacy.unit == "trip" else []
    if privacy.epsilon > MEANINGFUL_EPSILON:
        notes.append(
            f"An ε of {figure_above(privacy.epsilon)} per {privacy.unit.called(noun)} is no "
            "meaningful differential-privacy guarantee."
        )
    elif privacy.epsilon_whole_period > MEANINGFUL_EPSILON:
        notes.append(
            f"For someone present every day, ε is {figure_above(privacy.epsilon_whole_period)} "
            "over the whole period. That is no meaningful differential-privacy guarantee for "
            "their routine."
        )
    return notes

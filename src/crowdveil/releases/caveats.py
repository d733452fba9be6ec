"""What the readers of a release must be told. It is all decided from noisy values."""

from crowdveil.model.claims import who_is_protected
from crowdveil.model.manifest import MEANINGFUL_EPSILON, Terms
from crowdveil.model.rounding import figure_above

TOLERATED_ERROR = 1.15  # times the target, on a trained network's held-out days
_LARGE_FACTOR = 1.25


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
    factor = max((part.scale_factor for part in terms.parts), default=terms.scale_factor)
    if detected and factor >= _LARGE_FACTOR:
        rows = terms.caps.of
        notes.append(
            f"Counts are scaled up by {'as much as ' if terms.parts else ''}{factor:.2f} to make "
            f"up for {rows} that the cap left out. A crowd of one-time visitors loses no {rows}, "
            "so it appears that many times too large."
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

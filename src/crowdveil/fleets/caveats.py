"""What a reader of entropy maps must be told. For private ones it uses nothing but noisy values."""

from crowdveil.fleets.manifest import Analysis, FleetTerms
from crowdveil.model.manifest import MEANINGFUL_EPSILON
from crowdveil.model.rounding import figure_above

_LARGE_FACTOR = 1.5
_TIE = 1e-9  # correlations this close differ by rounding alone


def fleet_caveats(
    terms: FleetTerms | None, faint: list[str], analysis: Analysis | None, noun: str = "vehicle"
) -> list[str]:
    """`faint` names the fleets that the noise hides. That warning comes first."""
    notes = []
    if faint:
        remedy = "Use larger cells, longer steps, more vehicles or a larger ε"
        if terms and "entropy" in terms.bounds:
            remedy += ", or --form distinct, which needs far less noise"
        notes.append(
            f"Too little data: the noise hides most of {' and '.join(faint)}, so these maps and "
            f"rankings cannot be relied on. {remedy}."
        )
    if analysis and (missing := analysis.correlations.count(0)):
        notes.append(
            f"The entropy has only {analysis.components - missing} of the {analysis.components} "
            "components asked for. The rest are zero, and add nothing to the heatmap."
        )
    if analysis and analysis.correlations[0] <= (chance := analysis.chance_correlation or 0) + _TIE:
        notes.append(
            f"The first correlation, {analysis.correlations[0]:.2f}, is no higher than chance: "
            f"with one fleet's cells shuffled it reaches {chance:.2f}. So the heatmap is no "
            "evidence that the fleets are related. More cells or fewer steps lower that level."
        )
    elif analysis and sum(u[0] for u in analysis.u) * sum(v[0] for v in analysis.v) < 0:
        notes.append(
            "The strongest pattern is an opposition: one fleet is busy where the other is quiet. "
            "So high scores mark where the fleets differ, and not where they meet."
        )
    if terms is None:
        return notes
    if sampled := terms.bounds.get("entropy"):
        notes.append(
            f"The entropy is of at most {sampled[0].limit:,} (cell, step) pairs for each "
            f"{terms.privacy.unit.called(noun)}, and nothing makes up for the "
            "rest. Where vehicles have many more, it is far too low. Use --form distinct, or a "
            "larger --max-steps."
        )
    if (epsilon := terms.privacy.epsilon_whole_period) > MEANINGFUL_EPSILON:
        notes.append(
            f"Over the whole period ε is {figure_above(epsilon)}, which is no meaningful guarantee."
        )
    factor = max((bound.scale_factor for bound in terms.bounds.get("counts", [])), default=1)
    if factor > _LARGE_FACTOR:
        notes.append(
            f"Counts were multiplied by up to {factor:.1f} to make up for the cap. That overstates "
            "places visited by the least active vehicles, and understates those of the most active."
        )
    return notes

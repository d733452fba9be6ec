"""`plan`: what a release will be like, before any data is read."""

from numbers import Integral

from crowdveil.model.area import Area, with_default_step
from crowdveil.model.errors import InputError
from crowdveil.releases.planning import Plan, planned, planned_for
from crowdveil.releases.request import Asked


def plan(
    area: Area,
    *,
    count: str = "people",
    epsilon: float | None = None,
    error: float | None = None,
    people: int | None = None,
    delta: float = 1e-6,
    unit: str = "person",
    max_steps: int | None = None,
    by: str | None = None,
    stay: str | None = None,
    stay_radius: str | None = None,
    night: str | None = None,
) -> Plan:
    """Shows the noise to expect and the smallest crowd that would show. It reads no data.

    Args:
        area: The cells and steps.
        count: As for `release`, or `"flows"` or `"commutes"`.
        error: The standard deviation to allow in a count, before estimation. The plan is then for
            the least ε that reaches it, or with `epsilon` for the finest step that does.
        people: With `error` and `epsilon`: a public guess at how many are present in a step, which
            gives the finest grid.

    The other arguments are as for `release`.

    Example:
        >>> area = crowdveil.simulate(people=1, days=7).area()
        >>> round(crowdveil.plan(area, epsilon=1, unit="person-day").epsilon_whole_period, 2)
        4.64
        >>> crowdveil.plan(area, epsilon=1, unit="person-day", error=10).every
        '12h'
    """
    terms = {"epsilon": epsilon, "delta": delta, "unit": unit, "max_steps": max_steps}
    counted = {"count": count, "by": by, "stay": stay, "stay_radius": stay_radius, "night": night}
    asked = Asked.of(terms | counted)
    area = with_default_step(area, asked.method.usual_step)
    if people is not None and not (
        error and epsilon and isinstance(people, Integral) and people > 0
    ):
        raise InputError(
            "--people is a whole number from 1 up, and goes with --error and --epsilon."
        )
    return planned(area, asked) if error is None else planned_for(error, area, asked, people)

"""`plan`: what a release will be like, before any data is read."""

from crowdveil.model.area import Area, with_default_step
from crowdveil.releases.planning import Plan, planned
from crowdveil.releases.request import Asked


def plan(
    area: Area,
    *,
    count: str = "people",
    epsilon: float,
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

    The other arguments are as for `release`.

    Example:
        >>> area = crowdveil.simulate(people=1, days=7).area()
        >>> round(crowdveil.plan(area, epsilon=1, unit="person-day").epsilon_whole_period, 2)
        4.64
    """
    terms = {"epsilon": epsilon, "delta": delta, "unit": unit, "max_steps": max_steps}
    counted = {"count": count, "by": by, "stay": stay, "stay_radius": stay_radius, "night": night}
    asked = Asked.of(terms | counted)
    return planned(with_default_step(area, asked.method.usual_step), asked)

"""`plan`: what a release will be like, before any data is read."""

from crowdveil.model.area import Area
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
) -> Plan:
    """Shows the noise to expect and the smallest crowd that would show. It reads no data.

    Args:
        area: The cells and steps.

    The other arguments are as for `release`.

    Example:
        >>> area = crowdveil.simulate(people=1, days=7).area()
        >>> round(crowdveil.plan(area, epsilon=1, unit="person-day").epsilon_whole_period, 2)
        4.64
    """
    terms = {"epsilon": epsilon, "delta": delta, "unit": unit, "max_steps": max_steps}
    return planned(area, Asked.of(terms | {"count": count}))

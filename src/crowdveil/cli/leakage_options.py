"""The options of `release` that choose among the least-leakage mechanisms."""

from typing import Annotated

from crowdveil.cli.options import option

_PANEL = "Least leakage"
Exact = Annotated[
    bool, option(_PANEL, "For a small group. Not DP, and discloses the head count.", "", "--exact")
]
Places = Annotated[int | None, option(_PANEL, "With --exact: the busiest cells to follow.", "K")]
LearnedObjective = Annotated[
    str | None, option(_PANEL, "For adversarial: aggregate (default) or worst-user.", "NAME")
]

"""`audit`: attacks a release, and scores its error."""

import os
from pathlib import Path
from typing import Unpack

from crowdveil.api.options import ReadingAndLooks, apart
from crowdveil.attacks.auditing import audit_release
from crowdveil.attacks.result import Audit
from crowdveil.model.errors import InputError
from crowdveil.read.options import Traces
from crowdveil.releases.appending import reading_of
from crowdveil.releases.result import Release, open_release


def audit(
    release: Release | str | os.PathLike[str],
    traces: Traces,
    *,
    history: Traces | None = None,
    output: str | os.PathLike[str] | None = None,
    seed: int = 0,
    **shared: Unpack[ReadingAndLooks],
) -> Audit:
    """Attacks a release and the true counts, and scores its error. The result is confidential.

    Args:
        release: A release, or its folder.
        traces: Those that it was made from.
        history: Earlier traces of the same people, for the attacker's priors. Only rows before
            the release's period are used. If left out, those of `traces`.
        output: A new folder for `audit.json` and `report.html`, outside any release.
        seed: Picks the targets and the simulated releases.

    The other arguments are as for `release`, and apply to the history too. Those that are left
    out are the release's own.

    Example:
        >>> city = crowdveil.simulate(people=300, days=1)
        >>> made = crowdveil.release(city.table, city.area("5km", "12h"), epsilon=1)
        >>> crowdveil.audit(made, city.table).verdict != "broken"
        True
    """
    if not isinstance(release, Release | str | os.PathLike):
        raise InputError("Give the release, or its folder, first, and then the traces.")
    made = (release if isinstance(release, Release) else open_release(release))._publication
    folder = None if output is None else Path(output)
    reading, look = apart(shared)
    return audit_release(made, traces, history, reading_of(made, reading), folder, seed, look)

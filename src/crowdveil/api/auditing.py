"""`audit`: attacks a release, and scores its error."""

import logging
import os
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from crowdveil.api.attacking import (
    MOST_CELL_STEPS,
    check_seed,
    check_size,
    read_history,
    write_confidential,
)
from crowdveil.api.released import Release
from crowdveil.attacks.accuracy import score_accuracy
from crowdveil.attacks.campaign import Campaign, Effort
from crowdveil.attacks.counts_check import check_counts
from crowdveil.attacks.findings import Findings
from crowdveil.attacks.replicas import replica_of
from crowdveil.attacks.tracks import Crowd
from crowdveil.attacks.verdict import judge
from crowdveil.mechanisms.protocol import Measured
from crowdveil.model.area import describe_area
from crowdveil.model.display import Facts, degrees
from crowdveil.model.errors import InputError
from crowdveil.model.output import check_new_folder
from crowdveil.model.progress import working
from crowdveil.model.publication import Publication
from crowdveil.pages.audit_page import TITLES, render_audit
from crowdveil.read.fixes import Fixes, open_fixes
from crowdveil.read.options import Reading, ReadOptions, Traces
from crowdveil.read.summary import report_unusable, summarise
from crowdveil.store.folder import read_folder
from crowdveil.traces.presence import Presence, find_presence

_log = logging.getLogger(__name__)

_EFFORT = Effort()
_EFFORT_WITHOUT_DP = Effort(pairs=50)  # Policies and networks take far longer to run than noise.


class Audit(Facts):
    """What attacks learn from a release, and how far off it is. Confidential."""

    def __init__(self, findings: Findings) -> None:
        self._findings = findings

    @property
    def verdict(self) -> str:
        """`"broken"`, `"exposed"`, `"limited"`, `"resisted"` or `"inconclusive"`."""
        return self._findings.verdict.level

    @property
    def scores(self) -> dict[str, Any]:
        """The contents of `audit.json`."""
        return self._findings.model_dump(mode="json")

    def _title(self) -> str:
        return f"Audit ({'simulated' if self._findings.simulated else 'confidential'})"

    def _facts(self) -> dict[str, str]:
        verdict = self._findings.verdict
        said = {TITLES[name]: sentence for name, sentence in verdict.findings.items()}
        return {"Verdict": verdict.headline, **said}


def audit(
    release: Release | str | os.PathLike[str],
    traces: Traces,
    *,
    history: Traces | None = None,
    output: str | os.PathLike[str] | None = None,
    seed: int = 0,
    **reading: Unpack[Reading],
) -> Audit:
    """Attacks a release and the true counts, and scores its error. The result is confidential.

    Args:
        release: A release, or its folder.
        traces: Those that it was made from.
        history: Earlier traces of the same people, for the attacker's priors. Only rows before
            the release's period are used. If left out, those of `traces`.
        output: A new folder for `audit.json` and `report.html`, outside any release.
        seed: Picks the targets and the simulated releases.

    The other arguments are as for `release`, and apply to the history too.
    """
    options = ReadOptions.parse(**reading)
    check_seed(seed)
    if not isinstance(release, Release | str | os.PathLike):
        raise InputError("Give the release, or its folder, first, and then the traces.")
    if output is not None:
        check_new_folder(Path(output), spends=False)
    made = release._publication if isinstance(release, Release) else read_folder(Path(release))
    manifest, estimates, rng = made.manifest, made.estimates, np.random.default_rng(seed)
    check_size(made.grid, made.period, MOST_CELL_STEPS, "Audit a release of a shorter period.")
    with open_fixes(traces, options, made.period.zone) as fixes:
        crowd = Crowd.read(_presence(fixes, made), made.grid, made.period, rng)
        simulated = fixes.simulated
    replica = replica_of(Measured(manifest, made.measurements, made.model), estimates.count, crowd)
    noise, counts = replica.check(rng), check_counts(made, crowd.counts)
    past = read_history(history, traces, options, crowd, manifest.counted)

    campaign = Campaign(crowd, past, seed, _EFFORT if manifest.privacy else _EFFORT_WITHOUT_DP)
    with working("Inferring membership"):
        membership = campaign.membership(replica, manifest.privacy)
    with working("Locating people"):
        localisation = campaign.localisation(replica)
    with working("Recovering trajectories"):
        recovery = campaign.recovery(replica)
    covered = (estimates.low <= crowd.counts) & (crowd.counts <= estimates.high)
    error = score_accuracy(crowd.counts, estimates.count, covered)
    notes = _gaps(crowd) + manifest.warnings
    result = Audit(
        Findings(
            simulated=simulated,
            verdict=judge(membership, localisation, recovery, error, noise, counts, notes),
            mechanism=manifest.mechanism,
            privacy=manifest.privacy,
            area=manifest.area,
            people=crowd.people,
            seed=seed,
            membership=membership,
            localisation=localisation,
            recovery=recovery,
            error=error,
            noise=noise,
            counts=counts,
        )
    )
    if output is not None:
        page = render_audit(result.scores, made, crowd.counts)
        write_confidential(Path(output), "audit.json", result.scores, page)
    return result


def _presence(fixes: Fixes, made: Publication) -> Presence:
    grid, period = made.grid, made.period
    presence, rows = find_presence(fixes, grid, period, made.manifest.counted)
    if not rows.used:
        found = summarise(fixes)
        missed = found.last.timestamp() < period.start or found.first.timestamp() >= period.end
        raise InputError(
            f"The traces have no rows in the release's {'period' if missed else 'area'}. The "
            f"release covers {degrees(grid.box.degrees)} in {describe_area(grid, period)}. The "
            f"traces lie mostly within {degrees(found.core)}, from {found.first:%Y-%m-%d %H:%M} "
            f"to {found.last:%Y-%m-%d %H:%M}. Give the traces that it was made from, with the "
            "same --columns."
        )
    report_unusable("Rows", rows.unusable)
    return presence


def _gaps(crowd: Crowd) -> list[str]:
    by_day = np.bincount(crowd.period.day_of_step, crowd.counts.sum(axis=1))
    empty = np.count_nonzero(by_day[np.unique(crowd.period.day_of_step)] == 0)
    if not empty:
        return []
    note = (
        f"The traces have nobody in the area on {empty:,} of the period's days. If files are "
        "missing, the audit's figures are wrong."
    )
    _log.warning("%s", note)
    return [note]

"""Attacks a release, and scores its error."""

import logging
from pathlib import Path

import numpy as np

from crowdveil.attacks.accuracy import score_accuracy
from crowdveil.attacks.audit_page import render_audit
from crowdveil.attacks.campaign import Campaign, Effort
from crowdveil.attacks.counts_check import check_counts
from crowdveil.attacks.findings import Findings, Localisation, Recovery, Scores, Series
from crowdveil.attacks.inputs import (
    MOST_CELL_STEPS,
    check_seed,
    check_size,
    read_history,
    write_confidential,
)
from crowdveil.attacks.of_flows import FlowsAudit
from crowdveil.attacks.replicas import replica_of
from crowdveil.attacks.result import Audit
from crowdveil.attacks.tracks import Crowd, side_by_side
from crowdveil.attacks.verdict import judge
from crowdveil.kernel import Located, Rule, Source
from crowdveil.model.area import describe_area
from crowdveil.model.arrays import Floats
from crowdveil.model.display import degrees
from crowdveil.model.errors import InputError
from crowdveil.model.output import check_new_folder
from crowdveil.model.period import Period
from crowdveil.model.progress import working
from crowdveil.model.publication import Publication
from crowdveil.model.unit import Unit
from crowdveil.pages.look import Look
from crowdveil.read.fixes import Fixes
from crowdveil.read.options import ReadOptions, Traces
from crowdveil.read.summary import summarise
from crowdveil.releases.methods import method_of
from crowdveil.store.tables import ESTIMATES

_log = logging.getLogger(__name__)

_OF_COUNTS = "It is made for counts by cell and step, and this release holds flows."
_EFFORT = Effort()
_EFFORT_WITHOUT_DP = Effort(pairs=50)  # Policies and networks take far longer to run than noise.


def audit_release(
    made: Publication,
    traces: Traces,
    history: Traces | None,
    options: ReadOptions,
    output: Path | None,
    seed: int,
    look: Look,
) -> Audit:
    check_seed(seed)
    if output is not None:
        check_new_folder(output, spends=False)
    manifest, rng = made.manifest, np.random.default_rng(seed)
    values = made.by_value or [made.estimates]
    most = MOST_CELL_STEPS // len(values)
    check_size(made.grid, made.period, most, "Audit a release of a shorter period.")
    if manifest.confidential:
        raise InputError("These are exact flows, which protect nobody. There is nothing to audit.")
    rule = method_of(manifest.counted).rule
    source = Source(traces, options, protects=manifest.protects, quiet_as="Rows", by_id=True)
    source.definitions = manifest.definitions
    source.unit = manifest.privacy.unit if manifest.privacy else Unit.PERSON
    with source:
        located, simulated = _located(source, made, rule), source.fixes.simulated
        if made.flows:
            flows = FlowsAudit(made, source, located, seed)
            truth, people, error = flows.outgoing, flows.people, flows.error()
            noise, counts, membership = flows.noise(), flows.counts(), flows.membership()
            localisation, recovery = Localisation(reason=_OF_COUNTS), Recovery(reason=_OF_COUNTS)
        else:
            crowd = Crowd.read(located, rng)
            truth, people = located.counts().astype(np.float64), crowd.people
    if not made.flows:
        count, low, high = (side_by_side([vars(v)[name] for v in values]) for name in ESTIMATES)
        replica = replica_of(made.measured, count, crowd)
        noise, counts = replica.check(rng), check_counts(made, crowd.counts)
        past = read_history(history, source, crowd, rule)
        campaign = Campaign(crowd, past, seed, _EFFORT if manifest.privacy else _EFFORT_WITHOUT_DP)
        with working("Inferring membership"):
            membership = campaign.membership(replica, manifest.privacy)
        with working("Locating people"):
            localisation = campaign.localisation(replica)
        with working("Recovering trajectories"):
            recovery = campaign.recovery(replica)
        error = score_accuracy(crowd.counts, count, (low <= crowd.counts) & (crowd.counts <= high))
    scores = Scores(
        simulated=simulated,
        mechanism=manifest.mechanism,
        privacy=manifest.privacy,
        noun=manifest.noun,
        area=manifest.area,
        people=people,
        seed=seed,
        membership=membership,
        localisation=localisation,
        recovery=recovery,
        error=error,
        noise=noise,
        counts=counts,
        series=Series.of(made.period, truth, made.estimates.count),
    )
    notes = _gaps(made.period, truth) + manifest.warnings
    found = Findings(verdict=judge(scores, notes), **dict(scores))
    result = Audit(found)
    if output is not None:
        page = render_audit(found, look)
        write_confidential(output, "audit.json", result.scores, page)
    return result


def _located(source: Source, made: Publication, rule: Rule) -> Located:
    grid, period = made.grid, made.period
    presence = source.locate(grid, period, rule)
    if not presence.people():
        assert isinstance(source.fixes, Fixes)
        found = summarise(source.fixes)
        missed = found.last.timestamp() < period.start or found.first.timestamp() >= period.end
        raise InputError(
            f"The traces have no rows in the release's {'period' if missed else 'area'}. The "
            f"release covers {degrees(grid.box.degrees)} in {describe_area(grid, period)}. The "
            f"traces lie mostly within {degrees(found.core)}, from {found.first:%Y-%m-%d %H:%M} "
            f"to {found.last:%Y-%m-%d %H:%M}. Give the traces that it was made from, with the "
            "same --columns."
        )
    return presence


def _gaps(period: Period, truth: Floats) -> list[str]:
    by_day = np.bincount(period.day_of_step, truth.sum(axis=1))
    empty = np.count_nonzero(by_day[np.unique(period.day_of_step)] == 0)
    if not empty:
        return []
    note = (
        f"The traces have nobody in the area on {empty:,} of the period's days. If files are "
        "missing, the audit's figures are wrong."
    )
    _log.warning("%s", note)
    return [note]

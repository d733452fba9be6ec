"""The way from traces to a release: one run of the kernel, then estimates and a manifest."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from crowdveil.estimate.intervals import with_intervals
from crowdveil.estimate.protocol import too_little_data
from crowdveil.kernel import Run, Session, Source, followed_by
from crowdveil.ledger.account import Request, area_options, not_private, zones_digest
from crowdveil.ledger.drawn import Drawn
from crowdveil.model.area import Area, in_default_zone, unpack, with_default_step
from crowdveil.model.area_request import AreaRequest
from crowdveil.model.claims import checked_noun
from crowdveil.model.definitions import Definitions
from crowdveil.model.errors import CrowdveilError, InputError
from crowdveil.model.flows import FlowTable
from crowdveil.model.grid import Grid
from crowdveil.model.manifest import AreaRecord, Caps, Manifest, NoiseRecord, Terms
from crowdveil.model.output import check_new_folder
from crowdveil.model.period import Period
from crowdveil.model.progress import working
from crowdveil.model.publication import Estimates, Measured, Publication, joined_period
from crowdveil.pages.look import Look
from crowdveil.read.options import ReadOptions, Traces
from crowdveil.read.usual_names import noun_of
from crowdveil.releases import appending, nightly
from crowdveil.releases.caveats import caveats
from crowdveil.releases.flows import EstimatedFlows
from crowdveil.releases.methods import estimate_values, method_of, whole_of
from crowdveil.releases.request import Asked
from crowdveil.releases.result import Flows, Release, open_release
from crowdveil.statistics.area import ChosenArea
from crowdveil.statistics.protocol import Statistic
from crowdveil.store.folder import read_folder

_log = logging.getLogger(__name__)


def published(command: str, arguments: Mapping[str, Any]) -> Release:
    """From all the arguments of `release` or of `flows`."""
    if is_nightly := nightly.is_nightly(arguments["output"]):
        arguments = nightly.tonight(arguments)
    given: dict[str, Any] = {field.name: arguments.get(field.name) for field in fields(Asked)}
    if isinstance(given["prior"], Release):
        given["prior"] = given["prior"]._publication
    append, area, reading = (arguments[name] for name in ("append", "area", "reading"))
    old, look = None, Look.taken_from(reading)
    if append is not None:
        earlier = append if isinstance(append, Release) else open_release(append)
        old, look = earlier._publication, look.over(earlier._look)
        if old.manifest.confidential or arguments.get("no_privacy"):
            raise InputError("Exact flows cost nothing, so make them anew in place of --append.")
        if (own := method_of(old.manifest.counted).command) != command:
            raise InputError(f"The earlier release was made by crowdveil {own}. Append with that.")
    read = appending.same_reading(old, reading) if old else ReadOptions.parse(**reading)
    request = Request.of(command, arguments)
    if old and is_nightly and appending.edges_asked_for(old, area)[1] == old.period.end:
        appending.check_same_terms(old, given, request.sampler)
        _log.info("%s is finished already, so nothing was read or spent.", append.folder)
        return append  # type: ignore[no-any-return]
    job = Job(arguments["traces"], read, arguments["engine"], request, arguments["noun"], look)
    job = replace(job, is_nightly=is_nightly)
    if old:
        return job.appended(old, given, area)
    if given["count"] is None:
        given["count"] = "flows" if command == "flows" else "people"
    method_of(given["count"], command)
    return (job.exact if arguments.get("no_privacy") else job.first)(Asked.of(given), area)


@dataclass(frozen=True)
class Job:
    """All that `release` is told, other than what to measure and where."""

    traces: Traces
    read: ReadOptions
    engine: str
    request: Request
    noun: str | None
    look: Look = field(default_factory=Look)
    is_prior: bool = False
    is_nightly: bool = False
    definitions: Definitions = field(default_factory=Definitions)

    def __post_init__(self) -> None:
        checked_noun(self.noun)
        if self.request.ledger is None and self.request.output is not None:
            check_new_folder(Path(self.request.output))  # before a prior is fitted

    def first(self, asked: Asked, area: Area | Mapping[str, Any] | None) -> Release:
        self._check(asked.is_private)
        job = replace(self, read=asked.reading(self.read), definitions=asked.definitions)
        where = self._where(asked, area)
        if isinstance(where, AreaRequest):
            return job._in_chosen_area(asked, where)
        return job._in_given_area(asked, *where)

    def exact(self, asked: Asked, area: Area | Mapping[str, Any] | None) -> Release:
        """Flows with no noise, in the same form."""
        self._check(is_private=False)
        if asked.epsilon is not None or asked.max_steps is not None:
            raise InputError(
                "--no-privacy makes the exact version, which takes no --epsilon or --max-steps. "
                "Leave out one or the other."
            )
        where = self._where(asked, area)
        assert not isinstance(where, AreaRequest)
        with asked.source(self.traces, self.read, self.engine) as source:
            (step, origin, destination, by), trips = source.require(
                *where, asked.method.rule
            ).listed()
            fixes, job = source.fixes, replace(self, read=source.options)
        count = trips.astype(float)
        table = FlowTable(step, origin, destination, count, count, count, by if asked.by else None)
        caps = Caps(max_steps=1, of="trips")
        terms = Terms(
            mechanism="none", counted=asked.count, privacy=None, caps=caps, budget_split={}
        )
        heading = {
            "simulated": fixes.simulated,
            "noun": self.noun or job._noun(fixes.protects),
            "reading": self.read.recorded,
            "definitions": asked.definitions,
            "confidential": True,
            "sampler": "none",
        }
        result = _estimated_flows(Measured(terms, {}), *where, heading, None, table)
        result._look = self.look
        if self.request.output is not None:
            result.save(self.request.output)
        return result

    def _where(
        self, asked: Asked, area: Area | Mapping[str, Any] | None
    ) -> tuple[Grid, Period] | AreaRequest:
        """The request itself, if a part of it is to be chosen privately."""
        zone, step = self.request.zone, asked.method.usual_step
        if not isinstance(area, Area):
            wanted = AreaRequest(area, tz=zone.key if zone else None, every=step)
            if wanted.missing and asked.mechanism == "dp" and asked.method.command == "release":
                return wanted
            area = wanted.complete()
        return unpack(in_default_zone(with_default_step(area, step), zone))

    def appended(
        self, old: Publication, given: Mapping[str, Any], area: Area | Mapping[str, Any] | None
    ) -> Release:
        manifest = old.manifest
        self._check(manifest.privacy is not None)
        appending.check_same_terms(old, given, self.request.sampler)
        period = appending.new_period(old, area)
        statistic = appending.continued(old, period, given["max_steps"] is not None)
        request = replace(self.request, follows=manifest.ledger_receipt)
        job = replace(self, request=request, definitions=manifest.definitions)
        options = area_options(old.grid, period) | {"append": appending.identity(old)}
        return job._run(statistic, options, (old.grid, period), old=old)

    def _check(self, is_private: bool) -> None:
        if self.request.ledger is not None and not is_private:
            raise not_private()
        if self.request.sampler != "builtin" and not is_private:
            raise InputError("--sampler is for discrete noise, which this mechanism does not add.")

    def _in_given_area(self, asked: Asked, grid: Grid, period: Period) -> Release:
        if asked.prior_epsilon is None:
            return self._measured(asked, grid, period, None)
        prior = self._protected_prior(asked, grid, period)
        try:
            return self._measured(asked, grid, period, prior)
        except CrowdveilError as error:  # The sensor's cost is known only once it is fitted.
            if self.request.ledger is None:
                raise
            told = str(error).replace("nothing was spent or published", "nothing was published")
            raise type(error)(
                f"{told} The prior was charged first, and the ledger keeps it for another try "
                "with the same --name or output."
            ) from None

    def _measured(
        self, asked: Asked, grid: Grid, period: Period, prior: Publication | None
    ) -> Release:
        statistic = replace(asked, prior=prior or asked.prior).statistic(grid, period, self.read)
        # A prior may be a table in memory, so it is known by the cost that it leads to.
        options = vars(asked) | {"prior": getattr(statistic, "known_by", None)}
        return self._run(statistic, options | area_options(grid, period), (grid, period), prior)

    def _in_chosen_area(self, asked: Asked, wanted: AreaRequest) -> Release:
        statistic, grid = ChosenArea(wanted, asked.counting), wanted.grid()
        if self.request.ledger is not None and statistic.price.of_person is None:
            raise InputError(
                "With --unit person-day the cost depends on the days, and a ledger is charged "
                "before they could be chosen. Give --start and --end."
            )
        options = {
            "bbox": wanted.box and wanted.box.degrees,
            "grid": grid.label if grid else wanted.given.get("grid"),
            "zones": grid and zones_digest(grid),
            "start": wanted.start,
            "end": wanted.end,
            "every": wanted.every,
            "tz": wanted.zone.key if wanted.zone_is_known else None,
        }
        job = replace(self, read=self.read.on(grid))
        return job._run(statistic, vars(asked) | options, statistic)

    def _protected_prior(self, asked: Asked, grid: Grid, period: Period) -> Publication:
        """A release of the prior's traces, which the ledger charges and keeps like any other."""
        from crowdveil.releases.from_prior import protected_prior

        traces, counts, past = protected_prior(asked, grid, period)
        label = self.request.ledger is not None and self.request.label
        request = replace(self.request, name=f"{label} (prior)" if label else None, output=None)
        request = replace(request, allow_empty=False)
        job = replace(self, traces=traces, request=request, is_prior=True)
        try:
            return job._in_given_area(counts, grid, past)._publication
        except InputError as error:
            raise InputError(
                f"The prior, from {past.local(past.start)} to {past.local(past.end)}, cannot be "
                f"used. Check --prior-start and --prior-end. {error}".split(" --allow-empty")[0]
            ) from None

    def _run(
        self,
        statistic: Statistic,
        options: Mapping[str, object],
        where: tuple[Grid, Period] | ChosenArea,
        prior: Publication | None = None,
        old: Publication | None = None,
    ) -> Release:
        def measure(session: Session) -> Drawn:
            with working("Measuring"):
                measured = statistic.measure(session)
            facts = {"terms": measured.terms.model_dump(mode="json")}
            if isinstance(where, ChosenArea):
                facts["chosen"] = where.chosen
            return Drawn(facts, measured.measurements, measured.model)

        options = {**options, **self.read.request, "sampler": self.request.sampler}
        # A sensor's noise is part of its plan, so it cannot make do with less budget.
        may_shrink = isinstance(where, ChosenArea) or hasattr(statistic, "spend")
        request = replace(self.request, options=options, may_shrink=may_shrink)
        earlier = before.manifest.protects if (before := old or prior) else None
        name = "Prior" if self.is_prior else ""
        source = Source(self.traces, self.read, self.engine, protects=earlier, name=name)
        source.definitions = self.definitions
        days = where.period if isinstance(where, ChosenArea) else where[1]
        # What is followed by more days is paid for in ρ, which adds up far more slowly than ε.
        is_followed = old or self.is_prior or self.is_nightly
        price = replace(statistic.price, pure=None) if is_followed else statistic.price
        with Run(request, price, days, [source]) as run:
            drawn = run.draw(measure)
            terms = Terms.model_validate(drawn.facts["terms"])
            truth = source.latest.counts() if terms.leakage and source.latest else None
            protects = source.fixes.protects if source.latest else None
        if isinstance(where, ChosenArea):
            where = unpack(where.wanted.complete(**drawn.facts["chosen"]))
        (grid, period), simulated = where, drawn.facts["simulated"]
        if prior and prior.manifest.privacy and terms.privacy:
            terms = terms.only_terms(privacy=followed_by(prior.manifest.privacy, terms.privacy))
        measured = Measured(terms, drawn.measurements, drawn.arrays)
        protects = terms.protects or protects
        noun = self.noun or (old.manifest.noun if old else self._noun(protects))
        if old:
            measured = appending.joined(old, measured, period, request.sampler)
            period, simulated = (
                joined_period(old.period, period),
                simulated and old.manifest.simulated,
            )
        heading = {
            "simulated": simulated,
            "noun": noun,
            "reading": self.read.recorded,
            "definitions": self.definitions,
            "ledger_receipt": run.account.receipt,
            "sampler": request.sampler,
        }
        result = _estimated(measured, grid, period, heading, old)
        result._look = self.look
        if truth is not None:
            from crowdveil.leakage.true_error import tell_true_error

            tell_true_error(result._publication, truth)
        result.is_new = run.account.stored is None
        run.account.deliver(
            result.save, lambda path: read_folder(path).is_same_draw(result._publication)
        )
        if request.output is not None:  # also where it held this result already
            result.folder = Path(request.output)
        return result

    def _noun(self, protects: str | None) -> str:
        return "trip" if self.read.trips else noun_of(protects) if protects else "person"


def _estimated(
    measured: Measured, grid: Grid, period: Period, heading: dict[str, Any], old: Publication | None
) -> Release:
    """Everything after the noise. It is handed nothing confidential."""
    if method_of(measured.terms.counted).command == "flows":
        return _estimated_flows(measured, grid, period, heading, old)
    with working("Estimating the counts"):
        each = estimate_values(measured, grid, period)
        earlier = (old.by_value or [old.estimates]) if old else [None] * len(each)
        values = list(map(with_intervals, each, earlier))
        whole = whole_of(each, measured.terms)
    heading |= {"too_little_data": too_little_data(whole)}
    made = _publication(measured, grid, period, heading, [one.detected for one in each], values[0])
    if len(values) > 1:
        made = replace(made, estimates=Estimates.together(values), by_value=values)
    return Release(made, each)


def _estimated_flows(
    measured: Measured,
    grid: Grid,
    period: Period,
    heading: dict[str, Any],
    old: Publication | None,
    exact: FlowTable | None = None,
) -> Flows:
    estimate = EstimatedFlows(measured, grid, period, len(heading["definitions"].by), exact, old)
    with working("Estimating the flows"):
        outgoing, incoming = estimate.margins()
    heading |= {name: getattr(estimate, name) for name in ("too_little_data", "unlisted_high")}
    made = _publication(measured, grid, period, heading, estimate.detected, outgoing)
    return Flows(replace(made, flows=estimate.table, incoming=incoming))


def _publication(
    measured: Measured,
    grid: Grid,
    period: Period,
    heading: dict[str, Any],
    detected: list[bool],  # for each value of a breakdown
    estimates: Estimates,
) -> Publication:
    terms, too_little = measured.terms, heading["too_little_data"]
    notes = ["These are exact flows. They can give people away: do not publish them."]
    if not heading.get("confidential"):
        notes = caveats(terms, any(detected), too_little, heading["noun"])
    named = zip(heading["definitions"].by, detected, strict=False)
    if any(detected) and (unseen := [value for value, seen in named if not seen]):
        notes.append(
            f"Nobody can be made out under {', '.join(unseen)}. Those counts are given as zero, "
            "and the whole lacks them, but the intervals say what the noise could hide."
        )
    manifest = Manifest(
        crowdveil_version=version("crowdveil"),
        area=AreaRecord.of(grid, period),
        **heading,
        **dict(terms),
        noise={name: NoiseRecord.of(each) for name, each in measured.measurements.items()},
        warnings=notes,
    )
    if too_little:
        _log.warning("There is too little data for the noise. The report says so.")
    return Publication(manifest, grid, period, measured.measurements, measured.model, estimates)

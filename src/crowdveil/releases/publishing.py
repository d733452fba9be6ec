"""The way from traces to a release: one run of the kernel, then estimates and a manifest."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from crowdveil.estimate.intervals import with_intervals
from crowdveil.estimate.protocol import too_little_data
from crowdveil.kernel import Run, Session, Source, followed_by
from crowdveil.ledger.account import Request, area_options, not_private, zones_digest
from crowdveil.ledger.drawn import Drawn
from crowdveil.model.area import Area, in_default_zone, unpack
from crowdveil.model.area_request import AreaRequest
from crowdveil.model.claims import checked_noun
from crowdveil.model.errors import CrowdveilError, InputError
from crowdveil.model.grid import Grid
from crowdveil.model.manifest import AreaRecord, Manifest, NoiseRecord, Terms
from crowdveil.model.output import check_new_folder
from crowdveil.model.period import Period
from crowdveil.model.progress import working
from crowdveil.model.publication import Measured, Publication, joined_period
from crowdveil.read.options import ReadOptions, Traces
from crowdveil.read.usual_names import noun_of
from crowdveil.releases import appending
from crowdveil.releases.caveats import caveats
from crowdveil.releases.methods import estimate_counts
from crowdveil.releases.request import Asked
from crowdveil.releases.result import Release
from crowdveil.statistics.area import ChosenArea
from crowdveil.statistics.protocol import Statistic
from crowdveil.store.folder import read_folder

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Job:
    """All that `release` is told, other than what to measure and where."""

    traces: Traces
    read: ReadOptions
    engine: str
    request: Request
    noun: str | None
    is_prior: bool = False

    def __post_init__(self) -> None:
        checked_noun(self.noun)
        if self.request.ledger is None and self.request.output is not None:
            check_new_folder(Path(self.request.output))  # before a prior is fitted

    def first(self, asked: Asked, area: Area | Mapping[str, Any] | None) -> Release:
        self._check(asked.is_private)
        job, zone = replace(self, read=asked.reading(self.read)), self.request.zone
        if not isinstance(area, Area):
            wanted = AreaRequest(area, tz=zone.key if zone else None)
            if wanted.missing and asked.mechanism == "dp":
                return job._in_chosen_area(asked, wanted)
            area = wanted.complete()
        return job._in_given_area(asked, *unpack(in_default_zone(area, zone)))

    def appended(
        self, old: Publication, given: Mapping[str, Any], area: Area | Mapping[str, Any] | None
    ) -> Release:
        manifest = old.manifest
        self._check(manifest.privacy is not None)
        appending.check_same_terms(old, given, self.request.sampler)
        period = appending.new_period(old, area)
        statistic = appending.continued(old, period, given["max_steps"] is not None)
        job = replace(self, request=replace(self.request, follows=manifest.ledger_receipt))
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
        return self._run(statistic, vars(asked) | options, statistic)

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
        earlier = old.manifest.protects if old else None
        name = "Prior" if self.is_prior else ""
        source = Source(self.traces, self.read, self.engine, protects=earlier, name=name)
        days = where.period if isinstance(where, ChosenArea) else where[1]
        # What is followed by more days is paid for in ρ, which adds up far more slowly than ε.
        price = replace(statistic.price, pure=None) if old or self.is_prior else statistic.price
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
            "reading": self.read.request,
            "ledger_receipt": run.account.receipt,
            "sampler": request.sampler,
        }
        result = _estimated(measured, grid, period, heading, old)
        if truth is not None:
            from crowdveil.leakage.true_error import tell_true_error

            tell_true_error(result._publication, truth)
        run.account.deliver(
            result.save, lambda path: read_folder(path).is_same_draw(result._publication)
        )
        return result

    def _noun(self, protects: str | None) -> str:
        return "trip" if self.read.trips else noun_of(protects) if protects else "person"


def _estimated(
    measured: Measured, grid: Grid, period: Period, heading: dict[str, Any], old: Publication | None
) -> Release:
    """Everything after the noise. It is handed nothing confidential."""
    with working("Estimating the counts"):
        estimate = estimate_counts(measured, grid, period)
        estimates = with_intervals(estimate, old.estimates if old else None)
    manifest = Manifest(
        crowdveil_version=version("crowdveil"),
        area=AreaRecord.of(grid, period),
        **heading,
        **dict(measured.terms),
        noise={name: NoiseRecord.of(each) for name, each in measured.measurements.items()},
        too_little_data=too_little_data(estimate),
        warnings=caveats(measured.terms, estimate, heading["noun"]),
    )
    if manifest.too_little_data:
        _log.warning("There is too little data for the noise. The report says so.")
    made = Publication(manifest, grid, period, measured.measurements, measured.model, estimates)
    return Release(made, estimate)

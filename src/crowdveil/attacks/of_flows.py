"""Attacks a release of flows, by running its own statistic again.

Given the stored noisy values, the statistic makes the choices that it made then. So its exact sums
over everyone show the noise that was added, and those over one person show what they add.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property
from typing import cast

import numpy as np
import pyarrow as pa
from scipy import sparse

from crowdveil.attacks import findings, summaries
from crowdveil.attacks.accuracy import score_accuracy
from crowdveil.attacks.campaign import against_ceiling
from crowdveil.attacks.inputs import MOST_CELL_STEPS
from crowdveil.attacks.likelihood_ratio import rates_of_footprints
from crowdveil.attacks.noise_check import against_claims, check_noise
from crowdveil.attacks.stated_cost import share_of_needed_noise
from crowdveil.kernel import Located, Rule, Session, Source
from crowdveil.model.arrays import Floats, Ints
from crowdveil.model.errors import InputError
from crowdveil.model.flows import FlowTable
from crowdveil.model.grid import Grid
from crowdveil.model.measurement import Measurement, Noise, Sensitivity
from crowdveil.model.period import Period
from crowdveil.model.progress import tracked
from crowdveil.model.publication import MeasuredPart, Publication, measured_parts
from crowdveil.releases.appending import continued
from crowdveil.releases.flows import EstimatedFlows
from crowdveil.statistics.protocol import Statistic

_TARGETS, _HEAVIEST, _RUNS = 24, 4, 200


@dataclass
class _Stored:
    """In place of new noise. It keeps the exact sums that it is shown."""

    measurements: dict[str, Measurement]
    exact: dict[str, Ints] = field(default_factory=dict)

    def key(self) -> int:
        return 0

    def measure(
        self, name: str, exact: Ints, sensitivity: Sensitivity, noise: Noise
    ) -> Measurement:
        stored = self.measurements.get(name)
        if stored is None or stored.noisy.shape != exact.shape:
            raise InputError(
                f"This version would not have measured {name!r} as the release did. Audit it with "
                "the version that its manifest names."
            )
        self.exact[name] = exact
        return replace(stored, sensitivity=sensitivity)


@dataclass
class _Only:
    """A source with one person's rows, or everyone's."""

    source: Source
    number: int | None

    def locate(self, grid: Grid, period: Period, rule: Rule) -> Located:
        found = self.source.locate(grid, period, rule)
        if self.number is None:
            return found
        chosen = f"(SELECT id FROM targets WHERE number = {self.number})"
        return replace(found, rows=f"FROM ({found.rows}) WHERE person::VARCHAR = {chosen}")

    def __getattr__(self, name: str) -> object:
        return getattr(self.source, name)


class FlowsAudit:
    def __init__(self, made: Publication, source: Source, found: Located, seed: int) -> None:
        self._made, self._source, self._found = made, source, found
        self._parts = measured_parts(made.manifest, made.measurements, made.period)
        self._keys, self._trips = found.listed()
        self.outgoing = np.zeros(made.estimates.count.shape)
        np.add.at(self.outgoing, self._keys[:2], self._trips)
        sql = f"SELECT person::VARCHAR AS id, sum(n)::BIGINT AS n FROM ({found.rows}) GROUP BY 1"
        people = found.database.sql(f"{sql} ORDER BY 1").to_arrow_table()
        self.people, rng = len(people), np.random.default_rng(seed)
        most = max(min(_TARGETS, _RUNS // len(self._parts)), 2 * _HEAVIEST)
        ordinary = rng.permutation(self.people)[: most - _HEAVIEST]
        heaviest = np.setdiff1d(np.argsort(-people["n"].to_numpy())[:_HEAVIEST], ordinary)
        self._ordinary, ids = len(ordinary), people["id"].take(np.r_[ordinary, heaviest])
        self._targets = pa.table({"id": ids, "number": np.arange(len(ids))})

    def noise(self) -> findings.NoiseCheck:
        return self._rerun[0]

    def membership(self) -> findings.Membership:
        """By the attacker who knows everyone else, against some at random and the busiest."""
        rates = self._rerun[1]
        sure = rates.max(axis=1)
        decisive = findings.Figure(value=sure[0], low=sure[0], high=sure[0])
        found = summaries.distinguishing(rates[:, : self._ordinary], np.ones((2, 2)), decisive)
        worst = {"auc_worst_off": sure[0], "targets": rates.shape[1], "method": "likelihood ratio"}
        trained = findings.Distinguishing(
            reason="It is made for counts, and knows less than the other."
        )
        informed = findings.Informed(**dict(found) | worst)
        return against_ceiling(trained, informed, sure, self._made.manifest.privacy)

    def error(self) -> findings.Accuracy:
        """A place is a pair here. Intervals are scored among the pairs that are listed or real."""
        made, table = self._made, cast(FlowTable, self._made.flows)
        pairs = np.unique(np.r_[self._pairs(table), self._pairs(self._truth)])
        if made.period.steps * len(pairs) > MOST_CELL_STEPS:
            raise InputError(
                f"There are {made.period.steps * len(pairs):,} steps of pairs with trips, and the "
                f"limit is {MOST_CELL_STEPS:,}. Audit a release of a shorter period."
            )

        def dense(rows: FlowTable, values: Floats, unlisted: float = 0) -> Floats:
            full = np.full((made.period.steps, len(pairs)), unlisted, np.float64)
            full[rows.step, np.searchsorted(pairs, self._pairs(rows))] = values
            return full

        truth, high = dense(self._truth, self._truth.count), made.manifest.unlisted_high or 0
        covered = (dense(table, table.low) <= truth) & (truth <= dense(table, table.high, high))
        found = score_accuracy(truth, dense(table, table.count), covered)
        share = len(pairs) / made.grid.size**2 / self._found.parts  # The others are rightly zero.
        errors = {name: getattr(found, name) * share**0.5 for name in ("rmse", "rmse_of_zeros")}
        return found.model_copy(update=errors)

    def counts(self) -> findings.CountsCheck:
        """The guarantee covers the pairs only if they were computed from the measurements."""
        made, first = self._made, self._made.period.steps - self._parts[-1].period.steps
        values = len(made.manifest.definitions.by)
        again = EstimatedFlows(made.measured, made.grid, made.period, values).table
        tables, shape = (made.flows, again, self._truth), (made.period.steps, 2**40)
        published, honest, truth = (
            sparse.csr_array((each.count, (each.step, self._pairs(each))), shape)[first:]
            for each in cast(tuple[FlowTable, ...], tables)
        )
        differs = abs(published - honest) > 0.01
        if not (differing := int(differs.sum())):
            return findings.CountsCheck()
        error, own, of_zeros = (
            float((each - truth).multiply(differs).power(2).sum() / differing) ** 0.5
            for each in (published, honest, 0 * truth)
        )
        too_close = differing >= 30 and error < min(own, of_zeros) / 3
        return findings.CountsCheck(
            differing=differing, rmse=error, rmse_estimated_again=own, too_close=too_close
        )

    @cached_property
    def _truth(self) -> FlowTable:
        step, origin, destination, value = self._keys
        count = self._trips.astype(float)
        return FlowTable(step, origin, destination, count, count, count, value)

    def _pairs(self, rows: FlowTable) -> Ints:
        pair = rows.origin.astype(np.int64) * self._made.grid.size + rows.destination
        return np.asarray(pair * self._found.parts + (0 if rows.by is None else rows.by), np.int64)

    @cached_property
    def _rerun(self) -> tuple[findings.NoiseCheck, Floats]:
        checks, shown, measured = [], [], []
        self._found.scanned.store.register("targets", self._targets)
        for part in self._parts:
            statistic = continued(self._made, part.period, cap_is_given=False)
            exact, own = self._sums(statistic, part, None)
            measured.append(
                replace(part, period=part.period.cut_at_midnight()[0], measurements=own)
            )
            checks += [
                check_noise(np.subtract(each.noisy, exact[name], dtype=float), each.noise)
                for name, each in own.items()
            ]
            added = [*self._footprints(statistic, part)]
            shown += [
                (sparse.vstack([row[name] for row in added], format="csr"), each.noise)
                for name, each in own.items()
            ]
        worst = max(checks, key=lambda check: (check.too_little, check.values))
        share = share_of_needed_noise(self._made.manifest, measured)
        return against_claims(worst, share), rates_of_footprints(shown)

    def _footprints(
        self, statistic: Statistic, part: MeasuredPart
    ) -> Iterator[dict[str, sparse.csr_array]]:
        for number in tracked("Inferring membership", range(len(self._targets))):
            exact, _ = self._sums(statistic, part, number)
            yield {
                name: sparse.csr_array(each.reshape(1, -1)) * 1.0 for name, each in exact.items()
            }

    def _sums(
        self, statistic: Statistic, part: MeasuredPart, target: int | None
    ) -> tuple[dict[str, Ints], dict[str, Measurement]]:
        """Also the measurements, with the sensitivities that the kernel derives for them."""
        price, stored = statistic.price, _Stored(part.measurements)
        first = next(iter(part.measurements.values()))
        if first.noise.distribution == "discrete_gaussian":  # No pure branch was open.
            price = replace(price, pure=None)
        source, unchecked = cast(Source, _Only(self._source, target)), "units" not in first.name
        session = Session(price, [source], stored, unchecked, lambda: Fraction(1))
        return stored.exact, statistic.measure(session).measurements

"""`release --append`: more days for an earlier release, whose rows stay as they were published."""

import hashlib
import logging
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from crowdveil.api.mechanism_choice import continued
from crowdveil.api.release_job import GivenArea, Outcome
from crowdveil.mechanisms.continued_counts import ContinuedCounts
from crowdveil.mechanisms.protocol import Measured, Mechanism
from crowdveil.model.manifest import AreaRecord, Part, Terms
from crowdveil.model.period import Period
from crowdveil.model.publication import Publication, joined_period
from crowdveil.privacy.accounting import followed_by
from crowdveil.privacy.drawn import Drawn

_log = logging.getLogger(__name__)

_JOINED = ("counts", "totals", "habits")


@dataclass(frozen=True)
class Appending(GivenArea):
    """`period` is the new steps."""

    old: Publication
    sampler: str

    @classmethod
    def of(cls, old: Publication, period: Period, sampler: str) -> Self:
        mechanism: Mechanism
        if sampler != old.manifest.sampler:
            _log.warning(
                "The earlier noise was drawn with --sampler %s, and this part's is with %s.",
                old.manifest.sampler,
                sampler,
            )
        if old.manifest.mechanism == "dp":
            mechanism = ContinuedCounts(old, period)
        else:
            mechanism = continued(old, joined_period(old.period, period))
        return cls(old.grid, period, mechanism, old.manifest.counted, True, old, sampler)

    def options(self) -> dict[str, object]:
        """The earlier release is known by its published counts, wherever its folder is now."""
        digest = hashlib.sha256(self.old.estimates.count.tobytes())
        for measurement in self.old.measurements.values():
            digest.update(measurement.noisy.tobytes())
        return super().options() | {"append": digest.hexdigest()}

    def outcome(self, drawn: Drawn) -> Outcome:
        new, old = super().outcome(drawn), self.old
        earlier, measured = old.manifest, new.measured
        first = _part(earlier.area, earlier, "habits" in old.measurements, earlier.sampler)
        area = AreaRecord.of(self.grid, self.period)
        added = _part(area, measured.terms, "habits" in measured.measurements, self.sampler)
        parts = [
            *(earlier.parts or [first]),
            added.model_copy(update={"privacy": self.guarantee()}),
        ]
        # The other mechanisms carry on a filter, and so account for the whole period themselves.
        if earlier.mechanism == "dp":
            measured = _joined(old, measured, len(parts))
        return Outcome(
            replace(measured, terms=measured.terms.model_copy(update={"parts": parts})),
            self.grid,
            joined_period(old.period, self.period),
            earlier.simulated and new.simulated,
            old.estimates,
        )


def _part(area: AreaRecord, terms: Terms, has_habits: bool, sampler: str) -> Part:
    return Part(
        start=area.start,
        end=area.end,
        steps=area.steps,
        privacy=terms.privacy,
        scale_factor=terms.scale_factor,
        scale_error=terms.scale_error,
        has_habits=has_habits,
        sampler=sampler,
    )


def _joined(old: Publication, new: Measured, number: int) -> Measured:
    """Measurements with the same noise are laid end to end. Histograms stay each part's own."""
    earlier, measurements = old.manifest, dict(old.measurements)
    split = dict(earlier.budget_split)
    for name, added in new.measurements.items():
        if name in _JOINED:
            noisy = np.concatenate([measurements[name].noisy, added.noisy])
            measurements[name] = replace(measurements[name], noisy=noisy)
        else:
            measurements[f"{name}/{number}"] = replace(added, name=f"{name}/{number}")
            split[f"{name}/{number}"] = new.terms.budget_split[name]
    assert earlier.privacy
    assert new.terms.privacy
    terms = {name: getattr(earlier, name) for name in Terms.model_fields}
    terms |= {"privacy": followed_by(earlier.privacy, new.terms.privacy), "budget_split": split}
    return Measured(Terms(**terms), measurements)

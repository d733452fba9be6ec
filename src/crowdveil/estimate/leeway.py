"""How far a sum may be off because its people are not like the rest.

Those who stay put lose more to the cap than the scale factor gives back, and the habits, which
sharpen a sum, hardly hold them.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from crowdveil.estimate.dropped import Dropped
from crowdveil.estimate.evidence import Evidence
from crowdveil.estimate.intervals import Z_90
from crowdveil.model.arrays import Floats, Ints


@dataclass(frozen=True)
class Leeway:
    surplus: Floats  # by layer of the losses and by cell
    variance: Floats
    shares: Floats  # by cell, of all people
    ends: tuple[float, float]  # the least and the most that a sum can be multiplied by
    whole: float  # the steps of a unit that is always there, for each that it loses
    dropped: float  # the most that the cap took in all

    @classmethod
    def of(cls, evidence: Evidence, dropped: Dropped, cells: Ints) -> Self:
        factors, most, surplus = evidence.scale_factor, evidence.most_factor, dropped.surplus
        none = np.zeros((0, len(cells)))
        return cls(
            surplus=surplus.values[:, cells] if surplus else none,
            variance=surplus.variance(cells) if surplus else none,
            shares=dropped.by_cell[cells] / (dropped.by_cell.sum() + 1e-9),
            ends=(float(1 / factors.max()), float(max(most / factors.min(), 1))),
            whole=most / max(most - 1, 0.01),
            dropped=float(dropped.total * (evidence.dropped + Z_90 * evidence.scale_error).max()),
        )

    def beyond(self, plain: float, sd: float, counted: float, span: float, stay: float) -> float:
        """How far one end of the interval moves out. Over nearly all, the factor is right.

        `counted` is the upper end without the habits. The block has a `span` of the steps with
        losses, and so that share of what their noise allows. It may have all, but that counts only
        where they show. Without losses, people may be there for this share of a unit's `stay`.
        """
        unseen, lost = max(counted - plain - Z_90 * sd, 0), (self.ends[1] - 1) * counted
        more = stay * (unseen + min(lost, self.dropped))
        if span:
            read, error = self.surplus.sum(axis=1), np.sqrt(self.variance.sum(axis=1))
            rises = read > -error
            shares = np.clip(np.abs(read) / error - 1, span * rises, 1)
            more = shares @ (read + np.where(rises, error, -error))
            least = (self.ends[0] - 1) * max(plain, 0)
            more = np.clip(max(more, more * self.whole), least, unseen + lost)
        return float(more * (1 - self.shares.sum() ** 4))


def spans(evidence: Evidence) -> tuple[Floats, Floats]:
    """What each step adds to a block's `span` and `stay`."""
    covered = evidence.losses.steps if evidence.losses else np.zeros(evidence.shape[0])
    stays = [
        np.full(part.period.steps, 1 / part.terms.privacy.unit.most_steps(part.period))
        for part in evidence.parts
        if part.terms.privacy
    ]
    return covered / max(covered.sum(), 1), np.concatenate(stays)

"""The points of `compare`'s curves: each is one simulated release, scored and attacked."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from crowdveil.attacks.accuracy import score_accuracy
from crowdveil.attacks.baselines import Dmlm, Suppressed
from crowdveil.attacks.bits import Bits
from crowdveil.attacks.campaign import Campaign
from crowdveil.attacks.replica import Replica
from crowdveil.attacks.replicas import replica_of
from crowdveil.model.arrays import Floats
from crowdveil.model.manifest import Record
from crowdveil.model.publication import Measured
from crowdveil.model.unit import Unit
from crowdveil.releases.methods import estimate_counts


class Point(Record):
    """A figure is null where the mechanism has none, or the attack could not run."""

    mechanism: str
    setting: str
    rmse: float
    busy_relative_error: float
    epsilon: float | None = None
    epsilon_whole_period: float | None = None
    aggregate_bits_per_step: float | None = None
    worst_user_bits_per_step: float | None = None
    membership_auc: float | None
    informed_auc: float | None
    localisation_gain: float | None
    recovery_gain: float | None


@dataclass(frozen=True, eq=False)
class Curves:
    campaign: Campaign
    bits: Bits | None  # if a model of the counts could be fitted
    unit: Unit

    def of_release(self, measured: Measured, setting: str) -> Point:
        crowd, terms = self.campaign.crowd, measured.terms
        estimate = estimate_counts(measured, crowd.grid, crowd.period)
        counts, stated = estimate.mean * estimate.detected, {}
        if privacy := terms.privacy:
            stated = privacy.model_dump(include={"epsilon", "epsilon_whole_period"})
        if leakage := terms.leakage:
            stated |= leakage.model_dump(include=set(Point.model_fields))
            if terms.learned and self.bits:  # CLUB can pass all that the counts have to tell.
                most = min(leakage.aggregate_bits_per_step, self.bits.of_suppression(0))
                stated["aggregate_bits_per_step"] = most
        elif privacy:
            whole = privacy.epsilon_whole_period  # Pure ε bounds a divergence by ε tanh(ε/2).
            nats = privacy.rho_whole_period or whole * math.tanh(whole / 2)
            stated |= {
                "aggregate_bits_per_step": self.bits and self.bits.of_capped(measured),
                "worst_user_bits_per_step": nats / len(counts) / math.log(2),
            }
        replica = replica_of(measured, counts, crowd)
        return self._point(terms.mechanism, setting, replica, counts, stated)

    def of_dmlm(self, rmse: float) -> Point:
        """Adding or removing a person changes one count by 1 in each step that they are seen in."""
        crowd, seed = self.campaign.crowd, self.campaign.seed
        replica = Dmlm.with_rmse(rmse, crowd.counts, seed)
        noisy, by_step = replica.sighting.readings, 1 / replica.scale
        rng = np.random.default_rng(seed)
        stated = {
            "epsilon": by_step * self.unit.most_steps(crowd.period),
            "epsilon_whole_period": by_step * crowd.period.steps,
            "aggregate_bits_per_step": self.bits
            and self.bits.of_laplace(replica.scale, noisy, rng),
            # The divergence of the noise from the noise plus one.
            "worst_user_bits_per_step": by_step * math.tanh(by_step / 2) / math.log(2),
        }
        return self._point("dmlm", f"scale {replica.scale:.3g}", replica, noisy, stated)

    def of_suppression(self, limit: int) -> Point:
        replica = Suppressed.up_to(limit, self.campaign.crowd.counts)
        stated = {"aggregate_bits_per_step": self.bits and self.bits.of_suppression(limit)}
        names = ("suppression", f"{limit} or fewer") if limit else ("true counts", "none")
        return self._point(*names, replica, replica.sighting.counts, stated)

    def _point(
        self,
        mechanism: str,
        setting: str,
        replica: Replica,
        counts: Floats,
        stated: dict[str, Any],
    ) -> Point:
        campaign = self.campaign
        error = score_accuracy(campaign.crowd.counts, counts)
        membership = campaign.membership(replica, None)
        located, recovered = campaign.localisation(replica).gain, campaign.recovery(replica).release
        return Point(
            mechanism=mechanism,
            setting=setting,
            rmse=error.rmse,
            busy_relative_error=error.busy_relative_error,
            membership_auc=membership.auc,
            informed_auc=membership.informed.auc,
            localisation_gain=located.value if located else None,
            recovery_gain=recovered.gain.value if recovered else None,
            **stated,
        )

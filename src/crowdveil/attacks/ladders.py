"""The settings at which `compare` tries each mechanism on the whole crowd."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from crowdveil.attacks.curves import Curves, Point
from crowdveil.kernel import Run, Session, Source, rehearsal
from crowdveil.ledger.account import Request
from crowdveil.ledger.drawn import Drawn
from crowdveil.model.errors import InputError
from crowdveil.model.progress import tracked
from crowdveil.read.options import Traces
from crowdveil.releases.from_prior import trained
from crowdveil.releases.request import Asked

FROM_A_PRIOR = ("pamdrm-agg", "pamdrm-user", "adversarial")
_RMSE_SHARES = (0.15, 0.3, 0.5, 0.7, 0.9)  # of the error of publishing a typical day
_DMLM_SHARES = (0.15, 0.3, 0.6, 1.2, 2.5, 5)
_SUPPRESSED = (2, 5, 10, 15, 30)


@dataclass(frozen=True, eq=False)
class Ladders:
    curves: Curves
    source: Source
    rng: np.random.Generator
    epsilons: list[float]
    prior: Traces

    def climb(self, names: list[str]) -> tuple[list[Point], dict[str, str]]:
        """The points, after that of the true counts; and why any mechanism is left out."""
        points, left_out = [self.curves.of_suppression(0)], {}
        if self.curves.campaign.history is None:
            reason = "It needs a prior. Give earlier traces as --history."
            left_out = {name: reason for name in FROM_A_PRIOR if name in names}
        rungs = [(name, rung) for name in names for rung in self._rungs(name)]
        for name, rung in tracked("Comparing", rungs):
            try:
                if name not in left_out:
                    points.append(rung())
            except InputError as error:  # Such as a prior that is too short for a model.
                left_out[name] = str(error)
        return points, left_out

    def _rungs(self, name: str) -> list[Callable[[], Point]]:
        curves = self.curves
        squares = curves.bits.model.variance if curves.bits else curves.campaign.crowd.counts**2
        spread = math.sqrt(np.mean(squares))
        if name == "dp":
            return [partial(self._release, name, f"ε = {e:g}", epsilon=e) for e in self.epsilons]
        if name in FROM_A_PRIOR:
            aims = [max(float(f"{share * spread:.2g}"), 0.001) for share in _RMSE_SHARES]
            if name == "adversarial":  # Each point takes a training, so there are fewer.
                return [partial(self._trained, aim) for aim in aims[::2]]
            release = partial(self._release, name, prior=self.prior, prior_is_public=True)
            return [partial(release, f"RMSE {aim:g}", rmse=aim) for aim in aims]
        if name == "dmlm":
            return [partial(curves.of_dmlm, share * spread) for share in _DMLM_SHARES]
        if name == "suppression":
            return [partial(curves.of_suppression, limit) for limit in _SUPPRESSED]
        return []

    def _release(self, name: str, setting: str, **terms: Any) -> Point:
        crowd, asked = (
            self.curves.campaign.crowd,
            Asked(mechanism=name, unit=self.curves.unit, **terms),
        )
        statistic, made = asked.statistic(crowd.grid, crowd.period, self.source.options), []

        def measure(session: Session) -> Drawn:
            made.append(statistic.measure(session))
            return Drawn({})

        with rehearsal(self.rng.bytes):  # The run is left open, and so is its source.
            request = Request(command="compare", allow_empty=True)
            Run(request, statistic.price, crowd.period, [self.source]).draw(measure)
        return self.curves.of_release(made[0], setting)

    def _trained(self, rmse: float) -> Point:
        crowd, seed = self.curves.campaign.crowd, self.curves.campaign.seed
        asked = Asked(mechanism="adversarial", prior=self.prior, prior_is_public=True, rmse=rmse)
        network = trained(asked, crowd.grid, crowd.period, self.source.options, seed)
        uniforms = np.random.default_rng([seed, 1]).random
        measured = network.with_noise_from(uniforms, crowd.counts.astype(np.int64))
        return self.curves.of_release(measured, f"RMSE {rmse:g}")

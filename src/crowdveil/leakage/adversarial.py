"""`adversarial`: the counts, through a network that was trained on a prior's samples. Not DP.

Only the network's outputs depend on the traces, and they do so only through its noisy readings.
The weights and every stated figure were fixed before the traces were read.
"""

from dataclasses import dataclass

from crowdveil.kernel import Price, Session
from crowdveil.leakage.crowd_model import regime_of_step
from crowdveil.leakage.finite.channels import Uniforms
from crowdveil.leakage.finite.storage import flattened
from crowdveil.leakage.presence_check import checked_counts
from crowdveil.leakage.release_network import TrainedRelease
from crowdveil.leakage.uniforms import system_uniforms
from crowdveil.model.arrays import Ints
from crowdveil.model.grid import Grid
from crowdveil.model.manifest import Caps, Leakage, LearnedRecord, PriorRecord, Terms
from crowdveil.model.period import Period
from crowdveil.model.publication import Measured


@dataclass(frozen=True, eq=False)
class Adversarial:
    grid: Grid
    period: Period
    price: Price
    trained: TrainedRelease
    leakage: Leakage
    learned: LearnedRecord
    prior: PriorRecord

    def measure(self, session: Session) -> Measured:
        counts = checked_counts(session, self.grid, self.period)
        return self.with_noise_from(system_uniforms, counts)

    def with_noise_from(self, uniforms: Uniforms, counts: Ints) -> Measured:
        run = self.trained.run(counts, regime_of_step(self.period), uniforms)
        terms = Terms(
            mechanism="adversarial",
            privacy=None,
            caps=Caps(max_steps=self.period.steps),
            budget_split={},
            leakage=self.leakage,
            prior=self.prior,
            learned=self.learned,
        )
        outputs = {"released": run.released, "variance": run.variance}
        return Measured(terms, {}, flattened(self.trained.arrays() | outputs))

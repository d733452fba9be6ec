"""`adversarial`: the counts, through a network that was trained on a prior's samples. Not DP.

Only the network's outputs depend on the traces, and they do so only through its noisy readings.
The weights and every stated figure were fixed before the traces were read.
"""

from dataclasses import dataclass

from crowdveil.leakage.crowd_model import regime_of_step
from crowdveil.leakage.finite.channels import Uniforms
from crowdveil.leakage.finite.storage import flattened
from crowdveil.leakage.release_network import TrainedRelease
from crowdveil.leakage.uniforms import system_uniforms
from crowdveil.mechanisms.protocol import Measured
from crowdveil.model.manifest import Caps, Leakage, LearnedRecord, PriorRecord, Terms
from crowdveil.model.period import Period
from crowdveil.privacy.noise_source import NoiseSource
from crowdveil.traces.presence import Presence


@dataclass(frozen=True, eq=False)
class Adversarial:
    period: Period
    trained: TrainedRelease
    leakage: Leakage
    learned: LearnedRecord
    prior: PriorRecord

    def measure(self, presence: Presence, source: NoiseSource) -> Measured:
        return self.with_noise_from(system_uniforms, presence)

    def with_noise_from(self, uniforms: Uniforms, presence: Presence) -> Measured:
        run = self.trained.run(presence.counts(), regime_of_step(self.period), uniforms)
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

"""One run's spending of one budget."""

from fractions import Fraction

from crowdveil.model.arrays import Ints
from crowdveil.model.measurement import Measurement, Sensitivity
from crowdveil.privacy.accounting import Budget
from crowdveil.privacy.noise_source import NoiseSource


class Spending:
    """Each measurement names its share, and the shares can never pass one."""

    def __init__(self, budget: Budget, source: NoiseSource) -> None:
        self._budget, self.source = budget, source
        self.shares: dict[str, Fraction] = {}
        self.measurements: dict[str, Measurement] = {}

    @property
    def left(self) -> Fraction:
        return 1 - sum(self.shares.values(), Fraction(0))

    def measure(
        self, name: str, exact: Ints, sensitivity: Sensitivity, share: Fraction
    ) -> Measurement:
        if name in self.shares or not 0 < share <= self.left:
            raise ValueError(f"Measuring {name} would overspend the budget.")
        self.shares[name] = share
        noise = self._budget.noise(share, sensitivity)
        self.measurements[name] = self.source.measure(name, exact, sensitivity, noise)
        return self.measurements[name]
